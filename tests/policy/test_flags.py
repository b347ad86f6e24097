"""Flags, on top of the policy."""

import pytest

from tests.support import cli

FIELDS = {"x": {"from": "x/{id}", "dims": ["t"]}, "y": {"from": "y/{id}", "dims": ["u"]}}


def test_each_flag_replaces_its_key():
    flags = "--length 4 --truncate keep_end --pad-side left --pad-value -1 --batch-size 3 --format hdf5"
    cli.pad("data/x", *flags.split(), policy={"length": 9, "batch": {"size": 2, "order": "descending"}})
    assert cli.arrays()["data"].tolist() == [[[3, 4, 5, 6], [-1, 1, 2, 3], [-1, -1, 1, 2]]]
    assert cli.manifest()["format"] == "hdf5"


def test_set_reaches_any_key():
    sets = ["fields.x.from=x/{id}.npy", "fields.x.dims=[t]", "fields.y={from: 'y/{id}', dims: u, dtype: int8}"]
    sets += ["axes.u.buckets=[4, 9]", "axes.t.length.same_as=u", "batch.size=none", "max_loss=0%"]
    cli.pad("data", *(f"--set={one}" for one in sets), policy={"batch": {"size": 2}})
    assert [part["arrays"]["y"] for part in cli.manifest()["parts"]] == [
        {"shape": [1, 4], "dtype": "int8"},
        {"shape": [2, 9], "dtype": "int8"},
    ]


def test_a_flag_is_the_default_for_axes_that_do_not_say():
    cli.pad("data", "--length", "10", policy={"fields": FIELDS, "axes": {"t": {"length": 8}}})
    assert cli.manifest()["parts"][0]["widths"] == {"t": 8, "u": 10}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--length 10", "--length: the policy sets length on every axis"),
        ("--set length=10", "--set length: the policy sets length on every axis"),
        ("--pad-value 2", "--set fields.x.pad_value="),
        ("--batch-size 0", "--batch-size: size cannot be '0'"),
        ("--format h5", "Did you mean 'hdf5'?"),
        ("--set batch.sise=2", "--set batch.sise: unknown key 'sise'. Did you mean 'size'?"),
        ("--set seed", "KEY.PATH=VALUE"),
        ("--set axes.t.buckets=[3,", "not valid YAML"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    fields = {name: field | {"pad_value": 1} for name, field in FIELDS.items()}
    policy = {"fields": fields, "axes": {"t": {"length": 8}, "u": {"length": 9}}}
    assert message in cli.pad("data", *flags.split(), policy=policy, status=2).stderr


def test_truncate_applies_to_the_inferred_axes_that_are_named():
    cli.pad("data", "--set", "axes.x.length=2", "--set", "axes.y.length=3", "--truncate", "keep_end")
    assert (cli.arrays()["x"][1].tolist(), cli.arrays()["y"][2].tolist()) == ([5, 6], [7, 8, 9])


def test_a_flag_for_one_field_keeps_the_others_that_are_inferred():
    cli.pad("data", "--set", "fields.y.pad_value=-100")
    assert (cli.arrays()["x"][0, -1], cli.arrays()["y"][0, -1]) == (0, -100)
    assert "'z'" in cli.pad("data", "--set", "fields.z.pad_value=-100", status=2).stderr
    cli.pad("data", "--set", "fields.only.from=y/{id}.npy")
    assert list(cli.manifest()["policy"]["fields"]) == ["only"]
