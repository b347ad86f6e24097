"""A column of a table, as a source array."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, ClassVar, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from padcli.arrays import Array, DType, Ints, Shape, as_bytes, boundaries, run_bounds
from padcli.errors import reading
from padcli.formats.base import Box, BoxReader, OpenFiles, SourceArray, covering_boxes
from padcli.formats.scratch import in_scratch
from padcli.formats.sequences import Sequences, concatenated
from padcli.policy.settings import Field

_ALIGNMENT = 16


class Leaf(NamedTuple):
    """The way from a table's row down to plain values."""

    steps: tuple[str | None, ...]  # the name of a column or of a struct's member, or None for a level of lists
    dtype: DType | None  # object for text; None if nulls are all that it holds
    number: int = 0  # among the table's leaves

    @property
    def name(self) -> str:
        return "/".join(step for step in self.steps if step is not None)


class Cells(NamedTuple):
    """What some consecutive rows of a column hold."""

    values: Array  # flat
    shapes: Ints  # (rows, dimensions)
    bounds: Ints  # of each row's values
    nulls: Ints  # the rows with a null that is no NaN
    uneven: Ints  # the rows whose inner lists differ in length
    place: tuple[str, int] | None = None  # the file and the offset at which the values lie as they are


class Span(NamedTuple):
    """Consecutive row groups, record batches or blocks of lines, which are decoded by one task."""

    batches: range
    rows: range
    size: int  # roughly, in bytes


class Table(Protocol):
    """A table's file."""

    @property
    def spans(self) -> list[Span]:
        """All its rows, in order."""

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        """These rows, a bounded number at a time."""


class DecodedRows(NamedTuple):
    """Where some rows of a column lie once they are decoded, and which of them are unsound."""

    sequences: Sequences
    nulls: Ints
    uneven: Ints

    @classmethod
    def joined(cls, parts: Sequence["DecodedRows"]) -> "DecodedRows":
        sequences, nulls, uneven = zip(*parts)
        return cls(concatenated(sequences, str), np.concatenate(nulls), np.concatenate(uneven))

    def odd_rows(self) -> tuple[int, int] | None:
        """Two rows that differ in shape, if there are any."""
        numbers = np.delete(np.arange(len(self.sequences.shapes)), self.nulls)
        shapes = self.sequences.shapes[numbers]
        differs = (shapes != shapes[:1]).any(axis=1)
        return (int(numbers[0]), int(numbers[differs.argmax()])) if differs.any() else None


class _Run(NamedTuple):
    """Decoded rows that lie end to end."""

    rows: range
    file: str
    offset: int


class Column(SourceArray, kw_only=True):
    """Read by itself it gives 0 for a null, or None among texts. `decode` tells where the nulls are."""

    table: Table
    leaf: Leaf
    integers: "Column | None" = None  # the same column, if it holds times
    runs: list[_Run] | None = None  # where its rows lie, once it is decoded

    is_column: ClassVar[bool] = True
    is_table: ClassVar[bool] = True

    def for_field(self, field: Field) -> SourceArray:
        return self.integers if self.integers is not None and field.dtype == "int64" else self

    @property
    def chunks(self) -> Shape:
        if self.runs is not None:
            return super().chunks
        return (max(max(len(span.rows) for span in self.table.spans), 1), *self.shape[1:])

    def boxes(self) -> list[Box]:
        if self.runs is not None:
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
        if self.runs is not None:
            yield from super().blocks(files, boxes)
            return
        for box in self.boxes() if boxes is None else boxes:
            for start, block in self._rows(box[0].start, box[0].stop, files):
                yield self._box(start, start + len(block)), block

    def decode(self, span: Span, files: OpenFiles, scratch: IO[bytes], scratch_file: str) -> DecodedRows:
        """Find these rows in the file, or else add them to the open scratch file."""
        holders: dict[str, int] = {}
        numbers, offsets, shapes, nulls, uneven = [], [], [], [], []
        for first, cells in self._cells(span, files):
            if cells.place is None:
                scratch.write(bytes(-scratch.tell() % _ALIGNMENT))
                file, offset = scratch_file, scratch.tell()
                scratch.write(as_bytes(cells.values).data)
            else:
                file, offset = cells.place
            numbers.append(np.full(len(cells.shapes), holders.setdefault(file, len(holders))))
            offsets.append(cells.bounds[:-1] * self.dtype.itemsize + offset)
            shapes.append(cells.shapes)
            nulls.append(cells.nulls + first)
            uneven.append(cells.uneven + first)
        arrays = [in_scratch(file, self.dtype, has_own_dtype=self.has_own_dtype) for file in holders]
        sequences = Sequences(arrays, np.concatenate(numbers), np.concatenate(offsets), np.concatenate(shapes))
        return DecodedRows(sequences, np.concatenate(nulls), np.concatenate(uneven))

    def as_plain(self, decoded: DecodedRows, is_kept: bool) -> "Column":
        """As one array, given that its rows have one shape. `is_kept` says that the scratch files exist."""
        sequences = decoded.sequences
        sound = np.delete(np.arange(self.shape[0]), decoded.nulls)[:1]
        row_shape = sequences.shapes[sound].max(axis=0, initial=0)
        plain = replace(self, content="numbers", shape=(self.shape[0], *row_shape.tolist()), integers=None)
        if is_kept:
            plain.runs = _runs(sequences, row_shape, self.dtype.itemsize)
            if len(plain.runs) == 1 and len(plain.runs[0].rows) == self.shape[0]:
                _, plain.data_file, plain.offset = plain.runs[0]
        return plain

    def _box(self, first: int, stop: int) -> Box:
        return (slice(first, stop), *(slice(0, size) for size in self.shape[1:]))

    def _cells(self, span: Span, files: OpenFiles) -> Iterator[tuple[int, Cells]]:
        """Each with the number of its first row."""
        first = span.rows.start
        with reading(self.where):
            if not span.rows:
                none = np.zeros(0, np.int64)
                shapes = np.zeros((0, self.leaf.steps.count(None)), np.int64)
                yield first, Cells(np.zeros(0, self.dtype), shapes, boundaries(none), none, none)
                return
            for cells in self.table.cells(self.leaf, span, files):
                yield first, cells
                first += len(cells.shapes)
            if first != span.rows.stop:
                raise ValueError(f"it is damaged: its rows end at {first:,}, and should at {span.rows.stop:,}")

    def _rows(self, first: int, stop: int, files: OpenFiles) -> Iterator[tuple[int, Array]]:
        """Blocks of whole rows that cover these, each with the number of its first."""
        row_shape = self.shape[1:]
        if self.runs is not None:
            for rows, file, offset in self.runs:
                if rows.start < stop and first < rows.stop:
                    yield rows.start, np.memmap(file, self.dtype, "r", offset, (len(rows), *row_shape))
            return
        for span in self.table.spans:
            if span.rows.start < stop and first < span.rows.stop:
                for start, cells in self._cells(span, files):
                    yield start, _stacked(cells, row_shape)


class UntypedColumn(Column, kw_only=True):
    """Of a format whose numbers have no dtype of their own."""

    has_own_dtype: ClassVar[bool] = False


def _stacked(cells: Cells, row_shape: Shape) -> Array:
    """A null list has no values to give, so its row is zeros."""
    sizes, size = np.diff(cells.bounds), int(np.prod(row_shape))
    if (is_whole := sizes == size).all():
        return cells.values.reshape(len(sizes), *row_shape)
    rows = np.zeros((len(sizes), *row_shape), cells.values.dtype)
    rows[is_whole] = cells.values[is_whole.repeat(sizes)].reshape(int(is_whole.sum()), *row_shape)
    return rows


def _runs(sequences: Sequences, row_shape: Ints, itemsize: int) -> list[_Run]:
    """Of the rows that have this shape."""
    row_bytes = int(row_shape.prod()) * itemsize
    rows = (sequences.shapes == row_shape).all(axis=1).nonzero()[0]
    if not row_bytes or not len(rows):
        return []
    holder, offset = sequences.array[rows], sequences.offset[rows]
    apart = (np.diff(rows) != 1) | (np.diff(holder) != 0) | (np.diff(offset) != row_bytes)
    edges = run_bounds(boundaries(apart)).tolist()
    return [
        _Run(range(rows[first], rows[stop - 1] + 1), sequences.arrays[holder[first]].data_file, int(offset[first]))
        for first, stop in pairwise(edges)
    ]
