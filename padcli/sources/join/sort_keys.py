"""The columns that `sort_by` may name, which lie beside a field in its table."""

from collections.abc import Container
from itertools import chain, count
from typing import NamedTuple

from msgspec.structs import replace

from padcli.errors import DataError
from padcli.formats.abilities import group_count
from padcli.formats.base import SourceArray
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog, in_one_type
from padcli.sources.find.patterns import Match, Pattern

_AS_INTEGERS = Location(dtype="int64")


class GroupedRows(NamedTuple):
    """The `LongTable` of a field with `group_by`."""

    grouped: FieldSequences
    catalog: Catalog

    @property
    def has_own_order(self) -> bool:
        return has_own_order(self.grouped, self.catalog)

    def other_columns(self) -> list[str]:
        return list(other_columns(self.grouped, self.catalog))

    def shard_without(self, column: str) -> str:
        shards = self.grouped.origins
        return next((shard for shard in shards if not self.catalog.column_beside(shard, column)), shards[0]).where


def has_own_order(grouped: FieldSequences, catalog: Catalog) -> bool:
    """Whether its format fixes the order of the rows, as CF's ragged arrays and LeRobot's episodes do."""
    episodes = tuple(f"{folder}/" for folder, entries in catalog.tree.declared.items() if entries.has_episodes)
    return all(group_count(ids) is not None or ids.file.startswith(episodes) for ids in grouped.dividers)


def other_columns(grouped: FieldSequences, catalog: Catalog) -> dict[str, SourceArray]:
    """By name, the columns that each shard of a field with `group_by` has besides its ids. Times come as integers."""
    tables = catalog.with_unnamed_columns(grouped.origins)
    shared = {name: column for name, column in tables[0].items() if all(name in table for table in tables)}
    ids = {array.path for array in grouped.dividers}
    return {name: column.for_field(_AS_INTEGERS) for name, column in shared.items() if column.path not in ids}


def table_of(field: FieldSequences) -> frozenset[object]:
    """What is equal for fields whose rows go together: the ids of their groups, or else their files."""
    if field.groups:
        return frozenset((ids.file, ids.path) for ids in field.dividers)
    return frozenset(array.file for array in field.origins)


def add_sort_columns(
    fields: dict[str, Location],
    patterns: dict[str, Pattern],
    matches: dict[str, list[Match]],
    policy: Policy,
    catalog: Catalog,
) -> dict[str, dict[str, str]]:
    """Add a field for each column that `sort_by` names and no field reads, laid out as a field in its table is.

    Returns the added fields that are beside each field, by the names that `sort_by` gives.
    """
    added: dict[str, dict[str, str]] = {}
    name_of: dict[object, str] = {}
    for key in policy.sort_keys():
        read_by_field = [(match.array.file, match.array.path) for match in matches.get(key, ())]
        for name, field in list(fields.items()):
            is_in_table = field.group_by or matches[name][0].array.is_column
            if field.dims == () or not is_in_table or name in name_of.values():
                continue
            columns = [catalog.column_beside(match.array, key) for match in matches[name]]
            own = [m.of(column) for m, column in zip(matches[name], in_one_type([one for one in columns if one]))]
            paths = [(match.array.file, match.array.path) for match in own]
            if len(own) < len(columns) or paths == read_by_field:
                continue
            if (tuple(paths), field.divider) not in name_of:
                hidden = name_of[tuple(paths), field.divider] = _unused_name([key, own[0].array.path], fields)
                fields[hidden] = replace(field, dims=None, dtype="int64", categories=None)  # times become integers
                patterns[hidden], matches[hidden] = patterns[name], own
                _require_sortable(key, [match.array.for_field(fields[hidden]) for match in own])
            added.setdefault(name, {})[key] = name_of[tuple(paths), field.divider]
    return added


def _unused_name(names: list[str], fields: Container[str]) -> str:
    """A name for a sort column, by which a user would know it in a message."""
    numbered = (f"{names[-1]} ({number})" for number in count(2))
    return next(name for name in chain(names, numbered) if name not in fields)


def _require_sortable(key: str, columns: list[SourceArray]) -> None:
    for column in columns:
        if column.content in ("text", "other"):
            raise DataError(
                f"sort_by is '{key}', and {column.where} holds {column.holds}. A key must be numbers or dates such as "
                "2024-03-14 10:00:00, so save it as one of those, or name another column."
            )
