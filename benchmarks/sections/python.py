"""The Python entry points, timed in this process."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.datasets import FEATURES, HEADLINE, MELS, SQUARES, TOKENS, WAVEFORMS, Content, Sample
from benchmarks.tables import Table, durations, goal, ratio, speed_up
from benchmarks.timing import Call

SHORT = replace(TOKENS, width=100)  # about 40 elements on average
BATCHES = {
    "32 token sequences": (SHORT, 32),
    "1,000 token sequences": (SHORT, 1_000),
    "100,000 token sequences": (SHORT, 100_000),
    "(T, 80) features": (FEATURES, 512),
    "(80, T) mels": (MELS, 512),
    "waveforms": (WAVEFORMS, 256),
    "square matrices": (SQUARES, 2_048),
}


def padcli():
    """Imported on use, so that a broken padcli fails its rows and not the whole run."""
    return importlib.import_module("padcli")


def pad_by_loop(sequences: list[np.ndarray], ragged: list[int]) -> tuple[np.ndarray, np.ndarray]:
    lengths = peers.lengths_of(sequences, ragged[0])
    shape = [lengths.max() if axis in ragged else size for axis, size in enumerate(sequences[0].shape)]
    padded = np.zeros((len(sequences), *shape), sequences[0].dtype)
    peers.assign_slices(padded, sequences, ragged)
    return padded, lengths


def to_packed_by_mask(padded: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    order = np.argsort(-lengths, kind="stable")
    mask = np.arange(lengths.max())[:, None] < lengths[order]
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return padded[order].T[mask], mask.sum(axis=1), order, inverse


def from_packed_by_mask(data: np.ndarray, batch_sizes: np.ndarray, inverse: np.ndarray) -> tuple[np.ndarray, ...]:
    mask = peers.data_mask(batch_sizes, len(inverse))
    padded = np.zeros(mask.shape, data.dtype)
    padded[mask] = data
    return padded.T[inverse], mask.sum(axis=0)[inverse]


def frameworks(sequences: list[np.ndarray]) -> dict[str, Call]:
    """Those installed. torch is given tensors, so that converting to them is not timed."""
    calls = {}
    if importlib.util.find_spec("torch"):
        import torch

        os.environ.setdefault("KERAS_BACKEND", "torch")
        tensors = [torch.from_numpy(sequence) for sequence in sequences]
        calls["torch"] = Call(lambda: [torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).numpy()])
    if importlib.util.find_spec("keras"):
        import keras

        dtype = sequences[0].dtype.name
        calls["Keras"] = Call(lambda: [keras.utils.pad_sequences(sequences, dtype=dtype, padding="post")])
    return calls


def pad_sequences_row(bench: Bench, content: Content, count: int) -> dict[str, str]:
    if content != SHORT:  # the token rows' goals depend on their counts
        count = bench.count(count)
    sequences = Sample(content, count, bench.rng(content)).sequences()
    ragged = content.ragged_dims
    where = {"axis": ragged[0]} if len(ragged) == 1 else {"dims": content.dim_names}
    others = frameworks(sequences) if ragged == [0] else {}
    contenders = {
        "padcli": Call(lambda: padcli().pad_sequences(sequences, **where)[:1]),
        "Slice loop": Call(lambda: pad_by_loop(sequences, ragged)[:1]),
    }
    times = bench.race(contenders | others, bench.repeats(5))
    ours, loop = times["padcli"], times["Slice loop"]
    cells = durations(times) | {"Speed-up over loop": ratio(loop / ours)}
    if count == 32:
        return cells | goal("≤ 150 µs over the loop", ours - loop <= 150e-6)
    if count == 100_000:
        met = loop >= 1.5 * ours and all(times[name] >= 2 * ours for name in others)
        return cells | goal("≥ 1.5× the loop, 2× the others", met)
    return cells | goal("≥ 1× the loop", loop >= ours)


def compare(bench: Bench, ours: Call, plain: Call) -> dict[str, str]:
    times = bench.race({"padcli": ours, "NumPy": plain}, bench.repeats(3))
    return durations(times) | speed_up(times["padcli"], times["NumPy"], 1)


def unpad_by_loop(padded: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return [row[:length] for row, length in zip(padded, lengths.tolist())]


def conversion_row(bench: Bench, name: str, plain: Callable) -> dict[str, str]:
    arguments = pad_by_loop(Sample(SHORT, bench.count(100_000), bench.rng(SHORT)).sequences(), [0])
    if name == "from_packed":
        data, batch_sizes, _, inverse = to_packed_by_mask(*arguments)
        arguments = data, batch_sizes, inverse
    return compare(bench, Call(lambda: getattr(padcli(), name)(*arguments)), Call(lambda: plain(*arguments)))


def pad_row(bench: Bench) -> dict[str, str]:
    dataset, out = bench.scaled(HEADLINE["flat .npy"]), bench.tmpfs / "out"
    sources, arguments = bench.sources(dataset), bench.peer_arguments(dataset, out, "mask")
    ours = Call(lambda: padcli().pad(sources, out, dataset.policy()), out)
    return compare(bench, ours, Call(lambda: peers.pad(**arguments), out))


def open_row(bench: Bench) -> dict[str, str]:
    names = ("data", "data.lengths", "_index")

    def read_epoch(batches) -> list[np.ndarray]:  # looks at every value, as a mapped batch is not yet read
        return [np.array([[batch[name].max() for name in names] for batch in batches])]

    def open_with_padcli():
        batches = padcli().open(job.out)
        return (batches[number] for number in range(len(batches)))

    def open_with_numpy():
        arrays = {name: peers.map_npy(job.out / f"{name}.npy") for name in names}
        return ({name: arrays[name][number] for name in names} for number in range(len(arrays["data"])))

    with bench.padded(bench.scaled(HEADLINE["flat .npy"]), batch={"size": 256}) as job:
        ours, plain = (
            Call(lambda: read_epoch(open_with_padcli())),
            Call(lambda: read_epoch(open_with_numpy())),
        )
        return compare(bench, ours, plain)


def tables(bench: Bench):
    table = Table("pad_sequences", f"Time for one call, best of {bench.repeats(5)}. Token sequences average 40.")
    for name, (content, count) in BATCHES.items():
        bench.row(table, name, pad_sequences_row, content, count)
    yield table

    table = Table(
        "Other Python functions",
        f"Best of {bench.repeats(3)}. The conversions take 100,000 token sequences; `pad` and `open` take "
        "the flat .npy workload, and `open` reads one epoch of it in batches of 256.",
    )
    conversions = {
        "unpad_sequences": unpad_by_loop,
        "to_packed": to_packed_by_mask,
        "from_packed": from_packed_by_mask,
    }
    for name, plain in conversions.items():
        bench.row(table, name, conversion_row, name, plain)
    bench.row(table, "padcli.pad", pad_row)
    bench.row(table, "padcli.open", open_row)
    yield table
