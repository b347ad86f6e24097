"""A field's sequences in memory, and the kernel's reader for them."""

import struct
from collections.abc import Iterator, Mapping
from copy import copy
from itertools import chain
from operator import attrgetter, countOf
from typing import Any

import numpy as np

from padcli.base.arrays import (
    Array,
    DType,
    InnerLists,
    Ints,
    Sizes,
    as_bytes,
    boundaries,
    dot,
    flat_sizes,
    pick,
    sequence_strides,
)
from padcli.columns.copy import BoxData, Caution, MisfitError, Strided, whole_sequences
from padcli.columns.elements import NUMBER_KINDS, as_sequence, shape_table, voted_dtype
from padcli.errors import DataError

_JOINED_BYTES = 2048  # sequences smaller than this on average are quicker to join than to copy one by one


class MemoryField:
    """One field's sequences as arrays. Small ones of one dtype are `joined` in one buffer."""

    caution = Caution.NONE

    def __init__(self, name: str, sequences: list[Any]) -> None:
        self.name, self.arrays = name, sequences
        self.plain: list[bool] | None = None  # which were Python numbers, whose dtype has no say
        self.fixed: Mapping[int, int] = {}
        self.joined: Array | None = None
        self.inner: InnerLists | None = None  # if they are uneven lists; `shapes` then has those of their boxes
        if countOf(map(type, sequences), np.ndarray) != len(sequences):
            if self._join_lists() or self._join_uneven_lists():
                return
            self._convert()
        self.dtypes: list[DType] = self._dtypes()
        if any(dtype.kind not in NUMBER_KINDS for dtype in self.dtypes):
            self._convert()
            self.dtypes = self._dtypes()
        self.shapes = self._shapes()
        if len(self.dtypes) == 1:
            self._join_small()

    def _lengths(self) -> Ints:
        return np.fromiter(map(len, self.arrays), np.int64, len(self.arrays))[:, None]

    def _join_lists(self) -> bool:
        """Whether they are lists of Python integers, as token ids are, which are then converted all at once."""
        lists = self.arrays
        if countOf(map(type, lists), list) != len(lists) or type(next(chain.from_iterable(lists), None)) is not int:
            return False
        try:
            values = np.frombuffer(b"".join([struct.pack(f"{len(ids)}q", *ids) for ids in lists]), np.int64)
        except struct.error:  # another kind of element, or too large a one
            return False
        self.dtypes, self.shapes, self.joined = [values.dtype], self._lengths(), values.view(np.uint8)
        self.offsets = boundaries(self.shapes[:, 0] * values.itemsize)
        return True

    def _join_uneven_lists(self) -> bool:
        """Whether they are lists of uneven lists, which are then converted and joined."""
        documents = self.arrays
        if not all(isinstance(document, list | tuple) for document in documents):
            return False
        if not all(hasattr(item, "__len__") and getattr(item, "ndim", 1) for item in chain.from_iterable(documents)):
            return False
        if all(len(set(map(len, document))) <= 1 for document in documents):
            return False
        counts = self._lengths()[:, 0]
        lists = _InnerListsField(self.name, list(chain.from_iterable(documents)), boundaries(counts))
        self.inner = InnerLists(boundaries(counts)[:-1], boundaries(lists.shapes[:, 0]))
        self.shapes = np.zeros((len(counts), 1 + lists.shapes.shape[1]), np.int64)
        self.shapes[:, 0] = counts
        self.shapes[counts > 0, 1:] = np.maximum.reduceat(lists.shapes, self.inner.first[counts > 0])
        owners = np.arange(len(counts)).repeat(counts)
        is_odd = (lists.shapes[:, 1:] != self.shapes[owners, 2:]).any(axis=1) & (lists.shapes[:, 0] > 0)
        if lists.inner or is_odd.any():
            raise DataError(
                f"In field '{self.name}', a third level of lists is uneven, and only two may be. Pad it first."
            )
        self.dtypes = [lists.dtype()]
        try:
            values, _ = whole_sequences(lists, np.arange(len(owners)), lists.shapes, self.dtypes[0], self.name)
        except MisfitError as error:
            raise error.explained(lambda number, _: lists.where(number)) from None
        self.joined = as_bytes(values)
        self.offsets = boundaries(self.inner.flat_shapes(self.shapes).prod(axis=1) * values.itemsize)
        return True

    def flattened(self) -> "MemoryField":
        """The field as it lies, which for uneven lists is with one dimension fewer."""
        if self.inner is None:
            return self
        field = copy(self)
        field.shapes, field.fixed = self.inner.flat_shapes(self.shapes), flat_sizes(self.fixed, self.inner)
        return field

    def _dtypes(self) -> list[DType]:
        dtypes = [array.dtype for array in self.arrays]
        return dtypes[:1] if dtypes.count(dtypes[0]) == len(dtypes) else list(dict.fromkeys(dtypes))

    def _join_small(self) -> None:
        shapes = self.shapes
        self.offsets = boundaries(shapes[:, 0] if shapes.shape[1] == 1 else shapes.prod(axis=1))
        self.offsets *= self.dtypes[0].itemsize
        if self.offsets[-1] >= _JOINED_BYTES * len(shapes):
            return
        try:
            joined = b"".join(self.arrays)
        except TypeError:  # some are not in C order
            joined = b"".join([array.tobytes() for array in self.arrays])
        self.joined = np.frombuffer(joined, np.uint8)

    def where(self, number: int) -> str:
        return f"sequence {number}"

    def _convert(self) -> None:
        arrays, self.plain = [], []
        for number, sequence in enumerate(self.arrays):
            try:
                array, plain = as_sequence(sequence)
            except ValueError as error:
                raise DataError(
                    f"In field '{self.name}', {self.where(number)} {error}. Pass arrays of numbers."
                ) from None
            arrays.append(array)
            self.plain.append(plain)
        self.arrays = arrays

    def _shapes(self) -> Ints:
        if countOf(map(attrgetter("ndim"), self.arrays), 1) == len(self.arrays):
            return self._lengths()
        shapes = shape_table([array.shape for array in self.arrays])
        if isinstance(shapes, tuple):
            first, second = (f"{self.where(at)} is {self.arrays[at].shape}" for at in shapes)
            raise DataError(f"In field '{self.name}', {first} but {second}. Give all the same number of dimensions.")
        return shapes

    def dtype(self) -> DType:
        if len(self.dtypes) == 1:
            return self.dtypes[0].newbyteorder("=")
        plain = self.plain or [False] * len(self.arrays)
        each = [(array.dtype, not is_plain) for array, is_plain in zip(self.arrays, plain)]
        kinds = list(dict.fromkeys(each))
        kind_of = np.array(list(map(kinds.index, each)))
        return voted_dtype(kinds, kind_of, np.asarray(self.shapes.all(axis=1)), self.where, self.name)

    def widest_dtype(self) -> DType:
        """A dtype for all its values, even where the sequences disagree and `dtype` is an error."""
        if len(self.dtypes) == 1:
            return self.dtypes[0]
        return np.result_type(*{array.dtype for array in self.arrays if array.size} or self.dtypes)

    def with_values(self, values: Array) -> "MemoryField":
        """A field of the same shapes, whose sequences lie end to end in `values`."""
        field = copy(self)
        field.dtypes, field.joined = [values.dtype], as_bytes(values)
        field.offsets = boundaries(self.shapes.prod(axis=1) * values.itemsize)
        return field

    def only(self, numbers: Ints) -> "MemoryField":
        return self

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        strides = sequence_strides(self.shapes, self.fixed, numbers)
        within = dot(start, strides)
        if self.joined is not None:
            offsets = self.offsets[numbers]
            if not isinstance(within, int) or within:
                offsets += within * self.dtypes[0].itemsize
            yield BoxData(slice(None), Strided(self.joined, offsets, strides), self.dtypes[0])
            return
        arrays = list(map(np.ascontiguousarray, map(self.arrays.__getitem__, numbers.tolist())))
        offsets = np.zeros(len(numbers), np.int64) + within
        if len(self.dtypes) == 1:
            yield BoxData(slice(None), Strided(arrays, offsets * self.dtypes[0].itemsize, strides), self.dtypes[0])
            return
        for dtype in self.dtypes:
            if len(which := np.flatnonzero([array.dtype == dtype for array in arrays])):
                buffers = [arrays[at] for at in which]
                yield BoxData(which, Strided(buffers, offsets[which] * dtype.itemsize, pick(strides, which)), dtype)


class _InnerListsField(MemoryField):
    """The inner lists of a field's sequences. `bounds` says which sequence each is in."""

    def __init__(self, name: str, lists: list[Any], bounds: Ints) -> None:
        self.bounds = bounds
        super().__init__(name, lists)

    def where(self, number: int) -> str:
        sequence = int(self.bounds.searchsorted(number, "right")) - 1
        return f"list {number - self.bounds[sequence]} of sequence {sequence}"
