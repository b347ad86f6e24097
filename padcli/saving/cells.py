"""Python's objects as the cells of a column: copy each as it comes, and turn a batch of them into an Arrow array."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries
from padcli.columns.copy import MisfitError, whole_sequences
from padcli.columns.elements import Dtypes, MixedDtypesError, as_numpy
from padcli.columns.table import Access, Column, Origin
from padcli.errors import DataError
from padcli.memory.table import NotNumbersDataError, column_of

_OBJECT_BYTES = 40  # of a Python number, with its place in a list
_MARKS_OF_ARRAYS = ("__array__", "__array_interface__", "typecode")
_UNCHANGING = (int, float, complex, type(None), np.generic, datetime.date, datetime.time, datetime.timedelta)


class UnstorableError(Exception):
    """A column cannot be stored. The text says what it holds."""


class _Foreign:
    """Stands for an object that is neither numbers nor text, so that the object itself need not be kept."""

    def __init__(self, value: object) -> None:
        self.name = type(value).__name__


def is_frame(value: Any) -> bool:
    """True for a DataFrame of pandas or of polars."""
    return type(value).__name__ == "DataFrame"


def columns_of(frame: Any) -> dict[Any, Array]:
    return {name: frame[name].to_numpy() for name in frame.columns}


def copy_of(value: Any) -> tuple[Any, int]:
    """A copy that its owner cannot change, with tensors and images as arrays, and roughly its size in bytes."""
    kind = type(value)
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy(), value.nbytes + 4 * _OBJECT_BYTES
    if isinstance(value, str):
        return value, len(value) + _OBJECT_BYTES
    if isinstance(value, _UNCHANGING):
        return value, _OBJECT_BYTES
    if kind is list and value and type(value[0]) in (int, float):
        return value.copy(), len(value) * _OBJECT_BYTES
    if isinstance(value, np.ma.MaskedArray):  # which is refused later, by its example's number
        return value.copy(), value.nbytes
    if is_frame(value):  # as an array, it would lose its columns' names and dtypes
        return copy_of(columns_of(value))
    if isinstance(value, Mapping):
        copies = {key: copy_of(member) for key, member in value.items()}
        return {key: copy for key, (copy, _) in copies.items()}, _OBJECT_BYTES + sum(
            size for _, size in copies.values()
        )
    if isinstance(value, list | tuple | range) or (kind is np.ndarray and value.ndim):
        items = list(map(copy_of, value))
        return [copy for copy, _ in items], _OBJECT_BYTES + sum(size for _, size in items)
    if kind is not np.ndarray and any(hasattr(value, name) for name in _MARKS_OF_ARRAYS):
        with suppress(TypeError, RuntimeError):  # as a sparse tensor raises
            return copy_of(np.asarray(as_numpy(value)))
    return _Foreign(value), _OBJECT_BYTES


class Converted(NamedTuple):
    """Some cells as an Arrow array."""

    array: Any
    dtypes: Dtypes  # of its numbers, which decide the column's with those of the other batches


def converted(name: str, cells: list[Any], first: int) -> Converted:
    """The cells of the examples from number `first` on. None is a null."""
    import pyarrow as pa

    present = [number for number, cell in enumerate(cells) if cell is not None]
    if not present:
        return Converted(pa.nulls(len(cells)), {})
    origin = Origin(lambda number: f"example {first + present[number]:,}")
    sequences = cells if len(present) == len(cells) else [cells[number] for number in present]
    try:
        column = column_of(name, sequences, origin)
    except NotNumbersDataError:
        return _as_arrow_does(cells, origin.name(0))
    result = _of_numbers(name, column)
    if len(present) == len(cells):
        return result
    places = np.full(len(cells), -1)
    places[present] = np.arange(len(present))
    return result._replace(array=result.array.take(pa.array(places, mask=places < 0)))


def _as_arrow_does(cells: list[Any], where: str) -> Converted:
    """Text, times, and lists that hold those, dicts or None."""
    import pyarrow as pa

    from padcli.formats.tables.nesting import dtype_of_arrow

    try:
        array = pa.array(cells)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        names = dict.fromkeys(_type_name(cell) for cell in cells if cell is not None)
        raise UnstorableError(" among ".join(list(names)[:2])) from None
    leaf = array.type
    while pa.types.is_list(leaf):
        leaf = leaf.value_type
    has_numbers = pa.types.is_integer(leaf) or pa.types.is_floating(leaf) or pa.types.is_boolean(leaf)
    return Converted(array, {(np.dtype(dtype_of_arrow(leaf)), False): where} if has_numbers else {})


def _type_name(cell: Any) -> str:
    if isinstance(cell, list) and cell:
        return f"lists of {_type_name(next((item for item in cell if item is not None), None))}"
    return cell.name if isinstance(cell, _Foreign) else type(cell).__name__


def settled_dtype(name: str, column: Column) -> np.dtype[Any]:
    """The dtype of a column's numbers, as `pad_sequences` settles it."""
    try:
        return column.dtype(name)
    except MixedDtypesError as error:
        raise mixed_dtypes(error) from None


def mixed_dtypes(error: MixedDtypesError) -> DataError:
    """The same error, with advice for where there is no policy."""
    return DataError(f"{error.problem}. Give them one dtype where they are made, as astype does.")


def _of_numbers(name: str, column: Column) -> Converted:
    """Lists for each dimension, of a fixed size where that is so. Empty sequences have no say in the dtype."""
    import pyarrow as pa

    dtype, inner = settled_dtype(name, column), column.inner
    if dtype.kind == "c" or dtype.itemsize > 8:
        raise UnstorableError(f"{dtype.name}, which Arrow lacks")
    shapes = inner.flat_shapes(column.shapes) if inner else column.shapes
    reader = column.values.open(Access(dtype, {}, reordered=False))
    try:
        values, _ = whole_sequences(reader, np.arange(len(shapes)), shapes, dtype, name)
    except MisfitError as error:
        _, number, value, _ = error.args
        problem = (
            f"Field '{name}' has the value {value} in {column.origin.name(number)}, which {dtype.name} cannot hold"
        )
        raise DataError(f"{problem}. Give its examples one dtype that holds them all.") from None
    levels = [_lengths(shapes, dim) for dim in range(shapes.shape[1])]
    if inner:
        levels[:1] = [(column.shapes[:, 0], len(shapes)), (np.diff(inner.bounds), len(inner.bounds) - 1)]
    array = as_arrow(values) if len(values) else pa.nulls(0)
    for depth, (lengths, count) in reversed(list(enumerate(levels))):
        if count and depth and isinstance(lengths, int) and lengths:
            array = pa.FixedSizeListArray.from_arrays(array, lengths)
        elif count:
            offsets = np.arange(count + 1) * lengths if isinstance(lengths, int) else boundaries(lengths)
            array = pa.LargeListArray.from_arrays(as_arrow(offsets), array)
    return Converted(array, column.dtypes if len(values) else {})


def _lengths(shapes: Ints, dim: int) -> tuple[Ints | int, int]:
    """The lengths of the lists on one dimension, as one number if they are equal, and how many lists there are."""
    lists = shapes[:, :dim].prod(axis=1)
    sizes = shapes[lists > 0, dim]
    if len(sizes) and (sizes == sizes[0]).all():
        return int(sizes[0]), int(lists.sum())
    return shapes[:, dim].repeat(lists), int(lists.sum())


def as_arrow(values: Array) -> Any:
    """A flat array of numbers as an Arrow array. `pyarrow.array` would import pandas for it, which takes a while."""
    import pyarrow as pa

    data = np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])
