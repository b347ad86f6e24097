"""An inspection, drawn in the terminal."""

import math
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
    if report["notes"]:
        lines += ["", *report["notes"]]
    return "\n".join(lines)


def _histogram(bins: list[dict[str, int]]) -> list[str]:
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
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
    return [title, "", *_histogram(axis["histogram"]), "", *columns(table, right=True)]
