"""Settings that apply only beside others, as `overlap` does beside `split`.

A default at the top passes over the axes and fields where it cannot apply, and is an error if it applies nowhere. A
setting of one axis or field is an error if it cannot apply there.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from padcli.policy.settings import CUTS, FOLLOWER_KEYS, VARYING, WINDOW_CUTS, Axis, Field
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of

Member = TypeVar("Member", Axis, Field)
_NOUNS = {"axes": "axis", "fields": "field"}


class _Need(NamedTuple):
    """What a setting needs of its axis or field."""

    is_met: Callable[[Any], bool]
    wording: str


_RAGGED = _Need(lambda field: bool(field.ragged), "a ragged dimension: name one in dims")
_NOTHING = _Need(lambda member: True, _RAGGED.wording)  # which only fails if there is no axis at all
_IGNORE = _Need(lambda field: field.has_targets, "ignore, the value that marks a label as no target")
_LIMIT = _Need(
    lambda axis: axis.limited, "a limit: set length to a number or a percentile, set max_length, or list buckets"
)
_CUT = _Need(
    lambda axis: axis.limited and axis.truncate in WINDOW_CUTS,
    "a limit, and truncate: keep_start, keep_end, keep_center or random",
)
_SPLIT = _Need(lambda axis: axis.truncate == "split", "truncate: split")
_LEADER = _Need(lambda axis: axis.leader is not None, "follows: AXIS")


def with_axis_needs_met(policy: Policy, axes: Mapping[str, Axis]) -> dict[str, Axis]:
    """The axes without the defaults that cannot apply to them."""
    splitting = [name for name, axis in axes.items() if axis.truncate == "split" and axis.limited]
    needs = {
        "truncate": _LIMIT,
        "overlap": _Need(
            lambda axis: axis.truncate == "split" or axis.pack == "concat", "truncate: split or pack: concat"
        ),
        "partial": _Need(
            lambda axis: (axis.truncate == "split" and axis.limited) or axis.leader in splitting, _SPLIT.wording
        ),
        "descending": _Need(lambda axis: bool(axis.sort_by), "sort_by: FIELD"),
        **dict.fromkeys(("pad_before", "pad_after"), _SPLIT),
        **dict.fromkeys(("protect_start", "protect_end"), _CUT),
        **dict.fromkeys(("times", "plus", "offset"), _LEADER),
    }
    return _with_needs_met(policy, "axes", Axis, dict(axes), needs)


def with_field_needs_met(policy: Policy, fields: Mapping[str, Field], packed: bool) -> dict[str, Field]:
    """The fields without the defaults that cannot apply to them."""
    needs = {
        "positions": _Need(lambda field: len(field.ragged) == 1, "a field with exactly one ragged dimension"),
        "if_no_target": _IGNORE,
        "where": _Need(lambda field: field.has_targets or not field.where, _IGNORE.wording),
        **dict.fromkeys(("mask", "pad_mode", "optional", "skip_start", "skip_end"), _RAGGED),
        **dict.fromkeys(("boundary_value", "segments"), _Need(lambda field: packed, "pack: true")),
    }
    return _with_needs_met(policy, "fields", Field, dict(fields), needs)


def _with_needs_met(
    policy: Policy, group: str, section: type[Member], members: dict[str, Member], needs: Mapping[str, _Need]
) -> dict[str, Member]:
    """`group` is the policy's key for these members: axes or fields."""
    defaults = policy.defaults(section)
    for key, setting in keys_of(section).items():
        need = needs.get(key, _NOTHING)
        takers = [name for name, member in members.items() if _takes(member, key)]
        applies_somewhere = any(map(need.is_met, members.values()))
        if key in defaults:
            _refuse_overridden_flag(policy, group, key, takers)
            is_harmless = defaults[key] == setting.default or (key == "sort_by" and defaults[key] is False)
            if not applies_somewhere and not is_harmless:
                raise policy.error((key,), f"{key} needs {need.wording}.")
        for name in takers:
            member = members[name]
            if getattr(member, setting.name) == setting.default or need.is_met(member):
                continue
            if key == "truncate" and applies_somewhere and _keeps_idle_cut(policy, name):
                continue
            if (group, name, key) in policy.values:
                raise policy.error((group, name, key), f"{key} on {_NOUNS[group]} '{name}' needs {need.wording}.")
            members[name] = replace(member, **{setting.name: setting.default})
    return members


def _takes(member: Axis | Field, key: str) -> bool:
    """Whether this is one of its settings. A follower leaves most to its leader."""
    return key in FOLLOWER_KEYS or not isinstance(member, Axis) or member.leader is None


def _refuse_overridden_flag(policy: Policy, group: str, key: str, takers: list[str]) -> None:
    """Raise if a flag gives a default that no axis or field is left to take."""
    is_flag = policy.origins.get((key,), "").startswith("--")
    if is_flag and takers and all((group, name, key) in policy.values for name in takers):
        way = f"--set {group}.{takers[0]}.{key}=..."
        raise policy.error((key,), f"the policy sets {key} on every {_NOUNS[group]}, so this has no effect. Use {way}")


def _keeps_idle_cut(policy: Policy, name: str) -> bool:
    """Whether an axis with no limit keeps its cutting rule, and so has that rule's sidecars.

    It does if the rule is the default. A resolved policy states the rule on every axis and gives each a limit, but for
    those with `length: batch` or `length: bucket`, which therefore keep it too.
    """
    axis = policy.axis(name)
    return axis.truncate in CUTS and ("truncate" not in policy.own("axes", name) or axis.length in VARYING)
