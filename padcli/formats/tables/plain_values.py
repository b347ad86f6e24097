"""Type and decode CSV in pieces, where its rows and values are written as programs write them.

A *piece* is a whole small file, or a stretch of a large one. Each gets the type that `csv_values` would give it alone,
so the result does not depend on its neighbours.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from padcli.base.arrays import Array, Ints
from padcli.formats.tables import Place, Store
from padcli.formats.tables.cells import EXACT_IN_FLOAT32, FLOATS, INTEGERS, TEXT
from padcli.formats.tables.csv_rows import Dialect
from padcli.formats.tables.csv_values import (
    FLOAT_STYLE,
    INTEGER_STYLE,
    ISO_STYLE,
    LIKE_A_VALUE,
    MISSING,
    STYLES,
    Verdict,
    is_text,
)
from padcli.formats.tables.nesting import values_of
from padcli.formats.tables.text import ISO_DATE, TIMES

UNKNOWN, _NULLS, _INTEGERS, _LONG_INTEGERS, _FLOATS, _DATES, _TEXTS = range(7)
PLAIN_VERDICTS = {
    _NULLS: Verdict(None),
    _INTEGERS: Verdict(INTEGERS, STYLES.index(INTEGER_STYLE)),
    _LONG_INTEGERS: Verdict(INTEGERS, STYLES.index(INTEGER_STYLE)),  # which a float might round
    _FLOATS: Verdict(FLOATS, STYLES.index(FLOAT_STYLE), is_verbatim=False),
    _DATES: Verdict(TEXT, STYLES.index(ISO_STYLE), times=TIMES.name),
    _TEXTS: Verdict(TEXT),
}
_INTEGER = r"0|-?[1-9]\d{0,17}|[1-8]\d{18}"
_DECIMAL = r"-?(?:\d+\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|(?i:nan|inf))"
_DATE = rf"{ISO_DATE}(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?)?"
_MOST_DIGITS = 15  # of an integer that a float is sure to hold


TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt):?", re.IGNORECASE)
_IN_NUMBERS = b"0123456789-+.eEnNaAiIfF"
# What shows that a point in a file may separate thousands, by the file's separator.
_DECIMAL_COMMA = {",": re.compile(rb'"[+-]?[\d.]+,\d+"'), ";": re.compile(rb"\d,\d|\d\.\d\d\d(?!\d)")}
_DIGITS_AROUND_A_COMMA = re.compile(rb"\d,\d")


def plain_rows(dialect: Dialect, text: bytes) -> bytes | None:
    """Some lines below the header, if each is one row of data and nothing casts doubt on a decimal point."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if text[-2:-1] == b"\n" or text[-1:] != b"\n":
        text = (text.rstrip(b"\n") if len(dialect.header) > 1 else text.removesuffix(b"\n")) + b"\n"
    if b"\r" in text or dialect.has_empty_line(text) or not dialect.is_simple(text):
        return None
    return None if may_have_decimal_commas(dialect, text) else text


def may_have_decimal_commas(dialect: Dialect, text: bytes) -> bool:
    if (b'"' if dialect.separator == "," else b",") not in text and dialect.separator != ";":
        return False
    return bool(_DECIMAL_COMMA.get(dialect.separator, _DIGITS_AROUND_A_COMMA).search(text))


def may_end_in_totals(dialect: Dialect, rows: bytes) -> bool:
    """Whether the last of some plain rows has no first cell, or calls itself a total."""
    last_line = rows[rows.rfind(b"\n", 0, -1) + 1 :]
    first_cell = last_line.partition(dialect.separator.encode())[0].strip(b'" \n').decode(errors="replace")
    return not first_cell or bool(TOTAL.fullmatch(first_cell))


class PlainColumn(NamedTuple):
    """One column of some pieces."""

    kinds: Ints  # of each piece's values
    is_null: Array
    floats: Array | None  # NaN where a cell is no number; None if all the numbers are integers
    integers: Array | None  # its integers and times, and 0 for any other cell; None if no piece has only those

    def places(self, bounds: Ints, store: Store) -> list[Place | None]:
        """Keep the values, and return where those of each piece lie."""
        kinds, is_null, floats, integers = self
        is_whole = np.isin(kinds, (_INTEGERS, _LONG_INTEGERS, _DATES))
        has_nulls = np.logical_or.reduceat(is_null, bounds[:-1])
        offsets, floats_offsets = bounds[:-1] * 8, np.full(len(kinds), -1)
        if floats is None and integers is not None and _INTEGERS in kinds:
            floats = np.where(is_null, np.nan, integers)
        if floats is not None:
            offsets = offsets + store.add(floats)
            is_exact = ~has_nulls | ~np.logical_or.reduceat(np.abs(floats) >= EXACT_IN_FLOAT32, bounds[:-1])
            floats_offsets = np.where((kinds == _INTEGERS) & is_exact, offsets, -1)
        if integers is not None:
            offsets = np.where(is_whole, bounds[:-1] * 8 + store.add(integers), offsets)
        places: list[Place | None] = [(*pair, ()) for pair in zip(offsets.tolist(), floats_offsets.tolist())]
        for at in (has_nulls & is_whole).nonzero()[0].tolist():
            nulls = is_null[bounds[at] : bounds[at + 1]].nonzero()[0]
            places[at] = int(offsets[at]), int(floats_offsets[at]), tuple(nulls.tolist())
        for at in ((kinds == _NULLS) | (kinds == _TEXTS)).nonzero()[0].tolist():
            places[at] = None
        return places

    @property
    def numbers(self) -> Array | None:
        """The values of a lone piece, if they are numbers, times or nulls."""
        if self.kinds[0] == _NULLS:
            return np.zeros(len(self.is_null), INTEGERS)
        return self.floats if self.kinds[0] == _FLOATS else self.integers


def plain_column(texts: Any, bounds: Ints) -> PlainColumn:
    """Decode a column of strings, in which the rows of each piece lie between two of these bounds."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    lengths = offsets[1:] - offsets[:-1]
    is_null = lengths == 0

    def all_are(flags: Array) -> Array:
        """For each piece, whether each of its cells is null or has its flag set."""
        return np.asarray(np.logical_and.reduceat(flags | is_null, bounds[:-1]))

    if numbers := _only_numbers(texts, offsets, lengths):
        is_integer, is_decimal, floats = numbers
        is_whole = ~is_decimal & ~is_null  # as -0 is, though it does not print as an integer
    elif len(bounds) == 2 and is_text(texts):
        return PlainColumn(np.array([_TEXTS]), is_null, None, None)
    else:
        is_integer, is_decimal, floats = _matching(texts, _INTEGER), _matching(texts, _DECIMAL), None
        is_whole = is_integer
        if not (is_integer | is_decimal | is_null).all():
            is_null |= _matching(texts, MISSING)
            is_whole = _matching(texts, r"-?\d+")
    is_short = lengths <= _MOST_DIGITS
    is_number = is_decimal | (is_whole & is_short)
    kinds = np.where(all_are(is_number) & ~all_are(~is_decimal), _FLOATS, UNKNOWN)
    for kind, flags in (_LONG_INTEGERS, is_integer), (_INTEGERS, is_integer & is_short), (_NULLS, is_null):
        kinds[all_are(flags)] = kind
    integers = None
    if _INTEGERS in kinds or _LONG_INTEGERS in kinds:
        integers = np.where(is_integer, _cast(texts, is_integer, pa.int64()), 0)
    if _FLOATS in kinds:
        floats = np.where(is_number, _cast(texts, is_number, pa.float64()) if floats is None else floats, np.nan)
    if UNKNOWN in kinds:
        is_date = _matching(texts, _DATE)
        has_dates = (kinds == UNKNOWN) & all_are(is_date)
        if has_dates.any() and (times := _cast(texts, is_date, pa.timestamp("us"))) is not None:
            kinds[has_dates], integers = _DATES, np.where(is_date, times, 0 if integers is None else integers)
    if UNKNOWN in kinds and len(kinds) > 1:
        kinds[(kinds == UNKNOWN) & all_are(~_matching(texts, LIKE_A_VALUE))] = _TEXTS
    return PlainColumn(kinds, is_null, floats if _FLOATS in kinds else None, integers)


def _only_numbers(texts: Any, offsets: Array, lengths: Array) -> tuple[Array, Array, Array | None] | None:
    """Which cells are integers as they print and which are decimals, and all as floats; None if some are no numbers.

    A regular expression would take longer than all the rest of reading them.
    """
    text = texts.buffers()[2][: offsets[-1]].to_pybytes() if offsets[-1] else b""
    if text.translate(None, _IN_NUMBERS):
        return None
    letters, is_filled = np.frombuffer(text + b"  ", np.uint8), lengths > 0
    is_mark = (letters > ord("9")) | (letters == ord("."))
    first = letters[offsets[:-1]]
    is_signed = first == ord("-")
    if is_mark.any():
        if (floats := _cast(texts, is_filled, pa.float64())) is None:
            return None
        is_decimal = is_filled & np.logical_or.reduceat(is_mark, offsets[:-1])
    elif text.count(b"-") == np.count_nonzero(is_filled & is_signed & (lengths > 1)) and b"+" not in text:
        floats, is_decimal = None, np.zeros(len(lengths), bool)
    else:
        return None
    is_integer = is_filled & ~is_decimal
    if is_integer.any():
        if lengths[is_integer].max() > 18:
            return None
        has_zero = np.where(is_signed, letters[offsets[:-1] + 1] == ord("0"), (first == ord("0")) & (lengths > 1))
        is_integer &= ~has_zero & (first != ord("+"))
    return is_integer, is_decimal, floats


def kind_of_all(kinds: Sequence[int]) -> int:
    """The kind of a column whose pieces have these kinds, in order."""
    filled = [kind for kind in kinds if kind != _NULLS] or [_NULLS]
    if filled[0] == _TEXTS or len(set(filled)) == 1:
        return filled[0]
    others = set(filled) - {_INTEGERS}
    return others.pop() if others in ({_FLOATS}, {_LONG_INTEGERS}) else UNKNOWN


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
