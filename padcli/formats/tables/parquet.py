"""Parquet. Listing a large file reads only its footer, and each leaf is decoded without its neighbours."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from padcli.formats.base import OpenFiles, Span
from padcli.formats.listing import Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables import (
    SMALL_BYTES,
    Listed,
    Outcome,
    Place,
    Store,
    list_tables,
    one_by_one,
    refuse_joined_files,
    spans_of,
    wanted_leaves,
)
from padcli.formats.tables.cells import INTEGERS, Cells, Leaf
from padcli.formats.tables.column import content_of_leaf, dtype_of_leaf
from padcli.formats.tables.nesting import (
    cells_of,
    decoded_leaves,
    leaves_of,
    nulls_of,
    values_of,
    with_small_ones_joined,
)
from padcli.workers import Workers

_VALUES_AT_ONCE = 2**17  # few enough to stay in the processor's cache
_READ_BYTES = 2**20
_SPAN_BYTES = 2**22
_MOST_SMALL_VALUES = 2**18  # a small file may hold very many, if they compress well
_MAGIC = b"PAR1"
_OPTIONS = {"pre_buffer": False, "page_checksum_verification": True}


class _ParquetTable(NamedTuple):
    file: str
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        parquet = files.get(self.file, _open)
        batches = (batch for number in span.batches for batch in _batches(parquet, number, leaf))
        for batch in with_small_ones_joined(batches):
            yield cells_of(batch, leaf)


def _batches(parquet: Any, number: int, leaf: Leaf) -> Iterator[Any]:
    """One leaf of the row group of this number, in record batches of a bounded size."""
    group = parquet.metadata.row_group(number)
    if group.num_rows:
        chunk = group.column(leaf.number)  # `parquet.schema` would make a cycle, which lasts until the task ends
        rows = max(group.num_rows * _VALUES_AT_ONCE // max(chunk.num_values, 1), 1)
        yield from parquet.iter_batches(rows, [number], [chunk.path_in_schema], use_threads=False)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return list_tables(_list_batch, files, workers, scratch)


def _open(file: str) -> Any:
    source = pa.OSFile(os.fsencode(file))  # a plain path might be taken for a URL
    status = os.stat(file)
    footer = _footer(file, (status.st_ino, status.st_size, status.st_ctime_ns))
    return ParquetFile(source, metadata=footer, buffer_size=_READ_BYTES, **_OPTIONS)


@lru_cache(1)
def _footer(file: str, version: object) -> Any:
    """The metadata of this version of a file. It grows with the file, so a worker's tasks must not each parse it."""
    with pa.OSFile(os.fsencode(file)) as source:
        return ParquetFile(source).metadata


def _list_batch(store: Store, files: Sequence[SourceFile]) -> Iterable[Outcome]:
    return one_by_one(_Lister().list_file)(store, files)


class _Lister:
    """Lists files one after another. Neighbours mostly have one schema, whose leaves it then works out once."""

    def __init__(self) -> None:
        self.schema: Any = None
        self.leaves: tuple[Leaf, ...] = ()
        self.flat: list[Leaf] = []  # those that are columns of single numbers or times
        self.lists: list[Leaf] = []  # and those that are columns of lists of numbers

    def list_file(self, store: Store, file: SourceFile) -> Listed:
        with open(file.file, "rb") as opened:
            content = opened.read(SMALL_BYTES)
        is_small = len(content) < SMALL_BYTES
        with ParquetFile(pa.BufferReader(content), **_OPTIONS) if is_small else _open(file.file) as parquet:
            groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
            if groups and groups[-1].num_columns and (not is_small or 2 * _MAGIC in content):
                last_chunk = groups[-1].column(groups[-1].num_columns - 1)
                start = last_chunk.dictionary_page_offset or last_chunk.data_page_offset
                refuse_joined_files(file.file, _MAGIC, start + last_chunk.total_compressed_size)
            sizes = [group.total_byte_size // max(group.num_columns, 1) for group in groups]  # a span is of one column
            table = _ParquetTable(file.file, spans_of([group.num_rows for group in groups], sizes, _SPAN_BYTES))
            self._take_schema(parquet.schema_arrow, file)
            rows = table.spans[-1].rows.stop
            listed = Listed(table, self.leaves)
            if not is_small or not rows:
                return listed
            with suppress(pa.ArrowException):  # it is raised again if a field reads the column at fault
                if self.flat and rows * len(self.flat) <= _MOST_SMALL_VALUES:
                    listed = store.listed(table, self.leaves, self._decoded(parquet, rows, store))
                values = (group.column(leaf.number).num_values for group in groups for leaf in self.lists)
                if len(table.spans) == 1 and 0 < sum(values) <= _MOST_SMALL_VALUES:
                    lists = parquet.read([leaf.name for leaf in self.lists], use_threads=False)
                    if lists.num_rows == rows:
                        batches = list(with_small_ones_joined(lists.to_batches()))
                        listed = listed._replace(decoded={0: decoded_leaves(batches, self.lists, store)})
            return listed

    def _take_schema(self, schema: Any, file: SourceFile) -> None:
        if self.schema is None or not schema.equals(self.schema):
            self.schema, self.leaves = schema, wanted_leaves(file, leaves_of(schema))
            plain = {field.name for field in schema if pa.types.is_primitive(field.type)}
            self.flat = [
                one for one in self.leaves if one.name in plain and (one.times or content_of_leaf(one) == "numbers")
            ]
            named = set(schema.names)
            self.lists = [one for one in self.leaves if one.name in named and content_of_leaf(one) == "vlen"]
            if len(named) < len(schema):
                self.flat = self.lists = []

    def _decoded(self, parquet: Any, rows: int, store: Store) -> list[Place | None]:
        """Decode the flat columns, all at once."""
        table = parquet.read([leaf.name for leaf in self.flat], use_threads=False)
        if table.num_rows != rows or table.num_columns != len(self.flat):
            return []
        places = {}
        for leaf, column in zip(self.flat, table.columns):
            array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            values = values_of(array, INTEGERS if leaf.times else dtype_of_leaf(leaf))
            places[leaf.number] = store.add_column(values, nulls_of(array) if array.null_count else None)
        return [places.get(leaf.number) for leaf in self.leaves]
