"""Refuse a cut that would part axes that run together, or move the elements that another field points at."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints, histogram
from padcli.columns.shapes import ShapeTable
from padcli.errors import PolicyError
from padcli.plan.lengths import axis_lengths
from padcli.plan.widths import choose_limits
from padcli.policy.names import DURATIONS, RENAME_POINTER
from padcli.policy.render import inline
from padcli.policy.settings import THINNING_CUTS, Settings

# Fewer distinct lengths than these may fit by chance.
_LEAST_FOR_EXACT_FIT = 3
_LEAST_FOR_CLOSE_FIT, _LEAST_SPAN = 5, 20
_SHIFTING_RULES = ("random", "keep_center", "keep_end", "split", *THINNING_CUTS)


class _Relation(NamedTuple):
    """How a follower's lengths come from its leader's, in the words of the policy."""

    times: float
    plus: int = 0
    tolerance: int = 0


def refuse_cut_pointees(data: ShapeTable, settings: Settings) -> None:
    """Raise an error if a cut would leave a field such as `start_positions` pointing at other elements, or at none."""
    if not settings.pointers:
        return
    too_long = _too_long(_lengths(data, settings), settings)
    for name in settings.axes:
        axis, pointers = settings.governing(name), settings.pointing_into(name)
        if len(settings.axes) > 1:  # durations that are cut no longer add up to the other axis
            pointers += [pointer for pointer in settings.pointers if pointer in DURATIONS]
        is_shortened = any(field in data.before_shorten for field, _ in settings.uses[name])
        is_cut = axis.cuts and (axis.overhangs or name in too_long)
        if pointers and settings.axes[name].has_own_window:
            raise PolicyError(
                f"Field '{pointers[0]}' points into other fields, and in the window that offset and length give axis "
                f"'{name}' it would point at other elements, or at none. Remove those two. {RENAME_POINTER}"
            )
        if pointers and (is_shortened or is_cut):
            cut = "shorten" if is_shortened else f"truncate: {axis.truncate}"
            raise PolicyError(
                f"Field '{pointers[0]}' points into other fields, and after {cut} on axis '{name}' it would point at "
                f"other elements, or at none. Raise length, or use truncate: drop in its place. {RENAME_POINTER}"
            )


def refuse_misaligned(data: ShapeTable, settings: Settings) -> None:
    """Raise an error if a cut would shift one of two unlinked axes whose lengths run together."""
    names = [name for name, axis in settings.axes.items() if axis.follows is None]
    shifting = [name for name in names if settings.axes[name].truncate in _SHIFTING_RULES]
    if len(names) < 2 or not shifting:
        return
    lengths = _lengths(data, settings)
    too_long = _too_long(lengths, settings)
    shifted = [name for name in shifting if settings.axes[name].overhangs or name in too_long]
    for pair in combinations(names, 2):
        if (cut := next((name for name in pair if name in shifted), None)) is None:
            continue
        if any(set(pair) <= set(field.ragged.values()) for field in settings.fields.values()):
            continue
        leader, follower = sorted(pair, key=lambda name: int(lengths[name].sum()))
        if way := _way_out(leader, follower, lengths):
            raise PolicyError(
                f"The lengths on axes '{leader}' and '{follower}' run together in every sequence, and truncate: "
                f"{settings.axes[cut].truncate} on '{cut}' would cut them at different places. {way}"
                "If they are unrelated, give either of them follows: false."
            )


def _lengths(data: ShapeTable, settings: Settings) -> dict[str, Ints]:
    """The lengths on each axis of the sequences that no field lacks."""
    return {name: np.delete(axis_lengths(data, settings, name).shortest, data.missing) for name in settings.axes}


def _too_long(lengths: dict[str, Ints], settings: Settings) -> set[str]:
    """The axes on which some sequence is over the limit."""
    limits = choose_limits(lengths, settings)
    return {name for name, own in lengths.items() if (own > limits[name]).any()}


def _way_out(leader: str, follower: str, lengths: dict[str, Ints]) -> str | None:
    """What to do about two axes whose lengths run together; None if they do not."""
    shorter, longer = lengths[leader], lengths[follower]
    relation = _exact_relation(shorter, longer) or _close_relation(shorter, longer)
    if relation is None:
        return None
    if relation.times % 1:
        return (
            f"Their ratio is about {relation.times:.6g}, and follows needs a whole number. Raise length, or resample "
            "one of them. Only truncate: keep_start and drop keep them aligned.\n"
        )
    stated = {key: int(number) for key, number in relation._asdict().items() if number}
    snippet = inline({follower: {"follows": leader, **stated}})
    way = f"Give '{follower}' only this, and keep length and truncate on '{leader}':\naxes: {snippet}\n"
    if relation.tolerance:
        way += "That fit is not exact, so check times against how the data was made, as by its hop length. "
    return way


def _exact_relation(shorter: Ints, longer: Ints) -> _Relation | None:
    """The relation if the lengths are equal, or if enough of them have exactly one ratio or one difference."""
    if (shorter == longer).all():
        return _Relation(1)
    if len(histogram(shorter)[0]) < _LEAST_FOR_EXACT_FIT:
        return None
    if not np.ptp(longer - shorter):
        return _Relation(1, plus=int(longer[0] - shorter[0]))
    top = shorter.argmax()
    has_one_ratio = (longer * shorter[top] == shorter * longer[top]).all()
    return _Relation(longer[top] / shorter[top]) if has_one_ratio else None


def _close_relation(shorter: Ints, longer: Ints) -> _Relation | None:
    """The relation that fits every sequence to within a step of the shorter, if their lengths vary enough to tell."""
    distinct = histogram(shorter)[0]
    if len(distinct) < _LEAST_FOR_CLOSE_FIT or np.ptp(distinct) < _LEAST_SPAN:
        return None
    centred = shorter - shorter.mean()
    slope = float((centred * longer).sum() / (centred * centred).sum())
    guesses = sorted({max(round(slope), 1), round(int(longer.sum()) / int(shorter.sum()))})
    times = min(guesses, key=lambda guess: int(np.ptp(longer - guess * shorter)))
    excess = longer - times * shorter
    least, most = int(excess.min()), int(excess.max())
    if most - least <= 2 * times:
        plus = max(least, 0) if least == most or most > times else 0
        return _Relation(times, plus, tolerance=max(most - plus, plus - least))
    lowest = float((longer / (shorter + 1)).max())
    highest = float((longer[shorter > 1] / (shorter[shorter > 1] - 1)).min())
    return _Relation((lowest + highest) / 2) if lowest <= highest else None
