"""What happens to sequences that are longer than the width."""

import numpy as np

from padcli.arrays import Ints, index_in_run
from padcli.errors import PolicyError
from padcli.plan.pieces import Pieces, Spans
from padcli.plan.rng import draws
from padcli.policy.settings import Axis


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
    return pieces._replace(spans=pieces.spans | {name: Spans(original, start, length)})


def split(pieces: Pieces, name: str, axis: Axis, width: int) -> Pieces:
    """Make a piece of each window. The last is the first that reaches the end."""
    step = width - axis.overlap
    if step < 1:
        raise PolicyError(f"On axis '{name}', overlap must be less than the width, {width}. Lower it.")
    windows = 1 + (np.maximum(pieces.spans[name].length - width, 0) + step - 1) // step
    pieces = pieces.take(np.arange(len(windows)).repeat(windows))
    original, start = pieces.spans[name].length, index_in_run(windows) * step
    spans = Spans(original, start, np.minimum(original - start, width))
    return pieces._replace(spans=pieces.spans | {name: spans}, row=np.arange(len(start)))
