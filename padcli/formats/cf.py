"""The CF conventions of netCDF-4 and xarray's Zarr: what a variable's numbers mean, and ragged arrays (section 9.3).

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
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, RowSet, Shape
from padcli.errors import naming_errors
from padcli.formats.abilities import DeclaredVariable
from padcli.formats.base import Box, BoxReader, OpenFiles, SourceArray, Span, box_shape, covering_boxes, whole_box
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import DecodedArray
from padcli.formats.views import NAT, View, refuse_missing_time
from padcli.policy.settings import Location
from padcli.workers import Workers

ATTRIBUTES = (
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units"),
    *("sample_dimension", "instance_dimension"),
)
_DURATIONS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")
_DECODED = "{count} array{s} decoded by scale_factor, add_offset and fill values (decode: false keeps what is stored)"
# What netCDF fills a variable with if it has no _FillValue.
_DEFAULT_FILLS = {"i1": -127, "i2": -32767, "i4": -(2**31) + 1, "i8": -(2**63) + 2, "u8": 2**64 - 2}
_DEFAULT_FILLS |= {"u1": 2**8 - 1, "u2": 2**16 - 1, "u4": 2**32 - 1}
_DEFAULT_FLOAT_FILL = 15 * 2.0**119


def as_variable(stored: SourceArray, attributes: Mapping[str, Any]) -> SourceArray:
    """The array as a variable with these attributes, or itself if they say nothing about its numbers."""
    if stored.content != "numbers" or stored.dtype.kind not in "iuf":
        return stored
    scale, offset = _numbers(attributes.get("scale_factor")), _numbers(attributes.get("add_offset"))
    if len(scale) > 1 or len(offset) > 1:
        raise ValueError("its scale_factor or add_offset is not a single number")
    variable = Variable.of(stored, attributes=attributes, dtype=_with_sign(stored.dtype, attributes))
    if "sample_dimension" in attributes:
        return _Counts.of(stored, attributes=attributes, dtype=variable.dtype)
    if scale or offset or (variable.fills and stored.dtype.kind == "f"):
        packing = {"scale": scale[0] if scale else 1, "shift": offset[0] if offset else 0}
        return _Decoded.of(stored, attributes=attributes, dtype=_decoded_dtype(stored.dtype, scale, offset), **packing)
    if variable.fills and " since " not in variable.time_unit:
        variable = _Integers.of(stored, attributes=attributes, dtype=variable.dtype)
        if variable.time_unit:
            return variable  # not in place, since `convert` looks for NaT
    elif stored.dtype.kind != "f" and variable.time_unit:
        return _Times.of(stored, attributes=attributes, dtype=variable.dtype)
    declares = variable.fills or variable.time_unit or "instance_dimension" in attributes
    if not declares and variable.dtype == stored.dtype:
        return stored
    variable.data_file, variable.offset = stored.data_file, stored.offset
    return variable


def text_of(value: Any) -> str:
    """An attribute's text; empty if it holds none."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _numbers(value: Any) -> list[Any]:
    """An attribute's numbers, as NumPy scalars. netCDF stores even one of them as an array."""
    values = np.asarray(value).ravel()
    return list(values) if values.dtype.kind in "iuf" else []


def _with_sign(stored: DType, attributes: Mapping[str, Any]) -> DType:
    """The dtype that `_Unsigned` asks for. Classic netCDF has no unsigned integers, and OPeNDAP no signed bytes."""
    kind = {"true": "u", "false": "i"}.get(text_of(attributes.get("_Unsigned")).lower())
    return np.dtype(f"{stored.byteorder}{kind}{stored.itemsize}") if kind and stored.kind != "f" else stored


def _decoded_dtype(stored: DType, scale: list[Any], offset: list[Any]) -> DType:
    """The dtype that xarray decodes to: float32 only if the attributes are, and no narrower than stored floats."""
    if not scale and not offset:
        return stored.newbyteorder("=")
    is_single = bool(scale) and all(number.dtype == np.float32 for number in scale + offset)
    needs_double = stored.itemsize == 8 or (stored.kind != "f" and stored.itemsize == 4 and bool(offset))
    return np.dtype(np.float32 if is_single and not needs_double else np.float64)


class Variable(View, DeclaredVariable, kw_only=True):
    """The stored numbers, with the sign and the meaning that their attributes declare."""

    attributes: Mapping[str, Any]
    groups: int | None = None  # if it is the index variable of a ragged array: how many sequences there are

    @property
    def fills(self) -> list[Any]:
        """The numbers that stand for a missing value, NaN aside."""
        fills = [fill for name in ("_FillValue", "missing_value") for fill in _numbers(self.attributes.get(name))]
        return [fill for fill in fills if not np.isnan(fill)]

    @property
    def divider_kind(self) -> str | None:
        return None if self.groups is None else "group_by"

    @property
    def group_count(self) -> int | None:
        return self.groups

    @property
    def time_unit(self) -> str:
        units = text_of(self.attributes.get("units"))  # xarray chooses an epoch and a unit for each file
        return units if " since " in units or units in _DURATIONS else ""

    def for_field(self, field: Location) -> SourceArray:
        return self if field.decode else self.stored

    def convert(self, block: Array) -> Array:
        return block.view(_with_sign(block.dtype, self.attributes))

    def is_missing(self, block: Array) -> Array:
        """Which of some stored numbers are fill values. A fill value may have either sign."""
        numbers, is_missing = Variable.convert(self, block), np.asarray(block != block)
        for fill in self.fills:
            if block.dtype.kind == "f":
                with np.errstate(over="ignore"):
                    fill = fill.astype(block.dtype)  # 1e20 as a double is no float32
            is_missing |= (block == fill) | (numbers == fill)
        return is_missing


class _Counts(Variable, kw_only=True):
    """The count variable of a contiguous ragged array: each sequence's length, which is 0 where it is missing."""

    @property
    def divider_kind(self) -> str | None:
        return "lengths"

    def convert(self, block: Array) -> Array:
        counts = super().convert(block).copy()
        counts[self.is_missing(block)] = 0
        return counts


class _Integers(Variable, kw_only=True):
    """Integers with a fill value, which is a null. Decoding only finds the rows that hold one."""

    null_rows: RowSet | None = None  # None until it is decoded
    unpadded: tuple[Sequence[int], Ints, Ints] | None = None  # what `inside` was given
    floats: SourceArray | None = None  # what a field reads in its place, after `with_nans`

    @property
    def needs_decoding(self) -> bool:
        return self.null_rows is None

    @property
    def nulls(self) -> RowSet:
        return self.null_rows or RowSet()

    @property
    def has_nulls(self) -> bool:
        return bool(self.null_rows)

    def with_nans(self, dtype: DType) -> SourceArray:
        exact = np.promote_types(self.dtype, np.float32)  # the field's own cast then checks the range
        floats = _Decoded.of(self.stored, attributes=self.attributes, dtype=exact, scale=1, shift=0)
        return replace(self, floats=floats)

    def for_field(self, field: Location) -> SourceArray:
        if self.floats is None or field.padded_value in self.fills:  # the padding is found among the integers
            return super().for_field(field)
        return self.floats.for_field(field)

    def inside(self, dims: Sequence[int], starts: Ints, sizes: Ints) -> SourceArray:
        return self.floats or replace(self, null_rows=None, unpadded=(dims, starts, sizes))

    def convert(self, block: Array) -> Array:
        if self.time_unit and NAT not in self.fills and (block == NAT).any():
            refuse_missing_time(NAT)
        return super().convert(block)

    def spans(self) -> list[Span]:
        return [Span(range(self.shape[0] if self.shape else 1), self.nbytes)]

    def decode(self, span: Span, files: OpenFiles, scratch: ScratchFile) -> RowSet:
        has_null = np.zeros(len(span.rows), bool)
        for box, block in self.stored.blocks(files):
            is_null = np.atleast_1d(self.is_missing(block))
            if self.unpadded:
                is_null &= _is_inside(box, *self.unpadded)
            has_null[box[:1]] |= is_null.reshape(len(is_null), -1).any(axis=1)
        return RowSet(has_null.nonzero()[0])

    def decoded(self, results: list[Any], scratch: Scratch) -> DecodedArray:
        decoded = DecodedArray(replace(self, null_rows=results[0]), [])
        decoded.nulls = results[0]
        return decoded


def _is_inside(box: Box, dims: Sequence[int], starts: Ints, sizes: Ints) -> Array:
    """Which cells of a box of padded rows are no padding."""
    rows, *places = np.ogrid[box]
    is_inside = np.ones(box_shape(box), bool)
    for dim, start, size in zip(dims, starts.T, sizes.T):
        is_inside &= (start[rows] <= places[dim]) & (places[dim] < start[rows] + size[rows])
    return is_inside


class _Times(Variable, kw_only=True):
    """Integers that count a unit of time, among which a missing one is an error."""

    def convert(self, block: Array) -> Array:
        is_missing = (block == NAT) | self.is_missing(block)
        if is_missing.any():
            refuse_missing_time(int(block[is_missing][0]))
        return super().convert(block)


class _Decoded(Variable, kw_only=True):
    """Packed values as floats, with NaN for those that are missing."""

    scale: Any
    shift: Any

    def notes(self) -> dict[str, int]:
        return self.stored.notes() | {_DECODED: 1}

    def convert(self, block: Array) -> Array:
        values = super().convert(block).astype(self.dtype)
        values[self.is_missing(block)] = np.nan
        if self.scale != 1:
            values *= self.scale
        if self.shift != 0:
            values += self.shift
        return values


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
