"""The values of a table that came from files: read where they lie, or else copied once to scratch files."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from padcli.base.arrays import Array, DType, Ints, as_bytes, boundaries
from padcli.base.storage import is_slow
from padcli.columns.table import Access, Values
from padcli.formats.abilities import PlainChunks
from padcli.formats.base import SourceArray, in_scratch
from padcli.formats.fetcher import MOST_SPAN, Fetcher, slab_bytes
from padcli.formats.reader import FieldReader
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Sequences
from padcli.sources.divide.cache import ArrayCache

T = TypeVar("T")
R = TypeVar("R")
_LEAST_READ = 2**12  # bytes; where each read would give less, a copy of the array is far quicker
_MOST_ROW = 2**25
_SMALL_FILE = 2**20


class StoredValues:
    """A column's values in the sources. It remembers the copies that it has made."""

    def __init__(
        self, sequences: Sequences, cache: ArrayCache, fetcher: Fetcher, gather: Callable[[], None] | None = None
    ) -> None:
        """`gather` brings elements that lie apart to where `sequences` says."""
        self._sequences, self._cache, self._fetcher, self._gather = sequences.flattened(), cache, fetcher, gather
        self._suits_any_order = False

    def open(self, access: Access) -> FieldReader:
        if self._gather:
            self._gather()
            self._gather = None
        if not self._suits_any_order:
            self._sequences = _readable(self._sequences, access, self._cache)
            self._suits_any_order = access.reordered
        reader = FieldReader(self._sequences, access.fixed, self._fetcher)
        self._fetcher.watch(reader.holders.arrays)
        return reader


class ScratchStore(NamedTuple):
    """A table's `Store`: it works on the workers, and keeps values in scratch files."""

    cache: ArrayCache
    fetcher: Fetcher

    def map(self, function: Callable[[Sequence[T]], Iterable[R]], jobs: Sequence[T], job_bytes: int) -> list[R]:
        return list(self.cache.workers.map(function, jobs, lambda job: job_bytes))

    def keep(
        self, make: Callable[[T], Mapping[str, Array]], jobs: Sequence[T], job_bytes: int, shapes: Mapping[str, Ints]
    ) -> dict[str, Values]:
        written = self.map(partial(_write, make, self.cache.scratch), jobs, job_bytes)
        located = {name: _in_files([job[name] for job in written], shapes[name]) for name in shapes}
        return {name: StoredValues(sequences, self.cache, self.fetcher) for name, sequences in located.items()}


class _Written(NamedTuple):
    """Where some sequences lie end to end."""

    file: str
    offset: int
    nbytes: int
    dtype: DType


def _write(make: Callable[[T], Mapping[str, Array]], scratch: Scratch, jobs: Sequence[T]) -> list[dict[str, _Written]]:
    with ScratchFile(scratch) as file:

        def append(values: Array) -> _Written:
            return _Written(file.name, file.append(as_bytes(values).data, aligned=True), values.nbytes, values.dtype)

        return [{name: append(values) for name, values in make(job).items()} for job in jobs]


def _in_files(stretches: list[_Written], shapes: Ints) -> Sequences:
    """Where the sequences of these shapes lie, given that they fill the stretches in order."""
    files, offsets, sizes, (dtype, *_) = zip(*stretches)
    number_of = {file: number for number, file in enumerate(dict.fromkeys(files))}
    offset, firsts = boundaries(shapes.prod(axis=1) * dtype.itemsize)[:-1], boundaries(np.array(sizes))[:-1]
    stretch = firsts.searchsorted(offset, "right") - 1
    offset += (np.array(offsets) - firsts)[stretch]
    array = np.array([number_of[file] for file in files])[stretch]
    return Sequences([in_scratch(file, dtype) for file in number_of], array, offset, shapes)


def _readable(sequences: Sequences, access: Access, cache: ArrayCache) -> Sequences:
    """The same sequences, in copies of the arrays that would be decoded twice, or fill memory, if read as needed."""
    coded = [array for array in sequences.arrays if not array.data_file and array.nbytes]
    # Where threads cannot wait side by side it takes many processes, and only copying has that many.
    would_wait = is_slow([array for array in coded if array.needs_a_process], attrgetter("file"))
    if coded and not _windows_are_long(sequences, access.fixed):
        if not access.reordered and not (would_wait and _are_small(coded)):
            coded = [array for array in coded if slab_bytes(array) > MOST_SPAN]
        located = _chunks_located(coded, sequences, cache)
        sequences = sequences._replace(arrays=[located.get(array, array) for array in sequences.arrays])
        coded = [array for array in coded if array not in located]
    if not coded:
        return sequences
    copies = dict(zip(coded, cache.in_place(coded)))
    arrays = [copies.get(array, array) for array in sequences.arrays]
    shifts = np.array([copy.offset - array.offset for copy, array in zip(arrays, sequences.arrays)])
    return sequences._replace(arrays=arrays, offset=sequences.offset + shifts[sequences.array])


def _chunks_located(
    arrays: list[SourceArray], sequences: Sequences, cache: ArrayCache
) -> dict[SourceArray, SourceArray]:
    """Those of a field's arrays whose chunks can be read where they lie, each with the array that does so."""
    mean_bytes = sum(array.nbytes for array in sequences.arrays) / len(sequences.offset)
    plain = [array for array in arrays if isinstance(array, PlainChunks) and array.has_plain_chunks]
    plain = [array for array in plain if _suits_reads_in_place(array, mean_bytes)]
    located = cache.map(_locate_chunks, plain, lambda array: array, lambda array: 0)
    return {array: own for array, own in zip(plain, located) if own.reads_any_rows}


def _are_small(arrays: Sequence[SourceArray]) -> bool:
    """Whether opening their files may take as long as reading them."""
    return sum(array.nbytes for array in arrays) < _SMALL_FILE * len({array.file for array in arrays})


def _locate_chunks(arrays: Sequence[SourceArray]) -> list[SourceArray]:
    return [array.with_chunks_located() if isinstance(array, PlainChunks) else array for array in arrays]


def _suits_reads_in_place(array: SourceArray, sequence_bytes: float) -> bool:
    """Whether a row of a chunked array fits in memory, and a sequence of this size has enough in each chunk."""
    chunks_across = math.prod(-(-size // step) for size, step in zip(array.shape[1:], array.chunks[1:]))
    read_bytes = min(sequence_bytes / chunks_across, math.prod(array.chunks) * array.dtype.itemsize)
    return read_bytes >= _LEAST_READ and array.nbytes // array.shape[0] <= _MOST_ROW


def _windows_are_long(sequences: Sequences, fixed: Mapping[int, int]) -> bool:
    """Whether a window of a sequence may span too many bytes to read at once.

    Unless only the first dimension is cut, a window spans nearly all of its sequence.
    """
    if sequences.strides is None and all(dim in fixed for dim in range(1, sequences.shapes.shape[1])):
        return False
    reach = ((sequences.shapes - 1) * sequences.stride_table()).sum(axis=1).max()
    return bool(reach * sequences.arrays[0].dtype.itemsize > MOST_SPAN)
