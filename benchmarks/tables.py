"""Markdown tables, the text of their cells, and the header that says where they were measured."""

import math
import os
import platform
import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

LIBRARIES = ["numpy", "h5py", "zarr", "pyarrow", "torch", "datasets", "trl", "polars", "pandas", "grain"]
CORES = len(os.sched_getaffinity(0))

Cells = dict[str, str]  # one row's text by column


@dataclass
class Table:
    title: str
    caption: str
    rows: list[Cells] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[row.get(column, "") for column in columns] for row in self.rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        failures = [f"- **Failed:** {' '.join(failure.split())}" for failure in self.failures]
        return "\n\n".join(filter(None, [f"## {self.title}", self.caption, grid, "\n".join(failures)])) + "\n"


def header(seed: int, scale: float) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"{name} {library.version}" for name in LIBRARIES for library in metadata.distributions(name=name)]
    return (
        "## Machine\n\n"
        f"{model[1] if model else platform.machine()}, {CORES} cores, Linux {platform.release()}. "
        f"Python {platform.python_version()}, {', '.join(versions)}. Seed {seed}, scale {scale:g}.\n"
    )


def number(value: float, spec: str, unit: str = "") -> str:
    """NaN, which a failed contender leaves, shows as a dash."""
    return "–" if math.isnan(value) else f"{value:{spec}}{unit}"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return number(seconds * 1e6, ".0f", " µs")
    if seconds < 0.1:
        return number(seconds * 1e3, ".1f", " ms")
    return number(seconds, ".2f", " s")


def size(byte_count: float) -> str:
    return number(byte_count / 2**20, ",.0f", " MiB")


def ratio(value: float) -> str:
    return number(value, ".2f", "×")


def comparison(times: dict[str, float]) -> Cells:
    """The cells of a race between "padcli" and "Peer"."""
    cells = {name: duration(times[name]) for name in ("padcli", "Peer")}
    return cells | {"Speed-up": ratio(times["Peer"] / times["padcli"])}
