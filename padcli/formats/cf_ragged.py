"""The ragged arrays of the CF conventions (section 9.3), in netCDF-4 and xarray's Zarr.

The elements of all sequences lie along one *sample dimension*, and the sequences along an *instance dimension*. A count
variable gives each sequence's length, or an index variable each element's sequence. Either dimension may end in spare
room that holds only missing values, and netCDF stores a variable on an unlimited dimension only as far as it was
written. Here each variable gets the size that is in use, so that the rest of padcli sees arrays that fit one another.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, Shape
from padcli.errors import naming_errors
from padcli.formats.base import Box, BoxReader, OpenFiles, SourceArray, box_shape, covering_boxes, whole_box
from padcli.formats.cf import Variable, as_variable, text_of
from padcli.formats.views import View
from padcli.workers import Workers

# What netCDF fills a variable with if it has no _FillValue.
_DEFAULT_FILLS = {"i1": -127, "i2": -32767, "i4": -(2**31) + 1, "i8": -(2**63) + 2, "u8": 2**64 - 2}
_DEFAULT_FILLS |= {"u1": 2**8 - 1, "u2": 2**16 - 1, "u4": 2**32 - 1}
_DEFAULT_FLOAT_FILL = 15 * 2.0**119


class Storage(NamedTuple):
    """What a format knows of a variable."""

    dimensions: Sequence[str]  # their names
    fill: Any  # what its unwritten elements read as


StorageOf = Callable[[SourceArray], Storage]


def with_ragged_fitted(arrays: list[SourceArray], storage_of: StorageOf, workers: Workers) -> list[SourceArray]:
    """The same arrays, with the variables of each ragged array at the sizes that are in use."""
    groups: dict[tuple[str, str], list[SourceArray]] = {}
    for array in arrays:
        if _declares(array, "sample_dimension") or _declares(array, "instance_dimension"):
            groups[_group_of(array)] = []
    if not groups:
        return arrays
    for array in arrays:
        if array.content == "numbers" and array.dtype.kind in "iuf" and not array.is_column:
            groups.get(_group_of(array), []).append(array)
    variables = [array for group in groups.values() for array in group]
    fit = partial(_fit_groups, storage_of)
    fitted = dict(zip(variables, workers.map(fit, list(groups.values()), name_of=lambda group: group[0].where)))
    return [fitted.get(array, array) for array in arrays]


def _declares(array: SourceArray, attribute: str) -> bool:
    return isinstance(array, Variable) and attribute in array.attributes and len(array.shape) == 1


def _group_of(array: SourceArray) -> tuple[str, str]:
    return array.outer_file, array.inner.rpartition("/")[0]


class _GroupVariable:
    """A variable in the group of a ragged array, and the shape that it is to have."""

    def __init__(self, array: SourceArray, storage_of: StorageOf) -> None:
        self.array, self.shape = array, list(array.shape)
        self.stored = array.stored if isinstance(array, Variable) else array
        with naming_errors(array.where):
            self.dimensions, self.unwritten = storage_of(self.stored)
        dtype = self.stored.dtype
        default = np.array(_DEFAULT_FILLS.get(dtype.str[1:], _DEFAULT_FLOAT_FILL)).astype(dtype)
        self.attributes: Mapping[str, Any] = array.attributes if isinstance(array, Variable) else {}
        self.with_fill = Variable.of(self.stored, attributes={"_FillValue": default, **self.attributes})
        self.fill = np.ravel(self.with_fill.attributes["_FillValue"])[0]

    def size(self, dimension: str) -> int:
        return self.stored.shape[self.dimensions.index(dimension)]

    def is_unused_from(self, dimension: str, start: int) -> bool:
        """Whether it holds nothing but missing values from this place on the dimension."""
        dim = self.dimensions.index(dimension)
        boxes = [box for box in self.stored.boxes() if box[dim].stop > start]
        with OpenFiles() as files:
            for box, block in self.stored.blocks(files, boxes):
                tail = np.moveaxis(block, dim, 0)[max(start - box[dim].start, 0) :]
                if not (self.with_fill.is_missing(tail) | (tail == self.unwritten)).all():
                    return False
        return True

    def present(self) -> tuple[Array, int]:
        """Its values that are not missing, and the index after the last of them."""
        values = self.stored.read()
        places = (~self.with_fill.is_missing(values)).nonzero()[0]
        return self.with_fill.convert(values)[places], int(places.max(initial=-1)) + 1

    def resized(self) -> SourceArray:
        shape, stored = tuple(self.shape), self.stored
        is_longer = any(size > own for size, own in zip(shape, stored.shape))
        if shape != stored.shape:
            stored = _Resized.of(stored, shape=shape, fill=self.fill)
            if not is_longer and shape[1:] == self.stored.shape[1:]:
                stored.data_file, stored.offset = self.stored.data_file, self.stored.offset
        needs_fill = is_longer or "sample_dimension" in self.attributes
        return as_variable(stored, self.with_fill.attributes if needs_fill else self.attributes)


def _fit_groups(storage_of: StorageOf, groups: Sequence[list[SourceArray]]) -> list[SourceArray]:
    return [array for group in groups for array in _fitted(group, storage_of)]


def _fitted(arrays: list[SourceArray], storage_of: StorageOf) -> list[SourceArray]:
    """The arrays of one group, at the sizes that are in use."""
    members = [_GroupVariable(array, storage_of) for array in arrays]
    counts = [member for member in members if _declares(member.array, "sample_dimension")]
    # Beside a count variable, an index variable gives the station of each profile, and is only a label.
    indices = [] if counts else [member for member in members if _declares(member.array, "instance_dimension")]
    groups = {}
    for member in counts:
        lengths, instances = member.present()
        _fit_instances(members, "".join(member.dimensions), instances)
        _fit_samples(members, text_of(member.attributes["sample_dimension"]), int(lengths.sum()))
    for member in indices:
        numbers, samples = member.present()
        _fit_samples(members, "".join(member.dimensions), samples)
        instances = int(numbers.max()) + 1 if len(numbers) else 0
        groups[member] = _fit_instances(members, text_of(member.attributes["instance_dimension"]), instances)
    fitted = [member.resized() for member in members]
    for member, array in zip(members, fitted):
        if member in groups and isinstance(array, Variable):
            array.groups = groups[member]
    return fitted


def _on(members: list[_GroupVariable], dimension: str) -> list[_GroupVariable]:
    return [member for member in members if dimension and dimension in member.dimensions]


def _fit_samples(members: list[_GroupVariable], dimension: str, used: int) -> None:
    """Cut the variables on the sample dimension to the `used` elements.

    A variable with data past the last sequence keeps its size, so that reading it is an error.
    """
    members = _on(members, dimension)
    if any(member.size(dimension) >= used for member in members):
        for member in members:
            if member.is_unused_from(dimension, used):
                member.shape[member.dimensions.index(dimension)] = used


def _fit_instances(members: list[_GroupVariable], dimension: str, used: int) -> int:
    """Cut the variables on the instance dimension to the number of sequences, and return that number.

    Sequences past `used` have no elements, and count as far as any variable has a value for them.
    """
    members = _on(members, dimension)
    longest = max((member.size(dimension) for member in members), default=used)

    def is_unused_from(start: int) -> bool:
        return all(member.is_unused_from(dimension, start) for member in members)

    used = bisect_left(range(longest), True, lo=min(used, longest), key=is_unused_from)
    for member in members:
        member.shape[member.dimensions.index(dimension)] = used
    return used


class _Resized(View, kw_only=True):
    """An array that is cut to a shape, or extended to it with a fill value."""

    fill: Any

    def notes(self) -> dict[str, int]:
        sizes = list(zip(self.shape, self.stored.shape))
        return self.stored.notes() | {
            "{count} variable{s} read without the spare room at the end": any(new < old for new, old in sizes),
            "{count} short variable{s} extended with the fill value": any(new > old for new, old in sizes),
        }

    def boxes(self) -> list[Box]:
        return covering_boxes(self.shape, self.chunks, self.dtype.itemsize)

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        return SourceArray.blocks(self, files, boxes)

    def _read_box(self, read_stored: BoxReader, box: Box) -> Array:
        block = np.full(box_shape(box), self.fill, self.dtype)
        stored = _within(box, self.stored.shape)
        if 0 not in box_shape(stored):
            block[whole_box(box_shape(stored))] = read_stored(stored)
        return block


def _within(box: Box, shape: Shape) -> Box:
    return tuple(slice(min(part.start, size), min(part.stop, size)) for part, size in zip(box, shape))
