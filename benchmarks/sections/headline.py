"""The main workloads, on the disk and on tmpfs."""

import statistics
from collections import defaultdict
from dataclasses import replace

from benchmarks.bench import Bench, floor_command
from benchmarks.digests import digest_output
from benchmarks.inputs import FEATURES, FLAT_TOKENS, MELS, SMALL_FILES, TOKENS, Dataset
from benchmarks.tables import Cells, Table, comparison, duration, ratio, size
from benchmarks.timing import Process

SIX = {
    "HDF5 vlen": Dataset("hdf5_vlen", TOKENS, 2_000_000),
    "Small .npy files": SMALL_FILES,
    "HDF5 groups": replace(SMALL_FILES, layout="hdf5_groups", count=20_000),
    "Flat .npy": FLAT_TOKENS,
    "Flat Zarr": replace(FLAT_TOKENS, layout="zarr_flat"),
    "(80, T) mel files": Dataset("npy_files", MELS, 3_000),
}
LARGE = Dataset("npy_files", FEATURES, 21_000, ("slices", "memmap"))
DISK_REPEATS, TMPFS_REPEATS = 5, 3


def row(bench: Bench, dataset: Dataset, speed_ups: dict[str, list[float]]) -> Cells:
    dataset = bench.scaled(dataset)
    on_disk = {"padcli": bench.padcli_pad(dataset, bench.out, digest_output)}
    on_tmpfs = {"padcli": bench.padcli_pad(dataset, bench.tmpfs_out, digest_output)}
    if bench.options.baseline:
        for contenders in on_disk, on_tmpfs:
            contenders["Baseline"] = replace(contenders["padcli"], checkout=bench.options.baseline)
    copy = floor_command("copy", bench.source(dataset), bench.out, dataset.padded_bytes)
    disk = bench.race_scripts(on_disk | {"Copy": Process(copy, bench.out)}, dataset, bench.out, DISK_REPEATS)
    tmpfs = bench.race_scripts(on_tmpfs, dataset, bench.tmpfs_out, TMPFS_REPEATS)

    speed_ups["Speed-up"].append(disk["Peer"] / disk["padcli"])
    speed_ups["Speed-up on tmpfs"].append(tmpfs["Peer"] / tmpfs["padcli"])
    cells = {"Sequences": f"{dataset.count:,}", "Output": size(dataset.padded_bytes)} | comparison(disk)
    cells["Plain copy"] = duration(disk["Copy"])
    cells["padcli on tmpfs"] = duration(tmpfs["padcli"])
    cells["Speed-up on tmpfs"] = ratio(tmpfs["Peer"] / tmpfs["padcli"])
    if bench.options.baseline:
        cells |= {"Baseline": duration(disk["Baseline"]), "Baseline on tmpfs": duration(tmpfs["Baseline"])}
    return cells


def tables(bench: Bench):
    table = Table(
        "The main workloads",
        f"To `.npy`. Medians of {bench.repeats(DISK_REPEATS)} on the disk, and of {bench.repeats(TMPFS_REPEATS)} on "
        "tmpfs. The plain copy only reads the input's bytes and writes as many as the output has.",
    )
    speed_ups = defaultdict(list)
    for name, dataset in SIX.items():
        bench.row(table, name, row, dataset, speed_ups)
    if len(table.rows) == len(SIX) and not table.failures:
        means = {column: ratio(statistics.geometric_mean(values)) for column, values in speed_ups.items()}
        table.rows.append({"Workload": "**Geometric mean of these six**"} | means)
    bench.row(table, "(T, 80) feature files", row, LARGE, speed_ups)
    yield table
