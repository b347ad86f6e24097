"""What the arrays beside `input_ids` say: that its rows are padded, or packed."""

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_refused, objects, save_hdf5, save_npy, save_npz
from tests.support.tables import save_jsonl, save_parquet

PADDED = {"input_ids": [[5, 6, 7], [8, 1, 1]], "attention_mask": [[1, 1, 1], [1, 0, 0]], "label": [0, 1]}
PACK = {"pack": "concat", "length": 4, "batch": {"size": 1, "order": "source"}}


def as_objects(save):
    def saver(stem, columns):
        return save(
            stem, {name: objects(list(map(np.array, rows))) for name, rows in columns.items() if name != "label"}
        )

    return saver


def in_dicts(stem, columns):
    return save_npy(stem, {"rows": objects([dict(zip(columns, row)) for row in zip(*columns.values())])})


def masks(policy):
    return [row["attention_mask"].tolist() for row in padcli.batches("data", policy, style="transformers")]


@pytest.mark.parametrize("save", [save_parquet, save_jsonl, save_npz])
def test_tokens_that_are_padded_need_their_mask(save):
    save("data/a", PADDED)
    rows = {"rows": True} if save is save_npz else {}
    fields = {"input_ids": {"dims": ["t"], **rows}, "label": {"dims": []}}
    result = cli.pad("data", policy={"fields": fields}, status=2)
    assert_refused(result, "padded_mask: attention_mask", "attention_mask: {from: attention_mask}")
    assert masks({"fields": fields | {"attention_mask": fields["input_ids"]}}) == PADDED["attention_mask"]
    assert masks({"fields": fields | {"input_ids": {"padded_mask": "attention_mask"}}}) == PADDED["attention_mask"]
    assert masks({"fields": fields, "exclude": ["attention_mask"]}) == [[1, 1, 1]] * 2


@pytest.mark.parametrize(
    "save", [as_objects(save_hdf5), as_objects(save_npz), in_dicts], ids=["vlen", "objects", "dicts"]
)
def test_a_mask_in_ragged_arrays(save):
    def field(name):
        return {"dims": ["t"]} | ({"from": "a/rows.npy", "key": name} if save is in_dicts else {})

    save("data/a", PADDED | {"attention_mask": [[1, 1, 1]] * 2})
    assert masks({"fields": {"input_ids": field("input_ids")}}) == [[1, 1, 1]] * 2
    save("data/a", PADDED)
    assert_refused(cli.pad("data", policy={"fields": {"input_ids": field("input_ids")}}, status=2), "padded already")
    assert (
        masks({"fields": {name: field(name) for name in ("input_ids", "attention_mask")}}) == PADDED["attention_mask"]
    )


def test_the_mask_of_other_tokens_says_nothing():
    save_parquet("data/a", PADDED | {"prompt_ids": [[3, 4], [2]]})
    assert masks({"fields": {"input_ids": {"from": "prompt_ids"}}}) == [[1, 1], [1, 0]]


def test_packed_rows_come_with_no_mask():
    examples = {"input_ids": [[5, 6, 7], [8]], "attention_mask": [[1, 1, 1], [1]]}
    save_parquet("data/a", examples)
    assert "Left out attention_mask" in cli.pad("data", policy=PACK).stdout
    for batch in (
        padcli.open("out")[0],
        padcli.batches("data", PACK)[0],
        padcli.batches("data", PACK, style="transformers")[0],
    ):
        assert batch["input_ids"].tolist() == [[5, 6, 7, 8]]
        assert not {"attention_mask", "seq_lengths"} & batch.keys()
    flat = padcli.pad_sequences(examples, pack="concat", length=4, batch={"order": "source"})
    assert {name: rows.tolist() for name, rows in flat[0].items()} == {"input_ids": [[5, 6, 7, 8]]}


def test_a_mask_that_hides_tokens_cannot_be_packed():
    save_parquet("data/a", PADDED)
    policy = PACK | {"fields": {"input_ids": {}, "attention_mask": {}}}
    assert_refused(cli.pad("data", policy=policy, status=1), "padded_mask: attention_mask at the top")
    cli.pad("data", policy=policy | {"padded_mask": "attention_mask"})
    assert cli.arrays()["input_ids"].tolist() == [[[5, 6, 7, 8]]]
    with pytest.raises(padcli.DataError, match="hides some tokens of sequence 1"):
        padcli.pad_sequences({name: PADDED[name] for name in policy["fields"]}, pack="concat", length=4)


@pytest.mark.parametrize("save", [save_parquet, save_jsonl, as_objects(save_hdf5)], ids=["parquet", "jsonl", "vlen"])
@pytest.mark.parametrize(
    ("positions", "mask", "is_packed"),
    [
        ([0, 1, 0, 1], None, True),
        ([0, 1, 2, 0], [1, 1, 1, 1], True),
        ([2, 3, 2, 3], None, True),
        ([0, 1, 2, 3], None, False),
        ([0, 1, 0, 0], [1, 1, 0, 0], False),
        ([1, 1, 0, 1], [0, 0, 1, 1], False),
    ],
    ids=str,
)
def test_positions_that_start_again_show_packed_rows(save, positions, mask, is_packed):
    columns = {"input_ids": [[5, 6], [5, 6, 7, 8]], "position_ids": [[0, 1], positions]}
    columns |= {"attention_mask": [[1, 1], mask]} if mask else {}
    save("data/a", columns)
    policy = {"fields": {name: {} for name in columns if name != "position_ids"}}
    cli.pad("data", policy=policy)
    assert cli.manifest().get("packed_already", False) == is_packed
    if is_packed:
        with pytest.raises(padcli.DataError, match="packed already"):
            padcli.open("out", style="transformers")
    assert masks(policy | {"exclude": ["position_ids"]})[1] == (mask or [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("positions", "divider", "is_packed"),
    [
        ([0, 1, 0, 1, 2, 3], {"lengths": "n"}, False),
        ([0, 1, 0, 1, 0, 1], {"lengths": "n"}, True),
        ([[0, 1, 0, 0], [0, 1, 2, 3]], {"padded_lengths": "n"}, False),
        ([[0, 1, 0, 0], [0, 1, 0, 1]], {"padded_lengths": "n"}, True),
    ],
    ids=str,
)
def test_positions_in_divided_arrays(positions, divider, is_packed):
    save_npz("data/a", {"input_ids": np.ones_like(positions), "position_ids": positions, "n": [2, 4]})
    assert padcli.pad("data", "out", {"fields": {"input_ids": divider}}).get("packed_already", False) == is_packed


@pytest.mark.parametrize(("frames", "mask"), [((4, 4), None), ((4, 2), [1, 1, 0, 0])])
def test_features_in_lists_get_no_mask_over_their_bands(frames, mask):
    save_parquet(
        "data/a", {"input_features": [np.ones((3, n), "f4") for n in frames], "labels": [[1, 2, 3, 4, 5], [3]]}
    )
    cli.pad("data", policy=cli.run("init", "data").stdout)
    for rows in (padcli.batches("data", style="transformers"), padcli.open("out", style="transformers")):
        assert rows[1]["input_features"].shape == (3, 4)
        assert np.asarray(rows[1].get("attention_mask")).tolist() == mask
