"""`padcli unpad`. The property tests run it on every mix of settings."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.padding.cases import sequences
from tests.padding.checks import check_unpad, padded, saved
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


# Sequences, rows and chunks all end within the tiles of the result, and tiles within each dimension of a sequence.
LONG = {
    "frames": ([(3000, 61), (0, 61), (5, 61), (4001, 61)], ["t"]),
    "channels": ([(61, 3000), (61, 0), (61, 5), (61, 4001)], ["_", "t"]),
    "inner": ([(2, 9001, 7, 3), (2, 0, 7, 3), (2, 4000, 7, 3)], ["_", "t"]),
    "thick": ([(2, 150_001), (0, 150_001), (1, 150_001)], ["t"]),
}
SHUFFLED = {"batch": {"size": 3, "order": "shuffle"}}


@pytest.mark.parametrize(
    ("name", "settings", "format"),
    [
        ("frames", {"length": 700, "truncate": "split", "overlap": 99, "pad_before": 5, **SHUFFLED}, "zarr"),
        ("frames", {"length": 2500, "pack": "concat"}, "npy"),
        ("channels", {"length": 2500, "truncate": "split", "buckets": [600, 2500], "pad_side": "left"}, "zarr"),
        ("channels", {"length": 7100, "pack": True}, "zarr"),
        ("inner", {"length": 1000, "truncate": "split", "overlap": 1, **SHUFFLED}, "npy"),
        ("inner", {"pad_side": "both", **SHUFFLED}, "zarr"),
        ("thick", {"pad_side": "left"}, "npy"),
    ],
)
def test_sequences_that_are_longer_than_a_tile(name, settings, format):
    shapes, dims = LONG[name]
    policy = settings | {"fields": {"x": {"dims": dims}}, "output": {"format": format}}
    check_unpad(*padded({"x": sequences(shapes, "float64")}, policy))


def test_a_folder_that_is_no_output():
    assert "no manifest.json" in cli.run("unpad", ".", "-o", "ragged", status=1).stderr
