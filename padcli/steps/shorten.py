"""`shorten`: cut the items of concatenated fields, so that the fields fit their widths."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Ints, Size, as_column, total
from padcli.columns.copy import Reader
from padcli.columns.derived import ConcatenatedReader, merged_runs
from padcli.columns.table import Access, Column, Table, Values
from padcli.policy.locations import location_in
from padcli.policy.settings import Field, Location, Settings, Shortening

Item = Location | None  # what is equal for an item in all the fields that have it; None for one that is never cut


def shorten(table: Table, settings: Settings) -> Table:
    """The table with the listed items cut.

    While a field is too long, all its listed items are in play. So each field can be fitted by itself, and an item
    then keeps the least that any of them leaves it.
    """
    if not settings.shorten:
        return table
    items = {name: _items(field, settings) for name, field in settings.fields.items() if field.concatenate}
    listed = list(dict.fromkeys(item for own in items.values() for item in own if item))
    kept: dict[Item, Ints] = {}
    for name, own in items.items():
        (axis,) = settings.fields[name].ragged.values()
        if any(own) and (limit := settings.stated_limit(axis)) is not None:
            for item, lengths in _fitted(table, table.columns[name], own, listed, limit, settings).items():
                kept[item] = np.minimum(lengths, kept.get(item, lengths))
    cut = [name for name, own in items.items() if not kept.keys().isdisjoint(own)]
    return table.with_columns({name: _cut(table, name, items[name], kept, settings) for name in cut})


def _items(field: Field, settings: Settings) -> list[Item]:
    read = iter(field.items)
    locations = [None if isinstance(item, int) else location_in(next(read)) for item in field.concatenate or ()]
    return [item if item and item.pattern in settings.shorten else None for item in locations]


def _rule(item: Location, settings: Settings) -> Shortening:
    stated = settings.shorten[str(item.pattern)]
    return Shortening(stated) if isinstance(stated, str) else stated


def _fitted(
    table: Table, column: Column, items: list[Item], listed: list[Location], limit: int, settings: Settings
) -> dict[Item, Ints]:
    """The lengths of the items that one field cuts. The order of the `listed` ones breaks ties."""
    copies, length_of = Counter(items), dict(zip(items, column.items))
    own = [item for item in listed if item in copies]
    lengths = [as_column(length_of[item], len(table)) for item in own]
    others = total([length for item, length in zip(items, column.items) if not item], len(table))
    others[table.missing] = 0
    floors = [_rule(item, settings).keep_at_least for item in own]
    kept = longest_first(lengths, [copies[item] for item in own], floors, limit - others)
    return {item: left for item, whole, left in zip(own, lengths, kept) if (left < whole).any()}


def _cut(table: Table, name: str, items: list[Item], kept: dict[Item, Ints], settings: Settings) -> Column:
    """A field's column with just a run of each item."""
    whole, starts, lengths = table.columns[name], [], []
    place: Size = 0
    for item, size in zip(items, whole.items):
        length = kept.get(item, size)
        skipped = size - length if item and _rule(item, settings).truncate == "keep_end" else 0
        starts.append(as_column(place + skipped, len(table)))
        lengths.append(as_column(length, len(table)))
        place = place + size
    left = total([*lengths], len(table))
    left[table.missing] = 0
    values = _Runs(whole.values, starts, lengths, name)
    return replace(whole, shapes=left[:, None], values=values, items=list(lengths), before_shorten=whole)


class _Runs(NamedTuple):
    """Some runs of other values, end to end."""

    whole: Values
    starts: list[Ints]
    lengths: list[Ints]
    field: str

    def open(self, access: Access) -> Reader:
        runs = merged_runs(self.whole.open(access), self.starts, self.lengths)
        return ConcatenatedReader(runs, access.dtype, self.field)


def longest_first(lengths: Sequence[Ints], copies: Sequence[int], floors: Sequence[int], room: Ints) -> list[Ints]:
    """What is left of each item once they fit in `room`, if the longest loses one element at a time.

    A field holds item i `copies[i]` times. Of equals, the one that began shorter gives way, and then the earlier.
    Item i keeps `floors[i]` elements, though they may then not fit.
    """
    table = np.stack(lengths, axis=1)
    long = (table @ copies > room).nonzero()[0]
    order = table[long].argsort(axis=1, kind="stable")  # which is the order in which equals give way
    sizes, weights, room = np.take_along_axis(table[long], order, 1), np.array(copies)[order], room[long, None]
    least = np.minimum(sizes, np.array(floors)[order])

    # All are cut to one level: the highest at which they fit, which is found bit by bit.
    level = np.zeros_like(room)
    for bit in reversed(range(int(room.max(initial=0)).bit_length())):
        higher = level + (1 << bit)
        fits = (higher.clip(least, sizes) * weights).sum(axis=1, keepdims=True) <= room
        level = np.where(fits, higher, level)

    # One above it they do not fit, and they come down in turn until they do.
    kept = (level + 1).clip(least, sizes)
    excess = (kept * weights).sum(axis=1, keepdims=True) - room
    freed = weights * (kept > level.clip(least, sizes))
    kept -= (freed > 0) & (freed.cumsum(axis=1) - freed < excess)
    table[long[:, None], order] = kept
    return list(table.T)
