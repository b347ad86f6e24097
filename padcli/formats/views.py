"""Arrays that are made from another, block by block, in any format: times as integers, and the members of records."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from padcli.base.arrays import Array, DType, Shape
from padcli.errors import UnsupportedError, naming_errors
from padcli.formats.base import (
    Box,
    BoxReader,
    OpenFiles,
    SourceArray,
    box_shape,
    content_of,
    covering_boxes,
    in_scratch,
    reader_of,
    whole_box,
)
from padcli.formats.listing import in_order
from padcli.policy.settings import Location

TIME_KINDS = "mM"
HOLDS_TIMES = "times, which a field reads as integers if it has dtype: int64"
NAT = np.iinfo(np.int64).min
Names = tuple[str, ...]  # that lead to a member, from the outermost record


class View(SourceArray, kw_only=True):
    """An array that a subclass's `convert` makes from the stored one. It may have more dimensions, at the end."""

    stored: SourceArray

    may_crash: ClassVar[bool] = True  # as the stored array may

    @classmethod
    def of(cls, stored: SourceArray, **changes: Any) -> Self:
        """A view with the name, dtype and shape of the stored array, but for these changes."""
        kept = {name: getattr(stored, name) for name in ("path", "root", "file", "source", "content", "dtype", "shape")}
        return cls(**kept | changes, stored=stored)

    def convert(self, block: Array) -> Array:
        """A block of the stored array, as the view has it."""
        return block

    @property
    def seekable(self) -> bool:  # type: ignore[override]
        return self.stored.seekable

    @property
    def is_column(self) -> bool:  # type: ignore[override]
        return self.stored.is_column

    @property
    def needs_a_process(self) -> bool:
        return self.stored.needs_a_process

    @property
    def has_slow_chunks(self) -> bool:  # type: ignore[override]
        return self.stored.has_slow_chunks

    @property
    def outer_file(self) -> str:
        return self.stored.outer_file

    @property
    def chunks(self) -> Shape:
        return self.stored.chunks + self._added_shape

    @property
    def _added_shape(self) -> Shape:
        return self.shape[len(self.stored.shape) :]

    def notes(self) -> dict[str, int]:
        return self.stored.notes()

    def boxes(self) -> list[Box]:
        return [box + whole_box(self._added_shape) for box in self.stored.boxes()]

    def blocks(self, files: OpenFiles, boxes: Sequence[Box] | None = None) -> Iterator[tuple[Box, Array]]:
        stored_boxes = None if boxes is None else [box[: len(self.stored.shape)] for box in boxes]
        with naming_errors(self.where):
            for box, block in self.stored.blocks(files, stored_boxes):
                yield box + whole_box(self._added_shape), self.convert(block)

    def open(self, files: OpenFiles) -> BoxReader:
        if self.seekable:
            return partial(self._read_box, self.stored.open(files))
        whole = np.empty(self.shape, self.dtype)
        for box, block in self.blocks(files):
            whole[box] = block
        return reader_of(whole)

    def _read_box(self, read_stored: BoxReader, box: Box) -> Array:
        """Read a box piece by piece, as the stored elements may be far larger than those of the view."""
        stored = self.stored
        outer = box[: len(stored.shape)]
        added: tuple[Any, ...] = (..., *box[len(stored.shape) :])
        block = np.empty(box_shape(box), self.dtype)
        for piece in covering_boxes(box_shape(outer), stored.chunks, stored.dtype.itemsize):
            placed = tuple(slice(at.start + part.start, at.start + part.stop) for at, part in zip(outer, piece))
            block[piece] = self.convert(read_stored(placed))[added]
        return block


def as_times(stored: SourceArray) -> SourceArray:
    """What to list for an array whose dtype, and whose blocks, are datetime64 or timedelta64."""
    integers = {"content": "numbers", "dtype": np.dtype(np.int64)}
    checked, unchecked = _Ticks.of(stored, **integers), _Ticks.of(stored, **integers, keeps_nat=True)
    return _Times.of(stored, content="other", checked=checked, unchecked=unchecked)


def refuse_missing_time(stored: int) -> NoReturn:
    """Raise the error for a missing time that is stored as this number."""
    raise UnsupportedError(
        f"it holds NaT, a missing time, which is no integer. Fill in each one, or set decode: false to read it as "
        f"{stored}."
    )


def ticks_in_scratch(file: str, dtype: DType) -> SourceArray:
    """The integers in a scratch file that holds times of this dtype."""
    integers = np.dtype(np.int64).newbyteorder(dtype.byteorder)
    return _Ticks.of(in_scratch(file, dtype), dtype=integers, data_file=file)


class _Times(View, kw_only=True):
    checked: SourceArray
    unchecked: SourceArray

    @property
    def holds(self) -> str:
        return HOLDS_TIMES

    def for_field(self, field: Location) -> SourceArray:
        if field.dtype != "int64":
            return self
        return self.checked if field.decode else self.unchecked


class _Ticks(View, kw_only=True):
    """Each time as a count of its unit."""

    keeps_nat: bool = False

    @property
    def time_unit(self) -> str:
        return self.stored.dtype.name

    def notes(self) -> dict[str, int]:
        return self.stored.notes() | {f"{{count}} array{{s}} of {self.time_unit} read as integers": 1}

    def convert(self, block: Array) -> Array:
        ticks = np.asarray(block).astype(np.int64)
        if not self.keeps_nat and (ticks == NAT).any():
            refuse_missing_time(NAT)
        return ticks


class Member(View, kw_only=True):
    """One member of each record."""

    names: Names

    @classmethod
    def named(cls, records: SourceArray, names: Names, **changes: Any) -> "Member":
        """The member that these names lead to. Its path is below that of the records."""
        path, root = "/".join((records.path, *names)), records.root or len(records.path) + 1
        return cls.of(records, path=path, root=root, names=names, **changes)

    @property
    def is_column(self) -> bool:  # type: ignore[override]
        return True

    def convert(self, block: Array) -> Array:
        for name in self.names:
            block = block[name]
        return block


def leaves(dtype: DType, above: Names = ()) -> Iterator[tuple[Names, DType, tuple[int, ...]]]:
    """Each member that is no record itself: its names, its dtype, and the dimensions that it adds."""
    element = dtype.base
    if element.names is None:
        yield above, element, dtype.shape
        return
    for name in element.names:
        for names, leaf, shape in leaves(element[name], (*above, name)):
            yield names, leaf, dtype.shape + shape


def unfolded(array: SourceArray) -> list[SourceArray]:
    """What to list for a stored array: the members of records, times as `as_times` has them, or else itself."""
    if array.dtype.kind in TIME_KINDS:
        return [as_times(array)]
    if not array.dtype.names:
        return [array]
    members: list[SourceArray] = []
    for names, dtype, shape in leaves(array.dtype):
        content = "other" if dtype.hasobject else content_of(dtype)
        plain = np.dtype(dtype.str)  # without h5py's metadata
        members += unfolded(Member.named(array, names, content=content, dtype=plain, shape=array.shape + shape))
    return in_order(members)
