"""Fields that have an array for each sequence or step. Their placeholders give the keys that they are joined by."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints
from padcli.columns.ids import as_array, texts_of
from padcli.errors import DataError, PolicyError
from padcli.formats.base import ARRAY_SUFFIX, SourceArray
from padcli.formats.listing import naturally
from padcli.formats.sequences import concatenated
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache, under_key
from padcli.sources.divide.field import FieldSequences, require_numbers
from padcli.sources.divide.layouts import whole_arrays
from padcli.sources.divide.stacks import Step, ordered_steps, stacked
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match, Pattern
from padcli.sources.join.by_key import Joined, Keys, Scope, Side, distinct_ids, join_by_key, lacking_sequences
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.id_lists import only_listed

_IF_TWICE = "Tell them apart with another placeholder in from, or leave one out with exclude"


class _Named(NamedTuple):
    """One field's sequences, before they are joined."""

    side: Side
    arrays: list[SourceArray]  # with `stack`, the first step of each
    steps: list[dict[Step, SourceArray]]  # of each, in order; empty without `stack`


def join_named(
    fields: Mapping[str, Location],
    patterns: Mapping[str, Pattern],
    matches: Mapping[str, list[Match]],
    policy: Policy,
    catalog: Catalog,
    cache: ArrayCache,
    id_parts: int = 0,
) -> Dataset:
    """The dataset in which arrays of different fields are one sequence if their placeholders are equal.

    If it is still to be joined to fields whose ids have so many `id_parts`, then `ids` and nulls wait for that.
    """
    is_block = id_parts > 0
    words, top, lead = _placeholders(fields, patterns), policy.top_level(), next(iter(fields))
    in_containers = len(fields) == 1 or all(match.from_root for name in fields for match in matches[name])
    scopes: dict[Scope, int] = {}
    named = [_named(name, fields[name], matches[name], patterns[name], words, scopes, in_containers) for name in fields]
    sides = [one.side for one in named]
    joined = join_by_key(sides)
    _require_same_steps(fields, named, joined)
    if len(joined.keys.ids) > len(named[0].arrays):
        joined = joined.take(_in_order(joined, list(scopes), named[0], patterns[lead], words, matches[lead][0]))
    keys = _shortest(words, joined)
    if top.ids and not is_block:
        if not words:
            raise policy.error(("ids",), "ids needs the placeholder {id} in from, group_by or id_from.")
        ids = _texts_of("id", words, joined) if "id" in words else texts_of(joined.keys.ids)
        origins = [named[0].arrays[max(at, 0)] for at in joined.places[0].tolist()]
        written = distinct_ids(keys, lambda: origins)
        joined, are_written = only_listed(joined, ids, written, list(scopes), policy, catalog, cache)
        keys = joined.keys if are_written else _shortest(words, joined)
    is_missing = lacking_sequences(sides, joined, keys.ids, top.missing == "drop")

    # An optional field that has none of the sequences takes its dtype and its dimensions from its first array.
    all_places = [places if places.max() >= 0 else np.zeros_like(places) for places in joined.places]
    chosen = {
        name: _in_places(one.arrays, places, fields[name]) for name, one, places in zip(fields, named, all_places)
    }
    cache.decode(array for arrays in chosen.values() for array in arrays if array)
    found = {}
    for (name, field), one, places, own in zip(fields.items(), named, all_places, joined.places):
        if field.stack:
            stacks = [list(one.steps[at].values()) if at >= 0 else [] for at in places.tolist()]
            found[name], has_null = _of_stacks(name, field, stacks, top.missing == "drop", cache)
        else:
            found[name], has_null = _of_arrays(name, field, chosen[name], is_block or top.missing == "drop", cache)
        if places is own:
            is_missing |= has_null
        else:
            found[name] = found[name].emptied(field)
    if is_block:
        own_ids = joined.keys.ids if len(words) == id_parts else _block_ids(lead, words, joined, id_parts)
        found = {name: field._replace(ids=own_ids) for name, field in found.items()}
    distinct = distinct_ids(keys, lambda: found[lead].origins) if words else None
    return Dataset(fields, found, is_missing.nonzero()[0], distinct, cache)


def _placeholders(fields: Mapping[str, Location], patterns: Mapping[str, Pattern]) -> list[str]:
    """The placeholders that identify a sequence, which all fields must share. That of `stack` is none of them."""
    lead = next(iter(fields))
    words = {name: [word for word in patterns[name].placeholders if word != fields[name].stack] for name in fields}
    for name, field in fields.items():
        if layout := field.divider or (field.rows and ("rows",)):
            raise PolicyError(
                f"Field '{name}' has a placeholder in from, so each array is one sequence and {layout[0]} "
                "cannot apply. For shards of many sequences, write * in its place."
            )
        if set(words[name]) != set(words[lead]):
            raise PolicyError(
                f"Fields are joined on their placeholders, but '{lead}' has '{patterns[lead].text}' and "
                f"'{name}' has '{patterns[name].text}'. Use the same ones in both."
            )
    return words[lead]


def _named(
    name: str,
    field: Location,
    matches: list[Match],
    pattern: Pattern,
    words: list[str],
    scopes: dict[Scope, int],
    in_containers: bool,
) -> _Named:
    """A field's arrays with their keys. The scopes that those have are added to `scopes`."""
    arrays, positions = [match.array for match in matches], [pattern.positions[word] for word in words]
    if len(positions) == 1:
        ids = [match.captures[positions[0]] for match in matches]
    else:
        ids = ["/".join([match.captures[at] for at in positions]) for match in matches]
    places = [(m.array.source, m.container if m.from_root and in_containers else "") for m in matches]
    scope = [scopes.setdefault(place, len(scopes)) for place in places]
    steps = []
    if field.stack:
        stacks: dict[tuple[int, str], dict[str, SourceArray]] = {}
        for key, match in zip(zip(scope, ids), matches):
            step = match.captures[pattern.positions[field.stack]]
            if (other := stacks.setdefault(key, {}).setdefault(step, match.array)) is not match.array:
                twice = f"Field '{name}' has the step '{step}' twice: in {other.where} and {match.array.where}"
                raise DataError(f"{twice}. {_IF_TWICE}.")
        scope, ids = [number for number, _ in stacks], [text for _, text in stacks]
        steps = list(map(ordered_steps, stacks.values()))
        arrays = [next(iter(own.values())) for own in steps]
    keys = Keys(as_array(ids), np.array(scope))
    side = Side(name, field.pattern, keys, lambda at: arrays[at].where, _IF_TWICE, len(words) > 1, field.optional)
    return _Named(side, arrays, steps)


def _require_same_steps(fields: Mapping[str, Location], named: list[_Named], joined: Joined) -> None:
    """Raise if two fields have equally many steps but not the same ones, as they would share an axis."""
    stacked_fields = [(one.side.name, one.steps, places) for one, places in zip(named, joined.places) if one.steps]
    for (name, steps, places), (other, other_steps, other_places) in combinations(stacked_fields, 2):
        if fields[name].stack != fields[other].stack:
            continue
        in_both = (places >= 0) & (other_places >= 0)
        for at, other_at in zip(places[in_both].tolist(), other_places[in_both].tolist()):
            ours, theirs = steps[at], other_steps[other_at]
            if len(ours) == len(theirs) and ours.keys() != theirs.keys():
                alone = next(array for step, array in ours.items() if step not in theirs)
                raise DataError(
                    f"Fields '{name}' and '{other}' have equally many steps, but '{other}' has none for {alone.where}, "
                    "so they would not line up. Restore it, or give the two placeholders different names if the "
                    "steps are numbered apart."
                )


def _in_order(
    joined: Joined, scopes: list[Scope], lead: _Named, pattern: Pattern, words: list[str], sample: Match
) -> Ints:
    """The order that the keys would have among the first field's arrays, if none were missing there."""
    path = sample.array.path[len(sample.container) :]
    parts = pattern.fullmatch(path if sample.from_root else path.removesuffix(ARRAY_SUFFIX))
    assert parts is not None
    spans = [parts.span(word) for word in words]
    between = [path[end:start] for (_, end), (start, _) in zip([(0, 0), *spans], [*spans, (len(path), 0)])]
    ids, scope_of = texts_of(joined.keys.ids), [scopes[number] for number in joined.keys.scope.tolist()]

    def path_of(number: int) -> str:
        if number < len(lead.arrays):
            return lead.arrays[number].path
        texts = [*ids[number].split("/"), ""]
        return (scope_of[number][1] or sample.container) + "".join(map(str.__add__, between, texts))

    return np.array(sorted(naturally(range(len(ids)), path_of), key=lambda number: scope_of[number][0]))


def _in_places(arrays: list[SourceArray], places: Ints, field: Location) -> list[SourceArray | None]:
    return [arrays[at].for_field(field) if at >= 0 else None for at in places.tolist()]


def _of_stacks(
    name: str, field: Location, stacks: Sequence[list[SourceArray]], drops: bool, cache: ArrayCache
) -> tuple[FieldSequences, Array | bool]:
    """A field with `stack`, and which of its sequences hold a null."""
    stacks = [[step.for_field(field) for step in stack] for stack in stacks]
    if not (undecoded := [step for stack in stacks for step in stack if step.needs_decoding and not step.is_table]):
        return stacked(name, field, stacks, cache), False
    plain = dict(zip(undecoded, cache.require_plain(undecoded, "stack")))
    if not drops:
        cache.refuse_nulls(undecoded)
    stacks = [[plain.get(step, step) for step in stack] for stack in stacks]
    return stacked(name, field, stacks, cache), np.array([any(step.nulls for step in stack) for stack in stacks])


def _of_arrays(
    name: str, field: Location, arrays: list[SourceArray | None], drops: bool, cache: ArrayCache
) -> tuple[FieldSequences, Array | bool]:
    """A field that has an array for each sequence, or None, and which of its sequences hold a null."""
    if not any(array and (array.needs_decoding or array.has_nulls) for array in arrays):
        return _field(name, field, arrays, cache), False
    present = [array for array in arrays if array is not None]
    plain = dict(zip(present, cache.require_plain(present, "a placeholder in from")))
    if not drops:
        cache.refuse_nulls(present)
    arrays = [array and plain[array] for array in arrays]
    return _field(name, field, arrays, cache), np.array([bool(array and cache.has_nulls(array)) for array in arrays])


def _field(name: str, field: Location, arrays: list[SourceArray | None], cache: ArrayCache) -> FieldSequences:
    present = [array for array in arrays if array is not None]
    require_numbers(name, present, field.key)
    plain = [array for array in present if array.content == "numbers"]
    if len(plain) == len(arrays):
        return FieldSequences(whole_arrays(plain), "an array a sequence", plain)
    objects = [array for array in present if array.content != "numbers"]
    parts = [(first, under_key(elements, field.key, first, field.dtype)) for first, elements in cache.wholes(objects)]
    if plain:
        parts.append((plain[0], whole_arrays(plain)))
    place = {array: at for at, array in enumerate(objects + plain)}
    sequences = concatenated([part for _, part in parts], lambda at: parts[at][0].where)
    sequences = sequences.take(np.array([place[array] if array else 0 for array in arrays]))
    sequences.shapes[[array is None for array in arrays]] = 0
    return FieldSequences(sequences, "an array a sequence", [array or present[0] for array in arrays])


def _texts_of(word: str, words: list[str], joined: Joined) -> list[str]:
    """What one placeholder matched in each sequence. An id that only `ids` has is taken whole."""
    ids, place = texts_of(joined.keys.ids), words.index(word)
    is_found = (np.max(joined.places, axis=0) >= 0).tolist()
    return [text.split("/")[place] if found else text for text, found in zip(ids, is_found)]


def _shortest(words: list[str], joined: Joined) -> Keys:
    """The keys with {id} alone, unless it takes the other placeholders to tell the sequences apart."""
    if len(words) > 1 and "id" in words:
        ids = _texts_of("id", words, joined)
        if len(set(ids)) == len(set(texts_of(joined.keys.ids))):
            return joined.keys._replace(ids=as_array(ids))
    return joined.keys


def _block_ids(name: str, words: list[str], joined: Joined, id_parts: int) -> Array:
    """The text by which each sequence is joined to fields that have no placeholders."""
    if id_parts > 1:
        raise PolicyError(f"Field '{name}' is joined by an id of {id_parts} columns, so it needs as many placeholders.")
    if "id" not in words:
        raise PolicyError(f"Field '{name}' is joined to others by its id, so its from needs the placeholder {{id}}.")
    return as_array(_texts_of("id", words, joined))
