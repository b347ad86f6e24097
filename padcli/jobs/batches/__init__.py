"""`Batches`, which `padcli.open` and `padcli.batches` return: one rank's share of one epoch."""

import operator
import threading
from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from typing import Any, NamedTuple, overload

import numpy as np

from padcli.arguments import as_integer
from padcli.arrays import Ints, boundaries, index_in_run, stable_order
from padcli.jobs.batches.source import Batch, BatchSource
from padcli.jobs.batches.transformers import check_source, for_transformers
from padcli.words import counted


class Options(NamedTuple):
    """The arguments that stay the same from epoch to epoch."""

    rank: int
    world_size: int
    filler: bool
    even: bool
    style: str | None


class _ReadAhead(threading.local):
    """The batches that follow if a thread's indices go on by the same step, as a DataLoader's do."""

    last = -1
    step = 0
    following: Iterator[Batch] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _ReadAhead, ()


class Batches:
    """A sequence of dicts of new arrays: a batch each, or a row each if the policy makes no batches."""

    def __init__(self, source: BatchSource, epoch: int | None, options: Options) -> None:
        if options.style:
            check_source(source)
        self._source, self._options = source, options
        order = source.order(epoch)
        self._numbers = share_of(order, source, options.rank, options.world_size, options.even)
        self._ahead = _ReadAhead()

    def with_epoch(self, epoch: int | None) -> "Batches":
        """All of another epoch, with the other arguments as they were. The sources are not scanned again."""
        epoch = None if epoch is None else as_integer(epoch, "epoch")
        return Batches(self._source.for_epoch(epoch), epoch, self._options)

    @property
    def manifest(self) -> dict[str, Any]:
        """The output's manifest, or for sources what a dry run would give for this epoch."""
        return self._source.manifest().as_dict()

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Batch]:
        return self._read(self._numbers)

    def __repr__(self) -> str:
        noun = ("batch", "batches") if self._source.settings.batch.batched else ("row",)
        return f"<{counted(len(self), *noun)} of {self._source.name}>"

    @overload
    def __getitem__(self, index: int) -> Batch: ...

    @overload
    def __getitem__(self, index: slice) -> "Batches": ...

    def __getitem__(self, index: int | slice) -> "Batch | Batches":
        if isinstance(index, slice):
            sliced = copy(self)
            sliced._numbers, sliced._ahead = self._numbers[index], _ReadAhead()
            return sliced
        index, ahead = self._position(index), self._ahead
        following, ahead.following = ahead.following, None  # an error ends an iterator, so it must not be kept
        step = index - ahead.last
        if following is None or step != ahead.step or not step:
            following = self._read(self._numbers[index :: step or 1])
        batch = next(following)
        ahead.last, ahead.step, ahead.following = index, step, following
        return batch

    def __getitems__(self, indices: Iterable[int]) -> list[Batch]:
        """Several items at once, as a DataLoader with a batch size asks for them."""
        numbers = self._numbers[list(map(self._position, indices))]
        return list(self._read(numbers, wanted=len(numbers)))

    def _position(self, index: int) -> int:
        index, count = operator.index(index), len(self._numbers)
        if not -count <= index < count:
            raise IndexError(f"{index} is out of range for {self!r}")
        return index % count

    def _read(self, numbers: Ints, wanted: int = 1) -> Iterator[Batch]:
        """An iterator over the batches of these numbers.

        It does not refer to `self`, as a cycle would keep the scratch files until the next collection.
        """
        settings = self._source.settings
        batches = self._source.read(numbers, self._options.filler, wanted)
        if self._options.style:
            batches = map(partial(for_transformers, settings=settings), batches)
        if not settings.batch.batched:
            return map(_as_row, batches)
        if not self._options.style and settings.packed:
            return map(_with_cu_seqlens, batches)
        return batches


def _as_row(batch: Batch) -> Batch:
    """A batch of one as a row. It loses `_segments`, whose size differs from row to row and would not stack."""
    batch.pop("_segments", None)
    return {name: rows[0, ...] if isinstance(rows, np.ndarray) else rows for name, rows in batch.items()}


def _with_cu_seqlens(batch: Batch) -> Batch:
    edges = boundaries(batch["_segments"][:, 2])
    batch["_cu_seqlens"] = edges.astype("int32") if edges[-1] < 2**31 else edges  # attention kernels take int32
    return batch


def share_of(order: Ints, source: BatchSource, rank: int, world_size: int, even: bool) -> Ints:
    """One rank's batches. With `even`, the first ones are repeated to fill the last step."""
    if world_size == 1:
        return order
    if not source.has_one_shape:
        order = order[_in_steps(_shape_keys(source)[order], world_size)]
    count = len(order) + -len(order) % world_size if even else len(order)
    return order.take(np.arange(rank, count, world_size), mode="wrap")


def _shape_keys(source: BatchSource) -> Ints:
    """A key for each batch: even for the full ones of some widths, and the next odd number for a short one."""
    known: dict[tuple[int, ...], int] = {}
    part_keys = [2 * known.setdefault(tuple(part.widths.values()), len(known)) for part in source.parts]
    keys = np.repeat(part_keys, np.diff(source.firsts))
    for part, stop in zip(source.parts, source.firsts[1:]):
        if part.rows % part.batch_size:
            keys[stop - 1] += 1
    return keys


def _in_steps(keys: Ints, world_size: int) -> Ints:
    """Positions, in steps of `world_size` that have one key. A step comes where its first batch came.

    What is left of each key, which is less than a step, goes last.
    """
    by_key, counts = stable_order(keys), np.bincount(keys)
    is_left_over = index_in_run(counts) >= (counts - counts % world_size).repeat(counts)
    steps = by_key[~is_left_over].reshape(-1, world_size)
    return np.concatenate([steps[stable_order(steps[:, 0])].ravel(), by_key[is_left_over]])
