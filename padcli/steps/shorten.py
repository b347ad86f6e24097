"""`shorten`: how many elements each item of a concatenated field keeps, so that the field fits its width."""

from collections.abc import Sequence

import numpy as np

from padcli.base.arrays import Ints


def longest_first(lengths: Sequence[Ints], copies: Sequence[int], floors: Sequence[int], room: Ints) -> list[Ints]:
    """What is left of each item once they fit in `room`, if the longest loses one element at a time.

    A field holds item i `copies[i]` times. Of equals, the one that began shorter gives way, and then the earlier.
    Item i keeps `floors[i]` elements, though they may then not fit.
    """
    table = np.stack(lengths, axis=1)
    long = (table @ copies > room).nonzero()[0]
    order = table[long].argsort(axis=1, kind="stable")  # which is the order in which equals give way
    sizes, weights, room = np.take_along_axis(table[long], order, 1), np.array(copies)[order], room[long, None]
    least = np.minimum(sizes, np.array(floors)[order])

    # All are cut to one level: the highest at which they fit, which is found bit by bit.
    level = np.zeros_like(room)
    for bit in reversed(range(int(room.max(initial=0)).bit_length())):
        higher = level + (1 << bit)
        fits = (higher.clip(least, sizes) * weights).sum(axis=1, keepdims=True) <= room
        level = np.where(fits, higher, level)

    # One above it they do not fit, and they come down in turn until they do.
    kept = (level + 1).clip(least, sizes)
    excess = (kept * weights).sum(axis=1, keepdims=True) - room
    freed = weights * (kept > level.clip(least, sizes))
    kept -= (freed > 0) & (freed.cumsum(axis=1) - freed < excess)
    table[long[:, None], order] = kept
    return list(table.T)
