"""List the arrays in every shard."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter

from padcli.sources.containers import npy
from padcli.sources.containers.archives import list_zips
from padcli.sources.order import in_order
from padcli.sources.scratch import Scratch
from padcli.sources.stored import BROKEN, Contents, Stored
from padcli.sources.walk import Shard
from padcli.words import shown
from padcli.workers import Workers
from padcli.workers.local import naming_crashes

_FILES_A_TASK = 512
_ZIPS_A_TASK = 256


def list_arrays(shards: Sequence[Shard], workers: Workers, scratch: Scratch) -> Contents:
    """In the shards' order, and in natural order within each."""
    contents = Contents([], [], [], [])
    by_kind: dict[str, list[Shard]] = {}
    for kind, run in groupby(shards, attrgetter("kind")):
        by_kind.setdefault(kind, []).extend(run)
    for kind, some in by_kind.items():
        if kind == "hdf5":
            _list_hdf5(some, workers, contents)
        elif kind == "link":
            contents.arrays.extend(_broken(s, f"it is a broken link, to {os.readlink(s.file)}") for s in some)
        elif kind == "npy":
            _list_npy(some, workers, scratch, contents)
        elif kind == "zip":
            tasks = [partial(list_zips, batch, _copy_file(scratch)) for batch in _batches(some, _ZIPS_A_TASK)]
            contents.arrays.extend(chain.from_iterable(workers.run(tasks, light=True)))
        else:
            from padcli.sources.containers import zarrs  # noqa: F401 - once, before the workers fork

            tasks = [partial(_list_zarr_folders, batch) for batch in _batches(some, _FILES_A_TASK)]
            contents.arrays.extend(chain.from_iterable(workers.run(tasks, light=True)))
    if len(by_kind) > 1:
        place = {(shard.source, shard.path): at for at, shard in enumerate(shards)}
        contents.arrays.sort(
            key=lambda a: place[a.source, a.path if (a.source, a.path) in place else a.path[: a.root - 1]]
        )
    return contents


def _batches(shards: Sequence[Shard], size: int) -> list[Sequence[Shard]]:
    return [shards[at : at + size] for at in range(0, len(shards), size)]


def _copy_file(scratch: Scratch) -> str | None:
    return scratch.new_file() if scratch.folder else None


def _broken(shard: Shard, cause: object) -> Stored:
    return Stored(shard.path, shard.root, shard.file, shard.source, BROKEN, (), 0, str(cause))


def _list_npy(shards: Sequence[Shard], workers: Workers, scratch: Scratch, contents: Contents) -> None:
    batches = _batches(shards, min(max(len(shards) // 16, _FILES_A_TASK), 8 * _FILES_A_TASK))
    copies = [_copy_file(scratch) if len(batches) > 1 else None for _ in batches]
    tasks = [partial(npy.read_files, [shard.file for shard in batch], copy) for batch, copy in zip(batches, copies)]
    for listed, batch, copy in zip(workers.run(tasks, light=True), batches, copies):
        contents.stamps.extend(listed.stamps)
        contents.arrays.extend(_npy_arrays(batch, listed, copy))


def _npy_arrays(shards: Sequence[Shard], listed: npy.Listed, copy: str | None) -> list[Stored]:
    return [
        _broken(s, header)
        if isinstance(header, str)
        else Stored(s.path, 0, s.file, s.source, header.form, header.shape, header.size)
        if place < 0
        else Stored(s.path, 0, s.file, s.source, header.form, header.shape, place, copy)
        for s, header, place in zip(shards, listed.headers, listed.copies)
    ]


def _list_zarr_folders(shards: Sequence[Shard]) -> list[Stored]:
    from padcli.sources.containers import zarrs

    found = []
    for shard in shards:
        try:
            name = next(name for name in zarrs.METADATA if os.path.lexists(f"{shard.file}/{name}"))
            with open(f"{shard.file}/{name}", "rb", buffering=0) as file:
                described = zarrs.describe(file.readall(), shard.chunk_files)
            assert described is not None
            form, shape, detail = described
            found.append(Stored(shard.path, shard.root, shard.file, shard.source, form, shape, 0, detail))
        except (OSError, ValueError) as error:
            found.append(_broken(shard, error))
    return found


def _list_hdf5(shards: list[Shard], workers: Workers, contents: Contents) -> None:
    from padcli.sources.containers import hdf5

    found: dict[tuple[int, str], list[Stored]] = {(shard.source, shard.path): [] for shard in shards}
    pending: list[tuple[Shard] | hdf5.Pending] = [(shard,) for shard in shards]
    while jobs := pending:
        pending = []
        with naming_crashes([shown(job[0].file) for job in jobs]):
            results = list(workers.run([partial(hdf5.list_file, *job) for job in jobs]))
        for job, (some, more) in zip(jobs, results):
            found[job[0].source, job[0].path] += some.arrays
            contents.linked.extend(some.linked)
            contents.attributes.extend(some.attributes)
            pending += more
    for arrays in found.values():
        contents.arrays.extend(in_order(arrays))


def list_shard(shard: Shard) -> list[Stored]:
    """One file that padcli wrote, listed in this process."""
    if shard.kind == "hdf5":
        from padcli.sources.containers import hdf5

        contents, pending = hdf5.list_file(shard)
        return contents.arrays + [array for job in pending for array in hdf5.list_file(*job)[0].arrays]
    if shard.kind == "zarr":
        return _list_zarr_folders([shard])
    return _npy_arrays([shard], npy.read_files([shard.file]), None)
