"""What each setting costs over plain right padding."""

from dataclasses import replace

import numpy as np

from benchmarks.bench import Bench
from benchmarks.inputs import FLAT, TOKENS, Content, Dataset
from benchmarks.tables import Cells, Table, duration, ratio, size
from benchmarks.timing import Process

REPEATS = 3
PLAIN = Dataset("npy_flat", TOKENS, 1_000_000)
# Cuts, windows and two axes need other inputs. They give about as much output, so that start-up weighs the same.
TOO_LONG = replace(PLAIN, content=replace(TOKENS, width=2 * TOKENS.width))
EPISODES = Dataset("npy_flat", replace(TOKENS, width=2048), 80_000)
TWO_AXES = Dataset("npy_shapes", Content("float32", ("time", "text"), 64), 31_250)
CUT = {"length": TOKENS.width}
WINDOWS = CUT | {"truncate": "split", "overlap": 64}
SETTINGS = {
    "`mask` and `positions`": (PLAIN, {"mask": True, "positions": True}),
    "`pad_mode: reflect`": (PLAIN, {"pad_mode": "reflect"}),
    "`dtype: uint32`, which checks each value": (PLAIN, {"dtype": "uint32"}),
    "`skip_start` and `skip_end`": (PLAIN, {"field": {"skip_start": 1, "skip_end": 1}}),
    "Two ragged axes": (TWO_AXES, {}),
    "`truncate: random` with protected ends": (TOO_LONG, CUT | {"truncate": "random", "protect_end": 1}),
    "`max_length`": (TOO_LONG, {"length": "longest", "max_length": TOKENS.width, "truncate": "keep_start"}),
    "`ignore` and `if_no_target`": (TOO_LONG, CUT | {"truncate": "keep_start", "ignore": 1, "if_no_target": "drop"}),
    "`split` with `pad_before` and `pad_after`": (
        EPISODES,
        WINDOWS | {"pad_before": 32, "pad_after": 32, "pad_mode": "edge"},
    ),
    "`split` with `last: drop`": (EPISODES, WINDOWS | {"batch": {"size": 32, "last": "drop"}}),
    "`order: shuffle`": (PLAIN, {"batch": {"order": "shuffle"}}),
    "`buckets: 8`": (PLAIN, {"buckets": 8}),
    "`pack: true`": (PLAIN, {"pack": True}),
    "`pack: concat`": (PLAIN, {"pack": "concat"}),
    "`pack: concat` with `order: source`": (PLAIN, {"pack": "concat", "batch": {"order": "source"}}),
    "`pack: concat` with `segments: false`": (PLAIN, {"pack": "concat", "segments": False}),
}


def against_plain(bench: Bench, varied: Process) -> Cells:
    plain = bench.padcli_pad(bench.scaled(PLAIN), bench.tmpfs_out)
    times = bench.race({"Plain": plain, "Setting": varied}, REPEATS)
    relative = times["Setting"] / times["Plain"]
    return {
        "Time": duration(times["Setting"]),
        "Output": size(varied.written_bytes),
        "Over plain": ratio(relative),
        "For each byte written": ratio(relative * plain.written_bytes / varied.written_bytes),
    }


def setting_row(bench: Bench, dataset: Dataset, settings: dict) -> Cells:
    return against_plain(bench, bench.padcli_pad(bench.scaled(dataset), bench.tmpfs_out, **settings))


def categories_row(bench: Bench) -> Cells:
    vocabulary = bench.new_folder() / "vocabulary.txt"
    vocabulary.write_text("\n".join(map(str, range(50_000, 0, -1))))
    return setting_row(
        bench, PLAIN, {"field": {"categories": str(vocabulary.resolve()), "pad_value": -1, "dtype": "int32"}}
    )


def follows_row(bench: Bench) -> Cells:
    """Random crops of a field and of one with three times its rate."""
    leader, source = bench.source(bench.scaled(replace(TOO_LONG, count=250_000))), bench.new_folder()
    for name, times in ("frames", 1), ("samples", 3):
        (source / name).mkdir()
        np.save(source / name / "values.npy", np.load(leader / "values.npy").repeat(times))
        np.save(source / name / "offsets.npy", np.load(leader / "offsets.npy") * times)
    fields = {
        name: {key: f"{name}/{array}" for key, array in FLAT.items()} | {"dims": [name]}
        for name in ("frames", "samples")
    }
    axes = {"frames": CUT | {"truncate": "random"}, "samples": {"follows": "frames", "times": 3}}
    command = bench.pad_command(source, {"fields": fields, "axes": axes}, bench.tmpfs_out)
    return against_plain(bench, Process(command, bench.tmpfs_out))


def tables(bench: Bench):
    table = Table(
        "The cost of settings",
        f"Against padding {bench.count(PLAIN.count):,} token sequences on the right, to {TOKENS.width}. On tmpfs, "
        f"where the disk hides nothing; medians of {bench.repeats(REPEATS)}.",
    )
    for name, (dataset, settings) in SETTINGS.items():
        bench.row(table, name, setting_row, dataset, settings)
    bench.row(table, "`categories` from a file of 50,000 integers", categories_row)
    bench.row(table, "`follows` with `truncate: random`", follows_row)
    yield table
