"""An inspection, drawn in the terminal."""

import sys
from typing import Any

from padcli.cli.summary import columns
from padcli.policy.render import inline
from padcli.policy.settings import DIVIDERS
from padcli.words import counted, percent, size

_BAR = 40
_DROPS = {"missing": "for lack of a field", "too_short": "by drop_shorter_than"}


def of_inspection(report: dict[str, Any]) -> str:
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
    return "\n".join(lines + [""] * bool(report["notes"]) + report["notes"])


def _axis(name: str, axis: dict[str, Any]) -> list[str]:
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    bins, most = axis["histogram"], max(one["count"] for one in axis["histogram"])
    labels = [(f"{b['from']:,}" + f" to {b['to']:,}" * (b["to"] > b["from"]), f"{b['count']:,}") for b in bins]
    bars = [
        f"{label}  {block * -(-b['count'] * _BAR // most)}".rstrip() for label, b in zip(columns(labels, True), bins)
    ]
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
    return [title, "", *bars, "", *columns(table, True)]
