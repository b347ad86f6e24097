"""Columns stacked as channels, and point clouds thinned to one size."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import floor
from benchmarks.bench import Bench, peer_command
from benchmarks.digests import digest_output
from benchmarks.tables import Cells, Table, comparison, size
from benchmarks.timing import Process

CHANNELS = [f"sensor_{number}" for number in range(40)]
WIDTH, POINTS, REPEATS = 100, 1024, 3


def race(bench: Bench, source: Path, policy: dict, peer: list, digest=digest_output) -> Cells:
    os.sync()
    floor.read_all(source)
    job = Process(bench.pad_command(source, policy, bench.out), bench.out, digest)
    times = bench.race({"padcli": job, "Peer": Process(peer, bench.out, digest)}, REPEATS)
    return comparison(times) | {"Memory": size(job.time_and_memory()[1])}


def channels_race(bench: Bench, job: str, source: Path, field: dict) -> Cells:
    policy = {"fields": {"data": {"channels": CHANNELS, "dims": ["time", "_"]} | field}, "length": WIDTH}
    policy |= {"sort_by": "time"} if "group_by" in field else {}
    peer = peer_command(job, "field_loops", source=source, out=bench.out, names=CHANNELS, width=WIDTH)
    return race(bench, source, policy, peer)


def parquet_row(bench: Bench, recordings: int) -> Cells:
    rng, file = bench.rng("channels"), bench.new_folder() / "sensors.parquet"
    lengths = rng.integers(20, WIDTH + 1, bench.count(recordings))
    keys = {"id": np.arange(len(lengths)).repeat(lengths), "time": np.concatenate(list(map(np.arange, lengths)))}
    pq.write_table(pa.table(keys | {name: rng.standard_normal(lengths.sum(), np.float32) for name in CHANNELS}), file)
    return channels_race(bench, "parquet", file, {"group_by": "id"})


def csv_row(bench: Bench, recordings: int) -> Cells:
    rng, folder = bench.rng("channels"), bench.new_folder()
    for number, rows in enumerate(rng.integers(20, WIDTH + 1, bench.count(recordings))):
        columns = dict(zip(CHANNELS, rng.normal(0, 50, (len(CHANNELS), rows)).round(3)))
        pyarrow.csv.write_csv(pa.table({"time": np.arange(rows)} | columns), folder / f"rec_{number:05}.csv")
    return channels_race(bench, "csv", folder, {"from": "{id}.csv", "dtype": "float32"})


def clouds_row(bench: Bench, clouds: int, points: int) -> Cells:
    """The two draw other points, so their results are not compared."""
    rng, folder = bench.rng("clouds"), bench.new_folder()
    largest = rng.standard_normal((2 * points, 3), np.float32)
    for number, kept in enumerate(rng.integers(points // 2, 3 * points // 2, bench.count(clouds))):
        np.save(folder / f"cloud_{number:05}.npy", largest[:kept])
    field = {"from": "{id}.npy", "dims": ["points", "_"]}
    policy = {"fields": {"data": field}, "length": POINTS, "truncate": "random_subset"}
    return race(
        bench, folder, policy, peer_command("points", "field_loops", source=folder, out=bench.out, width=POINTS), None
    )


def tables(bench: Bench):
    table = Table(
        "Channels and point clouds",
        f"Recordings have 20 to {WIDTH} rows, and their peers use pandas. Of each cloud, `random_subset` and a NumPy "
        f"loop keep {POINTS:,} points. Medians of {bench.repeats(REPEATS)}.",
    )
    bench.row(table, f"{len(CHANNELS)} channels of 20,000 recordings in one Parquet file", parquet_row, 20_000)
    bench.row(table, f"{len(CHANNELS)} channels from 2,000 CSV files", csv_row, 2000)
    for clouds, points in (10_000, 10_000), (1000, 100_000), (100, 1_000_000):
        bench.row(table, f"{clouds:,} clouds of about {points:,} points", clouds_row, clouds, points)
    yield table
