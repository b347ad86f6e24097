"""Many N-dimensional boxes, each of which is a part of one sequence."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import (
    Array,
    InnerLists,
    Ints,
    Shape,
    Size,
    Sizes,
    as_column,
    boundaries,
    c_strides,
    dot,
    flat_sizes,
    index_in_run,
    joined_sizes,
    pick,
    product,
    run_bounds,
)


class Boxes(NamedTuple):
    """Many N-dimensional boxes, each from one sequence to one row."""

    sequence: Ints
    row: Ints
    start: Sizes  # in the sequence
    extent: Sizes
    corner: Sizes  # in the row

    def take(self, which: Array | slice) -> "Boxes":
        return Boxes(self.sequence[which], self.row[which], *(pick(sizes, which) for sizes in self[2:]))

    def in_rows(self, first: int, stop: int) -> "Boxes":
        return self.take(slice(*self.row.searchsorted((first, stop))))

    def clipped(self, origin: Shape, window: Shape, shape: Shape) -> "Boxes":
        """The boxes' parts in a window of the row, with corners counted from it, and none of them empty."""
        boxes = self
        if window != shape:
            boxes = Boxes(self.sequence, self.row, [], [], [])
            for start, extent, corner, low, size in zip(self.start, self.extent, self.corner, origin, window):
                first, stop = _maximum(corner, low), _minimum(corner + extent, low + size)
                boxes.start.append(start + first - corner)
                boxes.extent.append(_maximum(stop - first, 0))
                boxes.corner.append(first - low)
        return boxes.without_empty()

    def without_empty(self) -> "Boxes":
        volume = product(self.extent)
        if isinstance(volume, int):
            return self if volume else self.take(slice(0))
        return self if np.count_nonzero(volume) == len(volume) else self.take(volume.nonzero()[0])

    def offsets(self, tile: Array, first_row: int) -> tuple[Ints, Sizes]:
        """Where the boxes lie in a tile, in bytes, and the tile's strides in elements."""
        row_stride, *strides = c_strides(tile.shape)
        offset = (self.row - first_row) * (row_stride * tile.itemsize)
        within = dot(self.corner, strides)
        return (offset if isinstance(within, int) and not within else offset + within * tile.itemsize), strides


def joined_boxes(sets: list[Boxes]) -> Boxes:
    """One set of several."""
    if len(sets) == 1:
        return sets[0]
    sequences, rows, *columns = zip(*sets)
    counts = list(map(len, rows))
    return Boxes(np.concatenate(sequences), np.concatenate(rows), *(joined_sizes(sizes, counts) for sizes in columns))


def _maximum(size: Size, least: int) -> Size:
    return max(size, least) if isinstance(size, int) else np.maximum(size, least)


def _minimum(size: Size, most: int) -> Size:
    return min(size, most) if isinstance(size, int) else np.minimum(size, most)


def with_run(boxes: Boxes, dim: int, start: Size, extent: Size, shift: Size) -> Boxes:
    """The boxes with another start and extent on one dimension, and their corners shifted along it."""
    starts, extents, corners = list(boxes.start), list(boxes.extent), list(boxes.corner)
    starts[dim], extents[dim], corners[dim] = start, extent, corners[dim] + shift
    return Boxes(boxes.sequence, boxes.row, starts, extents, corners)


def shares_of(boxes: Boxes, elements: int) -> Iterator[slice]:
    """Runs of boxes that hold about this many elements each."""
    before = boundaries(as_column(product(boxes.extent), len(boxes.sequence)))[:-1]
    return (slice(first, stop) for first, stop in pairwise(run_bounds(before // elements).tolist()))


def in_slabs(boxes: Boxes, dim: int, elements: int) -> tuple[Ints, Boxes]:
    """Boxes of more than so many elements divided along one dimension, and the position of each slab's box."""
    count = len(boxes.sequence)
    if np.max(product(boxes.extent), initial=0) <= elements:
        return np.arange(count), boxes
    across = product([size for other, size in enumerate(boxes.extent) if other != dim])
    thickness = np.maximum(elements // as_column(across, count), 1)
    slabs = -(-boxes.extent[dim] // thickness)
    owner = np.arange(count).repeat(slabs)
    boxes, skipped = boxes.take(owner), index_in_run(slabs) * thickness[owner]
    extent = np.minimum(boxes.extent[dim] - skipped, thickness[owner])
    return owner, with_run(boxes, dim, boxes.start[dim] + skipped, extent, skipped)


def whole_boxes(shapes: Ints, missing: Ints, fixed: Mapping[int, int], inner: InnerLists | None = None) -> Boxes:
    """A box for all of each sequence that is neither missing nor empty. Uneven lists are taken as they lie."""
    numbers, fixed = np.delete(np.arange(len(shapes)), missing), flat_sizes(fixed, inner)
    if inner is not None:
        shapes = inner.flat_shapes(shapes)
    extent: Sizes = [fixed[dim] if dim in fixed else shapes[numbers, dim] for dim in range(shapes.shape[1])]
    corner: Sizes = [0] * len(extent)
    return Boxes(numbers, numbers, corner, extent, corner).without_empty()
