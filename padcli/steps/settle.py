"""Settle the settings that depend on the data: each field's dims, its axes' settings, and what pads it."""

from msgspec.structs import replace

from padcli.base.words import some
from padcli.columns.table import Table
from padcli.policy.names import INPUT_FEATURES
from padcli.policy.padding_values import label_notes
from padcli.policy.resolve import resolve
from padcli.policy.settings import FIXED, Field, Settings
from padcli.policy.stated import Policy
from padcli.steps.compose import concatenated
from padcli.steps.dims import with_dims
from padcli.steps.sort_by import keys_beside, require_order


def settle(table: Table, policy: Policy) -> Settings:
    """The settings of every field and axis."""
    fields = policy.listed_fields()
    whole = table.with_columns(concatenated(table, fields))
    divided = [name for name, field in fields.items() if _is_divided(name, field, whole)]
    shapes = replace(whole, columns={name: whole.columns[name] for name in fields}).shape_table()
    fields = with_dims(fields, shapes, divided, policy)
    fields |= {name: replace(own, dims=(*own.ragged.values(), FIXED)) for name, own in fields.items() if own.channels}
    require_order(table, fields, policy)
    return resolve(policy, fields, lambda name: whole.columns[name].dtype(name), keys_beside(table, fields, policy))


def _is_divided(name: str, field: Field, table: Table) -> bool:
    """Whether dimension 0 is ragged, even if all the sequences are equally long."""
    if name == INPUT_FEATURES and not field.divider and not field.stack:
        return False  # in a list of lists, dimension 0 may be the bands, which must get no mask
    column = table.columns[name]
    if field.channels:
        return bool(column.shapes.shape[1] > 1)
    return column.origin.is_divided


def notes_on(settings: Settings, table: Table, policy: Policy) -> list[str]:
    """Sentences for the summary, on what was settled though the policy did not state it."""
    notes = []
    if masks := settings.masks_left_out:
        notes.append(f"Left out {some(masks)}, with which a model would let packed examples attend to one another.")
    notes += label_notes(policy, settings)
    fields = settings.fields
    if unpadded := [name for name in fields if not fields[name].ragged and policy.field(name).dims is None]:
        notes.append(f"Copied unpadded, as nothing varies in size: {some(unpadded)}.")
    if uneven := [name for name in fields if table.columns[name].inner]:
        notes.append(f"The inner lists of {some(uneven)} are uneven; inner_lengths has the length of each.")
    return notes
