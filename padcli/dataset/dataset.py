"""A dataset: fields of equally many sequences, with all that is needed to read them."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import DType, Ints, flat_sizes
from padcli.base.storage import is_slow
from padcli.base.words import differing_parts
from padcli.columns.elements import voted_dtype
from padcli.columns.shapes import ShapeTable
from padcli.dataset.cache import ArrayCache
from padcli.dataset.groups import Groups
from padcli.dataset.reader import MOST_SPAN, Fetcher, FieldReader, slab_bytes
from padcli.errors import DataError, PolicyError
from padcli.formats.base import SourceArray
from padcli.formats.listing import broken_among
from padcli.formats.sequences import Sequences
from padcli.formats.views import IN_UTC
from padcli.policy.settings import Location

_DTYPE_OF = attrgetter("dtype", "has_own_dtype")
_TIME_UNIT_OF = attrgetter("time_unit")
_LEAST_READ = 2**12  # bytes; where each read would give less, a copy of the array is far quicker
_MOST_ROW = 2**25
_SMALL_FILE = 2**20


class FieldSequences(NamedTuple):
    """One field's sequences, and the arrays that the user knows them by."""

    sequences: Sequences
    layout: str
    origins: list[SourceArray]
    bounds: Ints | None = None  # of each origin's sequences; None if each is one
    divided: bool = False  # whether its layout makes dimension 0 ragged
    dividers: Sequence[SourceArray] = ()
    steps: Sequence[SourceArray] = ()  # with `stack`, all its arrays; each origin is then a sequence's first step
    numbers: Ints | None = None  # which of the origins' sequences each is, if they are not all in order
    ids: list[str] | None = None  # of each sequence, if it is joined by id
    groups: Groups | None = None  # with `group_by`

    @property
    def is_list_column(self) -> bool:
        return self.origins[0].is_table and self.layout == "vlen elements"

    def empty_origins(self) -> list[SourceArray]:
        """The shards that hold no sequence."""
        if self.bounds is None:
            return []
        return [array for array, count in zip(self.origins, np.diff(self.bounds)) if not count]

    def take(self, numbers: Ints) -> "FieldSequences":
        """The sequences of these numbers. For -1 it has an empty one."""
        present = np.maximum(numbers, 0)
        sequences = self.sequences.take(present)
        sequences.shapes[numbers < 0] = 0
        ids = self.ids and [self.ids[at] for at in present.tolist()]
        return self._replace(
            sequences=sequences, numbers=present if self.numbers is None else self.numbers[present], ids=ids
        )

    def origin_numbers(self) -> Ints:
        """Which of the origins each sequence is from, or begins in."""
        numbers = np.arange(len(self.sequences.offset)) if self.numbers is None else self.numbers
        return numbers if self.bounds is None else self.bounds.searchsorted(numbers, "right") - 1

    def origin_of(self, number: int) -> SourceArray:
        return self.origins[self._place(number)[0]]

    def _place(self, number: int) -> tuple[int, int]:
        """The number of a sequence's origin, and its own number there."""
        number = number if self.numbers is None else int(self.numbers[number])
        if self.bounds is None:
            return number, 0
        at = int(self.bounds.searchsorted(number, "right")) - 1
        return at, number - int(self.bounds[at])

    def where(self, number: int) -> str:
        """A sequence's name in a message: its array, and its id or its row there if the array has several."""
        at, row = self._place(number)
        if self.bounds is None:
            return self.origins[at].where
        return f"{self.origins[at].where}[{row if self.ids is None else f'id {self.ids[number]}'}]"

    def dtype(self, field: str) -> DType:
        """The dtype that the field's sequences share. Empty ones have no say."""
        sequences = self.sequences
        kinds = list(dict.fromkeys(map(_DTYPE_OF, sequences.arrays)))
        if len(kinds) == 1:
            return sequences.arrays[0].dtype.newbyteorder("=")
        kind_of = np.array([kinds.index(_DTYPE_OF(array)) for array in sequences.arrays])[sequences.array]
        return voted_dtype(kinds, kind_of, sequences.filled(), self.where, field)

    def require_one_time_unit(self, field: str) -> None:
        """Refuse times that count in different units, or from different epochs. Empty sequences have no say."""
        sequences = self.sequences
        if any(map(_TIME_UNIT_OF, self.origins)):
            units = {array.time_unit: array.where for array in reversed(self.origins) if 0 not in array.shape}
        elif any(map(_TIME_UNIT_OF, sequences.arrays)):  # they were unpacked from objects
            numbers = sequences.filled().nonzero()[0]
            used, firsts = np.unique(sequences.array[numbers], return_index=True)
            units = {sequences.arrays[array].time_unit: self.where(at) for array, at in zip(used, numbers[firsts])}
        else:
            return
        if len(units) > 1:
            first, second, *_ = (f"{unit or 'plain numbers'} in {where}" for unit, where in sorted(units.items()))
            zones = ", and all with a time zone or all with none" if any(IN_UTC in unit for unit in units) else ""
            raise DataError(
                f"'{field}' has {first} but {second}, so equal numbers would mean different times. "
                f"Save them all in one unit{zones}. Or pad them in separate runs."
            )


def require_numbers(field: str, arrays: list[SourceArray], key: str | None) -> None:
    """Refuse arrays that cannot be this field's: those without numbers, or without the dicts that its key needs."""
    if broken := broken_among(arrays):
        raise broken[0].error()
    for array in arrays:
        content = array.content
        if content in ("text", "other"):
            raise DataError(
                f"Field '{field}' needs numbers, but it matches {array.where}, which holds {array.holds}. "
                "Check from. To do without that array, narrow from or leave it out with exclude."
            )
        if key is not None and content != "objects" and array.shape != (0,):
            raise PolicyError(f"Field '{field}' has a key, but {array.where} holds no dicts. Leave key out.")


class Dataset:
    """The joined fields. It owns their readers and its scratch space, and knows nothing of any output."""

    def __init__(
        self,
        locations: Mapping[str, Location],
        fields: dict[str, FieldSequences],
        missing: Ints,
        ids: list[str] | None,
        cache: ArrayCache,
    ) -> None:
        self.locations, self.fields, self.ids, self.cache = locations, fields, ids, cache
        self.missing = missing  # the sequences that some field lacks
        self.matched: list[SourceArray] = []  # by a field's `from` or by `ids`, including those that `ids` passes over
        self.sort_columns: dict[str, FieldSequences] = {}  # that only `sort_by` reads
        self.beside: dict[tuple[str, str], str] = {}  # which of those a field has beside it, by the name in `sort_by`
        self.readers: dict[str, FieldReader] = {}
        for name, field in fields.items():
            field.require_one_time_unit(name)

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())).sequences.offset)

    def where(self, number: int, field: str) -> str:
        """A sequence's name in a message."""
        return self.fields[field].where(number)

    def shape_table(self) -> ShapeTable:
        shapes = {name: field.sequences.shapes for name, field in self.fields.items()}
        inner = {name: field.sequences.inner for name, field in self.fields.items() if field.sequences.inner}
        return ShapeTable(len(self), shapes, self.missing, self.where, inner)

    def forget_layout(self) -> None:
        """Free the memory of the groups and the sort columns, once every sequence is in order."""
        self.fields, self.sort_columns = {name: field._replace(groups=None) for name, field in self.fields.items()}, {}

    def make_readers(self, fixed: Mapping[str, Mapping[int, int]], fetcher: Fetcher | None = None) -> None:
        """Give each field a reader, which can read once `prepare_readers` has run.

        `fixed` has the size of each field's fixed dimensions.
        """
        fetcher = fetcher or Fetcher()
        for name, field in self.fields.items():
            sizes = flat_sizes(fixed.get(name, {}), field.sequences.inner)
            self.readers[name] = FieldReader(field.sequences.flattened(), sizes, fetcher)

    def prepare_readers(self, settings: Mapping[str, Location], reordered: bool) -> None:
        """Decode to scratch files whatever would be decoded twice, or fill memory, if it were read as needed."""
        for name, reader in self.readers.items():
            reader.point_at(self.readable(reader.sequences, settings.get(name) or self.locations[name], reordered))

    def readable(self, sequences: Sequences, field: Location, reordered: bool) -> Sequences:
        """The same sequences, in copies of those of their arrays that cannot well be read as they are."""
        coded = [array for array in sequences.arrays if not array.data_file and array.nbytes]
        # Where threads cannot wait side by side it takes many processes, and only copying has that many.
        would_wait = is_slow([array for array in coded if array.needs_a_process], attrgetter("file"))
        if coded and not _windows_are_long(sequences, field):
            if not reordered and not (would_wait and _are_small(coded)):
                coded = [array for array in coded if slab_bytes(array) > MOST_SPAN]
            located = self._chunks_located(coded, sequences)
            sequences = sequences._replace(arrays=[located.get(array, array) for array in sequences.arrays])
            coded = [array for array in coded if array not in located]
        if not coded:
            return sequences
        copies = dict(zip(coded, self.cache.in_place(coded)))
        arrays = [copies.get(array, array) for array in sequences.arrays]
        shifts = np.array([copy.offset - array.offset for copy, array in zip(arrays, sequences.arrays)])
        return sequences._replace(arrays=arrays, offset=sequences.offset + shifts[sequences.array])

    def _chunks_located(self, arrays: list[SourceArray], sequences: Sequences) -> dict[SourceArray, SourceArray]:
        """Those of a field's arrays whose chunks can be read where they lie, each with the array that does so."""
        mean_bytes = sum(array.nbytes for array in sequences.arrays) / len(sequences.offset)
        plain = [array for array in arrays if array.has_plain_chunks and _suits_reads_in_place(array, mean_bytes)]
        located = self.cache.map(_locate_chunks, plain, lambda array: array, lambda array: 0)
        return {array: own for array, own in zip(plain, located) if own.reads_any_rows}


def distinct_ids(ids: list[str], origins: Callable[[], list[SourceArray]]) -> list[str]:
    """The ids, made distinct if two are equal by putting the differing part of each one's path in front.

    With the id 7 in both a/x.h5 and b/x.h5, they become a/7 and b/7.
    """
    if len(set(ids)) == len(ids):
        return ids
    arrays = origins()
    files = [array.outer_file if array.root else os.path.dirname(array.file) for array in arrays]
    for places in (files, [array.where for array in arrays]):
        led = ["/".join([*place, name]) for place, name in zip(differing_parts([p.split("/") for p in places]), ids)]
        if len(set(led)) == len(led):
            break
    return led


def _are_small(arrays: Sequence[SourceArray]) -> bool:
    """Whether opening their files may take as long as reading them."""
    return sum(array.nbytes for array in arrays) < _SMALL_FILE * len({array.file for array in arrays})


def _locate_chunks(arrays: Sequence[SourceArray]) -> list[SourceArray]:
    return [array.with_chunks_located() for array in arrays]


def _suits_reads_in_place(array: SourceArray, sequence_bytes: float) -> bool:
    """Whether a row of a chunked array fits in memory, and a sequence of this size has enough in each chunk."""
    chunks_across = math.prod(-(-size // step) for size, step in zip(array.shape[1:], array.chunks[1:]))
    read_bytes = min(sequence_bytes / chunks_across, math.prod(array.chunks) * array.dtype.itemsize)
    return read_bytes >= _LEAST_READ and array.nbytes // array.shape[0] <= _MOST_ROW


def _windows_are_long(sequences: Sequences, field: Location) -> bool:
    """Whether a window of a sequence may span too many bytes to read at once.

    Unless only the first dimension is cut, a window spans nearly all of its sequence.
    """
    if sequences.strides is None and not any(field.ragged):
        return False
    reach = ((sequences.shapes - 1) * sequences.stride_table()).sum(axis=1).max()
    return bool(reach * sequences.arrays[0].dtype.itemsize > MOST_SPAN)
