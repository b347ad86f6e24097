"""Paths as levels, each of which holds either ids or the names of fields.

`mel/a.npz/data` has three levels. A name can be cut into three more: `spk-mel-a` into `spk-`, `mel` and `-a`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, Ints
from padcli.dataset.infer.vocabulary import Names, field_words, is_field
from padcli.formats.base import SourceArray

_MOST_WORDS = 64
_SAMPLE = 100
_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")
_WORD, _GAP = "[^-_. ]+", "[-_. ]+"
# Where a field's name can stand in a file's: what comes before it, the name, and what comes after.
_CUTS = [
    *(f"((?:{_WORD}{_GAP}){{{n}}})(.+)()" for n in (1, 2, 3)),
    *(f"()(.+?)((?:{_GAP}{_WORD}){{{n}}})" for n in (1, 2, 3)),
    *(f"(.+{_GAP})({_WORD}(?:{_GAP}{_WORD}){{{n}}})()" for n in (0, 1)),
    *(f"()({_WORD}(?:{_GAP}{_WORD}){{{n}}})({_GAP}.+)" for n in (0, 1)),
    *(f"((?:{_WORD}{_GAP}){{{n}}})({_WORD})({_GAP}.+)" for n in (1, 2)),
    *(f"(.+{_GAP})({_WORD})((?:{_GAP}{_WORD}){{{n}}})" for n in (1, 2)),
    "()([A-Za-z]+)([0-9]+)",
]


class Branch(NamedTuple):
    """Arrays whose paths are built alike."""

    members: Ints
    levels: list[list[str]]  # each member's text
    glue: list[str]  # what follows each level
    file: int  # the last level of the file's own name
    contained: bool  # whether the levels after that are inside it


class Tree:
    def __init__(self, arrays: Sequence[SourceArray], branches: list[Branch], word: int | None = None) -> None:
        """`word` is the level that was cut out of a name because it may be a field."""
        self.arrays, self.branches, self.word = arrays, branches, word
        self.main = max(branches, key=lambda branch: len(branch.members))
        self.depth = max(len(branch.levels) for branch in branches)
        self.codes = np.full((self.depth, len(arrays)), -1)  # of each array's text on each level
        self.branch, self.build = np.zeros((2, len(arrays)), np.int64)
        builds: dict[tuple[object, ...], int] = {}
        for number, branch in enumerate(branches):
            kind = branch.contained or branch.glue[-1]  # containers are alike, whatever their suffix
            self.branch[branch.members] = number
            self.build[branch.members] = builds.setdefault((len(branch.levels), branch.file, kind), len(builds))
        self.texts: list[list[str]] = []
        for level in range(self.depth):
            deep = [branch for branch in branches if level < len(branch.levels)]
            texts, codes = _coded(list(chain.from_iterable(branch.levels[level] for branch in deep)))
            self.texts.append(texts)
            self.codes[level, np.concatenate([branch.members for branch in deep])] = codes

    @cached_property
    def sources(self) -> Ints:
        return np.array([array.source for array in self.arrays])

    @cached_property
    def solid(self) -> Array:
        """False for single numbers, which may be left out."""
        solid = np.array([bool(array.shape) or array.content != "numbers" for array in self.arrays])
        return solid if solid.any() else ~solid

    @cached_property
    def levels(self) -> list[Names]:
        """The names on each level, but for those of single numbers."""
        if self.solid.all():
            return [Names(texts) for texts in self.texts]
        used = (np.unique(codes[self.solid & (codes >= 0)]).tolist() for codes in self.codes)
        return [Names([texts[code] for code in codes]) for texts, codes in zip(self.texts, used)]

    def path(self, member: int) -> tuple[list[str], Branch]:
        branch = self.branches[self.branch[member]]
        return [self.texts[level][self.codes[level, member]] for level in range(len(branch.levels))], branch

    def is_affix(self, level: int) -> bool:
        return self.word is not None and abs(level - self.word) == 1

    def is_member(self, level: int) -> bool:
        """Whether the level names the arrays within a container."""
        return self.main.contained and level >= len(self.main.levels) - 1


def _coded(column: list[str]) -> tuple[list[str], Ints]:
    """The distinct texts, and which of them each is."""
    if len(set(column)) == len(column):
        return column, np.arange(len(column))
    code = dict(zip(dict.fromkeys(column), count()))
    return list(code), np.fromiter(map(code.__getitem__, column), np.int64, len(column))


def trees(arrays: Sequence[SourceArray], dividers: Sequence[SourceArray]) -> Iterator[list[Tree]]:
    """Rounds of rival ways to see the paths as levels: first as they are, then with all folders as one level."""
    branches, beside = _branches(arrays), _branches(dividers)
    yield from _with_cuts(arrays, branches, beside)
    if len({branch.file for branch in branches}) > 1:
        yield from _with_cuts(arrays, list(map(_one_folder_level, branches)), list(map(_one_folder_level, beside)))


def _branches(arrays: Sequence[SourceArray]) -> list[Branch]:
    paths = [array.path for array in arrays]
    files = [a.path[: a.root] or (".npy" if a.path[-4:] == ".npy" else a.path) for a in arrays]
    forms = {file: _file_form(file) for file in dict.fromkeys(files)}
    groups: dict[tuple[int, tuple[int, str]], list[int]] = defaultdict(list)
    if len(forms) == 1 and "/" not in "".join(paths):  # the usual case, spelt out for speed
        groups[0, forms[files[0]]] = list(range(len(paths)))
    else:
        for member, key in enumerate(zip(map(str.count, paths, repeat("/")), map(forms.__getitem__, files))):
            groups[key].append(member)
    branches = []
    for (last, (depth, ending)), members in groups.items():
        names = "/".join(map(paths.__getitem__, members)).split("/")
        levels, glue = [names[level :: last + 1] for level in range(last + 1)], ["/"] * last + [""]
        contained = bool(arrays[members[0]].root)
        file = depth if contained else last
        levels[file] = ("/".join(levels[file]) + "/").replace(ending + "/", "/").split("/")[:-1]
        glue[file] = ending + glue[file]
        branches.append(Branch(np.array(members), levels, glue, file, contained))
    return branches


def _file_form(file: str) -> tuple[int, str]:
    """How deep a container lies (its path ends in a slash), and its suffix."""
    suffix = _SUFFIX.search(file.removesuffix("/"))
    return file.count("/") - 1, suffix[0] if suffix else ""


def _one_folder_level(branch: Branch) -> Branch:
    members, levels, glue, file, contained = branch
    folders = ["/".join(names) + "/" for names in zip(*levels[:file])] if file else [""] * len(members)
    return Branch(members, [folders, *levels[file:]], ["", *glue[file:]], 1, contained)


def _with_cuts(arrays: Sequence[SourceArray], branches: list[Branch], dividers: list[Branch]) -> Iterator[list[Tree]]:
    """The dividers' names help to show the cut: tokens_0 is `tokens` and `_0` beside offsets_0."""
    found = [whole := Tree(arrays, branches)]
    for level in sorted({whole.main.file, len(whole.main.levels) - 1}):
        names = whole.levels[level]
        if dividers:
            more = [name for branch in dividers if level < len(branch.levels) for name in branch.levels[level]]
            names = Names(list(dict.fromkeys([*names.texts, *more])))
        if best := _best_cut(names, whole.texts[level]):
            tree = Tree(arrays, [_cut(branch, level, best.pattern) for branch in branches], level + 1)
            affixes = [Names([text.strip("-_. ") for text in tree.levels[at].texts]) for at in (level, level + 2)]
            if len(tree.levels[level + 1]) == 1:  # it tells the values from their dividers, and no more
                if all(len(one) == 1 or one.are_ids or one.letters for one in affixes):
                    yield [tree]
            elif best.telling:
                yield [tree]
            else:
                found.append(tree)
    yield found


class _Cut(NamedTuple):
    """The greatest is the best."""

    telling: bool  # whether its words look like fields
    fullness: float  # the share of the pairs of word and id that are there
    fewness: int  # of its words
    shortness: int
    pattern: re.Pattern[str]


def _best_cut(names: Names, required: list[str]) -> _Cut | None:
    """The cut that leaves a few words, each of which goes with much the same ids."""
    if names.numbered or len(names) < 2:
        return None
    texts = names.texts
    sample = [*texts[:_SAMPLE], *texts[:: len(texts) // _SAMPLE + 1], *texts[-_SAMPLE:]]
    patterns = [re.compile(text, re.DOTALL) for text in _CUTS] if re.search("[-_. 0-9]", "".join(sample)) else []
    # Whole passes are slow, so only for cuts that differ on a sample, and only the telling ones if there are any.
    hopeful: dict[tuple[object, ...], tuple[bool, re.Pattern[str]]] = {}
    for pattern in patterns:
        if found := _words(pattern, sample):
            hopeful.setdefault((*found[0].texts, found[1]), (_are_telling(found[0]), pattern))
    cuts: list[_Cut] = []
    for telling, pattern in sorted(hopeful.values(), key=lambda one: not one[0]):
        if (telling or not any(cut.telling for cut in cuts)) and (found := _words(pattern, texts)):
            words, ids = found
            cut = _Cut(telling, len(texts) / (len(words) * ids), -len(words), -len(words.texts[0]), pattern)
            fits_all = all(map(pattern.fullmatch, set(required).difference(texts)))
            if fits_all and cut.fullness > 0.5 and (ids > 1 or all(map(is_field, words.texts))):
                cuts.append(cut)
    return max(cuts, key=lambda cut: cut[:-1], default=None)


def _are_telling(words: Names) -> bool:
    return words.are_fields and 2 * sum(bool(field_words(word)) for word in words.texts) > len(words)


def _words(pattern: re.Pattern[str], names: Sequence[str]) -> tuple[Names, int] | None:
    """What it cuts out, if those could be fields, and how many ids are left."""
    words, ids = dict[str, None](), set[tuple[str, str]]()
    for name in names:
        if not (found := pattern.fullmatch(name)) or len(words) > _MOST_WORDS:
            return None
        words[found[2]] = None
        ids.add((found[1], found[3]))
    cut = Names(list(words))
    return (cut, len(ids)) if len(cut) > 1 and not cut.are_ids else None


def _cut(branch: Branch, level: int, cut: re.Pattern[str]) -> Branch:
    members, levels, glue, file, contained = branch
    if level >= len(levels):
        return branch
    thirds = zip(*(found.groups() for name in levels[level] if (found := cut.fullmatch(name))))
    levels = [*levels[:level], *map(list, thirds), *levels[level + 1 :]]
    return Branch(members, levels, [*glue[:level], "", "", *glue[level:]], file + 2 * (level <= file), contained)
