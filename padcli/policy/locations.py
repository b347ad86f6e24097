"""All that some fields read: each field's own sequences, the items of `concatenate`, and the masks of `where`."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import asdict, replace

from padcli.policy.settings import Field, Item, Location, Masks, Value, mask_patterns


class MaskLocation(Location, frozen=True):
    """Where a mask is. Its sequences lie as those of the location that it masks do."""

    masked: str = ""  # the name of that location


class Stretch(NamedTuple):
    """One stretch of each of a field's sequences. A field with no `concatenate` has only one."""

    source: str | None  # the name of its location; None for a single element
    fill: Value | None = None  # in place of the values there
    masks: tuple[str, ...] = ()  # the names of their locations


class Makeup(NamedTuple):
    """What a field is made of."""

    stretches: list[Stretch]
    masks: tuple[str, ...]  # over all the stretches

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
            self.by_name[source] = replace(location_in(item), dims=field.dims, dtype=field.dtype)
            stretches.append(Stretch(source, item.fill, self._masks(item_name, source, item.where)))
        return Makeup(stretches, self._masks(name, name, field.where))

    def _masks(self, owner: str, masked: str, where: Masks) -> tuple[str, ...]:
        """Add a location for each mask of a field or an item, and return their names."""
        names, alike = [], MaskLocation(**asdict(location_in(self.by_name[masked])), masked=masked)
        for number, pattern in enumerate(mask_patterns(where)):
            raw = "uint8" if alike.raw and not pattern.endswith(".npy") else None  # a byte for each element
            names.append(f"{owner}.where[{number}]" if number else f"{owner}.where")
            self.by_name[names[-1]] = replace(alike, pattern=pattern, raw=raw, key=None, dtype=None)
        return tuple(names)


def location_in(settings: Field | Item | Location) -> Location:
    """Just the settings that find the sequences."""
    return Location(**{key: value for key, value in asdict(settings).items() if key in Location.__struct_fields__})


def locations_of(fields: Mapping[str, Field]) -> dict[str, Location]:
    """The locations that these fields read, by name."""
    return Locations(fields).by_name
