"""Painters, each of which fills any tile of one array. A tile is some rows, or a window of one row."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np

from padcli.base.arrays import (
    Array,
    Ints,
    Shape,
    Size,
    Sizes,
    as_bytes,
    as_column,
    c_strides,
    dot,
    histogram,
    index_in_run,
    pick,
    run_bounds,
    stable_order,
)
from padcli.columns.boxes import Boxes
from padcli.columns.copy import Reader, Strided, copy_boxes, transfer
from padcli.kernel.boxes import Row, kept_boxes, source_boxes
from padcli.plan.pieces import Pieces
from padcli.plan.placement import place_in_row


class Painter(Protocol):
    """Something that fills any tile of one array."""

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        """Set every element of the tile, whose first dimension counts rows."""

    def only(self, first_row: int, stop_row: int) -> "Painter":
        """A painter of these rows alone, small enough to send to another machine."""


class DataPainter(NamedTuple):
    """Paints a field's data and its padding."""

    field: str
    row: Row
    pieces: Pieces
    reader: Reader
    pad_value: Array
    pad_mode: str
    boundary_value: Array | None = None
    zeroed: bool = False  # whether its tiles come full of zeros

    def only(self, first_row: int, stop_row: int) -> "DataPainter":
        pieces = self.pieces.in_rows(first_row, stop_row)
        return self._replace(pieces=pieces, reader=self.reader.only(pieces.sequence))

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        pieces = self.pieces.in_rows(first_row, first_row + len(tile))
        if self.pad_mode == "constant" or not len(pieces.row):
            self._copy(tile, pieces, first_row, origin)
        elif tile.shape[1:] != self.row.shape:
            self._repeat_in_window(tile, pieces, first_row, origin)
        else:
            self._copy(tile, pieces, first_row, origin)
            for dim, name in self.row.ragged.items():
                lefts = place_in_row(pieces, self.row.axes, name, self.row.shape[dim])
                repeat_data(tile[: len(pieces.row)], dim + 1, pieces.spans[name].length, lefts, self.pad_mode)

    def _copy(self, tile: Array, pieces: Pieces, first_row: int, origin: Shape) -> None:
        if any(self.pad_value.tobytes()):
            tile[...] = self.pad_value
        elif not self.zeroed:
            as_bytes(tile).fill(0)  # memset
        for whole in source_boxes(pieces, self.row):
            boxes = whole.clipped(origin, tile.shape[1:], self.row.shape)
            transfer(
                self.reader, boxes, Strided(as_bytes(tile), *boxes.offsets(tile, first_row)), tile.dtype, self.field
            )
        if self.boundary_value is not None:
            (dim,) = self.row.ragged
            boxes = kept_boxes(pieces, self.row)
            place = boxes.corner[dim] - origin[dim]
            inside = (boxes.extent[dim] > 0) & (place >= 0) & (place < tile.shape[dim + 1])
            place = as_column(place, len(boxes.row))[inside]
            np.moveaxis(tile, dim + 1, 1)[boxes.row[inside] - first_row, place] = self.boundary_value

    def _repeat_in_window(self, tile: Array, pieces: Pieces, first_row: int, origin: Shape) -> None:
        """Paint a window of a long row, whose padding repeats data from outside the window."""
        places = [np.arange(low, low + size) for low, size in zip(origin, tile.shape[1:])]
        for dim, name in self.row.ragged.items():
            width = self.row.shape[dim]
            left = place_in_row(pieces, self.row.axes, name, width)
            places[dim] = fold(pieces.spans[name].length, left, places[dim], width, self.pad_mode)[0]
        # A window is one index, then a range, then whole dimensions. Only the range can wrap around.
        along = next((dim for dim, size in enumerate(tile.shape[1:]) if size > 1), 0)
        low, high = [int(place.min()) for place in places], [int(place.max()) + 1 for place in places]
        size = tile.shape[along + 1]
        far = places[along] - low[along] >= size
        for chosen in (~far, far):
            if not chosen.any():
                continue
            wanted = places[along][chosen]
            low[along], high[along] = int(wanted.min()), int(wanted.max()) + 1
            window = np.zeros((1, *(stop - start for start, stop in zip(low, high))), tile.dtype)
            self._copy(window, pieces, first_row, tuple(low))
            for dim, place in enumerate(places):
                if dim == along or dim in self.row.ragged:
                    window = window.take((wanted if dim == along else place) - low[dim], axis=dim + 1)
            before = (slice(None),) * (along + 1)
            tile[*before, chosen if far.any() else slice(None)] = window


class MaskPainter(NamedTuple):
    """Paints a mask, positions or segments, which are known from lengths alone.

    Each is copied like data, from a run of ones or of rising numbers.
    """

    kind: Literal["mask", "positions", "segments"]
    row: Row
    pieces: Pieces

    def only(self, first_row: int, stop_row: int) -> "MaskPainter":
        return self._replace(pieces=self.pieces.in_rows(first_row, stop_row))

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        pieces = self.pieces.in_rows(first_row, first_row + len(tile))
        if self.kind == "segments":  # a box carries its number in place of its sequence's
            pieces = pieces._replace(sequence=index_in_run(np.diff(run_bounds(pieces.row))) + 1)
        boxes = kept_boxes(pieces, self.row).clipped(origin, tile.shape[1:], self.row.shape)
        offsets, strides = boxes.offsets(tile, first_row)
        count = len(offsets)
        if self.kind == "segments":
            numbers = np.zeros(2 * count + 1, tile.dtype)
            numbers[1::2] = boxes.sequence
            edges = np.stack([offsets // tile.itemsize, offsets // tile.itemsize + boxes.extent[0]], axis=1)
            tile.reshape(-1)[:] = numbers.repeat(np.diff(edges.ravel(), prepend=0, append=tile.size))
            return
        as_bytes(tile).fill(0)
        if not count:
            return
        if self.kind == "mask":
            source = Strided(np.ones(tile[0].size, np.uint8), np.zeros(count, np.int64), strides)
        else:
            # Only a window's first box can start past the beginning of its sequence.
            start, width = as_column(boxes.start[0], count), tile.shape[1]
            rising = np.arange(width, dtype=tile.dtype)
            source = Strided(as_bytes(np.append(rising, rising + int(start[0]))), (start > 0) * rising.nbytes, [1])
        copy_boxes(Strided(as_bytes(tile), offsets, strides), source, boxes.extent, tile.itemsize)


class SidecarPainter(NamedTuple):
    """Paints a sidecar from the plan's own arrays. A column of None stands for zeros."""

    columns: list[Ints | None]
    filler: int = 0
    first_row: int = 0

    def only(self, first_row: int, stop_row: int) -> "SidecarPainter":
        rows = slice(first_row - self.first_row, stop_row - self.first_row)
        return SidecarPainter(
            [None if column is None else column[rows] for column in self.columns], self.filler, first_row
        )

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        for cells, column in zip(tile.reshape(len(tile), -1).T, self.only(first_row, first_row + len(tile)).columns):
            rows = 0 if column is None else len(column)
            cells[:rows] = 0 if column is None else column
            cells[rows:] = self.filler


def fold(lengths: Ints, lefts: Size, places: Ints, width: int, mode: str) -> Array:
    """For each length and left padding, the place in the padded row whose data is repeated at each of `places`."""
    index = np.int32 if width < 2**30 else np.int64
    left: Array = np.asarray(lefts, index).reshape(-1, 1)
    size = np.maximum(lengths, 1).astype(index)[:, None]
    at: Array = places.astype(index) - left
    if mode == "edge":
        at = np.minimum(np.maximum(at, 0), size - 1)
    else:
        period = size if mode == "wrap" else np.maximum(2 * size - 2, 1)
        at = at - at // period * period  # NumPy's floor division is vectorised; its remainder is not
        if mode == "reflect":
            np.minimum(at, period - at, out=at)
    at += left
    if left.max() >= width:  # an empty sequence takes the pad value from anywhere in its row
        np.minimum(at, width - 1, out=at)
    return np.asarray(at)


def repeat_data(tile: Array, dim: int, lengths: Ints, lefts: Size, mode: str) -> None:
    """Fill out whole rows along one dimension of the tile. The first dimension has one length for each."""
    width = tile.shape[dim]
    outer, cell = int(np.prod(tile.shape[1:dim])), tile.strides[dim]
    layouts = as_column(lefts, len(lengths)) * (width + 1) + lengths  # rows that are alike in both fold alike
    distinct, _ = histogram(layouts)
    distinct_lefts, distinct_lengths = np.divmod(distinct, width + 1)
    places = fold(distinct_lengths, distinct_lefts, np.arange(width), width, mode)[distinct.searchsorted(layouts)]
    cells = as_bytes(tile).view(f"V{cell}").reshape(len(tile), outer, width)
    if outer * width >= 2048:
        for row, chosen in zip(cells, places):
            row[...] = row.take(chosen, axis=1, mode="clip")
    else:
        lines = np.arange(0, cells.size, width).reshape(len(tile), outer, 1)
        cells[...] = cells.take(lines + places[:, None], mode="clip")


class RaggedPainter(NamedTuple):
    """Paints the values of a ragged array. Its tiles pay no heed to where sequences begin and end.

    Each sequence is a `row` of the boxes, which fill it exactly. Their `sequence` is the reader's number.
    """

    reader: Reader
    boxes: Boxes  # in the order of their first elements
    sizes: Sizes  # of each sequence
    offsets: Ints  # the boundaries of the sequences among all the values
    row_shape: Shape  # of the array, after its first dimension
    deepest: int  # the largest extent of any box on dimension 0

    @classmethod
    def of(cls, reader: Reader, boxes: Boxes, sizes: Sizes, offsets: Ints, row_shape: Shape) -> "RaggedPainter":
        """The painter of these boxes, which may come in any order. None of them may be empty."""
        if (boxes.row[1:] <= boxes.row[:-1]).any():
            boxes = boxes.take(stable_order(_positions(boxes, sizes, offsets)[0]))
        deepest = int(np.max(boxes.extent[0], initial=0)) if sizes else 0
        return cls(reader, boxes, sizes, offsets, row_shape, deepest)

    def only(self, first_row: int, stop_row: int) -> "RaggedPainter":
        return self  # it never leaves this machine

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        low = int(dot([first_row, *origin], c_strides((0, *self.row_shape))))
        for boxes in self._between(low, low + tile.size):
            firsts, strides = _positions(boxes, self.sizes, self.offsets)
            transfer(
                self.reader, boxes, Strided(as_bytes(tile), (firsts - low) * tile.itemsize, strides), tile.dtype, ""
            )

    def _between(self, low: int, high: int) -> Iterator[Boxes]:
        """The boxes, or their parts, that lie between two positions among all the values."""
        first_whole, stop_whole = int(self.offsets.searchsorted(low)), int(self.offsets.searchsorted(high, "right")) - 1
        yield self.boxes.in_rows(first_whole, stop_whole)
        for number in {first_whole - 1, stop_whole}:  # the sequences that reach out of the tile
            if not len((boxes := self.boxes.in_rows(number, number + 1)).row):
                continue
            shape = tuple(size if isinstance(size, int) else int(size[number]) for size in self.sizes)
            offset = int(self.offsets[number])
            for origin, window in _windows(shape, max(low - offset, 0), min(high - offset, math.prod(shape))):
                inside = self._near(boxes, origin[0], origin[0] + window[0]).clipped(origin, window, shape)
                yield inside._replace(corner=[corner + shift for corner, shift in zip(inside.corner, origin)])

    def _near(self, boxes: Boxes, first: int, stop: int) -> Boxes:
        """Those of one sequence's boxes, perhaps very many, that can reach into this range of dimension 0."""
        corners = boxes.corner[0]
        if isinstance(corners, int):
            return boxes
        return boxes.take(slice(*corners.searchsorted((first - self.deepest, stop))))


def _positions(boxes: Boxes, sizes: Sizes, offsets: Ints) -> tuple[Ints, Sizes]:
    """Where the boxes begin among all the values, and the strides of their sequences."""
    strides = c_strides([0, *pick(sizes[1:], boxes.row)]) if sizes else []
    firsts = offsets[boxes.row]
    firsts += dot(boxes.corner, strides)
    return firsts, strides


def _windows(shape: Shape, low: int, high: int) -> Iterator[tuple[Shape, Shape]]:
    """The origin and the shape of a few boxes that together hold elements `low` to `high` of a C-ordered array."""
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    while low < high:
        origin = tuple(low // stride % size for stride, size in zip(strides, shape))
        dim = next(dim for dim, stride in enumerate(strides) if not low % stride and low + stride <= high)
        count = min((high - low) // strides[dim], shape[dim] - origin[dim])
        yield origin, (1,) * dim + (count, *shape[dim + 1 :])
        low += count * strides[dim]
