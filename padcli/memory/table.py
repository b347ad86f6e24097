"""Sequences in memory as a `Table`."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count
from operator import attrgetter, countOf
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, InnerLists, Ints, Sizes, boundaries, dot, pick, sequence_strides
from padcli.columns.copy import BoxData, Caution, MisfitError, Reader, Strided, whole_sequences
from padcli.columns.elements import NUMBER_KINDS, Dtypes, NotNumbersError, as_sequence, dtypes_among, shape_table
from padcli.columns.held import Held, byte_offsets
from padcli.columns.table import Access, Column, Origin, Table, Values
from padcli.errors import DataError

T = TypeVar("T")
R = TypeVar("R")
_JOINED_BYTES = 2048  # sequences smaller than this on average are quicker to join than to copy one by one
_NONE = np.zeros(0, np.int64)
_IN_MEMORY = Origin("sequence {}".format, is_lists=True)


class NotNumbersDataError(DataError):
    """Some sequence holds something other than numbers."""


def as_table(columns: Mapping[str, Column], sources: Mapping[str, str], sort_keys: Sequence[str]) -> Table:
    """The table with the column that `sources` gives each name, and with hidden ones beside those for `sort_by`."""
    named = {name: columns[source] for name, source in sources.items()}
    if hidden := {key: f"{key}.key" for key in sort_keys}:
        named = {name: replace(column, origin=replace(column.origin, keys=hidden)) for name, column in named.items()}
    return Table(named | {name: columns[key] for key, name in hidden.items()}, _NONE, _STORE)


def column_of(name: str, sequences: list[Any], origin: Origin = _IN_MEMORY) -> Column:
    """The column of these arrays, tensors or lists."""
    if countOf(map(type, sequences), np.ndarray) == len(sequences):
        dtypes = [array.dtype for array in sequences]
        if dtypes.count(dtypes[0]) == len(dtypes) and dtypes[0].kind in NUMBER_KINDS:
            return _of_arrays(name, sequences, {(dtypes[0], True): origin.name(0)}, origin)
    elif column := _of_plain_numbers(sequences, origin) or _of_uneven_lists(name, sequences, origin):
        return column
    return _converted(name, sequences, origin)


def column_of_words(name: str, sequences: list[Any]) -> Column:
    """The column of sequences that may hold text, for `categories`. Each word is replaced by a number."""
    number_of: dict[str, int] = defaultdict(count().__next__)

    def numbered(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, list | tuple):
            return list(map(numbered, value))
        return None if value is None else number_of[value]

    with suppress(NotNumbersDataError):
        return column_of(name, sequences)
    column = column_of(name, list(map(numbered, sequences)))
    return replace(column, origin=replace(column.origin, words=list(number_of)))


def _lengths(sequences: list[Any]) -> Ints:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))[:, None]


def _of_plain_numbers(sequences: list[Any], origin: Origin) -> Column | None:
    """The column if they are Python's numbers of one type, or lists of those. They convert all at once."""
    kind = type(sequences[0])
    if kind not in (list, int, float) or countOf(map(type, sequences), kind) != len(sequences):
        return None
    lists = sequences if kind is list else [sequences]
    if (first := type(next(chain.from_iterable(lists), None))) not in (int, float):
        return None
    code, dtype = ("d", np.float64) if first is float else ("q", np.int64)
    try:
        if first is float and type(sum(map(sum, lists))) is not float:  # as with a complex number or an array
            return None
        values = np.frombuffer(b"".join([struct.pack(f"{len(own)}{code}", *own) for own in lists]), dtype)
    except (struct.error, TypeError, ValueError, OverflowError):  # another kind of element, or too large a one
        return None
    if first is float and kind is list and (np.abs(values) >= 2.0**53).any():  # an integer may have been rounded
        return None
    shapes = _lengths(lists) if kind is list else np.zeros((len(values), 0), np.int64)
    return Column(shapes, {(values.dtype, False): origin.name(0)}, Held.of(values, shapes), origin)


def _of_uneven_lists(name: str, documents: list[Any], origin: Origin) -> Column | None:
    """The column if they are lists of uneven lists."""
    if not all(isinstance(document, list | tuple) for document in documents):
        return None
    if not all(hasattr(item, "__len__") and getattr(item, "ndim", 1) for item in chain.from_iterable(documents)):
        return None
    if all(len(set(map(len, document))) <= 1 for document in documents):
        return None
    counts = _lengths(documents)[:, 0]
    bounds = boundaries(counts)
    lists = column_of(name, list(chain.from_iterable(documents)), Origin(partial(_name_of_list, origin, bounds)))
    inner = InnerLists(bounds[:-1], boundaries(lists.shapes[:, 0]))
    shapes = np.zeros((len(counts), 1 + lists.shapes.shape[1]), np.int64)
    shapes[:, 0] = counts
    shapes[counts > 0, 1:] = np.maximum.reduceat(lists.shapes, inner.first[counts > 0])
    owners = np.arange(len(counts)).repeat(counts)
    is_odd = (lists.shapes[:, 1:] != shapes[owners, 2:]).any(axis=1) & (lists.shapes[:, 0] > 0)
    if lists.inner or is_odd.any():
        raise DataError(f"In field '{name}', a third level of lists is uneven, and only two may be. Pad it first.")
    dtype = lists.dtype(name)
    reader = lists.values.open(Access(dtype, {}, reordered=False))
    try:
        values, _ = whole_sequences(reader, np.arange(len(owners)), lists.shapes, dtype, name)
    except MisfitError as error:
        raise error.explained(lambda number, _: lists.origin.name(number)) from None
    joined, is_own = Held.of(values, inner.flat_shapes(shapes)), any(is_own for _, is_own in lists.dtypes)
    return Column(shapes, {(dtype, is_own): origin.name(0)}, joined, origin, inner)


def _name_of_list(origin: Origin, bounds: Ints, number: int) -> str:
    sequence = int(bounds.searchsorted(number, "right")) - 1
    return f"list {number - bounds[sequence]} of {origin.name(sequence)}"


def _converted(name: str, sequences: list[Any], origin: Origin) -> Column:
    """The column of sequences of any kind, each of which is made an array by itself."""
    arrays, kind_of = [], []
    for number, sequence in enumerate(sequences):
        try:
            array, is_plain = as_sequence(sequence)
        except ValueError as error:
            kind = NotNumbersDataError if isinstance(error, NotNumbersError) else DataError
            raise kind(f"In field '{name}', {origin.name(number)} {error}. Pass arrays of numbers.") from None
        arrays.append(array)
        kind_of.append((array.dtype, not is_plain))
    if kind_of.count(kind_of[0]) == len(kind_of):
        return _of_arrays(name, arrays, {kind_of[0]: origin.name(0)}, origin)
    kinds, shapes = list(dict.fromkeys(kind_of)), _shapes(name, arrays, origin)
    dtypes = dtypes_among(kinds, np.array(list(map(kinds.index, kind_of))), np.asarray(shapes.all(axis=1)), origin.name)
    return Column(shapes, dtypes, _Apart(arrays, shapes, list(dict.fromkeys(dtype for dtype, _ in kinds))), origin)


def _of_arrays(name: str, arrays: list[Array], dtypes: Dtypes, origin: Origin) -> Column:
    """The column of arrays that all have one dtype."""
    shapes, dtype = _shapes(name, arrays, origin), arrays[0].dtype
    offsets = byte_offsets(shapes, dtype)
    if offsets[-1] >= _JOINED_BYTES * len(shapes):
        return Column(shapes, dtypes, _Apart(arrays, shapes, [dtype]), origin)
    try:
        joined = b"".join(arrays)  # type: ignore[arg-type]
    except TypeError:  # some are not in C order
        joined = b"".join([array.tobytes() for array in arrays])
    return Column(shapes, dtypes, Held(np.frombuffer(joined, np.uint8), offsets, shapes, dtype), origin)


def _shapes(name: str, arrays: list[Array], origin: Origin) -> Ints:
    if countOf(map(attrgetter("ndim"), arrays), 1) == len(arrays):
        return _lengths(arrays)
    shapes = shape_table([array.shape for array in arrays])
    if isinstance(shapes, tuple):
        first, second = (f"{origin.name(at)} is {arrays[at].shape}" for at in shapes)
        raise DataError(f"In field '{name}', {first} but {second}. Give all the same number of dimensions.")
    return shapes


class _Apart(Struct):
    """Sequences that are an array each. It is its own reader."""

    arrays: list[Array]
    shapes: Ints
    dtypes: list[DType]
    fixed: Mapping[int, int] = {}
    caution: Caution = Caution.IS_SLOW

    def open(self, access: Access) -> Reader:
        return _Apart(self.arrays, self.shapes, self.dtypes, access.fixed)

    def only(self, numbers: Ints) -> Reader:
        return self

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        strides = sequence_strides(self.shapes, self.fixed, numbers)
        arrays = list(map(np.ascontiguousarray, map(self.arrays.__getitem__, numbers.tolist())))
        offsets = np.zeros(len(numbers), np.int64) + dot(start, strides)
        if len(self.dtypes) == 1:
            yield BoxData(slice(None), Strided(arrays, offsets * self.dtypes[0].itemsize, strides), self.dtypes[0])
            return
        for dtype in self.dtypes:
            if len(which := np.flatnonzero([array.dtype == dtype for array in arrays])):
                buffers = [arrays[at] for at in which]
                yield BoxData(which, Strided(buffers, offsets[which] * dtype.itemsize, pick(strides, which)), dtype)


class _MemoryStore:
    """A table's `Store` that works in this process, and keeps values in memory."""

    def map(self, function: Callable[[Sequence[T]], Iterable[R]], jobs: Sequence[T], job_bytes: int) -> list[R]:
        return list(function(jobs))

    def keep(
        self, make: Callable[[T], Mapping[str, Array]], jobs: Sequence[T], job_bytes: int, shapes: Mapping[str, Ints]
    ) -> dict[str, Values]:
        made = list(map(make, jobs))
        return {name: Held.of(np.concatenate([job[name] for job in made]), shapes[name]) for name in shapes}


_STORE = _MemoryStore()
