"""The rows of CSV and TSV as people save them: with any separator, a title above the header, and empty rows.

Python's `csv` module is the reader. pyarrow's is quicker but hides a stray quote, so it takes only text in which
every line is plainly one row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from padcli.base.arrays import Array
from padcli.base.words import counted
from padcli.errors import UnsupportedError, refusal
from padcli.formats.conversions import NotReadError, text_loading
from padcli.formats.tables.csv_values import as_texts
from padcli.formats.tables.nesting import values_of
from padcli.formats.tables.text import blocks_of_lines, not_utf8, open_text

Columns = list[Any]  # an Arrow array of trimmed strings for each of some columns

_SEPARATORS = ",;\t|"
_MOST_ABOVE = 50  # rows above the header
_LINES_COMPARED = 8  # with a plain header
_ROWS_AT_ONCE = 2**15
_NUMBER = re.compile(r"[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?")
_COMMENT = re.compile("#(?!N/A)")
_IN_QUOTES = '^"(.*)"$'


class Dialect(NamedTuple):
    """How a file is laid out."""

    file: str
    separator: str
    header: tuple[str, ...] = ()
    header_lines: int = 0  # the header's last line, from 1
    has_hashes: bool = False  # its rows start with #, so that such a line is no comment
    skips_empty_rows: bool = False  # else a row of empty cells above the last data is a row of nulls

    def lines(self) -> Iterator[tuple[int, list[str], bool]]:
        """For each row below the header: the number of its first line, its trimmed cells, and whether # starts it."""
        csv.field_size_limit(2**31 - 1)
        quote = None if self._has_a_row_on_each_line() else '"'
        with io.TextIOWrapper(open_text(self.file), "utf-8-sig", newline="") as text:
            read: list[str] = []  # the lines of one row
            lines = (read.append(line) or line for line in islice(text, self.header_lines, None))  # type: ignore[func-returns-value]
            reader = csv.reader(lines, delimiter=self.separator, quotechar=quote, skipinitialspace=True, strict=True)
            line = self.header_lines + 1
            try:
                for row in reader:
                    cells = list(map(str.strip, row))
                    if quote is None:
                        cells = [re.sub(_IN_QUOTES, r"\1", cell).strip() for cell in cells]
                    yield line, cells, bool(_COMMENT.match(read[0]))
                    line += len(read)
                    read.clear()
            except csv.Error as error:
                raise self._misquoted(line, f"a stray or unclosed quote ({error})", "Mend it.") from None
            except UnicodeDecodeError:
                raise not_utf8() from None

    def _has_a_row_on_each_line(self) -> bool:
        """Whether it is tab-separated with equally many cells on each line, so that quotes can join nothing."""
        if self.separator != "\t":
            return False
        with open_text(self.file) as file:
            counts = (line.count(b"\t") for line in file if line.strip(b"\r\n"))
            first = next(counts, 0)
            return first > 0 and all(count == first for count in counts)

    def _misquoted(self, line: int, problem: str, way: str) -> UnsupportedError:
        with open_text(self.file) as file:
            if b'\\"' in next(islice(file, line - 1, None), b""):
                way = (
                    'It writes a quote as \\", and CSV writes it as "". Save it again with escape=\'"\' in Spark, or '
                    'with qmethod="double" in R.'
                )
        return UnsupportedError(f"line {line:,} has {problem}. {way}")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number of its line and a cell for every column. Most blank lines are no rows."""
        width, blank, blanks = len(self.header), 0, 0
        named = max(at for at, name in enumerate(self.header) if name) + 1
        for line, cells, is_comment in self.lines():
            if not any(cells) and len(cells) < width:
                blank, blanks = blank or line, blanks + 1
                continue
            if is_comment and not self.has_hashes:
                raise UnsupportedError(
                    f"line {line:,} starts with #, so it may be a comment or a row. If it is a row, put quotes around "
                    "its first cell, and otherwise remove it."
                )
            if blank and width == 1 and any(cells):
                raise UnsupportedError(
                    f"line {blank:,} is blank, and in a file of one column that may be a null or nothing. Write NA on "
                    "each line that is a null, or save the table with a second column. Remove any other blank line."
                )
            if len(cells) < named or any(cells[width:]):
                start = self.separator.join(cells)[:60]
                problem = f"{counted(len(cells), 'cell')}, and the header has {named:,}: {start!r}"
                way = f"Mend or remove that line, and put quotes around any cell that holds {self.separator!r}."
                raise self._misquoted(line, problem, way)
            yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
        if width == 1:  # they may have been nulls, so the summary counts them
            yield from [(blank, [""])] * blanks

    def line_of(self, row: int) -> int:
        """The line on which a row starts."""
        lines = (line for line, cells in self.rows() if any(cells) or not self.skips_empty_rows)
        return next(islice(lines, row, None))

    def batches(self, chosen: Sequence[int], empty: Counter[str] | None = None) -> Iterator[Columns]:
        """The chosen columns of its rows, some at a time. `empty` counts empty rows "within" and "after" data."""
        empty = Counter() if empty is None else empty
        for columns, is_empty in self._blocks(chosen):
            data = (~is_empty).nonzero()[0]
            stop = int(data[-1]) + 1 if len(data) else 0
            if stop and empty["after"] and not self.skips_empty_rows:
                yield [as_texts([""] * empty["after"])] * len(chosen)
            if stop:
                empty["within"] += empty.pop("after", 0) + stop - len(data)
                is_whole = len(data) == stop or not self.skips_empty_rows
                yield [column[:stop] if is_whole else column.take(_as_indices(data)) for column in columns]
            empty["after"] += len(is_empty) - stop

    def _blocks(self, chosen: Sequence[int]) -> Iterator[tuple[Columns, Array]]:
        """The chosen columns of some rows, and which of those rows are wholly empty."""
        done = 0
        with suppress(NotSimpleError):
            for columns, is_empty in self._simple_blocks(chosen):
                done += len(is_empty)
                yield columns, is_empty
            return
        rows = (cells for _, cells in islice(self.rows(), done, None))
        while block := list(islice(rows, _ROWS_AT_ONCE * 16 // max(len(self.header), 16))):
            yield [as_texts([row[at] for row in block]) for at in chosen], np.array([not any(row) for row in block])

    def _simple_blocks(self, chosen: Sequence[int]) -> Iterator[tuple[Columns, Array]]:
        ignores_quotes = cache(self._has_a_row_on_each_line)
        with open_text(self.file) as file:
            if any(b"\r" in line.rstrip(b"\r\n") for line in islice(file, self.header_lines)):
                raise NotSimpleError
            for block in blocks_of_lines(file):
                unquotes = b'"' in block and ignores_quotes()
                if not self.is_simple(block, unquotes):
                    raise NotSimpleError
                columns = self.parsed(block, chosen, unquotes)
                is_empty = _are_empty(columns)
                if is_empty.any() and len(chosen) < len(self.header):
                    if self.has_empty_line(block):
                        is_empty = _are_empty(self.parsed(block, range(len(self.header)), unquotes))
                    else:
                        is_empty = np.zeros_like(is_empty)
                yield columns, is_empty

    def is_simple(self, text: bytes, ignores_quotes: bool = False) -> bool:
        """Whether some whole lines hold no comment, no doubtful blank line, and no quote but around a cell."""
        if b"#" in text and not self.has_hashes and re.search(rb"[\r\n]#(?!N/A)", b"\n" + text):
            return False
        if len(self.header) == 1 and re.search(rb"\n\r?\n|\r\r", b"\n" + text):
            return False
        return ignores_quotes or b'"' not in text or bool(_sound_quotes(self.separator).fullmatch(text))

    def has_empty_line(self, text: bytes) -> bool:
        """Whether one of some whole lines is blank, or has only empty cells."""
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return bool(_empty_line(self.separator).search(b"".join([b"\n", text, b"" if text.endswith(b"\n") else b"\n"])))

    def parsed(self, text: bytes, chosen: Sequence[int], unquotes: bool = False) -> Columns:
        """The chosen columns of some lines that are simple."""
        names, included = list(map(str, range(len(self.header)))), list(map(str, chosen))
        read = pyarrow.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=names)
        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=False if unquotes else '"')
        types = dict.fromkeys(included, pa.string())
        convert = pyarrow.csv.ConvertOptions(column_types=types, include_columns=included)
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(text), read, parse, convert)
        except pa.ArrowInvalid:
            raise NotSimpleError from None
        columns = [_trimmed(one.chunk(0) if one.num_chunks == 1 else one.combine_chunks()) for one in table.columns]
        if unquotes:
            columns = [pc.utf8_trim_whitespace(pc.replace_substring_regex(one, _IN_QUOTES, r"\1")) for one in columns]
        return columns


class NotSimpleError(Exception):
    """The text needs Python's reader."""


@cache
def _sound_quotes(separator: str) -> re.Pattern[bytes]:
    cell = r'(?<![^{0}\r\n])"[^"\r\n]*+(?:""[^"\r\n]*+)*+"(?![^{0}\r\n])'.format(re.escape(separator))
    return re.compile(f'(?:[^"]*+{cell})*+[^"]*+'.encode())


@cache
def _empty_line(separator: str) -> re.Pattern[bytes]:
    return re.compile(f'\n[{re.escape(separator)} \t"]*+\n'.encode())


def _trimmed(texts: Any) -> Any:
    letters = np.frombuffer(texts.buffers()[2] or b"", np.int8)  # in which those beyond ASCII are negative
    return texts if letters.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(texts)


def _are_empty(columns: Columns) -> Array:
    lengths = reduce(pc.bit_wise_or, map(pc.binary_length, columns))
    return np.logical_not(values_of(lengths, np.dtype(np.int32)))


def _as_indices(numbers: Array) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers.astype(np.int64))])


def dialect_of(file: str, start: bytes, asked: frozenset[str] | None) -> Dialect:
    """The layout of a file that starts with these bytes. `asked` has the names that the policy may read."""
    first, *lines = start.split(b"\n", _LINES_COMPARED + 1)[: _LINES_COMPARED + 1]
    lines = [line for line in lines if line]
    plain = _plain_header(first, asked)
    if plain and lines and not lines[0].startswith((b"#", plain[0].encode())) and not first.startswith(b"#"):
        separator, header = plain
        if len(header) == 1:
            fits = not any(mark.encode() in line for line in lines for mark in _SEPARATORS)
        else:
            fits = 2 * sum(line.count(separator.encode()) >= len(header) - 1 for line in lines) > len(lines)
        if fits and (asked or len(header) == 1 or lines[0].count(separator.encode()) == len(header) - 1):
            return Dialect(file, separator, header, 1)
    if cause := refusal(start):
        raise UnsupportedError(cause)
    return _searched_dialect(file, asked or ())


@lru_cache(64)
def _plain_header(line: bytes, asked: frozenset[str] | None) -> tuple[str, tuple[str, ...]] | None:
    """The separator and the cells of a first line that has one kind of separator, and a name in each cell."""
    try:
        text = line.decode("utf-8-sig").removesuffix("\r")
        (separator,) = [mark for mark in _SEPARATORS if mark in text] or ","
        (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True)
    except (ValueError, csv.Error):
        return None
    header = tuple(map(str.strip, cells))
    if not header or _filled(header) < len(header) or _is_data(header):
        return None
    if asked is not None and {name.casefold() for name in asked}.isdisjoint(map(str.casefold, header)):
        return None
    return separator, header


def _searched_dialect(file: str, asked: Collection[str]) -> Dialect:
    """The separator and the header row that show most of the names that are asked for, or else that fit the rows."""
    wanted = {name.casefold() for name in asked}
    choices, failure = [], None
    for separator in _SEPARATORS:
        rows: list[tuple[int, list[str], bool]] = []
        try:
            rows.extend(islice((row for row in Dialect(file, separator).lines() if any(row[1])), 2 * _MOST_ABOVE))
        except UnsupportedError as error:
            failure = failure or error
        for at in _header_rows([cells for _, cells, _ in rows]):
            (line, cells, _), below = rows[at], rows[at + 1 :]
            named = len(wanted.intersection(map(str.casefold, cells)))
            fits = 2 * sum(len(other) == len(cells) for _, other, _ in below) >= len(below)
            has_hashes = len(below) > 1 and all(is_comment for _, _, is_comment in below)
            dialect = Dialect(file, separator, tuple(cells), line + "".join(cells).count("\n"), has_hashes)
            is_remark = rows[at][2] and len(below) > 1 and _are_names(below[0][1]) and _is_data(below[1][1])
            merit = named, fits, len(cells) if fits else 0, not is_remark
            choices.append((merit, dialect, rows[max(at - 1, 0) : at], below[:2]))
    if not choices:
        raise failure or UnsupportedError("it is empty. Restore it, or leave it out with exclude.")
    _, dialect, above, below = max(choices, key=lambda choice: choice[0])
    is_below_names = above and _filled(above[0][1]) == len(dialect.header) > 1 and not _is_data(above[0][1])
    is_above_names = len(below) > 1 and not dialect.header[0] and not below[0][1][0] and _are_names(below[0][1])
    for line, cells, _ in below[:1] if is_below_names else below[1:] if is_above_names else ():
        if cells[0] and not any(cells[1:]):  # the name of the index
            raise UnsupportedError(
                f"its header takes several lines, up to line {line:,}, as pandas writes columns of two levels. Save "
                "it with one name for each column."
            )
    return dialect


def _filled(cells: Sequence[str]) -> int:
    """How many cells hold something. The first counts too if it alone is empty, as above an index with no name."""
    count = sum(map(bool, cells))
    return len(cells) if count == len(cells) - 1 > 0 and not cells[0] else count


def _are_names(cells: Sequence[str]) -> bool:
    return _filled(cells) == len(cells) and not any(map(_NUMBER.fullmatch, cells))


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a row is mostly numbers, other than 0, 1, 2 and so on, with which pandas names columns."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    is_counting = numbers == list(map(str, range(len(numbers)))) and (len(numbers) > 1 or not cells[0])
    return 2 * len(numbers) >= sum(map(bool, cells)) and not is_counting


def _header_rows(rows: list[list[str]]) -> list[int]:
    """The rows that may be the header. The likeliest comes first: the first that is about as full as any."""
    filled = list(map(_filled, rows))
    if not rows:
        return []
    most = Counter(filled).most_common(1)[0][0]
    likeliest = next(at for at, count in enumerate(filled) if count >= max(most - 1, min(most, 2)))
    first_data = next((at for at, cells in enumerate(rows) if at > likeliest and _is_data(cells)), len(rows))
    return [likeliest, *range(min(first_data, _MOST_ABOVE))]


def column_names(dialect: Dialect, asked: Collection[str] | None) -> list[str]:
    """The columns' names, each in the letter case in which it is asked for."""
    header, names = dialect.header, asked or ()
    cells = re.split(r"[\t;|,]", header[0]) if len(header) == 1 else header  # ragged lines have no one separator
    if not any(name in names for name in header) and _is_data(cells):
        problem = f"it has no header, as line {dialect.header_lines:,} holds numbers"
        raise NotReadError(f"{problem}. Add a line that names the columns, or convert it.", text_loading)
    spellings = {name.casefold(): name for name in names if name not in header}
    spelt = [name if name in names else spellings.get(name.casefold(), name) for name in header]
    for name, count in Counter(filter(None, spelt)).items():
        if count > 1 and (asked is None or name in asked):
            raise UnsupportedError(f"its header, on line {dialect.header_lines:,}, has '{name}' twice. Rename one.")
    return spelt
