"""Make every draft of every grid, and mark those that a name, a rival or the data itself puts in doubt."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import DType, Ints
from padcli.base.words import some, unnumbered
from padcli.errors import AdvisedError, PadError
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.pairing import ID_NAME
from padcli.sources.recognise.array_each import array_each, may_be_shards, step_each
from padcli.sources.recognise.drafts import Draft, Rank
from padcli.sources.recognise.grids import Candidates, Grid, Group, grids
from padcli.sources.recognise.guesses import Guesses
from padcli.sources.recognise.levels import FIELD_NAMES, HANDFUL, NUMBERED_SHARD, Level, is_series
from padcli.sources.recognise.readings import Reading
from padcli.sources.recognise.shards import Proposal, fitting_dividers, rows_draft, shard_drafts
from padcli.sources.recognise.spelling import own_dtypes, tried

_MOST_GUESSED_GRIDS = 4
_TELLING = 3  # sequences, from which a size that never varies is no chance


class Drafts:
    """All the ways to read some arrays."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, default = candidates, candidates.defaults
        self.is_stated = bool(default.divider or default.rows)  # the policy says how arrays hold sequences
        self.grids, self.mixture = grids(candidates)
        self.grids.sort(key=lambda grid: (_has_numbered_fields(grid), grid.demerit))
        # Many numbered fields are no rival to the same arrays as shards, and trying them takes quadratic time.
        self.grids[1:] = [g for g in self.grids[1:] if g.group_count <= 2 * HANDFUL or not _has_numbered_fields(g)]
        self.named: dict[Grid, list[Proposal]] = {}
        self.misfit: AdvisedError | None = None  # of a divider that has an exact name
        self.misfit_is_damage = False
        self._guesses: dict[Grid, Guesses] = {}
        self._wanted: set[Grid] = set()  # numbered fields that are worth offering
        self.all = [draft for grid in self.grids for draft in self._recognised(grid)]
        for draft in self.all:
            draft.doubt = draft.grid.doubt or self._own_doubt(draft) or draft.doubt or self._rival_doubt(draft)
        if not default.dims or default.stack:
            self._add_stacks(is_stated=bool(default.stack))

    def _add_stacks(self, is_stated: bool) -> None:
        for draft in [draft for draft in self.all if draft.array_each]:
            if stacked := step_each(draft):
                example = next(iter(draft.layouts)).first
                stacked.doubt = draft.doubt
                if is_stated:
                    self.all.remove(draft)
                else:
                    doubt = f"Each array has the shape of {example.where}, so it may be a sequence or a step of one"
                    draft.doubt = stacked.doubt = draft.doubt or doubt
                self.all.append(stacked)

    def _recognised(self, grid: Grid) -> Iterator[Draft]:
        self.named[grid], misfits = fitting_dividers(grid)
        if any(misfits) and not self.misfit and not _has_numbered_fields(grid):
            self.misfit = next(filter(None, misfits))
            self.misfit_is_damage = not all(misfits) or may_be_shards(grid)
        yield from shard_drafts(grid, self.named[grid], Rank.CONVENTION)
        if not self.is_stated and not self.named[grid] and (draft := array_each(grid)):
            yield draft

    def guesses(self, grid: Grid) -> Guesses:
        """The dividers that fit in this grid by their arithmetic alone."""
        if grid not in self._guesses:
            self._guesses[grid] = Guesses(grid)
        return self._guesses[grid]

    def _own_doubt(self, draft: Draft) -> str:
        """Why the draft is in doubt by itself, as for an array that it leaves out; empty if it is not."""
        grid = draft.grid
        encoded = [g.first for g in draft.layouts if g.first.content == "vlen" and g.first.dtype == np.uint8]
        if encoded and not draft.array_each:
            draft.rank = Rank.POSSIBLE_DIVIDER
            return f"{encoded[0].where} holds rows of bytes, which may be encoded images"
        if unread := draft.unread():
            if all(array.content == "vlen" and array.dtype == np.uint8 for array in unread):
                return f"{unread[0].where} holds rows of bytes, which may be encoded images"
            listed = some(f"{array.where} {array.shape}" for array in unread[:HANDFUL])
            return draft.doubt or f"No field accounts for {listed}"
        if doubt := _doubt_about_tables(draft):
            return doubt
        if _has_numbered_fields(grid):
            return f"{some(group.first.where for group in draft.layouts)} are numbered as ids or shards are"
        is_file_of_many = grid.groups[0].first.root or not draft.array_each
        if is_file_of_many and any(_is_lettered(level) for level in grid.levels if level not in grid.ids):
            draft.rank = Rank.DOUBTFUL
            return f"{some(group.first.where for group in draft.layouts)} are lettered as shards are"
        if draft.array_each:
            return ""
        for level in grid.ids:
            forms = Counter(unnumbered(names := grid.id_names(level)))
            if len(forms) > 1 and (level.zone == "inner" or (max(forms.values()) > 1 and not self._are_given(grid))):
                return f"{some(names)} may be shards of one dataset, or different things"
        return ""

    def _are_given(self, grid: Grid) -> bool:
        return grid.candidates.are_splits or grid.groups[0].first.outer_file in self.candidates.catalog.given

    def _rival_doubt(self, draft: Draft) -> str:
        """Why another draft or a guessed divider puts this draft in doubt; empty if none does."""
        grid = draft.grid
        if draft.array_each and any(self.named[other] for other in self.grids):
            return "An array with the name of a divider fits its neighbours"
        if self.misfit and not (self.named[grid] and not any(fitting_dividers(grid)[1])):
            return self.misfit.problem
        for rival in self.all:
            if (
                rival.array_each == draft.array_each
                and rival.grid is not grid
                and (doubt := self._split_by(rival, draft))
            ):
                draft.is_rivalled = True
                return doubt
        if not draft.array_each:
            return ""
        flat = [other for other in self.grids if not other.ids and len(draft.layouts) == 1 and _may_hold_divider(other)]
        crossed = [d.grid for d in self.all if d.array_each and not d.grid.demerit and d.grid.shares_ids]
        for other in (grid, *flat, *(other for other in crossed if not _has_numbered_fields(other))):
            if guess := next((guess for guess in self.guesses(other).all if guess.is_veto), None):
                first = guess.groups[0].first
                if not guess.is_likely and first.is_table and ID_NAME.search(first.inner):
                    draft.rank = max(draft.rank, Rank.DOUBTFUL)
                return Guesses.doubt(guess)
        return ""

    def _split_by(self, rival: Draft, draft: Draft) -> str:
        """Why some of the draft's ids may be the rival's fields."""
        if draft.array_each and not rival.grid.shares_ids:
            return ""
        for groups in rival.grid.splits_of(draft.grid):
            if len(groups := [group for group in groups if group in rival.layouts]) < 2:
                continue
            if is_series(["/".join(group.names) for group in groups]):
                if not _may_be_numbered_fields(groups, rival):
                    continue
                self._wanted.add(rival.grid)
            return f"{some(group.first.where for group in groups)} share their ids, so they may be fields or not"
        return ""

    def sure_reading(self) -> Reading | None:
        """The reading, if just one has no doubt. If its scan fails, it is the data that is at fault."""
        for draft in self.all:
            if not draft.doubt and (reading := tried(draft)):
                draft.doubt = doubt_about_fields(draft, reading)
        outcomes = [draft.outcome for draft in self.all if not draft.doubt and draft.outcome]
        readings = [outcome for outcome in outcomes if isinstance(outcome, Reading)]
        has_rival = any(draft.is_rivalled and not draft.unread() for draft in self.all)
        if outcomes and isinstance(outcomes[0], PadError) and not readings and not has_rival:
            raise outcomes[0]
        return readings[0] if len({reading.identity() for reading in readings}) == 1 else None

    def offers(self) -> list[Draft]:
        """The drafts that are worth trying for a question, the likeliest first."""
        drafts = list(self.all)
        for draft in drafts:
            is_table = all(group.first.is_table for group in draft.layouts)
            if draft.rank == Rank.CONVENTION and is_table and all(group.can_be_plain for group in draft.layouts):
                draft.rank = Rank.ARRAY_EACH  # lists of one size are more often steps than sequences
        grids = [grid for grid in self.grids if _may_hold_divider(grid) and not self.is_stated]
        for grid in grids[:_MOST_GUESSED_GRIDS]:
            if any(draft.grid is grid and draft.rank == Rank.CONVENTION and _reads_all(draft) for draft in drafts):
                continue
            drafts += self.guesses(grid).drafts(self.named[grid])
            if may_be_shards(grid) and (rows := rows_draft(grid, {"rows": True}, Rank.ROWS)):
                drafts.append(rows)
        likely = [draft for draft in drafts if _may_hold_divider(draft.grid) or draft.grid in self._wanted]
        likely = likely or [draft for draft in drafts if _is_numbered_within(draft.grid)]
        whole = [draft for draft in likely if not _leaves_out_most(draft)]
        return sorted(whole or likely, key=_place_in_order)

    def problem(self, offered: list[Draft], offers: list[Draft]) -> str:
        """The sentence that opens the question. If none of the `offers` could be `offered`, their error is raised."""
        if self.misfit:
            return self.misfit.problem
        errors = [draft.outcome for draft in (*self.all, *offers) if isinstance(draft.outcome, PadError)]
        if errors and not offered:
            raise errors[0]
        # Arrays that cannot be one field are the better explanation, unless the first reading is a good one.
        is_good = offered and offered[0].rank < Rank.DOUBTFUL and not _has_numbered_fields(offered[0].grid)
        if self.mixture and not is_good:
            return self.mixture
        doubts = (draft.doubt for draft in offered or self.all if draft.doubt)
        return next(doubts, "No convention says where the sequences are")


def _doubt_about_tables(draft: Draft) -> str:
    """Why its columns may not be fields: one is read twice, from tables that may be shards, or has several dtypes."""
    seen: dict[str, Group] = {}
    for group in draft.layouts:
        if group.first.is_table and (other := seen.setdefault(group.first.inner, group)) is not group:
            draft.rank = max(draft.rank, Rank.POSSIBLE_DIVIDER)
            return f"{other.first.where} and {group.first.where} are one column of two tables, so they may be shards"
        if group.first.is_table and not group.candidates.defaults.dtype and len(own := own_dtypes(group)) > 1:
            first, second, *_ = (f"{array.where} is {dtype.name}" for dtype, array in own.items())
            return f"{second} but {first}, so they are one field only with a dtype"
    return ""


def _is_lettered(level: Level) -> bool:
    """True if it has files that are named a, b, c. The letters x and y name fields."""
    if level.zone != "file" or not level.varies or max(map(len, level.names), default=0) != 1:
        return False
    return not FIELD_NAMES.issuperset(map(str.lower, level.names))


def _reads_all(draft: Draft) -> bool:
    """True if the draft leaves no plain array that a guess might divide."""
    return not draft.unread() and not all(group.can_be_plain for group in draft.layouts)


def _leaves_out_most(draft: Draft) -> bool:
    """True if a draft leaves out over half the arrays. A convention may, as it can hold for one table of many."""
    return draft.rank != Rank.CONVENTION and bool(2 * len(draft.unread()) > draft.grid.candidates.solid.sum() + 1)


def _place_in_order(draft: Draft) -> tuple[int, ...]:
    """The key of the order in which drafts are offered. Scripts pass `--reading N`, so the order must not change.

    Drafts that leave out most arrays come last, and odd ones before those. The others come by rank, then by how much
    they leave out, and then by whether their fields are named where paths usually name them.
    """
    grid = draft.grid
    left_out = len(draft.unread()) - int(grid.outside.sum()) + grid.demerit
    # Words at the end of a path more often name fields, as in demo_1/obs; before it, speakers or shards.
    early_fields = sum(level.varies and level not in grid.ids for level in grid.levels[:-1] if level.zone != "inner")
    late_ids = sum(level.zone == "inner" and not is_series(grid.id_names(level)) for level in grid.ids)
    is_odd = (late_ids > 0 and not draft.array_each) or not _may_hold_divider(grid)
    return _leaves_out_most(draft), is_odd, draft.rank, left_out, early_fields + late_ids


def _is_numbered_within(grid: Grid) -> bool:
    """Whether its fields differ only by their names within a container or a sequence's folder, as f0 and f1."""
    last = grid.levels[-1]
    is_last = all(level in grid.ids or not level.varies for level in grid.levels[:-1])
    return is_last and (last.zone == "inner" or bool(grid.ids)) and not NUMBERED_SHARD.search(last.names[0])


def _has_numbered_fields(grid: Grid) -> bool:
    """True if the groups differ only in their numbers, as cam0 and cam1 do, unless `action` is beside them."""
    solid = [group for group in grid.groups if group.is_solid]
    forms = Counter(unnumbered(["/".join(group.names) for group in solid]))
    is_shard = any(NUMBERED_SHARD.search("/".join(group.names)) for group in solid) and max(forms.values()) > 1
    return (is_shard or min(forms.values()) > 1) and not solid[0].first.is_column


def _may_hold_divider(grid: Grid) -> bool:
    """True unless the groups are numbered. np.savez's arr_0 and arr_1 may still be values and offsets."""
    return not _has_numbered_fields(grid) or (grid.groups[0].names[-1] in ("arr_0", "arr_1") and len(grid.groups) <= 4)


def _may_be_numbered_fields(groups: list[Group], draft: Draft) -> bool:
    """True if a few numbered groups, such as cam0 and cam1, have arrays that go together."""
    level, name = next(
        part for part, other in zip(groups[0].parts, groups[1].parts) if part != other and part[0] not in draft.grid.ids
    )
    if NUMBERED_SHARD.search(name) or not re.search("[A-Za-z]", name):
        return False
    if not draft.array_each:
        return level is groups[0].parts[-1][0] and level.zone == "inner"
    rows = [row for row in groups[0].rows if row in groups[1].by_row]
    shapes = [[group.by_row[row].shape for row in rows] for group in groups[:2]]
    is_below = draft.grid.levels.index(level) > draft.grid.levels.index(draft.grid.ids[-1])
    if len({len(shape) for column in shapes for shape in column}) != 1 or not (is_below or len(rows) >= 3):
        return False
    return lengths_agree(np.array(shapes[0]), np.array(shapes[1]))


class _Profile(NamedTuple):
    """What a field's sequences are like."""

    dtype: DType
    shapes: Ints  # of the sequences that no field lacks
    fixed: list[int | None]  # the size of each dimension that does not vary
    filled: int  # how many sequences hold anything

    @property
    def varies(self) -> bool:
        return None in self.fixed


def doubt_about_fields(draft: Draft, reading: Reading) -> str:
    """Why its fields might as well be one; empty if each two are told apart."""
    dataset = reading.dataset
    if len(dataset.fields) == 1:
        return ""
    profiles = {name: _profile(dataset, name) for name in dataset.fields}
    grid, is_table = draft.grid, draft.groups[next(iter(profiles))].first.is_table
    is_numbered = draft.stack is not None or (draft.array_each and is_series(grid.id_names(grid.ids[-1])))
    if (draft.array_each or is_table) and not is_numbered and not any(p.varies for p in profiles.values()):
        return f"Nothing varies in size in {some(profiles)}, so they may be flat or already padded"
    unnamed = [name for name in profiles if profiles[name].fixed and not _is_field_by_name(name, draft, reading)]
    for ours, theirs in combinations(unnamed, 2):
        divider = dataset.locations[ours].divider
        if divider and divider == dataset.locations[theirs].divider:
            continue
        one, other = profiles[ours], profiles[theirs]
        if not _differ(one, other) and not lengths_agree(one.shapes, other.shapes):
            return f"'{ours}' and '{theirs}' are alike and do not vary in length together, so they may be fields or not"
    return ""


def _is_field_by_name(name: str, draft: Draft, reading: Reading) -> bool:
    group, settings = draft.groups[name], reading.fields[name]
    if settings.get("key") or settings.get("dims") == () or group.first.is_column or group.name.endswith(".values"):
        return True
    letters = [other.lower() for other in reading.fields if len(other) == 1]
    return name.lower() in FIELD_NAMES and (len(name) > 1 or FIELD_NAMES.issuperset(letters))


def _profile(dataset: Dataset, name: str) -> _Profile:
    field = dataset.fields[name]
    shapes = field.sequences.shapes
    filled = shapes[field.sequences.filled()] if shapes.shape[1] else shapes
    fixed = [int(column[0]) if len(column) and column.min() == column.max() else None for column in filled.T]
    if 0 < len(filled) < len(shapes) - len(dataset.missing) and None not in fixed:
        fixed[0] = None  # some are empty
    dtype = field.sequences.arrays[0].dtype if dataset.locations[name].dtype else field.dtype(name)
    return _Profile(dtype, np.delete(shapes, dataset.missing, axis=0), fixed, len(filled))


def _differ(ours: _Profile, theirs: _Profile) -> bool:
    """True if two fields differ in dtype, in their number of dimensions or in their fixed sizes."""
    if ours.dtype != theirs.dtype or len(ours.fixed) != len(theirs.fixed):
        return True
    sizes_differ = any(a is not None and b is not None and a != b for a, b in zip(ours.fixed, theirs.fixed))
    if sizes_differ and ours.varies and theirs.varies:
        return True
    telling = _TELLING - 1 if sizes_differ and len(ours.fixed) > 1 else _TELLING  # whole shapes recur less by chance
    return ours.fixed != theirs.fixed and min(ours.filled, theirs.filled) >= telling


def lengths_agree(ours: Ints, theirs: Ints) -> bool:
    """Whether a dimension of each varies, and is equal to the other's sequence by sequence."""
    return any((one == other).all() and (one != one[:1]).any() for one in ours.T for other in theirs.T)
