"""List the arrays in zip files: the members of an .npz, or a zipped Zarr store."""

import os
import zlib
from collections.abc import Sequence

from padcli.errors import reading
from padcli.sources.containers import npy, zips
from padcli.sources.order import in_order
from padcli.sources.scratch import SmallCopies
from padcli.sources.stored import BROKEN, Stored
from padcli.sources.walk import Shard
from padcli.words import shown

_MANY_MEMBERS = 64  # from which small ones are copied together

Copied = list[tuple[Stored, npy.Header, int]]  # each with its place in the copy


def list_zips(shards: Sequence[Shard], copy: str | None) -> list[Stored]:
    found, copied, copies = [], Copied(), SmallCopies(copy)
    for shard in shards:
        with reading(shown(shard.file)), open(shard.file, "rb", buffering=0) as file:
            members = zips.members(file.fileno())
            arrays = _zipped_zarr(shard, file.fileno(), members)
            if not arrays and not shard.file.lower().endswith(".zip"):
                many = len(shards) * len(members) >= _MANY_MEMBERS
                arrays = _npz_members(shard, file.fileno(), members, copies if many else SmallCopies(None), copied)
        found += in_order(arrays)
    for array, header, place in copied if copies.save() else ():
        array.form, array.offset, array.detail = header.form, place, copy
    return found


def _hidden(name: str) -> bool:
    """What macOS adds to a zip. Any other name is one that the user gave to an array."""
    return name.startswith(("._", "__MACOSX/")) or "/._" in name


def _npz_members(
    shard: Shard, descriptor: int, members: dict[str, zips.Member], copies: SmallCopies, copied: Copied
) -> list[Stored]:
    arrays = []
    for name, member in members.items():
        if not name.endswith(".npy") or _hidden(name):
            continue
        array = Stored(f"{shard.path}/{name[:-4]}", len(shard.path) + 1, shard.file, shard.source, BROKEN, ())
        try:
            small = copies.wants(member.size)
            start = zips.read_member(descriptor, member) if small else zips.npy_start(descriptor, member)
            text = start[: npy.header_size(start)]
            npy.check_size(header := npy.parse_header(text, "zip"), member.size)
            array.form, array.shape, array.detail = header.form, header.shape, (*member, header.size)
            if small and header.form.content == "numbers":
                copied.append((array, npy.parse_header(text, "raw"), copies.add(start[header.size :])))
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
        if name == ".zgroup" or (name == ".zarray" and f"{folder}{slash}zarr.json" in members):
            continue  # a store that was migrated to version 3 has both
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
