"""One way to read the paths: some levels are ids (or shards), and the others name fields."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, run_bounds, stable_order
from padcli.dataset.infer.tree import Tree
from padcli.dataset.infer.vocabulary import MOST_FIELDS
from padcli.formats.base import SourceArray

_COMPARED_FIELDS = 8
_COMPARED_IDS = 2000


class Evidence(NamedTuple):
    """What is known of each array beyond its path."""

    shards: bool  # whether the arrays hold many sequences each, and not one
    kind: Callable[[SourceArray], object]  # equal within one field; None has no say
    sizes: Callable[[SourceArray], Sequence[int]]  # its shape; for a shard, its sequences and its elements


class Reading:
    """Arrays that differ only on the `ids` levels are one field, if most of their ids are the largest field's."""

    def __init__(self, tree: Tree, ids: tuple[int, ...], evidence: Evidence) -> None:
        self.tree, self.ids, self.evidence = tree, ids, evidence
        self.field_levels = [level for level in range(tree.depth) if level not in ids and len(tree.levels[level]) > 1]
        self._field = _combined([tree.build, *(codes for level, codes in enumerate(tree.codes) if level not in ids)])
        self._id = _combined([tree.sources, *tree.codes[list(ids)]])
        usable = (tree.codes[list(ids)] >= 0).all(axis=0) & ~self._odd() & ~self._settings()
        known = np.zeros(self._id.max() + 1, bool)
        known[self._id[usable & (self._field == np.bincount(self._field, usable & tree.solid).argmax())]] = True
        sizes, shared = (np.bincount(self._field, which) for which in (usable, usable & known[self._id]))
        self._used = usable & (2 * shared >= sizes)[self._field]
        self.field_count = int(np.count_nonzero(np.bincount(self._field, self._used)))
        self.left = [tree.arrays[member] for member in (~self._used).nonzero()[0].tolist()]
        self.strays = int(np.count_nonzero(~self._used & tree.solid))  # of those left, all but single numbers

    def _odd(self) -> Array:
        """mean.npy among the ids."""
        found = np.zeros(len(self._id), bool)
        for level in self.ids:
            if odd := set(self.tree.levels[level].odd):
                found |= np.array([text in odd for text in self.tree.texts[level]])[self.tree.codes[level]]
        return found

    def _settings(self) -> Array:
        """Single numbers such as `sample_rate`, in a container among arrays that are a sequence each."""
        found = ~self.tree.solid & (np.bincount(self._field, self.tree.solid) > 0)[self._field]
        for member in found.nonzero()[0].tolist():
            path, branch = self.tree.path(member)
            found[member] = branch.contained and len(path) - 1 in self.ids and not any(map(str.isdigit, path[-1]))
        return found

    @cached_property
    def fields(self) -> list[Ints]:
        """The members of each, in order."""
        members = self._used.nonzero()[0]
        members = members[stable_order(self._field[members])]
        fields = np.split(members, run_bounds(self._field[members])[1:-1]) if len(members) else []
        return sorted(fields, key=lambda field: int(field[0]))

    def arrays(self, field: Ints) -> list[SourceArray]:
        return list(map(self.tree.arrays.__getitem__, field.tolist()))

    @property
    def complete(self) -> bool:
        return 0 < self.field_count <= MOST_FIELDS and not self.strays

    @property
    def is_single(self) -> bool:
        """Whether it has just one id."""
        return all(len(self.tree.levels[level]) == 1 for level in self.ids)

    @property
    def fullness(self) -> float:
        """The share of the pairs of field and id that are there."""
        return int(self._used.sum()) / (self.field_count * len(np.unique(self._id[self._used])))

    @cached_property
    def _sizes(self) -> list[tuple[Ints, Ints]]:
        """For each field, some ids and a row of sizes for each; -1 where it lacks a dimension."""
        tables = []
        for field in self.fields[:_COMPARED_FIELDS]:
            field = field[:_COMPARED_IDS]
            rows = [tuple(self.evidence.sizes(array)) for array in self.arrays(field)]
            width = max(map(len, rows))
            tables.append((self._id[field], np.array([row + (-1,) * (width - len(row)) for row in rows], np.int64)))
        return tables

    def _pairs(self) -> list[tuple[Ints, Ints]]:
        """For pairs of fields, the sizes of the arrays with the same id."""
        pairs = []
        for (our_ids, ours), (their_ids, theirs) in combinations(self._sizes, 2):
            _, here, there = np.intersect1d(our_ids, their_ids, return_indices=True)
            pairs.append((ours[here], theirs[there]))
        return pairs

    def consistent(self) -> bool:
        """Whether each field has one kind of array, and shards that go together have equally many sequences."""
        if any(len(set(map(self.evidence.kind, self.arrays(field))) - {None}) > 1 for field in self.fields):
            return False
        return not self.evidence.shards or all((ours[:, 0] == theirs[:, 0]).all() for ours, theirs in self._pairs())

    def aligned(self) -> bool:
        """Whether two of its fields are equally long for every id, which chance would not explain."""
        if self.evidence.shards:
            return any((ours == theirs).all() for ours, theirs in self._pairs())
        return any(
            (one == other).all() and (one != one[:1]).any()
            for ours, theirs in self._pairs()
            for one in ours.T
            for other in theirs.T
        )

    def regularity(self) -> int:
        """Higher if fewer dimensions vary within its fields."""
        if self.evidence.shards:
            return 0
        sizes = [table[(table > 0).all(axis=1)] for _, table in self._sizes]
        return -max(1, *(int((table != table[:1]).any(axis=0).sum()) for table in sizes))


def _combined(columns: Sequence[Ints]) -> Ints:
    """Small numbers that are equal where all the columns are."""
    varying = [column + 1 for column in columns if (column != column[0]).any()]
    keys = varying[0] if varying else np.zeros(len(columns[0]), np.int64)
    for column in varying[1:]:
        keys = np.unique(keys * (column.max() + 1) + column, return_inverse=True)[1]
    return keys
