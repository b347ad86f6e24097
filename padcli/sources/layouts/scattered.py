"""Bring together the elements of sequences that lie apart: an unsorted group_by, or a mask with holes."""

import numpy as np
from msgspec.structs import replace

from padcli.arrays import as_bytes, boundaries
from padcli.disk import open_in_place, writable_map
from padcli.errors import reading
from padcli.sources.containers.opening import Opener, member_stream, row_blocks
from padcli.sources.layouts.dividers import Division, group_ids
from padcli.sources.layouts.plain import Divided, flat
from padcli.sources.scratch import in_scratch
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored


def gathered(divided: Divided, dim: int, file: str) -> Sequences:
    """The sequences as they lie in `file` once `gather` has filled it."""
    values, kind, divider, division = divided
    if kind == "group_by":
        return flat(divided._replace(values=in_scratch(file, values.form.dtype, values.shape)), dim)
    assert division.shapes is not None
    bounds, rest = boundaries(division.shapes[:, 0]), values.shape[1 : dim + 1] + values.shape[dim + 2 :]
    copy = in_scratch(file, values.form.dtype, (int(bounds[-1]), *rest))
    found = flat(Divided(copy, "offsets", divider, Division(division.sequences, bounds)), 0)
    if not dim:
        return found
    order = [*range(1, dim + 1), 0, *range(dim + 1, len(copy.shape))]
    return found._replace(shapes=found.shapes[:, order], strides=found.stride_table()[:, order])


def _unzipped(array: Stored, file: str) -> Stored:
    """An .npz member can be sliced only by holding all of it."""
    if array.form.storage != "zip" or array.form.content != "numbers":
        return array
    with open_in_place(file) as scratch:
        scratch.writelines(member_stream(array))
    return replace(array, form=array.form._replace(storage="raw"), detail=file)


def gather(values: Stored, kind: str, divider: Stored, dim: int, file: str) -> None:
    at, values = 0, _unzipped(values, f"{file}-values") if values.form.fortran else values
    if kind == "group_by":
        order = group_ids(divider).argsort(kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        target = writable_map(file, values.form.dtype, values.shape)
        for block in row_blocks(values):
            rows = slice(at, at + len(block))
            if dim:
                np.moveaxis(target[rows], dim, 0)[place] = np.moveaxis(block, dim, 0)
            else:
                target[place[rows]] = block
            at += len(block)
        return
    divider = _unzipped(divider, f"{file}-mask")
    with Opener() as opener, open_in_place(file) as scratch:
        with reading(divider.where):
            mask = opener.open(divider)
        for block in row_blocks(values):
            with reading(divider.where):
                kept = mask.read((slice(at, at + len(block)), slice(0, divider.shape[1]))).astype(bool)
            scratch.write(as_bytes(np.ascontiguousarray(np.moveaxis(block, dim + 1, 1)[kept])).data)
            at += len(block)
