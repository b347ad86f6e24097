"""Weigh each choice of which levels are ids (or shards) and which name fields."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, stable_order, stretches
from padcli.sources.infer.tree import MOST_FIELDS, Tree, trees
from padcli.sources.infer.vocabulary import FIELDS, GENERIC, field_words, numbered
from padcli.sources.stored import Stored

_MOST_LEVELS = 6
_COMPARED_FIELDS = 8


class Evidence(NamedTuple):
    """What is known of each array beyond its path."""

    shards: bool  # whether the arrays hold many sequences each, and not one
    kind: Callable[[Stored], object]  # equal within one field; None has no say
    sizes: Callable[[Stored], Sequence[int]]  # its shape; for a shard, its sequences and its elements


class Reading:
    """Arrays that differ only on the `ids` levels are one field."""

    def __init__(self, tree: Tree, ids: tuple[int, ...], evidence: Evidence, solid: Array, given: Array) -> None:
        """Arrays that are not `solid` are single numbers, which may be left out. `given` ones are a SOURCE."""
        self.tree, self.ids, self.evidence, self.solid, self.given = tree, ids, evidence, solid, given
        names = [level for level in range(len(tree.codes)) if level not in ids]
        sources = np.array([array.source for array in tree.arrays])
        template = _combined([tree.build, *tree.codes[names]])
        self.identity = _combined([sources, *tree.codes[list(ids)]])
        usable = (tree.codes[list(ids)] >= 0).all(axis=0) & ~self._settings(template)
        counts = np.bincount(template, usable & solid)
        known = np.zeros(len(template), bool)
        known[self.identity[usable & (template == counts.argmax())]] = True
        shared = np.bincount(template, usable & known[self.identity])
        used = usable & (2 * shared >= max(counts.max(), 1))[template]
        self.strays: Ints = (~used).nonzero()[0]
        members = used.nonzero()[0]
        members = members[stable_order(template[members])]
        fields = np.split(members, stretches(template[members])[1:-1]) if len(members) else []
        self.fields: list[Ints] = sorted(fields, key=lambda field: int(field[0]))
        self._judged = (used & solid).nonzero()[0]

    def _settings(self, template: Ints) -> Array:
        """Single numbers such as `sample_rate`, in a container among arrays that are a sequence each."""
        found = ~self.solid & (np.bincount(template, self.solid) > 0)[template]
        for member in found.nonzero()[0].tolist():
            path, branch = self.tree.path(member)
            found[member] = branch.contained and len(path) - 1 in self.ids and not any(map(str.isdigit, path[-1]))
        return found

    @cached_property
    def misplaced(self) -> list[str]:
        """The names that it takes for ids, though they look like fields."""
        found = []
        for level in self.ids:
            asked = self.given[self._judged] & (level == 0)
            found += field_words(self.tree.names(level, self._judged[~asked]))
        return found

    @cached_property
    def series(self) -> list[int]:
        """The levels that it takes for fields, though they look like ids or shards."""
        levels = []
        for level in set(range(len(self.tree.codes))).difference(self.ids):
            names = self.tree.names(level, self._judged)
            if numbered(names) or (len(names) > 1 and self._holds_shards(level, names)):
                levels.append(level)
        return levels

    def _holds_shards(self, level: int, names: list[str]) -> bool:
        """a.h5/tokens and b.h5/tokens are shards of one field, unless a and b are words for fields."""
        paths = [self.tree.path(int(field[0])) for field in self.fields]
        if not self.evidence.shards or field_words(names) or level in self.tree.words:
            return False
        above = all(level < len(path) - 1 and level <= branch.file for path, branch in paths)
        return (
            above
            and len({path[-1] for path, _ in paths}) < len(paths)
            and any(branch.contained or path[-1] not in GENERIC for path, branch in paths)
        )

    @cached_property
    def complete(self) -> bool:
        return 0 < len(self.fields) <= 16 * MOST_FIELDS and not self.solid[self.strays].any()

    @property
    def plausible(self) -> bool:
        return self.complete and not self.misplaced and not self.series

    def _sizes(self, field: Ints) -> Ints:
        """A row for each array that has a say; -1 where it lacks a dimension."""
        rows = [tuple(self.evidence.sizes(self.tree.arrays[member])) for member in field.tolist()]
        width = max(map(len, rows))
        return np.array([row + (-1,) * (width - len(row)) for row in rows], np.int64).reshape(len(rows), width)

    def _pairs(self) -> list[tuple[Ints, Ints]]:
        """For pairs of fields, the sizes of the arrays with the same id."""
        fields = [(self.identity[field], self._sizes(field)) for field in self.fields[:_COMPARED_FIELDS]]
        pairs = []
        for (our_ids, ours), (their_ids, theirs) in combinations(fields, 2):
            _, here, there = np.intersect1d(our_ids, their_ids, return_indices=True)
            pairs.append((ours[here], theirs[there]))
        return pairs

    def consistent(self) -> bool:
        kinds = ({self.evidence.kind(self.tree.arrays[member]) for member in field.tolist()} for field in self.fields)
        if any(len(found - {None}) > 1 for found in kinds):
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
        sizes = [table[(table > 0).all(axis=1)] for table in map(self._sizes, self.fields)]
        return -max(1, *(int((table != table[:1]).any(axis=0).sum()) for table in sizes))


def _combined(columns: Sequence[Ints]) -> Ints:
    """Numbers from 0 that are equal where all the columns are."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if (column != column[0]).any():
            keys = np.unique(keys * (len(keys) + column.max() + 2) + column, return_inverse=True)[1]
    return keys


def choose(arrays: Sequence[Stored], evidence: Evidence, given: set[str]) -> tuple[bool, list[Reading]]:
    """Whether one reading stands out, and the readings worth showing, the best first."""
    solid = np.array([bool(array.shape) or array.form.content != "numbers" for array in arrays])
    solid |= not solid.any()
    asked = np.array([bool(a.root) and a.file.removesuffix("/" + a.inner) in given for a in arrays])
    tried: list[Reading] = []
    for some in trees(arrays):
        for levels in (_varying, _constant):
            readings = [
                Reading(tree, ids, evidence, solid, asked)
                for tree in some
                for ids in levels(tree, solid.nonzero()[0], evidence.shards)
            ]
            tried += readings
            if best := _likeliest([reading for reading in readings if reading.plausible]):
                best += [rival for rival in readings if len(best) == 1 and _is_rival(rival, best[0])]
                return len(best) == 1, best
    tried = [reading for reading in tried if reading.fields and not reading.series]
    return False, sorted(tried, key=lambda reading: (bool(reading.misplaced), len(reading.strays)))[:1]


def _varying(tree: Tree, solid: Ints, shards: bool) -> list[tuple[int, ...]]:
    counts = {level: len(tree.names(level, solid)) for level in range(len(tree.codes)) if level not in tree.words}
    levels = sorted(sorted((level for level in counts if counts[level] > 1), key=counts.__getitem__)[-_MOST_LEVELS:])
    return [ids for count in range(not shards, len(levels) + 1) for ids in combinations(levels, count)]


def _constant(tree: Tree, solid: Ints, shards: bool) -> list[tuple[int, ...]]:
    """A dataset of one sequence: its id is a file's name, or a name with a number."""
    path, branch = tree.path(int(solid[0]))
    for level in reversed(range(0 if shards or tree.words else len(path))):
        name = path[level]
        looks_right = not branch.contained if level == branch.file else any(map(str.isdigit, name))
        if looks_right and name.lower() not in FIELDS and len(tree.names(level, solid)) == 1:
            return [(level,)]
    return []


def _likeliest(readings: list[Reading]) -> list[Reading]:
    for merit in (Reading.consistent, Reading.aligned, Reading.regularity):
        if len(readings) > 1:
            merits = [merit(reading) for reading in readings]
            readings = [reading for reading, own in zip(readings, merits) if own == max(merits)]
    return readings


def _is_rival(other: Reading, best: Reading) -> bool:
    """demo_0/cam0 and demo_0/cam1 are numbered like ids, but fields if they are always equally long."""
    last = len(best.tree.codes) - 1
    if other.tree is not best.tree or best.evidence.shards or (*other.ids, last) != best.ids:
        return False
    return other.complete and len(other.fields) <= _COMPARED_FIELDS and not other.misplaced and other.aligned()
