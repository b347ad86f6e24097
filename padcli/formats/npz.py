"""The .npz format: a zip of .npy files. A zip that holds a Zarr store is handed on."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import IO, ClassVar

import numpy as np

from padcli.base.arrays import Array, Shape
from padcli.base.words import shown
from padcli.errors import naming_errors
from padcli.formats import npy
from padcli.formats.abilities import Checksummed
from padcli.formats.base import (
    BLOCK_BYTES,
    Box,
    BoxReader,
    OpenFiles,
    SourceArray,
    Span,
    box_shape,
    covering_boxes,
    reader_of,
    whole_box,
)
from padcli.formats.listing import BrokenArray, Listing, SourceFile, in_order, place_in
from padcli.formats.scratch import Scratch, ScratchFile, SmallCopies
from padcli.formats.sequences import Elements
from padcli.formats.views import unfolded
from padcli.formats.zips import (
    StoredMember,
    check_directory,
    is_litter,
    locate,
    member_start,
    open_binary,
    open_member,
    read_member,
)
from padcli.workers import IMPORTED_BY_TASKS, Workers

IMPORTED_BY_TASKS.update(["padcli.formats.zarr", "zarr"])

_USUAL_HEADER = 128  # bytes
_MANY_MEMBERS = 64  # from which small ones are copied together


class NpzMember(SourceArray, Checksummed):
    """A .npy file in a zip. It can only be read from its start, and its checksum is checked at its end."""

    member: StoredMember = StoredMember(0, 0, 0, 0, 0)
    header_size: int = 0

    seekable: ClassVar[bool] = False

    @property
    def chunks(self) -> Shape:
        return self.shape

    @contextmanager
    def _stream(self, files: OpenFiles) -> Iterator[IO[bytes]]:
        with open_member(files.get(self.file, open_binary), self.member) as stream:
            stream.read(self.header_size)
            yield stream

    def _as_array(self, data: bytes, shape: Shape, offset: int = 0) -> Array:
        return np.ndarray(shape, self.dtype, data, offset, order="F" if self.fortran else "C")

    def _whole(self, files: OpenFiles) -> Array:
        return self._as_array(read_member(files.get(self.file, open_binary), self.member), self.shape, self.header_size)

    def open(self, files: OpenFiles) -> BoxReader:
        if not self.dtype.hasobject:
            return reader_of(self._whole(files))
        with self._stream(files) as stream:
            array = npy.unpickled(stream, self.member.size, self.shape)
            stream.read()
            return reader_of(array)

    def boxes(self) -> list[Box]:
        """Boxes that cover it, in the order of its bytes."""
        step = -1 if self.fortran else 1
        return [box[::step] for box in covering_boxes(self.shape[::step], (1,) * len(self.shape), self.dtype.itemsize)]

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        if self.dtype.hasobject:
            yield from super().blocks(files)
            return
        with naming_errors(self.where):
            if self.nbytes <= BLOCK_BYTES:
                yield whole_box(self.shape), self._whole(files)
                return
            with self._stream(files) as stream:
                for box in self.boxes():
                    shape = box_shape(box)
                    yield box, self._as_array(stream.read(math.prod(shape) * self.dtype.itemsize), shape)

    def uncopied(self) -> SourceArray | None:
        return None if self.member.is_compressed else self.in_file(self.file, self.member.offset + self.header_size)

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        from padcli.formats.objects import unpack_pickled

        return unpack_pickled(self, scratch)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return Listing(list(workers.map(partial(_list_zips, scratch), files, file_of=attrgetter("file"))))


def _list_zips(scratch: Scratch, files: Sequence[SourceFile]) -> list[SourceArray]:
    copies = scratch.small_copies()
    arrays: list[SourceArray] = []
    copied: dict[SourceArray, int] = {}  # each one's place in the copies
    for file in files:
        with naming_errors(shown(file.file)), open_binary(file.file) as opened, zipfile.ZipFile(opened) as archive:
            check_directory(opened, archive)
            members = _zarr_arrays(file, archive)
            if not members and not file.is_backup:
                many = len(files) * len(archive.infolist()) >= _MANY_MEMBERS
                members = _npy_members(file, opened, archive, copies if many else SmallCopies(None), copied)
        arrays += in_order(members)
    if copies.file and copies.save():
        arrays = [array.in_file(copies.file, copied[array]) if array in copied else array for array in arrays]
    return arrays


def _zarr_arrays(file: SourceFile, archive: zipfile.ZipFile) -> list[SourceArray]:
    if not any(name.endswith(("zarr.json", ".zarray")) for name in archive.namelist()):
        return []
    from padcli.formats.zarr import list_zipped

    return list_zipped(file, archive)


def _npy_members(
    file: SourceFile, opened: IO[bytes], archive: zipfile.ZipFile, copies: SmallCopies, copied: dict[SourceArray, int]
) -> list[SourceArray]:
    arrays: list[SourceArray] = []
    entries = {entry.filename: entry for entry in archive.infolist()}  # of equal names the last counts
    for name, entry in entries.items():
        if not name.endswith(".npy") or is_litter(name):
            if not file.file.lower().endswith(".zip"):
                locate(opened, entry)  # checks the name, as a damaged one would hide an array
            continue
        try:
            if entry.header_offset + entry.compress_size > archive.start_dir:
                raise ValueError("it is damaged: it claims more bytes than the file has")
            member, small = locate(opened, entry), copies.wants(entry.file_size)
            start = read_member(opened, member) if small else member_start(opened, member, _USUAL_HEADER)
            size = npy.header_size(start)
            header = npy.parse_header(start[:size] if size <= len(start) else member_start(opened, member, size))
            npy.check_size(header, entry.file_size)
        except Exception as error:  # a damaged member can cause nearly any
            arrays.append(BrokenArray.at(file, error, name[:-4]))
            continue
        place = *place_in(file, name[:-4]), file.file, file.source
        arrays += unfolded(NpzMember(*place, *header[:4], member=member, header_size=size))
        if small and header.content == "numbers":
            copied[arrays[-1]] = copies.add(start[size:])
    return arrays
