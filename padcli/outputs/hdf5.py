"""HDF5 output. h5py lays the file out, and the workers make the bytes, since h5py uses one core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import deflate
import h5py
import numpy as np

from padcli.arrays import DType, Shape, as_bytes
from padcli.disk import open_in_place, sync
from padcli.kernel.targets import Target
from padcli.kernel.tiles import Grid
from padcli.outputs.checksums import Block, read_back
from padcli.outputs.fill import Tiles, WriteTask, shares, whole_chunk
from padcli.outputs.raw import FilePlan, Workspace, in_file

GZIP_LEVEL = 4


def write_hdf5(file: str, targets: list[Target], codec: str, workspace: Workspace) -> FilePlan:
    path = f"{workspace.staging}/{file}"
    if codec == "none":
        return in_file(file, _laid_out(path, targets), workspace)
    tasks, datasets = [], []
    for target in targets:
        spills = {numbers: workspace.new_scratch() for numbers in shares(target)}
        tasks += [WriteTask(target, numbers, _Deflated(spill, target.grid.chunk)) for numbers, spill in spills.items()]
        datasets.append((target.name, target.dtype, target.grid, spills))
    finish = partial(_assemble, workspace.staging, file, datasets, workspace.new_scratch())
    return FilePlan([file], tasks, finish, [spill for *_, spills in datasets for spill in spills.values()])


@contextmanager
def _new_file(path: str) -> Iterator[Any]:
    """Through a Python file, so that a full disk raises an OSError and leaves the library in good order."""
    with open(path, "w+b") as opened, h5py.File(opened, "w") as file:
        yield file


def _laid_out(path: str, targets: list[Target]) -> dict[int, Target]:
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with _new_file(path) as file:
        datasets = [
            file.create_dataset(target.name, target.shape, target.dtype, dcpl=properties, fill_time="never")
            for target in targets
        ]
        return {dataset.id.get_offset(): target for dataset, target in zip(datasets, targets) if dataset.size}


class _Deflated(NamedTuple):
    """Chunks as HDF5's shuffle and gzip filters would store them, each after its size."""

    spill: str
    chunk: Shape

    def write(self, tiles: Tiles) -> list[Block]:
        with open_in_place(self.spill) as file:
            for _, cells in tiles:
                planes = as_bytes(whole_chunk(cells, self.chunk)).reshape(-1, cells.itemsize).T
                packed = deflate.zlib_compress(np.ascontiguousarray(planes).reshape(-1).data, GZIP_LEVEL)
                file.write(len(packed).to_bytes(8) + packed)
        return []


def _assemble(
    staging: str, file: str, datasets: list[tuple[str, DType, Grid, dict[range, str]]], scratch: str
) -> list[Block]:
    scratch += f"-{os.urandom(8).hex()}"  # another run of this task may be at work
    with _new_file(scratch) as container:
        for name, dtype, grid, spills in datasets:
            filters = {"chunks": grid.chunk, "shuffle": True, "compression": GZIP_LEVEL} if spills else {}
            dataset = container.create_dataset(name, grid.shape, dtype, **filters)
            for numbers, spill in spills.items():
                with open(spill, "rb") as chunks:
                    for number in numbers:
                        corner = tuple(at * step for at, step in zip(grid.tile(number).place, grid.chunk))
                        dataset.id.write_direct_chunk(corner, chunks.read(int.from_bytes(chunks.read(8))))
    sync(scratch)
    os.replace(scratch, path := f"{staging}/{file}")
    return read_back(staging, file, 0, os.path.getsize(path))
