"""The policies of docs/recipes/ on folders that `datasets` saved, against a model or a library's collator."""

import itertools
import runpy

import datasets
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader
from trl.trainer.dpo_trainer import DataCollatorForPreference

import padcli
from tests.interop.support import VOCABULARY, alone, as_texts, mean_loss, small_model, tokenizer
from tests.support.cli import ROOT

SAMPLES = runpy.run_path(ROOT / "docs/sample_data.py")
BOS, EOS, PAD = 1, 2, 3


def recipe(sample, policy):
    """The sample's columns, and what the policy makes of them. The stored output must equal the stream."""
    columns = SAMPLES[sample](np.random.RandomState(0))
    datasets.Dataset.from_dict(columns).save_to_disk("data", num_shards=2)
    path = ROOT / f"configs/{policy}.yaml"
    padcli.pad("data", "out", path)
    items = padcli.batches("data", path, style="transformers")
    np.testing.assert_equal(list(padcli.open("out", style="transformers")), list(items))
    return columns, items


def check_loss(rows, tokens, labels):
    model = small_model("llama")
    padded = mean_loss(model, DataLoader(rows, batch_size=16, collate_fn=padcli.collate))
    assert len(rows) == len(tokens)
    assert padded == pytest.approx(mean_loss(model, alone(tokens, labels)), abs=1e-5)


def test_chat_tuning():
    columns, rows = recipe("chats", "chat")
    tokens = [ids[:128] for ids in columns["input_ids"]]
    labels = [np.where(mask[:128], ids, -100).tolist() for ids, mask in zip(tokens, columns["assistant_masks"])]
    assert tokens != columns["input_ids"]
    check_loss(rows, tokens, labels)


def test_prompt_and_completion():
    columns, rows = recipe("completions", "completions")
    tokens, labels = [], []
    for prompt, completion in zip(columns["prompt_ids"], columns["completion_ids"]):
        kept = prompt[-max(32, 96 - 2 - len(completion)) :]
        tokens.append([BOS, *kept, *completion, EOS][:96])
        labels.append([-100, *[-100] * len(kept), *completion, EOS][:96])
    assert {ids[-1] == EOS for ids in tokens} == {True, False}
    check_loss(rows, tokens, labels)


def test_preference_pairs():
    columns, rows = recipe("preferences", "preferences")
    examples = [
        {"prompt_ids": prompt[-room:], "chosen_ids": [*chosen, EOS], "rejected_ids": [*rejected, EOS]}
        for prompt, chosen, rejected in zip(columns["prompt_ids"], columns["chosen_ids"], columns["rejected_ids"])
        if (room := 96 - 1 - max(len(chosen), len(rejected))) >= min(32, len(prompt))
    ]
    theirs, ours = DataCollatorForPreference(pad_token_id=PAD)(examples), padcli.collate(list(rows))
    theirs["labels"] = torch.where(theirs["completion_mask"] == 1, theirs["input_ids"], -100)
    for name in ("input_ids", "attention_mask", "labels"):
        assert_array_equal(torch.cat([ours[f"chosen_{name}"], ours[f"rejected_{name}"]]), theirs[name])


def test_sentence_pairs():
    columns, rows = recipe("pairs", "pairs")
    texts = as_texts(columns["premise_ids"]), as_texts(columns["hypothesis_ids"])
    options = {"truncation": "longest_first", "max_length": 48, "return_token_type_ids": True, "return_tensors": "pt"}
    theirs = dict(tokenizer(PAD)(*texts, padding="max_length", **options), labels=torch.tensor(columns["label"]))
    ours = padcli.collate(list(rows))
    torch.testing.assert_close(ours, theirs)
    model = small_model("bert", kind=transformers.AutoModelForSequenceClassification, num_labels=3)
    assert model(**ours).loss.item() == pytest.approx(model(**theirs).loss.item())


@torch.no_grad()
def test_speech_to_text():
    columns, batches = recipe("transcripts", "transcripts")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": VOCABULARY, "feature_projection_input_dim": 80, "initializer_range": 0.3}
    model = transformers.Wav2Vec2BertForCTC(transformers.Wav2Vec2BertConfig(ctc_loss_reduction="sum", **sizes)).eval()
    losses = [
        model(torch.tensor(np.array([features])), labels=torch.tensor([labels])).loss.item()
        for features, labels in zip(columns["input_features"], columns["labels"])
        if len(features) <= 160
    ]
    assert len(losses) < len(columns["labels"])
    padded = sum(model(**batch).loss.item() for batch in DataLoader(batches, batch_size=None))
    assert padded == pytest.approx(sum(losses), rel=1e-5)


@pytest.mark.parametrize(("side", "rule"), [("right", "keep_start"), ("left", "keep_end")])
@pytest.mark.parametrize("length", [5, 6, 16, 17, 43, 44, 82, 83])
def test_shorten_is_longest_first_on_all_pairs_of_lengths(length, side, rule):
    sizes = list(itertools.product(range(41), repeat=2))
    first, second = (
        [list(range(4, 4 + size)) for size, _ in sizes],
        [list(range(49, 49 - size, -1)) for _, size in sizes],
    )
    datasets.Dataset.from_dict({"first": first, "second": second}).save_to_disk("data")
    policy = {"fields": {"input_ids": {"concatenate": [BOS, "first", EOS, "second", EOS]}}, "pad_value": PAD}
    padcli.pad("data", "out", policy | {"length": length, "shorten": {"first": rule, "second": rule}})
    options = {"truncation": "longest_first", "padding": "max_length", "max_length": length}
    theirs = tokenizer(PAD, truncation_side=side)(as_texts(first), as_texts(second), **options)
    assert_array_equal(np.load("out/input_ids.npy"), theirs["input_ids"])
