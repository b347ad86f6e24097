"""Find the arrays of Zarr 2 and Zarr 3 stores, in a folder or a zip."""

import base64
import json
import os
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from padcli.base.storage import is_slow
from padcli.errors import UnsupportedError, refusal
from padcli.formats import cf
from padcli.formats.base import SourceArray
from padcli.formats.cf_ragged import Storage, with_ragged_fitted
from padcli.formats.listing import BrokenArray, FolderEntries, Listing, SourceFile, place_in
from padcli.formats.scratch import Scratch
from padcli.formats.views import unfolded
from padcli.formats.zarr.array import SlowZarrArray, ZarrArray
from padcli.formats.zarr.metadata import array_metadata
from padcli.formats.zips import is_litter
from padcli.workers import InProcess, Workers

_ARRAY_METADATA = ("zarr.json", ".zarray")
_METADATA = (*_ARRAY_METADATA, ".zgroup")
_ATTRIBUTES = ".zattrs"  # of version 2
_CHUNK_NAME = re.compile(r"c|(c\.)?[0-9.]+")

_FileReader = Callable[[str], bytes | None]  # the bytes of a file in an array's folder; None if there is none


def read_folder(folder: str, is_file: Mapping[str, bool], in_container: bool) -> FolderEntries:
    """What a folder of a store is: a group or an array. A group within a store needs no metadata of its own."""
    if metadata := next((name for name in _METADATA if name in is_file), None):
        is_array = _is_array(folder, metadata)
        files = [metadata, _ATTRIBUTES] if is_array and _ATTRIBUTES in is_file else [metadata]
        return FolderEntries(metadata=files, is_container=not is_array, is_array=is_array)
    # Folders that are named as chunks may also be arrays.
    chunks = [name for name in is_file if _CHUNK_NAME.fullmatch(name) and not is_store(f"{folder}/{name}")]
    if chunks or not (in_container or is_file):
        raise ValueError("it is part of a Zarr store, but has no metadata file")
    return FolderEntries(is_container=True)


def is_store(folder: str) -> bool:
    """Whether the folder has Zarr metadata."""
    return any(os.path.exists(f"{folder}/{name}") for name in _METADATA)


def _is_array(folder: str, metadata: str) -> bool:
    if metadata != "zarr.json":
        return metadata == ".zarray"
    try:
        with open(f"{folder}/{metadata}", "rb") as file:
            return bool(json.load(file)["node_type"] != "group")
    except (OSError, ValueError, KeyError, TypeError):
        return True  # listing it reports the damage


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    arrays = list(workers.map(_list_folders, files, file_of=attrgetter("file")))
    return Listing(with_ragged_fitted(arrays, _storage_of, workers))


def _storage_of(array: SourceArray) -> Storage:
    assert isinstance(array, ZarrArray)
    return Storage(array.dimensions, array.fill_value())


def _list_folders(folders: Sequence[SourceFile]) -> list[SourceArray]:
    arrays = []
    for folder in folders:
        arrays += _described(folder, "", partial(_read_in_folder, folder.file), folder.pieces)
    return arrays


def _read_in_folder(folder: str, name: str) -> bytes | None:
    try:
        with open(f"{folder}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        if os.path.lexists(f"{folder}/{name}"):  # a broken link
            raise
        return None


def _read_in_zip(archive: zipfile.ZipFile, folder: str, name: str) -> bytes | None:
    try:
        return archive.read(f"{folder}/{name}".lstrip("/"))
    except KeyError:
        return None


def list_zipped(file: SourceFile, archive: zipfile.ZipFile) -> list[SourceArray]:
    """The arrays of a store in an open zip."""
    names = [name for name in dict.fromkeys(archive.namelist()) if not is_litter(name)]
    nodes: dict[str, str] = {}  # each one's metadata; a store that was migrated to version 3 has that of both
    for metadata in _METADATA:
        for folder, _, last in (name.rpartition("/") for name in names if name.endswith(metadata)):
            if last == metadata:
                nodes.setdefault(folder, last)
    top = os.path.commonpath(list(nodes)) if nodes else ""  # `zip -r` keeps the store's own folder
    if not top.endswith(".zarr") and nodes.get(top, ".zarray") == ".zarray":
        top = ""
    pieces: dict[str, list[str]] = {folder: [] for folder, metadata in nodes.items() if metadata != ".zgroup"}
    for name in names:
        folder, _, last = name.rpartition("/")
        while folder and folder not in pieces:
            folder = folder.rpartition("/")[0]
        if folder in pieces and last[:1] not in ("", ".") and last != "zarr.json":
            pieces[folder].append(name[len(folder) :].lstrip("/"))
    arrays = []
    for folder, keys in pieces.items():
        arrays += _described(file, folder[len(top) :].lstrip("/"), partial(_read_in_zip, archive, folder), keys, folder)
    return with_ragged_fitted(arrays, _storage_of, InProcess())


def _described(
    file: SourceFile, inner: str, read: _FileReader, keys: Sequence[str], in_zip: str | None = None
) -> list[SourceArray]:
    """The arrays that a folder's metadata describes: one, or the members of records, or none for a group."""
    try:
        about = _parsed(read("zarr.json") or read(".zarray") or b"")
        if about.get("node_type") == "group":
            return []
        content, dtype, shape, chunking = array_metadata(about, keys)
        place, absent = (*place_in(file, inner), file.file, file.source), chunking.absent(shape, keys)
        is_own = in_zip is None and chunking.codecs is not None  # zarr-python overlaps its reads by itself
        kind = SlowZarrArray if is_own and is_slow(keys, lambda key: f"{file.file}/{key}") else ZarrArray
        array = kind(*place, content, dtype, shape, chunking=chunking, absent=absent, in_zip=in_zip)
        if content == "numbers" and (attributes := _xarray_attributes(about, read)):
            array.dimensions = attributes["_ARRAY_DIMENSIONS"]
            return [cf.as_variable(array, attributes)]
        return unfolded(array)
    except (OSError, UnsupportedError) as error:
        return [BrokenArray.at(file, error, inner)]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, ZeroDivisionError):
        return [BrokenArray.at(file, "its Zarr metadata is damaged", inner)]


def _parsed(text: bytes) -> Any:
    if cause := refusal(text):
        raise UnsupportedError(f"as for its metadata, {cause}")
    return json.loads(text)


def _xarray_attributes(about: dict[str, Any], read: _FileReader) -> dict[str, Any]:
    """The attributes of an array that names its dimensions, as xarray's do, with `_FillValue` as a number."""
    if about["zarr_format"] == 2:
        attributes: dict[str, Any] = _parsed(read(_ATTRIBUTES) or b"{}")
        if "_ARRAY_DIMENSIONS" not in attributes:
            return {}
        fill = about["fill_value"]
        if fill is None:
            return attributes
        return attributes | {"_FillValue": float(fill) if isinstance(fill, str) else fill}  # as "-Infinity"
    if about["shape"] and not about.get("dimension_names"):
        return {}
    attributes = (about.get("attributes") or {}) | {"_ARRAY_DIMENSIONS": about.get("dimension_names") or []}
    if isinstance(fill := attributes.get("_FillValue"), str) and fill.endswith("="):  # a double, in Base64
        return attributes | {"_FillValue": np.frombuffer(base64.b64decode(fill), "<f8")}
    return attributes
