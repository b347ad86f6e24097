"""What a released padcli wrote still opens whole."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.stored.sample import DATA, save
from tests.support.cli import arrays, manifest, pad, run

OUTPUTS = sorted(Path(__file__).parent.glob("format_?/*"))
each_output = pytest.mark.parametrize("out", OUTPUTS, ids=lambda out: f"{out.parent.name}-{out.name}")


def stored_sequences(out):
    """Each field's sequences, with `boundary_value` at the start of each packed piece where the field has one."""
    fields = {}
    for name, settings in manifest(out)["policy"]["fields"].items():
        fields[name] = [sequence.copy() for sequence in DATA[name]]
        if settings.get("boundary_value") is not None:
            for _, _, length, number, start in np.load(out / "_segments.npy"):
                fields[name][number][start : start + min(length, 1)] = settings["boundary_value"]
    return fields


def test_every_format_and_kind_is_stored():
    assert Counter(out.parent.name for out in OUTPUTS) == {"format_1": 9, "format_2": 15, "format_3": 15}


@each_output
def test_verify_finds_it_whole(out):
    assert run("verify", out, "--json").json["ok"]


@each_output
def test_unpad_gives_the_sequences_back(out):
    run("unpad", out, "-o", "ragged")
    for name, sequences in stored_sequences(out).items():
        np.testing.assert_array_equal(np.load(f"ragged/{name}.values.npy"), np.concatenate(sequences), strict=True)
        assert np.diff(np.load(f"ragged/{name}.offsets.npy")).tolist() == list(map(len, sequences))


@each_output
def test_open_gives_every_element(out):
    for name, sequences in stored_sequences(out).items():
        padding = manifest(out)["policy"]["fields"][name].get("pad_value", 0)
        values = np.concatenate([batch[name].ravel() for batch in padcli.open(out)])
        assert set(values.tolist()) == {padding, *np.concatenate(sequences).tolist()}


@each_output
def test_its_policy_still_runs(out):
    save(Path("data"))
    pad("data", policy=manifest(out)["policy"])
    assert manifest()["parts"] == manifest(out)["parts"]
    if out.parent.name != "format_1":  # since then, labels are padded with -100 and `pack` chooses other rows
        for part in manifest()["parts"]:
            np.testing.assert_equal(arrays(f"out/{part['path']}"), arrays(out / part["path"]))
