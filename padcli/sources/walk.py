"""List the files of the sources, in order, without reading any array."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from padcli.errors import DataError, PolicyError, reading, unreadable
from padcli.filenames import MANIFEST, RECORDS
from padcli.sources.order import naturally
from padcli.sources.patterns import Exclusion
from padcli.sources.stored import MOST_DEPTH
from padcli.words import shown

Kind = Literal["npy", "zip", "hdf5", "zarr", "link"]

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_KINDS: dict[str, Kind] = {"npy": "npy", "npz": "zip", "zip": "zip"}
_KINDS |= dict.fromkeys(("h5", "hdf5", "hdf", "he5", "h5ad", "nwb"), "hdf5")
_LITTER = ("__MACOSX", "lost+found")
_CHUNK = re.compile(r"(c\.)?[0-9.]+")
# Not worth opening to see whether they are HDF5, as there may be one beside each sequence.
_OTHER = {"txt", "md", "json", "jsonl", "csv", "tsv", "yaml", "yml", "lab", "textgrid", "log", "py"}
_OTHER |= {"wav", "flac", "mp3", "ogg", "opus", "mp4", "png", "jpg", "jpeg"}


class Shard(Struct, gc=False):
    """A file that holds arrays, or the folder of a Zarr array."""

    path: str  # from its SOURCE
    root: int  # where the name within its Zarr store starts in the path; 0 if it has none
    file: str
    source: int
    kind: Kind
    chunk_files: int = 0


class Folder(Struct, gc=False):
    device: int
    inode: int
    time: int


class Listing:
    """Lone .npy files given from one folder count as one source, so that fields can be joined across them."""

    def __init__(self, sources: Sequence[str], exclude: Iterable[str]) -> None:
        self.shards: list[Shard] = []
        self.npy_files: list[str] = []
        self.other_files: list[str] = []  # whose change would change the result
        self.folders: dict[str, Folder] = {}
        self.outputs: list[str] = []  # padcli's own, passed over
        self.given: set[str] = set()  # the files and stores that are themselves a SOURCE
        self._exclusion = Exclusion(exclude)
        self._suffixes = dict(_KINDS)
        self._passed: list[Shard] = []
        _check_sources(sources)
        scopes: dict[str, int] = {}
        for given in sources:
            file = absolute(given)
            name = os.path.basename(file)
            self.given.add(file)
            lone = name.endswith(".npy") and os.path.isfile(file)
            self._source = scopes.setdefault(os.path.dirname(file) + "\0" if lone else file, len(scopes))
            is_folder = os.path.isdir(file)
            path = "" if is_folder and not is_zarr(file) else name
            if path and self._exclusion.names(path, 0):
                continue
            if not is_folder:
                if not (kind := _sniffed(file) or _KINDS.get(_suffix(name))):
                    raise DataError(f"{given} is not a .npy, .npz, HDF5 or Zarr file. Give one, or a folder of them.")
                self._add(name, 0, file, kind)
            else:
                self._folder(file, path, 0, ())
        for shard in self._passed:  # a file that begins wrongly is damaged if others of its suffix are shards
            if _suffix(shard.path) in self._suffixes:
                raise unreadable(shown(shard.file), "it is empty or damaged, unlike others with its suffix")

    @property
    def files(self) -> list[str]:
        return self.npy_files + self.other_files

    def folders_within(self, path: str) -> list[str]:
        """The walked folders that are this one or lie in it, by whatever link they were reached."""
        if not os.path.isdir(path):
            return []
        status = os.stat(path)
        same = (f for f, seen in self.folders.items() if (seen.device, seen.inode) == (status.st_dev, status.st_ino))
        tops = tuple(f"{folder}/" for folder in same)
        return [folder for folder in self.folders if f"{folder}/".startswith(tops)] if tops else []

    def _add(self, path: str, root: int, file: str, kind: Kind) -> None:
        self.shards.append(Shard(path, root, file, self._source, kind))
        (self.npy_files if kind == "npy" else self.other_files).append(file)

    def _folder(self, folder: str, path: str, root: int, ancestors: tuple[tuple[int, int], ...]) -> None:
        try:
            status = os.stat(folder)
            with os.scandir(folder) as scan:
                is_file = {entry.name: entry.is_file(follow_symlinks=False) for entry in scan}
        except OSError as error:
            raise unreadable(shown(folder), error) from None
        if (status.st_dev, status.st_ino) in ancestors:
            raise unreadable(shown(folder), "it is a link to a folder that holds it, a cycle")
        if len(ancestors) > MOST_DEPTH:
            raise unreadable(shown(folder), f"it is more than {MOST_DEPTH} folders deep, the limit")
        if RECORDS in is_file or (MANIFEST in is_file and _is_manifest(f"{folder}/{MANIFEST}")):
            self.outputs.append(folder)
            return
        self.folders[folder] = Folder(status.st_dev, status.st_ino, status.st_mtime_ns)
        if marks := [mark for mark in ZARR_MARKS if mark in is_file]:
            self.other_files.append(f"{folder}/{marks[0]}")
            if _is_zarr_array(folder, marks[0]):
                with reading(shown(folder)):
                    chunks = self._chunk_files(folder, is_file)
                self.shards.append(Shard(path, root, folder, self._source, "zarr", chunks))
                return
            root = root or len(path) + 1
        elif root or path.endswith(".zarr"):
            if _has_chunks(folder, is_file) or not (root or is_file):
                raise unreadable(shown(folder), "it is part of a Zarr store, but has no metadata file")
            root = root or len(path) + 1
        ancestors += ((status.st_dev, status.st_ino),)
        prefix = path + "/" if path else ""
        names = naturally([name for name in is_file if name[0] != "." and name not in _LITTER])
        if self._exclusion:
            names = [name for name in names if not self._exclusion.names(prefix + name, root)]
        for name in names:
            file, child = f"{folder}/{name}", prefix + name
            if name.endswith(".npy") and is_file[name]:  # the usual case, spelt out for speed
                self.shards.append(Shard(child, 0, file, self._source, "npy"))
                self.npy_files.append(file)
            elif not is_file[name] and os.path.isdir(file):
                self._folder(file, child, root, ancestors)
            else:
                self._file(file, child)

    def _file(self, file: str, path: str) -> None:
        suffix = _suffix(path)
        if suffix in _OTHER:
            return
        if not os.path.exists(file):
            self.shards.append(Shard(path, 0, file, self._source, "link"))
        elif not os.path.isfile(file):
            return
        elif kind := _KINDS.get(suffix) or _sniffed(file):
            if suffix and kind == "hdf5":
                self._suffixes[suffix] = kind
            self._add(path, 0, file, kind)
        else:
            self._passed.append(Shard(path, 0, file, self._source, "hdf5"))

    def _chunk_files(self, folder: str, is_file: dict[str, bool]) -> int:
        """Rewriting a chunk changes no time but its own, so each is listed."""
        count = 0
        for name in sorted(is_file):
            if name[0] == "." or name == "zarr.json":
                continue
            if is_file[name] or not os.path.isdir(f"{folder}/{name}"):
                self.other_files.append(f"{folder}/{name}")
                count += 1
            else:
                self.folders[f"{folder}/{name}"] = Folder(0, 0, os.stat(f"{folder}/{name}").st_mtime_ns)
                with os.scandir(f"{folder}/{name}") as scan:
                    inside = {entry.name: entry.is_file(follow_symlinks=False) for entry in scan}
                count += self._chunk_files(f"{folder}/{name}", inside)
        return count


def absolute(path: str) -> str:
    """Links keep their names, unless `..` could lead out of one."""
    return os.path.abspath(path) if ".." not in path else os.path.realpath(path)


def is_zarr(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ZARR_MARKS)


def _is_zarr_array(folder: str, mark: str) -> bool:
    if mark != "zarr.json":
        return mark == ".zarray"
    try:
        with open(f"{folder}/{mark}", "rb") as file:
            return bool(json.load(file)["node_type"] != "group")
    except (OSError, ValueError, KeyError, TypeError):
        return True  # listing it reports the damage


def _has_chunks(folder: str, is_file: dict[str, bool]) -> bool:
    """Folders named as chunks are may also be arrays, in a group that has no metadata of its own."""
    return any(
        is_file[name] or not is_zarr(f"{folder}/{name}") for name in is_file if name == "c" or _CHUNK.fullmatch(name)
    )


def _is_manifest(file: str) -> bool:
    try:
        with open(file, "rb") as opened:
            start = opened.read(256)
    except OSError:
        return False
    return b'"format_version"' in start and b'"padcli"' in start


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _sniffed(file: str) -> Kind | None:
    try:
        with open(file, "rb", buffering=0) as opened:
            start, size = opened.read(8), os.fstat(opened.fileno()).st_size
            if start.startswith(b"PK\3\4"):
                return "zip"
            if start.startswith(b"\x93NUMPY") and _suffix(file) == "npy":
                return "npy"
            # HDF5 may follow a user block, whose size is a power of two.
            places = [0] + [2**power for power in range(9, size.bit_length())]
            if any(os.pread(opened.fileno(), 8, place) == b"\x89HDF\r\n\x1a\n" for place in places):
                return "hdf5"
    except OSError as error:
        raise unreadable(shown(file), error) from None
    return None


def _check_sources(sources: Sequence[str]) -> None:
    real: dict[str, str] = {}
    for given in sources:
        if not os.path.exists(given):
            raise PolicyError(f"The source {given} does not exist. Check the path.")
        if (path := os.path.realpath(given)) in real:
            raise PolicyError(f"The source {given} is given twice, which would repeat its sequences. Give it once.")
        real[path] = given
    for path, given in real.items():
        while path != (path := os.path.dirname(path)):
            if path in real:
                raise PolicyError(f"The source {given} lies in {real[path]}, so it is given twice. Give one.")
