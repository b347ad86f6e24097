"""Estimate what buckets or packing would save, from a coarse histogram."""

from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints, boundaries, histogram, run_bounds
from padcli.policy.settings import Settings

HIGH_PADDING = 0.25
BUCKETS = 8
_STEPS = 128
_WORTH_NAMING = 0.8  # of the padding; a setting that leaves more is not named


class Saving(NamedTuple):
    """What a setting would bring padding down to."""

    setting: str
    padding: float  # the share that would be left


def savings(lengths: Ints, width: int, axis: str, settings: Settings) -> list[Saving]:
    """Settings that would pad less, for sequences that fit `width`; none unless padding is high."""
    if settings.axes[axis].leader or settings.axes[axis].overhangs:  # neither takes buckets or pack
        return []
    kept = int(lengths.sum())
    if not kept or kept >= (1 - HIGH_PADDING) * width * len(lengths):
        return []
    from padcli.plan.packing.patterns import best_fit
    from padcli.plan.widths import least_padding_widths

    tops, counts = _coarse_histogram(lengths)
    widths = np.array(least_padding_widths(tops, counts, tops, BUCKETS))
    bucketed_cells = int(widths[widths.searchsorted(tops)] @ counts)
    options = [Saving(f"buckets: {len(widths)}", 1 - kept / bucketed_cells)]
    if all(list(field.ragged.values()) == [axis] for field in settings.fields.values()):
        from padcli.plan.packing.patterns import Problem, total_rows

        rows = total_rows(best_fit(Problem(tops, counts, width, width)))
        options.append(Saving("pack: true", 1 - kept / (rows * width)))
    padding = 1 - kept / (width * len(lengths))
    return [saving for saving in options if saving.padding < _WORTH_NAMING * padding]


def _coarse_histogram(lengths: Ints) -> tuple[Ints, Ints]:
    """The longest length in each of about `_STEPS` bins, but at least 1, and how many sequences the bin has."""
    distinct, counts = histogram(lengths)
    bin_width = -(-int(distinct[-1]) // _STEPS)
    edges = run_bounds(-(-distinct // bin_width))
    tops = np.maximum(distinct[edges[1:] - 1], 1)
    counts = np.diff(boundaries(counts)[edges])
    if len(tops) > 1 and tops[0] == tops[1]:  # empty sequences, beside those of one element
        return tops[1:], np.append(counts[:2].sum(), counts[2:])
    return tops, counts


def advice(lengths: Ints, width: int, axis: str, settings: Settings) -> list[str]:
    """The summary's note on those savings, if there are any."""
    options = savings(lengths, width, axis, settings)
    ways = " or ".join(f"about {max(saving.padding, 0):.0%} with {saving.setting}" for saving in options)
    return [f"At width {width:,}, padding on '{axis}' would fall to {ways}."] if options else []
