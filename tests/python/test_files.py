"""`padcli.pad` and `padcli.open`. The property tests open every mix of settings."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.padding.cases import sequences
from tests.padding.checks import check_output, saved
from tests.python.support import numbers
from tests.support import cli
from tests.support.reference import Reference

DATA = {"x": sequences([(n % 5 + 1,) for n in range(11)])}
FORMATS = ["npy", "hdf5", "zarr"]


def pad(**settings):
    return padcli.pad(["data"], "out", saved(DATA, {"fields": {"x": {"dims": ["t"]}}} | settings), workers=1)


def test_pad_takes_a_dict_or_a_path_and_returns_the_manifest():
    policy = saved(DATA, {"fields": {"x": {"dims": ["t"]}}, "buckets": 2})
    Path("p.yaml").write_text(json.dumps(policy))
    assert padcli.pad(["data"], "out", policy) == cli.manifest()
    assert padcli.pad(Path("data"), Path("other"), Path("p.yaml")) == cli.manifest("other")
    check_output(Reference(DATA, policy), "other")


def test_pad_takes_numpy_values():
    manifest = pad(length=np.int64(6), dtype=np.float16, pad_value=np.nan)
    assert manifest["parts"][0]["arrays"]["x"] == {"shape": [11, 6], "dtype": "float16"}


def test_pad_raises_and_prints_nothing(capfd):
    with pytest.raises(padcli.DataError, match="longer than 2"):
        pad(length=2)
    with pytest.raises(padcli.PolicyError, match="Did you mean 'length'"):
        pad(lenght=2)
    assert capfd.readouterr() == ("", "")


def test_filler_is_left_out_unless_asked_for():
    pad(batch={"size": 4}, pad_value=-1)
    assert numbers(padcli.open("out")) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]
    last = padcli.open("out", filler=True)[-1]
    assert (last["_index"][-1], last["x.lengths"][-1], last["x"][-1].tolist()) == (-1, 0, [-1] * 5)
    with pytest.raises(IndexError):
        padcli.open("out")[3]


def test_an_epoch_reshuffles_the_batches():
    pad(batch={"size": 1})
    plain, first, again, second = (numbers(padcli.open("out", epoch=epoch)) for epoch in (None, 0, 0, 1))
    assert plain != first == again != second
    assert sorted(first) == sorted(second) == plain


@pytest.mark.parametrize(("world_size", "epoch"), [(2, None), (4, 3), (30, None)])
def test_every_rank_gets_equally_many(world_size, epoch):
    pad()
    order = numbers(padcli.open("out", epoch))
    ranks = [numbers(padcli.open("out", epoch, rank, world_size)) for rank in range(world_size)]
    dealt = [number for step in zip(*ranks, strict=True) for number in step]
    assert dealt == (order * 3)[: 11 + -11 % world_size]
    with pytest.raises(padcli.PolicyError, match="below world_size"):
        padcli.open("out", rank=world_size, world_size=world_size)


def test_cu_seqlens_divide_the_real_elements_of_a_packed_batch():
    pad(length=7, pack=True, mask=True, batch={"size": 2})
    found = {}
    for batch in padcli.open("out", filler=True):
        runs = np.split(batch["x"][batch["x.mask"]], batch["_cu_seqlens"][1:-1])
        found |= dict(zip(batch["_segments"][:, 3].tolist(), (run.tolist() for run in runs), strict=True))
    assert found == {number: sequence.tolist() for number, sequence in enumerate(DATA["x"])}


@pytest.mark.parametrize("format", FORMATS)
def test_it_can_be_pickled_and_shared_and_its_arrays_are_the_callers_own(format):
    pad(buckets=2, batch={"size": 2}, output={"format": format})
    batches = padcli.open("out")
    expected = [batch["x"].tolist() for batch in batches]
    batches[0]["x"][...] = 0
    os.chdir("data")
    for opened in (batches, pickle.loads(pickle.dumps(batches))):
        with ThreadPoolExecutor(3) as pool:
            assert [batch["x"].tolist() for batch in pool.map(opened.__getitem__, range(len(opened)))] == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_rebuilt_output_is_not_mixed_with_the_old(format):
    pad(output={"format": format})
    batches = padcli.open("out")
    pad(output={"format": format}, pad_value=1)
    with pytest.raises(padcli.DataError, match="rebuilt"):
        batches[0]


@pytest.mark.parametrize("output", [{}, {"format": "hdf5", "compression": "gzip"}, {"format": "zarr"}], ids=str)
def test_a_build_whose_manifest_has_the_first_ones_inode_is_not_mixed_with_it(output):
    first = pad(output=output | {"shard_rows": 4})["policy"]
    batches = padcli.open("out")
    assert batches[0]["x"][-1] == 0
    os.link("out/manifest.json", "inode")
    padcli.pad("data", "out", first | {"fields": {"x": first["fields"]["x"] | {"pad_value": 1}}})
    Path("inode").write_bytes(Path("out/manifest.json").read_bytes())
    os.replace("inode", "out/manifest.json")
    for use in (lambda: batches[5], lambda: batches.with_epoch(1)):
        with pytest.raises(padcli.DataError, match="rebuilt"):
            use()
    padcli.pad("data", "out", first)
    assert batches[5]["x"][-1] == 0


def test_a_rebuild_into_other_parts_is_called_a_rebuild():
    pad(buckets=2, batch={"size": 2})
    batches = padcli.open("out")
    pad()
    with pytest.raises(padcli.DataError, match="rebuilt"):
        batches[0]


def test_a_file_that_is_truncated_while_it_is_open():
    pad()
    batches = padcli.open("out")
    assert len(list(batches)) == 11
    os.truncate("out/x.npy", 0)
    for use in (lambda: batches[3], lambda: batches.__getitems__([4, 5])):
        with pytest.raises(padcli.DataError, match=r"x\.npy is truncated"):
            use()


def test_an_output_that_is_not_whole_is_refused():
    with pytest.raises(padcli.DataError, match="not a finished output"):
        padcli.open("out")
    pad()
    os.truncate("out/x.npy", 140)
    with pytest.raises(padcli.DataError, match=r"x\.npy"):
        padcli.open("out")
