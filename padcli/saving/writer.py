"""Write batches of columns to one Arrow file, in the types that they share.

A later batch may widen a column's type, as a float does after whole numbers. The batches from there on then go to a
further file, and at the end all are copied into one. Nothing has a name in the folder until it is whole.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pyarrow import types

from padcli.base.disk import UnnamedFile
from padcli.columns.copy import checked_cast
from padcli.columns.elements import Kind, MixedDtypesError, agreed_dtype
from padcli.errors import DataError, writing
from padcli.formats.tables.nesting import (
    LEFT_OUT,
    SAVED,
    dtype_of_arrow,
    is_list,
    items_of,
    nulls_of,
    values_of,
    without_views,
)
from padcli.saving.cells import UnstorableError, as_arrow, converted, mixed_dtypes
from padcli.saving.kinds import Batch

_MOST_IN_A_DICT = 256  # keys; more are ids rather than names


class Saved(NamedTuple):
    """What a file holds."""

    rows: int
    columns: list[str]
    left_out: dict[str, str]  # what each holds that could not be stored


def write_arrow(batches: Iterable[Batch], path: str, shown_as: str, is_durable: bool = True) -> Saved:
    """Write the batches to a file at `path`, which changes only if all goes well. An error of theirs comes through."""
    columns = _Columns()
    with _Segments(os.path.dirname(path), shown_as) as segments:
        for batch in batches:
            arrays = columns.take_in(batch)
            segments.add(columns.record_batch(arrays))
        if not columns.rows or not columns.types:
            raise DataError("The data has no example, or no column. Check what makes it; a generator can be read once.")
        with writing(shown_as):
            segments.joined(columns).publish(path, is_durable)
    stored = [name for name in columns.types if name not in columns.left_out]
    return Saved(columns.rows, stored, columns.left_out)


class _Columns:
    """The type that each column has so far. The members of a dict are columns too, with / in their names."""

    def __init__(self) -> None:
        self.types: dict[str, Any] = {}
        self.left_out: dict[str, str] = {}
        self.rows = 0
        self._dtypes: dict[str, dict[Kind, str]] = {}
        self._members: dict[str, list[Any]] = {}  # the keys of each column of dicts

    def take_in(self, batch: Batch) -> dict[str, Any]:
        """The batch as Arrow arrays. The types are widened to hold it."""
        arrays: dict[str, Any] = {}
        for name, column in batch.items():
            own = self._of_cells(name, column) if isinstance(column, list) else self._of_array(name, column)
            if twice := own.keys() & arrays.keys():
                raise DataError(f"The data has two columns named '{min(twice)}', one of them in a dict. Rename one.")
            arrays |= own
        self.rows += len(next(iter(batch.values()), ()))
        return arrays

    def _of_array(self, name: str, column: Any) -> dict[str, Any]:
        try:
            array = _plain(column)
        except pa.ArrowInvalid as error:
            raise DataError(f"Column '{name}' cannot be stored ({error}). Cast it to floats or to text.") from None
        self.types.setdefault(name, array.type)
        return {name: array}

    def _of_cells(self, name: str, cells: list[Any]) -> dict[str, Any]:
        if name not in self.left_out:
            try:
                sample = next((cell for cell in cells if cell is not None), None)
                if isinstance(sample, dict) or name in self._members:
                    return self._of_dicts(name, cells, sample)
                array, dtypes = converted(name, cells, self.rows)
                known = self._dtypes.setdefault(name, {})
                known.update({kind: where for kind, where in dtypes.items() if kind not in known})
                self.types[name] = self._wider(name, self.types.get(name, pa.null()), array.type)
                return {name: array}
            except UnstorableError as error:
                self._leave_out(name, str(error))
        return {name: pa.nulls(len(cells))}

    def _of_dicts(self, name: str, cells: list[Any], sample: Any) -> dict[str, Any]:
        keys = self._members.setdefault(name, list(sample or ()) if isinstance(sample, dict) else [])
        are_alike = all(cell is None or (isinstance(cell, dict) and cell.keys() == set(keys)) for cell in cells)
        if not are_alike or not 0 < len(keys) <= _MOST_IN_A_DICT or self.types.pop(name, pa.null()) != pa.null():
            raise UnstorableError("dicts that do not all have the same few keys")
        arrays: dict[str, Any] = {}
        for key in keys:
            arrays |= self._of_cells(f"{name}/{key}", [cell and cell[key] for cell in cells])
        return arrays

    def _leave_out(self, name: str, holds: str) -> None:
        """A column of nulls takes its place, so that a field that needs it can be told why it is gone."""
        for member in [other for other in self.types if other.startswith(f"{name}/")]:
            del self.types[member]
            self.left_out.pop(member, None)
        self.types[name], self.left_out[name] = pa.null(), holds

    def _wider(self, name: str, old: Any, new: Any) -> Any:
        """The type that holds a column's cells so far and the new ones."""
        if is_list(old) or is_list(new):
            if all(is_list(kind) or types.is_null(kind) for kind in (old, new)):
                lists = [kind for kind in (old, new) if is_list(kind)]
                item = self._wider(name, lists[0].value_type, lists[-1].value_type)
                (size, *others) = {getattr(kind, "list_size", 0) for kind in lists}
                return pa.list_(item, size) if size and not others else pa.large_list(item)
            if _is_number(old) or _is_number(new):
                raise DataError(
                    f"In field '{name}', the examples from {self.rows:,} on have another number of dimensions than "
                    "those before them. Give all the same."
                )
        elif all(_is_number(kind) or types.is_null(kind) for kind in (old, new)) and self._dtypes[name]:
            try:
                return pa.from_numpy_dtype(agreed_dtype(self._dtypes[name], name))
            except MixedDtypesError as error:
                raise mixed_dtypes(error) from None
        elif old == new or types.is_null(old) or types.is_null(new):
            return new if types.is_null(old) else old
        raise UnstorableError(f"{new} among {old}")

    def record_batch(self, arrays: Mapping[str, Any]) -> Any:
        """Some columns in the present types. One that they lack is nulls."""
        rows, fields, columns = len(next(iter(arrays.values()), ())), [], []
        for name, kind in self.types.items():
            is_stored = name in arrays and name not in self.left_out
            columns.append(_as_type(arrays[name], kind, name) if is_stored else pa.nulls(rows, kind))
            fields.append(
                pa.field(name, kind, metadata={LEFT_OUT: self.left_out[name]} if name in self.left_out else None)
            )
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, {SAVED: b""}))


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _as_type(array: Any, kind: Any, name: str) -> Any:
    """An array in a wider type. It is an error if a number would change."""
    if array.type == kind:
        return array
    if types.is_null(array.type):
        return pa.nulls(len(array), kind)
    is_null = pa.array(nulls_of(array)) if array.null_count else None
    if is_list(kind):
        offsets, items = items_of(array)
        items = _as_type(items, kind.value_type, name)
        if types.is_fixed_size_list(kind):
            return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=is_null)
        return pa.LargeListArray.from_arrays(as_arrow(offsets), items, mask=is_null)
    old, new = (np.dtype(dtype_of_arrow(one)) for one in (array.type, kind))
    stored = values_of(array, old) if is_null is None else np.where(nulls_of(array), old.type(0), values_of(array, old))
    values, misfit = checked_cast(stored, new)
    if misfit is not None:
        problem = f"Field '{name}' has the value {stored[misfit]}, which {new.name}, the dtype of its other examples"
        raise DataError(f"{problem}, cannot hold. Give its examples one dtype that holds them all.")
    return as_arrow(values) if is_null is None else pa.array(values, mask=nulls_of(array))


def _plain(column: Any) -> Any:
    """An Arrow column in one piece, with no dictionary, no decimal, and no extension but for tensors."""
    if isinstance(column, pa.ChunkedArray):
        if "dictionary" in str(column.type):  # each chunk may have its own
            return pa.concat_arrays(list(map(_plain, column.chunks)))
        return _plain(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
    if types.is_dictionary(column.type):
        return _plain(without_views(column.dictionary).take(column.indices))
    if isinstance(column.type, pa.BaseExtensionType) and not isinstance(column.type, pa.FixedShapeTensorType):
        return _plain(column.storage)
    if types.is_decimal(column.type):  # as DuckDB's sums of integers are
        return column.cast(pa.string()).cast(pa.float64()) if column.type.scale else column.cast(pa.int64())
    if not any(word in str(column.type) for word in ("dictionary", "decimal")):
        return column
    is_null = pa.array(nulls_of(column)) if column.null_count else None
    if is_list(column.type):
        offsets, items = items_of(column)
        return pa.LargeListArray.from_arrays(as_arrow(offsets), _plain(items), mask=is_null)
    if types.is_struct(column.type):
        members = [_plain(column.field(at)) for at in range(column.type.num_fields)]
        return pa.StructArray.from_arrays(members, [member.name for member in column.type], mask=is_null)
    return column


class _Segments:
    """The files of the batches: one for each run of them that has one schema."""

    def __init__(self, folder: str, shown_as: str) -> None:
        self._folder, self._shown_as = folder, shown_as
        self._files: list[UnnamedFile] = []
        self._writer: Any = None
        self._schema: Any = None
        self._closing = ExitStack()

    def add(self, record_batch: Any) -> None:
        with writing(self._shown_as):
            if self._writer is None or not record_batch.schema.equals(self._schema, check_metadata=True):
                self._start(record_batch.schema)
            self._writer.write_batch(record_batch)
            self._files[-1].start_syncing()

    def _start(self, schema: Any) -> None:
        self._end()
        self._files.append(self._closing.enter_context(UnnamedFile(self._folder)))
        self._writer, self._schema = pa.ipc.new_file(self._files[-1].file, schema), schema

    def _end(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def joined(self, columns: _Columns) -> UnnamedFile:
        """One file with all the batches, in the columns' last types."""
        self._end()
        if len(self._files) > 1:
            for record_batch in self._read(self._files[:]):
                self.add(columns.record_batch(dict(zip(record_batch.schema.names, record_batch.columns))))
            self._end()
        return self._files[-1]

    @staticmethod
    def _read(files: list[UnnamedFile]) -> Iterator[Any]:
        for unnamed in files:
            reader = pa.ipc.open_file(unnamed.file, options=pa.ipc.IpcReadOptions(use_threads=False))
            yield from map(reader.get_batch, range(reader.num_record_batches))
            unnamed.close()  # which frees its space

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._closing, suppress(OSError):  # the disk may be full, and the file is thrown away
            self._end()
