"""Join fields that get their ids in different ways: from a placeholder, from `group_by` or from `id_from`.

Fields that share their ids by their layout, as the columns of one table do, are read together as a *block* first.
"""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints
from padcli.errors import DataError
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match
from padcli.sources.join.dataset import Dataset, distinct_ids
from padcli.sources.join.ids import Key, lacking_error, listed_keys, respelt
from padcli.sources.join.pairing import in_step


class Block(NamedTuple):
    """Fields that are joined already, with an id for each of their sequences."""

    dataset: Dataset  # whose `missing` are the sequences that hold a null
    matches: list[Match]  # of its first field

    @property
    def name(self) -> str:
        return next(iter(self.dataset.fields))

    @property
    def field(self) -> FieldSequences:
        return self.dataset.fields[self.name]

    @property
    def ids(self) -> list[str]:
        return self.field.ids or []

    @property
    def sources(self) -> set[int]:
        return {array.source for array in self.field.origins}

    @property
    def repeats(self) -> bool:
        """Whether its shards may each have a sequence of one id."""
        groups = [field.groups for field in self.dataset.fields.values() if field.groups]
        return bool(groups) and groups[0].repeats and len(self.field.origins) > 1


def join_by_id(
    locations: Mapping[str, Location], blocks: Sequence[Block], policy: Policy, catalog: Catalog, cache: ArrayCache
) -> Dataset:
    """The dataset in which sequences of one id go together. Ids that the first block lacks come last."""
    lead, top = blocks[0], policy.top_level()
    # Sources that hold different fields, or parts of one sequence, are not apart.
    is_merged = any(field.groups and field.groups.is_merged for b in blocks for field in b.dataset.fields.values())
    by_source = not is_merged and all(block.sources & lead.sources for block in blocks)
    if len(blocks) == 1 and not top.ids:
        if not lead.field.groups:
            _numbered(lead, _keys(lead, by_source))
        keys, numbers = None, [np.arange(len(lead.ids))]
    else:
        keys, known = _matched(blocks, by_source)
        if top.ids:
            keys = listed_keys(keys, 2, policy, catalog, cache)
        numbers = [np.fromiter(map(own.get, keys, repeat(-1)), np.int64, len(keys)) for own in known]
        for block, own, places in zip(blocks, known, numbers):
            if (places < 0).all() or (top.missing == "error" and (places < 0).any()):
                raise _lacking(block, own, keys, places, list(zip(blocks, numbers)))

    missing = np.zeros(len(numbers[0]), bool)
    fields: dict[str, FieldSequences] = {}
    for block, places in zip(blocks, numbers):
        has_null = np.isin(places, block.dataset.missing)
        if has_null.any() and top.missing == "error":
            first = int(places[has_null.argmax()])
            cache.refuse_nulls(field.origin_of(first) for field in block.dataset.fields.values())
            cache.refuse_nulls(array for field in block.dataset.fields.values() for array in field.origins)
        missing |= has_null | (places < 0)
        fields |= {name: field if keys is None else field.take(places) for name, field in block.dataset.fields.items()}
    first_field = fields[lead.name]
    ids = lead.ids if keys is None else [key[2] for key in keys]
    ids = distinct_ids(ids, lambda: [first_field.origins[at] for at in first_field.origin_numbers().tolist()])
    return Dataset(locations, {name: fields[name] for name in locations}, missing.nonzero()[0], ids, cache)


def _keys(block: Block, by_source: bool, shard_numbers: Sequence[int] | None = None) -> list[Key]:
    """The key of each sequence. With `shard_numbers`, it ends in the number that its shard has there."""
    origins = block.field.origin_numbers()
    sources = np.array([array.source if by_source else 0 for array in block.field.origins])[origins].tolist()
    if shard_numbers is None:
        return list(zip(sources, repeat(""), block.ids))
    return list(zip(sources, repeat(""), block.ids, np.array(shard_numbers)[origins].tolist()))


def _numbered(block: Block, keys: list[Key]) -> dict[Key, int]:
    """The number of the sequence that has each key. Raises if two have one."""
    numbers = dict(zip(keys, range(len(keys))))
    if len(numbers) == len(keys):
        return numbers
    first = next(at for at, key in enumerate(keys) if numbers[key] != at)
    field, location = block.field._replace(ids=None), block.dataset.locations[block.name]
    way = "Give each sequence an id of its own, or pad the sources in separate runs"
    if location.id_from:
        way = "If the rows of one id are one sequence, use group_by in place of id_from; otherwise remove one"
    elif block.repeats:
        way = "Put this field first in the policy, so that the others are joined to each of its sequences"
    raise DataError(
        f"Field '{block.name}' has the id '{keys[first][2]}' twice: in {field.where(first)} and "
        f"{field.where(numbers[keys[first]])}. {way}."
    )


def _matched(blocks: Sequence[Block], by_source: bool) -> tuple[list[Key], list[dict[Key, int]]]:
    """The keys of all the blocks, as the first that has each spells it, and each block's sequence for those it has."""
    lead = blocks[0]
    shards = range(len(lead.field.origins)) if lead.repeats else None
    known = [_numbered(lead, _keys(lead, by_source, shards))]
    keys = dict.fromkeys(known[0])
    for block in blocks[1:]:
        is_by_shard = lead.repeats and block.repeats
        order = in_step(lead.name, block.name, lead.matches, block.matches) if is_by_shard else None
        own = _numbered(block, _keys(block, by_source, None if order is None else np.argsort(order).tolist()))
        serves_each_shard = lead.repeats and not is_by_shard
        wanted = {key[:3] for key in keys} if serves_each_shard else keys
        if spellings := respelt(block.name, own, wanted):
            own = {spellings.get(key, key): number for key, number in own.items()}
        if serves_each_shard:
            extra = {(*key, -1): number for key, number in own.items() if key not in wanted}
            own = {key: own[key[:3]] for key in keys if key[:3] in own} | extra
        keys |= dict.fromkeys(own)
        known.append(own)
    if len(blocks) > 1 and not any(all(key in own for own in known[1:]) for key in known[0]):
        at = min(range(1, len(blocks)), key=lambda at: len(known[0].keys() & known[at].keys()))
        lacking = [key for key in known[0] if key not in known[at]]
        raise _none_match(lead, blocks[at], lacking)
    return list(keys), known


def _none_match(lead: Block, other: Block, lacking: list[Key]) -> DataError:
    if not other.ids:
        return DataError(f"Field '{other.name}' has no sequence in {other.field.origins[0].where}. Check the data.")
    ours, theirs = (", ".join(f"'{name}'" for name in ids[:3]) for ids in ([key[2] for key in lacking], other.ids))
    return DataError(
        f"No sequence is in every field: the ids of '{lead.name}' look like {ours}, and those of '{other.name}' like "
        f"{theirs}. Write them alike. A placeholder matches only its own part of a name, so where ids end in a suffix "
        "or begin with a folder, remove that from them."
    )


def _lacking(
    block: Block, own: Mapping[Key, int], keys: list[Key], places: Ints, everywhere: list[tuple[Block, Ints]]
) -> DataError:
    lacking = (places < 0).nonzero()[0].tolist()
    first = lacking[0]
    origins = (other.field.origin_of(int(numbers[first])) for other, numbers in everywhere if numbers[first] >= 0)
    elsewhere = next((array.where for array in origins), None)
    location = block.dataset.locations[block.name]
    absent = [keys[at] for at in lacking]
    return lacking_error(block.name, location, absent, keys[first][2], elsewhere, own, len(absent) == len(keys))
