"""Each row of docs/coming-from.md, against the library that it is about."""

import keras
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_array_equal
from torch.nn.utils import rnn

import padcli
from tests.interop.support import TARGETS, TOKENS, VOCABULARY, as_texts, save_dataset, tokenizer

TENSORS = list(map(torch.tensor, TOKENS))
TEXTS = as_texts(TOKENS)
PAD = VOCABULARY


@pytest.mark.parametrize(("padding", "pad_side"), [("pre", "left"), ("post", "right")])
@pytest.mark.parametrize(("truncating", "truncate"), [("pre", "keep_end"), ("post", "keep_start")])
def test_keras(padding, pad_side, truncating, truncate):
    theirs = keras.utils.pad_sequences(TOKENS, 6, dtype="int16", padding=padding, truncating=truncating, value=-1)
    ours, _ = padcli.pad_sequences(TOKENS, length=6, dtype="int16", pad_side=pad_side, truncate=truncate, pad_value=-1)
    assert_array_equal(ours, theirs, strict=True)


def test_keras_defaults():
    ours, _ = padcli.pad_sequences(TOKENS, length=6, pad_side="left", truncate="keep_end", dtype="int32")
    assert_array_equal(ours, keras.utils.pad_sequences(TOKENS, 6), strict=True)


@pytest.mark.parametrize("side", ["left", "right"])
def test_pad_sequence(side):
    ours, _ = padcli.pad_sequences(TENSORS, pad_value=-1, pad_side=side)
    assert_array_equal(ours, rnn.pad_sequence(TENSORS, True, -1, side).numpy(), strict=True)
    assert_array_equal(ours.swapaxes(0, 1), rnn.pad_sequence(TENSORS, False, -1, side))


def test_unpad_sequence():
    padded, lengths = padcli.pad_sequences(TENSORS)
    theirs = rnn.unpad_sequence(torch.tensor(padded), torch.tensor(lengths), batch_first=True)
    assert [row.tolist() for row in padcli.unpad_sequences(padded, lengths)] == [row.tolist() for row in theirs]


def test_dicts_of_tensors_that_need_gradients_or_are_bfloat16():
    features = [torch.randn(len(tokens), 3, requires_grad=True).bfloat16() for tokens in TOKENS]
    padded, _ = padcli.pad_sequences([{"ids": ids, "x": x, "y": ids[0]} for ids, x in zip(TENSORS, features)])
    assert_array_equal(padded["x"], rnn.pad_sequence(features, batch_first=True).detach().float().numpy(), strict=True)
    assert padded["y"].tolist() == [tokens[0] for tokens in TOKENS]


@pytest.mark.parametrize("time_major", [False, True])
def test_packed_sequences(time_major):
    padded, lengths = rnn.pad_sequence(TENSORS, batch_first=not time_major), list(map(len, TOKENS))
    theirs = rnn.pack_padded_sequence(padded, lengths, batch_first=not time_major, enforce_sorted=False)
    data, batch_sizes, _, unsorted_indices = ours = padcli.to_packed(padded, lengths, time_major=time_major)
    for array, tensor in zip(ours, theirs, strict=True):
        assert_array_equal(array, tensor.numpy(), strict=True)
    unpacked = padcli.from_packed(data, batch_sizes, unsorted_indices, length=20, time_major=time_major)
    for array, tensor in zip(unpacked, rnn.pad_packed_sequence(theirs, not time_major, total_length=20), strict=True):
        assert_array_equal(array, tensor.numpy(), strict=True)


CUT = {"padding": "longest", "truncation": True, "max_length": 8}


@pytest.mark.parametrize(
    ("options", "arguments", "settings"),
    [
        ({}, {"padding": "longest"}, {}),
        ({}, {"padding": "max_length", "max_length": 20}, {"length": 20}),
        ({}, CUT, {"max_length": 8, "truncate": "keep_start", "protect_end": 1}),
        ({}, CUT | {"max_length": 99}, {"max_length": 99, "truncate": "keep_start", "protect_end": 1}),
        ({"truncation_side": "left"}, CUT, {"max_length": 8, "truncate": "keep_end", "protect_start": 1}),
        ({"padding_side": "left"}, {"padding": True, "pad_to_multiple_of": 7}, {"pad_side": "left", "multiple_of": 7}),
    ],
    ids=str,
)
def test_tokenizer(options, arguments, settings):
    tokenize = tokenizer(**options)
    theirs = tokenize(TEXTS, **arguments)
    ours = padcli.pad_sequences(tokenize(TEXTS)["input_ids"], pad_value=tokenize.pad_token_id, **settings)
    assert_array_equal(ours[0], theirs["input_ids"])
    assert_array_equal(ours.mask, theirs["attention_mask"])
    assert_array_equal(ours.positions, (np.cumsum(theirs["attention_mask"], axis=1) - 1) * ours.mask)


def test_overflowing_tokens():
    theirs = tokenizer()(TEXTS, **CUT, add_special_tokens=False, return_overflowing_tokens=True, stride=3)
    ours = padcli.pad_sequences(TOKENS, max_length=8, truncate="split", overlap=3, pad_value=PAD)
    assert_array_equal(ours[0], theirs["input_ids"])
    assert_array_equal(ours.indices, theirs["overflow_to_sample_mapping"])


def test_label_pad_token_id():
    examples = [{"input_ids": ids, "labels": labels} for ids, labels in zip(TOKENS, TARGETS)]
    ours, _ = padcli.pad_sequences(examples, pad_value=PAD, fields={"labels": {"dims": ["target"]}})
    other, _ = padcli.pad_sequences(TARGETS, ignore=-100)
    theirs = transformers.DataCollatorForSeq2Seq(tokenizer(), label_pad_token_id=-100)(examples)
    assert_array_equal(ours["input_ids"], theirs["input_ids"])
    assert_array_equal(ours["labels"], theirs["labels"])
    assert_array_equal(other, theirs["labels"])


def test_grouping_by_length():
    transformers.TrainingArguments("checkpoints", train_sampling_strategy="group_by_length")
    source, longest = save_dataset(), {"length": "batch", "pad_value": PAD}
    for batch in padcli.batches(source, longest | {"batch": {"size": 2, "order": "ascending"}}):
        theirs = tokenizer().pad({"input_ids": [TOKENS[number] for number in batch["_index"]]}, padding="longest")
        assert_array_equal(batch["input_ids"], theirs["input_ids"])
        assert np.ptp(batch["input_ids.lengths"]) <= 3
    assert len({row["input_ids"].shape for row in padcli.batches(source, {"buckets": 3})}) == 3


def test_flattening():
    examples, total = [{"input_ids": ids, "labels": ids} for ids in TOKENS], sum(map(len, TOKENS))
    theirs = transformers.DataCollatorWithFlattening()(examples)
    examples = [example | {"attention_mask": [1] * len(example["input_ids"])} for example in examples]
    flat = padcli.pad_sequences(examples, pack="concat", length=total, batch={"order": "source"})
    assert "attention_mask" not in flat[0]
    policy = {"pack": True, "length": total, "batch": {"size": 1}}
    (packed,) = padcli.batches(save_dataset(), policy, style="transformers")
    for ours in (flat[0] | {"position_ids": flat.positions["input_ids"]}, packed):
        for name, tensor in theirs.items():
            assert_array_equal(ours[name], tensor)
