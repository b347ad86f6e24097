"""A long table of events in no order: grouped by patient, sorted by time, and cut to the last of each."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import floor
from benchmarks.bench import Bench, peer_command
from benchmarks.dataframes import FIELDS
from benchmarks.digests import digest_arrays
from benchmarks.tables import Cells, Table, duration, number, ratio, size
from benchmarks.timing import Process

SHARD_EVENTS, EVENTS_A_PATIENT, WIDTH, REPEATS = 2_000_000, 40, 64, 3
POLICY = {"fields": {name: {} for name in FIELDS}, "group_by": "patient_id", "across_shards": True}
POLICY |= {"sort_by": "time", "length": WIDTH, "truncate": "keep_end"}


def save_events(bench: Bench, shards: int) -> tuple[Path, int]:
    """No two events have one time, as the peers' sorts are not stable."""
    rng, folder, rows = bench.rng(("events", shards)), bench.new_folder(), bench.count(SHARD_EVENTS)
    ids = rng.choice(10**9, shards * rows // EVENTS_A_PATIENT, replace=False)
    for shard in range(shards):
        micros = 1_600_000_000_000_000 + (rng.permutation(rows) * shards + shard) * 999_983
        columns = {
            "patient_id": ids[(rng.beta(1.5, 1.5, rows) * len(ids)).astype(int)],
            "time": micros.astype("M8[us]"),
        }
        columns |= {"code": rng.integers(1, 5000, rows, np.int32), "value": rng.standard_normal(rows, np.float32)}
        pq.write_table(pa.table(columns), folder / f"events-{shard}.parquet")
    floor.read_all(folder)
    return folder, shards * rows


def digest(out: Path) -> str:
    return digest_arrays(
        np.load(out / f"{name}{part}.npy", mmap_mode="r") for name in FIELDS for part in ("", ".lengths")
    )


def events_row(bench: Bench, shards: int, peers: list[str], repeats: int) -> Cells:
    source, events = save_events(bench, shards)
    contenders = {"padcli": Process(bench.pad_command(source, POLICY, bench.out), bench.out, digest)}
    for peer in peers:
        command = peer_command(peer, "dataframes", source=source, out=bench.out, width=WIDTH)
        contenders[peer] = Process(command, bench.out, digest)
    times, (_, peak) = bench.race(contenders, repeats), contenders["padcli"].time_and_memory()
    cells = {"Events": f"{events:,}", "padcli": duration(times["padcli"])}
    cells |= {"Memory": f"{size(peak)}, {number(peak / events, '.0f', ' B')} an event"}
    return cells | {peer: f"{duration(times[peer])}, {ratio(times[peer] / times['padcli'])}" for peer in peers}


def tables(bench: Bench):
    table = Table(
        "Long tables",
        f"Shuffled events in Parquet shards, about {EVENTS_A_PATIENT} a patient, of which the last {WIDTH} by time are "
        f"kept. The first row has medians of {bench.repeats(REPEATS)}. Each peer has its time and padcli's speed-up. "
        "polars sorts once and uses every core, and pandas loops over the groups.",
    )
    bench.row(table, "6 shards", events_row, 6, ["polars", "pandas"], REPEATS)
    bench.row(table, "60 shards", events_row, 60, ["polars"], 1)
    yield table
