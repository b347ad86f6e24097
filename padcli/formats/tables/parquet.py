"""Parquet. Listing reads only the footer, and each leaf is decoded without its neighbours."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from padcli.formats.base import OpenFiles, SourceArray, Span
from padcli.formats.listing import Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables import columns_of, list_tables, refuse_joined_files, spans_of
from padcli.formats.tables.cells import Cells, Leaf
from padcli.formats.tables.nesting import cells_of, leaves_of, with_small_ones_joined
from padcli.workers import Workers

_VALUES_AT_ONCE = 2**17  # few enough to stay in the processor's cache
_READ_BYTES = 2**20
_SPAN_BYTES = 2**22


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
        chunk = group.column(leaf.number)  # `parquet.schema` would make a cycle, and workers never collect those
        rows = max(group.num_rows * _VALUES_AT_ONCE // max(chunk.num_values, 1), 1)
        yield from parquet.iter_batches(rows, [number], [chunk.path_in_schema], use_threads=False)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return list_tables(_columns, files, workers)


def _open(file: str) -> Any:
    source = pa.OSFile(os.fsencode(file))  # a plain path might be taken for a URL
    options = {"buffer_size": _READ_BYTES, "pre_buffer": False, "page_checksum_verification": True}
    status = os.fstat(source.fileno())
    return ParquetFile(source, metadata=_footer(file, (status.st_ino, status.st_size, status.st_ctime_ns)), **options)


@lru_cache(1)
def _footer(file: str, version: object) -> Any:
    """The metadata of this version of a file. It grows with the file, so a worker's tasks must not each parse it."""
    with pa.OSFile(os.fsencode(file)) as source:
        return ParquetFile(source).metadata


def _columns(file: SourceFile) -> list[SourceArray]:
    with _open(file.file) as parquet:
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        if groups and groups[-1].num_columns:
            last_chunk = groups[-1].column(groups[-1].num_columns - 1)
            start = last_chunk.dictionary_page_offset or last_chunk.data_page_offset
            refuse_joined_files(file.file, b"PAR1", start + last_chunk.total_compressed_size)
        sizes = [group.total_byte_size // max(group.num_columns, 1) for group in groups]  # a span is of one column
        spans = spans_of([group.num_rows for group in groups], sizes, _SPAN_BYTES)
        return columns_of(file, _ParquetTable(file.file, spans), leaves_of(parquet.schema_arrow))
