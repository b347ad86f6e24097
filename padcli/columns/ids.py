"""How ids are written: which texts are one id, and which are only equal as integers."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from padcli.base.arrays import Array

_WHOLE = re.compile(r"([+-]?[0-9]+)\.0*|[+-]?[0-9](?:\.[0-9]+)?[eE]\+[0-9]{1,2}")  # as pandas and R write floats
_LONGEST_IN_STRINGS = 64
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")


def as_texts(ids: Iterable[object]) -> list[str]:
    """Ids as text, whether they are stored as bytes, text or numbers. 7.0 becomes 7, and 1e+05 becomes 100000."""
    texts = [name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name) for name in ids]
    return [_without_float_form(text) if "." in text or "+" in text else text for text in texts]


def as_array(texts: list[str]) -> Array:
    """Ids as an array. One of strings sorts far quicker, but gives every id the room of the longest."""
    return np.array(texts, str if max(map(len, texts), default=0) <= _LONGEST_IN_STRINGS else object)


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
    """One id as text."""
    return as_texts(ids[number : number + 1].tolist())[0]
