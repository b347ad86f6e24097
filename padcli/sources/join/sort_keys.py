"""The columns that `sort_by` may name, which lie beside a field in its table."""

from padcli.formats.base import SourceArray
from padcli.policy.settings import Location
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog

_AS_INTEGERS = Location(dtype="int64")


def has_own_order(grouped: FieldSequences, catalog: Catalog) -> bool:
    """Whether its format fixes the order of the rows, as CF's ragged arrays and LeRobot's episodes do."""
    episodes = tuple(f"{folder}/" for folder, entries in catalog.tree.declared.items() if entries.has_episodes)
    return all(ids.group_count is not None or ids.file.startswith(episodes) for ids in grouped.dividers)


def other_columns(grouped: FieldSequences, catalog: Catalog) -> dict[str, SourceArray]:
    """By name, the columns that each shard of a field with `group_by` has besides its ids. Times come as integers."""
    tables = catalog.with_unnamed_columns(grouped.origins)
    shared = {name: column for name, column in tables[0].items() if all(name in table for table in tables)}
    ids = grouped.dividers[0].path
    return {name: column.for_field(_AS_INTEGERS) for name, column in shared.items() if column.path != ids}


def table_of(field: FieldSequences) -> frozenset[object]:
    """What is equal for fields whose rows go together: the ids of their groups, or else their files."""
    if field.groups:
        return frozenset((ids.file, ids.path) for ids in field.dividers)
    return frozenset(array.file for array in field.origins)
