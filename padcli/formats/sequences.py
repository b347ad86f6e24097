"""Where sequences lie in source arrays: the `Sequences` table that every format and layout ends in."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from padcli.base.arrays import Array, InnerLists, Ints, RowSet, Shape, as_column, c_strides
from padcli.errors import DataError
from padcli.formats.base import SourceArray


class Sequences(NamedTuple):
    """Where some sequences lie: a table with a row for each, stored as columns."""

    arrays: list[SourceArray]
    array: Ints  # which of them holds each sequence
    offset: Ints  # in bytes: in the `data_file` of an array that is read in place, or in any other once decoded
    shapes: Ints  # (sequences, dimensions)
    strides: Ints | None = None  # the same, in elements; None if each sequence is in C order
    inner: InnerLists | None = None  # if they are uneven lists, which lie end to end; the shapes are of their boxes

    @classmethod
    def within(cls, array: SourceArray, offset: Ints, shapes: Ints, strides: Shape | None = None) -> "Sequences":
        """Sequences that all lie in one array."""
        table = None if strides is None else repeated(strides, len(offset))
        return cls([array], repeated(0, len(offset)), offset, shapes, table)

    def take(self, which: Array) -> "Sequences":
        """The sequences that these indices or flags select."""
        strides = None if self.strides is None else self.strides[which]
        inner = self.inner and self.inner._replace(first=self.inner.first[which])
        offset = self.offset[which]
        array = repeated(0, len(offset)) if len(self.arrays) == 1 else self.array[which]
        return Sequences(self.arrays, array, offset, self.shapes[which], strides, inner)

    def flattened(self) -> "Sequences":
        """The sequences as they lie, which for uneven lists is with one dimension fewer."""
        return self if self.inner is None else self._replace(shapes=self.inner.flat_shapes(self.shapes), inner=None)

    def stride_table(self) -> Ints:
        """Each sequence's strides, whether or not they are stored."""
        if self.strides is not None:
            return self.strides
        table = np.empty_like(self.shapes, order="C")
        for dim, stride in enumerate(c_strides(list(self.shapes.T))):
            table[:, dim] = as_column(stride, len(table))
        return table

    def filled(self) -> Array:
        """Which sequences hold any element."""
        return np.asarray(self.shapes.all(axis=1))


class Unusable(NamedTuple):
    """Why some elements cannot be a field."""

    problem: str
    numeric: bool  # whether there are numbers in them, so that leaving them out would lose data
    as_integers: Sequences | None = None  # if they are times


Elements = dict[str | None, Sequences | Unusable]  # an array's rows, by dict key; None for those that are no dicts


class DecodedArray:
    """A vlen or object array whose rows have been decoded, from the `Elements` of each of its spans."""

    def __init__(self, array: SourceArray, parts: list[Any]) -> None:
        self.array, self.parts, self.nulls = array, parts, RowSet()

    @cached_property
    def elements(self) -> Elements:
        """The sequences that its rows are."""
        joined: Elements = {}
        for key in next(iter(self.parts), {}):
            columns = [part[key] for part in self.parts]
            faulty = [column for column in columns if isinstance(column, Unusable)]
            joined[key] = faulty[0] if faulty else concatenated(columns, lambda at: self.array.where)
        self.parts = []
        return joined

    @cached_property
    def plain(self) -> SourceArray | str:
        """The array as (rows, size, ...), or why its rows make none. Only a column has such another form."""
        return self.array


def repeated(row: int | Shape, count: int) -> Ints:
    """A table with the same row for each of `count` sequences, which takes no memory."""
    once = np.array(row, np.int64)
    return np.broadcast_to(once, (count, *once.shape))


def mixed_dimensions(first: str, second: str) -> DataError:
    """The error for two sequences of one field with different numbers of dimensions."""
    return DataError(
        f"The sequences of one field must have the same number of dimensions, but {first} and {second}. "
        "Mend one, or leave it out with exclude."
    )


def concatenated(parts: Sequence[Sequences], where: Callable[[int], str]) -> Sequences:
    """The sequences of all parts, in order. `where` names a part.

    A part that holds no element has no say in the number of dimensions.
    """
    if len(parts) == 1:
        return parts[0]
    ndims = [part.shapes.shape[1] for part in parts]
    if len(set(ndims)) > 1:
        saying = [at for at, part in enumerate(parts) if part.filled().any()] or [ndims.index(max(ndims))]
        ndim = ndims[saying[0]]
        for at, part in enumerate(parts):
            if ndims[at] != ndim and (at in saying or (not ndim and len(part.offset))):
                raise mixed_dimensions(f"{where(saying[0])} has {ndim}", f"{where(at)} has {ndims[at]}")
        parts = [
            part if own == ndim else part._replace(shapes=repeated((0,) * ndim, len(part.offset)), strides=None)
            for part, own in zip(parts, ndims)
        ]
    strided = any(part.strides is not None for part in parts)
    return Sequences(
        *_joined_arrays(parts),
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.shapes for part in parts]),
        np.concatenate([part.stride_table() for part in parts]) if strided else None,
        InnerLists.joined([(part.inner, part.shapes) for part in parts]) if any(p.inner for p in parts) else None,
    )


def _joined_arrays(parts: Sequence[Sequences]) -> tuple[list[SourceArray], Ints]:
    """The parts' arrays, and the one that each sequence is in. Ranges of one array's rows each bring a copy of it."""
    arrays = [array for part in parts for array in part.arrays]
    if arrays and all(type(array) is SourceArray and astuple(array) == astuple(arrays[0]) for array in arrays):
        return arrays[:1], repeated(0, sum(len(part.offset) for part in parts))
    firsts = accumulate((len(part.arrays) for part in parts), initial=0)
    return arrays, np.concatenate([part.array + first for part, first in zip(parts, firsts)])
