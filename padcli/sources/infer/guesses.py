"""Readings of plain arrays that no convention names: by a divider whose arithmetic works, or row by row."""

from collections.abc import Iterator

from padcli.policy.settings import DIVIDERS
from padcli.sources.infer.drafts import LABEL, Draft, Drafter, Layout
from padcli.sources.infer.flat import misfit
from padcli.sources.infer.readings import Reading
from padcli.sources.infer.spelling import Spelt
from padcli.sources.infer.vocabulary import BOUNDARIES
from padcli.sources.layouts.loader import Loader
from padcli.sources.layouts.plain import Divided

_MOST_FIELDS = 32
_SHARDS_TRIED = 4
_MOST_BYTES = 2**28
# These fit by chance so often that the name must hint at them.
_HINTS = {
    "starts": ("start",),
    "splits": ("split",),
    "group_by": ("_id", "index", "group", "episode"),
    "padded_mask": ("mask",),
    "padded_lengths": ("len", "size"),
}


def invites_guesses(reading: Reading) -> bool:
    """Whether arrays that could be a sequence each are named like shards, or one of them like a divider."""
    names = {text.lower() for level in reading.field_levels for text in reading.tree.levels[level].texts}
    return _in_shards(reading) or bool(names & {*BOUNDARIES, "lengths", "lens"})


def _in_shards(reading: Reading) -> bool:
    return reading.tree.levels[reading.ids[-1]].shards


def guesses(drafter: Drafter, loader: Loader) -> list[Draft]:
    """`drafter` has a reading that takes the arrays for shards."""
    if len(drafter.spelt) > _MOST_FIELDS:
        return []
    return [draft for field in drafter.spelt if (draft := next(_divided_by(field, drafter, loader), None))]


def by_rows(drafter: Drafter) -> list[Draft]:
    tables = [field for field in drafter.spelt if len(field.arrays[0].shape) > 1]
    if not tables:
        return []
    layouts: list[Layout | None] = [
        None if _rows(field) != _rows(tables[0]) else {"rows": True} if len(field.arrays[0].shape) > 1 else LABEL
        for field in drafter.spelt
    ]
    return [drafter.draft(layouts, "each row is a sequence")]


def may_be_rows(reading: Reading) -> bool:
    """Shards of tables. One file of floats a shard is more often one recording."""
    first = [reading.tree.arrays[int(field[0])] for field in reading.fields]
    return _in_shards(reading) and any(len(a.shape) > 1 and (a.root or a.form.dtype.kind != "f") for a in first)


def _rows(field: Spelt) -> list[int]:
    return [array.shape[0] if array.shape else -1 for array in field.arrays[:_SHARDS_TRIED]]


def _divided_by(divider: Spelt, drafter: Drafter, loader: Loader) -> Iterator[Draft]:
    arrays = divider.arrays[:_SHARDS_TRIED]
    if any(array.form.dtype.kind not in "biu" or array.nbytes > _MOST_BYTES for array in arrays):
        return
    for kind in DIVIDERS:
        if not any(hint in divider.pattern.lower() for hint in _HINTS.get(kind, ("",))):
            continue
        divisions = [one for one in loader.divisions([(kind, a) for a in arrays]) if not isinstance(one, str)]
        if len(divisions) < len(arrays):
            continue
        layouts: list[Layout | None] = []
        for field in drafter.spelt:
            pairs = [Divided(values, kind, array, one) for values, array, one in zip(field.arrays, arrays, divisions)]
            if field is divider:
                layouts.append(None)
            elif not any(misfit(one, loader) for one in pairs):
                layouts.append({kind: divider.pattern})
            else:
                layouts.append(LABEL if _rows(field) == [one.sequences for one in divisions] else None)
        if any(layout not in (None, LABEL) for layout in layouts):
            yield drafter.draft(layouts, f"{divider.pattern} holds {kind}")
