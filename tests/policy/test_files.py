"""Policy files as people write and save them."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import cli

PLAIN = "length: 10\npad_value: -1\nbatch:\n  size: 3\n"


def pad(text, status=0):
    Path("p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cli.pad("data/x", "-c", "p.yaml", status=status)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n\r\n"),
        PLAIN.encode("utf-16"),
        f"%YAML 1.2\n---\n# café\n{PLAIN}...\n",
        "length: \"10\"\npad_value: '-1'\nbatch: {size: '3'}",
        "length: 010\npad_value: -1e0\nbatch: {size: 3.0}",
        '{"length": 10, "pad_value": -1, "batch": {"size": 3}}',
        "axes: {time: {<<: [&a {length: 10}, {length: 4}]}}\npad_value: -1\nbatch: {size: 3}",
    ],
    ids=["BOM and CRLF", "UTF-16", "markers", "quotes", "numbers", "JSON", "merge keys"],
)
def test_each_spelling_gives_the_same_arrays(text):
    pad(text)
    assert cli.arrays()["data"].tolist() == [[[*range(1, n + 1)] + [-1] * (10 - n) for n in (2, 6, 3)]]


@pytest.mark.parametrize(("text", "value"), [(".nan", "nan"), ("+inf", "inf"), ("-Infinity", "-inf"), ("true", 1)])
def test_pad_values_that_are_words(text, value):
    pad(f"dtype: float32\npad_value: {text}")
    np.testing.assert_equal(cli.arrays()["data"][0, -1], float(value))


def test_names_that_look_like_other_things_stay_names():
    pad('fields: {no: {from: "{id}", dims: [y]}, 010: {from: "{id}", dims: [y]}}')
    assert {"no", "010"} <= set(cli.arrays())


def test_every_default_may_be_spelt_out():
    pad(
        "{length: longest, buckets: none, min_length: 0, multiple_of: 1, pad_side: right, truncate: error, overlap: 0,"
        " protect_start: 0, protect_end: 0, drop_shorter_than: 0, tolerance: 0, max_loss: none, pack: false,"
        " pad_value: 0, pad_mode: constant, mask: false, positions: false, boundary_value: none, dtype: int32,"
        " max_length: none, pad_before: 0, pad_after: 0, follows: none, times: 1, plus: 0, segments: true,"
        " ignore: none, if_no_target: error,"
        " batch: {size: none, max_elements: none, order: source, last: pad}, seed: 0, missing: error, exclude: [],"
        " output: {format: npy, compression: none, shard_rows: none}}"
    )
    assert {name: array.shape for name, array in cli.arrays().items()} == {
        "data": (3, 6),
        "data.lengths": (3,),
        "_index": (3,),
    }


def test_a_spelt_out_default_leaves_the_top_level_divider_in_force():
    np.savez("flat.npz", x=np.arange(1, 4), edges=[0, 1, 3])
    cli.pad("flat.npz", policy="offsets: edges\nfields: {x: {rows: false}}")
    assert cli.arrays()["x"].tolist() == [[1, 0], [2, 3]]


def _laughs():
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


REFUSED = {
    "empty": ("", "is empty"),
    "only comments": ("# later\n", "is empty"),
    "unknown": ("seed: 1\r\nlenght: 3", "line 2: unknown key 'lenght'. Did you mean 'length'?"),
    "unknown within": (
        "axes:\n  time:\n\n    trunkate: drop",
        "line 4: unknown key 'trunkate'. Did you mean 'truncate'?",
    ),
    "another tool's": ("max_len: 3", "Did you mean 'max_length'?"),
    "another tool's, with another meaning": ("stride: 3", "Did you mean 'overlap'? With truncate: split"),
    "another tool's, misplaced": ("drop_last: true", "Did you mean 'last'? It belongs under batch."),
    "another tool's, for a divider": ("separator: 0", "Did you mean 'end_value'?"),
    "like no key": ("augment: true", "unknown key 'augment'. padcli schema lists every key."),
    "tab": ("seed: 1\nlength:\t10", "line 2: not valid YAML"),
    "many values": ("dims: [" + "a," * 300_000 + "]", "over 200,000 values"),
    "misplaced": ("format: zarr", "It belongs under output."),
    "repeated": ("length: 8\nseed: 1\nlength: 9", "line 3: 'length' is repeated from line 1"),
    "bare pattern": ("fields:\n  a:\n    from: {id}.npy", "put patterns in quotes"),
    "tab indent": ("batch:\n\tsize: 3", "line 2: not valid YAML"),
    "fenced": ("```yaml\nlength: 8\n```", "Remove the ``` lines"),
    "non-breaking space": ("seed:\N{NO-BREAK SPACE}1\nlength: 8", "non-breaking space"),
    "no space": ("length:3", "a space after the colon"),
    "Latin-1": (b"# caf\xe9\nlength: 8", "UTF-8"),
    "Python object": ("dims: !!python/tuple [t]", "Python objects"),
    "large": ("#" * (2**20 + 1), "larger than 1 MiB"),
    "deep": ("dims: " + "[" * 30 + "]" * 30, "nested more than 20 deep"),
    "circular": ("dims: &a [*a]", "nested more than 20 deep"),
    "aliases": (_laughs(), "with aliases expanded"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_wrong_file_is_refused_by_name(case):
    text, message = REFUSED[case]
    error = pad(text, status=2).stderr
    assert "p.yaml" in error
    assert message in error


def test_a_missing_file():
    assert "Cannot read the policy gone.yaml" in cli.pad("data/x", "-c", "gone.yaml", status=2).stderr
