"""Axes that run together: `follows`, and the error where it is missing."""

import numpy as np
import pytest
from ruamel.yaml import YAML

from tests.padding.checks import check_unpad, padded, saved
from tests.support import cli

FIELDS = {"mel": {"dims": ["frames"]}, "wave": {"dims": ["samples"]}}
FRAMES = range(10, 410, 20)


def speech(frames, samples):
    return {"mel": [np.arange(1, n + 1) for n in frames], "wave": [np.arange(1, n + 1) for n in samples]}


def pad(samples, axes, frames=FRAMES, status=0):
    return cli.pad("data", policy=saved(speech(frames, samples), {"fields": FIELDS, "axes": axes}), status=status)


@pytest.mark.parametrize(
    "leader",
    [
        *({"length": 4, "truncate": rule} for rule in ("random", "keep_center", "keep_end", "split")),
        {"length": 12, "pad_side": "left"},
        {"buckets": 2, "pad_side": "both"},
    ],
    ids=str,
)
def test_each_sample_stays_under_its_frame(leader):
    policy = {"fields": FIELDS, "axes": {"frames": leader, "samples": {"follows": "frames", "times": 4}}}
    check_unpad(*padded(speech([10, 3, 9], [40, 12, 36]), policy))
    for part in cli.manifest()["parts"]:
        arrays = cli.arrays(f"out/{part['path']}")
        assert ((arrays["wave"] + 3) // 4).tolist() == arrays["mel"].repeat(4, axis=1).tolist()


@pytest.mark.parametrize(
    ("samples", "advised"),
    [
        ([4 * n for n in FRAMES], {"times": 4}),
        ([n + 1 for n in FRAMES], {"plus": 1}),
        (list(FRAMES), {}),
        ([256 * n - n * 37 % 200 for n in FRAMES], {"times": 256, "tolerance": 190}),
        ([256 * n + 768 for n in FRAMES], {"times": 256, "plus": 768}),
    ],
)
def test_cutting_related_axes_apart_shows_a_follows_that_works(samples, advised):
    frames = {"length": 4, "truncate": "random"}
    error = pad(samples, {"frames": frames, "samples": {"length": 16, "truncate": "random"}}, status=2).stderr
    advice = next(line for line in error.splitlines() if line.startswith("axes: "))
    cli.pad(
        "data",
        "--set",
        "axes.frames={length: 4, truncate: random}",
        "--set",
        advice.replace(": ", "=", 1),
        policy=saved(speech(FRAMES, samples), {"fields": FIELDS}),
    )
    assert cli.manifest()["policy"]["axes"]["samples"] == {"follows": "frames", **advised}
    arrays = cli.arrays()
    assert arrays["wave.starts"].tolist() == (advised.get("times", 1) * arrays["mel.starts"]).tolist()


@pytest.mark.parametrize(
    ("frames", "samples", "advised"),
    [
        ([50, 50, 50], [50, 50, 50], "{follows: frames, times: 1}"),
        ([50], [50], "{follows: frames, times: 1}"),
        ([10, 11, 12], [40, 44, 48], "{follows: frames, times: 4}"),
        ([10, 11, 12], [11, 12, 13], "{follows: frames, times: 1, plus: 1}"),
        ([10, 12, 15, 20, 30], [41, 48, 59, 80, 120], "{follows: frames, times: 4, tolerance: 1}"),
    ],
)
def test_few_lengths_show_that_axes_run_together(frames, samples, advised):
    cut = {"length": 4, "truncate": "random"}
    assert f"axes: {{samples: {advised}}}" in pad(samples, {"frames": cut, "samples": cut}, frames, status=2).stderr
    pad(samples, {"frames": cut, "samples": YAML().load(advised)}, frames)
    arrays, times = cli.arrays(), round(samples[0] / frames[0])
    assert ((arrays["wave"][:, 0] - 1) // times + 1).tolist() == arrays["mel"][:, 0].tolist()


def test_an_exact_ratio_over_three_lengths_that_is_no_whole_number():
    error = pad([15, 18, 21], {"frames": {"length": 4, "truncate": "keep_end"}}, [10, 12, 14], status=2).stderr
    assert "about 1.5," in error


def test_the_two_sides_of_one_field_do_not_run_together():
    axes = {"h": {"length": 2, "truncate": "random"}, "w": {"length": 2, "truncate": "random"}}
    squares = {"x": [np.ones((side, side)) for side in range(3, 30)]}
    cli.pad("data", policy=saved(squares, {"fields": {"x": {"dims": ["h", "w"]}}, "axes": axes}))
    assert cli.arrays()["x"].shape == (27, 2, 2)


def test_a_ratio_that_is_no_whole_number_is_not_offered_as_one():
    error = pad([n * 3 // 2 for n in FRAMES], {"frames": {"length": 4, "truncate": "keep_end"}}, status=2).stderr
    assert "about 1.5" in error
    assert "times" not in error


@pytest.mark.parametrize(
    ("frames", "samples", "axis"),
    [
        (FRAMES, [4 * n for n in FRAMES], {"length": 4, "truncate": "keep_end", "follows": False}),
        (FRAMES, [4 * n for n in FRAMES], {"length": 4, "truncate": "keep_start"}),
        (FRAMES, [4 * n for n in FRAMES], {"length": 390, "truncate": "keep_end"}),
        ([10, 30, 10], [40, 120, 40], {"length": 4, "truncate": "keep_end"}),
        ([10, 20, 30, 40], [41, 80, 119, 160], {"length": 4, "truncate": "keep_end"}),
        ([10, 12, 15, 20, 29], [41, 48, 59, 80, 116], {"length": 4, "truncate": "keep_end"}),
        ([9, 9, 9], [7, 7, 7], {"length": 4, "truncate": "keep_end"}),
        (FRAMES, [4 * n + n % 3 * 20 for n in FRAMES], {"length": 4, "truncate": "keep_end"}),
    ],
    ids=[
        "said to be unrelated",
        "cut at the start",
        "nothing is cut",
        *(f"too few lengths {n}" for n in range(4)),
        "no one ratio",
    ],
)
def test_other_cuts_go_ahead(frames, samples, axis):
    pad(samples, {"frames": axis}, frames)
    assert cli.arrays()["wave.lengths"].tolist() == samples


def test_lengths_that_do_not_fit_the_leader_are_named():
    axes = {"samples": {"follows": "frames", "times": 4}}
    error = pad([40, 14], axes, [10, 3], status=1).stderr
    assert all(part in error for part in ("1 of 2", "has 14", "4 × 3 + 0 is 12", "tolerance: 2"))
    assert "2 of 54 elements lost" in pad([40, 14], {"samples": axes["samples"] | {"tolerance": 2}}, [10, 3]).stdout
    assert "tolerance" not in pad([400, 120], axes, [10, 3], status=1).stderr


def test_a_field_cannot_be_split_on_a_leader_and_its_follower():
    axes = {"t": {"length": 2, "truncate": "split"}, "u": {"follows": "t"}}
    policy = saved({"x": [np.ones((3, 3))]}, {"fields": {"x": {"dims": ["t", "u"]}}, "axes": axes})
    assert "would lose the cells between windows" in cli.pad("data", policy=policy, status=2).stderr


def test_dropped_windows_are_counted_and_inspect_does_not_guess_at_a_followers_loss():
    fields = {"context": {"dims": ["past"]}, "horizon": {"dims": ["future"]}}
    future = {"follows": "past", "offset": 3, "length": 2, "partial": "drop"}
    policy = {"fields": fields, "axes": {"past": {"length": 3, "truncate": "split"}, "future": future}}
    summary = cli.pad("data", policy=saved({name: [np.arange(9)] for name in fields}, policy)).stdout
    assert cli.arrays()["horizon"].tolist() == [[3, 4], [6, 7]]
    assert "Dropped 1 window by partial: drop." in summary
    assert cli.run("inspect", "data", "-c", "policy.yaml", "--json").json["axes"]["future"]["candidates"] == []
