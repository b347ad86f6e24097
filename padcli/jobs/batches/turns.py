"""Whose turn it is in a mixture. The turns depend on the shares alone, and any first n hold each to within one."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, stable_order

_BLOCK = 2**17  # turns that are given out together
_FAR = 2**62


def as_whole_numbers(weights: Sequence[float]) -> list[int]:
    """Numbers in the same ratios, so that 0.3 and 0.1 take turns exactly as 3 and 1 do."""
    fractions = [Fraction(f"{weight:.15g}") for weight in weights]
    scale = math.lcm(*(fraction.denominator for fraction in fractions))
    return [int(fraction * scale) for fraction in fractions]


def until_used_up(shares: list[int], sizes: list[int]) -> Ints:
    """The turns up to the one that takes the last item of some part."""
    total = sum(shares)
    most = min(size * total // share for size, share in zip(sizes, shares) if share) + 1
    _, turns = take_turns(shares, 0, most)
    counts = np.bincount(turns, minlength=len(shares))
    lasts = (boundaries(counts)[:-1] + sizes - 1)[counts >= sizes]
    return turns[: int(stable_order(turns)[lasts].min()) + 1]


def take_turns(shares: list[int], first: int, count: int) -> tuple[list[int], Ints]:
    """How many turns each part has had before turn `first`, and the part of each of `count` turns from there."""
    common = math.gcd(*shares)
    shares = [share // common for share in shares]
    period = sum(shares)
    periods, first = divmod(first, period)
    method = _by_rounding if len(shares) == 2 else _by_deadline
    taken, turns = method(shares, first, min(count, period))
    taken = [periods * share + more for share, more in zip(shares, taken)]
    return taken, np.tile(turns, -(-count // period))[:count]


def _by_rounding(shares: list[int], first: int, count: int) -> tuple[list[int], Ints]:
    """Of two parts, the first has always had its share, rounded."""
    total = sum(shares)
    had = (_multiples(2 * shares[0], first, first + count + 1, 2 * total) + total) // (2 * total)
    return [int(had[0]), first - int(had[0])], 1 - np.diff(had).astype(np.int64)


def _by_deadline(shares: list[int], first: int, count: int) -> tuple[list[int], Ints]:
    """Of the parts that are behind, the turn goes to the one that would first fall a whole item behind.

    This is Balinski and Young's quota method. Which parts were ahead at some turn no longer matters once each has
    had another item due, so a start from a guess that far back gives the same turns as a start from 0.
    """
    longest_wait = -(-sum(shares) // min(filter(None, shares)))
    start = max(first - longest_wait, 0)
    taken = _within_one(shares, start)
    for at in range(start, first, _BLOCK):
        _give_out(shares, taken, min(_BLOCK, first - at))
    before = taken.copy()
    return before, np.concatenate([_give_out(shares, taken, min(_BLOCK, count - at)) for at in range(0, count, _BLOCK)])


def _within_one(shares: list[int], count: int) -> list[int]:
    """Some division of so many turns that holds each share to within one."""
    total = sum(shares)
    taken = [count * share // total for share in shares]
    behind = [part for part, share in enumerate(shares) if count * share % total]
    for part in behind[: count - sum(taken)]:
        taken[part] += 1
    return taken


def _give_out(shares: list[int], taken: list[int], count: int) -> Ints:
    """The next turns, which are added to `taken`. The items choose by deadline, each the first turn it may have."""
    total, first = sum(shares), sum(taken)
    parts, earliest, deadlines = [], [], []
    for part, share in enumerate(shares):
        if share:
            stop = -(-(first + count) * share // total)
            edges = _multiples(total, taken[part], stop + 1, total)
            parts.append(np.full(len(edges) - 1, part))
            earliest.append(edges[:-1] // share)
            deadlines.append(-(-edges[1:] // share))
    order = stable_order(_counted_from(first, deadlines))
    is_taken, chosen = bytearray(len(order)), []
    for turn in _counted_from(first, earliest)[order].tolist():
        turn = is_taken.find(0, turn)
        is_taken[turn] = 1
        chosen.append(turn)
    turns = np.empty(len(order), np.int64)
    turns[chosen] = np.concatenate(parts)[order]
    for part, more in enumerate(np.bincount(turns[:count]).tolist()):
        taken[part] += more
    return turns[:count]


def _multiples(factor: int, first: int, stop: int, room: int) -> Array:
    """These multiples of a factor, in a type that holds `room` more. Weights of many digits outgrow int64."""
    return np.arange(first, stop, dtype=np.int64 if factor * stop + room < _FAR else object) * factor


def _counted_from(first: int, turns: list[Array]) -> Ints:
    return np.asarray((np.concatenate(turns) - first).clip(0, _FAR), np.int64)
