"""Copy the elements of groups that lie apart, so that each group's are together.

A shard whose groups lie apart is copied once to a scratch file, in the order of its ids. Groups that lie in several
shards are then merged from those, a range of ids at a time, so that each step reads and writes only a bounded stretch.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints, boundaries, run_bounds, stable_order
from padcli.base.disk import reserve, writable_map
from padcli.formats.base import OpenFiles, SourceArray, in_scratch
from padcli.formats.sequences import Sequences, concatenated
from padcli.policy.settings import Location
from padcli.sources.divide import layouts
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.dividers import Divider, Division, grouped_order
from padcli.sources.divide.groups import Groups, exactly, require_one_row_shape, shared_dtype
from padcli.sources.divide.layouts import Divided
from padcli.workers import TASK_BYTES

_MERGED_AT_ONCE = 2**19  # elements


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


class Regrouping:
    """The copies that the fields of some groups need. Each is planned when its field is added, and made by `run`."""

    def __init__(self, groups: Groups, cache: ArrayCache) -> None:
        self.groups, self._cache = groups, cache
        self._regroups: dict[int, _Regroup] = {}  # by shard
        self._merges: list[tuple[list[SourceArray], SourceArray]] = []

    def add(self, name: str, field: Location, shards: Sequence[Divided]) -> Sequences:
        """Where a field's sequence for each group lies, or will lie."""
        dims = [layouts.flat_dimension(shard, list(field.ragged)) for shard in shards]
        for shard, dim in zip(shards, dims):
            layouts.closed_bounds(shard, dim)  # which checks that the ids fit
        if self.groups.is_merged:
            return self._merged(name, field, shards, dims[0])
        parts = []
        for at, (shard, dim) in enumerate(zip(shards, dims)):
            if shard.division.scattered:
                parts.append(layouts.along_first(shard._replace(values=self._regrouped(at, shard.values, dim)), dim))
            else:
                parts.append(layouts.flat(shard, dim))
        return concatenated(parts, lambda at: shards[at].values.where).take(self.groups.first_pieces)

    @cached_property
    def _merged_layout(self) -> tuple[Array, Ints]:
        """The groups' ids in the order in which a merge lays them, and the boundaries of their elements."""
        assert self.groups.united_lengths is not None
        return np.sort(self.groups.ids, kind="stable"), boundaries(self.groups.united_lengths)

    def _merged(self, name: str, field: Location, shards: Sequence[Divided], dim: int) -> Sequences:
        arrays, (ids, bounds) = [shard.values for shard in shards], self._merged_layout
        require_one_row_shape(name, arrays, dim)
        shape = (int(bounds[-1]), *arrays[0].shape[:dim], *arrays[0].shape[dim + 1 :])
        has_own_dtype = any(array.has_own_dtype for array in arrays)
        merged = in_scratch(self._cache.scratch.new_file(), shared_dtype(name, field, arrays), shape, has_own_dtype)
        for at, (values, _, division) in enumerate(shards):
            if division.scattered or dim or not values.data_file or values.dtype != merged.dtype:
                arrays[at] = self._regrouped(at, values, dim, merged.dtype)
        self._merges.append((arrays, merged))
        sequences = layouts.along_first(Divided(merged, self.groups.dividers[0], Division(len(ids), bounds)), dim)
        return sequences if np.array_equal(ids, self.groups.ids) else sequences.take(ids.searchsorted(self.groups.ids))

    def _regrouped(self, shard: int, values: SourceArray, dim: int, dtype: DType | None = None) -> SourceArray:
        """The copy that a shard's values will have in the order of its ids, with their dimension `dim` first."""
        shape = (values.shape[dim], *values.shape[:dim], *values.shape[dim + 1 :])
        copy = in_scratch(self._cache.scratch.new_file(), dtype or values.dtype, shape, values.has_own_dtype)
        self._regroups.setdefault(shard, _Regroup(self.groups.dividers[shard], [])).moves.append((values, dim, copy))
        return copy

    def run(self) -> None:
        """Make the copies that have not been made."""
        regroups, self._regroups = list(self._regroups.values()), {}
        moves, self._merges = self._merges, []
        copies = [copy for job in regroups for _, _, copy in job.moves]
        for array in (*copies, *(merged for _, merged in moves)):
            reserve(array.file, array.nbytes, may_write=True)
        self._cache.map(_regroup, regroups, lambda job: job.moves[0][0], lambda job: 8 * job.divider.array.nbytes)
        if not moves:
            return
        merges = self._in_ranges(moves)
        jobs = [[merge] for merge in merges] if self._cache.workers.local else [merges]  # one machine writes to a file
        self._cache.map(_merge, jobs, lambda job: moves[0][1], lambda job: TASK_BYTES)
        for copy in copies:
            os.remove(copy.file)

    def _in_ranges(self, moves: list[tuple[list[SourceArray], SourceArray]]) -> list[_Merge]:
        """A merge for each range of ids."""
        (ids, bounds), piece_ids = self._merged_layout, self.groups.piece_ids
        firsts = run_bounds(bounds[:-1] // _MERGED_AT_ONCE)
        if any((own[1:] < own[:-1]).any() for own in piece_ids):  # numbers that became text
            firsts = firsts[[0, -1]]
        edges = [[0, *own.searchsorted(ids[firsts[1:-1]]).tolist(), len(own)] for own in piece_ids]
        merges = []
        for at, (first, stop) in enumerate(pairwise(firsts.tolist())):
            pieces = []
            for own, division, in_shard in zip(piece_ids, self.groups.divisions, edges):
                low, high = in_shard[at : at + 2]
                pieces.append((own[low:high], division.bounds[low : high + 1]))
            merges.append(_Merge(ids[first:stop], int(bounds[first]), pieces, moves))
        return merges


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
