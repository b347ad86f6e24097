"""XXH3 checksums of a file's blocks. A block is what one task writes, so none depends on the workers."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import xxhash

BLOCK_BYTES = 2**25  # of stretches that no task wrote
_READ_BYTES = 2**18

Record = dict[str, Any]  # a file's size, and the end and checksum of each block


class Block(NamedTuple):
    file: str  # from OUT
    start: int
    stop: int
    checksum: str


def checksum_of(path: str, start: int, stop: int) -> str:
    hasher, buffer = xxhash.xxh3_64(), memoryview(bytearray(min(_READ_BYTES, stop - start)))
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(buffer[: stop - start]):
            hasher.update(buffer[:count])
            start += count
    return hasher.hexdigest()


def completed(folder: str, file: str, blocks: Iterable[Block]) -> Record:
    """A finished file's record. What no block covers, such as a header, is read back."""
    size, at, sums = os.path.getsize(path := f"{folder}/{file}"), 0, []
    for _, start, stop, checksum in [*sorted(blocks), Block(file, size, size, "")]:
        for low in range(at, start, BLOCK_BYTES):
            high = min(low + BLOCK_BYTES, start)
            sums.append([high, checksum_of(path, low, high)])
        sums += [[stop, checksum]] * (stop > start)
        at = stop
    return {"size": size, "xxh3": sums}
