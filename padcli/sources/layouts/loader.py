"""Read what the layouts need, on the workers, and only once: inference asks for the same as the scan."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from padcli.arrays import Array
from padcli.errors import DataError, PolicyError, nearest, reading
from padcli.sources.containers.opening import read_whole
from padcli.sources.layouts.dividers import Division, read_divisions
from padcli.sources.layouts.objects import Columns, Unusable, unpack_elements, unpack_wholes
from padcli.sources.layouts.plain import rows
from padcli.sources.scratch import Scratch
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored
from padcli.workers import Workers
from padcli.workers.local import naming_crashes

T = TypeVar("T")
_VLEN_ROWS_A_TASK = 2**17
_ARRAYS_A_TASK = 256
_BYTES_A_TASK = 2**24


class Loader:
    def __init__(self, workers: Workers, scratch: Scratch) -> None:
        self.workers, self.scratch = workers, scratch
        self._divisions: dict[tuple[str, int], Division | str] = {}
        self._elements: dict[int, Columns] = {}
        self._wholes: dict[tuple[int, ...], Columns] = {}

    def run(self, tasks: Sequence[Callable[[], T]], arrays: Sequence[Stored]) -> list[T]:
        """Each task reads the array beside it, and perhaps more."""
        light = all(array.form.storage == "raw" and array.form.content == "numbers" for array in arrays)
        with naming_crashes([array.where for array in arrays]):
            return list(self.workers.run(tasks, light))

    def forget(self) -> None:
        for cache in (self._divisions, self._elements, self._wholes):
            cache.clear()

    def divisions(self, wanted: Sequence[tuple[str, Stored]]) -> list[Division | str]:
        new = {(kind, id(array)): (kind, array) for kind, array in wanted}
        pending = [job for key, job in new.items() if key not in self._divisions]
        batches = [pending[part] for part in _batches([array for _, array in pending])]
        riskiest = [max((array for _, array in batch), key=lambda a: a.form.storage != "raw") for batch in batches]
        for batch, found in zip(batches, self.run([partial(read_divisions, b) for b in batches], riskiest)):
            self._divisions |= {(kind, id(array)): one for (kind, array), one in zip(batch, found)}
        return [self._divisions[kind, id(array)] for kind, array in wanted]

    def elements(self, arrays: Sequence[Stored]) -> list[Columns]:
        """The sequences in vlen and object arrays."""
        pending = [array for array in arrays if id(array) not in self._elements]
        for array in pending:
            with reading(array.where):
                np.empty((*array.shape[:1], 2), np.int64)  # fails at once if it claims more rows than memory can index
        self._locate([array for array in pending if array.form.content == "vlen"])
        pending = [array for array in pending if id(array) not in self._elements]
        tasks = [partial(unpack_elements, array, self.scratch.new_file()) for array in pending]
        self._elements |= dict(zip(map(id, pending), self.run(tasks, pending)))
        return [self._elements[id(array)] for array in arrays]

    def _locate(self, arrays: list[Stored]) -> None:
        """Most vlen rows can be read where they lie."""
        for array in arrays:
            if len(array.shape) != 1:
                raise DataError(
                    f"{array.where} is a vlen array of shape {array.shape}, so its sequences have no one "
                    "order. Save it with one dimension, or leave it out with exclude."
                )
        firsts = [range(0, array.shape[0], _VLEN_ROWS_A_TASK) for array in arrays]
        jobs = [(array, first) for array, some in zip(arrays, firsts) for first in some]
        found = iter(self.run([partial(_locate_rows, *job) for job in jobs], [array for array, _ in jobs]))
        for array, some in zip(arrays, firsts):
            in_place = replace(array, form=array.form._replace(storage="raw", content="numbers"), detail=None)
            ranges = [columns for columns in islice(found, len(some)) if columns]
            if ranges and len(ranges) == len(some):
                offsets, lengths = (np.concatenate(column, dtype=np.int64) for column in zip(*ranges))
                self._elements[id(array)] = {None: Sequences.within(in_place, offsets, lengths[:, None])}

    def wholes(self, arrays: list[Stored]) -> list[tuple[Stored, Columns]]:
        """Object arrays that are a sequence each, in batches, with the first array of each batch."""
        batches = {tuple(map(id, arrays[part])): arrays[part] for part in _batches(arrays)}
        pending = {key: batch for key, batch in batches.items() if key not in self._wholes}
        tasks = [partial(unpack_wholes, batch, self.scratch.new_file()) for batch in pending.values()]
        self._wholes |= dict(zip(pending, self.run(tasks, [batch[0] for batch in pending.values()])))
        return [(batch[0], self._wholes[key]) for key, batch in batches.items()]

    def texts(self, arrays: list[Stored]) -> list[list[str]]:
        return self.run([partial(_texts, array) for array in arrays], arrays)


def column(columns: Columns, key: str | None, array: Stored) -> Sequences:
    """The sequences under one key."""
    found = columns.get(key)
    keys = [name for name in columns if name is not None]
    if isinstance(found, Unusable):
        raise DataError(f"{found.problem}. Mend it, or leave it out of the fields.")
    if found is not None:
        return found
    if not columns:
        return rows(replace(array, shape=(0, 0)))
    if key is None:
        raise PolicyError(f"The elements of {array.where} are dicts. Set key to one of: {', '.join(keys)}.")
    hint = nearest(key, keys) if keys else "They are not dicts, so leave key out."
    raise PolicyError(f"The elements of {array.where} have no key '{key}'. {hint}")


def as_texts(values: Iterable[object]) -> list[str]:
    return [value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value) for value in values]


def _texts(array: Stored) -> list[str]:
    return as_texts(read_whole(array).reshape(-1).tolist())


def _locate_rows(array: Stored, first: int) -> list[Array] | None:
    from padcli.sources.containers.hdf5_vlen import locate_rows

    with reading(array.where):
        found = locate_rows(array, first, min(first + _VLEN_ROWS_A_TASK, array.shape[0]))
    return found and [column.astype(np.min_scalar_type(column.max())) for column in found]  # less to send back


def _batches(arrays: Sequence[Stored]) -> list[slice]:
    batches, first, size = [], 0, 0
    for at, array in enumerate(arrays, 1):
        size += array.nbytes
        if at - first >= _ARRAYS_A_TASK or size >= _BYTES_A_TASK or at == len(arrays):
            batches.append(slice(first, at))
            first, size = at, 0
    return batches
