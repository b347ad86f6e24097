"""Fetch spans of bytes from source arrays, by reading, by mapping or by decoding, within a budget of memory."""

import mmap
import os
import resource
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar
from weakref import ref

import numpy as np

from padcli.base.arrays import (
    Array,
    Ints,
    as_bytes,
    boundaries,
    histogram,
    run_bounds,
)
from padcli.base.disk import read_at
from padcli.base.stamps import Stamp, changed_source, stamp_of
from padcli.base.storage import MOST_THREADS, is_slow, overlapped, threads_for
from padcli.errors import naming_errors, unreadable
from padcli.formats.base import BoxReader, OpenFiles, SourceArray, whole_box
from padcli.workers import in_batches

MOST_SPAN = 2**23  # read or decoded at once
_GAP = 2**14  # reading this much for nothing costs less than another call
_LEAST_SLAB = 2**19
_LEAST_SLOW_SLAB = 2**15  # small, so that there is one for each of many threads
_KEPT_BYTES = 2**22  # of decoded slabs, besides the newest
_SLAB_OVERHEAD = 512

T = TypeVar("T")
Fetched = tuple[Array | slice, Array, Ints]  # which of the spans, a buffer, and where they start in it
Run = tuple[SourceArray, int, memoryview]  # an array, the byte of it to start at, and the memory to fill


class Holders(NamedTuple):
    """The arrays that hold a field's sequences. One stands for all that lie in the same file."""

    arrays: Sequence[SourceArray]
    are_crowded: bool  # few files hold many sequences each
    are_slow: bool  # they are many files on slow storage


def most_maps() -> int:
    """How many files to map for one read. Each map holds a descriptor, and the rest of the process needs some too."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 256 if limit == resource.RLIM_INFINITY else max(min(limit // 4, 256), 1)


def slab_bytes(array: SourceArray, least_slab: int = _LEAST_SLAB) -> int:
    """How much of an array is decoded at once: whole rows, and whole chunks."""
    if array.nbytes <= least_slab:
        return array.nbytes
    least = array.chunks[0] * (array.nbytes // array.shape[0])
    return min(least * max(least_slab // least, 1), array.nbytes)


Ledger = dict[tuple["ref[Kept[Any]]", Hashable], int]  # the cost of each thing that is kept, oldest first


class Kept(Generic[T]):
    """One reader's things, on a budget that all who have the same ledger share. They go with their reader.

    Over the budget, the oldest are dropped, whoever has them. That closes nothing that a thread still uses, and
    takes no lock that a fork could inherit.
    """

    def __init__(self, ledger: Ledger, budget: int) -> None:
        self._ledger, self._budget = ledger, budget
        self._things: dict[Hashable, T] = {}

    def get(self, key: Hashable) -> T | None:
        return self._things.get(key)

    def keep(self, key: Hashable, thing: T, cost: int) -> None:
        """Keep it as the newest, even if it takes more than the whole budget."""
        newest = ref(self), key
        self._things[key] = thing
        self._ledger.pop(newest, None)
        older = self._ledger.copy()  # other threads may change the ledger
        self._ledger[newest] = cost
        excess = sum(older.values()) + cost - self._budget
        for (owner, old_key), old_cost in older.items():
            if excess <= 0:
                break
            excess -= old_cost
            self._ledger.pop((owner, old_key), None)
            if (kept := owner()) is not None:
                kept._things.pop(old_key, None)


class FileMaps(Kept[tuple[mmap.mmap, Array]]):
    """Read-only maps of the files that the process opened last. A map holds its file, even one that is replaced."""

    _all: ClassVar[Ledger] = {}

    def __init__(self) -> None:
        self.most = most_maps()
        super().__init__(self._all, 2 * self.most)  # so that two sources of many shards can take turns

    def __reduce__(self) -> tuple[Any, ...]:
        return FileMaps, ()

    def of(self, array: SourceArray) -> tuple[mmap.mmap, Array]:
        """The map of the file that holds an array, and the same as an array of bytes."""
        if (mapped := self.get(array.data_file)) is None:
            with naming_errors(array.where), open(array.data_file, "rb", buffering=0) as file:
                memory = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            mapped = memory, np.frombuffer(memory, np.uint8)
            self.keep(array.data_file, mapped, 1)
        return mapped


class Fetcher:
    """A worker's buffer, maps and decoded slabs. All fields share one, so that its memory is bounded."""

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)
        self._maps = FileMaps()
        self._slabs: OrderedDict[tuple[SourceArray, int], Array] = OrderedDict()
        self.slab_bytes_kept = 0
        self._files = OpenFiles()
        self._opened: tuple[SourceArray, BoxReader] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetcher, ()

    def watch(self, arrays: Sequence[SourceArray]) -> None:
        """Be told of arrays before any of them is read."""

    def spans(self, holders: Holders, holder: Ints, first: Ints, stop: Ints) -> Iterator[Fetched]:
        """Fetch the bytes from `first` to `stop` of each of `holders.arrays[holder]`, some spans at a time.

        Those arrays are all read in place, or none is.
        """
        sizes = stop - first
        are_many_small = holders.are_crowded and sizes.sum() < _GAP * len(sizes)
        if holders.arrays[holder[0]].data_file and (are_many_small or sizes.max() > MOST_SPAN):
            return self._mapped(holders.arrays, holder, first, stop)
        return self._coalesced(holders, holder, first, stop)

    def _coalesced(self, holders: Holders, holder: Ints, first: Ints, stop: Ints) -> Iterator[Fetched]:
        """Read the spans into the buffer, those that lie close together in one call."""
        order = np.lexsort((first, holder))
        holder, first, stop = holder[order], first[order], stop[order]
        apart = (holder[1:] != holder[:-1]) | (first[1:] > stop[:-1] + _GAP) | (np.diff(first // MOST_SPAN) != 0)
        edges = np.concatenate(([0], apart.nonzero()[0] + 1, [len(first)]))
        starts = first[edges[:-1]]
        places = boundaries(np.maximum.reduceat(stop, edges[:-1]) - starts)
        offsets = first + (places[:-1] - starts).repeat(np.diff(edges))
        for begin, end in pairwise(run_bounds(places[:-1] // MOST_SPAN).tolist()):
            runs = holder[edges[begin:end]], starts[begin:end], places[begin : end + 1] - places[begin]
            buffer = self._runs(holders, *(column.tolist() for column in runs))
            spans = slice(edges[begin], edges[end])
            yield order[spans], buffer, offsets[spans] - places[begin]

    def _runs(self, holders: Holders, holder: list[int], starts: list[int], places: list[int]) -> Array:
        """Fill the buffer with runs of bytes. Run i begins at `starts[i]` in its holder, and goes to `places[i]`."""
        if len(self._buffer) < places[-1]:
            self._buffer = np.empty(2 * places[-1], np.uint8)
        arrays, memory = list(map(holders.arrays.__getitem__, holder)), self._buffer.data
        runs = list(zip(arrays, starts, [memory[begin:end] for begin, end in pairwise(places)]))
        if not arrays[0].data_file:
            self.decode_runs(runs, holders.are_slow)
        elif holders.are_slow:
            overlapped(_read_runs, in_batches(runs, -(-len(runs) // MOST_THREADS)), slow=True)
        else:
            _read_runs(runs)
        return self._buffer

    def decode_runs(self, runs: Sequence[Run], slow: bool) -> None:
        """Decode runs of arrays. On `slow` storage, threads take the slabs that have files of their own."""
        apart = [run for run in runs if slow and _has_a_file_a_slab(run[0])]
        for array, start, destination in runs:
            if not (apart and _has_a_file_a_slab(array)):
                self.decode(array, start, np.frombuffer(destination, np.uint8))
        slabs = _by_slab(apart)

        def decode(slab: tuple[SourceArray, int, int]) -> None:
            data = Fetcher()._slab(*slab).data
            for start, destination in slabs[slab]:
                destination[:] = data[start : start + len(destination)]

        overlapped(decode, list(slabs), slow, threads_for(max((step for _, _, step in slabs), default=0)))

    def _mapped(self, holders: Sequence[SourceArray], holder: Ints, first: Ints, stop: Ints) -> Iterator[Fetched]:
        """Give the spans where they lie in maps, through one view across them all, so that one copy takes all."""
        if len(holders) == 1:
            if stop.max() > len(memory := self._maps.of(holders[0])[1]):
                raise _too_short(holders[0])
            yield slice(None), memory, first
            return
        used, _ = histogram(holder)
        for at in range(0, len(used), self._maps.most):
            group = used[at : at + self._maps.most]
            which = slice(None) if len(used) <= self._maps.most else np.isin(holder, group).nonzero()[0]
            maps = [self._maps.of(holders[number])[1] for number in group.tolist()]
            addresses, sizes = np.array([(view.ctypes.data, len(view)) for view in maps]).T
            map_of = holder[which] if len(group) == len(holders) else group.searchsorted(holder[which])
            if (beyond := stop[which] > sizes[map_of]).any():
                raise _too_short(holders[group[map_of[beyond.argmax()]]])
            lowest = int(addresses.argmin())
            addresses -= addresses[lowest]
            reach = np.lib.stride_tricks.as_strided(maps[lowest], (int((addresses + sizes).max()),), (1,))
            yield which, reach, first[which] + addresses[map_of]

    def decode(self, array: SourceArray, start: int, destination: Array) -> None:
        """Fill `destination` with an array's bytes, from `start` on."""
        if array.reads_any_rows and (row_bytes := array.nbytes // array.shape[0]) < _LEAST_SLAB:
            rows = slice(start // row_bytes, -(-(start + len(destination)) // row_bytes))
            destination[:] = self._rows(array, rows)[start % row_bytes :][: len(destination)]
            return
        step = slab_bytes(array)
        while len(destination):
            piece = self._slab(array, start // step, step)[start % step :][: len(destination)]
            if not len(piece):
                raise _too_short(array)
            destination[: len(piece)] = piece
            destination, start = destination[len(piece) :], start + len(piece)

    def _slab(self, array: SourceArray, number: int, step: int) -> Array:
        if (slab := self._slabs.get((array, number))) is not None:
            return slab
        rows = None
        if step < array.nbytes:
            count = step // (array.nbytes // array.shape[0])
            rows = slice(number * count, min((number + 1) * count, array.shape[0]))
        slab = self._rows(array, rows)
        while self.slab_bytes_kept > _KEPT_BYTES:
            self.slab_bytes_kept -= len(self._slabs.popitem(last=False)[1]) + _SLAB_OVERHEAD
        self._slabs[array, number] = slab
        self.slab_bytes_kept += len(slab) + _SLAB_OVERHEAD
        return slab

    def _rows(self, array: SourceArray, rows: slice | None) -> Array:
        """The bytes of these rows of an array, or of all."""
        with naming_errors(array.where):
            if self._opened is None or self._opened[0] is not array:
                self._opened = array, array.open(self._files)
            box = whole_box(array.shape)
            block = self._opened[1](box if rows is None else (rows, *box[1:]))
            return as_bytes(np.ascontiguousarray(block.T if array.fortran else block, array.dtype))


def _read_runs(runs: Sequence[Run]) -> None:
    """Read runs of arrays that lie in their files. Neighbours in one file share its descriptor."""
    file, descriptor = "", -1
    try:
        for array, start, destination in runs:
            if array.data_file is not file:
                if descriptor >= 0:
                    os.close(descriptor)
                file, descriptor = array.data_file, -1
                descriptor = os.open(file, os.O_RDONLY)
            if not read_at(descriptor, destination, start):
                raise _too_short(array)
    except FileNotFoundError:
        raise changed_source(file) from None
    except OSError as error:
        raise unreadable(file, error) from None
    finally:
        if descriptor >= 0:
            os.close(descriptor)


def _has_a_file_a_slab(array: SourceArray) -> bool:
    """Whether the array is small or in many chunk files, and may be decoded by several threads at once."""
    return not array.needs_a_process and (array.has_slow_chunks or array.nbytes <= _LEAST_SLAB)


def _by_slab(runs: Sequence[Run]) -> dict[tuple[SourceArray, int, int], list[tuple[int, memoryview]]]:
    """The parts of the runs, each with its start in its slab, by the slab's array, number and size."""
    slabs: dict[tuple[SourceArray, int, int], list[tuple[int, memoryview]]] = {}
    for array, start, destination in runs:
        step = slab_bytes(array, _LEAST_SLOW_SLAB) if array.has_slow_chunks else array.nbytes
        while destination:
            number, within = divmod(start, step)
            slabs.setdefault((array, number, step), []).append((within, destination[: step - within]))
            start, destination = start + step - within, destination[step - within :]
    return slabs


class CheckingFetcher(Fetcher):
    """A fetcher for a whole training run, on arrays that are read in place. Threads and forks may share it.

    No manifest is held back until the sources prove unchanged, so every read checks its files' sizes and times.
    """

    def __init__(self, stamps: dict[str, Stamp] | None = None) -> None:
        super().__init__()
        self._stamps = stamps or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CheckingFetcher, (self._stamps,)

    def watch(self, arrays: Sequence[SourceArray]) -> None:
        files = list(set(map(file_read_for, arrays)).difference(self._stamps))
        self._stamps.update(zip(files, overlapped(stamp_of, files, is_slow(files, opens=False))))

    def spans(self, holders: Holders, holder: Ints, first: Ints, stop: Ints) -> Iterator[Fetched]:
        arrays = holders.arrays
        used = arrays if len(arrays) == 1 else [arrays[number] for number in set(holder.tolist())]
        if holders.are_crowded:
            self._check(used, holders.are_slow)  # reading a map past its file's end would kill the process
            yield from self._mapped(arrays, holder, first, stop)
        else:
            yield from Fetcher().spans(holders, holder, first, stop)  # with a buffer of this thread's own
        self._check(used, holders.are_slow)

    def _check(self, arrays: Iterable[SourceArray], slow: bool) -> None:
        files = list(set(map(file_read_for, arrays)))
        for file, stamp in zip(files, overlapped(stamp_of, files, slow)):
            if stamp != self._stamps[file]:
                raise changed_source(file)


def file_read_for(array: SourceArray) -> str:
    return array.data_file or array.file


def _too_short(array: SourceArray) -> Exception:
    return unreadable(array.where, "it is shorter than it claims, so it is truncated or changed while padcli ran")
