"""`padcli inspect` against a plain computation."""

import math
import os
import sys
from fractions import Fraction

import numpy as np
import pytest

from tests.inference.cases import MEL, SQUARE, F, T, U, Y, fields_of, under
from tests.inference.datasets import each, floats, ragged, seqs, write
from tests.support.cli import pad, run

SKEWED = np.random.default_rng(0).geometric(0.02, 500).tolist()


@pytest.mark.parametrize("lengths", [SKEWED, list(range(1, 1001)), [4], [3, 3], [0, 0, 0, 5], [0, 0], [1, 13]], ids=len)
def test_the_numbers_are_right(lengths):
    write(under("{}.npy", x=np.ones((sum(lengths), 3), "int16"), lengths=lengths))
    report = run("inspect", "data", "--json").json
    axis, ordered = report["axes"]["time"], sorted(lengths)
    assert report["sequences"] == report["fields"]["x"]["count"] == len(lengths)
    assert (axis["min"], axis["max"], axis["elements"]) == (min(lengths), max(lengths), sum(lengths))
    assert axis["mean"] == pytest.approx(np.mean(lengths))
    for rule, length in axis["percentiles"].items():
        assert length == ordered[math.ceil(Fraction(rule[1:]) * len(lengths) / 100) - 1]
    assert sum(bar["count"] for bar in axis["histogram"]) == len(lengths)
    for bar in axis["histogram"]:
        assert bar["count"] == sum(bar["from"] <= length <= bar["to"] for length in lengths)
    widths = [option["width"] for option in axis["candidates"]]
    assert widths == sorted({max(width, 1) for width in [*axis["percentiles"].values(), max(lengths)]})
    for width, option in zip(widths, axis["candidates"]):
        assert option["padding"] == sum(max(width - length, 0) for length in lengths)
        assert option["lost"] == sum(max(length - width, 0) for length in lengths)
        assert option["truncated"] == sum(length > width for length in lengths)
        assert option["bytes"] == len(lengths) * width * 3 * 2


def test_each_field_is_described_and_sized():
    write(fields_of("{f}/{}.npy", mel=MEL, distances=SQUARE, tokens=U, label=Y))
    report = run("inspect", "data", "--json").json
    assert {name: (field["dtype"], field["shape"]) for name, field in report["fields"].items()} == {
        "distances": ("float32", ["distances", "distances"]),
        "label": ("int64", []),
        "mel": ("float32", ["distances", 4]),
        "tokens": ("int32", ["tokens"]),
    }
    assert [option["bytes"] for option in report["axes"]["distances"]["candidates"]] == [
        3 * (width * width * 4 + 8 + width * 4 * 4 + 6 * 4) for width in (3, 5)
    ]
    assert os.listdir() == ["data"]


def test_a_candidate_is_what_pad_would_do():
    write({"a.h5/x": ragged(seqs(SKEWED[:60]))})
    settings = ["--set=multiple_of=8", "--set=drop_shorter_than=9", "--truncate=keep_start"]
    options = run("inspect", "data", "--json", "--length=96", *settings).json["axes"]["time"]["candidates"]
    assert 96 in [option["width"] for option in options]
    for option in options:
        length = option["length"].replace("longest", "p100")
        plan = pad("data", "--dry-run", "--json", f"--length={length}", *settings).json
        axis = plan["axes"]["time"]
        assert [option["width"]] == axis["widths"]
        assert (option["padding"], option["truncated"]) == (axis["padding"], axis["truncated"])


def test_sequences_that_lack_a_field_are_counted_apart():
    write(each("mel/{}.npy", MEL) | each("pitch/{}.npy", F[::2], "ac"))
    text = run("inspect", "data", "--set", "missing=drop").stdout
    assert "3 sequences, 1 dropped for lack of a field" in text
    assert "Axis time: 2 to 3, mean 2.5" in text


def test_the_drawing():
    write({"a.h5/x": ragged(floats((1, 2, 2, 2, 2, 4))), "a.h5/name": "hello"})
    assert run("inspect", "data").stdout.splitlines()[:16] == [
        "6 sequences",
        "",
        "  field  dtype    shape   count  layout         from",
        "  x      float32  (time)  6      vlen elements  x",
        "",
        "Axis time: 1 to 4, mean 2.2; p50 2, p90 4, p95 4, p99 4, p99.9 4",
        "",
        "  1  1  " + "█" * 10,
        "  2  4  " + "█" * 40,
        "  3  0",
        "  4  1  " + "█" * 10,
        "",
        "   length  width  padding   lost  truncated  output",
        "      p50      2     8.3%  15.4%          1    48 B",
        "  longest      4    45.8%   0.0%          0    96 B",
        "",
    ]


def test_a_terminal_without_unicode_gets_plain_bars():
    write(each("{}.npy", T))
    assert "#" * 40 in run("inspect", "data", prepare=lambda: sys.stdout.reconfigure(encoding="latin-1")).stdout
