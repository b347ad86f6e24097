"""File operations. A full disk is always an error, and never a short file or a crash."""

import errno
import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from padcli.base.arrays import Array, DType, Shape

UNFINISHED = ".padcli-unfinished-"  # how the name of a file starts until it is whole
RECORDS = ".padcli"  # padcli's own records and scratch files; there from the start of a run
MANIFEST = "manifest.json"
IDS = "_ids.json"


def open_in_place(path: str) -> IO[bytes]:
    """Open for writing, and never truncate: a task that runs twice writes the same bytes, perhaps as they are read."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb")


def read_at(descriptor: int, destination: memoryview, offset: int) -> bool:
    """Fill `destination` from this offset. Returns whether the file had enough bytes."""
    while (count := os.preadv(descriptor, (destination,), offset)) < len(destination):
        if not count:
            return False
        destination, offset = destination[count:], offset + count
    return True


def write_at(descriptor: int, data: Any, offset: int) -> None:
    """Write all of a buffer of bytes at this offset."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def reserve(path: str, size: int, may_write: bool) -> None:
    """Extend a file with zeros to this size, and set its blocks aside if its file system can.

    Call it once, before anyone else writes to the file. Where the file system cannot reserve blocks, glibc writes a
    zero to each of them instead, which would race with any other writer. Without `may_write` that is not worth its
    time: the file is extended first, so glibc would have to read it, and gives up as it is open only for writing.
    """
    with open_in_place(path) as file:
        if not may_write:
            file.truncate(size)
        try:
            if size and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
        file.truncate(size)


def writable_map(file: str, dtype: DType, shape: Shape, offset: int = 0) -> Array:
    """An array mapped onto a file. `reserve` the file first, as a mapped write to a full disk kills the process."""
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.memmap(file, dtype, "r+", offset, shape).view(np.ndarray)


def free_bytes(folder: str) -> float:
    """The room on the folder's disk, without the blocks reserved for root. It is infinite if the disk has no size."""
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize if status.f_blocks else math.inf


def sync(path: str) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL or not os.path.isdir(path):  # some network file systems sync no folders
            raise
    finally:
        os.close(descriptor)


def write_file(path: str, *pieces: bytes | memoryview) -> None:
    """Write a whole file, and put it on the disk."""
    with open(path, "wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: str, data: bytes) -> None:
    """Replace a file all at once, so that a reader sees the old one or the new."""
    folder, name = os.path.split(path)
    beside = os.path.join(folder, f".{name}.new")
    try:
        write_file(beside, data)
        os.replace(beside, path)
    except BaseException:
        with suppress(OSError):
            os.remove(beside)
        raise
    sync(folder or ".")


class UnnamedFile:
    """A new file for a folder, which need not exist yet. It gets its name once it is whole, and else leaves no trace.

    Where the system cannot make a file with no name, as on NFS, it has a hidden one, and a killed run leaves that.
    """

    def __init__(self, folder: str) -> None:
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        self._hidden, self._synced = f"{folder}/{UNFINISHED}{os.urandom(8).hex()}", 0
        try:
            descriptor = os.open(folder, os.O_RDWR | getattr(os, "O_TMPFILE", os.O_DIRECTORY), 0o666)
            self._link = f"/proc/self/fd/{descriptor}"
        except OSError:
            descriptor, self._link = os.open(self._hidden, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), ""
        self.file = os.fdopen(descriptor, "w+b")

    def start_syncing(self) -> None:
        """Have the disk take what was written since the last call, and do not wait for that."""
        start, self._synced = self._synced, self.file.tell()
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.file.fileno(), start, self._synced - start, os.POSIX_FADV_DONTNEED)

    def publish(self, path: str, is_durable: bool) -> None:
        """Put it at this path all at once, in place of any other file."""
        self.file.flush()
        if is_durable:
            os.fsync(self.file.fileno())
        if self._link:
            os.link(self._link, self._hidden, src_dir_fd=self.file.fileno())  # a descriptor makes it follow the link
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.rename(self._hidden, path)
        if is_durable:
            sync(os.path.dirname(path))

    def close(self) -> None:
        with suppress(OSError):
            self.file.close()
        with suppress(FileNotFoundError):
            os.remove(self._hidden)

    def __enter__(self) -> "UnnamedFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def in_background(threads: int) -> Iterator[Callable[[Callable[[], None]], None]]:
    """A function that hands a job to one of so many threads, which wait for the disk. With none it runs the job.

    The block ends when every job has, and then raises the first of their errors.
    """
    if not threads:
        yield operator.call
        return
    try:
        from concurrent.futures import Future, ThreadPoolExecutor

        pool = ThreadPoolExecutor(threads)
        futures: list[Future[Any]] = [pool.submit(int)]
    except RuntimeError:  # an executor takes no work once the program's main thread has ended
        yield operator.call
        return
    with pool:
        yield lambda job: futures.append(pool.submit(job))
    for future in futures:
        future.result()
