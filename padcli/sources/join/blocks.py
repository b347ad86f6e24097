"""Join fields that get their ids in different ways: from a placeholder, from `group_by` or from `id_from`.

Fields that share their ids by their layout, as the columns of one table do, are read together as a *block* first.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints
from padcli.columns.ids import texts_of, with_slashes
from padcli.errors import DataError
from padcli.formats.base import SourceArray
from padcli.formats.sequences import repeated
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match
from padcli.sources.join.by_key import Joined, Keys, Side, distinct_ids, join_by_key, lacking_sequences, quoted
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.id_lists import only_listed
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
    def sources(self) -> set[int]:
        return {array.source for array in self.field.origins}

    @property
    def repeats(self) -> bool:
        """Whether its shards may each have a sequence of one id."""
        groups = [field.groups for field in self.dataset.fields.values() if field.groups]
        return bool(groups) and groups[0].repeats and len(self.field.origins) > 1


def join_blocks(
    locations: Mapping[str, Location], blocks: Sequence[Block], policy: Policy, catalog: Catalog, cache: ArrayCache
) -> Dataset:
    """The dataset in which sequences of one id go together. Ids that the first block lacks come last."""
    lead, drops = blocks[0], policy.top_level().missing == "drop"
    # Sources that hold different fields, or parts of one sequence, are not apart.
    is_merged = any(field.groups and field.groups.is_merged for b in blocks for field in b.dataset.fields.values())
    by_source = not is_merged and all(block.sources & lead.sources for block in blocks)
    sides = [_side(block, lead, by_source) for block in blocks]
    joined = join_by_key(sides)
    _require_a_match(blocks, sides, joined)
    if any(side.has_parts for side in sides):
        joined = joined._replace(keys=joined.keys._replace(ids=with_slashes(joined.keys.ids)))
    if policy.top_level().ids:
        scopes = [(source, "") for source in range(joined.keys.scope.max(initial=0) + 1)]
        written = distinct_ids(joined.keys, partial(_origins, lead, joined))
        joined, _ = only_listed(joined, texts_of(joined.keys.ids), written, scopes, policy, catalog, cache)
    is_missing = lacking_sequences(sides, joined, joined.keys.ids, drops)
    fields: dict[str, FieldSequences] = {}
    for block, places in zip(blocks, joined.places):
        has_null = np.isin(places, block.dataset.missing)
        if has_null.any() and not drops:
            first = int(places[has_null.argmax()])
            cache.refuse_nulls(field.origin_of(first) for field in block.dataset.fields.values())
            cache.refuse_nulls(array for field in block.dataset.fields.values() for array in field.origins)
        is_missing |= has_null
        fields |= _in_places(block, places, joined.keys.ids)
    ids = distinct_ids(joined.keys, partial(_origins, lead, joined))
    return Dataset(locations, {name: fields[name] for name in locations}, is_missing.nonzero()[0], ids, cache)


def _origins(lead: Block, joined: Joined) -> list[SourceArray]:
    """The array of the first field that each sequence is in."""
    return [lead.field.origins[at] for at in lead.field.origin_numbers()[np.maximum(joined.places[0], 0)].tolist()]


def _side(block: Block, lead: Block, by_source: bool) -> Side:
    field, location = block.field, block.dataset.locations[block.name]
    assert field.ids is not None
    scope, shard = repeated(0, len(field.ids)), None
    if by_source and block.sources != {0}:
        scope = np.array([array.source for array in field.origins])[field.origin_numbers()]
    if block.repeats and lead.repeats:  # each shard then has the number of the lead's that goes with it
        shard = np.argsort(in_step(lead.name, block.name, lead.matches, block.matches))[field.origin_numbers()]
    way = "Give each sequence an id of its own, or pad the sources in separate runs"
    if location.id_from:
        way = "If the rows of one id are one sequence, use group_by in place of id_from; otherwise remove one"
    elif block.repeats:
        way = "Put this field first in the policy, so that the others are joined to each of its sequences"
    keys, where = Keys(field.ids, scope, shard), field._replace(ids=None).where
    has_parts = location.has_id_parts or lead.dataset.locations[lead.name].has_id_parts
    return Side(block.name, location.pattern, keys, where, way, has_parts, location.optional)


def _in_places(block: Block, places: Ints, ids: Array) -> dict[str, FieldSequences]:
    """The block's fields with these of their sequences."""
    if np.array_equal(places, np.arange(len(block.field.sequences.offset))):
        return block.dataset.fields
    if places.max() < 0:  # an optional field, none of whose sequences `ids` lists
        fields, first = block.dataset.fields, np.full_like(places, block.field.sequences.filled().argmax())
        return {name: field.take(first, ids).emptied(block.dataset.locations[name]) for name, field in fields.items()}
    return {name: field.take(places, ids) for name, field in block.dataset.fields.items()}


def _require_a_match(blocks: Sequence[Block], sides: Sequence[Side], joined: Joined) -> None:
    """Raise if no sequence is in every block that is required."""
    ours = sides[0].keys.ids
    has = np.array([(places[: len(ours)] >= 0) | side.is_optional for side, places in zip(sides, joined.places)])[1:]
    if len(blocks) == 1 or has.all(axis=0).any():
        return
    for block, side in zip(blocks, sides):
        if not len(side.keys.ids):
            raise DataError(f"Field '{block.name}' has no sequence in {block.field.origins[0].where}. Check the data.")
    worst = int(has.sum(axis=1).argmin())
    other, theirs = blocks[1 + worst], sides[1 + worst].keys.ids
    raise DataError(
        f"No sequence is in every field: the ids of '{blocks[0].name}' look like {quoted(ours[~has[worst]])}, and "
        f"those of '{other.name}' like {quoted(theirs)}. Write them alike. A placeholder matches only its own part of "
        "a name, so where ids end in a suffix or begin with a folder, remove that from them."
    )
