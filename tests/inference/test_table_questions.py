"""What is asked about long tables, and about a table for each recording."""

import os

import numpy as np
import pytest

from tests.inference.frames import Events, long_tables, recordings, save
from tests.support.cli import run

LONG, RECORDINGS = list(long_tables(Events(0, True))), list(recordings(Events(0, True), "csv"))
SEEDS = range(int(os.environ.get("PADCLI_SEEDS", "1")))


def readings(*options):
    return run("inspect", "data", "--json", *options, status=2).json["readings"]


def keys(reading):
    return {field.get("group_by") for field in reading["fields"].values()}


# The likeliest key


@pytest.mark.parametrize("kind", LONG)
@pytest.mark.parametrize("is_sorted", [True, False])
def test_the_likeliest_key_comes_first(kind, is_sorted):
    key, columns = long_tables(Events(0, is_sorted))[kind]
    save("data/events.parquet", columns)
    assert keys(readings()[0]) == {key}


def test_recordings_come_before_the_runs_of_their_labels():
    for number in range(3):
        labels = np.repeat([0, 1, 2], 2 + number)
        save(f"data/rec_{number}.csv", {"x": np.arange(len(labels)) + 0.5, "label": labels})
    assert [keys(reading) for reading in readings()[:2]] == [{None}, {"label"}]
