"""The plan's types, and how the windows of a sequence are put together again."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from padcli.base.arrays import Array, Ints, Shape, Size, boundaries, run_bounds
from padcli.base.words import percent
from padcli.plan.thinning import Thinning
from padcli.policy.settings import Settings


class Spans(NamedTuple):
    """What each piece keeps on one axis."""

    original: Ints  # the sequence's length before any cut
    start: Ints | None  # elements skipped, after the protected ones; negative if it overhangs; None if all are 0
    length: Ints  # the real elements in the window

    @property
    def first(self) -> Size:
        """The elements skipped before the window's first real one."""
        return 0 if self.start is None else np.maximum(self.start, 0)

    def take(self, which: Array | slice) -> "Spans":
        length = self.length[which]
        original = length if self.original is self.length else self.original[which]
        return Spans(original, None if self.start is None else self.start[which], length)


class Pieces(NamedTuple):
    """Sequences, or windows of them, each bound for one row."""

    sequence: Ints
    spans: dict[str, Spans]
    row: Ints  # in the part; ascending
    place: Ints | None = None  # the offset in a packed row

    @property
    def are_packed(self) -> bool:
        """Whether a row may hold several."""
        return self.place is not None

    @property
    def is_every_sequence(self) -> bool:
        """True while piece n is still sequence n, as planning begins. The two columns are then one array."""
        return self.sequence is self.row

    def take(self, which: Array | slice, row: Ints | None = None) -> "Pieces":
        """Some of the pieces, bound for the same rows or for new ones."""
        spans = {axis: spans.take(which) for axis, spans in self.spans.items()}
        place = None if self.place is None else self.place[which]
        return Pieces(self.sequence[which], spans, self.row[which] if row is None else row, place)

    def selected(self, positions: Ints, row: Ints) -> "Pieces":
        """The pieces at these positions, bound for new rows. They are not packed yet."""
        if not self.is_every_sequence:
            return self.take(positions, row)
        # A piece's position is then its sequence's number, which spares a large array and a slow gather.
        return Pieces(positions, {axis: spans.take(positions) for axis, spans in self.spans.items()}, row)

    def repeated(self, counts: Ints) -> "Pieces":
        """Each piece as often as its count says, with a row for each."""
        positions = self.row.repeat(counts)
        return self.selected(positions, np.arange(len(positions)))

    def with_spans(self, axis: str, spans: Spans) -> "Pieces":
        return self._replace(spans=self.spans | {axis: spans})

    def on_axes(self, axes: Collection[str], settings: Settings) -> "Pieces":
        """The pieces with the spans of just these axes and of their leaders, as there may be very many others."""
        names = [*axes, *filter(None, (settings.axes[name].leader for name in axes))]
        return self._replace(spans={name: self.spans[name] for name in names})

    def in_rows(self, first: int, stop: int) -> "Pieces":
        return self.take(slice(*self.row.searchsorted((first, stop))))


class Part(NamedTuple):
    """Rows of one shape."""

    path: str
    widths: dict[str, int]
    rows: int  # without filler
    leading: Shape  # (rows,) or (batches, batch size), with filler
    pieces: Pieces


def concatenated(tables: list[Pieces]) -> Pieces:
    """One table of several. Each piece keeps the row that it has in its own."""
    if len(tables) == 1:
        return tables[0]
    spans = {}
    for axis in tables[0].spans:
        originals, starts, lengths = zip(*(pieces.spans[axis] for pieces in tables))
        start = None if starts[0] is None else np.concatenate(starts)
        spans[axis] = Spans(np.concatenate(originals), start, np.concatenate(lengths))
    sequences, _, rows, places = zip(*tables)
    place = None if places[0] is None else np.concatenate(places)
    return Pieces(np.concatenate(sequences), spans, np.concatenate(rows), place)


def pieces_of(parts: list[Part], chosen: Array) -> Pieces:
    """The pieces, in any part, of the sequences for which `chosen` is true."""
    return concatenated([part.pieces.take(chosen[part.pieces.sequence]) for part in parts])


class AxisReport(Struct, omit_defaults=True):
    """What an output keeps and loses on one axis."""

    widths: list[int]
    elements: int
    kept: int
    lost: int
    padding: int
    truncated: int
    split: int
    repeated: int = 0  # further copies of the elements of uneven lists, in the windows of another axis

    def padding_share(self, cells: int) -> str:
        """The padding as a percentage, given the sum of the rows' widths. Uneven lists have several to a row."""
        return percent(self.padding, max(cells, self.padding + self.kept + self.repeated))


class Plan(NamedTuple):
    """Every row of an output, and what they keep of the sequences."""

    sequences: int
    parts: list[Part]
    batches: Ints | None  # (part, batch in the part), in training order
    dropped: Ints
    reasons: dict[str, int]  # how many were dropped by each setting
    dropped_windows: dict[str, int]  # likewise
    axes: dict[str, AxisReport]
    kept: dict[str, Ints]  # how many elements of each sequence are in some row, on each axis
    limits: dict[str, int]  # the widest that a row can be on each axis
    buckets: list[int]
    reordered: bool
    thinnings: dict[str, Thinning]  # by axis. Its pieces count the elements that these leave


class Rejoined(NamedTuple):
    """What each window adds to its sequence."""

    repeated: Ints  # its first elements, which an earlier window has too
    added: Ints  # the rest
    offset: Ints  # of those, among all that is left of the sequence


def rejoin(sequence: Ints, spans: Spans) -> Rejoined:
    """The windows may come in any order. There may be very many, so few columns are held at once."""
    assert spans.start is not None
    order = np.lexsort((spans.length, spans.start, sequence))  # rows that overlap may each begin a sequence
    bounds = run_bounds(sequence[order])
    repeated = np.empty_like(order)
    repeated[order] = _overlaps(spans.start[order], spans.length[order], bounds)
    added = spans.length - repeated
    in_order = boundaries(added[order])[:-1]
    in_order -= in_order[bounds[:-1]].repeat(np.diff(bounds))
    offset = np.empty_like(order)
    offset[order] = in_order
    return Rejoined(repeated, added, offset)


def _overlaps(start: Ints, length: Ints, bounds: Ints) -> Ints:
    """How much of each window the one before has too. They are in order, and `bounds` divides them by sequence.

    `start` is overwritten.
    """
    first = np.maximum(start, 0, out=start)
    overlap = np.roll(first + length, 1)
    overlap[bounds[:-1]] = 0
    overlap -= first
    np.clip(overlap, 0, length, out=overlap)
    return overlap
