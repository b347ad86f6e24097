"""HDF5 output. h5py lays the file out, and the workers make the bytes, since h5py uses one core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import deflate
import h5py
import numpy as np

from padcli.base.arrays import DType, as_bytes
from padcli.base.disk import open_in_place, sync
from padcli.base.tiling import Tile, Tiling
from padcli.kernel.output_arrays import OutputArray
from padcli.outputs.fill import FilePlan, Workspace, WriteTask, painted_chunks, plan_stretches, tile_groups
from padcli.outputs.manifest import Block, read_back

GZIP_LEVEL = 4


class _SpilledDataset(NamedTuple):
    """A compressed dataset whose chunks are in scratch files."""

    name: str
    dtype: DType
    tiling: Tiling
    spills: dict[range, str]  # the file for each group of tiles


def plan_hdf5(file: str, arrays: list[OutputArray], codec: str, workspace: Workspace) -> FilePlan:
    """Plan a file with a dataset for each array."""
    if codec == "none":
        return plan_stretches(file, _lay_out(f"{workspace.staging}/{file}", arrays), workspace)
    tasks, datasets = [], []
    for array in arrays:
        spills = {numbers: workspace.new_scratch() for numbers in tile_groups(array.tiling)}
        tasks += [WriteTask(array, numbers, _Deflated(spill)) for numbers, spill in spills.items()]
        datasets.append(_SpilledDataset(array.name, array.dtype, array.tiling, spills))
    join = partial(_join_chunks, workspace.staging, file, datasets, workspace.new_scratch())
    all_spills = [spill for dataset in datasets for spill in dataset.spills.values()]
    return FilePlan([file], tasks, join=join, spills=all_spills)


@contextmanager
def _new_file(path: str) -> Iterator[Any]:
    """A new HDF5 file, through a Python one, so that a full disk is an OSError and leaves the library in order."""
    with open(path, "w+b") as opened, h5py.File(opened, "w") as file:
        yield file


def _lay_out(path: str, arrays: list[OutputArray]) -> dict[int, OutputArray]:
    """Make a file with room for each array, and return them by their offsets in it."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with _new_file(path) as file:
        datasets = [
            file.create_dataset(array.name, array.shape, array.dtype, dcpl=properties, fill_time="never")
            for array in arrays
        ]
        return {dataset.id.get_offset(): array for dataset, array in zip(datasets, arrays) if dataset.size}


class _Deflated(NamedTuple):
    """A sink for a scratch file of chunks as HDF5's shuffle and gzip filters would store them, each after its size."""

    spill: str

    def write(self, array: OutputArray, tiles: list[Tile]) -> list[Block]:
        with open_in_place(self.spill) as file:
            for chunk in painted_chunks(array, tiles):
                shuffled = np.ascontiguousarray(as_bytes(chunk).reshape(-1, chunk.itemsize).T)
                packed = deflate.zlib_compress(shuffled.reshape(-1).data, GZIP_LEVEL)
                file.write(len(packed).to_bytes(8) + packed)
        return []


def _join_chunks(staging: str, file: str, datasets: list[_SpilledDataset], scratch: str) -> list[Block]:
    """Make the file from the compressed chunks, and read it back for its checksums."""
    scratch += f"-{os.urandom(8).hex()}"  # another run of this task may be at work
    with _new_file(scratch) as container:
        for name, dtype, tiling, spills in datasets:
            filters = {"chunks": tiling.chunk, "shuffle": True, "compression": GZIP_LEVEL} if spills else {}
            dataset = container.create_dataset(name, tiling.shape, dtype, **filters)
            for numbers, spill in spills.items():
                with open(spill, "rb") as chunks:
                    for number in numbers:
                        corner = tuple(side.start for side in tiling.slices(tiling.tile(number)))
                        size = int.from_bytes(chunks.read(8))
                        dataset.id.write_direct_chunk(corner, chunks.read(size))
    sync(scratch)
    path = f"{staging}/{file}"
    os.replace(scratch, path)
    return read_back(staging, file, 0, os.path.getsize(path))
