"""CSV and TSV files as tables. A column's type depends on every cell, so listing reads the columns that may be needed.

Plain values are decoded there and then: those of small files with one header together, and those of a large file in
stretches side by side. Any other file is read by itself, and its cells are kept as Arrow strings in a scratch file
until their style is known.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import filterfalse, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from padcli.base.arrays import DType, boundaries
from padcli.base.disk import open_in_place
from padcli.errors import UnsupportedError
from padcli.formats.base import OpenFiles, SourceArray, Span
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
    wanted,
)
from padcli.formats.tables.cells import TEXT, Cells, Descent, Leaf
from padcli.formats.tables.column import TextColumn
from padcli.formats.tables.csv_rows import Dialect, NotSimpleError, column_names, dialect_of
from padcli.formats.tables.csv_values import STYLES, Typing, Verdict, typed_cells
from padcli.formats.tables.decoded import DecodedRows, DecodedSpan
from padcli.formats.tables.nesting import MappedFile
from padcli.formats.tables.plain_values import (
    PLAIN_VERDICTS,
    TOTAL,
    UNKNOWN,
    kind_of_all,
    may_end_in_totals,
    may_have_decimal_commas,
    plain_column,
    plain_rows,
)
from padcli.formats.tables.text import BLOCK_BYTES, Lines, blocks_of_lines, open_text
from padcli.workers import Workers

_UNTYPED = Verdict(TEXT)
STRETCH_BYTES = 2**22
_MOST_PARSED_AGAIN = 4  # columns that are not plain; for more, a copy of their cells is quicker


class _CsvTable(NamedTuple):
    dialect: Dialect
    verdicts: dict[int, Verdict]  # of each column that was typed
    spans: list[Span]
    copy: str = ""  # the Arrow file that has the cells of those, if there is one
    empty_within: int = 0  # rows
    empty_after: int = 0
    stretches: Sequence[Lines] = ()  # one for each span, if every line is a row

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        verdict = self.verdicts.get(leaf.number, _UNTYPED)
        if leaf.dtype != TEXT and verdict.fault:
            row, problem = verdict.fault
            raise UnsupportedError(f"line {self.dialect._replace(skips_empty_rows=False).line_of(row):,} {problem}.")
        style = None if verdict.style is None else STYLES[verdict.style]
        if self.stretches:
            blocks = filterfalse(bytes.isspace, self.stretches[span.batches.start].blocks())
            columns = (self.dialect.parsed(text, [leaf.number])[0] for text in blocks)
        elif self.copy and leaf.number in self.verdicts:
            reader = pa.ipc.open_file(MappedFile.of(self.copy).buffer)
            columns = (reader.get_batch(number).column(str(leaf.number)) for number in span.batches)
        else:
            columns = (texts for (texts,) in self.dialect.batches([leaf.number]))
        return (typed_cells(texts, leaf, style) for texts in columns)

    def as_one_span(self, rows: int) -> "_CsvTable":
        """The table as it is read from its own file, with so many rows."""
        return self._replace(copy="", spans=spans_of([rows], [sum(span.size for span in self.spans)]))


class _CsvColumn(TextColumn, kw_only=True):
    table: _CsvTable

    @property
    def _verdict(self) -> Verdict:
        return self.table.verdicts.get(self.leaf.number, _UNTYPED)

    def as_written(self) -> SourceArray:
        is_verbatim = self._verdict.is_verbatim and self._verdict.dtype == self.dtype
        return self if is_verbatim else self.as_text()

    def as_text(self) -> SourceArray:
        return self.read_as(self.leaf._replace(dtype=TEXT, floats=None))

    @property
    def sorts_by_value(self) -> bool:
        return self._verdict.dtype != TEXT and not self._verdict.fault

    def without_empty_rows(self) -> "_CsvColumn":
        table = self.table
        if not table.empty_within or table.dialect.skips_empty_rows:
            return self
        table = table._replace(dialect=table.dialect._replace(skips_empty_rows=True))
        return self.form("without empty rows", self.leaf, table.as_one_span(self.shape[0] - table.empty_within))

    def table_notes(self) -> dict[str, int]:
        table = self.table
        nulls = 0 if table.dialect.skips_empty_rows else table.empty_within
        return {
            "{count} row{s} of empty cells read as nulls": nulls,
            "{count} empty row{s} passed over": table.empty_within + table.empty_after - nulls,
        }

    def row_name(self, row: int) -> str:
        return f"line {self.table.dialect.line_of(row):,}"


class _Choice(NamedTuple):
    """Which columns of a header are listed, and which of those are typed."""

    names: tuple[str, ...]
    listed: tuple[int, ...]
    typed: tuple[int, ...]

    def leaves(self, verdicts: dict[int, Verdict]) -> tuple[Leaf, ...]:
        own = ((at, verdicts.get(at, _UNTYPED)) for at in self.listed)
        return tuple(Leaf((self.names[at],), verdict.dtype, at, verdict.times) for at, verdict in own)


class _SmallFile(NamedTuple):
    number: int  # in its task
    dialect: Dialect
    text: bytes  # its rows, each on a whole line


class _LargeFile(NamedTuple):
    """A file of which only the header has been read."""

    dialect: Dialect
    choice: _Choice
    stretches: list[Lines]


class _PlainStretch(NamedTuple):
    """What some lines hold, if each is plainly one row."""

    rows: int
    kinds: list[list[int]]  # of each typed column, block by block
    decoded: list[dict[DType, list[DecodedRows]]]  # of each, under the one dtype that all its blocks have
    may_end_in_totals: bool


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    outcomes = map_files(_list_batch, files, attrgetter("file"), workers, scratch)
    large = {number: outcome for number, outcome in enumerate(outcomes) if isinstance(outcome, _LargeFile)}
    jobs = [(file._replace(stretches=[]), lines) for file in large.values() for lines in file.stretches]
    stretches = iter(map_files(_decode_stretches, jobs, lambda job: job[1].file, workers, scratch))
    for number, file in large.items():
        outcomes[number] = _joined(file, list(islice(stretches, len(file.stretches))))
    unfinished = {number: outcomes[number] for number in large if not isinstance(outcomes[number], Listed)}
    finished = map_files(_finish, list(unfinished.values()), lambda job: job[0].dialect.file, workers, scratch)
    for number, outcome in zip(unfinished, finished):
        outcomes[number] = outcome
    return listing_of(files, outcomes, _CsvColumn)


def _list_batch(store: Store, files: Sequence[SourceFile]) -> list[Any]:
    """The `Outcome` of each small file, and a `_LargeFile` for any other."""
    outcomes: list[Outcome | _LargeFile] = [None] * len(files)
    choices: dict[tuple[str, tuple[str, ...]], _Choice] = {}  # by separator and header
    dialects: dict[int, Dialect] = {}
    waiting: list[_SmallFile] = []  # of one header
    waiting_bytes = 0

    def choice_for(dialect: Dialect) -> _Choice:
        return choices[dialect.separator, dialect.header]

    def list_waiting() -> None:
        for small, listed in zip(waiting, _list_together(waiting, choice_for(waiting[0].dialect), store)):
            outcomes[small.number] = listed
        waiting.clear()

    for number, file in enumerate(files):
        try:
            with open_text(file.file) as opened:
                start = opened.read(SMALL_BYTES)
            dialect = dialect_of(file.file, start, file.asked)
            if (dialect.separator, dialect.header) not in choices:
                choices[dialect.separator, dialect.header] = _choose(dialect, file)
        except Exception as error:  # a damaged file can cause nearly any
            outcomes[number] = as_outcome(error)
            continue
        dialects[number] = dialect
        *header, text = start.split(b"\n", dialect.header_lines)
        if len(header) < dialect.header_lines or any(b"\r" in line[:-1] for line in header):
            continue
        if len(start) == SMALL_BYTES:
            stretches = Lines(file.file, len(start) - len(text)).divided(STRETCH_BYTES)
            outcomes[number] = _LargeFile(dialect, choice_for(dialect), stretches)
        elif (text := plain_rows(dialect, text) or b"") and not may_end_in_totals(dialect, text):
            if waiting and (waiting[0].dialect[1:] != dialect[1:] or waiting_bytes > BLOCK_BYTES):
                list_waiting()
            waiting_bytes = len(text) + (waiting_bytes if waiting else 0)
            waiting.append(_SmallFile(number, dialect, text))
    if waiting:
        list_waiting()
    for number, dialect in dialects.items():
        try:
            outcomes[number] = outcomes[number] or _list_alone(dialect, choice_for(dialect), store.new_file())
        except Exception as error:
            outcomes[number] = as_outcome(error)
    return outcomes


def _choose(dialect: Dialect, file: SourceFile) -> _Choice:
    names = column_names(dialect, file.asked)
    listed = [at for at in wanted(file, names) if names[at]]
    typed = [at for at in listed if file.asked is None or names[at].rpartition("/")[2] in file.asked]
    return _Choice(tuple(names), tuple(listed), tuple(typed))


def _list_together(files: list[_SmallFile], choice: _Choice, store: Store) -> list[Listed | None]:
    """Each of some small files with one header, decoded; or None for one that holds more than plain values."""
    bounds = boundaries(np.array([file.text.count(b"\n") for file in files]))
    try:
        columns = files[0].dialect.parsed(b"".join(file.text for file in files), choice.typed or [0])
    except NotSimpleError:
        return [None] * len(files)
    plain = [plain_column(texts, bounds) for _, texts in zip(choice.typed, columns)]
    kinds_of = zip(*(column.kinds.tolist() for column in plain)) if plain else repeat(())
    places_of = zip(*(column.places(bounds, store) for column in plain)) if plain else repeat(())
    listed: list[Listed | None] = []
    for file, rows, kinds, places in zip(files, np.diff(bounds).tolist(), kinds_of, places_of):
        if UNKNOWN in kinds:
            listed.append(None)
            continue
        verdicts, leaves = _plain_leaves(choice, kinds)
        table = _CsvTable(file.dialect, verdicts, spans_of([rows], [len(file.text)]))
        listed.append(store.listed(table, leaves, places if choice.typed == choice.listed else ()))
    return listed


@lru_cache(1024)
def _plain_leaves(choice: _Choice, kinds: tuple[int, ...]) -> tuple[dict[int, Verdict], tuple[Leaf, ...]]:
    """Files whose columns hold the same kinds share these objects, which are then sent once."""
    verdicts = {at: PLAIN_VERDICTS[kind] for at, kind in zip(choice.typed, kinds)}
    return verdicts, choice.leaves(verdicts)


def _decode_stretches(store: Store, jobs: Sequence[tuple[_LargeFile, Lines]]) -> list[_PlainStretch | None]:
    stretches: list[_PlainStretch | None] = []
    for file, lines in jobs:
        try:
            stretches.append(_decoded(file.dialect, file.choice.typed, lines, store))
        except Exception as error:  # reading the file by itself reports it
            as_outcome(error)
            stretches.append(None)
    return stretches


def _decoded(dialect: Dialect, typed: tuple[int, ...], lines: Lines, store: Store) -> _PlainStretch:
    kinds: list[list[int]] = [[] for _ in typed]
    decoded: list[dict[DType, list[DecodedRows]]] = [{} for _ in typed]
    rows, ends_in_totals = 0, False
    for block in lines.blocks():
        text = plain_rows(dialect, block)
        if text is None or (dialect.separator == "\t" and b'"' in text):  # those quotes depend on all other lines
            raise NotSimpleError
        columns = dialect.parsed(text, typed or [0])
        for texts, own_kinds, own in zip(columns, kinds, decoded):
            column = plain_column(texts, np.array([0, len(texts)]))
            own_kinds.append(int(column.kinds[0]))
            if (values := column.numbers) is not None:
                cells = Descent(len(values)).cells(values, column.is_null if column.is_null.any() else None)
                own.setdefault(values.dtype, []).append(DecodedRows.of(rows, cells, store))
        rows, ends_in_totals = rows + len(columns[0]), may_end_in_totals(dialect, text)
    for own, own_kinds in zip(decoded, kinds):
        if any(len(parts) < len(own_kinds) for parts in own.values()):
            own.clear()
    return _PlainStretch(rows, kinds, decoded, ends_in_totals)


def _joined(file: _LargeFile, stretches: list[_PlainStretch | None]) -> Listed | tuple[_LargeFile, Listed | None]:
    """The table that a file's stretches make. If some columns or lines are not plain, a job for `_finish`."""
    plain = [stretch for stretch in stretches if stretch]
    filled = [stretch for stretch in plain if stretch.rows]
    if len(plain) < len(stretches) or not filled or filled[-1].may_end_in_totals:
        return file, None
    spans = spans_of([stretch.rows for stretch in plain], [STRETCH_BYTES] * len(plain), STRETCH_BYTES)
    verdicts: dict[int, Verdict] = {}
    decoded: dict[int, DecodedSpan] = {span.rows.start: {} for span in spans}
    for at, number in enumerate(file.choice.typed):
        if (kind := kind_of_all([kind for stretch in plain for kind in stretch.kinds[at]])) == UNKNOWN:
            continue
        verdict = verdicts[number] = PLAIN_VERDICTS[kind]
        for span in spans if verdict.style is not None else ():
            for dtype, parts in plain[span.batches.start].decoded[at].items():
                decoded[span.rows.start][Leaf((file.choice.names[number],), dtype, number, verdict.times)] = parts
    if len(file.choice.typed) - len(verdicts) > _MOST_PARSED_AGAIN:
        return file, None
    table = _CsvTable(file.dialect, verdicts, spans, stretches=file.stretches)
    listed = Listed(table, file.choice.leaves(verdicts), decoded=decoded)
    return listed if len(verdicts) == len(file.choice.typed) else (file, listed)


def _finish(store: Store, jobs: Sequence[tuple[_LargeFile, Listed | None]]) -> list[Outcome]:
    """List large files that are not wholly plain: only their other columns, if each line is a row."""
    outcomes: list[Outcome] = []
    for (dialect, choice, _), listed in jobs:
        try:
            if listed is None:
                outcomes.append(_list_alone(dialect, choice, store.new_file()))
                continue
            table = cast(_CsvTable, listed.table)
            others = choice._replace(typed=tuple(at for at in choice.typed if at not in table.verdicts))
            verdicts = table.verdicts | cast(_CsvTable, _list_alone(dialect, others, "").table).verdicts
            outcomes.append(listed._replace(table=table._replace(verdicts=verdicts), leaves=choice.leaves(verdicts)))
        except Exception as error:
            outcomes.append(as_outcome(error))
    return outcomes


def _list_alone(dialect: Dialect, choice: _Choice, copy: str) -> Listed:
    """Read the cells of a file to tell its columns' types, and write them to the file `copy` if that is named."""
    copy = copy if choice.typed == choice.listed else ""
    typings = {at: Typing() for at in choice.typed}
    chosen = sorted({0, *choice.typed})  # the first column shows a row of totals
    schema = pa.schema([(str(at), pa.string()) for at in chosen])
    rows: list[int] = []
    last_row: dict[int, str] = {}
    empty: Counter[str] = Counter()
    with ExitStack() as stack:
        if copy:
            writer = stack.enter_context(pa.ipc.new_file(stack.enter_context(open_in_place(copy)), schema))
        total = 0
        for columns in dialect.batches(chosen, empty):
            by_number: dict[int, Any] = dict(zip(chosen, columns))
            for at, typing in typings.items():
                typing.add(by_number[at], total)
            if copy:
                writer.write_batch(pa.record_batch(columns, schema=schema))
            rows.append(len(columns[0]))
            total, last_row = total + rows[-1], {at: column[-1].as_py() for at, column in by_number.items()}
    marks = _decimal_marks(dialect, typings)
    verdicts = {at: typing.verdict(marks) for at, typing in typings.items()}
    spans = spans_of(rows, [BLOCK_BYTES] * len(rows))
    table = _CsvTable(dialect, verdicts, spans, copy, empty["within"], empty["after"])
    table = table if copy else table.as_one_span(total)
    if total > 1:
        _refuse_totals(table, last_row)
    return Listed(table, choice.leaves(verdicts))


def _decimal_marks(dialect: Dialect, typings: dict[int, Typing]) -> set[str]:
    """The decimal marks that a file shows. Where a column could be read with either, every other one is asked."""
    is_open = any(typing.witnesses for typing in typings.values())
    others = {at: Typing() for at in range(len(dialect.header)) if at not in typings} if is_open else {}
    if others and _shows_a_mark(dialect):
        for columns in dialect.batches(list(others)):
            for typing, texts in zip(others.values(), columns):
                typing.add(texts, 0)
    marks = {mark for typing in (typings | others).values() if (mark := typing.decimal_mark)}
    return marks or (set() if dialect.separator == ";" else {"."})  # semicolons go with either


def _shows_a_mark(dialect: Dialect) -> bool:
    with open_text(dialect.file) as file:
        return any(may_have_decimal_commas(dialect, block) for block in blocks_of_lines(file))


def _refuse_totals(table: _CsvTable, last_row: dict[int, str]) -> None:
    """Raise if the last row is called a total, or alone has no first cell, and has the sum of the numbers above."""
    dialect = table.dialect
    if last_row[0] and not TOTAL.fullmatch(last_row[0]):
        return
    line, cells = max(row for row in dialect.rows() if any(row[1]))
    way = "Move that row up if it is data"
    if not TOTAL.fullmatch(next(filter(None, cells))):
        summed = [at for at, verdict in table.verdicts.items() if last_row[at] and verdict.style is not None]
        if not any(_ends_with_its_sum(table, at) for at in summed):
            return
        if any(any(other) and not other[0] for number, other in dialect.rows() if number < line):
            return
        way = "Write NA in its first cell if it is data"
    raise UnsupportedError(
        f"its last row, on line {line:,}, holds totals: {dialect.separator.join(cells)[:60]!r} under "
        f"{dialect.separator.join(dialect.header)[:60]!r}. {way}, and otherwise remove it."
    )


def _ends_with_its_sum(table: _CsvTable, column: int) -> bool:
    dtype = table.verdicts[column].dtype
    if dtype is None or dtype.kind not in "iuf":
        return False
    total, last, count = 0.0, 0.0, 0
    for span in table.spans:
        for cells in table.cells(Leaf(("",), dtype, column), span, OpenFiles()):
            if len(values := np.nan_to_num(cells.values.astype(float))):
                total, last, count = total + values.sum(), values[-1], count + int(np.count_nonzero(values))
    return count > 2 and bool(np.isclose(total, 2 * last))
