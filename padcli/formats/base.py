"""The interface between the formats and the rest of padcli: a `SourceArray`, read in boxes or spans of rows."""

import io
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from padcli.base.arrays import Array, DType, RowSet, Shape
from padcli.base.tiling import Tiling
from padcli.base.words import shown
from padcli.columns.elements import NUMBER_KINDS
from padcli.errors import naming_errors
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.policy.settings import Location

if TYPE_CHECKING:
    from padcli.formats.sequences import DecodedArray

ARRAY_SUFFIX = ".npy"  # of a file that is one array; a pattern may leave it out
MOST_DEPTH = 64  # of folders or groups
BLOCK_BYTES = 2**22  # decoded at once, unless one chunk is larger
_MOST_SEQUENCES = 2**17  # of a vlen array that are decoded at once
_USUAL_SEQUENCE_BYTES = 128
_MOST_UNMAPPED = 2**18  # bytes of an array that are quicker to read than to map

Box = tuple[slice, ...]  # each slice has its start and stop
BoxReader = Callable[[Box], Array]
# The rows of `vlen` are sequences of one dtype; those of `objects` may be anything, dicts too.
Content = Literal["numbers", "vlen", "objects", "text", "other", "broken"]


def content_of(dtype: DType) -> Content:
    """What an array of this dtype holds."""
    if dtype.kind in NUMBER_KINDS:
        return "numbers"
    if dtype.kind == "O":
        return "objects"
    return "text" if dtype.kind in "SUT" else "other"


class Span(NamedTuple):
    """Consecutive rows of an array, which are decoded together."""

    rows: range
    size: int  # roughly, in bytes
    batches: range = range(0)  # of a table: the row groups, record batches or blocks of lines that hold them


def spans_of_sequences(count: int, step: int = 1) -> list[Span]:
    """Spans for so many rows of unknown size, of a bounded number each. They start at multiples of `step`."""
    rows, most = range(count), step * max(_MOST_SEQUENCES // step, 1)
    return [Span(part := rows[first : first + most], len(part) * _USUAL_SEQUENCE_BYTES) for first in rows[::most]]


class OpenFiles:
    """Keeps the last file open, as the next array is likely in it too. Not to be shared by threads or forks."""

    def __init__(self) -> None:
        self._opened: tuple[str, object] | None = None
        self._file: Any = None

    def get(self, name: str, opener: Callable[[str], Any]) -> Any:
        if (name, opener) != self._opened:
            self.close()
            self._file = opener(name)
            self._opened = name, opener
        return self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._opened, self._file = None, None

    def __enter__(self) -> "OpenFiles":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __del__ = close


class SourceArray(Struct, gc=False, eq=False):
    """An array in a source. This class reads one that lies in a file as it would in memory.

    A format whose arrays must be decoded overrides `open` and `chunks`; if their rows are sequences, `decode` too.
    Every other member has a default that suits most formats, and `abilities.py` has what only a few can do.
    """

    path: str  # from its SOURCE
    root: int  # where the name within its container starts in the path; 0 if it is in none
    file: str
    source: int
    content: Content
    dtype: DType
    shape: Shape
    fortran: bool = False
    data_file: str = ""  # where its bytes lie, if they can be read in place
    offset: int = 0  # of those bytes

    may_crash: ClassVar[bool] = False  # a damaged file can crash the library that decodes it
    has_slow_chunks: ClassVar[bool] = False  # its chunks are many files on slow storage
    seekable: ClassVar[bool] = True  # its blocks can be decoded in any order
    reads_any_rows: ClassVar[bool] = False  # reading some rows costs only their own bytes, and needs no library
    is_column: ClassVar[bool] = False  # of a table or of records, so that its name is a field's
    is_table: ClassVar[bool] = False  # in a table's file, which may only describe the arrays beside it
    has_own_dtype: ClassVar[bool] = True  # Python numbers have none

    @property
    def inner(self) -> str:
        """Its path within its container."""
        return self.path[self.root :]

    @property
    def outer_file(self) -> str:
        """The file or store that a user would name. An array may have a folder of its own in it."""
        return self.file.removesuffix("/" + self.inner) if self.root else self.file

    @property
    def where(self) -> str:
        """Its name in a message."""
        return shown(f"{self.outer_file}/{self.inner}" if self.root else self.file)

    def row_name(self, row: int) -> str:
        """The name of one of its rows in a message."""
        return f"row {row:,}"

    @property
    def is_risky(self) -> bool:
        """Whether only a worker may read it: damage could crash its library, or make its pickle fill the memory."""
        return not self.data_file and (self.may_crash or self.content != "numbers")

    @property
    def needs_a_process(self) -> bool:
        """Whether threads cannot decode it side by side. Unpickling sets a limit on the whole process's memory."""
        return self.content == "objects"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def chunks(self) -> Shape:
        """The smallest box that can be decoded by itself."""
        return (1,) * len(self.shape)

    @property
    def holds(self) -> str:
        """What is in it, if its content is `text` or `other`, with the way to read it if there is one."""
        return "text" if self.content == "text" else "data that is not numbers"

    @property
    def time_unit(self) -> str:
        """What its numbers count, if they stand for times. The arrays of one field must agree in it."""
        return ""

    def notes(self) -> dict[str, int]:
        """What the summary must say of it, as phrases with `{count}` and `{s}`, each with this array's count."""
        return {}

    def for_field(self, field: Location) -> "SourceArray":
        """The array as a field with these settings reads it; the same object every time."""
        return self

    def with_nans(self, dtype: DType) -> "SourceArray":
        """The array as floats that this dtype holds, with NaN for each null among its numbers."""
        return self

    def open(self, files: OpenFiles) -> BoxReader:
        """A function that reads any box. It may hold only until `files` opens another file."""
        data: Any = b""
        if self.nbytes > _MOST_UNMAPPED:
            data = np.memmap(self.data_file, np.uint8, "r", self.offset, (self.nbytes,))
        elif self.nbytes:
            data = os.pread(files.get(self.data_file, io.FileIO).fileno(), self.nbytes, self.offset)
        return reader_of(np.ndarray(self.shape, self.dtype, data, order="F" if self.fortran else "C"))

    def boxes(self) -> list[Box]:
        """Boxes of whole chunks that cover it, in the order of their corners."""
        return covering_boxes(self.shape, self.chunks, self.dtype.itemsize)

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        """Its data, box by box, in bounded memory. Only a `seekable` array takes a choice of its `boxes`."""
        with naming_errors(self.where):
            read = self.open(files)
            for box in self.boxes() if boxes is None else boxes:
                yield box, read(box)

    def read(self) -> Array:
        """All of it."""
        with naming_errors(self.where), OpenFiles() as files:
            return self.open(files)(whole_box(self.shape))

    def in_file(self, data_file: str, offset: int) -> "SourceArray":
        """The same array, with its bytes in this file."""
        place = self.path, self.root, self.file, self.source
        return SourceArray(*place, "numbers", self.dtype, self.shape, self.fortran, data_file, offset)

    @property
    def needs_decoding(self) -> bool:
        """True if its nulls and the shapes of its rows are unknown until they are decoded, as a column's are."""
        return False

    @property
    def nulls(self) -> RowSet:
        """The rows of a decoded plain array that hold a null which is no NaN."""
        return RowSet()

    @property
    def has_nulls(self) -> bool:
        return False

    def spans(self) -> list[Span]:
        """The rows that each call of `decode` takes."""
        count = self.shape[0] if self.shape else 1
        return [Span(range(count), count * _USUAL_SEQUENCE_BYTES)]

    def decoded_in_listing(self, span: Span, scratch: Scratch) -> Any:
        """What `decode` would return, if listing has found that already; otherwise None."""
        return None

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> Any:
        """On a worker: find where these rows lie, or else add them to the scratch file. The result is for `decoded`."""
        raise NotImplementedError

    def decoded(self, results: list[Any], scratch: Scratch) -> "DecodedArray | None":
        """What is known of it, given what `decode` returned for each span; None if those are its `Elements`."""
        return None


def reader_of(array: Array) -> BoxReader:
    """A function that reads any box of an array in memory."""
    return lambda box: array[box] if box else array


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def chunks_in(box: Box, chunks: Shape) -> Iterator[tuple[Shape, Box, Box]]:
    """Each chunk that a box touches: its index, and where the cells that they share lie in the box and in the chunk."""
    sides = []
    for part, step in zip(box, chunks):
        side = []
        for index in range(part.start // step, -(-part.stop // step)):
            low, high = max(part.start, index * step), min(part.stop, (index + 1) * step)
            in_box = slice(low - part.start, high - part.start)
            side.append((index, in_box, slice(low - index * step, high - index * step)))
        sides.append(side)
    for chunk in itertools.product(*sides):
        indices, in_boxes, in_chunks = zip(*chunk) if chunk else ((), (), ())
        yield indices, in_boxes, in_chunks


def covering_boxes(shape: Shape, chunks: Shape, itemsize: int) -> list[Box]:
    """Boxes of about `BLOCK_BYTES`, each as wide as can be in the last dimensions."""
    if 0 in shape:
        return []
    if math.prod(shape) * itemsize <= BLOCK_BYTES:
        return [whole_box(shape)]
    counts = tuple(-(-size // step) for size, step in zip(shape, chunks))
    tiling = Tiling.of(counts, math.prod(chunks) * itemsize, 0, BLOCK_BYTES)
    sides = []
    for size, step, count in zip(shape, chunks, tiling.chunk):
        sides.append([slice(low, min(low + step * count, size)) for low in range(0, size, step * count)])
    return list(itertools.product(*sides))


class _PythonNumbers(SourceArray):
    has_own_dtype: ClassVar[bool] = False


def in_scratch(file: str, dtype: DType, shape: Shape = (), has_own_dtype: bool = True) -> SourceArray:
    """The array that a scratch file holds from its start."""
    kind = SourceArray if has_own_dtype else _PythonNumbers
    return kind("", 0, file, 0, "numbers", dtype, shape, data_file=file)
