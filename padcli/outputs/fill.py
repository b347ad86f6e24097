"""The task that does the work: paint some tiles of one array, and hand them to a sink."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from padcli.arrays import Array
from padcli.kernel.targets import Target
from padcli.kernel.tiles import Tile
from padcli.outputs.checksums import Block

TILES_A_TASK = 16

Tiles = Iterator[tuple[Tile, Array]]  # each in its shape within the array; the next reuses its memory


class Sink(Protocol):
    def write(self, tiles: Tiles) -> list[Block]: ...


class WriteTask:
    """Running it twice writes the same bytes to the same places."""

    def __init__(self, target: Target, numbers: range, sink: Sink) -> None:
        self.target, self.numbers, self.sink = target, numbers, sink

    def __call__(self) -> list[Block]:
        return self.sink.write(self._painted())

    def __reduce__(self) -> tuple[Any, ...]:
        """Only its own slice of the plan travels with it."""
        first, last = (self.target.grid.tile(self.numbers[at]) for at in (0, -1))
        painter = self.target.painter.only(first.first_row, last.first_row + last.rows)
        return WriteTask, (self.target._replace(painter=painter), self.numbers, self.sink)

    @property
    def nbytes(self) -> int:
        grid = self.target.grid
        stop = grid.tile(self.numbers.stop).offset if self.numbers.stop < grid.tiles else grid.nbytes
        return stop - grid.tile(self.numbers.start).offset

    def _painted(self) -> Tiles:
        grid = self.target.grid
        memory = np.empty(math.prod(grid.chunk), self.target.dtype)
        for tile in map(grid.tile, self.numbers):
            cells = memory[: math.prod(tile.extent)]
            self.target.painter.paint(
                cells.reshape(tile.rows, *tile.extent[grid.leading :]), tile.first_row, tile.origin
            )
            yield tile, cells.reshape(tile.extent)


def shares(target: Target) -> list[range]:
    """The tiles of each task."""
    tiles = range(target.grid.tiles)
    return [tiles[at : at + TILES_A_TASK] for at in tiles[::TILES_A_TASK]]


def whole_chunk(cells: Array, chunk: tuple[int, ...]) -> Array:
    """HDF5 and Zarr store a chunk at an array's edge at its full size."""
    if cells.shape == chunk:
        return cells
    whole = np.zeros(chunk, cells.dtype)
    whole[tuple(map(slice, cells.shape))] = cells
    return whole
