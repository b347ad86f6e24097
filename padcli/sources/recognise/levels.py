"""Paths as levels, each of which holds either ids or the names of fields, and the few things that a name tells.

`mel/a.npz/data` has three levels. One name may be cut into three more: `spk-mel-a` into `spk`, `-mel-` and `a`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Literal

import numpy as np

from padcli.base.arrays import Ints
from padcli.base.words import unnumbered
from padcli.formats.base import SourceArray
from padcli.sources.find.mixups import splits_in

FIELD_NAMES = frozenset(("x", "y", "src", "tgt", "input_ids", "labels"))
STATISTICS = frozenset(("mean", "std", "var", "stats"))
GENERIC = frozenset(("data", "values", "value", "array", "arrays", "arr", "arr_0", "flat"))  # they name no field
NUMBERED_SHARD = re.compile(r"(?<![a-z])(?:shard|part|chunk|batch)[-_. =]?[0-9]+|[0-9]+-of-[0-9]+", re.IGNORECASE)
NUMBERED_FIELD = re.compile("(src|tgt|input_ids|labels)[-_. ]?[0-9]+")  # x1 and y2 may be any ids
HANDFUL = 16

_DIVIDER_KINDS = {
    **dict.fromkeys(("offsets", "offset", "indptr", "cu_seqlens", "row_splits"), ("offsets",)),
    **dict.fromkeys(("lengths", "lens"), ("lengths",)),
    "episode_ends": ("ends",),
    "episode_starts": ("start_flags", "starts"),
    "shapes": ("shapes",),
}
_DIVIDER_WORD = re.compile(f"(?<![^-_. ])({'|'.join(_DIVIDER_KINDS)})(?![^-_. ])")
Zone = Literal["folder", "file", "inner"]

SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,6}$")
_MOST_WORDS, _MOST_CUTS, _SAMPLE = 64, 4, 100
_WORD, _GAP = "[^-_. ]+", "[-_. ]+"
_ONE_TO_THREE = [f"{_WORD}(?:{_GAP}{_WORD}){{{more}}}" for more in range(3)]
# Where a field's name can stand in a longer one: what comes before it, it with its separators, and what comes after.
_CUTS = [
    form.format(words=words, word=_WORD, gap=_GAP)
    for words in _ONE_TO_THREE
    for form in (
        *("(.+?)({gap}{words})()", "()({words}{gap})(.+)"),
        *("({words})({gap}.+)()", "()(.+{gap})({words})"),
        *("({words})({gap}{word}{gap})(.+)", "(.+?)({gap}{word}{gap})({words})"),
    )
] + ["()([A-Za-z]+)([0-9]+)"]


def words_in(name: str) -> list[str]:
    """The words of a name or a path, in lower case."""
    return re.findall("[^-_. /]+", name.lower())


def divider_kinds(name: str) -> tuple[str, ...]:
    """The kinds of divider that an array of this name is by convention, the likeliest first."""
    word = _DIVIDER_WORD.search(name.lower())
    return _DIVIDER_KINDS[word[1]] if word else ()


def main_series(names: Sequence[str]) -> tuple[str, int]:
    """The form that most of the names with a number have, and how many have it."""
    forms = Counter(unnumbered(names))
    return max(
        ((form, count) for form, count in forms.items() if "0" in form), key=lambda pair: pair[1], default=("", 0)
    )


def is_series(names: Sequence[str]) -> bool:
    """True if there are several names and they differ only in their numbers, as ep1 and ep2 do."""
    return main_series(names)[1] == len(names) > 1


class Level:
    """The names that stand at one place in the paths."""

    def __init__(self, zone: Zone, depth: int, names: list[str], codes: Ints, role: str = "open") -> None:
        self.zone, self.depth = zone, depth  # the parts of a name that was cut share these
        self.names = names  # distinct
        self.codes = codes  # which of them each array has; -1 for none
        self.role = role  # open, or for the parts of a cut name: word or affix

    @cached_property
    def series(self) -> tuple[str, int]:
        return main_series(self.names)

    @cached_property
    def varies(self) -> bool:
        return bool((self.codes != self.codes[0]).any())

    def renamed(self, names: Sequence[str], zone: Zone, depth: int, role: str = "open") -> "Level":
        """The level that has these names in place of its own. An empty one is none."""
        distinct, codes = _coded(names)
        return Level(zone, depth, distinct, np.append(codes, -1)[self.codes], role)


def level_sets(arrays: Sequence[SourceArray], as_shards: bool) -> Iterator[list[Level]]:
    """The levels as they are, and then with each cut that may part a field's name from an id.

    If the files are known to be shards, they count as numbered ones, whatever their names and folders.
    """
    files = [array.path[: array.root - 1] if array.root else array.path for array in arrays]
    whole_files = Level("file", 0, *_coded(files))
    inner = _split(Level("inner", 0, *_coded([array.inner if array.root else "" for array in arrays])))
    if as_shards:
        numbered = [f"shard_{number}" for number in range(len(whole_files.names))]
        yield [whole_files.renamed(numbered, "file", 0, "affix"), *inner]
        return
    folders, _, names = zip(*(file.rpartition("/") for file in whole_files.names))
    stems = whole_files.renamed([SUFFIX.sub("", name) or name for name in names], "file", 0)
    levels = [*_split(whole_files.renamed(folders, "folder", 0)), stems, *inner]
    yield levels
    for level in [stems, *sorted(inner, key=lambda level: len(level.names))[-1:]]:
        at = levels.index(level)
        for cut in _cuts(level):
            thirds = [parts.groups() if (parts := cut.fullmatch(name)) else (name, "", "") for name in level.names]
            roles = zip(zip(*thirds), ("affix", "word", "affix"))
            parts_of_name = [level.renamed(texts, level.zone, level.depth, role) for texts, role in roles]
            yield [*levels[:at], *parts_of_name, *levels[at + 1 :]]


def _coded(names: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct names, and which of them each is; -1 for an empty one."""
    code = dict(zip(filter(None, dict.fromkeys(names)), count()))
    distinct = list(code)
    code[""] = -1
    return distinct, np.fromiter(map(code.__getitem__, names), np.int64, len(names))


def _split(level: Level) -> list[Level]:
    """A level for each name in these paths."""
    paths = [path.split("/") for path in level.names]
    depths = range(max(map(len, paths), default=0))
    return [
        level.renamed([path[depth] if depth < len(path) else "" for path in paths], level.zone, depth)
        for depth in depths
    ]


def _cuts(level: Level) -> list[re.Pattern[str]]:
    """The cuts that take a few recurring words out of a sample of the names, the fewest and shortest first."""
    names = level.names
    if len(names) < 3 or level.series[1] == len(names):
        return []
    sample = list({*names[:_SAMPLE], *names[:: len(names) // _SAMPLE + 1], *names[-_SAMPLE:]})
    if not re.search("[-_. 0-9]", "".join(sample)):
        return []
    by_words: dict[tuple[str, ...], re.Pattern[str]] = {}
    for text in _CUTS:
        cut = re.compile(text, re.DOTALL)
        words = sorted({parts[2] if (parts := cut.fullmatch(name)) else "" for name in sample})
        if any(splits_in(word) for word in words):  # a split is no field
            continue
        if 1 < len(words) <= min(_MOST_WORDS, len(sample) - 1) and not is_series(list(filter(None, words))):
            by_words.setdefault(tuple(words), cut)
    best = sorted(by_words, key=lambda words: ("" in words, len(words), len("".join(words))))
    leaving_some_whole = [words for words in best[_MOST_CUTS:] if "" in words]
    return [by_words[words] for words in best[:_MOST_CUTS] + leaving_some_whole[:1]]
