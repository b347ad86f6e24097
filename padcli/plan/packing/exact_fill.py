"""A greedy method that fills rows to the brim and keeps a mix of lengths in stock for the later ones."""

from bisect import bisect_left, bisect_right

import numpy as np

from padcli.arrays import Ints
from padcli.plan.packing.patterns import Problem, RowPattern, repeated


def exact_fill(problem: Problem) -> list[RowPattern]:
    """Build a row around the longest sequence left, repeat it while stocks last, and start again."""
    lengths, counts, width, cap = problem
    stock = np.zeros(lengths[-1] + 1, np.int64)
    stock[lengths] = counts
    stocked: list[int] = lengths.tolist()
    sequences, elements = int(counts.sum()), int(counts @ lengths)
    patterns = []
    while stocked:
        row: dict[int, int] = {}
        room, places, mean = width, cap, elements / sequences
        length, copies = stocked[-1], 1
        while True:
            row[length] = row.get(length, 0) + copies
            room -= length * copies
            places -= copies
            stock[length] -= copies
            if not stock[length]:
                del stocked[bisect_left(stocked, length)]
            if not (places and stocked and stocked[0] <= room):
                break
            length, copies = _next_in_row(stock, stocked, room, places, mean)
        more = min(int(stock[length]) // copies for length, copies in row.items())
        for length, copies in row.items() if more else ():
            stock[length] -= more * copies
            if not stock[length]:
                del stocked[bisect_left(stocked, length)]
        sequences -= (more + 1) * (cap - places)
        elements -= (more + 1) * (width - room)
        patterns.append(repeated(row, more + 1))
    return patterns


def _next_in_row(stock: Ints, stocked: list[int], room: int, places: int, mean: float) -> tuple[int, int]:
    """The length to add, and its copies: share the room among about as many as the mean length suggests."""
    shortest, longest = stocked[0], stocked[-1]
    shares = min(max(round(room / mean), -(-room // longest)), room // shortest, places)
    if shares > 2:
        length = stocked[bisect_right(stocked, room // shares) - 1]
        return length, min((shares - 1) // 2, int(stock[length]))
    if room <= longest and stock[room] and (shares == 1 or places > 2):
        return room, 1
    low, high = max(shortest, room - longest), (room - 1) // 2
    if places > 1 and low <= high:
        pairs = np.minimum(stock[low : high + 1], stock[room - low : room - high - 1 : -1])
        plentiful = int(pairs.argmax())
        if pairs[plentiful]:
            return room - low - plentiful, 1
    return stocked[bisect_right(stocked, room // shares) - 1], 1
