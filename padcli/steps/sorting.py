"""`sort_by`: put each sequence's elements in the order of a key, in every field on the key's axis."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints, boundaries, index_in_run
from padcli.columns.copy import Reader, whole_sequences
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.plan.lengths import axis_lengths
from padcli.policy.settings import Settings


class Sort(NamedTuple):
    """How the elements on one axis are ordered."""

    axis: str
    key: str  # the name of what is read for it
    descending: bool
    lengths: Ints  # how many of each sequence's first elements are ordered; any others are beyond `tolerance`
    dims: dict[str, list[int]]  # of each column, that are ordered

    @classmethod
    def of(
        cls, axis: str, key: str, dims: dict[str, list[int]], are_whole: bool, data: ShapeTable, settings: Settings
    ) -> "Sort":
        """The sort of these columns, which `are_whole` fields unless some are yet to be skipped or concatenated."""
        if data.shapes[key].shape[1] != 1:
            stated = settings.axes[axis].sort_by
            raise PolicyError(f"sort_by needs one number for each element, and '{stated}' has more. Name another.")
        lengths = (axis_lengths(data, settings, axis).shortest if are_whole else data.shapes[key][:, 0]).copy()
        lengths[data.missing] = 0
        sort = cls(axis, key, settings.axes[axis].descending, lengths, dims)
        may_be_longer = settings.uses[axis] if are_whole else []  # by `tolerance`
        for name, dim in [(key, 0), *((name, dim) for name, own in dims.items() for dim in own)]:
            if (name.partition(".where")[0], dim) not in may_be_longer:
                sort.require_lengths(data.shapes[name][:, dim], name, data)
        return sort

    def require_lengths(self, lengths: Ints, name: str, data: ShapeTable) -> None:
        """Raise unless a column has as many elements as are ordered."""
        differs = lengths != self.lengths
        differs[data.missing] = False
        if differs.any():
            at = int(differs.argmax())
            raise DataError(
                f"Axis '{self.axis}' has sort_by, so all that runs with it must be as long, but {data.name(at, name)} "
                f"has {lengths[at]:,} elements and not {self.lengths[at]:,}. Sort the data before it is saved, and set "
                "sort_by: false."
            )

    def keys_in(self, values: Array, bounds: Ints) -> Array:
        """The keys of the elements that are ordered, given the key's whole sequences."""
        if values.dtype.kind == "c":
            raise PolicyError(f"sort_by cannot order the complex numbers of '{self.key}'. Name another field.")
        if len(values) == self.lengths.sum():
            return values
        return np.asarray(values[bounds[:-1].repeat(self.lengths) + index_in_run(self.lengths)])

    def leaves_as_is(self, keys: Array) -> bool:
        """Whether the keys of each sequence are in order already."""
        ranks = _as_unsigned(keys, self.descending)
        falls = np.zeros(len(keys) + 1, bool)
        falls[1:-1] = ranks[1:] < ranks[:-1]
        falls[boundaries(self.lengths)] = False
        return not falls.any()


class Unsorted(NamedTuple):
    """Some sequences of a field or of a key."""

    reader: Reader
    shapes: Ints  # zeros for those that are not to be read
    dtype: DType

    def only(self, numbers: Ints) -> "Unsorted":
        return Unsorted(self.reader.only(numbers), self.shapes[numbers], self.dtype)


def sorted_values(sorts: Sequence[Sort], fields: Mapping[str, Unsorted], numbers: Ints) -> dict[str, Array]:
    """Each field that some sort orders, as its sequences of these numbers end to end."""
    read = {name: whole_sequences(one.reader, numbers, one.shapes, one.dtype, name) for name, one in fields.items()}
    orders = [order_within(sort.keys_in(*read[sort.key]), sort.lengths, sort.descending) for sort in sorts]
    for sort, order in zip(sorts, orders):  # one key may serve several axes, so none is moved before all are read
        for name, dims in sort.dims.items():
            values, bounds = read[name]
            read[name] = _reordered(values, bounds, fields[name].shapes, dims, order, sort.lengths), bounds
    return {name: read[name][0] for sort in sorts for name in sort.dims}


def _reordered(values: Array, bounds: Ints, shapes: Ints, dims: list[int], order: Ints, lengths: Ints) -> Array:
    if not len(values):
        return values
    row_size = len(values) // max(len(order), 1)
    if dims == [0] and (shapes[:, 0] == lengths).all() and (np.diff(bounds) == lengths * row_size).all():
        return values.reshape(-1, row_size).take(order, axis=0).reshape(-1)
    for shape, (start, stop), (first, last) in zip(shapes, pairwise(bounds), pairwise(boundaries(lengths))):
        if stop > start:
            for dim in dims:
                sequence = values[start:stop].reshape(shape).swapaxes(0, dim)
                sequence[: last - first] = sequence[order[first:last] - first]
    return values


def order_within(keys: Array, lengths: Ints, descending: bool = False) -> Ints:
    """A stable argsort within each of the runs of these lengths. NaN comes last.

    The run, the key's highest bits and the place in the run are packed in one integer, which sorts several times as
    fast as `np.lexsort`. That is left for keys whose lower bits turn out to matter.
    """
    if not len(keys):
        return np.zeros(0, np.int64)
    ranks = _as_unsigned(keys, descending)
    ranks -= ranks.min()
    place_bits, run_bits = int(lengths.max() - 1).bit_length(), (len(lengths) - 1).bit_length()
    key_bits = 62 - place_bits - run_bits
    dropped_bits = max(int(ranks.max()).bit_length() - key_bits, 0)
    firsts = boundaries(lengths)[:-1]
    order = (ranks >> np.uint64(dropped_bits)).view(np.int64)
    order <<= place_bits
    order += ((np.arange(len(lengths)) << (key_bits + place_bits)) - firsts).repeat(lengths)
    order += np.arange(len(keys))
    order.sort()
    order &= (1 << place_bits) - 1
    order += (starts := firsts.repeat(lengths))
    if dropped_bits:
        ordered = ranks[order]
        if ((ordered[1:] < ordered[:-1]) & (starts[1:] == starts[:-1])).any():
            return np.lexsort((ranks, starts))
    return order


def _as_unsigned(keys: Array, descending: bool) -> Array:
    """New unsigned integers that ascend in the order that is asked for."""
    if keys.dtype.kind == "f":
        keys = -keys if descending else keys
        if keys.itemsize > 8:
            return np.unique(keys, return_inverse=True)[1].astype(np.uint64)
        floats = keys.astype(np.float64) + 0.0  # which makes -0.0 equal to 0.0
        floats[np.isnan(floats)] = np.nan  # which has no sign
        bits = floats.view(np.int64)
        return np.asarray(bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)
    ranks = keys.astype(np.uint64)
    if keys.dtype.kind == "i":
        ranks ^= np.uint64(2**63)
    return ~ranks if descending else ranks
