"""JSON Lines have no schema, so a column's type is whatever holds all its lines."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import assert_padded, assert_refused, pad_field, saved_ids

near_and_far = pytest.mark.parametrize("gap", [0, 2**21], ids=["one block", "several"])


def save_lines(*values, gap=0):
    """A blank line of `gap` spaces follows each."""
    Path("a.jsonl").write_text("".join(f'{{"x": {value}}}\n{" " * gap}\n' for value in values))


def test_crlf_a_byte_order_mark_and_blank_lines():
    Path("a.jsonl").write_bytes(b'\xef\xbb\xbf{"x": [1, 2]}\r\n\r\n  \r\n{"x": [3]}')
    pad_field("a.jsonl")
    assert_padded([np.array([1, 2]), np.array([3])])


def test_utf_16_is_named():
    Path("a.jsonl").write_text('{"x": [1]}\n', "utf-16")
    assert_refused(pad_field("a.jsonl", status=1), "a.jsonl", "UTF-16")


@near_and_far
@pytest.mark.parametrize(
    ("rows", "dtype"),
    [([[], [1, 2], [0.5]], "float64"), ([[2**53 + 1], [-1], []], "int64"), ([[1], [2**64 - 1], [2**53 + 1]], "uint64")],
)
def test_one_dtype_holds_every_line(gap, rows, dtype):
    save_lines(*rows, gap=gap)
    pad_field("a.jsonl")
    assert_padded([np.array(row, dtype) for row in rows])


def test_one_dtype_holds_every_shard():
    save_lines([1, 2])
    Path("b.jsonl").write_text('{"x": [0.5]}')
    pad_field("a.jsonl", "b.jsonl")
    assert_padded([np.array([1.0, 2.0]), np.array([0.5])])


@near_and_far
@pytest.mark.parametrize(
    "values",
    [
        *(([1], [2], bad) for bad in ("[3", '["a"]', 3, [[3]], "[true]", [2**64 + 1])),
        ([0.5], [1], [2**53 + 1]),
    ],
    ids=str,
)
def test_a_bad_line_is_named(gap, values):
    save_lines(*values, gap=gap)
    assert_refused(pad_field("a.jsonl", status=1), "a.jsonl", "line 5 (row 2)")


def test_lines_that_straddle_blocks():
    rows = [list(range(number, number + 70_000 + number)) for number in range(12)]
    save_lines(*rows)
    pad_field("a.jsonl")
    assert_padded(list(map(np.array, rows)))
    assert cli.pad("a.jsonl", "--dry-run", "--json", "-c", "policy.yaml").json["sequences"] == 12


def test_nan_in_a_text_stays():
    Path("a.jsonl").write_text('{"id": "a\\"NaN", "x": NaN}\n{"id": "b", "x": 0.5}')
    pad_field("a.jsonl", group_by="id")
    assert_padded([np.array([np.nan]), np.array([0.5])])
    assert saved_ids() == ['a"NaN', "b"]


def test_dates_stay_text_and_an_absent_key_is_null():
    Path("a.jsonl").write_text(
        '{"day": "2020-01-02", "x": 1.5}\n{"day": "2020-01-02"}\n{"day": "2020-01-02", "x": NaN}'
    )
    pad_field("a.jsonl", group_by="day")
    assert_padded([np.array([1.5, np.nan, np.nan])])
    assert saved_ids() == ["2020-01-02"]


@pytest.mark.parametrize("text", ['{"x": [1, 2]}\n{"x": [3]}\n', '[\n {"x": [1, 2]},\n {"x": [3]}\n]'])
def test_a_json_file_of_lines_or_of_one_array(text):
    Path("a.json").write_text(text)
    cli.pad("a.json")
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 0]]


def test_a_compressed_shard_is_not_passed_over():
    Path("data").mkdir()
    Path("data/part1.jsonl").write_bytes(b'{"x": [1, 2]}')
    Path("data/part2.jsonl.gz").write_bytes(gzip.compress(b'{"x": [3]}'))
    cli.pad("data")
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 0]]
    Path("data/part2.jsonl").write_bytes(b'{"x": [3]}')
    cli.pad("data")
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 0]]


@near_and_far
@pytest.mark.parametrize(
    "rows",
    [
        ["[1.5, Infinity]", "[-Infinity]"],
        ["[NaN, 1]", "[2]"],
        ["[NaN]", "[NaN, NaN]"],
        ["[1, NaN]", "[2]"],
        ["[1]", "[2, NaN]"],
    ],
    ids=str,
)
def test_numbers_that_are_not_finite_make_a_column_float(gap, rows):
    save_lines(*rows, gap=gap)
    pad_field("a.jsonl")
    assert_padded([np.array(json.loads(row), float) for row in rows])


def test_nan_in_a_later_shard_makes_the_column_float():
    save_lines([1, 2])
    Path("b.jsonl").write_text('{"x": [NaN]}')
    pad_field("a.jsonl", "b.jsonl")
    assert_padded([np.array([1.0, 2.0]), np.array([np.nan])])


def test_an_object_with_a_new_key_on_each_line_is_no_column():
    Path("a.jsonl").write_text("".join(f'{{"x": {[1] * (n % 3)}, "meta": {{"k{n}": {n}}}}}\n' for n in range(2000)))
    cli.pad("a.jsonl")
    assert list(cli.manifest()["policy"]["fields"]) == ["x"]


def test_integers_of_every_size_and_sign():
    rows = [[0, -7, 12345678, -12345678], [], [10**power - 1 for power in range(9)], [123456789, -(2**63)]]
    for count in (3, 4):  # the last row needs the general parser
        save_lines(*rows[:count])
        pad_field("a.jsonl")
        assert_padded([np.array(row, np.int64) for row in rows[:count]])
