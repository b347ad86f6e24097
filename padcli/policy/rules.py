"""Refuse settings that cannot go together."""

import re
from typing import NoReturn

from padcli.errors import nearest
from padcli.policy.names import INDICES, RENAME_POINTER
from padcli.policy.render import inline
from padcli.policy.settings import COMPRESSIONS, VARYING, SameAs, Settings
from padcli.policy.stated import Policy


def check_axis_name(policy: Policy, keys: tuple[str, ...], name: str, names: list[str]) -> None:
    """Raise unless the setting at `keys` names one of these axes."""
    if name not in names:
        hint = nearest(name, names) if names else "No field is ragged."
        raise policy.error(keys, f"no field has an axis '{name}'. {hint} A field's dims name its axes.")


def check_rules(policy: Policy, settings: Settings) -> None:
    """Raise an error for the first settings that contradict each other."""
    axes = [_AxisRules(policy, settings, name) for name in settings.axes]
    for rules in axes:  # the other rules follow these links
        rules.check_same_as()
    for rules in axes:
        rules.check_leader()
    for rules in axes:
        rules.check_length()
        rules.check_stated_widths()
        rules.check_split()
        rules.check_overhang()
        rules.check_pointers()
        rules.check_pack()
    _check_items(policy, settings)
    _check_skips(policy, settings)
    _check_shorten(policy, settings)
    output = settings.output
    if output.codec not in COMPRESSIONS[output.format]:
        formats = " or ".join(name for name, codecs in COMPRESSIONS.items() if output.codec in codecs)
        raise policy.error(("output", "compression"), f"compression: {output.codec} needs format: {formats}.")


def _check_items(policy: Policy, settings: Settings) -> None:
    for name, field in settings.fields.items():
        if field.where is True or any(item.where is True for item in field.items):
            raise policy.error(("fields", name, "where"), "where takes the pattern of a mask, a list of them or false.")
        if any(item.where for item in field.items) and not field.has_targets:
            raise policy.error(("fields", name, "concatenate"), f"where on an item of '{name}' needs ignore.")
        if field.concatenate and field.where and settings.governing(str(field.first_axis)).sort_by:
            message = (
                f"sort_by moves the items of '{name}', but not a mask over them all. Give each item its own where."
            )
            raise policy.error(("fields", name, "where"), message)
    if (stated := policy.own().get("where")) and not any(field.where == stated for field in settings.fields.values()):
        raise policy.error(("where",), "where needs a field with ignore, the value that marks a label as no target.")


def _check_skips(policy: Policy, settings: Settings) -> None:
    for name, field in settings.fields.items():
        if not any(one.skips for one in (field, *field.items)) or (axis := field.first_axis) is None:
            continue
        keys = ("fields", name, "skip_start" if field.skip_start else "skip_end")
        is_linked = settings.axes[axis].leader or any(other.leader == axis for other in settings.axes.values())
        if is_linked or settings.axes[axis].tolerance:
            problem = f"a skip would shift '{name}' on axis '{axis}', which is tied by follows or tolerance"
            raise policy.error(keys, f"{problem}. Keep one of them; a follower shifts by offset.")
        if pointers := settings.pointing_into(axis) + [name] * (name in settings.pointers):
            problem = f"after a skip in '{name}', '{pointers[0]}' would point at other elements"
            raise policy.error(keys, f"{problem}. Leave the skip out. {RENAME_POINTER}")


def _check_shorten(policy: Policy, settings: Settings) -> None:
    items = {name: [str(item.pattern) for item in field.items] for name, field in settings.fields.items()}
    patterns = list(dict.fromkeys(pattern for own in items.values() for pattern in own))
    for pattern in settings.shorten:
        if pattern not in patterns:
            hint = nearest(pattern, patterns) if patterns else "Leave it out: truncate cuts other fields."
            raise policy.error(("shorten",), f"shorten names '{pattern}', which is no item of concatenate. {hint}")
        axes = [axis for name in items if pattern in items[name] for axis in settings.fields[name].ragged.values()]
        for axis in axes:
            if settings.in_windows(axis):
                message = "shorten cannot go with truncate: split or pack: concat, which lose nothing. Keep one."
                raise policy.error(("shorten",), message)
            is_linked = settings.axes[axis].leader or any(other.leader == axis for other in settings.axes.values())
            if is_linked or settings.axes[axis].tolerance:
                problem = f"shorten would misalign axis '{axis}', which is tied by follows or tolerance"
                raise policy.error(("shorten",), f"{problem}. Leave shorten out, and raise length or use truncate.")
        if axes and not any(map(settings.stated_limit, axes)):
            raise policy.error(("shorten",), "shorten needs a limit: set length to a number, or set max_length.")


class _AxisRules:
    """The checks on one axis. Each raises an error that points to the setting's line."""

    def __init__(self, policy: Policy, settings: Settings, name: str) -> None:
        self.policy, self.settings, self.name = policy, settings, name
        self.axis = settings.axes[name]

    def refuse(self, key: str, message: str) -> NoReturn:
        raise self.policy.error(("axes", self.name, key), f"on axis '{self.name}', {message}")

    def check_leader(self) -> None:
        if (name := self.axis.leader) is None:
            return
        leader = self.settings.axes[name]
        if leader.leader is not None:
            self.refuse("follows", f"the leader '{name}' itself follows '{leader.leader}'. Follow one that does not.")
        if leader.packed or leader.protect_start or leader.protect_end:
            self.refuse("follows", f"the leader '{name}' cannot have pack, protect_start or protect_end. Remove that.")
        axis = self.axis
        if leader.thins and (axis.times > 1 or axis.plus or axis.tolerance or axis.has_own_window):
            problem = f"the leader '{name}' has truncate: {leader.truncate}, which keeps single elements"
            self.refuse("follows", f"{problem}, so this needs one for each of its. Cut '{name}' by another rule.")
        if not self.axis.has_own_window:
            return
        key = "offset" if self.axis.offset else "length"
        if leader.pad_side != "right":
            self.refuse(key, f"a follower's own {key} needs pad_side: right on its leader '{name}'.")
        if not self.axis.stated_widths and self.settings.axes[self.settings.width_source(name)].width_varies:
            self.refuse(key, f"offset needs a length beside it, as the width of the leader '{name}' varies.")

    def check_same_as(self) -> None:
        seen, length = {self.name}, self.axis.length
        while isinstance(length, SameAs):
            if length.same_as in seen:
                self.refuse("length", "same_as goes round in a circle. Give one of the axes a length of its own.")
            other = self.settings.axes[length.same_as]
            if other.leader is not None:
                self.refuse("length", f"same_as cannot name '{length.same_as}', which follows. State the length.")
            seen.add(length.same_as)
            length = other.length

    def check_length(self) -> None:
        axis = self.axis
        if str(axis.length).startswith("p") and axis.truncate == "error":
            self.refuse("length", f"length: {axis.length} needs truncate, to say what happens to longer sequences.")
        if axis.length == "batch" and not self.settings.batch.batched:
            self.refuse("length", "length: batch needs batch.size or batch.max_elements.")
        if axis.length == "bucket" and not any(other.buckets for other in self.settings.axes.values()):
            self.refuse("length", "length: bucket needs another axis that has buckets.")
        if axis.buckets:
            if axis.length in VARYING or isinstance(axis.length, SameAs):
                self.refuse("buckets", "buckets cannot go with length: batch, bucket or same_as. Keep one of them.")
            if sum(bool(other.buckets) for other in self.settings.axes.values()) > 1:
                way = "Set them under one axes.NAME alone, and give the other axes length: bucket."
                self.refuse("buckets", f"buckets are for one axis at most. {way}")
        if isinstance(axis.buckets, tuple):
            if list(axis.buckets) != (ascending := sorted(set(axis.buckets))):
                self.refuse("buckets", f"bucket widths must ascend. Use {ascending}.")
            if axis.length not in ("longest", last := axis.buckets[-1]):
                self.refuse("buckets", f"the last bucket is {last} but length is {axis.length}. Leave length out.")

    def check_stated_widths(self) -> None:
        axis = self.axis
        widths = [("the width", width) for width in axis.stated_widths]
        if axis.max_length:
            widths.append(("max_length", axis.max_length))
        for what, width in widths:
            if width < axis.min_length:
                self.refuse("min_length", f"{what} {width} is below min_length: {axis.min_length}. Change one.")
            if width % axis.multiple_of:
                rounded = width + -width % axis.multiple_of
                self.refuse("multiple_of", f"{what} {width} is not a multiple of {axis.multiple_of}. Use {rounded}.")
            if axis.max_length and width > axis.max_length:
                self.refuse("max_length", f"{what} {width} is above max_length: {axis.max_length}. Change one.")

    def check_split(self) -> None:
        if self.axis.truncate != "split":
            return
        if sum(axis.truncate == "split" for axis in self.settings.axes.values()) > 1:
            way = "Set it under axes.NAME; an axis that runs with that one takes follows."
            self.refuse("truncate", f"truncate: split is for one axis at most. {way}")
        for name, field in self.settings.fields.items():
            if sum(map(self.settings.in_windows, field.ragged.values())) > 1:
                problem = f"field '{name}' uses axis '{self.name}' twice, or beside one that follows it"
                self.refuse(
                    "truncate", f"{problem}, so split would lose the cells between windows. Choose another rule."
                )

    def check_overhang(self) -> None:
        axis = self.axis
        if not axis.overhangs:
            return
        key = "pad_before" if axis.pad_before else "pad_after"
        source = self.settings.axes[self.settings.width_source(self.name)]
        if axis.pad_side != "right" or axis.packed or source.width_varies:
            self.refuse(key, f"{key} needs pad_side: right, and no pack, buckets or length: batch.")

    def check_pointers(self) -> None:
        """Refuse to move the elements that another field points at. Whether a cut does so depends on the data."""
        axis = self.axis
        for name in self.settings.pointing_into(self.name):
            moves = {"pack": axis.packed, "sort_by": bool(axis.sort_by)}
            if name in INDICES:
                moves |= {"pad_side": axis.pad_side != "right", "pad_before": bool(axis.pad_before)}
            for key in [key for key in moves if moves[key]]:
                problem = f"{key} would move the elements that '{name}' points at"
                self.refuse(key, f"{problem}. Leave {key} out. {RENAME_POINTER}")

    def check_pack(self) -> None:
        axis, fields = self.axis, self.settings.fields
        if not axis.packed:
            return
        if not isinstance(axis.length, int) or axis.buckets:
            self.refuse("pack", "pack needs length to be a whole number, and no buckets.")
        if axis.pack == "concat" and axis.truncate != "error":
            self.refuse("truncate", "pack: concat cuts wherever a row ends, and loses nothing. Leave truncate out.")
        if axis.overlap >= axis.length:
            self.refuse("overlap", f"overlap must be less than the width, {axis.length}. Lower it.")
        if axis.pad_side != "right" or any(field.pad_mode != "constant" for field in fields.values()):
            self.refuse("pack", "pack needs pad_side: right and pad_mode: constant.")
        misfits = {name: field for name, field in fields.items() if list(field.ragged.values()) != [self.name]}
        if not misfits:
            return
        listed = ", ".join(f"'{name}' has dims [{', '.join(field.dims or ())}]" for name, field in misfits.items())
        way = "list only the other fields under fields"
        if not any(field.key for field in misfits.values()):  # exclude cannot reach into a dict
            patterns = [re.sub(r"\{\w*\}", "*", field.pattern or name) for name, field in misfits.items()]
            way += f", or, where padcli finds the fields itself, use exclude: {inline(patterns)}"
        self.refuse(
            "pack",
            f"pack needs this to be the one ragged axis of every field, and {listed}. Use buckets in place of pack, "
            f"or leave that out: {way}. Column 3 of _segments, counted from 0, has the number of each piece's "
            "sequence, to look its value up by.",
        )
