"""`ignore`: which fields get it unasked, and the settings that it is the default for."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from padcli.arrays import DType
from padcli.policy.settings import INPUT_IDS, LABELS, Field, Settings
from padcli.policy.stated import Policy

IGNORE_INDEX = -100  # what torch's cross entropy passes over


def with_ignore(
    policy: Policy, fields: Mapping[str, Field], dtype_of: Callable[[str], DType], packed: bool
) -> dict[str, Field]:
    fields = dict(fields)
    if LABELS in fields and INPUT_IDS in fields and fields[LABELS].ignore is None:
        signed = np.dtype(fields[LABELS].dtype or dtype_of(LABELS)).kind == "i"
        if signed and policy.own("fields", LABELS).get("pad_value", IGNORE_INDEX) == IGNORE_INDEX:
            fields[LABELS] = replace(fields[LABELS], ignore=IGNORE_INDEX)
    for name, field in fields.items():
        if not field.has_targets:
            continue
        own = policy.own("fields", name)
        if len(fields) == 1 and "ignore" not in own:  # both stand at the top, which is about this field alone
            own = policy.defaults(Field) | own
        if "pad_value" not in own:
            field = replace(field, pad_value=field.ignore)
        if packed and "boundary_value" not in own and field.boundary_value is None:
            field = replace(field, boundary_value=field.ignore)
        fields[name] = field
    return fields


def label_notes(policy: Policy, settings: Settings) -> list[str]:
    """Sentences for the summary, where an `ignore` that nobody stated changes the arrays."""
    if LABELS not in settings.fields:
        return []
    stated, resolved = policy.field(LABELS), settings.fields[LABELS]
    if stated.ignore is not None:
        return []
    changes = []
    if stated.pad_value != resolved.pad_value:
        changes.append(f"is padded with {IGNORE_INDEX}")
    if resolved.boundary_value not in (None, stated.boundary_value):
        changes.append(f"has {IGNORE_INDEX} at the start of each piece")
    if not changes:
        return []
    return [f"Field {LABELS} {' and '.join(changes)}, which a loss ignores. To turn that off, give it ignore: false."]
