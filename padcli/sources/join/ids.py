"""The ids of sequences: how those of two fields are matched, and the list in the setting `ids`.

A sequence's *key* is its source's number, its container, and the text of its id or of each of its placeholders.
"""

import os
import re
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import chain, islice
from typing import Any

from padcli.base.words import counted, shown
from padcli.columns.ids import by_value, comparable
from padcli.errors import DataError, PolicyError
from padcli.formats.base import ARRAY_SUFFIX
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Pattern

Key = tuple[Any, ...]
Scope = tuple[int, str]  # a source, and a container in it
_SEPARATOR = re.compile("[|\t,]")


def respelt(name: str, keys: Collection[Key], known: Collection[Key]) -> dict[Key, Key]:
    """For each of a field's keys that is known in another spelling, as 007 is for 7, that spelling.

    `keys` and `known` must be quick to search. Raises if an id has several candidates.
    """
    unmatched = [key for key in keys if key not in known]
    wanting = [key for key in known if key not in keys]
    if not unmatched and not wanting:
        return {}
    values = set(map(_value_of, unmatched + wanting))
    ours, theirs = (_by_values(side, values) for side in (keys, known))
    spellings = {}
    for value in ours.keys() & theirs.keys():
        if len(ours[value]) > 1 or len(theirs[value]) > 1:
            raise _ambiguous(f"Field '{name}'", ours[value], theirs[value])
        spellings[ours[value][0]] = theirs[value][0]
    return spellings


def _value_of(key: Key) -> Key:
    return (*key[:2], *map(by_value, key[2:]))


def _by_values(keys: Iterable[Key], values: Container[Key]) -> dict[Key, list[Key]]:
    found: dict[Key, list[Key]] = {}
    for key in keys:
        if (value := _value_of(key)) in values:
            found.setdefault(value, []).append(key)
    return found


def _ambiguous(what: str, ours: Iterable[Key], theirs: Iterable[Key]) -> DataError:
    return DataError(
        f"{what} has the id {_quoted(ours)}, and the other side has {_quoted(theirs)}. They are equal as integers, so "
        "nothing says which go together. Write the ids alike on both sides."
    )


def _quoted(keys: Iterable[Key]) -> str:
    return ", ".join(f"'{'/'.join(text for text in key[2:] if isinstance(text, str))}'" for key in islice(keys, 3))


def lacking_error(
    name: str,
    field: Location,
    lacking: Sequence[Key],
    first_id: str,
    elsewhere: str | None,
    own: Collection[Key],
    is_all: bool,
) -> DataError:
    """The error for a field that has the sequences `own`, and not those `lacking`. `elsewhere` has the first.

    `is_all` says that it lacks every sequence that is wanted.
    """
    message = (
        f"Field '{name}' ({field.pattern}) lacks {counted(len(lacking), 'sequence')}; the first is "
        f"'{first_id}', which {f'is in {elsewhere}' if elsewhere else 'ids lists'}. "
    )
    if 2 * len(lacking) > len(own):
        message += f"Its own ids look like {_quoted(own)}, and those that it lacks like {_quoted(lacking)}. "
    if is_all:
        return DataError(message + "That leaves it no sequence, so check its from, and any list of ids.")
    return DataError(message + "Add what is missing, or use missing: drop to leave such sequences out.")


def ids_file(policy: Policy) -> str | None:
    """The absolute path of the text file, if `ids` names one."""
    if (ids := policy.top_level().ids) is None or ids.endswith(ARRAY_SUFFIX):
        return None
    path = policy.path("ids")
    return path if os.path.isfile(path) else None


def listed_keys(keys: list[Key], place: int, policy: Policy, catalog: Catalog, cache: ArrayCache) -> list[Key]:
    """The keys of the ids that `ids` lists, in its order. An id that no key has at this place gets a key of its own."""
    by_id: dict[str, list[Key]] = {}
    for key in keys:
        by_id.setdefault(comparable(key[place]), []).append(key)
    spellings: dict[Any, list[str]] = {}
    scopes = {key[:2] for key in keys}
    sources = {source for source, _ in scopes}
    kept: list[Key] = []
    for scope, ids in _lists(policy, catalog, cache, by_id).items():
        source, container = scope or (0, "")
        container = container if scope in scopes else ""  # a list apart from the sequences is for its whole source
        is_for_all = not scope or source not in sources
        for name in ids:
            if name not in by_id:
                spellings = spellings or _spellings(by_id)
                if len(others := spellings.get(by_value(name), [name])) > 1:
                    raise _ambiguous("The list of ids", [(0, "", name)], [(0, "", other) for other in others])
                name = others[0]
            found = [k for k in by_id.get(name, ()) if is_for_all or (k[0] == source and k[1].startswith(container))]
            kept += found or [(source, container, *(name if at == place else "?" for at in range(2, len(keys[0]))))]
    return list(dict.fromkeys(kept))


def _spellings(ids: Iterable[str]) -> dict[Any, list[str]]:
    spellings: dict[Any, list[str]] = {}
    for name in ids:
        spellings.setdefault(by_value(name), []).append(name)
    return spellings


def _lists(
    policy: Policy, catalog: Catalog, cache: ArrayCache, known: Collection[str]
) -> dict[Scope | None, list[str]]:
    """The ids that the setting `ids` lists, by the scope that each list is for; None is every scope.

    `known` has the ids that the sources hold.
    """
    if file := ids_file(policy):
        lines, longest = _lines(file), max(map(len, known), default=0)
        _refuse_many_on_a_line(lines, known, shown(file))
        return {None: _checked(list(filter(None, (_id_in(line, known, longest) for line in lines))), shown(file))}
    stated = policy.top_level().ids or ""
    if not (matches := catalog.select(Pattern(stated))):
        tried = shown(policy.path("ids"))
        raise policy.error(
            ("ids",), f"ids is neither a text file ({tried}) nor an array in the source. Check the path."
        )
    lists: dict[Scope | None, list[str]] = {}
    matches = [match for match in matches if 0 not in match.array.shape] or matches  # a shard may list none
    for match, texts in zip(matches, cache.texts([match.array for match in matches])):
        scope = match.array.source, match.container
        lists[scope] = _checked(lists.get(scope, []) + texts, match.array.where)
    return lists


def _lines(file: str) -> list[str]:
    try:
        with open(file, encoding="utf-8-sig") as opened:
            return list(opened)
    except UnicodeDecodeError:
        raise PolicyError(f"The ids list {shown(file)} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise PolicyError(f"Cannot read the ids list {shown(file)}: {error.strerror}. Check it.") from None


def _refuse_many_on_a_line(lines: list[str], known: Collection[str], where: str) -> None:
    """Raise for a line that holds more ids than the file has lines, as only its first would count.

    Two are allowed in any file, since a label may look like an id.
    """
    most = max(sum(not line.isspace() for line in lines), 2)
    values: set[Any] = set()
    for number, line in enumerate(lines, 1):
        if len(line) <= most or len(items := _items(line)) <= most or comparable(line.strip()) in known:
            continue
        values = values or set(map(by_value, known))
        if (count := len(values.intersection(map(by_value, items)))) > most:
            raise DataError(
                f"Line {number:,} of the ids list {where} holds {count:,} ids, and a line names only one sequence. Put "
                "each id on a line of its own, with no brackets. If only the first is meant, leave the other columns "
                "out."
            )


def _items(line: str) -> list[str]:
    """A line divided by its first separator, or else by semicolons or spaces, without the marks of a JSON list."""
    separator = _SEPARATOR.search(line) or re.search(";", line)
    return [item.strip(" \t\n[]\"'") for item in line.split(separator[0] if separator else None)]


def _id_in(line: str, known: Container[str], longest: int) -> str:
    """The id that a line starts with. No known id has more than `longest` characters.

    A line may go on after `|`, a tab or a comma. An id may hold those too, so the longest known one counts.
    """
    found = None
    for stop in chain((separator.start() for separator in _SEPARATOR.finditer(line)), [len(line)]):
        start = comparable(re.sub('^"(.*)"$', r"\1", line[:stop].strip()))
        if found is None or start in known:
            found = start
        if len(start) > longest + 1:  # which allows for an opening quote
            break
    return found or ""


def _checked(ids: list[str], where: str) -> list[str]:
    if not ids:
        raise DataError(f"The ids list {where} is empty, so no sequence is left. List an id on each line.")
    ids, seen = [comparable(name) for name in ids], set()
    for name in ids:
        if name in seen:
            raise DataError(f"The ids list {where} has '{name}' twice, which would repeat it. Keep one.")
        seen.add(name)
    return ids
