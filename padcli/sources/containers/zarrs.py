"""Zarr 2 and 3, in a folder or a zip.

Chunks with the usual codecs are decoded here with numcodecs: zarr-python takes a millisecond to open an
array, and cannot open a Zarr 2 array of arrays. It reads the rest, such as sharded arrays.
"""

import io
import json
import math
import os
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from padcli.arrays import Array, DType, Shape
from padcli.sources.containers.pickles import load_array
from padcli.sources.containers.zips import Member, read_member
from padcli.sources.stored import Content, Form, Stored, content_of

METADATA = ("zarr.json", ".zarray")
_OBJECT_CODECS: dict[str, Content] = {"vlen-utf8": "text", "vlen-bytes": "text", "categorize": "text"}
_BYTE_CODECS = ("blosc", "gzip", "zstd")


class Chunking(NamedTuple):
    """How to find and decode the chunks. Without `codecs`, zarr-python must."""

    chunks: Shape
    prefix: tuple[str, ...]
    separator: str
    codecs: str | None  # JSON, in the order of decoding
    order: str
    fill: Any


class Detail(NamedTuple):
    chunking: Chunking
    absent: int  # chunks that read as the fill value
    zipped: tuple[str, dict[str, Member]] | None  # its name in a zip, and its chunks there


def describe(metadata: bytes, chunk_files: int) -> tuple[Form, Shape, Detail] | None:
    """What an array's metadata says; None for a group's."""
    try:
        about = json.loads(metadata)
        if about.get("node_type") == "group":
            return None
        shape = tuple(about["shape"])
        dtype, content, chunking = _version_2(about) if about["zarr_format"] == 2 else _version_3(about)
        sizes = (*shape, *chunking.chunks)
        if len(sizes) != 2 * len(shape) or not all(type(size) is int and size >= 0 for size in sizes):
            raise ValueError
        chunks = math.prod(-(-size // step) if size else 0 for size, step in zip(shape, chunking.chunks))
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, ZeroDivisionError):
        raise ValueError("its Zarr metadata is damaged") from None
    return Form("zarr", content, dtype), shape, Detail(chunking, max(chunks - chunk_files, 0), None)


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
    return dtype, content, Chunking(chunks, prefix, separator, codecs, "C", about["fill_value"])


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


class ZarrArray:
    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.chunking, _, self.zipped = stored.detail
        self.chunks: Shape = self.chunking.chunks
        self.library = None if self.chunking.codecs is not None else self._open_with_library()

    def _open_with_library(self) -> Any:
        import zarr

        store: Any
        if self.zipped is None:
            store, path = zarr.storage.LocalStore(self.stored.file, read_only=True), ""
        else:
            store, path = zarr.storage.ZipStore(self.stored.file, mode="r"), self.zipped[0]
        array = zarr.open_array(store, path=path, mode="r", zarr_format=3)  # version 2 would allow pickles
        self.chunks = array.chunks  # of a sharded array, the inner ones
        return array

    def read(self, box: tuple[slice, ...]) -> Array:
        dtype = self.stored.form.dtype
        indices = product(*(range(p.start // n, -(-p.stop // n)) for p, n in zip(box, self.chunking.chunks)))
        if self.library is not None:
            if empty := next(filter(self._is_empty, map(self._key, indices)), None):
                raise ValueError(f"its chunk {empty} is empty")  # zarr-python takes such a shard for an absent one
            return np.asarray(self.library[box], dtype)
        found = np.empty([part.stop - part.start for part in box], dtype)
        if not found.size:
            return found
        for index in indices:
            into, out_of = [], []
            for part, step, at in zip(box, self.chunks, index):
                low, high = max(part.start, at * step), min(part.stop, (at + 1) * step)
                into.append(slice(low - part.start, high - part.start))
                out_of.append(slice(low - at * step, high - at * step))
            chunk = self._chunk(index)[tuple(out_of)] if index else self._chunk(index)
            if chunk.shape == found.shape:
                return chunk
            found[tuple(into)] = chunk
        return found

    def _key(self, index: Shape) -> str:
        return self.chunking.separator.join((*self.chunking.prefix, *map(str, index))) or "0"

    def _is_empty(self, key: str) -> bool:
        if self.zipped is not None:
            return key in self.zipped[1] and not self.zipped[1][key].size
        file = f"{self.stored.file}/{key}"
        return os.path.lexists(file) and not os.path.getsize(file)

    def _chunk(self, index: Shape) -> Array:
        key = self._key(index)
        dtype, data = self.stored.form.dtype, self._bytes(key)
        if data is None:
            return np.broadcast_to(self._fill(), self.chunks)
        try:
            for decode in _decoders(self.chunking.codecs):
                data = decode(data)
            values = np.asarray(data, object) if dtype.hasobject else ensure_contiguous_ndarray(data).view(dtype)
            return values.reshape(self.chunks, order=self.chunking.order)
        except Exception as error:
            raise ValueError(f"its chunk {key} cannot be decoded: {error}") from None

    def _bytes(self, key: str) -> Any:
        if self.zipped is not None:
            if key not in self.zipped[1]:
                return None
            with open(self.stored.file, "rb", buffering=0) as file:
                return read_member(file.fileno(), self.zipped[1][key])
        try:
            with open(f"{self.stored.file}/{key}", "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            if os.path.islink(f"{self.stored.file}/{key}"):
                raise
            return None

    def _fill(self) -> Array:
        fill, form = self.chunking.fill, self.stored.form
        scalar = np.zeros((), form.dtype)
        if form.content == "objects":
            scalar[()] = np.zeros(0)
        elif form.content == "text":
            scalar[()] = ""
        elif isinstance(fill, list):
            scalar[()] = complex(*map(float, fill))
        elif fill is not None:
            scalar[()] = float(fill) if isinstance(fill, str) else fill
        return scalar
