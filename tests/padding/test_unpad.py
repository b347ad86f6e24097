"""`padcli unpad`. The property tests run it on every mix of settings."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.padding.checks import saved
from tests.support import cli


def pad(**settings):
    data = {"x": [np.arange(1, 7), np.arange(7, 9), np.arange(0)]}
    cli.pad("data", policy=saved(data, {"fields": {"x": {"dims": ["t"]}}} | settings))


def test_windows_are_joined_again_in_source_order():
    pad(length=4, truncate="split", overlap=1, batch={"order": "ascending", "size": 3})
    os.mkdir("ragged")
    assert "nothing lost" in cli.run("unpad", "out", "-o", "ragged").stdout
    found = {name: array.tolist() for name, array in cli.arrays("ragged").items()}
    assert found == {"x.values": [1, 2, 3, 4, 5, 6, 7, 8], "x.offsets": [0, 6, 8, 8], "_index": [0, 1, 2]}


def test_every_loss_is_reported():
    pad(length=4, truncate="keep_end", drop_shorter_than=1, pack=True, boundary_value=-1)
    report = cli.run("unpad", "out", "-o", "ragged").stdout
    assert all(part in report for part in ("2 of 8 elements lost", "Dropped 1 sequence", "boundary_value"))


@pytest.mark.parametrize("folder", ["data", "out", "policy.yaml"])
def test_nothing_is_replaced(folder):
    pad()
    before = sorted(Path().rglob("*"))
    assert "new or empty" in cli.run("unpad", "out", "-o", folder, status=2).stderr
    assert sorted(Path().rglob("*")) == before


def test_a_damaged_output_is_refused_and_leaves_nothing():
    pad()
    with open("out/x.npy", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\1")
    assert "x.npy" in cli.run("unpad", "out", "-o", "ragged", status=1).stderr
    assert not os.path.exists("ragged")


def test_a_folder_that_is_no_output():
    assert "no manifest.json" in cli.run("unpad", ".", "-o", "ragged", status=1).stderr
