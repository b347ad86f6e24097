"""The files that a run reads, and whether they have changed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from padcli.base.stamps import SourcesInfo, Stamps, changed_source, is_gone
from padcli.columns.table import Table
from padcli.errors import DataError, PadError, PolicyError
from padcli.formats import flush_open_files
from padcli.formats.fetcher import CheckingFetcher, Fetcher
from padcli.formats.scratch import Scratch
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog, raw_matches
from padcli.sources.find.discover import SourceTree, absolute
from padcli.sources.find.patterns import Pattern, names_asked_for
from padcli.sources.join.id_lists import ids_file
from padcli.sources.table import read_table
from padcli.sources.tokenised import looked_for
from padcli.workers import InProcess, Workers


class Found:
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

    def _walk(self) -> SourceTree:
        tree = SourceTree(self.sources, self.exclude, self.tables)
        if self.raw:
            known = set(tree.files)
            tree.other_files += [file for file in dict.fromkeys(self._raw_files(tree)) if file not in known]
        return tree

    def _raw_files(self, tree: SourceTree) -> list[str]:
        return [match.array.file for text in self.raw for match in raw_matches(tree, Pattern(text))]

    def open(self, policy: Policy, workers: Workers, scratch: Scratch, watched: bool = False) -> tuple[Table, Policy]:
        """The table, and the policy with the fields that were recognised, if it named none.

        With a `scratch` that has no folder, the table is enough to plan with, and its columns may not be opened. If it
        is `watched`, every read checks that its files are unchanged, and threads and forks may share the readers.
        """
        with self.blaming_vanished_files():
            catalog = self._catalog(policy, workers, scratch)
            return read_table(
                catalog, policy, ArrayCache(workers, scratch), CheckingFetcher() if watched else Fetcher()
            )

    def _catalog(self, policy: Policy, workers: Workers, scratch: Scratch) -> Catalog:
        """List the arrays, and depend on the further files that they and the policy name."""
        patterns = policy.patterns()
        asked = names_asked_for([*patterns, *looked_for(patterns)]) if policy.locates_fields else None
        catalog = Catalog(self.tree, self.exclude, workers, scratch, asked)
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

    @property
    def folders(self) -> list[str]:
        """The folders that were walked."""
        return list(self.tree.folders)

    def folders_within(self, path: str) -> list[str]:
        """Those of them that are this one or lie in it."""
        return self.tree.folders_within(path)

    def stop_forking(self) -> None:
        """Make all later checks in this process."""
        self.workers = InProcess()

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


def stated_files(policy: Policy) -> list[str]:
    """The files that the policy names besides the sources."""
    return [*filter(None, [ids_file(policy)]), *policy.files_of("normalize", "categories")]


def changed_since(description: SourcesInfo, workers: Workers) -> bool:
    """Whether the sources that a manifest describes have changed or are gone."""
    try:
        now = Found(description.paths, description.exclude, workers, description.raw, description.tables)
    except (DataError, PolicyError):
        return True
    now.also(description.others)
    return now.description() != description
