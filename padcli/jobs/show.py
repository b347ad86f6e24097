"""`padcli show`: find some rows of an output, and read where their data lies and a few of their values."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, Shape, as_column
from padcli.base.disk import IDS
from padcli.base.words import counted, shown, some
from padcli.columns.elements import not_ignored
from padcli.columns.ids import by_value, comparable
from padcli.errors import PolicyError
from padcli.kernel.boxes import Row, source_boxes
from padcli.outputs.manifest import PartInfo
from padcli.outputs.reader import OutputReader, pieces_in
from padcli.plan.pieces import Pieces, concatenated
from padcli.plan.placement import place_in_row

Run = tuple[int, int]  # the start and the stop of some elements of a sequence

FIRST_ROWS, LAST_ROWS = 5, 3  # the last ones show how a window overhangs the end, and a short packed row
_MOST_PARTS = 6
_MOST_ID_BYTES = 2**20  # a larger list of ids takes longer to parse than all the rest of an overview
_SCAN_ROWS = 2**18
_SEQUENCE_COLUMN = 3  # of `_segments`
_EDGE_VALUES = 16  # from each end of a vector, which is more than a line holds
_MOST_VECTORS = 3


class Span(NamedTuple):
    """Where a piece lies on one axis."""

    left: int  # in the row
    length: int
    runs: list[Run]  # in the sequence; none if the output does not record them


class Piece(NamedTuple):
    """A sequence, or a window of one, in a row."""

    sequence: int
    spans: dict[str, Span]


class Place(NamedTuple):
    """A row of an output."""

    part: int
    row: int  # counted through the part's batches


class StoredRow(NamedTuple):
    """A row and what it holds: one piece, or several if it is packed."""

    place: Place
    pieces: list[Piece]


class Kept(NamedTuple):
    """What all the rows of a sequence hold of it on one axis."""

    runs: list[Run]  # ascending, and apart from each other
    elements: int
    original: int | None  # its length before any cut; None if it may have been cut and the output does not say


class Found(NamedTuple):
    """A sequence's rows, in the order of its elements. A dropped one has none."""

    places: list[Place]
    kept: dict[str, Kept]


class Vector(NamedTuple):
    """The values along a field's last dimension, without padding. A long one has only those at its two ends."""

    position: Shape  # in the dimensions before
    length: int
    values: Array


class Values(NamedTuple):
    """The shape of a field's data in a piece, and its first and last vectors."""

    shape: Shape
    vectors: list[Vector]


class Targets(NamedTuple):
    """Which of a field's labels in a piece are not its `ignore` value."""

    number: int
    labels: int
    runs: list[Run]
    are_in_sequence: bool  # or else the runs count the piece's own elements, as the output does not say which it kept


def sample_places(output: OutputReader) -> list[Place]:
    """The rows for an overview: the first and the last few, or the first and the last of several parts."""
    count = len(output.parts)
    first, last = (FIRST_ROWS, LAST_ROWS) if count == 1 else (2, 1) if count < 4 else (1, 1)
    places = []
    for part in np.linspace(0, count - 1, min(count, _MOST_PARTS)).round().astype(int).tolist():
        places += [Place(part, row) for row in at_both_ends(output.parts[part].rows, first, last)]
    return places


def at_both_ends(count: int, first: int, last: int) -> list[int]:
    """The first and the last few numbers below `count`, each once."""
    return [*range(min(first, count)), *range(max(count - last, first), count)]


def ids_if_few(output: OutputReader) -> list[str] | None:
    """The ids, unless there are none or too many to read at once."""
    record = output.manifest.files.get(IDS)
    return output.ids if record and record.size <= _MOST_ID_BYTES else None


def number_of(output: OutputReader, name: str) -> int:
    """The number of the sequence with this id. An integer also finds its other spellings, as 7 does 007."""
    ids, out = output.ids, shown(output.out)
    if ids is None:
        raise PolicyError(f"The sequences of {out} have no ids. {_use_number(output)} To keep ids, pad with id_from.")
    if name in ids:
        return ids.index(name)
    value = by_value(name)
    numbers = [number for number, other in enumerate(ids) if by_value(other) == value]
    if len(numbers) == 1:
        return numbers[0]
    if numbers:
        spellings = some(repr(ids[number]) for number in numbers)
        raise PolicyError(f"{out} has no id {name!r}, and several that equal it: {spellings}. Give one of those.")
    # Ids that would repeat are led by their folder, which is easy to leave out.
    ending = f"/{comparable(name)}"
    alike = [other for other in ids if comparable(other).endswith(ending)]
    examples = alike[:3] or [ids[number] for number in at_both_ends(len(ids), 2, 1)]
    raise PolicyError(
        f"{out} has no id {name!r}. Its ids look like {', '.join(map(repr, examples))}, and {out}/{IDS} lists them all."
    )


def _use_number(output: OutputReader) -> str:
    return f"Give --sequence a number from 0 to {output.manifest.sequences - 1}."


def find(output: OutputReader, sequence: int) -> Found:
    """Scan each part's `_index` or `_segments` for a sequence."""
    if not 0 <= sequence < output.manifest.sequences:
        held = counted(output.manifest.sequences, "sequence")
        raise PolicyError(f"{shown(output.out)} has {held}, and no sequence {sequence}. {_use_number(output)}")
    tables, parts = [], []
    for number, part in enumerate(output.parts):
        entries = np.concatenate(list(_entries_of(output, part, sequence)))
        if len(entries):
            tables.append(_pieces_at(output, part, entries))
            parts += [number] * len(entries)
    if not tables:
        return Found([], {})
    pieces = concatenated(tables)
    starts = [spans.start for spans in pieces.spans.values() if spans.start is not None]
    lengths = [spans.length for spans in pieces.spans.values()]  # rows that overlap may each begin the sequence
    order = np.lexsort([pieces.row, *lengths, *starts])
    places = [Place(parts[at], int(pieces.row[at])) for at in order.tolist()]
    return Found(places, {axis: _kept(output, pieces, axis) for axis in pieces.spans})


def _entries_of(output: OutputReader, part: PartInfo, sequence: int) -> Iterator[Ints]:
    """The positions in a part's `_index` or `_segments` that name the sequence, a block of the table at a time."""
    if output.settings.packed:
        table, column = output.stored(part.path, "_segments"), _SEQUENCE_COLUMN
        count, columns = table.shape
    else:
        table, column = output.stored(part.path, "_index"), 0
        count, columns = part.rows, 1
    for first in range(0, count, _SCAN_ROWS):
        block = output.read(table, first * columns, (min(_SCAN_ROWS, count - first), columns))
        yield first + np.flatnonzero(block[:, column] == sequence)


def _pieces_at(output: OutputReader, part: PartInfo, entries: Ints) -> Pieces:
    """The pieces at these positions of `_index` or `_segments`, with their original lengths where those are stored."""
    if output.settings.packed:
        segments = output.take(output.stored(part.path, "_segments"), entries, 1)
        return pieces_in({"_segments": segments}, output.settings)._replace(row=segments[:, 0])
    names = [name for name in part.arrays if name.endswith((".lengths", ".starts", ".original_lengths"))]
    arrays = {name: output.take(output.stored(part.path, name), entries, output.leading) for name in [*names, "_index"]}
    pieces = pieces_in(arrays, output.settings)._replace(row=entries)
    for name, field in output.settings.fields.items():
        if (originals := arrays.get(f"{name}.original_lengths")) is not None:
            for axis, original in zip(field.ragged.values(), originals.reshape(len(entries), -1).T):
                pieces = pieces.with_spans(axis, pieces.spans[axis]._replace(original=original))
    return pieces


def _may_be_cut_unrecorded(output: OutputReader, axis: str, length: int) -> bool:
    """True if the sequence of a packed piece this long may have lost elements. Its original length is not stored."""
    report, settings = output.manifest.axes[axis], output.settings
    if not settings.packed or not report.truncated:
        return False
    return settings.in_windows(axis) or length == report.widths[-1]


def _runs(output: OutputReader, pieces: Pieces, axis: str) -> list[list[Run]]:
    """For each piece, the runs of its sequence that it holds. A cut with protected ends leaves up to three."""
    own, lengths = output.settings.axes[axis], pieces.spans[axis].length.tolist()
    row = Row((output.manifest.axes[axis].widths[-1],), {0: axis}, output.settings.axes)
    columns = []
    for boxes in source_boxes(pieces, row):
        start, extent = (as_column(sizes[0], len(lengths)) for sizes in (boxes.start, boxes.extent))
        columns.append(zip(start.tolist(), (start + extent).tolist()))
    runs = list(map(_joined, zip(*columns)))
    if output.settings.governing(axis).thins:  # the elements of a long sequence lie apart
        are_cut = (pieces.spans[axis].original > pieces.spans[axis].length).tolist()
        are_cut = [is_cut or _may_be_cut_unrecorded(output, axis, length) for is_cut, length in zip(are_cut, lengths)]
        return [[] if is_cut else held for is_cut, held in zip(are_cut, runs)]
    if own.protect_start or own.protect_end:  # only the original length says where those ends were
        return [[] if _may_be_cut_unrecorded(output, axis, length) else held for length, held in zip(lengths, runs)]
    return runs


def _joined(runs: Iterable[Run]) -> list[Run]:
    """The runs in order, without empty ones, and with those that touch or overlap made one."""
    joined: list[Run] = []
    for first, stop in sorted(runs):
        if joined and first <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        elif first < stop:
            joined.append((first, stop))
    return joined


def _kept(output: OutputReader, pieces: Pieces, axis: str) -> Kept:
    runs, spans = _joined(chain.from_iterable(_runs(output, pieces, axis))), pieces.spans[axis]
    longest = int(spans.length.max())
    count = sum(stop - first for first, stop in runs) if runs else longest
    if _may_be_cut_unrecorded(output, axis, longest):
        return Kept(runs, count, None)
    return Kept(runs, count, count if output.settings.packed else int(spans.original.max()))


def read_row(output: OutputReader, place: Place) -> StoredRow:
    """A row's pieces, from its own entries in the sidecars."""
    part = output.parts[place.part]
    pieces = _pieces_at(output, part, _entries_in_row(output, part, place.row))
    listed = [Piece(sequence, {}) for sequence in pieces.sequence.tolist()]
    for axis, spans in pieces.spans.items():
        lefts = as_column(place_in_row(pieces, output.settings.axes, axis, part.widths[axis]), len(listed))
        for piece, left, length, runs in zip(
            listed, lefts.tolist(), spans.length.tolist(), _runs(output, pieces, axis)
        ):
            piece.spans[axis] = Span(left, length, runs)
    return StoredRow(place, listed)


def _entries_in_row(output: OutputReader, part: PartInfo, row: int) -> Ints:
    """A row's positions in `_index` or `_segments`. The latter is in order of rows, so bisection finds them."""
    if not output.settings.packed:
        return np.array([row])
    table = output.stored(part.path, "_segments")
    count, columns = table.shape

    def row_of(entry: int) -> int:
        return int(output.read(table, entry * columns, (1,))[0])

    return np.arange(bisect_left(range(count), row, key=row_of), bisect_left(range(count), row + 1, key=row_of))


def read_values(output: OutputReader, place: Place, piece: Piece, name: str) -> Values:
    """A few of a field's values in a piece. A row may be huge, so only those are read."""
    part = output.parts[place.part]
    array = output.stored(part.path, name)
    row_shape = array.shape[output.leading :]
    row_start = place.row * math.prod(row_shape)
    if not row_shape:
        return Values((), [Vector((), 1, output.read(array, row_start, (1,)))])
    corner, shape = [0] * len(row_shape), list(row_shape)
    for dim, axis in output.settings.fields[name].ragged.items():
        corner[dim], shape[dim] = piece.spans[axis].left, piece.spans[axis].length
    vectors = []
    for position, length in _vector_positions(output, place, name, corner, shape):
        in_row = [low + at for low, at in zip(corner, (*position, 0))]
        values = np.empty(0, array.dtype)
        if length:
            first = row_start + int(np.ravel_multi_index(in_row, row_shape))
            head = min(length, _EDGE_VALUES)
            tail = min(length - head, _EDGE_VALUES)
            values = output.read(array, first, (head,))
            if tail:
                values = np.concatenate([values, output.read(array, first + length - tail, (tail,))])
        vectors.append(Vector(position, length, values))
    return Values(tuple(shape), vectors)


def read_targets(output: OutputReader, place: Place, piece: Piece, name: str) -> Targets | None:
    """The targets of a field in a piece. None unless it is labelled, and ragged on its first dimension alone."""
    field = output.settings.fields[name]
    if not field.has_targets or list(field.ragged) != [0]:
        return None
    array, span = output.stored(output.parts[place.part].path, name), piece.spans[field.ragged[0]]
    width, *element = array.shape[output.leading :]
    size = math.prod(element)
    runs: list[Run] = []
    count, at = 0, place.row * width + span.left
    for start, stop in span.runs or [(0, span.length)]:
        for first in range(start, stop, step := max(_SCAN_ROWS // max(size, 1), 1)):
            values = output.read(array, at * size, (min(step, stop - first), size))
            is_target = not_ignored(values, field.ignore)
            edges = first + np.flatnonzero(np.diff(is_target.any(axis=1), prepend=False, append=False))
            runs += zip(edges[::2].tolist(), edges[1::2].tolist())
            count, at = count + int(is_target.sum()), at + len(values)
    return Targets(count, span.length * size, _joined(runs), bool(span.runs))


def _vector_positions(
    output: OutputReader, place: Place, name: str, corner: list[int], shape: list[int]
) -> list[tuple[Shape, int]]:
    """The position and the length of a piece's first and last vectors, or of all if they are few."""
    if 0 in shape:
        return []
    part = output.parts[place.part]
    if f"{name}.inner_lengths" not in part.arrays:
        return [(position, shape[-1]) for position in _end_positions(shape[:-1])]
    stored = output.stored(part.path, f"{name}.inner_lengths")
    inner = output.take(stored, np.array([place.row]), output.leading)[0, corner[0] :]
    if len(shape) == 2:
        return [(position, int(inner[position[0]])) for position in _end_positions(shape[:1])]
    # Each element of a list is itself an array, so the last one is that of the last list that has any.
    filled = np.flatnonzero(inner[: shape[0]]).tolist()
    if not filled:
        return []
    first = (filled[0], *[0] * (len(shape) - 2))
    last = (filled[-1], int(inner[filled[-1]]) - 1, *(size - 1 for size in shape[2:-1]))
    return [(position, shape[-1]) for position in sorted({first, last})]


def _end_positions(shape: list[int]) -> list[Shape]:
    if math.prod(shape) <= _MOST_VECTORS:
        return list(np.ndindex(*shape))
    return [(0,) * len(shape), tuple(size - 1 for size in shape)]
