"""The geometry of pieces: which box of a sequence goes where in a tile."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import (
    Ints,
    Shape,
    Size,
    Sizes,
)
from padcli.columns.boxes import Boxes, with_run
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
