"""Outputs of 0.3.0 open as they are, even those whose policies are now refused."""

import numpy as np
import pytest

import padcli
from tests.stored.tables import CASES, FOLDER
from tests.support.cli import run

each_case = pytest.mark.parametrize("kind", CASES)


@each_case
def test_verify_and_show(kind):
    assert run("verify", FOLDER / kind, "--json").json["ok"]
    assert "2 sequences in 2 rows" in " ".join(run("show", FOLDER / kind).stdout.split())
    assert "Sequence 1" in run("show", FOLDER / kind, "--sequence", 1).stdout


@each_case
def test_open_gives_the_sequences(kind):
    rows = list(padcli.open(FOLDER / kind))
    for name, sequences in CASES[kind][1].items():
        if kind == "uneven":
            lists = [zip(row[name], row[f"{name}.inner_lengths"]) for row in rows]
            assert [[words[:count].tolist() for words, count in row if count] for row in lists] == sequences
        else:
            assert [row[name][: row[f"{name}.lengths"]].tolist() for row in rows] == sequences


@pytest.mark.parametrize("kind", [kind for kind in CASES if kind != "uneven"])
def test_unpad_gives_the_sequences(kind):
    run("unpad", FOLDER / kind, "-o", "ragged")
    for name, sequences in CASES[kind][1].items():
        values, offsets = np.load(f"ragged/{name}.values.npy"), np.load(f"ragged/{name}.offsets.npy")
        assert [part.tolist() for part in np.split(values, offsets[1:-1])] == sequences


def test_unpad_says_how_to_take_uneven_lists():
    assert "words.inner_lengths" in run("unpad", FOLDER / "uneven", "-o", "ragged", status=1).stderr


def test_the_style_gives_its_labels():
    rows = padcli.open(FOLDER / "concatenated", style="transformers")
    assert [row["labels"].tolist() for row in rows] == [[-100, -100, 15, 16, 2], [-100, 22, 23, 2, -100]]
