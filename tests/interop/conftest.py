"""Checks against torch, transformers, datasets and Keras themselves, for `make interop`. Nothing is downloaded."""

import os

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "KERAS_BACKEND": "torch", "TOKENIZERS_PARALLELISM": "false"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def flash_on_cpu(monkeypatch):
    """Leaves transformers' flash dispatch as it is, and replaces the kernels. Gives the list of their calls."""
    import torch
    from transformers import modeling_flash_attention_utils as flash

    calls = []

    def dense(q, k, v, causal, softmax_scale):
        """On (rows, tokens, heads, features)."""
        calls.append(q.shape)
        heads_first = (states.transpose(1, 2) for states in (q, k, v))
        attention = torch.nn.functional.scaled_dot_product_attention
        return attention(*heads_first, is_causal=causal, scale=softmax_scale).transpose(1, 2).contiguous()

    def varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal, softmax_scale):
        """On (tokens, heads, features). It insists on the types that the real kernel does."""
        lengths = cu_seqlens_q.diff().tolist()
        assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32
        assert torch.equal(cu_seqlens_q, cu_seqlens_k)
        assert type(max_seqlen_q) is type(max_seqlen_k) is int
        assert max_seqlen_q == max_seqlen_k == max(lengths)
        pieces = zip(*(states[None].split(lengths, dim=1) for states in (q, k, v)))
        return torch.cat([dense(*piece, causal, softmax_scale)[0] for piece in pieces])

    monkeypatch.setattr(flash, "_loaded_implementation", None)
    monkeypatch.setattr(
        flash, "_lazy_imports", lambda *_, **__: (dense, varlen, None, flash._pad_input, flash._unpad_input)
    )
    return calls
