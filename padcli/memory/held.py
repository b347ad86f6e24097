"""A field's sequences in memory, and the kernel's reader for them."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from padcli.arrays import Array, DType, Ints, Sizes, boundaries, c_strides, dot, pick
from padcli.elements import NUMBER_KINDS, as_sequence, common_dtype, shape_table
from padcli.errors import DataError
from padcli.kernel.copy import Side
from padcli.kernel.transfer import Found

_JOINED_BYTES = 2048  # sequences smaller than this on average are quicker to join than to copy one by one
_DTYPE, _SHAPE, _NDIM = attrgetter("dtype"), attrgetter("shape"), attrgetter("ndim")


class Held:
    def __init__(self, name: str, sequences: list[Any]) -> None:
        self.name, self.arrays = name, sequences
        self.plain: list[bool] | None = None  # which were Python numbers, whose dtype has no say
        self.fixed: Mapping[int, int] = {}
        if set(map(type, sequences)) != {np.ndarray}:
            self._convert()
        self.dtypes: list[DType] = list(set(map(_DTYPE, self.arrays)))
        if any(dtype.kind not in NUMBER_KINDS for dtype in self.dtypes):
            self._convert()
            self.dtypes = list(set(map(_DTYPE, self.arrays)))
        self.shapes = self._shapes()
        sizes = self.shapes[:, 0] if self.shapes.shape[1] == 1 else self.shapes.prod(axis=1)
        self.joined: Array | None = None
        if len(self.dtypes) == 1:
            self.offsets = boundaries(sizes * self.dtypes[0].itemsize)
            if self.offsets[-1] < _JOINED_BYTES * len(sizes):
                self.joined = np.frombuffer(self._bytes(), np.uint8)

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
        if self.arrays[0].ndim == 1 and set(map(_NDIM, self.arrays)) == {1}:
            return np.fromiter(map(len, self.arrays), np.int64, len(self.arrays))[:, None]
        shapes = shape_table(list(map(_SHAPE, self.arrays)))
        if isinstance(shapes, tuple):
            first, second = (f"{self.where(at)} is {self.arrays[at].shape}" for at in shapes)
            raise DataError(f"In field '{self.name}', {first} but {second}. Give all the same number of dimensions.")
        return shapes

    def _bytes(self) -> bytes:
        try:
            return b"".join(self.arrays)
        except TypeError:  # some are not in C order
            return b"".join([array.tobytes() for array in self.arrays])

    def dtype(self) -> DType:
        if len(self.dtypes) == 1:
            return self.dtypes[0].newbyteorder("=")
        plain = self.plain or [False] * len(self.arrays)
        saying = [at for at, array in enumerate(self.arrays) if array.size] or [
            plain.index(False) if False in plain else 0
        ]
        typed = {self.arrays[at].dtype: self.where(at) for at in reversed(saying) if not plain[at]}
        return common_dtype(typed, list({self.arrays[at].dtype for at in saying}), self.name)

    def only(self, numbers: Ints) -> "Held":
        return self

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[Found]:
        inner: Sizes = [self.fixed[d] if d in self.fixed else self.shapes[numbers, d] for d in range(1, len(start))]
        strides = c_strides([0, *inner][: len(start)])
        within = dot(start, strides)
        if self.joined is not None:
            offsets = self.offsets[numbers]
            if not isinstance(within, int) or within:
                offsets += within * self.dtypes[0].itemsize
            yield Found(slice(None), Side(self.joined, offsets, strides), self.dtypes[0])
            return
        arrays = [np.ascontiguousarray(self.arrays[number]) for number in numbers.tolist()]
        offsets = np.zeros(len(numbers), np.int64) + within
        for dtype in self.dtypes:
            if mine := [at for at, array in enumerate(arrays) if array.dtype == dtype]:
                which = slice(None) if len(mine) == len(arrays) else np.array(mine)
                buffers = [arrays[at].reshape(-1).view(np.uint8) for at in mine]
                yield Found(which, Side(buffers, offsets[which] * dtype.itemsize, pick(strides, which)), dtype)
