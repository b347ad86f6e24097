"""`optional` fields, and ids that are made of several columns."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import assert_padded, assert_refused, new_path, saved_ids
from tests.support.tables import save_csv, save_jsonl, save_parquet

AGE = {"from": "patients.csv/age", "id_from": "id", "dims": []}
DRUGS = {"from": "drugs.csv/dose", "group_by": "id", "optional": True}


def _pad(drug_ids, status=0, **settings):
    save_csv("data/patients", {"id": [3, 1, 2], "age": [30, 10, 20]})
    save_csv("data/drugs", {"id": drug_ids, "dose": [5, 6, 7]})
    return cli.pad("data", policy={"sort_by": False, "fields": {"x": DRUGS, "age": AGE}} | settings, status=status)


def test_a_patient_with_no_drugs_has_an_empty_sequence():
    assert "'x' is empty in 1 sequence" in _pad([1, 3, 1]).stdout
    assert (saved_ids(), cli.arrays()["x"].tolist()) == (["3", "1", "2"], [[6, 0], [5, 7], [0, 0]])


def test_its_further_ids_follow_missing():
    assert_refused(_pad([1, 9, 1], status=None), "'9'", "missing: drop")
    _pad([1, 9, 1], missing="drop")
    assert cli.arrays()["x"].tolist() == [[0, 0], [5, 7], [0, 0]]


def test_some_id_must_match_and_some_field_must_be_required():
    assert_refused(_pad(["p1", "p3", "p1"], status=None), "none of its ids matches", "'p1'")
    assert_refused(_pad([1, 3, 1], status=None, fields={"x": DRUGS}), "every field is optional")


@pytest.mark.parametrize("ids", [["a", "b", "c"], ["b"]])
@pytest.mark.parametrize("dims", [None, ["_", "time"], ["time", "_"], "stack"])
def test_an_absent_file_leaves_the_fixed_dimensions_alone(dims, ids):
    mels = {"a": np.ones((2, 4)), "b": np.ones((0, 4)), "c": np.ones((3, 4))}
    mels = {name: mel.T if dims == ["_", "time"] else mel for name, mel in mels.items()}
    for name, mel in mels.items():
        np.save(new_path(f"data/label/{name}"), 1)
        for step, array in enumerate(mel if dims == "stack" else [mel] * (name != "b")):
            np.save(new_path(f"data/mel/{name}/{step}"), array)
    field = {"from": "mel/{id}/{step}.npy", "stack": "step"} if dims == "stack" else {"from": "mel/{id}/0.npy"}
    field |= {"dims": dims} if isinstance(dims, list) else {} if ids[1:] else {"dims": ["time", "_"]}
    Path("ids.txt").write_text("\n".join(ids))
    fields = {"x": field | {"optional": True}, "label": {"from": "label/{id}.npy"}}
    cli.pad("data", policy={"fields": fields, "ids": "ids.txt", "length": 3})
    rows = cli.arrays()["x"]
    assert rows.shape == (len(ids), *mels["c"].shape)
    assert rows.sum(axis=(1, 2)).tolist() == [mels[name].size for name in ids]
    assert cli.arrays()["x.lengths"].tolist() == [mels[name].size // 4 for name in ids]


@pytest.mark.parametrize("save", [save_parquet, save_jsonl])
def test_a_null_list_is_empty(save):
    save("data/all", {"x": [[1, 2], None, [3]], "y": [1, 2, 3]})
    cli.pad("data", policy={"fields": {"x": {"optional": True}, "y": {"dims": []}}})
    assert_padded([np.array(one, int) for one in ([1, 2], [], [3])])


@pytest.mark.parametrize("save", [save_csv, save_parquet, save_jsonl])
@pytest.mark.parametrize("shards", [[slice(None)], [slice(2), slice(2, None)]])
def test_groups_of_several_columns_are_ordered_and_joined_part_by_part(save, shards):
    events = {"site": ["b", "a/1", "a", "a", "b"], "bed": [1, 2, 10, 9, 1], "x": [1, 2, 3, 4, 5]}
    for number, rows in enumerate(shards):
        path = save(f"data/events-{number}", {name: column[rows] for name, column in events.items()})
    save_csv("data/beds", {"site": ["a", "b", "a/1", "a"], "bed": [10, 1, 2, 9], "age": [10, 20, 30, 40]})
    fields = {
        "x": {"from": f"events-*{path.suffix}/x", "group_by": ["site", "bed"], "across_shards": True},
        "age": {"from": "beds.csv/age", "id_from": ["site", "bed"], "dims": []},
    }
    cli.pad("data", policy={"fields": fields, "sort_by": False})
    assert saved_ids() == ["a/9", "a/10", "a/1/2", "b/1"]
    assert cli.arrays()["x"].tolist() == [[4, 0], [3, 0], [2, 0], [1, 5]]
    assert cli.arrays()["age"].tolist() == [40, 10, 30, 20]
    Path("val.txt").write_text("b/1\na/9\n")
    cli.pad("data", "--ids", "val.txt", policy={"fields": fields, "sort_by": False})
    assert cli.arrays()["age"].tolist() == [20, 40]
    fields["age"]["id_from"].reverse()
    assert "in one order" in cli.pad("data", policy={"fields": fields, "sort_by": False}, status=2).stderr


def test_parts_that_would_be_written_alike_stay_apart():
    save_csv("data/events", {"a": ["x/y", "x"], "b": ["z", "y/z"], "x": [1, 2]})
    cli.pad("data", policy={"group_by": ["a", "b"], "sort_by": False, "fields": {"x": {}}})
    assert cli.arrays()["x"].tolist() == [[2], [1]]


def test_columns_are_joined_to_as_many_placeholders():
    for name, value in [("s1/1", 1), ("s1/2", 2), ("s2/1", 3)]:
        np.save(new_path(f"data/{name}"), [value])
    save_csv("data/labels", {"subject": ["s2", "s1", "s1"], "trial": [1, 2, 1], "y": [30, 20, 10]})
    label = {"from": "labels.csv/y", "id_from": ["subject", "trial"], "dims": []}
    cli.pad("data", policy={"fields": {"x": {"from": "{subject}/{trial}.npy", "dims": ["time"]}, "y": label}})
    assert (saved_ids(), cli.arrays()["y"].tolist()) == (["s1/1", "s1/2", "s2/1"], [10, 20, 30])


def test_a_list_of_columns_at_the_top_needs_no_fields():
    save_csv("data/events", {"a": [1, 1, 2], "b": [1, 1, 1], "x": [0.5, 1.5, 2.5]})
    cli.pad("data", policy={"group_by": ["a", "b"], "sort_by": False})
    assert list(cli.manifest()["policy"]["fields"]) == ["x"]
    assert_padded([np.array([0.5, 1.5]), np.array([2.5])])


def test_listed_ids_may_all_lack_an_optional_table():
    save_parquet("data/notes", {"id": [1], "x": [np.ones((2, 4))]})
    save_csv("data/patients", {"id": [1, 2], "age": [10, 20]})
    Path("ids.txt").write_text("2")
    notes = {"from": "notes.parquet/x", "id_from": "id", "dims": ["time", "_"], "optional": True}
    cli.pad("data", policy={"fields": {"x": notes, "age": AGE}, "ids": "ids.txt", "length": 3})
    assert cli.arrays()["x"].tolist() == np.zeros((1, 3, 4)).tolist()
