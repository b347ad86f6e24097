"""Deal pieces into the rows that the packer chose for their lengths."""

import numpy as np

from padcli.arrays import Ints, boundaries, histogram, index_in_run, stable_order
from padcli.plan.packing import pack_patterns
from padcli.plan.rng import permutation
from padcli.policy.settings import Axis, Pack


def pack_rows(lengths: Ints, axis: Axis, width: int, seed: int | None) -> Ints:
    """The row of each piece. With a seed, chance decides which pieces of equal length are neighbours."""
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
    """Empty sequences take no room, but each takes one of a row's places."""
    if cap is None:
        return np.arange(empties) % max(rows, 1)
    free = boundaries(np.minimum(cap - np.bincount(slots, minlength=rows), empties))
    beyond = np.arange(max(empties - free[-1], 0)) // cap + rows
    return np.concatenate([free.searchsorted(np.arange(min(empties, free[-1])), "right") - 1, beyond])
