"""What the steps end in: a table with a column for each field, and what each field's rows will be like."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from padcli.base.arrays import DType, flat_sizes
from padcli.columns.copy import Reader
from padcli.columns.shapes import ShapeTable
from padcli.columns.table import Access, Column, Table
from padcli.kernel.moments import Scaling
from padcli.kernel.output_arrays import FieldRows, PadValues
from padcli.plan.lengths import fixed_sizes
from padcli.policy.render import as_document
from padcli.policy.settings import VARYING, Field, SameAs, Settings


class Survey(Struct):
    """All that a plan is made from, and the way to each field's values."""

    table: Table
    settings: Settings
    shapes: ShapeTable
    fields: dict[str, FieldRows]
    left_out: dict[str, Field]  # the attention masks that packed rows must not have. The table still has their columns

    @classmethod
    def of(cls, table: Table, settings: Settings) -> "Survey":
        """The survey of a table that has been through the steps. It lets go of all that only those needed."""
        table = replace(table, columns={name: _without_groups(table.columns[name]) for name in settings.fields})
        if left_out := {name: settings.fields[name] for name in settings.masks_left_out}:
            settings = settings.without(list(left_out))
        shapes, fields = table.shape_table(), {}
        for name, field in settings.fields.items():
            column, fixed = table.columns[name], fixed_sizes(shapes, settings, name)
            dtype = np.dtype(field.dtype) if field.dtype else column.dtype(name)
            pad_values, scaling = PadValues.of(name, field, dtype), None
            if field.normalize or field.fill_nan is not None:
                scaling = Scaling.of(name, field, tuple(fixed.values()), exact_dtype(column, field, dtype), dtype)
            fields[name] = FieldRows(name, settings, fixed, pad_values, column.inner, column.origin.is_lists, scaling)
        return cls(table, settings, shapes, fields, left_out)

    def open(self, name: str, reordered: bool = False, shortened: bool = True, dtype: DType | None = None) -> Reader:
        """A reader of a field's values as its `FieldRows` takes them, or else before `shorten`, or in another dtype."""
        column, rows = self.table.columns[name], self.fields.get(name)
        if not shortened:
            column = column.before_shorten or column
        if rows is None:
            return column.values.open(Access(column.widest_dtype, {}, reordered))
        if dtype is None:
            dtype = rows.scaling.source_dtype if rows.scaling else rows.dtype
        return column.values.open(Access(dtype, flat_sizes(rows.fixed, column.inner), reordered))

    def row_bytes(self, widths: Mapping[str, int]) -> int:
        """The size of one row of all the fields, without masks and sidecars."""
        return sum(
            math.prod(widths[size] if isinstance(size, str) else size for size in field.shape) * field.dtype.itemsize
            for field in self.fields.values()
        )

    def pinned_policy(self, limits: dict[str, int], buckets: list[int]) -> dict[str, Any]:
        """A policy that states all that came from the data, such as widths and dtypes, so it fits other data alike."""
        settings, axes = self.settings, {}
        for name, axis in settings.axes.items():
            if axis.buckets:
                axis = replace(axis, buckets=tuple(sorted({*buckets, limits[name]})))
            if axis.length not in VARYING and not axis.leader and not isinstance(axis.length, SameAs):
                axis = replace(axis, length=limits[name])
            axes[name] = axis
        fields = {name: replace(f, dtype=self.fields[name].dtype.name) for name, f in settings.fields.items()}
        return as_document(replace(settings, fields=fields, axes=axes))


def _without_groups(column: Column) -> Column:
    return replace(column, origin=replace(column.origin, groups=None)) if column.origin.groups else column


def exact_dtype(column: Column, field: Field, dtype: DType) -> DType:
    """A dtype in which to read a field's values before they are normalised to `dtype`.

    It is no wider than it must be, so that an `ignore` such as -99.9 is rounded as the source has rounded it.
    """
    has_stated_numbers = field.concatenate or field.where  # which `dtype` holds
    return np.result_type(dtype, column.widest_dtype) if has_stated_numbers else column.widest_dtype
