"""Fields of equally many sequences, with all that is needed to read them."""

import os
from collections.abc import Callable, Mapping

import numpy as np

from padcli.arrays import Ints
from padcli.dataset.cache import ArrayCache
from padcli.dataset.fetch import MOST_SPAN, Fetcher, slab_bytes
from padcli.dataset.fields import FieldSequences
from padcli.dataset.reader import FieldReader
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Sequences
from padcli.plan.lengths import ShapeTable
from padcli.policy.settings import Field
from padcli.words import differing_parts


class Dataset:
    """The joined fields. It owns their readers and its scratch space, and knows nothing of any output."""

    def __init__(
        self,
        settings: Mapping[str, Field],
        fields: dict[str, FieldSequences],
        missing: Ints,
        ids: list[str] | None,
        cache: ArrayCache,
    ) -> None:
        self.settings, self.fields, self.ids, self.cache = settings, fields, ids, cache
        self.missing = missing  # the sequences that some field lacks
        self.readers: dict[str, FieldReader] = {}

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())).sequences.offset)

    def where(self, number: int, field: str) -> str:
        """A sequence's name in a message."""
        return self.fields[field].where(number)

    def shape_table(self) -> ShapeTable:
        shapes = {name: field.sequences.shapes for name, field in self.fields.items()}
        return ShapeTable(len(self), shapes, self.missing, self.where)

    def make_readers(self, fixed: Mapping[str, Mapping[int, int]]) -> None:
        """`fixed` has the size of each field's fixed dimensions. They can read once `prepare_readers` has run."""
        fetcher = Fetcher()
        self.readers = {name: FieldReader(field.sequences, fixed[name], fetcher) for name, field in self.fields.items()}

    def prepare_readers(self, settings: Mapping[str, Field], reordered: bool) -> None:
        """Decode to scratch files whatever would be decoded twice, or fill memory, if it were read as needed."""
        for name, reader in self.readers.items():
            sequences = reader.sequences
            coded = [array for array in sequences.arrays if not array.data_file and array.nbytes]
            if coded and not reordered and not _windows_are_long(sequences, settings[name]):
                coded = [array for array in coded if slab_bytes(array) > MOST_SPAN]
            if coded:
                copies = dict(zip(coded, self.cache.in_place(coded)))
                arrays = [copies.get(array, array) for array in sequences.arrays]
                shifts = np.array([copy.offset - array.offset for copy, array in zip(arrays, sequences.arrays)])
                sequences = sequences._replace(arrays=arrays, offset=sequences.offset + shifts[sequences.array])
            reader.point_at(sequences)


def distinct_ids(ids: list[str], origins: Callable[[], list[SourceArray]]) -> list[str]:
    """Where two sequences have one id, every id is led by the place of its array: the least of it that will do."""
    if len(set(ids)) == len(ids):
        return ids
    arrays = origins()
    files = [array.outer_file if array.root else os.path.dirname(array.file) for array in arrays]
    for places in (files, [array.where for array in arrays]):
        led = ["/".join([*place, name]) for place, name in zip(differing_parts([p.split("/") for p in places]), ids)]
        if len(set(led)) == len(led):
            break
    return led


def _windows_are_long(sequences: Sequences, field: Field) -> bool:
    """Unless only the first dimension is cut, a window of a sequence spans nearly all of it."""
    if sequences.strides is None and not any(field.ragged):
        return False
    reach = ((sequences.shapes - 1) * sequences.stride_table()).sum(axis=1).max()
    return bool(reach * sequences.arrays[0].dtype.itemsize > MOST_SPAN)
