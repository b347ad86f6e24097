"""Propose the `sort_by` of a reading that has `group_by`. It is a guess, so only a question shows it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli.base.arrays import Array
from padcli.errors import DataError
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.stated import Policy
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog
from padcli.sources.join.pairing import ID_NAME
from padcli.sources.join.sort_keys import has_own_order, other_columns, table_of
from padcli.sources.recognise.readings import Reading

_SAMPLED_ROWS = 2**16
_TIME_NAME = re.compile(r"time|date|stamp|(?<![a-z])(?:t|ts|ds|at)(?![a-z])")
_PART_OF_A_DATE = re.compile(r"(?<![a-z])(?:year|month|week|day|hour|minute)(?![a-z])")
_COUNTER_NAME = re.compile(r"step|(?<![a-z])(?:frame|seq|pos|position|order|rank|index|idx|cycle|visit|turn)(?![a-z])")
# What is ordered, rather than a key: things, and how long they took.
_NO_KEY = re.compile("item|product|movie|token|code|label|class|dwell|duration|wait|response|watch|play|spent|delta")


def with_order(reading: Reading, policy: Policy, catalog: Catalog) -> Reading:
    """The reading with a `sort_by` for each of its long tables, unless the policy has one."""
    if any(keys[-1] == "sort_by" for keys in policy.values):
        return reading
    tables: dict[frozenset[object], list[str]] = {}
    for name, field in reading.dataset.fields.items():
        if field.groups and reading.dataset.locations[name].dims != () and not has_own_order(field, catalog):
            tables.setdefault(table_of(field), []).append(name)
    if not tables:
        return reading
    keys: dict[str, tuple[str | bool, bool]] = {}
    unfit = []
    for names in tables.values():
        keys[names[0]] = False, False
        for key, moves in _likely_keys(names, reading, catalog):
            if _can_sort(key, reading):
                keys[names[0]] = key, moves
                break
            unfit.append(key)
    if len({key for key, _ in keys.values()}) == 1 or policy.default_field().dims:
        ordered = reading.with_fields(reading.fields, {"sort_by": next(iter(keys.values()))[0]})
    else:
        fields: dict[str, dict[str, Any]] = dict(reading.fields)
        for names in tables.values():  # each table gets an axis, named after its first field
            fields |= {name: fields[name] | {"dims": (names[0],)} for name in names}
        ordered = reading.with_fields(fields, {"axes": {axis: {"sort_by": key} for axis, (key, _) in keys.items()}})
    ordered.moves_rows = any(moves for _, moves in keys.values())
    ordered.unfit_keys = unfit
    return ordered


def _can_sort(key: str, reading: Reading) -> bool:
    """Whether this key can be read in every shard, and has no null that would drop a sequence."""
    try:
        ordered = reading.with_fields(reading.fields, {"sort_by": key})
    except DataError:
        return False
    return len(ordered.dataset.missing) <= len(reading.dataset.missing)


def _likely_keys(names: list[str], reading: Reading, catalog: Catalog) -> list[tuple[str, bool]]:
    """What may order the table of these fields, the likeliest first; each with whether it moves rows."""
    dataset = reading.dataset
    grouped: FieldSequences = dataset.fields[names[0]]
    columns = {name: dataset.fields[name].origins[0] for name in names}
    read = {array.path for array in columns.values()}
    columns |= {name: array for name, array in other_columns(grouped, catalog).items() if array.path not in read}
    columns = {name: array for name, array in columns.items() if _may_be_key(array)}
    if len(parts := [name for name in columns if _PART_OF_A_DATE.search(name.lower())]) > 1:  # none is the whole date
        columns = {name: array for name, array in columns.items() if name not in parts}
    jobs = [(grouped.dividers[0], array) for array in columns.values()]
    trends = dict(zip(columns, dataset.cache.map(_trends, jobs, lambda job: job[1])))
    ranks = {}
    for name, trend in trends.items():
        array, word = columns[name], name.lower()
        is_time, is_ordered = array.time_unit.startswith("datetime"), trend in ("rising", "never falling")
        is_thing = not is_time and bool(ID_NAME.search(name) or _NO_KEY.search(word))
        is_named = not is_thing and bool(_TIME_NAME.search(word) or name in parts)
        # Other keys are whole numbers that no group has twice. A table's only field is no key.
        is_count = trend in ("rising", "distinct") and array.dtype.kind != "f" and not is_thing and names != [name]
        is_counter = is_count and bool(_COUNTER_NAME.search(word))
        is_key_by_values = array.is_column and (is_count or (trend == "rising" and not is_thing))
        if trend != "constant" and (is_time or is_named or is_counter or is_key_by_values):
            ranks[name] = is_time, is_named, is_counter, is_ordered
    return [(key, trends[key] in ("distinct", "tied")) for key in sorted(ranks, key=ranks.__getitem__, reverse=True)]


def _may_be_key(array: SourceArray) -> bool:
    return array.content == "numbers" and len(array.shape) == 1 and array.dtype.kind in "iuf"


def _trends(jobs: Sequence[tuple[SourceArray, SourceArray]]) -> list[str]:
    """For each pair of ids and values, how the values go within the groups, judged by the first rows."""
    trends = []
    for pair in jobs:
        try:
            ids, values = map(_first_rows, pair)
        except DataError:  # as with dates that can be read in two ways, which are then no key
            trends.append("constant")
            continue
        count = min(len(ids), len(values))
        ids, values = np.unique(ids[:count].astype(str), return_inverse=True)[1], values[:count]
        order = ids.argsort(kind="stable")
        is_within = np.diff(ids[order]) == 0
        stored, ascending = values[order], values[np.lexsort((values, ids))]
        is_tie = (ascending[1:] == ascending[:-1])[is_within]
        if not len(is_tie):
            trends.append("unknown")
        elif is_tie.all():
            trends.append("constant")
        elif (stored[1:] > stored[:-1])[is_within].all():
            trends.append("rising")
        elif (stored[1:] >= stored[:-1])[is_within].all():
            trends.append("never falling")
        else:
            trends.append("tied" if is_tie.any() else "distinct")
    return trends


def _first_rows(array: SourceArray) -> Array:
    with OpenFiles() as files:
        return next((block[:_SAMPLED_ROWS].reshape(-1).copy() for _, block in array.blocks(files)), np.zeros(0))
