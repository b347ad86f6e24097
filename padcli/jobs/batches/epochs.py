"""One epoch's items, before they are dealt to ranks: those of one dataset, or of a mixture of several."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from padcli.arrays import Ints, boundaries, run_bounds, stable_order
from padcli.jobs.batches.source import GROWTH, MOST_BATCHES, Batch, BatchSource
from padcli.jobs.batches.transformers import check_source, for_transformers
from padcli.jobs.batches.turns import as_whole_numbers, take_turns, until_used_up
from padcli.plan.rng import epoch_seed
from padcli.words import some


class Epoch(ABC):
    """Numbered items, which are batches or rows, and their order in one epoch."""

    name: str
    number: int | None
    style: str | None
    is_batched: bool

    @abstractmethod
    def numbered(self, number: int | None) -> "Epoch":
        """Another epoch of the same data."""

    @abstractmethod
    def order(self) -> Ints:
        """The numbers of all items, in the order in which they come."""

    @abstractmethod
    def read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        """These items, lazily. The first `wanted` are read together, and then more and more at a time."""

    @abstractmethod
    def shapes(self) -> tuple[list[Hashable], Ints]:
        """The distinct shapes of the items, and which of them each item has. A short batch has one of its own."""

    @abstractmethod
    def manifest(self) -> dict[str, Any]: ...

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

    def numbered(self, number: int | None) -> "DatasetEpoch":
        return DatasetEpoch(self.source.for_epoch(number), number, self.filler, self.style)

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


class Mixture(Epoch):
    """Items that each come whole from one of several parts. A part is read in *passes*, each an epoch of its own."""

    def __init__(
        self, parts: Sequence[Epoch], weights: Sequence[float] | None, steps: int | None, number: int | None
    ) -> None:
        self.parts, self.weights, self.steps, self.number = parts, weights, steps, number
        self.name = f"a mixture of {some(part.name for part in parts)}"
        self.style, self.is_batched = parts[0].style, parts[0].is_batched
        firsts = [part if number is None else part.numbered(number) for part in parts]
        orders = [part.order() for part in firsts]
        sizes = list(map(len, orders))
        shares = sizes if weights is None else as_whole_numbers(weights)
        if steps is None and weights is not None:
            turns = until_used_up(shares, sizes)
        else:
            _, turns = take_turns(shares, 0, sum(sizes) if steps is None else steps)

        self._passes: list[tuple[int, Epoch]] = []  # each with the number of its part
        self._pass_of, self._item = np.empty_like(turns), np.empty_like(turns)  # for each item
        places = np.split(stable_order(turns), np.bincount(turns, minlength=len(parts)).cumsum()[:-1])
        for part, (first, order) in enumerate(zip(firsts, orders)):
            self._add_passes(part, first, order, places[part])

    def _add_passes(self, part: int, first: Epoch, order: Ints, places: Ints) -> None:
        """Fill these places with a part's items, from as many passes as that takes."""
        epoch, count = first, 0
        while len(places):
            if count:
                epoch = first.numbered(epoch_seed(count, -1 if first.number is None else first.number))
                order = epoch.order()
            filled, places = places[: len(order)], places[len(order) :]
            self._pass_of[filled], self._item[filled] = len(self._passes), order[: len(filled)]
            self._passes.append((part, epoch))
            count += 1

    def numbered(self, number: int | None) -> "Mixture":
        return Mixture(self.parts, self.weights, self.steps, number)

    def order(self) -> Ints:
        return np.arange(len(self._item))

    def read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        return chain.from_iterable(self._blocks(numbers, wanted))

    def _blocks(self, numbers: Ints, wanted: int) -> Iterator[Iterator[Batch]]:
        while len(numbers):
            block, numbers = numbers[:wanted], numbers[wanted:]
            passes, readers = self._pass_of[block], {}
            order = stable_order(passes)
            for places in np.split(order, run_bounds(passes[order])[1:-1]):
                number = int(passes[places[0]])
                readers[number] = self._read_pass(number, self._item[block[places]])
            yield map(next, map(readers.__getitem__, passes.tolist()))
            wanted = min(wanted * GROWTH, MOST_BATCHES * len(self.parts))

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


def _with_source(batches: Iterator[Batch], part: int, is_batched: bool) -> Iterator[Batch]:
    """The items, each with the number of its part for every row."""
    column = np.array(part)
    for batch in batches:
        if is_batched and column.shape != (rows := (len(next(iter(batch.values()))),)):
            column = np.full(rows, part)
        batch["_source"] = column.copy()
        yield batch
