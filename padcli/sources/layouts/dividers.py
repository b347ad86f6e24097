"""Read the arrays that say where a plain array's sequences begin and end."""

from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, Ints, boundaries, run_bounds
from padcli.sources.containers.opening import read_whole, row_blocks
from padcli.sources.stored import Stored

OPEN_ENDED = ("starts", "splits")  # they do not say where the last sequence ends
PADDED = ("padded_lengths", "padded_mask")
_MOST = 2**61
_NO_ID = "it holds NaN, or something else that is not an id"
_NONE = np.zeros(0, np.int64)


class Division(NamedTuple):
    sequences: int
    bounds: Ints = _NONE  # in a flat array: N + 1 of them, or N if open-ended
    shapes: Ints | None = None  # a column for each dimension that it gives
    corners: Ints | None = None  # where the data starts in each padded row
    scattered: bool = False  # a sequence's elements are not neighbours
    ids: Array | None = None


class _MisfitError(Exception):
    pass


def read_divisions(wanted: list[tuple[str, Stored]]) -> list[Division | str]:
    """For each kind and array, its division or what is wrong with it."""
    found: list[Division | str] = []
    for kind, divider in wanted:
        try:
            found.append(_division(kind, divider))
        except _MisfitError as error:
            found.append(str(error))
    return found


def _division(kind: str, divider: Stored) -> Division:
    content, shape = divider.form.content, divider.shape
    if content not in ("numbers", "objects") and (kind, content) != ("group_by", "text"):
        raise _MisfitError("it does not hold plain numbers")
    is_column = len(shape) == 1 or shape[1:] == (1,)
    if not {"padded_mask": len(shape) > 1}.get(kind, is_column or (kind in ("shapes", *PADDED) and len(shape) == 2)):
        raise _MisfitError(f"its shape is {shape}")
    if kind == "padded_mask":
        return _from_mask(divider)
    if kind == "start_flags":
        return _from_flags(divider)
    if kind == "group_by":
        return _from_groups(group_ids(divider))
    numbers = _whole_numbers(read_whole(divider))
    if kind in ("shapes", "padded_lengths", "lengths"):
        table = numbers if numbers.ndim == 2 else numbers[:, None]
        if table.min(initial=0) < 0:
            raise _MisfitError(f"entry {int((table < 0).any(axis=1).argmax()):,} is negative")
        if table.prod(axis=1, dtype=np.float64).sum() > _MOST:
            raise _MisfitError("its entries are too large to be sizes")
        bounds = _NONE if kind in PADDED else boundaries(table.prod(axis=1))
        return Division(len(table), bounds, table)
    return _from_boundaries(kind, numbers.reshape(-1))


def _unboxed(values: Array, problem: str) -> Array:
    """Objects or texts as a plain array."""
    if values.dtype.kind not in "OT":
        return values
    items = values.reshape(-1).tolist()
    kinds = set(map(type, items))
    if not any(all(issubclass(kind, alike) for kind in kinds) for alike in (str, bytes, (int, float, np.number))):
        raise _MisfitError(problem)
    return np.array(items).reshape(values.shape)


def _whole_numbers(values: Array) -> Ints:
    values = _unboxed(values, "it does not hold plain numbers")
    if values.dtype.kind in "iu":
        return values.astype(np.int64, copy=False)
    if values.dtype.kind != "f" or (values != np.floor(values)).any() or (np.abs(values) > 2.0**53).any():
        raise _MisfitError(f"it holds {values.dtype.name} values that are not whole numbers")
    return values.astype(np.int64)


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


def _from_flags(divider: Stored) -> Division:
    starts, total = [], 0
    for block in row_blocks(divider):
        starts.append(np.flatnonzero(_flags(block)) + total)
        total += len(block)
    bounds = np.concatenate([*starts, [total]])
    if bounds[0]:
        raise _MisfitError("its first flag is false, so the first elements belong to no sequence")
    return Division(len(bounds) - 1, bounds)


def group_ids(divider: Stored) -> Array:
    return _unboxed(read_whole(divider).reshape(-1), _NO_ID)


def _from_groups(ids: Array) -> Division:
    if ids.dtype.kind not in "biufSU" or (ids != ids).any():
        raise _MisfitError(_NO_ID)
    scattered = bool((ids[1:] < ids[:-1]).any())
    ordered = np.sort(ids) if scattered else ids
    bounds = run_bounds(ordered)
    return Division(len(bounds) - 1, bounds, scattered=scattered, ids=ordered[bounds[:-1]])


def _from_mask(divider: Stored) -> Division:
    dims = range(1, len(divider.shape))
    shapes, corners = np.zeros((2, divider.shape[0], len(dims)), np.int64)
    at, scattered = 0, False
    for block in row_blocks(divider) if divider.nbytes else ():
        mask, rows = _flags(block), slice(at, at + len(block))
        for dim in dims:
            line = np.asarray(mask.any(axis=tuple(other for other in dims if other != dim)))
            shapes[rows, dim - 1], corners[rows, dim - 1] = line.sum(axis=1), line.argmax(axis=1)
            scattered |= bool((line[:, 0] + (line[:, 1:] > line[:, :-1]).sum(axis=1) > 1).any())
        if len(dims) > 1 and (scattered or np.count_nonzero(mask) != shapes[rows].prod(axis=1).sum()):
            raise _MisfitError("what it marks in a row is not one box")
        at += len(block)
    return Division(len(shapes), shapes=shapes, corners=corners, scattered=scattered)
