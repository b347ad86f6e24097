"""Labels made of three columns, with `shorten` and `where`."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import floor
from benchmarks.bench import Bench, peer_command
from benchmarks.digests import digest_output
from benchmarks.inputs import offsets_of
from benchmarks.tables import Cells, Table, duration, ratio, size
from benchmarks.timing import Process

REPEATS, BATCH_ROWS = 5, 1_000  # `datasets` writes record batches of this size
SHARES = {"system": 0.1, "prompt": 0.7, "answer": 0.7}  # of the width, at the longest
JOINED = {
    "fields": {"data": {"concatenate": list(SHARES), "where": "mask", "ignore": -100}},
    "shorten": {"prompt": "keep_end", "answer": "keep_start"},
}
PLAIN = {"fields": {"data": {"from": "whole"}}, "truncate": "keep_start"}


def as_lists(values: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(offsets_of(lengths), values)


def save_arrow(bench: Bench, columns: dict) -> Path:
    table, path = pa.table(columns), bench.new_folder() / "source.arrow"
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, BATCH_ROWS)
    floor.read_all(path)
    return path


def save_sources(bench: Bench, count: int, width: int) -> tuple[Path, Path]:
    """The items with a mask that keeps the answer, and one column of sequences as long as the items together."""
    rng = bench.rng(("concatenated", width))
    lengths = np.ceil(rng.beta(2, 3, (count, len(SHARES))) * list(SHARES.values()) * width).astype(np.int64)
    totals = lengths.sum(axis=1)

    def tokens(sizes: np.ndarray) -> pa.ListArray:
        return as_lists(rng.integers(1, 50_000, sizes.sum(), np.int32), sizes)

    columns = {name: tokens(sizes) for name, sizes in zip(SHARES, lengths.T)}
    columns["mask"] = as_lists(np.tile(np.int8([0, 0, 1]), count).repeat(lengths.ravel()), totals)
    return save_arrow(bench, columns), save_arrow(bench, {"whole": tokens(totals)})


def joined_row(bench: Bench, count: int, width: int) -> Cells:
    count, out = bench.count(count), bench.tmpfs_out
    items, whole = save_sources(bench, count, width)
    joined = Process(bench.pad_command(items, JOINED | {"length": width}, out), out, digest_output)
    plain = Process(bench.pad_command(whole, PLAIN | {"length": width}, out), out)
    peer = Process(peer_command("join", "hugging_face", source=items, out=out, width=width), out, digest_output)
    times = bench.race({"padcli": joined, "plain": plain}, REPEATS)
    peer_time = bench.race({"padcli": joined, "Peer": peer}, 1)["Peer"]
    for_each_byte = (times["padcli"] / joined.written_bytes) / (times["plain"] / plain.written_bytes)
    without_imports = json.loads(peer.stdout)["seconds"]
    return {
        "Sequences": f"{count:,}",
        "Output": size(joined.written_bytes),
        "padcli": duration(times["padcli"]),
        "Plain padding": duration(times["plain"]),
        "For each byte written": ratio(for_each_byte),
        "`datasets.map`": duration(peer_time),
        "Speed-up": ratio(peer_time / times["padcli"]),
        "Peer without its imports": duration(without_imports),
    }


def tables(bench: Bench):
    table = Table(
        "Fields made of several",
        "Labels are joined from three Arrow columns, with `shorten` on two of them and a mask in `where`. Together "
        "they average 60 % of the width. Plain padding reads one column of the same lengths. `datasets.map` does the "
        "same as padcli, on Python lists in two processes. All write to tmpfs. padcli has medians of "
        f"{bench.repeats(REPEATS)}, and the peer of {bench.repeats(1)}.",
    )
    bench.row(table, "Width 128", joined_row, 1_000_000, 128)
    bench.row(table, "Width 1,024", joined_row, 125_000, 1024)
    yield table
