"""Best-fit decreasing, on runs of identical rows."""

from heapq import heappop, heappush
from typing import NamedTuple

from padcli.plan.packing.patterns import Problem, RowPattern


class _Run(NamedTuple):
    """Neighbouring rows with the same contents. Runs sort by room, and then by position."""

    room: int
    first_row: int
    rows: int
    free_places: int
    lengths: tuple[int, ...]
    copies: tuple[int, ...]


def best_fit(problem: Problem) -> list[RowPattern]:
    """Put each sequence, longest first, in the fullest row that takes it; the earliest row on a tie."""
    shortest = int(problem.lengths[0])
    closed: list[_Run] = []
    roomy = [_Run(problem.width, 0, int(problem.counts.sum()), problem.max_per_row, (), ())]  # a heap
    waiting: list[tuple[int, _Run]] = []  # a heap of runs too full for this length, the emptiest on top
    for length, left in zip(problem.lengths[::-1].tolist(), problem.counts[::-1].tolist()):
        while waiting and waiting[0][1].room >= length:
            heappush(roomy, heappop(waiting)[1])
        while left:
            room, first_row, rows, places, lengths, copies = heappop(roomy)
            added = min(room // length, places, left)
            used = min(rows, left // added)
            left -= used * added
            if used < rows:
                heappush(roomy, _Run(room, first_row + used, rows - used, places, lengths, copies))
            run = _Run(room - added * length, first_row, used, places - added, (*lengths, length), (*copies, added))
            if run.room < shortest or not run.free_places:
                closed.append(run)
            elif run.room < length:
                heappush(waiting, (-run.room, run))
            else:
                heappush(roomy, run)
    runs = closed + roomy + [run for _, run in waiting]
    return [RowPattern(run.lengths, run.copies, run.rows) for run in runs if run.lengths]
