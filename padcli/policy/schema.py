"""A JSON Schema of the policy, for editors."""

from typing import Any

import msgspec

from padcli.policy.settings import NAME, Settings


def json_schema() -> dict[str, Any]:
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
