"""Arrays that divide their neighbours by their arithmetic alone. Such a reading is only ever offered."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from padcli.formats.base import OpenFiles, SourceArray
from padcli.sources.divide.dividers import PADDED, Division
from padcli.sources.join.pairing import ID_NAME
from padcli.sources.recognise.array_each import may_be_shards
from padcli.sources.recognise.drafts import LABEL, Draft, Rank
from padcli.sources.recognise.grids import Grid, Group
from padcli.sources.recognise.keys import KeyName, key_name
from padcli.sources.recognise.shards import Proposal, rows_draft, shard_drafts, values_for

_MOST_GROUPS, _MOST_COLUMNS, _MOST_BYTES = 256, 16, 2**28
_ROUNDS = (3, 32, None)  # shards tried; most guesses fail on the first few
_BY_ELEMENT = ("start_flags", "end_flags", "group_by")
_BY_SEQUENCE = ("offsets", "ends", "lengths", "starts", "splits")
_HINT = re.compile(r"id\b|ids\b|index|episode|group|start|end|term|done|timeout|len|size|count|mask|valid|split")


class Guesses:
    """The proposals that fit in one grid, though no name declares them. Likely ones come first."""

    def __init__(self, grid: Grid) -> None:
        self.grid, cache = grid, grid.candidates.cache
        self.all: list[Proposal] = []
        self.end_in_nan: list[Group] = []
        groups = [group for group in grid.groups if group.first.shape and not group.is_ragged]
        if not groups or len(groups) > _MOST_GROUPS:
            return
        firsts = [group.first for group in groups]
        samples = [plain or first for first, plain in zip(firsts, cache.as_plain(firsts))]
        probes = cache.map(_probe, samples, lambda array: array, lambda array: 0)
        self.end_in_nan = [group for group, (_, has_nan) in zip(groups, probes) if has_nan]
        left = [pair for group, (columns, _) in zip(groups, probes) for pair in self._proposals(group, columns)]
        for count in _ROUNDS:
            cache.divisions([d for p, _ in left for d in p.dividers(p.groups[0].rows[:count])])  # at once
            judged = [(self._judged(p, values, p.groups[0].rows[:count]), values) for p, values in left]
            left = [(guess, values) for guess, values in judged if guess and (guess.is_veto or may_be_shards(grid))]
        self.all = sorted((guess for guess, _ in left), key=_place_in_order)

    def _proposals(self, group: Group, columns: list[int | None]) -> Iterator[tuple[Proposal, list[Group]]]:
        """Each kind that the shapes allow, with the neighbours that it might divide."""
        first, row = group.first, group.rows[group.arrays.index(group.first)]
        if not columns or first.nbytes > _MOST_BYTES:
            return
        neighbours = [g for g in values_for(Proposal((group,), ""), self.grid) if row in g.by_row]
        as_long = [
            g
            for g in neighbours
            if all(g.by_row.get(r, a).shape[:1] == a.shape[:1] for r, a in zip(group.rows[:32], group.arrays))
        ]
        others = [
            g
            for g in neighbours
            if g not in as_long and (first.nbytes < 2**20 or g.by_row[row].shape[0] > first.shape[0])
        ]
        tables = [g for g in as_long if len(g.first.shape) > 1]
        is_narrow = len(first.shape) <= 2 and first.shape[1:] <= (_MOST_COLUMNS,)
        if is_narrow:
            divisible = ((_BY_SEQUENCE, others), (_BY_ELEMENT, as_long), (("padded_lengths",), tables))
            for column, (kinds, values) in product(columns, divisible):
                yield from ((Proposal((group,), kind, column), values) for kind in kinds if values)
        if len(first.shape) > 1 and len(columns) >= min(first.shape[1], _MOST_COLUMNS):
            if tables:
                yield Proposal((group,), "padded_mask"), tables
            if others and len(first.shape) == 2:
                yield Proposal((group,), "shapes"), others

    def _judged(self, proposal: Proposal, values: list[Group], rows: list[int]) -> Proposal | None:
        """The proposal with how likely it is, or None unless it divides a neighbour in each of these shards."""
        divisions = [d for d in proposal.divisions(rows).values() if not isinstance(d, str)]
        if len(divisions) < len(rows) or 2 * sum(division.sequences > 1 for division in divisions) < len(rows):
            return None
        if not (fitting := [group for group in values if proposal.fits(group, rows)]):
            return None
        kind, name = proposal.kind, proposal.groups[0].name.lower()
        if kind in PADDED:
            shapes = [d.shapes for d in divisions if d.shapes is not None]
            are_flags = kind == "padded_lengths" and all(table.max(initial=0) <= 1 for table in shapes)
            if are_flags or all((table == table[:1]).all() for table in shapes):
                return None
            is_square = all(array.shape[1:] == array.shape[:1] for array in proposal.groups[0].arrays)
            is_likely = bool(_HINT.search(name)) and not is_square and not any(d.scattered for d in divisions)
            return proposal._replace(is_likely=is_likely, is_veto=is_likely)
        lengths = [np.diff(division.bounds) for division in divisions]
        if (longest := max(int(column.max(initial=0)) for column in lengths)) <= 1:
            return None
        is_better_read = {"splits": not lengths[0][:1].all(), "group_by": proposal.groups[0].first.dtype == bool}
        if is_better_read.get(kind):  # as starts, or as flags
            return None
        if kind in _BY_ELEMENT:
            first = proposal.groups[0].first
            are_ids = kind == "group_by" and first.is_table and bool(ID_NAME.search(first.inner))
            is_likely = all(_is_orderly(kind, division, len(rows) > 1) for division in divisions)
            is_veto = is_likely or are_ids or self.grid.row_count == 1
            # A table may be sorted by any column, so a name says more than unbroken runs do.
            if (named := _key_name(proposal)) in (KeyName.OWNER, KeyName.NO_KEY):
                is_likely = named == KeyName.OWNER
            return proposal._replace(is_likely=is_likely, is_veto=is_veto)
        is_likely = not (kind == "lengths" and name.startswith("dur")) and kind not in ("splits", "shapes")
        if kind == "starts":  # nothing states the total, so the last sequence must be of a usual length
            arrays = max(fitting, key=lambda group: group.first.shape[0]).by_row
            tails = [arrays[r].shape[0] - d.bounds[-1] for r, d in zip(rows, divisions) if r in arrays and d.sequences]
            is_likely = max(tails) <= 4 * longest
        return proposal._replace(is_likely=is_likely, is_veto=is_likely)

    def drafts(self, named: list[Proposal]) -> Iterator[Draft]:
        """A draft for each guess, with the dividers that are `named`. Guesses of one name and kind go together."""
        likely = [guess for guess in self.all if guess.is_likely]
        choices: list[list[Proposal]] = []
        flags = [guess.groups[0] for guess in likely if guess.kind == "end_flags" and guess.column is None]
        if len(flags) > 1:
            choices.append([Proposal(tuple(flags), "end_flags", is_likely=True)])
        boundaries = {guess.groups: guess for guess in reversed(likely) if guess.kind in _BY_SEQUENCE}
        if len(boundaries) > 1:
            choices.append(list(boundaries.values()))
        alike: dict[tuple[object, ...], list[Proposal]] = {}
        for guess in self.all:
            alike.setdefault((guess.groups[0].name, guess.kind, guess.column), []).append(guess)
        for proposals in [*choices, *alike.values()]:
            rank = Rank.LIKELY_DIVIDER if proposals[0].is_likely else Rank.POSSIBLE_DIVIDER
            # Which of several flags ended an episode is worth keeping.
            flag_fields = dict.fromkeys(proposals[0].groups, proposals[0].layout) if proposals[0].groups[1:] else {}
            for draft in shard_drafts(self.grid, named + proposals, rank):
                yield replace(draft, layouts=draft.layouts | flag_fields, doubt=self.doubt(proposals[0]))
        if self.end_in_nan and (padded := rows_draft(self.grid, {"padded_value": "nan"}, Rank.LIKELY_DIVIDER)):
            unpadded = [g for g, layout in padded.layouts.items() if layout != LABEL and g not in self.end_in_nan]
            doubt = f"The rows of {self.end_in_nan[0].first.where} end in NaN, which may be padding"
            yield replace(padded, layouts=padded.layouts | {group: {"rows": True} for group in unpadded}, doubt=doubt)

    @staticmethod
    def doubt(proposal: Proposal) -> str:
        column = "" if proposal.column is None else f"Column {proposal.column} of "
        return f"{column}{proposal.groups[0].first.where} fits as the {proposal.kind} of the arrays beside it"


def _key_name(guess: Proposal) -> KeyName:
    """The kind of name that it has, if it is a table's column. Flags own no rows, whatever they are called."""
    first = guess.groups[0].first
    kind = key_name(first.inner) if first.is_table else KeyName.OTHER
    return kind if guess.kind == "group_by" else max(kind, KeyName.OTHER)


def _place_in_order(guess: Proposal) -> tuple[int, ...]:
    """Likely guesses come first, then those that are named as dividers often are, then whole arrays before columns.

    Of two owners, the one with more groups comes first, as a stay does before its patient, unless most are one row.
    """
    kind, groups = _key_name(guess), 0
    if kind == KeyName.OWNER:
        sizes = np.concatenate([np.diff(d.bounds) for d in guess.divisions().values() if not isinstance(d, str)])
        groups = len(sizes) if np.median(sizes) > 1 else 0
    is_hinted = bool(_HINT.search(guess.groups[0].name.lower()))
    return not guess.is_likely, kind, -groups, not is_hinted, guess.column is not None


def _is_orderly(kind: str, division: Division, several_shards: bool) -> bool:
    """True if no two flags are neighbours, or if ids come in unbroken runs that average two elements or more."""
    lengths = np.diff(division.bounds)
    if kind == "group_by":
        is_unbroken = division.runs == division.sequences
        return bool(is_unbroken and division.sequences >= (3 if several_shards else 2) and lengths.mean() >= 2)
    between_flags = lengths[:-1] if kind == "start_flags" else lengths[1 : division.marks]
    return bool((between_flags > 1).all())


def _probe(arrays: Sequence[SourceArray]) -> list[tuple[list[int | None], bool]]:
    """For each array, its columns of whole numbers and whether some rows end in NaN, judged by its first block."""
    probes: list[tuple[list[int | None], bool]] = []
    for array in arrays:
        if array.content != "numbers" or not array.nbytes or array.dtype.kind == "c":
            probes.append(([None] if array.content == "text" else [], False))
            continue
        with OpenFiles() as files:
            _, block = next(array.blocks(files))
        is_whole = block == np.floor(block) if block.dtype.kind == "f" else np.ones(block.shape, bool)
        if block.ndim == 1 or array.shape[1:] == (1,):
            probes.append(([None] if is_whole.all() else [], False))
            continue
        columns = np.flatnonzero(is_whole.reshape(*block.shape[:2], -1).all(axis=(0, 2)))[:_MOST_COLUMNS].tolist()
        ends_in_nan = (
            np.isnan(block[:, -1]).reshape(len(block), -1).all(axis=1).any() and not np.isnan(block[:, 0]).all()
        )
        probes.append(([*columns], bool(ends_in_nan)))
    return probes
