"""Walk the sources and list their files, in order, without reading any array."""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from padcli.dataset.patterns import Exclusion
from padcli.errors import DataError, PolicyError, reading, refuse_url, unreadable
from padcli.filenames import MANIFEST, RECORDS
from padcli.formats import FORMATS, Format
from padcli.formats.base import MOST_DEPTH, BrokenArray, FolderEntries, SourceFile
from padcli.formats.order import natural_key
from padcli.words import shown

_BY_SUFFIX = {suffix: format for format in FORMATS.values() for suffix in format.suffixes}
_LITTER = ("__MACOSX", "lost+found")
# Not worth opening to see what they are, as there may be one beside each sequence.
_NOT_ARRAYS = {"txt", "md", "json", "jsonl", "csv", "tsv", "yaml", "yml", "lab", "textgrid", "log", "py"}
_NOT_ARRAYS |= {"wav", "flac", "mp3", "ogg", "opus", "mp4", "png", "jpg", "jpeg"}


class Folder(Struct, gc=False):
    device: int
    inode: int
    time: int


class SourceTree:
    """The files and folders of the sources.

    Files of one array that are given from one folder count as one source, so that fields can be joined across them.
    """

    def __init__(self, sources: Sequence[str], exclude: Iterable[str]) -> None:
        self.shards: list[SourceFile] = []
        self.broken_links: list[BrokenArray] = []
        self.array_files: list[str] = []  # of one array each
        self.other_files: list[str] = []  # all others whose change would change the result
        self.folders: dict[str, Folder] = {}
        self.outputs: list[str] = []  # padcli's own, passed over
        self.given: set[str] = set()  # the files and stores that are themselves a SOURCE
        self.unknown: list[str] = []  # files of no known format
        self.has_links = False
        self._exclusion = Exclusion(exclude)
        _check_sources(sources)
        numbers: dict[str, int] = {}
        for given in sources:
            file = absolute(given)
            format = _BY_SUFFIX.get(_suffix(file))
            is_lone = format is not None and format.one_array and os.path.isfile(file)
            self._source = numbers.setdefault(os.path.dirname(file) + "\0" if is_lone else file, len(numbers))
            self.has_links = self.has_links or (len(sources) > 1 and os.path.islink(file))
            self._add_source(given, file)
        suffixes = {_suffix(shard.path) for shard in self.shards} - {""} if self.unknown else ()
        for file in self.unknown:
            if _suffix(file) in suffixes:
                raise unreadable(shown(file), "it is empty or damaged, unlike others with its suffix")

    @property
    def files(self) -> list[str]:
        return self.array_files + self.other_files

    def folders_within(self, path: str) -> list[str]:
        """The walked folders that are this one or lie in it, by whatever link they were reached."""
        if not os.path.isdir(path):
            return []
        status = os.stat(path)
        same = (f for f, seen in self.folders.items() if (seen.device, seen.inode) == (status.st_dev, status.st_ino))
        tops = tuple(f"{folder}/" for folder in same)
        return [folder for folder in self.folders if f"{folder}/".startswith(tops)] if tops else []

    def _add_source(self, given: str, file: str) -> None:
        self.given.add(file)
        name = os.path.basename(file)
        if os.path.isdir(file) and not is_store(file):
            self._walk(file, "", 0, None, ())
        elif self._exclusion.names(name, 0):
            return
        elif os.path.isdir(file):
            self._walk(file, name, 0, None, ())
        elif format := _by_signature(file) or _BY_SUFFIX.get(_suffix(name)):
            self._add(name, file, format)
        else:
            raise DataError(f"{given} is not a .npy, .npz, HDF5 or Zarr file. Give one, or a folder of them.")

    def _add(self, path: str, file: str, format: Format) -> None:
        self.shards.append(SourceFile(path, 0, file, self._source, format.name))
        (self.array_files if format.one_array else self.other_files).append(file)

    def _walk(
        self, folder: str, path: str, root: int, owner: Format | None, above: tuple[tuple[int, int], ...]
    ) -> None:
        """`owner` is the format of the container that it lies in, and `above` has the folders that lead to it."""
        with reading(shown(folder)):
            status, is_file = os.stat(folder), _entries(folder)
            if (status.st_dev, status.st_ino) in above:
                raise ValueError("it is a link to a folder that holds it, a cycle")
            if len(above) > MOST_DEPTH:
                raise ValueError(f"it is more than {MOST_DEPTH} folders deep, the limit")
            if RECORDS in is_file or (MANIFEST in is_file and _is_manifest(f"{folder}/{MANIFEST}")):
                self.outputs.append(folder)
                return
            self.folders[folder] = Folder(status.st_dev, status.st_ino, status.st_mtime_ns)
            format, entries = _read_folder(folder, path, is_file, owner)
            self.other_files += [f"{folder}/{name}" for name in entries.metadata]
            if format is not None and entries.is_array:
                pieces = self._pieces(folder, {name: is_file[name] for name in is_file.keys() - entries.metadata})
                self.shards.append(SourceFile(path, root, folder, self._source, format.name, pieces))
                return
        if entries.is_container:
            root, owner = root or len(path) + 1, format
        above += ((status.st_dev, status.st_ino),)
        prefix = path + "/" if path else ""
        names = entries.names
        if names is None:
            names = sorted([name for name in is_file if name[0] != "." and name not in _LITTER], key=natural_key)
        if self._exclusion:
            names = [name for name in names if not self._exclusion.names(prefix + name, root)]
        for name in names:
            file = f"{folder}/{name}"
            if is_file.get(name) and "." in name and (known := _BY_SUFFIX.get(name.rpartition(".")[2])):
                self._add(prefix + name, file, known)  # the usual case, with no system call
                continue
            self.has_links = self.has_links or (not is_file.get(name) and os.path.islink(file))
            if not is_file.get(name) and os.path.isdir(file):
                self._walk(file, prefix + name, root, owner, above)
            else:
                self._add_if_known(file, prefix + name)

    def _add_if_known(self, file: str, path: str) -> None:
        suffix = _suffix(path)
        if suffix in _NOT_ARRAYS:
            return
        if not os.path.exists(file):
            cause = f"it is a broken link, to {os.readlink(file)}" if os.path.islink(file) else "it is missing"
            self.broken_links.append(BrokenArray.at(SourceFile(path, 0, file, self._source, ""), cause))
        elif not os.path.isfile(file):
            return
        elif format := _BY_SUFFIX.get(suffix) or _by_signature(file):
            self._add(path, file, format)
        else:
            self.unknown.append(file)

    def _pieces(self, folder: str, is_file: Mapping[str, bool]) -> list[str]:
        """The files below a folder that is one array. Rewriting one changes no time but its own, so each is listed."""
        pieces = []
        for name in sorted(is_file):
            child = f"{folder}/{name}"
            if name[0] == ".":
                continue
            if is_file[name] or not os.path.isdir(child):
                self.other_files.append(child)
                pieces.append(name)
            else:
                self.folders[child] = Folder(0, 0, os.stat(child).st_mtime_ns)
                pieces += [f"{name}/{piece}" for piece in self._pieces(child, _entries(child))]
        return pieces


def absolute(path: str) -> str:
    """Links keep their names, unless `..` could lead out of one."""
    return os.path.abspath(path) if ".." not in path else os.path.realpath(path)


def is_store(folder: str) -> bool:
    """Whether the folder is a container or an array, as a Zarr store is."""
    marks = (mark for format in FORMATS.values() if format.folder_suffix for mark in format.folder_marks)
    return any(os.path.exists(f"{folder}/{mark}") for mark in marks)


def _entries(folder: str) -> dict[str, bool]:
    """For each name, whether it is a plain file and no link."""
    with os.scandir(folder) as scan:
        return {entry.name: entry.is_file(follow_symlinks=False) for entry in scan}


def _read_folder(
    folder: str, path: str, is_file: Mapping[str, bool], owner: Format | None
) -> tuple[Format | None, FolderEntries]:
    for format in FORMATS.values():
        is_named = format.folder_suffix and path.endswith(format.folder_suffix)
        may_be_its = format is owner or is_named or any(mark in is_file for mark in format.folder_marks)
        if may_be_its and (entries := format.module.read_folder(folder, is_file, format is owner)):
            return format, entries
    return None, FolderEntries()


def _is_manifest(file: str) -> bool:
    try:
        with open(file, "rb") as opened:
            start = opened.read(256)
    except OSError:
        return False
    return b'"format_version"' in start and b'"padcli"' in start


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _by_signature(file: str) -> Format | None:
    with reading(shown(file)), open(file, "rb", buffering=0) as opened:
        size = os.fstat(opened.fileno()).st_size
        for format in FORMATS.values():
            places = [0, *(2**power for power in range(9, size.bit_length()) if format.user_block)]
            if any(os.pread(opened.fileno(), 64, place).startswith(format.signatures) for place in places):
                return format
    return None


def _check_sources(sources: Sequence[str]) -> None:
    real: dict[str, str] = {}
    for given in sources:
        refuse_url(given, "source")
        if not os.path.exists(given):
            raise PolicyError(f"The source {given} does not exist. Check the path.")
        if (path := os.path.realpath(given)) in real:
            raise PolicyError(f"The source {given} is given twice, which would repeat its sequences. Give it once.")
        real[path] = given
    for path, given in real.items():
        while path != (path := os.path.dirname(path)):
            if path in real:
                raise PolicyError(f"The source {given} lies in {real[path]}, so it is given twice. Give one.")
