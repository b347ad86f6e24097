"""Checks against torch, transformers, datasets and Keras themselves, for `make interop`. Nothing is downloaded."""

import os

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "KERAS_BACKEND": "torch", "TOKENIZERS_PARALLELISM": "false"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
