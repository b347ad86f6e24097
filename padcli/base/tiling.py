"""Divide an array into tiles, each of which is one stretch of its bytes."""

import math
from typing import NamedTuple

from padcli.base.arrays import Shape

TILE_BYTES = 2**20


class Tile(NamedTuple):
    """Some whole rows of an array, or a window of one row."""

    place: Shape  # among the tiles
    extent: Shape
    offset: int  # in the array, in bytes
    first_row: int
    rows: int
    origin: Shape  # in the row


class Tiling(NamedTuple):
    """Each tile is one stretch of the array's bytes. The first `leading` dimensions count rows."""

    shape: Shape
    itemsize: int
    leading: int
    chunk: Shape

    @classmethod
    def of(cls, shape: Shape, itemsize: int, leading: int, most_bytes: int = TILE_BYTES) -> "Tiling":
        """The tiling with the largest tiles that are no larger than `most_bytes`."""
        chunk, room = [], most_bytes // itemsize
        for size in reversed(shape):
            steps = -(-size // max(room, 1))
            chunk.append(-(-size // steps) if size else 1)  # even steps leave the least over
            room = room // chunk[-1] if steps <= 1 else 0
        return cls(shape, itemsize, leading, tuple(reversed(chunk)))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def tiles(self) -> int:
        return math.prod(-(-size // step) for size, step in zip(self.shape, self.chunk))

    def tile(self, number: int) -> Tile:
        index: Shape = ()
        for size, step in zip(reversed(self.shape), reversed(self.chunk)):
            number, at = divmod(number, -(-size // step))
            index = (at, *index)
        corner = tuple(at * step for at, step in zip(index, self.chunk))
        extent = tuple(min(step, size - low) for size, step, low in zip(self.shape, self.chunk, corner))
        flat = 0
        for size, low in zip(self.shape, corner):
            flat = flat * size + low
        first_row, rows = flat // math.prod(self.shape[self.leading :]), math.prod(extent[: self.leading])
        return Tile(index, extent, flat * self.itemsize, first_row, rows, corner[self.leading :])

    def slices(self, tile: Tile) -> tuple[slice, ...]:
        """The index that picks a tile from the array."""
        corner = (at * step for at, step in zip(tile.place, self.chunk))
        return tuple(slice(low, low + size) for low, size in zip(corner, tile.extent))
