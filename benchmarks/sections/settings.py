"""What each setting costs over plain right padding."""

from dataclasses import replace

from benchmarks.bench import Bench
from benchmarks.datasets import ALIGNMENTS, TOKENS, Dataset
from benchmarks.tables import Table, cost, durations, size

PLAIN = Dataset("npy_flat", TOKENS, 1_000_000)
# Cuts and two axes need other inputs. They give as much output as PLAIN, so that start-up weighs the same.
TOO_LONG = replace(PLAIN, content=replace(TOKENS, width=2 * TOKENS.width))
TWO_AXES = Dataset("npy_shapes", ALIGNMENTS, PLAIN.count * TOKENS.width // ALIGNMENTS.width**2)
CUT = {"length": TOKENS.width}
PADDINGS = {
    "mask": (PLAIN, {"mask": True}),
    "positions": (PLAIN, {"positions": True}),
    "left": (PLAIN, {"pad_side": "left"}),
    "random cut": (TOO_LONG, CUT | {"truncate": "random"}),
    "protected ends": (TOO_LONG, CUT | {"truncate": "keep_center", "protect_start": 1, "protect_end": 1}),
    "two ragged axes": (TWO_AXES, {}),
    "edge": (PLAIN, {"pad_mode": "edge"}),
    "wrap": (PLAIN, {"pad_mode": "wrap"}),
    "reflect": (PLAIN, {"pad_mode": "reflect"}),
    "dtype int64 (widened)": (PLAIN, {"dtype": "int64"}),
    "dtype uint32 (checked)": (PLAIN, {"dtype": "uint32"}),
}

SHARDED = replace(PLAIN, shards=8)
SHUFFLE = {"batch": {"order": "shuffle"}}
ARRANGEMENTS = {
    "buckets": (SHARDED, {"buckets": 8}),
    "shuffle": (SHARDED, SHUFFLE),
    "pack": (SHARDED, {"pack": True}),
    "shuffle from compressed Zarr": (replace(SHARDED, layout="zarr_flat"), SHUFFLE),
}


def row(bench: Bench, dataset: Dataset, settings: dict, repeats: int, per_byte: bool) -> dict[str, str]:
    out = bench.tmpfs / "out"
    plain = bench.padcli_pad(bench.scaled(PLAIN if per_byte else dataset), out)
    varied = bench.padcli_pad(bench.scaled(dataset), out, **settings)
    times = bench.race({"Plain": plain, "With setting": varied}, repeats)
    relative = times["With setting"] / times["Plain"]
    if per_byte:
        relative *= plain.written_bytes / varied.written_bytes
    written = {"Plain output": size(plain.written_bytes), "Output": size(varied.written_bytes)}
    return durations(times) | written | cost(relative, 2)


def tables(bench: Bench):
    repeats = bench.repeats(3)
    for title, meaning, cases, per_byte in (
        ("Padding settings", "time for each byte written, over plain right padding", PADDINGS, True),
        ("Buckets, order and packing", "time over plain padding of the same 8 shards", ARRANGEMENTS, False),
    ):
        table = Table(title, f"Whole processes with output on tmpfs, best of {repeats}. The ratio is {meaning}.")
        for name, (dataset, settings) in cases.items():
            bench.row(table, name, row, dataset, settings, repeats, per_byte)
        yield table
