"""Where a column's rows lie once they are decoded. Rows of one shape cost no memory, as a long table has many."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, Shape, boundaries
from padcli.formats.base import SourceArray
from padcli.formats.scratch import in_scratch
from padcli.formats.sequences import Sequences
from padcli.formats.tables.table import Cells


class Run(NamedTuple):
    """Rows of one shape that lie end to end."""

    rows: range
    file: str
    offset: int


class DecodedRows(NamedTuple):
    """Consecutive rows, whose values lie end to end."""

    rows: range
    file: str
    offset: int
    shapes: Ints  # for each row, or one for all
    sizes: Array  # likewise, in values
    nulls: Ints  # these two count from the table's first row
    uneven: Ints

    @classmethod
    def of(cls, first: int, cells: Cells) -> "DecodedRows":
        assert cells.place is not None
        shapes, sizes = cells.shapes, np.diff(cells.bounds)
        if (sizes == sizes[:1]).all() and (shapes == shapes[:1]).all():
            shapes, sizes = shapes[:1].copy(), sizes[:1].copy()
        rows = range(first, first + len(cells.shapes))
        return cls(rows, *cells.place, shapes, sizes, cells.nulls + first, cells.uneven + first)

    def each_shape(self) -> Ints:
        return np.broadcast_to(self.shapes, (len(self.rows), self.shapes.shape[1]))

    def each_offset(self, itemsize: int) -> Ints:
        return boundaries(np.broadcast_to(self.sizes, len(self.rows)))[:-1] * itemsize + self.offset


def as_sequences(parts: Sequence[DecodedRows], column: SourceArray) -> Sequences:
    """A sequence for each row."""
    numbers = {file: number for number, file in enumerate(dict.fromkeys(part.file for part in parts))}
    return Sequences(
        [in_scratch(file, column.dtype, has_own_dtype=column.has_own_dtype) for file in numbers],
        np.repeat([numbers[part.file] for part in parts], [len(part.rows) for part in parts]),
        np.concatenate([part.each_offset(column.dtype.itemsize) for part in parts]),
        np.concatenate([part.each_shape() for part in parts]),
    )


def first_shapes(parts: Sequence[DecodedRows]) -> dict[Shape, int]:
    """The first two shapes among the rows that have no null, each with a row that has it."""
    first_with: dict[Shape, int] = {}
    for part in parts:
        if len(part.shapes) == 1 and not len(part.nulls):
            first_with.setdefault(tuple(part.shapes[0].tolist()), part.rows.start)
        elif len(rows := np.delete(np.arange(len(part.rows)), part.nulls - part.rows.start)):
            shapes = part.each_shape()[rows]
            for at in (0, (shapes != shapes[0]).any(axis=1).argmax()):
                first_with.setdefault(tuple(shapes[at].tolist()), part.rows[rows[at]])
        if len(first_with) > 1:
            break
    return first_with


def as_runs(parts: Sequence[DecodedRows], row_shape: Shape, itemsize: int) -> list[Run]:
    """The rows that have this shape. A null list has not."""
    size = math.prod(row_shape)
    runs: list[Run] = []
    for part in parts if size else ():
        if (part.sizes == size).all():
            own = [Run(part.rows, part.file, part.offset)] if part.rows else []
        else:
            offsets = part.each_offset(itemsize).tolist()
            whole = (part.sizes == size).nonzero()[0].tolist()
            own = [Run(part.rows[at : at + 1], part.file, offsets[at]) for at in whole]
        for run in own:
            last = runs[-1] if runs else run
            end = last.rows.stop, last.file, last.offset + len(last.rows) * size * itemsize
            if end == (run.rows.start, run.file, run.offset):
                runs[-1] = last._replace(rows=range(last.rows.start, run.rows.stop))
            else:
                runs.append(run)
    return runs
