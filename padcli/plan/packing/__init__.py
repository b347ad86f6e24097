"""Pack a histogram of lengths into few rows: best-fit decreasing, then block rearrangement and a linear programme.

The search stops once the rows are within a small slack of a lower bound. Its effort is limited by counts and never
by the clock, so that the result does not depend on the machine's speed.
"""

from padcli.base.arrays import Ints
from padcli.plan.packing.linear import DEEPEST, linear_programme, solvable_grain
from padcli.plan.packing.patterns import SLACK, Problem, RowPattern, best_fit, total_rows
from padcli.plan.packing.rearrange import rearrange
from padcli.plan.packing.slots import fill_slots

__all__ = ["RowPattern", "pack_patterns"]


def pack_patterns(lengths: Ints, counts: Ints, width: int, max_per_row: int | None) -> list[RowPattern]:
    """Rows that hold `counts[i]` sequences of `lengths[i]` in all, and no more of them than best fit takes.

    `lengths` are distinct, ascending and between 1 and `width`.
    """
    problem = Problem(lengths, counts, width, min(max_per_row or width, width)).with_counts(counts)
    sequences = int(counts.sum())
    if not sequences:
        return []
    plan = best_fit(problem)
    if problem.max_per_row <= 2:  # best fit is optimal for pairs
        return plan
    bound = problem.fewest_rows()
    if _is_near(plan, bound):
        return plan
    if sequences > DEEPEST * total_rows(plan):
        return min(plan, rearrange(problem), key=total_rows)

    grain = solvable_grain(problem)
    if grain == 1:  # the programme takes the lengths as they are, and is then the stronger method
        patterns, bound = linear_programme(problem)
        plan = min(plan, patterns, key=total_rows)
    if not _is_near(plan, bound):
        plan = min(plan, rearrange(problem), key=total_rows)
    if grain > 1 and not _is_near(plan, problem.coarsened(grain).fewest_rows()):
        coarse_patterns, _ = linear_programme(problem.coarsened(grain))
        patterns, _ = fill_slots(coarse_patterns, problem, problem.in_units(grain).tolist())
        plan = min(plan, patterns, key=total_rows)
    return plan


def _is_near(plan: list[RowPattern], bound: int) -> bool:
    return total_rows(plan) <= bound * (1 + SLACK)
