"""A short route for `pad_sequences`, for one small batch in which nothing is cut. That is its commonest use.

The plan and the painters cost a tenth of a millisecond, which is ten times what copying such a batch does. This route
takes its settings, widths, pad values and places from the same functions as they do. It raises no error of its own:
it gives up on anything unusual, and the long route then pads that or says what is wrong.
"""

import struct
from collections.abc import Mapping
from operator import attrgetter, countOf
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, Shape, as_column
from padcli.plan.pieces import Pieces, Spans
from padcli.plan.placement import place_in_row
from padcli.plan.widths import WidthRule
from padcli.policy.settings import Axis, Field, Settings
from padcli.steps.survey import Survey

MOST_SEQUENCES = 2**11  # from which the long route's kernel is quicker than a slice for each
_AXIS_SETTINGS = ("length", "min_length", "max_length", "multiple_of", "pad_side", "truncate", "follows", "max_loss")
_FIELD_SETTINGS = ("pattern", "dims", "dtype", "pad_value", "mask", "positions", "ignore", "if_no_target", "where")
_SHAPE_OF = attrgetter("shape")
_INT64 = np.dtype(np.int64)
Arrays = dict[str, Array]
Kind = tuple[str, int]  # a dtype and a number of dimensions, or the name of one of Python's types


def in_plain_form(sequences: list[Any]) -> tuple[list[Any], Kind] | None:
    """The sequences as arrays of one kind, as lists that start with an integer, or as numbers of one type."""
    first = sequences[0]
    if len(sequences) > MOST_SEQUENCES or countOf(map(type, sequences), type(first)) != len(sequences):
        return None
    if type(first) is list:
        return (sequences, ("list", 1)) if first and type(first[0]) is int else None
    if type(first) is int or type(first) is float:
        return sequences, (type(first).__name__, 0)
    if type(first) is not np.ndarray:
        if type(first).__name__ != "Tensor" or not hasattr(first, "numpy"):
            return None
        try:
            sequences = list(map(type(first).numpy, sequences))
        except (TypeError, RuntimeError):  # it needs a gradient, is on another device, or has a dtype that NumPy lacks
            return None
        first = sequences[0]
    dtype, ndim = first.dtype, first.ndim
    for one in sequences:
        if one.dtype != dtype or one.ndim != ndim:
            return None
    return sequences, (dtype.str, ndim)


class _Field(NamedTuple):
    name: str
    source: str  # the key of its sequences
    dtype: DType
    pad_value: Array | None  # None if all its bytes are 0
    dim: int  # its ragged dimension
    axis: str | None  # None for a label


class ShortRoute(NamedTuple):
    """How to pad any small batch of some kinds of sequence with some settings."""

    settings: Settings
    fields: list[_Field]
    widths: dict[str, WidthRule]

    @classmethod
    def of(cls, survey: Survey) -> "ShortRoute | None":
        """The route for batches like the one that was surveyed. None if a setting asks for more than padding."""
        settings, fields = survey.settings, []
        if settings.batch.order not in (None, "source") or not all(map(_only_pads, settings.axes.values())):
            return None
        for name, field in settings.fields.items():
            dtype, pad_value, _ = survey.fields[name].pad_values
            is_stored_so = list(survey.table.columns[name].dtypes) in ([(dtype, True)], [(dtype, False)])
            if not is_stored_so or len(field.ragged) > 1 or field.where or not _has_only(field, _FIELD_SETTINGS):
                return None
            dim, axis = next(iter(field.ragged.items()), (0, None))
            fields.append(
                _Field(name, str(field.pattern), dtype, pad_value if any(pad_value.tobytes()) else None, dim, axis)
            )
        return cls(settings, fields, {name: WidthRule.of(settings, name) for name in settings.axes})

    def pad(self, sources: Mapping[str, list[Any]]) -> tuple[Arrays, Arrays, dict[str, list[int]]] | None:
        """The padded fields, their lengths and those on each axis, given sequences `in_plain_form`; or it gives up."""
        padded: Arrays = {}
        lengths_of: Arrays = {}
        lengths_on: dict[str, list[int]] = {}
        for field in self.fields:
            sequences = sources[field.source]
            if field.axis is None:
                rows = _stacked(sequences, field.dtype)
            else:
                lengths = [one.shape[field.dim] for one in sequences] if field.dim else list(map(len, sequences))
                width = self.widths[field.axis].for_longest(longest := max(lengths))
                if longest > width or lengths_on.setdefault(field.axis, lengths) != lengths:
                    return None
                rows = _padded(sequences, lengths, self._places(lengths, field.axis, width), width, field)
                lengths_of[field.name] = np.array(lengths, _INT64)
            if rows is None:
                return None
            padded[field.name] = rows
        return padded, lengths_of, lengths_on

    def _places(self, lengths: list[int], axis: str, width: int) -> list[int] | None:
        """Where each sequence starts in its row; None if all start at 0."""
        if self.settings.axes[axis].pad_side == "right":
            return None
        pieces = whole_pieces({axis: np.array(lengths)}, len(lengths))
        return list(as_column(place_in_row(pieces, self.settings.axes, axis, width), len(lengths)).tolist())


def whole_pieces(lengths: Mapping[str, Ints], count: int) -> Pieces:
    """The pieces of sequences that have a row each, and these lengths on each axis."""
    numbers = np.arange(count)
    return Pieces(numbers, {axis: Spans(own, None, own) for axis, own in lengths.items()}, numbers)


def _has_only(section: Axis | Field, names: tuple[str, ...]) -> bool:
    """Whether all its other settings have their defaults. A new setting thus takes the long route."""
    default = type(section)()
    return replace(section, **{name: getattr(default, name) for name in names}) == default


def _only_pads(axis: Axis) -> bool:
    """Whether an axis does nothing but pad the sequences that fit it."""
    has_own_width = axis.length == "longest" or isinstance(axis.length, int)
    return has_own_width and not axis.leader and not axis.cuts_at_random and _has_only(axis, _AXIS_SETTINGS)


def _stacked(sequences: list[Any], dtype: DType) -> Array | None:
    if type(sequences[0]) is list:  # NumPy would truncate a float among its integers
        return None
    try:
        return np.array(sequences, dtype)
    except (ValueError, OverflowError):
        return None


def _padded(
    sequences: list[Any], lengths: list[int], places: list[int] | None, width: int, field: _Field
) -> Array | None:
    first, dim = sequences[0], field.dim
    shape: Shape = (len(sequences), width)
    after: Shape = ()
    if type(first) is not list and first.ndim > 1:
        if len({own[:dim] + own[dim + 1 :] for own in map(_SHAPE_OF, sequences)}) > 1:
            return None
        after = first.shape[dim + 1 :]
        shape = (len(sequences), *first.shape[:dim], width, *after)
    rows = np.zeros(shape, field.dtype) if field.pad_value is None else np.full(shape, field.pad_value)
    if type(first) is list:
        return rows if _pack_into(rows, sequences, places or [0] * len(lengths)) else None
    if places or dim:
        for row, sequence, length, place in zip(rows, sequences, lengths, places or [0] * len(lengths)):
            row[(slice(None),) * dim + (slice(place, place + length),)] = sequence
        return rows
    end_to_end, start = rows.reshape(len(rows) * width, *after) if after else rows.ravel(), 0
    for sequence, length in zip(sequences, lengths):
        end_to_end[start : start + length] = sequence
        start += width
    return rows


def _pack_into(rows: Array, lists: list[list[int]], places: list[int]) -> bool:
    """Write lists of integers straight to their rows. Returns whether they all were such, and fit int64."""
    memory, step = rows.data, rows.strides[0]
    try:
        for number, (integers, place) in enumerate(zip(lists, places)):
            struct.pack_into(f"{len(integers)}q", memory, number * step + place * _INT64.itemsize, *integers)
    except struct.error:
        return False
    return True
