"""Where the sequences of plain arrays lie: an array each, a row each, or as a divider says.

Elements that lie apart, as under a mask with holes, are first gathered in a scratch file.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints, RowSet, Shape, as_bytes, as_column, boundaries, c_strides
from padcli.base.disk import open_in_place
from padcli.columns.elements import shape_table
from padcli.errors import AdvisedError, DataError
from padcli.formats.base import SourceArray, covering_boxes, in_scratch
from padcli.formats.sequences import Sequences, mixed_dimensions, repeated
from padcli.sources.divide.dividers import OPEN_ENDED, PADDED, Divider, Division, coded_ids


class Divided(NamedTuple):
    """An array, and what divides it."""

    values: SourceArray
    divider: Divider
    division: Division

    @property
    def kind(self) -> str:
        return self.divider.kind

    def error(self, problem: str) -> DataError:
        return misfit(self.values, self.divider, problem)


def misfit(values: SourceArray, divider: Divider, problem: str) -> AdvisedError:
    """The error for a divider that cannot divide these values."""
    if divider.array is values:
        return AdvisedError(f"{values.where} cannot be divided by {divider.kind}: {problem}", "Choose another divider.")
    problem = f"{divider.array.where} does not fit {values.where} as its {divider.kind}: {problem}"
    if divider.kind == "group_by":
        return AdvisedError(problem, "Each row needs an id, so mend that column or name another.")
    return AdvisedError(
        problem,
        "Check that the two belong together, and name the kind of divider that it is: offsets, starts, ends, lengths, "
        "splits, start_flags, end_flags, group_by or padded_lengths.",
    )


def strides_of(array: SourceArray) -> Shape:
    """The strides of a stored array, in elements."""
    step = -1 if array.fortran else 1
    return tuple(int(stride) for stride in c_strides(array.shape[::step]))[::step]


def whole_arrays(arrays: list[SourceArray]) -> Sequences:
    """A sequence for each array."""
    shapes = shape_table([array.shape for array in arrays])
    if isinstance(shapes, tuple):
        first, second = (f"{arrays[at].where} is {arrays[at].shape}" for at in shapes)
        raise mixed_dimensions(first, second)
    offset = np.array([array.offset for array in arrays], np.int64)
    sequences = Sequences(arrays, np.arange(len(arrays)), offset, shapes)
    if fortran := [at for at, array in enumerate(arrays) if array.fortran]:
        strides = sequences.stride_table()
        strides[fortran, 0], strides[fortran, 1:] = 1, shapes[fortran, :-1].cumprod(axis=1)
        return sequences._replace(strides=strides)
    return sequences


def rows(array: SourceArray) -> Sequences:
    """A sequence for each row of an array."""
    if not array.shape:
        raise DataError(
            f"{array.where} is a single number, so it has no rows. If there is one for each sequence, "
            "put a placeholder such as {id} in from."
        )
    step, *strides = strides_of(array)
    offset = np.arange(array.shape[0]) * (step * array.dtype.itemsize) + array.offset
    shapes = repeated(array.shape[1:], len(offset))
    return Sequences.within(array, offset, shapes, tuple(strides) if array.fortran else None)


def flat_dimension(divided: Divided, ragged: Sequence[int]) -> int:
    """The dimension that a divider divides: 0, unless dims says otherwise, as for (80, frames), and it fits."""
    values, kind, division = divided.values, divided.kind, divided.division
    if not values.shape:
        raise divided.error("it is a single number")
    if not ragged or ragged[0] >= len(values.shape) or kind == "shapes":
        return 0
    fits = [dim for dim in (ragged[0], 0) if kind in OPEN_ENDED or division.bounds[-1] == values.shape[dim]]
    return fits[0] if fits else ragged[0]


def closed_bounds(divided: Divided, dim: int) -> Ints:
    """The N + 1 boundaries, which must account for every element."""
    bounds, total = divided.division.bounds, divided.values.shape[dim]
    if divided.kind in OPEN_ENDED and (bounds[-1] <= total if len(bounds) else not total):
        return np.append(bounds, total)
    last = int(bounds[-1]) if len(bounds) else 0
    if last != total:
        how = "overshoots" if last > total else "falls short"
        problem = f"it {how}, accounting for {last:,} elements where there are {total:,}"
        if last in (shape := divided.values.shape):
            dims = ", ".join("t" if at == shape.index(last) else "_" for at in range(len(shape)))
            problem += f" (with dims: [{dims}] it would divide another dimension)"
        raise divided.error(problem)
    return bounds


def flat(divided: Divided, dim: int) -> Sequences:
    """The sequences that lie end to end along one dimension of an array."""
    values, bounds, lead = divided.values, closed_bounds(divided, dim), divided.division.shapes
    if lead is None:
        lead = np.diff(bounds)[:, None]
    stored = strides_of(values)
    offset = bounds[:-1] * (stored[dim] * values.dtype.itemsize)
    offset += values.offset
    if len(values.shape) == 1:
        return Sequences.within(values, offset, lead)

    def table(around: Shape, middle: Ints) -> Ints:
        return np.hstack([repeated(around[:dim], len(lead)), middle, repeated(around[dim + 1 :], len(lead))])

    sequences = Sequences.within(values, offset, table(values.shape, lead))
    if values.fortran or dim:
        steps = np.stack([as_column(step, len(lead)) for step in c_strides(list(lead.T))], axis=1)
        return sequences._replace(strides=table(stored, steps * stored[dim]))
    return sequences


def sequences_with(divided: Divided, rows: RowSet, ragged: Sequence[int]) -> Ints:
    """The sequences that have elements in these rows of the values."""
    division = divided.division
    if divided.kind in PADDED or divided.values.content != "numbers":
        return np.concatenate(list(rows.blocks()))
    if flat_dimension(divided, ragged):
        return np.arange(division.sequences)
    has_some = np.zeros(division.sequences, bool)
    if division.scattered:
        _, codes = coded_ids(divided.divider)
        for block in rows.blocks():
            has_some[codes[block]] = True
    else:
        bounds = closed_bounds(divided, 0)
        for block in rows.blocks():
            has_some[bounds.searchsorted(block, "right") - 1] = True
    return has_some.nonzero()[0]


def padded_dimensions(divided: Divided, ragged: Sequence[int]) -> list[int]:
    """The dimensions of a row that the lengths or the mask are for."""
    values, (kind, divider, *_), division = divided
    assert division.shapes is not None
    count = division.shapes.shape[1]
    dims = list(ragged if len(ragged) == count else range(count))
    if not dims or dims[-1] + 1 >= len(values.shape) or values.shape[0] != division.sequences:
        raise divided.error(f"their shapes are {divider.shape} and {values.shape}")
    widths = tuple(values.shape[dim + 1] for dim in dims)
    if kind == "padded_mask" and divider.shape[1:] != widths:
        raise divided.error(f"their shapes are {divider.shape} and {values.shape}")
    if (over := (division.shapes > widths).any(axis=1)).any():
        at = int(over.argmax())
        raise divided.error(f"entry {at:,} is {division.shapes[at].tolist()}, and the rows hold {list(widths)}")
    return dims


def for_axes(divided: Divided, axes: Mapping[int, str]) -> Divided:
    """The same division, with a padded length for each of a field's ragged dimensions."""
    shapes = divided.division.shapes
    if shapes is None:
        return divided
    if divided.kind == "padded_value":
        shapes = shapes[:, [dim for dim in axes if dim < shapes.shape[1]] or [0]]
    elif divided.kind == "padded_lengths" and shapes.shape[1] == 1 and len(set(axes.values())) == 1:
        shapes = shapes.repeat(len(axes), axis=1)  # one length serves both sides of a square
    return divided._replace(division=divided.division._replace(shapes=shapes))


def padded(divided: Divided, dims: list[int]) -> Sequences:
    """The sequences in rows that are padded along these dimensions."""
    values, division = divided.values, divided.division
    whole, strides = rows(values), strides_of(values)[1:]
    shapes, offset = whole.shapes.copy(), whole.offset
    assert division.shapes is not None
    shapes[:, dims] = division.shapes
    if division.corners is not None:
        offset += division.corners @ np.array(strides)[dims] * values.dtype.itemsize
    return Sequences.within(values, offset, shapes, strides if values.fortran or dims != [0] else None)


def reshaped(divided: Divided, flattened: Sequences) -> Sequences:
    """The flattened rows of a vlen array, each with the shape that the divider gives it."""
    shapes, sizes = divided.division.shapes, flattened.shapes.prod(axis=1)
    if divided.kind != "shapes" or shapes is None or flattened.shapes.shape[1] != 1:
        raise divided.error("its rows are already sequences, so it needs no divider")
    if len(shapes) != len(sizes):
        raise divided.error(f"it has {len(shapes):,} entries for {len(sizes):,} rows")
    if (wrong := shapes.prod(axis=1) != sizes).any():
        at = int(wrong.argmax())
        raise divided.error(f"entry {at:,} is {shapes[at].tolist()}, and that row has {sizes[at]:,} elements")
    return flattened._replace(shapes=shapes, strides=None)


def unpadded(divided: Divided, lists: Sequences) -> Sequences:
    """The part of each row of a list column that a mask of the same widths marks."""
    _, bounds, counts, corners, *_ = divided.division
    assert counts is not None and corners is not None
    if lists.inner or not np.array_equal(lists.shapes[:, 0], np.diff(bounds)):
        raise divided.error("their rows differ in width")
    shapes = np.hstack([counts, lists.shapes[:, 1:]])
    skipped = corners[:, 0] * lists.shapes[:, 1:].prod(axis=1) * divided.values.dtype.itemsize
    return lists._replace(offset=lists.offset + skipped, shapes=shapes)


def gathered(divided: Divided, dim: int, file: str) -> Sequences:
    """The sequences under a mask with holes, as they lie in `file` once they are gathered."""
    values, divider, division = divided
    assert division.shapes is not None
    bounds, rest = boundaries(division.shapes[:, 0]), values.shape[1 : dim + 1] + values.shape[dim + 2 :]
    copy = in_scratch(file, values.dtype, (int(bounds[-1]), *rest), values.has_own_dtype)
    return along_first(Divided(copy, divider._replace(kind="offsets"), Division(division.sequences, bounds)), dim)


def along_first(divided: Divided, dim: int) -> Sequences:
    """The sequences of a flat array whose first dimension is their dimension `dim`."""
    sequences = flat(divided, 0)
    if not dim:
        return sequences
    order = [*range(1, dim + 1), 0, *range(dim + 1, len(divided.values.shape))]
    return sequences._replace(shapes=sequences.shapes[:, order], strides=sequences.stride_table()[:, order])


def gather_masked(values: SourceArray, mask: SourceArray, dim: int, file: str) -> None:
    """Write the values that the mask keeps along `dim` of each row. Both arrays are read in place."""
    if not values.nbytes:
        return
    cells, kept = np.moveaxis(values.read(), dim + 1, 1), mask.read()
    with open_in_place(file) as scratch:
        for box in covering_boxes(mask.shape, (1, 1), cells[0, 0].nbytes):
            scratch.write(as_bytes(np.ascontiguousarray(cells[box][kept[box].astype(bool)])).data)
