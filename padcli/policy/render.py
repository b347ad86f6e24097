"""Write a policy as data or as YAML that reads back the same, and give the JSON Schema of policies."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from padcli.policy.names import PADDED_WITH_ONE, may_get_ignore
from padcli.policy.settings import NAME, Settings

_ORDER = ("fields", "exclude", "ids", "missing", "shorten", "axes", "batch", "output", "seed")
_BARE = re.compile(r"(?!(?:null|true|false|yes|no|on|off|y|n)$)[a-z_][a-z0-9_-]*", re.IGNORECASE | re.ASCII)


def as_document(settings: Settings) -> dict[str, Any]:
    """The settings as lists, dicts and scalars.

    A setting that has its default is left out, unless `ignore` or the field's name would then give it another value.
    """
    document: dict[str, Any] = json.loads(json.dumps(msgspec.to_builtins(settings)))
    for name, field in settings.fields.items():
        may_be_labels = may_get_ignore(name, bool(field.ragged), settings.fields) and field.ignore is None
        if field.has_targets or may_be_labels or name == PADDED_WITH_ONE or (field.categories and field.ragged):
            document["fields"][name].setdefault("pad_value", field.pad_value)
        if field.has_targets and settings.packed:
            document["fields"][name].setdefault("boundary_value", None)
    return {key: value for key in _ORDER if (value := document.get(key, {})) != {}}


def inline(value: object) -> str:
    """A value on one line of YAML. Text that is not a plain word is quoted, so that it stays text."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    return "".join(map(_escaped, json.dumps(value, ensure_ascii=False)))


def _escaped(character: str) -> str:
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def as_yaml(
    document: Mapping[str, Any],
    comments: Mapping[tuple[str, ...], str] | None = None,
    closing: Mapping[str, str] | None = None,
) -> str:
    """The document as YAML.

    `comments` go above the top-level keys, fields and axes that they are filed under, and `closing` ones below the last
    of the fields or the axes.
    """
    lines: list[str] = []

    def comment(text: str, indent: str) -> None:
        lines.extend(f"{indent}# {''.join(map(_escaped, line))}" for line in text.splitlines())

    def add(keys: tuple[str, ...], text: str) -> None:
        comment((comments or {}).get(keys, ""), indent := "  " * (len(keys) - 1))
        lines.append(f"{indent}{inline(keys[-1])}:{text}")

    for key, value in document.items():
        if comments and lines:
            lines.append("")
        if key in ("fields", "axes"):
            add((key,), "")
            for name, settings in value.items():
                add((key, name), f" {inline(settings)}")
            comment((closing or {}).get(key, ""), "  ")
        else:
            add((key,), f" {inline(value)}")
    return "\n".join(lines)


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a policy file, for editors."""
    types = msgspec.json.schema(Settings)["$defs"]
    top = types.pop("Settings")
    top["properties"] |= types["Axis"]["properties"] | types["Field"]["properties"]
    top["properties"]["fields"]["propertyNames"] = {"pattern": NAME}
    for group in ("fields", "axes"):  # a name may stand alone
        members = top["properties"][group]
        members["additionalProperties"] = {"anyOf": [members["additionalProperties"], {"type": "null"}]}
    for section in (top, *types.values()):  # a policy spells the absence of a setting as `none`
        for setting in section["properties"].values():
            if {"type": "null"} in setting.get("anyOf", ()):
                setting["anyOf"].append({"const": "none"})
    about = {"title": "padcli policy", "description": "How padcli finds, pads, cuts and batches sequences."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, **about, "$defs": types}
