"""Propose the `sort_by` of a reading that has `group_by`. It is a guess, so only a question shows it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli.arrays import Array
from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import FieldSequences
from padcli.dataset.order import has_own_order, other_columns, table_of
from padcli.dataset.pairing import ID_NAME
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.stated import Policy
from padcli.recognise.readings import Reading

_SAMPLED_ROWS = 2**16
_ORDER_NAME = re.compile(
    r"time|date|stamp|step|(?<![a-z])(?:t|ts|ds|at|day|hour|minute|week|month|year|frame|seq|pos|position|order|"
    r"rank|index|idx|cycle|visit|turn|offset)(?![a-z])"
)
_THING_NAME = re.compile("item|product|movie|token|code|label|class")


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
    keys = {names[0]: _key_for(names, reading, catalog) for names in tables.values()}
    if len(set(keys.values())) == 1 or policy.default_field().dims:
        return reading.with_fields(reading.fields, {"sort_by": next(iter(keys.values()))})
    fields: dict[str, dict[str, Any]] = dict(reading.fields)
    for names in tables.values():  # each table gets an axis, named after its first field
        fields |= {name: fields[name] | {"dims": (names[0],)} for name in names}
    return reading.with_fields(fields, {"axes": {axis: {"sort_by": key} for axis, key in keys.items()}})


def _key_for(names: list[str], reading: Reading, catalog: Catalog) -> str | bool:
    """The column or the field that most likely orders the table of these fields, or False if none could."""
    dataset = reading.dataset
    grouped: FieldSequences = dataset.fields[names[0]]
    columns = {name: dataset.fields[name].origins[0] for name in names}
    read = {array.path for array in columns.values()}
    columns |= {name: array for name, array in other_columns(grouped, catalog).items() if array.path not in read}
    columns = {name: array for name, array in columns.items() if _may_be_key(array)}
    jobs = [(grouped.dividers[0], array) for array in columns.values()]
    ranks = {}
    for name, trend in zip(columns, dataset.cache.map(_trends, jobs, lambda job: job[1])):
        array = columns[name]
        is_time, is_named = array.time_unit.startswith("datetime"), bool(_ORDER_NAME.search(name.lower()))
        # Floats and ids are what is ordered, and so is a table's only field.
        is_id = ID_NAME.search(name) or _THING_NAME.search(name.lower())
        is_count = array.dtype.kind != "f" and not is_id and names != [name]
        is_key_by_values = array.is_column and (trend == "rising" or (is_count and trend == "distinct"))
        if trend != "constant" and (is_time or is_named or is_key_by_values):
            ranks[name] = is_time, is_named, trend == "rising", trend == "distinct"
    return max(ranks, key=ranks.__getitem__, default=False)


def _may_be_key(array: SourceArray) -> bool:
    return array.content == "numbers" and len(array.shape) == 1 and array.dtype.kind in "iuf"


def _trends(jobs: Sequence[tuple[SourceArray, SourceArray]]) -> list[str]:
    """For each pair of ids and values, how the values go within the groups, judged by the first rows."""
    trends = []
    for pair in jobs:
        ids, values = map(_first_rows, pair)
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
        else:
            trends.append("tied" if 2 * is_tie.sum() > len(is_tie) else "distinct")
    return trends


def _first_rows(array: SourceArray) -> Array:
    with OpenFiles() as files:
        return next((block[:_SAMPLED_ROWS].reshape(-1).copy() for _, block in array.blocks(files)), np.zeros(0))
