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
    """The windows may come in any order. There may be very many, so few columns are held at once."""
    assert spans.start is not None
    order = np.lexsort((spans.start, sequence))
    bounds = run_bounds(sequence[order])
    repeated = np.empty_like(order)
    repeated[order] = _overlaps(spans.start[order], spans.length[order], bounds)
    added = spans.length - repeated
    in_order = boundaries(added[order])[:-1]
    in_order -= in_order[bounds[:-1]].repeat(np.diff(bounds))
    offset = np.empty_like(order)
    offset[order] = in_order
    return Rejoined(repeated, added, offset)


def _overlaps(start: Ints, length: Ints, bounds: Ints) -> Ints:
    """How much of each window the one before has too. They are in order, and `bounds` divides them by sequence.

    `start` is overwritten.
    """
    first = np.maximum(start, 0, out=start)
    overlap = np.roll(first + length, 1)
    overlap[bounds[:-1]] = 0
    overlap -= first
    np.clip(overlap, 0, length, out=overlap)
    return overlap
