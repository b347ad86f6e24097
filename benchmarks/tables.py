"""Markdown tables, and the header that says where they were measured."""

import math
import os
import platform
import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

LIBRARIES = ["padcli", "numpy", "h5py", "zarr", "numcodecs", "pyarrow", "torch", "keras"]
CORES = len(os.sched_getaffinity(0))


@dataclass
class Table:
    title: str
    caption: str
    rows: list[dict[str, str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        columns.sort(key=lambda column: {"Goal": 1, "Result": 2}.get(column, 0))
        lines = [columns, ["---"] * len(columns)]
        lines += [[row.get(column, "") for column in columns] for row in self.rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        failures = [f"- Failed: {' '.join(failure.split())}" for failure in self.failures]
        return "\n\n".join(filter(None, [f"## {self.title}", self.caption, grid, "\n".join(failures)])) + "\n"


def header(seed: int, scale: float) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"{found.name} {found.version}" for name in LIBRARIES for found in installed(name)]
    return (
        "# Benchmarks\n\n"
        f"- {model[1] if model else platform.machine()}, {CORES} cores, Linux {platform.release()}\n"
        f"- Python {platform.python_version()}, {', '.join(versions)}\n"
        f"- Seed {seed}, scale {scale:g}{'' if scale == 1 else ' (the goals are meant for scale 1)'}\n"
    )


def installed(name: str) -> list[metadata.Distribution]:
    return list(metadata.distributions(name=name))[:1]


def number(value: float, spec: str, unit: str) -> str:
    return "–" if math.isnan(value) else f"{value:{spec}}{unit}"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return number(seconds * 1e6, ".0f", " µs")
    return number(seconds * 1e3, ".1f", " ms") if seconds < 0.1 else number(seconds, ".2f", " s")


def durations(times: dict[str, float]) -> dict[str, str]:
    return {name: duration(seconds) for name, seconds in times.items()}


def size(byte_count: float) -> str:
    return number(byte_count / 2**20, ",.0f" if byte_count >= 10 * 2**20 else ".1f", " MiB")


def ratio(value: float) -> str:
    return number(value, ".2f", "×")


def goal(text: str, met: bool) -> dict[str, str]:
    return {"Goal": text, "Result": "met" if met else "**missed**"}


def speed_up(padcli: float, peer: float, least: float | None) -> dict[str, str]:
    cells = {"Speed-up": ratio(peer / padcli)}
    return cells | goal(f"≥ {least:g}×", peer / padcli >= least) if least else cells


def cost(value: float, most: float | None) -> dict[str, str]:
    cells = {"Ratio": ratio(value)}
    return cells | goal(f"≤ {most:g}×", value <= most) if most else cells
