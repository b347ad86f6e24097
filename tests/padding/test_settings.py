"""Each axis and field setting, with values worked out by hand."""

import os
import re

import numpy as np
import pytest

from tests.padding.cases import sequences
from tests.padding.checks import check_resolved_policy, padded, saved
from tests.padding.jobs import EXAMPLES, JOBS, MISFITS
from tests.support import cli


def pad(lists, *flags, status=0, **settings):
    """Lists for the field x, or a dict of fields, all on the axis t unless `fields` says otherwise."""
    lists = lists if isinstance(lists, dict) else {"x": lists}
    data = {name: [np.array(one, getattr(one, "dtype", int)) for one in some] for name, some in lists.items()}
    policy = saved(data, {"fields": {name: {"dims": ["t"]} for name in data}} | settings)
    return cli.pad("data", *flags, policy=policy, status=status)


def ones(*lengths):
    return [[1] * length for length in lengths]


@pytest.mark.parametrize("job", JOBS)
def test_usual_jobs(job):
    data, policy, shape = JOBS[job]
    padded(data, policy, files=True)
    assert cli.arrays()[list(data)[-1]].shape == shape


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples(example):
    lists, settings, expected = EXAMPLES[example]
    pad(lists, **settings)
    arrays = cli.arrays()
    assert {name: arrays[name].tolist() for name in expected} == expected


def test_a_loss_is_counted_in_the_manifest_and_the_summary():
    result = pad(ones(2, 6, 3), length=4, truncate="keep_start")
    counts = {"widths": [4], "elements": 11, "kept": 9, "lost": 2, "padding": 3, "truncated": 1}
    assert cli.manifest()["axes"]["t"].items() >= counts.items()
    assert "2 of 11 elements lost (18.2%), 1 sequence truncated" in result.stdout


def test_the_summary_gives_each_reason_for_dropping():
    batch = {"size": 2, "last": "drop"}
    result = pad(ones(0, 9, 2, 2, 3), length=4, truncate="drop", drop_shorter_than=1, batch=batch)
    assert "Dropped 3 sequences: 1 by drop_shorter_than, 1 by truncate: drop, 1 by last: drop." in result.stdout
    assert np.load("out/_dropped.npy").tolist() == [0, 1, 4]


@pytest.mark.parametrize(("value", "dtype", "shown"), MISFITS[:3])
def test_a_value_that_would_change_names_its_field_and_sequence(value, dtype, shown):
    data = {"x": [np.ones(3, value.dtype), np.array([1, value], value.dtype)]}
    policy = saved(data, {"fields": {"x": {"dims": ["t"], "dtype": dtype}}}, files=True)
    error = cli.pad("data", policy=policy, status=1).stderr
    assert all(part in error for part in ("'x'", "x/1.npy", shown, dtype))
    assert not os.path.exists("out/manifest.json")


@pytest.mark.parametrize(("dtype", "value"), [("uint16", -100), ("float16", -1e9)])
def test_a_pad_value_must_fit_the_sources_dtype(dtype, value):
    assert f"cannot hold in {dtype}" in pad([np.ones(2, dtype)], "--dry-run", pad_value=value, status=2).stderr


def test_fields_on_one_axis_must_agree():
    error = pad({"mel": ones(5, 100), "pitch": ones(5, 102)}, tolerance=1, status=1).stderr
    assert all(part in error for part in ("'mel' has 100", "[1]", "'pitch' has 102", "tolerance: 2"))


@pytest.mark.parametrize(
    ("axes", "way"),
    [
        ({"t": {"length": 4}}, "Use length: 9,"),
        ({"t": {"length": 4, "multiple_of": 4}}, "Use length: 12,"),
        ({"t": {"max_length": 4}}, "Use max_length: 9,"),
        ({"t": {"length": 4, "max_length": 6}}, "Use length: 9 and max_length: 9,"),
        ({"t": {"buckets": [2, 4]}}, "Add a bucket of 9,"),
        ({"t": {"length": {"same_as": "u"}}}, "Use length: 9 on axis 'u',"),
    ],
)
def test_a_long_sequence_is_an_error_with_advice_that_works(axes, way):
    fields = {"x": {"dims": ["t"]}, "y": {"dims": ["u"]}}
    error = pad({"x": ones(2, 9, 5), "y": ones(1, 4, 1)}, fields=fields, axes=axes, status=1).stderr
    assert "2 of 3 sequences are longer than 4 on axis 't'" in error
    assert way in error


@pytest.mark.parametrize(
    "settings",
    [
        {"length": 9, "truncate": "keep_end"},
        {"length": 9, "truncate": "drop"},
        {"drop_shorter_than": 2},
        {"batch": {"size": 3, "last": "drop"}},
    ],
)
def test_max_loss_counts_every_reason(settings):
    assert "max_loss: 4.9%" in pad(ones(10, 7, 2, 1), max_loss="4.9%", status=1, **settings).stderr
    assert not os.path.exists("out/manifest.json")


def test_a_loss_of_exactly_max_loss_is_allowed():
    pad(ones(100, 99, 1), max_loss=".5%", length=99, truncate="keep_end")
    assert cli.manifest()["axes"]["t"]["lost"] == 1


def test_dropping_everything_is_an_error():
    assert "all 2 sequences are dropped by drop_shorter_than" in pad(ones(1, 2), drop_shorter_than=3, status=1).stderr


def test_a_random_window_depends_on_the_seed_and_the_sequences_number_alone():
    def starts(lengths, **settings):
        pad(ones(*lengths), length=4, truncate="random", **settings)
        arrays = cli.arrays()
        return dict(zip(arrays["_index"].tolist(), arrays["x.starts"].tolist()))

    first = starts([7] * 60)
    assert set(first.values()) == {0, 1, 2, 3}
    assert starts([1] * 30 + [7] * 20, drop_shorter_than=2, batch={"order": "shuffle"}).items() <= first.items()
    assert starts([7] * 60, seed=1) != first


@pytest.mark.parametrize("idle", [{}, {"length": "batch"}])
def test_a_default_cut_may_be_idle_on_an_axis_and_still_resolves(idle):
    data = {"x": sequences([(9,), (2,)]), "y": sequences([(1,), (2,)])}
    policy = {"fields": {"x": {"dims": ["t"]}, "y": {"dims": ["u"]}}, "axes": {"t": {"length": 5}, "u": idle}}
    padded(data, policy | {"truncate": "keep_end", "protect_start": 3, "batch": {"size": 1}})
    check_resolved_policy()


def test_an_outlier_gets_its_own_bucket():
    pad(ones(1, 1, 1, 100), buckets=2)
    assert cli.manifest()["axes"]["t"]["widths"] == [1, 100]


def test_a_sequence_goes_into_the_narrowest_bucket_that_holds_it():
    pad(ones(5, 4, 0), buckets=[4, 6, 8])
    assert [cli.arrays(f"out/{part['path']}")["_index"].tolist() for part in cli.manifest()["parts"]] == [[1, 2], [0]]


def test_buckets_and_budgets_count_the_cells_of_a_square():
    data = {"x": sequences([(n, n) for n in (1, 1, 1, 6, 10)])}
    padded(data, {"fields": {"x": {"dims": ["t", "t"]}}, "buckets": 2, "batch": {"max_elements": 110}})
    assert [part["arrays"]["x"]["shape"] for part in cli.manifest()["parts"]] == [[1, 110, 1, 1], [2, 1, 10, 10]]


def test_shuffling_depends_on_the_seed():
    def order(seed):
        pad(ones(*[1] * 40), batch={"order": "shuffle"}, seed=seed)
        return cli.arrays()["_index"].tolist()

    first = order(0)
    assert sorted(first) == list(range(40)) != first
    assert order(1) != first == order(0)


def test_packing_fills_rows_and_shuffles_them_by_default():
    pad(ones(*[3, 5, 7, 1] * 20), length=8, pack=True)
    arrays = cli.arrays()
    assert arrays["x.lengths"].tolist() == [8] * 40
    firsts = [number for _, offset, _, number, _ in arrays["_segments"].tolist() if not offset]
    assert firsts != sorted(firsts)


def test_a_stream_mixes_the_sequences_and_then_the_full_rows():
    pad(ones(*[3] * 41), length=4, pack="concat")
    arrays = cli.arrays()
    assert arrays["x.lengths"].tolist() == [4] * 30 + [3]
    numbers = arrays["_segments"][:, 3]
    assert (np.diff(numbers) == 1).sum() < 10  # the source's neighbours
    assert (np.diff(numbers) == 0).sum() < 10  # the two pieces of a sequence


@pytest.mark.parametrize("order", ["source", "shuffle"])
def test_rows_that_overlap_widely_list_their_pieces_in_order(order):
    lists = [[1, 2, 3], [], [4], [5, 6, 7, 8, 9, 10], [], [11, 12]]
    pad(lists, length=5, overlap=4, pack="concat", batch={"order": order})
    arrays = cli.arrays()
    rows = [[] for _ in range(8)]
    for row, place, length, number, start in arrays["_segments"].tolist():
        assert place == len(rows[row])
        rows[row] += lists[number][start : start + length]
    assert arrays["x"].tolist() == rows
    assert order == "shuffle" or rows == [list(range(first, first + 5)) for first in range(1, 9)]


def test_a_dropped_last_row_of_a_stream_is_counted_in_elements():
    batch = {"size": 2, "last": "drop", "order": "source"}
    result = pad([[1, 2, 3], [4, 5], [6, 7, 8, 9]], length=4, pack="concat", batch=batch)
    assert "1 of 9 elements lost" in result.stdout
    assert "Dropped" not in result.stdout


def test_no_tolerance_is_advised_that_would_discard_most_of_a_field():
    assert "tolerance" not in pad({"mel": ones(5, 10), "wave": ones(20, 40)}, status=1).stderr


def test_pack_beside_a_label_shows_an_exclude_that_works():
    for name, arrays in {"tokens": ones(2, 3, 1), "score": [1, 0, 1]}.items():
        os.makedirs(f"data/{name}")
        for number, array in enumerate(arrays):
            np.save(f"data/{name}/{number}.npy", array)
    error = cli.pad("data", policy="length: 4\npack: true", status=2).stderr
    assert "_segments" in error
    cli.pad("data", policy="length: 4\npack: true\n" + re.search(r"exclude: \[.*?\]", error)[0])
    assert list(cli.manifest()["policy"]["fields"]) == ["tokens"]


def test_high_padding_comes_with_what_buckets_and_packing_would_save():
    assert "0% with buckets: 2 or about 0% with pack: true" in pad(ones(*[1] * 10, 10)).stdout


def test_unsorted_batches_of_their_own_widths_are_advised_to_sort():
    policy = saved({"x": [np.ones(n) for n in (1, 9, 1, 9)]}, {"fields": {"x": {"dims": ["t"]}}, "length": "batch"})
    assert "With batch: {order: ascending, by: t}" in cli.pad("data", "--batch-size", "2", policy=policy).stdout
    summary = cli.pad("data", policy=policy | {"batch": {"size": 2, "order": "ascending", "by": "t"}}).stdout
    assert "0.0% padding" in summary and "With batch" not in summary


@pytest.mark.parametrize("rule", ["error", "keep_start"])
@pytest.mark.parametrize(
    ("source", "others"),
    [
        ({"length": "batch"}, {}),
        ({"buckets": 2}, {}),
        ({"length": "bucket"}, {"v": {"buckets": [1, 2]}}),
    ],
)
def test_a_shared_width_that_varies_is_wide_enough_for_both_axes(source, others, rule):
    fields = {"x": {"dims": ["t"]}, "y": {"dims": ["u"]}, "z": {"dims": ["v"]}}
    axes = {"t": {"length": {"same_as": "u"}, "truncate": rule}, "u": source, **others}
    pad({"x": ones(2, 9), "y": ones(4, 1), "z": ones(1, 2)}, fields=fields, axes=axes, batch={"size": 1})
    parts = [cli.arrays(f"out/{part['path']}") for part in cli.manifest()["parts"]]
    assert [part["x"].shape for part in parts] == [part["y"].shape for part in parts] == [(1, 1, 4), (1, 1, 9)]
    assert [(part["x"].sum(), part["y"].sum()) for part in parts] == [(2, 4), (9, 1)]
