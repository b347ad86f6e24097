"""Order rows, group them by width, batch them and divide them into parts."""

from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, index_in_run, stable_order
from padcli.errors import PolicyError
from padcli.plan.pieces import Part, Pieces
from padcli.plan.rng import permutation
from padcli.plan.widths import cells, needed, rounded, with_width
from padcli.policy.settings import Settings


class _Group(NamedTuple):
    """The rows of one shape."""

    widths: dict[str, int]
    ranks: Ints | None  # their places in the order of all rows; None if they are all of them
    batch_size: int = 0  # unless it follows from the settings and the widths


def row_order(lengths: Ints, settings: Settings) -> Ints | None:
    """The order of rows that have these lengths on the sorting axis; None keeps them as they are."""
    if settings.batch.order == "shuffle":
        return permutation(len(lengths), settings.seed, "rows")
    if settings.batch.order == "ascending":
        return stable_order(lengths)
    if settings.batch.order == "descending":
        return stable_order(lengths.max() - lengths)
    return None


def arrange(
    pieces: Pieces, settings: Settings, limits: Mapping[str, int], buckets: list[int]
) -> tuple[list[Part], Ints | None]:
    """The parts, and the order of their batches."""
    batch, order = settings.batch, None
    if not pieces.are_packed:
        order = row_order(pieces.spans[batch.by].length if batch.by else pieces.row, settings)
    groups = _groups(pieces, order, settings, limits, buckets)
    in_folders = bool(settings.output.shard_rows) or any(axis.width_varies for axis in settings.axes.values())
    parts: list[Part] = []
    first_ranks = []  # for each part, the rank of the first row in each of its batches
    for widths, ranks, size in groups:
        size = size or _batch_size(settings, widths)
        rows = int(pieces.row[-1]) + 1 if ranks is None else len(ranks)
        if batch.last == "drop":
            rows -= rows % size
        step = _shard_rows(settings, size) or rows or 1
        for first in range(0, rows, step):
            stop = min(first + step, rows)
            path = f"part-{len(parts):05}" if in_folders else "."
            leading = (-(-(stop - first) // size), size) if batch.batched else (stop - first,)
            parts.append(Part(path, widths, stop - first, leading, _in_part(pieces, order, ranks, first, stop)))
            if batch.batched:
                first_ranks.append(np.arange(first, stop, size) if ranks is None else ranks[first:stop:size])
    if not first_ranks:
        return parts, None
    counts = np.array([len(ranks) for ranks in first_ranks])
    batches = np.stack([np.arange(len(parts)).repeat(counts), index_in_run(counts)], axis=1)
    if batch.order == "shuffle" and len(groups) > 1:  # by first row, the short last batches would end it
        return parts, batches[permutation(len(batches), settings.seed, "batches")]
    return parts, batches[stable_order(np.concatenate(first_ranks))]


def _in_part(pieces: Pieces, order: Ints | None, ranks: Ints | None, first: int, stop: int) -> Pieces:
    """The pieces in rows `first` to `stop` of a group, with the rows counted from there."""
    if pieces.are_packed:
        packed = pieces.in_rows(first, stop)
        return packed._replace(row=packed.row - first) if first else packed
    rows = pieces.row[: stop - first]
    if ranks is not None:
        return pieces.selected(ranks[first:stop] if order is None else order[ranks[first:stop]], rows)
    if order is not None:
        return pieces.selected(order[first:stop], rows)
    return pieces.take(slice(first, stop), rows)


def _groups(
    pieces: Pieces, order: Ints | None, settings: Settings, limits: Mapping[str, int], buckets: list[int]
) -> list[_Group]:
    """The rows grouped by the widths that they get, narrowest first."""

    def ordered(name: str) -> Ints:
        lengths = needed(pieces, settings, name)
        return lengths if order is None else lengths[order]

    def needed_by(rule: str) -> dict[str, Ints]:
        names = [name for name, axis in settings.axes.items() if axis.length == rule]
        return {name: rounded(ordered(name), settings, name) for name in names}

    groups = [_Group(dict(limits), None)]
    if bucketed := next((name for name, axis in settings.axes.items() if axis.buckets), None):
        by_bucket, groups = needed_by("bucket"), []
        for key, members in _members(_bucket_of(ordered(bucketed), buckets)):
            longest = {name: int(column[members].max()) for name, column in by_bucket.items()}
            groups.append(_Group(with_width(limits, settings, {bucketed: buckets[key], **longest}), members))
    if not (by_batch := needed_by("batch")):
        return groups
    refined = []
    for widths, ranks, _ in groups:
        refined += _by_batch_shape(widths, pieces.row if ranks is None else ranks, by_batch, settings)
    return refined


def _by_batch_shape(widths: dict[str, int], ranks: Ints, needs: Mapping[str, Ints], settings: Settings) -> list[_Group]:
    """Some rows in batches, grouped by their shape. `needs` has each row's width on the axes with `length: batch`."""
    needs = {name: column[ranks] for name, column in needs.items()}
    if settings.batch.max_elements:
        bounds = _filled_batches(widths, needs, settings)
        sizes = np.diff(bounds)
    else:
        bounds = np.append(np.arange(0, len(ranks), settings.batch.size), len(ranks))
        sizes = np.full(len(bounds) - 1, settings.batch.size)  # a short last batch gets filler
    table = np.stack([*(np.maximum.reduceat(column, bounds[:-1]) for column in needs.values()), sizes], axis=1)
    shapes, shape_of = np.unique(table, axis=0, return_inverse=True)
    groups = []
    for key, chosen in _members(shape_of.ravel().repeat(np.diff(bounds))):
        *longest, size = shapes[key].tolist()
        groups.append(_Group(with_width(widths, settings, dict(zip(needs, longest))), ranks[chosen], size))
    return groups


def _filled_batches(widths: dict[str, int], needs: Mapping[str, Ints], settings: Settings) -> Ints:
    """The boundaries of batches that each take rows, in order, for as long as they stay within `max_elements`."""
    most, count = settings.batch.max_elements or 0, len(next(iter(needs.values())))
    fields = {tuple(field.ragged.values()): field for field in settings.fields.values()}.values()

    def row_cells(chosen: Mapping[str, Ints]) -> Any:
        own = with_width(widths, settings, chosen)
        return reduce(np.maximum, [cells(field, own) for field in fields])

    alone = np.broadcast_to(row_cells(needs), count)
    _refuse_large_row(int(alone.max()), most)
    capacity = np.minimum(most // alone, settings.batch.size or count)
    bounds = [0]
    while (first := bounds[-1]) < count:
        stop = min(first + int(capacity[first]), count)
        so_far = {name: np.maximum.accumulate(column[first:stop]) for name, column in needs.items()}
        bounds.append(first + int(np.count_nonzero(row_cells(so_far) * np.arange(1, stop - first + 1) <= most)))
    return np.array(bounds)


def _bucket_of(lengths: Ints, buckets: list[int]) -> Array:
    if buckets[-1] > len(lengths):
        return np.searchsorted(buckets, lengths)
    table = np.searchsorted(buckets, np.arange(buckets[-1] + 1))  # it beats a search for each
    return table.astype(np.min_scalar_type(len(buckets)))[lengths]


def _members(keys: Array) -> list[tuple[int, Ints]]:
    """Each key that occurs, ascending, with its positions."""
    order = stable_order(keys)
    starts = keys.searchsorted(np.arange(int(keys[order[-1]]) + 1, dtype=keys.dtype), sorter=order)
    edges = pairwise([*starts.tolist(), len(keys)])
    return [(key, order[first:stop]) for key, (first, stop) in enumerate(edges) if stop > first]


def _batch_size(settings: Settings, widths: Mapping[str, int]) -> int:
    most = settings.batch.max_elements
    if not most:
        return settings.batch.size or 1
    row_cells = max(cells(field, widths) for field in settings.fields.values())
    _refuse_large_row(row_cells, most)
    return min(most // row_cells, settings.batch.size or most)


def _refuse_large_row(row_cells: int, most: int) -> None:
    if row_cells > most:
        raise PolicyError(
            f"batch.max_elements is {most:,}, but one row has {row_cells:,} cells. Raise it, or lower length."
        )


def _shard_rows(settings: Settings, batch_size: int) -> int:
    most = settings.output.shard_rows or 0
    if 0 < most < batch_size:
        raise PolicyError(f"output.shard_rows is {most:,}, less than one batch of {batch_size:,}. Raise it.")
    return most - most % batch_size
