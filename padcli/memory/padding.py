"""`pad_sequences` and `unpad_sequences`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import getitem
from typing import Any

import numpy as np

from padcli.arrays import Array, Ints, as_column, histogram
from padcli.errors import DataError, PolicyError
from padcli.heap import keep_freed_memory
from padcli.kernel import targets
from padcli.kernel.boxes import Row, left_padding
from padcli.kernel.cast import MisfitError
from padcli.kernel.targets import Target
from padcli.kernel.tiles import Grid
from padcli.memory.field import MemoryField
from padcli.memory.options import pad_values_for, settings_for
from padcli.plan.lengths import ShapeTable, fixed_sizes
from padcli.plan.pieces import Part
from padcli.plan.planner import make_plan
from padcli.workers.local import default_workers

_NONE = np.zeros(0, np.int64)
_TILE_BYTES = 2**23  # large, so that threads seldom wait for one another
_UNJOINED_TILE_BYTES = 2**26  # sequences that are copied one by one gain nothing from the cache
_MOST_THREADS = 4

keep_freed_memory()


class Padded(tuple[Any, Any]):
    """`(padded, lengths)`. What the command line writes beside them is here too, made when first asked for.

    Where the sequences came as a dict of fields, each of these but `indices` is a dict of fields.
    """

    _part: Part
    _rows: dict[str, Row]
    _lone: bool

    def _companion(self, kind: str) -> Any:
        found = {
            name: painted(targets.companion(name, kind, row, self._part))
            for name, row in self._rows.items()
            if len(row.ragged) == 1 or (row.ragged and kind not in ("positions", "segments"))
        }
        return found.get("data") if self._lone else found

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
        return painted(targets.index(self._part))


def painted(target: Target, tile_bytes: int = _TILE_BYTES) -> Array:
    array = np.zeros(target.shape, target.dtype)
    if array.nbytes <= _TILE_BYTES:
        if array.size:
            target.painter.paint(array, 0, (0,) * len(target.row_shape))
        return array
    threads = min(_MOST_THREADS, default_workers())
    share = array.nbytes // threads + array[0].nbytes
    grid, cells = Grid.of(target.shape, array.itemsize, 1, min(share, tile_bytes)), array.reshape(-1)

    def paint(number: int) -> None:
        tile = grid.tile(number)
        window = cells[tile.offset // array.itemsize :][: math.prod(tile.extent)]
        target.painter.paint(window.reshape(tile.extent), tile.first_row, tile.origin)

    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(paint, range(grid.tiles)))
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
    fields is padded in step, and gives dicts.

    >>> padded, lengths = pad_sequences([[1, 2, 3], [4]], length=2, truncate="keep_end")
    >>> padded.tolist(), lengths.tolist()
    ([[2, 3], [4, 0]], [2, 1])
    """
    given = sequences if isinstance(sequences, Mapping) else {"data": sequences}
    lists = {name: some if type(some) is list else list(some) for name, some in given.items()}
    count = _count(lists)
    held = {name: MemoryField(name, some) for name, some in lists.items()}
    resolved = settings_for({name: field.shapes.shape[1] for name, field in held.items()}, axis, settings)
    measured = ShapeTable(count, {name: field.shapes for name, field in held.items()}, _NONE, _where)
    for name, field in held.items():
        field.fixed = fixed_sizes(measured, resolved, name)
    (part,) = make_plan(measured, resolved).parts
    if rows is not None:
        if rows < part.rows:
            raise DataError(f"rows is {rows:,}, but the sequences take {part.rows:,}. Raise it, or leave it out.")
        part = part._replace(leading=(rows,))
    padded, lengths, forms = {}, {}, {}
    for name, setting in resolved.fields.items():
        pad_values = pad_values_for(name, setting, np.dtype(setting.dtype) if setting.dtype else held[name].dtype())
        forms[name] = row = targets.row_of(setting, held[name].fixed, part.widths, resolved)
        try:
            target = targets.values(name, setting, pad_values, row, part, held[name], zeroed=True)
            padded[name] = painted(target, _UNJOINED_TILE_BYTES if held[name].joined is None else _TILE_BYTES)
        except MisfitError as error:
            raise error.explained(_where) from None
        if row.ragged:
            lengths[name] = painted(targets.companion(name, "lengths", row, part))
    lone = given is not sequences
    result = Padded((padded["data"], lengths.get("data")) if lone else (padded, lengths))
    result._part, result._rows, result._lone = part, forms, lone
    return result


def _where(number: int, field: str) -> str:
    return f"sequence {number}"


def _count(lists: Mapping[str, list[Any]]) -> int:
    if len(counts := set(map(len, lists.values()))) > 1:
        listed = ", ".join(f"'{name}' has {len(some):,}" for name, some in lists.items())
        raise DataError(f"The fields must have equally many sequences, but {listed}.")
    if not (count := max(counts, default=0)):
        raise DataError("There is no sequence to pad, so there is no shape or dtype to give. Pass at least one.")
    return count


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
    padded, table = np.asarray(padded), whole_lengths(lengths)
    table = table[:, None] if table.ndim == 1 else table
    if dims is None and axis is None and table.ndim == 2 and table.shape[1] > 1:
        dims = [f"axis_{dim}" for dim in range(table.shape[1])]
    options = {"pad_side": pad_side} | {key: value for key, value in (("dims", dims), ("axes", axes)) if value}
    settings = settings_for({"data": padded.ndim - 1}, axis, options)
    ragged = settings.fields["data"].ragged
    if table.shape != (len(padded), len(ragged)) or max(ragged) >= padded.ndim - 1:
        raise PolicyError(
            f"lengths has the shape {np.shape(lengths)} and padded {padded.shape}. It needs an entry for each row "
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
        lefts = as_column(left_padding(distinct, width, settings.axes[ragged[dim]].pad_side), len(distinct))
        slices = np.fromiter(map(slice, lefts.tolist(), (lefts + distinct).tolist()), object, len(distinct))
        columns.append(slices[distinct.searchsorted(length)].tolist())
    return list(map(getitem, repeat(padded), zip(range(len(padded)), *columns)))


def whole_lengths(lengths: Any) -> Ints:
    found = np.asarray(lengths)
    if found.dtype.kind not in "iu" and found.size:
        raise DataError(f"Lengths must be whole numbers, and these are {found.dtype.name}.")
    return found.astype(np.int64, copy=False)


def check_lengths(lengths: Ints, width: int) -> None:
    if (wrong := (lengths < 0) | (lengths > width)).any():
        at = int(wrong.argmax())
        raise DataError(f"Row {at:,} has the length {lengths[at]:,}, but the rows are {width:,} wide. Check axis.")
