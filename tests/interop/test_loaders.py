"""Batches in a DataLoader, and the loops that docs/training.md shows."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from ruamel.yaml import YAML
from torch.utils.data import DataLoader

import padcli
from tests.interop.support import ROOT, TOKENS, example, run_example
from tests.support.datasets import CONTAINERS, offsets_of

POLICY = {"fields": {"input_ids": {"offsets": "by"}}, "batch": {"size": 2, "order": "shuffle"}}
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")


def save(name="data", shift=0):
    """Compressed, so that it is decoded into scratch files."""
    return CONTAINERS["hdf5-gzip"](name, {"input_ids": np.concatenate(TOKENS) + shift, "by": offsets_of(TOKENS)})


def as_lists(batches):
    return [{name: array.tolist() for name, array in batch.items()} for batch in batches]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_the_batches_in_order_and_leave_the_scratch_alone(context, stored):
    padcli.pad(save(), "out", POLICY | {"output": {"format": "hdf5", "compression": "gzip"}})
    batches = padcli.open("out", epoch=1) if stored else padcli.batches(save(), POLICY, epoch=1, scratch="scratch")
    expected = as_lists(batches)
    assert as_lists(DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context=context)) == expected
    assert as_lists(batches) == expected
    del batches
    assert stored or not os.listdir("scratch")


@pytest.mark.parametrize("settings", [{}, {"pack": True, "length": 16}], ids=str)
def test_rows_stack_under_the_default_collate_function(settings):
    rows = padcli.batches(save(), POLICY | {"batch": {}} | settings)
    stacked = torch.cat([batch["input_ids"] for batch in DataLoader(rows, batch_size=3)])
    assert stacked.tolist() == [row["input_ids"].tolist() for row in rows]


def run_loop(checkpoint, rank, world_size):
    """The sequences of each step in two epochs, and the checkpoint after it."""
    seen, saved = [], []
    arguments = {"sources": "data.h5", "policy": POLICY, "rank": rank, "world_size": world_size, "epochs": 2}
    run_example("save_checkpoint", **arguments, checkpoint=checkpoint, train=seen.append, save_checkpoint=saved.append)
    return [batch["_index"].tolist() for batch in seen], saved


def test_the_resuming_loop():
    os.rename(save("saved"), "data.h5")
    whole, checkpoints = run_loop((0, []), 1, 2)
    assert len(whole) == 6
    for done in (2, 3, 4):
        assert run_loop(checkpoints[done - 1], 1, 2)[0] == whole[done:]


def test_the_resuming_loop_on_other_ranks():
    os.rename(save("saved"), "data.h5")
    checkpoint, seen = (1, []), []
    for world_size in (2, 1, 2):  # each run ends after one step
        runs = [run_loop(checkpoint, rank, world_size) for rank in range(world_size)]
        seen += [number for steps, _ in runs for number in steps[0]]
        checkpoint = runs[0][1][0]
    assert sorted(seen) == list(range(len(TOKENS)))


def evaluate_on_rank(rank, source, rendezvous):
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=2)
    arguments = {"sources": source, "policy": POLICY, "rank": rank, "world_size": 2}
    names = run_example("all_reduce(totals)", **arguments, count_correct=lambda batch: int((batch["_index"] < 3).sum()))
    torch.distributed.destroy_process_group()
    assert names["totals"].tolist() == [3, len(TOKENS)]


def test_the_evaluating_loop_counts_each_row_once(tmp_path):
    torch.multiprocessing.spawn(evaluate_on_rank, (save(), (tmp_path / "rendezvous").as_uri()), nprocs=2)


def test_the_mixing_loop():
    arguments, seen = {"web": save(), "books": save("books", 100), "policy": POLICY, "steps": 10, "world_size": 2}, []
    for rank in (0, 1):
        run_example("padcli.mix", **arguments, rank=rank, train=seen.append)
    assert [bool(batch["input_ids"].max() > 100) for batch in seen] == [bool(batch["_source"][0]) for batch in seen]
    for source, passes in enumerate([3, 1]):
        numbers = torch.cat([batch["_index"][batch["_source"] == source] for batch in seen])
        assert numbers.bincount().tolist() == [passes] * len(TOKENS)


def test_the_guide_s_loop_learns():
    runpy.run_path(str(ROOT / "docs/sample_data.py"))["write_all"](Path("sample"))
    policy = YAML(typ="safe").load(ROOT / "configs/chat.yaml") | {"pack": True, "batch": {"size": 16}}
    padcli.pad("sample/chats", "out/packed", policy)
    exec(example("guide.md", "GPT2Config"), names := {})
    assert names["loss"] < np.log(64) - 0.1  # that of guessing among the vocabulary
