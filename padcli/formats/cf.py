"""The CF conventions of netCDF-4 and of xarray's Zarr: attributes that say what a variable's numbers mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from padcli.arrays import Array, DType
from padcli.formats.base import SourceArray
from padcli.formats.views import View
from padcli.policy.settings import Field

ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "sample_dimension", "units")
_DECODED = "{count} array{s} decoded by scale_factor, add_offset and fill values (decode: false keeps what is stored)"


def as_variable(stored: SourceArray, attributes: Mapping[str, Any]) -> SourceArray:
    """What to list for an array with these attributes: itself, unless they change its meaning."""
    if stored.content != "numbers" or stored.dtype.kind not in "iuf":
        return stored
    units = _text(attributes.get("units"))
    declared = {"counts": "sample_dimension" in attributes, "epoch": units if " since " in units else ""}
    scale, offset = _numbers(attributes.get("scale_factor")), _numbers(attributes.get("add_offset"))
    fills = [fill for name in ("_FillValue", "missing_value") for fill in _numbers(attributes.get(name))]
    fills = [fill for fill in fills if not np.isnan(fill)]
    if scale or offset or (fills and stored.dtype.kind == "f"):
        if len(scale) > 1 or len(offset) > 1:
            raise ValueError("its scale_factor or add_offset is not a single number")
        is_unsigned = _text(attributes.get("_Unsigned")).lower() == "true" and stored.dtype.kind == "i"
        packing = {"scale": scale[0] if scale else 1, "shift": offset[0] if offset else 0, "is_unsigned": is_unsigned}
        dtype = _decoded_dtype(stored.dtype, scale, offset)
        return _Decoded.of(stored, dtype=dtype, fills=fills, **packing, **declared)
    if any(declared.values()):
        return _Variable.of(stored, data_file=stored.data_file, offset=stored.offset, **declared)
    return stored


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _numbers(value: Any) -> list[Any]:
    """An attribute's numbers, as NumPy scalars. netCDF stores even one of them as an array."""
    values = np.asarray(value).ravel()
    return list(values) if values.dtype.kind in "iuf" else []


def _decoded_dtype(stored: DType, scale: list[Any], offset: list[Any]) -> DType:
    """As xarray chooses it: float32 only if the attributes are, and never narrower than stored floats."""
    if not scale and not offset:
        return stored.newbyteorder("=")
    is_single = bool(scale) and all(number.dtype == np.float32 for number in scale + offset)
    needs_double = stored.itemsize == 8 or (stored.kind != "f" and stored.itemsize == 4 and bool(offset))
    return np.dtype(np.float32 if is_single and not needs_double else np.float64)


class _Variable(View, kw_only=True):
    """The stored numbers, with what their attributes declare."""

    counts: bool  # of a contiguous ragged array: the length of each sequence
    epoch: str  # for times, such as "days since 2000-01-01". xarray chooses one for each file

    @property
    def divider_kind(self) -> str | None:
        return "lengths" if self.counts else None

    @property
    def time_unit(self) -> str:
        return self.epoch

    def for_field(self, field: Field) -> SourceArray:
        return self if field.decode else self.stored


class _Decoded(_Variable, kw_only=True):
    """Packed values as floats, with NaN for those that are missing."""

    scale: Any
    shift: Any
    fills: list[Any]
    is_unsigned: bool  # classic netCDF has no unsigned integers, and marks signed ones so

    def notes(self) -> dict[str, int]:
        return self.stored.notes() | {_DECODED: 1}

    def convert(self, block: Array) -> Array:
        numbers = block.view(block.dtype.str.replace("i", "u")) if self.is_unsigned else block
        values = numbers.astype(self.dtype)
        for fill in self.fills:
            if block.dtype.kind == "f":
                with np.errstate(over="ignore"):
                    fill = fill.astype(block.dtype)  # 1e20 as a double is no float32
            values[(block == fill) | (numbers == fill)] = np.nan
        if self.scale != 1:
            values *= self.scale
        if self.shift != 0:
            values += self.shift
        return values
