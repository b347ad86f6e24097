"""Give each axis and field its own settings."""

from collections.abc import Callable, Container, Mapping

import numpy as np
from msgspec.structs import asdict, replace

from padcli.base.arrays import DType
from padcli.base.words import shown
from padcli.policy.names import DURATIONS
from padcli.policy.needs import with_axis_needs_met, with_field_needs_met
from padcli.policy.padding_values import with_padding_values
from padcli.policy.rules import check_axis_name, check_rules
from padcli.policy.settings import FOLLOWER_KEYS, Axis, Batch, Field, SameAs, Settings
from padcli.policy.stated import Policy
from padcli.policy.statistics import entries_in
from padcli.policy.values import keys_of


def resolve(
    policy: Policy,
    fields: Mapping[str, Field],
    dtype_of: Callable[[str], DType] = lambda name: np.dtype(int),
    columns: Container[tuple[str, str]] | None = None,
) -> Settings:
    """The settings for these fields, whose dims are known.

    `dtype_of` gives the dtype of a field's source. `columns` has each field with the name of each column beside it
    that `sort_by` may mean, or is None if the sources have not been read.
    """
    names = list(dict.fromkeys(axis for field in fields.values() for axis in field.ragged.values()))
    for name in policy.names["axes"]:
        check_axis_name(policy, ("axes", name), name, names)
    axes = {name: _axis(policy, name, names) for name in names}
    if columns is not None:
        axes = _with_sort_keys_found(policy, axes, fields, columns)
    axes = with_axis_needs_met(policy, axes)
    packed = any(axis.packed for axis in axes.values())
    fields = with_field_needs_met(policy, with_padding_values(policy, fields, dtype_of, packed), packed)
    if columns is not None:
        fields = _with_float_settings(policy, fields, dtype_of)
        for name in fields.keys() & DURATIONS:  # only integers point into other fields
            fields[name] = replace(fields[name], dtype=fields[name].dtype or dtype_of(name).name)
    settings = Settings(**asdict(policy.top_level()), fields=fields, axes=axes)
    check_rules(policy, settings)
    return replace(settings, batch=_batch(policy, settings))


def _axis(policy: Policy, name: str, names: list[str]) -> Axis:
    axis, own = policy.axis(name), policy.own("axes", name)
    if axis.follows == name and "follows" not in own:
        axis = replace(axis, follows=None)
    if axis.follows is True:
        raise policy.error(("axes", name, "follows"), "follows takes the name of an axis, or false.")
    if axis.sort_by is True:
        raise policy.error(("axes", name, "sort_by"), "sort_by takes the name of a field or of a column, or false.")
    if axis.leader is not None:
        check_axis_name(policy, ("axes", name, "follows"), axis.leader, names)
        return _follower(policy, name, axis)
    if "length" not in own and (axis.length == SameAs(name) or (axis.length == "bucket" and axis.buckets)):
        axis = replace(axis, length="longest")
    if isinstance(axis.length, SameAs):
        check_axis_name(policy, ("axes", name, "length"), axis.length.same_as, names)
        if "buckets" not in own:
            axis = replace(axis, buckets=None)
    return axis


def _follower(policy: Policy, name: str, axis: Axis) -> Axis:
    """The axis without the top level's settings that its leader decides."""
    own = policy.own("axes", name)
    keys = (*FOLLOWER_KEYS, "length") if isinstance(own.get("length"), int) else FOLLOWER_KEYS
    for key, value in own.items():
        if key not in keys and value != keys_of(Axis)[key].default:
            way = "Set length there, or give it a whole number" if key == "length" else f"Set {key} there"
            raise policy.error(
                ("axes", name, key), f"axis '{name}' follows '{axis.leader}', which decides its {key}. {way}."
            )
    return Axis(**{key: getattr(axis, key) for key in keys})


def _with_sort_keys_found(
    policy: Policy, axes: Mapping[str, Axis], fields: Mapping[str, Field], columns: Container[tuple[str, str]]
) -> dict[str, Axis]:
    """The axes, with a default `sort_by` passed over where its key is not. One that applies nowhere is an error."""
    keys = {name: axis.sort_by for name, axis in axes.items() if isinstance(axis.sort_by, str)}
    on_axis = {axis: [name for name, field in fields.items() if axis in field.ragged.values()] for axis in keys}
    found = []
    for axis, key in keys.items():
        has_column = any((name, key) in columns and fields[name].first_axis == axis for name in on_axis[axis])
        if has_column or key in on_axis[axis]:
            found.append(axis)
    axes = dict(axes)
    for name in [name for name in keys if name not in found]:
        if "sort_by" in policy.own("axes", name) or not any(keys[other] == keys[name] for other in found):
            raise policy.error(
                ("axes", name, "sort_by"),
                f"sort_by is '{keys[name]}', which is no field on axis '{name}' and no column in the table of one. "
                f"Add it as a field, or use one of: {', '.join(on_axis[name])}.",
            )
        axes[name] = replace(axes[name], sort_by=None)
    return axes


def _with_float_settings(
    policy: Policy, fields: dict[str, Field], dtype_of: Callable[[str], DType]
) -> dict[str, Field]:
    """The fields, with `normalize` as an absolute path, and with it and `fill_nan` on float fields alone."""
    if all(field.normalize is None and field.fill_nan is None for field in fields.values()):
        return fields

    def is_float(name: str) -> bool:
        return np.dtype(fields[name].dtype or dtype_of(name)).kind == "f"

    floats, fields = list(filter(is_float, fields)), dict(fields)
    for key in ("normalize", "fill_nan"):
        for name, field in fields.items():
            if getattr(field, key) is None or getattr(field, key) is False:
                continue
            keys = ("fields", name, key) if key in policy.own("fields", name) else (key,)
            if field.normalize is True:
                raise policy.error(keys, "normalize takes the path of a file that padcli stats wrote, or false.")
            if name not in floats and (keys != (key,) or not floats):
                raise policy.error(keys, f"{key} needs floats, and field '{name}' has none. Give it dtype: float32.")
            if name not in floats and key == "normalize" and name in entries_in(path := policy.path(key)):
                raise policy.error(
                    keys,
                    f"{shown(path)} has statistics for field '{name}', which holds no floats here. Give it dtype: "
                    "float32 to normalise it, or normalize: false to leave it as it is.",
                )
            if name not in floats or (key == "fill_nan" and field.ignore == "nan" and keys == (key,)):
                fields[name] = replace(field, **{key: None})
            elif key == "normalize":
                fields[name] = replace(field, normalize=policy.path(*keys))
            elif field.ignore == "nan":
                raise policy.error(
                    keys, f"in field '{name}' NaN marks no target, so fill_nan would make some. Keep one."
                )
    return fields


def _batch(policy: Policy, settings: Settings) -> Batch:
    """The batch settings, with the order and the axis to sort on filled in."""
    batch, axes = settings.batch, settings.axes
    if batch.last == "drop" and batch.max_elements and any(axis.length == "batch" for axis in axes.values()):
        message = "with max_elements and length: batch, no batch is short or has filler. Leave last out."
        raise policy.error(("batch", "last"), message)
    if batch.last == "drop" and not batch.batched:
        raise policy.error(("batch", "last"), "last: drop needs batch.size or batch.max_elements.")
    if batch.order is None and settings.packed:
        batch = replace(batch, order="shuffle")
    if batch.order not in ("ascending", "descending"):
        if batch.by:
            raise policy.error(("batch", "by"), "by needs order: ascending or descending.")
        return batch
    if any(axis.pack == "concat" for axis in axes.values()):
        raise policy.error(("batch", "order"), "pack: concat makes rows of one length. Use order: source or shuffle.")
    if batch.by:
        check_axis_name(policy, ("batch", "by"), batch.by, list(axes))
        return batch
    bucketed = [name for name, axis in axes.items() if axis.buckets]
    choices = bucketed or [name for name, axis in axes.items() if axis.leader is None]
    if len(choices) != 1:
        way = f"batch.by, one of: {', '.join(choices)}" if choices else "a ragged field"
        raise policy.error(("batch", "order"), f"order: {batch.order} needs {way}.")
    return replace(batch, by=choices[0])
