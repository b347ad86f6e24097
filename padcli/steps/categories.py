"""`categories`: each text or integer of a field becomes its place in a list of names."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, Ints, Sizes, pick
from padcli.columns.copy import BoxData, Caution, MisfitError, Reader, gathered
from padcli.columns.shapes import SequenceNamer
from padcli.columns.table import Access, Column, Table, Values
from padcli.errors import DataError
from padcli.policy.categories import Categories, as_name, categories_in
from padcli.policy.locations import locations_of
from padcli.policy.settings import Field

_INT64 = np.dtype(np.int64)


class UnlistedError(MisfitError):
    """A kept value is not among the categories. In place of a dtype it has where those are listed."""

    def explained(self, name: SequenceNamer) -> DataError:
        field, number, value, source = self.args
        return DataError(
            f"Field '{field}' has {value!r} in {name(number, field)}, which is not in {source}. Add it at the end "
            "there, so that the other codes stay as they are, or mend the data."
        )


def categories(table: Table, fields: Mapping[str, Field]) -> Table:
    """The table with codes in each column that has `categories`."""
    if not any(field.categories for field in fields.values()):
        return table
    coded, placeholders = {}, {name: field for name, field in fields.items() if field.placeholder}
    for name, location in (locations_of(fields) | placeholders).items():
        column, field = table.columns[name], name.partition(".")[0]
        if location.categories:
            coded[name] = _coded(column, categories_in(location.categories), field)
        elif column.origin.words is not None:
            raise DataError(f"Field '{field}' reads text, and needs numbers. Give it categories too.")
    return table.with_columns(coded)


def _coded(column: Column, listed: Categories, field: str) -> Column:
    words, unlisted = column.origin.words, column.origin.unlisted
    if words is not None:
        table = listed.codes(np.array([*words, None], object))
        lookup = _Lookup(partial(_taken, table), words.__getitem__, listed.source, field)
    elif unlisted:
        lookup = _Lookup(np.asarray, unlisted, listed.source, field)
    else:
        lookup = _Lookup(listed.codes, np.array, listed.source, field)
    return replace(column, dtypes={(_INT64, True): column.origin.name(0)}, values=_Coded(column.values, lookup))


def _taken(table: Ints, places: Array) -> Ints:
    return table.take(places.astype(np.int64, copy=False))


class _Lookup(NamedTuple):
    codes: Callable[[Array], Ints]  # of some stored values; negative if they are not listed
    name: Callable[[int], object]  # of a stored value
    source: str
    field: str


class _Coded(NamedTuple):
    stored: Values
    lookup: _Lookup

    def open(self, access: Access) -> Reader:
        return _CodedReader(self.stored.open(access), self.lookup)


class _CodedReader(NamedTuple):
    stored: Reader
    lookup: _Lookup

    @property
    def caution(self) -> Caution:
        return self.stored.caution

    def only(self, numbers: Ints) -> "_CodedReader":
        return self._replace(stored=self.stored.only(numbers))

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        for which, side, dtype in self.stored.read(numbers, start, extent):
            values, bounds = gathered(side, own := pick(extent, which), dtype)
            if (codes := self.lookup.codes(values)).min() < 0:
                at = int((codes < 0).argmax())
                number, name = numbers[which][bounds.searchsorted(at, "right") - 1], self.lookup.name(values[at].item())
                raise UnlistedError(self.lookup.field, int(number), as_name(name), self.lookup.source)
            yield BoxData.dense(codes, bounds, own)._replace(which=which)
