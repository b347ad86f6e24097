"""Readers that make a field's values from those of other readers, as its boxes are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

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
    pick,
    product,
)
from padcli.columns.boxes import Boxes
from padcli.columns.copy import BoxData, Caution, Reader, Strided, dense_boxes, transfer

_TURNED_AT_ONCE = 2**10  # elements, whose channels stay in the processor's cache


class ConstantReader(NamedTuple):
    """Reads 1-D sequences that hold one value throughout."""

    value: Array

    @property
    def caution(self) -> Caution:
        return Caution.NONE

    def only(self, numbers: Ints) -> "ConstantReader":
        return self

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        run = np.full(np.max(extent[0]), self.value)
        yield BoxData(slice(None), Strided(as_bytes(run), np.zeros(len(numbers), np.int64), [1]), self.value.dtype)


class Run(NamedTuple):
    """One run of elements from each of a reader's 1-D sequences."""

    reader: Reader
    start: Size
    length: Size


class ConcatenatedReader(NamedTuple):
    """Reads 1-D sequences that are some runs end to end."""

    runs: Sequence[Run]
    dtype: DType
    field: str
    numbers: Ints | None = None  # of the sequences that the runs describe, if they do not describe all

    @property
    def caution(self) -> Caution:
        return reduce(or_, (run.reader.caution for run in self.runs), Caution.NONE)

    def only(self, numbers: Ints) -> "ConcatenatedReader":
        numbers = np.unique(numbers)
        runs = [Run(run.reader.only(numbers), *self._picked(run, numbers)) for run in self.runs]
        return self._replace(runs=runs, numbers=numbers)

    def _picked(self, run: Run, numbers: Ints) -> Sizes:
        places = numbers if self.numbers is None else self.numbers.searchsorted(numbers)
        return pick([run.start, run.length], places)

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        yield BoxData.dense(*dense_boxes(self, numbers, start, extent, self.dtype, self.field), extent)

    def transfer(self, boxes: Boxes, destination: Strided, dtype: DType, field: str) -> None:
        """Copy each run's part of the boxes straight to its destination."""
        numbers, (wanted,), (step,) = boxes.sequence, boxes.extent, destination.strides
        each, place = np.arange(len(numbers)), -as_column(boxes.start[0], len(numbers))  # of the next run in each box
        for run in self.runs:
            skipped, length = self._picked(run, numbers)
            first, stop = np.maximum(place, 0), np.minimum(place + length, wanted)
            corner: Sizes = [np.asarray(first * step, np.int64)]
            parts = Boxes(numbers, each, [skipped + first - place], [np.maximum(stop - first, 0)], corner)
            parts = parts.without_empty()
            offsets = destination.offset[parts.row] + parts.corner[0] * dtype.itemsize
            transfer(run.reader, parts, Strided(destination.buffer, offsets, pick([step], parts.row)), dtype, field)
            place = place + length


def merged_runs(reader: Reader, starts: list[Ints], lengths: list[Ints]) -> list[Run]:
    """Runs of one reader, in which each takes over its successor wherever the two adjoin."""
    lengths = list(lengths)
    for at in reversed(range(len(starts) - 1)):
        taken = np.where(starts[at] + lengths[at] == starts[at + 1], lengths[at + 1], 0)
        lengths[at], lengths[at + 1] = lengths[at] + taken, lengths[at + 1] - taken
    return [Run(reader, start, length) for start, length in zip(starts, lengths) if length.any()]


class Mask(NamedTuple):
    """The sequences of a `where` mask."""

    reader: Reader
    dtype: DType
    ndim: int  # it has only the first dimensions of what it masks, or all


class MaskedReader(NamedTuple):
    """Reads another reader's sequences, with `ignore` wherever one of the masks is 0."""

    values: Reader
    masks: Sequence[Mask]
    ignore: Array  # a scalar, in the dtype of the result
    field: str

    @property
    def caution(self) -> Caution:
        return reduce(or_, (mask.reader.caution for mask in self.masks), self.values.caution)

    def only(self, numbers: Ints) -> "MaskedReader":
        masks = [mask._replace(reader=mask.reader.only(numbers)) for mask in self.masks]
        return self._replace(values=self.values.only(numbers), masks=masks)

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        dense, bounds = dense_boxes(self.values, numbers, start, extent, self.ignore.dtype, self.field)
        for reader, dtype, ndim in self.masks:
            flags, own_bounds = dense_boxes(reader, numbers, start[:ndim], extent[:ndim], dtype, self.field)
            is_hidden = flags == 0
            if ndim < len(extent):
                is_hidden = is_hidden.repeat(
                    as_column(product(extent[ndim:]), len(numbers)).repeat(np.diff(own_bounds))
                )
            np.copyto(dense, self.ignore, where=is_hidden)
        yield BoxData.dense(dense, bounds, extent)


class ShiftedReader(NamedTuple):
    """Reads another reader's sequences without their first elements on some dimensions."""

    whole: Reader
    dims: Sequence[int]
    skipped: int

    @property
    def caution(self) -> Caution:
        return self.whole.caution

    def only(self, numbers: Ints) -> "ShiftedReader":
        return self._replace(whole=self.whole.only(numbers))

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterable[BoxData]:
        start = [first + self.skipped if dim in self.dims else first for dim, first in enumerate(start)]
        return self.whole.read(numbers, start, extent)


class ChannelsReader(NamedTuple):
    """Reads sequences whose last dimension has a value from each of some readers."""

    channels: Sequence[Reader]
    dtype: DType
    field: str

    @property
    def caution(self) -> Caution:
        return reduce(or_, (channel.caution for channel in self.channels), Caution.IS_SLOW)  # a call for each

    def only(self, numbers: Ints) -> "ChannelsReader":
        return self._replace(channels=[channel.only(numbers) for channel in self.channels])

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        (*start, first), (*extent, count) = start, extent
        lowest, stop = int(np.min(first)), int(np.max(first + count))
        bounds = boundaries(as_column(product(extent), len(numbers)))
        planes = np.empty((stop - lowest, bounds[-1]), self.dtype)
        boxes, strides = Boxes(numbers, numbers, start, extent, start), c_strides(extent)
        for plane, channel in zip(planes, self.channels[lowest:stop]):
            into = Strided(as_bytes(plane), bounds[:-1] * self.dtype.itemsize, strides)
            transfer(channel, boxes, into, self.dtype, self.field)
        values = np.empty(planes.shape[::-1], self.dtype)
        for at in range(0, len(values), _TURNED_AT_ONCE):
            values[at : at + _TURNED_AT_ONCE] = planes[:, at : at + _TURNED_AT_ONCE].T
        offsets = (bounds[:-1] * len(planes) + (first - lowest)) * self.dtype.itemsize
        yield BoxData(slice(None), Strided(as_bytes(values), offsets, c_strides([*extent, len(planes)])), self.dtype)
