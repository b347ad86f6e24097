"""From the fields' shapes to one length for each sequence on each axis."""

from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints
from padcli.base.words import counted
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.policy.settings import Settings

_IF_ALIGNED = "Only if they start together and differ just at their ends"


class AxisLengths(NamedTuple):
    """Each sequence's length on an axis."""

    shortest: Ints  # among the fields on the axis
    longest: Ints  # with all that `tolerance` and `shorten` cut off
    field: str  # the first of them

    def take(self, which: Array) -> "AxisLengths":
        return AxisLengths(self.shortest[which], self.longest[which], self.field)


def fixed_sizes(data: ShapeTable, settings: Settings, name: str) -> dict[int, int]:
    """The size of each fixed dimension. A sequence that is empty on a ragged one has no say."""
    shapes, field = data.shapes[name], settings.fields[name]
    ragged, ndim = field.ragged, shapes.shape[1]
    if len(field.dims or ()) > ndim:
        raise PolicyError(
            f"Field '{name}' has dims [{', '.join(field.dims or ())}], but its sequences have only "
            f"{counted(ndim, 'dimension')}. dims describes one sequence; [] is a label."
        )
    fixed = [dim for dim in range(ndim) if dim not in ragged]
    if not fixed:
        return {}
    has_say = np.ones(len(shapes), bool)
    for dim in ragged:
        has_say &= shapes[:, dim] > 0
    has_say[data.missing] = False
    if not has_say.any():
        return {dim: int(shapes[:, dim].max(initial=0)) for dim in fixed}

    def described(number: int) -> str:
        return f"{data.name(number, name)} is {tuple(shapes[number].tolist())}"

    first = int(has_say.argmax())
    for dim in fixed:
        if (differs := has_say & (shapes[:, dim] != shapes[first, dim])).any():
            raise DataError(
                f"In field '{name}', dimension {dim} should be fixed, but {described(first)} and "
                f"{described(int(differs.argmax()))}. Name that dimension in dims to pad it too, or mend the data."
            )
    return {dim: int(shapes[first, dim]) for dim in fixed}


def axis_lengths(data: ShapeTable, settings: Settings, axis: str) -> AxisLengths:
    """Each sequence's length on an axis, whose fields must agree with one another and with its leader."""
    uses = [(name, data.shapes[name][:, dim]) for name, dim in settings.uses[axis]]
    shortest = longest = np.ascontiguousarray(uses[0][1])
    for _, lengths in uses[1:]:
        shortest, longest = np.minimum(shortest, lengths), np.maximum(longest, lengths)
    own = AxisLengths(shortest, longest, uses[0][0])
    if len(uses) > 1:
        _refuse_disagreement(data, axis, settings.axes[axis].tolerance, uses, own)
    for name in [name for name, _ in uses if name in data.before_shorten]:
        own = own._replace(longest=np.maximum(own.longest, data.before_shorten[name][:, 0]))
    leader = settings.axes[axis].leader
    return own if leader is None else _fitted_to_leader(data, settings, axis, own, axis_lengths(data, settings, leader))


def _refuse_disagreement(
    data: ShapeTable, axis: str, tolerance: int, uses: list[tuple[str, Ints]], own: AxisLengths
) -> None:
    """`uses` has the name and the lengths of each field on the axis."""
    gaps = own.longest - own.shortest
    gaps[data.missing] = 0
    if not (apart := gaps > tolerance).any():
        return
    number = int(apart.argmax())
    ordered = sorted(uses, key=lambda use: int(use[1][number]))
    facts = [f"'{name}' has {lengths[number]:,} in {data.name(number, name)}" for name, lengths in ordered]
    way = "Give the fields different axes in dims; where one runs with the other, its axis takes follows"
    if any(name in data.before_shorten for name, _ in uses):
        way = "shorten cuts only the items that it lists, so make these fields of the same items, with fill or where"
    elif len(dict(uses)) == len(uses) and not np.ptp(np.delete(ordered[-1][1] - ordered[0][1], data.missing)):
        extra = counted(int(gaps[number]), "more element")
        way += f". If '{ordered[-1][0]}' has {extra} at its ends, such as a BOS, give it skip_start or skip_end"
    elif len(dict(uses)) == len(uses) and _suits_tolerance(ordered[-1][1] - ordered[0][1], own.longest, data):
        way += f". {_IF_ALIGNED}, tolerance: {gaps.max()} cuts each to the shortest"
    raise DataError(
        f"The fields on axis '{axis}' differ in length in {apart.sum():,} of {data.sequences:,} sequences: "
        f"{facts[0]}, but {facts[-1]}. {way}."
    )


def _fitted_to_leader(
    data: ShapeTable, settings: Settings, name: str, own: AxisLengths, leader: AxisLengths
) -> AxisLengths:
    """A follower's lengths, cut to what its leader's allow."""
    axis = settings.axes[name]
    if axis.times * int(leader.shortest.max(initial=0)) >= 2**62:
        raise PolicyError(f"On axis '{name}', times: {axis.times} is far more than any sequence has. Lower it.")
    expected = axis.times * leader.shortest + axis.plus
    gaps = np.maximum(own.longest - expected, expected - own.shortest)
    gaps[data.missing] = 0
    if (apart := gaps > axis.tolerance).any():
        number = int(apart.argmax())
        actual = own.longest[number] if own.longest[number] > expected[number] else own.shortest[number]
        way = "Check times and plus, or leave follows out if they do not run together"
        if _suits_tolerance(own.longest - expected, own.longest, data):
            way += f". {_IF_ALIGNED}, tolerance: {gaps.max()} on '{name}' pads a shortfall and cuts an excess"
        raise DataError(
            f"Axis '{name}' does not fit its leader '{axis.leader}' in {apart.sum():,} of {data.sequences:,} "
            f"sequences: {data.name(number, own.field)} has {actual:,}, where {axis.times} × "
            f"{leader.shortest[number]:,} + {axis.plus} is {expected[number]:,}. {way}."
        )
    return own._replace(shortest=np.minimum(own.shortest, expected))


def _suits_tolerance(differences: Ints, lengths: Ints, data: ShapeTable) -> bool:
    """Whether `tolerance` is fit to mention. A constant difference, as of a BOS and an EOS, means a shift."""
    differences = np.delete(differences, data.missing)
    leaves_most = 3 * int(np.abs(differences).sum()) <= int(lengths.sum())
    return bool(np.ptp(differences)) and leaves_most
