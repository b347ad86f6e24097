"""Join fields that have an array for each sequence on their placeholders, and keep those that `ids` lists."""

import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import combinations, compress, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from padcli.errors import DataError, PolicyError
from padcli.formats.base import ARRAY_SUFFIX, SourceArray
from padcli.formats.listing import naturally
from padcli.formats.sequences import concatenated
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache, under_key
from padcli.sources.divide.field import FieldSequences, require_numbers
from padcli.sources.divide.layouts import whole_arrays
from padcli.sources.divide.stacks import stacked
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match, Pattern
from padcli.sources.join.dataset import Dataset, distinct_ids
from padcli.sources.join.ids import Key, lacking_error, listed_keys, respelt

Step = str | Decimal
Steps = dict[Key, dict[Step, SourceArray]]  # each sequence's arrays, by their step and in its order
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_NUMBER_IN_TEXT = re.compile(r"([^0-9]*)([0-9]+(?:\.[0-9]+)?)([^0-9]*)")


def join_by_name(
    fields: Mapping[str, Location],
    patterns: Mapping[str, Pattern],
    matches: Mapping[str, list[Match]],
    policy: Policy,
    catalog: Catalog,
    cache: ArrayCache,
    is_block: bool = False,
) -> Dataset:
    """The dataset in which arrays of different fields are one sequence if their placeholders are equal.

    If it `is_block`, it is still to be joined to other fields by its `{id}`, and `ids` and nulls wait for that.
    """
    placeholders, top = _placeholders(fields, patterns), policy.top_level()
    in_containers = len(fields) == 1 or all(match.from_root for name in fields for match in matches[name])
    by_key, steps = {}, {}
    for name, field in fields.items():
        words = [*placeholders, field.stack] if field.stack else placeholders
        by_key[name] = _by_key(name, matches[name], patterns[name], words, in_containers)
        if field.stack:
            steps[name] = _in_steps(by_key[name])
            by_key[name] = {key: next(iter(arrays.values())) for key, arrays in steps[name].items()}
    lead = next(iter(fields))
    keys = list(by_key[lead])
    unlike = [name for name, arrays in by_key.items() if name != lead and arrays.keys() != by_key[lead].keys()]
    for name in unlike:
        spellings = respelt(name, by_key[name], by_key[lead])
        by_key[name] = {spellings.get(key, key): array for key, array in by_key[name].items()}
        if name in steps:
            steps[name] = {spellings.get(key, key): arrays for key, arrays in steps[name].items()}
    _require_same_steps(fields, steps)
    if unlike:
        keys = _in_order(by_key, patterns[lead], placeholders, matches[lead][0])
    if top.ids and not is_block:
        if "id" not in placeholders:
            raise policy.error(("ids",), "ids needs the placeholder {id} in from, group_by or id_from.")
        keys = listed_keys(keys, 2 + placeholders.index("id"), policy, catalog, cache)

    arrays_of = {
        name: [array and array.for_field(fields[name]) for array in map(by_key[name].get, keys)] for name in fields
    }
    cache.decode(array for arrays in arrays_of.values() for array in arrays if array)
    joined, missing = {}, np.zeros(len(keys), bool)
    for name, field in fields.items():
        arrays = arrays_of[name]
        lacking = np.array([array is None for array in arrays])
        if lacking.all() or (lacking.any() and top.missing == "error"):
            first = int(lacking.argmax())
            elsewhere = next((own[keys[first]].where for own in by_key.values() if keys[first] in own), None)
            absent = list(compress(keys, lacking))
            first_id = _ids(keys, placeholders)[first]
            raise lacking_error(name, field, absent, first_id, elsewhere, by_key[name], bool(lacking.all()))
        missing |= lacking
        if field.stack:
            stacks = [[step.for_field(field) for step in steps[name].get(key, {}).values()] for key in keys]
            undecoded = [step for stack in stacks for step in stack if step.needs_decoding and not step.is_table]
            if undecoded:
                plain = dict(zip(undecoded, cache.require_plain(undecoded, "stack")))
                if top.missing != "drop":
                    cache.refuse_nulls(undecoded)
                stacks = [[plain.get(step, step) for step in stack] for stack in stacks]
                missing |= [any(step.nulls for step in stack) for stack in stacks]
            joined[name] = stacked(name, field, stacks, cache)
            continue
        if any(array and (array.needs_decoding or array.has_nulls) for array in arrays):
            arrays = _plain_columns(arrays, is_block or top.missing == "drop", cache)
            missing |= [bool(array and cache.has_nulls(array)) for array in arrays]
        joined[name] = _field(name, field, arrays, cache)
    if is_block:
        own_ids = _block_ids(lead, keys, placeholders)
        joined = {name: field._replace(ids=own_ids) for name, field in joined.items()}
    ids = distinct_ids(_ids(keys, placeholders), lambda: joined[lead].origins) if placeholders else None
    return Dataset(fields, joined, missing.nonzero()[0], ids, cache)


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


def _by_key(
    name: str, matches: list[Match], pattern: Pattern, placeholders: list[str], in_containers: bool
) -> dict[Key, SourceArray]:
    positions = [pattern.positions[placeholder] for placeholder in placeholders]
    texts: Any = itemgetter(*positions) if len(positions) > 1 else itemgetter(slice(positions[0], positions[0] + 1))
    containers: dict[str, str] = {}  # so that the keys share each one's text
    by_key: dict[Key, SourceArray] = {}
    for match in matches:
        container = containers.setdefault(text := match.container, text) if match.from_root and in_containers else ""
        key: Key = (match.array.source, container) + texts(match.captures)  # noqa: RUF005 - quicker
        if by_key.setdefault(key, match.array) is not match.array:
            raise DataError(
                f"Field '{name}' has '{'/'.join(key[2:])}' twice: in {by_key[key].where} and {match.array.where}. "
                "Tell them apart with another placeholder in from, or leave one out with exclude."
            )
    return by_key


def _in_steps(by_step: Mapping[Key, SourceArray]) -> Steps:
    """Group arrays whose keys end in their step."""
    stacks: dict[Key, dict[str, SourceArray]] = {}
    for key, array in by_step.items():
        stacks.setdefault(key[:-1], {})[key[-1]] = array
    return {key: _ordered_steps(stack) for key, stack in stacks.items()}


def _ordered_steps(stack: Mapping[str, SourceArray]) -> dict[Step, SourceArray]:
    """One sequence's arrays by the value of their steps if all are numbers, and otherwise in natural order."""
    if not all(map(_NUMBER.fullmatch, stack)):
        steps = naturally(stack, str)
        _refuse_misordered_fractions(steps, stack)
        return {step: stack[step] for step in steps}
    by_number: dict[Step, SourceArray] = {}
    for step in sorted(stack, key=Decimal):
        if (other := by_number.setdefault(Decimal(step), stack[step])) is not stack[step]:
            raise DataError(
                f"The steps of {other.where} and {stack[step].where} are equal as numbers, so nothing says which comes "
                "first. Rename them so that their numbers give their order."
            )
    return by_number


def _refuse_misordered_fractions(steps: list[str], stack: Mapping[str, SourceArray]) -> None:
    """Raise for steps such as t_0.1 and t_0.05, whose natural order is not that of the one number in each."""
    if "." not in "".join(steps):
        return
    parts = [found for step in steps if (found := _NUMBER_IN_TEXT.fullmatch(step))]
    if len(parts) < len(steps) or len({(found[1], found[3]) for found in parts}) > 1:
        return
    for first, second in pairwise(parts):
        if Decimal(first[2]) > Decimal(second[2]):
            raise DataError(
                f"{stack[first[0]].where} comes before {stack[second[0]].where} by name, and after it as a number. To "
                "order the steps as numbers, put their text outside the placeholder of from, as in "
                f"{first[1]}{{step}}{first[3]}. If the point separates two counts, rename the files with _ there."
            )


def _require_same_steps(fields: Mapping[str, Location], steps: Mapping[str, Steps]) -> None:
    """Raise if two fields have equally many steps but not the same ones, as they would share an axis."""
    for name, other in combinations(steps, 2):
        if fields[name].stack != fields[other].stack:
            continue
        for key, ours in steps[name].items():
            theirs = steps[other].get(key, ours)
            if len(ours) == len(theirs) and ours.keys() != theirs.keys():
                alone = next(array for step, array in ours.items() if step not in theirs)
                raise DataError(
                    f"Fields '{name}' and '{other}' have equally many steps, but '{other}' has none for {alone.where}, "
                    "so they would not line up. Restore it, or give the two placeholders different names if the "
                    "steps are numbered apart."
                )


def _in_order(
    by_key: Mapping[str, Mapping[Key, SourceArray]], pattern: Pattern, placeholders: list[str], sample: Match
) -> list[Key]:
    """The keys of all fields, ordered as the first field's arrays would be if none were missing."""
    path = sample.array.path[len(sample.container) :]
    parts = pattern.fullmatch(path if sample.from_root else path.removesuffix(ARRAY_SUFFIX))
    assert parts is not None
    spans = [parts.span(name) for name in placeholders]
    between = [path[end:start] for (_, end), (start, _) in zip([(0, 0), *spans], [*spans, (len(path), 0)])]
    lead = next(iter(by_key.values()))
    listed = list({key for arrays in by_key.values() for key in arrays})

    def path_of(key: Key) -> str:
        if key in lead:
            return lead[key].path
        return (key[1] or sample.container) + "".join(map(str.__add__, between, (*key[2:], "")))

    return sorted(naturally(listed, path_of), key=itemgetter(0))


def _plain_columns(arrays: list[SourceArray | None], drops: bool, cache: ArrayCache) -> list[SourceArray | None]:
    present = [array for array in arrays if array is not None]
    plain = dict(zip(present, cache.require_plain(present, "a placeholder in from")))
    if not drops:
        cache.refuse_nulls(present)
    return [array and plain[array] for array in arrays]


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


def _ids(keys: list[Key], placeholders: list[str]) -> list[str]:
    """Each sequence's {id}, with its other placeholders if that alone does not tell them apart."""
    if len(placeholders) == 1:
        return [key[2] for key in keys]
    if "id" in placeholders:
        ids = [str(key[2 + placeholders.index("id")]) for key in keys]
        if len(set(ids)) == len({key[2:] for key in keys}):
            return ids
    return ["/".join(key[2:]) for key in keys]


def _block_ids(name: str, keys: list[Key], placeholders: list[str]) -> list[str]:
    """The text by which each sequence is joined to fields that have no placeholders."""
    if "id" not in placeholders and len(placeholders) != 1:
        raise PolicyError(f"Field '{name}' is joined to others by its id, so its from needs the placeholder {{id}}.")
    place = 2 + (placeholders.index("id") if "id" in placeholders else 0)
    return [key[place] for key in keys]
