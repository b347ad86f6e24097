"""Sequences that are lists of uneven lists, such as documents of sentences.

The plan sees each as the box that holds it. This module has the settings that they refuse, and their true losses.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from padcli.base.arrays import InnerLists, Ints, Size, boundaries, index_in_run
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.plan.pieces import AxisReport, Part, Pieces
from padcli.policy.settings import Axis, Settings

_INNER_RULES = ("error", "keep_start")
_FIXED_ON_INNER_AXIS = ("pad_side", "protect_start", "protect_end", "tolerance", "sort_by")


def check_uneven(data: ShapeTable, settings: Settings) -> None:
    """Raise for settings that uneven lists do not take, and for fields whose lists should match and do not."""
    seen: dict[tuple[str, ...], str] = {}
    for name in data.inner:
        axes = tuple(settings.fields[name].ragged.values())
        if problem := _problem(name, settings):
            raise PolicyError(f"Field '{name}' has inner lists of uneven lengths, so {problem}.")
        other = seen.setdefault(axes, name)
        if other != name and (number := _first_mismatch(data, name, other)) is not None:
            raise DataError(
                f"Fields '{other}' and '{name}' share the axis '{axes[1]}', but the inner lists of "
                f"{data.name(number, other)} and {data.name(number, name)} differ in length. Mend the data, or give "
                "one of them an inner axis of its own in dims."
            )


def _problem(name: str, settings: Settings) -> str | None:
    field = settings.fields[name]
    if list(field.ragged) != [0, 1] or field.ragged[0] == field.ragged[1]:
        return "its first two dimensions, and no others, need an axis each. Write dims: [sentences, words]"
    outer, inner = settings.governing(field.ragged[0]), settings.axes[field.ragged[1]]
    where = f"Set that for the other axis alone, under axes.{field.ragged[0]}"
    if field.pad_mode != "constant":
        return "it takes only pad_mode: constant"
    if outer.truncate == "split" or outer.thins or outer.sort_by:
        return f"axis '{field.ragged[0]}' cannot have {'sort_by' if outer.sort_by else f'truncate: {outer.truncate}'}"
    if inner.truncate not in _INNER_RULES or inner.leader:
        return f"axis '{field.ragged[1]}' takes only truncate: error or keep_start, and follows no other. {where}"
    for key in _FIXED_ON_INNER_AXIS:
        if getattr(inner, key) not in (getattr(Axis(), key), False):
            return f"axis '{field.ragged[1]}' cannot have {key}: {getattr(inner, key)}. {where}"
    return None


def _first_mismatch(data: ShapeTable, name: str, other: str) -> int | None:
    counts = np.minimum(data.shapes[name][:, 0], data.shapes[other][:, 0])
    counts[data.missing] = 0
    owners, within = np.arange(len(counts)).repeat(counts), index_in_run(counts)
    differs = data.inner[name].lengths(owners, within) != data.inner[other].lengths(owners, within)
    return int(owners[differs.argmax()]) if differs.any() else None


def inner_reports(
    data: ShapeTable, settings: Settings, parts: Sequence[Part], limits: Mapping[str, int]
) -> dict[str, AxisReport]:
    """A report for each axis of uneven lists. It counts real elements, so a list that is cut off loses all of its."""
    fields: dict[str, dict[str, list[str]]] = {}  # by inner axis, and then by outer axis
    for name in data.inner:
        outer, axis = settings.fields[name].ragged.values()
        fields.setdefault(axis, {}).setdefault(outer, []).append(name)
    return {axis: _report(data, settings, parts, axis, limits[axis], fields[axis]) for axis in fields}


def _report(
    data: ShapeTable, settings: Settings, parts: Sequence[Part], axis: str, limit: int, fields: Mapping[str, list[str]]
) -> AxisReport:
    """The report on one inner axis. `fields` has its fields by their outer axis, each of which has lists of its own."""
    elements = kept = in_rows = cells = 0
    is_truncated = np.zeros(data.sequences, bool)
    for outer, names in fields.items():
        # These fields have the same lists, but for those that `tolerance` cuts off the longer ones.
        totals = np.max([data.inner[name].totals(data.shapes[name][:, 0]) for name in names], axis=0)
        inner = data.inner[names[0]]
        kept_before = boundaries(np.minimum(np.diff(inner.bounds), limit))
        kept_of_each = np.zeros(data.sequences, np.int64)
        for part in parts:
            numbers = part.pieces.sequence
            in_each_row = _kept_in_rows(part.pieces, outer, settings.axes[outer], inner, kept_before)
            kept_of_each[numbers] = in_each_row  # the windows of another axis all repeat the same lists
            is_truncated[numbers] |= in_each_row < totals[numbers]
            in_rows += int(in_each_row.sum())
            cells += part.rows * part.widths[outer] * part.widths[axis]
        elements += int(totals.sum())
        kept += int(kept_of_each.sum())
    widths, truncated = sorted({part.widths[axis] for part in parts}), int(is_truncated.sum())
    return AxisReport(widths, elements, kept, elements - kept, cells - in_rows, truncated, 0, repeated=in_rows - kept)


def _kept_in_rows(pieces: Pieces, outer: str, rules: Axis, inner: InnerLists, kept_before: Ints) -> Ints:
    """The real elements in each piece's row. `kept_before` has the boundaries of all lists, cut to the inner width."""
    spans = pieces.spans[outer]
    is_cut = spans.original > spans.length
    head, tail = is_cut * rules.protect_start, is_cut * rules.protect_end
    skipped = np.minimum(spans.first, spans.original)  # a follower's window may lie past the end
    runs: list[tuple[Size, Size]] = [
        (0, head),
        (head + skipped, skipped + spans.length - tail),
        (spans.original - tail, spans.original),
    ]
    first = inner.first[pieces.sequence]
    return np.asarray(sum(kept_before[first + stop] - kept_before[first + start] for start, stop in runs))
