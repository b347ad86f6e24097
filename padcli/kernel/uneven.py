"""Lists of lists: read uneven ones as the boxes that hold them, and paint their `inner_lengths` and their mask."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import (
    Array,
    InnerLists,
    Ints,
    Shape,
    Sizes,
    as_bytes,
    as_column,
    boundaries,
    c_strides,
    index_in_run,
    pick,
    product,
)
from padcli.columns.boxes import Boxes
from padcli.columns.copy import BoxData, Caution, Reader, Strided, transfer
from padcli.kernel.boxes import Row, source_boxes
from padcli.plan.pieces import Pieces


class UnevenReader(NamedTuple):
    """Reads boxes of sequences whose lists lie end to end in another reader, with `fill` after each short list."""

    flat: Reader
    inner: InnerLists
    fill: Array  # a scalar, in the dtype of the result
    field: str

    @property
    def caution(self) -> Caution:
        return self.flat.caution

    def only(self, numbers: Ints) -> "UnevenReader":
        return self._replace(flat=self.flat.only(numbers))

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        dtype, strides = self.fill.dtype, c_strides(extent)
        offsets = boundaries(as_column(product(extent), len(numbers)))
        dense = np.full(offsets[-1], self.fill)
        counts = as_column(extent[0], len(numbers))
        box, place = np.arange(len(numbers)).repeat(counts), index_in_run(counts)
        (outer, skipped, *corner), (_, width, *cell), (step, *steps) = (pick(s, box) for s in (start, extent, strides))
        first = self.inner.first[numbers[box]]
        before, after = (self.inner.bounds[first + outer + place + end] - self.inner.bounds[first] for end in (0, 1))
        kept = np.clip(after - before - skipped, 0, width)
        lists = Boxes(numbers[box], np.arange(len(box)), [before + skipped, *corner], [kept, *cell], []).without_empty()
        places = (offsets[box] + place * step)[lists.row] * dtype.itemsize
        transfer(self.flat, lists, Strided(as_bytes(dense), places, pick(steps, lists.row)), dtype, self.field)
        yield BoxData.dense(dense, offsets, extent)


class InnerPainter(NamedTuple):
    """Paints how many elements each inner list keeps, or, into a tile with a dimension more, the mask that says so."""

    row: Row  # of the two ragged dimensions
    pieces: Pieces
    inner: InnerLists | None  # None if the lists are even

    def only(self, first_row: int, stop_row: int) -> "InnerPainter":
        return self._replace(pieces=self.pieces.in_rows(first_row, stop_row))

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        pieces = self.pieces.in_rows(first_row, first_row + len(tile))
        lengths = np.zeros(tile.shape[:2], np.int64)
        outer = Row(self.row.shape[:1], {0: self.row.ragged[0]}, self.row.axes)
        for whole in source_boxes(pieces, outer):
            boxes = whole.clipped(origin[:1], tile.shape[1:2], outer.shape)
            counts = as_column(boxes.extent[0], len(boxes.row))
            each, place = boxes.take(np.arange(len(counts)).repeat(counts)), index_in_run(counts)
            kept = pieces.spans[self.row.ragged[1]].length[each.row - first_row]
            if self.inner is not None:
                kept = np.minimum(kept, self.inner.lengths(each.sequence, each.start[0] + place))
            lengths[each.row - first_row, each.corner[0] + place] = kept
        if tile.ndim == 2:
            tile[...] = lengths
        else:
            np.less(np.arange(origin[1], origin[1] + tile.shape[2]), lengths[:, :, None], out=tile)
