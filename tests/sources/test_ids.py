"""Which spellings are one id, and how the steps of a stack are ordered."""

from pathlib import Path

import pytest

from tests.support import cli
from tests.support.datasets import assert_refused, pad_field, save_npy, saved_ids
from tests.support.tables import save_csv, save_jsonl, save_parquet


def by_id():
    found = cli.arrays()
    return {name: row[:length].tolist() for name, row, length in zip(saved_ids(), found["x"], found["x.lengths"])}


@pytest.mark.parametrize("save", [save_csv, save_parquet, save_jsonl])
@pytest.mark.parametrize("ids", [["7.0", "1e+05"], [7.0, 1e5]])
def test_whole_numbers_written_as_floats_in_another_shard(save, ids):
    save("data/a", {"id": [7, 100000], "x": [1, 2]})
    save("data/b", {"id": ids, "x": [3, 4]})
    assert_refused(pad_field(group_by="id", status=1), "across_shards")
    pad_field(group_by="id", across_shards=True)
    assert by_id() == {"7": [1, 3], "100000": [2, 4]}


def test_within_a_file_only_fractions_and_leading_zeros_are_text():
    ids = ["7", "7.0", "1e+05", "100000", "250.1", "250.10", "007", "1.5e+01", "15", "1e5"]
    save_csv("data/a", {"id": ids, "x": range(len(ids))})
    pad_field(group_by="id")
    assert by_id() == {"7": [0, 1], "100000": [2, 3], "250.1": [4], "250.10": [5], "007": [6], "15": [7, 8], "1e5": [9]}


def test_a_label_finds_the_id_that_r_wrote():
    save_npy("data/mel", {"100000": [1, 2], "99999": [3]})
    Path("data/labels.csv").write_text('"id","y"\n1e+05,5\n99999,4\n')
    fields = {"x": {"from": "mel/{id}.npy"}, "y": {"from": "labels.csv/y", "id_from": "id", "dims": []}}
    cli.pad("data", policy={"fields": fields})
    assert dict(zip(saved_ids(), cli.arrays()["y"].tolist())) == {"99999": 4, "100000": 5}


@pytest.mark.parametrize("setting", [{"group_by": "id", "across_shards": True}, {"id_from": "id", "dims": []}])
def test_leading_zeros_in_one_shard_only(setting):
    save_csv("data/a", {"id": ["007", "8"], "x": [1, 2]})
    save_csv("data/b", {"id": ["7", "9"], "x": [3, 4]})
    assert_refused(pad_field(**setting, status=1), "a.csv/id has the id '007'", "b.csv/id has '7'", "rename one")
    save_csv("data/b", {"id": ["b7", "9"], "x": [3, 4]})
    pad_field(**setting)
    assert dict(zip(saved_ids(), cli.arrays()["x"].ravel().tolist())) == {"007": 1, "8": 2, "b7": 3, "9": 4}


@pytest.mark.parametrize(
    "steps", [["0.05", "0.1", "0.25", "2", "10"], ["-10", "-2", "1e-05", "0.5"], ["t2", "t10", "u1"]], ids=str
)
def test_steps_that_are_numbers_are_ordered_as_numbers(steps):
    save_npy("data/a", {step: [number] for number, step in enumerate(steps)})
    pad_field(from_="{id}/{t}.npy", stack="t")
    assert cli.arrays()["x"].ravel().tolist() == list(range(len(steps)))


@pytest.mark.parametrize("twin", ["0.10", "00.1"])
def test_steps_that_are_equal_as_numbers(twin):
    save_npy("data/a", {"0.1": [1], twin: [2]})
    assert_refused(pad_field(from_="{id}/{t}.npy", stack="t", status=1), "0.1.npy", f"{twin}.npy", "Rename")
    Path(f"data/a/{twin}.npy").rename("data/a/0.2.npy")
    pad_field(from_="{id}/{t}.npy", stack="t")
    assert cli.arrays()["x"].ravel().tolist() == [1, 2]


def test_steps_must_line_up_under_ids_of_two_spellings():
    save_npy("data", {f"x/7/{step}": [step] for step in (0, 1, 2)} | {f"y/007/{step}": [step] for step in (0, 2, 3)})
    policy = {"stack": "t", "fields": {name: {"from": f"{name}/{{id}}/{{t}}.npy"} for name in "xy"}}
    assert_refused(cli.pad("data", policy=policy, status=1), "x/7/1.npy", "would not line up")
    Path("data/y/007/3.npy").unlink()
    save_npy("data", {"y/007/01": [1]})
    cli.pad("data", policy=policy)
    assert cli.arrays()["x"].tolist() == cli.arrays()["y"].tolist() == [[[0], [1], [2]]]


def test_a_list_of_ids_that_r_wrote():
    save_csv("data/a", {"id": [100000, 7, 8], "x": [1, 2, 3]})
    Path("ids.txt").write_text("1e+05\n7.0\n")
    pad_field("data", "--ids", "ids.txt", group_by="id")
    assert by_id() == {"100000": [1], "7": [2]}


@pytest.mark.parametrize("setting", [{"group_by": "id"}, {"id_from": "id", "dims": []}])
@pytest.mark.parametrize("rounded", ["1.23457E+11", "1.23457e+18"])
def test_ids_that_were_rounded_when_they_were_written(rounded, setting):
    save_csv("data/a", {"id": [rounded, "5"], "x": [1, 2]})
    assert_refused(pad_field(**setting, status=1), rounded, "Save the ids as text")


def test_fractions_within_the_names_of_steps():
    save_npy("data/a", {f"t_{time}s": [time] for time in (0.05, 0.1, 0.15)})
    assert_refused(pad_field(from_="{id}/{step}.npy", stack="step", status=1), "t_{step}s")
    pad_field(from_="{id}/t_{step}s.npy", stack="step")
    assert cli.arrays()["x"].ravel().tolist() == [0.05, 0.1, 0.15]
