"""An inspection, drawn in the terminal."""

import sys
from typing import Any

from padcli.cli.summary import columns
from padcli.policy.render import inline
from padcli.words import counted, percent, size

_BAR = 40


def of_inspection(report: dict[str, Any]) -> str:
    missing = f", of which {report['missing']:,} lack a field and are dropped" * bool(report["missing"])
    lines = [f"{counted(report['sequences'], 'sequence')}{missing}", ""]
    rows = [("field", "dtype", "shape", "count", "layout", "from")]
    for name, field in report["fields"].items():
        shape = f"({', '.join(map(str, field['shape']))})"
        source = inline(field["from"]) + (f", key {inline(field['key'])}" if "key" in field else "")
        rows.append((name, field["dtype"], shape, f"{field['count']:,}", field["layout"], source))
    lines += columns(rows)
    for name, axis in report["axes"].items():
        lines += ["", *_axis(name, axis, report["sequences"] - report["missing"])]
    return "\n".join(lines + [""] * bool(report["notes"]) + report["notes"])


def _axis(name: str, axis: dict[str, Any], count: int) -> list[str]:
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    bins, most = axis["histogram"], max(one["count"] for one in axis["histogram"])
    labels = [(f"{b['from']:,}" + f" to {b['to']:,}" * (b["to"] > b["from"]), f"{b['count']:,}") for b in bins]
    bars = [
        f"{label}  {block * -(-b['count'] * _BAR // most)}".rstrip() for label, b in zip(columns(labels, True), bins)
    ]
    table = [("length", "width", "padding", "lost", "truncated", "output")]
    for option in axis["candidates"]:
        shares = (percent(option["padding"], count * option["width"]), percent(option["lost"], axis["elements"]))
        table.append(
            (option["length"], f"{option['width']:,}", *shares, f"{option['truncated']:,}", size(option["bytes"]))
        )
    percentiles = ", ".join(f"{rule} {length:,}" for rule, length in axis["percentiles"].items())
    title = f"Axis {name}: {axis['min']:,} to {axis['max']:,}, mean {axis['mean']:,.1f}; {percentiles}"
    return [title, "", *bars, "", *columns(table, True)]
