"""The other commands, and start-up."""

import sys

from benchmarks.bench import PADCLI, Bench, peer_script, script
from benchmarks.datasets import DOCUMENTS, HEADLINE, Dataset
from benchmarks.tables import Table, cost, durations, speed_up
from benchmarks.timing import Process

FLAT, FILES = HEADLINE["flat .npy"], HEADLINE["small .npy files"]


def compare(bench: Bench, padcli: Process, peer: Process, least: float | None = 1) -> dict[str, str]:
    times = bench.race({"padcli": padcli, "Peer": peer}, bench.repeats(3))
    return durations(times) | speed_up(times["padcli"], times["Peer"], least)


def inspect_row(bench: Bench, dataset: Dataset) -> dict[str, str]:
    (source,) = bench.sources(bench.scaled(dataset))
    peer = peer_script("inspect", layout=dataset.layout, source=source)
    return compare(bench, Process([PADCLI, "inspect", source]), Process(peer))


def unpad_row(bench: Bench) -> dict[str, str]:
    out = bench.tmpfs / "out"
    with bench.padded(bench.scaled(FLAT)) as job:
        padcli = Process([PADCLI, "unpad", job.out, "-o", out], out, compared=True)
        return compare(bench, padcli, Process(peer_script("unpad", source=job.out, out=out), out, compared=True))


def verify_row(bench: Bench) -> dict[str, str]:
    with bench.padded(bench.scaled(FLAT)) as job:
        return compare(bench, Process([PADCLI, "verify", job.out]), Process(script("floor", "checksum", job.out)))


def rerun_row(bench: Bench) -> dict[str, str]:
    dataset = bench.scaled(FILES)
    with bench.padded(dataset) as job:
        return compare(bench, Process(job.command), Process(script("floor", "stat", *bench.sources(dataset))), None)


def start_up(bench: Bench, padcli: Process, module: str, most: float) -> dict[str, str]:
    baseline = Process([sys.executable, "-c", f"import {module}"])
    times = bench.race({"padcli": padcli, "Import": baseline}, bench.repeats(10))
    return durations(times) | cost(times["padcli"] / times["Import"], most)


def small_job_row(bench: Bench, with_policy: bool) -> dict[str, str]:
    dataset, out = Dataset("npy_files", DOCUMENTS, 100), bench.tmpfs / "out"
    inferred = Process([PADCLI, "pad", *bench.sources(dataset), "-o", out], out)
    return start_up(bench, bench.padcli_pad(dataset, out) if with_policy else inferred, "numpy", 2)


def tables(bench: Bench):
    table = Table(
        "Commands",
        f"Whole processes on the headline inputs, best of {bench.repeats(3)}. The peers print percentiles "
        "and a histogram; unpad through a mask; hash every file with XXH3; and list and stat the sources.",
    )
    bench.row(table, "inspect small .npy files", inspect_row, FILES)
    bench.row(table, "inspect HDF5 vlen", inspect_row, HEADLINE["HDF5 vlen"])
    bench.row(table, "unpad", unpad_row)
    bench.row(table, "verify", verify_row)
    bench.row(table, "up-to-date rerun on small .npy files", rerun_row)
    yield table

    table = Table("Start-up", f"Against a process that only imports one library, best of {bench.repeats(10)}.")
    bench.row(table, "`--help` against `import click`", start_up, Process([PADCLI, "--help"]), "click", 1.5)
    bench.row(table, "100 files against `import numpy`", small_job_row, False)
    bench.row(table, "100 files with a policy against `import numpy`", small_job_row, True)
    yield table
