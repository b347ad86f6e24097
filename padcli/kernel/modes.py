"""Padding that repeats the data: edge, wrap and reflect, as in `numpy.pad`."""

import numpy as np

from padcli.arrays import Array, Ints, as_bytes, histogram
from padcli.kernel.boxes import left_padding
from padcli.policy.settings import PadSide


def fold(lengths: Ints, places: Ints, width: int, side: PadSide, mode: str) -> Array:
    """For each length, the place in the padded row whose data is repeated at each of `places`."""
    index = np.int32 if width < 2**30 else np.int64
    left: Array = np.asarray(left_padding(lengths, width, side), index).reshape(-1, 1)
    size = np.maximum(lengths, 1).astype(index)[:, None]
    at: Array = places.astype(index) - left
    if mode == "edge":
        at = np.minimum(np.maximum(at, 0), size - 1)
    else:
        period = size if mode == "wrap" else np.maximum(2 * size - 2, 1)
        at = at - at // period * period  # NumPy's floor division is vectorised; its remainder is not
        if mode == "reflect":
            np.minimum(at, period - at, out=at)
    at += left
    # An empty sequence takes the pad value from anywhere in its row.
    if side == "left":
        np.minimum(at, width - 1, out=at)
    return np.asarray(at)


def repeat_data(tile: Array, dim: int, lengths: Ints, side: PadSide, mode: str) -> None:
    """Fill out whole rows along one dimension of the tile. The first dimension has one length for each."""
    width = tile.shape[dim]
    outer, cell = int(np.prod(tile.shape[1:dim])), tile.strides[dim]
    distinct, _ = histogram(lengths)
    places = fold(distinct, np.arange(width), width, side, mode)[distinct.searchsorted(lengths)]
    cells = as_bytes(tile).view(f"V{cell}").reshape(len(tile), outer, width)
    if outer * width >= 2048:
        for row, chosen in zip(cells, places):
            row[...] = row.take(chosen, axis=1, mode="clip")
    else:
        lines = np.arange(0, cells.size, width).reshape(len(tile), outer, 1)
        cells[...] = cells.take(lines + places[:, None], mode="clip")
