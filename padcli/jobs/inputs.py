"""The files that a run depends on, and whether they have changed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from padcli.base.disk import MANIFEST, RECORDS
from padcli.base.stamps import SourcesInfo, Stamps, changed_source, is_gone
from padcli.base.words import shown
from padcli.errors import DataError, PadError, PolicyError
from padcli.formats import flush_open_files, is_store
from padcli.kernel.output_arrays import PadValues
from padcli.outputs.staging import owned_files
from padcli.policy.locations import locations_of
from padcli.policy.resolve import resolve
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog, raw_matches
from padcli.sources.find.discover import SourceTree, absolute
from padcli.sources.find.patterns import Pattern, names_asked_for
from padcli.sources.join.ids import ids_file
from padcli.sources.tokenised import looked_for
from padcli.workers import Workers
from padcli.workers.local import LocalWorkers


class Inputs:
    """The files that a run reads. Each is stamped before it is read, so that any later change shows."""

    def __init__(
        self,
        sources: Sequence[str],
        exclude: Sequence[str],
        workers: Workers,
        raw: Sequence[str] = (),
        tables: Sequence[str] = (),
    ) -> None:
        """`raw` has the patterns of the files that are read whole, and `tables` those of named CSV and JSON files."""
        self.sources, self.exclude, self.workers, self.raw, self.tables = sources, exclude, workers, raw, tables
        self.tree = self._walk()
        flush_open_files(self.tree.other_files)
        self._containers = Stamps(self.tree.other_files, workers)
        self._array_files: Stamps | None = None  # reading their headers stamps them at no cost
        self._others = Stamps([], workers)

    @classmethod
    def of(cls, sources: Sequence[str], policy: Policy, workers: Workers) -> "Inputs":
        """The files that this policy may read. What is wrong with the policy by itself is found first."""
        _check_early(policy)
        locations = locations_of(policy.listed_fields())
        raw = [location.pattern or name for name, location in locations.items() if location.raw]
        tables = list(dict.fromkeys(filter(None, (Pattern(text).table for text in policy.patterns()))))
        return cls(sources, policy.top_level().exclude, workers if workers.local else LocalWorkers(1), raw, tables)

    def _walk(self) -> SourceTree:
        tree = SourceTree(self.sources, self.exclude, self.tables)
        if self.raw:
            known = set(tree.files)
            tree.other_files += [file for file in dict.fromkeys(self._raw_files(tree)) if file not in known]
        return tree

    def _raw_files(self, tree: SourceTree) -> list[str]:
        return [match.array.file for text in self.raw for match in raw_matches(tree, Pattern(text))]

    def catalog(self, cache: ArrayCache, policy: Policy) -> Catalog:
        """List the arrays, and depend on the further files that they and the policy name."""
        patterns = policy.patterns()
        asked = names_asked_for([*patterns, *looked_for(patterns)]) if policy.locates_fields else None
        catalog = Catalog(self.tree, self.exclude, cache.workers, cache.scratch, asked)
        self._array_files = self._array_files or Stamps(self.tree.array_files, self.workers, catalog.stamps)
        self.also([*stated_files(policy), *catalog.linked])
        return catalog

    def also(self, files: Sequence[str]) -> None:
        """Depend on these too, in place of earlier ones: an ids list, statistics, and the targets of links."""
        flush_open_files(files)
        self._others = Stamps(files, self.workers)

    @property
    def files(self) -> list[str]:
        return [*self.tree.files, *self._others.files]

    def description(self) -> SourcesInfo:
        self._array_files = self._array_files or Stamps(self.tree.array_files, self.workers)
        return SourcesInfo(
            paths=list(map(absolute, self.sources)),
            exclude=list(self.exclude),
            raw=list(self.raw),
            tables=list(self.tables),
            others=list(self._others.files),
            fingerprint="".join(stamps.digest for stamps in (self._array_files, self._containers, self._others)),
        )

    def check_unchanged(self) -> None:
        """Raise if a file has changed, vanished or appeared since the sources were walked."""
        self.check_files_unchanged()
        folders = self.tree.folders
        known = [number for seen in folders.values() for number in seen.stamp]
        if Stamps(list(folders), known=known).changed(self.workers):
            with self.blaming_vanished_files():
                now = self._walk()
            if new := set(now.files).difference(self.tree.files, self._unread_tables(now)):
                raise changed_source(min(new), "appeared")

    def check_files_unchanged(self) -> None:
        """Raise if a file that the walk found has changed or vanished."""
        for stamps in filter(None, (self._array_files, self._containers, self._others)):
            changed = stamps.changed(self.workers)
            if changed and (read := set(changed) - self._unread_tables(self.tree)):
                raise changed_source(min(read))
            if stamps.absent and stamps is not self._others:  # it may have vanished before it was stamped
                self._refuse_vanished(set(stamps.absent) - self._unread_tables(self.tree))

    @contextmanager
    def blaming_vanished_files(self) -> Iterator[None]:
        """If the block fails and a file that the walk found is gone, raise for that file, as it is the cause."""
        try:
            yield
        except (PadError, OSError):
            self._refuse_vanished(Stamps(self.tree.files, self.workers).absent)
            raise

    def _refuse_vanished(self, absent: Iterable[str]) -> None:
        for file in sorted(absent):
            if file not in self.tree.never_found and is_gone(file):
                raise changed_source(file)

    def _unread_tables(self, tree: SourceTree) -> set[str]:
        """The tables that were never listed. They cannot change the result, and one may be a growing log."""
        if self.tree.tables_listed:
            return set()
        return {shard.file for shard in tree.shards if shard.format.is_table}.difference(self._raw_files(tree))

    def check_output(self, out: str) -> None:
        """Raise if writing to OUT would hide or replace a shard. OUT may lie in a source folder."""
        real = os.path.realpath(out)
        if not out:
            raise PolicyError("The output's name is empty. Give a folder.")
        if os.path.lexists(real) and not os.path.isdir(real):
            raise PolicyError(f"The output {out} is a file. Choose a folder.")
        folder = real
        while folder != (parent := os.path.dirname(folder)):
            if is_store(folder):
                raise PolicyError(
                    f"The output {out} lies in the Zarr store {shown(folder)}. Choose a folder outside it."
                )
            folder = parent
        for source in self.sources:
            if (path := os.path.realpath(source)) == real:
                raise PolicyError(f"The output {out} is also a source. Choose another folder, such as {out}/padded.")
            owned = owned_files(real) if path.startswith(real + "/") else ()
            if any(f"{real}/{file}/".startswith(path + "/") for file in owned):
                raise PolicyError(f"The source {source} is part of the output {out}. Choose another output folder.")
        walked = tuple(f"{folder}/" for folder in self.tree.folders_within(real))
        if walked and (shard := next((file for file in self.tree.files if file.startswith(walked)), None)):
            raise PolicyError(f"The output {out} holds the shard {shown(shard)}. Choose an empty or new folder.")

    def check_depfile(self, depfile: str, out: str, policy: Policy) -> None:
        """Raise if the depfile would replace data or the policy. It is written last, so this is checked first."""
        real, out = os.path.realpath(depfile), os.path.realpath(out)
        if not depfile or depfile.endswith("/") or f"{out}/".startswith(f"{real}/") or _is_special(real):
            raise PolicyError(f"The depfile '{depfile}' is not a plain file. Choose another path, such as out.d.")
        mine = os.path.relpath(real, out).split("/")[0] in (MANIFEST, RECORDS) or real.endswith((".npy", ".h5"))
        read = {*map(os.path.realpath, filter(None, [policy.file, *stated_files(policy)])), *self.tree.files}
        if mine or not read.isdisjoint((real, absolute(depfile))):
            raise PolicyError(f"The depfile {depfile} would replace data or the policy. Choose a path such as out.d.")


def _check_early(policy: Policy) -> None:
    """Raise for a mistake in a policy that names all its fields and dims, before any file is read."""
    fields = {name: policy.field(name) for name in policy.names["fields"]}
    if policy.lists_fields and all(field.dims is not None for field in fields.values()):
        for name, field in resolve(policy, fields).fields.items():
            if field.dtype:
                PadValues.of(name, field, np.dtype(field.dtype))


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def stated_files(policy: Policy) -> list[str]:
    """The files that the policy names besides the sources."""
    return [*filter(None, [ids_file(policy)]), *policy.statistics_files()]


def changed_since(description: SourcesInfo, workers: Workers) -> bool:
    """Whether the sources that a manifest describes have changed or are gone."""
    try:
        now = Inputs(description.paths, description.exclude, workers, description.raw, description.tables)
    except (DataError, PolicyError):
        return True
    now.also(description.others)
    return now.description() != description
