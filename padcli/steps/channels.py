"""`channels`: several columns as the last dimension of one field."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.words import counted
from padcli.columns.copy import Reader
from padcli.columns.derived import ChannelsReader
from padcli.columns.table import Access, Column, Table, Values
from padcli.errors import DataError
from padcli.policy.locations import Locations
from padcli.policy.settings import Field
from padcli.steps.compose import dtypes_of_parts


def channels(table: Table, fields: Mapping[str, Field]) -> Table:
    """The table with one column for the channels of each field that has them."""
    fields = {name: field for name, field in fields.items() if field.channels}
    for name, makeup in Locations(fields).makeup.items() if fields else ():
        column = _joined([table.columns[own] for own in makeup.channels], table, name, fields[name])
        others = {other: own for other, own in table.columns.items() if other not in makeup.channels[1:]}
        table = replace(table, columns=others | {name: column})
    return table


def _joined(parts: list[Column], table: Table, name: str, field: Field) -> Column:
    first = parts[0]
    for part in parts:
        _require_single_numbers(part, first, name, field)
    _require_equal_lengths(parts, table, name, field)
    shapes = np.column_stack([first.shapes, np.full(len(table), len(parts))])
    shapes[table.missing, :-1] = np.min([part.shapes[table.missing] for part in parts], axis=0)
    dtypes = dtypes_of_parts(list(zip(parts, field.channel_patterns)), name)
    origin = replace(first.origin, is_lists=False, arrays=sum(part.origin.arrays for part in parts))
    return Column(shapes, dtypes, _Channels([part.values for part in parts], name), origin)


def _require_single_numbers(part: Column, first: Column, name: str, field: Field) -> None:
    ndim = part.shapes.shape[1]
    if part.inner or ndim != (min(first.shapes.shape[1], 1) if field.dims is None else len(field.ragged)):
        has = "uneven lists" if part.inner else counted(ndim, "dimension")
        raise DataError(
            f"A channel has one number for each element, and in field '{name}', {part.origin.name(0)} has {has}. Make "
            "it a field of its own, or name an axis for each of its dimensions in dims, and then _ for the channels."
        )


def _require_equal_lengths(parts: list[Column], table: Table, name: str, field: Field) -> None:
    for number, part in enumerate(parts):
        differs = (part.shapes != parts[0].shapes).any(axis=1)
        differs[table.missing] = False
        if differs.any():
            at = int(differs.argmax())
            # The shorter one may be an optional one that is absent, and has no place to name.
            short, long = sorted([0, number], key=lambda own: parts[own].shapes[at].tolist())
            raise DataError(
                f"The channels of '{name}' must be equally long, but {parts[long].origin.name(at)} is "
                f"{tuple(parts[long].shapes[at].tolist())}, and '{(field.channels or ())[short]}' beside it is "
                f"{tuple(parts[short].shapes[at].tolist())}. Mend the data, or make two fields."
            )


class _Channels(NamedTuple):
    parts: list[Values]
    field: str

    def open(self, access: Access) -> Reader:
        one = replace(access, fixed={})
        return ChannelsReader([part.open(one) for part in self.parts], access.dtype, self.field)
