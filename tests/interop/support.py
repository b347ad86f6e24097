import re

import datasets
import numpy as np
import tokenizers
import torch
import transformers
from torch.utils.data import DataLoader

import padcli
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
    "lfm2": (
        transformers.AutoModelForCausalLM,
        _SIZES | {"intermediate_size": 64, "num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
    ),
    "bert": (transformers.AutoModelForMaskedLM, _SIZES | {"intermediate_size": 64}),
    "t5": (
        transformers.AutoModelForSeq2SeqLM,
        {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    ),
}


LAYOUTS = {"right": {}, "left": {"pad_side": "left"}, "packed": {"pack": True, "length": 16}}
BATCHED = {"batch": {"size": 3}}
FLASH = "flash_attention_2"


def small_model(name, attention=None, kind=None, **settings):
    """Flash attention needs the fixture `flash_on_cpu`."""
    torch.manual_seed(0)
    usual_kind, sizes = _MODELS[name]
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(name, **tokens | sizes | settings)
    model = (kind or usual_kind).from_config(config, attn_implementation=None if attention == FLASH else attention)
    if attention == FLASH:
        model.config._attn_implementation = FLASH  # from_config would ask for a GPU
    return model.eval()


def tokenizer(pad=VOCABULARY, **options):
    """Each number is its own token, between an opening 1 and a closing 2."""
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(VOCABULARY + 1)}, "0"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.BertProcessing(("2", 2), ("1", 1))
    pad_token = tokenizers.AddedToken(str(pad), single_word=True)  # or a 3 would be found in 43
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=pad_token, **options)


def as_texts(sequences):
    return [" ".join(map(str, tokens)) for tokens in sequences]


def summed_loss(model, batch, shift=1):
    """The sum of the losses, and the number of targets. A causal model has none for a row's first token."""
    targets = int((batch["labels"][:, shift:] != -100).sum())
    with torch.no_grad():
        return (model(**batch).loss.item() * targets if targets else 0.0), targets


def mean_loss(model, batches, shift=1):
    losses, targets = zip(*(summed_loss(model, batch, shift) for batch in batches))
    return sum(losses) / sum(targets)


def alone(tokens=TOKENS, labels=TOKENS):
    """Each example as a batch of its own, made without padcli."""
    return [{"input_ids": torch.tensor([ids]), "labels": torch.tensor([own])} for ids, own in zip(tokens, labels)]


def after_one_step(model):
    """The weights after a step of SGD at rate 1, on the mean loss over all targets of the unpadded examples."""
    counts = [len(tokens) - 1 for tokens in TOKENS]
    total = sum(model(**batch).loss * count for batch, count in zip(alone(), counts) if count)
    (total / sum(counts)).backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    return model.state_dict()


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


def run_example(containing, **names):
    """Run a block of docs/training.md, and return its variables."""
    names |= {"padcli": padcli, "torch": torch, "DataLoader": DataLoader}
    exec(example("training.md", containing), names)
    return names
