"""The task that paints tiles into a sink, and the sinks for arrays that are one stretch of a .npy or HDF5 file."""

import errno
import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace
from numpy.lib import format as npy_format

from padcli.base.arrays import Array, DType, Shape, as_bytes
from padcli.base.disk import open_in_place, read_at, sync
from padcli.base.tiling import TILE_BYTES, Tile, Tiling
from padcli.kernel.output_arrays import OutputArray
from padcli.outputs.manifest import Block
from padcli.outputs.writer import Segment, set_size, write_stretch

_TILES_A_BLOCK = 16  # which one task writes, and which has one checksum
_LEAST_BLOCKS = 6  # or about that, as even a small array may take long to read


class Sink(Protocol):
    """Where the tiles of a task are stored, and in what form."""

    def write(self, array: OutputArray, tiles: list[Tile]) -> list[Block]:
        """Paint and store the tiles. Returns the checksums of what is now in the output's files."""


class WriteTask:
    """Writes the tiles of these numbers. Running it twice writes the same bytes to the same places."""

    def __init__(self, array: OutputArray, numbers: range, sink: Sink) -> None:
        self.array, self.numbers, self.sink = array, numbers, sink

    def __call__(self) -> list[Block]:
        array, tiles = self.array, list(map(self.array.tiling.tile, self.numbers))
        if array.reads_slowly and tiles[0].extent[len(array.leading) :] == array.row_shape:
            array = replace(array, painter=PaintedRows.of(array, tiles[0].first_row, sum(tile.rows for tile in tiles)))
        return self.sink.write(array, tiles)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the task with only its own slice of the plan."""
        first, last = self.array.tiling.tile(self.numbers[0]), self.array.tiling.tile(self.numbers[-1])
        painter = self.array.painter.only(first.first_row, last.first_row + last.rows)
        return WriteTask, (replace(self.array, painter=painter), self.numbers, self.sink)

    @property
    def nbytes(self) -> int:
        return len(byte_range(self.array, self.numbers))


class PaintedRows(NamedTuple):
    """A painter that copies from rows painted all at once, so that their reads were in flight together."""

    rows: Array
    first_row: int

    @classmethod
    def of(cls, array: OutputArray, first_row: int, count: int) -> "PaintedRows":
        rows = np.empty((count, *array.row_shape), array.dtype)
        array.painter.paint(rows, first_row, (0,) * len(array.row_shape))
        return cls(rows, first_row)

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        tile[...] = self.rows[first_row - self.first_row :][: len(tile)]

    def only(self, first_row: int, stop_row: int) -> "PaintedRows":
        return self


def tile_groups(tiling: Tiling) -> list[range]:
    """The numbers of each task's tiles."""
    numbers, step = range(tiling.tiles), min(tiling.tiles // _LEAST_BLOCKS + 1, _TILES_A_BLOCK)
    return [numbers[first : first + step] for first in numbers[::step]]


def byte_range(array: OutputArray, numbers: range) -> range:
    """Where the tiles of these numbers lie in the array."""
    tiling = array.tiling
    last = tiling.tile(numbers[-1])
    return range(tiling.tile(numbers[0]).offset, last.offset + tile_bytes(array, last))


def tile_bytes(array: OutputArray, tile: Tile) -> int:
    """The size of a tile."""
    return math.prod(tile.extent) * array.dtype.itemsize


def paint_tile(array: OutputArray, tile: Tile, buffer: Array) -> None:
    """Paint into a buffer of bytes of the tile's size."""
    rows = buffer.view(array.dtype).reshape(tile.rows, *tile.extent[len(array.leading) :])
    array.painter.paint(rows, tile.first_row, tile.origin)


def painted_chunks(array: OutputArray, tiles: list[Tile]) -> Iterator[Array]:
    """Each tile as a chunk of HDF5 or Zarr. The next one reuses its memory."""
    chunk_shape = array.tiling.chunk
    memory = np.empty(math.prod(chunk_shape), array.dtype)
    for tile in tiles:
        cells = memory[: math.prod(tile.extent)]
        paint_tile(array, tile, as_bytes(cells))
        yield _at_full_size(cells.reshape(tile.extent), chunk_shape)


def _at_full_size(cells: Array, chunk_shape: Shape) -> Array:
    """A chunk at an array's edge is stored at the size of the others."""
    if cells.shape == chunk_shape:
        return cells
    chunk = np.zeros(chunk_shape, cells.dtype)
    chunk[tuple(map(slice, cells.shape))] = cells
    return chunk


class Workspace(NamedTuple):
    """Where and how a run writes."""

    staging: str
    new_scratch: Callable[[], str]
    shared: bool  # whether several tasks may write to one file, which is safe only on one machine
    direct: bool = False  # whether to bypass the page cache; `write_parts` decides


class FilePlan(NamedTuple):
    """How to make one file, or one store. Files are named from OUT."""

    files: list[str]  # besides those that the tasks report
    tasks: list[WriteTask]
    unsynced: Sequence[str] = ()  # the files that no task puts on the disk
    join: Callable[[], list[Block]] | None = None  # a task to run after the others
    spills: Sequence[str] = ()  # the scratch files that it joins


def npy_header(dtype: DType, shape: Shape) -> bytes:
    """The header of a .npy file in C order."""
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def plan_npy(file: str, array: OutputArray, workspace: Workspace) -> FilePlan:
    """Plan a .npy file, and write its header."""
    header = npy_header(array.dtype, array.shape)
    with open(f"{workspace.staging}/{file}", "wb") as opened:
        opened.write(header)
    return plan_stretches(file, {len(header): array}, workspace)


def plan_stretches(file: str, arrays: Mapping[int, OutputArray], workspace: Workspace) -> FilePlan:
    """Plan the arrays that start at these offsets of a staged file, which so far has only its headers."""
    path = f"{workspace.staging}/{file}"
    size = max([os.path.getsize(path), *(base + array.tiling.nbytes for base, array in arrays.items())])
    direct = workspace.direct and size > TILE_BYTES
    tasks, spills = [], {}
    for base, array in arrays.items():
        for numbers in tile_groups(array.tiling):
            within = byte_range(array, numbers)
            place = range(base + within.start, base + within.stop)
            if workspace.shared:
                tasks.append(WriteTask(array, numbers, _InPlace(path, file, place, direct)))
            else:
                spill = workspace.new_scratch()
                spills[spill] = place
                tasks.append(WriteTask(array, numbers, _Spilled(spill, file, place)))
    if spills:
        return FilePlan([file], tasks, join=partial(_join, path, size, spills, direct), spills=list(spills))
    set_size(path, size, direct)
    return FilePlan([file], tasks, unsynced=[file] if direct or not tasks else [])


class _InPlace(NamedTuple):
    """A sink for a stretch of the staged file itself."""

    path: str
    file: str
    place: range  # in the file
    direct: bool

    def write(self, array: OutputArray, tiles: list[Tile]) -> list[Block]:
        checksum = write_stretch(self.path, self.place.start, _painted(array, tiles), self.direct)
        return [Block(self.file, self.place.start, self.place.stop, checksum)]


class _Spilled(NamedTuple):
    """A sink for a scratch file that holds one stretch until `_join` copies it."""

    spill: str
    file: str
    place: range  # in the file

    def write(self, array: OutputArray, tiles: list[Tile]) -> list[Block]:
        open_in_place(self.spill).close()
        checksum = write_stretch(self.spill, 0, _painted(array, tiles), direct=False)
        return [Block(self.file, self.place.start, self.place.stop, checksum)]


def _painted(array: OutputArray, tiles: list[Tile]) -> list[Segment]:
    return [Segment(tile_bytes(array, tile), partial(paint_tile, array, tile)) for tile in tiles]


def _join(path: str, size: int, spills: dict[str, range], direct: bool) -> list[Block]:
    """Copy each scratch file to its place. Their tasks have reported the checksums."""
    set_size(path, size, direct)  # only now, so that later parts take no room twice
    for spill, place in spills.items():
        with open(spill, "rb") as opened:
            segments = [
                Segment(min(TILE_BYTES, len(place) - offset), partial(_read_spill, opened.fileno(), offset))
                for offset in range(0, len(place), TILE_BYTES)
            ]
            write_stretch(path, place.start, segments, direct)
    sync(path)
    return []


def _read_spill(descriptor: int, offset: int, buffer: Array) -> None:
    if not read_at(descriptor, buffer.data, offset):
        raise OSError(errno.EIO, "A scratch file is shorter than it was written")
