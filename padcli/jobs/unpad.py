"""`padcli unpad`: read the plan back, and write each field's sequences end to end.

Plain arrays are read in place, and chunked ones that are in that order are decoded as they are read. Any other is
decoded once, chunk by chunk, and only its boxes go to scratch files: the padding may be far larger than the data.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise, starmap
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, Shape, Sizes, as_bytes, as_column, boundaries, joined_sizes, product
from padcli.base.disk import IDS, write_file
from padcli.base.stamps import Stamps, blaming_changes
from padcli.base.tiling import Tiling
from padcli.base.words import shown
from padcli.columns.boxes import Boxes, joined_boxes, with_run
from padcli.columns.copy import Strided, gathered
from padcli.columns.ids import as_array, as_json
from padcli.errors import DataError, naming_errors, writing
from padcli.formats.base import OpenFiles, SourceArray, in_scratch
from padcli.formats.fetcher import MOST_SPAN, Fetcher, slab_bytes
from padcli.formats.reader import FieldReader
from padcli.formats.scratch import Scratch
from padcli.formats.sequences import Sequences, repeated
from padcli.kernel.boxes import Row, kept_boxes
from padcli.kernel.output_arrays import OutputArray, table
from padcli.kernel.painters import RaggedPainter
from padcli.outputs.damage import blocks_of, damage
from padcli.outputs.fill import Workspace, tile_groups
from padcli.outputs.manifest import Manifest, PartInfo
from padcli.outputs.parts import PartArrays, write_parts
from padcli.outputs.reader import OutputReader
from padcli.outputs.staging import new_folder
from padcli.plan.pieces import Pieces, concatenated, rejoin
from padcli.policy.settings import Output
from padcli.workers import Workers


def unpad(out: str, folder: str, workers: Workers) -> tuple[Manifest, int]:
    """Write an output's sequences to a new folder. Returns its manifest, and the number of sequences written."""
    output = OutputReader(out)
    stamps = Stamps([f"{output.out}/{file}" for file in output.manifest.files])

    def check() -> None:
        """What was read must be what was verified."""
        if stamps.changed():
            raise DataError(f"The output {shown(output.out)} changed while it was read. Run unpad again.") from None

    with writing(folder), new_folder(folder, last="_index.npy") as staging, blaming_changes(check, Exception):
        output.refuse(damage(output.out, blocks_of(output.manifest), workers))
        _refuse_uneven_lists(output)
        index = sequences_left(output)
        workspace = Workspace(staging, Scratch().new_file, shared=True)
        _write([table("_index", index.shape, [index])], workspace, workers)
        if output.ids is not None:
            write_file(f"{staging}/{IDS}", *as_json(as_array(output.ids)[index]))
        count = len(index)
        del index
        for name in output.settings.fields:
            with TemporaryDirectory(dir=staging) as scratch:
                _write(_field_arrays(output, name, count, Scratch(scratch), workers), workspace, workers)
        check()
    return output.manifest, count


def _refuse_uneven_lists(output: OutputReader) -> None:
    for part, name in itertools.product(output.parts, output.settings.fields):
        if f"{name}.inner_lengths" in part.arrays:
            elements = output.whole(part.path, f"{name}.inner_lengths").sum(axis=-1)
            if (elements != output.whole(part.path, f"{name}.lengths").prod(axis=-1)).any():
                raise DataError(
                    f"Field '{name}' has inner lists of uneven lengths, which unpad cannot write. Take them from its "
                    f"rows with {name}.inner_lengths."
                )


def _field_arrays(output: OutputReader, name: str, count: int, scratch: Scratch, workers: Workers) -> list[OutputArray]:
    """A field's values, and the offsets or shapes that divide them. Each table is freed once the next is made."""
    ragged = list(output.settings.fields[name].ragged)
    arrays = [output.stored(part.path, name) for part in output.parts]
    part_boxes = field_boxes(output, name)
    sizes = _sequence_sizes(part_boxes, arrays[0].shape[output.leading :], ragged, count)
    located = list(locate(list(zip(arrays, part_boxes)), output.leading, scratch, workers))
    del part_boxes
    reader, boxes = reader_of(located)
    del located
    offsets = boundaries(as_column(product(sizes), count))
    shape, dividers = _layout(name, ragged, sizes, offsets)
    painter = RaggedPainter.of(reader, boxes, sizes, offsets, shape[1:])
    return [
        OutputArray(f"{name}.values" if ragged else name, arrays[0].dtype, shape[:1], shape[1:], painter=painter),
        *dividers,
    ]


def _sequence_sizes(part_boxes: list[Boxes], row_shape: Shape, ragged: list[int], count: int) -> Sizes:
    """The size of each sequence. On a ragged dimension, it ends where its furthest box does."""
    sizes: Sizes = list(row_shape)
    for dim in ragged:
        sizes[dim] = lengths = np.zeros(count, np.int64)
        for boxes in part_boxes:
            np.maximum.at(lengths, boxes.sequence, boxes.start[dim] + boxes.extent[dim])
    return sizes


def _layout(name: str, ragged: list[int], sizes: Sizes, offsets: Ints) -> tuple[Shape, list[OutputArray]]:
    """The shape of a field's values, and the array that divides them unless it is a label."""
    count = len(offsets) - 1
    if not ragged:
        return (count, *map(int, sizes)), []
    if ragged == [0]:
        bounds = offsets if len(sizes) == 1 else boundaries(as_column(sizes[0], count))
        return (int(bounds[-1]), *map(int, sizes[1:])), [table(f"{name}.offsets", bounds.shape, [bounds])]
    return (int(offsets[-1]),), [table(f"{name}.shapes", (count,), [as_column(size, count) for size in sizes])]


def _write(arrays: list[OutputArray], workspace: Workspace, workers: Workers) -> None:
    """Write each array to a .npy file."""
    list(write_parts([PartArrays(".", arrays)], Output(), workspace, workers, True, lambda done, total: None))


def sequences_left(output: OutputReader) -> Ints:
    """The numbers of the sequences that were not dropped."""
    return _is_left(output).nonzero()[0]


def _is_left(output: OutputReader) -> Array:
    is_left = np.ones(output.manifest.sequences, bool)
    if output.manifest.dropped:
        is_left[output.whole(".", "_dropped")] = False
    return is_left


def _pieces(output: OutputReader) -> list[Pieces]:
    """Each part's pieces, numbered among the sequences that are left."""
    pieces = [_part_pieces(output, part) for part in output.parts]
    if not output.manifest.dropped:
        return pieces
    renumbered = _is_left(output).cumsum() - 1
    return [in_part._replace(sequence=renumbered[in_part.sequence]) for in_part in pieces]


def _part_pieces(output: OutputReader, part: PartInfo) -> Pieces:
    """A part's pieces. Only windows keep their start, as a cut leaves a sequence that begins there."""
    pieces = output.pieces(part)
    for name, spans in pieces.spans.items():
        if not output.settings.in_windows(name) and not output.settings.axes[name].has_own_window:
            pieces = pieces.with_spans(name, spans._replace(start=None))
    return pieces


def field_boxes(output: OutputReader, name: str) -> list[Boxes]:
    """For each part, the boxes that its rows add to the field's sequences. What windows repeat is taken once."""
    settings, ragged = output.settings, output.settings.fields[name].ragged
    pieces, boxes = _pieces(output), []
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


class Located(NamedTuple):
    """Boxes in one file. Each lies at its `corner` in a C-ordered block: a padded row, or just itself."""

    boxes: Boxes
    array: SourceArray
    offsets: Ints  # of each box's block, in bytes
    sizes: Sizes  # of each box's block


def reader_of(located: list[Located]) -> tuple[FieldReader, Boxes]:
    """A reader for these boxes, and the boxes the other way round: from it to their sequences."""
    counts = [len(place.offsets) for place in located]
    count = sum(counts)
    # The reader needs sizes only for strides, to which dimension 0 adds nothing.
    sizes = joined_sizes([[0, *place.sizes[1:]][: len(place.sizes)] for place in located], counts)
    fixed = {dim: size for dim, size in enumerate(sizes) if isinstance(size, int)}
    if len(fixed) == len(sizes):
        shapes = repeated(tuple(fixed.values()), count)
    else:
        shapes = np.stack([as_column(size, count) for size in sizes], axis=1)
    if len(located) == 1:
        blocks = Sequences.within(located[0].array, located[0].offsets, shapes)
    else:
        offsets = np.concatenate([place.offsets for place in located])
        blocks = Sequences([place.array for place in located], np.arange(len(counts)).repeat(counts), offsets, shapes)
    reader = FieldReader(blocks, fixed, Fetcher())
    sequence, _, start, extent, corner = joined_boxes([place.boxes for place in located])
    return reader, Boxes(np.arange(count), sequence, corner, extent, start)


def locate(
    parts: list[tuple[SourceArray, Boxes]], leading: int, scratch: Scratch, workers: Workers
) -> Iterator[Located]:
    """Where the boxes of each part's array can be read."""
    streams = _can_stream(parts)
    tasks = []
    for array, boxes in parts:
        row_shape = array.shape[leading:]
        boxes = boxes.without_empty()
        if array.data_file or streams or not len(boxes.row):
            offsets = boxes.row * (math.prod(row_shape) * array.dtype.itemsize)
            offsets += array.offset
            yield Located(boxes, array, offsets, list(row_shape))
            continue
        tiling = Tiling.of(array.shape, array.dtype.itemsize, leading)
        tasks += [partial(_decode, array, tiling, tiles, boxes, scratch.new_file()) for tiles in tile_groups(tiling)]
    yield from workers.run(tasks, light=True)


def _can_stream(parts: list[tuple[SourceArray, Boxes]]) -> bool:
    """Whether chunked arrays would be read once from start to end, a few rows at a time."""
    if all(array.data_file for array, _ in parts) or any(slab_bytes(array) > MOST_SPAN for array, _ in parts):
        return False
    boxes = joined_boxes([boxes for _, boxes in parts])
    if any(np.any(start) for start in boxes.start[1:]):  # each line of a sequence then runs through all its windows
        return False
    sequence_steps = np.diff(boxes.sequence)
    window_steps = np.diff(as_column(boxes.start[0] if boxes.start else 0, len(boxes.row)))
    return bool((sequence_steps >= 0).all() and (window_steps[sequence_steps == 0] >= 0).all())


def _decode(array: SourceArray, tiling: Tiling, tiles: range, boxes: Boxes, file: str) -> Located:
    """Write what these chunks hold of the boxes to a file, end to end. A chunk of padding alone is passed over."""
    sets = []
    with OpenFiles() as files, open(file, "wb") as scratch:
        with naming_errors(array.where):
            read = array.open(files)
        for tile in map(tiling.tile, tiles):
            window = tile.extent[tiling.leading :]
            inside = boxes.in_rows(tile.first_row, tile.first_row + tile.rows)
            inside = inside.clipped(tile.origin, window, tiling.shape[tiling.leading :])
            sets.append(inside)
            if not len(inside.row):
                continue
            with naming_errors(array.where):
                cells = np.ascontiguousarray(read(tiling.slices(tile))).reshape(tile.rows, *window)
            source = Strided(as_bytes(cells), *inside.offsets(cells, tile.first_row))
            scratch.write(as_bytes(gathered(source, inside.extent, array.dtype)[0]).data)
    written = joined_boxes(sets)
    written = written._replace(corner=[0] * len(written.corner))
    offsets = boundaries(as_column(product(written.extent), len(written.row)))[:-1] * array.dtype.itemsize
    return Located(written, in_scratch(file, array.dtype), offsets, written.extent)
