"""Lists of uneven lists, such as documents of sentences."""

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_refused, pad_field
from tests.support.tables import save_parquet

DIMS = ["sentences", "words"]
DOCUMENTS = [[[1, 2], [3], [4, 5, 6]], [[7]]]


def test_they_need_no_policy():
    save_parquet("data/a", {"x": DOCUMENTS})
    assert "width 3; 61.1% padding" in cli.pad("data").stdout
    assert cli.arrays()["x.inner_lengths"].tolist() == [[2, 1, 3], [1, 0, 0]]
    assert "uneven" in cli.run("unpad", "out", "-o", "back", status=1).stderr


def test_even_lists_have_inner_lengths_too_and_can_be_unpadded():
    save_parquet("data/a", {"x": [[[1, 2], [3, 4]], [[5]]]})
    pad_field(dims=DIMS)
    assert cli.arrays()["x.inner_lengths"].tolist() == [[2, 2], [1, 0]]
    cli.run("unpad", "out", "-o", "back")
    assert np.load("back/x.values.npy").tolist() == [1, 2, 3, 4, 5]


def test_a_row_that_is_larger_than_a_tile():
    documents = [[[1] * 200_000, [2], [3] * 150_000]]
    save_parquet("data/a", {"x": documents})
    pad_field(dims=DIMS, mask=True, top={"axes": {"words": {"length": 1_200_000}}})
    found = cli.arrays()
    assert found["x"].sum(axis=2).tolist() == [[200_000, 2, 450_000]]
    np.testing.assert_array_equal(found["x.mask"], found["x"] > 0)


def test_the_attention_mask_is_true_on_real_elements_only():
    save_parquet("data/a", {"input_ids": DOCUMENTS})
    policy = {"fields": {"input_ids": {"dims": DIMS}}, "batch": {"size": 2}}
    (batch,) = padcli.batches("data", policy, style="transformers", workers=1)
    np.testing.assert_array_equal(batch["attention_mask"], batch["input_ids"] > 0)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({"dims": ["t"]}, ["dims: [sentences, words]"]),
        ({"pad_side": "left"}, ["pad_side: left", "axes.sentences"]),
        ({"pad_mode": "edge"}, ["pad_mode: constant"]),
        ({"length": 2, "truncate": "keep_end"}, ["keep_start", "axes.sentences"]),
        ({"axes": {"sentences": {"length": 2, "truncate": "split"}}}, ["split"]),
        ({"length": 8, "pack": True}, ["pack"]),
    ],
)
def test_settings_that_they_do_not_take(top, words):
    save_parquet("data/a", {"x": DOCUMENTS})
    assert_refused(pad_field(top={"dims": DIMS} | top, status=2), *words)


def test_a_third_uneven_level():
    save_parquet("data/a", {"x": (documents := [[[[1], [2, 3]], [[4]]]])})
    assert_refused(pad_field(status=1), "row 0", "third level")
    with pytest.raises(padcli.DataError, match="third level"):
        padcli.pad_sequences(documents, dims=DIMS)


def test_fields_on_one_inner_axis_must_have_the_same_lists():
    save_parquet("data/a", {"x": DOCUMENTS, "y": [[[1], [2, 3], [4, 5, 6]], [[7]]]})
    assert_refused(cli.pad("data", policy={"fields": {"x": {}, "y": {}}, "dims": DIMS}, status=1), "a.parquet/y[0]")


BESIDE = {"x": {"dims": DIMS}, "y": {"dims": ["t"]}}


def test_lists_that_are_repeated_for_each_window_count_once():
    save_parquet("data/a", {"x": DOCUMENTS[:1], "y": [[1, 2, 3, 4]]})
    axes = {"t": {"length": 2, "truncate": "split"}, "words": {"length": 2, "truncate": "keep_start"}}
    policy = {"fields": BESIDE, "axes": axes}
    assert "width 2; 16.7% padding; 1 of 6 elements lost" in cli.pad("data", policy=policy).stdout
    assert cli.arrays()["x"].tolist() == [[[1, 2], [3, 0], [4, 5]]] * 2
    axes["words"]["max_loss"] = "10%"
    assert "would lose 1 of its 6" in cli.pad("data", policy=policy, status=1).stderr
    with pytest.raises(padcli.DataError, match="would lose 1 of its 6"):
        padcli.batches("data", policy, workers=1)
    with pytest.raises(padcli.DataError, match="would lose 1 of its 6"):
        padcli.pad_sequences({"x": DOCUMENTS[:1], "y": [[1, 2, 3, 4]]}, **policy)


def test_a_window_of_lists_may_lie_past_the_end():
    data = {"x": DOCUMENTS, "y": [[1, 2, 3], [4]]}
    policy = {"fields": BESIDE, "axes": {"sentences": {"follows": "t", "offset": 2, "length": 1}}}
    save_parquet("data/a", data)
    assert "4 of 7 elements lost" in cli.pad("data", policy=policy).stdout
    batch = padcli.batches("data", policy | {"batch": {"size": 2}}, workers=1)[0]
    for found in (cli.arrays(), batch, padcli.pad_sequences(data, **policy)[0]):
        assert found["x"].tolist() == [[[4, 5, 6]], [[0, 0, 0]]]


def test_an_inner_axis_counts_the_lists_of_each_outer_axis():
    save_parquet("data/a", {"x": [[[1, 2], [3]]], "y": [[[4], [5, 6], [7]]]})
    fields = {"x": {"dims": DIMS}, "y": {"dims": ["answers", "words"]}}
    policy = {"fields": fields, "axes": {"answers": {"length": 1, "truncate": "keep_start"}}}
    assert "3 of 7 elements lost" in cli.pad("data", policy=policy).stdout


def test_an_inner_axis_counts_the_lists_that_tolerance_cuts_from_any_field():
    save_parquet("data/a", {"x": [[[1, 2], [3]]], "y": [[[4, 5], [6], [7, 8]]]})
    policy = {"fields": {"x": {}, "y": {}}, "dims": DIMS, "axes": {"sentences": {"tolerance": 1}}}
    assert "2 of 5 elements lost" in cli.pad("data", policy=policy).stdout
