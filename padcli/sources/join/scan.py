"""From fields' patterns to their sequences: match the arrays, and choose how the fields are joined."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from padcli.errors import DataError, PolicyError
from padcli.formats.abilities import as_written, without_empty_rows
from padcli.formats.base import SourceArray
from padcli.formats.coded import coded, may_hold_text, unlisted_name
from padcli.policy.categories import categories_in
from padcli.policy.settings import Location, as_patterns
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match, Pattern
from padcli.sources.join.blocks import Block, join_blocks
from padcli.sources.join.by_position import join_by_position
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.id_lists import ids_file
from padcli.sources.join.placeholders import join_named
from padcli.sources.join.sort_keys import add_sort_columns


def scan(
    fields: Mapping[str, Location], policy: Policy, catalog: Catalog, cache: ArrayCache, marks_missing: bool = False
) -> Dataset:
    """Find each field's sequences, and join the fields into a dataset.

    With `marks_missing`, a sequence that a field lacks or that holds a null is no error, whatever the policy says.
    """
    patterns = {name: Pattern(field.pattern or name) for name, field in fields.items()}
    _check_settings(fields, patterns, policy)
    matches = {name: catalog.require(patterns[name], _purpose(name, policy), fields[name].raw) for name in fields}
    catalog.refuse_lost_files([(patterns[name], matches[name]) for name in fields])
    located = {name: _with_default_groups(name, fields, matches, policy, catalog) for name in fields}
    sort_keys = add_sort_columns(located, patterns, matches, policy, catalog)
    matched = [match.array for own in matches.values() for match in own]
    _skip_empty_rows(located, matches)
    unlisted = _code_text(located, matches, cache)
    if policy.top_level().missing == "error":
        _read_nulls_as_nan(located, matches, cache)
    joining = policy.with_settings({"missing": "drop"}) if marks_missing else policy
    required_first = dict(sorted(located.items(), key=lambda item: item[1].optional))
    joined = _joined(required_first, patterns, matches, joining, catalog, cache)
    for name, field in joined.fields.items():
        field.require_one_time_unit(name)
        if located[name].optional and not field.sequences.shapes.shape[1]:
            problem = f"field '{name}' has single numbers, which cannot be empty. Give it optional: false"
            raise policy.error(("fields", name, "optional"), f"{problem}.")
    name, first = next(iter(joined.fields.items()))
    if not len(first.sequences.offset):
        raise DataError(f"No sequence was found: field '{name}' has none in {first.origins[0].where}. Check the data.")
    if (ids := policy.top_level().ids) and not ids_file(policy):
        matched += [match.array for match in catalog.select(Pattern(ids))]
    return joined._replace(
        locations={name: located[name] for name in fields},
        fields={name: joined.fields[name] for name in fields},
        matched=matched,
        sort_columns={name: field for name, field in joined.fields.items() if name not in fields},
        sort_keys=sort_keys,
        unlisted=unlisted,
    )


def _purpose(name: str, policy: Policy) -> str:
    """What a location's pattern is, in a message."""
    field = name.partition(".")[0]
    is_channel = "channels" in policy.own("fields", field) and not name.startswith(f"{field}.where")
    return f"one of the channels of field '{field}'" if is_channel else f"the from of field '{name}'"


def _check_settings(fields: Mapping[str, Location], patterns: Mapping[str, Pattern], policy: Policy) -> None:
    """Raise for a setting that needs something else of the fields."""
    if fields and all(field.optional for field in fields.values()):
        raise policy.error(
            ("fields", next(iter(fields)), "optional"),
            "every field is optional, so none says which sequences exist. Give one of them optional: false.",
        )
    if not any(field.divider for field in fields.values()) and any(f.column is not None for f in fields.values()):
        raise PolicyError("column picks a column of a divider, and no field has one. Name it, as in starts: table.")
    for name, field in fields.items():
        if field.stack and field.stack not in patterns[name].placeholders:
            raise policy.error(
                ("fields", name, "stack"),
                f"stack names a placeholder in from, and field '{name}' has no {{{field.stack}}} there. Write it as in "
                '{from: "{id}/{frame}.npy", stack: frame}.',
            )
        if field.id_from is True:
            raise policy.error(("fields", name, "id_from"), "id_from takes the pattern of the ids, or false.")
        if field.id_from and (field.group_by or patterns[name].placeholders):
            other = "group_by" if field.group_by else "a placeholder in from"
            raise policy.error(("fields", name, "id_from"), f"field '{name}' has ids from {other}. Leave id_from out.")
    if (word := policy.own().get("stack")) and not any(field.stack for field in fields.values()):
        raise policy.error(("stack",), f"stack names a placeholder in from, and no field has {{{word}}} there.")
    stated = [keys for keys, value in policy.values.items() if keys[-1] == "across_shards" and value is not None]
    if stated and policy.lists_fields and not any(field.group_by for field in fields.values()):
        raise policy.error(stated[0], "across_shards needs group_by.")


def _skip_empty_rows(fields: Mapping[str, Location], matches: dict[str, list[Match]]) -> None:
    """Take the empty rows out of the tables that have ids. Such a row has none, so it is in no sequence."""
    with_ids = {
        m.array.file for name, field in fields.items() if field.group_by or field.id_from for m in matches[name]
    }
    for name in fields if with_ids else ():
        matches[name] = [m.of(without_empty_rows(m.array)) if m.array.file in with_ids else m for m in matches[name]]


def _code_text(
    fields: Mapping[str, Location], matches: dict[str, list[Match]], cache: ArrayCache
) -> dict[str, Callable[[int], str]]:
    """Read the fields that have `categories` and text or nulls as codes. Returns what finds their unlisted names."""
    unlisted: dict[str, Callable[[int], str]] = {}
    for name, field in fields.items():
        if not field.categories:
            continue
        categories = categories_in(field.categories)
        arrays = [as_written(match.array, match.array.is_table and categories.has_words) for match in matches[name]]
        if any(may_hold_text(array, field) for array in arrays) or _have_nulls(arrays, field, cache):
            matches[name] = [match.of(coded(array, categories)) for match, array in zip(matches[name], arrays)]
            unlisted[name] = partial(unlisted_name, arrays, categories)
    return unlisted


def _have_nulls(arrays: list[SourceArray], field: Location, cache: ArrayCache) -> bool:
    columns = [array.for_field(field) for array in arrays if array.is_table]
    cache.decode(columns)
    return any(map(cache.has_nulls, columns))


def _read_nulls_as_nan(fields: Mapping[str, Location], matches: dict[str, list[Match]], cache: ArrayCache) -> None:
    """In the fields whose dtype is float, read the arrays that have nulls as floats."""
    stated = {name: np.dtype(field.dtype) for name, field in fields.items() if field.dtype and not field.categories}
    floats = {name: dtype for name, dtype in stated.items() if dtype.kind == "f"}
    arrays = {name: [match.array.for_field(fields[name]) for match in matches[name]] for name in floats}
    cache.decode(array for own in arrays.values() for array in own)
    for name, dtype in floats.items():
        matches[name] = [
            match.of(array.with_nans(dtype)) if array.content == "other" or cache.has_nulls(array) else match
            for match, array in zip(matches[name], arrays[name])
        ]


def _joined(
    fields: Mapping[str, Location],
    patterns: Mapping[str, Pattern],
    matches: dict[str, list[Match]],
    policy: Policy,
    catalog: Catalog,
    cache: ArrayCache,
) -> Dataset:
    """Join the fields by position if none has ids, and otherwise by key."""
    if all(pattern.placeholders for pattern in patterns.values()):
        return join_named(fields, patterns, matches, policy, catalog, cache)
    cache.decode(m.array.for_field(fields[name]) for name in fields for m in matches[name])
    if not (names_of_blocks := _blocks(fields, patterns, matches)):
        if policy.top_level().ids:
            raise policy.error(("ids",), "ids needs the placeholder {id} in from, group_by or id_from.")
        return join_by_position(fields, matches, policy.top_level().missing == "drop", catalog, cache)
    blocks, id_parts = [], _id_parts(fields, patterns)
    for names in names_of_blocks:
        own = {name: fields[name] for name in names}
        if patterns[names[0]].placeholders:
            dataset = join_named(own, patterns, matches, policy, catalog, cache, id_parts)
        else:
            dataset = join_by_position(own, matches, True, catalog, cache)
        blocks.append(Block(dataset, matches[names[0]]))
    return join_blocks(fields, blocks, policy, catalog, cache)


def _id_parts(fields: Mapping[str, Location], patterns: Mapping[str, Pattern]) -> int:
    """How many columns make an id. Parts are matched by their order, so equal names must come in the same one."""
    names, parts = {}, 1
    for name, field in fields.items():
        columns = [text.rpartition("/")[2] for text in as_patterns(field.group_by or field.id_from)]
        names[name] = columns or [word for word in patterns[name].placeholders if word != field.stack]
        parts = max(parts, len(columns))
    for (name, ours), (other, theirs) in combinations(names.items(), 2) if parts > 1 else ():
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise PolicyError(
                f"The ids of '{name}' are made of {', '.join(ours)}, and those of '{other}' of {', '.join(theirs)}. "
                "List the columns in one order."
            )
    return parts


def _blocks(
    fields: Mapping[str, Location], patterns: Mapping[str, Pattern], matches: Mapping[str, list[Match]]
) -> list[list[str]]:
    """The names of the fields that share their ids by their layout. Empty if no field has ids.

    A field with no ids goes with one in the same files, or else by position with the first that it could.
    """
    files = {name: frozenset(match.array.outer_file for match in own) for name, own in matches.items()}
    block_of: dict[str, object] = {}
    for name, field in fields.items():
        if patterns[name].placeholders:
            block_of[name] = ("steps", field.stack) if field.stack else name
        elif field.group_by or field.id_from:
            in_tables = matches[name][0].array.root > 0
            block_of[name] = (field.group_by, field.id_from, field.across_shards, files[name] if in_tables else None)
    if not block_of:
        return []
    positional = [name for name in block_of if not patterns[name].placeholders]
    for name in [name for name in fields if name not in block_of]:
        partners = [other for other in positional if files[other] == files[name]][:1] or positional
        is_clear = len({block_of[other] for other in partners}) == 1 or all(fields[one].group_by for one in partners)
        if not partners or not (is_clear or fields[name].id_from is False):
            keyed = next(iter(block_of))
            has = "a placeholder" if patterns[keyed].placeholders else "ids"
            raise PolicyError(
                f"Field '{keyed}' has {has} and '{name}' has none, so nothing says which sequences belong together. "
                f"Give '{name}' id_from, the array or column with an id for each of its rows, or use placeholders in "
                "the from of every field."
            )
        block_of[name] = block_of[partners[0]]
    blocks: dict[object, list[str]] = {}
    for name in fields:
        blocks.setdefault(block_of[name], []).append(name)
    return list(blocks.values())


def _with_default_groups(
    name: str, fields: Mapping[str, Location], matches: Mapping[str, list[Match]], policy: Policy, catalog: Catalog
) -> Location:
    """The field, with the policy's default `group_by` if it is a label that has an entry for each element."""
    field, default = fields[name], policy.default_field()
    if field.dims != () or field.divider or field.id_from or default.group_by is None:
        return field
    files = {match.array.file for match in matches[name]}
    if matches[name][0].array.is_table:
        grouped = ({match.array.file for match in matches[other]} for other in fields if fields[other].group_by)
        is_long = files in grouped or not any(other.group_by for other in fields.values())
    else:
        ids = catalog.select(Pattern(as_patterns(default.group_by)[0]))
        is_long = [match.array.shape[:1] for match in ids] == [match.array.shape[:1] for match in matches[name]]
    return replace(field, group_by=default.group_by) if is_long else field
