"""`skip_start` and `skip_end`: leave out so many elements at each end of a field's or an item's first axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Ints, Sizes, total
from padcli.columns.copy import Reader
from padcli.columns.derived import ShiftedReader
from padcli.columns.table import Access, Column, Table, Values
from padcli.errors import PolicyError
from padcli.policy.settings import Location, Settings
from padcli.steps.shorten import with_item_runs


def skip(table: Table, settings: Settings) -> Table:
    """The table without the elements that whole fields skip."""
    columns = {}
    for name, field in settings.fields.items():
        if not field.skips:
            continue
        column = table.columns[name]
        if column.inner:
            raise PolicyError(
                f"Field '{name}' has inner lists of uneven lengths, so it can have no skip. Leave it out."
            )
        dims = [dim for dim, axis in field.ragged.items() if axis == field.first_axis]
        columns[name] = _of_items(column, field, table) if field.concatenate else skipped(column, field, dims)
    return table.with_columns(columns) if columns else table


def shapes_after_skips(shapes: Ints, location: Location, dims: Sequence[int]) -> Ints:
    shapes = shapes.copy()
    shapes[:, dims] = np.maximum(shapes[:, dims] - (location.skip_start + location.skip_end), 0)
    return shapes


def skipped(column: Column, location: Location, dims: Sequence[int]) -> Column:
    """A column without what a field or an item skips on these dimensions."""
    dims = [dim for dim in dims if dim < column.shapes.shape[1]]  # too many dims are an error later
    values = _Shifted(column.values, dims, location.skip_start) if location.skip_start else column.values
    return replace(column, shapes=shapes_after_skips(column.shapes, location, dims), values=values)


def _of_items(column: Column, field: Location, table: Table) -> Column:
    """A concatenated column, each of whose items loses what it has of the ends."""
    starts: Sizes = []
    lengths: Sizes = []
    for at, length in enumerate(column.items):
        before = total(column.items[:at], len(table))
        starts.append(start := np.clip(field.skip_start - before, 0, length))
        lengths.append(np.clip(column.shapes[:, 0] - field.skip_end - before, start, length) - start)
    return with_item_runs(column, starts, lengths, table.missing)


class _Shifted(NamedTuple):
    whole: Values
    dims: Sequence[int]
    skipped: int

    def open(self, access: Access) -> Reader:
        return ShiftedReader(self.whole.open(access), self.dims, self.skipped)
