"""JSON Lines, and JSON files that hold one array of objects.

A column's type depends on every line, so listing parses them all, and keeps the numbers in a scratch file. The values
of keys that the policy does not ask for are passed over.
"""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from padcli.base.storage import for_each_file
from padcli.errors import UnsupportedError
from padcli.formats.base import OpenFiles, Span
from padcli.formats.conversions import NotReadError, json_loading
from padcli.formats.listing import Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables import (
    SMALL_BYTES,
    Listed,
    Outcome,
    Store,
    as_outcome,
    listing_of,
    map_files,
    spans_of,
    wanted_leaves,
)
from padcli.formats.tables.cells import OTHER, TEXT, Cells, Leaf
from padcli.formats.tables.column import TextColumn
from padcli.formats.tables.decoded import DecodedRows, DecodedSpan
from padcli.formats.tables.json_flat import flat_columns
from padcli.formats.tables.json_values import (
    MOST_KEYS,
    BadValueError,
    as_one_array,
    as_strict_json,
    cells_in,
    integer_lists,
    leaves_in,
    parsed,
    plain_numbers,
    usual_keys,
)
from padcli.formats.tables.text import (
    BLOCK_BYTES,
    ISO_DATE,
    Lines,
    is_like_a_date,
    iso_unit,
    not_utf8,
    open_text,
)
from padcli.workers import IMPORTED_BY_TASKS, Workers, in_batches

IMPORTED_BY_TASKS.update(["padcli.formats.tables.csv_values"])

Row = dict[str, msgspec.Raw]  # the text of each key's value
_ROWS = msgspec.json.Decoder(Row)
_NULL = b"null"
_SAMPLED_ROWS = 64  # whose keys are listed, though the policy does not ask for them
_WIDENING = "VObiuf"  # a column has the last of these kinds that any of its rows has
_MEND = "Mend that line, or leave the file out with exclude."


class Stretch(Lines):
    """Some lines of JSON, or the whole of a file that holds one array."""

    def rows(self) -> Iterator[list[Row]]:
        """Its rows, a bounded number at a time."""
        if self.stop is None and _is_array(self.file):
            yield from _array_blocks(self.file)
            return
        before = 0
        for text in self.blocks():
            rows = self._rows_in(text, before)
            before += len(rows)
            if rows:
                yield rows

    def _rows_in(self, text: bytes, before: int) -> list[Row]:
        """The rows of some lines, which follow so many rows of the stretch."""
        text = text.removeprefix(codecs.BOM_UTF8)
        with suppress(ValueError, msgspec.MsgspecError, RecursionError):
            return _ROWS.decode_lines(text)
        rows = []
        for line in filter(bytes.strip, text.splitlines()):
            try:
                line.decode()
                rows.append(_ROWS.decode(as_strict_json(line.removeprefix(codecs.BOM_UTF8))))
            except UnicodeDecodeError:
                raise not_utf8() from None
            except (msgspec.MsgspecError, RecursionError) as error:
                start = line[:40].decode(errors="replace")
                is_first = not self.start and not before and not rows
                if is_first and (start.startswith("[") or start.strip() == "{"):
                    raise NotReadError("it is not JSON with an object on each line.", json_loading) from None
                raise self.fault(before + len(rows), f"is not one JSON object ({error}): {start!r}") from None
        return rows

    def fault(self, row: int, problem: str) -> UnsupportedError:
        """The error for one of its rows. Lines are numbered as in an editor, and rows from 0."""
        if self.stop is None and _is_array(self.file):
            return UnsupportedError(f"item {row:,} of its array {problem}. {_MEND}")
        with open_text(self.file) as file:
            first = self.seek(file) if self.start else 0
        lines = rows = position = 0
        with open_text(self.file) as file:
            for line in file:
                is_row = bool(line.strip())
                if position >= first and is_row and (row := row - 1) < 0:
                    break
                lines, rows, position = lines + 1, rows + is_row, position + len(line)
        return UnsupportedError(f"line {lines + 1:,} (row {rows:,}) {problem}. {_MEND}")


def _is_array(file: str) -> bool:
    """Whether the file starts as an array of objects does."""
    with open_text(file) as opened:
        return bool(re.match(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]", opened.read(4096)))


def _array_blocks(file: str) -> Iterator[list[Row]]:
    with open_text(file) as opened:
        text = opened.read().removeprefix(codecs.BOM_UTF8)
    if b"NaN" in text or b"Infinity" in text:
        text = as_strict_json(text)
    try:
        for items in in_batches(msgspec.json.decode(text, type=list[msgspec.Raw]), len(text), len, BLOCK_BYTES):
            yield list(map(_ROWS.decode, items))
    except msgspec.MsgspecError as error:
        raise UnsupportedError(f"it is not one JSON array of objects ({error}). Mend it.") from None


def _texts_of(rows: Sequence[Row], key: str) -> list[Any]:
    try:
        return list(map(itemgetter(key), rows))
    except KeyError:
        return [row.get(key, _NULL) for row in rows]


def _values_in(text: bytes) -> list[Any]:
    try:
        return parsed(text)
    except UnicodeDecodeError:
        raise not_utf8() from None


class _Parsed(NamedTuple):
    """What listing found in a stretch."""

    stretch: Stretch
    rows: int
    leaves: list[Leaf]
    dates: dict[str, str]  # the unit of each key whose first text looks like a date
    decoded: DecodedSpan  # the leaves that have one dtype in all its blocks


class _JsonTable(NamedTuple):
    stretches: list[Stretch]
    spans: list[Span]  # one for each stretch that has rows

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        stretch, before = self.stretches[span.batches.start], 0
        for rows in stretch.rows():
            try:
                yield _cells(rows, leaf)
            except BadValueError as error:
                raise stretch.fault(before + error.row, error.problem) from None
            before += len(rows)


def _cells(rows: Sequence[Row], leaf: Leaf) -> Cells:
    key = str(leaf.steps[0])
    texts = _texts_of(rows, key)
    if leaf == _integer_lists(key) and (cells := integer_lists(texts)):
        return cells
    values = _values_in(as_one_array(texts))
    if not leaf.times or leaf.dtype == TEXT:
        return cells_in(values, leaf)
    from padcli.formats.tables.csv_values import iso_cells

    return iso_cells(cells_in(values, leaf._replace(dtype=TEXT)), leaf)


def _integer_lists(key: str) -> Leaf:
    return Leaf((key, None), np.dtype(np.int64))


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    stretches = for_each_file(_stretches, [file.file for file in files])
    by_file = [[(stretch, file) for stretch in own] for file, own in zip(files, stretches)]
    jobs = [job for own in by_file for job in own]
    results = iter(map_files(_parse_all, jobs, lambda job: job[0].file, workers, scratch))
    outcomes = [_joined(file, list(islice(results, len(own)))) for file, own in zip(files, by_file)]
    return listing_of(files, outcomes, TextColumn)


def _stretches(file: str) -> list[Stretch]:
    stretches = Lines(file).divided(BLOCK_BYTES)
    with suppress(OSError):  # parsing it reports that
        if len(stretches) > 1 and not _is_array(file):
            return [Stretch(*lines) for lines in stretches]
    return [Stretch(file)]


def _parse_all(store: Store, jobs: Sequence[tuple[Stretch, SourceFile]]) -> list[_Parsed | Listed | Exception]:
    results: list[_Parsed | Listed | Exception] = []
    for stretch, file in jobs:
        try:
            results.append(_small_table(stretch, file, store) or _kept(stretch, _parse(stretch, file.asked), store))
        except Exception as error:  # a damaged file can cause nearly any
            results.append(as_outcome(error))
    return results


def _small_table(stretch: Stretch, file: SourceFile, store: Store) -> Listed | None:
    """A small file of lines whose wanted values are single numbers or texts, decoded; None for any other."""
    if stretch.stop is not None or file.lists_all:
        return None
    with open_text(stretch.file) as opened:
        text = opened.read(SMALL_BYTES)
    if len(text) == SMALL_BYTES or not (flat := flat_columns(text, file.asked, store)):
        return None
    rows, leaves, places = flat
    table = _JsonTable([stretch], spans_of([rows], [len(text)]))
    return store.listed(table, leaves, places)


_Block = tuple[int, dict[Leaf, Cells | None], dict[str, str]]  # its rows, its leaves, and the units of its dates


def _parse(stretch: Stretch, asked: Collection[str] | None) -> Iterator[_Block]:
    """What each block holds. A leaf comes with its cells if they are sound numbers."""
    for rows in stretch.rows():
        keys, has_others = usual_keys(rows, asked)
        found: dict[Leaf, Cells | None] = {}
        for key in keys:
            found |= _leaves_under(key, rows, asked)
        sample = rows[:_SAMPLED_ROWS]
        firsts = {key: text for row in reversed(sample) for key, text in row.items() if _start(text) != b"null"}
        if asked is None and has_others:
            found[Leaf(("*",), OTHER)] = None
        elif has_others and not stretch.start:
            others = firsts.keys() - keys
            found |= {Leaf((key,), OTHER if _start(firsts[key])[0] in b"[{" else TEXT): None for key in others}
        dated = [key for key in keys if key in firsts and _is_date(_start(firsts[key]))]
        dates = {key: iso_unit(_start(firsts[key])[1:-1], b"".join(_texts_of(rows, key))) for key in dated}
        yield len(rows), found, dates


def _start(text: Any) -> bytes:
    return bytes(memoryview(text)[:64])


def _is_date(text: bytes) -> bool:
    date = text[1:-1].decode(errors="replace")
    return text.startswith(b'"') and bool(re.match(ISO_DATE, date)) and is_like_a_date(date)


def _leaves_under(key: str, rows: Sequence[Row], asked: Collection[str] | None) -> dict[Leaf, Cells | None]:
    texts = _texts_of(rows, key)
    start = _start(texts[0])
    if start.startswith(b"[") and b"." not in start and (cells := integer_lists(texts)):
        return {_integer_lists(key): cells}
    if plain := plain_numbers(text := as_one_array(texts), key):
        return dict([plain])
    values = _values_in(text)
    found: dict[Leaf, Cells | None] = dict.fromkeys(leaves_in(values, (key,), asked))
    for leaf in found:
        if leaf.dtype is not None and leaf.dtype.kind in "biuf":
            with suppress(BadValueError):  # it is raised again if a field reads the leaf
                found[leaf] = cells_in(values, leaf)
    return found


def _kept(stretch: Stretch, blocks: Iterator[_Block], store: Store) -> _Parsed:
    """Write the blocks' cells to the scratch file."""
    decoded: DecodedSpan = {}
    dates: list[dict[str, str]] = []
    total = 0
    for rows, found, block_dates in blocks:
        dates.append(block_dates)
        for leaf, cells in found.items():
            decoded.setdefault(leaf, [])
            if cells is not None:
                decoded[leaf].append(DecodedRows.of(total, cells, store))
        total += rows
    whole = {leaf: parts for leaf, parts in decoded.items() if len(parts) == len(dates)}
    return _Parsed(stretch, total, list(decoded), _finest_units(dates), whole)


def _finest_units(dates: Sequence[dict[str, str]]) -> dict[str, str]:
    """For each key, the unit that its first dates have, in nanoseconds if any later ones need those."""
    units: dict[str, str] = {}
    for key, unit in (pair for own in dates for pair in own.items()):
        first = units.setdefault(key, unit)
        if "[ns]" in unit:
            units[key] = first.replace("[us]", "[ns]")
    return units


def _joined(file: SourceFile, results: list[_Parsed | Listed | Exception]) -> Outcome:
    """The table that the stretches of a file make."""
    parts = []
    for result in results:
        if not isinstance(result, _Parsed):
            return result
        parts.append(result)
    if sum(part.rows for part in parts) == 1 and _is_document(file.file):
        return None
    spans = spans_of([part.rows for part in parts], [BLOCK_BYTES] * len(parts), BLOCK_BYTES)
    decoded = {span.rows.start: parts[span.batches.start].decoded for span in spans}
    leaves = _widest_leaves([leaf for part in parts for leaf in part.leaves], file.asked is not None)
    units = _finest_units([part.dates for part in parts])
    leaves = [leaf._replace(times=units.get(leaf.name, "")) if leaf.dtype == TEXT else leaf for leaf in leaves]
    return Listed(_JsonTable([part.stretch for part in parts], spans), wanted_leaves(file, leaves), decoded=decoded)


def _is_document(file: str) -> bool:
    """Whether a file of one object is a .json file that is not one whole line, and so no table."""
    if not re.search(r"\.json(\.gz|\.zst)?$", file, re.IGNORECASE) or _is_array(file):
        return False
    with open_text(file) as opened:
        return not re.search(rb"\}\s*\n", opened.readline())


def _widest_leaves(leaves: Sequence[Leaf], are_asked_for: bool) -> list[Leaf]:
    """A leaf for each name. Numbers win over text, so that a stray text among them is an error and hides nothing."""
    by_name: dict[str, Leaf] = {}
    for leaf in dict.fromkeys(leaves):
        by_name[leaf.name] = max(by_name.get(leaf.name, leaf), leaf, key=_width)
    children = Counter(name.rpartition("/")[0] for name in by_name)
    maps = set() if are_asked_for else {name for name, count in children.items() if name and count > 4 * MOST_KEYS}
    kept = [leaf for name, leaf in by_name.items() if leaf.dtype is not None or name not in children]
    return [leaf for leaf in kept if leaf.name.rpartition("/")[0] not in maps] + [Leaf((m,), OTHER) for m in maps]


def _width(leaf: Leaf) -> tuple[int, int]:
    """The key by which the leaves of one name compete. Lists of nothing lose to any that show their type."""
    if leaf.dtype is None:
        return -1, len(leaf.steps)
    return _WIDENING.index(leaf.dtype.kind), 0
