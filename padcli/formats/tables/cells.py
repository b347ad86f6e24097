"""What any format of table gives for some rows of a column: flat values, and the shape of each row."""

from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints
from padcli.columns.copy import checked_cast
from padcli.columns.elements import IN_UTC
from padcli.errors import UnsupportedError
from padcli.policy.categories import Categories

Steps = tuple[str | None, ...]  # the name of a column or of a struct's member, or None for a level of lists
TEXT, INTEGERS, FLOATS = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)
EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2**24, 2**53  # integers below these
OTHER = np.dtype("V1")  # of values that padcli does not read


class Leaf(NamedTuple):
    """The way from a table's row down to plain values."""

    steps: Steps
    dtype: DType | None  # None if nulls are all that it holds
    number: int = 0  # among the table's leaves
    times: str = ""  # if it holds times, as such or as text: their unit, as in "datetime64[us] in UTC"
    floats: DType | None = None  # if its whole numbers are to be read as these floats, so that a null is NaN
    is_saved: bool = False  # by `padcli.save`
    left_out: str = ""  # what it held, if `padcli.save` could not store that
    categories: Categories | None = None  # if its values are to be read as their codes
    null_is_empty: bool = False  # of a list
    has_words: bool = False  # if its texts may be read as places among the distinct ones

    @property
    def name(self) -> str:
        return "/".join(step for step in self.steps if step is not None)


class Cells(NamedTuple):
    """What some consecutive rows of a column hold."""

    values: Array  # flat
    shapes: Ints  # (rows, dimensions)
    bounds: Ints  # of each row's values
    nulls: Ints  # the rows with a null that is no NaN
    uneven: Ints  # the rows whose lists differ in length on the third level or below
    inner: Ints | None = None  # the length of each list on the second level, if those of some row differ
    place: tuple[str, int] | None = None  # the file and the offset at which the values lie as they are
    words: Array | None = None  # if the values are places among these texts, as `has_words` allows


class Descent:
    """What is known of each row on the way down through its levels of lists."""

    def __init__(self, count: int) -> None:
        self.bounds: Ints = np.arange(count + 1)  # of each row's items, at this level
        self.sizes: list[Ints] = []  # for each level passed
        self.is_null = np.zeros(count, bool)
        self.is_uneven = np.zeros(count, bool)
        self.inner: Ints | None = None

    def row_of(self, items: Array) -> Ints:
        """The row of each item at this level, given their positions."""
        return self.bounds.searchsorted(items, "right") - 1

    def mark_null(self, is_null: Array | None) -> None:
        """Note the rows that hold these items."""
        if is_null is not None:
            self.is_null[self.row_of(is_null.nonzero()[0])] = True

    def descend(self, offsets: Ints) -> None:
        """Go down a level. The items at this one are lists, with these offsets."""
        sizes = np.diff(offsets)
        if self.sizes:
            counts = np.diff(self.bounds)
            firsts = np.where(counts > 0, np.append(sizes, 0)[self.bounds[:-1]], 0)
            differing = (sizes != firsts.repeat(counts)).nonzero()[0]
            if len(self.sizes) > 1:
                self.is_uneven[self.row_of(differing)] = True
            elif len(differing):
                self.inner, is_filled = sizes, counts > 0
                firsts[is_filled] = np.maximum.reduceat(sizes, self.bounds[:-1][is_filled])
            sizes = firsts
        self.bounds = offsets[self.bounds] if self.sizes else offsets
        self.sizes.append(sizes)

    def cells(self, values: Array, is_null: Array | None = None, floats: DType | None = None) -> Cells:
        """The rows, given the items at the last level. A null becomes NaN among floats, None among texts, or else 0."""
        if is_null is not None:
            values = values.copy()
            values[is_null] = 0
        if floats is not None:
            values = _as_floats(values, floats)
        if is_null is not None:
            values[is_null] = {"f": np.nan, "O": None}.get(values.dtype.kind, 0)
            self.mark_null(None if values.dtype.kind == "f" else is_null)
        shapes = np.stack(self.sizes, axis=1) if self.sizes else np.zeros((len(self.is_null), 0), np.int64)
        uneven = (self.is_uneven & ~self.is_null).nonzero()[0]
        return Cells(values, shapes, self.bounds, self.is_null.nonzero()[0], uneven, self.inner)


def _as_floats(integers: Array, dtype: DType) -> Array:
    floats, misfit = checked_cast(integers, dtype)
    if misfit is not None:
        way = "Give its field dtype: float64, or use" if abs(int(integers[misfit])) <= 2**53 else "With no dtype, use"
        raise UnsupportedError(
            f"it has the value {integers[misfit]}, which {dtype.name} cannot hold exactly. {way} missing: drop to "
            "leave out the sequences with nulls, or fill those in."
        )
    return floats


def time_unit(dtype: DType, is_zoned: bool) -> str:
    """The name of what some times count. Those with a zone count from another instant than those with none."""
    return dtype.name + (IN_UTC if is_zoned else "")


def dtype_of_times(unit: str) -> DType:
    return np.dtype(unit.removesuffix(IN_UTC))
