"""Several pieces to a row: whole, in the rows that the packer chose for their lengths, or laid end to end."""

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, histogram, index_in_run, stable_order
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
    total = int(pieces.spans[name].length.sum())
    rows = max(-((width - total) // step), 0) + 1
    renumbered = None
    if settings.batch.order == "shuffle":
        pieces = pieces.selected(permutation(len(pieces.row), settings.seed, "concat"), pieces.row)
        full = max((total - width) // step + 1, 0)
        renumbered = np.append(permutation(full, settings.seed, "rows"), full)  # a short row stays the last
    lengths = pieces.spans[name].length
    offsets = boundaries(lengths)

    # With overlap there may be very many pieces. So they are put in order while they have only two columns, and the
    # others are worked out in place.
    owner, row = _in_stream(offsets, rows, width, step)
    is_empty = lengths == 0
    order = stable_order(_sort_keys(row if renumbered is None else renumbered[row], is_empty[owner]))
    owner = owner[order]
    row = row[order]
    del order
    start = row * step
    start -= offsets[owner]  # of the row, counted in the sequence
    empties = is_empty[owner].nonzero()[0]
    after_data = np.minimum(total - row[empties] * step, width)
    if renumbered is not None:
        row = renumbered[row]
    sequence, original = pieces.sequence[owner], pieces.spans[name].original[owner]
    del owner
    place = np.negative(start)
    np.maximum(place, 0, out=place)
    place[empties] = after_data
    length = start + width
    np.minimum(length, original, out=length)
    length -= np.maximum(start, 0, out=start)
    return Pieces(sequence, {name: Spans(original, start, length)}, row, place)


def _in_stream(offsets: Ints, rows: int, width: int, step: int) -> tuple[Ints, Ints]:
    """For each piece of a stream, the position of its sequence and its row. A row starts at each multiple of `step`."""
    first_row = offsets[:-1] - (width - step)
    first_row //= step
    np.clip(first_row, 0, rows - 1, out=first_row)  # an empty sequence may come after the last full row
    counts = offsets[1:] + (step - 1)
    counts //= step
    np.minimum(counts, rows, out=counts)
    counts -= first_row
    counts[offsets[1:] == offsets[:-1]] = 1
    row = index_in_run(counts)
    row += first_row.repeat(counts)
    return np.arange(len(counts)).repeat(counts), row


def _sort_keys(row: Ints, is_empty: Array) -> Ints:
    """Keys that put pieces in order by row. Empty ones go last in each, so no segment number is skipped."""
    return 2 * row + is_empty if is_empty.any() else row


def _placed(pieces: Pieces, row: Ints, name: str) -> Pieces:
    """The pieces sorted into these rows, each with its offset."""
    counts = np.bincount(row)
    keys = _sort_keys(row, pieces.spans[name].length == 0)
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
