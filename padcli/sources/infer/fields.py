"""Spell a reading as a policy's fields."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from padcli.sources.catalog import Catalog
from padcli.sources.infer.readings import Reading
from padcli.sources.infer.vocabulary import GENERIC, is_shard
from padcli.sources.layouts.plain import Divided
from padcli.sources.patterns import Pattern, escaped
from padcli.sources.stored import Stored


class Spelt(NamedTuple):
    names: list[str]  # the parts of its path that are not ids
    settings: dict[str, Any]
    arrays: list[Stored]
    extras: list[Stored]  # what else its pattern matches


def spell(reading: Reading, divided: Mapping[int, Divided], spare: set[int], catalog: Catalog) -> list[Spelt]:
    """`spare` has the ids of the arrays that are in no field, which a pattern may match and `exclude` remove."""
    options = [_spell(reading, True, divided, catalog)] if _can_start_at_root(reading) else []
    if options and all(id(extra) in spare for field in options[0] for extra in field.extras):
        return options[0]
    return _spell(reading, False, divided, catalog)


def _can_start_at_root(reading: Reading) -> bool:
    """Such a pattern also fits a file of another name, as the other splits' are."""
    paths = [reading.tree.path(int(field[0])) for field in reading.fields]
    if not all(branch.contained for _, branch in paths):
        return False
    outer = {
        tuple(text for level, text in enumerate(path[: branch.file + 1]) if level not in reading.ids)
        for path, branch in paths
    }
    return len(outer) == 1 and (reading.evidence.shards or max(reading.ids) > paths[0][1].file)


def _spell(reading: Reading, from_root: bool, divided: Mapping[int, Divided], catalog: Catalog) -> list[Spelt]:
    fields = []
    for members in reading.fields:
        arrays = [reading.tree.arrays[member] for member in members.tolist()]
        names, text = _pattern(reading, int(members[0]), from_root)
        settings: dict[str, Any] = {"from": text}
        mine = set(map(id, arrays))
        if one := divided.get(id(arrays[0])):
            settings[one.kind] = _divider_pattern(text, one, from_root)
            mine.update(id(divided[id(array)].divider) for array in arrays if id(array) in divided)
        matched = [match.array for match in catalog.select(Pattern(text))]
        extras = [array for array in matched if id(array) not in mine]
        if len(matched) - len(extras) < len(arrays):  # it misses some, so it is of no use
            extras += arrays
        fields.append(Spelt(names, settings, arrays, extras))
    return fields


def _pattern(reading: Reading, member: int, from_root: bool) -> tuple[list[str], str]:
    path, branch = reading.tree.path(member)
    first = branch.file + 1 if from_root else 0
    deep = not branch.glue[0] and len(path) > 1 and 1 not in reading.tree.words  # all folders are one level
    ids = [level for level in reading.ids if level >= first and not (deep and not level)]
    names, text = [], ""
    for level, (name, glue) in list(enumerate(zip(path, branch.glue)))[first:]:
        if level not in reading.ids:
            is_affix = level - 1 in reading.tree.words or level + 1 in reading.tree.words
            names += [] if is_affix else [part for part in name.split("/") if part]
            text += escaped(name)
        elif level not in ids:
            text += "**/"
        else:
            number = ids.index(level)
            hole = "{id}" if level == ids[-1] else f"{{group{number + 1 if number else ''}}}"
            start = re.match("[-_. ]*", name) if level - 1 in reading.tree.words else None
            end = re.search("[-_. ]*$", name) if level + 1 in reading.tree.words else None
            text += (start[0] if start else "") + ("*" if reading.evidence.shards else hole) + (end[0] if end else "")
        text += escaped(glue)
    return names, text


def _divider_pattern(text: str, divided: Divided, from_root: bool) -> str:
    """Its path, with * wherever it has what a * matches in the values' path."""
    ours, theirs = ((a.inner if from_root else a.path).removesuffix(".npy") for a in (divided.values, divided.divider))
    found = Pattern(text).fullmatch(ours)
    shared = next((at for at, (a, b) in enumerate(zip(ours, theirs)) if a != b), min(len(ours), len(theirs)))
    pattern, at = "", 0
    for start, end in [found.span(group + 1) for group in range(len(found.groups()))] if found else ():
        shift = 0 if end <= shared else len(theirs) - len(ours)
        if start + shift >= at and theirs[start + shift : end + shift] == ours[start:end]:
            pattern, at = pattern + escaped(theirs[at : start + shift]) + "*", end + shift
    return pattern + escaped(theirs[at:]) + ".npy" * divided.divider.path.endswith(".npy")


def field_names(paths: list[list[str]], lone: list[bool]) -> list[str]:
    """The last name of each path, and more of it where two collide. `lone` ones have a container to themselves."""
    paths = [[*path[:-1], path[-1].removesuffix(".values")] if path else path for path in paths]
    paths = [[name for name in path if not is_shard(name)] or ["data"] for path in paths]
    last = Counter(path[-1] for path in paths)
    paths = [
        path[:-1] or ["data"] if path[-1] in GENERIC and (alone or last[path[-1]] > 1) else path
        for path, alone in zip(paths, lone)
    ]
    depths = [1] * len(paths)
    while True:
        names = [safe_name("_".join(path[-depth:])) for path, depth in zip(paths, depths)]
        counts = Counter(names)
        longer = [at for at, name in enumerate(names) if counts[name] > 1 and depths[at] < len(paths[at])]
        if not longer:
            return [name if counts[name] == 1 else f"{name}_{at + 1}" for at, name in enumerate(names)]
        for at in longer:
            depths[at] += 1


def safe_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_") or "data"
