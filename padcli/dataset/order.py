"""The order of the elements within a sequence: sort them once into scratch files, and refuse times that fall."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from padcli.arrays import DType, Ints, as_bytes, boundaries, run_bounds
from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import Dataset, FieldSequences
from padcli.dataset.reader import Fetcher, FieldReader
from padcli.errors import DataError
from padcli.formats.base import SourceArray, in_scratch
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Sequences
from padcli.kernel.copy import MisfitError
from padcli.kernel.sorting import Sort, Unsorted, sorted_values
from padcli.plan.lengths import ShapeTable
from padcli.policy.locations import Locations
from padcli.policy.render import inline
from padcli.policy.settings import Location, Settings
from padcli.words import some

_JOB_BYTES = 2**21  # of sequences that are sorted together, few enough to stay in the processor's cache
_AS_INTEGERS = Location(dtype="int64")


class _Job(NamedTuple):
    numbers: Ints
    sorts: list[Sort]
    fields: dict[str, Unsorted]


def sort_dataset(dataset: Dataset, settings: Settings, dtypes: Mapping[str, DType]) -> None:
    """Sort the fields on each axis that has `sort_by`. `dtypes` has each field's dtype in the output."""
    columns = dataset.fields | dataset.sort_columns
    shapes = {name: field.sequences.shapes for name, field in columns.items()}
    data = ShapeTable(len(dataset), shapes, dataset.missing, lambda number, name: columns[name].where(number))
    axes = [name for name, axis in settings.axes.items() if axis.sort_by]
    sorts = [Sort.of(axis, _key(axis, dataset, settings), data, settings) for axis in axes]
    for name, makeup in Locations(settings.fields).makeup.items():
        for sort, mask in product(sorts, makeup.masks):
            if dims := [dim for dim in sort.dims.get(name, ()) if dim < shapes[mask].shape[1]]:
                sort.dims[mask] = dims
    if dataset.cache.scratch.folder is None:
        return
    names = dict.fromkeys(name for sort in sorts for name in (sort.key, *sort.dims))
    fields = {name: _unsorted(columns[name], dataset, dtypes.get(name, np.dtype(np.int64))) for name in names}
    sizes = {name: field.shapes.prod(axis=1) * field.dtype.itemsize for name, field in fields.items()}
    before = boundaries(np.sum(list(sizes.values()), axis=0))[:-1]
    shares = [np.arange(first, stop) for first, stop in pairwise(run_bounds(before // _JOB_BYTES).tolist())]
    jobs = [_job(numbers, sorts, fields) for numbers in shares]
    origin_of, sort_all = columns[sorts[0].key].origin_of, partial(_sort, dataset.cache.scratch)
    try:
        places = dataset.cache.map(sort_all, jobs, lambda job: origin_of(job.numbers[0]), lambda job: _JOB_BYTES)
    except MisfitError as error:
        raise error.explained(data.name) from None
    for name in places[0]:
        written = [(place[name], sizes[name][numbers]) for place, numbers in zip(places, shares)]
        sequences = _in_files(written, fields[name].dtype, shapes[name])
        dataset.fields[name] = dataset.fields[name]._replace(sequences=sequences)


def _key(axis: str, dataset: Dataset, settings: Settings) -> str:
    """The name of the field or of the sort column that an axis's `sort_by` means."""
    stated = str(settings.axes[axis].sort_by)
    on_axis = [name for name, _ in settings.uses[axis]]
    if stated in on_axis:
        return stated
    return next(dataset.beside[name, stated] for name in on_axis if (name, stated) in dataset.beside)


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


def _job(numbers: Ints, sorts: list[Sort], fields: Mapping[str, Unsorted]) -> _Job:
    own = {name: Unsorted(one.reader.only(numbers), one.shapes[numbers], one.dtype) for name, one in fields.items()}
    return _Job(numbers, [sort._replace(lengths=sort.lengths[numbers]) for sort in sorts], own)


def _sort(scratch: Scratch, jobs: Sequence[_Job]) -> list[dict[str, tuple[str, int]]]:
    """On a worker: for each job, the file and the offset at which each field's sorted sequences start."""
    places, fetcher = [], Fetcher()  # of this call alone, as others may run on further threads
    with ScratchFile(scratch) as file:
        for job in jobs:
            for field in job.fields.values():
                assert isinstance(field.reader, FieldReader)
                field.reader.fetcher = fetcher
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


def refuse_falling_times(dataset: Dataset, settings: Settings, catalog: Catalog) -> None:
    """Raise for groups from a table that has dates, of which no column ascends within every group."""
    checked = set()
    for name in settings.fields:
        field = dataset.fields[name]
        axes = list(settings.fields[name].ragged.values())
        if not field.groups or not axes or field.groups in checked or settings.governing(axes[0]).sort_by is not None:
            continue
        checked.add(field.groups)
        falls = {}
        for column, shards in _dates_beside(field.origins, catalog).items():
            falls[column] = field.groups.first_fall(shards)
            if falls[column] is None:
                break
        if falls and None not in falls.values():
            column, group = next(iter(falls.items()))
            others = f" The table's dates are in {some(falls)}." if len(falls) > 1 else ""
            raise DataError(
                f"The rows of {field.origins[0].where} are not in time order: '{column}' falls within the group "
                f"{group}. Add sort_by: {inline(column)} to the policy or with --set, or sort_by: false to keep the "
                f"stored order.{others}"
            )


def _dates_beside(shards: Sequence[SourceArray], catalog: Catalog) -> dict[str, list[SourceArray]]:
    """The columns of dates that the tables of all these shards have, as integers."""
    tables = [catalog.columns_beside(shard) for shard in shards]
    dates = {}
    for name in tables[0]:
        columns = [table[name].for_field(_AS_INTEGERS) for table in tables if name in table]
        are_dates = all(column.time_unit.startswith("datetime") and column.content == "numbers" for column in columns)
        if are_dates and len(columns) == len(tables):
            dates[name] = columns
    return dates
