"""Parquet, Arrow IPC, JSON and CSV, and what listing a table takes in any of them.

A large Parquet or Arrow table is listed first, and each column is decoded when a field needs it. Text, and any small
table, is decoded while it is listed, as reading it again for each column would cost far more than its values do.

Tasks are the only parallelism. pyarrow's own threads are not asked for, as each worker has a core already.
"""

import errno
import mmap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from padcli.base.arrays import Array, DType, as_bytes, boundaries
from padcli.base.words import shown
from padcli.errors import UnsupportedError
from padcli.formats.base import Content, SourceArray, Span
from padcli.formats.listing import BrokenTable, Listing, SourceFile, in_order, naturally
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.tables import hive
from padcli.formats.tables.cells import EXACT_IN_FLOAT32, FLOATS, INTEGERS, Leaf
from padcli.formats.tables.column import LeafColumn, TableFile, content_of_leaf, dtype_of_leaf
from padcli.formats.tables.decoded import DecodedSpan
from padcli.workers import Workers, in_batches

T = TypeVar("T")
R = TypeVar("R")
SPAN_BYTES = 2**23
SMALL_BYTES = 2**18  # of a file that is decoded while it is listed
INDICES = ("__index_level_0__", "__null_dask_index__")  # as pandas and Dask save an index that has no name

# Where a column's values lie in a scratch file; where they lie once more as floats, or -1; and its rows with a null.
Place = tuple[int, int, tuple[int, ...]]


class Listed(NamedTuple):
    """What a worker found in a table's file."""

    table: TableFile
    leaves: tuple[Leaf, ...]
    scratch_file: str = ""
    places: Sequence[Place | None] = ()  # for each leaf, if the table is small
    decoded: Mapping[int, DecodedSpan] | None = None  # by the first row of each span


class Store(ScratchFile):
    """The scratch file in which one task keeps the values of small tables."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__(scratch)
        self.is_kept, self._scratch = scratch.folder is not None, scratch

    def new_file(self) -> str:
        """The name of a further scratch file; empty if nothing is kept."""
        return self._scratch.new_file() if self.is_kept else ""

    def add(self, values: Array) -> int:
        return self.append(as_bytes(values).data, aligned=True) if self.is_kept else 0

    def add_column(self, values: Array, is_null: Array | None) -> Place:
        """Keep a column of numbers. Integers that have nulls are kept as floats too, if those are exact."""
        if is_null is None:
            return self.add(values), -1, ()
        values = values.copy()
        values[is_null] = np.nan if values.dtype.kind == "f" else 0
        if values.dtype.kind == "f":
            return self.add(values), -1, ()
        floats = np.where(is_null, np.nan, values.astype(FLOATS))
        is_exact = not (np.abs(floats) >= EXACT_IN_FLOAT32).any()
        return self.add(values), self.add(floats) if is_exact else -1, tuple(is_null.nonzero()[0].tolist())

    def listed(self, table: TableFile, leaves: tuple[Leaf, ...], places: Sequence[Place | None]) -> Listed:
        return Listed(table, leaves, self.name if self.is_kept else "", places)


Outcome = Listed | Exception | None  # None for a file that is no table
BatchLister = Callable[[Store, Sequence[SourceFile]], Iterable[Outcome]]


def list_tables(list_batch: BatchLister, files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    """List the files on the workers, some at a time. A file that fails is listed as broken."""
    return listing_of(files, map_files(list_batch, files, attrgetter("file"), workers, scratch), LeafColumn)


def map_files(
    function: Callable[[Store, Sequence[T]], Iterable[R]],
    jobs: Sequence[T],
    file_of: Callable[[T], str],
    workers: Workers,
    scratch: Scratch,
) -> list[R]:
    """`Workers.map` for jobs that each read a table's file. Each task has a store of its own."""
    task = partial(_with_store, function, scratch)
    return list(workers.map(task, jobs, None, lambda job: shown(file_of(job)), file_of))


def _with_store(function: Callable[[Store, Sequence[T]], Iterable[R]], scratch: Scratch, jobs: Sequence[T]) -> list[R]:
    with Store(scratch) as store:
        return list(function(store, jobs))


def listing_of(files: Sequence[SourceFile], outcomes: Sequence[Outcome], kind: type[LeafColumn]) -> Listing:
    """The columns of these files, given what listing each gave."""
    listing = Listing()
    for file, outcome in zip(files, outcomes, strict=True):
        listing.arrays += _columns_of(file, outcome, kind)
    return listing


def one_by_one(list_file: Callable[[Store, SourceFile], Listed | None]) -> BatchLister:
    """What lists some files, given what lists one."""
    return partial(_list_each, list_file)


def _list_each(
    list_file: Callable[[Store, SourceFile], Listed | None], store: Store, files: Sequence[SourceFile]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for file in files:
        try:
            outcomes.append(list_file(store, file))
        except Exception as error:  # a damaged file can cause nearly any
            outcomes.append(as_outcome(error))
    return outcomes


def as_outcome(error: Exception) -> Exception:
    """The error, if a table's file is to blame for it. A full disk is the scratch file's, so that is raised."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        raise error
    return error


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
    if len(rows) == 1:
        return [Span(range(rows[0]), sizes[0], range(1))]
    bounds = boundaries(np.array(rows, np.int64)).tolist()
    spans = []
    for numbers in in_batches(range(len(rows)), len(rows), sizes.__getitem__, most_bytes):
        first, stop = numbers[0], numbers[-1] + 1
        spans.append(Span(range(bounds[first], bounds[stop]), sum(sizes[first:stop]), range(first, stop)))
    return [span for span in spans if span.rows] or [Span(range(0), 0)]


def wanted(file: SourceFile, names: Sequence[str]) -> list[int]:
    """Which of a table's columns to list: those that the policy may read, or all if that would leave none."""
    asked = file.asked or ()
    listed = [at for at, name in enumerate(names) if name not in INDICES or name in asked]
    if file.asked is None or file.lists_all:
        return listed
    return [at for at in listed if names[at].rpartition("/")[2] in asked] or listed


def wanted_leaves(file: SourceFile, leaves: Sequence[Leaf]) -> tuple[Leaf, ...]:
    return tuple(leaves[at] for at in wanted(file, [leaf.name for leaf in leaves]))


def _columns_of(file: SourceFile, outcome: Outcome, kind: type[LeafColumn]) -> list[SourceArray]:
    """A source array for each leaf of a table, and for each Hive folder above it."""
    if not isinstance(outcome, Listed):
        return [] if outcome is None else [BrokenTable.at(file, outcome)]
    table, leaves, scratch_file, places, decoded = outcome
    prefix, shape = file.path + "/", (table.spans[-1].rows.stop,)
    columns: list[SourceArray] = []
    for at, name, content, dtype in _in_order(leaves, is_empty=not shape[0]):
        leaf, place = leaves[at], places[at] if places else None
        column = kind(prefix + name, len(prefix), file.file, file.source, content, dtype, shape, table=table, leaf=leaf)
        column.listed = decoded
        if place is not None:
            placed = column.read_as(leaf._replace(dtype=INTEGERS)) if leaf.times else column
            placed.null_rows = place[2]
            if scratch_file:
                placed.data_file, placed.offset, placed.floats_offset = scratch_file, place[0], place[1]
        columns.append(column)
    if "=" not in file.path:
        return columns
    names = {leaf.name for leaf in leaves}
    for name, text in hive.partitions(file.path).items():
        if name not in names:
            leaf, partition = hive.leaf_of(name, text), hive.Partition(text, table.spans)
            described = prefix + name, len(prefix), file.file, file.source, content_of_leaf(leaf), dtype_of_leaf(leaf)
            columns.append(hive.PartitionColumn(*described, shape, table=partition, leaf=leaf))
    return in_order(columns)


@lru_cache(256)
def _in_order(leaves: tuple[Leaf, ...], is_empty: bool) -> list[tuple[int, str, Content, DType]]:
    """The place, name, content and dtype of each leaf, in natural order. Many files have the same leaves."""
    described = []
    for at, leaf in enumerate(leaves):
        has_no_type = is_empty and leaf.dtype is None and None not in leaf.steps
        content = "numbers" if has_no_type else content_of_leaf(leaf)
        described.append((at, leaf.name or "unnamed", content, dtype_of_leaf(leaf)))
    return naturally(described, lambda one: one[1])
