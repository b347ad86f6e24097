"""Readings of plain arrays that no convention names: by a divider whose arithmetic works, or row by row."""

import re
from collections.abc import Iterator

from padcli.dataset.cache import ArrayCache
from padcli.dataset.dividers import Divider
from padcli.dataset.infer.drafts import LABEL, Draft, Drafter, Layout
from padcli.dataset.infer.flat import misfit
from padcli.dataset.infer.readings import Reading
from padcli.dataset.infer.spelling import Spelt
from padcli.dataset.infer.vocabulary import BOUNDARIES
from padcli.dataset.layouts import Divided
from padcli.dataset.splits import splits_in
from padcli.policy.settings import DIVIDERS

_MOST_FIELDS = 32
_SHARDS_TRIED = 4
_MOST_BYTES = 2**28
# These fit by chance so often that the name must hint at them.
_HINTS = {
    "starts": "start",
    "splits": "split",
    "group_by": r"_id\b|index|group|episode",
    "padded_mask": "mask",
    "padded_lengths": "len|size",
}
_DIVIDER_NAMES = BOUNDARIES | {"lengths", "lens"}


def in_shards(reading: Reading) -> bool:
    """Whether what it takes for the ids of sequences are the names of shards."""
    return bool(reading.ids) and reading.tree.levels[reading.ids[-1]].shards


def has_divider_name(reading: Reading) -> bool:
    levels = (reading.tree.levels[level] for level in reading.field_levels)
    return any(text.lower() in _DIVIDER_NAMES for names in levels for text in names.texts)


def must_be_shards(reading: Reading) -> bool:
    """shard_0.h5/tokens, or a table of integers in shard_0.npy. chunk_0.npy of floats is more often one recording."""
    first = [reading.tree.arrays[int(field[0])] for field in reading.fields]
    tables = any(len(array.shape) > 1 and (array.root or array.dtype.kind != "f") for array in first)
    named = first[0].root and ("shard" in first[0].path.lower() or splits_in(first[0].path))
    return in_shards(reading) and bool(tables or named)


def by_divider(drafter: Drafter, cache: ArrayCache, any_name: bool) -> list[Draft]:
    """`drafter` has a reading that takes the arrays for shards."""
    fields = drafter.spelt if len(drafter.spelt) <= _MOST_FIELDS else []
    fields = [field for field in fields if any_name or _DIVIDER_NAMES.intersection(map(str.lower, field.names))]
    return [draft for field in fields if (draft := next(_divided_by(field, drafter, cache), None))]


def by_rows(drafter: Drafter) -> list[Draft]:
    tables = [field for field in drafter.spelt if len(field.arrays[0].shape) > 1]
    if not tables:
        return []
    layouts: list[Layout | None] = [
        None if _rows(field) != _rows(tables[0]) else {"rows": True} if len(field.arrays[0].shape) > 1 else LABEL
        for field in drafter.spelt
    ]
    return [drafter.draft(layouts, "each row is a sequence")] if 2 * layouts.count(None) <= len(layouts) else []


def _rows(field: Spelt) -> list[int]:
    return [array.shape[0] if array.shape else -1 for array in field.arrays[:_SHARDS_TRIED]]


def _divided_by(divider: Spelt, drafter: Drafter, cache: ArrayCache) -> Iterator[Draft]:
    arrays = divider.arrays[:_SHARDS_TRIED]
    if any(array.dtype.kind not in "biu" or array.nbytes > _MOST_BYTES for array in arrays):
        return
    name = divider.pattern.lower()
    for kind in ["padded_mask"] if "mask" in name else DIVIDERS:
        if not re.search(_HINTS.get(kind, ""), name):
            continue
        divisions = [one for one in cache.divisions([Divider(kind, a) for a in arrays]) if not isinstance(one, str)]
        if len(divisions) < len(arrays):
            continue
        layouts: list[Layout | None] = []
        for field in drafter.spelt:
            pairs = [
                Divided(values, Divider(kind, array), one)
                for values, array, one in zip(field.arrays, arrays, divisions)
            ]
            if field is divider:
                layouts.append(None)
            elif not any(misfit(one, cache) for one in pairs):
                layouts.append({kind: divider.pattern})
            else:
                layouts.append(LABEL if _rows(field) == [one.sequences for one in divisions] else None)
        if any(layout not in (None, LABEL) for layout in layouts):
            yield drafter.draft(layouts, f"{divider.pattern} holds {kind}")
