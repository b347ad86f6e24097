"""Find the files of an output that are not as they were written."""

import os
from collections.abc import Sequence
from functools import partial
from operator import itemgetter

from padcli.base.storage import for_each_file
from padcli.outputs.manifest import Block, Manifest, checksum_of
from padcli.workers import Workers


def wrong_sizes(out: str, manifest: Manifest) -> dict[str, str]:
    """What is wrong with each file that is absent or not of its size."""
    sizes = [(f"{out}/{file}", record.size) for file, record in manifest.files.items()]
    problems = for_each_file(_wrong_size, sizes, itemgetter(0))
    return {file: problem for file, problem in zip(manifest.files, problems) if problem}


def _wrong_size(expected: tuple[str, int]) -> str:
    """What is wrong with a file that should have this size; empty if nothing is."""
    path, wanted = expected
    try:
        size = os.stat(path).st_size
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    cause = "truncated" if size < wanted else "too long"
    return "" if size == wanted else f"is {cause}: it has {size:,} bytes, and should have {wanted:,}"


def blocks_of(manifest: Manifest) -> list[Block]:
    """Every stretch of the output's files that has a checksum."""
    return [block for file, record in manifest.files.items() for block in record.blocks(file)]


def damage(out: str, blocks: Sequence[Block], workers: Workers) -> dict[str, str]:
    """What is wrong with each file in which one of these blocks is not as it was written."""
    problems: dict[str, str] = {}
    mismatches = workers.map(
        partial(_mismatches, out), blocks, lambda block: block.stop - block.start, file_of=lambda b: f"{out}/{b.file}"
    )
    for file, problem in mismatches:
        problems.setdefault(file, problem)
    return problems


def _mismatches(out: str, blocks: Sequence[Block]) -> list[tuple[str, str]]:
    """The file and the problem, for each block that does not have its checksum."""
    problems = []
    for file, start, stop, checksum in blocks:
        try:
            if checksum_of(f"{out}/{file}", start, stop) != checksum:
                problems.append((file, f"is damaged: the checksum of bytes {start:,} to {stop:,} does not match"))
        except OSError as error:
            problems.append((file, f"cannot be read: {error.strerror}"))
    return problems
