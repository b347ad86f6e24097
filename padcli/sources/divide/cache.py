"""Read from the arrays on the workers, each thing once, and copy to scratch files what cannot be read in place."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, chain
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from padcli.base import words
from padcli.base.arrays import Array, RowSet, as_bytes
from padcli.base.disk import free_bytes, open_in_place, reserve, writable_map, write_at
from padcli.base.storage import is_slow
from padcli.base.words import escaped, shown, some
from padcli.columns.ids import as_ids, rounded_id
from padcli.errors import DataError, PolicyError, naming_errors, nearest
from padcli.formats.abilities import Checksummed, TableColumn, for_ids
from padcli.formats.base import BLOCK_BYTES, Box, OpenFiles, SourceArray, Span, box_shape, whole_box
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import DecodedArray, Elements, Sequences, Unusable, repeated
from padcli.policy.render import inline
from padcli.sources.divide.dividers import Divider, Division, inexact_id, read_divisions
from padcli.workers import TASK_BYTES, Workers, in_batches

T = TypeVar("T")
R = TypeVar("R")
_MOST_TOGETHER = 512  # arrays in one scratch file


class ArrayCache:
    """What has been read from the arrays, with the workers that read it and the scratch space that holds it."""

    def __init__(self, workers: Workers, scratch: Scratch) -> None:
        self.workers, self.scratch = workers, scratch
        self._decoded: dict[SourceArray, DecodedArray] = {}
        self._divisions: dict[Divider, Division | str] = {}
        self._wholes: dict[tuple[SourceArray, ...], list[tuple[SourceArray, Elements]]] = {}
        self._copies: dict[SourceArray, SourceArray] = {}

    def map(
        self,
        function: Callable[[Sequence[T]], Iterable[R]],
        items: Sequence[T],
        array_of: Callable[[T], SourceArray],
        size_of: Callable[[T], int] | None = None,
    ) -> list[R]:
        """`Workers.map` for items that each read an array, by default all of it."""
        is_safe = not any(array_of(item).is_risky for item in items)
        name_of = None if is_safe else lambda item: array_of(item).where
        needs_a_process = not is_safe and any(array_of(item).needs_a_process for item in items)
        size_of = size_of or (lambda item: array_of(item).nbytes)
        return list(
            self.workers.map(function, items, size_of, name_of, lambda item: array_of(item).file, needs_a_process)
        )

    def forget(self) -> None:
        """Free the memory of all that only a scan needs."""
        for cache in (self._decoded, self._divisions, self._wholes):
            cache.clear()

    def decode(self, arrays: Iterable[SourceArray]) -> None:
        """Decode those that need it, all at once so that the workers share them."""
        self._decode([array for array in arrays if array.needs_decoding])

    def _decode(self, arrays: Sequence[SourceArray]) -> None:
        by_file: dict[str, list[SourceArray]] = {}  # so that each file is opened seldom
        for array in dict.fromkeys(arrays):
            if array not in self._decoded:
                by_file.setdefault(array.file, []).append(array)
        results: dict[SourceArray, list[object]] = {array: [] for own in by_file.values() for array in own}
        for array in results:
            if not array.needs_decoding:
                with naming_errors(array.where):
                    np.empty((*array.shape[:1], 2), np.int64)  # fails at once if it claims more rows than memory holds
        spans = [(array, span) for array in results for span in array.spans()]
        known = [array.decoded_in_listing(span, self.scratch) for array, span in spans]
        jobs = [job for job, result in zip(spans, known) if result is None]
        decoded = iter(self.map(partial(_decode_spans, self.scratch), jobs, itemgetter(0), lambda job: job[1].size))
        for (array, _), result in zip(spans, known):
            results[array].append(next(decoded) if result is None else result)
        for array, own in results.items():
            self._decoded[array] = array.decoded(own, self.scratch) or DecodedArray(array, own)

    def elements(self, arrays: Sequence[SourceArray]) -> list[Elements]:
        """The sequences in each vlen array, object array or list column."""
        self._decode(arrays)
        return [self._decoded[array].elements for array in arrays]

    def nulls(self, array: SourceArray) -> RowSet:
        """The rows of an array that hold a null which is no NaN. It must have been decoded if it needs that."""
        return self._decoded.get(array, array).nulls

    def has_nulls(self, array: SourceArray) -> bool:
        """Whether `nulls` has any, which a small table knows without making the set."""
        return bool(self._decoded[array].nulls) if array in self._decoded else array.has_nulls

    def refuse_nulls(self, arrays: Iterable[SourceArray]) -> None:
        """Raise if any of these decoded arrays holds a null that is no NaN."""
        for array in arrays:
            if rows := self.nulls(array):
                more = f" and in {len(rows) - 1:,} more" if len(rows) > 1 else ""
                name = inline([escaped(array.inner or array.path)])
                way = "use missing: drop to leave such sequences out"
                # As in a tokenizer's word_ids, where a drop would leave little.
                if array.content == "vlen" and 2 * len(rows) > array.shape[0]:
                    way = f"take it out of the policy's fields, or with no such fields set exclude: {name}"
                is_coded = isinstance(array, TableColumn) and array.is_coded
                is_number = array.content == "numbers" and not is_coded and not (array.is_table and array.time_unit)
                first = "Give its field dtype: float32 to read it as NaN, or fill it in" if is_number else "Fill it in"
                if array.content == "vlen" and array.dtype.kind != "f" and not array.time_unit and not is_coded:
                    first = "With dtype: float32 a null number is NaN, though a null list is not. Or fill it in"
                raise DataError(
                    f"{array.where} has a null in {array.row_name(rows.first)}{more}, and only a null among floats has "
                    f"a value. {first}, or {way}."
                )

    def plain(self, arrays: Sequence[SourceArray]) -> list[SourceArray | str]:
        """The arrays in plain form: a list column becomes (rows, size, ...), and other arrays stay as they are.

        In place of a column whose rows differ in size stands a sentence that says so.
        """
        self.decode(arrays)
        return [self._decoded[array].plain if array.needs_decoding else array for array in arrays]

    def as_plain(self, arrays: Sequence[SourceArray]) -> list[SourceArray | None]:
        """As `plain`, with None for a column whose rows differ in size."""
        return [None if isinstance(array, str) else array for array in self.plain(arrays)]

    def require_plain(self, arrays: Sequence[SourceArray], purpose: str) -> list[SourceArray]:
        """As `plain`, with an error for a column whose rows differ in size."""
        plain = []
        for array in self.plain(arrays):
            if isinstance(array, str):
                raise DataError(
                    f"{array}, so it is not the plain array that {purpose} needs. Where each row is a sequence, "
                    "use no divider and no placeholder."
                )
            plain.append(array)
        return plain

    def divisions(self, dividers: Sequence[Divider]) -> list[Division | str]:
        """The division that each divider gives, or else a phrase that says what is wrong with it."""
        arrays = [for_ids(one.array) if one.kind == "group_by" else one.array for one in dividers]
        dividers = list(map(self._plain_divider, dividers, self.plain(arrays)))
        pending = [divider for divider in dict.fromkeys(dividers) if divider not in self._divisions]
        self._divisions.update(zip(pending, self.map(read_divisions, pending, attrgetter("array"))))
        return [self._divisions[divider] for divider in dividers]

    def _plain_divider(self, divider: Divider, plain: SourceArray | str) -> Divider:
        if isinstance(plain, str):
            if divider.kind != "padded_mask":  # whose rows may differ in width
                self._divisions[divider] = plain
            elif nulls := self.nulls(divider.array):
                self._divisions[divider] = f"{divider.array.row_name(nulls.first)} is null"
        # A variable's null keeps its fill value, which may be the value that divides it. A column's reads as 0.
        elif plain.nulls and (plain.is_table or divider.kind not in ("padded_value", "end_value")):
            self._divisions[divider] = f"{plain.row_name(plain.nulls.first)} is null"
        else:
            return divider._replace(array=plain)
        return divider

    def wholes(self, arrays: Sequence[SourceArray]) -> list[tuple[SourceArray, Elements]]:
        """Unpack object arrays that are one sequence each. They come in batches, each with its first array."""
        from padcli.formats.objects import unpack_wholes

        if (key := tuple(arrays)) not in self._wholes:
            batches = self.map(partial(unpack_wholes, self.scratch), arrays, lambda array: array)
            firsts = accumulate((count for count, _ in batches), initial=0)
            self._wholes[key] = [(arrays[first], elements) for (_, elements), first in zip(batches, firsts)]
        return self._wholes[key]

    def ids(self, arrays: Sequence[SourceArray]) -> list[Array]:
        """The values of each array, as a column of ids."""
        return self.map(_ids, self.require_plain(list(map(for_ids, arrays)), "ids"), lambda array: array)

    def in_place(self, arrays: Sequence[SourceArray]) -> list[SourceArray]:
        """The same arrays, those that must be decoded replaced by copies in scratch files."""
        pending = [a for a in dict.fromkeys(arrays) if a.nbytes and not a.data_file and a not in self._copies]
        copies, jobs = planned_copies(pending, self.scratch, self.workers.local)
        if self.workers.local and is_slow(pending, attrgetter("file")):  # so that many can wait side by side
            jobs = [[copy] for job in jobs for copy in job]
        self.map(copy_blocks, jobs, lambda job: job[0].array, lambda job: sum(copy.array.nbytes for copy in job))
        self._copies.update(zip(pending, copies))
        return [self._copies.get(array, array) for array in arrays]


def _decode_spans(scratch: Scratch, jobs: Sequence[tuple[SourceArray, Span]]) -> list[object]:
    with OpenFiles() as files, ScratchFile(scratch) as file:
        return [array.decode(span, files, file) for array, span in jobs]


def under_key(elements: Elements, key: str | None, array: SourceArray, dtype: str | None = None) -> Sequences:
    """The sequences that a field's `key` picks from an array's elements."""
    sequences = elements.get(key)
    keys = [name for name in elements if name is not None]
    if isinstance(sequences, Unusable) and sequences.as_integers and dtype == "int64":
        return sequences.as_integers
    if isinstance(sequences, Unusable):
        raise DataError(f"{sequences.problem}. Mend it, or leave it out of the fields.")
    if sequences is not None:
        return sequences
    if not elements:
        return Sequences.within(array, np.zeros(0, np.int64), repeated((0,), 0))
    if key is None:
        raise PolicyError(f"The elements of {array.where} are dicts. Set key to one of: {', '.join(keys)}.")
    hint = nearest(key, keys) if keys else "They are not dicts, so leave key out."
    raise PolicyError(f"The elements of {array.where} have no key '{key}'. {hint}")


def _ids(arrays: Sequence[SourceArray]) -> list[Array]:
    columns = []
    for array in arrays:
        stored = array.read().reshape(-1)
        if problem := inexact_id(stored):
            raise DataError(f"Cannot read ids from {array.where}: {problem}.")
        is_null = (stored != stored) | (stored == None) if stored.dtype.kind == "O" else stored != stored  # noqa: E711
        if array.nulls or is_null.any():
            row = array.nulls.first if array.nulls else int(is_null.argmax())
            raise DataError(f"{array.where} has a null in {array.row_name(row)}. Fill it in, or remove that row.")
        if array.content == "text" and (problem := rounded_id(map(str, stored.tolist()))):
            raise DataError(f"Cannot read ids from {array.where}: {problem}.")
        columns.append(as_ids(stored))
    return columns


class Copy(NamedTuple):
    """Some boxes of an array, and the array in a scratch file that they go to."""

    array: SourceArray
    copy: SourceArray | None  # None only checks it
    boxes: Sequence[Box] | None = None  # None for all


def planned_copies(
    arrays: Sequence[SourceArray], scratch: Scratch, shared: bool
) -> tuple[list[SourceArray], list[list[Copy]]]:
    """Each array's copy, and the jobs that make them. Several jobs write to one file only if it can be `shared`."""
    _require_room([array for array in arrays if not _uncopied(array)], scratch)
    destinations, jobs = [], []
    for batch in in_batches(arrays, _MOST_TOGETHER, lambda array: array.nbytes, TASK_BYTES):
        file, size, together, is_mapped = scratch.new_file(), 0, [], False
        for array in batch:
            if uncopied := _uncopied(array):
                destinations.append(uncopied)
                together.append(Copy(array, None))
                continue
            destinations.append(copy := array.in_file(file, size))
            size += array.nbytes
            is_mapped = is_mapped or any(_first_byte(copy, box) is None for box in array.boxes())
            if array.nbytes > TASK_BYTES and array.seekable and shared:
                jobs += [[Copy(array, copy, boxes)] for boxes in in_batches(array.boxes(), TASK_BYTES // BLOCK_BYTES)]
            else:
                together.append(Copy(array, copy))
        if is_mapped:
            reserve(file, size, may_write=True)
        if together:
            jobs.append(together)
    return destinations, jobs


def _uncopied(array: SourceArray) -> SourceArray | None:
    return array.uncopied() if isinstance(array, Checksummed) else None


def copy_blocks(jobs: Sequence[list[Copy]]) -> list[None]:
    """On a worker: do these jobs of `planned_copies`."""
    with OpenFiles() as files:
        for array, copy, boxes in chain.from_iterable(jobs):
            for box, block in array.blocks(files, boxes):
                if copy is not None:
                    _write_block(copy, box, block)
    return []


def _require_room(arrays: Sequence[SourceArray], scratch: Scratch) -> None:
    needed = sum(array.nbytes for array in arrays)
    if needed and scratch.folder is not None and needed > (free := free_bytes(scratch.folder)):
        raise DataError(
            f"A decoded copy of {some((array.where for array in arrays), 1)} needs {words.size(needed)} in "
            f"{shown(scratch.folder)}, whose disk has only {words.size(free)} of space free. Free some, or choose "
            "another disk: for the output of padcli pad, or with scratch= for padcli.batches."
        )


def _first_byte(copy: SourceArray, box: Box) -> int | None:
    """Where a box starts in the copy's file, or None if its rows lie apart there."""
    order: Literal["C", "F"] = "F" if copy.fortran else "C"
    if box == whole_box(copy.shape):
        return copy.offset
    first = int(np.ravel_multi_index([part.start for part in box], copy.shape, order=order))
    last = int(np.ravel_multi_index([part.stop - 1 for part in box], copy.shape, order=order))
    return copy.offset + first * copy.dtype.itemsize if last - first < math.prod(box_shape(box)) else None


def _write_block(copy: SourceArray, box: Box, block: Array) -> None:
    shape, offset = copy.shape, _first_byte(copy, box)
    if copy.fortran:
        shape, box, block = shape[::-1], box[::-1], block.T
    if offset is None:
        writable_map(copy.data_file, copy.dtype, shape, copy.offset)[box] = block
        return
    with open_in_place(copy.data_file) as file:
        write_at(file.fileno(), as_bytes(np.ascontiguousarray(block, copy.dtype)).data, offset)
