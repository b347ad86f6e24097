"""Arrow IPC, as a file or a stream. Numbers that are not compressed are read where they lie."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from padcli.errors import UnsupportedError
from padcli.formats.base import Listing, OpenFiles, SourceArray, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables.listing import SPAN_BYTES, columns_of, list_tables, spans_of
from padcli.formats.tables.nesting import MappedFile, cells_of, leaves_of
from padcli.formats.tables.table import Cells, Leaf, Span
from padcli.workers import Workers

_CONTINUATION = b"\xff" * 4  # before each message of a stream, since Arrow 0.15
_END_OF_STREAM = _CONTINUATION + bytes(4)


class _IpcTable(NamedTuple):
    file: str
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        return mapped_cells(self.file, leaf, span.batches)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return list_tables(_columns, files, workers)


def mapped_cells(file: str, leaf: Leaf, numbers: range | None = None) -> Iterator[Cells]:
    """Of these record batches, or of all."""
    mapped = MappedFile.of(file)
    column = _reader(mapped, []).schema.get_field_index(leaf.steps[0])
    for batch in _batches(mapped, column, numbers):
        yield cells_of(batch, leaf, mapped)


def _is_stream(mapped: MappedFile) -> bool:
    return bool(mapped.buffer[:6].to_pybytes() != b"ARROW1")


def _reader(mapped: MappedFile, columns: list[int]) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    return (pa.ipc.open_stream if _is_stream(mapped) else pa.ipc.open_file)(mapped.buffer, options=options)


def _batches(mapped: MappedFile, column: int, numbers: range | None = None) -> Iterator[Any]:
    """With one column, so that no other is decompressed. A stream can only be read whole."""
    reader = _reader(mapped, [column])
    if _is_stream(mapped):
        yield from reader
    else:
        yield from map(reader.get_batch, range(reader.num_record_batches) if numbers is None else numbers)


def _require_end(mapped: MappedFile) -> None:
    """Nothing else shows that a stream was cut between two batches."""
    if mapped.buffer[:4].to_pybytes() == _CONTINUATION and mapped.buffer[-8:].to_pybytes() != _END_OF_STREAM:
        raise UnsupportedError(
            "it has no end-of-stream mark, so it is truncated or its writer was never closed. Restore it, or write "
            "it again and close the writer."
        )


def _columns(file: SourceFile) -> list[SourceArray]:
    mapped = MappedFile.of(file.file)
    schema = _reader(mapped, []).schema
    if not len(schema):
        return []
    cheapest = next((at for at, field in enumerate(schema) if pa.types.is_primitive(field.type)), 0)
    rows = [batch.num_rows for batch in _batches(mapped, cheapest)]
    _require_end(mapped)
    sizes = [mapped.buffer.size // len(rows) for _ in rows]
    spans = spans_of(rows, sizes, mapped.buffer.size + 1 if _is_stream(mapped) else 4 * SPAN_BYTES)
    return columns_of(file, _IpcTable(file.file, spans), leaves_of(schema))
