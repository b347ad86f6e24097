"""Zarr 2 and 3, in a folder or a zip.

Chunks with the usual codecs are decoded here with numcodecs: zarr-python takes a millisecond to open an
array, and cannot open a Zarr 2 array of arrays. It reads the rest, such as sharded arrays.
"""

import io
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from padcli.arrays import Array, DType, Shape
from padcli.errors import reading
from padcli.formats.base import (
    Box,
    BoxReader,
    BrokenArray,
    Content,
    FolderEntries,
    Listing,
    OpenFiles,
    SourceArray,
    SourceFile,
    box_shape,
    content_of,
    place_in,
    reader_of,
)
from padcli.formats.objects import unpack
from padcli.formats.pickles import load_array
from padcli.formats.scratch import Scratch
from padcli.formats.sequences import Elements
from padcli.formats.zips import is_litter, open_member, open_zip
from padcli.tasks import in_batches
from padcli.workers import Workers

_ARRAY_METADATA = ("zarr.json", ".zarray")
_METADATA = (*_ARRAY_METADATA, ".zgroup")
_CHUNK_NAME = re.compile(r"c|(c\.)?[0-9.]+")
_OBJECT_CODECS: dict[str, Content] = {"vlen-utf8": "text", "vlen-bytes": "text", "categorize": "text"}
_BYTE_CODECS = ("blosc", "gzip", "zstd")
_ARRAYS_A_TASK = 512


class Chunking(NamedTuple):
    """How to find and decode the chunks. Without `codecs`, zarr-python must."""

    chunks: Shape  # of a sharded array, the shards
    prefix: tuple[str, ...]
    separator: str
    codecs: str | None  # JSON, in the order of decoding
    order: str
    fill: Any
    inner_chunks: Shape | None = None

    def key(self, index: Shape) -> str:
        return self.separator.join((*self.prefix, *map(str, index))) or "0"


def read_folder(folder: str, is_file: Mapping[str, bool], in_container: bool) -> FolderEntries:
    """A group or an array. A group within a store needs no metadata of its own."""
    if metadata := next((name for name in _METADATA if name in is_file), None):
        is_array = _is_array(folder, metadata)
        return FolderEntries(metadata=[metadata], is_container=not is_array, is_array=is_array)
    # Folders that are named as chunks may also be arrays.
    chunks = [name for name in is_file if _CHUNK_NAME.fullmatch(name) and not is_store(f"{folder}/{name}")]
    if chunks or not (in_container or is_file):
        raise ValueError("it is part of a Zarr store, but has no metadata file")
    return FolderEntries(is_container=True)


def is_store(folder: str) -> bool:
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
    tasks = [partial(_list_folders, batch) for batch in in_batches(files, _ARRAYS_A_TASK)]
    return Listing.joined(workers.run(tasks, light=True))


def _list_folders(folders: Sequence[SourceFile]) -> Listing:
    listing = Listing()
    for folder in folders:
        try:
            name = next(name for name in _ARRAY_METADATA if os.path.lexists(f"{folder.file}/{name}"))
            with open(f"{folder.file}/{name}", "rb", buffering=0) as file:
                listing.arrays += _described(folder, "", file.readall(), folder.pieces)
        except OSError as error:
            listing.arrays.append(BrokenArray.at(folder, error))
    return listing


def list_zipped(file: SourceFile, archive: Any) -> list[SourceArray]:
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
        text = archive.read(f"{folder}/{nodes[folder]}".lstrip("/"))
        arrays += _described(file, folder[len(top) :].lstrip("/"), text, keys, folder)
    return arrays


def _described(
    file: SourceFile, inner: str, metadata: bytes, keys: Sequence[str], in_zip: str | None = None
) -> list[SourceArray]:
    """The array that this metadata describes; none for a group's."""
    try:
        about = json.loads(metadata)
        if about.get("node_type") == "group":
            return []
        shape = tuple(about["shape"])
        dtype, content, chunking = _version_2(about) if about["zarr_format"] == 2 else _version_3(about)
        sizes = (*shape, *chunking.chunks)
        if len(sizes) != 2 * len(shape) or not all(type(size) is int and size >= 0 for size in sizes):
            raise ValueError
        chunks = math.prod(-(-size // step) if size else 0 for size, step in zip(shape, chunking.chunks))
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, ZeroDivisionError):
        return [BrokenArray.at(file, "its Zarr metadata is damaged", inner)]
    place = *place_in(file, inner), file.file, file.source
    return [
        ZarrArray(*place, content, dtype, shape, chunking=chunking, absent=max(chunks - len(keys), 0), in_zip=in_zip)
    ]


def _version_2(about: dict[str, Any]) -> tuple[DType, Content, Chunking]:
    dtype = np.dtype(about["dtype"] if isinstance(about["dtype"], str) else "V1")
    codecs = [codec for codec in [about["compressor"], *reversed(about.get("filters") or [])] if codec]
    content = content_of(dtype)
    if content == "objects":
        content = _OBJECT_CODECS.get(codecs[-1]["id"], content)
    separator = about.get("dimension_separator") or "."
    chunking = Chunking(tuple(about["chunks"]), (), separator, json.dumps(codecs), about["order"], about["fill_value"])
    return dtype, content, chunking


def _version_3(about: dict[str, Any]) -> tuple[DType, Content, Chunking]:
    kind = about["data_type"] if isinstance(about["data_type"], str) else about["data_type"]["name"]
    numeric = kind.rstrip("0123456789") in ("bool", "int", "uint", "float", "complex")
    dtype = np.dtype(kind if numeric else "O")
    content: Content = (
        "numbers" if numeric else "text" if "str" in kind or "utf" in kind or "bytes" in kind else "other"
    )
    first, *rest = about["codecs"]
    codecs = None
    if numeric and first["name"] == "bytes" and all(codec["name"] in _BYTE_CODECS for codec in rest):
        dtype = dtype.newbyteorder(">" if first.get("configuration", {}).get("endian") == "big" else "<")
        codecs = json.dumps([{"id": codec["name"]} for codec in reversed(rest)])
    keys = about["chunk_key_encoding"]
    prefix = {"default": ("c",), "v2": ()}[keys["name"]]
    separator = keys.get("configuration", {}).get("separator", "/" if prefix else ".")
    chunks = tuple(about["chunk_grid"]["configuration"]["chunk_shape"])
    if about.get("storage_transformers") or str(about["fill_value"]).startswith("0x"):
        codecs = None
    inner_chunks = tuple(first["configuration"]["chunk_shape"]) if first["name"] == "sharding_indexed" else None
    return dtype, content, Chunking(chunks, prefix, separator, codecs, "C", about["fill_value"], inner_chunks)


@lru_cache(maxsize=64)
def _decoders(codecs: str) -> list[Callable[[Any], Any]]:
    numcodecs.blosc.use_threads = False  # the workers already fill the cores

    def decoder(codec: dict[str, Any]) -> Callable[[Any], Any]:
        if codec["id"] == "pickle":  # numcodecs would run whatever the pickle says
            return lambda data: load_array(io.BytesIO(data), len(data))
        if codec["id"] == "vlen-array" and np.dtype(codec["dtype"]).hasobject:
            raise ValueError("its Zarr metadata is damaged")
        decode = numcodecs.get_codec(codec).decode
        if codec["id"].startswith("vlen-"):
            return lambda data: decode(_whole_vlen(data))
        return (lambda data: decode(_whole_blosc(data))) if codec["id"] == "blosc" else decode

    return [decoder(codec) for codec in json.loads(codecs)]


def _whole_blosc(data: Any) -> Any:
    """Blosc trusts its header, and would read past the end of a truncated chunk."""
    if len(data) < 16 or int.from_bytes(bytes(data[12:16]), "little") > len(data):
        raise ValueError("it is truncated")
    return data


def _whole_vlen(data: Any) -> Any:
    """numcodecs would fill memory with as many elements as the chunk claims."""
    if 4 * int.from_bytes(bytes(data[:4]), "little") >= len(data):
        raise ValueError("it is truncated")
    return data


class ZarrArray(SourceArray):
    chunking: Chunking = Chunking((), (), "", None, "C", None)
    absent: int = 0  # chunks that read as the fill value
    in_zip: str | None = None  # its folder in a zipped store

    may_crash: ClassVar[bool] = True

    @property
    def chunks(self) -> Shape:
        return self.chunking.inner_chunks or self.chunking.chunks

    def notes(self) -> dict[str, int]:
        return {"{count} absent Zarr chunk{s} read as the fill value": self.absent}

    def open(self, files: OpenFiles) -> BoxReader:
        if self.chunking.codecs is not None:
            return partial(self._decode_box, files)
        import zarr

        store: Any
        if self.in_zip is None:
            store = zarr.storage.LocalStore(self.file, read_only=True)
        else:
            store = zarr.storage.ZipStore(self.file, mode="r")
        array = zarr.open_array(store, path=self.in_zip or "", mode="r", zarr_format=3)  # version 2 allows pickles
        return partial(self._read_with_library, files, array)

    def elements(self, rows: range, scratch_file: str) -> Elements:
        return unpack(self._objects(), scratch_file, lambda at: f"{self.where}[{at}]")

    def _objects(self) -> Iterator[Any]:
        if not self.shape:
            yield self.read()[()]
            return
        rows, *rest = self.shape
        with reading(self.where), OpenFiles() as files:
            read, step = self.open(files), self.chunks[0]
            for first in range(0, rows, step):
                yield from read((slice(first, min(first + step, rows)), *(slice(0, size) for size in rest)))

    def _chunks_in(self, box: Box) -> Iterator[Shape]:
        return product(*(range(part.start // n, -(-part.stop // n)) for part, n in zip(box, self.chunking.chunks)))

    def _read_with_library(self, files: OpenFiles, array: Any, box: Box) -> Array:
        for key in map(self.chunking.key, self._chunks_in(box)):
            if self._stored(files, key, 1) == b"":
                raise ValueError(f"its chunk {key} is empty")  # zarr-python takes such a shard for an absent one
        return np.asarray(array[box], self.dtype)

    def _decode_box(self, files: OpenFiles, box: Box) -> Array:
        block = np.empty(box_shape(box), self.dtype)
        for index in self._chunks_in(box) if block.size else ():
            into, out_of = [], []
            for part, step, at in zip(box, self.chunks, index):
                low, high = max(part.start, at * step), min(part.stop, (at + 1) * step)
                into.append(slice(low - part.start, high - part.start))
                out_of.append(slice(low - at * step, high - at * step))
            cells = reader_of(self._chunk(files, self.chunking.key(index)))(tuple(out_of))
            if cells.shape == block.shape:
                return cells
            block[tuple(into)] = cells
        return block

    def _chunk(self, files: OpenFiles, key: str) -> Array:
        data: Any = self._stored(files, key)
        if data is None:
            return np.broadcast_to(self._fill_value(), self.chunks)
        try:
            for decode in _decoders(self.chunking.codecs):
                data = decode(data)
            values = (
                np.asarray(data, object) if self.dtype.hasobject else ensure_contiguous_ndarray(data).view(self.dtype)
            )
            return values.reshape(self.chunks, order="F" if self.chunking.order == "F" else "C")
        except Exception as error:
            raise ValueError(f"its chunk {key} cannot be decoded: {error}") from None

    def _stored(self, files: OpenFiles, key: str, most: int = -1) -> bytes | None:
        """A chunk's bytes, or None if it is absent."""
        try:
            if self.in_zip is None:
                with open(f"{self.file}/{key}", "rb", buffering=0) as file:
                    return file.read(most)
            with open_member(files.get(self.file, open_zip), f"{self.in_zip}/{key}".lstrip("/")) as member:
                return member.read(most)
        except (FileNotFoundError, KeyError):
            if os.path.islink(f"{self.file}/{key}"):
                raise
            return None

    def _fill_value(self) -> Array:
        fill, scalar = self.chunking.fill, np.zeros((), self.dtype)
        if self.content == "objects":
            scalar[()] = np.zeros(0)
        elif self.content == "text":
            scalar[()] = ""
        elif isinstance(fill, list):
            scalar[()] = complex(*map(float, fill))
        elif fill is not None:
            scalar[()] = float(fill) if isinstance(fill, str) else fill
        return scalar
