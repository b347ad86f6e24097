"""HDF5 datasets that cannot be read in place."""

import io
import math
import operator
import os
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import h5py
import numpy as np
from h5py import h5d, h5o, h5s, h5t, h5z

from padcli.base.arrays import Array, Shape, as_bytes
from padcli.base.disk import read_at
from padcli.errors import DataError, UnsupportedError, naming_errors
from padcli.formats.abilities import PlainChunks
from padcli.formats.base import (
    BLOCK_BYTES,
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
from padcli.formats.hdf5.files import file_of, open_file
from padcli.formats.hdf5.vlen import locate_rows
from padcli.formats.scratch import ScratchFile
from padcli.formats.sequences import Elements, Sequences
from padcli.formats.views import View
from padcli.policy.settings import Location
from padcli.workers import IMPORTED_BY_TASKS

IMPORTED_BY_TASKS.update(["hdf5plugin", "padcli.formats.objects"])

_MOST_VLEN_ROWS = 256  # that h5py reads at once
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, h5z.FILTER_LZF}


class Hdf5Array(SourceArray, PlainChunks):
    """A dataset that the library must decode. If its elements are arrays, their dimensions follow its own."""

    chunk_shape: Shape = ()
    unwritten: int = 0
    unwritten_unit: str = ""  # what that counts, as a phrase for `notes`
    is_unfiltered: bool = False  # it is chunked, and its stored bytes are NumPy's own

    may_crash: ClassVar[bool] = True
    needs_a_process: ClassVar[bool] = True  # h5py has one lock

    @property
    def chunks(self) -> Shape:
        return self.chunk_shape

    def notes(self) -> dict[str, int]:
        return {f"{{count}} {self.unwritten_unit} read as the fill value": self.unwritten}

    @property
    def has_plain_chunks(self) -> bool:
        return self.is_unfiltered and not self.unwritten

    def with_chunks_located(self) -> SourceArray:
        with naming_errors(self.where), OpenFiles() as files:
            dataset = self._dataset(files)
            # Versions of the library differ on whether the offset of a chunk counts the user block.
            if not os.path.samefile(file_of(dataset), self.file) or files.get(self.file, open_file).userblock_size:
                return self
            offsets = np.full([-(-size // step) for size, step in zip(self.shape, self.chunks)], -1)

            def note(chunk: Any) -> None:
                if chunk.size == math.prod(self.chunks) * self.dtype.itemsize:
                    offsets[tuple(map(operator.floordiv, chunk.chunk_offset, self.chunks))] = chunk.byte_offset

            dataset.chunk_iter(note)
        if offsets.min() < 0:
            return self
        place = self.path, self.root, self.file, self.source
        return _LocatedChunks(*place, "numbers", self.dtype, self.shape, chunk_shape=self.chunks, offsets=offsets)

    def _dataset(self, files: OpenFiles) -> Any:
        dataset = h5o.open(files.get(self.file, open_file).id, os.fsencode(self.inner))
        properties = dataset.get_create_plist()
        if not _filters(properties).keys() <= _BUILT_IN_FILTERS or properties.get_layout() == h5d.VIRTUAL:
            import hdf5plugin  # noqa: F401 - importing it registers its filters
        return dataset

    def open(self, files: OpenFiles) -> BoxReader:
        return partial(self._read_box, self._dataset(files))

    def _read_box(self, dataset: Any, box: Box) -> Array:
        try:
            if self.content == "numbers" and box == whole_box(self.shape) and dataset.rank == len(box):
                whole = np.zeros(self.shape, self.dtype)  # with fill_time="never", the library skips unwritten chunks
                dataset.read(h5s.ALL, h5s.ALL, whole)
                return whole
            block = _read_selection(dataset, box, self.content == "vlen")
        except OSError:
            _refuse_missing_filters(dataset)
            raise
        if self.content == "vlen" and not self.dtype.isnative:  # h5py labels such rows as native, unswapped
            return np.fromiter((row.view(self.dtype) for row in block), object, len(block))
        return block

    def spans(self) -> list[Span]:
        if len(self.shape) != 1:
            raise DataError(
                f"{self.where} is a vlen array of shape {self.shape}, so its sequences have no one "
                "order. Save it with one dimension, or leave it out with exclude."
            )
        return spans_of_sequences(self.shape[0])

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        rows = span.rows
        with naming_errors(self.where):
            dataset = self._dataset(files)
            _refuse_missing_filters(dataset)
            if located := locate_rows(dataset, rows):
                offsets, lengths = located
                return {None: Sequences.within(self.in_file(file_of(dataset), 0), offsets, lengths[:, None])}
        return _unpacked(self, self.each_row(rows), rows, scratch)

    def each_row(self, rows: range) -> Iterator[Array]:
        """These vlen rows, one by one. Their size shows only once they are read, so the number read at once adapts."""
        with naming_errors(self.where), OpenFiles() as files:
            read, first, step = self.open(files), rows.start, 1
            while first < rows.stop:
                block = read((slice(first, min(first + step, rows.stop)),))
                yield from block
                first += step
                size = sum(map(len, block)) * self.dtype.itemsize
                step = max(min(2 * step, step * BLOCK_BYTES // (size or 1), _MOST_VLEN_ROWS), 1)


class _LocatedChunks(SourceArray, kw_only=True):
    """An uncompressed chunked dataset, which is read from the file itself."""

    chunk_shape: Shape
    offsets: Array  # of each chunk in the file, with a dimension for each of the dataset's
    reads_any_rows: ClassVar[bool] = True

    def open(self, files: OpenFiles) -> BoxReader:
        return partial(self._read_box, files.get(self.file, io.FileIO).fileno())

    def _read_box(self, descriptor: int, box: Box) -> Array:
        block = np.empty(box_shape(box), self.dtype)
        for index, into, (rows, *across) in chunks_in(box, self.chunk_shape):
            stored = np.empty((rows.stop - rows.start, *self.chunk_shape[1:]), self.dtype)
            offset = int(self.offsets[index]) + rows.start * stored[0].nbytes
            if not read_at(descriptor, as_bytes(stored).data, offset):
                raise ValueError("it is truncated")
            block[into] = stored[(slice(None), *across)]
        return block


class VlenView(View, kw_only=True):
    """A sequence from each row of a dataset: a vlen member of records, a member of vlen records, or packed values."""

    stored: Hdf5Array
    each: View  # converts one row

    @property
    def is_column(self) -> bool:  # type: ignore[override]
        return self.each.is_column

    @property
    def time_unit(self) -> str:
        return self.each.time_unit

    def notes(self) -> dict[str, int]:
        return self.stored.notes() | self.each.notes()

    def for_field(self, field: Location) -> SourceArray:
        return self if self.each.for_field(field) is self.each else self.stored

    def convert(self, block: Array) -> Array:
        return np.fromiter(map(self.each.convert, block.flat), object, block.size).reshape(block.shape)

    def open(self, files: OpenFiles) -> BoxReader:
        read_stored = self.stored.open(files)
        return lambda box: self.convert(read_stored(box))

    def spans(self) -> list[Span]:
        return self.stored.spans()

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        return _unpacked(self, self._each_row(span.rows), span.rows, scratch)

    def _each_row(self, rows: range) -> Iterator[Array]:
        with naming_errors(self.where):
            yield from map(self.each.convert, self.stored.each_row(rows))


def _unpacked(array: SourceArray, sequences: Iterator[Array], rows: range, scratch: ScratchFile) -> Elements:
    from padcli.formats.objects import unpack

    return unpack(sequences, scratch, lambda at: f"{array.where}[{rows[at]}]")


def _read_selection(dataset: Any, box: Box, is_vlen: bool) -> Array:
    outer = box[: dataset.rank]
    if is_vlen or not outer or 0 in box_shape(outer):
        block = np.asarray(h5py.Dataset(dataset, readonly=True)[outer])
    else:
        block, selection = np.zeros(box_shape(outer), dataset.dtype), dataset.get_space()
        selection.select_hyperslab(tuple(part.start for part in outer), box_shape(outer))
        dataset.read(h5s.create_simple(box_shape(outer)), selection, block, h5t.py_create(dataset.dtype))
    return reader_of(block)(whole_box(box_shape(outer)) + box[dataset.rank :])


def _filters(properties: Any) -> dict[int, bytes]:
    """The names of a dataset's filters, by their numbers."""
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return {number: name for number, _, _, name in filters}


def _refuse_missing_filters(dataset: Any) -> None:
    for number, name in _filters(dataset.get_create_plist()).items():
        if not h5z.filter_avail(number):
            called = f" ({os.fsdecode(name)})" if name else ""
            raise UnsupportedError(
                f"it needs the HDF5 filter {number}{called}, which is not installed. Set HDF5_PLUGIN_PATH to a folder "
                "that has it, or rewrite the file with h5repack -f GZIP=4 on a machine that does."
            ) from None
