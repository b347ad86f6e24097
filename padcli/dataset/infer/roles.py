"""What each array is: one sequence, a shard of many, their labels, a divider, or nothing to pad."""

import os
import re
from collections import Counter
from functools import cached_property

from padcli.dataset.cache import ArrayCache
from padcli.dataset.catalog import Catalog
from padcli.dataset.infer.flat import named_dividers, pair, stated_divider
from padcli.dataset.infer.readings import Evidence
from padcli.dataset.infer.unpadded import INDEX
from padcli.dataset.infer.vocabulary import STATISTICS
from padcli.dataset.layouts import Divided
from padcli.dataset.patterns import Pattern
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Elements, Sequences, Unusable
from padcli.policy.stated import Policy

IDS = "the list of ids"
ONE_EACH = Evidence(False, lambda a: (a.dtype.kind, len(a.shape)) if a.nbytes else None, lambda a: a.shape)


class Roles:
    """Arrays are filed by their `id`. If none is a shard, each is one sequence."""

    def __init__(self, policy: Policy, catalog: Catalog, cache: ArrayCache) -> None:
        self.catalog, self.cache, self.defaults = catalog, cache, policy.field("data")
        self.arrays = catalog.arrays  # those that belong to fields
        self.left_out: dict[str, list[SourceArray]] = {}  # by the reason
        self.shards: dict[int, tuple[int, int]] = {}  # the sequences and the elements in each
        self.divided: dict[int, list[Divided]] = {}  # each way that it could be
        self.dividers: list[SourceArray] = []
        self.labels: set[int] = set()  # they have a row for each sequence; a divided array may too, by chance
        self.strays: list[SourceArray] = []  # beside shards, with no role
        self._leave_out(
            "written by unpad", [array for array in self.arrays if array.path.endswith(INDEX) and _name(array) == INDEX]
        )
        if ids := policy.general().ids:
            self._leave_out(IDS, [match.array for match in catalog.select(Pattern(ids))])
        if any(a.content != "numbers" for a in self.arrays):
            self._sort_out_contents()
        if self.defaults.rows:
            self.shards = {id(a): (a.shape[0], 0) for a in self.arrays if len(a.shape) > 1} | self.shards
        else:
            self._find_dividers()
        if self.shards:
            self._find_labels()

    def _leave_out(self, why: str, arrays: list[SourceArray]) -> None:
        if arrays:
            self.left_out.setdefault(why, []).extend(arrays)
            self._remove(arrays)

    def _remove(self, arrays: list[SourceArray]) -> None:
        gone = set(map(id, arrays))
        self.arrays = [array for array in self.arrays if id(array) not in gone]

    def _sort_out_contents(self) -> None:
        self._leave_out("text", [array for array in self.arrays if array.content == "text"])
        unusable = [array for array in self.arrays if array.content == "other"]
        ragged = [array for array in self.arrays if array.content in ("vlen", "objects") and array.shape]
        for array, columns in zip(ragged, self.cache.elements(ragged)):
            found = [column for column in columns.values() if isinstance(column, Sequences)]
            if columns and not _usable(columns):
                unusable.append(array)
            elif set(columns) != {None} or not found or found[0].shapes.shape[1]:  # and not of single numbers
                self.shards[id(array)] = array.shape[0], int(found[0].shapes[:, :1].sum()) if found else 0
        self._leave_out("not numbers", unusable)

    def _find_dividers(self) -> None:
        if self.defaults.divider:
            kind, text = self.defaults.divider
            candidates = [stated_divider(kind, match) for match in self.catalog.require(Pattern(text), f"the {kind}")]
        elif not (candidates := named_dividers(self.arrays)):
            return
        self.divided, dividers = pair(self.arrays, candidates, self.cache, list(self.defaults.ragged))
        self.dividers = list(dividers.values())
        for key, (divided, *_) in self.divided.items():
            self.shards[key] = divided.division.sequences, divided.values.shape[0]
        used = {id(divided.divider.array) for ways in self.divided.values() for divided in ways}
        self._leave_out("a second divider", [array for array in self.dividers if id(array) not in used])
        self._remove(self.dividers)
        if matrices := {_place(array) for array in self.dividers if _name(array).startswith("indptr")}:
            shapes = [a for a in self.arrays if _name(a) in ("shape", "shape.npy") and _place(a) in matrices]
            self._leave_out("a sparse matrix's shape", shapes)

    def _find_labels(self) -> None:
        """A plain array is a label if it has a row for each sequence of a shard beside it, or else in its source."""
        counts: dict[object, set[int]] = {}
        for array in self.arrays:
            for place in (_place(array), array.source) if id(array) in self.shards else ():
                counts.setdefault(place, set()).add(self.shards[id(array)][0])
        self._leave_out("single numbers", [array for array in self.arrays if not array.shape])
        for array in self.arrays:
            near = counts.get(_place(array)) or counts.get(array.source) or set()
            plain = id(array) not in self.shards or (id(array) in self.divided and array.content == "numbers")
            if plain and array.shape[0] in near and _name(array).removesuffix(".npy") not in STATISTICS:
                self.labels.add(id(array))
        # One that is named like a shard or its labels is a faulty or empty one, and stays to be judged with them.
        others = [array for array in self.arrays if id(array) not in self.shards and id(array) not in self.labels]
        if others:
            known = {_unnumbered(a) for a in self.arrays if id(a) in self.shards or id(a) in self.labels}
            self.strays = [a for a in others if _unnumbered(a) not in known and (a.root or a.shape != (0,))]
            self._remove(self.strays)

    def evidence(self) -> Evidence:
        if not self.shards:
            return ONE_EACH
        return Evidence(
            True,
            lambda a: (id(a) in self.shards, a.dtype.kind, a.shape[1:]) if a.nbytes else None,
            lambda a: self.shards.get(id(a), (a.shape[0], -1)),
        )

    def keys(self, arrays: list[SourceArray]) -> tuple[list[str | None], list[str | None]]:
        """The keys of a field's dicts that hold numbers, and those that do not. None is an array itself."""
        if not any(a.content == "objects" for a in arrays):
            return [None], []
        objects = [array for array in arrays if array.content == "objects"]
        found = self.cache.elements(objects) if self.shards else [one for _, one in self.cache.wholes(objects)]
        usable = dict.fromkeys(key for columns in found for key in _usable(columns))
        others = dict.fromkeys(key for columns in found for key in columns if key not in usable)
        if self.defaults.key and set(usable) - {None}:
            return [self.defaults.key], []
        return list(usable) or [None] * (not others), list(others)

    @cached_property
    def _members(self) -> Counter[tuple[int, str]]:
        return Counter(_place(array) for array in self.catalog.arrays if array.root)

    def is_alone(self, array: SourceArray) -> bool:
        """Whether it has a container to itself."""
        return bool(array.root) and self._members[_place(array)] == 1


def _name(array: SourceArray) -> str:
    return array.path.rpartition("/")[2]


def _place(array: SourceArray) -> tuple[int, str]:
    """Its container, or else its folder."""
    return array.source, array.path[: array.root] or os.path.dirname(array.path)


def _unnumbered(array: SourceArray) -> str:
    return re.sub("[0-9]+", "0", array.inner)


def _usable(columns: Elements) -> list[str | None]:
    return [key for key, column in columns.items() if not isinstance(column, Unusable) or column.numeric]
