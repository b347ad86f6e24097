"""`padcli verify`: is an output whole?"""

import os
from collections.abc import Container, Iterator
from functools import partial
from typing import Any

from padcli.jobs.inputs import changed_since
from padcli.outputs.checksums import BLOCK_BYTES, Block, checksum_of
from padcli.outputs.manifest import Manifest, read_manifest
from padcli.workers import Workers

_BLOCKS_A_TASK = 256


def wrong_sizes(out: str, manifest: Manifest) -> dict[str, str]:
    """What is wrong with each file that is absent or not of its size."""
    problems = {}
    for file, record in manifest.files.items():
        try:
            if (size := os.stat(f"{out}/{file}").st_size) != record.size:
                cause = "truncated" if size < record.size else "too long"
                problems[file] = f"is {cause}: it has {size:,} bytes, and should have {record.size:,}"
        except FileNotFoundError:
            problems[file] = "is missing"
        except OSError as error:
            problems[file] = f"cannot be read: {error.strerror}"
    return problems


def damage(out: str, manifest: Manifest, workers: Workers) -> dict[str, str]:
    """What is wrong with each file that is not as it was written."""
    problems = wrong_sizes(out, manifest)
    tasks = [partial(_mismatches, out, blocks) for blocks in _block_groups(manifest, problems)]
    for mismatches in workers.run(tasks, light=True):
        for file, problem in mismatches:
            problems.setdefault(file, problem)
    return problems


def verify(out: str, workers: Workers) -> dict[str, Any]:
    """The report that `--json` prints."""
    manifest = read_manifest(out)
    problems = damage(out, manifest, workers)
    changed = manifest.sources is None or changed_since(manifest.sources, workers)
    notes = ["The sources have changed since this was written, or are not on this machine."] if changed else []
    return {
        "ok": not problems,
        "files": len(manifest.files),
        "bytes": sum(record.size for record in manifest.files.values()),
        "problems": [{"file": file, "problem": problem} for file, problem in problems.items()],
        "sources_changed": changed,
        "notes": notes,
    }


def _block_groups(manifest: Manifest, skipped: Container[str]) -> Iterator[list[Block]]:
    """The blocks of each task."""
    group, size = [], 0
    for file, record in manifest.files.items():
        if file in skipped:
            continue
        for block in record.blocks(file):
            group.append(block)
            size += block.stop - block.start
            if size >= BLOCK_BYTES or len(group) >= _BLOCKS_A_TASK:
                yield group
                group, size = [], 0
    yield group


def _mismatches(out: str, blocks: list[Block]) -> list[tuple[str, str]]:
    """The file and the problem, for each block that does not have its checksum."""
    problems = []
    for file, start, stop, checksum in blocks:
        try:
            if checksum_of(f"{out}/{file}", start, stop) != checksum:
                problems.append((file, f"is damaged: the checksum of bytes {start:,} to {stop:,} does not match"))
        except OSError as error:
            problems.append((file, f"cannot be read: {error.strerror}"))
    return problems
