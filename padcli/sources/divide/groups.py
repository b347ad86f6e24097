"""`group_by`: the sequences of a long table, in which each element has the id of its group.

A shard whose groups lie apart is copied once to a scratch file, in the order of its ids. Groups that lie in several
shards are then merged from those, a range of ids at a time, so that each step reads and writes only a bounded stretch.
"""

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints, as_bytes, boundaries, run_bounds, stable_order
from padcli.base.disk import reserve, writable_map
from padcli.columns.copy import checked_cast
from padcli.columns.elements import common_dtype
from padcli.columns.ids import as_texts, by_value
from padcli.errors import AdvisedError, DataError
from padcli.formats.base import OpenFiles, SourceArray, in_scratch
from padcli.formats.scratch import ScratchFile
from padcli.formats.sequences import Sequences, concatenated
from padcli.policy.settings import Location
from padcli.sources.divide import layouts
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.dividers import Divider, Division, coded_ids, grouped_order
from padcli.sources.divide.layouts import Divided
from padcli.workers import TASK_BYTES

_MERGED_AT_ONCE = 2**19  # elements


class GroupsAcrossShardsError(AdvisedError):
    """An id occurs in several shards, and the policy does not say whether that is one sequence."""

    choices = True, False  # for `across_shards`, the likelier first


class _Regroup(NamedTuple):
    """The copy of one shard in the order of its ids. Its fields share the work of finding that."""

    divider: Divider
    moves: list[tuple[SourceArray, int, SourceArray]]  # values, their dimension that is divided, and their copy


class _Merge(NamedTuple):
    """The merging of some groups with neighbouring ids."""

    ids: Array
    start: int  # of their elements, in the destinations
    pieces: list[tuple[Array, Ints]]  # in each shard, their ids and their boundaries
    moves: list[tuple[list[SourceArray], SourceArray]]  # each field's regrouped shards, and where they go


class Groups:
    """The groups that some shards' ids make, which every field that is grouped by those ids shares.

    A *piece* is the part of a group that lies in one shard. Pieces are numbered shard by shard, by ascending id.
    """

    def __init__(self, shards: Sequence[Divided], across_shards: bool | None, cache: ArrayCache) -> None:
        self.dividers = [shard.divider for shard in shards]
        self.divisions = [shard.division for shard in shards]
        self.cache = cache
        self._regroups: dict[int, _Regroup] = {}
        self._merges: list[tuple[list[SourceArray], SourceArray]] = []
        self.piece_bounds = boundaries(np.array([division.sequences for division in self.divisions]))
        self._ids = _of_one_type([division.ids for division in self.divisions])
        is_numbered = self.dividers[0].array.group_count is not None  # each file numbers its own from 0
        self.repeats = across_shards is False or is_numbered  # whether several groups may have one id
        self.is_merged = False
        self._distinct = np.concatenate(self._ids)
        if len(shards) > 1 and not self.repeats:
            if self._distinct.dtype.kind in "UO":
                refuse_two_spellings([own.tolist() for own in self._ids], [one.array for one in self.dividers])
            self._unite(bool(across_shards))
        if len(shards) == 1 or self.repeats or not across_shards:
            self.first_pieces: Ints = np.arange(len(self._distinct))  # of each group
        self._order = self._by_value(across_shards)
        self.first_pieces = self.first_pieces[self._order]
        self.ids = as_texts(self._distinct[self._order].tolist())

    def _unite(self, across_shards: bool) -> None:
        """Make one group of the pieces that have one id, in the order of the ids. Unasked, such pieces are an error."""
        ids = self._distinct if across_shards else self._distinct.copy()
        ids.sort()
        is_repeat = ids[1:] == ids[:-1]
        self.is_merged = bool(is_repeat.any())
        if not across_shards:
            if self.is_merged:
                raise self._repeated(ids[is_repeat.argmax()])
            return
        self._distinct = ids[np.append(True, ~is_repeat)[: len(ids)]]
        self.first_pieces, lengths = np.zeros((2, len(self._distinct)), np.int64)
        for at, division in reversed(list(enumerate(self.divisions))):
            ranks = self._distinct.searchsorted(self._ids[at])
            self.first_pieces[ranks] = np.arange(*self.piece_bounds[at : at + 2])
            lengths[ranks] += np.diff(division.bounds)
        self._bounds = boundaries(lengths)

    def _repeated(self, name: Any) -> GroupsAcrossShardsError:
        first, second, *_ = (divider.array for divider, ids in zip(self.dividers, self._ids) if name in ids)
        error = GroupsAcrossShardsError(
            f"The id {as_texts(np.ravel(name).tolist())[0]} is in both {first.where} and {second.where}",
            "Set across_shards: true if that is one sequence, whose elements lie in several shards, or "
            "across_shards: false if each shard has ids of its own.",
        )
        if all(map(_counts_from_start, self.divisions)):
            error.choices = False, True
        return error

    def _by_value(self, across_shards: bool | None) -> Ints:
        """The order of the groups. Numbers that are kept as text, such as 007, still ascend by their value."""
        if self._distinct.dtype.kind in "UO" and all(divider.array.sorts_by_value for divider in self.dividers):
            try:
                values = self._distinct.astype(float)
            except ValueError:
                return np.arange(len(self._distinct))
            shards = self.piece_bounds.searchsorted(self.first_pieces, "right")
            return np.lexsort([values] if across_shards else [values, shards])
        return np.arange(len(self._distinct))

    @property
    def is_in_stored_order(self) -> bool:
        """True if the nth group is the nth to appear, so that other arrays can be joined to them by position."""
        is_moved = self.is_merged or (self.first_pieces[1:] < self.first_pieces[:-1]).any()
        return not is_moved and all(division.ascending for division in self.divisions)

    def numbers_of(self, pieces: Ints) -> Ints:
        """The number of each of these pieces' groups."""
        if self.is_merged:
            ranks = self._distinct.searchsorted(np.concatenate(self._ids)[pieces])
            return self._order.argsort()[ranks]
        return self.first_pieces.argsort()[pieces]

    def sequences(self, name: str, field: Location, shards: Sequence[Divided]) -> Sequences:
        """A field's sequence for each group. They can be read once `gather` has run."""
        dims = [layouts.flat_dimension(shard, list(field.ragged)) for shard in shards]
        for shard, dim in zip(shards, dims):
            layouts.closed_bounds(shard, dim)  # which checks that the ids fit
        if self.is_merged:
            return self._merged(name, field, shards, dims[0]).take(self._order)
        parts = []
        for at, (shard, dim) in enumerate(zip(shards, dims)):
            if shard.division.scattered:
                parts.append(layouts.along_first(shard._replace(values=self._regrouped(at, shard.values, dim)), dim))
            else:
                parts.append(layouts.flat(shard, dim))
        return concatenated(parts, lambda at: shards[at].values.where).take(self.first_pieces)

    def _merged(self, name: str, field: Location, shards: Sequence[Divided], dim: int) -> Sequences:
        arrays = [shard.values for shard in shards]
        _require_one_row_shape(name, arrays, dim)
        shape = (int(self._bounds[-1]), *arrays[0].shape[:dim], *arrays[0].shape[dim + 1 :])
        has_own_dtype = any(array.has_own_dtype for array in arrays)
        destination = self._new_array(shared_dtype(name, field, arrays), shape, has_own_dtype)
        for at, (values, _, division) in enumerate(shards):
            if division.scattered or dim or not values.data_file or values.dtype != destination.dtype:
                arrays[at] = self._regrouped(at, values, dim, destination.dtype)
        self._merges.append((arrays, destination))
        division = Division(len(self._distinct), self._bounds)
        return layouts.along_first(Divided(destination, self.dividers[0], division), dim)

    def _regrouped(self, shard: int, values: SourceArray, dim: int, dtype: DType | None = None) -> SourceArray:
        """The copy that a shard's values will have in the order of its ids, with their dimension `dim` first."""
        shape = (values.shape[dim], *values.shape[:dim], *values.shape[dim + 1 :])
        copy = self._new_array(dtype or values.dtype, shape, values.has_own_dtype)
        self._regroups.setdefault(shard, _Regroup(self.dividers[shard], [])).moves.append((values, dim, copy))
        return copy

    def _new_array(self, dtype: DType, shape: tuple[int, ...], has_own_dtype: bool) -> SourceArray:
        array = in_scratch(self.cache.scratch.new_file(), dtype, shape, has_own_dtype)
        if self.cache.scratch.folder is not None:
            reserve(array.file, array.nbytes, may_write=True)
        return array

    def gather(self) -> None:
        """Move the elements of every field to where its sequences say that they are."""
        regroups, self._regroups = list(self._regroups.values()), {}
        moves, self._merges = self._merges, []
        if self.cache.scratch.folder is None:
            return
        self.cache.map(_regroup, regroups, lambda job: job.moves[0][0], lambda job: 8 * job.divider.array.nbytes)
        if not moves:
            return
        firsts = run_bounds(self._bounds[:-1] // _MERGED_AT_ONCE)
        if any((ids[1:] < ids[:-1]).any() for ids in self._ids):  # numbers that became text
            firsts = firsts[[0, -1]]
        edges = [[0, *ids.searchsorted(self._distinct[firsts[1:-1]]).tolist(), len(ids)] for ids in self._ids]
        merges = []
        for at, (first, stop) in enumerate(pairwise(firsts.tolist())):
            pieces = []
            for ids, division, (low, high) in zip(self._ids, self.divisions, (own[at : at + 2] for own in edges)):
                pieces.append((ids[low:high], division.bounds[low : high + 1]))
            merges.append(_Merge(self._distinct[first:stop], int(self._bounds[first]), pieces, moves))
        jobs = [[merge] for merge in merges] if self.cache.workers.local else [merges]  # one machine writes to a file
        self.cache.map(_merge, jobs, lambda job: moves[0][1], lambda job: TASK_BYTES)
        for copy in (copy for job in regroups for _, _, copy in job.moves):
            os.remove(copy.file)

    def labels(self, name: str, field: Location, shards: Sequence[Divided]) -> Sequences:
        """The one value that each group has in a field."""
        for shard in shards:
            layouts.closed_bounds(shard, layouts.flat_dimension(shard, ()))
        arrays = [shard.values for shard in shards]
        _require_one_row_shape(name, arrays, 0)
        dtype = shared_dtype(name, field, arrays)
        found = self.cache.map(partial(_labels, name), shards, lambda shard: shard.values)
        pieces = np.concatenate([exactly(labels, dtype, array) for (labels, _), array in zip(found, arrays)])
        labels = pieces[self.first_pieces]
        if self.is_merged:
            numbers = self.numbers_of(np.arange(len(pieces)))
            is_dropped = np.bincount(numbers, np.concatenate([has_null for _, has_null in found])) > 0
            if (differs := _differing(pieces, labels[numbers]) & ~is_dropped[numbers]).any():
                at = int(differs.argmax())
                where = arrays[int(self.piece_bounds.searchsorted(at, "right")) - 1].where
                raise _two_labels(name, where, self.ids[numbers[at]], str(pieces[at]), labels[numbers[at]])
        with ScratchFile(self.cache.scratch) as file:
            file.append(as_bytes(np.ascontiguousarray(labels)).data)
        has_own_dtype = any(array.has_own_dtype for array in arrays)
        return layouts.rows(in_scratch(file.name, dtype, labels.shape, has_own_dtype))


def _counts_from_start(division: Division) -> bool:
    """Whether a shard counts its ids up from 0 or 1, which suggests that they are its own."""
    ids = division.ids
    return (
        ids.dtype.kind in "iuf" and not division.scattered and bool((ids[:1] <= 1).all() and (np.diff(ids) == 1).all())
    )


def _of_one_type(ids: list[Array]) -> list[Array]:
    """The shards' ids in one dtype that holds them all exactly. That is text if nothing else will do."""
    kinds = {own.dtype.kind for own in ids if len(own)}
    if kinds <= set("biuf") and len(kinds) > 1:
        casts = [checked_cast(own, np.dtype(np.int64)) for own in ids]
        if all(misfit is None for _, misfit in casts):
            return [cast for cast, _ in casts]
    if len(kinds) > 1:
        return [np.array(as_texts(own.tolist()), object if "O" in kinds else str) for own in ids]
    model = next((own for own in ids if len(own)), ids[0])
    return [own if len(own) else model[:0] for own in ids]


def shared_dtype(name: str, field: Location, arrays: Sequence[SourceArray]) -> DType:
    """The dtype of arrays that are copied into one. If they differ, the field must have a `dtype`."""
    arrays = [array for array in arrays if array.nbytes] or arrays[:1]
    typed = {array.dtype: array for array in reversed(arrays) if array.has_own_dtype}
    plain = [array.dtype for array in arrays if not array.has_own_dtype]
    if field.dtype and typed:
        wide = np.result_type(*typed, *plain)
        rounds = wide.kind == "f" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in (*typed, *plain))
        return np.dtype(field.dtype) if rounds else wide
    return common_dtype({dtype: array.where for dtype, array in reversed(typed.items())}, plain, name)


def exactly(values: Array, dtype: DType, source: SourceArray) -> Array:
    """Some values of `source` in the dtype that it shares with other arrays."""
    cast, misfit = checked_cast(values, dtype)
    if misfit is not None:
        raise DataError(
            f"{source.where} has the value {values.flat[misfit]}, which {dtype.name} cannot hold. Save all the "
            "arrays of its field with one dtype."
        )
    return cast


def _require_one_row_shape(name: str, arrays: Sequence[SourceArray], dim: int) -> None:
    shapes = {array.shape[:dim] + array.shape[dim + 1 :]: array for array in arrays}
    if len(shapes) > 1:
        first, second, *_ = (f"{array.where} is {array.shape}" for array in shapes.values())
        raise DataError(
            f"The shards of field '{name}' must have rows of one shape, but {first} and {second}. Mend one."
        )


def _regroup(jobs: Sequence[_Regroup]) -> list[None]:
    for divider, moves in jobs:
        places = _inverse(grouped_order(divider))
        for values, dim, copy in moves:
            if values.nbytes:
                destination = np.moveaxis(writable_map(copy.file, copy.dtype, copy.shape), 0, dim)
                with OpenFiles() as files:
                    for box, block in values.blocks(files):
                        index: tuple[Array | slice, ...] = (*box[:dim], places[box[dim]], *box[dim + 1 :])
                        destination[index] = exactly(block, copy.dtype, values)
    return []


def _merge(jobs: Sequence[list[_Merge]]) -> list[None]:
    for ids, start, pieces, moves in chain.from_iterable(jobs):
        ranks = np.concatenate([ids.searchsorted(own).repeat(np.diff(bounds)) for own, bounds in pieces])
        sizes = [int(bounds[-1] - bounds[0]) for _, bounds in pieces]
        places = np.split(_inverse(stable_order(ranks)), np.cumsum(sizes)[:-1])
        for shards, array in moves:
            if array.nbytes:
                destination = writable_map(array.file, array.dtype, array.shape)[start:]
                with OpenFiles() as files:
                    for shard, (_, bounds), own in zip(shards, pieces, places):
                        if len(own):
                            destination[own] = shard.open(files)((slice(bounds[0], bounds[-1]),))
    return []


def _inverse(order: Ints) -> Ints:
    """Where each element goes, given the element that each place gets."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _labels(name: str, shards: Sequence[Divided]) -> list[tuple[Array, Array]]:
    return [_labels_in(name, shard) for shard in shards]


def _labels_in(name: str, shard: Divided) -> tuple[Array, Array]:
    """The one value of each group in a shard, and whether the group holds a null, for which it is to be dropped."""
    values, groups, (_, codes) = shard.values, shard.division.ids, coded_ids(shard.divider)
    if not (sizes := np.diff(shard.division.bounds)).all():
        raise DataError(
            f"Field '{name}' has dims [], so each group needs one value, but the group {groups[sizes.argmin()]} has "
            f"no element in {values.where}. Give the field an axis in dims."
        )
    labels = np.empty((len(groups), *values.shape[1:]), values.dtype)
    has_null = np.zeros(len(groups), bool)
    for rows in values.nulls.blocks():
        has_null[codes[rows]] = True
    with OpenFiles() as files:
        for box, block in values.blocks(files):
            labels[(slice(None), *box[1:])][codes[box[0]]] = block
        for box, block in values.blocks(files):
            group = codes[box[0]]
            label = labels[(slice(None), *box[1:])][group]
            if (differs := _differing(label, block) & ~has_null[group]).any():
                at = int(differs.argmax())
                value = f"{block[at]} ({values.row_name(box[0].start + at)})"
                raise _two_labels(
                    name, values.where, as_texts(groups[group[at : at + 1]].tolist())[0], value, label[at]
                )
    return labels, has_null


def _differing(ours: Array, theirs: Array) -> Array:
    """Which rows of two arrays differ. NaN equals NaN."""
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    return np.asarray(differs.any(axis=tuple(range(1, differs.ndim))))


def _two_labels(name: str, where: str, group: str, value: str, other: object) -> DataError:
    return DataError(
        f"Field '{name}' has dims [], so each group needs one value, but in {where} the group {group} has both "
        f"{value} and {other}. Give the field an axis in dims to keep them all, or mend the data."
    )


def refuse_two_spellings(ids: Sequence[list[str]], shards: Sequence[SourceArray]) -> None:
    """Raise if one of a field's shards has an id such as 007, and another has it as 7."""
    if len(shards) < 2:
        return
    suspects = (name for own in ids for name in own if name.startswith(("0", "+", "-0")) and name != "0")
    if not (padded := {value for value in map(by_value, suspects) if isinstance(value, int)}):
        return
    seen: dict[int, dict[str, SourceArray]] = {}  # for each integer, its spellings with a shard that has each
    for own, shard in zip(ids, shards):
        for name in own:
            if (value := by_value(name)) not in padded:
                continue
            for other, earlier in seen.setdefault(value, {}).items():
                if other != name and earlier is not shard:
                    raise DataError(
                        f"{earlier.where} has the id '{other}' and {shard.where} has '{name}'. They are equal as "
                        "integers, so they may be one id or two. Write them alike if they are one, and otherwise "
                        "rename one."
                    )
            seen[value].setdefault(name, shard)
