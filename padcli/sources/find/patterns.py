"""Patterns for the paths of arrays: `*` and `{name}` within one name, `**` across folders."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from padcli.errors import PolicyError
from padcli.formats import BY_COMMON_SUFFIX, suffix_of
from padcli.formats.base import ARRAY_SUFFIX, SourceArray

_TOKEN = re.compile(r"(\\[\\*{}]|\*\*+|\*|\{[A-Za-z_][A-Za-z0-9_]*\})")
_MOST_DEEP_WILDCARDS = 3
_MOST_REPEATED = 3


class Match(Struct, gc=False):
    """An array that a pattern matches."""

    array: SourceArray
    from_root: bool  # of its container, and not from its SOURCE
    captures: tuple[str, ...]  # the text of each wildcard and placeholder

    def of(self, array: SourceArray) -> "Match":
        """The same match, for another form of its array or for one beside it."""
        return Match(array, self.from_root, self.captures)

    @property
    def container(self) -> str:
        """The path that the pattern starts after."""
        return self.array.path[: self.array.root] if self.from_root else ""

    @property
    def shard(self) -> tuple[object, ...]:
        """A key that is equal for the matches of two patterns that go together."""
        return self.array.source, self.container, self.captures


class Pattern:
    """A compiled pattern, such as `mel/{id}.npy` or `**/tokens`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names_file = text.endswith(ARRAY_SUFFIX)
        self.table = _table_in(text)  # the pattern of the CSV or JSON files whose suffix it spells
        tokens = [_TOKEN.split(name) for name in _names_in(text)]
        wild = [token for name in tokens for token in name[1::2] if token[0] != "\\"]
        uses = Counter(token[1:-1] for token in wild if token[0] == "{")
        self.placeholders = list(uses)
        last = "".join(_names_in(text)[-1:])
        self.last_name = None if _TOKEN.search(last) else last  # of every path that it matches
        repeated = {name for name, count in uses.items() if count > 1}
        if sum(token.startswith("**") for token in wild) > _MOST_DEEP_WILDCARDS or len(repeated) > _MOST_REPEATED:
            raise PolicyError(f"The pattern '{text}' has over three ** or repeated placeholders. Use fewer.")
        seen: set[str] = set()
        self._steps = [_name_regex(name, at == len(tokens), seen, repeated) for at, name in enumerate(tokens, 1)]
        regex = re.compile("".join(self._steps), re.DOTALL)
        self.fullmatch = regex.fullmatch
        self.positions = {name: group - 1 for name, group in regex.groupindex.items()}  # among the captures

    def select(self, arrays: Sequence[SourceArray]) -> list[Match]:
        """The arrays that match. Within a container, paths count from its root if that finds any there."""
        match = self.fullmatch
        inner = [Match(a, True, found.groups()) for a in arrays if a.root and (found := match(a.path[a.root :]))]
        if len(inner) == len(arrays):
            return inner
        entered = {(m.array.source, m.container) for m in inner}
        outer = [
            Match(a, False, found.groups())
            for a in arrays
            if not (a.root and (a.source, a.path[: a.root]) in entered)
            and (found := match(a.path.removesuffix(ARRAY_SUFFIX)))
        ]
        if self.names_file and (files := [m for m in outer if not m.array.root]):
            return files
        matches = inner + outer
        if inner and outer:
            place = {a: at for at, a in enumerate(arrays)}
            matches.sort(key=lambda m: place[m.array])
        return matches

    def reaches(self, array: SourceArray) -> bool:
        """Whether it could match this path or one below it, as it might if a broken link led to a group."""
        starts = (re.compile("".join(self._steps[:n]), re.DOTALL) for n in range(1, len(self._steps) + 1))
        paths = {array.path.removesuffix(ARRAY_SUFFIX), array.inner.removesuffix(ARRAY_SUFFIX)}
        ends = ("",) if array.path.endswith(ARRAY_SUFFIX) else ("", "/")
        return any(start.fullmatch(path + end) for start in starts for path in paths for end in ends)


def _names_in(pattern: str) -> list[str]:
    return [name for name in pattern.removesuffix(ARRAY_SUFFIX).split("/") if name not in ("", ".")]


def _table_in(pattern: str) -> str | None:
    names = _names_in(pattern)
    files = [at for at, name in enumerate(names[:-1]) if suffix_of(f"_{name}") in BY_COMMON_SUFFIX]
    return "/".join(names[: files[0] + 1]) if files else None


def names_asked_for(patterns: Iterable[str]) -> frozenset[str] | None:
    """The names in these patterns, among which are those of all the columns that they match. None if that is not so."""
    names = [_names_in(text) for text in patterns if not text.endswith(ARRAY_SUFFIX)]
    if any(_TOKEN.search(own[-1]) for own in names if own) or any(_has_open_struct(own) for own in names):
        return None
    return frozenset(name for own in names for name in own)


def _has_open_struct(names: list[str]) -> bool:
    """Whether a wildcard may stand for the name of a struct, as in `*/x`, and not only for files and folders."""
    files = [at for at, name in enumerate(names[:-1]) if "." in name]
    return any(map(_TOKEN.search, names[files[-1] + 1 if files else 0 :]))


def _name_regex(tokens: list[str], last: bool, seen: set[str], repeated: set[str]) -> str:
    """The regular expression for one name of a path.

    Each wildcard but the last stops for good at the first fit of what follows, so that none backtracks.
    """
    if tokens == ["", "**", ""] and not last:
        return "((?:[^/]*/)*?)"
    pieces, settled = [re.escape(tokens[0])], [False]
    for token, literal in zip(tokens[1::2], tokens[2::2]):
        name = token[1:-1]
        if token[0] == "\\":
            pieces[-1] += re.escape(token[1])
        elif token[0] == "{" and name in seen:
            pieces[-1] += f"(?P={name})"
        elif token[0] == "{":
            seen.add(name)
            settled[-1] &= name not in repeated  # its other use decides where it starts
            pieces.append(f"(?P<{name}>[^/]+?)")
            settled.append(name not in repeated)
        else:
            pieces.append("([^/]*?)" if token == "*" else "(.*?)")
            settled.append(token == "*")
        pieces[-1] += re.escape(literal)
    settled[-1] = False
    if len(tokens) == 3:  # a lone wildcard fits in one way only, and finds it sooner if it is greedy
        pieces[-1] = pieces[-1].replace("[^/]+?)", "[^/]+)").replace("[^/]*?)", "[^/]*)")
    return "".join(f"(?>{p})" if once else p for p, once in zip(pieces, settled)) + ("" if last else "/")


class Exclusion:
    """The `exclude` patterns. One that matches a folder, a file or a group leaves out all that is in it."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns: list[Pattern] = []
        self._plain: dict[str, bool] = {}  # paths with no wildcard, and whether each names only a .npy file
        for text in patterns:
            if any(token[0] != "\\" for token in _TOKEN.findall(text)):
                self._patterns.append(Pattern(text))
            else:
                path = _TOKEN.sub(lambda escape: escape[0][1], "/".join(_names_in(text)))
                self._plain[path] = self._plain.get(path, True) and text.endswith(ARRAY_SUFFIX)

    def __bool__(self) -> bool:
        return bool(self._patterns or self._plain)

    def names(self, path: str, root: int, is_array_file: bool = False) -> bool:
        """Whether a pattern matches this very path. `*.npy` spares folders, and `bad.h5/**` names the file."""
        paths = {path.removesuffix(ARRAY_SUFFIX), path[root:].removesuffix(ARRAY_SUFFIX)}
        is_array_file = is_array_file or path.endswith(ARRAY_SUFFIX)
        if any(is_array_file or not self._plain[name] for name in paths if name in self._plain):
            return True
        return any(
            any(map(pattern.fullmatch, paths))
            or (pattern.text.endswith("/**") and not is_array_file and pattern.fullmatch(path + "/"))
            for pattern in self._patterns
            if is_array_file or not pattern.names_file
        )

    def covers(self, array: SourceArray) -> bool:
        """Whether a pattern matches the array, or a folder, a file or a group that holds it."""
        path, root = array.path, array.root
        ends = [at for at, letter in enumerate(path) if letter == "/"]
        return any(self.names(path[:at], root if at > root else 0) for at in ends) or self.names(path, root, True)
