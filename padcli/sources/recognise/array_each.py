"""The reading in which each array is one sequence."""

import re
from collections import Counter

from padcli.base.words import some
from padcli.formats.abilities import Stream, is_saved
from padcli.formats.base import SourceArray
from padcli.sources.find.mixups import splits_in
from padcli.sources.recognise.drafts import LABEL, Draft, Layout, Rank
from padcli.sources.recognise.grids import Candidates, Grid, Group
from padcli.sources.recognise.levels import HANDFUL, NUMBERED_SHARD, is_series

_TABLE_SHARD = re.compile("data|file|train|test|val")  # tables are seldom a sequence each, so the bar is higher
_NUMBERED_SEQUENCE = re.compile("(?<![a-z])(?:ep|demo|traj|rollout|seq|utt)[a-z]*[-_. ]?[0-9]+$", re.IGNORECASE)


def array_each(grid: Grid) -> Draft | None:
    """The draft in which each array of the grid is one sequence, if its arrays can be."""
    if grid.candidates.as_shards or any(isinstance(group.first, Stream) for group in grid.groups):
        return None
    if not grid.ids:
        return None if is_saved(grid.groups[0].first) else _one_sequence(grid)
    if not (layouts := _layouts(grid)):
        return None
    names, arrays, doubt = grid.id_names(grid.ids[-1]), next(iter(layouts)).arrays, ""
    if may_be_shards(grid):
        doubt = f"By their names, {some(array.where for array in arrays)} may hold many sequences each"
    elif len(layouts) == 1 and not is_series(names) and _are_columns(names, arrays, grid.candidates):
        doubt = f"Most of {some(array.where for array in arrays)} have one length, as the columns of a table do"
    return Draft(grid, Rank.DOUBTFUL if doubt else Rank.ARRAY_EACH, layouts, array_each=True, doubt=doubt)


def step_each(draft: Draft) -> Draft | None:
    """The rival reading in which each array is one step, if all have one shape and their numbers start afresh."""
    grid, word = draft.grid, draft.grid.candidates.defaults.stack
    if not grid.ids or any(group.first.is_table or group.first.content != "numbers" for group in draft.layouts):
        return None
    names = grid.id_names(grid.ids[-1])
    is_uniform = all(len({array.shape for array in group.arrays}) == 1 for group in draft.layouts)
    if not word and (not is_uniform or _NUMBERED_SEQUENCE.search(names[0]) or grid.candidates.are_splits):
        return None
    separators = {re.sub("[^-_. ]", "", name) for name in names}
    numbers = {re.split("[-_. ]", name)[-1] for name in names}
    if is_series(names) and len(names) < grid.row_count:  # 0/0.npy, 0/1.npy, 1/0.npy
        stack = ""
    elif len(separators) == 1 and is_series(list(numbers)) and len(numbers) < len(names):  # a_0.npy, b_0.npy
        stack = separators.pop()
    elif word:
        stack = ""
    else:
        return None
    layout = {"stack": word or "frame"}
    return Draft(grid, Rank.STEP_EACH, dict.fromkeys(draft.layouts, layout), array_each=True, stack=stack)


def may_be_shards(grid: Grid) -> bool:
    """Whether its last ids are named as shards or splits are."""
    if not grid.ids:
        return True
    names = grid.id_names(grid.ids[-1])
    if grid.groups[0].first.is_table and _TABLE_SHARD.search(names[0].lower()):
        return True
    return bool(NUMBERED_SHARD.search(names[0])) or all(splits_in(name) and name.isalpha() for name in names)


def _layouts(grid: Grid) -> dict[Group, Layout]:
    """The layout of each group that can be a field. It is empty if no solid array can be a sequence."""
    has_dims = grid.candidates.defaults.dims
    layouts: dict[Group, Layout] = {}
    for group in grid.groups:
        if group.can_be_plain:
            layouts[group] = LABEL if has_dims and group.first.content == "numbers" and not group.first.shape else {}
    if layouts:
        labels = [group for group in grid.groups if not group.is_solid and group.first.content == "numbers"]
        layouts |= {group: LABEL if has_dims else {} for group in labels}
    return {group: layouts[group] for group in grid.groups if group in layouts}


def _are_columns(names: list[str], arrays: list[SourceArray], candidates: Candidates) -> bool:
    """True if the arrays look like a table's columns: named by words, and mostly of one length."""
    shapes = [array.shape for array in arrays]
    are_words = 2 * sum(not re.search("[0-9]", name) for name in names) > len(names)
    if not are_words or not shapes[0] or candidates.policy.top_level().ids:
        return False
    if len(set(shapes)) == 1:
        return not candidates.defaults.dims
    ((_, commonest),) = Counter(shape[:1] for shape in shapes).most_common(1)
    return len(shapes) <= HANDFUL and 2 * commonest > len(shapes)


def _one_sequence(grid: Grid) -> Draft | None:
    """The draft in which all the arrays are the fields of a single sequence.

    A name that all the paths share stands for its id: one with a number, or else the file's.
    """
    shared = [level for level in grid.levels if not level.varies and level.names]
    numbered = [level for level in shared if level.series[1] and level.zone != "folder"]
    choices = numbered[-1:] + [level for level in shared if level.zone == "file"] + shared[-1:]
    if not choices:
        return None
    single = Grid(grid.candidates, grid.levels, choices[:1], ~grid.used)
    if not (layouts := _layouts(single)):
        return None
    listed = some(f"{group.first.where} {group.first.shape}" for group in layouts)
    doubt = f"No convention says where the sequences are in {listed}"
    return Draft(single, Rank.ONE_SEQUENCE, layouts, array_each=True, doubt=doubt)
