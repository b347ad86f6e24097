"""All that some fields read: each field's own sequences, its channels or items, and the masks of `where`."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict, astuple, replace

from padcli.policy.settings import Field, Item, Location, Masks, Value, as_patterns


class MaskLocation(Location, frozen=True):
    """Where a mask is. Its sequences lie as those of the location that it masks do."""

    masked: str = ""  # the name of that location


class Stretch(NamedTuple):
    """One stretch of each of a field's sequences. A field with no `concatenate` has only one."""

    source: str | None  # the name of its location; None for a single element
    fill: Value | None = None  # in place of the values there
    masks: tuple[str, ...] = ()  # the names of their locations
    item: Item | None = None


class Makeup(NamedTuple):
    """What a field is made of."""

    stretches: list[Stretch]
    masks: tuple[str, ...]  # over all the stretches
    channels: tuple[str, ...] = ()  # the names of their locations

    @property
    def sources(self) -> list[str]:
        return [stretch.source for stretch in self.stretches if stretch.source]


class Locations:
    """The locations that some fields read, by name, and what each field is made of.

    A field's first location has its name. The others have names such as `labels.where`, which no field can have.
    """

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self.by_name: dict[str, Location] = {}
        self.makeup = {name: self._makeup(name, field) for name, field in fields.items()}

    def _makeup(self, name: str, field: Field) -> Makeup:
        if field.placeholder:
            return Makeup([], ())
        if field.channels:
            return self._of_channels(name, field)
        if not field.concatenate:
            self.by_name[name] = field
            return Makeup([Stretch(name)], self._masks(name, name, field.where))
        stretches, items = [], iter(field.items)
        for number, stated in enumerate(field.concatenate):
            if isinstance(stated, int):
                stretches.append(Stretch(None, stated))
                continue
            item = next(items)
            item_name = f"{name}.concatenate[{number}]"
            source = item_name if name in self.by_name else name
            self.by_name[source] = replace(
                location_in(item), dims=field.dims, dtype=field.dtype, categories=field.categories
            )
            stretches.append(Stretch(source, item.fill, self._masks(item_name, source, item.where), item))
        return Makeup(stretches, self._masks(name, name, field.where))

    def _of_channels(self, name: str, field: Field) -> Makeup:
        names = [name, *(f"{name}.{channel}" for channel in (field.channels or ())[1:])]
        names = [f"{own}.channel" if own.startswith(f"{name}.where") else own for own in names]
        one = replace(location_in(field), dims=field.dims and tuple(field.ragged.values()))
        self.by_name |= {own: replace(one, pattern=pattern) for own, pattern in zip(names, field.channel_patterns)}
        return Makeup([Stretch(name)], self._masks(name, name, field.where), tuple(names))

    def _masks(self, owner: str, masked: str, where: Masks) -> tuple[str, ...]:
        """Add a location for each mask of a field or an item, and return their names."""
        names, alike = [], MaskLocation(**asdict(location_in(self.by_name[masked])), masked=masked)
        for number, pattern in enumerate(as_patterns(where)):
            raw = "uint8" if alike.raw and not pattern.endswith(".npy") else None  # a byte for each element
            names.append(f"{owner}.where[{number}]" if number else f"{owner}.where")
            self.by_name[names[-1]] = replace(alike, pattern=pattern, raw=raw, key=None, dtype=None, categories=None)
        return tuple(names)


def location_in(settings: Field | Item | Location) -> Location:
    """Just the settings that find the sequences."""
    return Location(*astuple(settings)[: len(Location.__struct_fields__)])


def locations_of(fields: Mapping[str, Field]) -> dict[str, Location]:
    """The locations that these fields read, by name."""
    return Locations(fields).by_name


def shifted_copies(labels: str, fields: Mapping[str, Field]) -> list[str]:
    """The fields that read what these labels do, and skip other elements of it."""

    def as_read(field: Field) -> tuple[list[Location], list[tuple[int, int]]]:
        parts: list[Location] = [field, *field.items]
        found = [replace(location_in(part), dims=None, dtype=None, skip_start=0, skip_end=0) for part in parts]
        return found, [(part.skip_start, part.skip_end) for part in parts]

    found, skips = as_read(fields[labels])
    others = {name: as_read(field) for name, field in fields.items() if field.channels == fields[labels].channels}
    return [name for name, (own, own_skips) in others.items() if own == found and own_skips != skips]
