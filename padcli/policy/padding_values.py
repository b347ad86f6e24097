"""Settle what each field is padded with: the pad token, 0 or 1 for masks, and `ignore` for labels."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import DType
from padcli.policy.locations import shifted_copies
from padcli.policy.names import (
    IGNORE_INDEX,
    INPUT_IDS,
    NEVER_PAD_TOKEN,
    PADDED_WITH_ONE,
    is_labels,
    is_mask,
    may_get_ignore,
)
from padcli.policy.render import inline
from padcli.policy.settings import Field, Settings, Value
from padcli.policy.stated import Policy


def with_padding_values(
    policy: Policy, fields: Mapping[str, Field], dtype_of: Callable[[str], DType], packed: bool
) -> dict[str, Field]:
    """The fields, each with its `ignore`, its pad value and its boundary value. `dtype_of` gives a source's dtype."""
    is_pad_token = any(name.endswith(INPUT_IDS) and "pad_value" not in policy.own("fields", name) for name in fields)
    tokens = None if is_pad_token else _padded_from_the_top(policy, fields)
    settled = {}
    for name, field in fields.items():
        own = policy.own("fields", name)
        if len(fields) == 1 and "ignore" not in own:  # the top level is about this field alone
            own = policy.defaults(Field) | own
        if may_get_ignore(name, bool(field.ragged), fields):
            field = _as_labels(policy, name, field, np.dtype(field.dtype or dtype_of(name)))
        if "pad_value" not in own:
            field = replace(field, pad_value=_pad_value(policy, name, field, is_pad_token, tokens))
        if field.categories and field.ragged and not field.has_targets and "pad_value" not in own:
            _require_stated_padding(policy, name, field)
        is_unstated = "boundary_value" not in own and field.boundary_value is None
        if field.has_targets and packed and is_unstated and not shifted_copies(name, fields):
            field = replace(field, boundary_value=field.ignore)
        settled[name] = field
    _refuse_idle_flag(policy, settled)
    return settled


def _require_stated_padding(policy: Policy, name: str, field: Field) -> None:
    if policy.own().get("pad_value") != field.pad_value:
        raise policy.error(
            ("fields", name, "categories"),
            f"field '{name}' has categories, so 0 is the first of them, and cannot be told from padding. State its "
            "pad_value, such as -1, or 0 if the first name stands for padding.",
        )


def _padded_from_the_top(policy: Policy, fields: Mapping[str, Field]) -> str | None:
    """A ragged field of ids that takes a pad value other than 0 from the top level, if there is one."""
    for name, field in fields.items():
        is_ids = name.endswith("_ids") and not name.endswith(NEVER_PAD_TOKEN) and bool(field.ragged)
        is_target = field.has_targets or may_get_ignore(name, True, fields)
        if is_ids and not is_target and field.pad_value != 0 and "pad_value" not in policy.own("fields", name):
            return name
    return None


def _refuse_idle_flag(policy: Policy, fields: Mapping[str, Field]) -> None:
    """Raise if a flag gives a pad value that pads nothing."""
    ragged = {name: field for name, field in fields.items() if field.ragged}
    if not policy.is_by_flag("pad_value") or not ragged:
        return
    value = policy.own()["pad_value"]
    if any(field.pad_value == value for field in ragged.values()):
        return
    name = next((name for name in ragged if "pad_value" in policy.own("fields", name)), next(iter(ragged)))
    raise policy.error(
        ("pad_value",),
        f"this would pad no field, as each has its pad value from the policy or from its name. To pad '{name}' with "
        f"it, use --set fields.{name}.pad_value={value} in its place.",
    )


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


def _pad_value(policy: Policy, name: str, field: Field, is_pad_token: bool, tokens: str | None) -> Value:
    """The pad value of a field that states none. `field` has the top level's, which the field `tokens` takes."""
    if field.has_targets and field.ignore is not None:
        return field.ignore
    if name == PADDED_WITH_ONE:
        return 1
    if name.endswith(NEVER_PAD_TOKEN) or (is_pad_token and not name.endswith(("_ids", INPUT_IDS))):
        return 0
    if tokens and is_mask(name):
        return 0
    if tokens and field.ragged and not name.endswith("_ids"):
        raise policy.error(
            ("pad_value",),
            f"pad_value: {field.pad_value} pads '{tokens}', so it may be a token, and nothing says what pads '{name}'. "
            f"Give that field its own, as in fields: {inline({name: {'pad_value': 0}})}, or ignore if it holds labels.",
        )
    return field.pad_value


def label_notes(policy: Policy, settings: Settings) -> list[str]:
    """Sentences for the summary, where labels get a dtype that nobody stated."""
    notes = []
    for name, field in settings.fields.items():
        if is_labels(name, bool(field.ragged)) and field.has_targets and policy.field(name).dtype != field.dtype:
            notes.append(f"Field {name} becomes {field.dtype}, to hold {IGNORE_INDEX}.")
    return notes
