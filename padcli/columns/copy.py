"""Copy many boxes of elements between buffers, with no Python for each small one, and change dtype without loss."""

from collections.abc import Iterable, Iterator
from enum import Flag, auto
from functools import cache
from itertools import pairwise, repeat
from typing import NamedTuple, Protocol

import numpy as np

from padcli.base.arrays import (
    Array,
    DType,
    Ints,
    Size,
    Sizes,
    as_bytes,
    as_column,
    boundaries,
    c_strides,
    index_in_run,
    pick,
    product,
)
from padcli.columns.boxes import Boxes
from padcli.columns.shapes import SequenceNamer
from padcli.errors import DataError, PolicyError
from padcli.policy.settings import Value

# Beyond these, a box is worth a step of Python to itself.
_LONG_RUN = 8192
_MANY_RUNS = 32
_FEW_BOXES = 48
_WITHOUT_GIL = 2**15  # bytes, from which NumPy copies a run: unlike a memoryview, it lets other threads go on


class Strided(NamedTuple):
    """Where boxes lie."""

    buffer: Array | list[Array]  # bytes; or, for a source, a C-ordered array for each box
    offset: Ints  # of each box's first element, in bytes
    strides: Sizes  # in elements


def copy_boxes(destination: Strided, source: Strided, extent: Sizes, itemsize: int) -> None:
    """Copy each box of `source` to its place in `destination`. Every box holds at least one element."""
    count = len(destination.offset)
    run: Size = 1  # the elements that are contiguous on both sides
    outer = [dim for dim, size in enumerate(extent) if not _same(size, 1)]
    while outer and _same(destination.strides[outer[-1]], run) and _same(source.strides[outer[-1]], run):
        run = run * extent[outer.pop()]
    sizes = [extent[dim] for dim in outer]
    destination_steps = [destination.strides[dim] * itemsize for dim in outer]
    source_steps = [source.strides[dim] * itemsize for dim in outer]
    run_bytes = run * itemsize
    if not outer and count > _FEW_BOXES and _adjoin(destination, source, run_bytes):
        whole = source.offset[-1:] - source.offset[0] + as_column(run_bytes, 1)[-1]
        _copy_slices(destination._replace(offset=destination.offset[:1]), source, whole)
        return
    if (
        count <= _FEW_BOXES
        or isinstance(source.buffer, list)
        or _mean(run_bytes) > _LONG_RUN
        or (outer and _mean(product(sizes)) > _MANY_RUNS)
    ):
        if outer or _mean(run_bytes) > _WITHOUT_GIL:
            _copy_strided(
                destination, [*destination_steps, itemsize], source, [*source_steps, itemsize], [*sizes, run], itemsize
            )
        else:
            _copy_slices(destination, source, as_column(run_bytes, count))
        return
    into, out_of = destination.offset, source.offset
    while sizes:  # make a box of each index along the outermost dimension
        size = as_column(sizes.pop(0), len(into))
        box, index = np.arange(len(into)).repeat(size), index_in_run(size)
        sizes, (run_bytes,) = pick(sizes, box), pick([run_bytes], box)
        destination_steps, source_steps = pick(destination_steps, box), pick(source_steps, box)
        into = into[box] + index * destination_steps.pop(0)
        out_of = out_of[box] + index * source_steps.pop(0)
    assert not isinstance(destination.buffer, list)
    _copy_runs(destination.buffer, into, source.buffer, out_of, run_bytes)


def _adjoin(destination: Strided, source: Strided, sizes: Size) -> bool:
    """Whether runs of these sizes lie end to end on both sides, as whole sequences often do."""
    into, out_of = destination.offset, source.offset
    if isinstance(source.buffer, list) or into[-1] - into[0] != out_of[-1] - out_of[0]:
        return False
    steps = sizes if isinstance(sizes, int) else sizes[:-1]
    return all((offsets[1:] - offsets[:-1] == steps).all() for offsets in (into, out_of))


def _same(left: Size, right: Size) -> bool:
    if isinstance(left, int) or isinstance(right, int):
        return isinstance(left, int) and isinstance(right, int) and left == right
    return left is right or bool((left == right).all())


def _mean(size: Size) -> float:
    return size if isinstance(size, int) else int(size.sum()) / len(size)


def _copy_slices(destination: Strided, source: Strided, sizes: Ints) -> None:
    assert not isinstance(destination.buffer, list)
    memory = destination.buffer.data
    if isinstance(source.buffer, list):
        memories = [as_bytes(array).data for array in source.buffer]
    else:
        memories = [source.buffer.data] * len(sizes)
    for into, out_of, size, other in zip(destination.offset.tolist(), source.offset.tolist(), sizes.tolist(), memories):
        memory[into : into + size] = other[out_of : out_of + size]


def _copy_strided(
    destination: Strided, destination_steps: Sizes, source: Strided, source_steps: Sizes, extent: Sizes, itemsize: int
) -> None:
    """One NumPy copy for each box. Steps are strides in bytes."""
    dtype = _opaque(itemsize)
    buffers = source.buffer if isinstance(source.buffer, list) else repeat(source.buffer)
    memory = destination.buffer
    assert not isinstance(memory, list)
    destinations = zip(destination.offset.tolist(), _per_box(destination_steps))
    sources = zip(buffers, source.offset.tolist(), _per_box(source_steps))
    for shape, (into, into_steps), (buffer, out_of, out_of_steps) in zip(_per_box(extent), destinations, sources):
        box: Array = np.ndarray(shape, dtype, memory, into, into_steps)
        box[...] = np.ndarray(shape, dtype, buffer, out_of, out_of_steps)


def _per_box(sizes: Sizes) -> Iterator[tuple[int, ...]]:
    return zip(*[repeat(size) if isinstance(size, int) else size.tolist() for size in sizes])


def _copy_runs(destination: Array, into: Ints, source: Array, out_of: Ints, sizes: Size) -> None:
    """Copy runs of bytes of any sizes in a few calls.

    NumPy gathers items of one size at memcpy speed, and two overlapping items of a power of two cover a run.
    """
    if isinstance(sizes, int):
        _items(destination, sizes)[into] = _items(source, sizes)[out_of]
        return
    powers = (sizes.astype(np.float64).view(np.int64) >> 52).astype(np.uint8)  # the exponent, less 1, mod 256
    powers += 1
    order = powers.argsort(kind="stable")
    powers = powers[order]
    overhang = sizes[order] - (np.int64(1) << powers)
    ends = np.empty((2, len(order), 2), np.int64)
    for pairs, offsets in zip(ends, (into, out_of)):
        pairs[:, 0] = heads = offsets[order]
        np.add(heads, overhang, out=pairs[:, 1])
    destinations, sources = ends.reshape(2, -1)
    lowest, highest = int(powers[0]), int(powers[-1])
    edges = (2 * powers.searchsorted(np.arange(lowest, highest + 2, dtype=np.uint8))).tolist()
    for power, (first, stop) in enumerate(pairwise(edges), lowest):
        if stop > first:
            _items(destination, 1 << power)[destinations[first:stop]] = _items(source, 1 << power)[sources[first:stop]]


def _items(buffer: Array, size: int) -> Array:
    """An item of `size` bytes at every byte of the buffer."""
    return np.ndarray((len(buffer) - size + 1,), _opaque(size), buffer, 0, (1,))


@cache
def _opaque(size: int) -> DType:
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


class BoxData(NamedTuple):
    """Some of the boxes that were asked for. The buffer may be reused for the next ones."""

    which: Array | slice
    side: Strided
    dtype: DType

    @classmethod
    def dense(cls, values: Array, bounds: Ints, extent: Sizes) -> "BoxData":
        """All the boxes, which lie end to end in an array."""
        side = Strided(as_bytes(values), bounds[:-1] * values.itemsize, c_strides(extent))
        return cls(slice(None), side, values.dtype)


class Caution(Flag):
    """What a caller must allow for in a reader. One that wraps others has the cautions of them all."""

    NONE = 0
    IS_SLOW = auto()  # each read waits or takes a step of Python, so it is best asked for many boxes at once
    MAY_CRASH = auto()  # a damaged file can crash its library, so only a worker may use it


class Reader(Protocol):
    """Where a painter gets the data of sequences."""

    @property
    def caution(self) -> Caution: ...

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterable[BoxData]:
        """Find one box in each of these sequences."""

    def only(self, numbers: Ints) -> "Reader":
        """A reader of these sequences alone, small enough to send to another machine."""


def transfer(reader: Reader, boxes: Boxes, destination: Strided, dtype: DType, field: str) -> None:
    """Copy the boxes from the reader to their destination. `field` is for the error, if `dtype` cannot hold a value."""
    if not len(boxes.sequence):
        return
    if own_way := getattr(reader, "transfer", None):  # a reader that is made of others can spare a copy
        own_way(boxes, destination, dtype, field)
        return
    for which, source, stored in reader.read(boxes.sequence, boxes.start, boxes.extent):
        extent = pick(boxes.extent, which)
        into = Strided(destination.buffer, destination.offset[which], pick(destination.strides, which))
        if stored != dtype:  # only the elements kept are checked, so gather them first
            kept, offsets = gathered(source, extent, stored)
            cast, misfit = checked_cast(kept, dtype)
            if misfit is not None:
                number = boxes.sequence[which][offsets.searchsorted(misfit, "right") - 1]
                raise MisfitError(field, int(number), str(kept[misfit]), dtype.name)
            source = Strided(as_bytes(cast), offsets[:-1] * dtype.itemsize, c_strides(extent))
        copy_boxes(into, source, extent, dtype.itemsize)


def gathered(source: Strided, extent: Sizes, dtype: DType) -> tuple[Array, Ints]:
    """The boxes' elements end to end, and the boundaries between the boxes."""
    offsets = boundaries(as_column(product(extent), len(source.offset)))
    values = np.empty(offsets[-1], dtype)
    destination = Strided(as_bytes(values), offsets[:-1] * dtype.itemsize, c_strides(extent))
    copy_boxes(destination, source, extent, dtype.itemsize)
    return values, offsets


def dense_boxes(
    reader: Reader, numbers: Ints, start: Sizes, extent: Sizes, dtype: DType, field: str
) -> tuple[Array, Ints]:
    """A box of each of these sequences, end to end in a new array; and the boundaries between them. None is empty."""
    bounds = boundaries(as_column(product(extent), len(numbers)))
    values = np.empty(bounds[-1], dtype)
    destination = Strided(as_bytes(values), bounds[:-1] * dtype.itemsize, c_strides(extent))
    transfer(reader, Boxes(numbers, numbers, start, extent, start), destination, dtype, field)
    return values, bounds


def whole_sequences(reader: Reader, numbers: Ints, shapes: Ints, dtype: DType, field: str) -> tuple[Array, Ints]:
    """The sequences of these numbers and shapes, end to end and each in C order; and the boundaries between them."""
    bounds = boundaries(shapes.prod(axis=1))
    if not len(filled := np.diff(bounds).nonzero()[0]):
        return np.empty(0, dtype), bounds
    extent: Sizes = [int(size[0]) if (size == size[0]).all() else size for size in shapes[filled].T]
    return dense_boxes(reader, numbers[filled], [0] * len(extent), extent, dtype, field)[0], bounds


class MisfitError(Exception):
    """A value that the dtype cannot hold. Workers know only its sequence's number."""

    def __init__(self, field: str, number: int, value: str, dtype: str) -> None:
        super().__init__(field, number, value, dtype)

    def explained(self, name: SequenceNamer) -> DataError:
        field, number, value, dtype = self.args
        return DataError(
            f"Field '{field}' has the value {value} in {name(number, field)}, which {dtype} cannot hold. "
            "Choose a wider dtype, or mend the data."
        )


def checked_cast(values: Array, dtype: DType) -> tuple[Array, int | None]:
    """The values as `dtype`, and the position of the first that this changed."""
    source = values.dtype
    rounds_integers = source.kind in "iu" and source.itemsize == 8 and dtype.kind in "fc"
    if np.can_cast(source, dtype) and not rounds_integers:
        return values.astype(dtype, copy=False), None
    with np.errstate(all="ignore"):
        result, changed = _cast(values, dtype)
    return result, int(changed.argmax()) if changed.any() else None


def _cast(values: Array, dtype: DType) -> tuple[Array, Array]:
    kind = values.dtype.kind
    if kind == "c" and dtype.kind != "c":
        result, changed = _cast(values.real, dtype)
        return result, changed | (values.imag != 0)
    result = values.astype(dtype)
    if dtype.kind in "fc":
        if kind in "fc":
            return result, np.isfinite(values) > np.isfinite(result)
        back, changed = _cast(result, values.dtype)
        return result, changed | (back != values)
    changed = result != values
    if kind == "f" and dtype.itemsize == 8:  # as floats, the largest integer and the next are equal
        changed |= values >= np.float64(np.iinfo(dtype).max + 1)
    return result, changed


def fitted(value: Value, dtype: DType, setting: str, field: str) -> Array:
    """A setting's value as a scalar array of the field's dtype."""
    number = float(value) if isinstance(value, str) else value
    stated = np.array([number])
    if stated.dtype.kind == "O" and abs(number) < 1e308 and float(number) == number:
        stated = np.array([float(number)])
    if stated.dtype.kind != "O":
        result, changed = checked_cast(stated, dtype)
        if changed is None:
            return result.reshape(())
    raise PolicyError(
        f"{setting} is {value}, which field '{field}' cannot hold in {dtype.name}. "
        "Choose another value, or set a dtype that holds it."
    )
