"""Choose among the drafts: the one sure reading, or else those that a question offers, and its first sentence."""

from typing import NamedTuple

from msgspec.structs import replace

from padcli.sources.recognise.alike import doubt_about_fields
from padcli.sources.recognise.array_each import may_be_shards, step_each
from padcli.sources.recognise.conventions import Evidence, has_numbered_fields, may_hold_divider
from padcli.sources.recognise.drafts import Draft, Rank
from padcli.sources.recognise.grids import Candidates, Grid
from padcli.sources.recognise.levels import NUMBERED_SHARD, is_series
from padcli.sources.recognise.readings import Reading
from padcli.sources.recognise.shards import rows_draft
from padcli.sources.recognise.spelling import Trials
from padcli.sources.recognise.vetoes import Doubt, first_doubt

_MOST_GUESSED_GRIDS = 4


class Drafts(NamedTuple):
    """All the ways to read some arrays, each with its doubt."""

    evidence: Evidence
    all: list[Draft]
    numbered_rivals: set[Grid]  # whose fields are numbered, and yet worth offering


def drafts_of(candidates: Candidates) -> Drafts:
    """The drafts of every convention, judged by every veto."""
    evidence, default = Evidence(candidates), candidates.defaults
    doubts = [first_doubt(draft, evidence) for draft in evidence.drafts]
    drafts = list(map(_doubted, evidence.drafts, doubts))
    if not default.dims or default.stack:
        drafts = _with_stacks(drafts, is_stated=bool(default.stack))
    return Drafts(evidence, drafts, {doubt.numbered_rival for doubt in doubts if doubt and doubt.numbered_rival})


def _doubted(draft: Draft, doubt: Doubt | None) -> Draft:
    if doubt is None:
        return draft
    rank = draft.rank if doubt.rank is None else doubt.rank
    return replace(draft, doubt=doubt.reason, rank=rank, is_rivalled=doubt.is_rivalry)


def _with_stacks(drafts: list[Draft], is_stated: bool) -> list[Draft]:
    """The drafts, and those in which each array is a step. The two are rivals, unless `stack` is stated."""
    others, stacks = [], []
    for draft in drafts:
        if not (stack := draft.array_each and step_each(draft)):
            others.append(draft)
        elif is_stated:
            stacks.append(replace(stack, doubt=draft.doubt))
        else:
            example = next(iter(draft.layouts)).first
            doubt = (
                draft.doubt or f"Each array has the shape of {example.where}, so it may be a sequence or a step of one"
            )
            others.append(replace(draft, doubt=doubt))
            stacks.append(replace(stack, doubt=doubt))
    return others + stacks


def after_scans(drafts: Drafts, trials: Trials) -> Drafts:
    """The drafts, with the doubts that a scan raises about those that had none."""

    def judged(draft: Draft) -> Draft:
        reading, _, doubt, groups = trials.of(draft)
        return replace(draft, doubt=doubt_about_fields(draft, reading, groups) if reading else doubt)

    return drafts._replace(all=[draft if draft.doubt else judged(draft) for draft in drafts.all])


def sure_reading(drafts: Drafts, trials: Trials) -> Reading | None:
    """The reading, if just one has no doubt. If its scan fails, it is the data that is at fault."""
    undoubted = [trials.of(draft) for draft in drafts.all if not draft.doubt]
    readings = [trial.reading for trial in undoubted if trial.reading]
    errors = [trial.error for trial in undoubted if trial.error]
    has_rival = any(draft.is_rivalled and not draft.unread() for draft in drafts.all)
    if errors and not readings and not has_rival:
        raise errors[0]
    return readings[0] if len({reading.identity() for reading in readings}) == 1 else None


def offers_among(drafts: Drafts) -> list[Draft]:
    """The drafts and the guesses that are worth trying for a question, the likeliest first."""
    offers = [replace(draft, rank=Rank.ARRAY_EACH) if _has_even_lists(draft) else draft for draft in drafts.all]
    evidence = drafts.evidence
    grids = [grid for grid in evidence.grids if may_hold_divider(grid) and not evidence.is_stated]
    for grid in grids[:_MOST_GUESSED_GRIDS]:
        if any(draft.grid is grid and draft.rank == Rank.CONVENTION and _reads_all(draft) for draft in offers):
            continue
        offers += evidence.guesses(grid).drafts(evidence.named[grid])
        if may_be_shards(grid) and (rows := rows_draft(grid, {"rows": True}, Rank.ROWS)):
            offers.append(rows)
    likely = [draft for draft in offers if may_hold_divider(draft.grid) or draft.grid in drafts.numbered_rivals]
    likely = likely or [draft for draft in offers if _is_numbered_within(draft.grid)]
    whole = [draft for draft in likely if not _leaves_out_most(draft)]
    return sorted(whole or likely, key=_place_in_order)


def raise_first_error(drafts: Drafts, offers: list[Draft], trials: Trials) -> None:
    """Where nothing could be offered: raise what the scan of some draft found wrong, unless a divider explains it."""
    for trial in trials.made_of([*drafts.all, *offers]):
        if trial.error and not drafts.evidence.misfit:
            raise trial.error


def problem_with(drafts: Drafts, offered: list[Draft], trials: Trials) -> str:
    """The sentence that opens the question."""
    evidence = drafts.evidence
    if evidence.misfit:
        return evidence.misfit.problem
    # Arrays that cannot be one field are the better explanation, unless the first reading is a good one.
    is_good = offered and offered[0].rank < Rank.DOUBTFUL and not has_numbered_fields(offered[0].grid)
    if evidence.mixture and not is_good:
        return evidence.mixture
    for draft in offered or drafts.all:
        if doubt := next((trial.doubt for trial in trials.made_of([draft])), "") or draft.doubt:
            return doubt
    return "No convention says where the sequences are"


def _has_even_lists(draft: Draft) -> bool:
    """Whether it takes lists of one size for sequences, though those are more often steps."""
    is_table = all(group.first.is_table for group in draft.layouts)
    return draft.rank == Rank.CONVENTION and is_table and all(group.can_be_plain for group in draft.layouts)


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
    is_odd = (late_ids > 0 and not draft.array_each) or not may_hold_divider(grid)
    return _leaves_out_most(draft), is_odd, draft.rank, left_out, early_fields + late_ids


def _is_numbered_within(grid: Grid) -> bool:
    """Whether its fields differ only by their names within a container or a sequence's folder, as f0 and f1."""
    last = grid.levels[-1]
    is_last = all(level in grid.ids or not level.varies for level in grid.levels[:-1])
    return is_last and (last.zone == "inner" or bool(grid.ids)) and not NUMBERED_SHARD.search(last.names[0])
