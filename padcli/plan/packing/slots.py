"""Turn a plan whose lengths are only upper limits into patterns of the sequences themselves."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from padcli.plan.packing.patterns import Problem, RowPattern, repeated


class _Supply(NamedTuple):
    """The sequences for the slots of one size in a pattern: `copies` a row, from a stack of [length, count]."""

    copies: int
    stack: list[list[int]]


def fill_slots(plan: list[RowPattern], problem: Problem, sizes: list[int]) -> tuple[list[RowPattern], Problem]:
    """Give each slot of the plan, widest first, the longest sequences that fit; also return those left over.

    `sizes[i]` is the narrowest slot that takes `problem.lengths[i]`.
    """
    lengths, left = problem.lengths.tolist(), problem.counts.tolist()
    slots = []
    for number, pattern in enumerate(plan):
        slots += [(size, number, copies) for size, copies in zip(pattern.lengths, pattern.copies)]
    supplies: list[list[_Supply]] = [[] for _ in plan]
    longest = len(lengths) - 1
    for size, number, copies in sorted(slots, reverse=True):
        wanted = copies * plan[number].rows
        stack = []
        while wanted and longest >= 0:
            if sizes[longest] > size or not left[longest]:
                longest -= 1
                continue
            taken = min(wanted, left[longest])
            stack.append([lengths[longest], taken])
            left[longest] -= taken
            wanted -= taken
        if wanted:
            stack.append([0, wanted])  # length 0 stands for an empty slot
        supplies[number].append(_Supply(copies, stack))
    patterns = [pattern for pattern_supplies in supplies for pattern in _dealt(pattern_supplies)]
    return patterns, problem.with_counts(np.array(left, np.int64))


def _dealt(supplies: list[_Supply]) -> list[RowPattern]:
    """Rows that draw on every supply, until the supplies run out together."""
    patterns = []
    while supplies[0].stack:
        # As many equal rows as the tops of the stacks allow, or one row that reaches below a top.
        rows = max(1, min(stack[-1][1] // copies for copies, stack in supplies))
        row: Counter[int] = Counter()
        for wanted, stack in supplies:
            while wanted:
                length, count = stack.pop()
                taken = min(wanted, count)
                row[length] += taken
                wanted -= taken
                if count > taken * rows:
                    stack.append([length, count - taken * rows])
        del row[0]
        if row:
            patterns.append(repeated(row, rows))
    return patterns
