"""Parquet, Arrow IPC, JSON and CSV, and what listing a table takes in any of them.

Tasks are the only parallelism. pyarrow's own threads are not asked for, as each worker has a core already.
"""

import mmap
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

import numpy as np
from msgspec.structs import replace

from padcli.arrays import DType, boundaries
from padcli.errors import UnsupportedError
from padcli.formats.base import OpenFiles, SourceArray, Span
from padcli.formats.listing import BrokenTable, Listing, SourceFile, in_order, place_in
from padcli.formats.tables.cells import TEXT, Cells, Descent, Leaf
from padcli.formats.tables.column import Column, Table, content_of_leaf
from padcli.formats.tables.text import TIMES
from padcli.formats.views import TIME_KINDS
from padcli.words import shown
from padcli.workers import Workers, in_batches

SPAN_BYTES = 2**23
_PANDAS_INDEX = "__index_level_0__"


def list_tables(
    list_file: Callable[[SourceFile], list[SourceArray]], files: Sequence[SourceFile], workers: Workers
) -> Listing:
    """List each file on the workers with `list_file`. A file that fails is listed as broken."""
    listed = workers.map(
        partial(_list_batch, list_file), files, None, lambda file: shown(file.file), attrgetter("file")
    )
    return Listing(list(listed))


def _list_batch(list_file: Callable[[SourceFile], list[SourceArray]], files: Sequence[SourceFile]) -> list[SourceArray]:
    arrays = []
    for file in files:
        try:
            arrays += list_file(file)
        except Exception as error:  # a damaged file can cause nearly any
            arrays.append(BrokenTable.at(file, error))
    return arrays


def refuse_joined_files(file: str, magic: bytes, end_of_data: int) -> None:
    """Raise if the file is several that were joined, as by `cat`. Its format has `magic` at both ends of a file.

    The last one's footer would be read, and it points into the first one's data.
    """
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as memory:
        if memory.find(2 * magic, end_of_data) >= 0:
            raise UnsupportedError(
                "it is several files end to end, of which only one would be read. Give those files themselves."
            )


def spans_of(rows: Sequence[int], sizes: Sequence[int], most_bytes: int = SPAN_BYTES) -> list[Span]:
    """Group a table's batches into spans, given each batch's rows and bytes. An empty table has one empty span."""
    bounds = boundaries(np.array(rows, np.int64)).tolist()
    spans = []
    for numbers in in_batches(range(len(rows)), len(rows), sizes.__getitem__, most_bytes):
        first, stop = numbers[0], numbers[-1] + 1
        spans.append(Span(range(bounds[first], bounds[stop]), sum(sizes[first:stop]), range(first, stop)))
    return [span for span in spans if span.rows] or [Span(range(0), 0)]


def columns_of(
    file: SourceFile, table: Table, leaves: Sequence[Leaf], kind: type[Column] = Column, dates: Collection[str] = ()
) -> list[SourceArray]:
    """A source array for each leaf of a table, and for each Hive folder above it. `dates` names texts that are such."""
    if file.asked is None or _PANDAS_INDEX not in file.asked:
        leaves = [leaf for leaf in leaves if leaf.name != _PANDAS_INDEX]
    columns = [_column(file, table, leaf, kind) for leaf in leaves]
    for column in columns:
        if column.dtype.kind in TIME_KINDS:
            column.integers = _as_integers(column, column.leaf._replace(dtype=np.dtype(np.int64)), column.dtype)
        elif column.leaf.name in dates:
            column.integers = _as_integers(column, column.leaf._replace(dtype=TIMES), TIMES)
    names = {leaf.name for leaf in leaves}
    for name, value in _partitions(file.path).items():
        if name not in names:
            leaf = Leaf((name,), np.dtype(np.int64) if isinstance(value, int) else TEXT)
            columns.append(_column(file, _Partition(value, table.spans), leaf, _PartitionColumn))
    return in_order(columns)


def _column(file: SourceFile, table: Table, leaf: Leaf, kind: type[Column]) -> Column:
    place = *place_in(file, leaf.name or "unnamed"), file.file, file.source
    dtype = np.dtype(np.int64) if leaf.dtype is None else leaf.dtype
    rows = table.spans[-1].rows.stop
    content = "numbers" if leaf.dtype is None and not rows and None not in leaf.steps else content_of_leaf(leaf)
    return kind(*place, content, dtype, (rows,), table=table, leaf=leaf)


def _as_integers(column: Column, leaf: Leaf, times: DType) -> Column:
    content = "vlen" if None in leaf.steps else "numbers"
    return replace(column, content=content, dtype=np.dtype(np.int64), leaf=leaf, unit=times.name)


def _partitions(path: str) -> dict[str, int | str | None]:
    """The value that each Hive folder in a path gives its column, as `lang=en/` does."""
    values: dict[str, int | str | None] = {}
    for name, equals, text in (folder.partition("=") for folder in path.split("/")[:-1]):
        if name and equals:
            is_integer = re.fullmatch("0|-?[1-9][0-9]{0,17}", text)
            value = None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
            values[unquote(name)] = int(text) if is_integer else value
    return values


class _Partition(NamedTuple):
    """A table whose rows all have one value."""

    value: int | str | None
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        count = len(span.rows)
        yield Descent(count).cells(np.full(count, self.value, leaf.dtype), np.full(count, self.value is None))


class _PartitionColumn(Column, kw_only=True):
    is_partition: ClassVar[bool] = True
