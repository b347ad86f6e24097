"""The policies of docs/recipes/ on folders that `datasets` saved, against a model or a library's collator."""

import itertools
import runpy
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import transformers
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader
from trl.trainer.dpo_trainer import DataCollatorForPreference

import padcli
from tests.interop.support import (
    TARGETS,
    TOKENS,
    VOCABULARY,
    alone,
    as_texts,
    example,
    mean_loss,
    small_model,
    tokenizer,
)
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


def run_recipe(containing, **names):
    """Run a block of the recipes from Python, and return its variables."""
    names |= {"padcli": padcli, "partial": partial, "DataLoader": DataLoader, "Path": Path}
    exec(example("recipes/python-data.md", containing), names)
    return names


def test_raw_text():
    texts = as_texts([*TOKENS, [7] * 200])
    rows = run_recipe('"tokenised"', tokenizer=tokenizer(), texts=texts, labels=range(11))["rows"]
    theirs = tokenizer()(texts, padding=True, truncation=True, max_length=128, return_tensors="pt")
    torch.testing.assert_close(padcli.collate(list(rows)), dict(theirs, labels=torch.arange(11)))


def test_question_answering():
    (context,) = as_texts([range(10, 40)])
    questions = [("3 4", context, context.index("25"), context.index(" 27")), ("5", "10 11", 3, 5)]
    batch = padcli.collate(list(run_recipe("windows(", tokenizer=tokenizer(), questions=questions, width=15)["rows"]))
    spans = zip(batch["input_ids"], batch["start_positions"], batch["end_positions"])
    assert [ids[first : last + 1].tolist() for ids, first, last in spans] == [[1], [1], [25, 26], [25, 26], [1], [11]]
    assert batch["input_ids"][:5, :4].tolist() == [[1, 3, 4, 2]] * 5
    assert batch["attention_mask"][-1].tolist() == [1] * 6 + [0] * 9


def test_audio_files():
    def extractor(samples, rate):
        return samples[: len(samples) // 160 * 160].reshape(-1, 160)

    SAMPLES["raw"](Path("build/sample/raw"), np.random.RandomState(0))
    batches = run_recipe("soundfile", soundfile=soundfile, extractor=extractor)["batches"]
    for batch in batches:
        for number, row in zip(batch["_index"], padcli.unpad_sequences(batch["features"], batch["features.lengths"])):
            assert_array_equal(row, extractor(*soundfile.read(f"build/sample/raw/sounds/{batches.ids[number]}.wav")))
    assert len(batches) == 2


def test_a_dataframe():
    Path("build/sample").mkdir(parents=True)
    SAMPLES["hospital"](Path("build/sample/hospital"), np.random.RandomState(0))
    patients = dict(iter(run_recipe("read_csv", pd=pd)["events"].groupby("patient_id")))
    rows = padcli.open("padded")
    assert len(rows) == len(patients)
    for row in rows:
        events = patients[int(rows.ids[row["_index"]])]
        hours = np.diff(events.time, prepend=events.time.values[:1]) / np.timedelta64(1, "h")
        assert_array_equal(row["code"][: row["code.lengths"]], events.code[-48:])
        np.testing.assert_allclose(row["hours"][: row["code.lengths"]], hours[-48:], rtol=1e-6)


def test_t5():
    names = run_recipe("text_target", tokenizer=tokenizer(0), pairs=zip(as_texts(TOKENS), as_texts(TARGETS)))
    unpadded = alone(*([[BOS, *ids, EOS] for ids in texts] for texts in (TOKENS, TARGETS)))
    model = small_model("t5")
    assert mean_loss(model, names["loader"], 0) == pytest.approx(mean_loss(model, unpadded, 0), abs=1e-5)


@torch.no_grad()
def test_whisper():
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    sounds = [np.random.default_rng(0).normal(size=1000 * len(ids)) for ids in TOKENS]
    names = {"extractor": extractor, "tokenizer": tokenizer(), "utterances": zip(sounds, as_texts(TARGETS))}
    sizes = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 50, "init_std": 0.3}
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "decoder_start_token_id": BOS}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes, **tokens)).eval()
    losses = []
    for sound, ids in zip(sounds, TARGETS):
        features = extractor(sound, sampling_rate=16_000, return_tensors="pt").input_features
        logits = model(features, decoder_input_ids=torch.tensor([[BOS, *ids]])).logits[0]
        losses += torch.nn.functional.cross_entropy(logits, torch.tensor([*ids, EOS]), reduction="none").tolist()
    assert mean_loss(model, run_recipe("input_features", **names)["loader"], 0) == pytest.approx(np.mean(losses))


@torch.no_grad()
def test_rollouts():
    model, rollouts, terms = small_model("llama"), [], []
    for number, (prompt, completion) in enumerate(zip(TOKENS, TARGETS)):
        logps = model(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        drift = torch.arange(len(completion)) / 10
        old = (logps[range(len(completion)), completion] - drift).tolist()
        rollouts.append({"prompt_ids": prompt, "completion_ids": completion, "logps": old, "advantage": number - 2.5})
        terms += (drift.exp() * (number - 2.5)).tolist()
    loss = run_recipe("advantage", model=model, rollouts=rollouts, tokenizer=tokenizer(0))["loss"]
    assert (loss.item(), loss.dtype) == (pytest.approx(-np.mean(terms), rel=1e-4), torch.float32)
