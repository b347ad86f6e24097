"""Spell the fields of a reading: their patterns and their names."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from padcli.dataset.catalog import Catalog
from padcli.dataset.infer.readings import Reading
from padcli.dataset.infer.vocabulary import GENERIC, NUMBERED_SHARD
from padcli.dataset.patterns import Pattern, escaped
from padcli.formats.base import SourceArray


class Spelt(NamedTuple):
    names: list[str]  # the parts of its path that are not ids
    pattern: str
    from_root: bool
    arrays: list[SourceArray]
    extras: list[SourceArray]  # what else its pattern matches

    def beside(self, divider: SourceArray) -> str:
        """The path of the first array's divider, with * wherever it has what a * matches in the array's."""
        ours, theirs = ((a.inner if self.from_root else a.path).removesuffix(".npy") for a in (self.arrays[0], divider))
        found = Pattern(self.pattern).fullmatch(ours)
        shared = next((at for at, (a, b) in enumerate(zip(ours, theirs)) if a != b), min(len(ours), len(theirs)))
        pattern, at = "", 0
        for start, end in [found.span(group + 1) for group in range(len(found.groups()))] if found else ():
            shift = 0 if end <= shared else len(theirs) - len(ours)
            if start + shift >= at and theirs[start + shift : end + shift] == ours[start:end]:
                pattern, at = pattern + escaped(theirs[at : start + shift]) + "*", end + shift
        return pattern + escaped(theirs[at:]) + ".npy" * divider.path.endswith(".npy")


def spell(reading: Reading, spare: Collection[int], catalog: Catalog) -> list[Spelt]:
    """`spare` has the ids of the arrays that are in no field, which a pattern may match."""
    if _can_start_at_root(reading):
        fields = _spell(reading, True, catalog)
        if all(id(extra) in spare for field in fields for extra in field.extras):
            return fields
    return _spell(reading, False, catalog)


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


def _spell(reading: Reading, from_root: bool, catalog: Catalog) -> list[Spelt]:
    fields = []
    for members in reading.fields:
        arrays = reading.arrays(members)
        names, text = _pattern(reading, int(members[0]), from_root)
        matched = [match.array for match in catalog.select(Pattern(text))]
        extras = []
        if len(matched) != len(arrays):  # an array that it misses counts too, as the pattern is then of no use
            odd = set(map(id, arrays)).symmetric_difference(map(id, matched))
            extras = [array for array in matched + arrays if id(array) in odd]
        fields.append(Spelt(names, text, from_root, arrays, extras))
    return fields


def _pattern(reading: Reading, member: int, from_root: bool) -> tuple[list[str], str]:
    tree = reading.tree
    path, branch = tree.path(member)
    first = branch.file + 1 if from_root else 0
    deep = not branch.glue[0] and len(path) > 1 and tree.word != 1  # all folders are one level
    ids = [level for level in reading.ids if level >= first and not (deep and not level)]
    names, text = [], ""
    for level, (name, glue) in list(enumerate(zip(path, branch.glue)))[first:]:
        if level not in reading.ids:
            # The folder of mels/mel-a.npy already names the field.
            repeats = (
                level == tree.word and len(tree.levels[0]) == reading.field_count > 1 and 0 in reading.field_levels
            )
            names += [] if tree.is_affix(level) or repeats else [part for part in name.split("/") if part]
            text += escaped(name)
        elif level not in ids:
            text += "**/"
        else:
            number = ids.index(level)
            hole = "{id}" if level == ids[-1] else f"{{group{number + 1 if number else ''}}}"
            start = name[: len(name) - len(name.lstrip("-_. "))] if level - 1 == tree.word else ""
            end = name[len(name.rstrip("-_. ")) :] if level + 1 == tree.word else ""
            text += start + ("*" if reading.evidence.shards else hole) + end
        text += escaped(glue)
    return names, text


def field_names(paths: list[list[str]], lone: list[bool]) -> list[str]:
    """The last name of each path, and more of it where two collide. `lone` ones have a container to themselves."""
    paths = [[name for text in path if (name := _plain(text))] or ["data"] for path in paths]
    last = Counter(path[-1] for path in paths)
    for at, (*above, name) in enumerate(paths):  # in mel/a.npz/data, it is the folder that tells the fields apart
        if name == "arr_0" or (name in GENERIC and len(paths) > 1 and (lone[at] or last[name] > 1)):
            paths[at] = above or ["data" if name == "arr_0" else name]
    depths = [1] * len(paths)
    while True:
        names = ["_".join(path[-depth:]) for path, depth in zip(paths, depths)]
        counts = Counter(names)
        longer = [at for at, name in enumerate(names) if counts[name] > 1 and depths[at] < len(paths[at])]
        if not longer:
            break
        for at in longer:
            depths[at] += 1
    for at, name in enumerate(names):
        while names[at] in names[:at]:
            counts[name] += 1
            names[at] = f"{name}_{counts[name] - 1}"
    return names


def _plain(text: str) -> str:
    """As much of it as may stand in a field's name."""
    return re.sub(r"[^\w-]+", "_", NUMBERED_SHARD.sub("", text.removesuffix(".values"))).strip("_-")
