"""Decode a small file of JSON at once, where its values are single numbers and texts, as a recording's are."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from padcli.formats.tables import INDICES, Place, Store
from padcli.formats.tables.cells import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64, FLOATS, INTEGERS, TEXT, Leaf
from padcli.formats.tables.json_values import MOST_KEYS
from padcli.formats.tables.text import ISO_DATE

_ROWS = msgspec.json.Decoder(dict[str, Any])
_ARRAY = msgspec.json.Decoder(list[dict[str, Any]])
_NULL = type(None)
_KINDS: dict[frozenset[type], str] = {frozenset(): "-", frozenset([int]): "i", frozenset([str]): "O"}
_KINDS |= {frozenset([float]): "f", frozenset([int, float]): "f"}
_KINDS |= {types | {_NULL}: kind for types, kind in _KINDS.items()}
_DTYPES = {"i": INTEGERS, "f": FLOATS, "O": TEXT, "-": None}


def flat_columns(
    text: bytes, asked: Collection[str] | None, store: Store
) -> tuple[int, tuple[Leaf, ...], list[Place | None]] | None:
    """The number of rows, the leaves, and where each leaf's numbers lie; None if the text holds anything else."""
    rows = _rows_in(text)
    keys = [key for key in dict.fromkeys(chain.from_iterable(rows)) if key not in INDICES]
    if asked is not None:
        keys = [key for key in keys if key.rpartition("/")[2] in asked]
    if len(rows) < 2 or not 0 < len(keys) <= MOST_KEYS or not set(INDICES).isdisjoint(asked or ()):
        return None
    try:
        columns = list(zip(*map(itemgetter(*keys, keys[0]), rows)))[:-1]  # one key alone would give no tuples
    except KeyError:
        columns = [tuple([row.get(key) for row in rows]) for key in keys]
    kinds = "".join([_KINDS.get(frozenset(map(type, column)), "?") for column in columns])
    texts = (next(filter(None, column), "") for column, kind in zip(columns, kinds) if kind == "O")
    if "?" in kinds or any(re.match(ISO_DATE, first) for first in texts):
        return None
    numeric = [at for at, kind in enumerate(kinds) if kind in "if"]
    if (stored := _stored([columns[at] for at in numeric], [kinds[at] == "i" for at in numeric], store)) is None:
        return None
    places = dict(zip(numeric, stored))
    return len(rows), _leaves(tuple(keys), kinds), list(map(places.get, range(len(keys))))


def _rows_in(text: bytes) -> list[dict[str, Any]]:
    """The object on each line, or those of one array; none if there is anything else, or if the first holds a list."""
    if b"[" in text[1 : text.find(b"}")]:
        return []
    if text.startswith(b"["):
        with suppress(ValueError, msgspec.MsgspecError, RecursionError):
            return _ARRAY.decode(text)
    with suppress(ValueError, msgspec.MsgspecError, RecursionError):
        return _ROWS.decode_lines(text)
    with suppress(ValueError, RecursionError):  # Python writes NaN, which only its own reader takes
        rows = list(map(json.loads, text.decode().splitlines())) if b"NaN" in text else []
        return rows if all(type(row) is dict for row in rows) else []
    return []


def _stored(columns: list[tuple[Any, ...]], are_whole: list[bool], store: Store) -> list[Place] | None:
    """Keep columns of numbers as floats and as integers. None if a float might have rounded one."""
    if not columns:
        return []
    try:
        floats = np.array(columns, FLOATS)  # in which None becomes NaN
    except OverflowError:
        return None
    is_null = np.isnan(floats)
    numbers = np.where(is_null, 0, floats)
    largest = np.abs(numbers).max(axis=1).tolist()
    if max(largest) >= EXACT_IN_FLOAT64:
        return None
    in_floats, in_integers, step = store.add(floats), store.add(numbers.astype(INTEGERS)), floats.strides[0]
    places: list[Place] = []
    for at, (is_whole, has_nulls) in enumerate(zip(are_whole, np.asarray(is_null.any(axis=1)).tolist())):
        if not is_whole:
            places.append((in_floats + at * step, -1, ()))
            continue
        nulls = tuple(is_null[at].nonzero()[0].tolist()) if has_nulls else ()
        is_exact = not nulls or largest[at] < EXACT_IN_FLOAT32
        places.append((in_integers + at * step, in_floats + at * step if is_exact else -1, nulls))
    return places


@lru_cache(1024)
def _leaves(keys: tuple[str, ...], kinds: str) -> tuple[Leaf, ...]:
    """Files whose keys hold the same kinds share these objects, which are then sent once."""
    return tuple(Leaf((key,), _DTYPES[kind]) for key, kind in zip(keys, kinds))
