"""Jobs that only move bytes, with no NumPy to import: `python -m benchmarks.floor JOB ARGUMENT...`."""

import os
import sys

PIECE = 2**20


def files_under(path):
    if not os.path.isdir(path):
        yield path
        return
    for folder, _, names in os.walk(path):
        for name in names:
            yield f"{folder}/{name}"


def read_all(path, consume=len):
    buffer = memoryview(bytearray(PIECE))
    for file in files_under(path):
        descriptor = os.open(file, os.O_RDONLY)
        while size := os.readv(descriptor, [buffer]):
            consume(buffer[:size])
        os.close(descriptor)


def fsync_tree(path):
    for folder, _, names in os.walk(path, topdown=False):
        for name in [*names, "."]:
            descriptor = os.open(f"{folder}/{name}", os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)


def copy(source, out, size):
    """Read the source's bytes, and write as many as the padded output has."""
    read_all(source)
    os.mkdir(out)
    piece = memoryview(os.urandom(PIECE))  # not zeros, which a disk may skip
    with open(f"{out}/bytes", "wb") as file:
        for remaining in range(int(size), 0, -PIECE):
            file.write(piece[:remaining])
    fsync_tree(out)


def stat(source):
    print(max(os.stat(file).st_mtime_ns for file in files_under(source)))


def checksum(folder):
    import xxhash

    digest = xxhash.xxh3_128()
    read_all(folder, digest.update)
    print(digest.hexdigest())


if __name__ == "__main__":
    {"copy": copy, "stat": stat, "checksum": checksum}[sys.argv[1]](*sys.argv[2:])
