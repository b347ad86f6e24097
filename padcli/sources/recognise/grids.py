"""Sort the arrays into a grid: a row for each id or shard, and a group of arrays for each would-be field."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from padcli.base.arrays import Array, DType, Ints, histogram, run_bounds, stable_order
from padcli.base.words import some, unnumbered
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Sequences
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.mixups import splits_in
from padcli.sources.recognise.levels import (
    FIELD_NAMES,
    GENERIC,
    HANDFUL,
    NUMBERED_FIELD,
    STATISTICS,
    Level,
    divider_kinds,
    level_sets,
    words_in,
)

MOST_FIELDS = 1024
_MOST_OPEN_LEVELS = 5
_FEW = 8  # numbered names that may still be fields, as cam0 and cam1 are


class Candidates:
    """The arrays that may be fields, with a column for each fact about them, and the means to read them."""

    def __init__(
        self,
        arrays: Sequence[SourceArray],
        left_out: dict[str, list[str]],
        policy: Policy,
        catalog: Catalog,
        cache: ArrayCache,
        as_shards: bool = False,
        with_gaps: Collection[str] = (),
    ) -> None:
        """`left_out` has the names of the arrays that cannot be fields, by the reason.

        `as_shards` says that the files are tables which are known to be shards.
        `with_gaps` has the names of the columns that must be read as floats, as they have nulls.
        """
        self.left_out, self.as_shards, self.with_gaps = left_out, as_shards, with_gaps
        self.arrays, self.policy, self.catalog, self.cache = arrays, policy, catalog, cache
        self.defaults = policy.default_field()
        self.given = given = catalog.given
        any_dtype = self.defaults.dtype is not None or arrays[0].is_table  # a question offers a dtype for a column
        self.sources = np.array([array.source for array in arrays])
        self.are_splits = len({splits_in(os.path.basename(path)) for path in given} - {()}) > 1
        self.contained = np.array([array.root > 0 for array in arrays])
        # Single numbers and text may be labels or ids, but nothing is lost by passing one over.
        solid = np.array(
            [array.content != "text" and (array.shape != () or array.content != "numbers") for array in arrays]
        )
        self.solid = solid if solid.any() else np.array([array.content != "text" for array in arrays])
        facts = [
            (a.content, None if any_dtype or not a.has_own_dtype else a.dtype, len(a.shape), 0 in a.shape)
            for a in arrays
        ]
        numbers: dict[tuple[object, ...] | None, int] = {None: -1}
        number_of = {fact: numbers.setdefault(_kind(*fact), len(numbers)) for fact in dict.fromkeys(facts)}
        self.kinds = np.array([number_of[fact] for fact in facts])

    def take(self, which: Array) -> list[SourceArray]:
        return list(map(self.arrays.__getitem__, which.tolist()))


def _kind(content: str, dtype: DType | None, ndim: int, is_empty: bool) -> tuple[object, ...] | None:
    """A key that is equal for arrays that can be one field; None for an empty array, which fits any."""
    if is_empty:
        return None
    return (content,) if content in ("objects", "text") else (content, None if dtype is None else dtype.name, ndim)


class Group:
    """Arrays whose paths differ only in their ids."""

    def __init__(self, grid: "Grid", members: Ints) -> None:
        self.members, self.arrays, self.candidates = members, grid.candidates.take(members), grid.candidates
        self.first = next((array for array in self.arrays if 0 not in array.shape), self.arrays[0])
        self.rows: list[int] = grid.row_of[members].tolist()
        self.is_solid = bool(grid.candidates.solid[members[0]])
        codes = [(level, level.codes[members[0]]) for level in grid.levels]
        self.parts = [(level, level.names[code]) for level, code in codes if code >= 0]  # of its first array's path
        self.names = [
            name.strip("-_. ") for level, name in self.parts if level not in grid.ids and level.role != "affix"
        ]

    @property
    def name(self) -> str:
        """The last part of its path that says something."""
        return next((name for name in reversed(self.names) if name not in GENERIC), "".join(self.names[-1:]))

    @cached_property
    def by_row(self) -> dict[int, SourceArray]:
        return dict(zip(self.rows, self.arrays))

    @cached_property
    def is_ragged(self) -> bool:
        """Whether its rows are sequences already. An array of objects may also hold single numbers."""
        if self.first.content != "objects" or not self.first.shape:
            return self.first.content == "vlen"
        (elements,) = self.candidates.cache.elements([self.first])
        lone = elements.get(None)
        return len(elements) > 1 or not isinstance(lone, Sequences) or lone.shapes.shape[1] > 0

    @cached_property
    def can_be_plain(self) -> bool:
        """Whether its arrays are plain ones, as a list column also is if its rows all have one size."""
        if not self.is_ragged:
            return self.is_solid
        return self.first.needs_decoding and None not in self.candidates.cache.as_plain(self.arrays)


class Grid:
    """One choice of the levels that hold ids. A group belongs in it if most of its ids are the largest group's."""

    def __init__(
        self, candidates: Candidates, levels: list[Level], ids: list[Level], without: Array | None = None
    ) -> None:
        self.candidates, self.levels, self.ids = candidates, levels, ids
        folders = [level for level in levels if level.zone == "folder"]
        # Where all the folders are ids, their number may vary.
        are_all_ids = all(level in ids for level in folders if level.varies)
        self.deep = [level for level in folders if are_all_ids and level.codes.min() < 0]
        solid = candidates.solid
        self.row_of = _combined([candidates.sources, *(level.codes for level in ids)])
        self.group_of = _combined([candidates.contained, *(level.codes for level in levels if level not in ids)])
        usable = np.ones(len(solid), bool) if without is None else ~without
        for level in ids:
            usable &= (level.codes >= 0) | (level in self.deep)
        misplaced = usable & ~solid & (np.bincount(self.group_of, usable & solid) > 0)[self.group_of]
        usable &= ~misplaced
        largest = np.bincount(self.group_of, usable & solid).argmax()
        known = np.zeros(self.row_of.max() + 1, bool)
        known[self.row_of[usable & (self.group_of == largest)]] = True
        sizes, shared = (np.bincount(self.group_of, which) for which in (usable, usable & known[self.row_of]))
        self.used = usable & (2 * shared >= sizes)[self.group_of]
        rows_by_source = np.bincount(candidates.sources[usable & (self.group_of == largest)], minlength=1)
        self.row_count = int(rows_by_source.sum())
        # That train.h5 and val.h5 both hold a `demo` does not make it a field.
        self.shares_ids = (rows_by_source.max() if candidates.are_splits else self.row_count) > 1
        self.group_count = int(np.count_nonzero(np.bincount(self.group_of, self.used & solid)))
        self.doubt = ""  # why it cannot be taken without asking
        # A single number in place of a sequence may be a squeezed one. In a container, `rate` is rather a setting.
        self.outside = ~self.used & solid
        for at in misplaced.nonzero()[0].tolist():
            array = candidates.arrays[at]
            self.outside[at] = array.content != "text" and (not array.root or array.inner[-1].isdigit())
        self.demerit = int(self.outside.sum())

    @cached_property
    def groups(self) -> list[Group]:
        """The groups, in the order of their first arrays."""
        members = self.used.nonzero()[0]
        members = members[stable_order(self.group_of[members])]
        parts = np.split(members, run_bounds(self.group_of[members])[1:-1])
        return [Group(self, part) for part in sorted(parts, key=lambda part: int(part[0]))]

    def id_names(self, level: Level) -> list[str]:
        """The names on a level, of the solid arrays that are in the grid."""
        codes = level.codes[self.used & self.candidates.solid]
        return [level.names[code] for code in np.bincount(codes[codes >= 0]).nonzero()[0].tolist()]

    def splits_of(self, other: "Grid") -> list[list[Group]]:
        """For each of the other grid's groups that this one divides, its parts. Empty if the two grids cross."""
        within: dict[int, list[Group]] = {}
        for group in self.groups:
            owners = other.group_of[group.members]
            if group.is_solid and (owners != owners[0]).any():
                return []
            if group.is_solid and other.used[group.members[0]]:
                within.setdefault(int(owners[0]), []).append(group)
        return [groups for groups in within.values() if len(groups) > 1]


def grids(candidates: Candidates) -> tuple[list[Grid], str]:
    """Every distinct grid whose groups are each of one kind, and what rules out the simplest of the others."""
    distinct: dict[bytes, Grid] = {}
    ruled_out: list[tuple[int, int, str]] = []
    for levels in level_sets(candidates.arrays, candidates.as_shards):
        for ids in _id_choices(levels, candidates.arrays):
            grid = Grid(candidates, levels, ids)
            if not _is_plausible(grid):
                continue
            unlike, mixture = _unlike_their_group(grid)
            odd, oddity = _odd_names(grid)
            if not mixture:
                unlike, mixture = _named_as_field(grid)
            if mixture:
                ruled_out.append((grid.demerit, grid.group_count, mixture))
            else:
                grid.doubt = oddity
                distinct.setdefault(_identity(grid), grid)
            if (odd := odd | unlike).any() and 2 * odd.sum() <= grid.used.sum():
                without = Grid(candidates, levels, ids, odd)
                without.doubt, grid.demerit = mixture or oddity, without.demerit + 1
                if without.group_count and not _unlike_their_group(without)[1]:
                    distinct.setdefault(_identity(without), without)
    return list(distinct.values()), min(ruled_out, default=(0, 0, ""))[2]


def _id_choices(levels: list[Level], arrays: Sequence[SourceArray]) -> Iterator[list[Level]]:
    """Each set of levels that may hold the ids.

    A long series of names is always ids, and so is what is left of a cut name. Any other level that varies may be.
    """
    columns = [at for at, array in enumerate(arrays) if array.is_column]
    own_depth = np.array([-1 if arrays[at].is_table else arrays[at].inner.count("/") for at in columns])
    sure, undecided = [], []
    for level in levels:
        if level.zone == "inner" and columns and ((level.codes[columns] >= 0) & (own_depth <= level.depth)).any():
            if level.role != "open":
                return  # a column's name is a field's, whole
        elif not level.varies or level.role == "word":
            continue
        elif (
            level.role == "affix"
            or len(level.names) > MOST_FIELDS
            or level.series[1] > max(_FEW, len(level.names) // 2)
        ):
            sure.append(level)
        else:
            undecided.append(level)
    undecided = sorted(undecided, key=lambda level: -len(level.names))[:_MOST_OPEN_LEVELS]
    for size in range(len(undecided) + 1):
        for chosen in combinations(undecided, size):
            yield [level for level in levels if level in sure or level in chosen]


def _is_plausible(grid: Grid) -> bool:
    """True if each level of ids tells solid arrays apart, and the words cut from names recur."""
    if not 0 < grid.group_count <= MOST_FIELDS:
        return False
    solid = grid.used & grid.candidates.solid
    if not all(np.ptp(level.codes[solid]) for level in grid.ids):
        return False
    for level in grid.levels:
        if level.role == "word" and (grid.row_count < 2 or not np.ptp(level.codes[grid.used])):
            return False
    return True


def _unlike_their_group(grid: Grid) -> tuple[Array, str]:
    """The arrays of another dtype or rank than most of their group, and a sentence about the first."""
    candidates = grid.candidates
    unlike, saying = np.zeros(len(grid.used), bool), grid.used & (candidates.kinds >= 0) & candidates.solid
    step = candidates.kinds.max() + 1
    pairs = histogram(grid.group_of[saying] * step + candidates.kinds[saying])[0] // step
    mixed = set(pairs[1:][pairs[1:] == pairs[:-1]].tolist())
    sentence = ""
    if not mixed:
        return unlike, sentence
    for group in grid.groups:
        if grid.group_of[group.members[0]] in mixed and not divider_kinds(group.name):
            members = group.members[saying[group.members]]
            is_usual = candidates.kinds[members] == np.bincount(candidates.kinds[members]).argmax()
            if 4 * is_usual.sum() >= 3 * len(members):
                unlike[members] = ~is_usual
            usual, other = (_described(candidates.arrays[members[which.argmax()]]) for which in (is_usual, ~is_usual))
            sentence = sentence or f"{usual} but {other}, so they are not one field"
    return unlike, sentence


def _described(array: SourceArray) -> str:
    kind = array.dtype.name if array.content == "numbers" else f"{array.content} of {array.dtype.name}"
    return f"{array.where} is {kind} {array.shape}"


def _named_as_field(grid: Grid) -> tuple[Array, str]:
    """The arrays of a series such as labels_2, labels_3 among other ids, and a sentence about them."""
    for level in grid.ids:
        if level.series[1] == len(level.names):
            continue
        forms = unnumbered(level.names)
        of_fields = {form for form in set(forms) if NUMBERED_FIELD.fullmatch(form)}
        if not of_fields:
            continue
        named = grid.used & np.array([form in of_fields for form in [*forms, ""]])[level.codes]
        if named.any() and len({forms[code] for code in set(level.codes[grid.used].tolist())}) > 1:
            listed = some(array.where for array in grid.candidates.take(named.nonzero()[0]))
            return named, f"By its name, {listed} is a field, but it is not numbered as the arrays beside it"
    return np.zeros(len(grid.used), bool), ""


def _odd_names(grid: Grid) -> tuple[Array, str]:
    """The arrays whose ids are outside a series that three quarters follow, or are named as no sequence is."""
    candidates = grid.candidates
    odd, solid = np.zeros(len(grid.used), bool), grid.used & candidates.solid
    for level in grid.ids:
        if level in grid.deep and 4 * np.count_nonzero(absent := solid & (level.codes < 0)) <= solid.sum():
            odd |= absent
        if level.series[1] == len(level.names):
            continue
        names = grid.id_names(level)
        forms = unnumbered(names)
        strays = {name for name in names if _names_no_sequence(name, names)}
        are_given = level.zone == "file" and candidates.arrays[0].outer_file in candidates.given
        if 4 * forms.count(level.series[0]) >= 3 * len(names) and not are_given:
            strays.update(name for name, form in zip(names, forms) if form != level.series[0])
        if strays:
            odd |= grid.used & np.array([name in strays for name in [*level.names, ""]])[level.codes]
    listed = some(array.where for array in candidates.take((odd & solid).nonzero()[0]))
    return odd, f"By its name, {listed} may not belong with the others" if listed else ""


def _names_no_sequence(name: str, names: list[str]) -> bool:
    if len(name) == 1:  # x and y are also letters of the alphabet
        return name.lower() in FIELD_NAMES and sum(len(other) == 1 for other in names) <= 2
    is_few = len(names) <= HANDFUL
    return name.lower() in FIELD_NAMES | STATISTICS or (is_few and not STATISTICS.isdisjoint(words_in(name)))


def _identity(grid: Grid) -> bytes:
    """A key that is equal for two grids that put the same arrays in the same groups and rows."""
    firsts = []
    for codes in (grid.group_of[grid.used], grid.row_of[grid.used]):
        first = np.zeros(codes.max() + 1, np.int64)
        first[codes[::-1]] = np.arange(len(codes))
        firsts.append(first[codes].tobytes())
    return b"".join([grid.used.tobytes(), *firsts])


def _combined(columns: Sequence[Array]) -> Ints:
    """Small numbers that are equal where all the columns are."""
    varying = [column + 1 for column in columns if (column != column[0]).any()]
    keys = varying[0] if varying else np.zeros(len(columns[0]), np.int64)
    for column in varying[1:]:
        keys = np.unique(keys * (column.max() + 1) + column, return_inverse=True)[1]
    return keys
