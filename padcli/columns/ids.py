"""A column of ids, which holds int64 if all are stored as integers, and otherwise text.

This module says which texts are one id, and which are only equal as integers.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from padcli.base.arrays import Array

_WHOLE = re.compile(r"([+-]?[0-9]+)\.0*|[+-]?[0-9](?:\.[0-9]+)?[eE]\+[0-9]{1,2}")  # as pandas and R write floats
_LONGEST_IN_STRINGS = 64
_AT_ONCE = 2**14
_MASKED_SLASH = "\N{DIVISION SLASH}"
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")


def as_texts(ids: Iterable[object]) -> list[str]:
    """Ids as text, whether they are stored as bytes, text or numbers. 7.0 becomes 7, and 1e+05 becomes 100000."""
    texts: list[Any] = list(ids)
    if set(map(type, texts)) != {str}:
        texts = [name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name) for name in texts]
    return [_without_float_form(text) if "." in text or "+" in text else text for text in texts]


def as_array(texts: list[str]) -> Array:
    """Ids as an array. One of strings sorts far quicker, but gives every id the room of the longest."""
    return np.array(texts, str if max(map(len, texts), default=0) <= _LONGEST_IN_STRINGS else object)


def as_ids(stored: Array) -> Array:
    """Stored values as a column of ids."""
    if stored.dtype.kind in "iu" and stored.max(initial=0) < 2**63:
        return stored.astype(np.int64, copy=False)
    return as_array(as_texts(stored.tolist()))


def of_one_kind(columns: Sequence[Array]) -> list[Array]:
    """Columns of ids as text, unless all hold integers."""
    if all(ids.dtype.kind == "i" for ids in columns):
        return list(columns)
    return [as_array(texts_of(ids)) if ids.dtype.kind == "i" else ids for ids in columns]


def texts_of(ids: Array) -> list[str]:
    """A column of ids as a list."""
    return list(map(str, ids.tolist()))


def of_parts(parts: Sequence[Array]) -> Array:
    """Ids made of several columns, with / between the parts. A / within a part is masked until `with_slashes`."""
    texts = ([text.replace("/", _MASKED_SLASH) for text in as_texts(part.tolist())] for part in parts)
    return as_array(list(map("/".join, zip(*texts))))


def parts_of(ids: Array, count: int) -> list[Array]:
    """The columns, as text, that `of_parts` made these ids of."""
    rows = [text.split("/") for text in ids.tolist()]
    return [as_array([row[at].replace(_MASKED_SLASH, "/") for row in rows]) for at in range(count)]


def with_slashes(ids: Array) -> Array:
    """Ids of several parts as they are written. They stay masked if that would make two of them equal."""
    masked = texts_of(ids)
    written = [text.replace(_MASKED_SLASH, "/") for text in masked]
    return ids if written == masked or len(set(written)) < len(set(masked)) else as_array(written)


def in_blocks(ids: Array) -> list[Array]:
    """A column of ids in parts, each of which may be turned into Python's objects at once."""
    return [ids[first : first + _AT_ONCE] for first in range(0, len(ids), _AT_ONCE)]


def as_json(ids: Array) -> Iterator[bytes]:
    """A column of ids as a JSON list of texts, a part at a time."""
    for number, block in enumerate(in_blocks(ids)):
        yield (b", " if number else b"[") + json.dumps(texts_of(block))[1:-1].encode()
    yield b"]"


def _without_float_form(text: str) -> str:
    if not (number := _WHOLE.fullmatch(text)):
        return text
    if number[1]:
        return number[1]
    return str(int(value)) if (value := Decimal(text)) == int(value) else text


def rounded_id(texts: Iterable[str]) -> str | None:
    """What is wrong if some id is a number that lost its last digits when it was written."""
    for text in texts:
        if "+" in text and (number := _WHOLE.fullmatch(text)) and not number[1]:
            is_from_excel = "E" in text and "." in text  # which shows six digits of a long number
            if is_from_excel or abs(Decimal(text)) >= 2**53:
                return (
                    f"it has the id {text}, which was rounded when it was written, so different ids may have become "
                    "equal. Save the ids as text"
                )
    return None


def comparable(name: str) -> str:
    """An id in the form that is compared. An accent may be one character or two, as macOS and editors differ."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def by_value(name: Any) -> Any:
    """An id's value if it is an integer, so that 7, 007 and 7.0 are equal; otherwise its comparable text."""
    if not isinstance(name, str):
        return name
    return int(text) if _INTEGER.fullmatch(text := _without_float_form(name)) else comparable(name)


def id_at(ids: Array, number: int) -> str:
    """One of some stored ids, as text."""
    return as_texts(ids[number : number + 1].tolist())[0]
