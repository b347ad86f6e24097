"""`pad_sequences` and `unpad_sequences`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import getitem
from typing import Any

import numpy as np
from msgspec.structs import replace

from padcli.base.arguments import as_integer
from padcli.base.arrays import Array, DType, InnerLists, Ints, as_column, histogram
from padcli.base.machine import default_workers
from padcli.base.tiling import Tiling
from padcli.columns.boxes import Boxes
from padcli.columns.copy import MisfitError, whole_sequences
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.kernel.boxes import Row, side_padding
from padcli.kernel.labels import TargetCounter, count_targets, for_counting
from padcli.kernel.moments import Scaling
from padcli.kernel.output_arrays import FieldRows, OutputArray, companion, index_array
from padcli.memory.arguments import as_array, as_fields, check_lengths, pad_values_for, settings_for, whole_lengths
from padcli.memory.field import MemoryField
from padcli.plan.lengths import fixed_sizes
from padcli.plan.pieces import Part
from padcli.plan.planner import make_plan
from padcli.plan.uneven import check_uneven
from padcli.policy.settings import LONE_FIELD, Settings
from padcli.steps.sorting import Sort, Unsorted, sorted_values

_NONE = np.zeros(0, np.int64)
_TILE_BYTES = 2**23  # large, so that threads seldom wait for one another
_UNJOINED_TILE_BYTES = 2**26  # sequences that are copied one by one gain nothing from the cache
_MOST_THREADS = 4


class Padded(tuple[Any, Any]):
    """`(padded, lengths)`. What the command line writes beside them is here too, made when first asked for.

    Where the sequences came as a dict of fields, each of these but `indices` is a dict of fields.
    """

    _part: Part
    _rows: dict[str, Row]
    _inner: Mapping[str, InnerLists]
    _lone: bool

    def _companion(self, kind: str) -> Any:
        arrays = {}
        for name, row in self._rows.items():
            applies = {
                "positions": len(row.ragged) == 1,
                "segments": len(row.ragged) == 1,
                "inner_lengths": list(row.ragged) == [0, 1],
            }
            if applies.get(kind, bool(row.ragged)):
                arrays[name] = painted(companion(name, kind, row, self._part, self._inner.get(name)))
        return arrays.get(LONE_FIELD) if self._lone else arrays

    @cached_property
    def mask(self) -> Any:
        """True on data, over the ragged dimensions."""
        return self._companion("mask")

    @cached_property
    def positions(self) -> Any:
        """0 at the first kept element of each sequence, and on padding."""
        return self._companion("positions")

    @cached_property
    def segments(self) -> Any:
        """1 for a row's first sequence, 2 for its second, and 0 on padding."""
        return self._companion("segments")

    @cached_property
    def inner_lengths(self) -> Any:
        """For lists of lists with two ragged dimensions, the elements kept of each inner list, and 0 on padding."""
        return self._companion("inner_lengths")

    @cached_property
    def original_lengths(self) -> Any:
        """Each row's length before any cut; None with pack."""
        return None if self._part.pieces.place is not None else self._companion("original_lengths")

    @cached_property
    def starts(self) -> Any:
        """The elements skipped before each row's window; None with pack."""
        return None if self._part.pieces.place is not None else self._companion("starts")

    @cached_property
    def indices(self) -> Array:
        """The number of each row's sequence, or -1 for filler. With pack, the table `_segments`."""
        return painted(index_array(self._part))


def painted(output_array: OutputArray, tile_bytes: int = _TILE_BYTES) -> Array:
    """The whole array in memory. A large one is painted by several threads."""
    array = np.zeros(output_array.shape, output_array.dtype)
    if array.nbytes <= _TILE_BYTES:
        if array.size:
            output_array.painter.paint(array, 0, (0,) * len(output_array.row_shape))
        return array
    threads = min(_MOST_THREADS, default_workers())
    share = array.nbytes // threads + array[0].nbytes
    tiling, cells = Tiling.of(output_array.shape, array.itemsize, 1, min(share, tile_bytes)), array.reshape(-1)

    def paint(number: int) -> None:
        tile = tiling.tile(number)
        window = cells[tile.offset // array.itemsize :][: math.prod(tile.extent)]
        output_array.painter.paint(window.reshape(tile.extent), tile.first_row, tile.origin)

    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(paint, range(tiling.tiles)))
    return array


def pad_sequences(
    sequences: Iterable[Any] | Mapping[str, Iterable[Any]],
    axis: int | None = None,
    *,
    rows: int | None = None,
    **settings: Any,
) -> Padded:
    """Pad arrays or lists into one array. Returns `(padded, lengths)`.

    `axis` is the ragged dimension of a sequence, 0 by default; `dims` names several. `rows` adds filler up to
    that many rows. Any axis or field setting of a policy may follow, and `axes`, `fields` and `seed`. A dict of
    fields, or a list of dicts, is padded in step, and gives dicts. With no `seed`, `random` cuts draw on NumPy's
    global generator.

    >>> padded, lengths = pad_sequences([[1, 2, 3], [4]], length=2, truncate="keep_end")
    >>> padded.tolist(), lengths.tolist()
    ([[2, 3], [4, 0]], [2, 1])
    """
    lists, lone = as_fields(sequences)
    fields = {name: MemoryField(name, column) for name, column in lists.items()}
    resolved = _settings(fields, axis, settings)
    dtypes = {name: np.dtype(own.dtype) if own.dtype else fields[name].dtype() for name, own in resolved.fields.items()}
    if masks := resolved.masks_left_out:
        _require_all_shown(fields, masks)
        resolved, fields = resolved.without(masks), {name: fields[name] for name in fields if name not in masks}
    table = _shape_table(fields)
    check_uneven(table, resolved)
    if any(other.sort_by for other in resolved.axes.values()):
        fields |= _sorted(fields, table, resolved)
    part = _planned(fields, table, resolved, dtypes)
    if rows is not None:
        if (rows := as_integer(rows, "rows")) < part.rows:
            raise DataError(f"rows is {rows:,}, but the sequences take {part.rows:,}. Raise it, or leave it out.")
        part = part._replace(leading=(rows,))
    padded, lengths, forms = {}, {}, {}
    for name, setting in resolved.fields.items():
        field = fields[name]
        pad_values = pad_values_for(name, setting, dtypes[name])
        scaling = Scaling.of(name, setting, tuple(field.fixed.values()), field.widest_dtype(), dtypes[name])
        field_rows = FieldRows(name, resolved, field.fixed, pad_values, field.flattened(), field.inner, scaling=scaling)
        forms[name] = row = field_rows.row(part)
        try:
            output_array = field_rows.values(part, zeroed=True)
            padded[name] = painted(output_array, _UNJOINED_TILE_BYTES if field.joined is None else _TILE_BYTES)
        except MisfitError as error:
            raise error.explained(_where) from None
        if row.ragged:
            lengths[name] = painted(companion(name, "lengths", row, part))
    result = Padded((padded[LONE_FIELD], lengths.get(LONE_FIELD)) if lone else (padded, lengths))
    result._part, result._rows, result._inner, result._lone = part, forms, table.inner, lone
    return result


def _settings(fields: Mapping[str, MemoryField], axis: int | None, options: Mapping[str, Any]) -> Settings:
    ndims = {name: field.shapes.shape[1] for name, field in fields.items()}
    dtypes = {name: field.widest_dtype().str for name, field in fields.items()}
    settings = settings_for(ndims, axis, options, dtypes)
    if options.get("seed") is None and any(other.truncate == "random" for other in settings.axes.values()):
        return replace(settings, seed=int(np.random.randint(2**63 - 1, dtype=np.int64)))
    return settings


def _require_all_shown(fields: Mapping[str, MemoryField], masks: list[str]) -> None:
    """Raise if an attention mask that packed rows must do without hides anything."""
    for name in masks:
        mask = fields[name].flattened()
        values, bounds = whole_sequences(mask, np.arange(len(mask.shapes)), mask.shapes, mask.widest_dtype(), name)
        if not values.all():
            number = int(bounds.searchsorted((values == 0).argmax(), "right")) - 1
            raise DataError(
                f"{name} hides some tokens of sequence {number}, and packed rows can have no mask. Tokenise with no "
                "padding, or do without pack."
            )


def _shape_table(fields: Mapping[str, MemoryField]) -> ShapeTable:
    shapes = {name: field.shapes for name, field in fields.items()}
    inner = {name: field.inner for name, field in fields.items() if field.inner}
    return ShapeTable(len(next(iter(shapes.values()))), shapes, _NONE, _where, inner)


def _sorted(fields: Mapping[str, MemoryField], table: ShapeTable, settings: Settings) -> dict[str, MemoryField]:
    """New fields in place of those that `sort_by` orders."""
    sorts = [Sort.of(name, str(axis.sort_by), table, settings) for name, axis in settings.axes.items() if axis.sort_by]
    names = [name for sort in sorts for name in sort.dims]
    unsorted = {name: Unsorted(fields[name], table.shapes[name], fields[name].widest_dtype()) for name in names}
    try:
        ordered = sorted_values(sorts, unsorted, np.arange(table.sequences))
    except MisfitError as error:
        raise error.explained(_where) from None
    return {name: fields[name].with_values(values) for name, values in ordered.items()}


def _planned(
    fields: Mapping[str, MemoryField], table: ShapeTable, settings: Settings, dtypes: Mapping[str, DType]
) -> Part:
    for name, field in fields.items():
        field.fixed = fixed_sizes(table, settings, name)

    def count_in(name: str, boxes: Boxes, shortened: bool) -> Ints:
        field, ignore = fields[name], settings.fields[name].ignore
        return count_targets(for_counting(field.flattened(), field.inner, dtypes[name], ignore, name), boxes, ignore)

    (part,) = make_plan(table, settings, TargetCounter(table, settings, count_in)).parts
    return part


def _where(number: int, field: str) -> str:
    return f"sequence {number}"


def unpad_sequences(
    padded: Any,
    lengths: Any,
    axis: int | None = None,
    pad_side: str = "right",
    *,
    dims: Sequence[str] | None = None,
    axes: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Array]:
    """The sequences in the rows of `padded`, as views of it. The arguments are those it was padded with.

    >>> [row.tolist() for row in unpad_sequences([[0, 1], [2, 3]], [1, 2], pad_side="left")]
    [[1], [2, 3]]
    """
    padded, lengths = as_array(padded, "padded", least_ndim=2), whole_lengths(lengths, "lengths")
    table = lengths[:, None] if lengths.ndim == 1 else lengths
    if dims is None and axis is None and table.ndim == 2 and table.shape[1] > 1:
        dims = [f"axis_{dim}" for dim in range(table.shape[1])]
    settings = settings_for({LONE_FIELD: padded.ndim - 1}, axis, {"pad_side": pad_side, "dims": dims, "axes": axes})
    ragged = settings.fields[LONE_FIELD].ragged
    if any(other.overhangs or other.leader or other.packed for other in settings.axes.values()):
        raise PolicyError(
            "With follows, pad_before, pad_after or pack, lengths do not say where the data is. Use mask."
        )
    if not ragged or table.shape != (len(padded), len(ragged)) or max(ragged) >= padded.ndim - 1:
        raise PolicyError(
            f"lengths has the shape {lengths.shape} and padded {padded.shape}. It needs an entry for each row "
            "and each ragged dimension."
        )
    columns: list[Iterable[Any]] = []
    for dim in range(max(ragged) + 1):
        if dim not in ragged:
            columns.append([slice(None)] * len(padded))
            continue
        length, width = table[:, list(ragged).index(dim)], padded.shape[dim + 1]
        check_lengths(length, width)
        distinct, _ = histogram(length)
        lefts = as_column(side_padding(distinct, width, settings.axes[ragged[dim]].pad_side), len(distinct))
        slices = np.fromiter(map(slice, lefts.tolist(), (lefts + distinct).tolist()), object, len(distinct))
        columns.append(slices[distinct.searchsorted(length)].tolist())
    return list(map(getitem, repeat(padded), zip(range(len(padded)), *columns)))
