"""The CF conventions of netCDF-4 and xarray's Zarr: what a variable's attributes say that its numbers mean."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, RowSet
from padcli.formats.abilities import DeclaredVariable
from padcli.formats.base import Box, OpenFiles, SourceArray, Span, box_shape
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import DecodedArray
from padcli.formats.views import NAT, View, refuse_missing_time
from padcli.policy.settings import Location

ATTRIBUTES = (
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units"),
    *("sample_dimension", "instance_dimension"),
)
_DURATIONS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")
_DECODED = "{count} array{s} decoded by scale_factor, add_offset and fill values (decode: false keeps what is stored)"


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
