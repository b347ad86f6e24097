"""`padcli unpad`: the kernel's boxes again, with source and target swapped."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, Sizes, as_bytes, as_column, boundaries, c_strides, dot, pick, product
from padcli.disk import sync, writable_map, write_file
from padcli.errors import PolicyError, writing
from padcli.filenames import RECORDS
from padcli.jobs.output_reader import OutputReader
from padcli.jobs.verify import damage
from padcli.kernel.boxes import Boxes, Row, kept_boxes, with_run
from padcli.kernel.copy import Strided, copy_boxes
from padcli.kernel.tiles import Grid
from padcli.outputs.fill import TILES_A_TASK
from padcli.outputs.manifest import Manifest, PartInfo
from padcli.outputs.raw import npy_header
from padcli.plan.pieces import Pieces, Spans, concatenated
from padcli.plan.rejoin import rejoin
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
        for in_part in pieces:
            kept[in_part.sequence] = True
        if not kept.all():
            number = kept.cumsum() - 1
            pieces = [in_part._replace(sequence=number[in_part.sequence]) for in_part in pieces]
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
    """A part's plan, read back. Only windows have a start: any other cut leaves a sequence that begins there."""
    settings = output.settings
    if "_segments" in part.arrays:
        row, place, length, sequence, start = output.whole(part.path, "_segments").T
        (name,) = settings.axes
        spans = {name: Spans(length, start if settings.in_windows(name) else None, length)}
        return Pieces(sequence, spans, np.ascontiguousarray(row), place)
    spans = {}
    for name in settings.axes:
        length = output.axis_column(part, name, "lengths")
        starts = output.axis_column(part, name, "starts") if settings.in_windows(name) else None
        spans[name] = Spans(length, starts, length)
    return Pieces(output.column(part, "_index")[:, 0], spans, np.arange(part.rows))


def _field_boxes(output: OutputReader, name: str, pieces: list[Pieces]) -> list[Boxes]:
    """For each part, the boxes that its rows add to the field's sequences. What windows repeat is taken once."""
    settings, ragged = output.settings, output.settings.fields[name].ragged
    boxes = []
    for part, in_part in zip(output.parts, pieces):
        row = Row(tuple(part.arrays[name].shape[output.leading :]), ragged, settings.axes)
        boxes.append(kept_boxes(in_part, row))
    if not any(map(settings.in_windows, settings.axes)):
        return boxes
    everything = concatenated(pieces)
    shares = list(starmap(slice, pairwise(accumulate((len(in_part.row) for in_part in pieces), initial=0))))
    for dim, axis in ragged.items():
        if settings.in_windows(axis):
            repeated, added, offset = rejoin(everything.sequence, everything.spans[axis])
            return [with_run(kept, dim, offset[at], added[at], repeated[at]) for kept, at in zip(boxes, shares)]
    is_first = np.zeros(len(everything.row), bool)  # every window has all of this field
    is_first[np.unique(everything.sequence, return_index=True)[1]] = True
    return [kept.take(is_first[at]) for kept, at in zip(boxes, shares)]


def _unpad_field(
    output: OutputReader, name: str, pieces: list[Pieces], count: int, folder: str, workers: Workers
) -> None:
    ragged, about = output.settings.fields[name].ragged, output.parts[0].arrays[name]
    dtype, sizes = np.dtype(about.dtype), list[Any](about.shape[output.leading :])
    part_boxes = _field_boxes(output, name, pieces)
    for dim in ragged:
        sizes[dim] = np.zeros(count, np.int64)
        for boxes in part_boxes:
            np.maximum.at(sizes[dim], boxes.sequence, boxes.start[dim] + boxes.extent[dim])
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
    for part, boxes in zip(output.parts, part_boxes):
        grid = Grid.of(tuple(part.arrays[name].shape), dtype.itemsize, output.leading)
        tiles = range(grid.tiles)
        for first in tiles[::TILES_A_TASK]:
            numbers = tiles[first : first + TILES_A_TASK]
            tasks.append(partial(_copy_tiles, output, part.path, name, boxes, grid, numbers, destination))
    list(workers.run(tasks, light=True))
    sync(file)


def _copy_tiles(
    output: OutputReader, path: str, name: str, part_boxes: Boxes, grid: Grid, numbers: range, destination: _Destination
) -> None:
    for tile in map(grid.tile, numbers):
        window = tile.extent[grid.leading :]
        boxes = part_boxes.in_rows(tile.first_row, tile.first_row + tile.rows)
        boxes = boxes.clipped(tile.origin, window, grid.shape[grid.leading :])
        if len(boxes.row):
            cells = output.read(output.stored(path, name), tile.offset // grid.itemsize, (tile.rows, *window))
            strides = c_strides(pick(destination.sizes, boxes.sequence))
            offsets = (destination.offsets[boxes.sequence] + dot(boxes.start, strides)) * grid.itemsize
            source = Strided(as_bytes(cells), *boxes.offsets(cells, tile.first_row))
            copy_boxes(Strided(destination.memory, offsets, strides), source, boxes.extent, grid.itemsize)
