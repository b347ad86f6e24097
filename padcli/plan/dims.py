"""Work out the dims that a policy leaves out, from the shapes."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from padcli.arrays import Array, Ints
from padcli.errors import PolicyError
from padcli.plan.lengths import ShapeTable
from padcli.policy.render import as_document, as_yaml
from padcli.policy.settings import DIVIDERS, FIXED, Axis, Field, Settings
from padcli.policy.stated import Policy

Dimension = tuple[str, int]


def with_dims(
    fields: Mapping[str, Field], data: ShapeTable, divided: Collection[str], policy: Policy
) -> dict[str, Field]:
    """The fields, each with its dims. `divided` names those that their layout makes ragged on dimension 0."""
    open_fields = [name for name, field in fields.items() if field.dims is None]
    if not open_fields:
        return dict(fields)
    whole = np.ones(data.sequences, bool)
    whole[data.missing] = False
    shapes = {name: shape[whole] if len(data.missing) else shape for name, shape in data.shapes.items()}
    stated = {(name, dim): axis for name, field in fields.items() for dim, axis in field.ragged.items()}
    ragged = [(name, dim) for name in open_fields for dim in _ragged_dims(shapes[name], name in divided)]
    if not ragged and len(fields) == 1 and shapes[open_fields[0]].shape[1] == 1:
        ragged = [(open_fields[0], 0)]

    axes: list[list[Dimension]] = [[d for d in stated if stated[d] == axis] for axis in dict.fromkeys(stated.values())]
    known = len(axes)
    for name, dim in ragged:
        for members in axes:
            other, other_dim = members[0]
            tolerance = policy.axis(stated.get(members[0], "time")).tolerance
            if np.abs(shapes[name][:, dim] - shapes[other][:, other_dim]).max(initial=0) <= tolerance:
                members.append((name, dim))
                break
        else:
            axes.append([(name, dim)])
    axis_of = dict(stated)
    for number, members in enumerate(axes):
        axis = stated[members[0]] if number < known else _fresh_name(members[0], len(axes), axis_of.values())
        axis_of |= dict.fromkeys(members, axis)

    settled = dict(fields)
    for name in open_fields:
        ndim = max((dim + 1 for field, dim in axis_of if field == name), default=0)
        settled[name] = replace(fields[name], dims=tuple(axis_of.get((name, dim), FIXED) for dim in range(ndim)))
    if (len(axes) > known or not axes) and _is_ambiguous(policy, set(axis_of.values())):
        for name in open_fields:
            if not axes and shapes[name].shape[1]:
                settled[name] = replace(settled[name], dims=("time",))
        raise _ask(settled, len(axes))
    return settled


def _is_ambiguous(policy: Policy, axes: set[str]) -> bool:
    """Whether the top level sets a limit or a cut, and nothing shows which of these inferred axes it is for."""
    defaults, named = Axis(**policy.defaults(Axis)), axes.intersection(policy.names["axes"])
    if sum(policy.own("axes", name).get("follows") in (None, False) for name in axes) == 1:
        return False
    if defaults.length != "longest" or defaults.max_length:
        return not axes or named != axes
    return defaults.truncate != "error" and not named


def _ragged_dims(shapes: Ints, divided: bool) -> list[int]:
    """A shape of zeros stands for an empty list, which tells only that some dimension is ragged."""
    if shapes.shape[1] == 1 and divided:
        return [0]
    shaped = shapes.any(axis=1)
    told = shapes if shaped.all() else shapes[shaped]
    varies: Array = (told != told[:1]).any(axis=0)
    varies[:1] |= divided or (0 < len(told) < len(shapes) and not varies.any())
    return [int(dim) for dim in varies.nonzero()[0]]


def _fresh_name(first: Dimension, axes: int, taken: Collection[str]) -> str:
    field, dim = first
    name = "time" if axes == 1 else f"axis_{field}" if field.isdigit() else field
    while name in taken:
        name = f"{name}_{dim}"
    return name


def _ask(fields: Mapping[str, Field], axes: int) -> PolicyError:
    stated = as_document(Settings(fields=dict(fields)))["fields"]
    kept = ("from", "key", *DIVIDERS, "rows", "dims")
    suggestion = {name: {key: field[key] for key in kept if key in field} for name, field in stated.items()}
    problem = f"{axes} axes vary in length" if axes else "no dimension varies in size"
    return PolicyError(
        f"length or truncate is set, but {problem}, so padcli cannot tell which is meant. State the dims, and "
        f"put settings for one axis under axes.NAME. For example:\n{as_yaml({'fields': suggestion})}"
    )
