"""Sources whose fields need no grid of paths, because they declare them. No other reading is then tried.

They are LeRobot's folders, and those that `padcli unpad` writes.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from padcli.base.words import escaped
from padcli.errors import DataError
from padcli.formats.base import SourceArray
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.recognise.readings import Reading
from padcli.sources.recognise.spelling import field_names

INDEX = "_index.npy"
_EPISODE, _TASK = "episode_index", "task_index"
_EPISODE_FILE = re.compile(r"data/chunk-[0-9]+/episode_[0-9]+\.parquet")
_FILE = re.compile(r"(?!_)([\w-]+)(?:\.(values|offsets|shapes))?\.npy")


def declared_reading(
    arrays: Sequence[SourceArray], left_out: dict[str, list[str]], policy: Policy, catalog: Catalog, cache: ArrayCache
) -> Reading | None:
    """The reading that these arrays declare, if they declare one."""
    if fields := _unpadded_fields(arrays):
        return Reading(fields, [], {"written by unpad": [INDEX]}, policy, catalog, cache)
    folders = tuple(f"{folder}/" for folder, entries in catalog.tree.declared.items() if entries.has_episodes)
    is_stated = policy.default_field().divider or policy.default_field().rows
    if folders and not is_stated and all(array.is_table and array.file.startswith(folders) for array in arrays):
        return _episodes(arrays, left_out, policy, catalog, cache)
    return None


def _episodes(
    columns: Sequence[SourceArray], left_out: dict[str, list[str]], policy: Policy, catalog: Catalog, cache: ArrayCache
) -> Reading | None:
    """LeRobot's tables by episode: one in each file before version 3, and many in each from then on."""
    names = list(dict.fromkeys(column.inner for column in columns if column.content in ("numbers", "vlen")))
    others = list(dict.fromkeys(column.inner for column in columns if column.inner not in names))
    left_out = left_out | ({"not numbers": others} if others else {})
    if all(_EPISODE_FILE.fullmatch(column.path[: column.root - 1]) for column in columns):
        fields: list[dict[str, Any]] = [{"from": f"data/{{group}}/{{id}}.parquet/{escaped(n)}"} for n in names]
    elif _EPISODE in names:
        names.remove(_EPISODE)
        datasets = sum(entries.has_episodes for entries in catalog.tree.declared.values())
        grouping = {"group_by": _EPISODE} | ({"across_shards": False} if datasets > 1 else {})
        fields = [{"from": escaped(name), **grouping} for name in names]
    else:
        return None
    named = dict(zip(field_names([name.split("/") for name in names], [False] * len(names)), fields))
    if "group_by" in named.get(_TASK, ()):
        with suppress(DataError):  # an episode may have several tasks
            return Reading(named | {_TASK: named[_TASK] | {"dims": ()}}, [], left_out, policy, catalog, cache)
    return Reading(named, [], left_out, policy, catalog, cache)


def _unpadded_fields(arrays: Sequence[SourceArray]) -> dict[str, dict[str, Any]] | None:
    """The fields of folders that `padcli unpad` wrote, or None if any source holds something else."""
    rows = {array.source: array.shape for array in arrays if array.path == INDEX}
    parts: dict[str, set[str | None]] = {}
    if not rows:
        return None
    for array in arrays:
        if array.path != INDEX:
            found = _FILE.fullmatch(array.path)
            if not found or array.source not in rows or (not found[2] and array.shape[:1] != rows[array.source]):
                return None
            parts.setdefault(found[1], set()).add(found[2])
    fields: dict[str, dict[str, Any]] = {}
    for name, kinds in parts.items():
        if kinds == {None}:
            fields[name] = {"from": f"{name}.npy", "dims": ()}
        elif kinds in ({"values", "offsets"}, {"values", "shapes"}):
            kind = "offsets" if "offsets" in kinds else "shapes"
            fields[name] = {"from": f"{name}.values.npy", kind: f"{name}.{kind}.npy"}
        else:
            return None
    return fields or None
