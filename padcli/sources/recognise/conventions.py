"""The conventions, each of which drafts the readings that it finds in a grid, and the evidence that they go by."""

from collections import Counter
from collections.abc import Callable

from padcli.base.words import unnumbered
from padcli.errors import AdvisedError
from padcli.sources.recognise.array_each import array_each, may_be_shards
from padcli.sources.recognise.drafts import Draft, Rank
from padcli.sources.recognise.grids import Candidates, Grid, grids
from padcli.sources.recognise.guesses import Guesses
from padcli.sources.recognise.levels import HANDFUL, NUMBERED_SHARD
from padcli.sources.recognise.shards import Proposal, fitting_dividers, shard_drafts


class Evidence:
    """What is known of some arrays: their grids, the dividers that fit there, and each convention's drafts."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        self.is_stated = bool(candidates.defaults.divider or candidates.defaults.rows)  # how arrays hold sequences
        found, self.mixture = grids(candidates)
        found.sort(key=lambda grid: (has_numbered_fields(grid), grid.demerit))
        # Many numbered fields are no rival to the same arrays as shards, and trying them takes quadratic time.
        self.grids = found[:1] + [g for g in found[1:] if g.group_count <= 2 * HANDFUL or not has_numbered_fields(g)]
        self.named: dict[Grid, list[Proposal]] = {}  # the dividers that have an exact name, and fit
        self.misfits: dict[Grid, list[AdvisedError | None]] = {}  # shard by shard, of one that does not
        for grid in self.grids:
            self.named[grid], self.misfits[grid] = fitting_dividers(grid)
        self._misfit_grid = next((g for g in self.grids if any(self.misfits[g]) and not has_numbered_fields(g)), None)
        self._guesses: dict[Grid, Guesses] = {}
        self.drafts = [draft for grid in self.grids for convention in CONVENTIONS for draft in convention(grid, self)]

    @property
    def misfit(self) -> AdvisedError | None:
        """The first error of a divider that has an exact name, and does not fit."""
        return next(filter(None, self.misfits[self._misfit_grid])) if self._misfit_grid else None

    @property
    def misfit_is_damage(self) -> bool:
        """Whether that divider fits in other shards, or its grid is named as shards are."""
        grid = self._misfit_grid
        return grid is not None and (not all(self.misfits[grid]) or may_be_shards(grid))

    def guesses(self, grid: Grid) -> Guesses:
        """The dividers that fit in this grid by their arithmetic alone. They are looked for once, when asked for."""
        if grid not in self._guesses:
            self._guesses[grid] = Guesses(grid)
        return self._guesses[grid]


def _many_in_an_array(grid: Grid, evidence: Evidence) -> list[Draft]:
    """The arrays are ragged already, or one with the name of a divider fits them."""
    return shard_drafts(grid, evidence.named[grid], Rank.CONVENTION)


def _an_array_each(grid: Grid, evidence: Evidence) -> list[Draft]:
    """Each array is one sequence, where nothing divides them."""
    draft = None if evidence.is_stated or evidence.named[grid] else array_each(grid)
    return [draft] if draft else []


CONVENTIONS: list[Callable[[Grid, Evidence], list[Draft]]] = [_many_in_an_array, _an_array_each]


def has_numbered_fields(grid: Grid) -> bool:
    """True if the groups differ only in their numbers, as cam0 and cam1 do, unless `action` is beside them."""
    solid = [group for group in grid.groups if group.is_solid]
    forms = Counter(unnumbered(["/".join(group.names) for group in solid]))
    is_shard = any(NUMBERED_SHARD.search("/".join(group.names)) for group in solid) and max(forms.values()) > 1
    return (is_shard or min(forms.values()) > 1) and not solid[0].first.is_column


def may_hold_divider(grid: Grid) -> bool:
    """True unless the groups are numbered. np.savez's arr_0 and arr_1 may still be values and offsets."""
    return not has_numbered_fields(grid) or (grid.groups[0].names[-1] in ("arr_0", "arr_1") and len(grid.groups) <= 4)
