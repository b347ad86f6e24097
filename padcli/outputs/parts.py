"""Which files each part of an output has, the room that they take, and writing them to the staging area."""

import math
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from padcli.base.disk import free_bytes, sync
from padcli.base.storage import is_slow, overlapped
from padcli.kernel.output_arrays import ArrayForm, OutputArray
from padcli.outputs.fill import FilePlan, Workspace, plan_npy
from padcli.outputs.manifest import Block, FileRecord, completed
from padcli.outputs.writer import bypasses_cache
from padcli.policy.settings import Output
from padcli.workers import Workers

CONTAINERS = {"hdf5": "data.h5", "zarr": "data.zarr"}
_NPY_HEADER, _HDF5_HEADER = 128, 2048  # the least bytes of each
_BEST_COMPRESSION = 2000  # the ratio that is assumed before any data is seen
_USUAL_BLOCK = 4096  # a file system that reports larger ones packs small files
_LIGHT_BYTES = 2**22  # forking costs more than writing this much

A = TypeVar("A", bound=ArrayForm)
Progress = Callable[[int, int], None]  # the bytes done, and in all


class PartArrays(NamedTuple, Generic[A]):
    """The arrays of one folder of the output, or only their forms."""

    path: str
    arrays: list[A]

    def within(self, name: str) -> str:
        """The name, from OUT, of a file in this part."""
        return name if self.path == "." else f"{self.path}/{name}"

    def contained(self, output: Output) -> list[A]:
        """The arrays in its HDF5 file or Zarr store, which has a copy of the lengths so that it stands alone."""
        if output.format == "npy":
            return []
        return [
            array
            for array in self.arrays
            if not array.is_sidecar or array.name.endswith((".lengths", ".inner_lengths"))
        ]

    def loose(self, output: Output) -> dict[str, A]:
        """The arrays that are .npy files, by their names from OUT."""
        arrays = [array for array in self.arrays if output.format == "npy" or array.is_sidecar]
        return {self.within(f"{array.name}.npy"): array for array in arrays}

    def files(self, output: Output) -> Iterator[str]:
        """Every file's name from OUT."""
        yield from self.loose(output)
        if not (contained := self.contained(output)):
            return
        container = self.within(CONTAINERS[output.format])
        if output.format == "hdf5":
            yield container
            return
        from padcli.outputs.zarrs import chunk_names

        yield f"{container}/zarr.json"
        for array in contained:
            yield f"{container}/{array.name}/zarr.json"
            yield from chunk_names(container, array)

    def nbytes(self, output: Output) -> int:
        """The size of all its arrays before compression."""
        return sum(array.tiling.nbytes for array in (*self.contained(output), *self.loose(output).values()))

    def least_room(self, output: Output, block: int) -> int:
        """The bytes that it takes at the least on a disk with blocks of this size."""

        def on_disk(size: float) -> int:
            return math.ceil(size / block) * block

        room = sum(on_disk(_NPY_HEADER + array.tiling.nbytes) for array in self.loose(output).values())
        tilings = [array.tiling for array in self.contained(output)]
        ratio = 1 if output.codec == "none" else _BEST_COMPRESSION
        if output.format == "zarr":
            room += sum(tiling.tiles * on_disk(math.prod(tiling.chunk) * tiling.itemsize / ratio) for tiling in tilings)
        elif tilings:
            room += on_disk(_HDF5_HEADER + sum(tiling.nbytes for tiling in tilings) / ratio)
        return room


def lack_of_room(
    folder: str, parts: list[PartArrays[ArrayForm]], output: Output, shared: bool
) -> tuple[int, int] | None:
    """The bytes that the parts need and those that are free on the folder's disk, if they cannot fit."""
    block = min(os.statvfs(folder).f_frsize or 1, _USUAL_BLOCK)
    rooms = [part.least_room(output, block) for part in parts]
    needed = sum(rooms)
    if not shared and output.format != "zarr":  # a part is on the disk twice while its pieces are joined
        needed += max(rooms, default=0)
    free = free_bytes(folder)
    return (needed, int(free)) if needed > free else None


def write_parts(
    parts: list[PartArrays[OutputArray]],
    output: Output,
    workspace: Workspace,
    workers: Workers,
    in_process: bool,
    progress: Progress,
) -> Generator[dict[str, FileRecord], None, None]:
    """Write the parts, and give the records of each one's files as soon as they are whole and on the disk.

    `in_process` says that reading cannot crash, so that a small job needs no workers.
    """
    total = sum(part.nbytes(output) for part in parts)
    workspace = workspace._replace(direct=bypasses_cache(workspace.staging, total))
    slow = is_slow([workspace.staging for part in parts for _ in part.arrays])
    plans_by_part = overlapped(lambda part: list(_file_plans(part, output, workspace)), parts, slow)
    tasks = [task for plans in plans_by_part for plan in plans for task in plan.tasks]
    small = in_process and workers.local and total <= _LIGHT_BYTES
    done = 0
    progress(done, total)
    with closing((task() for task in tasks) if small else workers.run(tasks)) as results:
        for plans in plans_by_part:
            blocks = []
            for plan in plans:
                for task in plan.tasks:
                    blocks += next(results)
                    done += task.nbytes
                    progress(done, total)
            yield _finish(plans, blocks, workspace.staging, workers, slow)


def _finish(
    plans: list[FilePlan], blocks: list[Block], staging: str, workers: Workers, slow: bool
) -> dict[str, FileRecord]:
    """Complete the files of a part whose tasks have written these blocks."""
    joined = workers.run([plan.join for plan in plans if plan.join], light=True)
    blocks_by_file: dict[str, list[Block]] = {file: [] for plan in plans for file in plan.files}
    for block in chain(blocks, *joined):
        blocks_by_file.setdefault(block.file, []).append(block)
    for plan in plans:
        for file in plan.unsynced:
            sync(f"{staging}/{file}")
        for spill in plan.spills:
            os.remove(spill)
    files = list(blocks_by_file)
    slow = slow or is_slow(files, lambda file: f"{staging}/{file}", opens=False)  # a store has many
    return dict(zip(files, overlapped(lambda file: completed(staging, file, blocks_by_file[file]), files, slow)))


def _file_plans(part: PartArrays[OutputArray], output: Output, workspace: Workspace) -> Iterator[FilePlan]:
    os.makedirs(f"{workspace.staging}/{part.path}", exist_ok=True)
    if contained := part.contained(output):
        container = part.within(CONTAINERS[output.format])
        if output.format == "hdf5":
            from padcli.outputs.hdf5 import plan_hdf5

            yield plan_hdf5(container, contained, output.codec, workspace)
        else:
            from padcli.outputs.zarrs import plan_zarr

            yield plan_zarr(container, contained, output.codec, workspace)
    for file, array in part.loose(output).items():
        yield plan_npy(file, array, workspace)
