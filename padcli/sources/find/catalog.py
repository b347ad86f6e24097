"""All the arrays in the sources, and which of them a pattern means."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec.structs import replace

from padcli.base.stamps import stamp_of
from padcli.base.words import escaped, shown, some
from padcli.errors import DataError, PolicyError
from padcli.formats import KINDS, in_file_order, list_arrays, suffix_of
from padcli.formats.abilities import BareNumbers, TableColumn
from padcli.formats.base import ARRAY_SUFFIX, SourceArray
from padcli.formats.listing import BrokenArray, SourceFile, broken_among
from padcli.formats.raw import as_raw, raw_advice
from padcli.formats.refused import foreign_kind, unread_kind
from padcli.formats.scratch import Scratch
from padcli.policy.render import inline
from padcli.sources.find.discover import SourceTree
from padcli.sources.find.mixups import Duplicates, refuse_declared_splits, refuse_mixed_splits
from padcli.sources.find.patterns import Exclusion, Match, Pattern
from padcli.workers import Workers

_MOST_LOOKED_AT = 16


class Catalog:
    """The arrays, in the order of their files and in natural order within each.

    A table beside other arrays often only describes them. So tables are listed when they are first asked for, and a
    pattern means their columns only if it matches nothing else.
    """

    def __init__(
        self,
        tree: SourceTree,
        exclude: Iterable[str],
        workers: Workers,
        scratch: Scratch,
        asked: frozenset[str] | None = None,
    ) -> None:
        """`asked` has the names of the columns that the policy may read, if it names them all."""
        self.tree, self.given, self._workers, self._scratch = tree, tree.given, workers, scratch
        self._all_table_files = [shard for shard in tree.shards if shard.format.is_table]
        for file in self._all_table_files:
            file.asked = asked
        self.table_files = [file for file in self._all_table_files if not file.is_beside]
        others = [shard for shard in tree.shards if not shard.format.is_table]
        listing = list_arrays(others, workers, scratch)
        self.attributes, self.stamps = listing.attributes, listing.stamps
        self.linked = sorted(set(listing.linked).difference(tree.files)) if listing.linked else []
        self.duplicates = Duplicates(tree)
        self._selected: dict[str, list[Match]] = {}
        self._columns: dict[str, list[SourceArray]] = {}  # by file; copies of the catalog share it
        self._in_full: dict[str, list[SourceArray]] = {}  # the same, with the columns that no setting names
        self._by_name: dict[str | None, _Columns] = {}  # by the pattern of their tables, or None for all
        self._exclude = list(exclude)
        self._left_out: list[str] = []
        self.non_tables = self.kept(listing.arrays + [link for link in tree.broken_links if not link.is_table])
        self._broken = broken_among(self.non_tables)

    @cached_property
    def tables(self) -> list[SourceArray]:
        """The columns of all tables, and the tables that cannot be read."""
        return self._listed(self.table_files) + self.kept([link for link in self.tree.broken_links if link.is_table])

    def _listed(self, files: Sequence[SourceFile]) -> list[SourceArray]:
        """The columns of these tables."""
        self.tree.tables_listed |= bool(files)
        if pending := [file for file in files if file.file not in self._columns]:
            listing = list_arrays(pending, self._workers, self._scratch)
            self._columns.update({file.file: [] for file in pending})
            for array in listing.arrays:
                self._columns[array.file].append(array)
        return self.kept([array for file in files for array in self._columns[file.file]])

    def columns_beside(self, column: SourceArray) -> dict[str, SourceArray]:
        """The columns of the table or the records that this one is in, by name. Empty if it is no column."""
        if column.is_table:
            return {other.inner: other for other in self._columns[column.file]}
        if not column.is_column:
            return {}
        above = column.path.rpartition("/")[0]
        siblings = (other for other in self.non_tables if other.file == column.file and other.is_column)
        return {a.path.rpartition("/")[2]: a for a in siblings if a.path.rpartition("/")[0] == above}

    def with_unnamed_columns(self, columns: Sequence[SourceArray]) -> list[dict[str, SourceArray]]:
        """As `arrays_beside` for each, with the columns too that no setting names, which must first be listed."""
        files = {column.file for column in columns if column.is_table}.difference(self._in_full)
        pending = [replace(f, lists_all=True) for f in self._all_table_files if f.file in files and f.asked is not None]
        for array in list_arrays(pending, self._workers, Scratch()).arrays:
            self._in_full.setdefault(array.file, []).append(array)
        return [{a.inner: a for a in self._in_full.get(one.file, ())} | self.arrays_beside(one) for one in columns]

    def arrays_beside(self, array: SourceArray) -> dict[str, SourceArray]:
        """By name, the columns of an array's table, or else the arrays with as many rows in its folder or group."""
        if array.is_column:
            return self.columns_beside(array)
        neighbours = self._by_parent[array.source, array.path.rpartition("/")[0]]
        as_long = [other for other in neighbours if other.shape[:1] == array.shape[:1]]
        return {other.path.rpartition("/")[2].removesuffix(ARRAY_SUFFIX): other for other in as_long}

    @cached_property
    def _by_parent(self) -> dict[tuple[int, str], list[SourceArray]]:
        by_parent = defaultdict(list)
        for array in self.non_tables:
            by_parent[array.source, array.path.rpartition("/")[0]].append(array)
        return by_parent

    def column_beside(self, array: SourceArray, name: str) -> SourceArray | None:
        """The array of this name in the same struct as another, or else among those beside it."""
        columns = self.arrays_beside(array)
        in_struct = columns.get(f"{array.inner.rpartition('/')[0]}/{name}")
        return in_struct or columns.get(name.removesuffix(ARRAY_SUFFIX))

    def _columns_for(self, pattern: Pattern) -> "_Columns":
        """The columns of the CSV or JSON files that the pattern names with their suffix, or else of all tables."""
        if pattern.table not in self._by_name:
            names = Pattern(pattern.table or "")
            files = [file for file in self._all_table_files if names.fullmatch(file.path)]
            self._by_name[pattern.table] = _Columns(self._listed(files) if pattern.table else self.tables)
        return self._by_name[pattern.table]

    @property
    def arrays(self) -> list[SourceArray]:
        if not self.tables or not self.non_tables:
            return self.tables or self.non_tables
        return in_file_order(self.non_tables + self.tables, self.tree.shards)

    @property
    def broken(self) -> list[BrokenArray]:
        return self._broken + broken_among(self.tables)

    def without(self, patterns: Sequence[str]) -> "Catalog":
        """The catalog as it would be if these patterns were in `exclude` too."""
        if not patterns:
            return self
        other = copy(self)
        other._left_out, other._selected = [*self._left_out, *patterns], {}
        other.non_tables = other.kept(self.non_tables)
        other._forget_lists()
        return other

    def replacing(self, replacements: Mapping[SourceArray, SourceArray]) -> "Catalog":
        """The same catalog, with some of its arrays in another form."""
        other = copy(self)
        other._selected = {}
        other.non_tables = [replacements.get(array, array) for array in self.non_tables]
        other._columns = {file: [replacements.get(a, a) for a in columns] for file, columns in self._columns.items()}
        other._forget_lists()
        return other

    def _forget_lists(self) -> None:
        for name in ("tables", "_by_parent"):
            vars(self).pop(name, None)
        self._by_name = {}

    def kept(self, arrays: list[SourceArray]) -> list[SourceArray]:
        """The arrays that are not excluded. The walk has left out whole files already, but no array within one."""
        if exclusion := Exclusion(self._exclude):
            arrays = [array for array in arrays if not (array.root and exclusion.covers(array))]
        if exclusion := Exclusion(self._left_out):
            arrays = [array for array in arrays if not exclusion.covers(array)]
        return arrays

    def select(self, pattern: Pattern) -> list[Match]:
        """The arrays that the pattern matches. Raises if an unreadable file might have held another match."""
        if pattern.text not in self._selected:
            matches = pattern.select(self.non_tables)
            broken = self._broken
            if not matches and pattern.table:
                matches, broken = self._columns_for(pattern).matching(pattern), self._columns_for(pattern).broken
            elif not matches and not pattern.names_file:
                matches, broken = (
                    self._columns_for(pattern).matching(pattern),
                    broken + self._columns_for(pattern).broken,
                )
                suffixes = {suffix_of(match.array.file) for match in matches} if broken else set()
                broken = [a for a in broken if not (a.is_table and matches) or suffix_of(a.file) in suffixes]
            for array in broken:
                may_be_shard = array.may_be_container and (not matches or any(match.from_root for match in matches))
                if _may_be_records(array, pattern, matches):
                    raise array.error()
                if pattern.reaches(array) or may_be_shard:
                    raise array.error()
            self._selected[pattern.text] = matches
        return self._selected[pattern.text]

    def require(self, pattern: Pattern, purpose: str, raw: str | None = None) -> list[Match]:
        """The matches, of which there must be some. With the dtype in `raw`, they are whole files."""
        matches = self.select(pattern) if raw is None else self._raw_matches(pattern, raw)
        if not matches:
            raise self._no_match(pattern, purpose, raw is not None)
        self.duplicates.refuse(match.array for match in matches)
        refuse_declared_splits((match.array for match in matches if match.from_root), self.tree)
        containers = {(match.array.source, match.container): match.array for match in matches if match.from_root}
        refuse_mixed_splits([(array, path) for (_, path), array in containers.items()], self.given)
        return matches

    def _raw_matches(self, pattern: Pattern, dtype: str) -> list[Match]:
        """The files that the pattern matches, as flat arrays. Where a format takes `raw`, its own arrays."""
        listed = [array for array in self.non_tables if isinstance(array, BareNumbers)]
        if indexed := pattern.select([array for array in listed if array.content == "vlen"]):
            return indexed
        by_file = {array.file: array for array in listed}
        files = raw_matches(self.tree, pattern)
        return [Match(by_file.get(m.array.file) or as_raw(m.array, dtype), False, m.captures) for m in files]

    def _no_match(self, pattern: Pattern, purpose: str, is_raw: bool) -> Exception:
        paths = [file.path for file in self.tree.every_file]
        if pattern.table and (columns := self._columns_for(pattern).all):
            return PolicyError(
                f"No column matches '{pattern.text}', {purpose}. {shown(columns[0].file)} has the columns "
                f"{some(self.with_unnamed_columns(columns[:1])[0], 12)}. Name one of them."
            )
        if not is_raw or not paths:
            unknown = {file.file: file for file in self.tree.unknown}
            for match in raw_matches(self.tree, pattern):
                if match.array.file in unknown:
                    return _unknown_file(unknown[match.array.file])
            self.require_any()
            unnamed = self.with_unnamed_columns([array for array in self.tables[:1] if array.root])
            paths = list(dict.fromkeys(a.path for a in [*self.arrays, *(a for own in unnamed for a in own.values())]))
        way = (
            f"Name the files in from, as in from: {inline(escaped(paths[0]))}" if is_raw else "padcli init suggests one"
        )
        return PolicyError(
            f"No {'file' if is_raw else 'array'} matches '{pattern.text}', {purpose}. The sources hold paths such as "
            f"{', '.join(paths[:: max(len(paths) // 4, 1)][:6])}. Write a pattern for the whole path, with {{id}} "
            f"where each array is one sequence. {way}."
        )

    def require_any(self) -> None:
        """Raise if the sources hold no array. Tables do not count if headerless files beside them are larger."""
        if self.non_tables:
            return
        headerless = self.tree.headerless
        if headerless and _total_bytes(headerless) >= _total_bytes(self.table_files):
            raise _unknown_file(headerless[0])
        if self.tables:
            return
        foreign = (foreign_kind(file.file, file.source_folder) for file in self.tree.unknown)
        others = map(unread_kind, _most_telling(self.tree.every_file))
        if conversion := next(filter(None, chain(foreign, others)), None):
            raise DataError(conversion)
        outputs = self.tree.outputs
        if outputs and set(self.given) <= set(outputs):
            out = shown(outputs[0])
            raise DataError(
                f"{out} is an output of padcli, and not a source. To look at it, run: padcli show {shlex.quote(out)}\n"
                f"To pad it anew, give its sources, or the folder that padcli unpad {shlex.quote(out)} -o DIR writes."
            )
        passed = f" Outputs of padcli are passed over: {some(map(shown, outputs))}." if outputs else ""
        raise DataError(
            f"No sequence was found in {some(map(shown, sorted(self.given)))}: there is no {KINDS} array.{passed} "
            "Check the path, and exclude if it is set."
        )

    def refuse_lost_files(self, fields: Sequence[tuple[Pattern, list[Match]]]) -> None:
        """A file that no field reads is an error if it is a SOURCE of no known format, or a shard of a table."""
        if not self.tree.unknown and not self._all_table_files:
            return
        read = {match.array.file for _, matches in fields for match in matches}
        for file in self.tree.unknown:
            if file.file in self.given and file.file not in read:
                raise _unknown_file(file)
        unread = [file for file in self._all_table_files if file.file not in read]
        for pattern, matches in fields if unread else ():
            shards = {_family(match.array): match for match in matches if match.array.is_table}
            for column in self._listed([file for file in unread if _family(file) in shards]):
                if column.root:
                    _refuse_lacking(column, shards[_family(column)], pattern)
        if any(matches[0].from_root and matches[0].array.is_table for _, matches in fields):
            self.refuse_passed_over_shards(read)
        for pattern, (match, *_) in fields:
            if match.array.is_table and not match.from_root:
                paths = ((file.file, f"{file.path}/{match.array.inner}") for file in self.tree.passed_over)
                if matched := {file for file, path in paths if pattern.fullmatch(path)}:
                    self.refuse_passed_over_shards(read, matched)

    def refuse_passed_over_shards(self, read: Collection[str], among: Collection[str] | None = None) -> None:
        """Raise for a CSV or JSON file that is named like these shards, as part-1.json is beside part-0.jsonl."""
        for file in self.tree.passed_over_like(read):
            if among is not None and file not in among:
                continue
            raise DataError(
                f"{shown(file)} is named like the shards beside it, but its suffix differs, so it would be passed "
                "over. Save all the shards in one format, or leave it out with exclude."
            )


class _Columns:
    """The columns of some tables, by their last names: a wide table has as many patterns as columns."""

    def __init__(self, columns: list[SourceArray]) -> None:
        self.all, self.broken = columns, broken_among(columns)
        self._by_name: dict[str, list[SourceArray]] = defaultdict(list)
        for column in columns:
            self._by_name[column.path[column.path.rfind("/") + 1 :]].append(column)

    def matching(self, pattern: Pattern) -> list[Match]:
        """The matches, in the type that they share. Shards with no rows are left out, as their types say nothing."""
        columns = self.all if pattern.last_name is None else self._by_name.get(pattern.last_name, [])
        matches = pattern.select([column for column in columns if column.content != "broken"])
        if not pattern.placeholders:
            matches = [match for match in matches if match.array.shape[0]] or matches
        for match, column in zip(matches, in_one_type([match.array for match in matches])):
            match.array = column
        return matches


def in_one_type(shards: list[SourceArray]) -> list[SourceArray]:
    """The shards of one column, each in the widest of their types unless it has a type of its own."""
    by_type = {shard.type_key: shard for shard in reversed(shards) if isinstance(shard, TableColumn)}
    if len(by_type) < 2:
        return shards
    widest = by_type[max(by_type)]
    return [shard.like(widest) if isinstance(shard, TableColumn) else shard for shard in shards]


def _refuse_lacking(column: SourceArray, match: Match, pattern: Pattern) -> None:
    """Raise if the table of `column` lacks the column that the pattern matched in a like table, as `match`."""
    table = column.path[: column.root]
    if column.shape[0] and (match.from_root or pattern.fullmatch(table + match.array.inner)):
        raise DataError(
            f"{shown(column.file)} has no column '{match.array.inner}', unlike {shown(match.array.file)}, so its "
            "rows would be lost. Give the shards one schema, or leave that file out with exclude."
        )


def _family(array: SourceArray | SourceFile) -> tuple[str, str]:
    """A key that is equal for files of one suffix in one folder, or in folders that differ only in numbers."""
    return re.sub("[0-9]+", "", os.path.dirname(array.file)), suffix_of(array.file).partition(".")[0]


def _most_telling(files: list[SourceFile]) -> list[SourceFile]:
    """The largest of the first few files, as a README is no data."""
    return sorted(files[:_MOST_LOOKED_AT], key=lambda file: stamp_of(file.file)[0])[-1:]


def _unknown_file(file: SourceFile) -> DataError:
    return DataError(unread_kind(file) or f"{shown(file.file)} is not a {KINDS} file. {raw_advice(file.path)}")


def _total_bytes(files: list[SourceFile]) -> int:
    return sum(stamp_of(file.file)[0] for file in files)


def _may_be_records(broken: BrokenArray, pattern: Pattern, matches: list[Match]) -> bool:
    """Whether the pattern matches members of a .npy file, and would have matched this file's too."""
    members = (match for match in matches if match.array.path[: match.array.root].endswith(f"{ARRAY_SUFFIX}/"))
    if broken.root or (match := next(members, None)) is None:
        return False
    return match.from_root or bool(pattern.fullmatch(f"{broken.path}/{match.array.inner}"))


def raw_matches(tree: SourceTree, pattern: Pattern) -> list[Match]:
    """The files of any kind that the pattern matches, as arrays of no size."""
    files = [file for file in tree.every_file if file.path.endswith(ARRAY_SUFFIX) or not pattern.names_file]
    arrays = [SourceArray(file.path, 0, file.file, file.source, "other", np.dtype("V1"), ()) for file in files]
    return [match for match in pattern.select(arrays) if not os.path.isdir(match.array.file)]
