"""Give each axis and field its own settings, and refuse those that cannot go together."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from padcli.errors import nearest
from padcli.policy.settings import COMPRESSIONS, CUTS, Axis, Field, SameAs, Section, Settings
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of

S = TypeVar("S", bound=Section)
Needs = Mapping[str, tuple[Callable[[Any], bool], str]]

_NEEDS_A_CUT = (
    lambda axis: axis.limited and axis.truncate in CUTS,
    "a limit, and truncate: keep_start, keep_end, keep_center or random",
)
_AXIS_NEEDS: Needs = {
    "truncate": (lambda axis: axis.limited, "a limit: set length to a number or a percentile, or list buckets"),
    "overlap": (lambda axis: axis.truncate == "split", "truncate: split"),
    "protect_start": _NEEDS_A_CUT,
    "protect_end": _NEEDS_A_CUT,
}


def resolve(policy: Policy, fields: Mapping[str, Field]) -> Settings:
    """The settings for these fields, whose dims are known."""
    names = list(dict.fromkeys(axis for field in fields.values() for axis in field.ragged.values()))
    for name in policy.names["axes"]:
        _check_axis_name(policy, ("axes", name), name, names)
    axes = {name: _axis(policy, name, names) for name in names}
    axes = _with_needs_met(policy, "axes", Axis, axes, _AXIS_NEEDS)
    packed = any(axis.packed for axis in axes.values())
    ragged = "a ragged dimension: name one in dims"
    field_needs: Needs = {
        "mask": (lambda field: bool(field.ragged), ragged),
        "pad_mode": (lambda field: bool(field.ragged), ragged),
        "positions": (lambda field: len(field.ragged) == 1, "a field with exactly one ragged dimension"),
        "boundary_value": (lambda field: packed, "pack: true"),
    }
    fields = _with_needs_met(policy, "fields", Field, fields, field_needs)
    settings = replace(policy.general(), fields=fields, axes=axes)
    for name in names:
        _check_widths(policy, settings, name)
        _check_splitting(policy, settings, name)
        _check_packing(policy, settings, name)
    _check_output(policy, settings)
    return _with_batching(policy, settings)


def _check_axis_name(policy: Policy, keys: tuple[str, ...], name: str, names: list[str]) -> None:
    if name not in names:
        hint = nearest(name, names) if names else "No field is ragged."
        raise policy.error(keys, f"no field has an axis '{name}'. {hint} A field's dims name its axes.")


def _axis(policy: Policy, name: str, names: list[str]) -> Axis:
    axis, own = policy.axis(name), policy.own("axes", name)
    if axis.length == SameAs(name) and "length" not in own:
        axis = replace(axis, length="longest")
    if isinstance(axis.length, SameAs):
        _check_axis_name(policy, ("axes", name, "length"), axis.length.same_as, names)
        if "buckets" not in own:
            axis = replace(axis, buckets=None)
    return axis


def _with_needs_met(
    policy: Policy, group: str, section: type[S], members: Mapping[str, S], needs: Needs
) -> dict[str, S]:
    """A default is passed over where it cannot apply. One that applies nowhere is an error."""
    members = dict(members)
    noun = "axis" if group == "axes" else "field"
    defaults = policy.defaults(section)
    for key, info in keys_of(section).items():
        applies, needed = needs.get(key, (lambda _: True, ""))
        heirs = [name for name in members if (group, name, key) not in policy.values]
        if key in defaults and members and not heirs and policy.origins.get((key,), "").startswith("--"):
            way = f"--set {group}.{next(iter(members))}.{key}=..."
            raise policy.error((key,), f"the policy sets {key} on every {noun}, so this has no effect. Use {way}")
        unusable = not any(map(applies, members.values()))
        if defaults.get(key, info.default) != info.default and unusable:
            needed = needed or "a ragged dimension: name one in dims"
            raise policy.error((key,), f"{key} needs {needed}.")
        for name, member in members.items():
            if getattr(member, info.name) == info.default or applies(member):
                continue
            # A default cutting rule has its sidecars even where idle. A resolved policy states it on every axis,
            # and gives each a limit, but for length: batch.
            idle_cut = isinstance(member, Axis) and key == "truncate" and member.truncate in CUTS and not unusable
            if name not in heirs and not (idle_cut and policy.axis(name).length == "batch"):
                raise policy.error((group, name, key), f"{key} on {noun} '{name}' needs {needed}.")
            if not idle_cut:
                members[name] = replace(member, **{info.name: info.default})
    return members


def _check_widths(policy: Policy, settings: Settings, name: str) -> None:
    axis = settings.axes[name]

    def refuse(key: str, message: str) -> None:
        raise policy.error(("axes", name, key), f"on axis '{name}', {message}")

    followed, length = {name}, axis.length
    while isinstance(length, SameAs):
        if length.same_as in followed:
            refuse("length", "same_as goes round in a circle. Give one of the axes a length of its own.")
        followed.add(length.same_as)
        length = settings.axes[length.same_as].length
    if str(axis.length).startswith("p") and axis.truncate == "error":
        refuse("length", f"length: {axis.length} needs truncate, to say what happens to longer sequences.")
    if axis.length == "batch" and not settings.batch.size:
        refuse("length", "length: batch needs batch.size.")
    if axis.buckets:
        if axis.length == "batch" or isinstance(axis.length, SameAs):
            refuse("buckets", "buckets cannot go with length: batch or same_as. Keep one of them.")
        if sum(bool(other.buckets) for other in settings.axes.values()) > 1:
            refuse("buckets", "buckets are for one axis at most. Set them under axes.NAME.")
    stated = [axis.length] if isinstance(axis.length, int) else []
    if isinstance(axis.buckets, tuple):
        stated = list(axis.buckets)
        if stated != sorted(set(stated)):
            refuse("buckets", f"bucket widths must ascend. Use {sorted(set(stated))}.")
        if axis.length not in ("longest", stated[-1]):
            refuse("buckets", f"the last bucket is {stated[-1]} but length is {axis.length}. Leave length out.")
    for width in stated:
        if width < axis.min_length:
            refuse("min_length", f"the width {width} is below min_length: {axis.min_length}. Change one.")
        if width % axis.multiple_of:
            rounded = width + -width % axis.multiple_of
            refuse("multiple_of", f"the width {width} is not a multiple of {axis.multiple_of}. Use {rounded}.")


def _check_splitting(policy: Policy, settings: Settings, name: str) -> None:
    if settings.axes[name].truncate != "split":
        return
    keys = ("axes", name, "truncate")
    if sum(axis.truncate == "split" for axis in settings.axes.values()) > 1:
        raise policy.error(keys, "truncate: split is for one axis at most. Set it under axes.NAME.")
    for field_name, field in settings.fields.items():
        if list(field.ragged.values()).count(name) > 1:
            message = f"field '{field_name}' uses axis '{name}' twice, so split would lose the cells between "
            raise policy.error(keys, message + "windows. Choose another truncate.")
    if settings.batch.last == "drop":
        raise policy.error(keys, "truncate: split with last: drop would lose single windows. Use last: pad.")


def _check_packing(policy: Policy, settings: Settings, name: str) -> None:
    axis = settings.axes[name]
    if not axis.packed:
        return
    keys = ("axes", name, "pack")
    if not isinstance(axis.length, int) or axis.buckets:
        raise policy.error(keys, "pack needs length to be a whole number, and no buckets.")
    if axis.pad_side != "right" or any(field.pad_mode != "constant" for field in settings.fields.values()):
        raise policy.error(keys, "pack needs pad_side: right and pad_mode: constant.")
    for field_name, field in settings.fields.items():
        if list(field.ragged.values()) != [name]:
            message = f"pack needs '{name}' to be the one ragged axis of every field, and '{field_name}' has "
            raise policy.error(keys, message + f"dims [{', '.join(field.dims or ())}]. Leave that field out.")


def _check_output(policy: Policy, settings: Settings) -> None:
    output = settings.output
    if output.codec not in COMPRESSIONS[output.format]:
        others = " or ".join(name for name, codecs in COMPRESSIONS.items() if output.codec in codecs)
        raise policy.error(("output", "compression"), f"compression: {output.codec} needs format: {others}.")


def _with_batching(policy: Policy, settings: Settings) -> Settings:
    batch, axes = settings.batch, settings.axes
    if batch.size and batch.max_elements:
        raise policy.error(("batch", "size"), "batch has both size and max_elements. Keep one of them.")
    if batch.last == "drop" and not batch.batched:
        raise policy.error(("batch", "last"), "last: drop needs batch.size or batch.max_elements.")
    if batch.order is None and any(axis.packed for axis in axes.values()):
        batch = replace(batch, order="shuffle")
    if batch.order not in ("ascending", "descending"):
        if batch.by:
            raise policy.error(("batch", "by"), "by needs order: ascending or descending.")
    elif batch.by:
        _check_axis_name(policy, ("batch", "by"), batch.by, list(axes))
    else:
        choices = [name for name, axis in axes.items() if axis.buckets] or list(axes)
        if len(choices) != 1:
            way = f"batch.by, one of: {', '.join(choices)}" if choices else "a ragged field"
            raise policy.error(("batch", "order"), f"order: {batch.order} needs {way}.")
        batch = replace(batch, by=choices[0])
    return replace(settings, batch=batch)
