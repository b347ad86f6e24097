"""Megatron's indexed datasets: X.idx says where each sequence lies in X.bin.

After its header the index has each sequence's length (int32), its offset in bytes (int64), and then the number of each
document's first sequence (int64). fairseq writes the same without documents, and DeepSpeed with other dtype codes.
"""

import os
import struct
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import DType, Ints, boundaries
from padcli.base.words import shown
from padcli.errors import PolicyError, UnsupportedError, naming_errors
from padcli.formats.abilities import BareNumbers
from padcli.formats.base import BoxReader, OpenFiles, SourceArray, Span
from padcli.formats.listing import BrokenArray, Listing, SourceFile
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Elements, Sequences
from padcli.policy.settings import Location
from padcli.workers import Workers

_HEADER = struct.Struct("<9xQBQ")  # the version, the dtype's code and the number of sequences
# What each code may mean. 6 and 7 are floats in Megatron, whose forks disagree on the wider, and unsigned in DeepSpeed.
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f4 <f8 <u2", 7: "<f4 <u4 <f8", 8: "<u2 <u8"}
_DTYPES |= {9: "<u4", 10: "<u8"}
_SAMPLE = 2**16  # values


class IndexedSequences(SourceArray, BareNumbers):
    """The sequences of a pair. Its `file` is the index."""

    lengths_at: int = 0  # in the index
    documents: int = 0  # how many there are, if any has several sequences
    choices: Sequence["IndexedSequences"] = ()  # the same with each dtype that it may have, if there are several

    @property
    def bin_file(self) -> str:
        return _bin_file(self.file)

    @property
    def where(self) -> str:
        return shown(self.bin_file)

    def notes(self) -> dict[str, int]:
        return {"The sequences are parts of {count} document{s}, and each is padded by itself": self.documents}

    def for_field(self, field: Location) -> SourceArray:
        if not self.choices and field.raw is None:
            return self
        by_name = {choice.dtype.name: choice for choice in self.choices or [self]}
        if chosen := by_name.get(field.raw or field.dtype or ""):
            return chosen
        if field.raw is not None:
            raise PolicyError(
                f"The index of {self.where} says that it holds {' or '.join(by_name)}, and raw is {field.raw}. Mend "
                "raw. To convert the values, use dtype."
            )
        if field.dtype and np.dtype(field.dtype).kind in "iu" and self._has_no_whole_floats():
            return by_name["uint32"]
        raise PolicyError(
            f"{self.where} holds uint32 if DeepSpeed wrote it, and float32 if Megatron did; its index does not tell. "
            "padcli will not guess. Say which, as with --set dtype=uint32. To convert it to another dtype, say which "
            "in raw."
        )

    def _has_no_whole_floats(self) -> bool:
        """True if its first values would be subnormal floats, as token ids would. No integer dtype holds those."""
        with naming_errors(self.where):
            return bool(0 < np.fromfile(self.bin_file, "<u4", _SAMPLE).max(initial=0) < 2**23)

    def open(self, files: OpenFiles) -> BoxReader:
        raise UnsupportedError("its rows are sequences already, so it takes no placeholder. Write * in its place.")

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Elements:
        with naming_errors(shown(self.file)):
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
    if version != 1 or code not in _DTYPES:
        raise UnsupportedError(
            f"its version, {version}, or its dtype code, {code}, is unknown. Read the .bin with raw."
        )
    has_documents = size != _HEADER.size + 12 * count
    lengths_at = _HEADER.size + 8 if has_documents else _HEADER.size
    documents_at, document_bounds = lengths_at + 12 * count, int.from_bytes(header[_HEADER.size : lengths_at], "little")
    if size < (needed := documents_at + 8 * document_bounds):
        raise ValueError(f"it is truncated: its header claims {needed:,} bytes, and it holds {size:,}")
    if not os.path.isfile(_bin_file(file.file)):
        raise ValueError(f"its values are in {shown(_bin_file(file.file))}, which is missing")
    dtypes = _fitting_dtypes(code, file.file, lengths_at, count)
    array = IndexedSequences(path, 0, file.file, file.source, "vlen", dtypes[0], (count,), lengths_at=lengths_at)
    if (np.diff(np.fromfile(file.file, "<i8", document_bounds, offset=documents_at)) > 1).any():
        array.documents = document_bounds - 1
    if len(dtypes) > 1:
        array.choices = [replace(array, dtype=dtype) for dtype in dtypes]
    return array


def _bin_file(index: str) -> str:
    return os.path.splitext(index)[0] + ".bin"


def _read_index(file: str, lengths_at: int, count: int) -> tuple[Ints, Ints]:
    lengths = np.fromfile(file, "<i4", count, offset=lengths_at).astype(np.int64)
    return lengths, np.fromfile(file, "<i8", count, offset=lengths_at + 4 * count).astype(np.int64, copy=False)


def _fitting_dtypes(code: int, file: str, lengths_at: int, count: int) -> list[DType]:
    """The dtypes of this code whose width is nearest to what the size of the .bin gives."""
    dtypes = [np.dtype(name) for name in _DTYPES[code].split()]
    if len(dtypes) == 1:
        return dtypes
    values, size = int(np.fromfile(file, "<i4", count, offset=lengths_at).sum()), os.path.getsize(_bin_file(file))
    nearest = min(dtypes, key=lambda dtype: abs(dtype.itemsize * values - size))
    return [dtype for dtype in dtypes if dtype.itemsize == nearest.itemsize] if values else [nearest]
