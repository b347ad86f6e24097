"""Deal an epoch's batches to the ranks, so that no rank waits for another's wider batch."""

import numpy as np

from padcli.arrays import Ints, index_in_run, stable_order
from padcli.jobs.batches.source import BatchSource


def share_of(order: Ints, source: BatchSource, rank: int, world_size: int, even: bool) -> Ints:
    """One rank's batches. With `even`, the first ones are repeated to fill the last step."""
    if world_size == 1:
        return order
    if not source.has_one_shape:
        order = order[_in_steps(_shape_keys(source)[order], world_size)]
    count = len(order) + -len(order) % world_size if even else len(order)
    return order.take(np.arange(rank, count, world_size), mode="wrap")


def _shape_keys(source: BatchSource) -> Ints:
    """A key for each batch: even for the full ones of some widths, and the next odd number for a short one."""
    known: dict[tuple[int, ...], int] = {}
    part_keys = [2 * known.setdefault(tuple(part.widths.values()), len(known)) for part in source.parts]
    keys = np.repeat(part_keys, np.diff(source.firsts))
    for part, stop in zip(source.parts, source.firsts[1:]):
        if part.rows % part.batch_size:
            keys[stop - 1] += 1
    return keys


def _in_steps(keys: Ints, world_size: int) -> Ints:
    """Positions, in steps of `world_size` that have one key. A step comes where its first batch came.

    What is left of each key, which is less than a step, goes last.
    """
    by_key, counts = stable_order(keys), np.bincount(keys)
    is_left_over = index_in_run(counts) >= (counts - counts % world_size).repeat(counts)
    steps = by_key[~is_left_over].reshape(-1, world_size)
    return np.concatenate([steps[stable_order(steps[:, 0])].ravel(), by_key[is_left_over]])
