"""The order of the elements within a sequence: require it of groups, and sort each table by its own key."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from padcli.base.arrays import Array, DType, Ints, as_bytes, boundaries, run_bounds
from padcli.base.words import some
from padcli.columns.copy import MisfitError, whole_sequences
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.formats.base import in_scratch
from padcli.formats.reader import Fetcher, FieldReader
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Sequences
from padcli.formats.views import IN_UTC
from padcli.policy.locations import Locations
from padcli.policy.render import inline
from padcli.policy.settings import Field, Location, Settings
from padcli.policy.stated import Policy
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.sort_keys import has_own_order, other_columns, table_of
from padcli.steps.sorting import Sort, Unsorted, order_within, sorted_values

T = TypeVar("T")

_COLUMNS_SHOWN = 50
_JOB_BYTES = 2**21  # of sequences that are sorted together, few enough to stay in the processor's cache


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


def require_order(fields: Mapping[str, Field], dataset: Dataset, policy: Policy, catalog: Catalog) -> None:
    """Raise for a ragged field with `group_by` if `sort_by` is not stated, or names a key that its table lacks."""
    for name, makeup in Locations(fields).makeup.items():
        if (axis := fields[name].first_axis) is None:
            continue
        axis = policy.axis(axis).leader or axis
        stated = policy.axis(axis).sort_by
        for source in makeup.sources:
            grouped = dataset.fields[source]
            if not grouped.groups:
                continue
            if stated is None and not has_own_order(grouped, catalog):
                problem = f"Field '{name}' has group_by, and nothing says how the rows of a group are ordered"
                raise PolicyError(f"{problem}. {_ask_for_key(axis, grouped, policy, catalog)}")
            if isinstance(stated, str) and not _own_key(source, stated, fields, dataset):
                lacking = [array for array in grouped.origins if not catalog.column_beside(array, stated)]
                problem = f"sort_by is '{stated}', and no such column is beside {(lacking or grouped.origins)[0].where}"
                way = _ask_for_key(axis, grouped, policy, catalog)
                on_axis = [other for other in fields if fields[other].first_axis == axis]
                if any(_own_key(other, stated, fields, dataset) for other in on_axis):
                    way = f"Name the key alike in both tables, or give '{name}' an axis of its own in dims."
                raise policy.error(("axes", axis, "sort_by"), f"{problem}. {way}")


def _ask_for_key(axis: str, grouped: FieldSequences, policy: Policy, catalog: Catalog) -> str:
    setting = "sort_by: COLUMN"
    if "sort_by" in policy.own() or "sort_by" in policy.own("axes", axis):
        setting = f"axes: {inline({axis: {'sort_by': 'COLUMN'}})}"
    columns = some(map(inline, other_columns(grouped, catalog)), _COLUMNS_SHOWN)
    listed = f" The columns are: {columns}." if columns else ""
    return f"Add {setting}, with a column's bare name, or sort_by: false if they are stored in order.{listed}"


def _own_key(name: str, stated: str, fields: Container[str], dataset: Dataset) -> str | None:
    """The field or the sort column that holds the key of a field's own table, if that table has the key."""
    if stated in fields and table_of(dataset.fields[stated]) == table_of(dataset.fields[name]):
        return stated
    return dataset.beside.get((name, stated))


def sort_dataset(dataset: Dataset, settings: Settings, dtypes: Mapping[str, DType]) -> None:
    """Sort the fields on each axis that has `sort_by`. `dtypes` has each field's dtype in the output."""
    columns = dataset.fields | dataset.sort_columns
    shapes = {name: field.sequences.shapes for name, field in columns.items()}
    data = ShapeTable(len(dataset), shapes, dataset.missing, lambda number, name: columns[name].where(number))
    sorts, agreements = [], []
    for axis in [name for name, axis in settings.axes.items() if axis.sort_by]:
        own, as_stored = _sorts_of(axis, data, dataset, settings)
        sorts += own
        for keys in pairwise(sort.key for sort in own):
            first, second = (columns[key].origins[0].time_unit for key in keys)
            agreements.append(_Agreement(axis, keys, (first, second), as_stored))
    if dataset.cache.scratch.folder is None:
        return

    @cache
    def readable(name: str) -> Unsorted:
        return _unsorted(columns[name], dataset, dtypes.get(name, np.dtype(np.int64)))

    def on_workers(function: Callable[[Sequence[_Job]], list[T]], jobs: list[_Job]) -> list[T]:
        origin_of = columns[jobs[0].sorts[0].key].origin_of
        return dataset.cache.map(function, jobs, lambda job: origin_of(job.numbers[0]), lambda job: _JOB_BYTES)

    try:
        checks = _jobs(sorts, {sort.key: readable(sort.key) for sort in sorts})
        out_of_order = set(on_workers(partial(_keys_out_of_order, agreements), checks))
        if not (sorts := [sort for sort in sorts if sort.key in out_of_order]):
            return
        jobs = _jobs(sorts, {name: readable(name) for sort in sorts for name in (sort.key, *sort.dims)})
        places = on_workers(partial(_sort, dataset.cache.scratch), jobs)
    except MisfitError as error:
        raise error.explained(data.name) from None
    except _UnequalKeysError as error:
        raise _unequal_keys(data, *error.args) from None
    for name in places[0]:
        written = [(place[name], _sizes(job.fields[name])) for place, job in zip(places, jobs)]
        sequences = _in_files(written, readable(name).dtype, shapes[name])
        dataset.fields[name] = dataset.fields[name]._replace(sequences=sequences)


def _sorts_of(axis: str, data: ShapeTable, dataset: Dataset, settings: Settings) -> tuple[list[Sort], bool]:
    """A sort for each table that has the axis's key, and whether some field has no key of its own."""
    stated, axes = str(settings.axes[axis].sort_by), settings.axes
    on_axis = [name for name in axes if axis in (name, axes[name].leader)]
    members = list(dict.fromkeys(name for one in on_axis for name, _ in settings.uses[one]))
    key_of = {}
    for name in members:
        if settings.fields[name].first_axis in on_axis and (key := _own_key(name, stated, members, dataset)):
            key_of[name] = key
    keys, masks = list(dict.fromkeys(key_of.values())), Locations(settings.fields).makeup
    sorts = []
    for key in keys:
        sort = Sort.of(axis, key, data, settings)
        own = {name: dims for name, dims in sort.dims.items() if key_of.get(name, keys[0]) == key}
        for name in list(own):
            for mask in masks[name].masks:
                if dims := [dim for dim in own[name] if dim < data.shapes[mask].shape[1]]:
                    own[mask] = dims
        sorts.append(sort._replace(dims=own))
    return sorts, len(key_of) < len(members)


def _unsorted(field: FieldSequences, dataset: Dataset, output_dtype: DType) -> Unsorted:
    """The field, ready to be read. It keeps its own dtype, so that no cast makes a tie."""
    sequences = dataset.readable(field.sequences, Location(), reordered=True)
    reader = FieldReader(sequences, {}, Fetcher())
    reader.point_at(sequences)
    shapes = sequences.shapes.copy()
    shapes[dataset.missing] = 0
    dtypes = {sequences.arrays[at].dtype for at in np.unique(sequences.array[shapes.all(axis=1)])}
    dtype = np.result_type(*dtypes or [output_dtype]).newbyteorder("=")
    if dtype.kind == "f" and any(own.kind in "iu" and own.itemsize == 8 for own in dtypes):
        dtype = output_dtype  # a float might round them
    return Unsorted(reader, shapes, dtype)


def _sizes(field: Unsorted) -> Ints:
    """The bytes of each sequence."""
    return np.asarray(field.shapes.prod(axis=1) * field.dtype.itemsize)


def _jobs(sorts: list[Sort], fields: Mapping[str, Unsorted]) -> list[_Job]:
    before = boundaries(np.sum(list(map(_sizes, fields.values())), axis=0))[:-1]
    jobs = []
    for first, stop in pairwise(run_bounds(before // _JOB_BYTES).tolist()):
        numbers = np.arange(first, stop)
        own = {name: Unsorted(one.reader.only(numbers), one.shapes[numbers], one.dtype) for name, one in fields.items()}
        jobs.append(_Job(numbers, [sort._replace(lengths=sort.lengths[numbers]) for sort in sorts], own))
    return jobs


def _with_own_fetcher(jobs: Sequence[_Job]) -> Sequence[_Job]:
    """The jobs with a fetcher of this call alone, as others may run on further threads."""
    fetcher = Fetcher()
    for job in jobs:
        for field in job.fields.values():
            assert isinstance(field.reader, FieldReader)
            field.reader.fetcher = fetcher
    return jobs


def _keys_out_of_order(agreements: list[_Agreement], jobs: Sequence[_Job]) -> list[str]:
    """On a worker: the keys that some sequence does not have in order. Raises if two tables' keys differ."""
    found: set[str] = set()
    for job in _with_own_fetcher(jobs):
        sorts, keys = {sort.key: sort for sort in job.sorts}, {}
        if not agreements and found == sorts.keys():
            break
        for name, (reader, shapes, dtype) in job.fields.items():
            keys[name] = sorts[name].keys_in(*whole_sequences(reader, job.numbers, shapes, dtype, name))
            if not sorts[name].leaves_as_is(keys[name]):
                found.add(name)
        for agreement in agreements:
            _require_equal(agreement, [keys[name] for name in agreement.keys], sorts[agreement.keys[0]], job.numbers)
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


def _sort(scratch: Scratch, jobs: Sequence[_Job]) -> list[dict[str, tuple[str, int]]]:
    """On a worker: for each job, the file and the offset at which each field's sorted sequences start."""
    places = []
    with ScratchFile(scratch) as file:
        for job in _with_own_fetcher(jobs):
            fields = sorted_values(job.sorts, job.fields, job.numbers).items()
            places.append({name: (file.name, file.append(as_bytes(own).data, aligned=True)) for name, own in fields})
    return places


def _in_files(written: list[tuple[tuple[str, int], Ints]], dtype: DType, shapes: Ints) -> Sequences:
    """Where the sequences lie, given each job's file and offset, and the bytes of its sequences."""
    files = {file: number for number, file in enumerate(dict.fromkeys(file for (file, _), _ in written))}
    return Sequences(
        [in_scratch(file, dtype) for file in files],
        np.repeat([files[file] for (file, _), _ in written], [len(sizes) for _, sizes in written]),
        np.concatenate([boundaries(sizes)[:-1] + offset for (_, offset), sizes in written]),
        shapes,
    )
