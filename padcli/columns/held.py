"""Values that are held in memory."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from padcli.base.arrays import Array, DType, Ints, Sizes, as_bytes, boundaries, dot, sequence_strides
from padcli.columns.copy import BoxData, Caution, Reader, Strided
from padcli.columns.table import Access


def byte_offsets(shapes: Ints, dtype: DType) -> Ints:
    """The boundaries of sequences that lie end to end."""
    offsets = boundaries(shapes[:, 0] if shapes.shape[1] == 1 else shapes.prod(axis=1))
    offsets *= dtype.itemsize
    return offsets


class Held(Struct):
    """Sequences that lie end to end in one buffer. It is its own reader."""

    buffer: Array
    offsets: Ints
    shapes: Ints
    dtype: DType
    fixed: Mapping[int, int] = {}
    caution: Caution = Caution.NONE

    @classmethod
    def of(cls, values: Array, shapes: Ints) -> "Held":
        return cls(as_bytes(values), byte_offsets(shapes, values.dtype), shapes, values.dtype)

    def open(self, access: Access) -> Reader:
        return Held(self.buffer, self.offsets, self.shapes, self.dtype, access.fixed)

    def only(self, numbers: Ints) -> Reader:
        return self

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        strides, offsets = sequence_strides(self.shapes, self.fixed, numbers), self.offsets[numbers]
        if not isinstance(within := dot(start, strides), int) or within:
            offsets += within * self.dtype.itemsize
        yield BoxData(slice(None), Strided(self.buffer, offsets, strides), self.dtype)
