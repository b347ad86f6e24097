"""Best-fit decreasing, on runs of identical rows."""

from heapq import heappop, heappush

from padcli.plan.packing.patterns import Problem, RowPattern

# Room, number of the first row, rows, free places, and the lengths and copies in each row.
_Run = tuple[int, int, int, int, tuple[int, ...], tuple[int, ...]]


def best_fit(problem: Problem) -> list[RowPattern]:
    """Put each sequence, longest first, in the fullest row that takes it; the earliest row on a tie."""
    lengths, counts, width, cap = problem
    shortest = int(lengths[0])
    done: list[RowPattern] = []
    roomy: list[_Run] = [(width, 0, int(counts.sum()), cap, (), ())]  # a heap; all rows start empty
    waiting: list[tuple[int, _Run]] = []  # a heap of runs too full for this length, the emptiest on top
    for length, left in zip(lengths[::-1].tolist(), counts[::-1].tolist()):
        while waiting and -waiting[0][0] >= length:
            heappush(roomy, heappop(waiting)[1])
        while left:
            room, first, rows, places, held, copies = heappop(roomy)
            each = min(room // length, places, left)
            used = min(rows, left // each)
            left -= used * each
            if used < rows:
                heappush(roomy, (room, first + used, rows - used, places, held, copies))
            room -= each * length
            held, copies = (*held, length), (*copies, each)
            if room < shortest or each == places:
                done.append(RowPattern(held, copies, used))
            elif room < length:
                heappush(waiting, (-room, (room, first, used, places - each, held, copies)))
            else:
                heappush(roomy, (room, first, used, places - each, held, copies))
    roomy += (run for _, run in waiting)
    return done + [RowPattern(held, copies, rows) for _, _, rows, _, held, copies in roomy if held]
