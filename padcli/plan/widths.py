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


def tied(settings: Settings, source: str) -> list[str]:
    """The axes that take their width from `source` by `same_as`, itself among them."""
    return [name for name in settings.axes if settings.width_source(name) == source]


def with_width(widths: Mapping[str, Any], settings: Settings, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The widths, with those `chosen` for some axes passed on to the axes that are tied to them or follow."""
    result = dict(widths)
    for name, axis in settings.axes.items():
        if name in chosen:
            result[name] = chosen[name]
        elif (source := settings.width_source(axis.leader or name)) in chosen:
            result[name] = axis.times * chosen[source] + axis.plus
    return result


def rounded(width: Width, settings: Settings, source: str) -> Width:
    """Raise a computed width and round it up, as every axis that takes it asks."""
    axes = [settings.axes[name] for name in tied(settings, source)]
    least = max(1, *[axis.min_length for axis in axes])
    step = math.lcm(*[axis.multiple_of for axis in axes])
    raised = max(width, least) if isinstance(width, int) else np.maximum(width, least)
    return raised + -raised % step if step > 1 else raised


def width_cap(settings: Settings, source: str) -> int | None:
    """The least `max_length` of the axes that take this width."""
    return min(filter(None, [settings.axes[name].max_length for name in tied(settings, source)]), default=None)


def choose_limits(lengths: Mapping[str, Ints], settings: Settings) -> dict[str, int]:
    """The widest that a row can be, on each axis."""
    chosen = {}
    for name, axis in settings.axes.items():
        if axis.leader is None and not isinstance(axis.length, SameAs):
            chosen[name] = _limit(lengths[name], settings, name)
    return with_width({}, settings, chosen)


def _limit(lengths: Ints, settings: Settings, name: str) -> int:
    axis, cap = settings.axes[name], width_cap(settings, name)
    for width in (*axis.stated_widths, cap):
        if width and (width != rounded(width, settings, name) or width > (cap or width)):
            raise PolicyError(
                f"The width {width} of axis '{name}' breaks min_length or multiple_of, or is above max_length, on an "
                "axis that shares it by same_as. Change one of them."
            )
    if axis.stated_widths:
        return axis.stated_widths[-1]
    rule = str(axis.length)
    longest = percentile(lengths, rule[1:]) if rule.startswith("p") else int(lengths.max(initial=0))
    width = rounded(longest, settings, name)
    return min(width, cap or width)


def needed(pieces: Pieces, settings: Settings, source: str) -> Ints:
    """The width that each piece needs, on an axis and those tied to it."""
    lengths, *others = (pieces.spans[name].length for name in tied(settings, source))
    for other in others:
        lengths = np.maximum(lengths, other)
    return lengths


def cells(field: Field, widths: Mapping[str, int]) -> int:
    """The ragged cells in one row of a field."""
    return math.prod(widths[axis] for axis in field.ragged.values())


def choose_buckets(lengths: Ints, settings: Settings, name: str, limits: Mapping[str, int]) -> list[int]:
    """The widths of an axis's buckets: those stated, or those of the stated number that pad least."""
    from padcli.plan.buckets import least_padding_widths

    buckets = settings.axes[name].buckets
    if not isinstance(buckets, int):
        return list(buckets or ())
    widths, counts = histogram(rounded(lengths, settings, name))
    exact = widths.astype(object)  # the cells of a cube can overflow 64 bits
    varying = with_width(limits, settings, {name: exact})
    costs: Any = sum(cells(field, varying) for field in settings.fields.values())
    return least_padding_widths(widths, counts, np.asarray(costs), buckets)
