"""Recover a plan's pieces from the sidecars that were made of them."""

from collections.abc import Mapping

import numpy as np

from padcli.arrays import Array
from padcli.plan.pieces import Pieces, Spans
from padcli.policy.settings import Settings


def pieces_in(arrays: Mapping[str, Array], settings: Settings) -> Pieces:
    """The pieces of some consecutive rows, without filler, and with rows counted from the first.

    Original lengths are not read: the kept ones stand in for them.
    """
    if "_segments" in arrays:
        row, place, length, sequence, start = arrays["_segments"].T
        return Pieces(sequence, dict.fromkeys(settings.axes, Spans(length, start, length)), row - row[0], place)
    index = arrays["_index"].reshape(-1)
    rows = int(np.count_nonzero(index >= 0))
    spans = {}
    for name, field in settings.fields.items():
        for column, axis in enumerate(field.ragged.values()):
            length = arrays[f"{name}.lengths"].reshape(len(index), -1)[:rows, column]
            start = arrays.get(f"{name}.starts")
            if start is not None:
                start = start.reshape(len(index), -1)[:rows, column]
            spans[axis] = Spans(length, start, length)
    return Pieces(index[:rows], spans, np.arange(rows))
