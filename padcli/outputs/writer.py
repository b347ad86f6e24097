"""Write a stretch of a file at the speed of the disk.

On a large output the page cache costs more than painting does, and ordinary writes to one file take turns. So whole
pages go from aligned buffers straight to the disk (direct I/O), from threads, while the next buffer is filled. Only
the two pages that a stretch may share with its neighbours go through the cache, so no page is written both ways.

On that route long runs of zeros are not written at all, but only have their room reserved. Small outputs and tmpfs get
ordinary writes of every byte: reserving costs tmpfs as much as writing, and a mere hole there would crash whoever reads
it through a memory map once the tmpfs is full.
"""

import errno
import fcntl
import mmap
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
import xxhash

from padcli.base.arrays import Array
from padcli.base.disk import in_background, reserve, write_at

CACHED_BYTES = 2**26  # an output up to this size stays in the cache, for whoever reads it next
_PAGE = mmap.PAGESIZE
_HUGE_PAGE = 2**21
_THREADS = 4
_LEAST_ZERO_PAGES = max(1, 2**16 // _PAGE)  # in a run that is skipped: a shorter one costs less than a further write
_ZERO_RUN = re.compile(b"\1{%d,}" % _LEAST_ZERO_PAGES)  # in a flag for each page


class Segment(NamedTuple):
    """The next bytes of a stretch: about a tile of them."""

    size: int
    fill: Callable[[Array], object]  # sets every byte of a buffer of that size


def bypasses_cache(folder: str, nbytes: int) -> bool:
    """Whether an output of this size, in this folder, should be written with direct I/O."""
    if nbytes <= CACHED_BYTES:
        return False
    path = f"{folder}/.probe"
    with open(path, "wb") as probe:
        os.remove(path)
        try:
            fcntl.fcntl(probe, fcntl.F_GET_SEALS)  # only tmpfs has seals, and there the cache is the disk
        except (AttributeError, OSError):
            return True
    return False


def set_size(path: str, size: int, direct: bool) -> None:
    """Extend a new file with zeros."""
    if direct:  # direct writes run side by side only if they need no new blocks
        reserve(path, size, may_write=False)
    else:
        os.truncate(path, size)


def write_stretch(path: str, start: int, segments: Sequence[Segment], direct: bool) -> str:
    """Write the segments end to end from offset `start`, and return their XXH3 checksum.

    Without `direct` the file is synced here. With it, the file must have had `set_size` and hold only zeros or these
    same bytes there, and the caller syncs it once for all its stretches.
    """
    hasher = xxhash.xxh3_64()
    threads = _THREADS if direct else 0
    idle = _buffers(threads + 1, max(segment.size for segment in segments))
    with _opened(path, direct) as file, in_background(threads) as submit:
        write = file.write_sparsely if direct else file.write_cached

        def write_and_release(data: Array, offset: int, buffer: Array) -> None:
            try:
                write(data, offset)
            finally:
                idle.put(buffer)

        offset, leftover = start, np.empty(0, np.uint8)  # a last, partial page waits for the next segment
        for size, fill in segments:
            buffer = idle.get()
            data = buffer[offset % _PAGE :][: len(leftover) + size]
            data[: len(leftover)] = leftover
            fill(data[len(leftover) :])
            hasher.update(data[len(leftover) :].data)
            ready = max(0, len(data) - (offset + len(data)) % _PAGE)
            leftover = data[ready:].copy()
            submit(partial(write_and_release, data[:ready], offset, buffer))
            offset += ready
        submit(partial(file.write_cached, leftover, offset))
    return hasher.hexdigest()


def _buffers(count: int, segment_size: int) -> SimpleQueue[Array]:
    """Buffers that start on a page, each with room for a segment after a partial page."""
    size = (segment_size // _PAGE + 2) * _PAGE
    memory = _in_huge_pages(count * size) if count > 1 else np.empty(size + _PAGE, np.uint8)
    memory = memory[-memory.ctypes.data % _PAGE :]
    buffers: SimpleQueue[Array] = SimpleQueue()
    for buffer in memory[: count * size].reshape(count, size):
        buffers.put(buffer)
    return buffers


def _in_huge_pages(size: int) -> Array:
    """New memory in huge pages, from which direct writes are up to twice as quick."""
    mapping = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # the system has none
        mapping.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(mapping, np.uint8)
    return memory[-memory.ctypes.data % _HUGE_PAGE :]


class _File:
    """A file that is open for ordinary writes, and for direct ones unless `uncached` is None."""

    def __init__(self, cached: int, uncached: int | None) -> None:
        self.cached, self.uncached = cached, uncached

    def write_sparsely(self, data: Array, offset: int) -> None:
        """Write all but the long runs of zeros. The data ends on a page, both in memory and in the file."""
        head = -offset % _PAGE
        self.write_cached(data[:head], offset)
        pages, offset = data[head:], offset + head
        done = 0
        for first, stop in _zero_runs(pages):
            self._write_pages(pages[done:first], offset + done)
            done = stop
        self._write_pages(pages[done:], offset + done)

    def write_cached(self, data: Array, offset: int) -> None:
        write_at(self.cached, data, offset)

    def _write_pages(self, pages: Array, offset: int) -> None:
        if (descriptor := self.uncached) is not None:
            try:
                return write_at(descriptor, pages, offset)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self.uncached = None  # some file systems refuse only now, or want a coarser alignment
        self.write_cached(pages, offset)


@contextmanager
def _opened(path: str, direct: bool) -> Iterator[_File]:
    with ExitStack() as stack:
        file = _File(os.open(path, os.O_WRONLY), None)
        stack.callback(os.close, file.cached)
        if direct:
            with suppress(AttributeError, OSError):  # the system or the file system has no direct I/O
                file.uncached = os.open(path, os.O_WRONLY | os.O_DIRECT)
                stack.callback(os.close, file.uncached)
        yield file
        if file.uncached is None:
            os.fsync(file.cached)  # now, so that the disk works while other tasks paint


def _zero_runs(pages: Array) -> list[tuple[int, int]]:
    """The start and the end, in bytes, of each long run of pages that hold only zeros."""
    words = pages.view(np.uint64).reshape(-1, _PAGE // 8)
    if words[::_LEAST_ZERO_PAGES].max(axis=1).all():  # a long run would hold one of these pages
        return []
    is_zero = words.max(axis=1) == 0
    return [(run.start() * _PAGE, run.end() * _PAGE) for run in _ZERO_RUN.finditer(is_zero.tobytes())]
