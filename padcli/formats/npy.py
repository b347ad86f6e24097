"""The .npy format. NumPy parses each distinct header once, and the data is read in place."""

import io
import math
import os
import threading
import warnings
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import IO, NamedTuple

from numpy.lib import format as npy_format

from padcli.base.arrays import Array, DType, Shape
from padcli.base.stamps import stamp_of
from padcli.base.storage import is_slow, overlapped
from padcli.errors import UnsupportedError
from padcli.formats.base import BoxReader, Content, OpenFiles, SourceArray, Span, content_of, reader_of
from padcli.formats.listing import BrokenArray, Listing, SourceFile
from padcli.formats.raw import has_header, raw_advice
from padcli.formats.scratch import Scratch, ScratchFile, SmallCopies
from padcli.formats.sequences import Elements
from padcli.formats.views import unfolded
from padcli.workers import IMPORTED_BY_TASKS, Workers, in_batches

IMPORTED_BY_TASKS.update(["padcli.formats.objects"])

_MANY_FILES = 512  # from which small ones are copied together
_FILES_AT_ONCE = 512
_PARSING = threading.Lock()  # as `catch_warnings` changes what all threads share
os.register_at_fork(before=_PARSING.acquire, after_in_parent=_PARSING.release, after_in_child=_PARSING.release)
MOST_HEADER_BYTES = 2**16
_USUAL_HEADER_BYTES = 128


class Header(NamedTuple):
    """What the header of a .npy file says."""

    content: Content
    dtype: DType
    shape: Shape
    fortran: bool
    size: int  # of the header itself
    least_bytes: int  # that a whole file has


def header_size(start: bytes) -> int:
    """How long the header is, from its first 12 bytes."""
    if not start:
        raise ValueError("the file is empty")
    if len(start) < 12 or not start.startswith(b"\x93NUMPY"):
        raise ValueError("it is truncated" if b"\x93NUMPY".startswith(start[:6]) else "it is not a .npy file")
    if start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise ValueError(f"its .npy version, {start[6]}.{start[7]}, is unknown")
    width = 2 if start[6] == 1 else 4
    size = 8 + width + int.from_bytes(start[8 : 8 + width], "little")
    if size > MOST_HEADER_BYTES:
        raise ValueError(f"its header claims {size:,} bytes")
    return size


@lru_cache(maxsize=2**14)
def parse_header(header: bytes) -> Header:
    """What a header says. Raises if it is damaged, or describes an array that padcli cannot read."""
    if len(header) != header_size(header):
        raise ValueError("it is truncated within its header")
    text = header[10 if header[6] == 1 else 12 :]
    if header[6] == 3:  # it differs from version 2 only in that the names of members are UTF-8
        text = text.decode().encode("ascii", "backslashreplace")
    shape, fortran, dtype = _parsed_by_numpy(text)
    if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) >= 2**62:
        raise ValueError(f"its header claims the shape {shape}")
    if dtype.hasobject and dtype.names:
        raise UnsupportedError(
            "it holds records with Python objects in them. Save each member as an array of its own, or leave it out "
            "with exclude."
        )
    data = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    return Header(content_of(dtype), dtype, shape, fortran and len(shape) > 1, len(header), len(header) + data)


def _parsed_by_numpy(text: bytes) -> tuple[Shape, bool, DType]:
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            shape, fortran, dtype = npy_format.read_array_header_2_0(stream, MOST_HEADER_BYTES)
    except Exception:
        raise ValueError("its header is damaged") from None
    return tuple(map(int, shape)), fortran, dtype


def check_size(header: Header, size: int) -> None:
    """Raise unless a file of this size holds just the array."""
    if size < header.least_bytes:
        raise ValueError(f"it is truncated: its header claims {header.least_bytes:,} bytes, and it holds {size:,}")
    if size > header.least_bytes and not header.dtype.hasobject:
        raise ValueError(
            f"it holds {size - header.least_bytes:,} bytes beyond its array, as when np.save is called twice "
            "on one open file"
        )


def unpickled(file: IO[bytes], size: int, shape: Shape) -> Array:
    """The array that follows the header of a file of objects."""
    from padcli.formats.objects import load_array

    array = load_array(file, size)
    if array.shape != shape:
        raise ValueError("its pickle does not match its header")
    return array


class PickledNpy(SourceArray):
    """A .npy file of Python objects."""

    header_size: int = 0

    def open(self, files: OpenFiles) -> BoxReader:
        with open(self.file, "rb") as file:
            file.seek(self.header_size)
            return reader_of(unpickled(file, os.fstat(file.fileno()).st_size, self.shape))

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        from padcli.formats.objects import unpack_pickled

        return unpack_pickled(self, scratch)


class _Headers(NamedTuple):
    """What a task found, with an entry for each file. It is far less to send than the arrays."""

    headers: list[Header | Exception]
    stamps: list[int]  # its size and time
    copies: list[int]  # where its data starts among the small copies; -1 if it is not there
    copy_file: str


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    paths, listing = [file.file for file in files], Listing()
    read_headers = partial(_read_headers, scratch if len(files) > _MANY_FILES else Scratch(), is_slow(paths))
    for read in workers.map(read_headers, paths):
        batch = files[len(listing.arrays) : len(listing.arrays) + len(read.headers)]
        listing.stamps += read.stamps
        listing.arrays += map(partial(_array, read.copy_file), batch, read.headers, read.copies)
    if any(array.content == "other" for array in listing.arrays):
        listing.arrays = [member for array in listing.arrays for member in unfolded(array)]
    return listing


def _array(copy: str, file: SourceFile, header: Header | Exception, place: int) -> SourceArray:
    if isinstance(header, Exception):
        # A file of a few bytes is rather the stump of one with a header.
        if isinstance(header, ValueError) and stamp_of(file.file)[0] > 6 and not has_header(file.file):
            header = UnsupportedError(f"it is not a .npy file, as it has no header. {raw_advice(file.path)}")
        return BrokenArray.at(file, header)
    content, dtype, shape, fortran, size, _ = header
    if dtype.hasobject:
        return PickledNpy(file.path, 0, file.file, file.source, content, dtype, shape, header_size=size)
    data_file, offset = (file.file, size) if place < 0 else (copy, place)
    return SourceArray(file.path, 0, file.file, file.source, content, dtype, shape, fortran, data_file, offset)


def _read_headers(scratch: Scratch, slow: bool, files: Sequence[str]) -> list[_Headers]:
    """On a worker: read each file's header, and copy the data of the small ones together."""
    copies = scratch.small_copies(slow)
    read = _Headers([], [], [], copies.file or "")
    read_one = partial(_read_start, copies, {})
    for batch in in_batches(files, _FILES_AT_ONCE):
        for header, size, time, data in overlapped(read_one, batch, slow):
            read.headers.append(header)
            read.stamps.extend((size, time))
            read.copies.append(-1 if data is None else copies.add(data))
    return [read if copies.save() else read._replace(copies=[-1] * len(files))]


def _read_start(
    copies: SmallCopies, known: dict[bytes, Header], file: str
) -> tuple[Header | Exception, int, int, bytes | None]:
    """A file's header, its size and its time, and its data if that is to be copied."""
    size = time = -1
    try:
        descriptor = os.open(file, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            size, time = status.st_size, status.st_mtime_ns
            small = copies.wants(size)
            start = os.read(descriptor, size if small else _USUAL_HEADER_BYTES)
            if (header := known.get(start[:_USUAL_HEADER_BYTES])) is None:
                header = parse_header(os.pread(descriptor, header_size(start), 0))
                if header.size <= _USUAL_HEADER_BYTES <= len(start):
                    known[start[:_USUAL_HEADER_BYTES]] = header
        finally:
            os.close(descriptor)
        if size != header.least_bytes:
            check_size(header, size)
        elif small and size == len(start) and header.content == "numbers":
            return header, size, time, start[header.size :]
        return header, size, time, None
    except (OSError, ValueError, UnsupportedError) as error:
        return error, *(stamp_of(file) if size < 0 else (size, time)), None
