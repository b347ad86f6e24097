"""List the arrays in every shard."""

import os
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from padcli.errors import reading
from padcli.sources.containers import npy, zips
from padcli.sources.order import natural_order
from padcli.sources.scratch import Scratch
from padcli.sources.stored import BROKEN, Contents, Stored
from padcli.sources.walk import Shard
from padcli.words import shown
from padcli.workers import Workers
from padcli.workers.local import naming_crashes

T = TypeVar("T")
R = TypeVar("R")
_FILES_A_TASK = {"zip": 256, "zarr": 512}
_MANY_FILES = 512  # from which small ones are copied together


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
        else:
            if kind == "zarr":
                from padcli.sources.containers import zarrs  # noqa: F401 - once, before the workers fork
            for found in _in_batches(_list_zips if kind == "zip" else _list_zarr_folders, some, kind, workers):
                contents.arrays.extend(found)
    if len(by_kind) > 1:
        place = {(shard.source, shard.path): at for at, shard in enumerate(shards)}
        contents.arrays.sort(
            key=lambda a: place[a.source, a.path if (a.source, a.path) in place else a.path[: a.root - 1]]
        )
    return contents


def _in_batches(function: Callable[[list[T]], list[R]], items: list[T], kind: str, workers: Workers) -> list[R]:
    step = _FILES_A_TASK[kind]
    tasks = [partial(function, items[at : at + step]) for at in range(0, len(items), step)]
    return [result for results in workers.run(tasks, light=True) for result in results]


def _broken(shard: Shard, cause: object) -> Stored:
    return Stored(shard.path, shard.root, shard.file, shard.source, BROKEN, (), 0, str(cause))


def _list_npy(shards: Sequence[Shard], workers: Workers, scratch: Scratch, contents: Contents) -> None:
    step = min(max(len(shards) // 16, _MANY_FILES), 8 * _MANY_FILES)
    batches = [shards[at : at + step] for at in range(0, len(shards), step)]
    copies = [scratch.new_file() if scratch.folder and len(shards) >= _MANY_FILES else None for _ in batches]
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


def _in_order(arrays: list[Stored]) -> list[Stored]:
    return [arrays[at] for at in natural_order([array.path for array in arrays])]


def _list_zarr_folders(shards: list[Shard]) -> list[list[Stored]]:
    from padcli.sources.containers import zarrs

    found = []
    for shard in shards:
        try:
            name = next(name for name in zarrs.METADATA if os.path.lexists(f"{shard.file}/{name}"))
            with open(f"{shard.file}/{name}", "rb", buffering=0) as file:
                described = zarrs.describe(file.readall(), shard.chunk_files)
            assert described is not None
            form, shape, detail = described
            found.append([Stored(shard.path, shard.root, shard.file, shard.source, form, shape, 0, detail)])
        except (OSError, ValueError) as error:
            found.append([_broken(shard, error)])
    return found


def _list_zips(shards: list[Shard]) -> list[list[Stored]]:
    found = []
    for shard in shards:
        with reading(shown(shard.file)), open(shard.file, "rb", buffering=0) as file:
            members = zips.members(file.fileno())
            arrays = _zipped_zarr(shard, file.fileno(), members)
            if not arrays and not shard.file.lower().endswith(".zip"):
                arrays = _npz_members(shard, file.fileno(), members)
        found.append(_in_order(arrays))
    return found


def _hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX/")) or "/." in name


def _npz_members(shard: Shard, descriptor: int, members: dict[str, zips.Member]) -> list[Stored]:
    arrays = []
    for name, member in members.items():
        if name.endswith(".npy") and not _hidden(name):
            array = Stored(f"{shard.path}/{name[:-4]}", len(shard.path) + 1, shard.file, shard.source, BROKEN, ())
            try:
                array.form, array.shape, size, _ = zips.npy_header(descriptor, member)
                array.detail = (*member, size)
            except (ValueError, zlib.error) as error:
                array.detail = str(error)
            arrays.append(array)
    return arrays


def _zipped_zarr(shard: Shard, descriptor: int, members: dict[str, zips.Member]) -> list[Stored]:
    marks = [name.rpartition("/") for name in members if name.endswith(("zarr.json", ".zarray", ".zgroup"))]
    marks = [mark for mark in marks if mark[2] in ("zarr.json", ".zarray", ".zgroup") and not _hidden(mark[0])]
    if not marks:
        return []
    from padcli.sources.containers import zarrs

    top = os.path.commonpath([folder for folder, _, _ in marks])  # `zip -r` keeps the store's own folder
    top = top if top.endswith(".zarr") or any(m[0] == top and m[2] != ".zarray" for m in marks) else ""
    chunks: dict[str, dict[str, zips.Member]] = {folder: {} for folder, _, name in marks if name != ".zgroup"}
    for name, member in members.items():
        folder, _, last = name.rpartition("/")
        while folder and folder not in chunks:
            folder = folder.rpartition("/")[0]
        if folder in chunks and last[:1] not in ("", ".") and last != "zarr.json":
            chunks[folder][name[len(folder) :].lstrip("/")] = member
    arrays = []
    for folder, slash, name in marks:
        if name == ".zgroup":
            continue
        inner = folder[len(top) :].lstrip("/")
        path, root = (f"{shard.path}/{inner}", len(shard.path) + 1) if inner else (shard.path, 0)
        try:
            metadata = zips.read_member(descriptor, members[folder + slash + name])
            if described := zarrs.describe(metadata, len(chunks[folder])):
                form, shape, detail = described
                detail = detail._replace(zipped=(folder, chunks[folder]))
                arrays.append(Stored(path, root, shard.file, shard.source, form, shape, 0, detail))
        except ValueError as error:
            arrays.append(Stored(path, root, shard.file, shard.source, BROKEN, (), 0, str(error)))
    return arrays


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
        contents.arrays.extend(_in_order(arrays))


def list_shard(shard: Shard) -> list[Stored]:
    """One file that padcli wrote, listed in this process."""
    if shard.kind == "hdf5":
        from padcli.sources.containers import hdf5

        contents, pending = hdf5.list_file(shard)
        return contents.arrays + [array for job in pending for array in hdf5.list_file(*job)[0].arrays]
    if shard.kind == "zarr":
        return _list_zarr_folders([shard])[0]
    return _npy_arrays([shard], npy.read_files([shard.file]), None)
