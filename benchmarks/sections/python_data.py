"""Small batches and `padcli.save`, against torch's, Hugging Face's and NumPy's own functions, in this process."""

import itertools
import os
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.bench import Bench
from benchmarks.inputs import DOCUMENTS, FEATURES, TOKENS, Content, Sample
from benchmarks.sections.limits import memory_cells
from benchmarks.sections.python import compare
from benchmarks.tables import Cells, Table
from benchmarks.timing import Process

REPEATS = 9
SHORT = replace(TOKENS, dtype="int64", width=100)
KEYS = ("input_ids", "attention_mask", "labels")
LARGE_SAVE = """
import sys, numpy as np, padcli
frames = np.ones((2000, 80), np.float32)
padcli.save(({"mel": frames[: 500 + n % 1001], "label": n} for n in range(int(sys.argv[2]))), sys.argv[1])
"""


def sequences_of(bench: Bench, content: Content, count: int) -> list[np.ndarray]:
    return [one.copy() for one in Sample(content, count, bench.rng((content, count))).sequences()]


def pad_sequences_row(bench: Bench, content: Content, count: int) -> Cells:
    import torch

    arrays = sequences_of(bench, content, count)
    tensors = list(map(torch.from_numpy, arrays))

    def timed(sequences: list, peer) -> Cells:
        return compare(bench, lambda padcli: lambda: padcli.pad_sequences(sequences)[:1], peer, REPEATS)

    def with_torch():
        return [torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)]

    of_arrays, of_tensors = timed(arrays, with_torch), timed(tensors, with_torch)
    return {
        "Arrays": f"{of_arrays['padcli']}, {of_arrays['Speed-up']}",
        "Tensors": f"{of_tensors['padcli']}, {of_tensors['Speed-up']}",
        "Peer": of_tensors["Peer"],
    }


def collate_row(bench: Bench, peer: str, count: int) -> Cells:
    """The examples have Python's lists, as a Dataset gives them."""
    lists = [one.tolist() for one in sequences_of(bench, DOCUMENTS, count)]
    examples = [{"input_ids": ids, "labels": [-100] * (len(ids) // 4) + ids[len(ids) // 4 :]} for ids in lists]
    if peer == "trl":
        from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

        collator = DataCollatorForLanguageModeling(pad_token_id=0)
    else:
        import tokenizers
        import transformers

        backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0}, "pad"))
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="pad")
        collator = transformers.DataCollatorForSeq2Seq(tokenizer)
        examples = [one | {"attention_mask": [1] * len(one["input_ids"])} for one in examples]

    def arrays(collate):
        return list(map(collate(examples).get, KEYS))

    ours = lambda padcli: partial(arrays, partial(padcli.collate, pad_value=0))  # noqa: E731
    return compare(bench, ours, partial(arrays, collator), REPEATS)


def save_row(bench: Bench, content: Content, count: int, peer: str) -> Cells:
    import datasets

    datasets.disable_progress_bars()
    arrays = sequences_of(bench, content, bench.count(count))
    data = [{"x": one.tolist() if one.ndim == 1 and peer != "npy" else one} for one in arrays]
    kind = datasets.Array2D((None, 80), "float32") if content is FEATURES else datasets.List(datasets.Value("int64"))
    features, numbers = datasets.Features({"x": kind}), itertools.count()
    if peer == "dataset":
        data = datasets.Dataset.from_list(data, features).shuffle(seed=0)

    def with_peer(folder):
        if peer == "npy":
            folder.mkdir()
            for number, array in enumerate(arrays):
                np.save(f"{folder}/{number}.npy", array)
        else:
            (data if peer == "dataset" else datasets.Dataset.from_list(data, features)).save_to_disk(folder)
        os.sync()

    def in_new_folder(save):
        save(bench.row_folder / str(next(numbers)))
        return ()

    ours = lambda padcli: partial(in_new_folder, partial(padcli.save, data))  # noqa: E731
    return compare(bench, ours, partial(in_new_folder, with_peer))


def large_save_row(bench: Bench) -> Cells:
    count = bench.count(31_250)
    return memory_cells(Process(["-c", LARGE_SAVE, bench.out, count], bench.out), count)


def tables(bench: Bench):
    table = Table(
        "One small batch",
        f"`pad_sequences` against torch's `pad_sequence` of tensors. Medians of {bench.repeats(REPEATS)}.",
    )
    for count in (8, 32, 256):
        bench.row(table, f"{count} token sequences", pad_sequences_row, SHORT, count)
    bench.row(table, "16 of (T, 80) features", pad_sequences_row, replace(FEATURES, width=400), 16)
    yield table

    table = Table("`collate`", f"Lists of about 200 tokens, with labels. Medians of {bench.repeats(REPEATS)}.")
    for peer, name in {"trl": "TRL's collator", "seq2seq": "`DataCollatorForSeq2Seq`"}.items():
        for count in (8, 32):
            bench.row(table, f"{count} examples, against {name}", collate_row, peer, count)
    yield table

    table = Table("`save`", "All wait until the data is on the disk. Medians of 3, in one process.")
    peers = {
        "examples": "as examples, against `Dataset.from_list` and `save_to_disk`",
        "dataset": "as a shuffled Dataset, against `save_to_disk`",
        "npy": "as arrays, against `np.save` for each",
    }
    for what, content, count in [("200,000 token sequences", TOKENS, 200_000), ("2,000 of (T, 80)", FEATURES, 2_000)]:
        for peer, how in peers.items():
            bench.row(table, f"{what} {how}", save_row, content, count, peer)
    yield table

    table = Table("A large `save`", "One run, beside the memory that [promise 7](promises.md) allows.")
    bench.row(table, "A generator of 10 GB", large_save_row)
    yield table
