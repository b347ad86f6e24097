"""Tell Python data from paths, and take each kind of it apart into batches of columns.

pandas, datasets and torch are never imported: data of theirs can only come from a program that has done so.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import boundaries, run_bounds
from padcli.base.words import some
from padcli.errors import DataError, PolicyError
from padcli.policy.settings import LONE_FIELD
from padcli.saving.cells import columns_of, copy_of, is_frame

Batch = dict[str, Any]  # for each name an Arrow array, or a list of Python's objects
BATCH_BYTES = 2**22
_MOST_DATASET_ROWS = 1000  # in a batch, as a shuffled Dataset makes an object for each
_MEDIA = ("Image", "Audio", "Video")
_SERIES = (("pandas", "Series"), ("polars", "Series"), ("pyarrow", "ChunkedArray"), ("pyarrow", "Array"))
_PATH = (str, bytes, os.PathLike)
_WHAT_TO_PASS = "a DataFrame, a Dataset, an Arrow table, or an iterable of dicts or of arrays"


class PythonData(NamedTuple):
    """Data that can be read once."""

    batches: Iterator[Batch]


def paths_or_data(sources: Any) -> PythonData | list[Any]:
    """The data, or else the paths if that is what the argument holds. It may read the first item to tell."""
    if isinstance(sources, _PATH):
        return [sources]
    _refuse_other_kinds(sources)
    if _is(sources, "pandas", "DataFrame"):
        return PythonData(_of_frame(sources))
    if _is(sources, "datasets", "Dataset"):
        return PythonData(_of_dataset(sources))
    is_series = any(_is(sources, *kind) for kind in _SERIES)
    if hasattr(sources, "__arrow_c_stream__") and not is_series:
        return PythonData(_of_stream(sources))
    items = iter(sources) if is_series else _items_of(sources)
    if not (first := [item for _, item in zip(range(1), items)]) or isinstance(first[0], _PATH):
        return [*first, *items]
    if is_series:
        return PythonData(_of_series(sources))
    return PythonData(_of_examples(chain(first, items)))


def _is(data: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(data, kind)


def _refuse_other_kinds(data: Any) -> None:
    name = type(data).__name__
    if _is(data, "datasets", "DatasetDict") or _is(data, "datasets", "IterableDatasetDict"):
        way = f"holds several splits. Pass one, as in data[{next(iter(data), 'train')!r}]"
    elif isinstance(data, Mapping):
        way = (
            "is a mapping, whose keys may be fields or ids. For fields, pass (dict(zip(data, row)) for row in "
            "zip(*data.values())). For ids, pass ({'id': key, 'data': value} for key, value in data.items())"
        )
    elif _is(data, "torch", "Tensor") or (isinstance(data, np.ndarray) and not _are_paths(data)):
        way = "may be one sequence or many. Pass list(data) if each row is a sequence, and otherwise [data]"
    elif _is(data, "torch.utils.data", "DataLoader"):
        way = "gives batches, which may be shuffled and padded already. Pass data.dataset"
    elif name.endswith("GroupBy"):
        way = "has groups. Pass the whole frame, with group_by in the policy, or (group for _, group in data)"
    elif name == "LazyFrame" or hasattr(type(data), "__dask_graph__"):
        way = f"has not been computed. Pass data.{'collect' if name == 'LazyFrame' else 'compute'}()"
    else:
        return
    raise PolicyError(f"The data is of type {name}, which {way}.")


def _are_paths(array: Any) -> bool:
    return all(isinstance(one, _PATH) for one in array.flat)


def _items_of(data: Any) -> Iterator[Any]:
    """An object with a length is read over its range, as a torch Dataset may not end by itself."""
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, Sequence)
    if is_indexed and not _is(data, "torch.utils.data", "IterableDataset"):
        return (data[number] for number in range(len(data)))
    if not isinstance(data, Iterable):
        raise PolicyError(
            f"The source is of type {type(data).__name__}. Pass a path, a list of paths, {_WHAT_TO_PASS}."
        )
    return iter(data)


def _of_examples(examples: Iterable[Any]) -> Iterator[Batch]:
    """Each example is copied before the next is asked for, as a generator may fill one buffer again and again."""
    columns: dict[Any, list[Any]] = {}
    size, are_dicts = 0, None
    for number, example in enumerate(examples):
        if is_frame(example):
            example = columns_of(example)
        is_dict = type(example) is dict or (type(example) is not np.ndarray and isinstance(example, Mapping))
        if are_dicts is None:
            are_dicts, columns = is_dict, {key: [] for key in (example if is_dict else [LONE_FIELD])}
        if is_dict != are_dicts:
            raise DataError(f"Of examples 0 and {number:,}, one is a dict and the other is not. Make them alike.")
        if not is_dict:
            _require_sequence(example, number)
            example = {LONE_FIELD: example}
        elif example.keys() != columns.keys():
            raise DataError(
                f"Example 0 has the keys {some(map(repr, columns), 12)}, but example {number:,} has "
                f"{some(map(repr, example), 12)}. Give each the same keys, with None for what it lacks."
            )
        for key, cells in columns.items():
            cell, cell_size = copy_of(example[key])
            cells.append(cell)
            size += cell_size
        if size >= BATCH_BYTES:
            yield _named(columns.items())
            size, columns = 0, {key: [] for key in columns}
    if size:
        yield _named(columns.items())


def _require_sequence(item: Any, number: int) -> None:
    """Raise for an item that is no dict, unless it is one sequence."""
    if type(item) is np.ndarray and item.ndim:
        return
    if isinstance(item, tuple) or (isinstance(item, list) and any(getattr(one, "ndim", 0) for one in item[:2])):
        raise DataError(
            f"Example {number:,} is a {type(item).__name__} of {len(item):,} items, and nothing names them. Pass "
            "dicts, as in ({'x': x, 'y': y} for x, y in data), or np.array(item) for each if it is one sequence."
        )
    if isinstance(item, int | float) or getattr(item, "ndim", 1) == 0:
        raise PolicyError(f"Item {number:,} of the source is a single number. If it is one sequence, pass [data].")


def _named(columns: Iterable[tuple[Any, Any]]) -> Batch:
    """The columns by their names as text. A name of several levels has / between them."""
    batch = {}
    for key, column in columns:
        name = "/".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key)
        if name in batch:
            raise DataError(f"The data has two columns named '{name}'. Rename one.")
        batch[name] = column
    return batch


def _of_stream(data: Any) -> Iterator[Batch]:
    import pyarrow as pa

    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid as error:
        raise DataError(f"The data is no table that Arrow takes ({error}). Cast its 128-bit integers.") from None
    for record_batch in reader:
        yield from _in_slices(record_batch)


def _rows_in_a_batch(table: Any) -> int:
    return int(max(len(table) * 4 * BATCH_BYTES // max(table.nbytes, 1), 1))


def _in_slices(table: Any) -> Iterator[Batch]:
    """An Arrow table or record batch in batches of a bounded size."""
    step = _rows_in_a_batch(table)
    for first in range(0, len(table), step):
        yield _named(zip(table.column_names, table.slice(first, step).columns))


def _of_series(series: Any) -> Iterator[Batch]:
    import pyarrow as pa

    name = getattr(series, "name", None) or LONE_FIELD
    if _is(series, "pandas", "Series"):
        return _of_frame(series.to_frame(name))
    return _in_slices(pa.table({name: series.to_arrow() if hasattr(series, "to_arrow") else series}))


def _of_frame(frame: Any) -> Iterator[Batch]:
    """A pandas DataFrame, with the levels of its index that have names."""
    levels = [(name, at) for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    columns = _named([*((name, frame.index.get_level_values(at)) for name, at in levels), *frame.items()])
    sizes = np.full(len(frame), 8 * len(columns))
    for column in columns.values():
        if column.dtype == object:
            sizes += np.fromiter(map(_size_of, column.array), np.int64, len(frame))
    for first, stop in pairwise(run_bounds(boundaries(sizes)[:-1] // BATCH_BYTES).tolist()):
        yield {name: _of_pandas_array(column.array[first:stop]) for name, column in columns.items()}


def _size_of(cell: Any) -> int:
    return getattr(cell, "nbytes", None) or (8 * len(cell) if isinstance(cell, list | str) else 8)


def _of_pandas_array(values: Any) -> Any:
    import pyarrow as pa

    if values.dtype != object:
        try:
            return pa.array(sys.modules["pandas"].Series(values, copy=False))
        except (pa.ArrowException, OverflowError):  # as for complex numbers, which are then left out by name
            pass
    return [None if is_absent else copy_of(cell)[0] for cell, is_absent in zip(values, values.isna())]


def _of_dataset(dataset: Any) -> Iterator[Batch]:
    """A Hugging Face dataset. Its cache files are not read, as `select` and `rename_column` leave them as they are."""
    stated = dataset.format
    names = dataset.column_names if stated["output_all_columns"] else stated["columns"]
    features = {name: dataset.features[name] for name in names or dataset.column_names}
    if stated["type"] == "custom":
        return _of_examples(_items_of(dataset))
    if any(map(_is_decoded, features.values())):
        sounds = [name for name, feature in features.items() if type(feature).__name__ == "Audio" and feature.decode]
        return _of_examples(_with_samples(example, sounds) for example in dataset)
    rows = min(_rows_in_a_batch(dataset.data), _MOST_DATASET_ROWS)
    tables = dataset.with_format("arrow", columns=list(features)).iter(rows)
    return (_named(zip(table.column_names, table.columns)) for table in tables)


def _is_decoded(feature: Any) -> bool:
    if isinstance(feature, Mapping):
        return any(map(_is_decoded, feature.values()))
    if hasattr(feature, "feature"):
        return _is_decoded(feature.feature)
    return type(feature).__name__ in _MEDIA and feature.decode


def _with_samples(example: dict[str, Any], sounds: list[str]) -> dict[str, Any]:
    """The example with a dict for each sound, where newer versions of datasets give a decoder."""
    present = [name for name in sounds if example[name] is not None]
    return example | {name: {key: example[name][key] for key in ("array", "sampling_rate")} for name in present}
