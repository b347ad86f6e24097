"""`padcli pad` with no fields: the right reading, a stop with a policy for each reading, or an error."""

import re

import h5py
import pytest

from tests.inference import doubts, layouts
from tests.inference.cases import DEMOS, T
from tests.inference.datasets import assert_holds, write
from tests.support.cli import pad, run

READ = layouts.ONE_EACH | layouts.MANY_EACH | {f"default {name}": case for name, case in layouts.DEFAULTS.items()}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def holds(fields, out):
    try:
        assert_holds(fields, out)
    except (AssertionError, KeyError):
        return False
    return True


@cases({name: case for name, case in READ.items() if name not in layouts.ASKED})
def test_a_convention_is_read_as_a_plain_loop_would(case):
    write(case.tree)
    pad(*case.sources, policy=case.policy)
    assert_holds(case.outcome)


@cases(layouts.ASKED)
def test_the_first_reading_of_a_question_is_the_usual_one(case):
    write(case.tree)
    pad("data", status=2)
    pad("data", policy=run("init", "data", "--reading", 1).stdout)
    assert_holds(case.outcome)


@cases(doubts.STOPS)
def test_a_doubt_stops_with_policies_that_work(case):
    write(case.tree)
    message = pad(*case.sources, policy=case.policy, status=2).stderr
    numbers = re.findall(r"^  (\d)\. [\d,]+ sequences? of ", message, re.MULTILINE)
    assert len(numbers) <= 3 and "dtype" not in message, message
    stated = [f"--set={key}={value}" for key, value in (case.policy or {}).items()]
    for number in numbers:
        pad(*case.sources, policy=run("init", *case.sources, *stated, "--reading", number).stdout, out=f"out{number}")
    for reading in case.outcome:
        assert any(holds(reading, f"out{number}") for number in numbers), message


def test_a_dict_of_sequences_is_not_taken_for_fields():
    write({"all.npy": dict(zip(DEMOS, T))})
    assert "np.savez" in pad("data", status=2).stderr


def test_what_was_found_and_left_out_is_named():
    write(layouts.ONE_EACH["SPICE"].tree)
    with h5py.File("data/all.h5", "a") as file:
        file["water/conformations"].attrs["units"] = "bohr"
    lines = pad("data").stdout.splitlines()
    assert 'Found conformations: {from: "{id}/conformations", dims: [_, time]}' in lines
    assert {"Left out (text): smiles.", "Left out (attributes): units."} <= set(lines)


@cases(doubts.SPLITS)
def test_splits_are_not_mixed(case):
    write(case)
    assert "different splits" in pad("data", status=2).stderr


@cases(doubts.ERRORS)
def test_faulty_data_is_an_error(case):
    write(case.tree)
    message = pad(*case.sources, policy=case.policy, status=1).stderr
    assert [words for words in case.outcome if words not in message] == [], message


def test_a_question_shows_each_reading_and_its_commands_work():
    write(doubts.STOPS["speakers with the same ids"].tree, "my data")
    lines = pad("my data", "--pad-value", 9, status=2).stderr.splitlines()
    assert lines[2:5] == [
        "  1. 12 sequences of 1 to 6, in 1 field",
        '       data: {from: "{group}/{id}.npy"}  # shape (1 to 6)',
        "     padcli init 'my data' --reading 1 > pad.yaml",
    ]
    commands = [line.strip() for line in lines if "padcli init" in line]
    assert commands == [f"padcli init 'my data' --reading {number} > pad.yaml" for number in (1, 2)]
    assert run("inspect", "my data", "--reading", 2, "--json").json["sequences"] == 3
    assert "has 2 readings" in run("init", "my data", "--reading", 3, status=2).stderr
    assert "No such option" in pad("my data", "--reading", 1, status=2).stderr
    first, _ = run("inspect", "my data", "--json", "--pad-value", 9, status=2).json["readings"]
    assert first == {"fields": {"data": {"from": "{group}/{id}.npy"}}, "pad_value": 9}


def test_a_reading_that_drops_sequences_says_so():
    write(layouts.ONE_EACH["named speakers"].tree)
    assert "drops 1 sequence that a field lacks" in pad("data", status=2).stderr
    assert pad("data", "--json", policy=run("init", "data", "--reading", 2).stdout).json["dropped"] == 1
