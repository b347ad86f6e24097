"""What happens to sequences that are longer than the width: one window of each, or a piece for every window."""

import numpy as np

from padcli.arrays import Ints, index_in_run
from padcli.errors import PolicyError
from padcli.plan.pieces import Pieces, Spans
from padcli.plan.rng import draws
from padcli.policy.settings import Axis, Settings


def cut(pieces: Pieces, name: str, axis: Axis, width: int, seed: int) -> Pieces:
    """Keep one window of each sequence."""
    if axis.protect_start + axis.protect_end > width:
        raise PolicyError(
            f"On axis '{name}', protect_start and protect_end add up to more than the width, {width}. "
            "Protect fewer elements, or raise length."
        )
    original = pieces.spans[name].length
    length = np.minimum(original, width)
    start: Ints | None = None
    if axis.truncate != "keep_start":
        start = original - length
        if axis.truncate == "keep_center":
            start >>= 1
        elif axis.truncate == "random":
            long = start.nonzero()[0]
            start[long] = draws(pieces.sequence[long], seed, f"cut {name}") % (start[long] + 1).view(np.uint64)
    return pieces.with_spans(name, Spans(original, start, length))


def count_windows(lengths: Ints, name: str, axis: Axis, width: int) -> Ints:
    """How many windows `split` makes of each sequence."""
    for key in ("overlap", "pad_before", "pad_after"):
        if getattr(axis, key) >= width:
            raise PolicyError(f"On axis '{name}', {key} must be less than the width, {width}. Lower it.")
    step = width - axis.overlap
    windows: Ints = lengths + (axis.pad_before + axis.pad_after - width + 2 * step - 1)
    windows //= step
    if axis.overhangs:  # no window starts at or past the end
        np.minimum(windows, (lengths + (axis.pad_before - 1)) // step + 1, out=windows)
        windows[lengths == 0] = 1
    np.maximum(windows, 1, out=windows)
    return windows


def split(pieces: Pieces, name: str, axis: Axis, width: int, windows: Ints) -> Pieces:
    """Make a piece of each window. There may be very many, so the columns are worked on in place."""
    pieces = pieces.repeated(windows)
    original = pieces.spans[name].original
    start = index_in_run(windows)
    start *= width - axis.overlap
    start -= axis.pad_before
    length = start + width
    np.minimum(length, original, out=length)
    np.subtract(length, start, out=length, where=start > 0)
    return pieces.with_spans(name, Spans(original, start, length))


def with_followers(pieces: Pieces, settings: Settings) -> Pieces:
    """Give each axis that follows another the window that its leader has."""
    for name, axis in settings.axes.items():
        if axis.leader is None:
            continue
        original, leader = pieces.spans[name].original, pieces.spans[axis.leader]
        start = None if leader.start is None else leader.start * axis.times
        remaining = original if start is None else np.clip(original - start, 0, original)
        length = np.minimum(axis.times * leader.length + axis.plus, remaining)
        pieces = pieces.with_spans(name, Spans(original, start, length))
    return pieces
