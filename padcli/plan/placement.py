"""Where a piece lies in its row. Data, masks, `show`, `unpad` and `unpad_sequences` all go by this."""

from collections.abc import Mapping

import numpy as np

from padcli.base.arrays import Size
from padcli.plan.pieces import Pieces
from padcli.policy.settings import Axis


def place_in_row(pieces: Pieces, axes: Mapping[str, Axis], name: str, width: int) -> Size:
    """Where each piece's first real element lies on an axis, in a row of this width."""
    axis, (_, start, length) = axes[name], pieces.spans[name]
    if pieces.place is not None:  # after the pieces before it
        return pieces.place
    if start is not None and (axis.pad_before or axis.has_own_window):  # after what overhangs the sequence
        return np.clip(-start, 0, width)
    if axis.leader is not None:  # in step with its leader
        return axis.times * place_in_row(pieces, axes, axis.leader, (width - axis.plus) // axis.times)
    if axis.pad_side == "right":
        return 0
    return width - length if axis.pad_side == "left" else (width - length) >> 1
