"""What the commands print when they are done."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from padcli.base.words import counted, percent, size, some
from padcli.policy.render import as_yaml, inline
from padcli.policy.settings import DIVIDERS

if TYPE_CHECKING:
    from padcli.jobs.pad import PadResult
    from padcli.outputs.manifest import Manifest
    from padcli.plan.pieces import AxisReport

_FOUND = ("from", "channels", "key", "stack", "dims", "column", "id_from", "across_shards", *DIVIDERS)
_PARTS_SHOWN = 8
_FIELDS_SHOWN = 40
_PROBLEMS_SHOWN = 20
_BAR = 40
_DROPS = {"missing": "for lack of a field", "too_short": "by drop_shorter_than"}


def columns(rows: Sequence[Sequence[str]], right: bool = False) -> list[str]:
    """The rows as indented lines, with their cells aligned."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    align = str.rjust if right else str.ljust
    return [("  " + "  ".join(map(align, row, widths))).rstrip() for row in rows]


def prints_unicode() -> bool:
    """Whether stdout can take block characters."""
    return sys.stdout.encoding.lower().startswith("utf")


def of_pad(result: "PadResult", out: str, verbose: bool) -> str:
    """The summary of `pad`."""
    manifest = result.manifest
    lines = []
    if verbose:
        lines += [as_yaml(manifest.policy), ""]
    elif result.inferred:
        for name, field in manifest.policy["fields"].items():
            found = {key: value for key, value in field.items() if key in _FOUND}
            lines.append(f"Found {name}: {inline(found)}")
    lines += [_headline(result, out), *_array_lines(manifest, verbose)]
    lines += outcome_lines(manifest, manifest.axes)
    if result.resumed:
        lines.append(f"Kept {counted(result.resumed, 'finished part')} from an interrupted run.")
    return "\n".join(lines)


def outcome_lines(manifest: "Manifest", axes: Iterable[str]) -> list[str]:
    """The padding and the loss on these axes, what else was changed or dropped, and the notes."""
    lines = [_axis_line(manifest, name) for name in axes]
    lines += _pad_values(manifest)
    lines += [f"Field {name} has {counted(count, 'target')}." for name, count in manifest.targets.items()]
    if any(axis.lost for axis in manifest.axes.values()) or any(manifest.targets_lost.values()):
        for name, lost in manifest.targets_lost.items():
            if lost or manifest.policy["fields"][name].get("dims"):  # a cut takes nothing from a class label
                lines.append(f"Field {name}: {counted(lost, 'target')} lost.")
    for name, count in manifest.nans_filled.items():
        lines.append(
            f"Field {name}: {counted(count, 'NaN')} replaced by {manifest.policy['fields'][name]['fill_nan']}."
        )
    if manifest.statistics:
        others = [name for name in manifest.policy["fields"] if name not in manifest.statistics]
        left_alone = f" Not normalised: {some(others, _FIELDS_SHOWN)}." if others else ""
        lines.append(f"Normalised: {some(manifest.statistics, 8)}.{left_alone}")
    return lines + _drops(manifest) + manifest.notes


def _headline(result: "PadResult", out: str) -> str:
    if not result.manifest.checksum:
        return f"Would write {out}: {contents(result.manifest)}"
    done = f"{out} is up to date" if result.fresh else f"Wrote {out}"
    return f"{done}: {contents(result.manifest)}"


def contents(manifest: "Manifest") -> str:
    """An output's counts, format and size, as in "3 sequences in 3 rows (npy, 1.2 kB)"."""
    what = f"{counted(manifest.sequences, 'sequence')} in {counted(manifest.rows, 'row')}"
    if manifest.batches:
        what += f", {counted(manifest.batches, 'batch', 'batches')}"
    if len(manifest.parts) > 1:
        what += f", {counted(len(manifest.parts), 'part')}"
    if not manifest.checksum:
        return f"{what} ({manifest.format}, {size(manifest.bytes)} uncompressed)"
    stored = size(sum(record.size for record in manifest.files.values()))
    return f"{what} ({manifest.format}, {stored})"


def _array_lines(manifest: "Manifest", verbose: bool) -> list[str]:
    parts = manifest.parts
    shown = parts if verbose or len(parts) <= _PARTS_SHOWN else [parts[0], parts[-1]]
    lines = columns(
        [
            (f"{part.path}/{name}".removeprefix("./"), array.dtype, str(tuple(array.shape)))
            for part in shown
            for name, array in part.arrays.items()
            if verbose or name in manifest.policy["fields"]
        ]
    )
    if len(shown) < len(parts):
        lines.append(f"  and {counted(len(parts) - len(shown), 'part')} between these")
    return lines


def _axis_line(manifest: "Manifest", name: str) -> str:
    axis = manifest.axes[name]
    widths = axis.widths
    wide = some(map(str, widths), _PARTS_SHOWN) if len(widths) <= _PARTS_SHOWN else f"{widths[0]} to {widths[-1]}"
    cells = sum(part.rows * part.widths[name] for part in manifest.parts)
    noun = "widths" if len(widths) > 1 else "width"
    facts = [f"{noun} {wide}", f"{axis.padding_share(cells)} padding", _loss(axis)]
    if axis.split:
        facts.append(f"{counted(axis.split, 'sequence')} split")
    return f"Axis {name}: {'; '.join(facts)}."


def _pad_values(manifest: "Manifest") -> list[str]:
    """A line with each field's pad value, unless all are 0."""
    values = {name: field.get("pad_value", 0) for name, field in manifest.policy["fields"].items()}
    listed = ", ".join(f"{name} {inline(value)}" for name, value in values.items())
    return [f"Pad values: {listed}."] if any(values.values()) else []


def _loss(axis: "AxisReport") -> str:
    if not axis.lost:
        return "nothing lost"
    cut = f", {counted(axis.truncated, 'sequence')} truncated" if axis.truncated else ""
    share = percent(axis.lost, axis.elements)
    return f"{axis.lost:,} of {counted(axis.elements, 'element')} lost ({share}){cut}"


def _drops(manifest: "Manifest") -> list[str]:
    reasons = ", ".join(f"{count:,} by {reason}" for reason, count in manifest.dropped_by.items())
    return [f"Dropped {counted(manifest.dropped, 'sequence')}: {reasons}."] if manifest.dropped else []


def of_unpad(manifest: "Manifest", count: int, folder: str) -> str:
    """The summary of `unpad`."""
    lines = [f"Wrote {folder}: {counted(count, 'sequence')} of {some(manifest.policy['fields'], 8)}"]
    lines += [f"Axis {name}: {_loss(axis)} when it was padded." for name, axis in manifest.axes.items()]
    for name, field in manifest.policy["fields"].items():
        if field.get("boundary_value") is not None:
            lines.append(f"In {name}, the first element of each piece was replaced by boundary_value, and is lost.")
    if manifest.statistics:
        lines.append(f"Still normalised, by the statistics in the output's manifest: {some(manifest.statistics, 8)}.")
    return "\n".join(lines + _drops(manifest))


def of_verification(report: dict[str, Any], out: str) -> str:
    """The verdict of `verify`."""
    if report["ok"]:
        return "\n".join(
            [f"{out} is whole: {counted(report['files'], 'file')}, {size(report['bytes'])}.", *report["notes"]]
        )
    problems = [f"{problem['file']} {problem['problem']}" for problem in report["problems"]]
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"and {len(problems) - _PROBLEMS_SHOWN:,} more; --json lists them all"]
    lines = [f"Error: {out} is not whole. Restore it, or rebuild it with padcli pad --force."]
    return "\n".join([*lines, *(f"  {problem}" for problem in problems), *report["notes"]])


def of_inspection(report: dict[str, Any]) -> str:
    """The report of `inspect`."""
    drops = [f"{report[key]:,} dropped {why}" for key, why in _DROPS.items() if report[key]]
    lines = [", ".join([counted(report["sequences"], "sequence"), *drops]), ""]
    rows = [("field", "dtype", "shape", "count", "layout", "from")]
    for name, field in report["fields"].items():
        shape = f"({', '.join(map(str, field['shape']))})"
        more = [f"{key} {inline(field[key])}" for key in ("key", *DIVIDERS) if key in field]
        source = ", ".join([inline(field["from"]), *more])
        rows.append((name, field["dtype"], shape, f"{field['count']:,}", field["layout"], source))
    lines += columns(rows)
    for name, axis in report["axes"].items():
        lines += ["", *_axis(name, axis)]
    if report["notes"]:
        lines += ["", *report["notes"]]
    return "\n".join(lines)


def _histogram(bins: list[dict[str, int]]) -> list[str]:
    block = "█" if prints_unicode() else "#"
    most = max(one["count"] for one in bins)
    labels, bars = [], []
    for one in bins:
        lengths = f"{one['from']:,} to {one['to']:,}" if one["to"] > one["from"] else f"{one['from']:,}"
        labels.append((lengths, f"{one['count']:,}"))
        bars.append(block * math.ceil(one["count"] * _BAR / most))
    return [f"{label}  {bar}".rstrip() for label, bar in zip(columns(labels, right=True), bars)]


def _axis(name: str, axis: dict[str, Any]) -> list[str]:
    table = [("length", "width", "padding", "lost", "truncated", "output")]
    for option in axis["candidates"]:
        shares = (
            percent(option["padding"], axis["sequences"] * option["width"]),
            percent(option["lost"], axis["elements"]),
        )
        table.append(
            (option["length"], f"{option['width']:,}", *shares, f"{option['truncated']:,}", size(option["bytes"]))
        )
    percentiles = ", ".join(f"{rule} {length:,}" for rule, length in axis["percentiles"].items())
    title = f"Axis {name}: {axis['min']:,} to {axis['max']:,}, mean {axis['mean']:,.1f}; {percentiles}"
    lines = [title, "", *_histogram(axis["histogram"])]
    return [*lines, "", *columns(table, right=True)] if axis["candidates"] else lines
