"""Natural order: shard_2 before shard_10, folder by folder, with ties by bytes."""

import re

from padcli.sources.stored import Stored

_DIGITS = re.compile("([0-9]+)")
_AS_ZERO = str.maketrans("123456789", "0" * 9)


def natural_order(names: list[str]) -> list[int]:
    """The positions of the names, in order. One pass over them all, as a key for each is much slower."""
    text = "\0".join(names).replace("/", "\1")
    order = sorted(range(len(names)), key=text.split("\0").__getitem__)
    if len(names) < 2 or len(set(text.translate(_AS_ZERO).split("\0"))) == 1:
        return order  # numbers of equal width
    parts = _DIGITS.split(text)
    numbers = [digits.lstrip("0") for digits in parts[1::2]]
    parts[1::2] = [f"\2{chr(len(digits) + 2)}{digits}" for digits in numbers]
    return sorted(order, key="".join(parts).split("\0").__getitem__)


def in_order(arrays: list[Stored]) -> list[Stored]:
    return [arrays[at] for at in natural_order([array.path for array in arrays])]


def naturally(names: list[str]) -> list[str]:
    return [names[at] for at in natural_order(names)]
