"""Read the arrays that say where a plain array's sequences begin and end."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from itertools import count
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, run_bounds, stable_order
from padcli.columns.ids import as_array, as_texts, of_parts, rounded_id
from padcli.formats.abilities import TableColumn, group_count
from padcli.formats.base import Box, OpenFiles, SourceArray
from padcli.policy.settings import Value

OPEN_ENDED = ("starts", "splits")  # they do not say where the last sequence ends
PADDED = ("padded_lengths", "padded_mask", "padded_value")
_MOST = 2**61
_NO_ID = "it holds NaN, or something else that is not an id"
_NONE = np.zeros(0, np.int64)


class Divider(NamedTuple):
    """An array, and the way that it divides others."""

    kind: str
    array: SourceArray  # with a `value`, the array that is divided
    column: int | None = None
    value: Value | None = None
    blocks: Sequence[int] | None = None  # which of its boxes to search for an `end_value`; None for all
    others: tuple[SourceArray, ...] = ()  # the further columns of a `group_by`

    @property
    def arrays(self) -> tuple[SourceArray, ...]:
        return self.array, *self.others


class Division(NamedTuple):
    """Where a divider says that the sequences of an array lie."""

    sequences: int
    bounds: Ints = _NONE  # in a flat array: N + 1 of them, or N if open-ended
    shapes: Ints | None = None  # a column for each dimension that it gives
    corners: Ints | None = None  # where the data starts in each padded row
    scattered: bool = False  # the elements are not in the order of their sequences
    ids: Array = _NONE  # of the groups, ascending
    ascending: bool = True  # whether the ids first appear in that order
    runs: int = 0  # of equal ids
    marks: int = 0  # how many ends are marked


class _MisfitError(Exception):
    pass


def read_divisions(dividers: Sequence[Divider]) -> list[Division | str]:
    """For each divider, its division or what is wrong with it."""
    divisions: list[Division | str] = []
    for divider in dividers:
        try:
            divisions.append(_division(divider))
        except _MisfitError as error:
            divisions.append(str(error))
    return divisions


def _division(divider: Divider) -> Division:
    kind, content, shape = divider.kind, divider.array.content, divider.array.shape
    if content == "vlen" and kind == "padded_mask" and divider.array.is_table:
        return _from_mask_lists(divider.array)
    if content not in ("numbers", "objects") and (kind, content) != ("group_by", "text"):
        raise _MisfitError("it does not hold plain numbers")
    if divider.column is not None and kind not in ("end_value", "padded_value"):
        if len(shape) != 2 or divider.column >= shape[1] or kind == "padded_mask":
            raise _MisfitError(f"its shape is {shape}, so it has no column {divider.column} to pick")
        shape = shape[:1]
    if kind in ("padded_mask", "padded_value"):
        if len(shape) < 2:
            raise _MisfitError(f"its shape is {shape}, so it has no rows")
        return _from_padding(divider)
    if kind == "end_value":
        if len(shape) != 1 or (divider.array.dtype.kind not in "iu" and shape[0]):
            raise _MisfitError(f"it is {divider.array.dtype.name} of shape {shape}, and end_value is for 1-D integers")
        return _from_ends(divider)
    has_columns = len(shape) == 2 and kind in ("shapes", "padded_lengths")
    if not (len(shape) == 1 or shape[1:] == (1,) or has_columns):
        raise _MisfitError(f"its shape is {shape}" + (", and no column is picked" if len(shape) == 2 else ""))
    if kind == "start_flags":
        return _from_starts(divider)
    if kind == "end_flags":
        return _from_ends(divider)
    if kind == "group_by" and not divider.others and (groups := group_count(divider.array)) is not None:
        return _from_group_numbers(_whole_numbers(_read(divider).reshape(-1)), groups)
    if kind == "group_by":
        return _from_groups(*_keys(divider))
    numbers = _whole_numbers(_read(divider))
    if kind in ("shapes", "padded_lengths", "lengths"):
        return _from_sizes(kind, numbers if numbers.ndim == 2 else numbers[:, None])
    return _from_boundaries(kind, numbers.reshape(-1))


def _blocks(divider: Divider) -> Iterator[tuple[Box, Array]]:
    """The divider's blocks, of its `column` alone if it has one."""
    array, column = divider.array, divider.column
    boxes = None if divider.blocks is None else list(map(array.boxes().__getitem__, divider.blocks))
    with OpenFiles() as files:
        for box, block in array.blocks(files, boxes):
            if column is None:
                yield box, block
            elif box[1].start <= column < box[1].stop:
                yield box[:1], block[:, column - box[1].start]


def _read(divider: Divider) -> Array:
    if divider.column is None:
        return divider.array.read().copy()  # a view of a mapped file would keep it open
    return np.concatenate([np.zeros(0, divider.array.dtype), *(block.copy() for _, block in _blocks(divider))])


def _unboxed(values: Array, problem: str) -> Array:
    """Objects or texts as a plain array."""
    if values.dtype.kind not in "OT":
        return values
    items = values.reshape(-1).tolist()
    kinds = set(map(type, items))
    if type(None) in kinds:
        raise _MisfitError(f"row {items.index(None):,} is null")
    if not any(all(issubclass(kind, alike) for kind in kinds) for alike in (str, bytes, (int, float, np.number))):
        raise _MisfitError(problem)
    return np.array(items).reshape(values.shape)


def _whole_numbers(values: Array) -> Ints:
    values = _unboxed(values, "it does not hold plain numbers")
    if values.dtype.kind in "iu":
        return values.astype(np.int64, copy=False)
    if values.dtype.kind != "f" or (values != np.floor(values)).any() or (np.abs(values) > np.float64(2**53)).any():
        raise _MisfitError(f"it holds {values.dtype.name} values that are not whole numbers")
    return values.astype(np.int64)


def _from_sizes(kind: str, table: Ints) -> Division:
    if table.min(initial=0) < 0:
        raise _MisfitError(f"entry {int((table < 0).any(axis=1).argmax()):,} is negative")
    with np.errstate(over="ignore", invalid="ignore"):
        total = table.prod(axis=1, dtype=np.float64).sum()
    if not total <= _MOST:
        raise _MisfitError("its entries are too large to be sizes")
    return Division(len(table), _NONE if kind in PADDED else boundaries(table.prod(axis=1)), table)


def _from_boundaries(kind: str, numbers: Ints) -> Division:
    implied = kind in ("ends", "splits")
    bounds = np.concatenate([[0], numbers]) if implied else numbers
    if kind == "offsets" and not len(bounds):
        raise _MisfitError("it is empty, and offsets begin with 0")
    if len(bounds) and bounds[0]:
        raise _MisfitError(f"it begins with {bounds[0]:,}, not with 0")
    if (falls := bounds[1:] < bounds[:-1]).any():
        at = int(falls.argmax())
        raise _MisfitError(f"it decreases from {bounds[at]:,} to {bounds[at + 1]:,} at entry {at + 1 - implied:,}")
    return Division(len(bounds) - (kind not in OPEN_ENDED), bounds)


def _flags(block: Array) -> Array:
    flags: Array = block.astype(bool, copy=False)
    if flags is not block and (flags != block).any():
        raise _MisfitError("it holds values other than true and false, or 1 and 0")
    return flags


def _from_starts(divider: Divider) -> Division:
    starts = [np.flatnonzero(_flags(block)) + box[0].start for box, block in _blocks(divider)]
    bounds = np.concatenate([*starts, divider.array.shape[:1]])
    if bounds[0]:
        raise _MisfitError("its first flag is false, so the first elements belong to no sequence")
    return Division(len(bounds) - 1, bounds)


def _from_ends(divider: Divider) -> Division:
    """The division at each flag or `end_value`. What follows the last end is one more sequence."""
    ends = [np.zeros(1, np.int64)]
    for box, block in _blocks(divider):
        is_end = _flags(block) if divider.value is None else block == divider.value
        ends.append(np.flatnonzero(is_end) + (box[0].start + 1))
    bounds, total = np.concatenate(ends), divider.array.shape[0]
    marks = len(bounds) - 1
    if bounds[-1] < total:
        bounds = np.append(bounds, total)
    return Division(len(bounds) - 1, bounds, marks=marks)


def joined_ends(divisions: Sequence[Division]) -> Division:
    """The division that has every bound of these."""
    bounds = np.sort(np.concatenate([division.bounds for division in divisions]), kind="stable")
    bounds = bounds[run_bounds(bounds)[:-1]]
    return Division(len(bounds) - 1, bounds, marks=sum(division.marks for division in divisions))


def _keys(divider: Divider) -> tuple[Array | None, Array]:
    """The distinct ids, ascending, and the number among them of each element's; or None, and ids that are integers."""
    if divider.others:
        return _keys_of_parts(divider)
    if (groups := group_count(divider.array)) is not None:
        return np.arange(groups), _whole_numbers(_read(divider).reshape(-1))
    if divider.array.content == "text":
        return _coded_texts(divider)
    ids = _unboxed(_read(divider).reshape(-1), _NO_ID)
    if ids.dtype.kind not in "biufSU" or (ids.dtype.kind == "f" and np.isnan(ids).any()):
        raise _MisfitError(_NO_ID)
    if problem := inexact_id(ids):
        raise _MisfitError(problem)
    if ids.dtype.kind in "iu" and len(ids) and int(ids.max()) - int(ids.min()) < _MOST:
        return None, ids
    return np.unique(ids, return_inverse=True)


def _keys_of_parts(divider: Divider) -> tuple[Array, Array]:
    """As `_keys`, for ids of several columns. They ascend part by part."""
    parts: list[Array] = []  # of each distinct id so far
    codes = np.zeros(divider.array.shape[0], np.int64)
    for array in divider.arrays:
        if array.shape != divider.array.shape:
            raise _MisfitError(f"its shape is {divider.array.shape}, and that of {array.where} is {array.shape}")
        try:
            if array.nulls:
                raise _MisfitError(f"{array.row_name(array.nulls.first)} is null")
            distinct, own = coded_ids(divider._replace(array=array, others=()))
        except _MisfitError as error:
            raise _MisfitError(f"in {array.where}, {error}") from None
        pairs, codes = _ranked(codes.astype(np.int64) * len(distinct) + own)
        earlier, last = np.divmod(pairs, max(len(distinct), 1))
        parts = [*(part[earlier] for part in parts), distinct[last]]
    return of_parts(parts), codes


def grouped_order(divider: Divider) -> Ints:
    """The stable argsort of the array that `group_by` names."""
    return _order_of(_keys(divider)[1])


def _order_of(keys: Array) -> Ints:
    keys = keys if keys.itemsize == 8 else keys.astype(np.int64)
    return stable_order(keys - keys.min() if len(keys) else keys)


def coded_ids(divider: Divider) -> tuple[Array, Array]:
    """The distinct ids in the array that `group_by` names, ascending, and the number among them of each element's."""
    distinct, keys = _keys(divider)
    return _ranked(keys) if distinct is None else (distinct, keys)


def _ranked(keys: Array) -> tuple[Array, Array]:
    """The distinct integers, ascending, and the number among them of each."""
    order = _order_of(keys) if (keys[1:] < keys[:-1]).any() else slice(None)
    bounds = run_bounds(keys := keys[order])
    codes: Array = np.empty(len(keys), _code_dtype(keys))
    codes[order] = np.arange(len(bounds) - 1, dtype=codes.dtype).repeat(np.diff(bounds))
    return keys[bounds[:-1]], codes


def _code_dtype(ids: Sized) -> type:
    return np.int32 if len(ids) < 2**31 else np.int64


def _words(divider: Divider) -> Iterator[tuple[Array, Array | slice]]:
    """The divider in blocks, each as some texts and the place among them of each element's."""
    if isinstance(divider.array, TableColumn):
        with OpenFiles() as files:
            yield from divider.array.words(files)
    else:
        yield from ((block.reshape(-1), slice(None)) for _, block in _blocks(divider))


def _coded_texts(divider: Divider) -> tuple[Array, Array]:
    """Each text is kept once, as a long table repeats its ids very often."""
    numbers: dict[object, int] = defaultdict(count().__next__)
    codes: Array = np.empty(divider.array.shape[0], _code_dtype(range(divider.array.shape[0])))
    first = 0
    for words, places in _words(divider):
        own = np.fromiter(map(numbers.__getitem__, words.tolist()), codes.dtype, len(words))[places]
        codes[first : first + len(own)] = own
        first += len(own)
    if None in numbers:
        raise _MisfitError(f"{divider.array.row_name(int((codes == numbers[None]).argmax()))} is null")
    if not all(issubclass(kind, str | bytes) for kind in set(map(type, numbers))):
        raise _MisfitError(_NO_ID)
    if problem := rounded_id(map(str, numbers)):
        raise _MisfitError(problem)
    texts = as_array(as_texts(numbers))
    distinct, ranks = np.unique(texts, return_inverse=True)
    return distinct, ranks.astype(codes.dtype)[codes]


def inexact_id(ids: Array) -> str | None:
    """What is wrong if some ids are floats too large to tell neighbouring integers apart."""
    if ids.dtype.kind != "f" or not (is_large := np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1)).any():
        return None
    return (
        f"it has the id {ids[is_large.argmax()]:.0f}, and {ids.dtype.name} rounds integers that large, so different "
        "ids may have become equal. Save the ids as integers or text"
    )


def _from_groups(ids: Array | None, keys: Array) -> Division:
    is_scattered = bool((keys[1:] < keys[:-1]).any())
    if ids is None:
        ordered = np.sort(keys) if is_scattered else keys
        bounds = run_bounds(ordered)
        ids = ordered[bounds[:-1]]
    else:
        bounds = boundaries(np.bincount(keys, minlength=len(ids)))
    if not is_scattered:
        return Division(len(ids), bounds, ids=ids, runs=len(ids))
    runs, records = (1 + int(np.count_nonzero(one[1:] != one[:-1])) for one in (keys, np.maximum.accumulate(keys)))
    return Division(len(ids), bounds, scattered=True, ids=ids, ascending=records == len(ids), runs=runs)


def _from_group_numbers(numbers: Ints, groups: int) -> Division:
    """The division into so many groups, numbered from 0 and empty ones included, given each element's group."""
    if (is_outside := (numbers < 0) | (numbers >= groups)).any():
        at = int(is_outside.argmax())
        raise _MisfitError(f"entry {at:,} is {numbers[at]}, and the file has sequences 0 to {groups - 1}")
    return _from_groups(np.arange(groups), numbers)._replace(ascending=True)


def _is_data(block: Array, divider: Divider) -> Array:
    if divider.value is None:
        return _flags(block)
    padding = np.array(float(divider.value) if isinstance(divider.value, str) else divider.value).astype(block.dtype)
    return np.asarray(~np.isnan(block) if np.isnan(padding) else block != padding)


def _from_padding(divider: Divider) -> Division:
    """The size and the corner of the data in each padded row.

    The data is one box if it fills the box that bounds it, which can be counted however the mask is chunked.
    """
    rows, *widths = divider.array.shape
    counts = np.zeros(rows, np.int64)
    lows, highs = np.tile(np.array(widths, np.int64), (rows, 1)), np.zeros((rows, len(widths)), np.int64)
    for box, block in _blocks(divider):
        mask = _is_data(block, divider)
        here = np.count_nonzero(mask.reshape(len(mask), -1), axis=1)
        counts[box[0]] += here
        for dim, part in enumerate(box[1:]):
            line = np.asarray(mask.any(axis=tuple(other + 1 for other in range(len(widths)) if other != dim)))
            low, high = lows[box[0], dim], highs[box[0], dim]
            np.minimum(low, part.start + line.argmax(axis=1), out=low, where=here > 0)
            np.maximum(high, part.stop - line[:, ::-1].argmax(axis=1), out=high, where=here > 0)
    if divider.kind == "padded_value":  # a value like the padding is data, wherever data follows it
        return Division(rows, shapes=highs)
    lows[counts == 0] = 0
    shapes = highs - lows
    scattered = bool((shapes.prod(axis=1) != counts).any())
    if scattered and len(widths) > 1:
        raise _MisfitError("what it marks in a row is not one box")
    return Division(rows, shapes=counts[:, None] if scattered else shapes, corners=lows, scattered=scattered)


def _from_mask_lists(mask: SourceArray) -> Division:
    """The data in rows that are padded to several widths, as a tokenizer pads each batch. `bounds` has the widths."""
    assert isinstance(mask, TableColumn)
    widths, lows, counts = [], [], []
    with OpenFiles() as files:
        for span in mask.spans():
            values, bounds = mask.lists(span, files)
            places = _flags(values).nonzero()[0]
            first, stop = places.searchsorted(bounds[:-1]), places.searchsorted(bounds[1:])
            places = np.append(places, 0)
            if ((stop > first) & (places[stop - 1] - places[first] >= stop - first)).any():
                raise _MisfitError("its rows differ in width, and what it marks in one of them has a hole")
            widths.append(np.diff(bounds))
            lows.append(np.where(stop > first, places[first] - bounds[:-1], 0))
            counts.append(stop - first)
    shapes, corners = (np.concatenate(parts)[:, None] for parts in (counts, lows))
    return Division(len(shapes), boundaries(np.concatenate(widths)), shapes, corners)
