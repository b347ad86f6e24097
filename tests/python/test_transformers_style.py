"""`style="transformers"`, without the library. `make interop` gives the same batches to real models."""

import numpy as np
import pytest

import padcli
from tests.padding.checks import saved

X = -100
IDS = [[1, 2, 3], [4], [5, 6]]
BATCHED = {"batch": {"size": 4, "order": "source"}}


def styled(data, fields=None, filler=False, dtype="uint16", **settings):
    """The first batch as lists, once it is the same from the sources and from an output."""
    data = {name: [np.array(row, dtype) for row in rows] for name, rows in data.items()}
    policy = saved(data, {"fields": {name: {"dims": ["t"]} | (fields or {}).get(name, {}) for name in data}} | settings)
    streamed = padcli.batches("data", policy, filler=filler, style="transformers")[0]
    padcli.pad("data", "out", policy)
    stored = padcli.open("out", filler=filler, style="transformers")[0]
    np.testing.assert_equal(streamed, stored)
    for name, array in [*streamed.items(), *stored.items()]:
        if name == "use_cache" or name.startswith("max_length"):
            assert type(array) is (bool if name == "use_cache" else int)
        elif array is not None and np.asarray(data.get(name, [[0]])[0]).dtype.kind != "f":
            assert array.dtype == (np.int32 if name.startswith(("seq_idx", "cu_seq")) else np.int64)
            assert array.flags.writeable
    return {name: np.asarray(array).tolist() for name, array in streamed.items()}


@pytest.mark.parametrize("sidecars", [{}, {"mask": True, "positions": True}])
def test_padded_on_the_right_it_adds_only_a_mask(sidecars):
    assert styled({"input_ids": IDS, "labels": IDS, "token_type_ids": IDS}, pad_value=2, **BATCHED, **sidecars) == {
        "input_ids": [[1, 2, 3], [4, 2, 2], [5, 6, 2]],
        "labels": [[1, 2, 3], [4, X, X], [5, 6, X]],
        "token_type_ids": [[1, 2, 3], [4, 0, 0], [5, 6, 0]],
        "attention_mask": [[1, 1, 1], [1, 0, 0], [1, 1, 0]],
    }


def test_a_row_has_no_batch_dimension_and_labels_are_never_invented():
    assert styled({"input_ids": IDS}, length=4) == {"input_ids": [1, 2, 3, 0], "attention_mask": [1, 1, 1, 0]}


def test_a_stated_mask_is_combined_with_the_padding():
    batch = styled({"input_ids": IDS, "attention_mask": [[1, 0, 1], [1], [0, 1]]}, pad_value=1, **BATCHED)
    assert batch["attention_mask"] == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_labels_on_their_own_axis_with_their_own_ignore_value():
    batch = styled({"input_ids": IDS, "labels": [[7], [9, 8], []]}, {"labels": {"dims": ["u"], "ignore": 9}}, **BATCHED)
    assert batch["labels"] == [[7, X], [X, 8], [X, X]]


def test_a_class_label_is_masked_only_in_filler():
    data, fields = {"input_ids": IDS, "labels": [0, 1, 0]}, {"labels": {"dims": []}}
    batch = styled(data, fields, filler=True, pad_side="left", **BATCHED)
    assert (batch["labels"], batch["attention_mask"][3]) == ([0, 1, 0, X], [0, 0, 0])


def test_rows_that_were_padded_before_keep_their_mask():
    data = {"input_ids": [[1, 2], [3, 0]], "attention_mask": [[1, 1], [1, 0]]}
    assert styled(data, {name: {"dims": []} for name in data}, **BATCHED) == data


def test_choices_share_a_mask():
    batch = styled({"input_ids": [[[1, 2], [3, 4]], [[5], [6]]]}, {"input_ids": {"dims": ["_", "t"]}}, **BATCHED)
    assert batch["attention_mask"] == [[[1, 1], [1, 1]], [[1, 0], [1, 0]]]


def test_padded_on_the_left_it_adds_positions_and_hides_first_labels():
    assert styled({"input_ids": IDS, "labels": IDS}, pad_side="left", **BATCHED) == {
        "input_ids": [[1, 2, 3], [0, 0, 4], [0, 5, 6]],
        "labels": [[X, 2, 3], [X, X, X], [X, X, 6]],
        "attention_mask": [[1, 1, 1], [0, 0, 1], [0, 1, 1]],
        "position_ids": [[0, 1, 2], [0, 0, 0], [0, 0, 1]],
    }


def test_packed_it_has_positions_and_no_mask():
    data = {"input_ids": IDS, "labels": IDS, "attention_mask": [[1] * len(row) for row in IDS]}
    assert styled(data, filler=True, length=5, pack="concat", segments=False, batch={"size": 3, "order": "source"}) == {
        "input_ids": [[1, 2, 3, 4, 5], [6, 0, 0, 0, 0], [0] * 5],
        "labels": [[X, 2, 3, X, X], [X] * 5, [X] * 5],
        "position_ids": [[0, 1, 2, 0, 0], [0, 0, 1, 2, 3], [0, 1, 2, 3, 4]],
        "use_cache": False,
        "seq_idx": [[0, 0, 0, 1, 2], [3, 4, 4, 4, 4], [5] * 5],
        "cu_seq_lens_q": [0, 3, 4, 5, 6, 10, 15],
        "cu_seq_lens_k": [0, 3, 4, 5, 6, 10, 15],
        "max_length_q": 5,
        "max_length_k": 5,
    }


def test_packed_rows_need_no_batches():
    row = styled({"input_ids": [[1, 2]]}, pack=True, length=5)
    no_mask = {"attention_mask": None, "seq_lengths": [2, 3]}
    assert row == {"input_ids": [1, 2, 0, 0, 0], "position_ids": [0, 1, 0, 1, 2], "use_cache": False} | no_mask


def test_each_field_of_tokens_gets_its_mask():
    data = {"chosen_input_ids": IDS, "chosen_labels": IDS, "rejected_input_ids": [[7], [8, 9], []]}
    batch = styled(data, {"rejected_input_ids": {"dims": ["u"]}}, **BATCHED)
    assert batch["chosen_attention_mask"] == [[1, 1, 1], [1, 0, 0], [1, 1, 0]]
    assert batch["rejected_attention_mask"] == [[1, 0], [1, 1], [0, 0]]
    assert batch["chosen_labels"] == [[1, 2, 3], [4, X, X], [5, 6, X]]
    assert len(batch) == 5


def test_audio_features_get_a_mask_of_their_frames():
    data = {"input_features": [np.ones((2, 3)), np.ones((2, 1))]}
    batch = styled(data, {"input_features": {"dims": ["_", "t"]}}, dtype="float32", **BATCHED)
    assert batch["attention_mask"] == [[1, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize("mask", [False, True])
def test_waveforms_get_a_mask_only_when_asked(mask):
    batch = styled({"input_values": IDS}, dtype="float32", mask=mask, **BATCHED)
    assert batch.get("attention_mask") == ([[1, 1, 1], [1, 0, 0], [1, 1, 0]] if mask else None)


@pytest.mark.parametrize("dims", [["t"], []])
@pytest.mark.parametrize("labels", [[[1, 2, 7], [3, 8, 9]], [[1, 2, 0], [3, 0, 0]]], ids=["copies", "padding"])
def test_a_stated_mask_hides_labels(labels, dims):
    data = {"input_ids": [[1, 2, 7], [3, 8, 9]], "attention_mask": [[1, 1, 0], [1, 0, 0]], "labels": labels}
    assert styled(data, {name: {"dims": dims} for name in data}, **BATCHED)["labels"] == [[1, 2, X], [3, X, X]]


def test_hidden_labels_that_may_be_targets_are_an_error_with_two_ways_out():
    data = {"input_ids": [[1, 0, 0]], "attention_mask": [[1, 0, 0]], "labels": [[4, 5, 6]]}
    with pytest.raises(padcli.DataError, match=r"axis of its own.*where: attention_mask"):
        styled(data, **BATCHED)
    assert styled(data, {"labels": {"dims": ["u"]}}, **BATCHED)["labels"] == [[4, 5, 6]]


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        ({"tokens": IDS}, {}, "needs a field named input_ids"),
        ({"input_ids": [[1, 2]], "seq_lengths": [[1, 1]]}, {}, "packed already"),
        ({"input_ids": [[1, 2]], "attention_mask": [[1, 0]]}, {"pack": True, "length": 4} | BATCHED, "hides some"),
        ({"input_ids": [[2**63]]}, {"dtype": "uint64"}, "int64 cannot hold"),
    ],
)
def test_what_no_model_could_take_is_refused(data, settings, words):
    with pytest.raises(padcli.PadError, match=words):
        styled(data, **settings)


def test_the_advice_for_packing_rows_that_were_padded_before():
    np.savez("data.npz", input_ids=[[1, 2], [3, 0]], attention_mask=[[1, 1], [1, 0]])
    policy = {"fields": {"input_ids": {"padded_mask": "attention_mask"}}, "pack": True, "length": 3} | BATCHED
    assert padcli.batches("data.npz", policy, style="transformers")[0]["input_ids"].tolist() == [[1, 2, 3]]
