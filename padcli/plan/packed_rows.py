"""Several pieces to a row: whole, in the rows that the packer chose for their lengths, or laid end to end."""

import numpy as np

from padcli.arrays import Ints, boundaries, histogram, index_in_run, stable_order
from padcli.plan.arrange import row_order
from padcli.plan.pieces import Pieces, Spans
from padcli.plan.rng import permutation
from padcli.policy.settings import Axis, Pack, Settings


def in_packed_rows(pieces: Pieces, settings: Settings, name: str, width: int) -> Pieces:
    """The pieces in the rows that `pack: true` gives them. Within a row they keep the source's order."""
    lengths, count = pieces.spans[name].length, len(pieces.row)
    shuffled = settings.batch.order == "shuffle"
    row = pack_rows(lengths, settings.axes[name], width, settings.seed if shuffled else None)
    rows = int(row.max()) + 1
    if shuffled:
        renumbered = permutation(rows, settings.seed, "rows")
    else:
        first_piece = np.full(rows, count)
        np.minimum.at(first_piece, row, np.arange(count))
        order = stable_order(first_piece)
        if (by_length := row_order(np.bincount(row, lengths).astype(np.int64)[order], settings)) is not None:
            order = order[by_length]
        renumbered = np.empty(rows, np.int64)
        renumbered[order] = np.arange(rows)
    return _placed(pieces, renumbered[row], name)


def in_concatenated_rows(pieces: Pieces, settings: Settings, name: str, width: int) -> Pieces:
    """The pieces of `pack: concat`: the sequences as one stream, cut wherever a row ends."""
    step = width - settings.axes[name].overlap
    if settings.batch.order != "shuffle":
        pieces = _streamed(pieces, name, width, step)
        return _placed(pieces, pieces.row, name)
    pieces = pieces.selected(permutation(len(pieces.row), settings.seed, "concat"), pieces.row)
    full = max((int(pieces.spans[name].length.sum()) - width) // step + 1, 0)
    pieces = _streamed(pieces, name, width, step)
    renumbered = np.append(permutation(full, settings.seed, "rows"), full)  # a short row stays the last
    pieces.row[:] = renumbered[pieces.row]
    return _placed(pieces, pieces.row, name)


def _streamed(pieces: Pieces, name: str, width: int, step: int) -> Pieces:
    """The sequences end to end, in rows of this width that start at each multiple of `step`."""
    lengths = pieces.spans[name].length
    offsets = boundaries(lengths)
    last_row = max(-((width - int(offsets[-1])) // step), 0)
    first_row = offsets[:-1] - (width - step)  # there may be very many, so the columns are worked on in place
    first_row //= step
    np.clip(first_row, 0, last_row, out=first_row)  # an empty sequence may come after the last full row
    counts = offsets[1:] + (step - 1)
    counts //= step
    np.minimum(counts, last_row + 1, out=counts)
    counts -= first_row
    counts[lengths == 0] = 1
    row = index_in_run(counts)
    row += first_row.repeat(counts)
    start = row * step
    start -= offsets[:-1].repeat(counts)  # of the row, counted in the sequence
    original = pieces.spans[name].original.repeat(counts)
    length = start + width
    np.minimum(length, original, out=length)
    length -= np.maximum(start, 0, out=start)
    return Pieces(pieces.sequence.repeat(counts), {name: Spans(original, start, length)}, row)


def _placed(pieces: Pieces, row: Ints, name: str) -> Pieces:
    """The pieces sorted into these rows, each with its offset. Empty ones go last, so no segment number is skipped."""
    counts = np.bincount(row)
    is_empty = pieces.spans[name].length == 0
    keys = 2 * row + is_empty if is_empty.any() else row
    if (keys[1:] < keys[:-1]).any():
        pieces = pieces.selected(stable_order(keys), np.arange(len(counts)).repeat(counts))
    else:
        pieces = pieces._replace(row=row)
    place = boundaries(pieces.spans[name].length)[:-1]
    place -= place[boundaries(counts)[:-1]].repeat(counts)
    return pieces._replace(place=place)


def pack_rows(lengths: Ints, axis: Axis, width: int, seed: int | None) -> Ints:
    """The row of each piece. With a seed, chance decides which pieces of equal length are neighbours."""
    from padcli.plan.packing import pack_patterns

    cap = axis.pack.max_per_row if isinstance(axis.pack, Pack) else None
    distinct, counts = histogram(lengths)
    patterns = pack_patterns(distinct[distinct > 0], counts[distinct > 0], width, cap)
    firsts = boundaries(np.array([pattern.rows for pattern in patterns], np.int64)).tolist()
    runs = sorted(
        (length, first, pattern.rows, copies)
        for pattern, first in zip(patterns, firsts)
        for length, copies in zip(pattern.lengths, pattern.copies)
    )
    _, first_rows, rows, copies = np.array(runs, np.int64).reshape(-1, 4).T
    slots = (index_in_run(rows) + first_rows.repeat(rows)).repeat(copies.repeat(rows))
    if empties := len(lengths) - len(slots):
        slots = np.concatenate([_rows_for_empties(slots, firsts[-1], empties, cap), slots])
    if seed is None:
        by_length = stable_order(lengths)
    else:
        by_length = permutation(len(lengths), seed, "pack")
        by_length = by_length[stable_order(lengths[by_length])]
    row = np.empty(len(lengths), np.int64)
    row[by_length] = slots
    return row


def _rows_for_empties(slots: Ints, rows: int, empties: int, cap: int | None) -> Ints:
    """The rows of the empty sequences, which take no room but each take one of a row's places."""
    if cap is None:
        return np.arange(empties) % max(rows, 1)
    free = boundaries(np.minimum(cap - np.bincount(slots, minlength=rows), empties))
    beyond = np.arange(max(empties - free[-1], 0)) // cap + rows
    return np.concatenate([free.searchsorted(np.arange(min(empties, free[-1])), "right") - 1, beyond])
