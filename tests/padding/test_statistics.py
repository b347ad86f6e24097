"""`padcli stats`, `normalize` and `fill_nan`, held to NumPy."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import padcli
from padcli.jobs import stats as job
from padcli.kernel import moments
from tests.padding.checks import check_output, check_resolved_policy, saved
from tests.support import cli
from tests.support.reference import Reference

DIMS = [["t"], ["t", "_"], ["_", "t"], ["_", "t", "_"], ["t", "t", "_"], ["_"], []]


def sequences(dims, dtype="float64", centre=1e9, count=30):
    """Features near `centre`, of which the first is constant if there are several, and some are NaN."""
    rng, rows = np.random.default_rng(len(dims)), []
    for length in rng.integers(0, 9, count):
        row = np.array(centre + rng.normal(size=[3 if axis == "_" else length for axis in dims]), dtype)
        if "_" in dims:
            row[tuple(0 if axis == "_" else slice(None) for axis in dims)] = centre + 0.1
        rows.append(np.where(rng.random(row.shape) < 0.2, np.nan, row).astype(dtype))
    return rows


def stats(policy, *options, status=0):
    Path("policy.yaml").write_text(json.dumps(policy))
    return cli.run("stats", "data", "-c", "policy.yaml", *options, status=status)


def by_element(row, dims):
    ragged = [dim for dim, axis in enumerate(dims) if axis != "_"]
    moved = np.moveaxis(row, ragged, range(len(ragged)))
    return moved.reshape(-1, *moved.shape[len(ragged) :])


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("dims", DIMS, ids=str)
def test_statistics_equal_numpys_for_any_number_of_workers(dims, files, monkeypatch):
    for module, name, count in ((job, "_NUMBERS_A_TASK", 90), (job, "_NUMBERS_A_READ", 20), (moments, "_BLOCK", 9)):
        monkeypatch.setattr(module, name, count)
    data = {"x": sequences(dims), "tokens": [np.arange(n) for n in range(30)]}
    fields = {"x": {"dims": dims}, "tokens": {"dims": ["u"]}}
    policy = saved(data, {"fields": fields, "length": 2, "truncate": "keep_end", "normalize": "absent.json"}, files)
    found = stats(policy, "--workers", "1").json
    assert found == stats(policy, "--workers", "3").json
    assert list(found) == ["x"]
    table, entry = np.concatenate([by_element(row, dims) for row in data["x"]]), found["x"]
    assert [entry["count"], entry["missing"]] == [(~np.isnan(table)).sum(0).tolist(), np.isnan(table).sum(0).tolist()]
    assert [entry["min"], entry["max"]] == [np.nanmin(table, 0).tolist(), np.nanmax(table, 0).tolist()]
    np.testing.assert_allclose(np.array(entry["mean"]) - 1e9, np.nanmean(table - 1e9, 0), atol=1e-6, strict=True)
    np.testing.assert_allclose(entry["std"], np.nanstd(table - 1e9, 0), atol=1e-6)
    assert "_" not in dims or np.ravel(entry["std"])[0] == 0


def test_ids_apply_and_a_feature_with_no_value_has_nulls():
    policy = saved({"x": [np.array([[n, np.nan]]) for n in (1.0, 3.0, 9.0)]}, {"fields": {"x": {"dims": ["t"]}}}, True)
    Path("train.txt").write_text("0\n1\n")
    Path("stats.json").write_text(stats(policy, "--ids", "train.txt").stdout)
    entry = json.loads(Path("stats.json").read_text())["x"]
    assert (entry["count"], entry["mean"], entry["std"]) == ([2, 0], [2, None], [1, None])
    assert "at [1]" in cli.pad("data", policy=policy | {"normalize": "stats.json"}, status=1).stderr


def test_an_infinite_value_is_named_and_can_be_ignored():
    policy = saved({"x": [np.ones(2), np.array([3, -np.inf])]}, {"fields": {"x": {"dims": ["t"]}}}, True)
    assert "-inf in data/x/1.npy" in (error := stats(policy, status=1).stderr) and "ignore: -inf" in error
    assert stats(policy | {"ignore": "-inf"}).json["x"]["max"] == 3


@pytest.mark.parametrize(("stored", "dtype"), [("float64", "float16"), ("float32", "float32"), ("float64", "float32")])
@pytest.mark.parametrize("made", [{"from": "x", "where": "kept"}, {"concatenate": [{"from": "x", "where": "kept"}]}])
def test_a_composed_field_counts_the_sources_values_and_no_masked_one(made, stored, dtype):
    values = np.array([[1000.1, 7, -99.9, 1000.3]], stored)
    Path("data").mkdir()
    np.savez("data/all.npz", x=values, kept=np.array([[True, False, True, True]]))
    policy = {"rows": True, "fields": {"y": {"dims": ["t"], "dtype": dtype, "ignore": -99.9} | made}}
    entry = stats(policy).json["y"]
    assert (entry["count"], entry["missing"]) == (2, 2)
    assert (entry["min"], entry["max"]) == (values[0, 0].item(), values[0, 3].item())
    Path("stats.json").write_text(json.dumps({"y": entry}))
    cli.pad("data", policy=policy | {"normalize": "stats.json"})
    assert np.load("out/y.npy").tolist() == np.array([[-1, -99.9, -99.9, 1]], dtype).tolist()


def test_uneven_lists_count_and_scale_their_real_elements():
    Path("data").mkdir()
    Path("data/a.jsonl").write_text('{"x": [[1.0, 3.0], [NaN]]}\n{"x": [[1.0], [3.0]]}')
    policy = {"fields": {"x": {"dims": ["s", "w"]}}, "normalize": "stats.json", "fill_nan": 7, "pad_value": 9}
    Path("stats.json").write_text(stats(policy).stdout)
    assert "1 NaN replaced by 7" in cli.pad("data", policy=policy).stdout
    assert cli.arrays()["x"].tolist() == [[[-1, 1], [7, 9]], [[-1, 9], [1, 9]]]


@pytest.mark.parametrize("dims", DIMS, ids=str)
@pytest.mark.parametrize(
    ("dtype", "centre", "settings"),
    [
        ("float64", 1e9, {"dtype": "float32", "length": 5, "truncate": "keep_end", "pad_value": -7, "fill_nan": 2}),
        ("float32", 50, {"length": 9, "pad_mode": "edge"}),
    ],
)
def test_real_elements_are_normalised_and_padding_is_not(dims, dtype, centre, settings):
    data = {"x": sequences(dims, dtype, centre), "tokens": [np.arange(n % 5) for n in range(30)]}
    fields = {"x": {"dims": dims, "dtype": settings.get("dtype")}, "tokens": {"dims": ["u"]}}
    policy = {"fields": fields, "axes": {"u": {"follows": False}}} | settings | {"dtype": None}
    located = saved(data, policy) | {"normalize": "stats.json"}
    Path("stats.json").write_text(stats(located).stdout)
    summary = cli.pad("data", policy=located).stdout
    entry = json.loads(Path("stats.json").read_text())["x"]
    assert cli.manifest()["statistics"] == {"x": {"mean": entry["mean"], "std": entry["std"]}}

    ragged = [dim for dim, axis in enumerate(dims) if axis != "_"]
    mean, std = (np.expand_dims(entry[key], ragged) for key in ("mean", "std"))
    scaled = [np.array((row.astype(float) - mean) / np.where(std, std, 1), "float32") for row in data["x"]]
    if "fill_nan" in settings:
        kept = [row[tuple(slice(None if axis == "_" else -5, None) for axis in dims)] for row in scaled]
        assert f"x: {sum(np.isnan(row).sum() for row in kept)} NaNs replaced by 2" in summary
    check_output(Reference(data | {"x": scaled}, policy))
    check_resolved_policy()
    np.testing.assert_equal(list(padcli.batches("data", located)), list(padcli.open("out")))
    in_memory = padcli.pad_sequences(data, **policy, normalize="stats.json")[0]["x"]
    np.testing.assert_array_equal(in_memory, cli.arrays()["x"], strict=True)


def write_stats(mean=1, std=2, name="stats.json"):
    Path(name).write_text(json.dumps({"x": {"mean": mean, "std": std}}))


def test_the_file_is_an_input_beside_the_policy():
    policy = saved({"x": [np.int16([3, 5])]}, {"fields": {"x": {"dims": ["t"]}}, "dtype": "float32"})
    Path("conf").mkdir()
    Path("conf/pad.yaml").write_text(json.dumps(policy | {"normalize": "stats.json"}))
    for mean, expected in ((1, [[1, 2]]), (-11, [[7, 8]])):
        write_stats(mean, name="conf/stats.json")
        cli.pad("data", "-c", "conf/pad.yaml", "--depfile", "out.d")
        assert cli.arrays()["x"].tolist() == expected
    assert "conf/stats.json" in Path("out.d").read_text()
    write_stats(3, 0)
    cli.pad("data", "-c", "conf/pad.yaml", "--set", "normalize=stats.json")
    assert cli.arrays()["x"].tolist() == [[0, 2]]


def test_labels_keep_their_ignore_value():
    write_stats()
    padded, _ = padcli.pad_sequences({"x": [[3.0, -9.0], []]}, normalize="stats.json", ignore=-9)
    assert padded["x"].tolist() == [[1, -9], [-9, -9]]


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        ({"x": [[1.0]]}, {"normalize": "absent.json"}, "padcli stats"),
        ({"x": [[1.0]], "y": [[1.0]]}, {}, "no entry for field 'y'.*normalize: false"),
        ({"x": [[[1.0, 2.0]]]}, {}, r"shape \(2,\)"),
        ({"x": [[1]]}, {}, "dtype: float32"),
        ({"x": [[1e9]]}, {"dtype": "float16"}, "sequence 0, which float16 cannot hold"),
        ({"x": [[1.0]]}, {"normalize": True}, "the path"),
        ({"x": [[1.0]]}, {"fill_nan": "nan"}, "a finite number"),
        ({"x": [[1.0]]}, {"fields": {"x": {"fill_nan": 0, "ignore": "nan"}}}, "Keep one"),
    ],
    ids=str,
)
def test_what_cannot_be_normalised_is_refused(data, settings, words):
    write_stats()
    with warnings.catch_warnings(action="error"), pytest.raises(padcli.PadError, match=words):
        padcli.pad_sequences(data, **{"normalize": "stats.json"} | settings)


def test_a_field_may_go_without():
    write_stats()
    data, fields = {"x": [[3.0]], "y": [[3.0]], "n": [[3]]}, {"y": {"normalize": False}}
    padded, _ = padcli.pad_sequences(data, normalize="stats.json", fields=fields)
    assert [array.item() for array in padded.values()] == [1, 3, 3]


def test_integers_have_statistics_only_as_floats():
    policy = saved({"x": [np.int16([1, 3])]}, {"fields": {"x": {"dims": ["t"]}}})
    assert (result := stats(policy)).json == {} and "--set dtype=float32" in result.stderr
    assert stats(policy, "--set", "dtype=float32").json["x"]["mean"] == 2


def test_a_column_that_is_whole_numbers_in_another_split():
    Path("train.jsonl").write_text('{"hr": [1.0, 3.0, 1.0], "code": [7, 8, 9]}\n{"hr": [3.0], "code": [7]}\n')
    Path("test.jsonl").write_text('{"hr": [5, 2], "code": [7, 8], "w": [0.5, 1.5]}\n')
    Path("stats.json").write_text(json.dumps(cli.run("stats", "train.jsonl").json | {"w": {"mean": 0, "std": 1}}))
    policy = {"normalize": "stats.json", "fields": {"hr": {}, "code": {}, "w": {}}}
    assert "field 'hr', which holds no floats" in cli.pad("test.jsonl", policy=policy, status=2).stderr
    for setting, values, line in [
        ({"dtype": "float32"}, [3, 0], "Normalised: hr, w. Not normalised: code."),
        ({"normalize": False}, [5, 2], "Normalised: w. Not normalised: hr, code."),
    ]:
        policy["fields"]["hr"] = setting
        assert line in cli.pad("test.jsonl", policy=policy).stdout
        assert cli.arrays()["hr"].tolist() == [values]


def test_equally_long_episodes_need_the_dimension_to_pool():
    episodes = np.random.default_rng(0).normal(size=(3, 40, 14))
    Path("data").mkdir()
    for number, episode in enumerate(episodes):
        np.save(f"data/episode_{number}.npy", episode)
    Path("pad.yaml").write_text(policy := cli.run("init", "data").stdout)
    assert "dims: [time, _]" in cli.run("stats", "data", "-c", "pad.yaml", status=2).stderr
    assert cli.run("stats", "data", "-c", "pad.yaml", "--set", "fields.data.normalize=false").json == {}
    Path("old.json").write_text(json.dumps({"data": {"mean": episodes[0].tolist(), "std": np.ones((40, 14)).tolist()}}))
    assert "dims: [time, _]" in cli.pad("data", "--set", "normalize=old.json", policy=policy, status=2).stderr
    Path("pad.yaml").write_text(policy.replace("dims: []", "dims: [time, _]"))
    np.testing.assert_allclose(cli.run("stats", "data", "-c", "pad.yaml").json["data"]["mean"], episodes.mean((0, 1)))


def test_advice_never_writes_over_a_datasets_own_statistics():
    Path("meta").mkdir()
    Path("meta/stats.json").write_text('{"observation.state": {"mean": [0], "std": [1]}}')
    Path("stats.json").write_text("taken")
    Path("data.jsonl").write_text('{"state": [1.0, 5.0]}\n{"state": [1.0, 5.0]}\n')
    message = cli.pad("data.jsonl", policy={"normalize": "meta/stats.json"}, status=2).stderr
    assert message.split("> ")[1:] == ["stats2.json\n"]
    Path("policy.yaml").write_text("normalize: stats2.json")
    Path("stats2.json").write_text(cli.run("stats", "data.jsonl", "-c", "policy.yaml").stdout)
    cli.pad("data.jsonl", "-c", "policy.yaml")
    assert cli.arrays()["state"].tolist() == [[-1, 1], [-1, 1]]
