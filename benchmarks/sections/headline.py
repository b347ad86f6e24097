"""The six main workloads, against every peer and the floor."""

import math
from pathlib import Path

from benchmarks.bench import Bench, memory_allowed, script
from benchmarks.datasets import HEADLINE, Dataset
from benchmarks.tables import Table, durations, goal, ratio, size
from benchmarks.timing import Process

SPEED_UPS = {"HDF5 vlen": 4, "small .npy files": 4, "HDF5 groups": 3}  # the rest are bound by copying
PEERS = {"NumPy slices": "slices", "NumPy mask": "mask", "pyarrow": "pyarrow"}


def contenders(bench: Bench, dataset: Dataset, out: Path) -> dict[str, Process]:
    flat = len(dataset.content.dims) == 1
    peers = {name: bench.peer_pad(dataset, out, fill) for name, fill in PEERS.items() if flat or fill == "slices"}
    floor = Process(script("floor", "copy", *bench.sources(dataset), out, dataset.padded_bytes), out)
    return {"padcli": bench.padcli_pad(dataset, out, compared=True), **peers, "Floor": floor}


def time_row(bench: Bench, name: str, folder: Path, repeats: int, speed_ups: list[float]) -> dict[str, str]:
    dataset = bench.scaled(HEADLINE[name])
    times = bench.race(contenders(bench, dataset, folder / "out"), repeats, warm=True)
    speed_up = min(times[peer] for peer in PEERS if peer in times) / times["padcli"]
    over_floor = times["padcli"] / times["Floor"]
    speed_ups.append(speed_up)
    cells = {"Sequences": f"{dataset.count:,}", "Output": size(dataset.padded_bytes)} | durations(times)
    cells |= {"Speed-up": ratio(speed_up), "Over floor": ratio(over_floor)}
    if folder == bench.disk:
        return cells
    if name in SPEED_UPS:
        return cells | goal(f"≥ {SPEED_UPS[name]}×", speed_up >= SPEED_UPS[name])
    return cells | goal("≥ 2×, or ≤ 1.25× the floor", speed_up >= 2 or over_floor <= 1.25)


def memory_row(bench: Bench, name: str) -> dict[str, str]:
    dataset = bench.scaled(HEADLINE[name])
    processes = contenders(bench, dataset, bench.tmpfs / "out")
    peaks = {label: bench.peak_memory(process) for label, process in processes.items()}
    allowed = memory_allowed(dataset.count, named=dataset.layout in ("npy_files", "hdf5_groups"))
    cells = {label: size(peak) for label, peak in peaks.items()}
    return cells | goal(f"≤ {size(allowed)}", peaks["padcli"] <= allowed)


def tables(bench: Bench):
    for place, folder, repeats in (
        ("tmpfs", bench.tmpfs, bench.repeats(5)),
        ("disk", bench.disk, bench.repeats(2)),
    ):
        table = Table(
            f"Headline on {place}",
            f"Whole processes with .npy output and fsync, best of {repeats}. The NumPy scripts fill blocks "
            "by slice assignment or through a boolean mask, and pyarrow by `list_slice`; the speed-up is "
            "over the fastest of them. The floor only reads the input's bytes and writes as many as the "
            "output has.",
        )
        speed_ups = []
        for name in HEADLINE:
            bench.row(table, name, time_row, name, folder, repeats, speed_ups)
        if len(speed_ups) == len(HEADLINE) and not table.failures:
            mean = math.prod(speed_ups) ** (1 / len(speed_ups))
            verdict = goal("≥ 3×", mean >= 3) if place == "tmpfs" else {}
            table.rows.append({"Workload": "Geometric mean", "Speed-up": ratio(mean)} | verdict)
        yield table

    table = Table("Headline memory", "Peak anonymous memory of the process tree, sampled in an untimed run.")
    for name in HEADLINE:
        bench.row(table, name, memory_row, name)
    yield table
