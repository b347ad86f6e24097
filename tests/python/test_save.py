"""`padcli.save`, and `pad` and `batches` on Python data. tests/interop has the kinds that need other libraries."""

import ast
import datetime
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import padcli
from padcli import DataError, PolicyError
from padcli.saving import kinds
from tests.support import cli
from tests.support.datasets import assert_padded, padded, ragged, saved_ids
from tests.support.reference import assert_same

TOKENS = ragged([3, 1, 0, 2], dtype="int16")
EXAMPLES = [{"x": tokens, "y": number, "id": f"n{number}"} for number, tokens in enumerate(TOKENS)]


@pytest.fixture(params=["one batch", "a batch each"])
def batch_bytes(request, monkeypatch):
    """A column's type must not depend on where the batches end."""
    if request.param == "a batch each":
        monkeypatch.setattr(kinds, "BATCH_BYTES", 1)


def saved_table(folder="data"):
    return pa.ipc.open_file(f"{folder}/data.arrow").read_all()


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_every_command_reads_what_is_saved():
    assert padcli.save(iter(EXAMPLES), "data") == {"rows": 4, "columns": ["x", "y", "id"], "left_out": {}}
    assert saved_table()["x"].to_pylist() == [tokens.tolist() for tokens in TOKENS]
    assert cli.run("inspect", "data", "--json").json["fields"]["x"]["shape"] == ["time"]
    cli.pad("data", policy=cli.run("init", "data", "--set", "id_from=id").stdout)
    assert_padded(TOKENS)
    assert (cli.arrays()["y"].tolist(), saved_ids()) == ([0, 1, 2, 3], ["n0", "n1", "n2", "n3"])


class Indexed:
    """As a torch Dataset, it does not end by itself."""

    def __init__(self):
        self.asked = []

    def __len__(self):
        return len(TOKENS)

    def __getitem__(self, number):
        self.asked.append(number)
        return EXAMPLES[number % len(self)]


def test_each_example_is_asked_for_once_and_in_order():
    batches = padcli.batches(data := Indexed(), {"batch": {"size": 4}})
    assert_same(pickle.loads(pickle.dumps(batches)).with_epoch(1)[0]["x"], padded(TOKENS))
    assert data.asked == [0, 1, 2, 3]


def test_an_example_is_copied_before_the_next_is_made():
    def examples():
        example = {"array": np.zeros(4), "list": [0], "nested": [[0]], "dict": {"a": np.zeros(1)}}
        for number in (1, 2):
            example["array"][:] = example["list"][0] = example["nested"][0][0] = example["dict"]["a"][0] = number
            yield example

    padcli.save(examples(), "data")
    assert saved_table().to_pylist() == [
        {"array": [n] * 4, "list": [n], "nested": [[n]], "dict/a": [n]} for n in (1, 2)
    ]


SEQUENCES = {
    "whole numbers, then floats": [[1, 2], [], [0.5]],
    "lists, then arrays": [[1, 2], np.int8([3]), []],
    "an empty array of another dtype": [np.zeros(0), np.uint16([3, 4]), np.uint16([5])],
    "booleans": [[True], np.array([False, True])],
    "beyond int64": [[1], [2**63, 1]],
    "other byte orders and strides": [np.arange(6, dtype=">i4")[::2], np.int32([7])],
    "half floats": [np.float16([1.5]), [2, 3]],
    "features": [np.ones((2, 3), "f4"), [], np.ones((1, 3), "f4")],
    "bands by frames": [np.ones((3, 2)), np.ones((3, 2)), np.ones((3, 5)).T.copy().T],
    "squares": [np.ones((2, 2, 3)), np.ones((1, 1, 3))],
    "uneven lists": [[[1], [2]], [[3, 4], [5]]],
}
DIMS = {"bands by frames": ["_", "t"], "squares": ["t", "t"], "uneven lists": ["t", "u"]}


@pytest.mark.parametrize("case", SEQUENCES)
def test_it_gives_what_pad_sequences_does(case, batch_bytes):
    dims = DIMS.get(case, ["t"])
    padcli.pad(iter(SEQUENCES[case]), "out", {"dims": dims})
    assert_same(cli.arrays()["data"], padcli.pad_sequences(SEQUENCES[case], dims=dims)[0])


@pytest.mark.parametrize(
    ("sequences", "words"),
    [
        ([np.int8([1]), np.int32([1])], "int8 in example 0 but int32 in example 1.*astype"),
        ([[300], np.int8([1])], "300.*int8"),
        ([[2**53 + 1], [0.5]], "9007199254740993.*float64"),
        ([[1], [[1]]], "dimensions"),
        ([[1], np.ma.masked_equal([1, 2], 1)], "example 1 is a masked array"),
    ],
)
def test_numbers_that_do_not_go_together(sequences, words, batch_bytes):
    with pytest.raises(DataError, match=words):
        padcli.save(sequences, "data")
    assert contents() == {}


def test_a_field_of_one_shape_is_padded_only_if_dims_says_so():
    examples = [{"image": np.full((3, 4, 2), n, "u1"), "vector": np.ones(5), "x": x} for n, x in enumerate(TOKENS)]
    padcli.pad(examples, "out", {"length": 2, "truncate": "keep_start"})
    assert {name: array.shape for name, array in cli.arrays().items() if "x" not in name} == {
        "image": (4, 3, 4, 2),
        "vector": (4, 5),
    }
    padcli.pad([{"image": one["image"], "y": 1} for one in examples], "out")
    assert cli.arrays().keys() == {"image", "y", "_index"}
    padcli.pad(examples, "out", {"fields": {"vector": {"dims": ["t"]}}, "length": 8})
    assert cli.arrays()["vector"].shape == (4, 8)


def test_none_is_a_null(batch_bytes):
    examples = [
        {"x": None, "y": None, "w": [None, 1]},
        {"x": [1], "y": 2, "w": [2]},
        {"x": [2, 3], "y": None, "w": [0.5]},
    ]
    padcli.save(examples, "data")
    assert saved_table().to_pylist() == examples
    cli.pad("data", policy={"fields": {"x": {}, "y": {"dims": []}}, "missing": "drop"})
    assert cli.arrays()["_index"].tolist() == [1]


def test_dicts_times_and_text_are_stored(batch_bytes):
    days = [datetime.datetime(2024, 1, day) for day in (3, 1, 2)]
    rows = [{"who": "a", "when": day, "obs": {"v": day.day, "note": None}, "tags": ["p"]} for day in days]
    padcli.pad(rows, "out", {"group_by": "who", "sort_by": "when", "fields": {"x": {"from": "obs/v"}}})
    assert cli.arrays()["x"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("odd", "holds"),
    [
        ([object(), object()], "object"),
        ([1, "a"], "among"),
        ([{"a": 1}, {"b": 1}], "dicts"),
        ([1, {"a": 1}], "dict"),
        ([np.ones(2, complex)] * 2, "complex128"),
    ],
)
def test_what_cannot_be_stored_is_named_and_is_an_error_only_if_it_is_needed(odd, holds, batch_bytes):
    with pytest.warns(UserWarning, match=f"left out 'odd', which holds .*{holds}"):
        report = padcli.save([{"x": x, "odd": value} for x, value in zip(TOKENS, odd)], "data")
    assert (report["columns"], list(report["left_out"])) == (["x"], ["odd"])
    assert holds in cli.pad("data").stdout
    assert_padded(TOKENS[:2])
    assert holds in cli.pad("data", policy={"fields": {"odd": {"dtype": "float32"}}}, status=1).stderr


def test_an_arrow_stream_with_dictionaries_that_change():
    def batch(names, values):
        coded = pa.array(names).dictionary_encode()
        nested = pa.ListArray.from_arrays([0, 1, 2], pa.array(values).dictionary_encode())
        return pa.record_batch({"who": coded, "x": pa.array(values, pa.int8()), "nested": nested})

    batches = [batch(["b", "a"], [1, 2]), batch(["a", "c"], [3, 4])]
    padcli.save(pa.RecordBatchReader.from_batches(batches[0].schema, batches), "data")
    assert saved_table().to_pydict() == {"who": list("baac"), "x": [1, 2, 3, 4], "nested": [[1], [2], [3], [4]]}
    cli.pad("data", policy={"group_by": "who", "sort_by": False, "fields": {"x": {}}})
    assert_same(cli.arrays()["x"], np.int8([[2, 3], [1, 0], [4, 0]]))


def test_a_question_gives_policies_and_names_no_scratch_file():
    table = pa.table({"user": [7, 7, 7, 9, 9], "time": [3, 1, 2, 1, 2], "item": [5, 6, 7, 8, 9]})
    with pytest.raises(PolicyError) as asked:
        padcli.pad(table, "out")
    assert "arrow" not in str(asked.value).partition("2. ")[0] and not Path("out").exists()
    padcli.pad(table, "out", ast.literal_eval(str(asked.value).split("policy = ")[1].splitlines()[0]))
    assert cli.arrays()["item"].tolist() == [[6, 7, 5], [8, 9, 0]]


@pytest.mark.parametrize(
    ("data", "advice", "expected"),
    [
        ({"data": TOKENS}, "(dict(zip(data, row)) for row in zip(*data.values()))", TOKENS),
        (dict(enumerate(TOKENS)), "({'id': key, 'data': value} for key, value in data.items())", TOKENS),
        (np.ones((2, 3)), "list(data)", [np.ones(3)] * 2),
        ([1, 2], "[data]", [np.array([1, 2])]),
    ],
)
def test_other_kinds_of_data_are_told_what_to_pass(data, advice, expected):
    with pytest.raises(padcli.PadError) as raised:
        padcli.pad(data, "out")
    assert advice in str(raised.value)
    padcli.pad(eval(advice, {"data": data}), "out", {"fields": {"data": {"dims": ["t"]}}})
    assert_padded(expected, "data")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([(TOKENS[0], 1)], "tuple of 2 items"),
        ([TOKENS[:2]], "list of 2 items"),
        ([{"x": [1]}, {"y": [1]}], "keys 'x', but example 1 has 'y'"),
        ([{"a": {"b": 1}, "a/b": 2}], "two columns named 'a/b'"),
        ([{"x": [1]}, [1]], "one is a dict"),
        (["some text"], "text or paths"),
        (iter([]), "no example"),
        ([{}], "no column"),
        (7, "of type int"),
    ],
)
def test_examples_that_are_refused(data, words):
    with pytest.raises(padcli.PadError, match=words):
        padcli.save(data, "data")
    assert contents() == {}


def test_paths_still_come_in_any_iterable():
    padcli.save(EXAMPLES, "data")
    for paths in (Path().glob("data"), np.array(["data"]), {"data"}):
        assert padcli.pad(paths, "out")["sources"]["paths"] == [os.path.abspath("data")]


def failing():
    yield from EXAMPLES
    raise FileNotFoundError("clip.wav")


@pytest.mark.parametrize("run", [padcli.save, padcli.pad])
def test_an_error_of_the_data_comes_through_and_changes_nothing(run, batch_bytes):
    run(EXAMPLES[:2], "old")
    before = contents()
    for folder in ("old", "new/deep"):
        with pytest.raises(FileNotFoundError, match=r"clip\.wav"):
            run(failing(), folder)
    assert contents() == before


KILLED = """
import os, numpy, padcli
def examples():
    yield from [numpy.ones(2**20)] * 3
    os.kill(os.getpid(), 9)
padcli.save(examples(), "data")
"""


def test_a_killed_save_leaves_the_folder_as_it_was():
    padcli.save(EXAMPLES, "data")
    before = contents()
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert {path: own for path, own in contents().items() if not path.name.startswith(".")} == before


def test_where_a_file_needs_a_name_a_killed_saves_is_passed_over_and_then_removed(monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    padcli.save(EXAMPLES[:2], "data")
    subprocess.run([sys.executable, "-c", "import os; vars(os).pop('O_TMPFILE', 0)" + KILLED])
    assert len(os.listdir("data")) == 2
    assert padcli.pad("data", "out")["sequences"] == 2
    padcli.save(EXAMPLES, "data")
    assert os.listdir("data") == ["data.arrow"]


def test_it_replaces_what_it_wrote_and_nothing_else():
    padcli.save(EXAMPLES, "data")
    Path("data/notes.txt").write_text("mine")
    padcli.save(saved_table().slice(2), "data")
    assert (len(saved_table()), Path("data/notes.txt").read_text()) == (2, "mine")
    for write in (Path("data/data.arrow").unlink, Path("data/data.arrow").touch):
        write()
        before = contents()
        with pytest.raises(PolicyError, match="did not write"):
            padcli.save(EXAMPLES, "data")
        assert contents() == before


def test_a_generator_is_never_held_whole():
    padcli.save(EXAMPLES, "data")
    tracemalloc.start()
    padcli.save((np.ones(2**16 + number) for number in range(256)), "data")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < os.path.getsize("data/data.arrow") / 4


def test_an_output_from_python_data_is_always_rebuilt_and_names_no_source():
    for examples in (EXAMPLES[:2], EXAMPLES):
        manifest = padcli.pad(examples, "out")
        assert (manifest["sequences"], "sources" in manifest) == (len(examples), False)
    assert cli.run("verify", "out", "--json").json["ok"]
    assert not list(Path("out").rglob("*.arrow"))
    assert padcli.pad(EXAMPLES, "unused", dry_run=True)["parts"] == manifest["parts"]


def test_what_python_data_cannot_go_with():
    with pytest.raises(PolicyError, match="depfile"):
        padcli.pad(EXAMPLES, "out", depfile="out.d")
    with pytest.raises(PolicyError, match=r"padcli\.save\(data, folder\) once"):
        padcli.batches(EXAMPLES, world_size=2)
    with pytest.raises(DataError, match=r"the longest is x\[0\]"):
        padcli.batches(EXAMPLES, {"length": 1})


def test_pad_and_batches_warn_of_what_they_leave_out():
    with pytest.warns(UserWarning, match="left out 'odd'"):
        padcli.batches([example | {"odd": object()} for example in EXAMPLES])


def test_decimals_become_numbers():
    whole, fractions = [Decimal(3), Decimal(-4)], [[Decimal("0.1")], [Decimal("2.5"), None]]
    padcli.save(pa.table({"y": whole, "x": fractions}), "data")
    assert saved_table().to_pydict() == {"y": [3, -4], "x": [[0.1], [2.5, None]]}
    assert saved_table()["y"].type == pa.int64()


def test_a_number_in_each_example_is_a_label_with_no_dims():
    padcli.pad([{"x": [1], "y": 1}, {"x": [1, 2], "y": None}], "out", {"fields": {"x": {}, "y": {"dtype": "f4"}}})
    assert_same(cli.arrays()["y"], np.float32([1, np.nan]))
