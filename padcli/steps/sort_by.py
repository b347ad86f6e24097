"""`sort_by`: require an order of groups, and sort each table by its own key. `sorting.py` has the arithmetic."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, boundaries, run_bounds
from padcli.base.words import some
from padcli.columns.copy import MisfitError, Reader, whole_sequences
from padcli.columns.elements import IN_UTC
from padcli.columns.shapes import ShapeTable
from padcli.columns.table import Access, Column, LongTable, Table, Values
from padcli.errors import DataError, PolicyError
from padcli.policy.locations import Locations
from padcli.policy.render import inline
from padcli.policy.settings import Field, Settings
from padcli.policy.stated import Policy
from padcli.steps.sorting import Sort, Unsorted, order_within, sorted_values

_COLUMNS_SHOWN = 50
_JOB_BYTES = 2**21  # of sequences that are sorted together, few enough to stay in the processor's cache
_LEAST_COLUMN_BYTES, _MOST_JOB_BYTES = 2**17, 2**24  # more where there are many columns, as each costs a call


class _Job(NamedTuple):
    """Some sequences, to be checked or sorted together."""

    numbers: Ints
    sorts: list[Sort]
    fields: dict[str, Unsorted]


class _Agreement(NamedTuple):
    """The keys of two tables on one axis, which must be equal."""

    axis: str
    keys: tuple[str, str]
    time_units: tuple[str, str]
    as_stored: bool  # a field with no key of its own goes with both, so they must be equal before they are sorted


class _UnequalKeysError(Exception):
    """Its arguments are an `_Agreement`, a sequence's number, a place in that sequence, and the two keys there."""


def require_order(table: Table, fields: Mapping[str, Field], policy: Policy) -> None:
    """Raise for a ragged field with `group_by` if `sort_by` is not stated, or names a key that its table lacks."""
    for name, makeup in Locations(fields).makeup.items():
        if (axis := fields[name].first_axis) is None:
            continue
        axis = policy.axis(axis).leader or axis
        stated = policy.axis(axis).sort_by
        for source in makeup.sources:
            if (groups := table.columns[source].origin.groups) is None:
                continue
            if stated is None and not groups.has_own_order:
                problem = f"Field '{name}' has group_by, and nothing says how the rows of a group are ordered"
                raise PolicyError(f"{problem}. {_ask_for_key(axis, groups, policy)}")
            if isinstance(stated, str) and not _own_key(source, stated, fields, table):
                problem = f"sort_by is '{stated}', and no such column is beside {groups.shard_without(stated)}"
                way = _ask_for_key(axis, groups, policy)
                on_axis = [other for other in fields if fields[other].first_axis == axis]
                if any(_own_key(other, stated, fields, table) for other in on_axis):
                    way = f"Name the key alike in both tables, or give '{name}' an axis of its own in dims."
                raise policy.error(("axes", axis, "sort_by"), f"{problem}. {way}")


def _ask_for_key(axis: str, groups: LongTable, policy: Policy) -> str:
    setting = "sort_by: COLUMN"
    if "sort_by" in policy.own() or "sort_by" in policy.own("axes", axis):
        setting = f"axes: {inline({axis: {'sort_by': 'COLUMN'}})}"
    columns = some(map(inline, groups.other_columns()), _COLUMNS_SHOWN)
    listed = f" The columns are: {columns}." if columns else ""
    return f"Add {setting}, with a column's bare name, or sort_by: false if they are stored in order.{listed}"


def keys_beside(table: Table, fields: Mapping[str, Field], policy: Policy) -> set[tuple[str, str]]:
    """Each field with each name in `sort_by` that its table has, though no field on its axis may read that."""
    found = set()
    for key in policy.sort_keys():
        for name, makeup in Locations(fields).makeup.items():
            for source in makeup.sources:
                if _own_key(source, key, fields if table.columns[source].origin.groups else {}, table):
                    found.add((name, key))
    return found


def _own_key(name: str, stated: str, fields: Mapping[str, Field], table: Table) -> str | None:
    """The field or the hidden column that holds the key of a column's own table, if that table has the key."""
    origin = table.columns[name].origin
    if stated not in fields or table.columns[stated].origin.table != origin.table:
        return origin.keys.get(stated)
    return origin.keys.get(stated, stated) if fields[stated].concatenate else stated


def sort_by(table: Table, settings: Settings) -> Table:
    """The table with the elements on each axis that has `sort_by` in order."""
    sorts: list[Sort] = []
    agreements: list[_Agreement] = []
    for axis in [name for name, axis in settings.axes.items() if axis.sort_by]:
        own = _AxisSort(axis, table, settings)
        sorts += own.sorts.values()
        agreements += own.agreements()
    if not sorts:
        return table
    sorter = _Sorter(table, settings, sorts, agreements)
    names = [name for sort in sorts for name in sort.dims]
    return table.with_columns({name: replace(table.columns[name], values=_Sorted(sorter, name)) for name in names})


class _AxisSort:
    """What is sorted on one axis and its followers. The items of `concatenate` are still columns of their own."""

    def __init__(self, axis: str, table: Table, settings: Settings) -> None:
        self._axis, self._table, self._settings = axis, table, settings
        self._axes = [name for name, own in settings.axes.items() if axis in (name, own.leader)]
        self._fields = {name: settings.fields[name] for one in self._axes for name, _ in settings.uses[one]}
        self._makeup = Locations(self._fields).makeup
        self._key_of = self._own_keys()
        self.sorts = {key: self._sort(key) for key in dict.fromkeys(self._key_of.values())}

    def _own_keys(self) -> dict[str, str]:
        """The key of each column whose table has one."""
        stated, key_of = str(self._settings.axes[self._axis].sort_by), {}
        for name in [name for name, field in self._fields.items() if field.first_axis in self._axes]:
            for source in self._makeup[name].sources:
                fields = self._settings.fields if self._table.columns[source].origin.groups else self._fields
                if key := _own_key(source, stated, fields, self._table):
                    key_of[source] = key
        return key_of

    def _sort(self, key: str) -> Sort:
        """The sort by one key. A field with no key goes with the first, and an item with none stays as it is."""
        data, first_key, dims = self._table.shape_table(), next(iter(self._key_of.values())), {}
        for name, field in self._fields.items():
            on_axis, makeup = [dim for dim, axis in field.ragged.items() if axis in self._axes], self._makeup[name]
            for source, _, masks, _ in makeup.stretches:
                if source and self._key_of.get(source, None if field.concatenate else first_key) == key:
                    for own in (source, *masks, *makeup.masks):
                        dims[own] = [dim for dim in on_axis if dim < data.shapes[own].shape[1]]
        are_whole = not any(field.concatenate or field.skips for field in self._fields.values())
        return Sort.of(
            self._axis, key, {name: own for name, own in dims.items() if own}, are_whole, data, self._settings
        )

    def agreements(self) -> list[_Agreement]:
        """The keys that must be equal: those of fields, and those of the items that have one place in their fields."""
        keys_at: dict[int, dict[str, None]] = {}
        for makeup in self._makeup.values():
            for place, source in enumerate(makeup.sources):
                if source in self._key_of:
                    keys_at.setdefault(place, {})[self._key_of[source]] = None
        as_stored = any(name not in self._key_of and not field.concatenate for name, field in self._fields.items())
        agreements = []
        for keys in [pair for own in keys_at.values() for pair in pairwise(own)]:
            self.sorts[keys[0]].require_lengths(self.sorts[keys[1]].lengths, keys[1], self._table.shape_table())
            first, second = (self._table.columns[key].origin.time_unit for key in keys)
            agreements.append(_Agreement(self._axis, keys, (first, second), as_stored))
        return agreements


class _Sorter:
    """Sorts all the columns together, when the first of them is opened."""

    def __init__(self, table: Table, settings: Settings, sorts: list[Sort], agreements: list[_Agreement]) -> None:
        self._sorts, self._agreements, self._store, self._data = sorts, agreements, table.store, table.shape_table()
        names = {name for sort in sorts for name in (sort.key, *sort.dims)}
        self._values = {name: table.columns[name].values for name in names}
        self._dtypes = {name: _sorting_dtype(name, table.columns[name], settings.fields.get(name)) for name in names}

    @cached_property
    def values(self) -> Mapping[str, Values]:
        """The values of each column that is sorted. They are not copied if its key is in order already."""
        try:
            checks = self._jobs(self._sorts, [sort.key for sort in self._sorts])
            out_of_order = set(self._store.map(partial(_keys_out_of_order, self._agreements), checks, _JOB_BYTES))
            if sorts := [sort for sort in self._sorts if sort.key in out_of_order]:
                jobs = self._jobs(sorts, [name for sort in sorts for name in (sort.key, *sort.dims)])
                shapes = {name: self._shapes(name) for sort in sorts for name in sort.dims}
                self._values |= self._store.keep(_sorted, jobs, _job_bytes(len(shapes)), shapes)
        except MisfitError as error:
            raise error.explained(self._data.name) from None
        except _UnequalKeysError as error:
            raise _unequal_keys(self._data, *error.args) from None
        return self._values

    def _shapes(self, name: str) -> Ints:
        """A column's shapes, with zeros for the missing sequences, which are not read."""
        shapes = self._data.shapes[name].copy()
        shapes[self._data.missing] = 0
        return shapes

    def _jobs(self, sorts: list[Sort], names: list[str]) -> list[_Job]:
        """Jobs that read these columns."""
        columns = {}
        for name in dict.fromkeys(names):
            reader = self._values[name].open(Access(self._dtypes[name], {}, reordered=True))
            columns[name] = Unsorted(reader, self._shapes(name), self._dtypes[name])
        sizes = np.sum([one.shapes.prod(axis=1) * one.dtype.itemsize for one in columns.values()], axis=0)
        jobs = []
        for first, stop in pairwise(run_bounds(boundaries(sizes)[:-1] // _job_bytes(len(columns))).tolist()):
            numbers = np.arange(first, stop)
            own = {name: one.only(numbers) for name, one in columns.items()}
            jobs.append(_Job(numbers, [sort._replace(lengths=sort.lengths[numbers]) for sort in sorts], own))
        return jobs


class _Sorted(NamedTuple):
    """The values of one column that is sorted."""

    sorter: _Sorter
    name: str

    def open(self, access: Access) -> Reader:
        return self.sorter.values[self.name].open(access)


def _job_bytes(columns: int) -> int:
    return min(max(_JOB_BYTES, columns * _LEAST_COLUMN_BYTES), _MOST_JOB_BYTES)


def _sorting_dtype(name: str, column: Column, field: Field | None) -> DType:
    """A column keeps its own dtype, so that no cast makes a tie."""
    dtype = column.widest_dtype
    if dtype.kind == "f" and any(own.kind in "iu" and own.itemsize == 8 for own, _ in column.dtypes):
        if field is None:
            return np.dtype(np.int64)
        return np.dtype(field.dtype) if field.dtype else column.dtype(name)  # a float might round them
    return dtype


def _sorted(job: _Job) -> dict[str, Array]:
    return sorted_values(job.sorts, job.fields, job.numbers)


def _keys_out_of_order(agreements: list[_Agreement], jobs: Sequence[_Job]) -> list[str]:
    """On a worker: the keys that some sequence does not have in order. Raises if two tables' keys differ."""
    found: set[str] = set()
    for job in jobs:
        sorts = {(sort.axis, sort.key): sort for sort in job.sorts}
        if not agreements and found == job.fields.keys():
            break
        read = {name: whole_sequences(one.reader, job.numbers, *one[1:], name) for name, one in job.fields.items()}
        keys = {place: sort.keys_in(*read[sort.key]) for place, sort in sorts.items()}
        found.update(sort.key for place, sort in sorts.items() if not sort.leaves_as_is(keys[place]))
        for agreement in agreements:
            places = [(agreement.axis, key) for key in agreement.keys]
            _require_equal(agreement, [keys[place] for place in places], sorts[places[0]], job.numbers)
    return list(found)


def _require_equal(agreement: _Agreement, keys: list[Array], sort: Sort, numbers: Ints) -> None:
    if not agreement.as_stored:
        keys = [own[order_within(own, sort.lengths, sort.descending)] for own in keys]
    ours, theirs = (
        own.astype(unit.removesuffix(IN_UTC)) if unit.startswith(("datetime64", "timedelta64")) else own
        for own, unit in zip(keys, agreement.time_units)
    )
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    if differs.any():
        at, bounds = int(differs.argmax()), boundaries(sort.lengths)
        run = int(bounds.searchsorted(at, "right")) - 1
        raise _UnequalKeysError(agreement, int(numbers[run]), at - int(bounds[run]), str(ours[at]), str(theirs[at]))


def _unequal_keys(
    data: ShapeTable, agreement: _Agreement, number: int, place: int, ours: str, theirs: str
) -> DataError:
    first, second = (data.name(number, key) for key in agreement.keys)
    when = "as they are stored, since another field there has no key" if agreement.as_stored else "once sorted"
    return DataError(
        f"Two tables are on axis '{agreement.axis}', so their keys must be equal {when}, but element {place:,} is "
        f"{ours} in {first} and {theirs} in {second}. Give their fields separate axes in dims, with no follows, or "
        "join the tables on that key before they are saved."
    )
