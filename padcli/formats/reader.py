"""Read sequences from files for the kernel: find the bytes of each box, and have them fetched."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from padcli.base.arrays import (
    Array,
    DType,
    Ints,
    Sizes,
    dot,
    histogram,
    pick,
    sequence_strides,
)
from padcli.base.storage import is_slow
from padcli.columns.copy import BoxData, Caution, Strided
from padcli.formats.fetcher import Fetcher, Holders, file_read_for, most_maps
from padcli.formats.sequences import Sequences

_CROWD = 64  # sequences a file, from which mapping it pays


class FieldReader:
    """Finds boxes of one field's sequences, through a fetcher that all fields share."""

    def __init__(
        self,
        sequences: Sequences,
        fixed: Mapping[int, int],
        fetcher: Fetcher,
        numbers: Ints | None = None,
        slow: bool | None = None,
    ) -> None:
        """`fixed` has the size of each fixed dimension. `numbers` and `slow` are for a part of another reader."""
        self.sequences, self.fixed, self.fetcher, self.numbers = sequences, fixed, fetcher, numbers
        arrays = sequences.arrays
        kind_of = [(array.dtype, bool(array.data_file)) for array in arrays]
        kinds = {kind: number for number, kind in enumerate(dict.fromkeys(kind_of))}
        self.dtypes = [dtype for dtype, _ in kinds]
        if len(kinds) > 1:
            self.kind_of = np.array([kinds[kind] for kind in kind_of])
        keys = [array.data_file or array for array in arrays]  # arrays that lie in one file are read together
        holders = dict(zip(keys, arrays))
        self.holder_of = np.fromiter(map(dict(zip(holders, count())).__getitem__, keys), np.int64, len(keys))
        distinct = list(holders.values())
        all_in_place = all(in_place for _, in_place in kinds)
        are_crowded = all_in_place and len(holders) <= min(most_maps(), len(sequences.offset) // _CROWD)
        if slow is None:
            slow = is_slow(distinct, file_read_for) or (
                not all_in_place and any(array.has_slow_chunks for array in distinct)
            )
        self.holders = Holders(distinct, are_crowded, slow)
        self.caution = Caution.IS_SLOW if slow and not are_crowded else Caution.NONE
        if any(array.is_risky for array in distinct):
            self.caution |= Caution.MAY_CRASH

    def only(self, numbers: Ints) -> "FieldReader":
        """A reader of just these sequences, which is small enough to send to a worker."""
        numbers, _ = histogram(numbers)
        chosen = self.sequences.take(numbers if self.numbers is None else self.numbers.searchsorted(numbers))
        used, array = np.unique(chosen.array, return_inverse=True)
        chosen = chosen._replace(arrays=[chosen.arrays[at] for at in used.tolist()], array=array)
        return FieldReader(chosen, self.fixed, self.fetcher, numbers, self.holders.are_slow)

    def read(self, numbers: Ints, start: Sizes, extent: Sizes) -> Iterator[BoxData]:
        if self.numbers is not None:
            numbers = self.numbers.searchsorted(numbers)
        if len(self.dtypes) == 1:
            yield from self._read(numbers, start, extent, self.dtypes[0])
            return
        kinds = self.kind_of[self.sequences.array[numbers]]
        for kind in np.unique(kinds).tolist():
            which = (kinds == kind).nonzero()[0]
            for boxes in self._read(numbers[which], pick(start, which), pick(extent, which), self.dtypes[kind]):
                yield boxes._replace(which=which[boxes.which])

    def _read(self, numbers: Ints, start: Sizes, extent: Sizes, dtype: DType) -> Iterator[BoxData]:
        holder, first, stop, strides = self.locate(numbers, start, extent, dtype)
        for which, buffer, offsets in self.fetcher.spans(self.holders, holder, first, stop):
            yield BoxData(which, Strided(buffer, offsets, pick(strides, which)), dtype)

    def locate(self, numbers: Ints, start: Sizes, extent: Sizes, dtype: DType) -> tuple[Ints, Ints, Ints, Sizes]:
        """Each box's holder, the bytes at which it starts and stops there, and its strides."""
        sequences, strides = self.sequences, self._strides(numbers)
        first = sequences.offset[numbers]
        first += dot(start, strides) * dtype.itemsize
        stop = first + (dot([size - 1 for size in extent], strides) + 1) * dtype.itemsize
        lone = len(self.holders.arrays) == 1
        holder = np.zeros(len(first), np.int64) if lone else self.holder_of[sequences.array[numbers]]
        return holder, first, stop, strides

    def _strides(self, numbers: Ints) -> Sizes:
        shapes, strides = self.sequences.shapes, self.sequences.strides
        if strides is None:
            return sequence_strides(shapes, self.fixed, numbers)
        columns: Array = strides[numbers].T
        return [int(column[0]) if (column == column[0]).all() else column for column in columns]
