"""The join by key: which sequences of several fields belong together, given a column of ids for each.

A placeholder, `group_by` and `id_from` all give such a column. A sequence's *key* is its id within a *scope*, which is
a source or a container in one.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints
from padcli.base.words import counted, differing_parts
from padcli.columns.ids import as_array, by_value, in_blocks, of_one_kind, texts_of
from padcli.errors import DataError
from padcli.formats.base import SourceArray

Scope = tuple[int, str]  # the number of a source, and a container in it


class Keys(NamedTuple):
    """The keys of some sequences, as columns."""

    ids: Array
    scope: Ints  # each one's place in the join's list of scopes
    shard: Ints | None = None  # where each shard has ids of its own, so that this is part of the key

    def take(self, which: Array) -> "Keys":
        return Keys(self.ids[which], self.scope[which], None if self.shard is None else self.shard[which])

    def followed_by(self, other: "Keys") -> "Keys":
        shard = self.shard
        if shard is not None:
            shard = np.append(shard, np.full(len(other.ids), -1) if other.shard is None else other.shard)
        return Keys(np.concatenate(of_one_kind([self.ids, other.ids])), np.append(self.scope, other.scope), shard)


class Side(NamedTuple):
    """A field that is to be joined, or the first of several that are joined already."""

    name: str
    pattern: str | None
    keys: Keys
    where: Callable[[int], str]  # the name of a sequence in a message
    if_twice: str  # what to do if two of them have one key
    has_parts: bool = False  # its ids are those of several placeholders or columns, with / between them
    is_optional: bool = False


class Joined(NamedTuple):
    """The keys of a join's sequences, and for each side the number of its own sequence with each key, or -1."""

    keys: Keys
    places: list[Ints]

    def take(self, which: Ints) -> "Joined":
        return Joined(self.keys.take(which), [own[which] for own in self.places])

    def followed_by(self, keys: Keys) -> "Joined":
        """The join with further keys, which no side has."""
        return Joined(self.keys.followed_by(keys), [np.append(own, np.full(len(keys.ids), -1)) for own in self.places])


def join_by_key(sides: Sequence[Side]) -> Joined:
    """The first side's keys in their order, and then those that it lacks, as the first side that has each spells it."""
    numbers = _numbered([side.keys for side in sides])
    for side, own in zip(sides, numbers):
        _refuse_twice(side, own)
    joined, known = Joined(sides[0].keys, [np.arange(len(numbers[0]))]), numbers[0]
    for side, own in zip(sides[1:], numbers[1:]):
        places = _places(joined.keys, known, side.keys, own)
        if (places < 0).any() or len(_unused(places, own)):
            places = _with_other_spellings(places, joined.keys, known, side, own)
        if len(new := _unused(places, own)):
            joined, known = joined.followed_by(side.keys.take(new)), np.append(known, own[new])
            places = np.append(places, new)
        joined = Joined(joined.keys, [*joined.places, places])
        if side.is_optional and not sides[0].is_optional and (places[: len(numbers[0])] < 0).all():
            raise _no_match(side, sides[0])
    return joined


def _no_match(optional: Side, lead: Side) -> DataError:
    if not len(optional.keys.ids):
        return DataError(
            f"Field '{optional.name}' is optional, but has no sequence at all. Leave the field out, or pad these "
            "sources with others that have some, and choose among them with ids."
        )
    return DataError(
        f"Field '{optional.name}' is optional, but none of its ids matches: they look like "
        f"{quoted(optional.keys.ids)}, and those of '{lead.name}' like {quoted(lead.keys.ids)}. Write them alike, or "
        "leave the field out."
    )


def _numbered(columns: Sequence[Keys]) -> list[Ints]:
    """For each key, a small number that is equal for equal ids in one scope."""
    ids = of_one_kind([keys.ids for keys in columns])
    if ids[0].dtype.kind == "i":
        numbers = _small(np.concatenate(ids))
    else:
        number_of: dict[str, int] = defaultdict(count().__next__)
        texts = chain.from_iterable(block.tolist() for own in ids for block in in_blocks(own))
        numbers = np.fromiter(map(number_of.__getitem__, texts), np.int64)
    if any(keys.scope.any() for keys in columns):
        numbers = _paired(numbers, np.concatenate([keys.scope for keys in columns]))
    return np.split(numbers, np.cumsum(list(map(len, ids)))[:-1])


def _small(integers: Ints) -> Ints:
    """Numbers that are equal where these are, and small enough to index a table. They take the integers' place."""
    if len(integers) and int(integers.max()) - int(integers.min()) < 2 * len(integers):
        integers -= integers.min()
        return integers
    order = integers.argsort()
    integers.sort()
    ranks = np.zeros(len(integers), np.min_scalar_type(len(integers)))
    ranks[1:] = integers[1:] != integers[:-1]
    integers[order] = ranks.cumsum(dtype=ranks.dtype, out=ranks)
    return integers


def _paired(numbers: Ints, others: Ints) -> Ints:
    """A small number for each pair. The others may be -1."""
    return _small(numbers * (others.max(initial=0) + 2) + others)


def _last_with(wanted: Ints, numbers: Ints) -> Ints:
    """For each wanted number, the last place at which these numbers have it, or -1."""
    place_of = np.full(max(wanted.max(initial=0), numbers.max(initial=0)) + 1, -1)
    place_of[numbers] = np.arange(len(numbers))
    return place_of[wanted]


def _places(known: Keys, known_numbers: Ints, own: Keys, numbers: Ints) -> Ints:
    """A side's sequence for each known key. One that is not told apart by its shard serves every shard."""
    if known.shard is not None and own.shard is not None:
        pairs = _paired(np.append(known_numbers, numbers), np.append(known.shard, own.shard))
        known_numbers, numbers = np.split(pairs, [len(known_numbers)])
    return _last_with(known_numbers, numbers)


def _unused(places: Ints, own: Ints) -> Ints:
    is_unused = np.ones(len(own) + 1, bool)
    is_unused[places] = False
    return is_unused[:-1].nonzero()[0]


def _refuse_twice(side: Side, numbers: Ints) -> None:
    last = _places(side.keys, numbers, side.keys, numbers)
    if (is_twice := last != np.arange(len(last))).any():
        first = int(is_twice.argmax())
        raise DataError(
            f"Field '{side.name}' has the id '{side.keys.ids[first]}' twice: in {side.where(first)} and "
            f"{side.where(int(last[first]))}. {side.if_twice}."
        )


def _with_other_spellings(places: Ints, known: Keys, known_numbers: Ints, side: Side, numbers: Ints) -> Ints:
    """The places, with those of ids that are spelt otherwise, as 007 is for 7. Raises if one has several candidates."""
    if known.ids.dtype.kind == side.keys.ids.dtype.kind == "i":
        return places
    theirs, ours = _numbered([keys._replace(ids=_by_value(keys.ids, side.has_parts)) for keys in (known, side.keys)])
    if known.shard is not None and side.keys.shard is not None:
        theirs, ours = np.split(
            _paired(np.append(theirs, ours), np.append(known.shard, side.keys.shard)), [len(theirs)]
        )
    partners = _last_with(theirs, ours)
    is_open = np.isin(theirs, np.append(theirs[places < 0], ours[_unused(places, numbers)])) & (partners >= 0)
    has_two_spellings = np.isin(theirs, np.append(_spelt_twice(theirs, known_numbers), _spelt_twice(ours, numbers)))
    if (is_ambiguous := is_open & has_two_spellings).any():
        value = theirs[is_ambiguous.argmax()]
        raise ambiguous(f"Field '{side.name}'", side.keys.ids[ours == value], known.ids[theirs == value])
    return np.where(places < 0, partners, places)


def _by_value(ids: Array, has_parts: bool) -> Array:
    if has_parts:
        return as_array(["/".join(str(by_value(part)) for part in text.split("/")) for text in texts_of(ids)])
    return ids if ids.dtype.kind == "i" else as_array([str(by_value(text)) for text in texts_of(ids)])


def _spelt_twice(values: Ints, spellings: Ints) -> Ints:
    """The values that have several spellings."""
    return np.asarray(values[spellings != spellings[_last_with(values, values)]])


def ambiguous(what: str, ours: Array, theirs: Array) -> DataError:
    """The error for ids that are equal as integers, where one side has several of them."""
    return DataError(
        f"{what} has the id {quoted(ours)}, and the other side has {quoted(theirs)}. They are equal as integers, so "
        "nothing says which go together. Write the ids alike on both sides."
    )


def quoted(ids: Array) -> str:
    """The first few ids, for a message."""
    return ", ".join(f"'{text}'" for text in texts_of(ids[:3]))


def lacking_sequences(sides: Sequence[Side], joined: Joined, ids: Array, drops: bool) -> Array:
    """Which sequences a required side lacks. That is an error unless the policy `drops` them, or if they are all.

    `ids` are those by which the user knows the sequences.
    """
    is_lacking = np.zeros(len(joined.keys.ids), bool)
    for side, places in zip(sides, joined.places):
        if side.is_optional:
            continue
        lacks = places < 0
        if lacks.any() and (lacks.all() or not drops):
            first = int(lacks.argmax())
            found = (other.where(int(own[first])) for other, own in zip(sides, joined.places) if own[first] >= 0)
            raise _lacking(side, joined.keys.ids[lacks], str(ids[first]), next(found, None), bool(lacks.all()))
        is_lacking |= lacks
    return is_lacking


def _lacking(side: Side, ids: Array, first: str, elsewhere: str | None, is_all: bool) -> DataError:
    message = (
        f"Field '{side.name}' ({side.pattern}) lacks {counted(len(ids), 'sequence')}; the first is "
        f"'{first}', which {f'is in {elsewhere}' if elsewhere else 'ids lists'}. "
    )
    if 2 * len(ids) > len(side.keys.ids):
        message += f"Its own ids look like {quoted(side.keys.ids)}, and those that it lacks like {quoted(ids)}. "
    if is_all:
        return DataError(message + "That leaves it no sequence, so check its from, and any list of ids.")
    return DataError(message + "Add what is missing, or use missing: drop to leave such sequences out.")


def distinct_ids(keys: Keys, origins: Callable[[], list[SourceArray]]) -> Array:
    """The ids, made distinct if two are equal by putting the differing part of each one's path in front.

    With the id 7 in both a/x.h5 and b/x.h5, they become a/7 and b/7.
    """
    if keys.shard is None and not keys.scope.any():  # the join has seen to it
        return keys.ids
    (numbers,) = _numbered([Keys(keys.ids, np.zeros(0, np.int64))])
    if np.bincount(numbers).max(initial=0) <= 1:
        return keys.ids
    arrays, ids = origins(), texts_of(keys.ids)
    files = [array.outer_file if array.root else os.path.dirname(array.file) for array in arrays]
    for places in (files, [array.where for array in arrays]):
        led = ["/".join([*place, name]) for place, name in zip(differing_parts([p.split("/") for p in places]), ids)]
        if len(set(led)) == len(led):
            break
    return as_array(led)
