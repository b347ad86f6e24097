"""Arrays that are one stretch of a file: .npy, and uncompressed HDF5."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import xxhash
from numpy.lib import format as npy_format

from padcli.arrays import DType, Shape, as_bytes
from padcli.disk import open_in_place, write_at
from padcli.kernel.targets import Target
from padcli.outputs.checksums import Block
from padcli.outputs.fill import Tiles, WriteTask, shares


class Workspace(NamedTuple):
    """Where a run writes."""

    staging: str
    new_scratch: Callable[[], str]
    shared: bool  # whether several tasks may write to one file, which is safe only on one machine


class FilePlan(NamedTuple):
    """How to make one file, or one store."""

    files: list[str]  # from OUT; besides those that the tasks report
    tasks: list[WriteTask]
    finish: Callable[[], list[Block]] | None = None  # a task to run after them
    spills: Sequence[str] = ()  # scratch files that it puts together


class _Stretch(NamedTuple):
    path: str
    file: str
    base: int  # of the array in the file
    spill: bool  # whether `path` is a scratch file for these tiles alone

    def write(self, tiles: Tiles) -> list[Block]:
        hasher, start, size = xxhash.xxh3_64(), 0, 0
        with open_in_place(self.path) as file:
            for tile, cells in tiles:
                start = start if size else self.base + tile.offset
                data = as_bytes(cells).data
                hasher.update(data)
                write_at(file.fileno(), data, size if self.spill else start + size)
                size += len(data)
            os.fsync(file.fileno())
        return [Block(self.file, start, start + size, hasher.hexdigest())]


def in_file(file: str, bases: Mapping[int, Target], workspace: Workspace) -> FilePlan:
    """The arrays that start at these offsets of a staged file."""
    path, tasks, spills = f"{workspace.staging}/{file}", [], []
    for base, target in bases.items():
        for numbers in shares(target):
            sink = _Stretch(path if workspace.shared else workspace.new_scratch(), file, base, not workspace.shared)
            tasks.append(WriteTask(target, numbers, sink))
            spills += [(sink.path, base + target.grid.tile(numbers[0]).offset)] * sink.spill
    return FilePlan([file], tasks, partial(_assemble, path, spills) if spills else None, [spill for spill, _ in spills])


def _assemble(path: str, spills: list[tuple[str, int]]) -> list[Block]:
    with open_in_place(path) as file:
        for spill, offset in spills:
            with open(spill, "rb") as piece:
                write_at(file.fileno(), piece.read(), offset)
        os.fsync(file.fileno())
    return []


def npy_header(dtype: DType, shape: Shape) -> bytes:
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def write_npy(file: str, target: Target, workspace: Workspace) -> FilePlan:
    header = npy_header(target.dtype, target.shape)
    with open_in_place(f"{workspace.staging}/{file}") as opened:
        opened.write(header)
    return in_file(file, {len(header): target}, workspace)
