"""`padcli.collate`, which needs torch."""

from functools import partial

import datasets
import pytest
import torch
import transformers
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

import padcli
from tests.interop.support import TARGETS, TOKENS, as_texts, small_model, tokenizer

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


PAD = 49
WITH_TYPES = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
WIDTHS = [({}, {}), ({"multiple_of": 8}, {"pad_to_multiple_of": 8})]
WIDTHS += [({"length": 24}, {"padding": "max_length", "max_length": 24})]
CUT = {"max_length": 8, "truncate": "keep_start", "protect_end": 1}


def tokenised(texts=TOKENS, **options):
    return [dict(tokenizer(PAD, **WITH_TYPES)(text, **options)) for text in as_texts(texts)]


def assert_equal(ours, theirs, names=None):
    assert names or ours.keys() == theirs.keys()
    for name in names or theirs:
        torch.testing.assert_close(ours[name], theirs[name], rtol=0, atol=0, msg=name)


def with_labels(examples, labels, name="labels"):
    return [example | {name: own} for example, own in zip(examples, labels)]


COLLATORS = {
    "class": (transformers.DataCollatorWithPadding, lambda examples: with_labels(examples, range(10), "label")),
    "score": (transformers.DataCollatorWithPadding, lambda examples: with_labels(examples, [0.1] * 10, "label")),
    "tags": (
        transformers.DataCollatorForTokenClassification,
        lambda examples: with_labels(examples, [example["input_ids"] for example in examples]),
    ),
    "seq2seq": (transformers.DataCollatorForSeq2Seq, lambda examples: with_labels(examples, [t[:8] for t in TARGETS])),
    "choices": (
        transformers.DataCollatorForMultipleChoice,
        lambda examples: [
            {name: [one[name], other[name]] for name in one} | {"label": 1}
            for one, other in zip(examples[:5], examples[5:])
        ],
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), WIDTHS)
@pytest.mark.parametrize("task", COLLATORS)
def test_examples_are_padded_as_hugging_faces_collators_do(task, ours, theirs):
    collator, examples_of = COLLATORS[task]
    expected = collator(tokenizer(PAD, **WITH_TYPES), **theirs)(examples_of(tokenised()))
    assert_equal(padcli.collate(examples_of(tokenised()), pad_value=PAD, **ours), expected)


@pytest.mark.parametrize("task", COLLATORS)
def test_max_length_cuts_as_the_tokenizer_does(task):
    collator, examples_of = COLLATORS[task]
    expected = collator(tokenizer(PAD, **WITH_TYPES))(examples_of(tokenised(truncation=True, max_length=8)))
    assert_equal(padcli.collate(examples_of(tokenised()), pad_value=PAD, **CUT), expected)


@pytest.mark.parametrize(("cut", "truncation"), [({}, {}), (CUT, {"truncation": True, "max_length": 8})])
@pytest.mark.parametrize("multiple", [None, 8])
def test_it_pads_and_flattens_as_trl_does(multiple, cut, truncation):
    examples, short = ([{"input_ids": one["input_ids"]} for one in tokenised(**own)] for own in ({}, truncation))
    ours = {"pad_value": PAD, "multiple_of": multiple, "fields": {"input_ids": {}, "labels": {"from": "input_ids"}}}
    theirs = partial(DataCollatorForLanguageModeling, PAD, pad_to_multiple_of=multiple)
    assert_equal(padcli.collate(examples, **ours, **cut), theirs()(short))
    names = ["input_ids", "labels", "position_ids", "seq_idx", "max_length_q"]
    assert_equal(padcli.collate(examples, **ours, **cut, pack="concat"), theirs(padding_free=True)(short), names)


def test_it_flattens_as_transformers_does():
    examples = COLLATORS["tags"][1](tokenised(return_token_type_ids=False))
    expected = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(examples)
    batch = padcli.collate(examples, pack="concat")
    assert batch.pop("use_cache") is False
    assert_equal(batch, expected)


@pytest.mark.parametrize(
    ("model", "collator", "settings"),
    [
        ("t5", transformers.DataCollatorForSeq2Seq, {}),
        ("llama", transformers.DataCollatorForTokenClassification, {"multiple_of": 8}),
        ("llama", transformers.DataCollatorForTokenClassification, {"pad_side": "left"}),
        ("llama", transformers.DataCollatorForTokenClassification, {"pack": "concat"}),
    ],
)
def test_a_trainer_run_has_the_loss_that_it_has_with_their_collator(model, collator, settings):
    data = datasets.Dataset.from_list(COLLATORS["seq2seq" if model == "t5" else "tags"][1](tokenised()))
    data = data.remove_columns("token_type_ids").add_column("text", as_texts(TOKENS))

    def loss(collate):
        options = {"per_device_train_batch_size": 4, "max_steps": 3, "save_strategy": "no", "use_cpu": True}
        dropout = {"dropout_rate": 0.0} if model == "t5" else {}
        arguments = transformers.TrainingArguments("checkpoints", **options, report_to=[])
        return transformers.Trainer(small_model(model, **dropout), arguments, collate, data).train().training_loss

    ours = loss(partial(padcli.collate, pad_value=0, **settings))
    assert ours == pytest.approx(loss(collator(tokenizer(0))), rel=1e-4)
