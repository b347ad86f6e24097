"""A dataset: fields of equally many sequences, with all that is needed to read them."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

import numpy as np

from padcli.base.arrays import Ints, flat_sizes
from padcli.base.storage import is_slow
from padcli.base.words import differing_parts
from padcli.columns.shapes import ShapeTable
from padcli.formats.base import SourceArray
from padcli.formats.reader import MOST_SPAN, Fetcher, FieldReader, slab_bytes
from padcli.formats.sequences import Sequences
from padcli.policy.settings import Location
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences

_LEAST_READ = 2**12  # bytes; where each read would give less, a copy of the array is far quicker
_MOST_ROW = 2**25
_SMALL_FILE = 2**20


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
