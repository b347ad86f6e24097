"""`concatenate` and `where`: fields that are items laid end to end, or that have `ignore` wherever a mask is 0."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Size, Sizes, total
from padcli.columns.copy import Reader, checked_cast, fitted
from padcli.columns.derived import ConcatenatedReader, ConstantReader, Mask, MaskedReader, Run
from padcli.columns.elements import Dtypes, Kind
from padcli.columns.table import Access, Column, Table, Values
from padcli.errors import DataError
from padcli.policy.locations import Locations, Stretch
from padcli.policy.settings import Field, Settings, Value
from padcli.steps.skip import skipped


def compose(table: Table, settings: Settings) -> Table:
    """The table with each field that has `concatenate` or `where` made of its items and masks."""
    fields = {name: field for name, field in settings.fields.items() if field.concatenate or field.where}
    if not fields:
        return table
    table = table.with_columns(concatenated(table, fields))
    masked = {}
    for name, makeup in Locations(fields).makeup.items():
        masked[name] = _masked(table.columns[name], makeup.masks, table, name, fields[name])
    return table.with_columns(masked)


def concatenated(table: Table, fields: Mapping[str, Field]) -> dict[str, Column]:
    """The column of each field that has `concatenate`, before the `where` of the whole field."""
    fields = {name: field for name, field in fields.items() if field.concatenate}
    return {name: _joined(own.stretches, table, name, fields[name]) for name, own in Locations(fields).makeup.items()}


def _joined(stretches: list[Stretch], table: Table, name: str, field: Field) -> Column:
    items: list[Values] = []
    lengths: Sizes = []
    for source, fill, masks, stated in stretches:
        if source is None:
            items.append(_Constant(fill, "A number in concatenate", name))
            lengths.append(1)
            continue
        item = table.columns[source]
        if (ndim := item.shapes.shape[1]) != 1:
            raise DataError(
                f"Field '{name}' has concatenate, whose items are sequences of one dimension, but "
                f"{item.origin.name(0)} has {ndim}. Make it a field of its own."
            )
        if fill is not None:
            item = replace(item, values=_Constant(fill, "fill", name))
        item = _masked(item, masks, table, name, field)
        if stated and stated.skips:
            item = skipped(item, stated, [0])
        items.append(item.values)
        lengths.append(item.shapes[:, 0])
    shapes = total(lengths, len(table))[:, None]
    shapes[table.missing] = 0
    origin = replace(table.columns[name].origin, is_divided=True)  # the first item has the field's name
    return Column(shapes, _dtypes(stretches, table, name, field), _Items(items, lengths, name), origin, items=lengths)


def _dtypes(stretches: list[Stretch], table: Table, name: str, field: Field) -> Dtypes:
    """The dtypes of a field's items. Those with `fill` have a say only where there are no others."""
    items = zip([stretch for stretch in stretches if stretch.source], field.items)
    read = [(table.columns[str(stretch.source)], item.pattern) for stretch, item in items if stretch.fill is None]
    if not read:
        fills = np.array([float(fill) if isinstance(fill, str) else fill for _, fill, *_ in stretches])
        dtype = np.result_type(*(table.columns[source].widest_dtype for source, *_ in stretches if source))
        holds_fills = fills.dtype.kind == "O" or checked_cast(fills, dtype)[1] is None
        return {(dtype if holds_fills else fills.dtype, True): name}
    return dtypes_of_parts(read, name)


def dtypes_of_parts(parts: Sequence[tuple[Column, str | None]], name: str) -> Dtypes:
    """The dtypes of a field that is made of these columns, each with its pattern. Empty ones have no say."""
    dtypes: dict[Kind, str] = {}
    for item, pattern in [one for one in parts if one[0].shapes.any() or not one[0].shapes.size] or parts[:1]:
        own = item.dtypes
        if not any(is_own for _, is_own in own):  # Python's numbers follow their item's sequences, but not another item
            own = {(item.dtype(name), True): next(iter(own.values()))}
        dtypes |= {kind: where if item.origin.layout else f"{where} of '{pattern}'" for kind, where in own.items()}
    return dtypes


def _masked(column: Column, masks: tuple[str, ...], table: Table, name: str, field: Field) -> Column:
    """A field or an item with these masks applied."""
    if not masks:
        return column
    for mask in masks:
        _require_fit(table.columns[mask], column, table, name, field)
    return replace(column, values=_Masked(column.values, [table.columns[mask] for mask in masks], field.ignore, name))


def _require_fit(mask: Column, column: Column, table: Table, name: str, field: Field) -> None:
    if column.inner or mask.inner:
        raise DataError(f"Field '{name}' has where, which is not for uneven lists. Mask it before it is saved.")
    own, shapes = mask.shapes, column.shapes
    differs = np.ones(len(own), bool)
    if own.shape[1] <= shapes.shape[1]:
        differs = (own != shapes[:, : own.shape[1]]).any(axis=1) & (own.all(axis=1) | shapes.all(axis=1))
    differs[table.missing] = False
    if not differs.any():
        return
    at, way = int(differs.argmax()), "Name a mask with a value for each element"
    if field.concatenate:
        way += " of all its items together, or give one item a where of its own, as in {from: A, where: B}"
    raise DataError(
        f"The mask {mask.origin.name(at)} is {tuple(own[at].tolist())}, and that sequence of field "
        f"'{name}' is {tuple(shapes[at].tolist())}. {way}."
    )


class _Constant(NamedTuple):
    """The values of an item that holds one number throughout."""

    value: Value | None
    setting: str
    field: str

    def open(self, access: Access) -> Reader:
        assert self.value is not None
        return ConstantReader(fitted(self.value, access.dtype, self.setting, self.field))


class _Items(NamedTuple):
    """The values of some items, end to end."""

    items: list[Values]
    lengths: list[Size]
    field: str

    def open(self, access: Access) -> Reader:
        runs = [Run(item.open(access), 0, length) for item, length in zip(self.items, self.lengths)]
        return ConcatenatedReader(runs, access.dtype, self.field)


class _Masked(NamedTuple):
    """Values with `ignore` wherever one of the masks is 0."""

    values: Values
    masks: list[Column]
    ignore: Value | None
    field: str

    def open(self, access: Access) -> Reader:
        assert self.ignore is not None
        masks = [Mask(mask.values.open(access), mask.widest_dtype, mask.shapes.shape[1]) for mask in self.masks]
        ignore = fitted(self.ignore, access.dtype, "ignore", self.field)
        return MaskedReader(self.values.open(access), masks, ignore, self.field)
