"""Unpack arrays of Python objects, once, into a scratch file. Every key of a dict becomes a column."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from padcli.arrays import DType, Shape, boundaries
from padcli.disk import open_in_place
from padcli.elements import NUMBER_KINDS, as_sequence, shape_table
from padcli.sources.containers.opening import read_whole, row_blocks
from padcli.sources.containers.pickles import PickledArray, alike
from padcli.sources.scratch import in_scratch
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored

_JOINED = 256  # elements to a write


class Unusable(NamedTuple):
    """Why a column cannot be a field."""

    problem: str
    numeric: bool  # whether there are numbers in it, so that leaving it out would lose data


Columns = dict[str | None, Sequences | Unusable]  # by key; None for elements that are not dicts


def unpack_elements(array: Stored, file: str) -> Columns:
    """Each element is a sequence."""
    if array.form.storage in ("zarr", "hdf5") and array.shape:
        elements: Iterable[Any] = (element for block in row_blocks(array) for element in block)
    else:
        whole = np.atleast_1d(read_whole(array))
        elements = whole.tolist() if whole.ndim == 1 else whole
        if isinstance(elements, list) and (found := alike(elements)):
            dtype, shapes, data = found
            with open_in_place(file) as scratch:
                for first in range(0, len(data), _JOINED):
                    scratch.write(b"".join(data[first : first + _JOINED]))
            offsets = boundaries(shapes.prod(axis=1))[:-1] * dtype.itemsize
            return {None: Sequences.within(in_scratch(file, dtype), offsets, shapes)}
    return _unpack(elements, file, lambda at: f"{array.where}[{at}]")


def unpack_wholes(arrays: list[Stored], file: str) -> Columns:
    """Each array is a sequence."""
    return _unpack((read_whole(array)[()] for array in arrays), file, lambda at: arrays[at].where)


class _Column:
    def __init__(self) -> None:
        self.kinds: dict[tuple[DType, bool], int] = {}
        self.entries: list[int] = []  # the element's number, its kind and its offset, for each
        self.shapes: list[Shape] = []
        self.problem: tuple[int, str] | None = None
        self.numeric = False

    def add(self, number: int, value: Any, offset: int) -> bytes:
        """Note a sequence, and return its bytes."""
        dtype, plain = None, False
        if isinstance(value, PickledArray):  # its bytes are used as they are
            dtype, shape, fortran, data = value.parts()
        if dtype is None or fortran or dtype.kind not in NUMBER_KINDS:
            array, plain = as_sequence(value)
            dtype, shape, data = array.dtype, array.shape, array.tobytes()
        self.entries += number, self.kinds.setdefault((dtype, plain), len(self.kinds)), offset
        self.shapes.append(shape)
        self.numeric = self.numeric or bool(data)
        return bytes(data)


def _unpack(elements: Iterable[Any], file: str, where: Callable[[int], str]) -> Columns:
    columns: dict[str | None, _Column] = {}
    count = offset = 0
    with open_in_place(file) as scratch:
        for count, element in enumerate(elements, 1):
            for key, value in _items(element):
                column = columns.get(key) or columns.setdefault(key, _Column())
                try:
                    offset += scratch.write(column.add(count - 1, value, offset))
                except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
                    under = "" if key is None else f", under '{key}',"
                    column.problem = column.problem or (count - 1, f"{under} {error}")
                    column.numeric |= not str(error).endswith("not numbers")
    return {key: _finished(key, column, count, file, where) for key, column in columns.items()}


def _items(element: Any) -> Iterable[tuple[str | None, Any]]:
    if not isinstance(element, dict) or not element:
        return ((None, element),)
    return ((key.decode("latin1") if isinstance(key, bytes) else str(key), item) for key, item in element.items())


def _finished(
    key: str | None, column: _Column, count: int, file: str, where: Callable[[int], str]
) -> Sequences | Unusable:
    if column.problem:
        return Unusable(where(column.problem[0]) + column.problem[1], column.numeric)
    numbers, kinds, offsets = np.array(column.entries, np.int64).reshape(-1, 3).T
    if len(numbers) != count:
        lacking = where(int(np.append(numbers != np.arange(len(numbers)), True).argmax()))
        return Unusable(f"{lacking} is a dict, unlike others" if key is None else f"{lacking} has no '{key}'", True)
    shapes = shape_table(column.shapes)
    if isinstance(shapes, tuple):
        first, second = (f"{where(at)} is {column.shapes[at]}" for at in shapes)
        return Unusable(f"{first} but {second}, with another number of dimensions", True)
    arrays = [in_scratch(file, dtype, plain=plain) for dtype, plain in column.kinds]
    return Sequences(arrays, kinds.copy(), offsets.copy(), shapes)
