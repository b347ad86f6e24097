"""Files for data that must be decoded or rearranged once before it can be read in place."""

import os
from contextlib import suppress
from typing import IO, Self

from padcli.base.disk import open_in_place

_SMALL_BYTES = 2**13
_SMALL_ON_SLOW_STORAGE = 2**16
_MOST_COPIED = 2**26  # by one task


class Scratch:
    """A folder for such files. Without one, what is written is thrown away: a plan needs only the shapes."""

    def __init__(self, folder: str | None = None, copies_small: bool = True) -> None:
        self.folder, self._copies_small = folder, copies_small

    def new_file(self) -> str:
        """A name that no other call gives, in any process."""
        return os.devnull if self.folder is None else f"{self.folder}/{os.urandom(8).hex()}"

    def small_copies(self, slow: bool = False) -> "SmallCopies":
        """A new file for small arrays, which may be larger if they lie on `slow` storage."""
        file = self.new_file() if self.folder and self._copies_small else None
        return SmallCopies(file, _SMALL_ON_SLOW_STORAGE if slow else _SMALL_BYTES)


class ScratchFile:
    """A new scratch file that one task adds to. It is made only once there is something to write."""

    def __init__(self, scratch: Scratch) -> None:
        self.name, self.size = scratch.new_file(), 0
        self._file: IO[bytes] | None = None

    def append(self, data: bytes | memoryview, aligned: bool = False) -> int:
        """Add these bytes, and return the offset at which they start. If `aligned`, that suits any dtype."""
        self._file = self._file or open_in_place(self.name)
        if aligned:
            self.size += self._file.write(bytes(-self.size % 16))
        offset = self.size
        self.size += self._file.write(data)
        return offset

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()


class SmallCopies:
    """A scratch file for the data of small arrays, copied as they are listed: opening one again costs more."""

    def __init__(self, file: str | None, most_bytes: int = _SMALL_BYTES) -> None:
        self.file, self.most_bytes, self.data = file, most_bytes, bytearray()

    def wants(self, size: int) -> bool:
        return size <= self.most_bytes and self.file is not None and len(self.data) < _MOST_COPIED

    def add(self, data: bytes) -> int:
        """Keep these bytes, and return the offset that they will have."""
        self.data += data
        return len(self.data) - len(data)

    def save(self) -> bool:
        """Write the file, and return whether that worked.

        The copies only save time, so a full disk is left for the check of the output's size to report.
        """
        if self.file is None or not self.data:
            return False
        try:
            with open_in_place(self.file) as file:
                file.write(self.data)
        except OSError:
            with suppress(OSError):
                os.remove(self.file)
            return False
        finally:
            self.data = bytearray()
        return True
