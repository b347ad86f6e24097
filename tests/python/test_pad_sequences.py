"""`pad_sequences` and `unpad_sequences`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from padcli import DataError, PadError, PolicyError, pad_sequences, unpad_sequences
from tests.padding.cases import large_cases, sequences
from tests.padding.checks import check_in_memory
from tests.padding.jobs import EXAMPLES, JOBS, MISFITS
from tests.support.cli import ROOT
from tests.support.reference import assert_same

LARGE_BYTES = 2**23  # from which a result is painted in several tiles, by threads
LARGE = large_cases(LARGE_BYTES)


@pytest.mark.parametrize("name", LARGE)
def test_tiles_join_up(name):
    shapes, dims, settings = LARGE[name]
    padded, _ = check_in_memory({"x": sequences(shapes, "float64")}, settings | {"fields": {"x": {"dims": dims}}})
    assert padded["x"].nbytes > LARGE_BYTES


@pytest.mark.parametrize("job", JOBS)
def test_usual_jobs(job):
    data, policy, shape = JOBS[job]
    assert check_in_memory(data, policy)[0][list(data)[-1]].shape == shape


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples(example):
    lists, settings, expected = EXAMPLES[example]
    result = pad_sequences(lists if isinstance(lists, dict) else {"x": lists}, **settings)
    for key, values in expected.items():
        name, _, kind = key.partition(".")
        arrays = getattr(result, kind) if kind not in ("", "lengths") else result[bool(kind)]
        assert (result.indices if name.startswith("_") else arrays[name]).tolist() == values


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("side", ["right", "left", "both"])
def test_any_dimension_pads_and_unpads(axis, side):
    arrays = [np.moveaxis(array, 0, axis) for array in sequences([(5, 2, 3), (0, 2, 3), (2, 2, 3)], "float32")]
    padded, lengths = pad_sequences(arrays, axis=axis, pad_side=side)
    assert lengths.tolist() == [5, 0, 2]
    for found, array in zip(unpad_sequences(padded, lengths, axis=axis, pad_side=side), arrays, strict=True):
        assert_same(found, array)


def test_filler_rows_and_several_axes():
    result = pad_sequences(sequences([(2, 3), (1, 4)]), dims=["t", "l"], axes={"t": {"length": 9}}, rows=3)
    assert result[0].shape == result.mask.shape == (3, 9, 4)
    assert (result[1].tolist(), result.indices.tolist()) == ([[2, 3], [1, 4], [0, 0]], [0, 1, -1])


def test_nothing_is_inferred_from_the_batch():
    assert pad_sequences(np.ones((2, 3, 4)), length=5)[0].shape == (2, 5, 4)
    with pytest.raises(DataError, match="dimension 1 should be fixed"):
        pad_sequences(sequences([(3, 4), (3, 5)]))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([[1], []], np.array([[1], [0]])),
        ([[], [[1, 2]]], np.array([[[0, 0]], [[1, 2]]])),
        ([(1,), [0.5]], np.array([[1], [0.5]])),
        ([[True], []], np.array([[True], [False]])),
        ([[2**64 - 1], [1]], np.array([[2**64 - 1], [1]], "u8")),
        ([np.array([1], "i2"), np.array([]), [5]], np.array([[1], [0], [5]], "i2")),
        ([np.array([1], ">i4"), np.array([2], "<i4")], np.array([[1], [2]], "i4")),
        ([np.arange(4)[::-2], range(1, 2)], np.array([[3, 1], [1, 0]])),
        ([np.array([[1, 2], [3, 4]]).T], np.array([[[1, 3], [2, 4]]])),
        (np.array([[1], [2, 3]], object), np.array([[1, 0], [2, 3]])),
    ],
)
def test_sequences_as_people_hold_them(given, expected):
    assert_same(pad_sequences(iter(given))[0], expected)


@pytest.mark.parametrize("length", [3, 3000])
def test_mixed_dtypes_go_to_the_one_stated(length):
    given = [np.full(length, 1, "i1"), np.full(length, 2.0), np.full(length, 3, ">u2")]
    assert_same(pad_sequences(given, dtype=np.int16)[0], np.array(given, np.int16))


def test_a_float_may_round_and_keeps_nan_and_infinity():
    values = [0.1, 1e-30, np.nan, -np.inf]
    assert_same(pad_sequences([values], dtype="float16")[0], np.array([values], np.float16))


@pytest.mark.parametrize(("value", "dtype", "shown"), MISFITS)
def test_a_value_that_would_change_is_named(value, dtype, shown):
    with pytest.raises(DataError, match=f"'data' has the value .* in sequence 1, which {dtype}") as error:
        pad_sequences([np.ones(3, value.dtype), np.array([1, value], value.dtype)], dtype=dtype)
    assert shown in str(error.value)


def test_none_means_the_default():
    assert pad_sequences([[1, 2], [3]], length=None, truncate=None, dtype=None)[0].tolist() == [[1, 2], [3, 0]]


def test_remembered_settings_are_not_mixed_up():
    values = [0, -0.0, 1, 1.5, True]
    assert [str(pad_sequences([[1.0], []], pad_value=value)[0][1, 0]) for value in values] == [
        str(float(value)) for value in values
    ]


def test_remembered_settings_do_not_depend_on_print_options():
    with np.printoptions(precision=2):
        for value in (0.121, 0.122):
            assert pad_sequences([[1.0], []], pad_value=np.array(value))[0][1, 0] == value


def test_random_cuts_are_fresh_unless_seeded():
    def starts(**settings):
        return pad_sequences([range(1000)] * 8, length=2, truncate="random", **settings).starts.tolist()

    np.random.seed(0)
    first, second = starts(), starts()
    np.random.seed(0)
    assert starts(seed=0) == starts(seed=0)
    assert first == starts() != second


def test_a_list_of_dicts_is_padded_as_fields():
    examples = [{"input_ids": [5, 6], "labels": [-100, 6], "weight": 1}, {"weight": 2, "labels": [7], "input_ids": [7]}]
    padded, _ = pad_sequences(examples, pad_value=50256)
    expected = {"input_ids": [[5, 6], [7, 50256]], "labels": [[-100, 6], [7, -100]], "weight": [1, 2]}
    assert {name: array.tolist() for name, array in padded.items()} == expected


def test_only_integer_labels_are_padded_with_ignore():
    for dtype, value in (("int8", -100), ("uint8", -100), ("float32", 0), ("int64", -100)):
        padded, _ = pad_sequences({"input_ids": [[1], []], "labels": [np.ones(1, dtype), []]})
        assert padded["labels"].tolist() == [[1], [value]]


class Tensor:
    """It refuses to become an array where torch's does."""

    def __init__(self, values, dtype="torch.float32", requires_grad=False):
        self.values, self.dtype, self.requires_grad = values, dtype, requires_grad

    def detach(self):
        return Tensor(self.values, self.dtype)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.values, requires_grad=self.requires_grad)

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return np.array(self.values, np.float32)


def test_tensors_that_numpy_cannot_take_as_they_are():
    padded, lengths = pad_sequences([Tensor([1, 2], requires_grad=True), Tensor([3], "torch.bfloat16")])
    assert_same(padded, np.float32([[1, 2], [3, 0]]))
    rows = unpad_sequences(Tensor(padded, "torch.bfloat16", requires_grad=True), lengths)
    assert [row.tolist() for row in rows] == [[1, 2], [3]]
    with pytest.raises(DataError, match="sequence 0 cannot be made an array"):
        pad_sequences([[Tensor([1], requires_grad=True)]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, [1]), "padded must be one array"),
        (([[1], [1, 2]], [1, 1]), "padded must be one array"),
        (([1, 2], [1, 1]), "2 or more dimensions"),
        (([[1]], {"x": [1]}), "lengths must be one array"),
        (([[1]], [1], 0.5), "axis must be a whole number"),
        (([[1]], [1], 0, 3), "pad_side cannot be 3"),
    ],
)
def test_unpad_refuses_arguments_of_the_wrong_type(arguments, message):
    with pytest.raises(PadError, match=message):
        unpad_sequences(*arguments)


def test_rows_may_be_ordered():
    assert pad_sequences([[1], [2, 3]], batch={"order": "descending"}).indices.tolist() == [1, 0]
    padded, _ = pad_sequences([[n, n] for n in range(9)], length=2, pack=True, batch={"order": "source"})
    assert padded[:, 0].tolist() == list(range(9))


def test_the_result_can_leave_a_worker():
    assert pickle.loads(pickle.dumps(pad_sequences([[1, 2], [3]]))).mask.tolist() == [[True, True], [True, False]]


@pytest.mark.parametrize(
    ("given", "settings", "kind", "message"),
    [
        ([], {}, DataError, "no sequence"),
        (["ab"], {}, DataError, "holds text"),
        ([[1], None], {}, DataError, "sequence 1 holds NoneType"),
        ([np.zeros(1, "M8[s]")], {}, DataError, "holds datetime64"),
        ([[2**64]], {}, DataError, "beyond 64 bits"),
        ([[[1], [2, 3]]], {}, PolicyError, "dims: .sentences, words"),
        ([[[[1], [2, 3]]]], {}, DataError, "itself ragged"),
        ([np.ma.array([1])], {}, DataError, "masked array"),
        ([{"x": [1]}, {"y": [1]}], {}, DataError, "sequence 1 has \\['y'\\]"),
        ([{"x": [1]}, [1]], {}, DataError, "sequence 1 is of type list"),
        ([[1], {"x": [1]}], {}, DataError, "sequence 1 holds dict"),
        (None, {}, DataError, "of type NoneType"),
        ({"x": 3}, {}, DataError, "Field 'x' is of type int"),
        ({0: [[1]]}, {}, DataError, "must be text"),
        ([[1]], {"axis": "0"}, PolicyError, "axis must be a whole number"),
        ([[1]], {"rows": 2.5}, PolicyError, "rows must be a whole number"),
        ([[1]], {"pad_value": lambda: 0}, PolicyError, "pad_value cannot be"),
        ([np.ones(3), np.ones((2, 0)), np.ones((2, 2))], {}, DataError, "same number of dimensions"),
        ([np.ones(3), np.ones((2, 1))], {}, DataError, "same number of dimensions"),
        ([np.ones(3), np.ones((2, 0))], {}, DataError, "same number of dimensions"),
        ([np.ones(2), np.ones((2, 2))], {}, DataError, "same number of dimensions"),
        ([np.ones(1, "i4"), np.ones(1, "i8")], {}, DataError, "Choose one with dtype"),
        ({"x": [[1]], "y": [[1], [2]]}, {}, DataError, "equally many"),
        ({"mel": [[1] * 100], "pitch": [[1] * 101]}, {}, DataError, "101 in sequence 0"),
        ([[1, 2, 3]], {"length": 2}, DataError, "longer than 2"),
        ([[1], [2]], {"rows": 1}, DataError, "rows is 1"),
        ([1, 2], {}, PolicyError, "a list of sequences"),
        ([[1]], {"axis": 0, "dims": ["t"]}, PolicyError, "Keep one"),
        ([[1]], {"maxlen": 4}, PolicyError, "Did you mean 'length'"),
        ([[1]], {"end_value": 0}, PolicyError, "padcli.pad"),
        ([[1]], {"buckets": 2}, PolicyError, "padcli.pad"),
        ([[1]], {"batch": {"size": 2}}, PolicyError, "padcli.pad"),
        ([[1]], {"fields": {"y": {"mask": True}}}, PolicyError, "settings for 'y'"),
        ([np.ones(1, "u2")], {"pad_value": -100}, PolicyError, "cannot hold in uint16"),
        ([np.ones(1, "f2")], {"pad_value": -1e9}, PolicyError, "cannot hold in float16"),
    ],
)
def test_refused(given, settings, kind, message):
    with pytest.raises(kind, match=message):
        pad_sequences(given, **settings)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([2, 3], "Row 1 has the length 3"), ([-1, 1], "Row 0"), ([2], "an entry for each row"), ([1.5, 1], "whole")],
)
def test_unpad_refuses_lengths_that_do_not_fit(lengths, message):
    with pytest.raises(ValueError, match=message):
        unpad_sequences(np.ones((2, 2)), lengths)


@pytest.mark.parametrize(
    ("lists", "dtype"),
    [
        ([[], [1, -(2**63)], [2**63 - 1, True]], "int64"),
        ([[1], [2**63, 0]], "uint64"),
        ([[1, 2], [0.5]], "float64"),
        ([[True], [False, True]], "bool"),
    ],
)
def test_lists_keep_their_values_whatever_the_first_one_holds(lists, dtype):
    padded, lengths = pad_sequences(lists)
    assert padded.dtype == dtype
    assert [row.tolist() for row in unpad_sequences(padded, lengths)] == lists


WITHOUT_POSIX = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
del signal.SIGHUP, signal.SIGKILL, os.fork, os.sysconf, os.sched_getaffinity, os.pread, os.statvfs
import padcli
assert padcli.pad_sequences([[1, 2], [3]])[0].tolist() == [[1, 2], [3, 0]]
assert padcli.pad_sequences([[1] * 2**20], length=1, truncate="split")[0].sum() == 2**20
"""


def test_it_needs_nothing_that_only_posix_has():
    subprocess.run([sys.executable, "-c", WITHOUT_POSIX], check=True, cwd=ROOT)


CHAT = {"input_ids": [[5, 6, 7], [8]], "mask": [[0, 1, 1], [1]], "weight": [0.5, 2.0]}


def test_a_mask_is_not_padded_unless_it_is_listed():
    fields = {"labels": {"from": "input_ids", "where": "mask"}}
    padded, _ = pad_sequences(CHAT, fields=fields, pad_value=9)
    assert {name: rows.tolist() for name, rows in padded.items()} == {
        "input_ids": [[5, 6, 7], [8, 9, 9]],
        "weight": [0.5, 2.0],
        "labels": [[-100, 6, 7], [8, -100, -100]],
    }
    assert list(pad_sequences(CHAT, fields=fields | {"mask": {}})[0]) == [*CHAT, "labels"]


def test_concatenate_at_the_top_makes_one_field_and_leaves_the_others():
    assert pad_sequences([[5, 6], [7]], concatenate=[1, "data", 2])[0].tolist() == [[1, 5, 6, 2], [1, 7, 2, 0]]
    padded, _ = pad_sequences(CHAT, concatenate=["input_ids", "mask"])
    assert (list(padded), padded["data"][1].tolist()) == (["weight", "data"], [8, 1, 0, 0, 0, 0])
    assert padded["weight"].tolist() == CHAT["weight"]


@pytest.mark.parametrize(
    ("field", "error", "words"),
    [
        ({"from": "tokens"}, PolicyError, "'labels' reads 'tokens', and the sequences have only: input_ids"),
        ({"from": "input_ids", "where": "masks"}, PolicyError, "reads 'masks'"),
        ({"concatenate": [{"from": "input_ids", "offsets": "mask"}]}, PolicyError, "offsets is for files"),
        ({"concatenate": [1, "input_ids"], "where": "mask"}, DataError, r"The mask sequence 0 is \(3,\)"),
        ({"concatenate": ["input_ids", "floats"]}, DataError, "float64 in sequence 0 of 'floats'"),
        ({"concatenate": [{"from": "input_ids", "fill": -100}]}, DataError, "has no target"),
    ],
)
def test_fields_that_cannot_be_made(field, error, words):
    with pytest.raises(error, match=words):
        pad_sequences(CHAT | {"floats": [[0.5], [1.5]]}, fields={"labels": field, "input_ids": {"dims": ["other"]}})


def test_what_the_short_route_gives_up_on_is_padded_or_refused_by_the_long_one():
    pad_sequences([[1, 2], [3]]), pad_sequences([np.ones((2, 3))]), pad_sequences({"x": [[1]], "y": [2]})
    assert_same(pad_sequences([[1, 2.5], [3]])[0], [[1, 2.5], [3, 0]])
    assert_same(pad_sequences([[1, 2**63], [3]])[0], np.uint64([[1, 2**63], [3, 0]]))
    assert_same(pad_sequences({"x": [[1], [2]], "y": [2, 2**63]})[0]["y"], np.uint64([2, 2**63]))
    assert_same(pad_sequences([np.ones((2, 3)), np.ones((0, 0))])[1], [2, 0])
    with pytest.raises(DataError, match="should be fixed"):
        pad_sequences([np.ones((2, 3)), np.ones((2, 1))])  # which NumPy would broadcast
    with pytest.raises(DataError, match="differ in length"):
        pad_sequences({"x": [[1, 2]], "y": [[1]]})


def test_changing_the_lengths_does_not_change_the_mask():
    _, lengths = result = pad_sequences([[1, 2], [3]])
    lengths[:] = 0
    assert result.mask.tolist() == [[True, True], [True, False]]


@pytest.mark.parametrize("other", [2, 2.5, True, 1j, np.complex64(1j), np.float32(2)])
def test_lists_of_floats_keep_any_other_number(other):
    padded, _ = pad_sequences([[0.5, other], [], [1.5]])
    assert padded.tolist() == [[0.5, other], [0, 0], [1.5, 0]]


@pytest.mark.parametrize("other", [2**53 + 1, None, "1.5"])
def test_lists_of_floats_refuse_what_a_float_would_change(other):
    with pytest.raises(DataError):
        pad_sequences([[0.5, other], [1.5]])
