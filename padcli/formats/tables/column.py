"""A column of a table as a source array, and what it needs of the table's format."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, RowSet, Shape, boundaries
from padcli.errors import UnsupportedError, naming_errors
from padcli.formats.abilities import TableColumn
from padcli.formats.base import (
    Box,
    BoxReader,
    Content,
    OpenFiles,
    SourceArray,
    Span,
    content_of,
    covering_boxes,
)
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import DecodedArray, Elements, Unusable
from padcli.formats.tables.cells import EXACT_IN_FLOAT64, FLOATS, INTEGERS, TEXT, Cells, Descent, Leaf
from padcli.formats.tables.decoded import DecodedRows, DecodedSpan, Run, as_runs, as_sequences, first_shapes, read_run
from padcli.formats.views import HOLDS_TIMES
from padcli.policy.categories import Categories
from padcli.policy.settings import Location


class TableFile(Protocol):
    """A table's file."""

    @property
    def spans(self) -> list[Span]:
        """All its rows, in order."""

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        """These rows, a bounded number at a time."""


_NO_ROWS = RowSet()
_Part = TypeVar("_Part", Run, Span)


class LeafColumn(TableColumn, kw_only=True):
    """One leaf of a table. Read by itself it gives 0 for a null, or None among texts; `decode` finds the nulls."""

    table: TableFile
    leaf: Leaf
    runs: list[Run] | None = None  # where its rows lie, once it is decoded
    null_rows: RowSet | tuple[int, ...] | None = None  # None until it is decoded
    floats_offset: int = -1  # where `data_file` has its whole numbers once more, as float64 with NaN for a null
    listed: Mapping[int, DecodedSpan] | None = None  # what listing decoded of its table, by each span's first row
    forms: dict[object, "LeafColumn"] | None = None  # the others that were made, so that each stays one object

    def read_as(self, leaf: Leaf) -> Self:
        """The same column, decoded as this leaf."""
        is_own = leaf == self.leaf and hash(leaf) == hash(self.leaf)  # to NumPy, float64 equals None
        return self if is_own else self.form(leaf, leaf, self.table)

    def form(self, key: object, leaf: Leaf, table: TableFile) -> Self:
        """The column with this leaf and table, which is made once for each key."""
        self.forms = self.forms or {}
        if key not in self.forms:
            described = self.path, self.root, self.file, self.source, content_of_leaf(leaf), dtype_of_leaf(leaf)
            shape, listed = (table.spans[-1].rows.stop,), self.listed if table is self.table else None
            self.forms[key] = type(self)(*described, shape, table=table, leaf=leaf, listed=listed)
        return cast(Self, self.forms[key])

    def for_field(self, field: Location) -> SourceArray:
        if self.leaf.times and field.dtype == "int64":
            return self.read_as(self.leaf._replace(dtype=INTEGERS))
        if field.optional and None in self.leaf.steps:
            return self.read_as(self.leaf._replace(null_is_empty=True))
        return self

    @property
    def has_text(self) -> bool:
        return self.leaf.dtype is not None and self.leaf.dtype == TEXT

    @property
    def is_coded(self) -> bool:
        return self.leaf.categories is not None

    def coded(self, categories: Categories) -> SourceArray:
        return self.read_as(self.leaf._replace(categories=categories, times="", has_words=True))

    def as_written(self) -> SourceArray:
        if self.leaf.times and self.dtype.kind != "m" and None not in self.leaf.steps:
            return self.read_as(self.leaf._replace(dtype=TEXT))
        return self

    def with_nans(self, dtype: DType) -> SourceArray:
        if self.leaf.times or self.leaf.floats is not None or self.dtype.kind not in "iub":
            return self
        if self.floats_offset >= 0 and dtype.itemsize >= 4:
            return self._stored_floats()
        return self.read_as(self.leaf._replace(floats=dtype))

    def _stored_floats(self) -> Self:
        floats = self.read_as(self.leaf._replace(floats=FLOATS))
        floats.data_file, floats.offset, floats.null_rows = self.data_file, self.floats_offset, ()
        return floats

    @property
    def type_key(self) -> tuple[object, ...]:
        leaf = self.leaf
        is_named_text = self.is_partition and self.content == "text" and not leaf.times
        is_numeric = self.content != "text" or bool(leaf.times)
        return (
            leaf.dtype is not None,
            is_named_text,
            is_numeric,
            self.dtype.kind == "f",
            len(leaf.steps),
            "[ns]" in leaf.times,
        )

    def like(self, other: SourceArray) -> SourceArray:
        if self.leaf.dtype is not None or not isinstance(other, LeafColumn):
            return self
        steps = max(self.leaf.steps, other.leaf.steps, key=len)
        return self.read_as(other.leaf._replace(steps=steps, number=self.leaf.number))

    @property
    def is_saved(self) -> bool:
        return self.leaf.is_saved

    @property
    def holds(self) -> str:
        if self.leaf.left_out:
            return f"what padcli.save could not store: {self.leaf.left_out}"
        if self.leaf.dtype is None:
            return "nothing but nulls, which a field reads as NaN if its dtype is float"
        return HOLDS_TIMES if self.leaf.times else super().holds

    @property
    def time_unit(self) -> str:
        return self.leaf.times if self.dtype == INTEGERS and self.leaf.times else ""

    def notes(self) -> dict[str, int]:
        return {f"{{count}} array{{s}} of {self.leaf.times} read as integers": 1} if self.time_unit else {}

    @property
    def _is_placed(self) -> bool:
        """Whether its rows lie decoded in files."""
        return self.runs is not None or bool(self.data_file)

    @property
    def is_risky(self) -> bool:
        return not self._is_placed

    @property
    def chunks(self) -> Shape:
        if self._is_placed:
            return super().chunks
        return (max(max(len(span.rows) for span in self.table.spans), 1), *self.shape[1:])

    def boxes(self) -> list[Box]:
        if self._is_placed:
            return covering_boxes(self.shape, (1, *self.shape[1:]), self.dtype.itemsize)
        return [self._box(span.rows.start, span.rows.stop) for span in self.table.spans if span.rows]

    def open(self, files: OpenFiles) -> BoxReader:
        def read(box: Box) -> Array:
            first, stop = box[0].start, box[0].stop
            rows = np.zeros((stop - first, *self.shape[1:]), self.dtype)
            for start, block in self._rows(first, stop, files):
                low, high = max(start, first), min(start + len(block), stop)
                if low < high:
                    rows[low - first : high - first] = block[low - start : high - start]
            return rows[(slice(None), *box[1:])]

        return read if not self.data_file else super().open(files)

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        if self._is_placed:
            yield from super().blocks(files, boxes)
            return
        for box in self.boxes() if boxes is None else boxes:
            for start, block in self._rows(box[0].start, box[0].stop, files):
                yield self._box(start, start + len(block)), block

    @property
    def needs_decoding(self) -> bool:
        return self.null_rows is None and self.content in ("numbers", "vlen")

    @property
    def nulls(self) -> RowSet:
        if isinstance(self.null_rows, tuple):  # which is quicker to make and to send
            self.null_rows = RowSet(np.array(self.null_rows)) if self.null_rows else _NO_ROWS
        return self.null_rows or _NO_ROWS

    @property
    def has_nulls(self) -> bool:
        return bool(self.null_rows)

    def spans(self) -> list[Span]:
        return self.table.spans

    def decoded_in_listing(self, span: Span, scratch: Scratch) -> list[DecodedRows] | None:
        needs_values = scratch.folder is not None
        parts = self._listed_rows(span, self.leaf, needs_values)
        if not parts and not needs_values:
            parts = [part._replace(nulls=RowSet()) for part in self._listed_integers(span, needs_values)]
        return [part.shifted(span.rows.start) for part in parts] or None

    def _listed_rows(self, span: Span, leaf: Leaf, needs_values: bool = True) -> list[DecodedRows]:
        parts = self.listed.get(span.rows.start, {}).get(leaf, []) if self.listed else []
        return [] if needs_values and any(part.file == os.devnull for part in parts) else parts

    def _listed_integers(self, span: Span, needs_values: bool = True) -> list[DecodedRows]:
        """The rows that listing decoded as single integers, if this column reads those as floats."""
        if self.dtype.kind != "f" or None in self.leaf.steps:
            return []
        return self._listed_rows(span, self.leaf._replace(dtype=INTEGERS, floats=None), needs_values)

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> list[DecodedRows]:
        return [DecodedRows.of(first, cells, scratch) for first, cells in self._cells(span, files)]

    def lists(self, span: Span, files: OpenFiles) -> tuple[Array, Ints]:
        blocks = [(part.values(self.dtype), part.each_size()) for part in self._listed_rows(span, self.leaf)]
        values, sizes = zip(*blocks or [(cells.values, np.diff(cells.bounds)) for _, cells in self._cells(span, files)])
        return np.concatenate(values), boundaries(np.concatenate(sizes))

    def words(self, files: OpenFiles) -> Iterator[tuple[Array, Array | slice]]:
        column = self.read_as(self.leaf._replace(has_words=True))
        for _, cells in (block for span in self.table.spans for block in column._cells(span, files)):
            if cells.words is None:
                yield cells.values, slice(None)
            elif len(cells.nulls):
                cells.values[cells.nulls] = len(cells.words)
                yield np.append(cells.words, np.array(None)), cells.values
            else:
                yield cells.words, cells.values

    def decoded(self, results: list[Any], scratch: Scratch) -> DecodedArray:
        return _DecodedColumn(self, [part for parts in results for part in parts], is_kept=scratch.folder is not None)

    def _box(self, first: int, stop: int) -> Box:
        return (slice(first, stop), *(slice(0, size) for size in self.shape[1:]))

    def _cells(self, span: Span, files: OpenFiles) -> Iterator[tuple[int, Cells]]:
        """The cells of a span, some rows at a time, each with the number of its first row."""
        first = span.rows.start
        with naming_errors(self.where):
            if not span.rows:
                none = np.zeros(0, np.int64)
                shapes = np.zeros((0, self.leaf.steps.count(None)), np.int64)
                yield first, Cells(np.zeros(0, self.dtype), shapes, boundaries(none), none, none)
                return
            for cells in self._stored_cells(span, files):
                yield first, _as_asked(cells, self.leaf)
                first += len(cells.shapes)
            if first != span.rows.stop:
                raise ValueError(f"it is damaged: its rows end at {first:,}, and should at {span.rows.stop:,}")

    def _stored_cells(self, span: Span, files: OpenFiles) -> Iterator[Cells]:
        """The cells as the table gives them. Integers that listing kept become floats without being parsed again."""
        parts = self._listed_integers(span)
        if not parts or any(np.abs(part.values(INTEGERS) / EXACT_IN_FLOAT64).max() >= 1 for part in parts):
            yield from self.table.cells(self.leaf._replace(null_is_empty=False), span, files)
            return
        for part in parts:
            yield Descent(len(part.rows)).cells(part.values(INTEGERS), part.nulls.flags(part.rows), self.dtype)

    def _rows(self, first: int, stop: int, files: OpenFiles) -> Iterator[tuple[int, Array]]:
        """Blocks of whole rows that cover these, each with the number of its first."""
        row_shape = self.shape[1:]
        if self.content not in ("numbers", "text"):
            raise UnsupportedError("it is not a plain array. Name another column.")
        if self.runs is not None:
            for run in _overlapping(self.runs, first, stop):
                yield run.rows.start, read_run(run, self.dtype, row_shape)
            return
        for span in _overlapping(self.table.spans, first, stop):
            for start, cells in self._cells(span, files):
                yield start, _stacked(cells, row_shape)


class _DecodedColumn(DecodedArray):
    """A column whose rows have been decoded. If they were not kept, its plain form decodes them when it is read."""

    array: LeafColumn
    parts: list[DecodedRows]

    def __init__(self, column: LeafColumn, parts: list[DecodedRows], is_kept: bool) -> None:
        super().__init__(column, parts)
        self.nulls, self._is_kept = RowSet.joined([part.nulls for part in parts]), is_kept

    @cached_property
    def elements(self) -> Elements:
        if problem := self._uneven():
            return {None: Unusable(problem, True)}
        return {None: as_sequences(self.parts, self.array)}

    @cached_property
    def plain(self) -> SourceArray | str:
        column = self.array
        if problem := self._uneven() or self._uneven_second_level():
            return problem
        if len(shapes := first_shapes(self.parts)) > 1:
            first, other, *_ = (f"{shape} in row {row:,}" for shape, row in shapes.items())
            return f"{column.where} has the shape {first} but {other}"
        row_shape = next(iter(shapes), (0,) * self.parts[0].shapes.shape[1])
        runs = as_runs(self.parts, row_shape, column.dtype.itemsize) if self._is_kept else None
        shape = (column.shape[0], *row_shape)
        plain = replace(column, content="numbers", shape=shape, runs=runs, null_rows=self.nulls)
        plain.forms = plain.listed = None
        if runs and len(runs[0].rows) == column.shape[0] and not runs[0].empty:
            plain.data_file, plain.offset = runs[0].file, runs[0].offset
        return plain

    def _uneven(self) -> str | None:
        for part in self.parts:
            if len(part.uneven):
                row = part.uneven[0]
                return f"In row {row:,} of {self.array.where}, a third level of lists is uneven, and only two may be"
        return None

    def _uneven_second_level(self) -> str | None:
        for part in self.parts:
            if part.inner:
                shapes = part.each_shape()
                is_uneven = part.inner.totals(shapes[:, 0]) != shapes[:, :2].prod(axis=1)
                is_uneven &= ~part.nulls.flags(part.rows)
                if is_uneven.any():
                    row = part.rows[is_uneven.argmax()]
                    return f"The inner lists of {self.array.where} differ in length in row {row:,}"
        return None


class TextColumn(LeafColumn, kw_only=True):
    """A column of JSON or CSV. Its numbers have no dtype of their own, so it can be parsed again as another."""

    has_own_dtype: ClassVar[bool] = False

    def like(self, other: SourceArray) -> SourceArray:
        if self.leaf.dtype is None or not isinstance(other, LeafColumn):
            return super().like(other)
        if self.leaf.times and other.leaf.times == self.leaf.times.replace("[us]", "[ns]"):
            return self.read_as(self.leaf._replace(times=other.leaf.times))
        if self.dtype.kind not in "iu" or other.dtype.kind != "f" or self.leaf.times:
            return self
        return self._stored_floats() if self.floats_offset >= 0 else self.read_as(self.leaf._replace(dtype=FLOATS))


def _as_asked(cells: Cells, leaf: Leaf) -> Cells:
    """Stored cells as a field with `categories` or `optional` reads them."""
    if leaf.categories:
        codes = leaf.categories.codes(cells.values if cells.words is None else np.append(cells.words, np.array(None)))
        cells = cells._replace(values=codes if cells.words is None else codes[cells.values], place=None, words=None)
    if leaf.null_is_empty:
        cells = cells._replace(nulls=cells.nulls[cells.shapes[cells.nulls].any(axis=1)])
    return cells


def dtype_of_leaf(leaf: Leaf) -> DType:
    """The dtype of a column with this leaf."""
    if leaf.floats is not None:
        return leaf.floats
    return INTEGERS if leaf.dtype is None or leaf.categories else leaf.dtype


def content_of_leaf(leaf: Leaf) -> Content:
    """What a column with this leaf holds."""
    is_list = None in leaf.steps
    if leaf.dtype is None and leaf.floats is None:  # lists that are all empty, or else nothing but nulls
        return "vlen" if is_list else "other"
    if leaf.dtype == TEXT and not leaf.categories:
        return "other" if is_list else "text"
    content = content_of(dtype_of_leaf(leaf))
    return "vlen" if is_list and content == "numbers" else content


def _overlapping(parts: list[_Part], first: int, stop: int) -> list[_Part]:
    low = bisect_right(parts, first, key=lambda part: part.rows.stop)
    return parts[low : bisect_left(parts, stop, key=lambda part: part.rows.start)]


def _stacked(cells: Cells, row_shape: Shape) -> Array:
    """The cells as one array of rows. A null list has no values to give, so its row is zeros."""
    sizes, size = np.diff(cells.bounds), int(np.prod(row_shape))
    if (is_whole := sizes == size).all():
        return cells.values.reshape(len(sizes), *row_shape)
    rows = np.zeros((len(sizes), *row_shape), cells.values.dtype)
    rows[is_whole] = cells.values[is_whole.repeat(sizes)].reshape(int(is_whole.sum()), *row_shape)
    return rows
