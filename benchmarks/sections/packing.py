"""The planner alone: packing real length histograms, and choosing buckets."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.bench import PADCLI, Bench, memory_allowed
from benchmarks.datasets import FLAT, save_lengths_only
from benchmarks.tables import Table, duration, goal, number, size
from benchmarks.timing import Process


class Histogram(NamedTuple):
    path: Path
    width: int
    max_per_row: int | None = None


def histogram(argument: str) -> Histogram:
    path, *limits = argument.split(":")
    return Histogram(Path(path), *map(int, limits))


def best_fit_rows(counts: dict[int, int], width: int, max_per_row: int) -> int:
    """The rows that best-fit decreasing takes, placing equal sequences in equal rows in bulk."""
    open_rows: Counter[tuple[int, int]] = Counter()  # by free elements and free slots
    total = 0
    for length, left in sorted(counts.items(), reverse=True):
        while left and length:
            tightest = min((state for state in open_rows if state[0] >= length), default=None)
            space, slots = tightest or (width, max_per_row)
            each = min(space // length, slots, left)
            rows = left // each
            if tightest:
                rows = min(rows, open_rows[tightest])
                open_rows -= {tightest: rows}
            else:
                total += rows
            if slots > each:
                open_rows[space - each * length, slots - each] += rows
            left -= rows * each
    return total


def plan(bench: Bench, lengths: np.ndarray, **axis: object) -> tuple[dict, float, float]:
    """The manifest, time and peak memory of a dry run over sequences of these lengths."""
    source = bench.new_folder()
    save_lengths_only(source, bench.rng("order").permutation(lengths))
    policy = bench.policy_file({"fields": {"data": FLAT | {"dims": ["time"]}}, "axes": {"time": axis}})
    process = Process([PADCLI, "pad", source, "-o", bench.disk / "out", "-c", policy, "--dry-run", "--json"])
    seconds = bench.race({"padcli": process}, bench.repeats(2))["padcli"]
    return json.loads(process.stdout or "{}"), seconds, bench.peak_memory(process)


def packing_row(bench: Bench, path: Path, width: int, max_per_row: int | None) -> dict[str, str]:
    values, counts = np.loadtxt(path, np.int64, delimiter=",", skiprows=1, ndmin=2, unpack=True)
    if values.max() > width:
        raise ValueError(f"{path.name} has a length of {values.max()}, more than the width")
    counts = np.ceil(counts * bench.options.scale).astype(np.int64)
    lengths = np.repeat(values, counts)
    pack = {"max_per_row": max_per_row} if max_per_row else True
    manifest, seconds, peak = plan(bench, lengths, length=width, pack=pack)
    rows, slots = manifest.get("rows", math.nan), max_per_row or len(lengths)
    best_fit = best_fit_rows(dict(zip(values.tolist(), counts.tolist())), width, slots)
    allowed = memory_allowed(len(lengths))
    cells = {
        "Sequences": f"{len(lengths):,}",
        "Rows": number(rows, ",", ""),
        "Full": number(100 * lengths.sum() / (rows * width), ".3f", " %"),
        "Best-fit decreasing": f"{best_fit:,}",
        "Lower bound": f"{max(math.ceil(lengths.sum() / width), math.ceil(len(lengths) / slots)):,}",
        "Time": duration(seconds),
        "Memory": size(peak),
    }
    met = rows <= best_fit and seconds < 10 and peak <= allowed
    return cells | goal(f"≤ best fit, < 10 s, ≤ {size(allowed)}", met)


def buckets_row(bench: Bench) -> dict[str, str]:
    count = bench.count(200_000)
    lengths = 1 + bench.rng("buckets").choice(count * 5 // 4, count, replace=False)
    _, seconds, peak = plan(bench, lengths, buckets=30)
    return {"Distinct lengths": f"{count:,}", "Time": duration(seconds), "Memory": size(peak)} | goal(
        "< 3 s", seconds < 3
    )


def tables(bench: Bench):
    method = f"`pad --dry-run` as a whole process, best of {bench.repeats(2)}."
    table = Table("Packing", f"{method} The lower bound counts only elements and sequences.")
    for path, width, max_per_row in bench.options.histogram:
        name = f"{path.stem} into {width}" + (f", at most {max_per_row} a row" if max_per_row else "")
        bench.row(table, name, packing_row, path, width, max_per_row)
    yield table

    table = Table("Choosing buckets", method)
    bench.row(table, "30 buckets", buckets_row)
    yield table
