"""Level a fixed number of rows with the block rearrangement algorithm, and bisect on that number.

A greedy method spends the lengths that fit well first, and on bell-shaped lengths is left with rows that nothing
closes. Levelling works on all rows at once, so there are no last rows. It uses integers and padcli's own random
numbers alone, so the rows are the same on every machine.
"""

from collections import Counter

import numpy as np

from padcli.base.arrays import Ints, boundaries, histogram, stable_order
from padcli.plan.packing.patterns import SLACK, Problem, RowPattern, best_fit, repeated, total_rows
from padcli.plan.packing.slots import fill_slots
from padcli.plan.rng import draws

# The least that may stand for a larger histogram. A sample's rounding up to whole rows is repeated with it.
_SAMPLE_SEQUENCES, _SAMPLE_ROWS = 2**16, 2**12
_ROUNDS = 400
_PATIENCE = 12  # rounds in which the overflow must fall by a tenth


def rearrange(problem: Problem) -> list[RowPattern]:
    """Rows for a histogram of any size.

    A large one is scaled down by Fernandez de la Vega and Lueker's linear grouping: the longest of every few
    sequences stands for them all, and each row of this sample is repeated as often.
    """
    group = min(int(problem.counts.sum()) // _SAMPLE_SEQUENCES, problem.fewest_rows() // _SAMPLE_ROWS)
    if group < 2:
        return _fewest_level_rows(problem)
    groups_begun = -(-boundaries(problem.counts[::-1]) // group)
    sample = problem.with_counts(np.diff(groups_begun)[::-1])
    plan = [pattern._replace(rows=pattern.rows * group) for pattern in _fewest_level_rows(sample)]
    return fill_slots(plan, problem, problem.lengths.tolist())[0]


def _fewest_level_rows(problem: Problem) -> list[RowPattern]:
    """The fewest rows that levelling finds, by bisecting between the lower bound and best fit's rows."""
    greedy = best_fit(problem)
    low, high = problem.fewest_rows(), total_rows(greedy)
    best = None
    rows = low + int(low * SLACK / 2)
    while high > low * (1 + SLACK):
        slots = _dealt(problem, rows)
        _level(slots, problem.width)
        evicted = _evict(slots, problem.width)
        spare = best_fit(Problem(*histogram(evicted), problem.width, problem.max_per_row)) if len(evicted) else []
        if rows + total_rows(spare) < high:
            best, high = (slots, spare), rows + total_rows(spare)
        if spare:
            low = rows + 1
        rows = low + (high - low) // 4
    if best is None:
        return greedy
    slots, spare = best
    return [repeated(Counter(filter(None, row)), 1) for row in slots.T.tolist() if any(row)] + spare


def _dealt(problem: Problem, rows: int) -> Ints:
    """A table of lengths by (place, row), with 0 in an empty place. The rows that hold one more get the shortest."""
    lengths = problem.lengths.repeat(problem.counts)
    each, fuller = divmod(len(lengths), rows)
    slots = np.zeros((min(each + 2, problem.max_per_row), rows), np.int64)
    shortest, others = np.split(lengths, [fuller * (each + 1)])
    for columns, share in (slots[: each + 1, :fuller], shortest), (slots[:each, fuller:], others):
        columns[:] = share.reshape(columns.shape)
        columns[1::2] = columns[1::2, ::-1]  # back and forth, which starts the rows nearly level
    return slots


def _level(slots: Ints, width: int) -> None:
    """Exchange sequences between rows until none overflows, or the overflow stops falling.

    Each round takes a few random places from every row, and gives the lightest such block to the row whose rest
    is heaviest. By the rearrangement inequality no other pairing leaves the rows more level.
    """
    places, rows = slots.shape
    loads = slots.sum(axis=0)
    block_sizes = [min(size, places) for size in (1, 2, 1, max(3, places // 2))]
    earlier_overflow = None
    for turn in range(_ROUNDS):
        overflow = int(np.maximum(loads - width, 0).sum())
        if not overflow:
            return
        if turn % _PATIENCE == 0:
            if earlier_overflow and 10 * overflow > 9 * earlier_overflow:
                return
            earlier_overflow = overflow
        block = _random_block(slots, block_sizes[turn % len(block_sizes)], turn)
        block_loads = block.sum(axis=0)
        loads -= block_loads
        donors = np.empty(rows, np.int64)
        donors[stable_order(loads)[::-1]] = stable_order(block_loads)
        block[:] = block.take(donors, axis=1)
        loads += block_loads[donors]


def _random_block(slots: Ints, size: int, seed: int) -> Ints:
    """Move `size` random places of each row to its front, by a partial Fisher–Yates shuffle, and return that view."""
    places, rows = slots.shape
    flat, row_numbers = slots.reshape(-1), np.arange(rows)
    numbers = (draws(np.arange(size * rows), seed, "rearrange") >> np.uint64(32)).view(np.int64)
    for place, number in enumerate(numbers.reshape(size, rows)):
        other_place = place + (number * (places - place) >> 32)
        other = other_place * rows + row_numbers
        flat[other], slots[place] = slots[place].copy(), flat[other]
    return slots[:size]


def _evict(slots: Ints, width: int) -> Ints:
    """Take the shortest sequences out of each row that overflows until it fits, and return their lengths."""
    slots[::-1].sort(axis=0)
    beyond = (slots.cumsum(axis=0) > width) & (slots > 0)
    evicted = slots[beyond]
    slots[beyond] = 0
    return evicted
