"""`padcli unpad`: the kernel's boxes again, with source and target swapped."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, Sizes, as_bytes, as_column, boundaries, c_strides, dot, pick, product
from padcli.disk import sync, writable_map, write_file
from padcli.errors import PolicyError, writing
from padcli.filenames import RECORDS
from padcli.jobs.output_reader import OutputReader
from padcli.jobs.verify import damage
from padcli.kernel.boxes import Boxes, Row, kept_boxes
from padcli.kernel.copy import Strided, copy_boxes
from padcli.kernel.tiles import Grid
from padcli.outputs.fill import TILES_A_TASK
from padcli.outputs.manifest import Manifest, PartInfo
from padcli.outputs.raw import npy_header
from padcli.plan.pieces import Pieces, Spans
from padcli.workers import Workers
from padcli.workers.local import uninterrupted


class _Destination(NamedTuple):
    memory: Array
    offsets: Ints  # of each sequence, in elements
    sizes: Sizes


def unpad(out: str, folder: str, workers: Workers) -> tuple[Manifest, int]:
    """Returns the output's manifest, and the number of sequences written."""
    output = OutputReader(out)
    with writing(folder), _staged(folder) as staging:
        output.refuse(damage(out, output.manifest, workers))
        pieces = [_pieces(output, part) for part in output.parts]
        kept = np.zeros(output.manifest.sequences, bool)
        for some in pieces:
            kept[some.sequence] = True
        if not kept.all():
            number = kept.cumsum() - 1
            pieces = [some._replace(sequence=number[some.sequence]) for some in pieces]
        index = kept.nonzero()[0]
        _save(f"{staging}/_index.npy", index)
        for name in output.settings.fields:
            _unpad_field(output, name, pieces, len(index), staging, workers)
    return output.manifest, len(index)


@contextmanager
def _staged(folder: str) -> Iterator[str]:
    existed, staging = os.path.lexists(folder), f"{folder}/{RECORDS}"  # so `pad` passes over it
    if existed and (not os.path.isdir(folder) or os.listdir(folder)):
        raise PolicyError(f"{folder} is not a new or empty folder, and unpad replaces nothing. Choose another.")
    os.makedirs(staging)
    try:
        yield staging
        with uninterrupted():
            for name in os.listdir(staging):
                os.rename(f"{staging}/{name}", f"{folder}/{name}")
            os.rmdir(staging)
            sync(folder)
    except BaseException:
        with uninterrupted(), suppress(OSError):
            shutil.rmtree(staging)
            if not existed:
                os.rmdir(folder)
        raise


def _save(path: str, array: Array) -> None:
    write_file(path, npy_header(array.dtype, array.shape), as_bytes(np.ascontiguousarray(array)).data)


def _pieces(output: OutputReader, part: PartInfo) -> Pieces:
    """Only the windows of a split have a start: any other cut leaves a sequence that begins where it was cut."""
    axes = output.settings.axes
    if "_segments" in part.arrays:
        row, place, length, sequence, start = output.whole(part.path, "_segments").T
        spans = {
            name: Spans(length, start if axis.truncate == "split" else None, length) for name, axis in axes.items()
        }
        return Pieces(sequence, spans, np.ascontiguousarray(row), place)
    spans = {}
    for name, axis in axes.items():
        length = output.axis_column(part, name, "lengths")
        spans[name] = Spans(
            length, output.axis_column(part, name, "starts") if axis.truncate == "split" else None, length
        )
    return Pieces(output.column(part, "_index")[:, 0], spans, np.arange(part.rows))


def _unpad_field(
    output: OutputReader, name: str, pieces: list[Pieces], count: int, folder: str, workers: Workers
) -> None:
    ragged, about = output.settings.fields[name].ragged, output.parts[0].arrays[name]
    dtype, sizes = np.dtype(about.dtype), list[Any](about.shape[output.leading :])
    for dim, axis in ragged.items():
        sizes[dim] = np.zeros(count, np.int64)
        for some in pieces:
            _, start, length = some.spans[axis]
            if start is None:
                sizes[dim][some.sequence] = length
            else:
                np.maximum.at(sizes[dim], some.sequence, start + length)
    offsets = boundaries(as_column(product(sizes), count))
    if not ragged:
        file, shape = f"{folder}/{name}.npy", (count, *sizes)
    elif list(ragged) == [0]:
        _save(f"{folder}/{name}.offsets.npy", rows := offsets if len(sizes) == 1 else boundaries(sizes[0]))
        file, shape = f"{folder}/{name}.values.npy", (int(rows[-1]), *sizes[1:])
    else:
        _save(f"{folder}/{name}.shapes.npy", np.stack([as_column(size, count) for size in sizes], axis=1))
        file, shape = f"{folder}/{name}.values.npy", (int(offsets[-1]),)
    write_file(file, header := npy_header(dtype, shape))
    destination = _Destination(as_bytes(writable_map(file, dtype, shape, len(header))), offsets, sizes)
    tasks = []
    for part, some in zip(output.parts, pieces):
        grid = Grid.of(tuple(part.arrays[name].shape), dtype.itemsize, output.leading)
        tiles = range(grid.tiles)
        for first in tiles[::TILES_A_TASK]:
            numbers = tiles[first : first + TILES_A_TASK]
            tasks.append(partial(_copy_tiles, output, part.path, name, some, grid, numbers, destination))
    list(workers.run(tasks, light=True))
    sync(file)


def _copy_tiles(
    output: OutputReader, path: str, name: str, pieces: Pieces, grid: Grid, numbers: range, destination: _Destination
) -> None:
    row = Row(grid.shape[grid.leading :], output.settings.fields[name].ragged, output.settings.axes)
    for tile in map(grid.tile, numbers):
        window = tile.extent[grid.leading :]
        boxes = _new_boxes(pieces.in_rows(tile.first_row, tile.first_row + tile.rows), row)
        boxes = boxes.clipped(tile.origin, window, row.shape)
        if len(boxes.row):
            cells = output.read(output.stored(path, name), tile.offset // grid.itemsize, (tile.rows, *window))
            strides = c_strides(pick(destination.sizes, boxes.sequence))
            offsets = (destination.offsets[boxes.sequence] + dot(boxes.start, strides)) * grid.itemsize
            source = Strided(as_bytes(cells), *boxes.offsets(cells, tile.first_row))
            copy_boxes(Strided(destination.memory, offsets, strides), source, boxes.extent, grid.itemsize)


def _new_boxes(pieces: Pieces, row: Row) -> Boxes:
    """What each piece adds to its sequence: a later window repeats the overlap, and all of other fields."""
    boxes = kept_boxes(pieces, row)
    for axis, spans in pieces.spans.items():
        if spans.start is None:
            continue
        if axis not in row.ragged.values():
            return boxes.take(spans.start == 0)
        dim = next(dim for dim, name in row.ragged.items() if name == axis)
        repeated = (spans.start > 0) * row.axes[axis].overlap
        boxes.start[dim] = spans.start + repeated
        boxes.extent[dim], boxes.corner[dim] = spans.length - repeated, boxes.corner[dim] + repeated
    return boxes
