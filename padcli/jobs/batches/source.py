"""A supply of batches, and the one that reads them from a finished output for `padcli.open`."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, Shape, boundaries
from padcli.outputs.manifest import Manifest
from padcli.outputs.reader import OutputReader
from padcli.plan.arrange import row_order
from padcli.plan.pieces import Pieces, concatenated
from padcli.plan.rng import permutation
from padcli.policy.settings import Settings

Batch = dict[str, Any]  # arrays by name

_GROWTH = 4  # from one read to the next, so that a caller who stops early has not paid for much more
_MOST_PARTS = 4  # each adds to the bytes that are read ahead, as neighbouring batches may lie in different ones
MOST_BATCHES = 4096
_BLOCK_BYTES = 2**22  # read ahead: enough to spread the cost of the checks, and still in the cache


class PartShape(NamedTuple):
    """The sizes of one part's batches."""

    widths: dict[str, int]
    rows: int  # without filler
    batches: int
    batch_size: int
    batch_bytes: int  # that a batch takes while it is read ahead

    @classmethod
    def of(cls, widths: dict[str, int], rows: int, leading: Shape, nbytes: int) -> "PartShape":
        return cls(widths, rows, leading[0], math.prod(leading[1:]), nbytes // leading[0])


def in_blocks(
    numbers: Ints, wanted: int, bytes_of: Callable[[Ints], Ints], most_items: int, most_bytes: float
) -> Iterator[Ints]:
    """The items in blocks that may each be in memory: `wanted` at first, and then more and more. One always may."""
    while len(numbers):
        block = numbers[: min(wanted, most_items)]
        if len(block) > 1:
            block = block[: max(int(bytes_of(block).cumsum().searchsorted(most_bytes, "right")), 1)]
        yield block
        numbers, wanted = numbers[len(block) :], len(block) * _GROWTH


class BatchSource(ABC):
    """A supply of batches, numbered through the parts. If the policy makes none, each row is a batch of one."""

    is_packed_already = False  # whether each source sequence holds several examples
    has_one_size = True  # whether every epoch is sure to have as many batches

    def __init__(self, name: str, settings: Settings, parts: Sequence[PartShape], block_bytes: int) -> None:
        """`block_bytes` is how much of one part to read at once."""
        self.name, self.settings, self.parts = name, settings, parts
        self.firsts = [0, *accumulate(part.batches for part in parts)]  # the number of each part's first batch
        self._firsts = np.array(self.firsts)
        self._batch_bytes = np.array([part.batch_bytes for part in parts])
        self.most_bytes = block_bytes * min(len(parts), _MOST_PARTS)

    @abstractmethod
    def read_part(self, part: int, numbers: list[int], filler: bool) -> Iterator[Batch]:
        """The batches of these numbers within one part, in new arrays. A packed one has its `_segments`."""

    @abstractmethod
    def for_epoch(self, epoch: int | None) -> "BatchSource":
        """The source of this epoch's batches, or an error if the files have changed."""

    @abstractmethod
    def manifest(self) -> Manifest: ...

    @property
    @abstractmethod
    def ids(self) -> list[str] | None: ...

    @abstractmethod
    def row_shapes(self) -> dict[str, Shape]:
        """The shape of a row of each field, in the first part."""

    @abstractmethod
    def batch_table(self) -> Ints:
        """The part and the number within it of each batch, in training order."""

    @abstractmethod
    def pieces(self) -> list[Pieces]:
        """The pieces of each part."""

    def read(self, numbers: Ints, filler: bool, wanted: int) -> Iterator[Batch]:
        """These batches, lazily. The first `wanted` are read together, and then more and more at a time."""
        blocks = in_blocks(numbers, wanted, self.bytes_ahead, MOST_BATCHES, self.most_bytes)
        return chain.from_iterable(self._read_block(block.tolist(), filler) for block in blocks)

    def bytes_ahead(self, numbers: Ints) -> Ints:
        """What each of these batches takes while it is read ahead."""
        return np.asarray(self._batch_bytes[self._firsts.searchsorted(numbers, "right") - 1])

    def _read_block(self, numbers: list[int], filler: bool) -> Iterator[Batch]:
        if len(self.parts) == 1:
            return self.read_part(0, numbers, filler)
        parts = [bisect_right(self.firsts, number) - 1 for number in numbers]
        by_part = defaultdict(list)
        for part, number in zip(parts, numbers):
            by_part[part].append(number - self.firsts[part])
        batches = {part: self.read_part(part, in_part, filler) for part, in_part in by_part.items()}
        return (next(batches[part]) for part in parts)

    def order(self, epoch: int | None) -> Ints:
        """The numbers of all batches, in training order or reshuffled for an epoch."""
        order = self._training_order()
        if epoch is None:
            return order
        return order[permutation(len(order), self.settings.seed, f"epoch {epoch}")]

    @property
    def has_one_shape(self) -> bool:
        first = self.parts[0]
        return all((part.widths, part.batch_size) == (first.widths, first.batch_size) for part in self.parts)

    def _training_order(self) -> Ints:
        if self.settings.batch.batched:
            part, batch = self.batch_table().T
            return np.asarray(self._firsts[part] + batch)
        if self.has_one_shape:
            return np.arange(self.firsts[-1])
        # Buckets took the rows apart, so they are put in source order and ordered again.
        pieces, by = concatenated(self.pieces()), self.settings.batch.by
        starts = [spans.start for spans in pieces.spans.values() if spans.start is not None]
        in_source = np.lexsort([*starts, pieces.sequence])
        order = row_order(pieces.spans[by].length[in_source] if by else in_source, self.settings)
        return in_source if order is None else in_source[order]


class StoredSource(BatchSource):
    """The batches of one build of an output."""

    def __init__(self, out: str) -> None:
        self.output = output = OutputReader(out)
        shapes = []
        for part in output.parts:
            first_array = next(iter(part.arrays.values()))
            nbytes = sum(math.prod(array.shape) * np.dtype(array.dtype).itemsize for array in part.arrays.values())
            shapes.append(PartShape.of(part.widths, part.rows, tuple(first_array.shape[: output.leading]), nbytes))
        super().__init__(output.out, output.settings, shapes, _BLOCK_BYTES)
        self.is_packed_already = output.manifest.packed_already
        self._segment_bounds: dict[int, Ints] = {}

    def for_epoch(self, epoch: int | None) -> "StoredSource":
        self.output.check_same_build()
        return self

    def manifest(self) -> Manifest:
        return self.output.manifest

    @property
    def ids(self) -> list[str] | None:
        return self.output.ids

    def row_shapes(self) -> dict[str, Shape]:
        arrays = self.output.parts[0].arrays
        return {name: tuple(arrays[name].shape[self.output.leading :]) for name in self.settings.fields}

    def batch_table(self) -> Ints:
        return self.output.whole(".", "_batches")

    def pieces(self) -> list[Pieces]:
        return list(map(self.output.pieces, self.output.parts))

    def read_part(self, part: int, numbers: list[int], filler: bool) -> Iterator[Batch]:
        info, (_, rows, batches, size, _) = self.output.parts[part], self.parts[part]
        names = [name for name in info.arrays if name != "_segments"]
        columns = [self.output.read_batches(self.output.stored(info.path, name), numbers) for name in names]
        block = [dict(zip(names, arrays)) for arrays in zip(*columns)]
        if not filler and batches - 1 in numbers:
            for number, batch in zip(numbers, block):
                batch.update({name: array[: rows - number * size] for name, array in batch.items()})
        if "_segments" in info.arrays:
            for number, batch in zip(numbers, block):
                batch["_segments"] = self._segments(part, number * size, min((number + 1) * size, rows))
        return iter(block)

    def _segments(self, part: int, first_row: int, stop_row: int) -> Array:
        folder = self.output.parts[part].path
        if part not in self._segment_bounds:
            self._segment_bounds[part] = boundaries(np.bincount(self.output.whole(folder, "_segments")[:, 0]))
        first, stop = self._segment_bounds[part][[first_row, stop_row]].tolist()
        table = self.output.stored(folder, "_segments")
        columns = table.shape[1]
        return self.output.read(table, first * columns, (stop - first, columns))
