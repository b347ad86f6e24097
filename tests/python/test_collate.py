"""`padcli.collate` on ragged examples. tests/interop compares its tensors with those of Hugging Face's collators."""

import ast
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import padcli
from padcli import DataError, PolicyError

TOKENS = [[5, 6, 7], [8], [9, 10]]
PADDED = {"input_ids": [[5, 6, 7], [8, 99, 99], [9, 10, 99]], "attention_mask": [[1, 1, 1], [1, 0, 0], [1, 1, 0]]}


@pytest.fixture(autouse=True)
def arrays_for_tensors(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(as_tensor=np.asarray))


def examples(**columns):
    columns = {"input_ids": TOKENS} | columns
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def collated(items, **settings):
    batch = padcli.collate(items, **{"pad_value": 99} | settings)
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def advised_fields(raised):
    return ast.literal_eval(str(raised.value).rpartition("fields=")[2])


@pytest.mark.parametrize("kind", [list, tuple, np.uint16, lambda ids: np.array(ids, object)])
def test_tokens_get_a_mask_and_no_labels(kind):
    items = examples(input_ids=list(map(kind, TOKENS)))
    assert collated(items) == PADDED
    assert {array.dtype for array in padcli.collate(items, pad_value=0).values()} == {np.dtype(np.int64)}


def test_each_token_field_has_its_own_width_and_pad_value():
    short = [[1], [1, 1], []]
    names = ("label_ids", "completion_ids", "completion_mask", "special_tokens_mask", "token_type_ids")
    batch = collated(examples(**dict.fromkeys(names, short)))
    pads = {name: rows[2] for name, rows in batch.items() if name not in PADDED}
    assert pads == {
        "labels": [-100] * 2,
        "completion_ids": [99] * 2,
        "completion_mask": [0] * 2,
        "special_tokens_mask": [1] * 2,
        "token_type_ids": [0] * 2,
    }


def test_other_fields_are_stacked_whatever_the_axis_settings_and_text_is_left_out():
    others = {"label": [0.5, 1, 2], "pixel_mask": np.ones((3, 5, 5)), "vector": [[0.5] * 5] * 3, "weight": [True] * 3}
    texts = {"text": list("abc"), "words": [["a"], [], ["b"]], "chat": [[{"role": "user"}]] * 3, "none": [None] * 3}
    batch = padcli.collate(examples(**others, **texts), max_length=2, truncate="keep_end")
    assert {name: (array.shape[1:], array.dtype.name) for name, array in batch.items()} == {
        "input_ids": ((2,), "int64"),
        "attention_mask": ((2,), "int64"),
        "labels": ((), "float32"),
        "pixel_mask": ((5, 5), "float64"),
        "vector": ((5,), "float32"),
        "weight": ((), "bool"),
    }
    assert batch["input_ids"].tolist() == [[6, 7], [8, 0], [9, 10]]


def test_tokens_that_are_all_empty_are_still_integers():
    assert padcli.collate(examples(completion_ids=[[]] * 3), pad_value=0)["completion_ids"].dtype == np.int64


def test_left_padding_is_for_a_causal_model():
    assert collated(examples(labels=TOKENS), pad_side="left") == {
        "input_ids": [[5, 6, 7], [99, 99, 8], [99, 9, 10]],
        "attention_mask": [[1, 1, 1], [0, 0, 1], [0, 1, 1]],
        "position_ids": [[0, 1, 2], [0, 0, 0], [0, 0, 1]],
        "labels": [[-100, 6, 7], [-100] * 3, [-100, -100, 10]],
    }
    assert collated(examples(labels=[[1]] * 3), pad_side="left")["labels"] == [[1]] * 3


@pytest.mark.parametrize(
    "fields", [None, {"input_ids": {}, "labels": {}}, {"input_ids": {}, "labels": {"from": "input_ids"}}]
)
def test_examples_that_are_padded_already_keep_their_mask(fields):
    batch = collated(examples(**PADDED, labels=PADDED["input_ids"]), fields=fields)
    assert batch == PADDED | {"labels": [[5, 6, 7], [8, -100, -100], [9, 10, -100]]}


def test_another_text_is_not_hidden_by_the_mask_though_it_is_as_long():
    assert collated(examples(**PADDED, labels=[[1, 2, 2]] * 3))["labels"] == [[1, 2, 2]] * 3


def test_fields_makes_fields_of_others_and_leaves_the_rest_out():
    items = [{"prompt": [5, 6], "reply": [7], "n": 1}, {"prompt": [5], "reply": [8], "n": 2}]
    fields = {
        "input_ids": {"concatenate": ["prompt", "reply"]},
        "labels": {"concatenate": [{"from": "prompt", "fill": -100}, "reply"]},
        "answer_ids": {"from": "reply"},
    }
    assert collated(items, fields=fields) == {
        "input_ids": [[5, 6, 7], [5, 8, 99]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "labels": [[-100, -100, 7], [-100, 8, -100]],
        "answer_ids": [[7], [8]],
    }
    del fields["answer_ids"]
    assert collated(items, fields=fields, pack="concat")["labels"] == [[-100, -100, 7, -100, 8]]


def test_a_copy_of_the_tokens_must_heed_a_loss_mask():
    items = examples(completion_mask=[[0, 1, 1], [1], [0, 1]])
    with pytest.raises(PolicyError, match="'where': 'completion_mask'"):
        collated(items, fields={"input_ids": {}, "labels": {"from": "input_ids"}})
    batch = collated(items, fields={"input_ids": {}, "labels": {"from": "input_ids", "where": "completion_mask"}})
    assert batch == PADDED | {"labels": [[-100, 6, 7], [8, -100, -100], [-100, 10, -100]]}


def test_choices_share_a_width():
    items = [{"input_ids": TOKENS[:2], "label": 1}, {"input_ids": [TOKENS[2]] * 2, "label": 0}]
    assert collated(items, multiple_of=2, max_length=2, truncate="keep_start") == {
        "input_ids": [[[5, 6], [8, 99]], [[9, 10]] * 2],
        "attention_mask": [[[1, 1], [1, 0]], [[1, 1]] * 2],
        "labels": [1, 0],
    }
    items = [{"input_ids": TOKENS[:2]}, {"input_ids": TOKENS[2:]}]
    with pytest.raises(DataError, match=r"one example has 2 sequences and another has 1.*'choice', 'time'"):
        collated(items)
    batch = collated(items, fields={"input_ids": {"dims": ["choice", "time"]}})
    assert batch["attention_mask"] == [[[1, 1, 1], [1, 0, 0]], [[1, 1, 0], [0, 0, 0]]]


def test_one_row_of_all_the_examples():
    items = examples(labels=TOKENS, attention_mask=[[1] * len(ids) for ids in TOKENS])
    assert collated(items, pack="concat", max_length=2, truncate="keep_start", multiple_of=7) == {
        "input_ids": [[5, 6, 8, 9, 10, 99, 99]],
        "labels": [[-100, 6, -100, -100, 10, -100, -100]],
        "position_ids": [[0, 1, 0, 0, 1, 0, 1]],
        "seq_idx": [[0, 0, 1, 2, 2, 3, 3]],
        "cu_seq_lens_q": [0, 2, 3, 5, 7],
        "cu_seq_lens_k": [0, 2, 3, 5, 7],
        "max_length_q": 2,
        "max_length_k": 2,
        "use_cache": False,
    }
    assert collated(items, pack=True, length=3)["input_ids"] == [[5, 6, 7], [8, 9, 10]]


def test_a_label_cannot_be_packed():
    items = examples(label=[0, 1, 0])
    with pytest.raises(PolicyError, match="'label' has no place") as raised:
        collated(items, pack="concat")
    assert collated(items, pack="concat", fields=advised_fields(raised))["input_ids"] == [[5, 6, 7, 8, 9, 10]]


def test_shapes_that_differ_need_dims():
    items = examples(logps=[[0.5] * len(ids) for ids in TOKENS], mel=[np.ones((2, n)) for n in (1, 1, 4)])
    with pytest.raises(DataError, match="'logps' has the shapes") as raised:
        collated(items)
    fields = advised_fields(raised)
    batch = collated(items, fields=fields, pad_side="left", max_length=2, truncate="keep_end")
    assert (batch["logps"][1], batch["mel"][0]) == ([0, 0.5], [[1, 0, 0, 0]] * 2)


def test_values_for_each_token_are_not_left_behind():
    items = examples(logps=[[0.5] * len(ids) for ids in TOKENS])
    assert collated(items, dims=["time"])["logps"][1] == [0.5, 0, 0]
    with pytest.raises(PolicyError, match="name its axis input_ids"):
        collated(items, dims=["time"], pad_side="left")
    assert collated(items, dims=["input_ids"], pad_side="left")["logps"][1] == [0, 0, 0.5]


def test_the_mask_of_audio_goes_with_the_audio():
    items = [{"input_values": np.ones(n), "attention_mask": [1] * n, "labels": [3] * n} for n in (3, 1)]
    assert collated(items, dims=["time"], max_length=2, truncate="keep_start") == {
        "input_values": [[1, 1, 1], [1, 0, 0]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "labels": [[3, 3], [3, -100]],
    }
    assert collated(items, fields={"input_values": {"dims": ["t"]}}).keys() == {"input_values", "attention_mask"}
    items = [{"input_features": np.ones((2, 3)), "attention_mask": [1, 1, 0], "labels": [3]}]
    assert collated(items, length=2)["attention_mask"] == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("columns", "settings", "words"),
    [
        ({}, {"max_length": 2}, "collate cannot split or drop"),
        ({"labels": [[None, 1, 1], [None], [None, 1]]}, {}, "labels"),
        ({}, {"length": 2, "truncate": "split"}, "one row for each example"),
        ({}, {"drop_shorter_than": 2}, "drops no example"),
        ({}, {"pad_vlaue": 2}, "pad_value"),
        ({}, {"fields": {"labels": {}}}, "remove_unused_columns"),
        ({"input_ids": list("abc")}, {}, "Tokenise"),
        ({"input_ids": [[1], None, [2]]}, {}, "sequence 1"),
        ({"seq_lengths": [[2, 1], [1], [2]]}, {}, "packed already"),
        ({"position_ids": [[0, 1, 0], [0], [0, 1]]}, {"fields": {"input_ids": {}}}, "packed already"),
        (PADDED, {"pack": "concat"}, "hides"),
        ({}, {"pack": "concat", "pad_side": "left"}, "pad_side: right"),
    ],
)
def test_what_is_refused(columns, settings, words):
    with pytest.raises(padcli.PadError, match=words):
        collated(examples(**columns), **settings)


@pytest.mark.parametrize(
    "items",
    [
        examples(),
        examples(attention_mask=[[1] * len(ids) for ids in TOKENS]),
        examples(**PADDED, text=list("abc")),
        [PADDED] * 2,
        [{"input_ids": TOKENS, "attention_mask": [[1] * len(ids) for ids in TOKENS]}],
    ],
)
def test_with_no_setting_examples_are_told_to_pass_pad_value(items):
    with pytest.raises(DataError, match="pass pad_value"):
        padcli.collate(items)
    assert np.reshape(collated(items)["attention_mask"], (-1, 3, 3))[0].tolist() == PADDED["attention_mask"]
