"""Choose how wide rows are, and the bucket widths that pad least.

With a toll on each bucket in place of a limit on their number, one linear pass finds the best widths.
The least padding is convex in the number of buckets, so some toll makes the allowed number the best one.
A handful of passes finds that toll, however many buckets are allowed. All sums are Python integers.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, histogram
from padcli.errors import PolicyError
from padcli.plan.pieces import Pieces
from padcli.policy.settings import Field, SameAs, Settings

Width = TypeVar("Width", int, Ints)


def as_fraction(share: str) -> tuple[int, int]:
    """A percentage in whole numbers, as 99.9 % of 1000 must be exactly 999."""
    whole, _, decimals = share.partition(".")
    return int(whole + decimals), 100 * 10 ** len(decimals)


def covered(count: int, share: str) -> int:
    """How many are `share` percent, rounded up."""
    part, whole = as_fraction(share)
    return -(-count * part // whole)


def percentile(lengths: Ints, share: str) -> int:
    """The smallest length that covers `share` percent."""
    count = covered(len(lengths), share)
    return int(np.partition(lengths, count - 1)[count - 1]) if count else 0


def with_width(widths: Mapping[str, Any], settings: Settings, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The widths, with those `chosen` for some axes passed on to the axes that are tied to them or follow."""
    result = dict(widths)
    for name, axis in settings.axes.items():
        if name in chosen:
            result[name] = chosen[name]
        elif axis.leader and axis.stated_widths:
            result[name] = axis.length
        elif (source := settings.width_source(axis.leader or name)) in chosen:
            result[name] = axis.times * chosen[source] + axis.plus
    return result


class WidthRule(NamedTuple):
    """How an axis's width follows from a length. It holds for every axis that takes that width."""

    stated: int | None
    least: int
    step: int
    cap: int | None

    @classmethod
    def of(cls, settings: Settings, source: str) -> "WidthRule":
        axes = [settings.axes[name] for name in settings.tied[source]]
        least, step = max(1, *[axis.min_length for axis in axes]), math.lcm(*[axis.multiple_of for axis in axes])
        return cls(max(settings.axes[source].stated_widths, default=None), least, step, width_cap(settings, source))

    def rounded(self, width: Width) -> Width:
        """A computed width, raised to `min_length` and rounded up to `multiple_of`."""
        raised = max(width, self.least) if isinstance(width, int) else np.maximum(width, self.least)
        return raised + -raised % self.step if self.step > 1 else raised

    def for_longest(self, longest: int) -> int:
        """The width, if this is the length that the axis's `length` picks."""
        width = self.stated or self.rounded(longest)
        return min(width, self.cap or width)


def rounded(width: Width, settings: Settings, source: str) -> Width:
    """A computed width, raised to `min_length` and rounded up to `multiple_of` for every axis that takes it."""
    return WidthRule.of(settings, source).rounded(width)


def width_cap(settings: Settings, source: str) -> int | None:
    """The least `max_length` of the axes that take this width."""
    return min(filter(None, [settings.axes[name].max_length for name in settings.tied[source]]), default=None)


def choose_limits(lengths: Mapping[str, Ints], settings: Settings) -> dict[str, int]:
    """The widest that a row can be, on each axis."""
    chosen = {}
    for name, axis in settings.axes.items():
        if axis.leader is None and not isinstance(axis.length, SameAs):
            chosen[name] = _limit(lengths, settings, name)
    return with_width({}, settings, chosen)


def _limit(lengths: Mapping[str, Ints], settings: Settings, name: str) -> int:
    axis, rule = settings.axes[name], WidthRule.of(settings, name)
    for width in (*axis.stated_widths, rule.cap):
        if width and (width != rule.rounded(width) or width > (rule.cap or width)):
            raise PolicyError(
                f"The width {width} of axis '{name}' breaks min_length or multiple_of, or is above max_length, on an "
                "axis that shares it by same_as. Change one of them."
            )
    if rule.stated:
        return rule.stated
    if str(axis.length).startswith("p"):
        return rule.for_longest(percentile(lengths[name], str(axis.length)[1:]))
    fitted = settings.tied[name] if axis.width_varies else [name]  # a width that varies holds all that share it
    return rule.for_longest(max(int(lengths[other].max(initial=0)) for other in fitted))


def needed(pieces: Pieces, settings: Settings, source: str) -> Ints:
    """The width that each piece needs, on an axis and those tied to it."""
    lengths, *others = (pieces.spans[name].length for name in settings.tied[source])
    for other in others:
        lengths = np.maximum(lengths, other)
    return lengths


def cells(field: Field, widths: Mapping[str, int]) -> int:
    """The ragged cells in one row of a field."""
    return math.prod(widths[axis] for axis in field.ragged.values())


def choose_buckets(lengths: Ints, settings: Settings, name: str, limits: Mapping[str, int]) -> list[int]:
    """The widths of an axis's buckets: those stated, or those of the stated number that pad least."""

    buckets = settings.axes[name].buckets
    if not isinstance(buckets, int):
        return list(buckets or ())
    widths, counts = histogram(rounded(lengths, settings, name))
    exact = widths.astype(object)  # the cells of a cube can overflow 64 bits
    varying = with_width(limits, settings, {name: exact})
    costs: Any = sum(cells(field, varying) for field in settings.fields.values())
    return least_padding_widths(widths, counts, np.asarray(costs), buckets)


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
