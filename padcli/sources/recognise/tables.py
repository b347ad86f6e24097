"""Judge tables by their numeric columns: those with the same are shards, and others may be joined by a shared one.

Rows that are padded already are found here too, by their `attention_mask`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from padcli.base.words import escaped, shown, some
from padcli.columns.elements import not_ignored
from padcli.errors import PadError
from padcli.formats.abilities import TableColumn
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.names import ATTENTION_MASK, IGNORE_INDEX, INPUT_IDS, is_labels
from padcli.policy.settings import Value
from padcli.sources.divide.dividers import Divider
from padcli.sources.divide.groups import GroupsAcrossShardsError
from padcli.sources.join.pairing import ID_NAME
from padcli.sources.recognise.flaws import AS_FLOATS
from padcli.sources.recognise.grids import Candidates
from padcli.sources.recognise.keys import KeyName, key_name
from padcli.sources.recognise.levels import NUMBERED_SHARD, is_series
from padcli.sources.recognise.readings import Reading
from padcli.sources.recognise.spelling import field_names

Table = dict[str, SourceArray]  # its columns by name
_MOST_JOINS = 2


class Tables:
    """Some tables, sorted into kinds: those of a kind have the same numeric columns."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        by_file: dict[str, Table] = {}
        for column in candidates.arrays:
            by_file.setdefault(column.file, {})[column.inner] = column
        self.all = list(by_file.values())
        kinds: dict[frozenset[str], list[Table]] = {}
        for table in self.all:
            kinds.setdefault(_numeric(table), []).append(table)
        candidates.cache.decode(column for column in candidates.arrays if column.content == "vlen")  # all at once
        self.kinds = [tables for names, tables in kinds.items() if names]

    def as_shards(self) -> Candidates | None:
        """The columns that all the tables have, as those of shards; None unless that is a likely reading."""
        tables = [table for kind in self.kinds for table in kind]
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        if len(tables) < 2 or not (numeric := _numeric(tables[0]).intersection(shared)):
            return None
        paths = [_path(table) for table in tables]
        are_numbered = all(NUMBERED_SHARD.search(path) or "=" in os.path.dirname(path) for path in paths)
        if not are_numbered and not self._has_sequences([table[name] for table in tables for name in numeric]):
            return None  # each may be one sequence
        columns = [column for column in self.candidates.arrays if column.inner in shared]
        left_out = dict(self.candidates.left_out)
        if others := [name for table in tables for name in table if name not in shared]:
            left_out["not in every shard"] = list(dict.fromkeys(others))
        old = self.candidates
        return Candidates(
            columns, left_out, old.policy, old.catalog, old.cache, as_shards=True, with_gaps=old.with_gaps
        )

    def _has_sequences(self, columns: list[SourceArray]) -> bool:
        """Whether some list column's rows differ in size, or are tokens. Other lists may be the steps of a sequence."""
        lists = [column for column in columns if column.content == "vlen"]
        return any(column.inner.endswith((INPUT_IDS, ATTENTION_MASK)) for column in lists) or None in self._plain(lists)

    def _plain(self, columns: list[SourceArray]) -> list[SourceArray | None]:
        return self.candidates.cache.as_plain(columns)

    def doubt(self) -> str:
        """Why the tables must be asked about, however they are read; empty if they need not be."""
        if len(self.kinds) > 1:
            first, second = (kind[0] for kind in self.kinds[:2])
            lone = min(_numeric(first) ^ _numeric(second))
            having, lacking = (first, second) if lone in _numeric(first) else (second, first)
            return f"{shown(having[lone].file)} has numbers in a column '{lone}', and {_name(lacking)} has not"
        paths = [_path(table) for table in self.kinds[0]]
        are_words = not is_series(paths) and not any(NUMBERED_SHARD.search(path) for path in paths)
        if len(paths) > 1 and are_words and len({_rows(table) for table in self.kinds[0]}) == 1 and self.as_shards():
            return f"{some(map(_name, self.kinds[0]))} have equally many rows, so they may be shards or fields"
        return ""

    def joins(self) -> Iterator[Reading]:
        """The readings that join the kinds by a column that they all have, those that are named as ids first."""
        tables = [table for kind in self.kinds for table in kind]
        shared = [name for name in tables[0] if all(_may_be_ids(table.get(name)) for table in tables)]
        if len(self.kinds) < 2 or self.candidates.defaults.divider:
            return
        for column in sorted(shared, key=_place_as_ids)[:_MOST_JOINS]:
            with suppress(PadError):
                try:
                    yield self._joined(column, {})
                except GroupsAcrossShardsError as error:
                    for choice in error.choices:
                        yield self._joined(column, {"across_shards": choice})

    def _joined(self, column: str, grouping: dict[str, bool]) -> Reading:
        """A kind whose ids repeat is grouped by them. Such kinds come first, and then those with lists."""
        candidates, fields, paths = self.candidates, [], []
        is_long = {id(kind): self._repeats([table[column] for table in kind]) for kind in self.kinds}
        kinds = sorted(self.kinds, key=lambda kind: (not is_long[id(kind)], not _has_lists(kind[0])))
        for kind in kinds:
            for name, array in kind[0].items():
                if name == column or array.content == "text":
                    continue
                is_shared = sum(name in other[0] for other in kinds) > 1
                field: dict[str, Any] = {"from": f"{_pattern(kind)}/{escaped(name)}" if is_shared else escaped(name)}
                if is_long[id(kind)]:
                    field |= {"group_by": escaped(column), **grouping}
                else:
                    field |= {"id_from": escaped(column)} | ({"dims": ()} if array.content == "numbers" else {})
                fields.append(field | (AS_FLOATS if name in candidates.with_gaps else {}))
                paths.append([os.path.basename(_path(kind[0])).partition(".")[0], *name.split("/")])
        texts = [name for table in self.all for name in table if table[name].content == "text" and name != column]
        left_out = candidates.left_out | ({"text": list(dict.fromkeys(texts))} if texts else {})
        named = dict(zip(field_names(paths, [False] * len(paths)), fields))
        if not named:
            raise PadError("The tables have no other column.")
        return Reading(named, [], left_out, candidates.policy, candidates.catalog, candidates.cache).with_group_labels()

    def _repeats(self, ids: list[SourceArray]) -> bool:
        """Whether some id occurs twice in a table."""
        divisions = self.candidates.cache.divisions([Divider("group_by", column) for column in ids])
        return any(not isinstance(one, str) and one.sequences < column.shape[0] for one, column in zip(divisions, ids))

    def unpadded(self, reading: Reading) -> tuple[Reading, str] | None:
        """The reading with each mask that shows padding applied, and why that is in doubt. None if no mask does."""
        lists = {name: field for name, field in reading.dataset.fields.items() if field.is_list_column}
        columns = {name: field.origins[0].inner for name, field in lists.items()}
        masks = [
            name
            for name in lists
            if columns[name].endswith(ATTENTION_MASK) and self._shows_padding(lists[name].origins)
        ]
        fields, doubt = dict(reading.fields), ""
        for mask in sorted(
            masks, key=lambda name: len(columns[name])
        ):  # so that `chosen_attention_mask` has the last word
            prefix = columns[mask].removesuffix(ATTENTION_MASK)
            for name, field in lists.items():
                is_as_wide = np.array_equal(field.sequences.shapes[:, 0], lists[mask].sequences.shapes[:, 0])
                is_other_mask = name != mask and columns[name].endswith(ATTENTION_MASK)
                if is_as_wide and columns[name].startswith(prefix) and not is_other_mask:
                    fields[name] = fields[name] | {"padded_mask": escaped(columns[mask])}
        for name in lists:
            if not is_labels(columns[name], is_ragged=True) or "padded_mask" not in fields[name]:
                continue
            mask = next(one for one in masks if escaped(columns[one]) == fields[name]["padded_mask"])
            doubt = doubt or self._hidden_target(name, lists[name].origins, lists[mask].origins, reading)
        return (reading.with_fields(fields), doubt) if masks else None

    def _shows_padding(self, masks: list[SourceArray]) -> bool:
        """Whether the masks hide the start or the end of some row, and nothing within one."""
        divisions = self.candidates.cache.divisions([Divider("padded_mask", mask) for mask in masks])
        hidden = 0
        for division, plain in zip(divisions, self._plain(masks)):
            if isinstance(division, str) or division.scattered or division.shapes is None:
                return False
            hidden += int((np.prod(plain.shape) if plain else division.bounds[-1]) - division.shapes.prod(axis=1).sum())
        return hidden > 0

    def _hidden_target(self, name: str, labels: list[SourceArray], masks: list[SourceArray], reading: Reading) -> str:
        ignore = reading.settings()[name].ignore
        hides = partial(_hides_targets, IGNORE_INDEX if ignore is None else ignore)
        found = self.candidates.cache.map(hides, list(zip(labels, masks)), lambda pair: pair[0])
        if not any(found):
            return ""
        at = found.index(True)
        return f"{masks[at].where} hides values of {labels[at].where} that a loss would count, so they may be targets"


def _hides_targets(ignore: Value, pairs: Sequence[tuple[SourceArray, SourceArray]]) -> list[bool]:
    found = []
    with OpenFiles() as files:
        for labels, mask in pairs:
            assert isinstance(labels, TableColumn) and isinstance(mask, TableColumn)
            hides = False
            for span in mask.spans():
                is_target, is_shown = not_ignored(labels.lists(span, files)[0], ignore), mask.lists(span, files)[0]
                hides = hides or bool(is_target.reshape(len(is_shown), -1)[is_shown == 0].any())
            found.append(hides)
    return found


def _numeric(table: Table) -> frozenset[str]:
    return frozenset(name for name, column in table.items() if column.content != "text")


def _has_lists(table: Table) -> bool:
    return any(column.content == "vlen" for column in table.values())


def _may_be_ids(column: SourceArray | None) -> bool:
    return column is not None and column.content in ("numbers", "text") and column.dtype.kind not in "bc"


def _place_as_ids(name: str) -> tuple[bool, bool]:
    return key_name(name) != KeyName.OWNER, not ID_NAME.search(name)


def _rows(table: Table) -> int:
    return next(iter(table.values())).shape[0]


def _path(table: Table) -> str:
    column = next(iter(table.values()))
    return column.path[: column.root - 1]


def _name(table: Table) -> str:
    return shown(next(iter(table.values())).file)


def _pattern(kind: list[Table]) -> str:
    """A pattern for the files of a kind, with a * in place of what differs among them."""
    paths = [_path(table) for table in kind]
    if len(set(paths)) == 1:
        return escaped(paths[0])
    start = re.sub("[0-9]+$", "", os.path.commonprefix(paths))
    end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1]
    return f"{escaped(start)}**{escaped(end.lstrip('0123456789'))}"
