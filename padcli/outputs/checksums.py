"""XXH3 checksums of a file's blocks. A block is what one task writes, so none depends on the workers."""

import os
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import xxhash
from msgspec import Struct

BLOCK_BYTES = 2**25  # of stretches that no task wrote
_READ_BYTES = 2**18


class FileRecord(Struct):
    """A file's entry in the manifest."""

    size: int
    xxh3: list[list[int | str]]  # the end and the checksum of each block

    def blocks(self, file: str) -> list["Block"]:
        starts = [0, *(int(stop) for stop, _ in self.xxh3)]
        return [Block(file, start, int(stop), str(checksum)) for start, (stop, checksum) in zip(starts, self.xxh3)]


class Block(NamedTuple):
    """A stretch of a file, and its checksum."""

    file: str  # from OUT
    start: int
    stop: int
    checksum: str


def checksum_of(path: str, start: int, stop: int) -> str:
    """The checksum of a stretch of a file."""
    hasher = xxhash.xxh3_64()
    buffer = memoryview(bytearray(min(_READ_BYTES, stop - start)))
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(buffer[: stop - start]):
            hasher.update(buffer[:count])
            start += count
    return hasher.hexdigest()


def read_back(folder: str, file: str, start: int, stop: int) -> list[Block]:
    """The blocks of a stretch that no task reported."""
    edges = [*range(start, stop, BLOCK_BYTES), stop]
    return [Block(file, low, high, checksum_of(f"{folder}/{file}", low, high)) for low, high in pairwise(edges)]


def completed(folder: str, file: str, blocks: Iterable[Block]) -> FileRecord:
    """A finished file's record. What no block covers, such as a header, is read back."""
    size = os.path.getsize(f"{folder}/{file}")
    covered: list[Block] = []
    end = 0
    for block in sorted(blocks):
        covered += [*read_back(folder, file, end, block.start), block]
        end = block.stop
    covered += read_back(folder, file, end, size)
    return FileRecord(size, [[block.stop, block.checksum] for block in covered])
