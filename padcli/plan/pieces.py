"""The plan's types."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from padcli.arrays import Array, Ints, Shape

# Names a sequence for a message, given its number and a field.
SequenceNamer = Callable[[int, str], str]


class Spans(NamedTuple):
    """What each piece keeps on one axis."""

    original: Ints  # the sequence's length before any cut
    start: Ints | None  # elements skipped before the window, after the protected ones; None if all are 0
    length: Ints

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

    def take(self, which: Array | slice, row: Ints | None = None) -> "Pieces":
        """Some of the pieces, bound for the same rows or for new ones."""
        spans = {axis: spans.take(which) for axis, spans in self.spans.items()}
        place = None if self.place is None else self.place[which]
        return Pieces(self.sequence[which], spans, self.row[which] if row is None else row, place)

    def in_rows(self, first: int, stop: int) -> "Pieces":
        return self.take(slice(*self.row.searchsorted((first, stop))))


class Part(NamedTuple):
    """Rows of one shape."""

    path: str
    widths: dict[str, int]
    rows: int  # without filler
    leading: Shape  # (rows,) or (batches, batch size), with filler
    pieces: Pieces


class AxisReport(Struct):
    """What an output keeps and loses on one axis."""

    widths: list[int]
    elements: int
    kept: int
    lost: int
    padding: int
    truncated: int
    split: int


class Plan(NamedTuple):
    sequences: int
    parts: list[Part]
    batches: Ints | None  # (part, batch in the part), in training order
    dropped: Ints
    reasons: dict[str, int]  # how many were dropped by each setting
    axes: dict[str, AxisReport]
    limits: dict[str, int]  # the widest that a row can be on each axis
    buckets: list[int]
    reordered: bool
