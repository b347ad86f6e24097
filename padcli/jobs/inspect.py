"""`padcli inspect`: what is in the sources, and how long it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli.base.arrays import boundaries, histogram
from padcli.formats.scratch import Scratch
from padcli.jobs.early_checks import check_policy
from padcli.plan.lengths import AxisLengths, axis_lengths
from padcli.plan.savings import advice
from padcli.plan.widths import choose_limits, covered, rounded, with_width
from padcli.policy.stated import Policy
from padcli.sources import find_sources
from padcli.steps import survey_of
from padcli.steps.survey import Survey
from padcli.workers import Workers

PERCENTILES = ("50", "90", "95", "99", "99.9")
_BINS = 12


def inspect(sources: Sequence[str], policy: Policy, workers: Workers) -> dict[str, Any]:
    """The report that `--json` prints, on the sequences that `missing` and `drop_shorter_than` leave."""
    check_policy(policy)
    survey = survey_of(*find_sources(sources, policy, workers).open(policy, workers, Scratch()))
    shapes, settings = survey.shapes, survey.settings
    lengths = {name: axis_lengths(shapes, settings, name) for name in settings.axes}
    kept = np.ones(shapes.sequences, bool)
    kept[shapes.missing] = False
    for name, axis in settings.axes.items():
        kept &= lengths[name].shortest >= axis.drop_shorter_than
    count = int(kept.sum())
    if count < shapes.sequences:
        lengths = {name: own.take(kept) for name, own in lengths.items() if count}
    widths = choose_limits({name: own.shortest for name, own in lengths.items()}, settings) if count else {}
    fitting = {name: np.minimum(own.shortest, widths[name]) for name, own in lengths.items()}
    savings = [line for name in lengths for line in advice(fitting[name], widths[name], name, settings)]
    return {
        "sequences": shapes.sequences,
        "missing": len(shapes.missing),
        "too_short": shapes.sequences - len(shapes.missing) - count,
        "fields": {name: _field(survey, name) for name in settings.fields},
        "axes": {name: _axis(survey, name, lengths[name], widths) for name in lengths},
        "notes": [*survey.table.notes, *savings],
    }


def _field(survey: Survey, name: str) -> dict[str, Any]:
    field, origin = survey.settings.fields[name], survey.table.columns[name].origin
    return {
        "from": f"{{{field.placeholder}}}" if field.placeholder else " + ".join(field.source_patterns),
        **({"key": field.key} if field.key else {}),
        **dict([field.divider] if field.divider else []),
        "layout": origin.layout,
        "arrays": origin.arrays,
        "dtype": survey.fields[name].dtype.name,
        "dims": list(field.dims or ()),
        "shape": survey.fields[name].shape,
        "count": survey.shapes.sequences - len(survey.shapes.missing),
    }


def _axis(survey: Survey, name: str, own: AxisLengths, widths: dict[str, int]) -> dict[str, Any]:
    """Losses count from the lengths in the sources, as those of `pad` do, and so include what `shorten` cuts."""
    is_shortened = any(field in survey.shapes.before_shorten for field, _ in survey.settings.uses[name])
    lengths, elements = own.longest if is_shortened else own.shortest, int(own.longest.sum())
    distinct, counts = histogram(lengths)
    before = boundaries(counts)
    count, total, low, high = len(lengths), int(counts @ distinct), int(distinct[0]), int(distinct[-1])
    percentiles = {f"p{p}": int(distinct[before.searchsorted(covered(count, p)) - 1]) for p in PERCENTILES}
    step = -(-(high - low + 1) // _BINS)
    edges = np.arange(low, high + step + 1, step)
    bins = zip(edges.tolist(), np.diff(before[distinct.searchsorted(edges)]).tolist())
    leader = survey.settings.width_source(name)
    rules = {rounded(width, survey.settings, leader): rule for rule, width in (percentiles | {"longest": high}).items()}
    rules.setdefault(widths[name], str(widths[name]))  # the policy's own
    if survey.settings.axes[name].has_own_window:  # its leader's windows decide what it loses
        rules = {}
    candidates = []
    for width, rule in sorted(rules.items()):
        kept_of_each = np.minimum(own.shortest if width == widths[name] else lengths, width)
        kept = int(kept_of_each.sum())
        candidates.append(
            {
                "width": width,
                "length": rule,
                "padding": count * width - kept,
                "lost": elements - kept,
                "truncated": int(np.count_nonzero(kept_of_each < own.longest)),
                "bytes": count * survey.row_bytes(with_width(widths, survey.settings, {leader: width})),
            }
        )
    return {
        "sequences": count,
        "elements": elements,
        "min": low,
        "max": high,
        "mean": total / count,
        "percentiles": percentiles,
        "histogram": [{"from": start, "to": min(start + step - 1, high), "count": number} for start, number in bins],
        "candidates": candidates,
    }
