"""Keep training, validation and test data apart."""

import re
from collections.abc import Collection, Sequence

from padcli.errors import PolicyError
from padcli.sources.stored import Stored

_WORDS = re.compile(r"(?<![a-z])(?:(train(?:ing)?)|(val(?:id(?:ation)?)?|dev)|(test(?:ing)?))(?:_?set)?(?![a-z])")


def refuse_mixed_splits(paths: Sequence[tuple[Stored, str]], given: Collection[str]) -> None:
    """`paths` has arrays with the part of their path to judge. A name given as a SOURCE was asked for."""
    everything = "\0".join([path for _, path in paths]).lower()
    if sum(any(word in everything for word in words) for words in (["train"], ["val", "dev"], ["test"])) < 2:
        return
    seen: dict[int, dict[int | None, str]] = {}
    for array, path in paths:
        asked = array.file.removesuffix("/" + array.inner if array.root else "") in given
        start = (array.root or len(path)) if asked else 0
        if not (found := _WORDS.search(path.lower(), start)):
            continue
        name = path[: found.end()] + path[found.end() :].partition("/")[0]
        splits = seen.setdefault(array.source, {})
        splits.setdefault(found.lastindex, name)
        if len(splits) > 1:
            one, other = splits.values()
            raise PolicyError(
                f"'{one}' and '{other}' look like different splits, and padcli does not mix those unasked. "
                "Pad each by itself: give it as the SOURCE, name it in a field's from, or exclude the other. "
                "To mix them, give both as SOURCEs, or match both with * in from."
            )
