"""`to_packed` and `from_packed`."""

from functools import partial

import numpy as np
import pytest

from padcli import PadError, from_packed, pad_sequences, to_packed
from tests.padding.cases import sequences
from tests.support.reference import assert_same


def test_the_layout_is_that_of_torch():
    packed = to_packed(*pad_sequences([[1], [2, 3, 4], [5, 6]]))
    assert [array.tolist() for array in packed] == [[2, 5, 1, 3, 6, 4], [3, 2, 1], [1, 2, 0], [2, 0, 1]]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(("count", "longest", "rest"), [(1, 1, ()), (9, 4, ()), (40, 9, (2, 3)), (700, 20, (128,))])
def test_it_equals_a_loop_and_comes_back(count, longest, rest, time_major):
    lengths = np.append(np.random.default_rng(count).integers(0, longest + 1, count - 1), longest)
    rows = sequences([(length, *rest) for length in lengths], "float64")
    padded = pad_sequences(rows, length=longest + 2, pad_value=-1)[0].swapaxes(0, int(time_major))
    data, batch_sizes, by_length, unsorted = to_packed(padded, lengths, time_major)
    order = sorted(range(count), key=lambda row: -lengths[row])
    assert_same(data, np.array([rows[row][step] for step in range(longest) for row in order if step < lengths[row]]))
    assert batch_sizes.tolist() == [(lengths > step).sum() for step in range(longest)]
    assert (by_length.tolist(), by_length[unsorted].tolist()) == (order, list(range(count)))
    back, back_lengths = from_packed(data, batch_sizes, unsorted, time_major, pad_value=-1, length=longest + 2)
    assert_same(back, padded)
    assert_same(back_lengths, lengths)


def test_without_indices_the_rows_stay_sorted():
    assert [array.tolist() for array in from_packed([1, 2, 3], [2, 1])] == [[[1, 3], [2, 0]], [2, 1]]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (to_packed, (np.ones((2, 3)), [1, 4]), "length 4"),
        (to_packed, (np.ones((2, 3)), [1, 1, 1]), "time_major"),
        (from_packed, ([1, 2, 3], [1, 2]), "must not rise"),
        (from_packed, ([1, 2, 3], [2, 2]), "add up"),
        (from_packed, ([1, 2, 3], [2, 1], [0, 0]), "each row's number once"),
        (from_packed, ([1, 2, 3], [2, 1], [1, 0], [1, 0]), "Leave sorted_indices out"),
        (to_packed, ([[1], [1, 2]], [1, 1]), "padded must be one array"),
        (to_packed, ([[1]], None), "lengths must be one array"),
        (to_packed, ([[1]], [1], [0, 1]), "time_major must be True or False"),
        (from_packed, ([1], "1"), "batch_sizes"),
        (from_packed, ([1], [1], [[0]]), "each row's number once"),
        (partial(from_packed, length=1.5), ([1], [1]), "length must be a whole number"),
        (partial(from_packed, pad_value="x"), ([1], [1]), "pad_value cannot be 'x'"),
    ],
)
def test_refused(function, arguments, message):
    with pytest.raises(PadError, match=message):
        function(*arguments)
