"""Paths as levels, each of which holds either ids or the names of fields.

`mel/a.npz/data` has three levels. A name can be cut into three more: `spk-mel-a` into `spk-`, `mel` and `-a`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from padcli.arrays import Ints
from padcli.sources.infer.vocabulary import numbered, skeletons
from padcli.sources.stored import Stored

MOST_FIELDS = 64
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

    members: list[int]
    levels: list[list[str]]  # each member's text
    glue: list[str]  # what follows each level
    file: int  # the last level of the file's own name
    contained: bool  # whether the levels after that are inside it


class Tree:
    def __init__(self, arrays: Sequence[Stored], branches: list[Branch], words: frozenset[int] = frozenset()) -> None:
        """`words` are the levels that were cut out of a name because they look like fields."""
        self.arrays, self.branches, self.words = arrays, branches, words
        depth = max(len(branch.levels) for branch in branches)
        self.codes = np.full((depth, len(arrays)), -1)  # of each array's text on each level
        self.branch, self.build = np.zeros((2, len(arrays)), np.int64)
        texts: list[dict[str, int]] = [{} for _ in range(depth)]
        builds: dict[tuple[object, ...], int] = {}
        for number, branch in enumerate(branches):
            members = np.array(branch.members)
            kind = branch.contained or branch.glue[-1]  # containers are alike, whatever their suffix
            self.branch[members] = number
            self.build[members] = builds.setdefault((len(branch.levels), branch.file, kind), len(builds))
            for level, (column, known) in enumerate(zip(branch.levels, texts)):
                self.codes[level, members] = [known.setdefault(text, len(known)) for text in column]
        self.texts = [list(known) for known in texts]

    def names(self, level: int, which: Ints) -> list[str]:
        """The distinct texts of these arrays on a level; "" stands for a path that ends before it."""
        present = np.bincount(self.codes[level, which] + 1).nonzero()[0] - 1
        return [self.texts[level][code] if code >= 0 else "" for code in present.tolist()]

    def path(self, member: int) -> tuple[list[str], Branch]:
        branch = self.branches[self.branch[member]]
        return [self.texts[level][self.codes[level, member]] for level in range(len(branch.levels))], branch


def trees(arrays: Sequence[Stored]) -> Iterator[list[Tree]]:
    """The ways to see the paths as levels: first as they are, then with all folders as one level."""
    branches = _branches(arrays)
    yield list(_with_cuts(arrays, branches))
    if len({branch.file for branch in branches}) > 1:
        yield list(_with_cuts(arrays, [_one_folder_level(branch) for branch in branches]))


def _branches(arrays: Sequence[Stored]) -> list[Branch]:
    groups: dict[tuple[int, int, str], list[int]] = {}
    for member, array in enumerate(arrays):
        path, root = array.path, array.root
        if not root and path.endswith(".npy"):
            key = path.count("/"), -1, ".npy"
        else:
            suffix = _SUFFIX.search(path[: root - 1] if root else path)
            key = path.count("/"), path.count("/", 0, root - 1) if root else -1, suffix[0] if suffix else ""
        groups.setdefault(key, []).append(member)
    branches = []
    for (last, container, ending), members in groups.items():
        names = "/".join([arrays[member].path for member in members]).split("/")
        levels, glue = [names[level :: last + 1] for level in range(last + 1)], ["/"] * last + [""]
        file = last if container < 0 else container
        levels[file], glue[file] = [name.removesuffix(ending) for name in levels[file]], ending + glue[file]
        branches.append(Branch(members, levels, glue, file, container >= 0))
    return branches


def _one_folder_level(branch: Branch) -> Branch:
    members, levels, glue, file, contained = branch
    folders = ["/".join(names) + "/" for names in zip(*levels[:file])] if file else [""] * len(members)
    return Branch(members, [folders, *levels[file:]], ["", *glue[file:]], 1, contained)


def _with_cuts(arrays: Sequence[Stored], branches: list[Branch]) -> Iterator[Tree]:
    yield (whole := Tree(arrays, branches))
    main = max(branches, key=lambda branch: len(branch.members))
    for level in sorted({main.file, len(main.levels) - 1}):
        if cut := _field_cut(whole.texts[level]):
            yield Tree(arrays, [_cut(branch, level, cut) for branch in branches], frozenset([level + 1]))


def _field_cut(names: list[str]) -> re.Pattern[str] | None:
    """The cut that leaves a few words, each of which goes with much the same ids."""
    if len(skeletons(names)) == 1 or not re.search("[-_. 0-9]", "".join(names)):
        return None
    best, fullest = None, 0.5
    for cut in (re.compile(text, re.DOTALL) for text in _CUTS):
        words, rests = set[str](), set[tuple[str, str]]()
        for name in names:
            if not (found := cut.fullmatch(name)) or len(words) > MOST_FIELDS:
                break
            words.add(found[2])
            rests.add((found[1], found[3]))
        else:
            fullness = len(names) / (len(words) * len(rests))
            if len(words) > 1 and len(rests) > 1 and fullness > fullest and not numbered(list(words)):
                best, fullest = cut, fullness
        if fullest == 1:
            break
    return best


def _cut(branch: Branch, level: int, cut: re.Pattern[str]) -> Branch:
    members, levels, glue, file, contained = branch
    if level >= len(levels):
        return branch
    thirds = zip(*(found.groups() for name in levels[level] if (found := cut.fullmatch(name))))
    levels = [*levels[:level], *map(list, thirds), *levels[level + 1 :]]
    return Branch(members, levels, [*glue[:level], "", "", *glue[level:]], file + 2 * (level <= file), contained)
