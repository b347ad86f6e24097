"""Decode arrays once, in order, to scratch files, where reading them as needed would repeat work or fill memory."""

import math
from collections.abc import Collection, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.arrays import Shape, as_bytes
from padcli.disk import open_in_place, writable_map, write_at
from padcli.errors import reading
from padcli.kernel.tiles import Grid
from padcli.sources.containers.opening import Opener, chunks_of, member_stream, zip_member
from padcli.sources.containers.zips import STORED
from padcli.sources.layouts.loader import Loader
from padcli.sources.reading.fetch import MOST_SPAN, slab_bytes
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored

_BYTES_A_TASK = 2**25
_ARRAYS_A_TASK = 512


class _Copy(NamedTuple):
    array: Stored
    file: str | None  # None only checks it
    offset: int
    rows: range


def spooled(sequences: Sequences, ragged: Collection[int], reordered: bool, loader: Loader) -> Sequences:
    """The same sequences, in raw arrays wherever that is better."""
    coded = [at for at, array in enumerate(sequences.arrays) if array.form.storage != "raw" and array.nbytes]
    if coded and not reordered and (sequences.strides is not None or any(ragged)):  # a window spans its sequence
        reach = ((sequences.shapes - 1) * sequences.stride_table()).sum(axis=1).max()
        reordered = bool(reach * sequences.arrays[coded[0]].form.dtype.itemsize > MOST_SPAN)
    chosen = [at for at in coded if reordered or slab_bytes(sequences.arrays[at]) > MOST_SPAN]
    if not chosen:
        return sequences
    arrays, shifts = list(sequences.arrays), np.zeros(len(sequences.arrays), np.int64)
    batches: list[list[_Copy]] = []
    file, size = "", _BYTES_A_TASK
    for at in chosen:
        array = arrays[at]
        if array.form.storage == "zip" and (zipped := zip_member(array))[0].method == STORED:
            copy = _Copy(array, None, zipped[0].offset + zipped[1], range(0))
        else:
            if not batches or size >= _BYTES_A_TASK or len(batches[-1]) >= _ARRAYS_A_TASK:
                file, size = loader.scratch.new_file(), 0
                batches.append([])
            copy = _Copy(array, file, size, range(array.shape[0] if array.shape else 1))
            size += array.nbytes
        if array.nbytes > _BYTES_A_TASK and array.form.storage != "zip" and loader.workers.local:
            batches += [[copy._replace(rows=rows)] for rows in _row_ranges(array)]
        elif batches and len(batches[-1]) < _ARRAYS_A_TASK and (copy.file or array.nbytes <= MOST_SPAN):
            batches[-1].append(copy)
        else:
            batches.append([copy])
            size = _BYTES_A_TASK
        raw = array.form._replace(storage="raw")
        arrays[at], shifts[at] = replace(array, form=raw, detail=copy.file), copy.offset
    batches = [batch for batch in batches if batch]
    loader.run([partial(_spool, batch) for batch in batches], [batch[0].array for batch in batches])
    return sequences._replace(arrays=arrays, offset=sequences.offset + shifts[sequences.array])


def _row_ranges(array: Stored) -> list[range]:
    rows, least = range(array.shape[0]), chunks_of(array)[0]
    step = least * max(_BYTES_A_TASK // (least * (array.nbytes // len(rows))), 1)
    return [rows[at : at + step] for at in rows[::step]]


def _spool(copies: list[_Copy]) -> None:
    with Opener() as opener:
        for array, file, offset, rows in copies:
            if file is None:
                for _ in _pieces(array, rows, opener):
                    pass  # reading a member checks its checksum
            elif array.form.storage != "zip" and slab_bytes(array) > MOST_SPAN:
                _spool_chunks(array, file, offset, rows, opener)
            else:
                offset += rows.start and rows.start * (array.nbytes // array.shape[0])
                with open_in_place(file) as scratch:
                    for piece in _pieces(array, rows, opener):
                        write_at(scratch.fileno(), piece, offset)
                        offset += len(piece)


def _pieces(array: Stored, rows: range, opener: Opener) -> Iterator[bytes | memoryview]:
    with reading(array.where):
        if array.form.storage == "zip":
            yield from member_stream(array) if array.nbytes > MOST_SPAN else [opener.member_bytes(array)]
            return
        opened, whole = opener.open(array), [slice(0, size) for size in array.shape]
        step = slab_bytes(array) // (array.nbytes // array.shape[0]) if array.shape else 1
        for first in rows[::step]:
            box = (slice(first, min(first + step, rows.stop)), *whole[1:])[: len(whole)]
            yield as_bytes(np.ascontiguousarray(opened.read(box), array.form.dtype)).data


def _spool_chunks(array: Stored, file: str, offset: int, rows: range, opener: Opener) -> None:
    """A row of chunks is too large to hold, so each box of them is put in its place."""
    shape: Shape = (len(rows), *array.shape[1:])
    target = writable_map(file, array.form.dtype, shape, offset + rows.start * (array.nbytes // array.shape[0]))
    with reading(array.where):
        opened = opener.open(array)
        counts = tuple(-(-size // step) for size, step in zip(shape, opened.chunks))
        grid = Grid.of(counts, math.prod(opened.chunks) * array.form.dtype.itemsize, 0, MOST_SPAN)
        steps = [count * step for count, step in zip(grid.chunk, opened.chunks)]
        for corner in product(*map(range, [0] * len(shape), shape, steps)):
            box = [slice(low, min(low + step, size)) for low, step, size in zip(corner, steps, shape)]
            shifted = slice(box[0].start + rows.start, box[0].stop + rows.start)
            target[tuple(box)] = opened.read((shifted, *box[1:]))
