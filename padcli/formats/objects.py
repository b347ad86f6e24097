"""Unpack arrays of Python objects, once, into a scratch file. Every key of a dict becomes a column."""

import array as compact
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from padcli.arrays import DType, Shape, boundaries
from padcli.disk import open_in_place
from padcli.elements import NUMBER_KINDS, as_sequence, shape_table
from padcli.formats.base import SourceArray
from padcli.formats.pickles import PickledArray, alike
from padcli.formats.scratch import in_scratch
from padcli.formats.sequences import Elements, Sequences, Unusable
from padcli.tasks import in_batches

_ELEMENTS_A_WRITE = 256


def unpack_pickled(array: SourceArray, file: str) -> Elements:
    """The elements of an array that is one pickle."""
    whole = np.atleast_1d(array.read())
    elements = whole.tolist() if whole.ndim == 1 else whole
    if isinstance(elements, list) and (uniform := alike(elements)):
        dtype, shapes, data = uniform
        with open_in_place(file) as scratch:
            scratch.writelines(map(b"".join, in_batches(data, _ELEMENTS_A_WRITE)))
        offsets = boundaries(shapes.prod(axis=1))[:-1] * dtype.itemsize
        return {None: Sequences.within(in_scratch(file, dtype), offsets, shapes)}
    return unpack(elements, file, lambda at: f"{array.where}[{at}]")


def unpack_wholes(arrays: Sequence[SourceArray], file: str) -> Elements:
    """Object arrays that are one sequence each."""
    return unpack((array.read()[()] for array in arrays), file, lambda at: arrays[at].where)


class _Column:
    """The sequences under one key, as they are met."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[DType, bool], int] = {}
        self.entries = compact.array("q")  # the element's number, its kind and its offset, for each
        self.shapes: list[Shape] = []
        self.distinct_shapes: dict[Shape, Shape] = {}  # so that equal ones take memory once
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
        self.entries.extend((number, self.kinds.setdefault((dtype, plain), len(self.kinds)), offset))
        self.shapes.append(self.distinct_shapes.setdefault(shape, shape))
        self.numeric = self.numeric or bool(data)
        return bytes(data)


def unpack(elements: Iterable[Any], file: str, where: Callable[[int], str]) -> Elements:
    """Each element is a sequence, or a dict of them. `where` names one by its position."""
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
    numbers, kinds, offsets = np.frombuffer(column.entries, np.int64).reshape(-1, 3).T
    if len(numbers) != count:
        lacking = where(int(np.append(numbers != np.arange(len(numbers)), True).argmax()))
        return Unusable(f"{lacking} is a dict, unlike others" if key is None else f"{lacking} has no '{key}'", True)
    shapes = shape_table(column.shapes)
    if isinstance(shapes, tuple):
        first, second = (f"{where(at)} is {column.shapes[at]}" for at in shapes)
        return Unusable(f"{first} but {second}, with another number of dimensions", True)
    arrays = [in_scratch(file, dtype, has_own_dtype=not plain) for dtype, plain in column.kinds]
    return Sequences(arrays, kinds.copy(), offsets.copy(), shapes)
