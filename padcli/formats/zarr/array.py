"""Read the chunks of a Zarr array.

Those with the usual codecs are decoded here with numcodecs: zarr-python takes a millisecond to open an
array, and cannot open a Zarr 2 array of arrays. It reads the rest, such as sharded arrays.
"""

import base64
import io
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray
from numcodecs.errors import UnknownCodecError

from padcli.base.arrays import Array, Shape
from padcli.base.storage import overlapped, threads_for
from padcli.errors import LFS_POINTER, UnsupportedError, naming_errors, refusal
from padcli.formats.base import (
    Box,
    BoxReader,
    OpenFiles,
    SourceArray,
    Span,
    box_shape,
    chunks_in,
    reader_of,
    spans_of_sequences,
    whole_box,
)
from padcli.formats.objects import load_array, unpack
from padcli.formats.scratch import ScratchFile
from padcli.formats.sequences import Elements
from padcli.formats.zarr.metadata import Chunking, unknown
from padcli.formats.zips import locate, member_start, read_member
from padcli.workers import IMPORTED_BY_TASKS

IMPORTED_BY_TASKS.update(["zarr"])

_UNKNOWN_CODEC = re.compile("(?:Unknown codec:|implementation for codec) ('[^']*')")  # as zarr-python's versions say
_NUMBERS = re.compile(r"[<>|][biufc][0-9]+")


@lru_cache(maxsize=64)
def _decoders(codecs: str) -> list[Callable[[Any], Any]]:
    """A function for each codec in this JSON list."""
    numcodecs.blosc.use_threads = False  # the workers already fill the cores

    def decoder(codec: dict[str, Any]) -> Callable[[Any], Any]:
        if codec["id"] == "pickle":  # numcodecs would run whatever the pickle says
            return lambda data: load_array(io.BytesIO(data), len(data))
        if codec["id"] == "vlen-array" and np.dtype(codec["dtype"]).hasobject:
            raise ValueError("its Zarr metadata is damaged")
        try:
            decode = numcodecs.get_codec(codec).decode
        except UnknownCodecError:
            raise unknown("codec", codec["id"]) from None
        if codec["id"].startswith("vlen-"):
            return lambda data: decode(_whole_vlen(data))
        return (lambda data: decode(_whole_blosc(data))) if codec["id"] == "blosc" else decode

    return [decoder(codec) for codec in json.loads(codecs)]


def _whole_blosc(data: Any) -> Any:
    """The chunk, unless it is truncated. Blosc trusts its header, and would read past the end."""
    if len(data) < 16 or int.from_bytes(bytes(data[12:16]), "little") > len(data):
        raise ValueError("it is truncated")
    return data


def _whole_vlen(data: Any) -> Any:
    """The chunk, unless it is truncated. numcodecs would fill memory with as many elements as it claims."""
    if 4 * int.from_bytes(bytes(data[:4]), "little") >= len(data):
        raise ValueError("it is truncated")
    return data


class ZarrArray(SourceArray):
    """An array in a folder, or in a zipped store."""

    chunking: Chunking = Chunking((), (), "", None, "C", None)
    absent: int = 0  # chunks that read as the fill value
    in_zip: str | None = None  # its folder in a zipped store
    dimensions: Sequence[str] = ()  # their names, if xarray wrote it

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
        try:
            array = zarr.open_array(store, path=self.in_zip or "", mode="r", zarr_format=3)  # version 2 allows pickles
        except (KeyError, ValueError) as error:
            if codec := _UNKNOWN_CODEC.search(str(error)):
                raise unknown("codec", codec[1]) from None
            raise
        return partial(self._read_with_library, files, array)

    def spans(self) -> list[Span]:
        """Several spans for a VLenArray of numbers. Other objects may be dicts, whose keys are seen together."""
        codec = json.loads(self.chunking.codecs or "")[-1]
        if not self.shape or codec["id"] != "vlen-array" or not _NUMBERS.fullmatch(str(codec.get("dtype"))):
            return super().spans()
        return spans_of_sequences(self.shape[0], self.chunks[0] or 1)

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        return unpack(self._objects(span.rows), scratch, lambda at: f"{self.where}[{span.rows[at]}]")

    def _objects(self, rows: range) -> Iterator[Any]:
        if not self.shape:
            yield self.read()[()]
            return
        with naming_errors(self.where), OpenFiles() as files:
            read, step = self.open(files), self.chunks[0]
            for first in rows[::step]:
                yield from read((slice(first, min(first + step, rows.stop)), *whole_box(self.shape[1:])))

    def _read_with_library(self, files: OpenFiles, array: Any, box: Box) -> Array:
        for index, _, _ in chunks_in(box, self.chunking.chunks):
            key = self.chunking.key(index)
            if self._stored(files, key, len(LFS_POINTER)) == b"":
                raise ValueError(f"its chunk {key} is empty")  # zarr-python takes such a shard for an absent one
        return np.asarray(array[box], self.dtype)

    def _decode_box(self, files: OpenFiles, box: Box) -> Array:
        block = np.empty(box_shape(box), self.dtype)
        if not block.size:
            return block
        chunks = list(chunks_in(box, self.chunks))
        if len(chunks) == 1:
            index, _, out_of = chunks[0]
            return reader_of(self._chunk(files, self.chunking.key(index)))(out_of)

        def copy(chunk: tuple[Shape, Box, Box]) -> None:
            index, into, out_of = chunk
            block[into] = self._chunk(files, self.chunking.key(index))[out_of]

        overlapped(copy, chunks, self.has_slow_chunks, threads_for(math.prod(self.chunks) * self.dtype.itemsize))
        return block

    def _chunk(self, files: OpenFiles, key: str) -> Array:
        data: Any = self._stored(files, key)
        if data is None:
            return np.broadcast_to(self.fill_value(), self.chunks)
        decoders = _decoders(self.chunking.codecs)
        try:
            for decode in decoders:
                data = decode(data)
            if self.dtype.hasobject:
                values = np.asarray(data, object)
            else:
                values = ensure_contiguous_ndarray(data).view(self.dtype)
            return values.reshape(self.chunks, order="F" if self.chunking.order == "F" else "C")
        except Exception as error:
            raise ValueError(f"its chunk {key} cannot be decoded: {error}") from None

    def _stored(self, files: OpenFiles, key: str, most: int = -1) -> bytes | None:
        """A chunk's bytes, or None if it is absent."""
        try:
            if self.in_zip is None:
                with open(f"{self.file}/{key}", "rb", buffering=0) as file:
                    data = file.read(most)
            else:
                archive = files.get(self.file, zipfile.ZipFile)
                member = locate(archive.fp, archive.getinfo(f"{self.in_zip}/{key}".lstrip("/")))
                is_part = 0 <= most < member.size
                data = member_start(archive.fp, member, most) if is_part else read_member(archive.fp, member)
        except (FileNotFoundError, KeyError):
            if os.path.islink(f"{self.file}/{key}"):
                raise
            return None
        if data.startswith(LFS_POINTER):
            raise UnsupportedError(f"as for its chunk {key}, {refusal(data)}")
        return data

    def fill_value(self) -> Array:
        fill, scalar = self.chunking.fill, np.zeros((), self.dtype)
        if self.content == "objects":
            scalar[()] = np.zeros(0)
        elif self.content == "text":
            scalar[()] = ""
        elif self.dtype.names and fill is not None:
            scalar[()] = np.frombuffer(base64.b64decode(fill), self.dtype)[0]
        elif isinstance(fill, list):
            scalar[()] = complex(*map(float, fill))
        elif fill is not None:
            scalar[()] = float(fill) if isinstance(fill, str) and fill != "NaT" else fill
        return scalar


class SlowZarrArray(ZarrArray):
    """An array whose chunks are many files on slow storage."""

    has_slow_chunks: ClassVar[bool] = True
