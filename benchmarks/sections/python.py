"""The Python entry points, timed in this process."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.inputs import DOCUMENTS, FEATURES, FLAT_TOKENS, TOKENS, Content, Dataset, Sample
from benchmarks.tables import Cells, Table, comparison, duration
from benchmarks.timing import ROOT, Call, padcli_of

REPEATS = 3
BATCH = {"size": 32, "order": "shuffle"}
TOKEN_ROWS = Dataset("npy_flat", DOCUMENTS, 96_000)
FEATURE_ROWS = Dataset("npy_flat", FEATURES, 3_200)


def compare(bench: Bench, ours: Callable, peer: Callable | None = None, repeats: int = REPEATS) -> Cells:
    """`ours` takes the package, and gives the function to time."""
    contenders = {"Peer": Call(peer)} if peer else {}
    for name, checkout in {"padcli": ROOT, "Baseline": bench.options.baseline}.items():
        if checkout:
            with padcli_of(checkout) as padcli:
                contenders[name] = Call(ours(padcli), checkout)
    times = bench.race(contenders, repeats)
    cells = comparison(times) if peer else {"padcli": duration(times["padcli"])}
    return cells | ({"Baseline": duration(times["Baseline"])} if "Baseline" in times else {})


class Epoch:
    """One shuffled epoch of a flat dataset, in each way to get it. The peers are handed padcli's order."""

    def __init__(self, bench: Bench, dataset: Dataset, padcli):
        dataset = bench.scaled(dataset)
        source = bench.source(dataset)
        self.batches = padcli.batches(source, dataset.policy(batch=BATCH))
        self.order = [batch["_index"].tolist() for batch in self.batches.with_epoch(1)]
        self.values, self.offsets = peers.map_npy(source / "values.npy"), np.load(source / "offsets.npy").tolist()
        self.row_shape = dataset.content.padded_shape

    def padcli(self):
        return (batch["data"] for batch in self.batches.with_epoch(1))

    def slice_loop(self):
        values, offsets = self.values, self.offsets
        for numbers in self.order:
            block = np.zeros((len(numbers), *self.row_shape), values.dtype)
            for row, number in enumerate(numbers):
                start, end = offsets[number], offsets[number + 1]
                block[row, : end - start] = values[start:end]
            yield block

    def padcli_loader(self):
        from torch.utils.data import DataLoader

        return (batch["data"] for batch in DataLoader(self.batches.with_epoch(1), batch_size=None))

    def __getitem__(self, number: int):
        """As a torch dataset over the memmap."""
        return self.values[self.offsets[number] : self.offsets[number + 1]].copy()

    def memmap_loader(self):
        return self.collating_loader(self, lambda array: array)

    def hugging_face_loader(self):
        from datasets import Dataset

        dataset = Dataset(
            pa.table({"values": pa.ListArray.from_arrays(self.offsets, self.values)}), fingerprint="bench"
        )
        return self.collating_loader(dataset.with_format("numpy", dtype=self.values.dtype), lambda row: row["values"])

    def collating_loader(self, dataset, array_of):
        import torch

        def collate(rows):
            tensors = [torch.from_numpy(array_of(row)) for row in rows]
            padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
            return torch.nn.functional.pad(padded, (0, self.row_shape[0] - padded.shape[1]))

        return torch.utils.data.DataLoader(dataset, batch_sampler=self.order, collate_fn=collate)


def epoch_row(bench: Bench, dataset: Dataset, ours, peer) -> Cells:
    with padcli_of(ROOT) as padcli:
        epoch = Epoch(bench, dataset, padcli)
    return compare(bench, lambda padcli: partial(ours, Epoch(bench, dataset, padcli)), partial(peer, epoch))


def open_row(bench: Bench) -> Cells:
    out = bench.padded(bench.scaled(TOKEN_ROWS), batch=BATCH).out
    names = ("data", "data.lengths", "_index")

    def from_padcli(padcli):
        return (batch[name] for batch in padcli.open(out, filler=True) for name in names)

    def from_memmaps():
        arrays = {name: peers.map_npy(out / f"{name}.npy") for name in names}
        for _, number in np.load(out / "_batches.npy").tolist():
            yield from {name: array[number].copy() for name, array in arrays.items()}.values()

    return compare(bench, lambda padcli: partial(from_padcli, padcli), from_memmaps)


def with_epoch_row(bench: Bench) -> Cells:
    dataset = bench.scaled(FLAT_TOKENS)

    def first_batch(padcli):
        batches = padcli.batches(bench.source(dataset), dataset.policy(batch=BATCH))
        epochs = itertools.count()  # always a new one, so that nothing kept from the last call can answer
        return lambda: [batches.with_epoch(next(epochs))[0]["data"]]

    return compare(bench, first_batch)


def pad_by_loop(sequences: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    lengths = peers.lengths_of(sequences)
    padded = np.zeros((len(sequences), lengths.max(), *sequences[0].shape[1:]), sequences[0].dtype)
    peers.assign_slices(padded, sequences, [0])
    return padded, lengths


def pad_sequences_row(bench: Bench, content: Content, count: int) -> Cells:
    sequences = Sample(content, bench.count(count), bench.rng(content)).sequences()
    return compare(bench, lambda padcli: partial(padcli.pad_sequences, sequences), partial(pad_by_loop, sequences))


def lists_row(bench: Bench, content: Content, count: int) -> Cells:
    lists = [array.tolist() for array in Sample(content, bench.count(count), bench.rng(content)).sequences()]

    def by_loop():
        padded = np.zeros((len(lists), max(map(len, lists)), *content.dims[1:]), np.asarray(lists[0]).dtype)
        for row, own in zip(padded, lists):
            row[: len(own)] = own
        return padded, peers.lengths_of(lists)

    return compare(bench, lambda padcli: partial(padcli.pad_sequences, lists), by_loop)


def tables(bench: Bench):
    table = Table(
        "Python",
        f"Medians of {bench.repeats(REPEATS)}, in one process. The first five rows time an epoch of shuffled batches "
        f"of 32, over {bench.count(TOKEN_ROWS.count):,} token sequences at width 512 or "
        f"{bench.count(FEATURE_ROWS.count):,} of (T, 80) features. The peers' DataLoaders collate with `pad_sequence`.",
    )
    for name, arguments in {
        "`batches` of tokens, against a slice loop over a memmap": (TOKEN_ROWS, Epoch.padcli, Epoch.slice_loop),
        "`batches` of features, against the same": (FEATURE_ROWS, Epoch.padcli, Epoch.slice_loop),
        "`batches` in a DataLoader, against a memmap dataset": (TOKEN_ROWS, Epoch.padcli_loader, Epoch.memmap_loader),
        "The same, against a Hugging Face dataset": (TOKEN_ROWS, Epoch.padcli_loader, Epoch.hugging_face_loader),
    }.items():
        bench.row(table, name, epoch_row, *arguments)
    bench.row(table, "`open`, against copying each batch out of a memmap", open_row)
    bench.row(table, "`with_epoch` on 2 million sequences, and its first batch", with_epoch_row)
    short = replace(TOKENS, width=100)
    bench.row(table, "`pad_sequences` of 32 token sequences, against a slice loop", pad_sequences_row, short, 32)
    bench.row(table, "`pad_sequences` of 100,000", pad_sequences_row, short, 100_000)
    bench.row(table, "`pad_sequences` of 512 of (T, 80) features", pad_sequences_row, FEATURES, 512)
    bench.row(table, "`pad_sequences` of 1,000,000 very short", pad_sequences_row, replace(TOKENS, width=4), 1_000_000)
    bench.row(table, "`pad_sequences` of 64 very long", pad_sequences_row, replace(TOKENS, width=1_000_000), 64)
    bench.row(table, "`pad_sequences` of 20,000 lists of integers", lists_row, short, 20_000)
    bench.row(table, "`pad_sequences` of 20,000 lists of floats", lists_row, replace(short, dtype="float64"), 20_000)
    bench.row(table, "`pad_sequences` of 5,000 lists of lists", lists_row, Content("float64", ("time", 8), 50), 5000)
    yield table
