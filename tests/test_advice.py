"""Advice never leads with a loss, and replaces no file."""

from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import save_hdf5, save_npy, save_npz
from tests.support.tables import save_jsonl

TOKENS = [list(range(n)) for n in (20, 30, 25)]


def refusal(data, **settings):
    with pytest.raises(padcli.DataError) as caught:
        padcli.pad_sequences(data, **settings)
    return str(caught.value)


@pytest.mark.parametrize(("more", "has_tolerance"), [((2, 2, 2), False), ((0, 2, 1), True), ((-15, 40, 3), False)])
def test_lengths_that_differ_get_separate_axes_first(more, has_tolerance):
    data = {"x": TOKENS, "y": [list(range(len(row) + extra)) for row, extra in zip(TOKENS, more)]}
    first_way, _, others = refusal(data).partition("different axes in dims")
    assert ("tolerance" in first_way, "tolerance: 2" in others, bool(others)) == (False, has_tolerance, True)
    _, lengths = padcli.pad_sequences(data, fields={"y": {"dims": ["own"]}})
    assert lengths["y"].tolist() == list(map(len, data["y"]))


def test_no_tolerance_for_the_sides_of_an_image():
    images = [np.ones((20, 21)), np.ones((30, 28))]
    assert "tolerance" not in refusal(images, dims=["side", "side"])


def test_no_tolerance_for_a_follower_that_is_always_longer():
    data = {"x": TOKENS, "y": [[0, *row, 0] for row in TOKENS]}
    fields, follows = {"y": {"dims": ["own"]}}, {"follows": "time"}
    assert "tolerance" not in (message := refusal(data, fields=fields, axes={"own": follows}))
    assert "plus" in message
    assert padcli.pad_sequences(data, fields=fields, axes={"own": follows | {"plus": 2}})[1]["y"].tolist() == [
        22,
        32,
        27,
    ]


def test_a_question_does_not_redirect_into_the_policy():
    save_npy("data", {f"{speaker}/u{n}": np.ones(n + len(speaker)) for speaker in ("anna", "ben") for n in (1, 2)})
    Path("pad.yaml").write_text("length: 9")
    message = cli.pad("data", "-c", "pad.yaml", status=2).stderr
    assert "> pad.yaml" not in message
    assert "--reading 1 > pad2.yaml" in message
    assert "-c pad2.yaml" in message


def test_missing_drop_is_not_advised_where_it_is_set():
    save_npy("data", {"a": [1], "b": [2, 3]})
    Path("ids.txt").write_text("c\n")
    policy = {"fields": {"x": {"from": "{id}.npy"}}, "missing": "drop", "ids": "ids.txt"}
    assert "missing: drop" not in cli.pad("data", policy=policy, status=1).stderr


def test_flags_are_never_lengths():
    episodes = {}
    for number, length in enumerate((31, 20, 25)):
        dones = (np.arange(length) >= length - 5).astype(int)
        episodes |= {f"data/demo_{number}/actions": np.ones((length, 7)), f"data/demo_{number}/dones": dones}
    cli.pad(save_hdf5("demo", episodes))
    assert cli.arrays()["actions"].shape == (3, 31, 7)


def test_a_reading_shows_what_it_discards():
    save_npz("data", {"x": np.ones((3, 5)), "size": [5, 2, 3]})
    assert "discards 5 of 15 values as padding" in cli.pad("data.npz", status=2).stderr


@pytest.mark.parametrize(
    "arrays",
    [{"n": np.float16([10, 20, 10])}, {"table": np.arange(6000).reshape(30, 200) + 10**4}],
    ids=["half", "wide"],
)
def test_recognising_leaks_no_warning(arrays):
    save_npz("data", {"x": np.linspace(0, 1, 40)} | arrays)
    assert "Warning" not in cli.pad("data.npz", status=2).stderr


def test_the_dims_that_are_offered_leave_a_vector_of_classes_alone():
    save_jsonl("data", {"input_ids": [[5, 6, 7], [8]], "labels": [[0, 1], [1, 0]]})
    offered = cli.pad("data.jsonl", "--length", 4, status=2).stderr.partition("For example:")[2]
    cli.pad("data.jsonl", "--length", 4, policy=offered)
    assert (cli.arrays()["input_ids"].shape, cli.arrays()["labels"].tolist()) == ((2, 4), [[0, 1], [1, 0]])


def test_a_key_of_text_is_named_as_the_key():
    save_jsonl("data", {"id": [1, 1], "visit": ["V2", "V1"], "x": [5, 6]})
    message = cli.pad("data.jsonl", policy={"group_by": "id", "sort_by": "visit", "fields": {"x": {}}}, status=1).stderr
    assert "sort_by is 'visit', and data.jsonl/visit holds text" in message
