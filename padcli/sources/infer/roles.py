"""What each array is: one sequence, a shard of many, their labels, a divider, or nothing to pad."""

import os
from collections import Counter
from functools import cached_property

from padcli.policy.stated import Policy
from padcli.sources.catalog import Catalog
from padcli.sources.infer.flat import Candidate, Pairing, named_dividers, pair
from padcli.sources.infer.readings import Evidence
from padcli.sources.layouts.loader import Loader
from padcli.sources.layouts.objects import Columns, Unusable
from padcli.sources.patterns import Pattern
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored


class Roles:
    def __init__(self, policy: Policy, catalog: Catalog, loader: Loader) -> None:
        self.catalog, self.loader, self.defaults = catalog, loader, policy.field("data")
        self.left_out: dict[str, list[Stored]] = {}
        self.arrays = [a for a in catalog.arrays if a.form.content == "numbers" and a.path != "_index.npy"]
        self.shards: dict[int, tuple[int, int]] = {}  # the sequences and the elements in each, by its id
        self.labels: set[int] = set()
        self.strays: list[Stored] = []
        if len(self.arrays) < len(catalog.arrays):
            self._sort_out_contents()
        self.divided, dividers, self.doubtful = self._pairing()
        for key, divided in self.divided.items():
            self.shards[key] = divided.division.sequences, divided.values.shape[0]
        if dividers:
            used = {id(divided.divider) for divided in self.divided.values()}
            self._leave_out("a second divider", [a for a in self.arrays if id(a) in dividers - used])
            self.arrays = [array for array in self.arrays if id(array) not in dividers]
        if self.defaults.rows:
            self.shards = {id(a): (a.shape[0], 0) for a in self.arrays if len(a.shape) > 1} | self.shards
        if self.shards:
            self._find_labels()

    def _leave_out(self, why: str, arrays: list[Stored]) -> None:
        if arrays:
            self.left_out.setdefault(why, []).extend(arrays)

    def _sort_out_contents(self) -> None:
        arrays = self.catalog.arrays
        self._leave_out("text", [array for array in arrays if array.form.content == "text"])
        self._leave_out("not numbers", [array for array in arrays if array.form.content == "other"])
        self._leave_out("written by unpad", [array for array in arrays if array.path == "_index.npy"])
        ragged = [array for array in arrays if array.form.content in ("vlen", "objects") and array.shape]
        for array, columns in zip(ragged, self.loader.elements(ragged)):
            found = [column for column in columns.values() if isinstance(column, Sequences)]
            if columns and not _usable(columns):
                self._leave_out("not numbers", [array])
            elif set(columns) != {None} or not found or found[0].shapes.shape[1]:  # and not of single numbers
                self.shards[id(array)] = array.shape[0], int(found[0].shapes[:, :1].sum()) if found else 0
        unused = {id(array) for arrays in self.left_out.values() for array in arrays}
        self.arrays = [array for array in arrays if id(array) not in unused]

    def _pairing(self) -> Pairing:
        if self.defaults.divider:
            kind, text = self.defaults.divider
            candidates = []
            for match in self.catalog.require(Pattern(text), f"the {kind}"):
                path, last = match.array.path.removesuffix(".npy"), "".join(match.captures[-1:])
                after = path[-len(last) - 1 :] if last and path.endswith(last) else ""
                candidates.append(Candidate(match.array, "", (kind,), path.removesuffix(after), after))
        else:
            candidates = [] if self.defaults.rows else named_dividers(self.arrays)
        return pair(self.arrays, candidates, self.loader) if candidates else Pairing({}, set(), False)

    def _find_labels(self) -> None:
        """A plain array is a label if it has a row for each sequence of a shard near it."""

        def places(array: Stored) -> list[tuple[int, str]]:
            return [(array.source, array.path[: array.root] or os.path.dirname(array.path)), (array.source, "\0")]

        counts: dict[tuple[int, str], set[int]] = {}
        for array in self.arrays:
            for place in places(array) if id(array) in self.shards else ():
                counts.setdefault(place, set()).add(self.shards[id(array)][0])
        kept = []
        for array in self.arrays:
            near = next((counts[place] for place in places(array) if place in counts), set())
            if id(array) in self.shards or array.shape == (0,):
                kept.append(array)
            elif not array.shape:
                self._leave_out("single numbers", [array])
            elif array.shape[0] in near:
                self.labels.add(id(array))
                kept.append(array)
            else:
                self.strays.append(array)
        self.arrays = kept

    def evidence(self) -> Evidence:
        if not self.shards:
            return Evidence(False, _kind, lambda array: array.shape)
        return Evidence(
            True,
            lambda a: (a.nbytes and (id(a) in self.labels, a.form.dtype.kind, a.shape[1:])) or None,
            lambda a: self.shards.get(id(a), (a.shape[0], -1)),
        )

    def are_labels(self, arrays: list[Stored]) -> bool:
        return bool(self.shards) and not any(id(array) in self.shards for array in arrays)

    def keys(self, arrays: list[Stored]) -> tuple[list[str | None], list[str | None]]:
        """The keys of a field's dicts that hold numbers, and those that do not. None is an array itself."""
        if self.defaults.key or not (objects := [array for array in arrays if array.form.content == "objects"]):
            return [self.defaults.key], []
        found = self.loader.elements(objects) if self.shards else [one for _, one in self.loader.wholes(objects)]
        usable = dict.fromkeys(key for columns in found for key in _usable(columns))
        others = dict.fromkeys(key for columns in found for key in columns if key not in usable)
        return list(usable) or [None] * (not others), list(others)

    @cached_property
    def _members(self) -> Counter[tuple[int, str]]:
        return Counter((array.source, array.path[: array.root]) for array in self.catalog.arrays if array.root)

    def is_alone(self, array: Stored) -> bool:
        return self._members[array.source, array.path[: array.root]] == 1


def _usable(columns: Columns) -> list[str | None]:
    return [key for key, column in columns.items() if not isinstance(column, Unusable) or column.numeric]


def _kind(array: Stored) -> object:
    return (array.form.dtype.kind, len(array.shape)) if array.nbytes else None
