"""Find axes that run together though the policy does not say so, and refuse a cut that would part them."""

from itertools import combinations

import numpy as np

from padcli.arrays import Ints, histogram
from padcli.errors import PolicyError
from padcli.plan.lengths import ShapeTable, axis_lengths
from padcli.plan.widths import choose_limits
from padcli.policy.render import inline
from padcli.policy.settings import Settings

_LEAST_DISTINCT = 20  # lengths; fewer may keep a ratio by chance
_SHIFTING_RULES = ("random", "keep_center", "keep_end", "split")


def refuse_misaligned(data: ShapeTable, settings: Settings) -> None:
    """Raise an error if a cut would shift one of two unlinked axes whose lengths run together."""
    names = [name for name, axis in settings.axes.items() if axis.follows is None]
    shifting = [name for name in names if settings.axes[name].truncate in _SHIFTING_RULES]
    if len(names) < 2 or not shifting:
        return
    lengths = {name: np.delete(axis_lengths(data, settings, name).shortest, data.missing) for name in settings.axes}
    limits = choose_limits(lengths, settings)
    shifted = [name for name in shifting if settings.axes[name].overhangs or (lengths[name] > limits[name]).any()]
    for pair in combinations(names, 2):
        if (cut := next((name for name in pair if name in shifted), None)) is None:
            continue
        leader, follower = sorted(pair, key=lambda name: int(lengths[name].sum()))
        if len(histogram(lengths[leader])[0]) < _LEAST_DISTINCT:
            continue
        if way := _way_out(leader, follower, lengths):
            raise PolicyError(
                f"The lengths on axes '{leader}' and '{follower}' run together in every sequence, and truncate: "
                f"{settings.axes[cut].truncate} on '{cut}' would cut them at different places. {way}"
                "If they are unrelated, give either of them follows: false."
            )


def _way_out(leader: str, follower: str, lengths: dict[str, Ints]) -> str | None:
    """What to do about two axes whose lengths run together; None if they do not."""
    if relation := _whole_relation(lengths[leader], lengths[follower]):
        stated = {key: number for key, number in relation.items() if number}
        snippet = inline({follower: {"follows": leader, **stated}})
        way = f"Set length and truncate on '{leader}', and give '{follower}' only this:\naxes: {snippet}\n"
        if relation["tolerance"]:
            way += "That fit is not exact, so check times against how the data was made, as by its hop length. "
        return way
    if ratio := _ratio(lengths[leader], lengths[follower]):
        return (
            f"Their ratio is about {ratio:.6g}, and follows needs a whole number. Use truncate: keep_start or "
            "drop, or resample one of them.\n"
        )
    return None


def _whole_relation(shorter: Ints, longer: Ints) -> dict[str, int] | None:
    """`times`, `plus` and `tolerance`, if a whole `times` fits to within a step of the shorter."""
    centred = shorter - shorter.mean()
    slope = float((centred * longer).sum() / (centred * centred).sum())
    guesses = sorted({max(round(slope), 1), round(int(longer.sum()) / int(shorter.sum()))})
    times = min(guesses, key=lambda guess: int(np.ptp(longer - guess * shorter)))
    excess = longer - times * shorter
    least, most = int(excess.min()), int(excess.max())
    if most - least > 2 * times:
        return None
    plus = max(least, 0) if least == most or most > times else 0
    return {"times": times, "plus": plus, "tolerance": max(most - plus, plus - least)}


def _ratio(shorter: Ints, longer: Ints) -> float | None:
    """A ratio that fits every sequence to within a step of the shorter."""
    lowest = float((longer / (shorter + 1)).max())
    highest = float((longer[shorter > 1] / (shorter[shorter > 1] - 1)).min())
    return (lowest + highest) / 2 if lowest <= highest else None
