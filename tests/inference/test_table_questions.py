"""What is asked about long tables, and about a table for each recording."""

import os
import re
import shlex

import numpy as np
import pytest

from tests.inference.frames import GROUPS, SUFFIXES, Events, long_tables, recordings, save, save_parts
from tests.support.cli import arrays, pad, run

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


# Gaps and text among numbers


def save_vitals(layout, suffix, cell, **others):
    """Vitals whose `steps` has this cell in most groups. Returns the lengths."""
    events = Events(0, True)
    columns = {"hr": events.floats(), "steps": events.spoilt(events.integers(0, 999), cell)}
    columns |= {name: [value] * events.count for name, value in others.items()}
    if layout == "long":
        save(f"data/vitals.{suffix}", {"patient_id": events.group, **columns})
    else:
        save_parts(f"data/rec_{{}}.{suffix}", columns, events.group)
    return np.bincount(events.group).tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("layout", ["long", "each"])
def test_whole_numbers_with_gaps_are_left_out_by_name(layout, suffix):
    lengths = save_vitals(layout, suffix, None)
    asked = pad("data", status=2).stderr
    assert re.search("steps has a null in (row|line)", asked)
    assert "leaves out steps; a field with dtype: float32 reads its nulls as NaN" in asked
    assert "drops" not in asked
    pad("data", policy=run("init", "data", "--reading", 1).stdout)
    assert arrays()["hr.lengths"].tolist() == lengths
    assert "steps" not in arrays()


def test_gaps_are_dropped_if_that_is_asked_for():
    save_vitals("each", "parquet", None)
    pad("data", "--set", "missing=drop")
    assert len(arrays()["steps"]) == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("layout", ["long", "each"])
def test_text_among_numbers_is_a_question(layout, suffix):
    lengths = save_vitals(layout, suffix, "___")
    line = 4 + (suffix == "csv") + (lengths[0] if layout == "long" else 0)
    asked = pad("data", status=2).stderr
    assert re.search(rf"steps.*line {line}\b.*will not guess", asked)
    assert "leaves out steps" in asked
    pad("data", policy=run("init", "data", "--reading", 1).stdout)
    assert arrays()["hr.lengths"].tolist() == lengths


def test_text_in_the_only_column_of_numbers_is_an_error():
    save("data/a.csv", {"steps": [1, 2, "___", 4]})
    assert "line 4" in pad("data", status=1).stderr


@pytest.mark.parametrize("layout", ["long", "each"])
def test_a_date_that_can_be_read_in_two_ways_stops_no_reading(layout):
    lengths = save_vitals(layout, "csv", 7, birth_date="03/04/1980")
    pad("data", policy=run("init", "data", "--reading", 1).stdout)
    assert arrays()["hr.lengths"].tolist() == lengths


def test_a_column_with_gaps_is_offered_as_floats_only_if_that_pads():
    events = Events(0, True)
    steps, visits = events.spoilt(events.integers(0, 999)), events.spoilt(events.integers(2**24, 2**25))
    save_parts("data/rec_{}.csv", {"hr": events.floats(), "steps": steps, "visit": visits}, events.group)
    for reading in readings()[1:]:
        assert "missing" not in reading
        assert "visit" not in reading["fields"]  # float32 would round it
        if "steps" in reading["fields"]:
            pad("data", policy=reading)
            assert np.isnan(arrays()["steps"]).sum() == GROUPS - 1


# The order of the rows


@pytest.mark.parametrize("last", ["", "03/04/2024"])
def test_a_key_that_a_later_shard_spoils_is_not_proposed(last):
    save("data/part-0.csv", {"user_id": [1, 1, 2, 2], "date": ["13/04/2024", "14/04/2024"] * 2, "x": [1.5, 0.5] * 2})
    save("data/part-1.csv", {"user_id": [3, 3], "date": ["04/04/2024", last], "x": [1.5, 0.5]})
    assert "cannot sort by date" in pad("data", status=2).stderr
    assert pad_each_offer()[0] == 3


# Columns that differ between recordings


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_recording_with_only_whole_numbers_is_like_the_others(suffix):
    for number, values in enumerate([[0.5, 1.5], [1, 2, 3], [2.5]]):
        save(f"data/rec_{number}.{suffix}", {"x": values})
    pad("data", policy=run("init", "data", "--reading", 1).stdout)
    assert arrays()["x"].tolist() == [[0.5, 1.5, 0], [1, 2, 3], [2.5, 0, 0]]


def test_a_column_that_is_text_in_one_recording_is_a_question():
    for number, doses in enumerate([[1, 2], ["___", "___", 3], [4]]):
        save(f"data/rec_{number}.csv", {"hr": [0.5] * len(doses), "dose": doses})
    assert "rec_1.csv/dose" in pad("data", status=2).stderr
    assert pad_each_offer()[0] == 3


# Every offer


def pad_each_offer():
    """Run each command that the question offers, and pad with what it prints. Returns the counts of sequences."""
    result = pad("data", status=None)
    commands = re.findall(r"^ +padcli (init .*) > \S+$", result.stderr, re.MULTILINE)
    assert commands or not result.status, result.stderr
    for number, command in enumerate(commands):
        pad("data", policy=run(*shlex.split(command)).stdout, out=f"out{number}")
    outputs = [f"out{number}" for number in range(len(commands))] or ["out"]
    return [len(next(iter(arrays(out).values()))) for out in outputs]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", LONG)
def test_each_offer_for_a_long_table_pads(kind, suffix, seed):
    turn = seed + LONG.index(kind) + SUFFIXES.index(suffix)
    events = Events(seed, is_sorted=turn % 2)
    key, columns = long_tables(events)[kind]
    shards = 2 if turn % 3 == 1 else 1
    save_parts(f"data/part-{{}}.{suffix}", columns, np.arange(events.count) * shards // events.count)
    if turn % 3 == 2:
        save(f"data/outcomes.{suffix}", {key: np.unique(columns[key]), "outcome": np.arange(GROUPS) % 2})
    assert pad_each_offer()[0] == GROUPS


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", RECORDINGS)
def test_each_offer_for_recordings_pads(kind, suffix, seed):
    events = Events(seed, is_sorted=True)
    save_parts(f"data/rec_{{}}.{suffix}", recordings(events, suffix)[kind], events.group)
    assert pad_each_offer()[0] == GROUPS
