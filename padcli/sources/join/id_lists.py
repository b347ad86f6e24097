"""The setting `ids`: read its list, and keep the sequences that it names, in its order."""

import os
import re
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from padcli.base.arrays import Array
from padcli.base.words import shown
from padcli.columns.ids import as_array, by_value, comparable, texts_of
from padcli.errors import DataError, PolicyError
from padcli.formats.base import ARRAY_SUFFIX
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Pattern
from padcli.sources.join.by_key import Joined, Keys, Scope, ambiguous

_SEPARATOR = re.compile("[|\t,]")


def ids_file(policy: Policy) -> str | None:
    """The absolute path of the text file, if `ids` names one."""
    if (ids := policy.top_level().ids) is None or ids.endswith(ARRAY_SUFFIX):
        return None
    path = policy.path("ids")
    return path if os.path.isfile(path) else None


def only_listed(
    joined: Joined,
    ids: list[str],
    written: Array,
    scopes: Sequence[Scope],
    policy: Policy,
    catalog: Catalog,
    cache: ArrayCache,
) -> tuple[Joined, bool]:
    """The join with the sequences that `ids` lists. An id that none has gets a key of its own.

    A sequence is known by its entry in `ids`, by its key, and as `_ids.json` has it `written`. If the list uses such a
    longer name, the result has the written ones for keys, and says so.
    """
    by_id = _numbers_by_name(ids)
    longer: dict[str, list[int]] = {}
    for names in (joined.keys.ids, written):
        if (texts := texts_of(names)) != ids:
            longer |= {name: own for name, own in _numbers_by_name(texts).items() if name not in by_id}
    by_id |= longer
    uses_longer = False
    spellings: dict[Any, list[str]] = {}
    scope_of = [scopes[number] for number in joined.keys.scope.tolist()]
    used = set(scope_of)
    sources = {source for source, _ in used}
    kept: list[int] = []
    absent: dict[tuple[Scope, str], int] = {}  # the number that each will have
    for scope, listed in _lists(policy, catalog, cache, by_id).items():
        source, container = scope or (0, "")
        container = container if scope in used else ""  # a list apart from the sequences is for its whole source
        is_for_all = not scope or source not in sources
        for name in listed:
            if name not in by_id:
                spellings = spellings or _spellings(by_id)
                if len(others := spellings.get(by_value(name), [name])) > 1:
                    raise ambiguous("The list of ids", as_array([name]), as_array(others))
                name = others[0]
            found = by_id.get(name, [])
            uses_longer = uses_longer or name in longer
            if not is_for_all:
                found = [at for at in found if scope_of[at][0] == source and scope_of[at][1].startswith(container)]
            kept += found or [absent.setdefault(((source, container), name), len(ids) + len(absent))]
    if uses_longer:
        joined = joined._replace(keys=Keys(written, np.zeros(len(written), np.int64)))
    if absent:
        joined = joined.followed_by(Keys(as_array([name for _, name in absent]), np.full(len(absent), len(scopes))))
    return joined.take(np.array(list(dict.fromkeys(kept)))), uses_longer


def _numbers_by_name(names: list[str]) -> dict[str, list[int]]:
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        numbers.setdefault(comparable(name), []).append(number)
    return numbers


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
    for match, ids in zip(matches, cache.ids([match.array for match in matches])):
        scope = match.array.source, match.container
        lists[scope] = _checked(lists.get(scope, []) + texts_of(ids), match.array.where)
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
