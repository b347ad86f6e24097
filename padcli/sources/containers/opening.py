"""Read any stored array, whatever holds it."""

import io
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from padcli.arrays import Array, Shape
from padcli.errors import reading
from padcli.sources.containers import zips
from padcli.sources.stored import Decodable, Stored

BLOCK_BYTES = 2**22
_MOST_VLEN_ROWS = 256


class _InMemory:
    def __init__(self, array: Array) -> None:
        self.array = array
        self.chunks: Shape = (1,) * array.ndim

    def read(self, box: tuple[slice, ...]) -> Array:
        return self.array[box] if box else self.array


class _Joined(io.RawIOBase):
    """Pieces as one file, so that they need not all be held at once."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self.pieces, self.rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self.rest = self.rest or memoryview(next(self.pieces, b""))
        count = min(len(target), len(self.rest))
        target[:count], self.rest = self.rest[:count], self.rest[count:]
        return count


def zip_member(stored: Stored) -> tuple[zips.Member, int]:
    """An .npz member, and the size of its .npy header."""
    return zips.Member(*stored.detail[:-1]), stored.detail[-1]


def chunks_of(stored: Stored) -> Shape:
    """The box that is decoded at once, known without opening the array."""
    if stored.form.storage == "zarr":
        return tuple(stored.detail.chunking.chunks)
    if stored.form.storage == "hdf5":
        return tuple(stored.detail)
    return stored.shape


class Opener:
    """Keeps the last file open, as the next array is likely in it too."""

    def __init__(self) -> None:
        self._name = ""
        self._file: Any = None

    def __enter__(self) -> "Opener":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._name, self._file = "", None

    __del__ = close

    def _file_of(self, stored: Stored) -> Any:
        if stored.file != self._name:
            self.close()
            if stored.form.storage == "hdf5":
                from padcli.sources.containers.hdf5 import open_file

                self._file = open_file(stored.file)
            else:
                self._file = open(stored.file, "rb", buffering=0)  # noqa: SIM115 - see close
            self._name = stored.file
        return self._file

    def member_bytes(self, stored: Stored) -> memoryview:
        """The data of an .npz member, in its stored order."""
        member, header = zip_member(stored)
        return memoryview(zips.read_member(self._file_of(stored).fileno(), member))[header:]

    def open(self, stored: Stored) -> Decodable:
        storage, content, dtype, fortran, _ = stored.form
        if storage == "hdf5":
            from padcli.sources.containers.hdf5 import Hdf5Array

            return Hdf5Array(self._file_of(stored), stored)
        if storage == "zarr":
            from padcli.sources.containers.zarrs import ZarrArray

            return ZarrArray(stored)
        if content == "objects":
            return _InMemory(self._unpickled(stored))
        data: Any = b""
        if storage == "zip":
            data = self.member_bytes(stored)
        elif stored.nbytes:
            data = np.memmap(stored.raw_file, np.uint8, "r", stored.offset, (stored.nbytes,))
        return _InMemory(np.ndarray(stored.shape, dtype, data, order="F" if fortran else "C"))

    def _unpickled(self, stored: Stored) -> Array:
        from padcli.sources.containers.pickles import load_array

        if stored.form.storage == "zip":
            with io.BufferedReader(_Joined(pieces := member_stream(stored))) as file:
                array = load_array(file, zip_member(stored)[0].size)
            for _ in pieces:
                pass  # its checksum is checked at its end
        else:
            with open(stored.file, "rb") as file:
                file.seek(stored.offset)
                array = load_array(file, os.fstat(file.fileno()).st_size)
        if array.shape != stored.shape:
            raise ValueError("its pickle does not match its header")
        return array


def read_whole(stored: Stored) -> Array:
    with reading(stored.where), Opener() as opener:
        return opener.open(stored).read(tuple(slice(0, size) for size in stored.shape))


def row_blocks(stored: Stored) -> Iterator[Array]:
    """The array in order, some whole rows at a time."""
    rows, *inner = stored.shape
    row_bytes = math.prod(inner) * stored.form.dtype.itemsize
    ragged = stored.form.content != "numbers"
    with reading(stored.where), Opener() as opener:
        if stored.form.storage == "zip" and not ragged and not stored.form.fortran and row_bytes:
            yield from _streamed_rows(stored, row_bytes)
            return
        array = opener.open(stored)
        vlen = stored.form.content == "vlen"
        step = 1 if vlen else array.chunks[0]
        if not ragged:
            step *= max(BLOCK_BYTES // (step * row_bytes or 1), 1)
        at = 0
        while at < rows:
            block = array.read((slice(at, min(at + step, rows)), *(slice(0, size) for size in inner)))
            yield block
            at += step
            if vlen:  # the size of its rows shows only once they are read
                held = sum(map(len, block)) * stored.form.dtype.itemsize
                step = max(min(2 * step, step * BLOCK_BYTES // (held or 1), _MOST_VLEN_ROWS), 1)


def member_stream(stored: Stored) -> Iterator[bytes]:
    """The data of an .npz member in pieces, however large it is."""
    member, header = zip_member(stored)
    with reading(stored.where), open(stored.file, "rb", buffering=0) as file:
        for piece in zips.stream(file.fileno(), member):
            yield piece[header:]
            header = max(header - len(piece), 0)


def _streamed_rows(stored: Stored, row_bytes: int) -> Iterator[Array]:
    held = b""
    for piece in member_stream(stored):
        held += piece
        if whole := len(held) - len(held) % row_bytes:
            yield np.frombuffer(held[:whole], stored.form.dtype).reshape(-1, *stored.shape[1:])
            held = held[whole:]
