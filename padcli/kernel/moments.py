"""The statistics of a field's features, and the reader that normalises by them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints, Shape, Sizes, as_bytes, as_column, boundaries, c_strides, product
from padcli.columns.boxes import Boxes
from padcli.columns.copy import BoxData, Caution, MisfitError, Reader, Strided, checked_cast, fitted, transfer
from padcli.columns.elements import not_ignored
from padcli.policy.settings import Field, Value
from padcli.policy.statistics import read_entry, require_pooled_dimension

_BLOCK = 2**16  # numbers that are worked on at once, few enough to stay in the processor's cache as float64
_LEAST_ROW = 32  # NumPy is slow along shorter rows


class Features(NamedTuple):
    """Boxes of a field as a table, with a row for each element and a column for each feature."""

    table: Array  # a view of the buffer in `side`
    bounds: Ints  # of the boxes, among the rows
    side: Strided  # where the boxes lie in it

    @classmethod
    def read(cls, reader: Reader, boxes: Boxes, fixed: list[int], dtype: DType, field: str) -> "Features":
        """Read boxes that are not empty, and that have one extent on each of the `fixed` dimensions."""
        ragged = [dim for dim in range(len(boxes.extent)) if dim not in fixed]
        ragged_sizes, fixed_sizes = ([boxes.extent[dim] for dim in dims] for dims in (ragged, fixed))
        bounds, columns = boundaries(as_column(product(ragged_sizes), len(boxes.sequence))), int(product(fixed_sizes))
        # The table lies as the sequences do, (T, 80) by rows and (80, T) by columns, so that whole runs are copied.
        is_by_column = bool(ragged) and ragged[-1] == len(boxes.extent) - 1
        table = np.empty((bounds[-1], columns), dtype, order="F" if is_by_column else "C")
        row_step, column_step = (1, len(table)) if is_by_column else (columns, 1)
        strides = dict(zip(ragged, (step * row_step for step in c_strides(ragged_sizes))))
        strides |= dict(zip(fixed, (step * column_step for step in c_strides(fixed_sizes))))
        offsets = bounds[:-1] * (row_step * dtype.itemsize)
        side = Strided(as_bytes(table.ravel("K")), offsets, [strides[dim] for dim in sorted(strides)])
        transfer(reader, boxes, side, dtype, field)
        return cls(table, bounds, side)

    def blocks(self) -> list[slice]:
        """Runs of rows that fit in the cache."""
        step = max(_BLOCK // self.table.shape[1], 1)
        return [slice(first, first + step) for first in range(0, len(self.table), step)]

    def as_floats(self, rows: slice) -> Array:
        """A copy of some rows in float64, laid out so that NumPy's loops are long."""
        return self.table[rows].astype(np.float64, order="F" if self.table.shape[1] < _LEAST_ROW else "K")


class Moments(NamedTuple):
    """What is known of each feature's values. Two of them merge by the formula of Chan, Golub and LeVeque."""

    known: Array
    missing: Array
    mean: Array
    squares: Array  # the sum of the squared distances from the mean
    least: Array
    most: Array

    @classmethod
    def of(cls, table: Array, ignore: Value | None = None) -> "Moments":
        """The moments of the columns of a table of float64, which it overwrites. NaN and `ignore` are missing."""
        if ignore is not None:
            table[~not_ignored(table, ignore)] = np.nan
        least, most = table.min(axis=0, initial=np.inf), table.max(axis=0, initial=-np.inf)
        missing, is_missing = np.zeros(table.shape[1], np.int64), None
        if np.isnan(least).any():
            least, most = np.fmin.reduce(table, initial=np.inf), np.fmax.reduce(table, initial=-np.inf)
            is_missing = np.isnan(table)
            missing = is_missing.sum(axis=0)
            table[is_missing] = 0
        known = len(table) - missing
        with np.errstate(invalid="ignore", over="ignore"):  # infinite values are reported later
            mean = table.sum(axis=0) / np.maximum(known, 1)
            table -= mean
            if is_missing is not None:
                table[is_missing] = 0
            return cls(known, missing, mean, np.einsum("ij,ij->j", table, table), least, most)

    def merged(self, other: "Moments") -> "Moments":
        known = self.known + other.known
        with np.errstate(invalid="ignore", over="ignore"):
            gap, share = other.mean - self.mean, other.known / np.maximum(known, 1)
            mean, squares = self.mean + gap * share, self.squares + other.squares + gap * (gap * self.known * share)
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return Moments(known, self.missing + other.missing, mean, squares, least, most)

    def as_entry(self, shape: Shape) -> dict[str, Any]:
        """A field's entry in a file of statistics. A feature with no value has nulls."""
        is_constant = self.least == self.most
        mean = np.where(is_constant, self.least, self.mean)
        std = np.where(is_constant, 0, np.sqrt(self.squares / np.maximum(self.known, 1)))
        columns = {"count": self.known, "missing": self.missing}
        for key, values in {"mean": mean, "std": std, "min": self.least, "max": self.most}.items():
            columns[key] = np.where(self.known > 0, values.astype(object), np.array(None))
        return {key: values.reshape(shape).tolist() for key, values in columns.items()}


class Scaling(NamedTuple):
    """What `normalize` and `fill_nan` do to a field."""

    mean: Array | None  # in the shape of its fixed dimensions
    std: Array | None
    fill_nan: Array | None
    ignore: Value | None  # which is left as it is
    source_dtype: DType
    dtype: DType

    @classmethod
    def of(cls, name: str, field: Field, shape: Shape, source_dtype: DType, dtype: DType) -> "Scaling | None":
        """The scaling of a field whose fixed dimensions have this shape, or None if it has neither setting."""
        if not field.normalize and field.fill_nan is None:
            return None
        mean = std = None
        if isinstance(field.normalize, str):
            require_pooled_dimension(name, field, shape)
            mean, std = read_entry(field.normalize, name, shape, field.channels)
        fill = None if field.fill_nan is None else fitted(field.fill_nan, dtype, "fill_nan", name)
        ignore = field.ignore if field.has_targets else None
        return cls(mean, std, fill, ignore, source_dtype if field.normalize else dtype, dtype)


class ScaledReader(NamedTuple):
    """Reads another reader's sequences, normalised and with NaN filled."""

    values: Reader
    scaling: Scaling
    fixed: Mapping[int, int]  # the size of each fixed dimension
    field: str

    @property
    def caution(self) -> Caution:
        return self.values.caution

    def only(self, numbers: Ints) -> "ScaledReader":
        return self._replace(values=self.values.only(numbers))

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        scaling, boxes, dims = self.scaling, Boxes(numbers, numbers, start, extent, start), sorted(self.fixed)
        features = Features.read(self.values, boxes, dims, scaling.source_dtype, self.field)
        result, side = features.table, features.side
        if scaling.mean is not None and scaling.std is not None:
            window = tuple(slice(start[dim], start[dim] + extent[dim]) for dim in dims)
            result = self._normalized(features, scaling.mean[window].ravel(), scaling.std[window].ravel(), numbers)
            offsets = side.offset // scaling.source_dtype.itemsize * scaling.dtype.itemsize
            side = Strided(as_bytes(result.ravel("K")), offsets, side.strides)
        if scaling.fill_nan is not None and math.isnan(result.min()):
            np.copyto(result, scaling.fill_nan, where=np.isnan(result))
        yield BoxData(slice(None), side, scaling.dtype)

    def _normalized(self, features: Features, mean: Array, std: Array, numbers: Ints) -> Array:
        dtype, ignore, table = self.scaling.dtype, self.scaling.ignore, features.table
        result = table if table.dtype == dtype else np.empty_like(table, dtype)
        divisor = np.where(std == 0, 1, std)
        for rows in features.blocks():
            block = features.as_floats(rows)
            block -= mean
            block /= divisor
            if ignore is not None:
                np.copyto(block, table[rows], where=~not_ignored(table[rows], ignore))
            try:
                with np.errstate(over="raise"):
                    result[rows] = block
            except FloatingPointError:
                row, column = divmod(checked_cast(block.ravel(), dtype)[1] or 0, block.shape[1])
                number = numbers[features.bounds.searchsorted(rows.start + row, "right") - 1]
                raise MisfitError(self.field, int(number), str(block[row, column]), dtype.name) from None
        return result
