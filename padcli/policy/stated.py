"""The policy as the user stated it, in a file, a dict or flags: checked values, and where each came from."""

import os
import re
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from itertools import permutations
from typing import Any

from msgspec import convert, to_builtins
from msgspec.structs import replace

from padcli.errors import PolicyError
from padcli.policy.locations import location_in, locations_of
from padcli.policy.names import is_labels
from padcli.policy.render import inline
from padcli.policy.settings import (
    DIVIDERS,
    FIXED,
    LONE_FIELD,
    NAME,
    Axis,
    Batch,
    Field,
    Item,
    Location,
    Output,
    Section,
    Settings,
    Shortening,
    TopLevel,
)
from padcli.policy.values import checked, key_hint, keys_of

Keys = tuple[str, ...]
PolicyLike = str | os.PathLike[str] | Mapping[str, Any] | None

_SECTIONS: dict[str, type[Section]] = {"fields": Field, "axes": Axis, "batch": Batch, "output": Output}
_LAYOUTS = (*DIVIDERS, "rows")
_SOURCES = ("from", "concatenate", "channels", "placeholder")  # the ways to say where a field's values are
_SKIPS = ("skip_start", "skip_end")
_OF_A_WHOLE_FIELD = ("dims", "dtype", "categories")  # and never of one of its items
_BLANK: dict[str, object] = {"exclude": [], "shorten": {}}  # what these mean with no value


class Policy:
    """Settings by their path of keys. An axis or field setting at the top is the default for all."""

    def __init__(self) -> None:
        self.values: dict[Keys, Any] = {}
        self.origins: dict[Keys, str] = {}
        self.names: dict[str, list[str]] = {"fields": [], "axes": []}
        self.lists_fields = False  # else they are inferred, and flags only adjust those that they name
        self.inferred: Mapping[str, Mapping[str, Any]] = {}  # the fields and what padcli chose for them, if it did
        self.reading_number: int | None = None  # the number of the reading to take, where the data makes a question
        self.file: str | None = None
        self._by_flags: list[Keys] = []  # what flags have set
        self._by_place: dict[Keys, dict[str, Any]] | None = None  # the values once more, as a policy may have thousands

    @classmethod
    def load(cls, policy: PolicyLike, flags: Iterable[tuple[str, str, object]] = ()) -> "Policy":
        """Read a file or a mapping, then apply each (flag, dotted keys, value) on top."""
        self = cls()
        if isinstance(policy, Mapping):
            self.merge((), policy)
        elif isinstance(policy, str | os.PathLike):
            self._read(os.fspath(policy))
        elif policy is not None:
            raise PolicyError(f"A policy is a path or a dict, and this is of type {type(policy).__name__}.")
        listed = bool(self.names["fields"])
        for flag, dotted, value in flags:
            keys = tuple(dotted.split("."))
            if keys[-1] in ("same_as", "max_per_row") and len(keys) > 1:
                keys, value = keys[:-1], {keys[-1]: value}
            elif keys[0] == "shorten" and len(keys) > 1:
                keys, value = keys[:1], self._shorten_with(keys[1:], value)
            self.origins = {at: origin for at, origin in self.origins.items() if at[: len(keys)] != keys}
            self.origins[keys] = flag
            self._by_flags.append(keys)
            for key in reversed(keys):
                value = {key: value}
            self.merge((), value, blame=flag)
        locates = any(keys[-1] in (*_SOURCES, "key", *_LAYOUTS) for keys in self.values if keys[0] == "fields")
        self.lists_fields = listed or locates
        return self

    def _shorten_with(self, keys: Keys, value: object) -> dict[str, object]:
        """The setting `shorten` with one item's value changed, or one of that item's own settings."""
        items: dict[str, Any] = to_builtins(self.values.get(("shorten",), {}))
        if len(keys) == 1 or keys[-1] not in keys_of(Shortening):
            return items | {".".join(keys): value}
        own = items.get(item := ".".join(keys[:-1]), {})
        return items | {item: ({"truncate": own} if isinstance(own, str) else own) | {keys[-1]: value}}

    def _read(self, path: str) -> None:
        from padcli.policy.text import MOST_BYTES, parse_yaml

        try:
            with open(path, "rb") as file:
                document, lines = parse_yaml(file.read(MOST_BYTES + 1), path)
        except OSError as error:
            raise PolicyError(f"Cannot read the policy {path}: {error.strerror}. Check the path.") from None
        if document is None:
            raise PolicyError(f"The policy {path} is empty. Write one with padcli init, or leave it out.")
        if not isinstance(document, dict):
            raise PolicyError(f"{path}, line 1: a policy is lines of 'key: value', with a space after the colon.")
        self.file = path
        self.origins = {keys: f"{path}, line {line}" for keys, line in lines.items()}
        self.merge((), document)

    def error(self, keys: Keys, message: str, blame: str = "") -> PolicyError:
        """An error that points to where the setting at `keys` was stated, or the default that it took."""
        if keys not in self.values and keys[-1:] in self.values and keys[:1] in (("fields",), ("axes",)):
            keys = keys[-1:]
        stated = (self.origins[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.origins)
        origin = blame or next(stated, ".".join(keys[:-1]))
        return PolicyError(f"{origin}: {message}" if origin else message)

    def merge(self, at: Keys, mapping: object, blame: str = "") -> None:
        """Check these settings and add them under the keys `at`. Errors name `blame`, if given, as their origin."""
        if mapping is None:
            return
        if not isinstance(mapping, Mapping):
            example = {"batch": "{size: 32}", "output": "{format: zarr}", "axes": "{time: {length: 512}}"}
            shape = example.get(at[0], '{tokens: {from: "{id}.npy"}}')
            raise self.error(at, f"{'.'.join(at)} holds settings, as in {at[0]}: {shape}.", blame)
        for key, value in mapping.items():
            keys = (*at, str(key))
            if at in (("fields",), ("axes",)):
                self._add_name(keys, blame)
                self.merge(keys, value, blame)
            elif not at and key in _SECTIONS:
                self.merge(keys, value, blame)
            else:
                self._set(keys, value, blame)

    def _add_name(self, keys: Keys, blame: str) -> None:
        group, name = keys
        if group == "fields" and not re.fullmatch(NAME, name):
            raise self.error(
                keys,
                f"'{name}' cannot name a field. Use letters, digits, _ and -, with no _ first; the path goes in from.",
                blame,
            )
        if name not in self.names[group]:
            self.names[group].append(name)

    def _set(self, keys: Keys, value: object, blame: str) -> None:
        key = keys[-1]
        sections: list[type[Section]] = [_SECTIONS[keys[0]]] if len(keys) > 1 else [Settings, Axis, Field]
        section = next((section for section in sections if key in keys_of(section)), None)
        if section is None:
            raise self.error(keys, f"unknown key '{key}'. {key_hint(key, sections)}", blame)
        if keys in [(skip,) for skip in _SKIPS] and value not in (0, "0"):
            way = inline({"fields": {LONE_FIELD: {key: value if isinstance(value, int) else 1}}})[1:-1]
            raise self.error(keys, f"{key} is no default, as it shifts one field. Give it to that, as in {way}.", blame)
        try:
            self.values[keys] = checked(_BLANK.get(key) if value is None else value, section, key)
            self._by_place = None
        except ValueError as error:
            raise self.error(keys, str(error), blame) from None

    def with_settings(self, settings: Mapping[str, Any]) -> "Policy":
        """A copy of this policy with more settings on top."""
        policy = deepcopy(self)
        policy.merge((), settings)
        return policy

    def with_inferred(self, fields: Mapping[str, Mapping[str, Any]]) -> "Policy":
        """A copy of this policy that has these fields. What it states for them comes before these settings."""
        policy = copy(self)
        policy.inferred = fields
        return policy

    def own(self, *at: str) -> dict[str, Any]:
        """The settings stated directly under these keys, without those that they inherit."""
        if self._by_place is None:
            self._by_place = {}
            for keys, value in self.values.items():
                self._by_place.setdefault(keys[:-1], {})[keys[-1]] = value
        return dict(self._by_place.get(at, {}))

    def defaults(self, section: type[Section]) -> dict[str, Any]:
        """The settings at the top that are defaults for every field, or for every axis."""
        return {key: value for key, value in self.own().items() if key in keys_of(section)}

    def axis(self, name: str) -> Axis:
        return Axis(**self.defaults(Axis) | self.own("axes", name))

    def field(self, name: str) -> Field:
        """A field's settings: its own, then those inferred for it, then the defaults that can apply."""
        own, defaults = {**self.inferred.get(name, {}), **self.own("fields", name)}, self.defaults(Field)
        defaults = self._fitting_its_source(name, own, defaults)
        ignore, dims = (defaults | own).get("ignore"), (defaults | own).get("dims")
        if ignore is False or (ignore is None and not is_labels(name, is_ragged=bool(dims))):
            defaults.pop("where", None)  # a default passes over the fields that hold no labels
        settings = self._located(name, own, defaults)
        for axis in settings.get("dims") or ():
            if axis != FIXED and (axis.isdigit() or not re.fullmatch(NAME, axis)):
                message = f"'{axis}' cannot name an axis. In dims, write a word for each ragged dimension "
                raise self.error(("fields", name, "dims"), message + "and _ for each fixed one: [_, time].")
        if isinstance(settings.get("categories"), str):
            settings["categories"] = self.path(*("fields", name) if "categories" in own else (), "categories")
        if settings.get("concatenate"):
            return self._concatenated(name, settings)
        if settings.get("placeholder"):
            return self._of_placeholder(name, settings)
        if settings.get("channels"):
            return self._of_channels(name, settings)
        return Field(pattern=settings.pop("from", None) or name, **settings)

    def _fitting_its_source(self, name: str, own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        """The defaults, without those that would give a field's values in another way than it states."""
        if own.get("placeholder"):
            finding = keys_of(Location).keys() - {"categories"}
            defaults = {key: value for key, value in defaults.items() if key not in finding}
        for first, second in permutations(_SOURCES, 2):
            if own.get(first) and not own.get(second) and {first, second} != {"from", "channels"}:
                defaults.pop(second, None)
        stated = [key for key in _SOURCES if (defaults | own).get(key)]
        if "concatenate" in stated and not own.get("from"):  # a from at the top is then the default of its items
            stated = [key for key in stated if key != "from"]
        if len(stated) > 1 and stated != ["from", "channels"]:
            message = f"field '{name}' has both {stated[0]} and {stated[-1]}. Keep one."
            raise self.error(("fields", name, stated[0]), message)
        return defaults

    def _of_placeholder(self, name: str, settings: dict[str, Any]) -> Field:
        """A label that is what a placeholder matched in the other fields."""
        settings.pop("from", None)
        keys, field = ("fields", name, "placeholder"), Field(**settings)
        if not field.categories:
            raise self.error(keys, f"placeholder gives text, so '{name}' needs categories, the list of what it may be.")
        if location_in(field) != Location(dims=field.dims and (), dtype=field.dtype, categories=field.categories):
            raise self.error(
                keys, f"placeholder makes a label, so '{name}' takes no axis, and no setting that finds it."
            )
        return replace(field, placeholder=str(field.placeholder).strip("{}"), dims=())

    def _of_channels(self, name: str, settings: dict[str, Any]) -> Field:
        """A field whose last dimension is its channels."""
        keys, field = ("fields", name, "channels"), Field(pattern=settings.pop("from", None), **settings)
        if len(set(field.channel_patterns)) < len(field.channel_patterns):
            raise self.error(keys, f"field '{name}' has one name twice in channels. Keep one.")
        if FIXED in (field.dims or ())[:-1]:
            raise self.error(keys, "channels become the last dimension, and the only fixed one. Use dims: [time, _].")
        return field

    def _located(self, name: str, own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        """The settings of a field or of one of its items, with the defaults that fit the way its sequences lie."""
        is_label = own.get("dims") == () or (own.get("dims") == (FIXED,) and bool(own.get("channels")))
        if own.get("dims") is not None and set(own["dims"]) <= {FIXED}:
            defaults = {key: value for key, value in defaults.items() if key != "optional"}
        if is_label or _layouts_in(own):
            defaults = {key: value for key, value in defaults.items() if key not in _LAYOUTS}
        if own.get("id_from"):
            defaults = {key: value for key, value in defaults.items() if key != "group_by"}
        settings = defaults | own
        if len(layouts := _layouts_in(settings)) > 1:
            message = f"field '{name}' has both {layouts[0]} and {layouts[1]}. Keep one of them."
            raise self.error(("fields", name, layouts[1]), message)
        pattern = settings.get("from")
        if word := settings.get("stack"):
            settings["stack"] = word = word.strip("{}")
            if pattern and f"{{{word}}}" not in pattern and "stack" not in own:
                del settings["stack"]  # a default passes over the fields that have an array a sequence
        if "id_from" not in own and (settings.get("group_by") or re.search(r"(?<!\\)\{\w+\}", pattern or "")):
            settings.pop("id_from", None)  # a default passes over the fields that have ids already
        return settings

    def _concatenated(self, name: str, settings: dict[str, Any]) -> Field:
        """A field with `concatenate`. Its settings that find sequences pass to its items, as their defaults."""
        keys = ("fields", name, "concatenate")
        finding = [key for key in settings if key in keys_of(Location) and key not in (*_OF_A_WHOLE_FIELD, *_SKIPS)]
        defaults = {key: settings.pop(key) for key in finding}
        items: list[int | str | Item] = []
        for item in settings.pop("concatenate"):
            if isinstance(item, int):
                items.append(item)
                continue
            own = {"from": item} if isinstance(item, str) else to_builtins(item)
            if "from" not in own or any(key in own for key in _OF_A_WHOLE_FIELD):
                raise self.error(
                    keys, "an item needs from, and takes no dims or dtype or categories: its field has those."
                )
            located = convert(self._located(name, own, defaults), Item)
            items.append(own["from"] if located == Item(pattern=own["from"]) else located)
        field = Field(concatenate=tuple(items), **settings)
        if not field.items:
            raise self.error(keys, f"field '{name}' has only numbers in concatenate. Add the pattern of an array.")
        if field.dims is not None and (len(field.dims) != 1 or not field.ragged):
            raise self.error(keys, f"concatenate is for sequences of one dimension. Give '{name}' dims: [time].")
        return field

    def default_field(self) -> Field:
        """The field settings at the top, as the one field of a policy that names none would have them."""
        return self.with_inferred({}).field(LONE_FIELD)

    def listed_fields(self) -> dict[str, Field]:
        """The fields that were inferred, or else those that it names, or else the lone one."""
        return {name: self.field(name) for name in self.inferred or self.names["fields"] or [LONE_FIELD]}

    def patterns(self) -> list[str]:
        """Every pattern that it may read an array by, in its fields and at the top."""
        fields = self.listed_fields()
        locations = [*locations_of(fields).values(), self.default_field()]
        patterns = [text for location in locations for text in location.patterns]
        return list(dict.fromkeys([*patterns, *self.sort_keys(), *filter(None, [self.top_level().ids])]))

    @property
    def locates_fields(self) -> bool:
        """Whether it says where the sequences are, so that there is nothing to recognise."""
        return self.lists_fields or any(self.own().get(key) for key in _SOURCES)

    def path(self, *keys: str) -> str:
        """The absolute path that a setting names. It starts at the policy's folder, unless a flag gave it."""
        folder = "" if self.is_by_flag(*keys) else os.path.dirname(self.file or "")
        return os.path.abspath(os.path.join(folder, self.values[keys]))

    def is_by_flag(self, *keys: str) -> bool:
        """Whether a flag gave the setting at these keys."""
        return any(keys[: len(flag)] == flag for flag in self._by_flags)

    def files_of(self, *settings: str) -> list[str]:
        """The files that these settings name, as `normalize` and `categories` do."""
        stated = [keys for keys, value in self.values.items() if keys[-1] in settings and isinstance(value, str)]
        return list(dict.fromkeys(self.path(*keys) for keys in stated))

    def without(self, *settings: str) -> "Policy":
        """A copy of this policy that has these settings nowhere."""
        policy = deepcopy(self)
        policy.values = {keys: value for keys, value in self.values.items() if keys[-1] not in settings}
        policy._by_place = None
        return policy

    def sort_keys(self) -> list[str]:
        """The names that `sort_by` gives, on any axis."""
        stated = (value for keys, value in self.values.items() if keys[-1] == "sort_by" and isinstance(value, str))
        return list(dict.fromkeys(stated))

    def top_level(self) -> TopLevel:
        batch, output = Batch(**self.own("batch")), Output(**self.own("output"))
        return TopLevel(batch=batch, output=output, **self.defaults(TopLevel))

    def signature(self) -> str:
        """A text that is equal for two policies that say the same, however they are laid out."""
        return ascii([self.lists_fields, self.names["fields"], sorted(self.values.items())])


def _layouts_in(settings: Mapping[str, Any]) -> list[str]:
    stated = [key for key in DIVIDERS if settings.get(key) is not None]  # an end_value may be 0
    return [*stated, "rows"] if settings.get("rows") else stated


def parse_assignment(text: str) -> tuple[str, str, object]:
    """Split `--set KEY.PATH=VALUE` into the flag's name, the dotted keys and the value.

    A list, a mapping or quoted text is read as YAML.
    """
    dotted, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not all(dotted.split(".")):
        raise PolicyError(f"--set takes KEY.PATH=VALUE, as in --set batch.size=32, and got '{text}'.")
    paths = ("from", "id_from", "ids", "key", "stack", "placeholder", "where", "normalize", *DIVIDERS)
    is_list = dotted.endswith(("end_flags", "where", "group_by", "id_from")) and value.startswith("[")
    is_path = dotted.rpartition(".")[2] in paths and not is_list  # it needs no quotes
    if value in ("", "~") or value.startswith(("'", '"') if is_path else ("'", '"', "[", "{")):
        from padcli.policy.text import parse_yaml

        return f"--set {dotted}", dotted, parse_yaml(value, f"--set {dotted}")[0]
    return f"--set {dotted}", dotted, value
