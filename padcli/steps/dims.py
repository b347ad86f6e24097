"""Work out the dims that a policy leaves out, from the shapes."""

from collections.abc import Collection, Container, Mapping

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_128_intdigest

from padcli.base.arrays import Array, Ints
from padcli.columns.shapes import ShapeTable
from padcli.errors import PolicyError
from padcli.policy.render import as_document, as_yaml
from padcli.policy.settings import FIXED, Axis, Field, Location, Settings
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of
from padcli.steps.skip import shapes_after_skips

Dimension = tuple[str, int]  # a field, and one of its dimensions


def with_dims(
    fields: Mapping[str, Field], data: ShapeTable, divided: Collection[str], policy: Policy
) -> dict[str, Field]:
    """The fields, each with its dims. `divided` names those that their layout makes ragged on dimension 0."""
    unsettled = [name for name, field in fields.items() if field.dims is None]
    if not unsettled:
        return dict(fields)
    shapes = data.shapes
    if len(data.missing):
        shapes = {name: np.delete(table, data.missing, axis=0) for name, table in shapes.items()}
    ragged: list[Dimension] = []
    for name in unsettled:
        ragged += [
            (name, dim) for dim in ([0, 1] if name in data.inner else _ragged_dims(shapes[name], name in divided))
        ]
    is_lone_vector = len(fields) == 1 and shapes[unsettled[0]].shape[1] == 1 and not fields[unsettled[0]].channels
    if is_lone_vector and not ragged:
        ragged = [(unsettled[0], 0)]

    stated = {(name, dim): axis for name, field in fields.items() for dim, axis in field.ragged.items()}
    shapes = {name: _after_skips(name, field, shapes[name], [*stated, *ragged]) for name, field in fields.items()}
    axis_of = _named_axes(_same_lengths(stated, ragged, shapes, data.inner, policy), stated)
    settled = dict(fields)
    for name in unsettled:
        settled[name] = replace(fields[name], dims=_dims_of(name, axis_of))

    axes = set(axis_of.values())
    all_stated = bool(axes) and axes == set(stated.values())
    if all_stated or not _is_ambiguous(policy, axes):
        return settled
    for name in unsettled:
        if not axes and shapes[name].shape[1]:  # the example needs an axis
            settled[name] = replace(settled[name], dims=("time",))
    varying = {axis for (name, dim), axis in axis_of.items() if np.ptp(shapes[name][:, dim])}
    for name in unsettled:
        if varying and varying.isdisjoint(settled[name].ragged.values()):  # such as a vector of classes
            settled[name] = replace(settled[name], dims=())
    raise _ask(settled, len(axes))


def _after_skips(name: str, field: Field, shapes: Ints, ragged: list[Dimension]) -> Ints:
    """A field's shapes as they will be. The dimensions on its first axis are those as long as its first ragged one."""
    if not field.skips or not (dims := [dim for owner, dim in ragged if owner == name and dim < shapes.shape[1]]):
        return shapes
    return shapes_after_skips(shapes, field, [dim for dim in dims if (shapes[:, dim] == shapes[:, dims[0]]).all()])


def _same_lengths(
    stated: Mapping[Dimension, str],
    ragged: list[Dimension],
    shapes: Mapping[str, Ints],
    uneven: Container[str],
    policy: Policy,
) -> list[list[Dimension]]:
    """Groups of dimensions that share an axis. A `ragged` one joins the first whose lengths it has, or starts one."""
    by_axis: dict[str, list[Dimension]] = {}
    for dimension, axis in stated.items():
        by_axis.setdefault(axis, []).append(dimension)
    groups = list(by_axis.values())
    tolerances = [policy.axis(axis).tolerance for axis in by_axis]
    default = policy.axis("time").tolerance
    is_exact = not default and not any(tolerances)

    def key(name: str, dim: int) -> tuple[bool, int]:
        """Equal for dimensions that may share an axis. An axis of inner lists has no others."""
        return name in uneven and dim == 1, xxh3_128_intdigest(shapes[name][:, dim].tobytes()) if is_exact else 0

    candidates: dict[object, list[tuple[list[Dimension], int]]] = {}
    for group, tolerance in zip(groups, tolerances):
        candidates.setdefault(key(*group[0]), []).append((group, tolerance))
    for name, dim in ragged:
        for group, tolerance in (alike := candidates.setdefault(key(name, dim), [])):
            other, other_dim = group[0]
            if is_exact or np.abs(shapes[name][:, dim] - shapes[other][:, other_dim]).max(initial=0) <= tolerance:
                group.append((name, dim))
                break
        else:
            groups.append([(name, dim)])
            alike.append((groups[-1], default))
    return groups


def _named_axes(groups: list[list[Dimension]], stated: Mapping[Dimension, str]) -> dict[Dimension, str]:
    """The axis of each dimension: the one that is stated for its group, or else a new one."""
    axis_of = dict(stated)
    for group in groups:
        axis = stated.get(group[0]) or _fresh_name(group[0], len(groups), axis_of.values())
        axis_of |= dict.fromkeys(group, axis)
    return axis_of


def _dims_of(field: str, axis_of: Mapping[Dimension, str]) -> tuple[str, ...]:
    """A field's dims, up to its last ragged one."""
    axes = {dim: axis for (name, dim), axis in axis_of.items() if name == field}
    return tuple(axes.get(dim, FIXED) for dim in range(max(axes, default=-1) + 1))


def _is_ambiguous(policy: Policy, axes: set[str]) -> bool:
    """Whether the top level sets a limit or a cut, and nothing shows which of these inferred axes it is for."""
    defaults, named = Axis(**policy.defaults(Axis)), axes.intersection(policy.names["axes"])
    leaders = [name for name in axes if policy.own("axes", name).get("follows") in (None, False)]
    if len(leaders) == 1:
        return False
    if defaults.length != "longest" or defaults.max_length:
        return not axes or named != axes
    return defaults.truncate != "error" and not named


def _ragged_dims(shapes: Ints, divided: bool) -> list[int]:
    """The dimensions that vary in size. A shape of zeros stands for an empty list, which tells only that one does."""
    if shapes.shape[1] == 1 and divided:
        return [0]
    has_shape = shapes.any(axis=1)
    known = shapes if has_shape.all() else shapes[has_shape]
    varies: Array = (known != known[:1]).any(axis=0)
    only_empties_differ = 0 < len(known) < len(shapes) and not varies.any()
    if divided or only_empties_differ:
        varies[:1] = True
    return [int(dim) for dim in varies.nonzero()[0]]


def _fresh_name(first: Dimension, axes: int, taken: Collection[str]) -> str:
    """A name for the axis of this dimension, which is one of so many `axes`."""
    field, dim = first
    if axes == 1:
        name = "time"
    elif field.isdigit():
        name = f"axis_{field}"
    else:
        name = field
    while name in taken:
        name = f"{name}_{dim}"
    return name


def _ask(fields: Mapping[str, Field], axes: int) -> PolicyError:
    """The error that asks for dims, with these fields' as its example."""
    stated = as_document(Settings(fields=dict(fields)))["fields"]
    kept = [*keys_of(Location), "concatenate", "channels", "placeholder", "where"]
    kept = [key for key in kept if key != "dtype" or any(field.channels for field in fields.values())]
    suggestion = {name: {key: field[key] for key in kept if key in field} for name, field in stated.items()}
    problem = f"{axes} axes vary in length" if axes else "no dimension varies in size"
    return PolicyError(
        f"length or truncate is set, but {problem}, so padcli cannot tell which is meant. State the dims, and "
        f"put settings for one axis under axes.NAME. For example:\n{as_yaml({'fields': suggestion})}"
    )
