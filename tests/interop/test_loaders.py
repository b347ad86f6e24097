"""Batches in a DataLoader, and the loops that docs/training.md shows."""

import os

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import padcli
from tests.interop.support import TOKENS, run_example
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


def test_the_resuming_loop():
    arguments, whole, resumed = {"sources": save(), "policy": POLICY, "rank": 1, "world_size": 2, "epochs": 3}, [], []
    run_example("steps_done", **arguments, first_epoch=0, steps_done=0, train=whole.append)
    run_example("steps_done", **arguments, first_epoch=1, steps_done=2, train=resumed.append)
    assert len(whole) == 9
    assert as_lists(resumed) == as_lists(whole[5:])


def evaluate_on_rank(rank, source, rendezvous):
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=2)
    arguments = {"sources": source, "policy": POLICY, "rank": rank, "world_size": 2}
    names = run_example("all_reduce(totals)", **arguments, count_correct=lambda batch: int((batch["_index"] < 3).sum()))
    torch.distributed.destroy_process_group()
    assert names["totals"].tolist() == [3, len(TOKENS)]


def test_the_evaluating_loop_counts_each_row_once(tmp_path):
    torch.multiprocessing.spawn(evaluate_on_rank, (save(), (tmp_path / "rendezvous").as_uri()), nprocs=2)


def test_the_mixing_recipe():
    web, books = padcli.batches(save(), POLICY)[:2], padcli.batches(save("books", 100), POLICY)
    loader = run_example("WeightedRandomSampler", web=web, books=books, epoch=0, steps=400)["loader"]
    assert np.mean([batch["input_ids"].max() < 100 for batch in loader]) == pytest.approx(0.75, abs=0.06)
