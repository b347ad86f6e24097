"""Natural order: shard_2 before shard_10, folder by folder, with ties by bytes."""

import re
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from padcli.formats.base import SourceArray

T = TypeVar("T")
A = TypeVar("A", bound=SourceArray)
_NUMBER = re.compile("0*([0-9]+)")
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_LITTER = ("__MACOSX", "lost+found")


def naturally(items: Iterable[T], path_of: Callable[[T], str]) -> list[T]:
    """A slash sorts first, then numbers, the shorter before the longer, then all other text."""
    items = sorted(items, key=path_of)  # which settles the ties
    paths = "\0".join(map(path_of, items))  # so that each step below is one call
    if len(set(paths.translate(_DIGITS_AS_ZERO).split("\0"))) == 1:  # they are numbered with equal widths
        return items
    parts = _NUMBER.split(paths.replace("/", "\1"))
    parts[1::2] = [f"\2{chr(len(number) + 2)}{number}" for number in parts[1::2]]
    keys = "".join(parts).split("\0")
    return [items[at] for at in sorted(range(len(items)), key=keys.__getitem__)]


def in_walking_order(names: Iterable[str]) -> list[str]:
    """A folder's entries, without the hidden ones."""
    return naturally([name for name in names if name[0] != "." and name not in _LITTER], str)


def in_order(arrays: Iterable[A]) -> list[A]:
    return naturally(arrays, attrgetter("path"))
