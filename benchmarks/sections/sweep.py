"""Every layout, in many small files and in one large one, and in awkward shapes, through four jobs."""

import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import floor
from benchmarks.bench import Bench, padcli_command, peer_command
from benchmarks.sections.recordings import digest
from benchmarks.sweep_inputs import Case
from benchmarks.tables import Cells, Table, duration, ratio
from benchmarks.timing import Process

JOBS = ("pad", "inspect", "stats", "batches")
EPOCH = "import json, sys, padcli\nfor batch in padcli.batches(sys.argv[1], json.loads(sys.argv[2])): pass"
CASES = {
    ".npy, 40,000 tiny files": Case("npy each", 40_000, 8),
    ".npy, 200 very long files": Case("npy each", 200, 500_000),
    ".npy, flat, very short": Case("npy flat", 5_000_000, 4),
    ".npy, flat, 50 fields": Case("npy flat", 50_000, 32, fields=50),
    ".npy, flat, 3,000 shards": Case("npy flat", 300_000, 64, files=3000),
    ".npy of objects": Case("npy objects", 500_000, 16),
    ".npy of objects, 3,000 shards": Case("npy objects", 300_000, 64, files=3000),
    ".npz for each sequence, 8 fields": Case("npz each", 4000, 64, fields=8),
    ".npz, flat": Case("npz flat", 300_000, 128),
    ".npz, flat, 2,000 shards": Case("npz flat", 200_000, 64, files=2000),
    "HDF5 for each sequence, 4 fields": Case("hdf5 each", 3000, 64, fields=4),
    "HDF5 groups, 30 fields": Case("hdf5 groups", 600, 64, fields=30),
    "HDF5, flat, gzip": Case("hdf5 flat", 300_000, 128, options={"compression": "gzip"}),
    "HDF5, flat, 2,000 shards": Case("hdf5 flat", 200_000, 64, files=2000),
    "HDF5 vlen, very long": Case("hdf5 vlen", 400, 200_000),
    "HDF5 vlen, 2,000 shards": Case("hdf5 vlen", 200_000, 64, files=2000),
    "Zarr groups, 4 fields": Case("zarr groups", 300, 64, fields=4),
    "Zarr, flat, tiny chunks": Case("zarr flat", 30_000, 64, options={"chunk": 256}),
    "Zarr, flat, 300 shards": Case("zarr flat", 100_000, 64, files=300),
    "Raw, 3,000 shards": Case("raw", 300_000, 64, files=3000),
    "Parquet for each sequence, 20 fields": Case("parquet each", 2000, 64, fields=20),
    "Parquet lists, very short": Case("parquet lists", 5_000_000, 4),
    "Parquet lists, very long": Case("parquet lists", 400, 200_000),
    "Parquet lists, 100 fields": Case("parquet lists", 20_000, 32, fields=100),
    "Parquet lists, row groups of 10": Case("parquet lists", 100_000, 64, fields=3, options={"rows": 10}),
    "Parquet lists, 2,000 shards": Case("parquet lists", 200_000, 64, fields=2, files=2000),
    "Parquet, long, text ids": Case("parquet long", 300_000, 20, fields=2, options={"text_ids": True}),
    "Parquet, long, 200 fields": Case("parquet long", 5000, 40, fields=200),
    "Parquet, long, 1,000 shards": Case("parquet long", 50_000, 40, fields=3, files=1000),
    "Arrow lists, batches of 10": Case("arrow lists", 300_000, 64, fields=3, options={"rows": 10}),
    "Arrow lists, 3,000 shards": Case("arrow lists", 300_000, 64, fields=2, files=3000),
    "JSON for each sequence, 4 fields": Case("json each", 10_000, 64, fields=4),
    "JSON of one record for each sequence, 4 lists": Case("json record each", 10_000, 64, fields=4),
    "JSON Lines, very short": Case("jsonl lists", 1_000_000, 4, fields=2),
    "JSON Lines, very long": Case("jsonl lists", 200, 100_000),
    "JSON Lines, 50 fields": Case("jsonl lists", 10_000, 32, fields=50),
    "JSON Lines, gzip": Case("jsonl lists", 100_000, 64, compressed=".gz"),
    "JSON Lines, 2,000 shards": Case("jsonl lists", 100_000, 64, fields=2, files=2000),
    "JSON Lines, long, text ids": Case("jsonl long", 100_000, 20, fields=2, options={"text_ids": True}),
    "CSV for each sequence, 6 fields": Case("csv each", 10_000, 100, fields=6),
    "CSV for each sequence, very long": Case("csv each", 40, 100_000, fields=3),
    "CSV, long, text ids": Case("csv long", 200_000, 20, fields=2, options={"text_ids": True}),
    "CSV, long, 200 fields": Case("csv long", 3000, 40, fields=200),
    "CSV, long, gzip": Case("csv long", 50_000, 40, fields=3, compressed=".gz"),
    "CSV, long, 1,000 shards": Case("csv long", 50_000, 40, fields=3, files=1000),
}


def contenders(bench: Bench, case: Case, source: Path, job: str) -> dict[str, Process]:
    pad, policy = bench.pad_command(source, case.policy(), bench.out), case.policy()
    commands = {
        "pad": pad,
        "batches": ["-c", EPOCH, source, json.dumps(policy | {"batch": {"size": 32, "order": "shuffle"}})],
    }
    arguments = {"layout": case.layout, "source": source, "names": case.names, "width": case.width, "out": bench.out}
    checked = (bench.out, partial(digest, case.names)) if job == "pad" else ()
    return {
        "padcli": Process(commands.get(job, padcli_command(job, source, "-c", pad[-1])), *checked),
        "Peer": Process(peer_command(job, "sweep_scripts", **arguments), *checked),
    }


def row(bench: Bench, case: Case) -> Cells:
    case, source = replace(case, sequences=bench.count(case.sequences)), bench.new_folder()
    case.save(source, bench.rng(case))
    os.sync()
    floor.read_all(source)
    times = {job: bench.race(contenders(bench, case, source, job), 1) for job in JOBS}
    return {
        f"`{job}`": f"{duration(own['padcli'])}, {ratio(own['Peer'] / own['padcli'])}" for job, own in times.items()
    }


def tables(bench: Bench):
    table = Table(
        "The sweep",
        "padcli's time and its speed-up over a script that loads everything into memory with the format's usual "
        f"library. `batches` is one shuffled epoch, with its start-up. Medians of {bench.repeats(1)}.",
    )
    for name, case in CASES.items():
        bench.row(table, name, row, case)
    yield table
