"""Spell a draft as the fields of a policy: their names, their patterns, and what must be excluded."""

import os
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import chain, count, groupby, product
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import DType
from padcli.base.words import escaped
from padcli.columns.elements import MixedDtypesError
from padcli.errors import PadError, PolicyError
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Elements, Unusable
from padcli.sources.find.mixups import splits_in
from padcli.sources.find.patterns import Pattern
from padcli.sources.recognise.drafts import Draft, dividers_in
from padcli.sources.recognise.flaws import AS_FLOATS
from padcli.sources.recognise.grids import MOST_FIELDS, Group
from padcli.sources.recognise.levels import GENERIC, HANDFUL, NUMBERED_SHARD, SUFFIX, Level, is_series
from padcli.sources.recognise.readings import UNREAD, Reading, last_name

_MOST_EXCLUDED = 256
_ID, _OTHER = "\0=", "\0+"  # holes in a pattern, until they are named; no path has a null character
_UUID, _HEX = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}"
_HASH = re.compile(f"(?<![0-9a-z])(?:{_UUID}|{_HEX})(?![0-9a-z])", re.IGNORECASE)


class Trial(NamedTuple):
    """What came of spelling a draft and scanning it. It is empty if no patterns match just the draft's arrays."""

    reading: Reading | None = None
    error: PadError | None = None
    doubt: str = ""  # if a field has several dtypes, which speaks against the draft and not against the data
    groups: Mapping[str, Group] = {}  # of each field


class Trials:
    """The trial of each draft. It is made once, whatever the draft's rank and doubt."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Trial] = {}

    def of(self, draft: Draft) -> Trial:
        if (key := _identity(draft)) not in self._made:
            try:
                self._made[key] = _spell(draft)
            except MixedDtypesError as error:
                self._made[key] = Trial(doubt=f"{error.problem}, so it is not one field")
            except PadError as error:
                self._made[key] = Trial(error=error)
        return self._made[key]

    def made_of(self, drafts: Iterable[Draft]) -> list[Trial]:
        """The trials of those of the drafts that have had one."""
        return [self._made[key] for key in map(_identity, drafts) if key in self._made]


def _identity(draft: Draft) -> Hashable:
    return draft.grid, draft.array_each, draft.stack, repr(draft.layouts), tuple(draft.spare)


def _spell(draft: Draft) -> Trial:
    """The draft as the fields of a policy, scanned. It raises whatever the scan finds wrong."""
    candidates = draft.grid.candidates
    dividers = [group for layout in draft.layouts.values() for group in dividers_in(layout)]
    groups = list(dict.fromkeys([*draft.layouts, *dividers]))
    starts = (True, False) if _can_start_at_root(draft, groups) else (False,)
    for from_root, is_open in product(starts, (True, False)):
        patterns = {group: _pattern(group, draft, groups, from_root, is_open) for group in groups}
        if (extras := _extras(patterns, draft)) is not None:
            break
    else:
        return Trial()
    read = [array for group in groups for array in group.arrays]
    if len(exclude := _exclude(extras, read)) > _MOST_EXCLUDED:
        return Trial()
    exclude += [name for name in _unread_sources(draft, read) if name not in exclude]
    settings, owners, paths, unusable = [], [], [], []
    default_key = candidates.defaults.key
    for group, layout in draft.layouts.items():
        keys, others = _keys(group, draft)
        unusable += others
        for key in keys:
            field: dict[str, Any] = {"from": patterns[group]} | ({"key": key} if key or default_key else {})
            for setting, value in layout.items():
                texts = tuple(patterns[divider] for divider in value) if isinstance(value, list) else (value,)
                field[setting] = texts[0] if len(texts) == 1 else texts
            if group.first.is_table and not candidates.defaults.dtype and len(dtypes := own_dtypes(group)) > 1:
                field["dtype"] = _holding_all(dtypes).name
            if group.first.inner in candidates.with_gaps:
                field |= AS_FLOATS
            settings.append(field)
            owners.append(group)
            paths.append(_path_names(group, draft, from_root) + ([key] if key else []))
    names = field_names(paths, [_is_alone(group, groups) for group in owners])
    if not names:
        return Trial()
    fields, left_out = dict(zip(names, settings)), _left_out(draft, unusable)
    reading = Reading(fields, exclude, left_out, candidates.policy, candidates.catalog, candidates.cache)
    reading.require_one_dtype_each()
    return Trial(reading, groups=dict(zip(names, owners)))


def own_dtypes(group: Group) -> dict[DType, SourceArray]:
    """The dtypes that a group's arrays have of their own, each with an array that has it."""
    return {array.dtype: array for array in reversed(group.arrays) if array.has_own_dtype and array.shape[0]}


def _holding_all(dtypes: Collection[DType]) -> DType:
    wide = np.result_type(*dtypes)
    return np.dtype(np.int64) if wide.kind == "f" and all(dtype.kind in "biu" for dtype in dtypes) else wide


def _left_out(draft: Draft, unusable_keys: list[str]) -> dict[str, list[str]]:
    """The names of what the draft does not read, by the reason."""
    candidates, unread = draft.grid.candidates, draft.unread()
    dividers = [group for layout in draft.layouts.values() for group in dividers_in(layout)]
    accounted = {*unread, *(array for group in (*draft.layouts, *dividers) for array in group.arrays)}
    left_out = {why: list(names) for why, names in candidates.left_out.items()}
    for array in candidates.take((~candidates.solid).nonzero()[0]):
        if array not in accounted:
            left_out.setdefault("text" if array.content == "text" else "single numbers", []).append(last_name(array))
    for group, why in draft.spare.items():
        left_out.setdefault(why, []).append(last_name(group.first))
    if unusable_keys:
        left_out.setdefault("not numbers", []).extend(unusable_keys)
    if unread:
        left_out[UNREAD] = [array.path for array in unread]
    return {why: list(dict.fromkeys(names)) for why, names in left_out.items()}


def _can_start_at_root(draft: Draft, groups: list[Group]) -> bool:
    """True if the patterns can start within the container, and so fit files of other names too."""
    ids = draft.grid.ids
    outer = {tuple(name for level, name in g.parts if level.zone != "inner" and level not in ids) for g in groups}
    has_id = not draft.array_each or any(level.zone == "inner" for level in ids)
    if draft.stack is not None and any(level.zone != "inner" for level in ids):
        return False  # the name of the file is then a sequence's id
    return all(group.first.root for group in groups) and len(outer) == 1 and has_id


def _pattern(group: Group, draft: Draft, groups: list[Group], from_root: bool, is_open: bool) -> str:
    """The pattern of one of the groups. If it `is_open`, it leaves out text that files to come need not share."""
    grid, texts = draft.grid, dict(group.parts)
    levels = [level for level in grid.levels if level.zone == "inner" or not from_root]
    names: list[str] = []
    for (zone, _), parts in groupby(levels, lambda level: (level.zone, level.depth)):
        name = ""
        for level in parts:
            text = texts.get(level, "")
            if level in grid.deep:
                name = "" if names[-1:] == ["**"] else "**"
            elif level in grid.ids:
                name += _ID
            elif is_open:
                name += _opened(text, level, draft, all(dict(other.parts).get(level) == text for other in groups))
            else:
                name += escaped(text) if draft.array_each else _without_shard_numbers(escaped(text), "*")
        if name:
            names.append(name + _suffix(group) if zone == "file" else name)
    return _with_placeholders("/".join(names), draft)


def _opened(text: str, level: Level, draft: Draft, is_shared: bool) -> str:
    """A name that is no id, with a hole for whatever in it does not name a field or tell fields apart.

    That is the number of a shard, a hash, and a speaker or a folder that several fields share.
    """
    is_around_fields = level.role == "affix" or (level.zone == "folder" and text not in GENERIC)
    if is_shared and is_around_fields and len(draft.layouts) > 1 and not splits_in(text):
        return _OTHER
    hole = _OTHER if is_shared else "*"  # fields must have the same placeholders
    text = _HASH.sub(hole, escaped(text))
    return _without_shard_numbers(text, hole) if is_shared or not draft.array_each else text


def _without_shard_numbers(text: str, hole: str) -> str:
    return NUMBERED_SHARD.sub(lambda shard: re.sub("[0-9]+", hole, shard[0]), text)


def _with_placeholders(pattern: str, draft: Draft) -> str:
    """Name the holes: the last id is {id}, and the others {group}, {group2} and so on. In shards, each is *."""
    if not draft.array_each:
        return pattern.replace(_ID, "*").replace(_OTHER, "*")
    if draft.stack is not None:
        before, _, after = pattern.rpartition(_ID)
        word = next(iter(draft.layouts.values()))["stack"]
        pattern = f"{before}{''.join(_ID + separator for separator in draft.stack)}{{{word}}}{after}"
    before, last, after = pattern.rpartition(_ID)
    numbers = chain([""], count(2))
    return re.sub("\0.", lambda _: f"{{group{next(numbers)}}}", before + (last and "{id}") + after)


def _suffix(group: Group) -> str:
    files = {array.path[: array.root - 1][-8:] if array.root else array.path[-8:] for array in group.arrays}
    suffixes = {suffix[0] if (suffix := SUFFIX.search(file)) else "" for file in files}
    return suffixes.pop() if len(suffixes) == 1 else ".*"


def _extras(patterns: dict[Group, str], draft: Draft) -> list[SourceArray] | None:
    """What else the patterns match; None if one misses an array, or takes another's."""
    candidates = draft.grid.candidates
    extras: list[SourceArray] = []
    for group, text in patterns.items():
        matched = {match.array for match in candidates.catalog.select(Pattern(text))}
        if not matched.issuperset(group.arrays):
            return None
        matched.difference_update(group.arrays)
        for divider in dividers_in(draft.layouts.get(group, {})):  # a field passes over its own
            matched.difference_update(divider.arrays)
        if matched and any(not matched.isdisjoint(other.arrays) for other in patterns):
            return None
        extras += sorted(matched, key=lambda array: array.path)
    ids = candidates.policy.top_level().ids
    listed = {match.array for match in candidates.catalog.select(Pattern(ids))} if ids and extras else set()
    return [array for array in extras if array not in listed]  # the list of ids has to be read


def _exclude(extras: list[SourceArray], read: Collection[SourceArray]) -> list[str]:
    """Patterns that leave out the extras. Each is the shortest that spares what is read, so it fits every shard."""
    if not extras:
        return []
    taken = {array.inner for array in read}
    patterns = list(dict.fromkeys(escaped(a.path if a.inner in taken else a.inner) for a in extras))
    lasts = dict.fromkeys(array.path.rpartition("/")[2] for array in extras)
    if len(patterns) > HANDFUL and lasts.keys().isdisjoint(name for array in read for name in array.path.split("/")):
        return [f"**/{escaped(name)}" for name in lasts]
    return patterns


def _unread_sources(draft: Draft, read: list[SourceArray]) -> list[str]:
    """Patterns that exclude the SOURCE files which the draft leaves out, as an unread SOURCE is an error."""
    candidates = draft.grid.candidates
    given = candidates.given
    if len(given) == 1:
        return []
    left_out = [*draft.unread(), *(array for array in candidates.catalog.non_tables if not array.root)]
    files = {array.outer_file for array in left_out}.intersection(given).difference(a.outer_file for a in read)
    return sorted(escaped(os.path.basename(file)) for file in files)


def usable_keys(elements: Elements) -> list[str | None]:
    """The keys under which the elements hold numbers."""
    return [key for key, column in elements.items() if not isinstance(column, Unusable) or column.numeric]


def _keys(group: Group, draft: Draft) -> tuple[list[str | None], list[str]]:
    """The keys of a group's dicts that hold numbers, and those that do not. None is an array itself."""
    if not (objects := [array for array in group.arrays if array.content == "objects"]):
        return [None], []
    cache, stated = group.candidates.cache, group.candidates.defaults.key
    parts = [part for _, part in cache.wholes(objects)] if draft.array_each else cache.elements(objects)
    usable = list(dict.fromkeys(key for elements in parts for key in usable_keys(elements)))
    others = list(dict.fromkeys(key for elements in parts for key in elements if key not in usable))
    names = [key for key in usable if key]
    if len(names) > MOST_FIELDS or (len(objects) == 1 and draft.array_each and is_series(names)):
        raise PolicyError(
            f"{objects[0].where} holds a dict whose keys ({names[0]}, {names[1]}, ...) look like the ids of "
            "sequences, and padcli reads keys as fields. Save it with np.savez(file, **sequences)."
        )
    if stated and names:
        return [stated], []
    return usable if usable or others else [None], [key or group.name for key in others]


def _path_names(group: Group, draft: Draft, from_root: bool) -> list[str]:
    """The parts of its path that may name it."""
    grid = draft.grid
    parts = [(level, name) for level, name in group.parts if level not in grid.ids and level.role != "affix"]
    folders = [level for level, _ in parts if level.zone == "folder"]
    is_named_by_folder = any(
        len({dict(g.parts).get(level) for g in draft.layouts}) == len(draft.layouts) > 1 for level in folders
    )
    names = []
    for level, name in parts:
        if (from_root and level.zone != "inner") or (level.role == "word" and is_named_by_folder):
            continue
        if level.zone == "file" and len(grid.groups) > 1:  # train_tokens.npy is to fit val_tokens.npy too
            name = "_".join(word for word in re.split("[_ ]", name) if not splits_in(word)) or name
        names.append(name.strip("-_. "))
    return names


def _is_alone(group: Group, groups: list[Group]) -> bool:
    """Whether each of its arrays has a container to itself."""
    return bool(group.first.root) and sum(other.first.file == group.first.file for other in groups) == 1


def field_names(paths: list[list[str]], alone: list[bool]) -> list[str]:
    """The last name of each path, and more of it where two collide."""
    paths = [[name for text in path if (name := _as_name(text))] or ["data"] for path in paths]
    last = Counter(path[-1] for path in paths)
    for at, (*above, name) in enumerate(paths):  # in mel/a.npz/data, it is the folder that tells the fields apart
        if name == "arr_0" or (name in GENERIC and len(paths) > 1 and (alone[at] or last[name] > 1)):
            paths[at] = above or ["data" if name == "arr_0" else name]
    depths = [1] * len(paths)
    while True:
        names = ["_".join(path[-depth:]) for path, depth in zip(paths, depths)]
        counts = Counter(names)
        if not (longer := [at for at, name in enumerate(names) if counts[name] > 1 and depths[at] < len(paths[at])]):
            break
        for at in longer:
            depths[at] += 1
    for at, name in enumerate(names):
        while names[at] in names[:at]:
            counts[name] += 1
            names[at] = f"{name}_{counts[name] - 1}"
    return names


def _as_name(text: str) -> str:
    """The text as a field's name, without what may not stand in one."""
    return re.sub(r"[^\w-]+", "_", NUMBERED_SHARD.sub("", text.removesuffix(".values"))).strip("_-")
