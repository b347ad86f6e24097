"""`padcli.collate`, which needs torch."""

import datasets
import pytest
import torch

import padcli

PACKED = {"pack": "concat", "length": 4, "batch": {"order": "source"}}
PACKED_BATCH = {
    "input_ids": [[5, 6, 7, 8], [9, 10, 11, 0]],
    "position_ids": [[0, 1, 2, 0], [0, 1, 2, 0]],
    "seq_idx": [[0, 0, 0, 1], [2, 2, 2, 3]],
    "cu_seq_lens_q": [0, 3, 4, 7, 8],
    "cu_seq_lens_k": [0, 3, 4, 7, 8],
    "max_length_q": 3,
    "max_length_k": 3,
    "use_cache": False,
}
PADDED_BATCH = {
    "input_ids": [[5, 6, 7], [8, 0, 0], [9, 10, 11]],
    "attention_mask": [[1, 1, 1], [1, 0, 0], [1, 1, 1]],
}


def items(policy, **columns):
    datasets.Dataset.from_dict({"input_ids": [[5, 6, 7], [8], [9, 10, 11]]} | columns).save_to_disk("data")
    return list(padcli.batches("data", policy, style="transformers"))


def as_lists(batch):
    return {name: value.tolist() if torch.is_tensor(value) else value for name, value in batch.items()}


@pytest.mark.parametrize("policy", [{}, {"batch": {"size": 3}}], ids=["rows", "batch"])
def test_rows_and_one_whole_batch_give_the_same_tensors(policy):
    batch = padcli.collate(items(policy))
    assert as_lists(batch) == PADDED_BATCH
    assert {tensor.dtype for tensor in batch.values()} == {torch.int64}


def test_a_packed_row_has_no_boundaries():
    assert items(PACKED)[0].keys() == {"input_ids", "position_ids", "use_cache", "attention_mask", "seq_lengths"}


@pytest.mark.parametrize("name", ["label", "label_ids"])
def test_a_ragged_label_is_not_trained_on_its_padding(name):
    batch = padcli.collate(items({}, **{name: [[1, 2, 3], [4], [5, 6, 7]]}))
    assert as_lists(batch) == PADDED_BATCH | {"labels": [[1, 2, 3], [4, -100, -100], [5, 6, 7]]}


@pytest.mark.parametrize("policy", [{}, {"batch": {"size": 2}}], ids=["rows", "batch"])
def test_features_of_a_fixed_size_need_no_mask(policy):
    columns = {"input_features": [[[0.5] * 3] * 2] * 2, "labels": [[1, 2], [3]]}
    datasets.Dataset.from_dict(columns).save_to_disk("data")
    batch = padcli.collate(list(padcli.batches("data", policy, style="transformers")))
    assert as_lists(batch) == columns | {"labels": [[1, 2], [3, -100]]}


@pytest.mark.parametrize("kept", [PACKED_BATCH.keys(), {"input_ids", "position_ids"}], ids=["whole", "stripped"])
@pytest.mark.parametrize("size", [{}, {"size": 2}], ids=["rows", "batch"])
def test_packed_items_get_their_boundaries(size, kept):
    packed = items(PACKED | {"batch": PACKED["batch"] | size})
    batch = padcli.collate([{name: item[name] for name in item if name in kept} for item in packed])
    assert as_lists(batch) == PACKED_BATCH
    assert {batch[name].dtype for name in ("seq_idx", "cu_seq_lens_q", "cu_seq_lens_k")} == {torch.int32}
    assert type(batch["max_length_q"]) is type(batch["max_length_k"]) is int
    assert batch["use_cache"] is False


def test_left_padded_rows_are_not_taken_as_packed():
    batch = padcli.collate(items({"pad_side": "left"}))
    assert batch.keys() == {"input_ids", "attention_mask", "position_ids"}
    assert batch["attention_mask"][1].tolist() == [0, 0, 1]


@pytest.mark.parametrize("form", [None, "torch", "numpy"])
def test_rows_that_went_through_a_dataset(form):
    rows = datasets.Dataset.from_list(items(PACKED)).with_format(form)
    assert as_lists(padcli.collate(list(rows))) == PACKED_BATCH


@pytest.mark.parametrize("policy", [{}, {"batch": {"size": 3}}], ids=["rows", "batch"])
def test_label_becomes_labels(policy):
    assert as_lists(padcli.collate(items(policy, label=[2, 0, 1]))) == PADDED_BATCH | {"labels": [2, 0, 1]}


@pytest.mark.parametrize(
    ("policy", "message"), [({"buckets": [1, 3]}, "do not stack"), ({"batch": {"size": 2}}, "whole batches already")]
)
def test_items_that_make_no_batch_are_refused(policy, message):
    with pytest.raises(padcli.DataError, match=message):
        padcli.collate(items(policy))


@pytest.mark.parametrize(
    ("given", "message"), [([], "no item"), ([{"input_ids": [5, 6]}], "attention_mask or position_ids")]
)
def test_items_that_are_not_of_the_style_are_refused(given, message):
    with pytest.raises(padcli.DataError, match=message):
        padcli.collate(given)
