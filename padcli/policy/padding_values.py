"""Settle what each field is padded with: the pad token, 0 or 1 for masks, and `ignore` for labels."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from padcli.arrays import DType
from padcli.policy.names import IGNORE_INDEX, INPUT_IDS, NEVER_PAD_TOKEN, PADDED_WITH_ONE, is_labels, may_get_ignore
from padcli.policy.settings import Field, Settings, Value
from padcli.policy.stated import Policy


def with_padding_values(
    policy: Policy, fields: Mapping[str, Field], dtype_of: Callable[[str], DType], packed: bool
) -> dict[str, Field]:
    """The fields, each with its `ignore`, its pad value and its boundary value. `dtype_of` gives a source's dtype."""
    is_pad_token = any(name.endswith(INPUT_IDS) and "pad_value" not in policy.own("fields", name) for name in fields)
    settled = {}
    for name, field in fields.items():
        own = policy.own("fields", name)
        if len(fields) == 1 and "ignore" not in own:  # the top level is about this field alone
            own = policy.defaults(Field) | own
        if may_get_ignore(name, bool(field.ragged), fields):
            field = _as_labels(policy, name, field, np.dtype(field.dtype or dtype_of(name)))
        if "pad_value" not in own:
            field = replace(field, pad_value=_pad_value(policy, name, field, is_pad_token, tokens))
        if field.has_targets and packed and "boundary_value" not in own and field.boundary_value is None:
            field = replace(field, boundary_value=field.ignore)
        settled[name] = field
    return settled


def _as_labels(policy: Policy, name: str, field: Field, dtype: DType) -> Field:
    """Integer labels with `ignore`, in a dtype that holds it, unless the policy says otherwise."""
    has_other_padding = policy.own("fields", name).get("pad_value", IGNORE_INDEX) != IGNORE_INDEX
    if field.ignore is None and dtype.kind in "iu" and not has_other_padding:
        field = replace(field, ignore=IGNORE_INDEX)
    if field.ignore != IGNORE_INDEX or dtype.kind != "u":
        return field
    signed = f"int{min(16 * dtype.itemsize, 64)}"
    if field.dtype:
        raise policy.error(
            ("fields", name, "dtype"),
            f"field '{name}' is padded with {IGNORE_INDEX}, which a loss ignores, and {field.dtype} cannot hold that. "
            f"Give it dtype: {signed}, or ignore: false if it holds no labels.",
        )
    return replace(field, dtype=signed)


def _pad_value(name: str, field: Field, is_pad_token: bool) -> Value:
    """The pad value of a field that states none. `field` has the top level's."""
    if field.has_targets and field.ignore is not None:
        return field.ignore
    if name == PADDED_WITH_ONE:
        return 1
    if name.endswith(NEVER_PAD_TOKEN) or (is_pad_token and not name.endswith(("_ids", INPUT_IDS))):
        return 0
    return field.pad_value


def label_notes(policy: Policy, settings: Settings) -> list[str]:
    """Sentences for the summary, where labels get a dtype that nobody stated."""
    notes = []
    for name, field in settings.fields.items():
        if is_labels(name, bool(field.ragged)) and field.has_targets and policy.field(name).dtype != field.dtype:
            notes.append(f"Field {name} becomes {field.dtype}, to hold {IGNORE_INDEX}.")
    return notes
