"""The vetoes, each of which may put a draft in doubt, so that only a question offers it. The first one counts."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from padcli.base.words import some, unnumbered
from padcli.formats.abilities import is_saved
from padcli.formats.base import SourceArray
from padcli.sources.join.pairing import ID_NAME
from padcli.sources.recognise.alike import lengths_agree
from padcli.sources.recognise.conventions import Evidence, has_numbered_fields, may_hold_divider
from padcli.sources.recognise.drafts import Draft, Rank
from padcli.sources.recognise.grids import Grid, Group
from padcli.sources.recognise.guesses import Guesses
from padcli.sources.recognise.levels import FIELD_NAMES, HANDFUL, NUMBERED_SHARD, Level, is_series
from padcli.sources.recognise.spelling import own_dtypes


class Doubt(NamedTuple):
    """Why a draft cannot be taken without asking."""

    reason: str
    rank: Rank | None = None  # that the draft then has
    is_rivalry: bool = False  # some of its ids may be another draft's fields
    numbered_rival: Grid | None = None  # whose fields are numbered, and yet worth offering


def first_doubt(draft: Draft, evidence: Evidence) -> Doubt | None:
    """What the first veto says against a draft."""
    return next(filter(None, (veto(draft, evidence) for veto in VETOES)), None)


def _odd_grid(draft: Draft, evidence: Evidence) -> Doubt | None:
    return Doubt(draft.grid.doubt) if draft.grid.doubt else None


def _encoded_images(draft: Draft, evidence: Evidence) -> Doubt | None:
    encoded = [group.first for group in draft.layouts if _has_rows_of_bytes(group.first)]
    if not encoded or draft.array_each:
        return None
    return Doubt(f"{encoded[0].where} holds rows of bytes, which may be encoded images", Rank.POSSIBLE_DIVIDER)


def _unread_arrays(draft: Draft, evidence: Evidence) -> Doubt | None:
    if not (unread := draft.unread()):
        return None
    if all(map(_has_rows_of_bytes, unread)):
        return Doubt(f"{unread[0].where} holds rows of bytes, which may be encoded images")
    listed = some(f"{array.where} {array.shape}" for array in unread[:HANDFUL])
    return Doubt(draft.doubt or f"No field accounts for {listed}")


def _unlike_columns(draft: Draft, evidence: Evidence) -> Doubt | None:
    """A column is read twice, from tables that may be shards, or has several dtypes."""
    seen: dict[str, Group] = {}
    for group in [group for group in draft.layouts if group.first.is_table]:
        if (other := seen.setdefault(group.first.inner, group)) is not group:
            reason = f"{other.first.where} and {group.first.where} are one column of two tables, so they may be shards"
            return Doubt(reason, max(draft.rank, Rank.POSSIBLE_DIVIDER))
        if not evidence.candidates.defaults.dtype and len(own := own_dtypes(group)) > 1:
            first, second, *_ = (f"{array.where} is {dtype.name}" for dtype, array in own.items())
            return Doubt(f"{second} but {first}, so they are one field only with a dtype")
    return None


def _numbered_fields(draft: Draft, evidence: Evidence) -> Doubt | None:
    if not has_numbered_fields(draft.grid):
        return None
    return Doubt(f"{some(group.first.where for group in draft.layouts)} are numbered as ids or shards are")


def _lettered_fields(draft: Draft, evidence: Evidence) -> Doubt | None:
    grid = draft.grid
    is_file_of_many = grid.groups[0].first.root or not draft.array_each
    if not is_file_of_many or not any(_is_lettered(level) for level in grid.levels if level not in grid.ids):
        return None
    return Doubt(f"{some(group.first.where for group in draft.layouts)} are lettered as shards are", Rank.DOUBTFUL)


def _shards_named_unlike(draft: Draft, evidence: Evidence) -> Doubt | None:
    grid = draft.grid
    are_given = grid.candidates.are_splits or grid.groups[0].first.outer_file in grid.candidates.given
    for level in () if draft.array_each else grid.ids:
        forms = Counter(unnumbered(names := grid.id_names(level)))
        if len(forms) > 1 and (level.zone == "inner" or (max(forms.values()) > 1 and not are_given)):
            return Doubt(f"{some(names)} may be shards of one dataset, or different things")
    return None


def _conventions_own_doubt(draft: Draft, evidence: Evidence) -> Doubt | None:
    return Doubt(draft.doubt) if draft.doubt else None


def _named_divider(draft: Draft, evidence: Evidence) -> Doubt | None:
    if draft.array_each and any(evidence.named.values()):
        return Doubt("An array with the name of a divider fits its neighbours")
    all_its_own_fit = evidence.named[draft.grid] and not any(evidence.misfits[draft.grid])
    return Doubt(evidence.misfit.problem) if evidence.misfit and not all_its_own_fit else None


def _rival_draft(draft: Draft, evidence: Evidence) -> Doubt | None:
    """Some of its ids are the fields of another draft."""
    rivals = [one for one in evidence.drafts if one.array_each == draft.array_each and one.grid is not draft.grid]
    for rival in [rival for rival in rivals if rival.grid.shares_ids or not draft.array_each]:
        for parts in rival.grid.splits_of(draft.grid):
            if len(groups := [group for group in parts if group in rival.layouts]) < 2:
                continue
            are_numbered = is_series(["/".join(group.names) for group in groups])
            if not are_numbered or _may_be_numbered_fields(groups, rival):
                reason = f"{some(group.first.where for group in groups)} share their ids, so they may be fields or not"
                return Doubt(reason, is_rivalry=True, numbered_rival=rival.grid if are_numbered else None)
    return None


def _guessed_divider(draft: Draft, evidence: Evidence) -> Doubt | None:
    """An array that is taken for a sequence also fits as a divider, here or in a grid that holds the same arrays."""
    if not draft.array_each:
        return None
    flat = [grid for grid in evidence.grids if not grid.ids and len(draft.layouts) == 1 and may_hold_divider(grid)]
    crossed = [one.grid for one in evidence.drafts if one.array_each and not one.grid.demerit and one.grid.shares_ids]
    for grid in (draft.grid, *flat, *(grid for grid in crossed if not has_numbered_fields(grid))):
        if guess := next((guess for guess in evidence.guesses(grid).all if guess.is_veto), None):
            first = guess.groups[0].first
            is_id_column = not guess.is_likely and first.is_table and ID_NAME.search(first.inner)
            return Doubt(Guesses.doubt(guess), max(draft.rank, Rank.DOUBTFUL) if is_id_column else None)
    return None


VETOES: list[Callable[[Draft, Evidence], Doubt | None]] = [
    _odd_grid,
    _encoded_images,
    _unread_arrays,
    _unlike_columns,
    _numbered_fields,
    _lettered_fields,
    _shards_named_unlike,
    _conventions_own_doubt,
    _named_divider,
    _rival_draft,
    _guessed_divider,
]


def _has_rows_of_bytes(array: SourceArray) -> bool:
    return array.content == "vlen" and array.dtype == np.uint8 and not is_saved(array)


def _is_lettered(level: Level) -> bool:
    """True if it has files that are named a, b, c. The letters x and y name fields."""
    if level.zone != "file" or not level.varies or max(map(len, level.names), default=0) != 1:
        return False
    return not FIELD_NAMES.issuperset(map(str.lower, level.names))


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
