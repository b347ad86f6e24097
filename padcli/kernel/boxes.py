"""The geometry of pieces: which box of a sequence goes where in a tile."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import (
    Array,
    Ints,
    Shape,
    Size,
    Sizes,
    as_column,
    boundaries,
    c_strides,
    dot,
    index_in_run,
    joined_sizes,
    pick,
    product,
    run_bounds,
)
from padcli.plan.pieces import Pieces
from padcli.policy.settings import Axis, Field, PadSide, Settings


class Row(NamedTuple):
    """The form of an array's rows."""

    shape: Shape
    ragged: dict[int, str]  # the axis of each ragged dimension
    axes: dict[str, Axis]

    def ragged_only(self) -> "Row":
        return Row(tuple(self.shape[dim] for dim in self.ragged), dict(enumerate(self.ragged.values())), self.axes)


def row_of(field: Field, fixed: Mapping[int, int], widths: Mapping[str, int], settings: Settings) -> Row:
    """The form of a field's rows at these widths."""
    ragged = field.ragged
    shape = [widths[ragged[dim]] if dim in ragged else fixed[dim] for dim in range(len(ragged) + len(fixed))]
    return Row(tuple(shape), ragged, settings.axes)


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


def side_padding(length: Ints, width: int, side: PadSide) -> Size:
    """The padding that `pad_side` puts on the left."""
    if side == "right":
        return 0
    return width - length if side == "left" else (width - length) >> 1


def left_padding(pieces: Pieces, axes: dict[str, Axis], name: str, width: int) -> Size:
    """Where each piece's first real element lies in a row of this width."""
    axis, spans = axes[name], pieces.spans[name]
    if pieces.place is not None:
        return pieces.place
    if axis.has_own_window and spans.start is not None:
        return np.clip(-spans.start, 0, width)
    if axis.leader is not None:
        return axis.times * left_padding(pieces, axes, axis.leader, (width - axis.plus) // axis.times)
    if axis.pad_before and spans.start is not None:
        return np.maximum(-spans.start, 0)
    return side_padding(spans.length, width, axis.pad_side)


def kept_boxes(pieces: Pieces, row: Row) -> Boxes:
    """A box for each piece, as if nothing were cut from its start."""
    extent: Sizes = list(row.shape)
    corner: Sizes = [0] * len(extent)
    for dim, name in row.ragged.items():
        extent[dim] = pieces.spans[name].length
        corner[dim] = left_padding(pieces, row.axes, name, row.shape[dim])
    return Boxes(pieces.sequence, pieces.row, [0] * len(extent), extent, corner)


def source_boxes(pieces: Pieces, row: Row) -> list[Boxes]:
    """The boxes to copy. A cut with protected ends has up to three runs on each of its dimensions."""
    sets = [kept_boxes(pieces, row)]
    for dim, name in row.ragged.items():
        spans, axis = pieces.spans[name], row.axes[name]
        original, skipped, length = spans.original, spans.first, spans.length
        runs: list[tuple[Size, Size, Size]] = [(skipped, length, 0)]
        if (axis.protect_start or axis.protect_end) and (is_cut := original > length).any():
            head, tail = is_cut * axis.protect_start, is_cut * axis.protect_end
            runs = [(0, head, 0), (head + skipped, length - head - tail, head), (original - tail, tail, length - tail)]
        sets = [with_run(boxes, dim, *run) for boxes in sets for run in runs]
    return sets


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
