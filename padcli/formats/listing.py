"""What goes into listing and what comes out: files with their formats, and their arrays in natural order.

In natural order shard_2 comes before shard_10, folder by folder, and bytes settle ties.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from msgspec import Struct

from padcli.errors import DataError, unreadable
from padcli.formats.base import ARRAY_SUFFIX, SourceArray
from padcli.formats.conversions import NotReadError

T = TypeVar("T")
A = TypeVar("A", bound=SourceArray)
_NUMBER = re.compile("0*([0-9]+)")
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_LITTER = {"__MACOSX", "lost+found", "_metadata", "_common_metadata", "_SUCCESS", "_temporary"}


class Format(NamedTuple):
    """How to recognise a format's files without importing its module."""

    name: str  # of its module
    suffixes: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()  # a file of another suffix is known by starting with one of these
    user_block: bool = False  # a signature may also stand at any power of two from 512
    folder_marks: tuple[str, ...] = ()  # a folder with one of these names in it is offered to `read_folder`
    folder_suffix: str = ""  # and so is one whose name ends so
    one_array: bool = False  # a file is a single array, and listing it takes its size and time
    headers: tuple[bytes, ...] = ()  # how else its files start; not enough to take a file of another suffix for one
    is_table: bool = False  # its files are listed only when they are asked for
    common_suffixes: tuple[str, ...] = ()  # of its files too, but also of many that only describe the data beside them
    companion: str = ""  # its files are indices, each beside a file of this suffix that holds the values


NO_FORMAT = Format("")


class SourceFile(Struct, gc=False):
    """A file that holds arrays, or a folder that is one."""

    path: str  # from its SOURCE
    root: int  # where the name within its container starts in the path; 0 if it is in none
    file: str
    source: int  # the number of its SOURCE
    format: Format = NO_FORMAT
    pieces: Sequence[str] = ()  # the files in such a folder, by their paths from it
    is_beside: bool = False  # a table that lies beside other data, and is read only by a pattern that spells its suffix
    asked: frozenset[str] | None = None  # of a table: the names in the policy's patterns; None if any column may serve
    lists_all: bool = False  # whether to list a table's other columns too
    is_backup: bool = False  # an archive beside other data, which may be its own files once more
    is_given: bool = False  # it is a SOURCE itself

    @property
    def source_folder(self) -> str:
        """The SOURCE that it was found in; empty if it is one."""
        return "" if self.is_given else self.file.removesuffix(self.path).rstrip("/")

    @property
    def outer_file(self) -> str:
        """The file or store that a user would name."""
        return self.file.removesuffix("/" + self.path[self.root :]) if self.root else self.file


class FolderEntries(NamedTuple):
    """What a format makes of a folder."""

    names: Sequence[str] | None = None  # the entries to walk, in order; None for all, in natural order
    metadata: Sequence[str] = ()  # files whose change changes the result
    is_container: bool = False  # patterns may start here, and the folders below are the format's too
    splits: Mapping[str, str] = {}  # the entries that belong to splits of a dataset, each with the name of its split
    has_episodes: bool = False  # its tables hold the steps of episodes, which the column `episode_index` tells apart
    is_array: bool = False  # the folder is one array, whose pieces are all the files below it


class BrokenArray(SourceArray):
    """An array, or a container, that cannot be read. That is an error only where a field might need it."""

    cause: Exception | str = ""
    source_folder: str = ""

    @classmethod
    def at(cls, file: SourceFile, cause: Exception | str, inner: str = "") -> "BrokenArray":
        path, root = place_in(file, inner)
        place = path, root, file.file, file.source
        return cls(*place, "broken", np.dtype("V1"), (), cause=cause, source_folder=file.source_folder)

    @property
    def may_be_container(self) -> bool:
        """Whether it is a file that might have held several arrays."""
        return not self.root and not self.path.endswith(ARRAY_SUFFIX)

    def error(self) -> DataError:
        if isinstance(self.cause, NotReadError):
            return unreadable(self.where, self.cause.with_lines(self.file, self.source_folder))
        return unreadable(self.where, self.cause)


def broken_among(arrays: Iterable[SourceArray]) -> list[BrokenArray]:
    """Those of the arrays that cannot be read. Testing `content` is several times as quick as `isinstance`."""
    return cast(list[BrokenArray], [array for array in arrays if array.content == "broken"])


class BrokenTable(BrokenArray):
    """A table's file that cannot be read."""

    is_table: ClassVar[bool] = True


class Listing(Struct):
    """What a format found in some files."""

    arrays: list[SourceArray] = []
    linked: list[str] = []  # further files that they draw on
    attributes: list[str] = []  # a sample of their names
    stamps: list[int] = []  # for a `one_array` format: each file's size and time, from when it was read

    @classmethod
    def joined(cls, listings: Iterable["Listing"]) -> "Listing":
        whole = cls()
        for listing in listings:
            whole.arrays += listing.arrays
            whole.linked += listing.linked
            whole.attributes += listing.attributes
            whole.stamps += listing.stamps
        return whole


def place_in(file: SourceFile, inner: str) -> tuple[str, int]:
    """The path and the root of an array with this name in the file; with no name, those of the file."""
    return (f"{file.path}/{inner}", len(file.path) + 1) if inner else (file.path, file.root)


def naturally(items: Iterable[T], path_of: Callable[[T], str]) -> list[T]:
    """The items in the natural order of their paths.

    A slash sorts first, then numbers, the shorter before the longer, then all other text.
    """
    items = sorted(items, key=path_of)  # which settles the ties
    paths = "\0".join(map(path_of, items))  # so that each step below is one call
    if len(set(paths.translate(_DIGITS_AS_ZERO).split("\0"))) == 1:  # they are numbered with equal widths
        return items
    parts = _NUMBER.split(paths.replace("/", "\1"))
    parts[1::2] = [f"\2{chr(len(number) + 2)}{number}" for number in parts[1::2]]
    keys = "".join(parts).split("\0")
    return [items[at] for at in sorted(range(len(items)), key=keys.__getitem__)]


def in_walking_order(names: Iterable[str]) -> list[str]:
    """A folder's entries in natural order, without the hidden ones and what other programs leave there."""
    return naturally([name for name in names if name[0] != "." and name not in _LITTER], str)


def in_order(arrays: Iterable[A]) -> list[A]:
    """The arrays in the natural order of their paths."""
    return naturally(arrays, attrgetter("path"))


def mark_backups(files: Sequence[SourceFile]) -> None:
    """Mark each .zip whose SOURCE has other data, or whose members lie unpacked in another SOURCE."""
    archives = [file for file in files if file.format.name == "npz" and _is_archive(file.file)]
    if not archives:
        return
    others = [file for file in files if not _is_archive(file.file)]
    if not others:
        return
    sources, paths = {file.source for file in others}, {file.file for file in others}
    for archive in archives:
        archive.is_backup = archive.source in sources or not paths.isdisjoint(_extracted(archive.file))


def _is_archive(file: str) -> bool:
    return file.lower().endswith(".zip") and not file.lower().endswith(".zarr.zip")


def _extracted(file: str) -> Iterator[str]:
    """The paths that a zip's members would have once unpacked: beside it, or in a folder of its name."""
    import zipfile

    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:  # listing it reports the damage
        for name in archive.namelist():
            yield from (f"{os.path.dirname(file)}/{name}", f"{file[:-4]}/{name}")
