"""The .npz format: a zip of .npy files. A zip that holds a Zarr store is handed on."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, ClassVar

import numpy as np

from padcli.arrays import Array, Shape
from padcli.errors import reading
from padcli.formats import npy
from padcli.formats.base import (
    Box,
    BoxReader,
    BrokenArray,
    Listing,
    OpenFiles,
    SourceArray,
    SourceFile,
    box_shape,
    covering_boxes,
    place_in,
    reader_of,
)
from padcli.formats.order import in_order
from padcli.formats.scratch import Scratch, SmallCopies
from padcli.formats.sequences import Elements
from padcli.formats.zips import check_directory, data_offset, is_litter, open_member, open_zip
from padcli.tasks import in_batches
from padcli.words import shown
from padcli.workers import Workers

_ZIPS_A_TASK = 256
_MANY_MEMBERS = 64  # from which small ones are copied together


class NpzMember(SourceArray):
    """It can only be read from its start, and its checksum is checked at its end."""

    header_size: int = 0
    stored_at: int = -1  # the offset of its entry in the zip, if it is not compressed

    seekable: ClassVar[bool] = False

    @property
    def chunks(self) -> Shape:
        return self.shape

    @contextmanager
    def _stream(self, files: OpenFiles) -> Iterator[IO[bytes]]:
        with open_member(files.get(self.file, open_zip), f"{self.inner}.npy") as stream:
            stream.read(self.header_size)
            yield stream

    def _next_block(self, stream: IO[bytes], shape: Shape) -> Array:
        data = stream.read(math.prod(shape) * self.dtype.itemsize)
        return np.ndarray(shape, self.dtype, data, order="F" if self.fortran else "C")

    def open(self, files: OpenFiles) -> BoxReader:
        with self._stream(files) as stream:
            if not self.dtype.hasobject:
                return reader_of(self._next_block(stream, self.shape))
            size = files.get(self.file, open_zip).getinfo(f"{self.inner}.npy").file_size
            array = npy.unpickled(stream, size, self.shape)
            stream.read()
            return reader_of(array)

    def boxes(self) -> list[Box]:
        """In the order of its bytes."""
        step = -1 if self.fortran else 1
        return [box[::step] for box in covering_boxes(self.shape[::step], (1,) * len(self.shape), self.dtype.itemsize)]

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        if self.dtype.hasobject:
            yield from super().blocks(files)
            return
        with reading(self.where), self._stream(files) as stream:
            for box in self.boxes():
                yield box, self._next_block(stream, box_shape(box))

    def uncopied(self) -> SourceArray | None:
        if self.stored_at < 0:
            return None
        with reading(self.where):
            return self.in_file(self.file, data_offset(self.file, self.stored_at) + self.header_size)

    def elements(self, rows: range, scratch_file: str) -> Elements:
        from padcli.formats.objects import unpack_pickled

        return unpack_pickled(self, scratch_file)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    tasks = [partial(_list_zips, batch, scratch.small_copies()) for batch in in_batches(files, _ZIPS_A_TASK)]
    return Listing.joined(workers.run(tasks, light=True))


def _list_zips(files: Sequence[SourceFile], copies: SmallCopies) -> Listing:
    arrays: list[SourceArray] = []
    copied: dict[SourceArray, int] = {}  # each one's place in the copies
    for file in files:
        with reading(shown(file.file)), open_zip(file.file) as archive:
            check_directory(archive)
            members = _zarr_arrays(file, archive)
            if not members and not file.file.lower().endswith(".zip"):
                many = len(files) * len(archive.infolist()) >= _MANY_MEMBERS
                members = _npy_members(file, archive, copies if many else SmallCopies(None), copied)
        arrays += in_order(members)
    if copies.file and copies.save():
        arrays = [array.in_file(copies.file, copied[array]) if array in copied else array for array in arrays]
    return Listing(arrays)


def _zarr_arrays(file: SourceFile, archive: zipfile.ZipFile) -> list[SourceArray]:
    if not any(name.endswith(("zarr.json", ".zarray")) for name in archive.namelist()):
        return []
    from padcli.formats.zarr import list_zipped

    return list_zipped(file, archive)


def _npy_members(
    file: SourceFile, archive: zipfile.ZipFile, copies: SmallCopies, copied: dict[SourceArray, int]
) -> list[SourceArray]:
    arrays: list[SourceArray] = []
    entries = {entry.filename: entry for entry in archive.infolist()}  # of equal names the last counts
    for name, entry in entries.items():
        if not name.endswith(".npy") or is_litter(name):
            archive.open(entry).close()  # checks the name, as a damaged one would hide an array
            continue
        try:
            if entry.header_offset + entry.compress_size > archive.start_dir:
                raise ValueError("it is damaged: it claims more bytes than the file has")
            small = copies.wants(entry.file_size)
            with open_member(archive, name) as stream:
                start = stream.read(entry.file_size if small else 12)
                size = npy.header_size(start)
                header = npy.parse_header(start[:size] + stream.read(max(size - len(start), 0)))
            npy.check_size(header, entry.file_size)
        except Exception as error:  # a damaged member can cause nearly any
            arrays.append(BrokenArray.at(file, error, name[:-4]))
            continue
        stored_at = entry.header_offset if entry.compress_type == zipfile.ZIP_STORED else -1
        place = *place_in(file, name[:-4]), file.file, file.source
        arrays.append(NpzMember(*place, *header[:4], header_size=size, stored_at=stored_at))
        if small and header.content == "numbers":
            copied[arrays[-1]] = copies.add(start[size:])
    return arrays
