"""`padcli inspect`: what is in the sources, and how long it is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli.arrays import Ints, boundaries, histogram
from padcli.jobs.survey import Survey, survey_only
from padcli.plan.lengths import axis_lengths
from padcli.plan.savings import advice
from padcli.plan.widths import covered
from padcli.policy.render import as_document
from padcli.policy.stated import Policy
from padcli.workers import Workers

PERCENTILES = ("50", "90", "95", "99", "99.9")
_BINS = 12


def inspect(sources: Sequence[str], policy: Policy, workers: Workers) -> dict[str, Any]:
    found = survey_only(sources, policy, workers)
    measured, settings = found.measured, found.settings
    lengths = {name: axis_lengths(measured, settings, name).shortest for name in settings.axes}
    if len(measured.missing):
        lengths = {name: np.delete(column, measured.missing) for name, column in lengths.items()}
    longest = {name: max(int(column.max(initial=0)), 1) for name, column in lengths.items()}
    return {
        "sequences": measured.sequences,
        "missing": len(measured.missing),
        "fields": {name: _field(found, name) for name in settings.fields},
        "axes": {name: _axis(found, name, lengths[name], longest) for name in lengths if len(lengths[name])},
        "notes": found.notes
        + [line for name in lengths for line in advice(lengths[name], longest[name], name, settings)],
    }


def _field(found: Survey, name: str) -> dict[str, Any]:
    field, column, fixed = found.settings.fields[name], found.dataset.columns[name], found.fixed[name]
    stated = as_document(found.settings)["fields"][name]
    return {
        "from": field.pattern,
        **{key: stated[key] for key in ("key", *(field.divider or ())[:1]) if key in stated},
        "layout": column.layout,
        "arrays": len(set(map(id, column.origins))),
        "dtype": found.fillings[name].dtype.name,
        "dims": list(field.dims or ()),
        "shape": [field.ragged.get(dim, fixed.get(dim)) for dim in range(len(field.ragged) + len(fixed))],
        "count": found.measured.sequences - len(found.measured.missing),
    }


def _axis(found: Survey, name: str, lengths: Ints, longest: dict[str, int]) -> dict[str, Any]:
    distinct, counts = histogram(lengths)
    before, elements = boundaries(counts), boundaries(counts * distinct)
    count, total, low, high = len(lengths), int(elements[-1]), int(distinct[0]), int(distinct[-1])
    percentiles = {f"p{p}": int(distinct[before.searchsorted(covered(count, p)) - 1]) for p in PERCENTILES}
    step = -(-(high - low + 1) // _BINS)
    edges = np.arange(low, high + step + 1, step)
    bins = zip(edges.tolist(), np.diff(before[distinct.searchsorted(edges)]).tolist())
    candidates = []
    for width, rule in {max(width, 1): rule for rule, width in [*percentiles.items(), ("longest", high)]}.items():
        fit = int(distinct.searchsorted(width, "right"))
        cut = count - int(before[fit])
        kept = int(elements[fit]) + cut * width
        size = count * sum(_row_bytes(found, field, longest | {name: width}) for field in found.settings.fields)
        candidates.append(
            {
                "width": width,
                "length": rule,
                "padding": count * width - kept,
                "lost": total - kept,
                "truncated": cut,
                "bytes": size,
            }
        )
    return {
        "elements": total,
        "min": low,
        "max": high,
        "mean": total / count,
        "percentiles": percentiles,
        "histogram": [{"from": start, "to": min(start + step - 1, high), "count": number} for start, number in bins],
        "candidates": candidates,
    }


def _row_bytes(found: Survey, name: str, widths: dict[str, int]) -> int:
    ragged = [widths[axis] for axis in found.settings.fields[name].ragged.values()]
    return math.prod([*ragged, *found.fixed[name].values()]) * found.fillings[name].dtype.itemsize
