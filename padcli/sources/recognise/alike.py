"""Whether a reading's fields are told apart by their data, or might as well be one."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import DType, Ints
from padcli.base.words import some
from padcli.formats.abilities import is_saved
from padcli.sources.join.dataset import Dataset
from padcli.sources.recognise.drafts import Draft
from padcli.sources.recognise.grids import Group
from padcli.sources.recognise.levels import FIELD_NAMES, is_series
from padcli.sources.recognise.readings import Reading

_TELLING = 3  # sequences, from which a size that never varies is no chance


class _Profile(NamedTuple):
    """What a field's sequences are like."""

    dtype: DType
    shapes: Ints  # of the sequences that no field lacks
    fixed: list[int | None]  # the size of each dimension that does not vary
    filled: int  # how many sequences hold anything

    @property
    def varies(self) -> bool:
        return None in self.fixed


def doubt_about_fields(draft: Draft, reading: Reading, groups: Mapping[str, Group]) -> str:
    """Why its fields, which are these groups, might as well be one; empty if each two are told apart."""
    dataset = reading.dataset
    if len(dataset.fields) == 1 or all(is_saved(group.first) for group in groups.values()):
        return ""
    profiles = {name: _profile(dataset, name) for name in dataset.fields}
    grid, is_table = draft.grid, groups[next(iter(profiles))].first.is_table
    is_numbered = draft.stack is not None or (draft.array_each and is_series(grid.id_names(grid.ids[-1])))
    if (draft.array_each or is_table) and not is_numbered and not any(p.varies for p in profiles.values()):
        return f"Nothing varies in size in {some(profiles)}, so they may be flat or already padded"
    unnamed = [name for name in profiles if profiles[name].fixed and not _is_field_by_name(name, groups[name], reading)]
    for ours, theirs in combinations(unnamed, 2):
        divider = dataset.locations[ours].divider
        if divider and divider == dataset.locations[theirs].divider:
            continue
        one, other = profiles[ours], profiles[theirs]
        if not _differ(one, other) and not lengths_agree(one.shapes, other.shapes):
            return f"'{ours}' and '{theirs}' are alike and do not vary in length together, so they may be fields or not"
    return ""


def _is_field_by_name(name: str, group: Group, reading: Reading) -> bool:
    settings = reading.fields[name]
    if settings.get("key") or settings.get("dims") == () or group.first.is_column or group.name.endswith(".values"):
        return True
    letters = [other.lower() for other in reading.fields if len(other) == 1]
    return name.lower() in FIELD_NAMES and (len(name) > 1 or FIELD_NAMES.issuperset(letters))


def _profile(dataset: Dataset, name: str) -> _Profile:
    field = dataset.fields[name]
    shapes = field.sequences.shapes
    filled = shapes[field.sequences.filled()] if shapes.shape[1] else shapes
    fixed = [int(column[0]) if len(column) and column.min() == column.max() else None for column in filled.T]
    if 0 < len(filled) < len(shapes) - len(dataset.missing) and None not in fixed:
        fixed[0] = None  # some are empty
    dtype = field.sequences.arrays[0].dtype if dataset.locations[name].dtype else field.dtype(name)
    return _Profile(dtype, np.delete(shapes, dataset.missing, axis=0), fixed, len(filled))


def _differ(ours: _Profile, theirs: _Profile) -> bool:
    """True if two fields differ in dtype, in their number of dimensions or in their fixed sizes."""
    if ours.dtype != theirs.dtype or len(ours.fixed) != len(theirs.fixed):
        return True
    sizes_differ = any(a is not None and b is not None and a != b for a, b in zip(ours.fixed, theirs.fixed))
    if sizes_differ and ours.varies and theirs.varies:
        return True
    telling = _TELLING - 1 if sizes_differ and len(ours.fixed) > 1 else _TELLING  # whole shapes recur less by chance
    return ours.fixed != theirs.fixed and min(ours.filled, theirs.filled) >= telling


def lengths_agree(ours: Ints, theirs: Ints) -> bool:
    """Whether a dimension of each varies, and is equal to the other's sequence by sequence."""
    return any((one == other).all() and (one != one[:1]).any() for one in ours.T for other in theirs.T)
