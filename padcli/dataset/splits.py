"""Keep training, validation and test data apart."""

import re
from collections.abc import Collection, Sequence

from padcli.errors import PolicyError
from padcli.formats.base import SourceArray

# A whole word, also in camel case: trainX and xTest, but not strain or CONTEST.
_WORDS = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:(train(?:ing)?)|(e?val|valid(?:ation)?|dev)|(test(?:ing)?))(?:_?(?:set|data))?)"
    r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)
_UNNUMBERED = str.maketrans("123456789", "0" * 9)


def splits_in(name: str) -> tuple[int | None, ...]:
    """A number for each split that it names."""
    return tuple(found.lastindex for found in _WORDS.finditer(name))


def refuse_mixed_splits(paths: Sequence[tuple[SourceArray, str]], given: Collection[str]) -> None:
    """`paths` has arrays with the part of their path to judge. A name given as a SOURCE was asked for."""
    everything = "/".join([path for _, path in paths])
    lower = everything.lower()  # two quick ways out, as matching each path is slow
    if sum(any(word in lower for word in words) for words in (["train"], ["val", "dev"], ["test"])) < 2:
        return
    names = set(everything.translate(_UNNUMBERED).split("/"))
    if len({split for name in names for split in splits_in(name)}) < 2:
        return
    seen: dict[tuple[int | None, ...], tuple[int | None, str]] = {}
    for array, path in paths:
        asked = array.outer_file in given
        above: tuple[int | None, ...] = (array.source,)  # train_data/train and train_data/test part at the second
        for found in _WORDS.finditer(path, (array.root or len(path)) if asked else 0):
            name = path[: found.end()] + path[found.end() :].partition("/")[0]
            split, other = seen.setdefault(above, (found.lastindex, name))
            if split != found.lastindex:
                raise PolicyError(
                    f"'{other}' and '{name}' look like different splits, and padcli does not mix those unasked. "
                    "Pad each by itself: give it as the SOURCE, name it in a field's from, or exclude the other. "
                    "To mix them, give both as SOURCEs, or match both with * in from."
                )
            above += (split,)
