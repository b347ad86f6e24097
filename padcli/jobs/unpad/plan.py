"""Read an output's plan back from its sidecars: which box of which row holds each stretch of a sequence."""

from itertools import accumulate, pairwise, starmap

import numpy as np

from padcli.arrays import Array, Ints
from padcli.jobs.output_reader import OutputReader
from padcli.kernel.boxes import Boxes, Row, kept_boxes, with_run
from padcli.outputs.manifest import PartInfo
from padcli.plan.pieces import Pieces, concatenated
from padcli.plan.rejoin import rejoin


def sequences_left(output: OutputReader) -> Ints:
    """The numbers of the sequences that were not dropped."""
    return _is_left(output).nonzero()[0]


def _is_left(output: OutputReader) -> Array:
    is_left = np.ones(output.manifest.sequences, bool)
    if output.manifest.dropped:
        is_left[output.whole(".", "_dropped")] = False
    return is_left


def _pieces(output: OutputReader) -> list[Pieces]:
    """Each part's pieces, numbered among the sequences that are left."""
    pieces = [_part_pieces(output, part) for part in output.parts]
    if not output.manifest.dropped:
        return pieces
    renumbered = _is_left(output).cumsum() - 1
    return [in_part._replace(sequence=renumbered[in_part.sequence]) for in_part in pieces]


def _part_pieces(output: OutputReader, part: PartInfo) -> Pieces:
    """Only windows have a start: any other cut leaves a sequence that begins there."""
    pieces = output.pieces(part)
    for name, spans in pieces.spans.items():
        if not output.settings.in_windows(name):
            pieces = pieces.with_spans(name, spans._replace(start=None))
    return pieces


def field_boxes(output: OutputReader, name: str) -> list[Boxes]:
    """For each part, the boxes that its rows add to the field's sequences. What windows repeat is taken once."""
    settings, ragged = output.settings, output.settings.fields[name].ragged
    pieces, boxes = _pieces(output), []
    for part, in_part in zip(output.parts, pieces):
        row = Row(tuple(part.arrays[name].shape[output.leading :]), ragged, settings.axes)
        boxes.append(kept_boxes(in_part, row))
    if not any(map(settings.in_windows, settings.axes)):
        return boxes
    everything = concatenated(pieces)
    shares = list(starmap(slice, pairwise(accumulate((len(in_part.row) for in_part in pieces), initial=0))))
    for dim, axis in ragged.items():
        if settings.in_windows(axis):
            repeated, added, offset = rejoin(everything.sequence, everything.spans[axis])
            return [with_run(kept, dim, offset[at], added[at], repeated[at]) for kept, at in zip(boxes, shares)]
    is_first = np.zeros(len(everything.row), bool)  # every window has all of this field
    is_first[np.unique(everything.sequence, return_index=True)[1]] = True
    return [kept.take(is_first[at]) for kept, at in zip(boxes, shares)]
