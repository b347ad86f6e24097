"""What a line of an `ids` file may hold."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import assert_refused, save_npy, saved_ids


def pad(ids, text, status=0, **settings):
    """Pad a sequence for each id, which holds the id's place from 1, with this text as the list."""
    np.savez("data.npz", **{name: np.array([place]) for place, name in enumerate(ids, 1)})
    Path("ids.txt").write_text(text)
    policy = {"fields": {"x": {"from": "{id}", "dims": ["t"]}}, "ids": "ids.txt", **settings}
    return cli.pad("data.npz", policy=policy, status=status)


@pytest.mark.parametrize("missing", ["error", "drop"])
@pytest.mark.parametrize("joined", [",".join, ", ".join, "\t".join, "|".join, " ".join, ";".join, json.dumps, repr])
def test_ids_on_one_line_are_refused(joined, missing):
    ids, listed = ["a", "b", "c", "d"], ["d", "a", "c"]
    result = pad(ids, joined(listed) + "\n", status=1, missing=missing)
    assert_refused(result, "Line 1 of the ids list ids.txt holds 3 ids", "each id on a line of its own")
    pad(ids, "\n".join(listed), missing=missing)
    assert cli.arrays()["x"].tolist() == [[4], [1], [3]]


def test_ids_on_one_line_are_known_by_their_values_too():
    assert_refused(pad(["001", "002", "003"], "id\n[1, 2, 3]\n", status=1), "Line 2", "3 ids")


def test_columns_that_look_like_ids_can_be_left_out():
    assert_refused(pad("0123", "3,0,1\n", status=1), "leave the other columns out")
    pad("0123", "3\n")
    assert cli.arrays()["x"].tolist() == [[4]]


@pytest.mark.parametrize(
    ("ids", "text", "kept"),
    [
        (["LJ001-0001", "b"], "LJ001-0001|some text, with commas\n", ["LJ001-0001"]),
        ("0123", "3,1\n", ["3"]),
        ("0123", "3|0 1 2, or 1,2\n", ["3"]),
        ("0123", "3,0,1\n2,1,0\n1,0,0\n", ["3", "2", "1"]),
        (["a", "b", "c", "a,b,c"], "a,b,c\n", ["a,b,c"]),
        (["a", "a,b"], '"a,b",label\n', ["a,b"]),
        ("ab", "b" + ",text" * 3000 + "\n", ["b"]),
    ],
    ids=["text", "label", "numbers in text", "columns", "commas in an id", "quoted", "long"],
)
def test_a_line_may_go_on_after_its_id(ids, text, kept):
    pad(ids, text)
    assert saved_ids() == kept


def test_a_listed_id_that_no_file_has_is_kept_whole_beside_several_placeholders():
    save_npy("data/s/u", {"1": np.arange(2)})
    Path("ids.txt").write_text("1\nz/9\n")
    policy = {"fields": {"x": {"from": "{speaker}/{take}/{id}.npy"}}, "ids": "ids.txt"}
    assert "'z/9', which ids lists" in cli.pad("data", policy=policy, status=1).stderr
    cli.pad("data", policy=policy | {"missing": "drop"})
    assert saved_ids() == ["1", "z/9"]
