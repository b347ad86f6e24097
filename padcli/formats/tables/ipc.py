"""Arrow IPC, as a file or a stream. Numbers that are not compressed are read where they lie."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from padcli.errors import UnsupportedError
from padcli.formats.base import OpenFiles, Span
from padcli.formats.listing import Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.formats.tables import (
    SMALL_BYTES,
    SPAN_BYTES,
    Listed,
    Store,
    list_tables,
    one_by_one,
    refuse_joined_files,
    spans_of,
    wanted_leaves,
)
from padcli.formats.tables.cells import Cells, Leaf
from padcli.formats.tables.nesting import MappedFile, cells_of, decoded_leaves, leaves_of, with_small_ones_joined
from padcli.workers import Workers

_FILE_MAGIC = b"ARROW1"  # at both ends of the file format; a stream has none
_FILE_START_BYTES = 8


class _IpcTable(NamedTuple):
    file: str
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        return mapped_cells(self.file, leaf, span.batches)


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return list_tables(one_by_one(_list), files, workers, scratch)


def mapped_cells(file: str, leaf: Leaf, numbers: range | None = None) -> Iterator[Cells]:
    """The cells of these record batches, or of all."""
    mapped = MappedFile.of(file)
    column = _schema(mapped).get_field_index(leaf.steps[0])
    for batch in with_small_ones_joined(_batches(mapped, column, numbers)):
        yield cells_of(batch, leaf, mapped)


def _is_stream(mapped: MappedFile) -> bool:
    return bool(mapped.buffer[: len(_FILE_MAGIC)].to_pybytes() != _FILE_MAGIC)


def _schema(mapped: MappedFile) -> Any:
    return (pa.ipc.open_stream if _is_stream(mapped) else pa.ipc.open_file)(mapped.buffer).schema


def _batches(mapped: MappedFile, column: int | None, numbers: range | None = None) -> Iterator[Any]:
    """Record batches of all columns, or of one so that no other is decompressed. Streams are read whole, in turn."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=None if column is None else [column])
    if _is_stream(mapped):
        source = pa.BufferReader(mapped.buffer)
        while source.tell() < mapped.buffer.size:
            yield from pa.ipc.open_stream(source, options=options)
    else:
        reader = pa.ipc.open_file(mapped.buffer, options=options)
        yield from map(reader.get_batch, range(reader.num_record_batches) if numbers is None else numbers)


def _skip_stream(source: Any) -> bool:
    """Read to the end of a stream, and return whether it had its end mark. The reader is silent if it has none."""
    end_of_messages = source.tell()
    for _ in pa.ipc.MessageReader.open_stream(source):
        end_of_messages = source.tell()
    return bool(source.tell() > end_of_messages)


def _check_streams(mapped: MappedFile, schema: Any) -> None:
    """Raise unless the file is whole streams of this schema, end to end."""
    source = pa.BufferReader(mapped.buffer)
    while (start := source.tell()) < mapped.buffer.size:
        if not pa.ipc.open_stream(mapped.buffer[start:]).schema.equals(schema):
            raise UnsupportedError(
                f"it holds several Arrow streams, and the one from byte {start:,} has other columns or types than the "
                "first. Write each stream to a file of its own."
            )
        if not _skip_stream(source):
            raise UnsupportedError(
                "it has no end-of-stream mark, so it is truncated or its writer was never closed. Restore it, or write "
                "it again and close the writer."
            )


def _check_file(mapped: MappedFile) -> None:
    """Raise if another file starts after the batches of this one."""
    source = pa.BufferReader(mapped.buffer)
    source.seek(_FILE_START_BYTES)
    with suppress(pa.ArrowInvalid, OSError):  # not every writer puts a valid stream within its files
        _skip_stream(source)
        refuse_joined_files(mapped.name, _FILE_MAGIC, source.tell())


def _list(store: Store, file: SourceFile) -> Listed | None:
    mapped = MappedFile.of(file.file)
    schema = _schema(mapped)
    if not len(schema):
        return None
    if _is_stream(mapped):
        _check_streams(mapped, schema)
    else:
        _check_file(mapped)
    leaves = wanted_leaves(file, leaves_of(schema))
    column = next((at for at, field in enumerate(schema) if pa.types.is_primitive(field.type)), 0)  # the cheapest
    batches: Iterable[Any] = _batches(mapped, column)
    if mapped.buffer.size < SMALL_BYTES:
        with suppress(pa.ArrowException, OSError):  # it is raised again if a field reads the column at fault
            batches = list(_batches(mapped, None))
    rows = [batch.num_rows for batch in batches]
    sizes = [mapped.buffer.size // len(rows) for _ in rows]
    spans = spans_of(rows, sizes, mapped.buffer.size + 1 if _is_stream(mapped) else 4 * SPAN_BYTES)
    listed = Listed(_IpcTable(file.file, spans), leaves)
    if not isinstance(batches, list) or not sum(rows):
        return listed
    return listed._replace(decoded={0: decoded_leaves(list(with_small_ones_joined(batches)), leaves, store, mapped)})
