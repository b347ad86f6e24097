"""JSON Lines have no schema, so a column's type is whatever holds all its lines."""

import gzip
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


def test_another_suffix_is_named_and_not_offered_as_raw():
    Path("a.json").write_text('{"x": [1, 2]}\n{"x": [3]}\n')
    message = cli.pad("a.json", status=1).stderr
    assert "rename it to .jsonl" in message and "raw" not in message
    cli.pad(Path("a.json").rename("a.jsonl"))
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 0]]


def test_a_compressed_shard_is_not_passed_over():
    Path("data").mkdir()
    Path("data/part1.jsonl").write_bytes(b'{"x": [1, 2]}')
    Path("data/part2.jsonl.gz").write_bytes(gzip.compress(b'{"x": [3]}'))
    assert_refused(cli.pad("data", status=1), "part2.jsonl.gz", "Decompress")
    Path("data/part2.jsonl").write_bytes(b'{"x": [3]}')
    cli.pad("data")
    assert cli.arrays()["x"].tolist() == [[1, 2], [3, 0]]
