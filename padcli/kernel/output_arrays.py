"""The arrays of a part, which are each field's data, mask, positions and sidecars, and the tiles they are made of."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, InnerLists, Ints, Shape, flat_sizes, run_bounds
from padcli.base.tiling import Tiling
from padcli.columns.copy import Reader, fitted
from padcli.errors import DataError
from padcli.kernel.boxes import Row, row_of
from padcli.kernel.moments import ScaledReader, Scaling
from padcli.kernel.painters import DataPainter, MaskPainter, Painter, SidecarPainter
from padcli.kernel.uneven import InnerPainter, UnevenReader
from padcli.plan.pieces import Part
from padcli.policy.settings import Field, Settings

_INT64 = np.dtype(np.int64)
_MOST_POSITIONS = 2**31  # they are int32
_SPAN_COLUMNS = {"lengths": "length", "original_lengths": "original", "starts": "start"}  # that each sidecar holds


class PadValues(NamedTuple):
    """What a field's rows are made of."""

    dtype: DType
    pad_value: Array
    boundary_value: Array | None

    @classmethod
    def of(cls, name: str, field: Field, dtype: DType) -> "PadValues":
        if field.ignore is not None:
            fitted(field.ignore, dtype, "ignore", name)
        boundary = field.boundary_value
        return cls(
            dtype,
            fitted(field.pad_value, dtype, "pad_value", name),
            None if boundary is None else fitted(boundary, dtype, "boundary_value", name),
        )


class OutputArray(NamedTuple):
    """One array of the output, and how to fill it."""

    name: str
    dtype: DType
    leading: Shape
    row_shape: Shape
    painter: Painter
    row_dims: tuple[str, ...] = ()  # a name for each dimension of a row
    reads_slowly: bool = False  # whether its data lies in many files on slow storage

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

    @property
    def sidecar(self) -> bool:
        return isinstance(self.painter, SidecarPainter) or self.name.endswith(".inner_lengths")


class FieldRows(NamedTuple):
    """All that is needed to paint one field, at any widths."""

    name: str
    settings: Settings
    fixed: Mapping[int, int]  # the size of each fixed dimension
    pad_values: PadValues
    reader: Reader
    inner: InnerLists | None = None  # if it has uneven lists
    is_lists: bool = False  # whether its sequences came as lists
    scaling: Scaling | None = None

    def row(self, part: Part) -> Row:
        return row_of(self.settings.fields[self.name], self.fixed, part.widths, self.settings)

    def values(self, part: Part, zeroed: bool = False) -> OutputArray:
        """Its padded data in a part. `zeroed` says that the tiles will come full of zeros."""
        row, (dtype, pad_value, boundary_value) = self.row(part), self.pad_values
        pad_mode = self.settings.fields[self.name].pad_mode
        reader = self.reader
        if self.scaling is not None:
            reader = ScaledReader(reader, self.scaling, flat_sizes(self.fixed, self.inner), self.name)
        if self.inner is not None:
            reader = UnevenReader(reader, self.inner, pad_value, self.name)
        painter = DataPainter(self.name, row, part.pieces, reader, pad_value, pad_mode, boundary_value, zeroed)
        return OutputArray(self.name, dtype, part.leading, row.shape, painter, _dim_names(self.name, row))

    def companions(self, part: Part) -> list[OutputArray]:
        """The arrays beside it that the settings ask for."""
        field, row = self.settings.fields[self.name], self.row(part)
        packed = part.pieces.place is not None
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
        return OutputArray(
            f"{name}.{kind}", dtype, part.leading, row.shape[:ndim], of_lists, _dim_names(name, row)[:ndim]
        )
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
        return OutputArray(f"{name}.{kind}", dtype, part.leading, painter.row.shape, painter, dims)
    columns = [getattr(span, _SPAN_COLUMNS[kind]) for span in spans]
    if part.pieces.place is not None:  # a packed row holds several
        ends = run_bounds(part.pieces.row)[1:] - 1
        columns = [part.pieces.place[ends] + spans[0].length[ends]]
    return table(f"{name}.{kind}", part.leading, columns)


def table(name: str, leading: Shape, columns: list[Ints | None], filler: int = 0) -> OutputArray:
    """An int64 array with these columns. A lone column has no dimension of its own."""
    painter = SidecarPainter(columns, filler)
    if len(columns) == 1:
        return OutputArray(name, _INT64, leading, (), painter)
    return OutputArray(name, _INT64, leading, (len(columns),), painter, (f"{name}.column",))


def index_array(part: Part) -> OutputArray:
    """The table that says which sequence each row, or each piece of a packed one, is from."""
    sequence, spans, row, place = part.pieces
    if place is None:
        return table("_index", part.leading, [sequence], -1)
    (span,) = spans.values()
    return table("_segments", (len(row),), [row, place, span.length, sequence, span.start])
