"""Turn a plan whose lengths are only upper limits into patterns of the sequences themselves."""

import numpy as np

from padcli.plan.packing.patterns import Problem, RowPattern, repeated


def fill_slots(plan: list[RowPattern], problem: Problem, sizes: list[int]) -> tuple[list[RowPattern], Problem]:
    """Give each slot of the plan, widest first, the longest sequences that fit; also return those left over.

    `sizes[i]` is the narrowest slot that takes `problem.lengths[i]`.
    """
    lengths, left = problem.lengths.tolist(), problem.counts.tolist()
    slots = [(size, p, each) for p, pattern in enumerate(plan) for size, each in zip(*pattern[:2])]
    queues: list[list[tuple[int, list[list[int]]]]] = [[] for _ in plan]
    at = len(lengths) - 1
    for size, p, each in sorted(slots, reverse=True):
        wanted = each * plan[p].rows
        queue = []
        while wanted and at >= 0:
            if sizes[at] > size or not left[at]:
                at -= 1
                continue
            taken = min(wanted, left[at])
            queue.append([lengths[at], taken])
            left[at] -= taken
            wanted -= taken
        if wanted:
            queue.append([0, wanted])  # length 0 stands for an empty slot
        queues[p].append((each, queue))
    patterns = [pattern for columns in queues for pattern in _dealt(columns)]
    counts = np.array(left, np.int64)
    return patterns, problem._replace(lengths=problem.lengths[counts > 0], counts=counts[counts > 0])


def _dealt(columns: list[tuple[int, list[list[int]]]]) -> list[RowPattern]:
    """Rows that take `each` sequences from every queue of [length, count], until the queues run out."""
    patterns = []
    while columns[0][1]:
        rows = min([queue[-1][1] // each for each, queue in columns]) or 1
        row: dict[int, int] = {}
        for each, queue in columns:
            while each:
                length, count = run = queue[-1]
                copies = each if each < count else count
                row[length] = row.get(length, 0) + copies
                each -= copies
                run[1] -= copies * rows
                if not run[1]:
                    queue.pop()
        row.pop(0, None)
        if row:
            patterns.append(repeated(row, rows))
    return patterns
