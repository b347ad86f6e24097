"""Put windows together again, though they overlap and some may be gone."""

from typing import NamedTuple

import numpy as np

from padcli.arrays import Ints, boundaries, run_bounds
from padcli.plan.pieces import Spans


class Rejoined(NamedTuple):
    """What each window adds to its sequence."""

    repeated: Ints  # its first elements, which an earlier window has too
    added: Ints  # the rest
    offset: Ints  # of those, among all that is left of the sequence


def rejoin(sequence: Ints, spans: Spans) -> Rejoined:
    """The windows may come in any order."""
    assert spans.start is not None
    order = np.lexsort((spans.start, sequence))
    first, length = np.maximum(spans.start[order], 0), spans.length[order]
    bounds = run_bounds(sequence[order])
    previous_end = np.roll(first + length, 1)
    previous_end[bounds[:-1]] = 0
    repeated = np.clip(previous_end - first, 0, length)
    added = length - repeated
    offset = boundaries(added)[:-1]
    offset -= offset[bounds[:-1]].repeat(np.diff(bounds))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return Rejoined(repeated[place], added[place], offset[place])
