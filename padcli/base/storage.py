"""Notice storage on which each call is a round trip, such as NFS, and keep many calls in flight there.

Threads make a local disk several times slower, so nothing here starts one unless calls are seen to be slow.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
SLOW_SECONDS = 150e-6  # for one call; a local disk takes a tenth of that or less
MOST_THREADS = 64
_LEAST_ITEMS = 6  # fewer would gain less than it takes to find out
_PROBES = 5
_BYTES_IN_FLIGHT = 2**24
_this_thread = threading.local()


def is_slow(items: Sequence[T], path_of: Callable[[T], str] = str, opens: bool = True) -> bool:
    """Whether there are many items, and most of a sample of their files are slow to open, or else to stat.

    The caller says which it will do, since a network file system may answer a stat from its cache.
    """
    return _probe(items, path_of, opens)[0]


def threads_to_decode(items: Sequence[T], path_of: Callable[[T], str]) -> int:
    """How many of these items' files to decode at once: one, unless they are small and on slow storage."""
    slow, largest = _probe(items, path_of, opens=True)
    return min(threads_for(2 * largest), most_threads()) if slow else 1


def _probe(items: Sequence[T], path_of: Callable[[T], str], opens: bool) -> tuple[bool, int]:
    """Whether the items are slow, and the size of the largest file in the sample."""
    if len(items) < _LEAST_ITEMS:
        return False, 0
    verdicts, largest = [], 0
    for probe in range(_PROBES):
        path = path_of(items[(2 * probe + 1) * len(items) // (2 * _PROBES)])
        start = time.perf_counter()
        with suppress(OSError, ValueError):
            largest = max(largest, _size_once_open(path) if opens else os.stat(path).st_size)
        verdicts.append(time.perf_counter() - start > SLOW_SECONDS)
        if verdicts.count(verdicts[-1]) > _PROBES // 2:
            break
    return verdicts[-1], largest


def _size_once_open(path: str) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)


def most_threads() -> int:
    """How many calls to keep in flight. Each may hold two descriptors, and the rest of the process needs some too."""
    return max(min(os.sysconf("SC_OPEN_MAX") // 8, MOST_THREADS), 1)


def threads_for(nbytes: int) -> int:
    """How many calls may be in flight if each holds this many bytes."""
    return max(_BYTES_IN_FLIGHT // max(nbytes, 1), 1)


def overlapped(function: Callable[[T], R], items: Sequence[T], slow: bool, threads: int = MOST_THREADS) -> list[R]:
    """`list(map(function, items))`, on up to so many threads if the storage is `slow`.

    The error that it raises is the first item's to fail, as with no threads. No thread outlives the call, since the
    caller may fork next.
    """
    threads = min(threads, len(items), most_threads()) if slow else 1
    if threads <= 1 or getattr(_this_thread, "is_overlapped", False):
        return list(map(function, items))
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    numbers: Iterator[int] = iter(range(len(items)))

    def work() -> None:
        _this_thread.is_overlapped = True
        while not errors and (number := next(numbers, None)) is not None:
            try:
                results[number] = function(items[number])
            except BaseException as error:
                errors[number] = error

    started = []
    try:
        with suppress(RuntimeError):  # the system allows no more threads
            for _ in range(threads - 1):
                (thread := threading.Thread(target=work, daemon=True)).start()
                started.append(thread)
        work()
    except BaseException as stop:
        errors[-1] = stop
    finally:
        _this_thread.is_overlapped = False
        for thread in started:
            thread.join()
    if errors:
        signals = [error for error in errors.values() if not isinstance(error, Exception)]
        raise signals[0] if signals else errors[min(errors)]
    return results


def for_each_file(
    function: Callable[[T], R], items: Sequence[T], path_of: Callable[[T], str] = str, opens: bool = False
) -> list[R]:
    """`list(map(function, items))` for a function that stats each item's file, or that `opens` it."""
    return overlapped(function, items, is_slow(items, path_of, opens))
