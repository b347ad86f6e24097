"""Dividers that mark ends, pick a column or label groups, and joins that must not line up the wrong things."""

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    assert_padded,
    assert_refused,
    objects,
    pad_field,
    padded,
    ragged,
    save_hdf5,
    save_npy,
    save_npz,
    save_zarr,
    saved_ids,
)

each_container = pytest.mark.parametrize("container", ["npy", "npz-deflated", "hdf5-gzip", "zarr3"])


def lengths(field="x"):
    return cli.arrays()[f"{field}.lengths"].tolist()


@each_container
def test_end_flags_are_or_ed_and_an_unfinished_episode_is_kept(container):
    sequences = ragged([3, 2, 1, 4], (2,))
    flags = {"terminals": np.isin(range(10), [2, 5]), "timeouts": np.isin(range(10), [4, 5]).astype("f4")}
    source = CONTAINERS[container]("data", {"x": np.concatenate(sequences), **flags})
    cli.pad(source, "--set", "end_flags=[terminals, timeouts]", policy={"fields": {"x": {}, "terminals": {}}})
    assert_padded(sequences)
    assert cli.arrays()["terminals"].sum(axis=1).tolist() == [1, 0, 1, 0]


def test_end_flags_of_unequal_lengths():
    save_npy("data", {"x": np.arange(4), "a": [0, 1, 0, 1], "b": [0, 1, 0]})
    assert_refused(pad_field(end_flags=["a", "b"], status=1), "data/b.npy", "not as long")


@each_container
@pytest.mark.parametrize("end", [0, 50256])
def test_end_value(container, end):
    shards = [[1, 2, end, end, 3], [4, 5], [6, end]]
    for number, shard in enumerate(shards):
        CONTAINERS[container](f"data/{number}", {"x": np.array(shard, "uint16")})
    pad_field(from_="**/x", end_value=end)
    assert_padded([np.array(one, "uint16") for one in ([1, 2, end], [end], [3], [4, 5], [6, end])])


def test_end_value_in_an_array_that_several_tasks_search():
    stream = np.ones(9_000_000, "int64")
    ends = np.array([0, 524_287, 524_288, 8_388_607, 8_500_000])
    stream[ends] = 2
    save_npy("data", {"x": stream})
    pad_field(end_value=2, top={"length": 4, "truncate": "keep_end"})
    assert cli.arrays()["x.original_lengths"].tolist() == np.diff([0, *ends + 1, len(stream)]).tolist()


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [(np.uint8([1, 2]), 2, "cannot hold"), (np.int32([1, 2]), 1, "never occurs"), ([1.0, 300], 1, "1-D integers")],
)
def test_an_end_value_that_cannot_divide(values, status, words):
    save_npy("data", {"x": values})
    assert_refused(pad_field(end_value=300, status=status), words)


@each_container
@pytest.mark.parametrize("value", ["nan", -1, 0.1])
def test_padded_value_strips_only_the_end(container, value):
    sequences = ragged([3, 0, 5, 1], (2,), "float32")
    sequences[2][1] = sequences[0][2, 0] = float(value)
    pad_field(CONTAINERS[container]("data", {"x": padded(sequences, float(value))}), padded_value=value)
    assert_padded(sequences)
    assert lengths() == [3, 0, 5, 1]


def test_padded_value_along_the_named_dimensions():
    mels, squares = [one.T for one in ragged([3, 1], (2,))], [np.full((n, n), n) for n in (3, 1)]
    save_npy("data", {"x": padded(mels), "y": padded(squares)})
    cli.pad("data", policy={"padded_value": 0, "fields": {"x": {"dims": ["_", "t"]}, "y": {"dims": ["t", "t"]}}})
    assert (lengths("x"), lengths("y")) == ([3, 1], [[3, 3], [1, 1]])


@each_container
@pytest.mark.parametrize(
    ("kind", "column"),
    [("starts", [0, 3]), ("lengths", [3, 2]), ("group_by", [4, 4, 4, 6, 6]), ("end_flags", [0, 0, 1, 0, 1])],
)
def test_a_column_of_a_divider(container, kind, column):
    table = np.stack([np.full(len(column), -7), column], axis=1)
    source = CONTAINERS[container]("data", {"x": np.arange(1, 6, dtype="int32"), "table": table})
    pad_field(source, column=1, **{kind: "table"})
    assert_padded(ragged([3, 2]))
    assert "no column 2" in pad_field(source, column=2, status=1, **{kind: "table"}).stderr


@pytest.mark.parametrize("layout", ["padded_mask", "padded_mask holes", "group_by"])
@pytest.mark.parametrize("container", ["hdf5", "zarr", "npz"])
def test_arrays_of_several_blocks_that_are_stored_by_column(layout, container):
    random = np.random.default_rng(0)
    values = random.integers(1, 99, (700, 1000))
    if layout == "group_by":
        divider = random.integers(0, 9, 700)
        sequences = [values[divider == group] for group in range(9)]
    else:
        divider = random.random(values.shape) < 0.5 if "holes" in layout else values.cumsum(axis=1) // 9999 == 2
        sequences = [row[kept] for row, kept in zip(values, divider)]
    arrays = {"x": np.asfortranarray(values), "by": np.asfortranarray(divider, "int64")}
    if container == "npz":
        save_npz("data/a", arrays)
    elif container == "hdf5":
        save_hdf5("data/a", {"x": values}, chunks=(700, 50))
        save_hdf5("data/b", {"by": arrays["by"]}, chunks=(700, 50)[: divider.ndim])
    else:
        save_zarr("data/a", arrays, rows=700, version=2, order="F")
    pad_field(
        from_="*/x" if container != "hdf5" else "a.h5/x",
        **{layout.split()[0]: "*/by" if container != "hdf5" else "b.h5/by"},
    )
    assert_padded(sequences)


def test_a_square_shard_is_divided_along_the_named_dimension():
    save_npy("data", {"x": (square := np.arange(16).reshape(4, 4)), "offsets": [0, 2, 4]})
    pad_field(offsets="offsets", dims=["_", "t"])
    assert_padded([square[:, :2], square[:, 2:]])


STAYS = {"stay": [9, 9, 9, 7, 7], "hr": [90, 91, 92, 70, 71], "died": [1, 0], "ward": [np.nan, np.nan, np.nan, 2, 2]}


@pytest.mark.parametrize("ward", [{"group_by": "stay"}, {}], ids=["its own", "the default"])
def test_a_label_that_is_constant_in_each_group(ward):
    save_npz("data/a", STAYS)
    cli.pad("data", policy={"group_by": "stay", "sort_by": False, "fields": {"hr": {}, "ward": {"dims": [], **ward}}})
    np.testing.assert_array_equal(cli.arrays()["ward"], [2, np.nan])
    assert (cli.arrays()["hr"].tolist(), saved_ids()) == ([[70, 71, 0], [90, 91, 92]], ["7", "9"])


def test_a_label_that_differs_within_a_group():
    save_npz("data/a", STAYS)
    assert_refused(pad_field(from_="hr", group_by="stay", dims=[], status=1), "data/a.npz/hr", "group 9", "90")


def test_a_label_by_position_needs_ids_in_ascending_order():
    fields = {"hr": {"group_by": "stay"}, "died": {"dims": []}}
    save_npz("data/a", STAYS | {"whose": [9, 7]})
    assert_refused(cli.pad("data", policy={"fields": fields}, status=1), "'died'", "ascending", "id_from")
    cli.pad("data", policy={"sort_by": False, "fields": fields | {"died": {"dims": [], "group_by": "whose"}}})
    assert cli.arrays()["died"].tolist() == [0, 1]
    cli.pad("data", policy={"sort_by": False, "fields": fields | {"died": {"dims": [], "id_from": "whose"}}})
    assert cli.arrays()["died"].tolist() == [0, 1]
    save_npz("data/a", STAYS | {"stay": [7, 9, 7, 9, 9]})
    cli.pad("data", policy={"sort_by": False, "fields": fields})
    assert cli.arrays()["died"].tolist() == [1, 0]


def test_a_group_that_is_cut_by_the_end_of_a_shard():
    save_npz("data/a", {"x": [1, 2, 3], "by": [1, 1, 2]})
    save_npz("data/b", {"x": [4, 5], "by": [2, 3]})
    assert_refused(pad_field(group_by="by", status=1), "id 2", "a.npz", "b.npz")
    pad_field(group_by="by", across_shards=True)
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 4], [5, 0]]
    save_npz("data/b", {"x": [4, 5], "by": [1, 2]})
    pad_field(group_by="by", across_shards=False)
    assert saved_ids() == ["a.npz/1", "a.npz/2", "b.npz/1", "b.npz/2"]


@pytest.mark.parametrize("template", ["{}_{}.npy", "{0}_{1}.npz/{0}"])
@pytest.mark.parametrize(("names", "joined"), [(("2", "3"), False), (("a", "b"), False), (("00", "01"), True)])
def test_shards_go_together_only_if_they_are_named_alike(template, names, joined):
    for field, shards in {"tokens": ("0", "1"), "labels": names}.items():
        for shard in shards:
            stem, _, member = template.format(field, shard).partition(".np")
            rows = objects(ragged([2, 3]))
            save_npy("data", {stem: rows}) if member == "y" else save_npz(f"data/{stem}", {field: rows})
    fields = {name: {"from": f"{name}_*" if "npy" in template else name} for name in ("tokens", "labels")}
    result = cli.pad("data", policy={"fields": fields}, status=0 if joined else 1)
    assert joined or "nothing goes with data/tokens_0" in result.stderr


def test_two_files_that_hold_one_id_give_two_ids():
    for name in ("can", "lift"):
        save_hdf5(f"data/{name}", {"demo_1/x": np.arange(2), "demo_2/x": np.arange(3)})
    pad_field(from_="{id}/x")
    assert saved_ids() == ["can.h5/demo_1", "can.h5/demo_2", "lift.h5/demo_1", "lift.h5/demo_2"]
