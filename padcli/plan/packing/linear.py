"""Gilmore and Gomory's cutting-stock programme: solved by column generation with HiGHS, then rounded down."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from padcli.base.arrays import Array, Ints
from padcli.plan.packing.patterns import Problem, RowPattern, best_fit, repeated
from padcli.plan.packing.rearrange import rearrange
from padcli.plan.packing.slots import fill_slots

DEEPEST = 12  # sequences in a generated row; rearranging does well on rows of more
_MOST_LENGTHS = 512
_MOST_CELLS = 2**19  # distinct lengths × width, the size of the knapsack's table
_ROUNDS = 60
_TOLERANCE = 1e-6
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 4,  # primal, as the last basis stays feasible when columns are added
    "simplex_scale_strategy": 0,
}


def solvable_grain(problem: Problem) -> int:
    """The finest unit of length, a power of two, in which the programme is quick to solve."""
    coarse, grain = problem, 1
    while len(coarse.lengths) > _MOST_LENGTHS or len(coarse.lengths) * coarse.width > _MOST_CELLS:
        grain *= 2
        coarse = problem.coarsened(grain)
    return grain


def linear_programme(problem: Problem) -> tuple[list[RowPattern], int]:
    """Rows that are all but optimal, unless the pivots allowed are spent first; and a lower bound on any packing."""
    from concurrent.futures import ThreadPoolExecutor

    # HiGHS fixes a thread's pool size at its first solve there, and then refuses any other size. A thread of our own
    # neither meets the caller's choice nor makes it for them.
    with ThreadPoolExecutor(1) as thread:
        plan, bound = thread.submit(_generate_columns, problem).result()
    patterns, rest = fill_slots(plan, problem, problem.lengths.tolist())
    if len(rest.lengths):
        patterns += rearrange(rest)
    return patterns, bound


def _generate_columns(problem: Problem) -> tuple[list[RowPattern], int]:
    """The whole rows of the relaxed solution, in which a slot may take a shorter sequence; and Farley's bound."""
    import highspy

    solver = _covering_model(highspy.Highs(), problem.counts)
    constraint = {length: number for number, length in enumerate(problem.lengths.tolist())}
    columns: list[dict[int, int]] = []
    new_columns = [dict(zip(pattern.lengths, pattern.copies)) for pattern in best_fit(problem)]
    bound = float(problem.fewest_rows())
    pivots_left = min(2000 + int(problem.counts.sum()) // 2000, 12_000)  # keeps the search a small part of the run
    for _ in range(_ROUNDS):
        for row in new_columns:
            solver.addCol(1, 0, np.inf, len(row), [constraint[length] for length in row], list(row.values()))
        columns += new_columns
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return [], problem.fewest_rows()  # which leaves every sequence to be rearranged
        solution, info = solver.getSolution(), solver.getInfo()
        pivots_left -= info.simplex_iteration_count
        new_columns, top_worth = _dearest_rows(problem, np.array(solution.row_dual))
        rows = info.objective_function_value
        bound = max(bound, rows / top_worth)
        if not new_columns or pivots_left <= 0 or rows <= bound * (1 + _TOLERANCE):
            break
    if problem.most_in_a_row() > DEEPEST:  # Farley's bound holds only if every possible row was priced
        bound = problem.fewest_rows()
    repeats = [int(value + 1e-6) for value in solution.col_value[-len(columns) :]]
    return [repeated(row, rows) for row, rows in zip(columns, repeats) if rows > 0], math.ceil(bound - 1e-3)


def _covering_model(solver: Any, counts: Ints) -> Any:
    """Set up a constraint for each length, that the rows hold at least its count."""
    for option, value in _OPTIONS.items():
        solver.setOptionValue(option, value)
    solver.addRows(len(counts), counts.astype(float), np.full(len(counts), np.inf), 0, [], [], [])
    # Dual cuts: free columns that let a length stand in for the next shorter one keep the prices in order.
    for shorter in range(len(counts) - 1):
        solver.addCol(0, 0, np.inf, 2, [shorter, shorter + 1], [1, -1])
    return solver


def _dearest_rows(problem: Problem, prices: Array) -> tuple[list[dict[int, int]], float]:
    """For each length, the dearest row that holds it, if worth more than its cost of 1; and the top worth.

    This is a knapsack with a limit on the number of items, by dynamic programming over places and room.
    """
    lengths, width = problem.lengths, problem.width
    sizes, values = np.append(0, lengths), np.append(0.0, prices)  # size 0 leaves a place empty
    padded = np.append(np.full(width, -np.inf), np.zeros(width + 1))
    worth = padded[width:]  # of the best filling of each amount of room
    without = sliding_window_view(padded, width + 1)[:, ::-1]  # [room, size] is worth[room - size]
    choices: list[Ints] = []
    for _ in range(min(problem.most_in_a_row(), DEEPEST) - 1):
        options = without[:, sizes] + values
        choice = options.argmax(axis=1)
        choices.append(sizes[choice])
        worth[:] = options[np.arange(width + 1), choice]
    members = [lengths]
    room = width - lengths
    for choice in reversed(choices):
        members.append(choice[room])
        room = room - members[-1]
    table = np.transpose(members)
    totals = values[sizes.searchsorted(table)].sum(axis=1)
    gainful = table[totals > 1 + 1e-6].tolist()
    distinct = {tuple(sorted(filter(None, row))) for row in gainful}
    return [Counter(row) for row in sorted(distinct)], float(totals.max())
