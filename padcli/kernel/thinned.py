"""Read sequences as `truncate: spread` and `random_subset` leave them, in memory that does not grow with them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import (
    Array,
    DType,
    Ints,
    Sizes,
    as_bytes,
    as_column,
    boundaries,
    c_strides,
    index_in_run,
    pick,
    product,
    run_bounds,
)
from padcli.columns.boxes import Boxes, shares_of, with_run
from padcli.columns.copy import BoxData, Caution, Reader, Strided, copy_boxes
from padcli.plan.thinning import Thinning

_KEPT_AT_ONCE = 2**16  # elements on the axis
_STRETCH = 2**18  # numbers that are read for the sake of some among them
_READ_AT_ONCE = 2**21
_MOST_GAP = 2**12  # numbers between two kept elements, from which each is read by itself
_FEW = 8  # elements of a stretch, which are not worth a step of Python


def thinned(reader: Reader, ragged: Mapping[int, str], thinnings: Mapping[str, Thinning]) -> Reader:
    """A field's reader, with each of its dimensions that has such a cut thinned out."""
    for dim, axis in reversed(list(ragged.items())):
        if axis in thinnings:
            reader = ThinnedReader(reader, dim, thinnings[axis])
    return reader


class ThinnedReader(NamedTuple):
    """Reads another reader's sequences with only the kept elements of one dimension."""

    whole: Reader
    dim: int
    thinning: Thinning

    @property
    def caution(self) -> Caution:
        return self.whole.caution

    def only(self, numbers: Ints) -> "ThinnedReader":
        return ThinnedReader(self.whole.only(numbers), self.dim, self.thinning.only(numbers))

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        boxes, places = Boxes(numbers, np.arange(len(numbers)), start, extent, start), self.thinning.places_of(numbers)
        if len((short := boxes.take(places < 0)).row):
            for which, side, dtype in self.whole.read(short.sequence, short.start, short.extent):
                yield BoxData(short.row[which], side, dtype)
        long, step = (places >= 0).nonzero()[0], max(_KEPT_AT_ONCE // self.thinning.width, 1)
        for first in range(0, len(long), step):
            some = long[first : first + step]
            yield from self._picked(boxes.take(some), self.thinning.kept(places[some]))

    def _picked(self, boxes: Boxes, kept: Ints) -> Iterator[BoxData]:
        """Boxes of sequences that are cut. `kept` has a row of elements for each."""
        dim, count = self.dim, len(boxes.row)
        counts = as_column(boxes.extent[dim], count)
        owner = np.arange(count).repeat(counts)
        elements = kept[owner, as_column(boxes.start[dim], count)[owner] + index_in_run(counts)]
        across = as_column(product([size for other, size in enumerate(boxes.extent) if other != dim]), count)
        is_sparse = (kept[:, -1] - kept[:, 0]) * across > _MOST_GAP * kept.shape[1]
        per_stretch = np.where(is_sparse, 1, np.maximum(_STRETCH // across, 1))
        edges = run_bounds((owner << 40) + elements // per_stretch[owner])
        firsts, lasts = elements[edges[:-1]], elements[edges[1:] - 1]
        stretches = with_run(boxes.take(owner[edges[:-1]]), dim, firsts, lasts - firsts + 1, 0)
        picks = _Picks(dim, elements - firsts.repeat(np.diff(edges)), edges, boundaries(across[owner]))
        values: dict[DType, Array] = {}  # for each dtype that is stored. Each box has its elements end to end
        dtype_of = np.zeros(count, np.int64)
        for share in shares_of(stretches, _READ_AT_ONCE):
            numbers, _, start, extent, _ = stretches.take(share)
            for which, side, dtype in self.whole.read(numbers, start, extent):
                if dtype not in values:
                    values[dtype] = np.empty(picks.places[-1], dtype)
                own = np.arange(share.start, share.stop)[which]
                picks.copy(values[dtype], own, side, pick(extent, which))
                dtype_of[owner[edges[own]]] = list(values).index(dtype)
        offsets, strides = picks.places[boundaries(counts)[:-1]], _strides_with_first(dim, boxes.extent)
        for number, (dtype, dense) in enumerate(values.items()):
            own = (dtype_of == number).nonzero()[0]
            yield BoxData(
                boxes.row[own], Strided(as_bytes(dense), offsets[own] * dtype.itemsize, pick(strides, own)), dtype
            )


class _Picks(NamedTuple):
    """The kept elements of some stretches, and where each goes."""

    dim: int
    within: Ints  # each one's place in its stretch
    edges: Ints  # of the stretches, among the elements
    places: Ints  # of the elements, among all the numbers

    def copy(self, values: Array, stretches: Ints, side: Strided, extent: Sizes) -> None:
        """Copy the kept elements out of these stretches, which lie where `side` says."""
        firsts, stops = self.edges[stretches], self.edges[stretches + 1]
        counts, itemsize = stops - firsts, values.itemsize
        if counts.sum() < _FEW * len(counts):
            box, element = np.arange(len(counts)).repeat(counts), firsts.repeat(counts) + index_in_run(counts)
            sizes, strides = pick(extent, box), pick(side.strides, box)
            sizes[self.dim] = 1
            buffer = [side.buffer[at] for at in box.tolist()] if isinstance(side.buffer, list) else side.buffer
            source = Strided(buffer, side.offset[box] + self.within[element] * strides[self.dim] * itemsize, strides)
            copy_boxes(
                Strided(as_bytes(values), self.places[element] * itemsize, c_strides(sizes)), source, sizes, itemsize
            )
            return
        shapes, steps = (
            np.stack([as_column(size, len(counts)) for size in sizes], 1) for sizes in (extent, side.strides)
        )
        order = [self.dim, *(dim for dim in range(len(extent)) if dim != self.dim)]
        buffers = side.buffer if isinstance(side.buffer, list) else [side.buffer] * len(counts)
        views = zip(shapes[:, order].tolist(), buffers, side.offset.tolist(), (steps[:, order] * itemsize).tolist())
        for (shape, buffer, offset, strides), first, stop in zip(views, firsts.tolist(), stops.tolist()):
            stretch: Array = np.ndarray(shape, values.dtype, buffer, offset, strides)
            into = values[self.places[first] : self.places[stop]].reshape(stop - first, *shape[1:])
            if stretch.flags.c_contiguous:
                stretch.take(self.within[first:stop], 0, into, "clip")
            else:  # take would copy all of it first
                into[...] = stretch[self.within[first:stop]]


def _strides_with_first(dim: int, extent: Sizes) -> Sizes:
    """The strides of boxes that lie in C order, but with one dimension moved to the front."""
    first, *others = c_strides([1, *extent[:dim], *extent[dim + 1 :]])
    return [*others[:dim], first, *others[dim:]]
