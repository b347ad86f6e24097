"""The bucket widths that pad least.

With a toll on each bucket in place of a limit on their number, one linear pass finds the best widths.
The least padding is convex in the number of buckets, so some toll makes the allowed number the best one.
A handful of passes finds that toll, however many buckets are allowed. All sums are Python integers.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from padcli.arrays import Array, Ints, boundaries


class _Split(NamedTuple):
    edges: list[int]  # bucket b holds the candidates from edges[b] up to, not including, edges[b + 1]
    cells: int

    @property
    def buckets(self) -> int:
        return len(self.edges) - 1


def least_padding_widths(widths: Ints, counts: Ints, costs: Array, most: int) -> list[int]:
    """At most `most` of `widths`, ascending and ending with the largest, that take the fewest cells.

    `counts[i]` sequences need exactly `widths[i]`, and a row of that width takes `costs[i]` cells.
    All counts are positive, and widths and costs ascend.
    """
    if most >= len(widths):
        return [int(width) for width in widths]
    edges = _best_edges(boundaries(counts).tolist(), [int(cost) for cost in costs.tolist()], most)
    return [int(widths[edge - 1]) for edge in edges[1:]]


def _best_edges(before: list[int], costs: list[int], most: int) -> list[int]:
    """Close in on `most` buckets from both sides, with splits that are each the best of their size."""

    def priced(edges: list[int]) -> _Split:
        return _Split(edges, sum(costs[b - 1] * (before[b] - before[a]) for a, b in pairwise(edges)))

    few, many = priced([0, len(costs)]), priced(list(range(len(costs) + 1)))
    # Padding tends to fall as 1 / buckets, and so the toll as 1 / buckets². Guess so while it helps.
    guess = (few.cells - many.cells) // most**2
    while few.buckets < most < many.buckets:
        tie = few.cells - many.cells, many.buckets - few.buckets
        cheapest = priced(_cheapest_edges(before, costs, *((guess, 1) if guess else tie)))
        if few.buckets < cheapest.buckets < many.buckets:
            few, many = (cheapest, many) if cheapest.buckets <= most else (few, cheapest)
            guess = guess * cheapest.buckets**2 // most**2
        elif guess:
            guess = 0
        else:
            return _spliced(few.edges, many.edges, most)
    return few.edges


def _cheapest_edges(before: list[int], costs: list[int], charge: int, scale: int) -> list[int]:
    """The split with the least sum of cells and tolls, at a toll of `charge` / `scale`.

    A last bucket that starts at i makes the sum a line in the cost of its width: paid - cost * before[i].
    Costs and `before` both rise, so the lowest line is at the front of a queue.
    """
    queue = [(0, 0, 0, 0)]  # the cost from which the line is lowest, paid, before[i], i
    front = 0
    starts = [0]
    for end, cost in enumerate(costs, 1):
        cost *= scale
        sequences = before[end]
        while front + 1 < len(queue) and queue[front + 1][0] <= cost:
            front += 1
        _, paid, earlier, start = queue[front]
        starts.append(start)
        total = paid + cost * (sequences - earlier) + charge
        while True:
            since, paid, earlier, _ = queue[-1]
            overtakes = (total - paid) // (sequences - earlier) + 1
            if overtakes > since:
                break
            queue.pop()
        queue.append((overtakes, total, sequences, end))
    edges = [len(costs)]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return edges[::-1]


def _spliced(few: list[int], many: list[int], buckets: int) -> list[int]:
    """A split of a size between two that are cheapest at the same toll.

    Where a bucket of `many` lies within one of `few`, crossing from one split to the other costs nothing.
    """
    for head in range(1, len(many)):
        tail = bisect_left(few, many[head])
        if few[tail - 1] <= many[head - 1] and head + len(few) - tail == buckets + 1:
            return many[:head] + few[tail:]
    raise AssertionError("every size between two tied splits can be spliced from them")
