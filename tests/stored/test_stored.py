"""What a released padcli wrote still opens whole."""

from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.stored.sample import DATA, LENGTHS
from tests.support.cli import manifest, pad, run

OUTPUTS = sorted(Path(__file__).parent.glob("format_*/*"))
each_output = pytest.mark.parametrize("out", OUTPUTS, ids=lambda out: f"{out.parent.name}-{out.name}")


def test_every_format_and_kind_is_stored():
    assert sum(out.parent.name == "format_1" for out in OUTPUTS) == 9


@each_output
def test_verify_finds_it_whole(out):
    assert run("verify", out, "--json").json["ok"]


@each_output
def test_unpad_gives_the_sequences_back(out):
    run("unpad", out, "-o", "ragged")
    for name, sequences in DATA.items():
        np.testing.assert_array_equal(np.load(f"ragged/{name}.values.npy"), np.concatenate(sequences), strict=True)
        assert np.diff(np.load(f"ragged/{name}.offsets.npy")).tolist() == list(LENGTHS)


@each_output
def test_open_gives_every_element(out):
    for name, sequences in DATA.items():
        values = np.concatenate([batch[name].ravel() for batch in padcli.open(out)])
        assert set(values.tolist()) == {0, *np.concatenate(sequences).tolist()}


@each_output
def test_its_policy_still_runs(out):
    for name, sequences in DATA.items():
        Path("data", name).mkdir(parents=True)
        for number, sequence in enumerate(sequences):
            np.save(f"data/{name}/s{number}.npy", sequence)
    pad("data", policy=manifest(out)["policy"])
    assert manifest()["parts"] == manifest(out)["parts"]
