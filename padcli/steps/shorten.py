"""`shorten`: cut the items of concatenated fields, so that the fields fit their widths."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Ints, Sizes, as_column, total
from padcli.columns.copy import Reader
from padcli.columns.derived import ConcatenatedReader, Mask, MaskedReader, Run, merged_runs
from padcli.columns.table import Access, Column, Table
from padcli.policy.locations import location_in
from padcli.policy.settings import Field, Location, Settings, Shortening

Item = Location | None  # what is equal for an item in all the fields that have it; None for one that is never cut


def shorten(table: Table, settings: Settings) -> Table:
    """The table with the listed items cut.

    While a field is too long, all its listed items are in play. So each field can be fitted by itself, and an item
    then loses the most that any of them takes from it.
    """
    if not settings.shorten:
        return table
    items = {name: _items(field, settings) for name, field in settings.fields.items() if field.concatenate}
    listed = list(dict.fromkeys(item for own in items.values() for item in own if item))
    losses: dict[Item, Ints] = {}
    for name, own in items.items():
        (axis,) = settings.fields[name].ragged.values()
        if any(own) and (limit := settings.stated_limit(axis)) is not None:
            for item, lost in _losses(table, table.columns[name], own, listed, limit, settings).items():
                losses[item] = np.maximum(lost, losses.get(item, lost))
    cut = [name for name, own in items.items() if not losses.keys().isdisjoint(own)]
    return table.with_columns({name: _cut(table, name, items[name], losses, settings) for name in cut})


def _items(field: Field, settings: Settings) -> list[Item]:
    read = iter(field.items)
    locations = [None if isinstance(item, int) else location_in(next(read)) for item in field.concatenate or ()]
    return [item if item and item.pattern in settings.shorten else None for item in locations]


def _rule(item: Location, settings: Settings) -> Shortening:
    stated = settings.shorten[str(item.pattern)]
    return Shortening(stated) if isinstance(stated, str) else stated


def _losses(
    table: Table, column: Column, items: list[Item], listed: list[Location], limit: int, settings: Settings
) -> dict[Item, Ints]:
    """What one field cuts off each item. The order of the `listed` ones breaks ties."""
    copies, length_of = Counter(items), dict(zip(items, column.items))
    own = [item for item in listed if item in copies]
    lengths = [as_column(length_of[item], len(table)) for item in own]
    others = total([length for item, length in zip(items, column.items) if not item], len(table))
    others[table.missing] = 0
    floors = [_rule(item, settings).keep_at_least for item in own]
    kept = longest_first(lengths, [copies[item] for item in own], floors, limit - others)
    return {item: whole - left for item, whole, left in zip(own, lengths, kept) if (left < whole).any()}


def _cut(table: Table, name: str, items: list[Item], losses: dict[Item, Ints], settings: Settings) -> Column:
    """A field's column with just a run of each item."""
    whole = table.columns[name]
    lengths: Sizes = [
        np.maximum(size - losses[item], 0) if item in losses else size for item, size in zip(items, whole.items)
    ]
    keeps_end = [item is not None and _rule(item, settings).truncate == "keep_end" for item in items]
    skipped: Sizes = [size - length if at_end else 0 for size, length, at_end in zip(whole.items, lengths, keeps_end)]
    return replace(with_item_runs(whole, skipped, lengths, table.missing), before_shorten=whole)


def with_item_runs(whole: Column, skipped: Sizes, lengths: Sizes, missing: Ints) -> Column:
    """A concatenated column with just a run of each item."""
    shapes = total(lengths, len(whole.shapes))[:, None]
    shapes[missing] = 0
    return replace(whole, shapes=shapes, values=_Shortened(whole, skipped, lengths), items=lengths)


class _Shortened(NamedTuple):
    """The values of a concatenated column, with just a run of each item."""

    whole: Column
    skipped: Sizes
    lengths: Sizes

    def open(self, access: Access) -> Reader:
        reader = self.whole.values.open(access)
        if not isinstance(reader, MaskedReader):
            return self._items(reader)
        masks = [mask._replace(reader=self._mask(mask, reader.field)) for mask in reader.masks]
        return reader._replace(values=self._items(reader.values), masks=masks)

    def _items(self, reader: Reader) -> Reader:
        assert isinstance(reader, ConcatenatedReader)
        parts = zip(reader.runs, self.skipped, self.lengths)
        return reader._replace(runs=[Run(run.reader, run.start + skipped, length) for run, skipped, length in parts])

    def _mask(self, mask: Mask, field: str) -> Reader:
        """The same runs of a mask that lies over all the items."""
        count = len(self.whole.shapes)
        starts = [total([*self.whole.items[:at], skipped], count) for at, skipped in enumerate(self.skipped)]
        runs = merged_runs(mask.reader, starts, [as_column(length, count) for length in self.lengths])
        return ConcatenatedReader(runs, mask.dtype, field)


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
