"""The arrays of a part, which are each field's data, mask, positions and sidecars."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from padcli.base.arrays import Array, DType, InnerLists, Ints, Shape, flat_sizes, run_bounds
from padcli.base.tiling import Tiling
from padcli.columns.copy import Caution, Reader, fitted
from padcli.errors import DataError
from padcli.kernel.boxes import Row, row_of
from padcli.kernel.moments import ScaledReader, Scaling
from padcli.kernel.painters import DataPainter, MaskPainter, Painter, SidecarPainter
from padcli.kernel.thinned import thinned
from padcli.kernel.uneven import InnerPainter, UnevenReader
from padcli.plan.pieces import Part, Plan
from padcli.policy.settings import Field, Settings

_INT64 = np.dtype(np.int64)
_REMEMBERED = 256
_pad_values: dict[tuple[DType, str], "PadValues"] = {}
_MOST_POSITIONS = 2**31  # they are int32
_SPAN_COLUMNS = {"lengths": "length", "original_lengths": "original", "starts": "start"}  # that each sidecar holds


class PadValues(NamedTuple):
    """What a field's rows are made of."""

    dtype: DType
    pad_value: Array
    boundary_value: Array | None

    @classmethod
    def of(cls, name: str, field: Field, dtype: DType) -> "PadValues":
        """A field's pad values in this dtype. They are remembered, as a collate function asks for every batch."""
        key = dtype, repr((field.pad_value, field.boundary_value, field.ignore))  # Python's numbers, so it is exact
        if (known := _pad_values.get(key)) is not None:
            return known
        if field.ignore is not None:
            fitted(field.ignore, dtype, "ignore", name)
        pad_value = fitted(field.pad_value, dtype, "pad_value", name)
        boundary = None if field.boundary_value is None else fitted(field.boundary_value, dtype, "boundary_value", name)
        if len(_pad_values) > _REMEMBERED:
            _pad_values.clear()
        return _pad_values.setdefault(key, cls(dtype, pad_value, boundary))


class ArrayForm(Struct):
    """One array of the output, without its values."""

    name: str
    dtype: DType
    leading: Shape
    row_shape: Shape
    row_dims: tuple[str, ...] = ()  # a name for each dimension of a row
    is_sidecar: bool = False

    @property
    def shape(self) -> Shape:
        return self.leading + self.row_shape

    @property
    def dims(self) -> tuple[str, ...]:
        """A name for each dimension. No axis or field begins with _, so these first ones are free."""
        return ("_batch", "_row")[-len(self.leading) :] + self.row_dims

    @property
    def tiling(self) -> Tiling:
        return Tiling.of(self.shape, self.dtype.itemsize, len(self.leading))


class OutputArray(ArrayForm, kw_only=True):
    """One array of the output, and how to fill it."""

    painter: Painter
    reads_slowly: bool = False  # whether its data lies in many files on slow storage


class FieldRows(Struct):
    """What one field's rows are like, at any widths."""

    name: str
    settings: Settings
    fixed: Mapping[int, int]  # the size of each fixed dimension
    pad_values: PadValues
    inner: InnerLists | None = None  # if it has uneven lists
    is_lists: bool = False  # whether its sequences came as lists
    scaling: Scaling | None = None

    @property
    def dtype(self) -> DType:
        return self.pad_values.dtype

    @property
    def shape(self) -> list[str | int]:
        """The shape of its sequences, with the name of its axis for each ragged dimension."""
        dims: dict[int, str | int] = {**self.settings.fields[self.name].ragged, **self.fixed}
        return [dims[dim] for dim in sorted(dims)]

    def row(self, part: Part) -> Row:
        return row_of(self.settings.fields[self.name], self.fixed, part.widths, self.settings)

    def form(self, part: Part) -> ArrayForm:
        """The form of its padded data in a part."""
        row = self.row(part)
        return ArrayForm(self.name, self.dtype, part.leading, row.shape, _dim_names(self.name, row))

    def values(self, plan: Plan, part: Part, reader: Reader, zeroed: bool = False) -> OutputArray:
        """Its padded data in a part of the plan. `zeroed` says that the tiles will come full of zeros."""
        row, (dtype, pad_value, boundary_value) = self.row(part), self.pad_values
        pad_mode, is_slow = self.settings.fields[self.name].pad_mode, Caution.IS_SLOW in reader.caution
        reader = thinned(reader, row.ragged, plan.thinnings)
        if self.scaling is not None:
            reader = ScaledReader(reader, self.scaling, flat_sizes(self.fixed, self.inner), self.name)
        if self.inner is not None:
            reader = UnevenReader(reader, self.inner, pad_value, self.name)
        painter = DataPainter(self.name, row, part.pieces, reader, pad_value, pad_mode, boundary_value, zeroed)
        dims = _dim_names(self.name, row)
        return OutputArray(self.name, dtype, part.leading, row.shape, dims, painter=painter, reads_slowly=is_slow)

    def companions(self, part: Part) -> list[OutputArray]:
        """The arrays beside it that the settings ask for."""
        field, row = self.settings.fields[self.name], self.row(part)
        packed = part.pieces.are_packed
        cut = not packed and any(map(self.settings.is_cut, row.ragged.values()))
        wanted = {"mask": field.mask, "positions": field.positions, "segments": packed and field.segments}
        wanted |= {"lengths": bool(row.ragged), "original_lengths": cut, "starts": cut}
        wanted["inner_lengths"] = self.is_lists and list(row.ragged) == [0, 1]
        return [companion(self.name, kind, row, part, self.inner) for kind in wanted if wanted[kind]]


def _dim_names(field: str, row: Row) -> tuple[str, ...]:
    """A ragged dimension is named after its axis. No two are the same, as xarray asks."""
    names: list[str] = []
    for dim in range(len(row.shape)):
        axis = row.ragged.get(dim)
        names.append(f"{field}.dim_{dim}" if axis is None or axis in names else axis)
    return tuple(names)


def companion(name: str, kind: str, row: Row, part: Part, inner: InnerLists | None = None) -> OutputArray:
    """A field's mask, positions, segments, lengths, inner_lengths, original_lengths or starts."""
    if kind == "inner_lengths" or (kind == "mask" and inner):
        ndim = 2 if kind == "mask" else 1
        dtype: DType = np.dtype(bool if kind == "mask" else np.int64)
        of_lists = InnerPainter(row.ragged_only(), part.pieces, inner)
        shape, dims = row.shape[:ndim], _dim_names(name, row)[:ndim]
        return OutputArray(f"{name}.{kind}", dtype, part.leading, shape, dims, kind != "mask", painter=of_lists)
    spans = [part.pieces.spans[axis] for axis in row.ragged.values()]
    if kind == "positions" and (longest := int(spans[0].length.max())) > _MOST_POSITIONS:
        raise DataError(
            f"Field '{name}' has {longest:,} elements of one sequence in a row, and positions, which are int32, count "
            f"only {_MOST_POSITIONS:,}. Leave positions out, or use truncate: split with a shorter length."
        )
    if kind == "mask" or kind == "positions" or kind == "segments":
        painter = MaskPainter(kind, row.ragged_only(), part.pieces)  # type: ignore[arg-type]
        dtype = np.dtype(bool if kind == "mask" else np.int32)
        dims = tuple(_dim_names(name, row)[dim] for dim in row.ragged)
        return OutputArray(f"{name}.{kind}", dtype, part.leading, painter.row.shape, dims, painter=painter)
    columns = [getattr(span, _SPAN_COLUMNS[kind]) for span in spans]
    if part.pieces.place is not None:  # a packed row holds several
        ends = run_bounds(part.pieces.row)[1:] - 1
        columns = [part.pieces.place[ends] + spans[0].length[ends]]
    return table(f"{name}.{kind}", part.leading, columns)


def table(name: str, leading: Shape, columns: list[Ints | None], filler: int = 0) -> OutputArray:
    """An int64 array with these columns. A lone column has no dimension of its own."""
    painter = SidecarPainter(columns, filler)
    if len(columns) == 1:
        return OutputArray(name, _INT64, leading, (), is_sidecar=True, painter=painter)
    return OutputArray(name, _INT64, leading, (len(columns),), (f"{name}.column",), is_sidecar=True, painter=painter)


def index_array(part: Part) -> OutputArray:
    """The table that says which sequence each row, or each piece of a packed one, is from."""
    sequence, spans, row, place = part.pieces
    if place is None:
        return table("_index", part.leading, [sequence], -1)
    (span,) = spans.values()
    return table("_segments", (len(row),), [row, place, span.length, sequence, span.start])
