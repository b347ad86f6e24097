"""Readings in which each array holds many sequences: it is ragged already, or a divider fits it."""

import os
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.words import some
from padcli.errors import AdvisedError, PadError
from padcli.formats.abilities import DeclaredVariable, without_empty_rows
from padcli.formats.base import SourceArray
from padcli.sources.divide import layouts
from padcli.sources.divide.cache import under_key
from padcli.sources.divide.dividers import OPEN_ENDED, PADDED, Divider, Division, joined_ends
from padcli.sources.divide.layouts import Divided
from padcli.sources.find.patterns import Pattern
from padcli.sources.recognise.drafts import LABEL, Draft, Layout, Rank
from padcli.sources.recognise.grids import Candidates, Grid, Group
from padcli.sources.recognise.levels import STATISTICS, divider_kinds, words_in

Counts = dict[int, int]  # the sequences in each of a group's arrays, by its row of the grid
_MOST_VARIANTS = 3


class Proposal(NamedTuple):
    """A group that may divide others; or several, whose end flags are or-ed."""

    groups: tuple[Group, ...]
    kind: str
    column: int | None = None
    is_likely: bool = False  # of a guess: chance would hardly explain its fit
    is_veto: bool = False  # of a guess: it is cause for a question, and not only worth offering in one

    @property
    def layout(self) -> Layout:
        return {self.kind: list(self.groups)} | ({} if self.column is None else {"column": self.column})

    def dividers(self, rows: Sequence[int]) -> list[Divider]:
        return [Divider(self.kind, g.by_row[row], self.column) for row in rows for g in self.groups if row in g.by_row]

    def divisions(self, rows: Sequence[int] | None = None) -> dict[int, Division | str]:
        rows = self.groups[0].rows if rows is None else rows
        cache = self.groups[0].candidates.cache
        if len(self.groups) == 1:
            return dict(zip(rows, cache.divisions(self.dividers(rows))))
        by_row: dict[int, Division | str] = {}
        for row in rows:
            divisions = cache.divisions(self.dividers([row]))
            sound = [division for division in divisions if not isinstance(division, str)]
            by_row[row] = joined_ends(sound) if len(sound) == len(divisions) else "one of them holds no flags"
        return by_row

    def misfits(self, values: Group, rows: Sequence[int] | None = None) -> list[AdvisedError | None]:
        """For each shard that has both, why the arithmetic does not fit, or None if it does."""
        divisions = self.divisions(rows)
        shared = [row for row in divisions if row in values.by_row]
        return [_misfit(values.by_row[r], self.dividers([r])[0], divisions[r], values.candidates) for r in shared]

    def fits(self, values: Group, rows: Sequence[int] | None = None) -> bool:
        misfits = self.misfits(values, rows)
        return bool(misfits) and not any(misfits)


def _misfit(
    values: SourceArray, divider: Divider, division: Division | str, candidates: Candidates
) -> AdvisedError | None:
    if isinstance(division, str):
        return layouts.misfit(values, divider, division)
    if divider.kind == "group_by":
        values = without_empty_rows(values)
    divided, ragged = Divided(values, divider, division), candidates.defaults.ragged
    try:
        if values.content != "numbers" and (divider.kind == "shapes" or not values.needs_decoding):
            layouts.reshaped(divided, under_key(candidates.cache.elements([values])[0], None, values))
        elif divider.kind in PADDED:
            divided = divided._replace(values=candidates.cache.as_plain([values])[0] or values)
            layouts.padded_dimensions(layouts.for_axes(divided, ragged), list(ragged))
        else:
            layouts.closed_bounds(divided, layouts.flat_dimension(divided, list(ragged)))
    except AdvisedError as error:
        return error
    except PadError as error:
        return AdvisedError(str(error).removesuffix("."), "")
    return None


def named_dividers(grid: Grid) -> list[list[Proposal]]:
    """For each group that the policy, its file or its name declares a divider, the kinds that it may be."""
    default = grid.candidates.defaults
    if default.divider and default.divider_patterns:
        kind, patterns = default.divider[0], map(Pattern, default.divider_patterns)
        matched = [{match.array for match in grid.candidates.catalog.require(p, f"the {kind}")} for p in patterns]
        groups = [[group for group in grid.groups if group.first in arrays] for arrays in matched]
        return [[Proposal(together, kind, default.column)] for together in zip(*groups)]
    if default.divider or default.rows:
        return []
    names = {tuple(group.names) for group in grid.groups}
    named = []
    for group in grid.groups:
        first = group.first
        declared = first.divider_kind if isinstance(first, DeclaredVariable) else None
        kinds = (declared,) if declared else divider_kinds(group.name)
        if group.name.endswith("_index") and (*group.names[:-1], group.name.removesuffix("_index")) in names:
            kinds = ("ends",)
        if first.is_table:  # its columns are equally long
            kinds = tuple(kind for kind in kinds if kind in ("start_flags", "shapes"))
        is_column = len(first.shape) == 1 or first.shape[1:] == (1,)
        if kinds and first.content == "numbers" and (is_column or (kinds == ("shapes",) and len(first.shape) == 2)):
            named.append([Proposal((group,), kind) for kind in kinds])
    return named


def fitting_dividers(grid: Grid) -> tuple[list[Proposal], list[AdvisedError | None]]:
    """The named dividers that fit some group; and, shard by shard, the misfits of one that should and does not."""
    named = named_dividers(grid)
    fitting = []
    misfits: list[AdvisedError | None] = []
    for kinds in named:
        divider = kinds[0].groups[0]
        others = [group for group in values_for(kinds[0], grid) if group not in {k[0].groups[0] for k in named}]
        others.sort(key=lambda group: (_closeness(divider, group), group.first.shape[0]), reverse=True)
        if proposal := next((p for p, values in product(kinds, others) if p.fits(values)), None):
            fitting.append(proposal)
        elif others and not _is_label(divider, others, grid):
            misfits = misfits or kinds[0].misfits(others[0])
    return fitting, misfits


def values_for(proposal: Proposal, grid: Grid) -> list[Group]:
    """The groups that it could divide."""
    groups = [group for group in grid.groups if group.is_solid and group.first.shape and group not in proposal.groups]
    return groups if proposal.kind == "shapes" else [group for group in groups if group.can_be_plain]


def _is_label(group: Group, others: list[Group], grid: Grid) -> bool:
    """True if a group with a divider's name is only a label, as `lengths` is beside a vlen array."""
    rows = group.first.shape[0]
    ragged = [other for other in grid.groups if other.is_ragged and other.first.shape[0] == rows]
    return bool(ragged) and all(other.first.shape[0] == rows for other in others)


def _closeness(divider: Group, values: Group) -> tuple[int, int]:
    """A score that is highest for the divider whose path shares most words with the values, and has fewest others."""
    ours, theirs = (words_in("/".join(group.names)) for group in (divider, values))
    shared = len(os.path.commonprefix([ours, theirs])) + len(os.path.commonprefix([ours[::-1], theirs[::-1]]))
    return shared, -len(ours)


def shard_drafts(grid: Grid, proposals: list[Proposal], rank: Rank) -> list[Draft]:
    """The drafts with these dividers: one, unless they disagree or give different numbers of sequences."""
    choices = _choices(grid, proposals)
    first = {group: options[0] for group, options in choices.items()}
    variants = [first]
    for group, options in choices.items():
        variants += [first | {group: option} for option in options[1:]]
    drafts = []
    for variant in variants[:_MOST_VARIANTS]:
        drafts += _tables(grid, variant, proposals, rank)
    if len(drafts) < 2:
        return drafts
    listed = some(group.first.where for group in choices)
    doubt = f"{listed} can be divided in more than one way, or hold different numbers of sequences"
    return [replace(draft, doubt=doubt) for draft in drafts]


class _Choice(NamedTuple):
    layout: Layout
    counts: Counts


def _choices(grid: Grid, proposals: list[Proposal]) -> dict[Group, list[_Choice]]:
    """For each group that holds many sequences, the ways that it may."""
    default = grid.candidates.defaults
    dividers = {group for proposal in proposals for group in proposal.groups}
    claims: dict[Group, list[Proposal]] = {}
    for proposal in proposals:
        values = [g for g in values_for(proposal, grid) if g not in dividers and proposal.fits(g)]
        if proposal.kind in OPEN_ENDED and values:  # these fit any array that is long enough
            longest = max(values, key=lambda g: (_closeness(proposal.groups[0], g), sum(_rows(g).values())))
            values = [group for group in values if _rows(group) == _rows(longest)]
        counts = {row: d.sequences for row, d in proposal.divisions().items() if not isinstance(d, str)}
        top = max((_closeness(proposal.groups[0], group) for group in values), default=None)
        for group in values:
            # With as many elements as sequences, it is rather a label, unless the divider is named after it.
            if _rows(group) != counts or proposal.kind in PADDED or _closeness(proposal.groups[0], group) == top:
                claims.setdefault(group, []).append(proposal)
    choices: dict[Group, list[_Choice]] = {}
    for group in grid.groups:
        if group in claims:
            choices[group] = _closest(group, claims[group])
        elif group.is_ragged:
            choices[group] = [_Choice({default.divider[0]: None} if default.divider else {}, _rows(group))]
        elif group.is_solid and (default.rows or default.padded_value is not None) and len(group.first.shape) > 1:
            choices[group] = [_Choice({}, _rows(group))]
        elif group.is_solid and default.end_value is not None and len(group.first.shape) == 1:
            choices[group] = [_Choice({}, {})]
    # Where there are as many elements as sequences, all but one of the divided arrays may be labels.
    one_each = [group for group in claims if _rows(group) == choices[group][0].counts]
    one_each = [group for group in one_each if choices[group][0].layout.keys().isdisjoint(PADDED)]
    for group in one_each[1:]:
        if not group.is_ragged:
            choices[group].append(_Choice(LABEL, _rows(group)))
    return choices


def _closest(group: Group, proposals: list[Proposal]) -> list[_Choice]:
    """A choice for each way that the closest dividers cut the group. Shapes are preferred, and then offsets."""
    top = max(_closeness(proposal.groups[0], group) for proposal in proposals)
    closest = [proposal for proposal in proposals if _closeness(proposal.groups[0], group) == top]
    ways: dict[bytes, _Choice] = {}
    for proposal in sorted(closest, key=lambda proposal: (proposal.kind != "shapes", proposal.kind != "offsets")):
        divisions = {row: d for row, d in proposal.divisions().items() if not isinstance(d, str)}
        bounds = np.concatenate([d.bounds for d in divisions.values()]).tobytes() if len(closest) > 1 else b""
        ways.setdefault(bounds, _Choice(proposal.layout, {row: d.sequences for row, d in divisions.items()}))
    return list(ways.values())


def _tables(grid: Grid, chosen: dict[Group, _Choice], proposals: list[Proposal], rank: Rank) -> list[Draft]:
    """A draft for each set of fields with equally many sequences, with their labels; the longest first."""
    tables: list[tuple[Counts, dict[Group, Layout]]] = []
    for group, (layout, counts) in chosen.items():
        if (fields := next((fields for known, fields in tables if _agree(known, counts)), None)) is None:
            tables.append((counts, fields := {}))
        fields[group] = layout
    drafts = []
    for counts, fields in sorted(tables, key=lambda table: -sum(table[0].values())):
        used = [proposal for proposal in proposals if proposal.layout in fields.values()]
        whole = {group for proposal in proposals if proposal.column is None for group in proposal.groups}
        unused = whole.difference(group for proposal in used for group in proposal.groups)
        own, spare = {}, dict.fromkeys(unused if len(tables) == 1 else (), "a second divider")
        for group in grid.groups:
            if group in fields:
                own[group] = fields[group]
            elif group.name == "shape" and any(p.groups[0].name == "indptr" for p in used):
                spare[group] = "a sparse matrix's shape"
            elif group not in chosen and group not in whole and _can_label(group, counts, used):
                own[group] = LABEL
        drafts.append(Draft(grid, rank, own, spare=spare))
    return drafts


def _can_label(group: Group, counts: Counts, used: list[Proposal]) -> bool:
    if not group.is_solid or not counts or group.name.lower() in STATISTICS or not _agree(counts, _rows(group)):
        return False
    divisions = [division for proposal in used for division in proposal.divisions().values()]
    return all(isinstance(division, str) or division.ascending for division in divisions)


def _rows(group: Group) -> Counts:
    return {row: array.shape[0] if array.shape else -1 for row, array in group.by_row.items()}


def _agree(ours: Counts, theirs: Counts) -> bool:
    """True if the counts are equal in each shard that both have. A missing shard is for the scan to report."""
    return all(theirs.get(row, count) == count for row, count in ours.items())


def rows_draft(grid: Grid, layout: Layout, rank: Rank) -> Draft | None:
    """The draft in which each row is a sequence, in the plain arrays that have as many rows as the largest."""
    plain = [group for group in grid.groups if group.is_solid and group.first.content == "numbers"]
    if not (tables := [group for group in plain if len(group.first.shape) > 1]):
        return None
    counts = _rows(max(tables, key=lambda group: group.first.nbytes))
    fields = {group: layout if group in tables else LABEL for group in plain if _agree(counts, _rows(group))}
    return Draft(grid, rank, fields, doubt="Nothing says that each row is a sequence")
