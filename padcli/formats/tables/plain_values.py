"""Type and decode one column of many small CSV files at once, where its values are written as programs write them.

Each file gets the type that `csv_values` would give it alone, so the result does not depend on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from padcli.base.arrays import Array, Ints
from padcli.formats.tables import EXACT_IN_FLOAT32, Place, Store
from padcli.formats.tables.cells import FLOATS, INTEGERS, TEXT
from padcli.formats.tables.csv_values import (
    FLOAT_STYLE,
    INTEGER_STYLE,
    ISO_STYLE,
    LIKE_A_VALUE,
    MISSING,
    STYLES,
    Verdict,
)
from padcli.formats.tables.nesting import values_of
from padcli.formats.tables.text import ISO_DATE, TIMES

UNKNOWN, _NULLS, _INTEGERS, _FLOATS, _DATES, _TEXTS = range(6)
PLAIN_VERDICTS = {
    _NULLS: Verdict(None),
    _INTEGERS: Verdict(INTEGERS, STYLES.index(INTEGER_STYLE)),
    _FLOATS: Verdict(FLOATS, STYLES.index(FLOAT_STYLE), is_verbatim=False),
    _DATES: Verdict(TEXT, STYLES.index(ISO_STYLE), times=TIMES.name),
    _TEXTS: Verdict(TEXT),
}
_INTEGER = r"0|-?[1-9]\d{0,17}|[1-8]\d{18}"
_DECIMAL = r"-?(?:\d+\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|(?i:nan|inf))"
_DATE = rf"{ISO_DATE}(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?)?"
_MOST_DIGITS = 15  # of an integer that a float is sure to hold


class PlainColumn(NamedTuple):
    """For each file: the kind of its values, and where they lie."""

    kinds: list[int]
    places: list[Place | None]


def plain_column(texts: Any, bounds: Ints, store: Store) -> PlainColumn:
    """Decode a column of strings, in which the rows of each file lie between two of these bounds."""
    lengths = values_of(pc.binary_length(texts), np.dtype(np.int32))
    is_null, is_integer = lengths == 0, _matching(texts, _INTEGER)
    is_number = is_integer & (lengths <= _MOST_DIGITS)

    def all_are(flags: Array) -> Array:
        """For each file, whether each of its cells is null or has its flag set."""
        return np.asarray(np.logical_and.reduceat(flags | is_null, bounds[:-1]))

    if not (is_integer | is_null).all():
        is_number |= _matching(texts, _DECIMAL)
        if not (is_number | is_null).all():
            is_null |= _matching(texts, MISSING)
    kinds = np.select(
        [all_are(is_null), all_are(is_integer), all_are(is_number)], [_NULLS, _INTEGERS, _FLOATS], UNKNOWN
    )
    times = None
    if UNKNOWN in kinds and (is_date := _matching(texts, _DATE)).any():
        times = _cast(texts, is_date, pa.timestamp("us"))
        kinds[(kinds == UNKNOWN) & all_are(is_date) & (times is not None)] = _DATES
    if UNKNOWN in kinds:
        kinds[(kinds == UNKNOWN) & all_are(~_matching(texts, LIKE_A_VALUE))] = _TEXTS

    offsets = np.zeros(len(kinds), np.int64)
    floats_offsets, firsts = np.full(len(kinds), -1), bounds[:-1] * 8
    has_nulls = np.logical_or.reduceat(is_null, bounds[:-1])
    if _INTEGERS in kinds or _FLOATS in kinds:
        floats = np.where(is_number, _cast(texts, is_number, pa.float64()), np.nan)
        offsets = firsts + store.add(floats)
        is_exact = all_are(is_number) & (~has_nulls | all_are(np.abs(floats) < EXACT_IN_FLOAT32))
        floats_offsets = np.where((kinds == _INTEGERS) & is_exact, offsets, -1)
    if _INTEGERS in kinds:
        integers = np.where(is_integer, _cast(texts, is_integer, pa.int64()), 0)
        offsets = np.where(kinds == _INTEGERS, firsts + store.add(integers), offsets)
    if times is not None:
        offsets = np.where(kinds == _DATES, firsts + store.add(np.where(is_null, 0, times)), offsets)

    places: list[Place | None] = [(*pair, ()) for pair in zip(offsets.tolist(), floats_offsets.tolist())]
    for at in (has_nulls & ((kinds == _INTEGERS) | (kinds == _DATES))).nonzero()[0].tolist():
        nulls = is_null[bounds[at] : bounds[at + 1]].nonzero()[0]
        places[at] = int(offsets[at]), int(floats_offsets[at]), tuple(nulls.tolist())
    for at in ((kinds == _NULLS) | (kinds == _TEXTS)).nonzero()[0].tolist():
        places[at] = None
    return PlainColumn(kinds.tolist(), places)


def _matching(texts: Any, regex: str) -> Array:
    return values_of(pc.match_substring_regex(texts, f"^(?:{regex})$"), np.dtype(bool))


def _cast(texts: Any, chosen: Array, kind: Any) -> Any:
    """The chosen texts as 64-bit values, among arbitrary ones; None if some are no such values, as 30 February."""
    validity = pa.py_buffer(np.packbits(chosen, bitorder="little"))
    only_chosen = pa.Array.from_buffers(texts.type, len(texts), [validity, *texts.buffers()[1:]])
    try:
        return values_of(only_chosen.cast(kind), FLOATS if kind == pa.float64() else INTEGERS)
    except pa.ArrowInvalid:
        return None
