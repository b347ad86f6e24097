"""Where the decoded rows of a table's column lie.

A long table has far more rows than sequences, so rows of one shape cost no memory here, and a null costs one bit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, InnerLists, Ints, RowSet, Shape, as_bytes, boundaries
from padcli.formats.base import SourceArray, in_scratch
from padcli.formats.scratch import ScratchFile
from padcli.formats.sequences import Sequences
from padcli.formats.tables.cells import Cells, Leaf


class Run(NamedTuple):
    """Rows of one shape whose values lie end to end in a file."""

    rows: range
    file: str
    offset: int
    empty: RowSet  # null lists among them, which have no values there


class DecodedRows(NamedTuple):
    """Consecutive rows, whose values lie end to end in a file."""

    rows: range
    file: str
    offset: int
    shapes: Ints  # for each row, or one for all but the `empty` ones
    sizes: Array  # likewise, in values
    nulls: RowSet
    empty: RowSet  # the null lists, where the other rows have one shape
    uneven: Ints  # the rows whose lists differ in length on the third level or below
    inner: InnerLists | None  # if those on the second level do

    @classmethod
    def of(cls, first: int, cells: Cells, scratch: ScratchFile) -> "DecodedRows":
        """Describe cells, and add their values to the scratch file unless they lie in a file. `first` numbers a row."""
        place = cells.place or (scratch.name, scratch.append(as_bytes(cells.values).data, aligned=True))
        shapes, sizes, empty = cells.shapes, cells.bounds[1:] - cells.bounds[:-1], RowSet()
        if not shapes.shape[1]:
            shapes, sizes = shapes[:1].copy(), sizes[:1].copy()
        elif len(cells.nulls) or (sizes == sizes[:1]).all():
            is_empty = np.zeros(len(sizes), bool)
            is_empty[cells.nulls] = ~shapes[cells.nulls].any(axis=1) & (sizes[cells.nulls] == 0)
            model = slice(at := int(is_empty.argmin()) if len(sizes) else 0, at + 1)
            if (is_empty | ((sizes == sizes[model]) & (shapes == shapes[model]).all(axis=1))).all():
                shapes, sizes, empty = shapes[model].copy(), sizes[model].copy(), RowSet(is_empty.nonzero()[0] + first)
        rows, inner = range(first, first + len(cells.shapes)), None
        if cells.inner is not None:
            inner = InnerLists(boundaries(cells.shapes[:, 0])[:-1], boundaries(cells.inner))
        return cls(rows, *place, shapes, sizes, RowSet(cells.nulls + first), empty, cells.uneven + first, inner)

    def shifted(self, rows: int) -> "DecodedRows":
        """The same rows, with numbers that are greater by so many."""
        if not rows:
            return self
        numbers = range(self.rows.start + rows, self.rows.stop + rows)
        nulls, empty = self.nulls.shifted(rows), self.empty.shifted(rows)
        return self._replace(rows=numbers, nulls=nulls, empty=empty, uneven=self.uneven + rows)

    def values(self, dtype: DType) -> Array:
        """The values of all its rows, end to end."""
        count = int(self.each_size().sum())
        return np.memmap(self.file, dtype, "r", self.offset, (count,)).view(np.ndarray) if count else np.zeros(0, dtype)

    def each_shape(self) -> Ints:
        return self._for_each_row(self.shapes)

    def each_size(self) -> Ints:
        return self._for_each_row(self.sizes)

    def each_offset(self, itemsize: int) -> Ints:
        return boundaries(self.each_size())[:-1] * itemsize + self.offset

    def _for_each_row(self, table: Ints) -> Ints:
        if len(table) != len(self.rows):
            table = np.broadcast_to(table, (len(self.rows), *table.shape[1:]))
        return np.where(~self.empty.flags(self.rows), table.T, 0).T if self.empty else table


def as_sequences(parts: Sequence[DecodedRows], column: SourceArray) -> Sequences:
    """A sequence for each row."""
    numbers = {file: number for number, file in enumerate(dict.fromkeys(part.file for part in parts))}
    arrays = [in_scratch(file, column.dtype, has_own_dtype=column.has_own_dtype) for file in numbers]
    shapes, is_uneven = [part.each_shape() for part in parts], any(part.inner for part in parts)
    return Sequences(
        arrays,
        np.array([numbers[part.file] for part in parts]).repeat([len(part.rows) for part in parts]),
        np.concatenate([part.each_offset(column.dtype.itemsize) for part in parts]),
        np.concatenate(shapes),
        inner=InnerLists.joined([(part.inner, own) for part, own in zip(parts, shapes)]) if is_uneven else None,
    )


def first_shapes(parts: Sequence[DecodedRows]) -> dict[Shape, int]:
    """The first two shapes among the rows that have no null, each with a row that has it."""
    first_with: dict[Shape, int] = {}
    for part in parts:
        if len(part.shapes) == 1 and not part.nulls:
            first_with.setdefault(tuple(part.shapes[0].tolist()), part.rows.start)
        elif len(rows := (~part.nulls.flags(part.rows)).nonzero()[0]):
            shapes = part.each_shape()[rows]
            for at in (0, (shapes != shapes[0]).any(axis=1).argmax()):
                first_with.setdefault(tuple(shapes[at].tolist()), part.rows[rows[at]])
        if len(first_with) > 1:
            break
    return first_with


def as_runs(parts: Sequence[DecodedRows], row_shape: Shape, itemsize: int) -> list[Run]:
    """Where the rows that have this shape lie. Any other row holds a null."""
    size = math.prod(row_shape)
    runs: list[Run] = []
    if not size:
        return runs
    for part in parts:
        for run in _runs_in(part, size, itemsize):
            if runs and _continues(run, runs[-1], size * itemsize):
                runs[-1] = runs[-1]._replace(rows=range(runs[-1].rows.start, run.rows.stop))
            else:
                runs.append(run)
    return runs


def _runs_in(part: DecodedRows, size: int, itemsize: int) -> list[Run]:
    if (part.sizes == size).all():
        return [Run(part.rows, part.file, part.offset, part.empty)] if part.rows else []
    offsets = part.each_offset(itemsize).tolist()
    whole = (part.sizes == size).nonzero()[0].tolist()
    return [Run(part.rows[at : at + 1], part.file, offsets[at], RowSet()) for at in whole]


def _continues(run: Run, before: Run, row_bytes: int) -> bool:
    end = before.rows.stop, before.file, before.offset + len(before.rows) * row_bytes
    return end == (run.rows.start, run.file, run.offset) and not run.empty and not before.empty


def read_run(run: Run, dtype: DType, row_shape: Shape) -> Array:
    """The rows of a run, with zeros for a null list."""
    stored = np.memmap(run.file, dtype, "r", run.offset, (len(run.rows) - len(run.empty), *row_shape))
    if not run.empty:
        return stored
    rows = np.zeros((len(run.rows), *row_shape), dtype)
    rows[~run.empty.flags(run.rows)] = stored
    return rows


# What listing decoded of one span of a table. Its rows count from the span's first.
DecodedSpan = dict[Leaf, list[DecodedRows]]
