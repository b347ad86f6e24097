"""The geometry of pieces: which box of a sequence goes where in a tile."""

from collections.abc import Mapping
from typing import NamedTuple

from padcli.base.arrays import (
    Shape,
    Size,
    Sizes,
)
from padcli.columns.boxes import Boxes, with_run
from padcli.plan.pieces import Pieces
from padcli.plan.placement import place_in_row
from padcli.policy.settings import Axis, Field, Settings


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


def kept_boxes(pieces: Pieces, row: Row) -> Boxes:
    """A box for each piece, as if nothing were cut from its start."""
    extent: Sizes = list(row.shape)
    corner: Sizes = [0] * len(extent)
    for dim, name in row.ragged.items():
        extent[dim] = pieces.spans[name].length
        corner[dim] = place_in_row(pieces, row.axes, name, row.shape[dim])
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
