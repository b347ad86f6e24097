"""What the metadata of a Zarr 2 or Zarr 3 array says."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from padcli.base.arrays import DType, Shape
from padcli.errors import UnsupportedError
from padcli.formats.base import Content, content_of

_OBJECT_CODECS: dict[str, Content] = {"vlen-utf8": "text", "vlen-bytes": "text", "categorize": "text"}
_BYTE_CODECS = ("blosc", "gzip", "zstd")
_KEY_PREFIXES = {"default": ("c",), "v2": ()}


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

    def absent(self, shape: Shape, files: Sequence[str]) -> int:
        """How many of the chunks of an array of this shape are not among the files, which may include strays."""
        counts = [-(-size // step) if size else 0 for size, step in zip(shape, self.chunks)]
        return math.prod(counts) - sum(self._is_key(file, counts) for file in files)

    def _is_key(self, file: str, counts: list[int]) -> bool:
        parts = file.split(self.separator)[len(self.prefix) :] if counts else []
        if len(parts) != len(counts) or not all(map(str.isdecimal, parts)):
            return False
        index = tuple(map(int, parts))
        return all(map(int.__lt__, index, counts)) and self.key(index) == file


class ArrayMetadata(NamedTuple):
    """What padcli needs of an array's metadata, in either version."""

    content: Content
    dtype: DType
    shape: Shape
    chunking: Chunking


def array_metadata(about: dict[str, Any], files: Sequence[str]) -> ArrayMetadata:
    """Read the parsed JSON of an array, given the files below it. Damage can raise nearly any error."""
    metadata = _version_2(about, files) if about["zarr_format"] == 2 else _version_3(about)
    sizes = (*metadata.shape, *metadata.chunking.chunks)
    if len(sizes) != 2 * len(metadata.shape) or not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("its shape and its chunks do not fit")
    return metadata


def unknown(what: str, name: object) -> UnsupportedError:
    """The cause to give for a codec, a dtype or the like that padcli does not know."""
    return UnsupportedError(
        f"its Zarr {what} is {name}, which padcli does not know. Write it again with a standard one, or leave it out "
        "with exclude."
    )


def _version_2(about: dict[str, Any], files: Sequence[str]) -> ArrayMetadata:
    stated, shape = about["dtype"], tuple(about["shape"])
    try:
        dtype = descr_to_dtype(stated)
    except TypeError:
        raise unknown("dtype", stated) from None
    if dtype.names and dtype.hasobject:
        raise unknown("dtype", stated)
    codecs = [codec for codec in [about["compressor"], *reversed(about.get("filters") or [])] if codec]
    content = content_of(dtype)
    if content == "objects":
        content = _OBJECT_CODECS.get(codecs[-1]["id"], content)
    separator = about.get("dimension_separator")
    chunking = Chunking(
        tuple(about["chunks"]), (), separator or ".", json.dumps(codecs), about["order"], about["fill_value"]
    )
    if not separator and any("/" in file for file in files):  # as a NestedDirectoryStore wrote them, without a word
        nested = chunking._replace(separator="/")
        chunking = min(chunking, nested, key=lambda choice: choice.absent(shape, files))
    return ArrayMetadata(content, dtype, shape, chunking)


def _version_3(about: dict[str, Any]) -> ArrayMetadata:
    content, dtype = _data_type(about["data_type"])
    first, *rest = about["codecs"]
    is_plain = first["name"] == "bytes" and all(codec["name"] in _BYTE_CODECS for codec in rest)
    needs_library = about.get("storage_transformers") or str(about["fill_value"]).startswith("0x")
    codecs = None
    if content == "numbers" and is_plain and not needs_library:
        dtype = dtype.newbyteorder(">" if first.get("configuration", {}).get("endian") == "big" else "<")
        codecs = json.dumps([{"id": codec["name"]} for codec in reversed(rest)])
    tiling, keys = about["chunk_grid"], about["chunk_key_encoding"]
    if tiling["name"] != "regular":
        raise unknown("chunk grid", tiling["name"])
    if keys["name"] not in _KEY_PREFIXES:
        raise unknown("chunk key encoding", keys["name"])
    prefix = _KEY_PREFIXES[keys["name"]]
    separator = keys.get("configuration", {}).get("separator", "/" if prefix else ".")
    chunks = tuple(tiling["configuration"]["chunk_shape"])
    inner_chunks = tuple(first["configuration"]["chunk_shape"]) if first["name"] == "sharding_indexed" else None
    chunking = Chunking(chunks, prefix, separator, codecs, "C", about["fill_value"], inner_chunks)
    return ArrayMetadata(content, dtype, tuple(about["shape"]), chunking)


def _data_type(stated: Any) -> tuple[Content, DType]:
    name = stated if isinstance(stated, str) else stated["name"]
    if name.rstrip("0123456789") in ("bool", "int", "uint", "float", "complex") and name in np.sctypeDict:
        return "numbers", np.dtype(name)
    if name.endswith(("string", "utf8", "utf32", "bytes")):
        return "text", np.dtype("O")
    from zarr.dtype import data_type_registry

    try:
        return "other", data_type_registry.match_json(stated, zarr_format=3).to_native_dtype()
    except ValueError:
        raise unknown("dtype", name) from None
