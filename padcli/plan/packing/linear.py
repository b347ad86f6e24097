"""The cutting-stock linear programme, solved by column generation and rounded down."""

from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from padcli.arrays import Array, Ints
from padcli.plan.packing.best_fit import best_fit
from padcli.plan.packing.exact_fill import exact_fill
from padcli.plan.packing.patterns import Problem, RowPattern, repeated, total_rows
from padcli.plan.packing.slots import fill_slots

DEEPEST = 12  # sequences in a generated row; the greedy methods do well on rows of more
_ROUNDS = 60
_TOLERANCE = 5e-5


def linear_programme(problem: Problem) -> list[RowPattern]:
    """Improve on the greedy rows until they are all but optimal, or the pivots allowed are spent."""
    import highspy

    lengths, counts, _, _ = problem
    size = len(lengths)
    solver = highspy.Highs()
    options = {
        "output_flag": False,
        "threads": 1,
        "presolve": "off",
        "solver": "simplex",
        "simplex_strategy": 4,  # primal, as the last basis stays feasible when columns are added
        "simplex_scale_strategy": 0,
    }
    for option, value in options.items():
        solver.setOptionValue(option, value)
    solver.addRows(size, counts.astype(float), np.full(size, np.inf), 0, [], [], [])
    # Free columns that let a length stand in for the next shorter one keep the prices in order.
    for shorter in range(size - 1):
        solver.addCol(0, 0, np.inf, 2, [shorter, shorter + 1], [1, -1])
    place = {length: i for i, length in enumerate(lengths.tolist())}
    columns: list[dict[int, int]] = []
    fresh = [dict(zip(p.lengths, p.copies)) for p in exact_fill(problem) + best_fit(problem)]
    bound = float(problem.fewest_rows())
    pivots = min(2000 + int(counts.sum()) // 2000, 12_000)  # keeps the search a small part of the run
    for _ in range(_ROUNDS):
        for row in fresh:
            solver.addCol(1, 0, np.inf, len(row), [place[length] for length in row], list(row.values()))
        columns += fresh
        solver.run()
        solution, info = solver.getSolution(), solver.getInfo()
        pivots -= info.simplex_iteration_count
        fresh, worth = _dearest_rows(problem, np.array(solution.row_dual))
        rows = info.objective_function_value
        bound = max(bound, rows / worth)
        if not fresh or pivots <= 0 or rows <= bound * (1 + _TOLERANCE):
            break
    repeats = [int(value + 1e-6) for value in solution.col_value[size - 1 :]]
    plan = [repeated(row, rows) for row, rows in zip(columns, repeats) if rows > 0]
    patterns, rest = fill_slots(plan, problem, lengths.tolist())
    if len(rest.lengths):
        patterns += min(best_fit(rest), exact_fill(rest), key=total_rows)
    return patterns


def _dearest_rows(problem: Problem, prices: Array) -> tuple[list[dict[int, int]], float]:
    """For each length, the dearest row that holds it, if worth more than its cost of 1; and the top worth."""
    lengths, _, width, cap = problem
    sizes, values = np.append(0, lengths), np.append(0.0, prices)  # size 0 leaves a place empty
    padded = np.append(np.full(width, -np.inf), np.zeros(width + 1))
    worth = padded[width:]  # of the best filling of each amount of room
    without = sliding_window_view(padded, width + 1)[:, ::-1]  # [room, size] is worth[room - size]
    choices: list[Ints] = []
    for _ in range(min(cap, DEEPEST, width // int(lengths[0])) - 1):
        options = without[:, sizes] + values
        choice = options.argmax(axis=1)
        choices.append(sizes[choice])
        worth[:] = options[np.arange(width + 1), choice]
    members = [lengths]
    room = width - members[0]
    for choice in reversed(choices):
        members.append(choice[room])
        room = room - members[-1]
    table = np.transpose(members)
    totals = np.append(0.0, prices)[sizes.searchsorted(table)].sum(axis=1)
    rows = sorted({tuple(sorted(filter(None, row))) for row in table[totals > 1 + 1e-6].tolist()})
    return [Counter(row) for row in rows], float(totals.max())
