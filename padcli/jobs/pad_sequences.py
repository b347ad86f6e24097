"""`pad_sequences` and `unpad_sequences`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import getitem
from typing import Any

import numpy as np

from padcli.base.arguments import as_integer
from padcli.base.arrays import Array, InnerLists, as_column, histogram
from padcli.base.machine import default_workers
from padcli.base.tiling import Tiling
from padcli.columns.copy import MisfitError
from padcli.columns.table import Table
from padcli.errors import DataError, PadError, PolicyError
from padcli.jobs.planning import Planner
from padcli.jobs.short_route import ShortRoute, in_plain_form, whole_pieces
from padcli.kernel.boxes import Row
from padcli.kernel.output_arrays import OutputArray, companion, index_array
from padcli.memory.arguments import (
    as_array,
    as_fields,
    check_lengths,
    remembered,
    special_keys,
    stated_policy,
    whole_lengths,
)
from padcli.memory.table import as_table, column_of, column_of_words
from padcli.plan.pieces import Part, Pieces
from padcli.plan.placement import place_in_row
from padcli.policy.locations import locations_of
from padcli.policy.resolve import resolve
from padcli.policy.settings import LONE_FIELD, Settings
from padcli.steps import defined, take_steps
from padcli.steps.settle import settle
from padcli.workers import InProcess

_IN_PROCESS = InProcess()
_TILE_BYTES = 2**23  # large, so that threads seldom wait for one another
_UNJOINED_TILE_BYTES = 2**26  # sequences that are copied one by one gain nothing from the cache
_MOST_THREADS = 4


class Padded(tuple[Any, Any]):
    """`(padded, lengths)`. What the command line writes beside them is here too, made when first asked for.

    Where the sequences came as a dict of fields, each of these but `indices` is a dict of fields.
    """

    settings: Settings  # as they were settled for these sequences
    _lone: bool
    _inner: Mapping[str, InnerLists] = {}
    _lengths: Mapping[str, list[int]]  # on each axis, if it took the short route, which makes no plan
    _padded: Mapping[str, Array]

    @cached_property
    def _part(self) -> Part:
        count = len(next(iter(self._padded.values())))
        pieces = whole_pieces({axis: np.array(own) for axis, own in self._lengths.items()}, count)
        return Part(".", {}, count, (count,), pieces)

    @property
    def pieces(self) -> Pieces:
        """Which stretch of which sequence each row has."""
        return self._part.pieces

    @cached_property
    def _rows(self) -> dict[str, Row]:
        fields, axes = self.settings.fields, self.settings.axes
        return {name: Row(rows.shape[1:], fields[name].ragged, axes) for name, rows in self._padded.items()}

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
        return None if self._part.pieces.are_packed else self._companion("original_lengths")

    @cached_property
    def starts(self) -> Any:
        """The elements skipped before each row's window; None with pack."""
        return None if self._part.pieces.are_packed else self._companion("starts")

    @cached_property
    def indices(self) -> Array:
        """The number of each row's sequence, or -1 for filler. With pack, the table `_segments`."""
        return painted(index_array(self._part))


def painted(output_array: OutputArray) -> Array:
    """The whole array in memory. A large one is painted by several threads."""
    array = np.zeros(output_array.shape, output_array.dtype)
    if array.nbytes <= _TILE_BYTES:
        if array.size:
            output_array.painter.paint(array, 0, (0,) * len(output_array.row_shape))
        return array
    threads = min(_MOST_THREADS, default_workers())
    tile_bytes = _UNJOINED_TILE_BYTES if output_array.reads_slowly else _TILE_BYTES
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
    result = _by_short_route(lists, lone, axis, settings) if rows is None else None
    return _by_long_route(lists, lone, axis, rows, settings) if result is None else result


def _by_short_route(
    lists: Mapping[str, list[Any]], lone: bool, axis: int | None, options: Mapping[str, Any]
) -> Padded | None:
    sources, kinds = {}, {}
    for name, sequences in lists.items():
        if (plain := in_plain_form(sequences)) is None:
            return None
        sources[name], kinds[name] = plain
    route = remembered((kinds, axis, options), lambda: _short_route(sources, axis, options))
    if route is None or (result := route.pad(sources)) is None:
        return None
    padded, lengths, lengths_on = result
    pair = _pair(padded, lengths, lone, route.settings)
    pair._lengths = lengths_on
    return pair


def _short_route(sources: Mapping[str, list[Any]], axis: int | None, options: Mapping[str, Any]) -> ShortRoute | None:
    """The route for batches whose sequences are like the first of these, if there is one."""
    firsts = {
        name: [sequences[0][:1] if type(sequences[0]) is list else sequences[0]] for name, sequences in sources.items()
    }
    try:
        return ShortRoute.of(take_steps(*_table(firsts, axis, options)))
    except PadError:  # which the long route raises, unless it was for this one sequence alone
        return None


def _pair(padded: dict[str, Array], lengths: dict[str, Array], lone: bool, settings: Settings) -> Padded:
    lone = lone and len(padded) == 1 and LONE_FIELD in padded
    pair = Padded((padded[LONE_FIELD], lengths.get(LONE_FIELD)) if lone else (padded, lengths))
    pair.settings, pair._lone, pair._padded = settings, lone, padded.copy()
    return pair


def _by_long_route(
    lists: Mapping[str, list[Any]], lone: bool, axis: int | None, rows: int | None, settings: Mapping[str, Any]
) -> Padded:
    table, resolved = _table(lists, axis, settings)
    survey = take_steps(table, resolved)
    planner = Planner(survey, _IN_PROCESS)
    planner.check_values()
    plan = planner.plan(_fresh_seed(resolved) if settings.get("seed") is None else None)
    (part,) = plan.parts
    if rows is not None:
        if (rows := as_integer(rows, "rows")) < part.rows:
            raise DataError(f"rows is {rows:,}, but the sequences take {part.rows:,}. Raise it, or leave it out.")
        part = part._replace(leading=(rows,))
    padded, lengths = {}, {}
    for name, field in survey.fields.items():
        try:
            padded[name] = painted(field.values(plan, part, survey.open(name), zeroed=True))
        except MisfitError as error:
            raise error.explained(survey.shapes.name) from None
        if (row := field.row(part)).ragged:
            lengths[name] = painted(companion(name, "lengths", row, part))
    pair = _pair(padded, lengths, lone, survey.settings)
    pair._part, pair._inner = part, survey.shapes.inner
    return pair


def _table(lists: Mapping[str, list[Any]], axis: int | None, options: Mapping[str, Any]) -> tuple[Table, Settings]:
    """The sequences as a table, and its settings. Those depend on the dtypes and the numbers of dimensions alone."""
    texts, optional = remembered((list(lists), options), lambda: special_keys(lists, options))
    columns = {}
    for name, sequences in lists.items():
        sequences = [[] if one is None else one for one in sequences] if name in optional else sequences
        columns[name] = (column_of_words if name in texts else column_of)(name, sequences)
    ndims = {name: column.shapes.shape[1] for name, column in columns.items()}
    kinds = [[(dtype.str, is_own) for dtype, is_own in column.dtypes] for column in columns.values()]

    def settled() -> tuple[dict[str, str], list[str], Settings]:
        policy = stated_policy(ndims, axis, options)
        fields = policy.listed_fields()
        sources = {name: str(location.pattern) for name, location in locations_of(fields).items()}
        has_items = any(field.concatenate for field in fields.values())
        keys = [key for key in policy.sort_keys() if has_items and key in columns]
        return sources, keys, settle(defined(as_table(columns, sources, keys), fields), policy)

    sources, keys, settings = remembered((ndims, axis, options, kinds), settled)
    return defined(as_table(columns, sources, keys), settings.fields), settings


def _fresh_seed(settings: Settings) -> int | None:
    """A seed from NumPy's global generator, which is left as it is unless some cut is random."""
    if any(axis.cuts_at_random for axis in settings.axes.values()):
        return int(np.random.randint(2**63 - 1, dtype=np.int64))
    return None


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
    arguments = {LONE_FIELD: padded.ndim - 1}, axis, {"pad_side": pad_side, "dims": dims, "axes": axes}
    settings = remembered(
        arguments, lambda: resolve(policy := stated_policy(*arguments), policy.listed_fields(), columns=())
    )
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
        pieces = whole_pieces({ragged[dim]: distinct}, len(distinct))
        lefts = as_column(place_in_row(pieces, settings.axes, ragged[dim], width), len(distinct))
        slices = np.fromiter(map(slice, lefts.tolist(), (lefts + distinct).tolist()), object, len(distinct))
        columns.append(slices[distinct.searchsorted(length)].tolist())
    return list(map(getitem, repeat(padded), zip(range(len(padded)), *columns)))
