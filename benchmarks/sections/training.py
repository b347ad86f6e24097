"""What a training run adds to padding: a budget of frames, statistics, mixtures and packed epochs."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import xxhash

from benchmarks import peers
from benchmarks.bench import Bench, padcli_command, peer_command
from benchmarks.digests import digest_arrays
from benchmarks.inputs import DOCUMENTS, FEATURES, FLAT, MELS, Dataset, offsets_of
from benchmarks.tables import Cells, Table, comparison, duration, number, ratio
from benchmarks.timing import ROOT, Call, Process, padcli_of

REPEATS = 5
UTTERANCES, BUDGET = 100_000, 40_000
FLOATS = {
    "(T, 80) feature files": Dataset("npy_files", FEATURES, 4_000),
    "(80, T) mel files": Dataset("npy_files", MELS, 4_000),
}
# The sizes have no common factor, since turns that repeat are quicker to work out.
PARTS = [Dataset("npy_flat", DOCUMENTS, count) for count in (150_000, 50_021)]
PACKED, PACKED_WIDTH, GRAIN_BINS = Dataset("npy_flat", DOCUMENTS, 96_000), 2048, 128


@dataclass
class UnorderedCall(Call):
    """A call that is free to order or to arrange its arrays. `summary` gives what must be equal all the same."""

    summary: Callable[[Iterable], np.ndarray] | None = None

    def _measure(self, check: bool) -> tuple[float, str | None]:
        digest = digest_arrays([self.summary(self.function())]) if check else None
        return super()._measure(check=False)[0], digest


def sorted_digests(arrays: Iterable) -> np.ndarray:
    return np.sort(np.fromiter(map(xxhash.xxh3_64_intdigest, arrays), np.uint64))


def token_counts(arrays: Iterable) -> np.ndarray:
    return sum(np.bincount(array.ravel(), minlength=2**16) for array in arrays)[1:]  # 0 is padding


def budget_row(bench: Bench, axes: dict, order: str) -> Cells:
    """The padding is counted in the batches themselves, which must hold each utterance once."""
    rng, source = bench.rng("utterances"), bench.new_folder()
    frames = rng.lognormal(np.log(700), 0.6, bench.count(UTTERANCES)).clip(100, 3500).astype(int)
    lengths = {"frames": frames, "text": np.ceil(frames * rng.normal(0.15, 0.02, len(frames))).astype(int)}
    fields = {}
    for name, own in lengths.items():
        (source / name).mkdir()
        np.save(source / name / "values.npy", np.ones(own.sum(), np.int8))
        np.save(source / name / "offsets.npy", offsets_of(own))
        fields[name] = {key: f"{name}/{array}" for key, array in FLAT.items()} | {"dims": [name]}
    policy = {"fields": fields, "axes": axes, "batch": {"max_elements": BUDGET, "order": order}}
    if order != "shuffle":
        policy["batch"]["by"] = "frames"
    with padcli_of(ROOT) as padcli:
        batches = list(padcli.batches(source, policy))
    cells = {"Batches": f"{len(batches):,}"}
    for name, own in lengths.items():
        if sum(int(batch[name].sum()) for batch in batches) != own.sum():
            bench.problems.append(f"the batches do not hold all of {name}")
        share = 1 - own.sum() / sum(batch[name].size for batch in batches)
        cells[f"Padding of {name}"] = number(100 * share, ".2f", " %")
    if max(batch["frames"].size for batch in batches) > BUDGET:
        bench.problems.append("a batch is over the budget")
    return cells


def stats_process(bench: Bench, dataset: Dataset) -> Process:
    policy = bench.new_folder() / "policy.yaml"
    policy.write_text(json.dumps(dataset.policy()))
    return Process(padcli_command("stats", bench.source(dataset), "-c", policy))


def stats_row(bench: Bench, dataset: Dataset) -> Cells:
    dataset = bench.scaled(dataset)
    ours = stats_process(bench, dataset)
    peer = Process(peer_command("stats", source=bench.source(dataset), axis=dataset.content.ragged_dims[0]))
    times = bench.race({"padcli": ours, "Peer": peer}, REPEATS)
    found = json.loads(ours.stdout)["data"]
    for key, expected in json.loads(peer.stdout).items():
        if not np.allclose(found[key], expected, rtol=1e-9, atol=1e-12):
            bench.problems.append(f"the results differ in {key}")
    return comparison(times)


def normalize_row(bench: Bench, dataset: Dataset, settings: dict) -> Cells:
    dataset, file = bench.scaled(dataset), bench.new_folder() / "stats.json"
    stats = stats_process(bench, dataset)
    stats.run()
    file.write_text(stats.stdout)
    entry, axis = json.loads(stats.stdout)["data"], dataset.content.ragged_dims[0]
    mean, std = (np.expand_dims(entry[key], axis) for key in ("mean", "std"))

    def check(out) -> None:
        for row, path in zip(peers.map_npy(out / "data.npy"), sorted(bench.source(dataset).iterdir()), strict=True):
            values = np.load(path)
            real, padding = np.split(row, [values.shape[axis]], axis)
            if padding.any() or np.abs(real - (values - mean) / std).max() > 1e-5:
                raise ValueError(f"the row of {path.name} differs from NumPy's")

    scaled = bench.padcli_pad(dataset, bench.tmpfs_out, check, normalize=str(file.resolve()), **settings)
    return overhead(bench.race({"With": scaled, "Without": bench.padcli_pad(dataset, bench.tmpfs_out)}, REPEATS))


def overhead(times: dict[str, float]) -> Cells:
    return {name: duration(time) for name, time in times.items()} | {"Cost": ratio(times["With"] / times["Without"])}


def mix_row(bench: Bench, batch: dict) -> Cells:
    with padcli_of(ROOT) as padcli:
        parts = [padcli.batches(bench.source(part), part.policy(batch=batch)) for part in map(bench.scaled, PARTS)]

    def call(items: Callable) -> Call:
        return UnorderedCall(lambda: (item["data"] for item in items()), summary=sorted_digests)

    mixed = call(lambda: padcli.mix(parts, epoch=1))
    apart = call(lambda: chain.from_iterable(part.with_epoch(1) for part in parts))
    return overhead(bench.race({"With": mixed, "Without": apart}, 3 * REPEATS))


class Memmapped:
    """A flat dataset as a source for Grain."""

    def __init__(self, source):
        self.values, self.offsets = peers.map_npy(source / "values.npy"), np.load(source / "offsets.npy").tolist()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> dict:
        return {"data": self.values[self.offsets[number] : self.offsets[number + 1]]}


def packed_row(bench: Bench) -> Cells:
    import grain

    dataset = bench.scaled(PACKED)
    source = bench.source(dataset)
    policy = dataset.policy(length=PACKED_WIDTH, pack=True, positions=True, batch={"size": 32})
    with padcli_of(ROOT) as padcli:
        batches = padcli.batches

    def ours():
        return (batch["data"] for batch in batches(source, policy, epoch=1))

    def peer():
        in_memory = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)  # its threads only slow a memmap down
        sequences = grain.MapDataset.source(Memmapped(source)).shuffle(1).to_iter_dataset(in_memory)
        rows = grain.experimental.FirstFitPackIterDataset(
            sequences, length_struct={"data": PACKED_WIDTH}, num_packing_bins=GRAIN_BINS
        )
        return (batch["data"] for batch in rows.batch(32))

    call = UnorderedCall(ours, summary=token_counts)
    cells = comparison(bench.race({"padcli": call, "Peer": replace(call, function=peer)}, 3))
    with padcli_of(ROOT):
        return cells | {"padcli's rows": f"{sum(map(len, ours())):,}", "Peer's rows": f"{sum(map(len, peer())):,}"}


def tables(bench: Bench):
    table = Table(
        "A budget of frames",
        f"{bench.count(UTTERANCES):,} utterances in batches of at most {BUDGET:,} frames. Their lengths are "
        "log-normal, from 100 to 3,500 frames with a median of 700, and a transcript has about 0.15 tokens a frame.",
    )
    by_batch, buckets = {"length": "batch"}, {"frames": {"buckets": 8}}
    for name, arguments in {
        "`length: batch`, `order: ascending`": ({"frames": by_batch, "text": by_batch}, "ascending"),
        "`length: batch`, `order: shuffle`": ({"frames": by_batch, "text": by_batch}, "shuffle"),
        "`buckets: 8`, and `length: bucket` for text": (buckets | {"text": {"length": "bucket"}}, "shuffle"),
        "`buckets: 8` alone": (buckets, "shuffle"),
    }.items():
        bench.row(table, name, budget_row, *arguments)
    yield table

    table = Table(
        "Statistics",
        f"`padcli stats` of {bench.count(4_000):,} float32 files; medians of {bench.repeats(REPEATS)}. The peer is a "
        "NumPy loop that keeps float64 sums, sums of squares and extremes, and does not look for NaN.",
    )
    for name, dataset in FLOATS.items():
        bench.row(table, name, stats_row, dataset)
    yield table

    table = Table(
        "The cost of normalising and mixing",
        f"`normalize` pads the same files to tmpfs; medians of {bench.repeats(REPEATS)}. `mix` plans and reads an "
        f"epoch of two streamed parts with {sum(bench.count(part.count) for part in PARTS):,} token sequences in all, "
        f"against one part after the other; medians of {bench.repeats(3 * REPEATS)}, in one process.",
    )
    for name, dataset in FLOATS.items():
        bench.row(table, f"`normalize` of {name}", normalize_row, dataset, {})
    features = FLOATS["(T, 80) feature files"]
    bench.row(table, "`normalize` and `fill_nan` of the feature files", normalize_row, features, {"fill_nan": 0})
    bench.row(table, "`mix` of batches of 32", mix_row, {"size": 32, "order": "shuffle"})
    bench.row(table, "`mix` of rows", mix_row, {"order": "shuffle"})
    yield table

    table = Table(
        "A packed epoch",
        f"{bench.count(PACKED.count):,} shuffled token sequences from a flat .npy, in batches of 32 rows of "
        f"{PACKED_WIDTH:,} with segments and positions. padcli's time includes its scan and its plan. Grain has "
        f"{GRAIN_BINS} bins. Medians of {bench.repeats(3)}, in one process.",
    )
    bench.row(table, "`batches` with `pack: true`, against Grain's first fit", packed_row)
    yield table
