"""CSV and TSV as people save them: with any separator, a title above the header, empty rows and decimal commas.

A column's type depends on every cell, so listing reads them all, and keeps them as Arrow strings in a scratch file.
Python's `csv` module is the reader. pyarrow's is quicker but hides a stray quote, so it takes only text with no quotes.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from padcli.disk import open_in_place
from padcli.errors import UnsupportedError, refusal
from padcli.formats.base import OpenFiles, SourceArray, Span
from padcli.formats.listing import Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables import columns_of, list_tables, spans_of
from padcli.formats.tables.cells import TEXT, Cells, Leaf
from padcli.formats.tables.column import TextColumn
from padcli.formats.tables.csv_values import STYLES, Typing, Verdict, as_texts, typed_cells
from padcli.formats.tables.nesting import MappedFile
from padcli.formats.tables.text import BLOCK_BYTES, TIMES, blocks_of_lines, not_utf8, open_text
from padcli.words import counted
from padcli.workers import Workers

_SEPARATORS = ",;\t|"
_MOST_ABOVE = 50  # rows above the header
_ROWS_AT_ONCE = 2**15
_NUMBER = re.compile(r"[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?")
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt):?", re.IGNORECASE)
_EMPTY_ROWS = "{count} empty row{s} passed over"


class Dialect(NamedTuple):
    """How a file is laid out."""

    file: str
    separator: str
    header: list[str] = []  # noqa: RUF012 - never changed
    header_lines: int = 0  # the header's last line, from 1

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header as trimmed cells, with the number of its first line."""
        csv.field_size_limit(2**31 - 1)
        with io.TextIOWrapper(open_text(self.file), "utf-8-sig", newline="") as text:
            lines = islice(text, self.header_lines, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            line = self.header_lines + 1
            try:
                for row in reader:
                    yield line, list(map(str.strip, row))
                    line = self.header_lines + reader.line_num + 1
            except csv.Error as error:
                raise UnsupportedError(f"line {line:,} has a stray or unclosed quote ({error}). Mend it.") from None
            except UnicodeDecodeError:
                raise not_utf8() from None

    def line_of(self, row: int) -> int:
        """The line on which a row starts. Empty rows are not counted."""
        return next(islice((line for line, cells in self.rows() if any(cells)), row, None))

    def batches(self, empty: list[int] | None = None) -> Iterator[list[Any]]:
        """The rows that are not empty, as an Arrow array for each column. `empty` gets the counts of the others."""
        done = 0
        with suppress(_NotSimpleError):
            for columns in self._simple_batches():
                is_filled = reduce(pc.bit_wise_or, map(pc.binary_length, columns)).cast(pa.bool_())
                if count := is_filled.false_count:
                    columns = [column.filter(is_filled) for column in columns]
                if empty is not None:
                    empty.append(count)
                done += len(columns[0])
                yield columns
            return
        rows = islice(self._full_rows(empty), done, None)
        while block := list(islice(rows, _ROWS_AT_ONCE)):
            yield [as_texts(list(column)) for column in zip(*block)]

    def _simple_batches(self) -> Iterator[list[Any]]:
        names = list(map(str, range(len(self.header))))
        read = pyarrow.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=names)
        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=False)
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with open_text(self.file) as file:
            if any(b"\r" in line.rstrip(b"\r\n") for line in islice(file, self.header_lines)):
                raise _NotSimpleError
            for block in blocks_of_lines(file):
                if b'"' in block:
                    raise _NotSimpleError
                try:
                    table = pyarrow.csv.read_csv(pa.BufferReader(block), read, parse, convert)
                except pa.ArrowInvalid:
                    raise _NotSimpleError from None
                for batch in table.to_batches():
                    yield [pc.utf8_trim_whitespace(column) for column in batch.columns]

    def _full_rows(self, empty: list[int] | None) -> Iterator[list[str]]:
        """The rows that are not empty, each with a cell for every column."""
        width = len(self.header)
        named = max(at for at, name in enumerate(self.header) if name) + 1
        if empty is not None:
            empty[:] = [0]
        for line, cells in self.rows():
            if not any(cells):
                if empty is not None:
                    empty[0] += len(cells) >= width
            elif len(cells) == width:
                yield cells
            elif len(cells) < named or any(cells[width:]):
                raise UnsupportedError(
                    f"line {line:,} has {counted(len(cells), 'cell')}, and the header has {named:,}: "
                    f"{self.separator.join(cells)[:60]!r}. Mend or remove that line, and put quotes around any cell "
                    f"that holds {self.separator!r}."
                )
            else:
                yield (cells + [""] * width)[:width]


class _NotSimpleError(Exception):
    """The text needs Python's reader."""


def _dialect(file: str, asked: Collection[str]) -> Dialect:
    """The separator and the header row that show most of the names that are asked for, or else that fit the rows."""
    with open_text(file) as opened:
        if cause := refusal(opened.read(64)):
            raise UnsupportedError(cause)
    wanted = {name.casefold() for name in asked}
    choices, failure = [], None
    for separator in _SEPARATORS:
        rows: list[tuple[int, list[str]]] = []
        try:
            rows.extend(islice((row for row in Dialect(file, separator).rows() if any(row[1])), 2 * _MOST_ABOVE))
        except UnsupportedError as error:
            failure = failure or error
        for at in _header_rows([cells for _, cells in rows]):
            (line, cells), below = rows[at], [len(cells) for _, cells in rows[at + 1 :]]
            named = len(wanted.intersection(map(str.casefold, cells)))
            fits = 2 * below.count(len(cells)) >= len(below)
            header = Dialect(file, separator, cells, line + "".join(cells).count("\n"))
            choices.append(((named, fits, len(cells) if fits else 0), header))
    if not choices:
        raise failure or UnsupportedError("it is empty. Restore it, or leave it out with exclude.")
    return max(choices, key=lambda choice: choice[0])[1]


def _header_rows(rows: list[list[str]]) -> list[int]:
    """The rows that may be the header. The likeliest comes first: the first that is about as full as any."""
    filled = [sum(map(bool, cells)) for cells in rows]
    if not rows:
        return []
    most = Counter(filled).most_common(1)[0][0]
    likeliest = next(at for at, count in enumerate(filled) if count >= max(most - 1, min(most, 2)))
    return [likeliest, *range(min(len(rows), _MOST_ABOVE))]


def _names(dialect: Dialect, asked: Collection[str]) -> list[str]:
    """The columns' names, each in the letter case in which it is asked for."""
    header = dialect.header
    numbers = [name for name in header if _NUMBER.fullmatch(name)]
    is_counting = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))  # as pandas names them
    is_data = 2 * len(numbers) >= sum(map(bool, header)) and not is_counting
    if is_data and not any(name in asked for name in header):
        raise UnsupportedError(
            f"it has no header, as line {dialect.header_lines:,} holds numbers. Add a line that names the columns."
        )
    spellings = {name.casefold(): name for name in asked if name not in header}
    return [name if name in asked else spellings.get(name.casefold(), name) for name in header]


class _CsvTable(NamedTuple):
    dialect: Dialect
    verdicts: list[Verdict]  # for each column
    copy: str  # the Arrow file that has its cells, if there is one
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        verdict, style = self.verdicts[leaf.number], None
        if leaf.dtype != TEXT and verdict.fault:
            row, problem = verdict.fault
            raise UnsupportedError(f"line {self.dialect.line_of(row):,} {problem}.")
        if leaf.dtype != TEXT:
            style = STYLES[verdict.style or 0]
        if self.copy:
            reader = pa.ipc.open_file(MappedFile.of(self.copy).buffer)
            columns = (reader.get_batch(number).column(leaf.number) for number in span.batches)
        else:
            columns = (batch[leaf.number] for batch in self.dialect.batches())
        return (typed_cells(texts, leaf, style) for texts in columns)


class _CsvColumn(TextColumn, kw_only=True):
    table: _CsvTable
    empty_rows: int = 0

    def notes(self) -> dict[str, int]:
        return super().notes() | {_EMPTY_ROWS: self.empty_rows}

    def row_name(self, row: int) -> str:
        return f"line {self.table.dialect.line_of(row):,}"


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return list_tables(partial(_columns, scratch), files, workers)


def _columns(scratch: Scratch, file: SourceFile) -> list[SourceArray]:
    dialect = _dialect(file.file, file.asked or ())
    names = _names(dialect, file.asked or ())
    empty: list[int] = []
    table = _read(dialect, scratch.new_file() if scratch.folder else "", empty)
    for name, count in Counter(filter(None, names)).items():
        if count > 1 and (file.asked is None or name in file.asked):
            raise UnsupportedError(f"its header, on line {dialect.header_lines:,}, has '{name}' twice. Rename one.")
    named = [(at, name, table.verdicts[at].dtype) for at, name in enumerate(names) if name]
    leaves = [Leaf((name,), TEXT if dtype == TIMES else dtype, at) for at, name, dtype in named]
    dates = {name for _, name, dtype in named if dtype == TIMES}
    columns = columns_of(file, table, leaves, _CsvColumn, dates)
    for column in columns:
        if isinstance(column, _CsvColumn) and column.content == "numbers":
            column.empty_rows = sum(empty)
            if not (verdict := table.verdicts[column.leaf.number]).is_verbatim:
                column.written = column.as_text(is_numeric=not verdict.fault)
    return columns


def _read(dialect: Dialect, copy: str, empty: list[int]) -> _CsvTable:
    """Read every cell, to tell each column's type, and write them to the file `copy` if that is named."""
    typings = [Typing() for _ in dialect.header]
    schema = pa.schema([(str(at), pa.string()) for at in range(len(typings))])
    rows: list[int] = []
    last_row: list[str] = []
    with ExitStack() as stack:
        if copy:
            writer = stack.enter_context(pa.ipc.new_file(stack.enter_context(open_in_place(copy)), schema))
        total = 0
        for columns in dialect.batches(empty):
            if not len(columns[0]):
                continue
            for typing, cells in zip(typings, columns):
                typing.add(cells, total)
            if copy:
                writer.write_batch(pa.record_batch(columns, schema=schema))
            rows.append(len(columns[0]))
            total, last_row = total + rows[-1], [column[-1].as_py() for column in columns]
    marks = {typing.decimal_mark for typing in typings} - {None}
    verdicts = [typing.verdict(set(filter(None, marks)) or _usual_marks(dialect)) for typing in typings]
    spans = spans_of(rows, [BLOCK_BYTES] * len(rows)) if copy else spans_of([total], [BLOCK_BYTES * len(rows)])
    table = _CsvTable(dialect, verdicts, copy, spans)
    if total > 1:
        _refuse_totals(table, last_row)
    return table


def _usual_marks(dialect: Dialect) -> set[str]:
    """The decimal mark that goes with a separator. Semicolons go with either."""
    return set() if dialect.separator == ";" else {"."}


def _refuse_totals(table: _CsvTable, last_row: list[str]) -> None:
    """Raise if the last row is called a total, or has no first cell and a number that is the sum of those above."""
    label = next(filter(None, last_row))
    if not _TOTAL.fullmatch(label):
        summed = [at for at, verdict in enumerate(table.verdicts) if last_row[at] and verdict.style is not None]
        if last_row[0] or not any(_ends_with_its_sum(table, at) for at in summed):
            return
    line = table.dialect.line_of(table.spans[-1].rows.stop - 1)
    raise UnsupportedError(
        f"its last row, on line {line:,}, holds totals: {table.dialect.separator.join(last_row)[:60]!r} under "
        f"{table.dialect.separator.join(table.dialect.header)[:60]!r}. Remove that row, or move it up if it is data."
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
