"""Pair flat arrays with their dividers. Both the name and the arithmetic must fit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padcli.errors import DataError, PolicyError
from padcli.sources.layouts import plain
from padcli.sources.layouts.dividers import OPEN_ENDED, PADDED, Division
from padcli.sources.layouts.loader import Loader, column
from padcli.sources.layouts.plain import Divided
from padcli.sources.stored import Stored

_KINDS = {
    **dict.fromkeys(("offsets", "offset", "indptr", "cu_seqlens", "row_splits"), ("offsets",)),
    **dict.fromkeys(("lengths", "length", "lens"), ("lengths",)),
    "episode_ends": ("ends",),
    "episode_starts": ("start_flags", "starts"),
    "index": ("ends",),
    "shapes": ("shapes",),
}
_ALSO_FIELDS = ("lengths", "length", "lens", "index", "shapes")  # a misfit of these may be ordinary data
_WORD = re.compile(f"(?<![^/_. -])({'|'.join(_KINDS)})(?![^/_. -])", re.IGNORECASE)
_GAPS = re.compile("[/_. -]")


class Candidate(NamedTuple):
    """An array that may divide those whose paths begin and end as its own does."""

    array: Stored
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


def named_dividers(arrays: Sequence[Stored]) -> list[Candidate]:
    text = "\0".join([array.path for array in arrays]).lower()
    candidates = []
    for array in arrays if any(word in text for word in _KINDS) else ():
        path = array.path.removesuffix(".npy")
        if array.form.content == "numbers" and array.shape and (found := list(_WORD.finditer(path))):
            word, before, after = found[-1][1].lower(), path[: found[-1].start()], path[found[-1].end() :]
            if array.shape[1:] in ((), (1,)) or (word == "shapes" and len(array.shape) == 2):
                candidates.append(Candidate(array, word, _KINDS[word], before, after))
    return candidates


def fits(divided: Divided, loader: Loader) -> DataError | None:
    """None if it does; else why not."""
    values, kind, _, division = divided
    try:
        if values.form.content != "numbers":
            plain.reshaped(divided, column(loader.elements([values])[0], None, values))
        elif kind in PADDED:
            plain.padded_dimensions(divided, ())
        elif kind in OPEN_ENDED and values.shape[0] == division.sequences:
            return divided.error("it has an entry for each element")
        else:
            plain.closed_bounds(divided, 0)
    except (DataError, PolicyError) as error:
        return DataError(str(error))
    return None


class Pairing(NamedTuple):
    divided: dict[int, Divided]  # by the id of the values
    dividers: set[int]  # their ids, with those that repeat another
    doubtful: bool  # lengths stand beside rows that may be padded


def pair(arrays: Sequence[Stored], candidates: list[Candidate], loader: Loader) -> Pairing:
    neighbours = _neighbours(arrays, candidates)
    candidates = [candidate for candidate in candidates if neighbours[id(candidate.array)]]
    wanted = [(kind, candidate.array) for candidate in candidates for kind in candidate.kinds]
    divisions = dict(zip([(kind, id(array)) for kind, array in wanted], loader.divisions(wanted)))
    claims: dict[int, list[tuple[int, Divided]]] = {}
    misfits: list[tuple[Candidate, DataError, bool]] = []
    for candidate in candidates:
        tries = list(_tries(candidate, neighbours[id(candidate.array)], divisions, loader))
        if fitting := [(rank, divided) for rank, divided, error in tries if divided and not error]:
            for rank, divided in fitting:
                if (rank, divided.kind) == (fitting[0][0], fitting[0][1].kind):
                    claims.setdefault(id(divided.values), []).append((rank, divided))
        elif error := next((error for _, _, error in tries if error), None):
            misfits.append((candidate, error, any(_may_be_padded(divided) for _, divided, _ in tries if divided)))
    dividers = {id(divided.divider) for claim in claims.values() for _, divided in claim}
    chosen = {values: _closest(claim) for values, claim in claims.items() if values not in dividers}
    words = {candidate.word for candidate in candidates if id(candidate.array) in dividers}
    ragged = bool(chosen) or any(array.form.content != "numbers" for array in arrays)
    for candidate, error, padded in misfits:
        lone = len(misfits) == 1 and not ragged and not padded and candidate.word != "index"
        certain = candidate.word not in _ALSO_FIELDS or candidate.word in words or lone
        whole = candidate.array.form.dtype.kind != "f" or candidate.word in words
        if certain and whole and id(candidate.array) not in chosen:
            raise error
    return Pairing(chosen, dividers, not ragged and any(padded for _, _, padded in misfits))


def _neighbours(arrays: Sequence[Stored], candidates: list[Candidate]) -> dict[int, list[tuple[int, Stored]]]:
    """For each candidate, the arrays that it could divide, by how much of their path they share with it."""
    prefixes = {prefix for candidate in candidates for prefix in candidate.prefixes()}
    suffixes = {candidate.after for candidate in candidates}
    own = {id(candidate.array) for candidate in candidates if candidate.word not in _ALSO_FIELDS}
    filed: dict[tuple[int, str, str], list[Stored]] = {}
    for array in arrays if candidates else ():
        path = array.path.removesuffix(".npy")
        gaps = [gap.start() for gap in _GAPS.finditer(path)]
        for prefix in prefixes.intersection(["", path, *(path[:at] for at in gaps)]):
            for suffix in suffixes.intersection(["", *(path[at:] for at in gaps)]):
                if array.shape and id(array) not in own:
                    filed.setdefault((array.source, prefix, suffix), []).append(array)
    found: dict[int, list[tuple[int, Stored]]] = {}
    for candidate in candidates:
        mine = found[id(candidate.array)] = []
        for prefix in candidate.prefixes():
            near = filed.get((candidate.array.source, prefix, candidate.after), [])
            if candidate.word == "index":
                near = [array for array in near if array.path.removesuffix(".npy") == prefix + candidate.after]
            near = [a for a in near if a is not candidate.array]
            near = [a for a in near if a.form.content == "numbers" or candidate.word == "shapes"]
            mine += [(len(prefix) + len(candidate.after), array) for array in near]
            # Look further only from a group that holds nothing else to divide, as `meta` may hold labels.
            if any(array.shape[0] != candidate.array.shape[0] for array in near):
                break
    return found


def _tries(
    candidate: Candidate,
    near: list[tuple[int, Stored]],
    divisions: dict[tuple[str, int], Division | str],
    loader: Loader,
) -> Iterator[tuple[int, Divided | None, DataError | None]]:
    for kind in candidate.kinds:
        division = divisions[kind, id(candidate.array)]
        for rank, values in sorted(near, key=lambda one: (-one[0], -one[1].shape[0])):
            if isinstance(division, str):
                yield rank, None, plain.misfit(values, kind, candidate.array, division)
            else:
                divided = Divided(values, kind, candidate.array, division)
                yield rank, divided, fits(divided, loader)


def _may_be_padded(divided: Divided) -> bool:
    shape, lengths = divided.values.shape, divided.division.shapes
    if divided.kind != "lengths" or lengths is None or len(shape) < 2 or shape[0] != len(lengths):
        return False
    return bool(lengths.max(initial=0) <= max(shape[1:]))


def _closest(claims: list[tuple[int, Divided]]) -> Divided:
    best, *others = (divided for rank, divided in claims if rank == max(rank for rank, _ in claims))
    for other in others:
        ours, theirs = (one.division.bounds for one in (best, other))
        if len(ours) != len(theirs) or (ours != theirs).any():
            name = best.values.inner.removesuffix(".npy")
            options = "\n".join(
                f'  data: {{from: "{name}", {one.kind}: "{one.divider.inner}"}}' for one in (best, other)
            )
            raise PolicyError(
                f"Both {best.divider.where} and {other.divider.where} fit {best.values.where}, and divide it "
                f"differently. Put one of these under fields in a policy:\n{options}"
            )
    return next((one for one in (best, *others) if one.kind == "shapes"), best)
