"""The file formats that padcli reads: one module each, and one line in `FORMATS`.

A module is imported only when one of its files is met, since h5py alone takes as long to import as a small job.
"""

import os
import re
import struct
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Protocol, cast

from padcli.base.words import shown
from padcli.errors import REFUSED, naming_errors
from padcli.formats.base import SourceArray
from padcli.formats.listing import FolderEntries, Format, Listing, SourceFile, mark_backups
from padcli.formats.scratch import Scratch
from padcli.workers import Workers


class FormatModule(Protocol):
    """What a format's module defines."""

    def list_arrays(self, files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
        """The arrays of these files, file by file, and in natural order within each."""

    def read_folder(self, folder: str, is_file: Mapping[str, bool], in_container: bool) -> FolderEntries | None:
        """Only for a format with `folder_marks`: what the folder holds, or None if it is not this format's."""


def _texts(*suffixes: str) -> tuple[str, ...]:
    """The suffixes of text files, as they are and compressed."""
    return tuple(suffix + more for suffix in suffixes for more in ("", ".gz", ".zst"))


_HDF5_SUFFIXES = ("h5", "hdf5", "hdf", "he5", "h5ad", "nwb")
_ARROW_STREAM = b"\xff" * 4

FORMATS = {
    format.name: format
    for format in (
        Format("npy", ("npy",), one_array=True, headers=(b"\x93NUMPY",)),
        Format("npz", ("npz", "zip"), (b"PK\3\4",)),
        Format("hdf5", _HDF5_SUFFIXES, (b"\x89HDF\r\n\x1a\n",), user_block=True),
        Format("zarr", folder_marks=("zarr.json", ".zarray", ".zgroup"), folder_suffix=".zarr"),
        Format("megatron", signatures=(b"MMIDIDX\0\0",), companion=".bin"),
        Format("raw", signatures=(struct.pack("<2i", 20240520, 1), struct.pack("<2i", 20240801, 7))),
        Format("tables.parquet", ("parquet", "parq", "pq"), (b"PAR1\x15",), is_table=True),
        Format(
            "tables.ipc",
            ("arrow", "arrows", "feather", "ipc"),
            (b"ARROW1\0\0",),
            headers=(_ARROW_STREAM,),
            is_table=True,
        ),
        Format("tables.jsonl", _texts("jsonl", "ndjson"), is_table=True, common_suffixes=_texts("json")),
        Format("tables.csv", is_table=True, common_suffixes=_texts("csv", "tsv", "psv")),
        Format("tables.folders", folder_marks=("state.json", "dataset_dict.json", "dataset_info.json", "meta")),
        Format("refused", signatures=tuple(signature for kind in REFUSED for signature in kind)),
    )
}
BY_SUFFIX = {suffix: format for format in FORMATS.values() for suffix in format.suffixes}
BY_COMMON_SUFFIX = {suffix: format for format in FORMATS.values() for suffix in format.common_suffixes}
COMPRESSED = ("gz", "zst", "bz2", "xz")
KINDS = ".npy, .npz, HDF5, Zarr, Parquet, Arrow, JSON, CSV or Megatron"
_START_BYTES = 512
_TORCH_ZIP = re.compile(rb"PK\x03\x04.{26}[^/]+/data\.pkl", re.DOTALL)  # the name of its first member


def suffix_of(path: str) -> str:
    """A file's suffix in lower case and with no dot. That of a compressed table has two parts, as `jsonl.gz` does."""
    stem, dot, last = path.rpartition("/")[2].lstrip(".").lower().rpartition(".")
    both = f"{stem.rpartition('.')[2]}.{last}" if "." in stem else ""
    return both if both in BY_SUFFIX or both in BY_COMMON_SUFFIX else last if dot else ""


def flush_open_files(files: Sequence[str]) -> None:
    """Have the program that called padcli put on the disk what it holds back of these files."""
    if "h5py" in sys.modules:
        from padcli.formats.hdf5.files import flush

        flush(files)


def _module(format: Format) -> FormatModule:
    return cast(FormatModule, import_module(f"{__name__}.{format.name}"))


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    """The arrays of files of any formats, file by file, and in natural order within each."""
    mark_backups(files)
    by_format: dict[str, list[SourceFile]] = {}
    for file in files:
        by_format.setdefault(file.format.name, []).append(file)
    listing = Listing.joined(_module(own[0].format).list_arrays(own, workers, scratch) for own in by_format.values())
    if len(by_format) > 1:
        listing.arrays = in_file_order(listing.arrays, files)
    return listing


def in_file_order(arrays: list[SourceArray], files: Sequence[SourceFile]) -> list[SourceArray]:
    place = {file.file: at for at, file in enumerate(files)}
    return sorted(arrays, key=lambda array: place.get(array.file, len(place)))


def index_beside(file: str) -> str:
    """The path that the index of a file of values has, if there is one."""
    return os.path.splitext(file)[0] + ".idx"


def is_store(folder: str) -> bool:
    """Whether the folder is a container or an array, as a Zarr store is."""
    marks = (mark for format in FORMATS.values() if format.folder_suffix for mark in format.folder_marks)
    return any(os.path.exists(f"{folder}/{mark}") for mark in marks)


def read_folder(
    folder: str, path: str, is_file: Mapping[str, bool], owner: Format | None
) -> tuple[Format | None, FolderEntries]:
    """The format that claims a folder, if any, and what the folder holds by that format's rules."""
    for format in FORMATS.values():
        is_named = format.folder_suffix and path.endswith(format.folder_suffix)
        may_be_its = format is owner or is_named or any(mark in is_file for mark in format.folder_marks)
        if may_be_its and (entries := _module(format).read_folder(folder, is_file, format is owner)):
            return format, entries
    return None, FolderEntries()


def by_signature(file: str) -> Format | None:
    """The format that the file's first bytes show, if any."""
    with naming_errors(shown(file)), open(file, "rb", buffering=0) as opened:
        size, start = os.fstat(opened.fileno()).st_size, opened.read(_START_BYTES)
        if _TORCH_ZIP.match(start):
            return None
        for format in FORMATS.values():
            if start.startswith(format.signatures):
                return format
            if not format.user_block:
                continue
            for power in range(9, size.bit_length()):
                if os.pread(opened.fileno(), 64, 2**power).startswith(format.signatures):
                    return format
    return None


def is_torch_zip(file: str) -> bool:
    """Whether `torch.save` wrote it, under any suffix."""
    with naming_errors(shown(file)), open(file, "rb") as opened:
        return bool(_TORCH_ZIP.match(opened.read(_START_BYTES)))
