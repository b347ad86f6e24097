"""Megatron's indexed datasets: X.idx says where each sequence lies in X.bin.

After its header the index has each sequence's length (int32), its offset in bytes (int64), and then the documents'
boundaries, which are not used. fairseq writes the same, without documents.
"""

import os
import struct
from collections.abc import Sequence

import numpy as np

from padcli.arrays import DType, Ints, boundaries
from padcli.errors import UnsupportedError, reading
from padcli.formats.base import BoxReader, BrokenArray, Listing, OpenFiles, SourceArray, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.sequences import Elements, Sequences
from padcli.words import shown
from padcli.workers import Workers

_HEADER = struct.Struct("<9xQBQ")  # the version, the dtype's code and the number of sequences
_INTEGERS = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_FLOATS = (6, 7)  # Megatron's forks disagree on which is the wider


class IndexedSequences(SourceArray):
    """Its `file` is the index."""

    lengths_at: int = 0

    @property
    def bin_file(self) -> str:
        return _bin_file(self.file)

    @property
    def where(self) -> str:
        return shown(self.bin_file)

    def open(self, files: OpenFiles) -> BoxReader:
        raise UnsupportedError("its rows are sequences already, so it takes no placeholder. Write * in its place.")

    def elements(self, rows: range, scratch_file: str) -> Elements:
        with reading(shown(self.file)):
            lengths, offsets = _read_index(self.file, self.lengths_at, self.shape[0])
            ends = boundaries(lengths) * self.dtype.itemsize
            size = os.path.getsize(self.bin_file)
            if (wrong := (lengths < 0) | (offsets != ends[:-1]) | (ends[1:] > size)).any():
                row = int(wrong.argmax())
                raise ValueError(
                    f"it does not fit {self.where}, which has {size:,} bytes: row {row:,} claims {lengths[row]:,} "
                    f"values from byte {offsets[row]:,}, and the row before ends at byte {ends[row]:,}"
                )
            if ends[-1] != size:
                raise ValueError(f"it accounts for {ends[-1]:,} bytes of {self.where}, which has {size:,}")
        return {None: Sequences.within(self.in_file(self.bin_file, 0), offsets, lengths[:, None])}


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    listing = Listing()
    for file in files:
        path = os.path.splitext(file.path)[0]
        try:
            listing.arrays.append(_array(path, file))
        except (OSError, ValueError, UnsupportedError) as error:
            listing.arrays.append(BrokenArray.at(SourceFile(path, 0, file.file, file.source, file.format), error))
    return listing


def _array(path: str, file: SourceFile) -> IndexedSequences:
    with open(file.file, "rb") as index:
        header, size = index.read(_HEADER.size + 8), os.fstat(index.fileno()).st_size
    if len(header) < _HEADER.size:
        raise ValueError("it is truncated within its header")
    version, code, count = _HEADER.unpack_from(header)
    if version != 1 or code not in (*_INTEGERS, *_FLOATS):
        raise UnsupportedError(
            f"its version, {version}, or its dtype code, {code}, is unknown. Read the .bin with raw."
        )
    has_documents = size != _HEADER.size + 12 * count
    lengths_at = _HEADER.size + 8 if has_documents else _HEADER.size
    needed = lengths_at + 12 * count + 8 * int.from_bytes(header[_HEADER.size : lengths_at], "little")
    if size < needed:
        raise ValueError(f"it is truncated: its header claims {needed:,} bytes, and it holds {size:,}")
    dtype = np.dtype(_INTEGERS[code]) if code in _INTEGERS else _float_dtype(file.file, lengths_at, count)
    array = IndexedSequences(path, 0, file.file, file.source, "vlen", dtype, (count,), lengths_at=lengths_at)
    if not os.path.isfile(array.bin_file):
        raise ValueError(f"its values are in {array.where}, which is missing")
    return array


def _bin_file(index: str) -> str:
    return os.path.splitext(index)[0] + ".bin"


def _read_index(file: str, lengths_at: int, count: int) -> tuple[Ints, Ints]:
    lengths = np.fromfile(file, "<i4", count, offset=lengths_at).astype(np.int64)
    return lengths, np.fromfile(file, "<i8", count, offset=lengths_at + 4 * count).astype(np.int64, copy=False)


def _float_dtype(file: str, lengths_at: int, count: int) -> DType:
    """The width that the size of the .bin gives. The offsets must then agree with it."""
    lengths, _ = _read_index(file, lengths_at, count)
    return np.dtype("<f8" if os.path.getsize(_bin_file(file)) > 4 * lengths.sum() else "<f4")
