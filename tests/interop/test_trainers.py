"""Trainer and SFTTrainer, as docs/training.md sets them up, learn and predict as on the unpadded examples."""

import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments

import padcli
from tests.interop.support import (
    BATCHED,
    FLASH,
    LAYOUTS,
    TOKENS,
    after_one_step,
    alone,
    mean_loss,
    run_example,
    save_dataset,
    small_model,
    tokenizer,
)
from tests.support.cli import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")
# One step of plain SGD over the whole dataset, so that the weights show the gradient.
ONE_STEP = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "num_train_epochs": 1, "use_cpu": True}
ONE_STEP |= {"gradient_accumulation_steps": 10}
CLASSES = [number % 2 for number in range(len(TOKENS))]


def check_step(model):
    torch.testing.assert_close(model.state_dict(), after_one_step(small_model("llama")), atol=1e-4, rtol=0)


@pytest.mark.parametrize("attention", ["sdpa", "eager", FLASH])
@pytest.mark.parametrize("items", ["rows", "batches"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_trainer_takes_the_step_of_the_unpadded_examples(layout, items, attention, flash_on_cpu):
    settings, size = ({}, 3) if items == "rows" else (BATCHED, 1)
    data = padcli.batches(save_dataset(), LAYOUTS[layout] | settings, style="transformers")
    model = small_model("llama", attention)
    arguments = TrainingArguments("checkpoints", per_device_train_batch_size=size, **ONE_STEP)
    result = Trainer(model, arguments, train_dataset=data, data_collator=padcli.collate).train()
    assert result.training_loss == pytest.approx(mean_loss(small_model("llama"), alone()), abs=1e-4)
    check_step(model)


@pytest.mark.parametrize("attention", ["sdpa", "eager", FLASH])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_sft_recipe_takes_the_step_of_the_unpadded_examples(layout, attention, flash_on_cpu):
    model = small_model("llama", attention)
    tokenised = datasets.Dataset.from_dict({"input_ids": TOKENS, "labels": TOKENS}).shuffle(seed=0)
    names = {"tokenised": tokenised, "policy": LAYOUTS[layout], "tokenizer": tokenizer(pad=0, eos_token="2")}
    options = ONE_STEP | {"per_device_train_batch_size": 3, "bf16": False}
    trainer = run_example("SFTTrainer(", model=model, options=options, **names)["trainer"]
    expected = mean_loss(small_model("llama"), alone())
    assert trainer.state.log_history[-1]["train_loss"] == pytest.approx(expected, abs=1e-4)
    check_step(model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_trainer_recipe_learns_and_predicts_each_example(layout):
    model, source = small_model("llama"), save_dataset()
    before = mean_loss(model, alone())
    names = {"sources": source, "policy": LAYOUTS[layout], "test_sources": source, "test_policy": {}}
    predictions = run_example("trainer.predict", model=model, **names)["predictions"]
    assert mean_loss(model.eval(), alone()) < before
    for tokens, logits in zip(TOKENS, predictions, strict=True):
        expected = model(torch.tensor([tokens])).logits[0].detach()
        np.testing.assert_allclose(logits[: len(tokens)], expected, atol=1e-4)


def save_classes():
    datasets.Dataset.from_dict({"input_ids": TOKENS, "label": CLASSES}).save_to_disk("classes")
    return "classes"


def classifier(rows_a_batch):
    model = small_model("bert", kind=AutoModelForSequenceClassification)
    arguments = TrainingArguments("checkpoints", per_device_eval_batch_size=rows_a_batch, use_cpu=True)
    logits = torch.cat([model(torch.tensor([tokens])).logits for tokens in TOKENS]).detach()
    return Trainer(model, arguments, data_collator=padcli.collate), logits


def check_predictions(source, world_size):
    """Ten examples in threes, so the last batch is short and two ranks do not get equal shares."""
    trainer, logits = classifier(3)
    assert trainer.args.world_size == world_size
    result = trainer.predict(padcli.batches(source, style="transformers"))
    np.testing.assert_allclose(result.predictions, logits, atol=1e-4)
    assert result.label_ids.tolist() == CLASSES


def predict_on_rank(rank, source, rendezvous):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=2)
    check_predictions(source, 2)
    torch.distributed.destroy_process_group()


def test_predict_gives_each_example_once_on_one_rank():
    check_predictions(save_classes(), 1)


def test_predict_gives_each_example_once_on_two_ranks(tmp_path):
    torch.multiprocessing.spawn(predict_on_rank, (save_classes(), (tmp_path / "rendezvous").as_uri()), nprocs=2)


def test_evaluate_gives_the_mean_loss_of_the_examples():
    trainer, logits = classifier(3)
    loss = trainer.evaluate(padcli.batches(save_classes(), style="transformers"))["eval_loss"]
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(logits, torch.tensor(CLASSES)).item(), abs=1e-4)


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_trainers_own_collators_keep_packed_examples_apart_or_fail(has_tokenizer):
    rows = padcli.batches(save_dataset(), LAYOUTS["packed"], style="transformers")
    arguments = TrainingArguments("checkpoints", per_device_train_batch_size=1, **ONE_STEP)
    processor = tokenizer(pad=0) if has_tokenizer else None
    trainer = Trainer(small_model("llama"), arguments, train_dataset=rows, processing_class=processor)
    if has_tokenizer:  # its collator would make up a mask
        with pytest.raises((ValueError, TypeError, RuntimeError)):
            trainer.train()
    else:
        assert trainer.train().training_loss == pytest.approx(mean_loss(small_model("llama"), alone()), abs=1e-4)


def test_rows_map_back_to_their_examples():
    policy = {"length": 7, "truncate": "drop"}
    numbers = run_example('row["_index"]', test_sources=save_dataset(), test_policy=policy)["numbers"]
    assert numbers == [number for number, tokens in enumerate(TOKENS) if len(tokens) <= 7]


def train_on_a_rank():
    model, seen = small_model("llama").train(), []
    model.register_forward_pre_hook(lambda _, __, batch: seen.extend(batch["input_ids"].tolist()), with_kwargs=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    policy = {"batch": {"size": 1}, "length": "batch"}
    names = run_example("Accelerator()", sources="data", policy=policy, model=model, optimizer=optimizer, epochs=1)
    Path(f"rank{names['accelerator'].process_index}.json").write_text(json.dumps(seen))


def test_accelerate_deals_each_batch_to_one_rank():
    save_dataset()
    program = f"import accelerate, {__name__} as test; accelerate.debug_launcher(test.train_on_a_rank)"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True, timeout=300)
    seen = [json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1)]
    assert (list(map(len, seen)), sorted(seen[0] + seen[1])) == ([5, 5], sorted(TOKENS))
