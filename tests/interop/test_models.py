"""`model(**batch)` has the loss of the unpadded examples."""

import doctest

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import padcli
from tests.interop.support import TARGETS, TOKENS, example, save_dataset, small_model

LAYOUTS = {"right": {}, "left": {"pad_side": "left"}, "packed": {"pack": True, "length": 16}}
BATCHED = {"batch": {"size": 3}}


def summed_loss(model, batch, shift):
    """The sum of the losses, and the number of targets. A causal model has none for a row's first token."""
    targets = int((batch["labels"][:, shift:] != -100).sum())
    with torch.no_grad():
        return (model(**batch).loss.item() * targets if targets else 0.0), targets


def unpadded_loss(model, numbers, labels, shift):
    inputs = [{"input_ids": torch.tensor([TOKENS[n]]), "labels": torch.tensor([labels[n]])} for n in numbers]
    losses, targets = zip(*(summed_loss(model, alone, shift) for alone in inputs))
    return sum(losses) / sum(targets)


def numbers_in(batch):
    return (batch["_segments"][:, 3] if "_segments" in batch else batch["_index"]).tolist()


def check_losses(model, policy, labels=TOKENS, shift=0):
    source = save_dataset(labels)
    padcli.pad(source, "out", policy)
    expected = [unpadded_loss(model, numbers_in(batch), labels, shift) for batch in padcli.open("out")]
    streamed = padcli.batches(source, policy, style="transformers")
    for batches in (streamed, padcli.open("out", filler=True, style="transformers")):
        with torch.no_grad():
            losses = [model(**batch).loss.item() for batch in DataLoader(batches, batch_size=None)]
        assert losses == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("attention", [None, "eager"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_causal_models(name, layout, attention):
    check_losses(small_model(name, attention), LAYOUTS[layout] | BATCHED, shift=1)


def test_bert():
    labels = [[token if at % 3 == 0 else -100 for at, token in enumerate(tokens)] for tokens in TOKENS]
    check_losses(small_model("bert"), BATCHED, labels)


def test_t5():
    fields = {"input_ids": {"dims": ["source"]}, "labels": {"dims": ["target"]}}
    check_losses(small_model("t5"), {"fields": fields} | BATCHED, TARGETS)


@pytest.mark.parametrize(("name", "shift"), [("bert", 0), ("bloom", 1), ("mamba", 1)])
def test_models_that_the_docs_warn_of_get_only_right_padding_right(name, shift):
    check_losses(small_model(name), BATCHED, shift=shift)
    with pytest.raises(AssertionError):
        check_losses(small_model(name), LAYOUTS["packed"] | BATCHED, shift=shift)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_trainer_recipe_trains_on_just_those_inputs(layout):
    model, seen = small_model("llama"), []
    model.register_forward_pre_hook(lambda _, arguments, keywords: seen.append(dict(keywords)), with_kwargs=True)
    names = {"padcli": padcli, "model": model, "sources": save_dataset(), "policy": LAYOUTS[layout] | BATCHED}
    before = unpadded_loss(model, range(len(TOKENS)), TOKENS, 1)
    seen.clear()
    exec(example("training.md", "Trainer("), names)

    def spelt(batch):
        return str(
            {name: torch.as_tensor(batch[name]).tolist() for name in sorted(batch.keys() - {"num_items_in_batch"})}
        )

    assert sorted(map(spelt, seen)) == sorted(list(map(spelt, names["batches"])) * 3)
    assert names["trainer"].evaluate(names["batches"])["eval_loss"] > 0
    assert unpadded_loss(model.eval(), range(len(TOKENS)), TOKENS, 1) < before


def test_the_recipes_mask_keeps_pieces_apart_in_torchs_attention():
    padcli.pad(save_dataset(), "out/packed", {"pack": True, "length": 256} | BATCHED)
    names = {"np": np, "padcli": padcli}
    for line in doctest.DocTestParser().get_examples(example("recipes.md", "attends =", "pycon")):
        exec(line.source, names)
    attention, states = torch.nn.functional.scaled_dot_product_attention, torch.randn(1, 2, 256, 8)
    together = attention(states, states, states, attn_mask=torch.from_numpy(names["attends"]))
    assert together.isfinite().all()
    for _, start, length, _, _ in names["batch"]["_segments"]:
        piece = states[:, :, start : start + length]
        torch.testing.assert_close(
            together[:, :, start : start + length], attention(piece, piece, piece, is_causal=True)
        )
