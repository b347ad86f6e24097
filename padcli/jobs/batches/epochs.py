"""One epoch's items, before they are dealt to ranks: those of one dataset, or of a mixture of several."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from padcli.base.arrays import Ints, boundaries, run_bounds, stable_order
from padcli.base.words import some
from padcli.errors import PolicyError
from padcli.jobs.batches.source import MOST_BATCHES, Batch, BatchSource, in_blocks
from padcli.jobs.batches.transformers import check_source, for_transformers
from padcli.jobs.batches.turns import as_whole_numbers, take_turns, until_used_up
from padcli.plan.rng import epoch_seed

_MIXED_BYTES = 2**25  # that all the parts of a mixture read ahead together
_ITEM_BYTES = 2**10  # roughly, of the objects that make up an item


class Epoch(ABC):
    """Numbered items, which are batches or rows, and their order in one epoch."""

    name: str
    number: int | None
    style: str | None
    is_batched: bool
    size: int  # the number of items
    has_one_size: bool  # whether every epoch is sure to have as many
    most_bytes: int  # that one reader of it has read ahead

    @abstractmethod
    def numbered(self, number: int | None) -> "Epoch":
        """Another epoch of the same data."""

    @abstractmethod
    def in_pass(self, origin: int | None, count: int) -> "Epoch":
        """What a mixture reads once it has used the data up `count` times, from epoch `origin` or else from this."""

    @abstractmethod
    def order(self) -> Ints:
        """The numbers of all items, in the order in which they come."""

    @abstractmethod
    def read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        """These items, lazily. The first `wanted` are read together, and then more and more at a time."""

    @abstractmethod
    def bytes_ahead(self, numbers: Ints) -> Ints:
        """What each of these items takes while it is read ahead."""

    @abstractmethod
    def shapes(self) -> tuple[list[Hashable], Ints]:
        """The distinct shapes of the items, and which of them each item has. A short batch has one of its own."""

    @abstractmethod
    def manifest(self) -> dict[str, Any]: ...

    @abstractmethod
    def first_dataset(self) -> "DatasetEpoch":
        """The dataset that its first item comes from."""

    def ids(self) -> list[str] | None:
        return None

    @abstractmethod
    def has_one_width(self) -> bool:
        """Whether all its items have one shape, but for short batches."""

    def shape_keys(self) -> Ints | None:
        """A number for each item that is equal for items of one shape, or None if any items may share a step."""
        return None if self.has_one_width() else self.shapes()[1]


class DatasetEpoch(Epoch):
    """An epoch of one output, or of one set of sources."""

    def __init__(self, source: BatchSource, number: int | None, filler: bool, style: str | None) -> None:
        if style:
            check_source(source)
        self.source, self.number, self.filler, self.style = source, number, filler, style
        self.name, self.is_batched = source.name, source.settings.batch.batched
        self.size, self.has_one_size = source.firsts[-1], source.has_one_size
        self.most_bytes = source.most_bytes + min(self.size, MOST_BATCHES) * _ITEM_BYTES

    def numbered(self, number: int | None) -> "DatasetEpoch":
        return DatasetEpoch(self.source.for_epoch(number), number, self.filler, self.style)

    def in_pass(self, origin: int | None, count: int) -> "DatasetEpoch":
        if not count:
            return self if origin is None else self.numbered(origin)
        first = self.number if origin is None else origin
        return self.numbered(epoch_seed(count, -1 if first is None else first))

    def order(self) -> Ints:
        return self.source.order(self.number)

    def read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        settings = self.source.settings
        batches = self.source.read(numbers, self.filler, wanted)
        if self.style:
            batches = map(partial(for_transformers, settings=settings), batches)
        if not self.is_batched:
            return map(_as_row, batches)
        if not self.style and settings.packed:
            return map(_with_cu_seqlens, batches)
        return batches

    def bytes_ahead(self, numbers: Ints) -> Ints:
        return self.source.bytes_ahead(numbers) + _ITEM_BYTES

    def has_one_width(self) -> bool:
        return self.source.has_one_shape

    def shapes(self) -> tuple[list[Hashable], Ints]:
        parts, known = self.source.parts, dict[Hashable, int]()
        full = [known.setdefault((*part.widths.values(), part.batch_size), len(known)) for part in parts]
        keys = np.repeat(2 * np.array(full), np.diff(self.source.firsts))
        for part, stop in zip(parts, self.source.firsts[1:]):
            if part.rows % part.batch_size:
                keys[stop - 1] += 1
        return [(shape, is_short) for shape in known for is_short in (False, True)], keys

    def manifest(self) -> dict[str, Any]:
        return self.source.manifest().as_dict()

    def first_dataset(self) -> "DatasetEpoch":
        return self

    def ids(self) -> list[str] | None:
        return self.source.ids


def _as_row(batch: Batch) -> Batch:
    """A batch of one as a row. It loses `_segments`, whose size differs from row to row and would not stack."""
    batch.pop("_segments", None)
    return {name: rows[0, ...] if isinstance(rows, np.ndarray) else rows for name, rows in batch.items()}


def _with_cu_seqlens(batch: Batch) -> Batch:
    edges = boundaries(batch["_segments"][:, 2])
    batch["_cu_seqlens"] = edges.astype("int32") if edges[-1] < 2**31 else edges  # attention kernels take int32
    return batch


class Passes:
    """A part of a mixture as an endless run of *passes*, each an epoch of its own. The mixture's epochs share it."""

    def __init__(self, part: Epoch) -> None:
        self.part = part
        self._sizes: dict[tuple[int | None, int], int] = {}  # so that no epoch replays what an earlier one planned

    def size(self, origin: int | None, count: int) -> int:
        """The number of items in a pass."""
        if self.part.has_one_size:
            return self.part.size
        return self._sizes.get((origin, count)) or self._planned(origin, count).size

    def draw(self, origin: int | None, first: int, wanted: int) -> Iterator[tuple[Epoch, Ints]]:
        """So many items of the run from item `first` on, as some items of each pass that they lie in."""
        if not wanted:
            return
        count, skipped = self._place(origin, first)
        while wanted:
            epoch = self._planned(origin, count)
            items = epoch.order()[skipped : skipped + wanted]
            yield epoch, items
            count, skipped, wanted = count + 1, 0, wanted - len(items)

    def _place(self, origin: int | None, item: int) -> tuple[int, int]:
        """The pass that an item of the run lies in, and the number of items before it there."""
        if self.part.has_one_size:
            return divmod(item, self.part.size)
        count = 0
        while item and item >= (size := self.size(origin, count)):
            count, item = count + 1, item - size
        return count, item

    def _planned(self, origin: int | None, count: int) -> Epoch:
        epoch = self.part.in_pass(origin, count)
        self._sizes[origin, count] = epoch.size
        return epoch


Drawn = list[Iterable[tuple[Epoch, Ints]]]  # for each part, its passes and the items that come from each


class Mixture(Epoch):
    """Items that each come whole from one of several parts."""

    def __init__(
        self,
        runs: Sequence[Passes],
        weights: Sequence[float] | None,
        steps: int | None,
        number: int | None,
        count: int = 0,
    ) -> None:
        """`count` says which pass this is, if it is a part of another mixture."""
        self.runs, self.weights, self.steps, self.number = runs, weights, steps, number
        self.parts = parts = [run.part for run in runs]
        self.name = f"a mixture of {some(part.name for part in parts)}"
        self.style, self.is_batched = parts[0].style, parts[0].is_batched
        turns, drawn = self._one_pass(count) if steps is None else self._stretch(steps, count)
        self.size = len(turns)
        self.has_one_size = steps is not None or all(part.has_one_size for part in parts)

        self._passes: list[tuple[int, Epoch]] = []  # each with the number of its part
        self._pass_of, self._item, self._bytes = (np.empty_like(turns) for _ in range(3))  # for each item
        places = stable_order(turns)
        for part, passes in enumerate(drawn):
            for epoch, items in passes:
                filled, places = places[: len(items)], places[len(items) :]
                self._pass_of[filled], self._item[filled] = len(self._passes), items
                self._bytes[filled] = epoch.bytes_ahead(items)
                self._passes.append((part, epoch))
        self.most_bytes = min(sum(epoch.most_bytes for _, epoch in self._passes), _MIXED_BYTES)

    def _one_pass(self, count: int) -> tuple[Ints, Drawn]:
        """The turns and the items of a mixture without steps, which begins a pass of every part."""
        epochs = [part.in_pass(self.number, count) for part in self.parts]
        sizes = [epoch.size for epoch in epochs]
        if self.weights is None:
            _, turns = take_turns(sizes, 0, sum(sizes))
        else:
            turns = until_used_up(as_whole_numbers(self.weights), sizes)
        wanted = np.bincount(turns, minlength=len(epochs)).tolist()
        return turns, [[(epoch, epoch.order()[:most])] if most else [] for epoch, most in zip(epochs, wanted)]

    def _stretch(self, steps: int, count: int) -> tuple[Ints, Drawn]:
        """The turns and the items of a mixture with steps, whose epochs are stretches of one endless mixture."""
        if (number := self.number or 0) < 0:
            raise PolicyError(
                f"epoch is {number}, but a mixture with steps starts at epoch 0 and goes on from there. Use 0 or "
                "more, or None."
            )
        origin = None if self.number is None else 0
        shares = [run.size(origin, 0) for run in self.runs] if self.weights is None else as_whole_numbers(self.weights)
        taken, turns = take_turns(shares, (number + count) * steps, steps)
        wanted = np.bincount(turns, minlength=len(shares)).tolist()
        return turns, [run.draw(origin, first, most) for run, first, most in zip(self.runs, taken, wanted)]

    def numbered(self, number: int | None) -> "Mixture":
        return Mixture(self.runs, self.weights, self.steps, number)

    def in_pass(self, origin: int | None, count: int) -> "Mixture":
        if origin is None and not count:
            return self
        return Mixture(self.runs, self.weights, self.steps, self.number if origin is None else origin, count)

    def order(self) -> Ints:
        return np.arange(self.size)

    def read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        # A few parts keep within the budget by themselves, and are a fifth faster if their reads are not cut short.
        most_bytes = math.inf if self.most_bytes < _MIXED_BYTES else _MIXED_BYTES
        blocks = in_blocks(numbers, wanted, self.bytes_ahead, MOST_BATCHES * len(self.parts), most_bytes)
        return chain.from_iterable(map(self._read_block, blocks))

    def bytes_ahead(self, numbers: Ints) -> Ints:
        return self._bytes[numbers]

    def _read_block(self, block: Ints) -> Iterator[Batch]:
        passes, readers = self._pass_of[block], {}
        order = stable_order(passes)
        for places in np.split(order, run_bounds(passes[order])[1:-1]):
            number = int(passes[places[0]])
            readers[number] = self._read_pass(number, self._item[block[places]])
        return map(next, map(readers.__getitem__, passes.tolist()))

    def _read_pass(self, number: int, items: Ints) -> Iterator[Batch]:
        part, epoch = self._passes[number]
        batches = epoch.read(items, wanted=len(items))
        return batches if self.style else _with_source(batches, part, self.is_batched)

    def has_one_width(self) -> bool:
        full_shapes = {shape for _, epoch in self._passes for shape in epoch.shapes()[0][::2]}
        return len(full_shapes) <= 1

    def shapes(self) -> tuple[list[Hashable], Ints]:
        known: dict[Hashable, int] = {}
        tables = []
        for _, epoch in self._passes:
            shapes, keys = epoch.shapes()
            tables.append(np.array([known.setdefault(shape, len(known)) for shape in shapes])[keys])
        firsts = boundaries(np.array(list(map(len, tables)), np.int64))
        return list(known), np.concatenate(tables)[firsts[self._pass_of] + self._item]

    def manifest(self) -> dict[str, Any]:
        firsts = dict(reversed(self._passes))
        return {"mixed": [firsts.get(number, part).manifest() for number, part in enumerate(self.parts)]}

    def first_dataset(self) -> DatasetEpoch:
        _, epoch = self._passes[int(self._pass_of[0])]
        return epoch.first_dataset()


def _with_source(batches: Iterator[Batch], part: int, is_batched: bool) -> Iterator[Batch]:
    """The items, each with the number of its part for every row."""
    column = np.array(part)
    for batch in batches:
        if is_batched and column.shape != (rows := (len(next(iter(batch.values()))),)):
            column = np.full(rows, part)
        batch["_source"] = column.copy()
        yield batch
