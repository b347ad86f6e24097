"""Numbers and lists, as messages spell them."""

import os
import re
from collections.abc import Iterable
from itertools import chain, count


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: "1 file", "1,200 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], most: int = 4) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def percent(part: int, whole: int) -> str:
    """A share as text. One that is not zero never reads "0.0%"."""
    share = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.05 else f"{share:.1f}%"


def size(count: float) -> str:
    """A number of bytes as text, such as "1.5 GB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} PB"


def shown(path: str) -> str:
    """A path as a message gives it: relative to the current folder if it lies within that."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def unused(path: str) -> str:
    """The path, or with a number before its suffix if something is there already. Advice must replace no file."""
    stem, suffix = os.path.splitext(path)
    candidates = chain([path], (f"{stem}{number}{suffix}" for number in count(2)))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def unnumbered(names: Iterable[str]) -> list[str]:
    """The names with 0 for each number, so that those of one series are equal."""
    return re.sub("[0-9]+", "0", "\0".join(names)).split("\0")


def differing_parts(names: list[list[str]]) -> list[list[str]]:
    """Lists of words, without those that all of them begin or end with."""
    first = len(os.path.commonprefix(names))
    last = len(os.path.commonprefix([name[first:][::-1] for name in names]))
    return [name[first : len(name) - last] for name in names]


def escaped(text: str) -> str:
    """A pattern that matches just this text."""
    return re.sub(r"[\\*{}]", r"\\\g<0>", text)
