"""`padcli unpad`: read the plan back, and write each field's sequences end to end."""

from tempfile import TemporaryDirectory

import numpy as np

from padcli.arrays import Ints, Shape, Sizes, as_column, boundaries, product
from padcli.errors import writing
from padcli.formats.scratch import Scratch
from padcli.jobs.output_reader import OutputReader
from padcli.jobs.stored_boxes import readable_boxes
from padcli.jobs.stored_checks import check_all_but_values, unchanged, with_checks
from padcli.jobs.stored_plan import field_boxes, stored_pieces
from padcli.kernel.ragged import RaggedPainter
from padcli.kernel.targets import Target, table
from padcli.outputs.manifest import Manifest
from padcli.outputs.new_folder import new_folder
from padcli.outputs.parts import PartArrays, write_parts
from padcli.outputs.raw import Workspace
from padcli.plan.pieces import Pieces
from padcli.policy.settings import Output
from padcli.workers import Workers


def unpad(out: str, folder: str, workers: Workers) -> tuple[Manifest, int]:
    """Returns the output's manifest, and the number of sequences written."""
    output = OutputReader(out)
    with writing(folder), new_folder(folder, last="_index.npy") as staging, unchanged(output):
        unchecked = check_all_but_values(output, workers)
        pieces, index = stored_pieces(output)
        beside = [table("_index", index.shape, [index])]
        for name in output.settings.fields:
            with TemporaryDirectory(dir=staging) as scratch_folder:
                scratch = Scratch(scratch_folder)
                values, *dividers = _field_targets(output, name, pieces, len(index), scratch, workers)
                values = with_checks(values, output, unchecked[name], workers)
                _write([values, *dividers, *beside], Workspace(staging, scratch.new_file, shared=True), workers)
            del values, dividers  # before the next field's are made
            beside = []
    return output.manifest, len(index)


def _field_targets(
    output: OutputReader, name: str, pieces: list[Pieces], count: int, scratch: Scratch, workers: Workers
) -> list[Target]:
    """A field's values, and the offsets or shapes that divide them."""
    ragged = output.settings.fields[name].ragged
    arrays = [output.stored(part.path, name) for part in output.parts]
    part_boxes = field_boxes(output, name, pieces)
    sizes: Sizes = list(arrays[0].shape[output.leading :])
    for dim in ragged:
        sizes[dim] = lengths = np.zeros(count, np.int64)
        for boxes in part_boxes:
            np.maximum.at(lengths, boxes.sequence, boxes.start[dim] + boxes.extent[dim])
    offsets = boundaries(as_column(product(sizes), count))
    shape, dividers = _layout(name, list(ragged), sizes, offsets)
    reader, boxes = readable_boxes(list(zip(arrays, part_boxes)), output.leading, scratch, workers)
    painter = RaggedPainter.of(reader, boxes, sizes, offsets, shape[1:])
    return [Target(f"{name}.values" if ragged else name, arrays[0].dtype, shape[:1], shape[1:], painter), *dividers]


def _layout(name: str, ragged: list[int], sizes: Sizes, offsets: Ints) -> tuple[Shape, list[Target]]:
    """The shape of a field's values, and the array that divides them unless it is a label."""
    count = len(offsets) - 1
    if not ragged:
        return (count, *map(int, sizes)), []
    if ragged == [0]:
        bounds = offsets if len(sizes) == 1 else boundaries(as_column(sizes[0], count))
        return (int(bounds[-1]), *map(int, sizes[1:])), [table(f"{name}.offsets", bounds.shape, [bounds])]
    return (int(offsets[-1]),), [table(f"{name}.shapes", (count,), [as_column(size, count) for size in sizes])]


def _write(targets: list[Target], workspace: Workspace, workers: Workers) -> None:
    """Write each array to a .npy file."""
    list(write_parts([PartArrays(".", targets)], Output(), workspace, workers, True, lambda done, total: None))
