"""`model(**batch)` has the loss of the unpadded examples."""

import doctest
from itertools import product

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification
from transformers.models.lfm2 import modeling_lfm2

import padcli
from tests.interop.support import (
    BATCHED,
    FLASH,
    LAYOUTS,
    TARGETS,
    TOKENS,
    after_one_step,
    alone,
    example,
    mean_loss,
    run_example,
    save_dataset,
    small_model,
)


def unpadded_loss(model, numbers, labels, shift):
    return mean_loss(model, [alone(TOKENS, labels)[number] for number in numbers], shift)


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


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "attention"), [*product(["gpt2", "llama"], ["sdpa", "eager"]), ("llama", FLASH)])
def test_causal_models(name, layout, attention, flash_on_cpu):
    """The flash dispatch cannot run GPT-2 in float32."""
    check_losses(small_model(name, attention), LAYOUTS[layout] | BATCHED, shift=1)
    assert bool(flash_on_cpu) == (attention == FLASH)


@pytest.mark.parametrize("attention", ["sdpa", "eager", FLASH])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_that_a_loader_stacks(layout, attention, flash_on_cpu):
    loader = run_example("batch_size=4, collate_fn=", sources=save_dataset(), policy=LAYOUTS[layout])["loader"]
    assert len(next(iter(loader))["input_ids"]) == 4
    expected = mean_loss(small_model("llama"), alone())
    assert mean_loss(small_model("llama", attention), loader) == pytest.approx(expected, abs=1e-4)


def packed_batches(without=()):
    batches = padcli.batches(save_dataset(), LAYOUTS["packed"] | {"batch": {"size": 2}}, style="transformers")
    return [{key: batch[key] for key in batch if key not in without} for batch in DataLoader(batches, batch_size=None)]


def test_flash_attention_leaks_without_the_boundaries(flash_on_cpu):
    model, expected = small_model("llama", FLASH), mean_loss(small_model("llama"), alone())
    assert mean_loss(model, packed_batches()) == pytest.approx(expected, abs=1e-4)
    assert abs(mean_loss(model, packed_batches(without=["cu_seq_lens_q", "cu_seq_lens_k"])) - expected) > 0.01


@pytest.mark.parametrize("layout", ["right", "left"])
def test_a_hybrid_model_takes_padded_batches(layout):
    check_losses(small_model("lfm2"), LAYOUTS[layout] | BATCHED, shift=1)


def test_a_hybrid_model_without_its_kernel_refuses_packed_batches_and_would_leak_without_seq_idx():
    model = small_model("lfm2")
    with pytest.raises(ValueError, match="packed sequences apart"):
        mean_loss(model, packed_batches())
    bare = packed_batches(without=["seq_idx", "cu_seq_lens_q", "cu_seq_lens_k"])
    assert abs(mean_loss(model, bare) - mean_loss(model, alone())) > 1e-3


def test_seq_idx_keeps_pieces_apart_in_a_convolution_that_reads_it(monkeypatch):
    model, convolve = small_model("lfm2"), modeling_lfm2.causal_conv1d_fn
    expected = mean_loss(model, alone())

    def convolve_each_piece(states, weight, bias, seq_idx, **_):
        assert seq_idx.dtype == torch.int32
        sizes = [numbers.unique_consecutive(return_counts=True)[1].tolist() for numbers in seq_idx]
        rows = [row[None].split(own, dim=2) for row, own in zip(states, sizes, strict=True)]
        return torch.cat([torch.cat([convolve(piece, weight, bias) for piece in row], dim=2) for row in rows])

    monkeypatch.setattr(modeling_lfm2, "causal_conv1d_fn", convolve_each_piece)
    assert mean_loss(model, packed_batches()) == pytest.approx(expected, abs=1e-4)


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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_docs_check_passes_a_model_that_is_right(layout):
    policy = {"fields": {"input_ids": {}, "labels": {}}} | LAYOUTS[layout] | BATCHED
    model = small_model("llama")
    names = run_example("def summed_loss", model=model, sources=save_dataset(), policy=policy)
    targets = sum(len(tokens) - 1 for tokens in TOKENS)
    assert names["summed_loss"](names["unpadded"]) == pytest.approx(mean_loss(model, alone()) * targets)


def test_the_docs_check_fails_a_model_that_leaks():
    policy = {"fields": {"input_ids": {}, "labels": {}}} | LAYOUTS["packed"] | BATCHED
    with pytest.raises(AssertionError, match="not close"):
        run_example("def summed_loss", model=small_model("bloom"), sources=save_dataset(), policy=policy)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accumulated_gradients_are_those_of_the_mean_over_all_targets(layout):
    model, expected = small_model("llama"), small_model("llama")
    names = {"sources": save_dataset(), "policy": LAYOUTS[layout] | BATCHED, "batches_a_step": 4}
    run_example("batches_a_step", model=model, optimizer=torch.optim.SGD(model.parameters(), lr=1), **names)
    torch.testing.assert_close(model.state_dict(), after_one_step(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("pad_value", "is_right"), [(2, True), (0, False)])
def test_a_causal_classifier_needs_its_own_pad_token(pad_value, is_right):
    model = small_model("llama", kind=AutoModelForSequenceClassification, pad_token_id=2)
    rows = padcli.batches(save_dataset(), {"fields": {"input_ids": {}}, "pad_value": pad_value}, style="transformers")
    expected = torch.cat([model(torch.tensor([tokens])).logits for tokens in TOKENS])
    assert torch.allclose(model(**padcli.collate(list(rows))).logits, expected, atol=1e-4) == is_right


def test_the_recipes_mask_keeps_pieces_apart_in_torchs_attention():
    padcli.pad(save_dataset(), "out/packed", {"pack": True, "length": 256} | BATCHED)
    names = {"np": np, "padcli": padcli}
    for line in doctest.DocTestParser().get_examples(example("recipes/language-models.md", "attends =", "pycon")):
        exec(line.source, names)
    attention, states = torch.nn.functional.scaled_dot_product_attention, torch.randn(1, 2, 256, 8)
    together = attention(states, states, states, attn_mask=torch.from_numpy(names["attends"]))
    assert together.isfinite().all()
    for _, start, length, _, _ in names["batch"]["_segments"]:
        piece = states[:, :, start : start + length]
        torch.testing.assert_close(
            together[:, :, start : start + length], attention(piece, piece, piece, is_causal=True)
        )
