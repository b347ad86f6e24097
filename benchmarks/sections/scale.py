"""Time and memory at ten times the usual size."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.bench import PADCLI, Bench, memory_allowed
from benchmarks.datasets import HEADLINE, Dataset
from benchmarks.tables import Table, durations, goal, ratio, size
from benchmarks.timing import Process


def pad(bench: Bench, dataset: Dataset) -> Process:
    return bench.padcli_pad(dataset, bench.disk / "out")


def inspect(bench: Bench, dataset: Dataset) -> Process:
    return Process([PADCLI, "inspect", *bench.sources(dataset)])


def row(bench: Bench, job: Callable[[Bench, Dataset], Process], dataset: Dataset) -> dict[str, str]:
    usual = bench.scaled(dataset)
    tenfold = replace(usual, count=10 * usual.count)
    processes = {"Usual": job(bench, usual), "Tenfold": job(bench, tenfold)}
    times = bench.race(processes, bench.repeats(1))
    peaks = {name: bench.peak_memory(process) for name, process in processes.items()}
    growth = times["Tenfold"] / times["Usual"]
    allowed = memory_allowed(tenfold.count, named=dataset.layout == "npy_files")
    cells = {"Sequences": f"{usual.count:,} and {tenfold.count:,}"} | durations(times) | {"Ratio": ratio(growth)}
    cells |= {f"{name} memory": size(peak) for name, peak in peaks.items()}
    return cells | goal(f"≤ 12×, ≤ {size(allowed)}", growth <= 12 and peaks["Tenfold"] <= allowed)


def tables(bench: Bench):
    table = Table("Scale", f"Whole processes with output on disk (512 bytes a row), best of {bench.repeats(1)}.")
    bench.row(table, "pad flat .npy", row, pad, HEADLINE["flat .npy"])
    bench.row(table, "inspect small .npy files", row, inspect, HEADLINE["small .npy files"])
    yield table
