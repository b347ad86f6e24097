"""`categories`: a list of names, and the place in it of each text or integer."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any
from unicodedata import normalize

import numpy as np
from xxhash import xxh32_intdigest

from padcli.base.arrays import Array, Ints
from padcli.base.stamps import stamp_of
from padcli.base.words import shown
from padcli.errors import PolicyError

Stated = str | tuple[str | int, ...]  # the path of a file, or the names
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_MOST_IN_A_TABLE = 2**22  # of the integers from the least name to the greatest


class Categories:
    """Some names. Each one's code is its place among them, and anything else gets a negative one."""

    def __init__(self, names: Sequence[str], stated: Stated) -> None:
        self.names, self._stated = list(names), stated
        self.source = source = shown(stated) if isinstance(stated, str) else "categories"
        self._code_of: dict[object, int] = {}
        for code, name in enumerate(names):
            if not name.strip():
                raise PolicyError(f"Name {code + 1:,} of {source} is blank. Fill it in, or remove it.")
            if self._code_of.setdefault(normalize("NFC", name), code) != code:
                raise PolicyError(f"'{name}' is twice in {source}, so it would have two codes. Keep one.")

    def __reduce__(self) -> tuple[object, ...]:
        return categories_in, (self._stated,)  # so that a worker builds its tables once

    @cached_property
    def has_words(self) -> bool:
        """Whether some name is no integer."""
        return not all(map(_INTEGER.fullmatch, self.names))

    def codes(self, values: Array) -> Ints:
        """The code of each value. That of a text which is not listed is its `unlisted_code`."""
        if values.dtype.kind in "iu" and (values.dtype != np.uint64 or values.max(initial=0) < 2**63):
            return self._of_integers(values)
        if values.dtype.kind in "biufc":
            distinct, places = np.unique(values, return_inverse=True)
            return np.array(list(map(self._code, distinct.tolist())), np.int64)[places].reshape(values.shape)
        items = values.reshape(-1).tolist()
        codes = np.fromiter(map(self._code_of.get, items, repeat(-1)), np.int64, len(items))
        if len(others := (codes < 0).nonzero()[0].tolist()):
            spelt_otherwise = {item: self._code(item) for item in {items[at] for at in others}}
            codes[others] = [spelt_otherwise[items[at]] for at in others]
        return codes.reshape(values.shape)

    def _code(self, value: object) -> int:
        """The code of a value that may be written otherwise: as bytes, with other accents, or as 7.0 for 7."""
        if value is None:  # a null, which its row is marked as
            return 0
        text = as_name(value)
        spellings = (
            [text, text.lower(), str(int(value))] if isinstance(value, bool) else [text, text.removesuffix(".0")]
        )
        return next((self._code_of[one] for one in spellings if one in self._code_of), unlisted_code(text))

    @cached_property
    def _integers(self) -> tuple[Ints, Ints]:
        """The names that are integers, ascending, and their codes. 7 goes before 007, which it also finds."""
        named = [
            (int(name), name != str(int(name)), code)
            for code, name in enumerate(self.names)
            if _INTEGER.fullmatch(name)
        ]
        code_of = {number: code for number, _, code in sorted(named, reverse=True)} or {0: -1}
        return np.array(list(code_of)[::-1]), np.array(list(code_of.values())[::-1])

    @cached_property
    def _table(self) -> Ints:
        """The code of every integer from one below the least name to one above the greatest."""
        integers, codes = self._integers
        table = np.full(integers[-1] - integers[0] + 3, -1)
        table[integers - integers[0] + 1] = codes
        return table

    def _of_integers(self, values: Array) -> Ints:
        integers, codes = self._integers
        if integers[-1] - integers[0] < max(_MOST_IN_A_TABLE, 4 * len(integers)):
            return np.asarray(self._table.take(np.subtract(values, integers[0] - 1, dtype=np.int64), mode="clip"))
        places = np.minimum(integers.searchsorted(values.astype(np.int64)), len(integers) - 1)
        return np.where(integers[places] == values, codes[places], -1)


def as_name(value: object) -> str:
    """A stored value as the text that is looked up."""
    return normalize("NFC", value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def unlisted_code(name: str) -> int:
    """A negative number by which a name can be found again, for the error if a kept sequence has it."""
    return -2 - xxh32_intdigest(name.encode(errors="replace"))


def categories_in(stated: Stated) -> Categories:
    """What the setting lists, or the file that it names."""
    return _of_file(stated, stamp_of(stated)) if isinstance(stated, str) else _of_list(stated)


def with_names_listed(policy: dict[str, Any]) -> dict[str, Any]:
    """A policy with the names in place of each file of categories, so that the codes can be read without it."""
    fields = {}
    for name, field in policy["fields"].items():
        is_file = isinstance(field.get("categories"), str)
        fields[name] = field | {"categories": categories_in(field["categories"]).names} if is_file else field
    return policy | {"fields": fields}


@lru_cache(32)
def _of_list(names: tuple[str | int, ...]) -> Categories:
    return Categories(list(map(str, names)), names)


@lru_cache(8)
def _of_file(path: str, stamp: object) -> Categories:
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = file.read().rstrip(" \t\n").split("\n")
    except UnicodeDecodeError:
        raise PolicyError(f"The categories in {shown(path)} are not UTF-8 text. Save them as UTF-8.") from None
    except OSError as error:
        problem = f"Cannot read the categories in {shown(path)}: {error.strerror}"
        way = "Write a name on each line of that file, whose path starts at the policy's folder, or give a list."
        raise PolicyError(f"{problem}. {way}") from None
    return Categories([line.strip(" \t") for line in lines], path)
