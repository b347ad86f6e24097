"""Pair flat arrays with their dividers. Both the name and the arithmetic must fit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padcli.dataset import layouts
from padcli.dataset.cache import ArrayCache, under_key
from padcli.dataset.dividers import OPEN_ENDED, PADDED, Divider, Division
from padcli.dataset.infer.vocabulary import is_shard
from padcli.dataset.layouts import Divided
from padcli.dataset.patterns import Match
from padcli.errors import DataError, PolicyError
from padcli.formats.base import SourceArray

_KINDS = {
    **dict.fromkeys(("offsets", "offset", "indptr", "cu_seqlens", "row_splits"), ("offsets",)),
    **dict.fromkeys(("lengths", "length", "lens"), ("lengths",)),
    "episode_ends": ("ends",),
    "episode_starts": ("start_flags", "starts"),
    "index": ("ends",),
    "shapes": ("shapes",),
}
_ALSO_FIELDS = ("lengths", "length", "lens", "index", "shapes")  # a misfit of these may be ordinary data
_ROOTS = ("offset", "ind", "len", "split", "episode_", "shapes")  # each word has one, and they are quicker to find
_WORD = re.compile(f"(?<![^/_. -])({'|'.join(_KINDS)})(?![^/_. -])", re.IGNORECASE)
_GAPS = re.compile("[/_. -]")
_MOST_NEIGHBOURS = 256  # more are the sequences of a folder, and trying them all for each would be quadratic


class Candidate(NamedTuple):
    """An array that may divide those whose paths begin and end as its own does."""

    array: SourceArray
    word: str
    kinds: tuple[str, ...]
    before: str
    after: str

    def prefixes(self) -> list[str]:
        """From the narrowest: tokens_offsets is for tokens, and meta/episode_ends for its whole container."""
        root = self.array.root if self.array.root <= len(self.before) else 0
        ends = [gap.start() for gap in _GAPS.finditer(self.before) if gap.end() >= root]
        found = [self.before[:end] for end in reversed(ends)] + [""] * (not root)
        return found[:1] if self.word == "index" else found


def named_dividers(arrays: Sequence[SourceArray]) -> list[Candidate]:
    text = "\0".join([array.path for array in arrays]).lower()
    candidates = []
    for array in arrays if any(root in text for root in _ROOTS) else ():
        path = array.path.removesuffix(".npy")
        if array.content == "numbers" and array.shape and (found := list(_WORD.finditer(path))):
            word, before, after = found[-1][1].lower(), path[: found[-1].start()], path[found[-1].end() :]
            if array.shape[1:] in ((), (1,)) or (word == "shapes" and len(array.shape) == 2):
                candidates.append(Candidate(array, word, _KINDS[word], before, after))
    # One length in each of many files describes that file's sequence, and divides nothing.
    single = [one for one in candidates if one.word in ("length", "index") and one.array.shape[0] == 1]
    return [] if len(single) == len(candidates) > 1 else candidates


def stated_divider(kind: str, match: Match) -> Candidate:
    """A match of the policy's top-level divider. What its last * stands for may end the values' path too."""
    path, last = match.array.path.removesuffix(".npy"), "".join(match.captures[-1:])
    after = path[-len(last) - 1 :] if last and path.endswith(last) else ""
    return Candidate(match.array, "", (kind,), path.removesuffix(after), after)


def misfit(divided: Divided, cache: ArrayCache, ragged: Sequence[int] = ()) -> DataError | None:
    """Why the arithmetic does not fit, if it does not."""
    values, (kind, *_), division = divided
    try:
        if values.content != "numbers":
            layouts.reshaped(divided, under_key(cache.elements([values])[0], None, values))
        elif kind in PADDED:
            layouts.padded_dimensions(divided, ragged)
        else:
            bounds = layouts.closed_bounds(divided, layouts.flat_dimension(divided, ragged))
            if kind in OPEN_ENDED and values.shape[0] == division.sequences and (bounds[1:] == bounds[:-1]).any():
                return divided.error("it has an entry for each element")
    except (DataError, PolicyError) as error:
        return DataError(str(error))
    return None


def pair(
    arrays: Sequence[SourceArray], candidates: list[Candidate], cache: ArrayCache, ragged: Sequence[int]
) -> tuple[dict[int, list[Divided]], dict[int, SourceArray]]:
    """The closest dividers that fit each array, and all the dividers; both by id. A faulty one is an error."""
    neighbours = _neighbours(arrays, candidates)
    candidates = [candidate for candidate in candidates if neighbours[id(candidate.array)]]
    wanted = [(kind, candidate.array) for candidate in candidates for kind in candidate.kinds]
    divisions = dict(
        zip([(kind, id(array)) for kind, array in wanted], cache.divisions([Divider(*one) for one in wanted]))
    )
    claims: dict[int, list[tuple[int, Divided]]] = {}
    misfits: list[tuple[Candidate, list[_Try]]] = []
    for candidate in candidates:
        tries = list(_tries(candidate, neighbours[id(candidate.array)], divisions, cache, ragged))
        fitting = [(rank, divided) for rank, divided, error in tries if divided and not error]
        for rank, divided in fitting:
            if (rank, divided.kind) == (fitting[0][0], fitting[0][1].kind):
                claims.setdefault(id(divided.values), []).append((rank, divided))
        if not fitting:
            misfits.append((candidate, tries))
    dividers = {id(divided.divider.array): divided.divider.array for claim in claims.values() for _, divided in claim}
    chosen = {values: _closest(claim) for values, claim in claims.items() if values not in dividers}
    proven = {candidate.word for candidate in candidates if id(candidate.array) in dividers}
    needed = not chosen and all(array.content == "numbers" for array in arrays)
    for candidate, tries in misfits:
        alone = needed and (len(misfits) == 1 or is_shard(candidate.array.path))
        if id(candidate.array) not in chosen and (candidate.word in proven or _is_broken(candidate, tries, alone)):
            raise next(error for _, _, error in tries if error)
    return chosen, dividers


class _Try(NamedTuple):
    rank: int  # how much of its path the array shares with the divider
    divided: Divided | None
    error: DataError | None


def _is_broken(candidate: Candidate, tries: list[_Try], alone: bool) -> bool:
    """Whether one that fits nothing is a faulty divider, and not data. `alone`: nothing else could divide."""
    if candidate.word and candidate.array.dtype.kind == "f":
        return False
    if candidate.word not in _ALSO_FIELDS:
        return True
    found = [divided for _, divided, _ in tries if divided]
    beside_rows = any(divided.values.shape[0] == divided.division.sequences for divided in found)
    return alone and not beside_rows and (bool(found) or candidate.word != "index")


def _neighbours(arrays: Sequence[SourceArray], candidates: list[Candidate]) -> dict[int, list[tuple[int, SourceArray]]]:
    """For each candidate, the arrays that it could divide, by how much of their path they share with it."""
    prefixes = {prefix for candidate in candidates for prefix in candidate.prefixes()}
    suffixes = {candidate.after for candidate in candidates}
    own = {id(candidate.array) for candidate in candidates if candidate.word not in _ALSO_FIELDS}
    filed: dict[tuple[int, str, str], list[SourceArray]] = {}
    for array in arrays:
        path = array.path.removesuffix(".npy")
        gaps = [gap.start() for gap in _GAPS.finditer(path)]
        for prefix in prefixes.intersection(["", path, *(path[:at] for at in gaps)]):
            for suffix in suffixes.intersection(["", *(path[at:] for at in gaps)]):
                if array.shape and id(array) not in own:
                    filed.setdefault((array.source, prefix, suffix), []).append(array)
    found: dict[int, list[tuple[int, SourceArray]]] = {}
    for candidate in candidates:
        mine = found[id(candidate.array)] = []
        for prefix in candidate.prefixes():
            near = filed.get((candidate.array.source, prefix, candidate.after), [])
            if len(near) > _MOST_NEIGHBOURS:
                break
            if candidate.word == "index":
                near = [array for array in near if array.path.removesuffix(".npy") == prefix + candidate.after]
            near = [a for a in near if a is not candidate.array]
            near = [a for a in near if a.content == "numbers" or candidate.word == "shapes"]
            mine += [(len(prefix) + len(candidate.after), array) for array in near]
            # Look further only from a group that holds nothing else to divide, as `meta` may hold labels.
            if any(array.shape[0] != candidate.array.shape[0] for array in near):
                break
    return found


def _tries(
    candidate: Candidate,
    near: list[tuple[int, SourceArray]],
    divisions: dict[tuple[str, int], Division | str],
    cache: ArrayCache,
    ragged: Sequence[int],
) -> Iterator[_Try]:
    for kind in candidate.kinds:
        division = divisions[kind, id(candidate.array)]
        for rank, values in sorted(near, key=lambda one: (-one[0], -one[1].shape[0])):
            if isinstance(division, str):
                yield _Try(rank, None, layouts.misfit(values, Divider(kind, candidate.array), division))
            else:
                divided = Divided(values, Divider(kind, candidate.array), division)
                yield _Try(rank, divided, misfit(divided, cache, ragged))


def _closest(claims: list[tuple[int, Divided]]) -> list[Divided]:
    """One for each way that the closest dividers cut the array. Shapes say most, and offsets read quickest."""
    top = max(rank for rank, _ in claims)
    closest = sorted(
        (one for rank, one in claims if rank == top), key=lambda one: (one.kind != "shapes", one.kind != "offsets")
    )
    ways: dict[bytes, Divided] = {}
    for one in closest:
        ways.setdefault(one.division.bounds.tobytes() if len(closest) > 1 else b"", one)
    return list(ways.values())
