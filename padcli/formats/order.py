"""Natural order: shard_2 before shard_10, folder by folder, with ties by bytes."""

import re
from collections.abc import Iterable
from typing import TypeVar

from padcli.formats.base import SourceArray

A = TypeVar("A", bound=SourceArray)
_NUMBER = re.compile("0*([0-9]+)")


def natural_key(path: str) -> str:
    """A slash sorts first, then numbers, the shorter before the longer, then all other text."""
    path = path.replace("/", "\1")
    return _NUMBER.sub(lambda number: f"\2{chr(len(number[1]) + 2)}{number[1]}", path) + "\0" + path


def in_order(arrays: Iterable[A]) -> list[A]:
    return sorted(arrays, key=lambda array: natural_key(array.path))
