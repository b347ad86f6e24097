"""Tables that are joined by id, grouped across shards and put in order."""

from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import (
    assert_padded,
    assert_refused,
    pad_field,
    padded,
    ragged,
    save_npy,
    save_npz,
    saved_ids,
)
from tests.support.tables import save_csv, save_parquet

CLIPS = {
    "fields": {"x": {"from": "mel/{id}.npy"}, "y": {"from": "labels.csv/y", "id_from": "labels.csv/clip", "dims": []}}
}


def save_clips(names, listed):
    save_npy("data/mel", dict(zip(names, ragged([2, 3, 1]))))
    save_csv("data/labels", {"clip": listed, "y": list(range(len(listed)))})


def test_ids_match_as_written_or_as_integers():
    save_clips(["007", "10", "a"], ["a", "7", "10"])
    cli.pad("data", policy=CLIPS)
    assert (saved_ids(), cli.arrays()["y"].tolist()) == (["007", "10", "a"], [1, 2, 0])


@pytest.mark.parametrize(
    ("names", "listed", "words"),
    [
        (["07", "007", "a"], ["7", "a"], ["'7'", "'007'", "equal as integers"]),
        (["a", "b", "c"], ["a", "b", "c", "a"], ["'a' twice", "group_by"]),
        (["a", "b", "c"], ["a.wav", "b.wav", "c.wav"], ["'a'", "'a.wav'"]),
        (["a", "b", "c"], ["a", "b"], ["lacks 1 sequence", "'c'", "missing: drop"]),
        (["a", "b", "c"], ["a", "b", "c", "d"], ["lacks 1 sequence", "'d'", "missing: drop"]),
    ],
)
def test_ids_that_do_not_pair_up(names, listed, words):
    save_clips(names, listed)
    assert_refused(cli.pad("data", policy=CLIPS, status=1), *words)


def test_a_float_id_that_may_have_been_rounded():
    save_parquet("data/a", {"x": [1, 2], "id": np.array([1, 2**24], "float32")})
    assert_refused(pad_field(group_by="id", status=1), "16777216", "float32")


def test_tables_in_other_orders_are_not_joined_by_position():
    save_parquet("data/tokens", {"id": list("abc"), "x": ragged([2, 3, 1])})
    save_parquet("data/labels", {"id": list("cba"), "y": [3, 2, 1]})
    policy = {"fields": {"x": {}, "y": {"dims": []}}}
    assert_refused(cli.pad("data", policy=policy, status=1), "different orders", "id_from: id")
    for choice, labels in (("id", [1, 2, 3]), (False, [3, 2, 1])):
        cli.pad("data", policy=policy | {"id_from": choice})
        assert cli.arrays()["y"].tolist() == labels


def test_a_label_whose_table_has_the_column_of_the_groups_is_not_joined_by_position():
    save_parquet("data/events", {"id": [1, 1, 2], "x": [5, 6, 7]})
    save_parquet("data/labels", {"id": [2, 1], "y": [20, 10]})
    fields = {"x": {"group_by": "id"}, "y": {"dims": []}}
    assert_refused(cli.pad("data", policy={"fields": fields}, status=1), "id_from: id")
    fields["y"]["id_from"] = "id"
    cli.pad("data", policy={"fields": fields, "sort_by": False})
    assert cli.arrays()["y"].tolist() == [10, 20]


def test_a_list_of_ids_picks_groups():
    save_parquet("data/a", {"id": [1, 2, 3, 1], "x": [5, 6, 7, 8]})
    Path("train.txt").write_text("3\n01\n")
    pad_field("data", "--ids", "train.txt", group_by="id")
    assert_padded([np.array([7]), np.array([5, 8])])
    assert saved_ids() == ["3", "1"]


def test_many_events_are_merged_a_range_of_ids_at_a_time():
    random = np.random.default_rng(0)
    ids, values = random.integers(-500, 500, 1_200_000) * 10**6, random.integers(1, 99, (2, 1_200_000), np.int8)
    for shard, rows in enumerate(np.split(np.arange(len(ids)), 3)):
        save_npz(f"data/{shard}", {"id": ids[rows], "x": values[:, rows]})
    pad_field(group_by="id", across_shards=True, dims=["_", "t"])
    sizes = np.unique(ids, return_counts=True)[1]
    assert_padded(np.split(values[:, ids.argsort(kind="stable")], sizes.cumsum()[:-1], axis=1))


def test_ids_that_are_numbers_in_one_shard_and_text_in_another():
    save_csv("data/a", {"id": [10, 2, 10], "x": [1, 2, 3]})
    save_csv("data/b", {"id": ["x", "y", "2"], "x": [4, 5, 6]})
    pad_field(group_by="id", across_shards=True)
    assert dict(zip(saved_ids(), cli.arrays()["x"].tolist())) == {"10": [1, 3], "2": [2, 6], "x": [4, 0], "y": [5, 0]}


def test_an_id_in_two_sources():
    for source in "ab":
        save_parquet(f"{source}/events", {"id": [1, 2], "x": [ord(source), 0]})
    assert_refused(pad_field("a", "b", group_by="id", status=1), "a/events", "b/events", "across_shards")
    pad_field("a", "b", group_by="id", across_shards=True)
    assert cli.arrays()["x"].tolist() == [[97, 98], [0, 0]]


def test_every_field_on_the_axis_is_sorted_on_each_of_its_dimensions():
    random = np.random.default_rng(0)
    keys = [random.random(size) for size in (4, 0, 3)]
    shapes = {"rows": lambda n: (n, 2), "columns": lambda n: (2, n), "square": lambda n: (n, n), "next": lambda n: (n,)}
    fields = {name: [random.random(shape(len(key))) for key in keys] for name, shape in shapes.items()} | {"pt": keys}
    dims = {"rows": ["n"], "columns": ["_", "n"], "square": ["n", "n"], "next": ["m"], "pt": ["n"]}
    for name, sequences in fields.items():
        save_npy(f"data/{name}", dict(zip("abc", sequences)))
    axes = {"n": {"sort_by": "pt", "descending": True, "length": 2, "truncate": "keep_start"}, "m": {"follows": "n"}}
    cli.pad("data", policy={"fields": {n: {"from": f"{n}/{{id}}", "dims": d} for n, d in dims.items()}, "axes": axes})
    in_memory, _ = padcli.pad_sequences(fields, fields={name: {"dims": own} for name, own in dims.items()}, axes=axes)
    for name, sequences in fields.items():
        for dim in (dim for dim, axis in enumerate(dims[name]) if axis != "_"):
            sequences = [one.take(np.argsort(-key)[:2], dim) for one, key in zip(sequences, keys)]
        np.testing.assert_array_equal(cli.arrays()[name], padded(sequences), name)
        np.testing.assert_array_equal(in_memory[name], padded(sequences), name)


def test_elements_beyond_the_tolerance_are_not_sorted_in():
    fields = {"t": [[3, 1, 2, 0], [2, 1]], "x": [[30, 10, 20], [20, 10, 5]]}
    result, _ = padcli.pad_sequences(fields, sort_by="t", tolerance=1)
    assert (result["t"].tolist(), result["x"].tolist()) == ([[1, 2, 3], [1, 2, 0]], [[10, 20, 30], [10, 20, 0]])


@pytest.mark.parametrize(
    ("axes", "status", "words"),
    [
        ({"n": {"sort_by": "nope"}}, 2, ["no field on axis 'n'", "x"]),
        ({"n": {"sort_by": "y"}}, 2, ["no field on axis 'n'"]),
        ({"n": {"descending": True}}, 2, ["needs sort_by"]),
        ({"m": {"follows": "n", "times": 2, "sort_by": "y"}}, 2, ["follows 'n'"]),
        ({"n": {"sort_by": "x"}, "m": {"follows": "n", "times": 2}}, 1, ["must be as long", "y/a.npy"]),
    ],
)
def test_sorts_that_cannot_be(axes, status, words):
    save_npy("data", {"x/a": [2, 1], "y/a": [1, 2, 3, 4]})
    fields = {"x": {"from": "x/{id}", "dims": ["n"]}, "y": {"from": "y/{id}", "dims": ["m"]}}
    assert_refused(cli.pad("data", policy={"fields": fields, "axes": axes}, status=status), *words)
