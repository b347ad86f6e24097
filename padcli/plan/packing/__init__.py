"""Pack a histogram of lengths into few rows.

Methods run from cheap to dear, and stop once the rows are within a small slack of a lower bound. Their effort is
limited by counts and never by the clock, so that the result does not depend on the machine's speed.
"""

from padcli.arrays import Ints
from padcli.plan.packing.best_fit import best_fit
from padcli.plan.packing.exact_fill import exact_fill
from padcli.plan.packing.linear import DEEPEST, linear_programme
from padcli.plan.packing.patterns import Problem, RowPattern, total_rows
from padcli.plan.packing.slots import fill_slots

__all__ = ["RowPattern", "pack_patterns"]

# Each method, the most distinct lengths that it is given, and the most distinct lengths × width.
_REFINEMENTS = ((exact_fill, 4096, 2**29), (linear_programme, 512, 2**19))


def pack_patterns(lengths: Ints, counts: Ints, width: int, max_per_row: int | None) -> list[RowPattern]:
    """Rows that hold `counts[i]` sequences of `lengths[i]` in all, and no more of them than best fit takes.

    `lengths` are distinct, ascending and between 1 and `width`.
    """
    problem = Problem(lengths[counts > 0], counts[counts > 0], width, min(max_per_row or width, width))
    sequences = int(counts.sum())
    if not sequences:
        return []
    plan, grain = best_fit(problem), 1
    if problem.cap <= 2:  # best fit is optimal for pairs
        return plan
    rows = total_rows(plan)
    # The same share of rows is more to save, and its search less of the whole run, in a large dataset.
    slack = 1e-4 if sequences > 4_000_000 else 5e-4
    for method, most_lengths, most_cells in _REFINEMENTS:
        if rows <= problem.fewest_rows() * (1 + slack):
            break
        coarse, step = problem, 1
        while len(coarse.lengths) > most_lengths or len(coarse.lengths) * coarse.width > most_cells:
            step *= 2
            coarse = problem.coarsened(step)
        if rows <= coarse.fewest_rows() * (1 + slack):
            continue
        if method is linear_programme and sequences > DEEPEST * rows:
            continue
        found = method(coarse)
        if total_rows(found) < rows:
            plan, grain, rows = found, step, total_rows(found)
    if grain == 1:
        return plan
    return fill_slots(plan, problem, problem.in_units(grain).tolist())[0]
