"""What the arrays of only some formats can do. A format takes one on by inheriting from its class.

Other code asks for an ability with `isinstance`, and never for a format.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from padcli.base.arrays import Array, Ints
from padcli.formats.base import OpenFiles, SourceArray, Span
from padcli.policy.categories import Categories


class TableColumn(SourceArray):
    """A column of a table's file, whose type may depend on the other shards and on what it is read for."""

    is_column: ClassVar[bool] = True
    is_table: ClassVar[bool] = True
    is_partition: ClassVar[bool] = False  # a Hive folder's name gives it, as `lang=en` does

    @property
    def is_saved(self) -> bool:
        """Whether `padcli.save` wrote it. Each row is then an example, whose lists may have been an array."""
        raise NotImplementedError

    def as_written(self) -> SourceArray:
        """The column as text, where numbers would lose how they are written, as 007 would."""
        raise NotImplementedError

    def as_text(self) -> SourceArray:
        """The column as text, if its file has only that. Then a word such as None is no null."""
        return self.as_written()

    @property
    def has_text(self) -> bool:
        """Whether it holds text, or lists of that."""
        raise NotImplementedError

    @property
    def is_coded(self) -> bool:
        """Whether `coded` made it, so that it can hold no NaN."""
        raise NotImplementedError

    def coded(self, categories: Categories) -> SourceArray:
        """The column with the code of each value in its place."""
        raise NotImplementedError

    @property
    def sorts_by_value(self) -> bool:
        """Whether its values, as ids, ascend as numbers do."""
        return self.content == "numbers"

    @property
    def type_key(self) -> tuple[object, ...]:
        """What ranks the shards of a column: the greatest is the one that the others are made `like`."""
        raise NotImplementedError

    def like(self, other: SourceArray) -> SourceArray:
        """The column in the wider type of another shard, if it has no type of its own."""
        raise NotImplementedError

    def without_empty_rows(self) -> SourceArray:
        """The column without the rows of its table in which every cell is empty."""
        return self

    def table_notes(self) -> dict[str, int]:
        """As `notes`, for what all the columns of its table say alike."""
        return {}

    def lists(self, span: Span, files: OpenFiles) -> tuple[Array, Ints]:
        """On a worker: the values of these rows of a list column, end to end, and the boundaries between the rows."""
        raise NotImplementedError

    def words(self, files: OpenFiles) -> Iterator[tuple[Array, Array | slice]]:
        """On a worker: a column of text in blocks, each as some texts and the place among them of each row's."""
        raise NotImplementedError


class DeclaredVariable:
    """An array whose file says what it is, as netCDF's attributes do."""

    __slots__ = ()

    @property
    def divider_kind(self) -> str | None:
        """The kind of divider that it is."""
        raise NotImplementedError

    @property
    def group_count(self) -> int | None:
        """If it numbers groups from 0: how many there are, empty ones included."""
        raise NotImplementedError

    def inside(self, dims: Sequence[int], starts: Ints, sizes: Ints) -> SourceArray | None:
        """The array with no nulls in its padding. Each row's data has a start and a size on these of its dimensions."""
        return None


class PlainChunks:
    """An array whose chunks may lie in its file uncompressed, which can spare a copy of it."""

    __slots__ = ()

    @property
    def has_plain_chunks(self) -> bool:
        raise NotImplementedError

    def with_chunks_located(self) -> SourceArray:
        """The same array as one that `reads_any_rows`, or else itself."""
        raise NotImplementedError


class Checksummed:
    """An array for which decoding may only check its bytes."""

    __slots__ = ()

    def uncopied(self) -> SourceArray | None:
        """The same array read in place, if that is so."""
        raise NotImplementedError


class BareNumbers:
    """An array whose file holds bare numbers, so that a field's `raw` may state their dtype."""

    __slots__ = ()


class Stream(BareNumbers):
    """An array whose format says that it holds many sequences, and not where they end."""

    __slots__ = ()


def for_ids(array: SourceArray) -> SourceArray:
    """An array as ids are read from it."""
    return as_written(without_empty_rows(array))


def as_written(array: SourceArray, has_words: bool = False) -> SourceArray:
    """An array as names are read from it. With `has_words`, some of those are known to be no numbers."""
    if not isinstance(array, TableColumn):
        return array
    return array.as_text() if has_words else array.as_written()


def without_empty_rows(array: SourceArray) -> SourceArray:
    """An array without the empty rows of its table, if it is in one."""
    return array.without_empty_rows() if isinstance(array, TableColumn) else array


def is_saved(array: SourceArray) -> bool:
    """Whether an array is a column that `padcli.save` wrote."""
    return isinstance(array, TableColumn) and array.is_saved


def group_count(array: SourceArray) -> int | None:
    """How many groups an array numbers, if its file says so."""
    return array.group_count if isinstance(array, DeclaredVariable) else None
