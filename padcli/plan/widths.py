"""Choose how wide rows are."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from padcli.arrays import Ints, histogram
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


def tied(settings: Settings, leader: str) -> list[str]:
    """The axes that take the leader's width, itself among them."""
    return [name for name in settings.axes if settings.leader(name) == leader]


def rounded(width: Width, settings: Settings, leader: str) -> Width:
    """Raise a computed width and round it up, as every axis that takes it asks."""
    axes = [settings.axes[name] for name in tied(settings, leader)]
    least = max(1, *[axis.min_length for axis in axes])
    step = math.lcm(*[axis.multiple_of for axis in axes])
    raised = max(width, least) if isinstance(width, int) else np.maximum(width, least)
    return raised + -raised % step if step > 1 else raised


def choose_limits(lengths: Mapping[str, Ints], settings: Settings) -> dict[str, int]:
    """The widest that a row can be, on each axis."""
    limits = {}
    for name, axis in settings.axes.items():
        if isinstance(axis.length, SameAs):
            continue
        if isinstance(axis.buckets, tuple) or isinstance(axis.length, int):
            stated = axis.buckets if isinstance(axis.buckets, tuple) else (int(axis.length),)
            if any(width != rounded(width, settings, name) for width in stated):
                raise PolicyError(
                    f"The width of axis '{name}' breaks min_length or multiple_of on an axis that is same_as "
                    "it. Change one of them."
                )
            limits[name] = stated[-1]
        elif axis.length.startswith("p"):
            limits[name] = rounded(percentile(lengths[name], axis.length[1:]), settings, name)
        else:
            limits[name] = rounded(int(lengths[name].max(initial=0)), settings, name)
    return {name: limits[settings.leader(name)] for name in settings.axes}


def needed(pieces: Pieces, settings: Settings, leader: str) -> Ints:
    """The width that each piece needs, on the leader and the axes tied to it."""
    lengths, *others = (pieces.spans[name].length for name in tied(settings, leader))
    for other in others:
        lengths = np.maximum(lengths, other)
    return lengths


def cells(field: Field, widths: Mapping[str, int]) -> int:
    """The ragged cells in one row of a field."""
    return math.prod(widths[axis] for axis in field.ragged.values())


def choose_buckets(lengths: Ints, settings: Settings, leader: str, limits: Mapping[str, int]) -> list[int]:
    from padcli.plan.buckets import least_padding_widths

    buckets = settings.axes[leader].buckets
    if not isinstance(buckets, int):
        return list(buckets or ())
    widths, counts = histogram(rounded(lengths, settings, leader))
    exact = widths.astype(object)  # the cells of a cube can overflow 64 bits
    varying: dict[str, Any] = dict(limits) | dict.fromkeys(tied(settings, leader), exact)
    costs: Any = sum(cells(field, varying) for field in settings.fields.values())
    return least_padding_widths(widths, counts, np.asarray(costs), buckets)
