"""The `Table`, which is all that passes from the half that reads data to the half that pads it.

A table holds shapes and dtypes, and no values. Those are made when a column is opened, so a plan can do without them.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, InnerLists, Ints, Sizes
from padcli.columns.copy import Reader
from padcli.columns.elements import Dtypes, agreed_dtype
from padcli.columns.shapes import ShapeTable

T = TypeVar("T")
R = TypeVar("R")


class Access(Struct):
    """How a column is going to be read."""

    dtype: DType  # for values that a step makes. Stored ones come as they are, and the kernel converts them
    fixed: Mapping[int, int]  # the size of each dimension that is never cut
    reordered: bool  # whether its sequences are wanted in another order than the stored one


class Values(Protocol):
    """A column's values, which may yet have to be decoded, moved or made."""

    def open(self, access: Access) -> Reader:
        """Do whatever must be done once, and give a reader."""


class LongTable(Protocol):
    """The long table that `group_by` made a column of. Its methods are for messages, as they may list files."""

    @property
    def has_own_order(self) -> bool:
        """Whether its format fixes the order of the rows."""

    def other_columns(self) -> list[str]:
        """The names of the columns that could order them."""

    def shard_without(self, column: str) -> str:
        """The name of a shard that lacks this column."""


class Origin(Struct):
    """What is known of where a column came from."""

    name: Callable[[int], str]  # of a sequence in a message, given its number
    layout: str = ""  # how its sequences are stored, in words; empty if they are in memory
    arrays: int = 0  # how many hold them
    is_divided: bool = False  # dimension 0 is ragged, even if all the sequences are equally long
    is_lists: bool = False  # the sequences are lists, and so may be lists of lists
    time_unit: str = ""  # what its numbers count, if they stand for times
    table: Hashable = None  # equal for columns that one key can sort
    keys: Mapping[str, str] = {}  # the hidden columns beside it, by the names that `sort_by` gives
    groups: LongTable | None = None
    matched: Callable[[], Mapping[str, list[str]]] = dict  # the text that each placeholder matched in each array
    words: Sequence[str] | None = None  # if it held text, and its values are places in this list
    unlisted: Callable[[int], str] | None = None  # if it holds `categories` already: the name with a negative code


class Column(Struct):
    """One array for each sequence."""

    shapes: Ints  # (sequences, dimensions)
    dtypes: Dtypes  # as they are stored
    values: Values
    origin: Origin
    inner: InnerLists | None = None  # if it has uneven lists, whose shapes are those of the boxes that hold them
    items: Sizes = []  # the length of each, if `concatenate` made it
    before_shorten: "Column | None" = None

    def dtype(self, field: str) -> DType:
        """The dtype that its sequences share. The error, if they share none, names this field."""
        return agreed_dtype(self.dtypes, field)

    @property
    def widest_dtype(self) -> DType:
        """A dtype for all its values, even where the sequences disagree."""
        return np.result_type(*(dtype for dtype, _ in self.dtypes)).newbyteorder("=")


class Store(Protocol):
    """Where a step works on all of a table's values and keeps the result: workers and scratch files, or memory."""

    def map(self, function: Callable[[Sequence[T]], Iterable[R]], jobs: Sequence[T], job_bytes: int) -> list[R]:
        """What the function returns for some of the jobs at a time, end to end."""

    def keep(
        self, make: Callable[[T], Mapping[str, Array]], jobs: Sequence[T], job_bytes: int, shapes: Mapping[str, Ints]
    ) -> dict[str, Values]:
        """New values of these shapes. Each job makes the next sequences of every column, end to end."""


class Table(Struct):
    """Columns of equally many sequences. Besides the fields they are the items, masks and keys that steps need.

    `policy/locations.py` gives each its name.
    """

    columns: dict[str, Column]
    missing: Ints  # the sequences that some column lacks, where its shapes are zeros
    store: Store
    ids: Array | None = None  # of each sequence, as `ids.py` describes
    notes: Sequence[str] = ()  # sentences for the summary
    is_recognised: bool = False  # padcli chose the fields
    is_packed_already: bool = False  # each sequence holds several examples

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).shapes)

    def with_columns(self, columns: dict[str, Column]) -> "Table":
        """The table with these columns added, or in place of those of their names."""
        return replace(self, columns=self.columns | columns)

    def shape_table(self) -> ShapeTable:
        """The table as the planner sees it."""
        shapes, namers, inner, before_shorten = {}, {}, {}, {}
        for name, column in self.columns.items():
            shapes[name], namers[name] = column.shapes, column.origin.name
            if column.inner:
                inner[name] = column.inner
            if column.before_shorten:
                before_shorten[name] = column.before_shorten.shapes
        return ShapeTable(len(self), shapes, self.missing, partial(_name_in, namers), inner, before_shorten)


def _name_in(namers: Mapping[str, Callable[[int], str]], number: int, column: str) -> str:
    return namers[column](number)
