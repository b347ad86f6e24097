"""torch's PackedSequence, as NumPy arrays: rows sorted by length, longest first, and laid out time-major."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from padcli.base.arguments import as_integer
from padcli.base.arrays import Array, Ints, boundaries, run_bounds, stable_order
from padcli.columns.copy import fitted
from padcli.errors import DataError, PolicyError
from padcli.memory.arguments import as_array, check_lengths, whole_lengths
from padcli.policy.settings import Field
from padcli.policy.values import checked

_BLOCK_BYTES = 2**21
_LEAST_ROWS = 256


def to_packed(padded: Any, lengths: Any, time_major: bool = False) -> tuple[Array, Ints, Ints, Ints]:
    """Right-padded rows as `(data, batch_sizes, sorted_indices, unsorted_indices)`.

    >>> [array.tolist() for array in to_packed([[1, 0, 0], [2, 3, 4], [5, 6, 0]], [1, 3, 2])]
    [[2, 5, 1, 3, 6, 4], [3, 2, 1], [1, 2, 0], [2, 0, 1]]
    """
    rows, lengths = as_array(padded, "padded"), whole_lengths(lengths, "lengths")
    if not isinstance(time_major, int | np.bool_):
        raise PolicyError(f"time_major must be True or False, and is of type {type(time_major).__name__}.")
    if rows.ndim < 2 or lengths.shape != (rows.shape[bool(time_major)],):
        raise DataError(f"lengths has the shape {lengths.shape} and padded {rows.shape}. Check time_major.")
    rows = rows.swapaxes(0, 1) if time_major else rows
    check_lengths(lengths, rows.shape[1])
    order = stable_order(lengths.max(initial=0) - lengths)
    batch_sizes = len(lengths) - np.bincount(lengths).cumsum()[:-1]
    data = np.empty((int(batch_sizes.sum()), *rows.shape[2:]), rows.dtype)
    for chosen, steps, rectangles in _blocks(data, batch_sizes, order):
        block = rows[chosen, :steps]
        for place, packed in rectangles:
            packed[...] = block[place]
    return data, batch_sizes, order, _inverse(order)


def from_packed(
    data: Any,
    batch_sizes: Any,
    unsorted_indices: Any = None,
    time_major: bool = False,
    *,
    pad_value: Any = 0,
    length: int | None = None,
) -> tuple[Array, Ints]:
    """`(padded, lengths)` in the original order, as wide as the longest or as `length`."""
    if not isinstance(time_major, int | np.bool_):
        raise PolicyError(
            "from_packed takes data, batch_sizes, unsorted_indices and a boolean time_major. Leave sorted_indices out."
        )
    data, sizes = as_array(data, "data"), whole_lengths(batch_sizes, "batch_sizes")
    if sizes.ndim != 1 or not data.ndim or (np.diff(sizes) > 0).any() or (sizes < 1).any() or sizes.sum() != len(data):
        raise DataError("batch_sizes must be positive, must not rise, and must add up to the length of data.")
    most = int(sizes.max(initial=0))
    unsorted = np.arange(most) if unsorted_indices is None else whole_lengths(unsorted_indices, "unsorted_indices")
    count = unsorted.size
    if (
        unsorted.ndim != 1
        or count < most
        or unsorted.min(initial=0) < 0
        or unsorted.max(initial=-1) >= count
        or (np.bincount(unsorted) > 1).any()
    ):
        raise DataError(f"unsorted_indices must hold each row's number once, for at least {most:,} rows.")
    if (width := len(sizes) if length is None else as_integer(length, "length")) < len(sizes):
        raise DataError(f"length is {width:,}, but the longest sequence has {len(sizes):,}. Raise it.")
    try:
        pad_value = checked(pad_value, Field, "pad_value")
    except ValueError as error:
        raise PolicyError(str(error)) from None
    value = fitted(pad_value, data.dtype, "pad_value", "data")
    shape = ((width, count) if time_major else (count, width)) + data.shape[1:]
    padded = np.full(shape, value) if any(value.tobytes()) else np.zeros(shape, data.dtype)
    rows = padded.swapaxes(0, 1) if time_major else padded
    for chosen, steps, rectangles in _blocks(data, sizes, _inverse(unsorted)):
        block = np.full((len(chosen), steps, *data.shape[1:]), value)
        for place, packed in rectangles:
            block[place] = packed
        rows[chosen, :steps] = block
    return padded, (len(sizes) - np.bincount(sizes, minlength=count + 1).cumsum()[:-1])[unsorted]


def _inverse(order: Ints) -> Ints:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


def _blocks(
    data: Array, batch_sizes: Ints, order: Ints
) -> Iterator[tuple[Ints, int, list[tuple[tuple[slice, slice], Array]]]]:
    """Sorted rows, as many as stay in the cache: their numbers, their longest, and their places in `data`.

    Steps with the same batch size form a rectangle there, so the work in Python grows with neither length.
    """
    offsets, rectangles = boundaries(batch_sizes), []
    for first, stop in pairwise(run_bounds(batch_sizes).tolist()):
        cells = data[offsets[first] : offsets[stop]].reshape(stop - first, batch_sizes[first], *data.shape[1:])
        rectangles.append((slice(first, stop), cells.swapaxes(0, 1)))
    step = max(_BLOCK_BYTES // max(len(batch_sizes) * data[:1].nbytes, 1), _LEAST_ROWS)
    for low in range(0, int(batch_sizes.max(initial=0)), step):
        in_block = [(steps, cells[low : low + step]) for steps, cells in rectangles if len(cells) > low]
        yield (
            order[low : low + step],
            in_block[-1][0].stop,
            [((slice(len(cells)), steps), cells) for steps, cells in in_block],
        )
