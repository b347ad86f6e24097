import re

import datasets
import numpy as np
import torch
import transformers

from tests.support.cli import ROOT

VOCABULARY = 50
_RNG = np.random.default_rng(0)
TOKENS = [_RNG.integers(3, VOCABULARY, length).tolist() for length in (9, 2, 14, 5, 1, 7, 11, 3, 6, 4)]
TARGETS = [_RNG.integers(3, VOCABULARY, length).tolist() for length in (3, 6, 2, 8, 4, 1, 5, 7, 2, 3)]
# Large weights, so that a token which attends to a wrong one changes the loss by far more than the tolerance.
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
_MODELS = {
    "gpt2": (transformers.AutoModelForCausalLM, _SIZES),
    "llama": (transformers.AutoModelForCausalLM, _SIZES | {"intermediate_size": 64}),
    "bloom": (transformers.AutoModelForCausalLM, _SIZES),
    "mamba": (transformers.AutoModelForCausalLM, {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}),
    "bert": (transformers.AutoModelForMaskedLM, _SIZES | {"intermediate_size": 64}),
    "t5": (
        transformers.AutoModelForSeq2SeqLM,
        {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    ),
}


def small_model(name, attention=None):
    torch.manual_seed(0)
    kind, sizes = _MODELS[name]
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(name, **tokens, **sizes)
    return kind.from_config(config, attn_implementation=attention).eval()


def save_dataset(labels=TOKENS, folder="data"):
    """As `datasets` saves it, in dtypes that no model takes."""
    features = {"input_ids": datasets.List(datasets.Value("uint16")), "labels": datasets.List(datasets.Value("int32"))}
    columns = {"input_ids": TOKENS, "labels": labels}
    datasets.Dataset.from_dict(columns, datasets.Features(features)).save_to_disk(folder)
    return folder


def example(page, containing, language="python"):
    """The one block of code on a page of the docs that has this text."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block
