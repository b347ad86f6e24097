"""`ignore` and `if_no_target`."""

import numpy as np
import pytest

import padcli
from tests.padding.checks import check_resolved_policy
from tests.support import cli
from tests.support.datasets import CONTAINERS, objects

LATE = [-100] * 5 + [6, 9]
LABELS = [LATE, [-100, 3], [-100] * 6, [1, -100, -100, -100, 2]]
CUT = ("--length", "4", "--truncate", "keep_start")


def save(labels=LABELS, dtype="int32", container="hdf5"):
    fields = {
        "input_ids": [np.arange(1, len(row) + 1) for row in labels],
        "labels": [np.array(r, dtype) for r in labels],
    }
    CONTAINERS[container]("data/shard", {name: objects(rows) for name, rows in fields.items()})


@pytest.mark.parametrize(
    ("settings", "inputs", "labels"),
    [
        ([], 0, -100),
        (["pad_value=50256"], 50256, -100),
        (["pad_value=50256", "fields.labels.dtype=int8"], 50256, -100),
        (["pad_value=7", "fields.labels.ignore=false"], 7, 0),
        (["ignore=false"], 0, 0),
        (["pad_value=7", "fields.labels.pad_value=0"], 7, 0),
        (["pad_value=7", "fields.labels.ignore=-1"], 7, -1),
        (["pad_value=7", "fields.labels.ignore=0"], 7, 0),
        (["fields.labels.ignore=-100", "fields.labels.pad_value=0"], 0, 0),
        (["fields.labels.dtype=uint8", "fields.labels.ignore=false"], 0, 0),
    ],
    ids=str,
)
def test_what_labels_are_padded_with(settings, inputs, labels):
    save([[1, 2], [3]])
    summary = cli.pad("data", *(f"--set={setting}" for setting in settings)).stdout
    assert (cli.arrays()["input_ids"][1, 1], cli.arrays()["labels"][1, 1]) == (inputs, labels)
    assert ("labels -100" in summary) == (labels == -100)
    has_ignore = cli.manifest()["policy"]["fields"]["labels"].get("ignore", False) is not False
    assert ("Field labels has 3 targets." in summary) == has_ignore
    assert "turn that off" not in summary
    check_resolved_policy()


@pytest.mark.parametrize(("settings", "first"), [([], -100), (["--set=fields.labels.boundary_value=none"], 1)])
def test_packed_labels_hide_each_first_one(settings, first):
    save([[1, 2], [1]])
    cli.pad("data", "--length", "4", "--set", "pack=true", *settings)
    assert cli.arrays()["labels"].tolist() == [[first, 2, first, -100]]
    check_resolved_policy()


@pytest.mark.parametrize("flags", [[], ["--set", "protect_end=1"], ["--dry-run"]])
@pytest.mark.parametrize("container", ["hdf5", "npz"])
def test_a_cut_that_leaves_no_target_is_an_error(flags, container):
    save(container=container)
    error = cli.pad("data", *CUT, *flags, status=1).stderr
    assert all(part in error for part in ("In 1 of 4 sequences", "[0]", "keep_end", "if_no_target: drop | keep"))


def test_each_way_out_works_and_the_lost_targets_are_counted():
    save()
    assert "Field labels: 1 target lost." in cli.pad("data", "--length", "4", "--truncate", "keep_end").stdout
    assert "Field labels: 3 targets lost." in cli.pad("data", *CUT, "--set", "if_no_target=keep").stdout
    assert cli.arrays()["labels"][0].tolist() == [-100] * 4
    assert "1 by if_no_target: drop" in cli.pad("data", *CUT, "--set", "if_no_target=drop").stdout
    assert (cli.arrays()["_index"].tolist(), len(cli.arrays()["input_ids"])) == ([1, 2, 3], 3)
    assert cli.manifest()["targets_lost"] == {"labels": 3}
    check_resolved_policy()


def test_in_memory():
    settings = {"length": 4, "truncate": "keep_start", "ignore": -100}
    with pytest.raises(padcli.DataError, match="In 1 of 4 sequences"):
        padcli.pad_sequences(LABELS, **settings)
    result = padcli.pad_sequences(LABELS, if_no_target="drop", **settings)
    assert (result.indices.tolist(), result[0][0].tolist()) == ([1, 2, 3], [-100, 3, -100, -100])


def test_nan_may_mark_no_target():
    labels = [[np.nan, np.nan, 1], [np.nan, 2, 1]]
    result = padcli.pad_sequences(labels, length=2, truncate="keep_start", ignore=np.nan, if_no_target="drop")
    assert result.indices.tolist() == [1]
