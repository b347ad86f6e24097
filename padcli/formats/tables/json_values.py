"""From the JSON values under one key to the leaves that they have, and to the cells of each leaf."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np

from padcli.base.arrays import Array, DType, Ints, boundaries
from padcli.formats.tables.cells import EXACT_IN_FLOAT64, OTHER, TEXT, Cells, Descent, Leaf, Steps

MOST_KEYS = 256  # an object with more is a map from data to values, and only its usual keys are columns
_NULL = type(None)
_INT64, _UINT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64)
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", int: "a number"}
_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}, "O": {str, int, float, bool}}
_PLAIN: dict[tuple[type, bool], Any] = {
    (int, False): msgspec.json.Decoder(list[int]),
    (int, True): msgspec.json.Decoder(list[list[int]]),
    (float, False): msgspec.json.Decoder(list[float]),
    (float, True): msgspec.json.Decoder(list[list[float]]),
}

# Python writes NaN and Infinity, which are no JSON. Numbers that nobody writes stand in for them until they are read.
_STAND_INS = {b"NaN": b"-0e-99999", b"Infinity": b"1e99999"}
_TEXT_OR_NOT_FINITE = re.compile(rb'"(?:[^"\\\n]|\\.)*+"|NaN|Infinity')
_NUMBERS_AT_ONCE = 2**18  # bytes of text, few enough to stay in the processor's cache


class BadValueError(Exception):
    """A value that does not fit its column, in the row of this number."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem


def as_strict_json(text: bytes) -> bytes:
    """The text with a stand-in for each NaN and Infinity."""
    return _TEXT_OR_NOT_FINITE.sub(lambda found: _STAND_INS.get(found[0], found[0]), text)


def as_one_array(texts: Sequence[Any]) -> bytes:
    """Some JSON texts as the text of one array."""
    return b"".join([b"[", b",".join(texts), b"]"])


def parsed(text: bytes) -> list[Any]:
    """The values in the text of an array."""
    if _STAND_INS[b"NaN"] not in text:
        with suppress(msgspec.DecodeError):  # for a number beyond any float, which Python reads as infinite
            return list(msgspec.json.decode(text))
    return list(json.loads(text.replace(_STAND_INS[b"NaN"], b"NaN")))


def usual_keys(objects: Sequence[dict[str, Any]], asked: Collection[str] | None) -> tuple[list[str], bool]:
    """The keys of these objects that are columns, and whether there are others."""
    keys = every_key = list(dict.fromkeys(chain.from_iterable(objects)))
    if asked is not None:
        keys = [key for key in keys if all(name in asked for name in key.split("/"))]
    elif len(keys) > MOST_KEYS:
        keys = [key for key, count in Counter(chain.from_iterable(objects)).items() if 2 * count >= len(objects)]
    return keys, len(keys) < len(every_key)


def leaves_in(values: list[Any], steps: Steps, asked: Collection[str] | None) -> Iterator[Leaf]:
    """Every leaf that some of the values have. `steps` lead to the values."""
    types = set(map(type, values)) - {_NULL}
    if list in types and len(types) > 1:  # the first value decides, so that an error names the line that differs
        is_list = type(next(value for value in values if value is not None)) is list
        types = {list} if is_list else types - {list}
    if dict in types:
        objects = [value for value in values if type(value) is dict]
        keys, has_others = usual_keys(objects, asked)
        for key in keys:
            yield from leaves_in([one.get(key) for one in objects], (*steps, key), asked)
        if has_others:
            yield Leaf((*steps, "*"), OTHER)
    if list in types:
        items = list(chain.from_iterable(value for value in values if type(value) is list))
        yield from leaves_in(items, (*steps, None), asked)
    if float in types:
        yield Leaf(steps, _FLOAT64)
    elif int in types:
        is_huge = max(value for value in values if type(value) is int) >= 2**63
        yield Leaf(steps, _UINT64 if is_huge else _INT64)
    elif bool in types:
        yield Leaf(steps, np.dtype(bool))
    elif str in types:
        yield Leaf(steps, TEXT)
    elif not types:
        yield Leaf(steps, None)


def cells_in(values: list[Any], leaf: Leaf) -> Cells:
    """One leaf of the values under its first key, one for each row. Raises `BadValueError`."""
    rows = Descent(len(values))
    for step in leaf.steps[1:]:
        has_nulls = _require(values, {list if step is None else dict}, leaf, rows)
        if step is not None:
            values = [value.get(step) if value else None for value in values]
            continue
        if has_nulls:
            rows.mark_null(_nulls(values))
            values = [value or () for value in values]
        rows.descend(boundaries(np.fromiter(map(len, values), np.int64, len(values))))
        values = list(chain.from_iterable(values))
    dtype = _INT64 if leaf.dtype is None else leaf.dtype
    if not _require(values, _TYPES[dtype.kind], leaf, rows):
        return rows.cells(_as_array(values, dtype, rows), None, leaf.floats)
    filled = _as_array([0 if value is None else value for value in values], dtype, rows)
    return rows.cells(filled, _nulls(values), leaf.floats)


def _nulls(values: list[Any]) -> Array:
    return np.array([value is None for value in values], bool)


def _require(values: list[Any], types: Collection[type], leaf: Leaf, rows: Descent) -> bool:
    """Raise unless each value is null or of one of these types. Returns whether any is null."""
    found = set(map(type, values))
    if wrong := found - {_NULL, *types}:
        at = next(at for at, value in enumerate(values) if type(value) in wrong)
        has, usual = (_JSON_NAMES.get(kind, "a number") for kind in (type(values[at]), next(iter(types))))
        usual = "a string or a number" if str in types else usual
        problem = f"has {has} under '{leaf.name}', {json.dumps(values[at])[:40]}, where other lines have {usual}"
        raise BadValueError(int(rows.row_of(np.array(at))), problem)
    return _NULL in found


def _as_array(values: list[Any], dtype: DType, rows: Descent) -> Array:
    """The values in this dtype. No integer is ever rounded."""
    if dtype == TEXT:
        return np.fromiter(map(str, values), object, len(values))
    suspects: Sequence[int] = range(len(values))
    with suppress(OverflowError):
        array = np.fromiter(values, dtype, len(values))
        suspects = (np.abs(array) >= 2.0**53).nonzero()[0].tolist() if dtype.kind == "f" else ()
    for at in suspects:
        if type(values[at]) is int and not _holds(dtype, values[at]):
            problem = f"has {values[at]}, and no dtype holds both that and the column's other numbers"
            raise BadValueError(int(rows.row_of(np.array(at))), problem)
    return array


def _holds(dtype: DType, number: int) -> bool:
    if dtype.kind == "f":
        return number.bit_length() <= 1023 and float(number) == number
    return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)


def plain_numbers(text: bytes, key: str) -> tuple[Leaf, Cells] | None:
    """The leaf and the cells of an array of numbers, or of lists of them; None if it holds anything else.

    The parser checks the types, which is far quicker than asking each value for its own.
    """
    kind, is_list = float if b"." in text else int, text.startswith(b"[[")
    if _STAND_INS[b"NaN"] in text:
        return None
    try:
        values = _PLAIN[kind, is_list].decode(text)
        rows, items = Descent(len(values)), chain.from_iterable(values) if is_list else values
        if is_list:
            rows.descend(boundaries(np.fromiter(map(len, values), np.int64, len(values))))
        numbers = np.fromiter(items, kind, rows.bounds[-1])
    except (msgspec.MsgspecError, OverflowError, RecursionError):
        return None
    if not len(numbers) or (kind is float and np.abs(numbers).max() >= EXACT_IN_FLOAT64):
        return None
    return Leaf((key, None) if is_list else (key,), numbers.dtype), rows.cells(numbers)


def integer_lists(texts: Sequence[Any]) -> Cells | None:
    """The cells of valid JSON texts that are all flat lists of integers of up to 8 digits, as token ids are, or None.

    Making a Python object of each number would take most of a job's time.
    """
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    shares = boundaries(sizes)[:-1] // _NUMBERS_AT_ONCE
    firsts = [*np.unique(shares, return_index=True)[1].tolist(), len(texts)]
    parts = []
    for first, stop in pairwise(firsts):
        if (part := _integers(b"".join([b" " * 8, *texts[first:stop]]), sizes[first:stop])) is None:
            return None
        parts.append(part)
    values, lengths = map(np.concatenate, zip(*parts))
    rows = Descent(len(texts))
    rows.descend(boundaries(lengths))
    return rows.cells(values) if len(values) else None


def _integers(text: bytes, sizes: Ints) -> tuple[Ints, Ints] | None:
    """The numbers in lists of these sizes in bytes, which follow 8 spaces, and how many each list has."""
    letters, bounds = np.frombuffer(text, np.uint8), boundaries(sizes) + 8
    is_flat = (letters[bounds[:-1]] == ord("[")).all() and np.count_nonzero(letters > ord("9")) == 2 * len(sizes)
    if not is_flat or b"." in text or b'"' in text:
        return None
    is_digit = letters - np.uint8(ord("0")) < 10
    before, last = (is_digit[:-1] != is_digit[1:]).nonzero()[0].reshape(-1, 2).T
    unused_bits = (before - last + 8) << 3
    if unused_bits.min(initial=0) < 0:
        return None
    # The 8 bytes that end with a number's last digit, as one word, in which pairs of digits are then summed thrice.
    words: Array = np.ndarray((len(text) - 7,), "<u8", text, 0, (1,))[last - 7]
    words &= np.uint64(0x0F0F0F0F0F0F0F0F) << unused_bits.view(np.uint64)
    for bits, power, mask in ((8, 10, 0x00FF00FF00FF00FF), (16, 100, 0x0000FFFF0000FFFF), (32, 10_000, 2**32 - 1)):
        words *= np.uint64((power << bits) + 1)
        words >>= np.uint64(bits)
        words &= np.uint64(mask)
    numbers = words.view(np.int64)
    if b"-" in text:
        np.negative(numbers, out=numbers, where=letters[before] == ord("-"))
    return numbers, np.diff(last.searchsorted(bounds))
