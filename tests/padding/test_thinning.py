"""`truncate: spread` and `random_subset`. The generator in tests/pipeline crosses them with the other settings."""

import tracemalloc
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import padcli
from padcli import DataError, PolicyError, pad_sequences
from tests.padding.checks import padded
from tests.support import cli
from tests.support.datasets import save_npy

RULES = ["spread", "random_subset"]


@pytest.mark.parametrize(("width", "kept"), [(1, [0]), (2, [0, 9]), (4, [0, 3, 6, 9]), (5, [0, 2, 4, 6, 9])])
def test_spread_keeps_both_ends_and_stretches_nothing(width, kept):
    result = pad_sequences([range(10), [7]], length=width, truncate="spread")
    assert result[0].tolist() == [kept, [7] + [0] * (width - 1)]
    assert (result.starts.tolist(), result.original_lengths.tolist()) == ([0, 0], [10, 1])


@pytest.mark.parametrize(("length", "width"), [(6, 2), (6, 3), (6, 4), (3, 1)])
def test_every_subset_is_equally_likely(length, width):
    rows, _ = pad_sequences([np.arange(length)] * 20_000, length=width, truncate="random_subset", seed=1)
    counts, subsets = Counter(map(tuple, rows.tolist())), list(combinations(range(length), width))
    assert counts.keys() == set(subsets)
    expected = len(rows) / len(subsets)
    assert max(abs(count - expected) for count in counts.values()) < 4 * expected**0.5


def test_a_subset_depends_on_the_seed_the_epoch_and_the_sequences_number_alone():
    save_npy("data", {"0": np.arange(99), "1": np.arange(50)})
    policy = {"length": 8, "truncate": "random_subset", "seed": 3}
    batches = padcli.batches("data", policy)
    first, second = (batches.with_epoch(epoch)[0]["data"].tolist() for epoch in range(2))
    assert first != second and first == batches.with_epoch(0)[0]["data"].tolist()
    assert batches[1]["data"].tolist() == pad_sequences([[1], range(50)], **policy)[0][1].tolist()
    assert batches[1]["data"].tolist() != pad_sequences([[1], range(50)], **policy | {"seed": 4})[0][1].tolist()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("dims", "shape", "width"),
    [
        (["t", "_"], (200_000, 3), 500),
        (["t", "_"], (200_000, 3), 9),
        (["_", "t"], (3, 200_000), 500),
        (["t", "t"], (900, 900), 40),
    ],
)
def test_long_sequences_are_read_in_stretches_or_by_element(rule, dims, shape, width):
    long = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    short = long[tuple(slice(3) for _ in dims)]
    padded({"x": [long, short, long + 1]}, {"fields": {"x": {"dims": dims}}, "length": width, "truncate": rule}, True)


@pytest.mark.parametrize("rule", RULES)
def test_memory_does_not_grow_with_a_sequence(rule):
    np.lib.format.open_memmap("long.npy", "w+", "f4", (2**25, 3))
    batches = padcli.batches("long.npy", {"from": "{id}.npy", "dims": ["t"], "length": 2**14, "truncate": rule})
    tracemalloc.start()
    assert batches[0]["data"].shape == (2**14, 3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**26


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        ({}, {"protect_end": 1}, "protect_end needs"),
        ({"start_positions": [1]}, {}, "points into"),
        ({"y": [[[1], [1, 2], [3], [4]]]}, {"fields": {"y": {"dims": ["time", "u"]}}}, "uneven"),
        (
            {"y": [range(8)]},
            {"fields": {"y": {"dims": ["u"]}}, "axes": {"u": {"follows": "time", "times": 2}}},
            "single",
        ),
    ],
)
def test_what_they_refuse(rule, data, settings, words):
    with pytest.raises(PolicyError, match=words):
        pad_sequences({"x": [range(4)]} | data, length=2, truncate=rule, **settings)


def test_losing_every_target_is_an_error():
    with pytest.raises(DataError, match="truncate: spread cuts off every target"):
        pad_sequences([[-100, 5, -100]], length=2, truncate="spread", ignore=-100)


def test_axes_that_run_together_must_be_linked():
    save_npy("data", {"x/0": np.arange(9), "y/0": np.arange(9)})
    fields = {name: {"from": f"{name}/{{id}}", "dims": [name]} for name in "xy"}
    assert "follows" in cli.pad("data", policy={"fields": fields, "length": 2, "truncate": "spread"}, status=2).stderr


def test_show_prints_no_slice():
    save_npy("data", {"0": np.arange(90), "1": np.arange(3)})
    cli.pad("data", policy={"length": 4, "truncate": "spread"})
    shown = cli.run("show", "out", "--sequence", 0).stdout
    assert "86 of 90 elements cut" in shown and "0:4" not in shown and "4:90" not in shown
