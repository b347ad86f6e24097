"""Padding that repeats the data: edge, wrap and reflect, as in `numpy.pad`."""

import numpy as np

from padcli.arrays import Array, Ints, Size, as_bytes, as_column, histogram


def fold(lengths: Ints, lefts: Size, places: Ints, width: int, mode: str) -> Array:
    """For each length and left padding, the place in the padded row whose data is repeated at each of `places`."""
    index = np.int32 if width < 2**30 else np.int64
    left: Array = np.asarray(lefts, index).reshape(-1, 1)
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
    if left.max() >= width:  # an empty sequence takes the pad value from anywhere in its row
        np.minimum(at, width - 1, out=at)
    return np.asarray(at)


def repeat_data(tile: Array, dim: int, lengths: Ints, lefts: Size, mode: str) -> None:
    """Fill out whole rows along one dimension of the tile. The first dimension has one length for each."""
    width = tile.shape[dim]
    outer, cell = int(np.prod(tile.shape[1:dim])), tile.strides[dim]
    layouts = as_column(lefts, len(lengths)) * (width + 1) + lengths  # rows that are alike in both fold alike
    distinct, _ = histogram(layouts)
    distinct_lefts, distinct_lengths = np.divmod(distinct, width + 1)
    places = fold(distinct_lengths, distinct_lefts, np.arange(width), width, mode)[distinct.searchsorted(layouts)]
    cells = as_bytes(tile).view(f"V{cell}").reshape(len(tile), outer, width)
    if outer * width >= 2048:
        for row, chosen in zip(cells, places):
            row[...] = row.take(chosen, axis=1, mode="clip")
    else:
        lines = np.arange(0, cells.size, width).reshape(len(tile), outer, 1)
        cells[...] = cells.take(lines + places[:, None], mode="clip")
