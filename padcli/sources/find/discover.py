"""Walk the sources and list their files, in order, without reading any array."""

import os
from collections.abc import Iterable, Sequence

from padcli.base.words import shown, unnumbered
from padcli.errors import DataError, PolicyError, refuse_url, unreadable
from padcli.formats import (
    BY_COMMON_SUFFIX,
    BY_SUFFIX,
    COMPRESSED,
    by_signature,
    index_beside,
    is_store,
    suffix_of,
)
from padcli.formats.listing import (
    NO_FORMAT,
    BrokenArray,
    BrokenTable,
    FolderEntries,
    Format,
    SourceFile,
)
from padcli.sources.find.patterns import Exclusion, Pattern
from padcli.sources.find.walk import NOT_ARRAYS, Entry, Folder, Place, Visit, visit_tree

_RAW_SUFFIXES = (".bin", ".raw", ".dat")


class SourceTree:
    """The files and folders of the sources.

    Files of one array that are given from one folder count as one source, so that fields can be joined across them.
    """

    def __init__(self, sources: Sequence[str], exclude: Iterable[str], tables: Iterable[str] = ()) -> None:
        """`tables` has the patterns of the CSV and JSON files that the policy names."""
        self.sources = sources  # as they were typed
        self.shards: list[SourceFile] = []
        self.broken_links: list[BrokenArray] = []
        self.array_files: list[str] = []  # of one array each
        self.other_files: list[str] = []  # all others whose change would change the result
        self.never_found: set[str] = set()  # broken links and missing companions, which cannot vanish
        self.folders: dict[str, Folder] = {}
        self.outputs: list[str] = []  # padcli's own, passed over
        self.given: dict[str, int | None] = {}  # each SOURCE's path, and its number unless it may share that
        self.unknown: list[SourceFile] = []  # files of no known format
        self.every_file: list[SourceFile] = []  # of any kind, for fields with `raw`
        self.passed_over: list[SourceFile] = []  # CSV and JSON beside other data, which no pattern names
        self.declared: dict[str, FolderEntries] = {}  # the folders that say how they are to be read
        self.has_links = False
        self.tables_listed = False  # by a catalog, which does so only if it needs them
        self._exclusion = Exclusion(exclude)
        _check_sources(sources)
        numbers: dict[str, int] = {}
        for given in sources:
            file = absolute(given)
            is_lone = os.path.isfile(file) and _is_one_array(file)
            self._source = numbers.setdefault(os.path.dirname(file) + "\0" if is_lone else file, len(numbers))
            self.has_links = self.has_links or (len(sources) > 1 and os.path.islink(file))
            self.given[file] = None if is_lone else self._source
            self._add_source(file)
        if self.passed_over:
            self._add_common_tables([Pattern(text) for text in tables])
        if any(shard.format.is_table for shard in self.shards):
            self._drop_compressed_copies()
            self.other_files += self.passed_over_like(shard.file for shard in self.shards if shard.format.is_table)
        if self.unknown:
            self._check_unknown()

    @property
    def files(self) -> list[str]:
        return self.array_files + self.other_files

    def folders_within(self, path: str) -> list[str]:
        """The walked folders that are this one or lie in it, by whatever link they were reached."""
        if not os.path.isdir(path):
            return []
        status = os.stat(path)
        same = (f for f, seen in self.folders.items() if (seen.device, seen.inode) == (status.st_dev, status.st_ino))
        tops = tuple(f"{folder}/" for folder in same)
        return [folder for folder in self.folders if f"{folder}/".startswith(tops)] if tops else []

    def _add_common_tables(self, named: list[Pattern]) -> None:
        """Make shards of the CSV and JSON files that are all that their SOURCE holds, or that a pattern names."""
        known = set(self.other_files)
        has_other_data = {file.source for file in (*self.shards, *self.headerless)}
        candidates, self.passed_over = [file for file in self.passed_over if file.file not in known], []
        for file in candidates:
            file.is_beside = file.source in has_other_data
            if file.is_beside and not any(pattern.fullmatch(file.path) for pattern in named):
                self.passed_over.append(file)
            else:
                file.format = BY_COMMON_SUFFIX[suffix_of(file.path)]
                self.other_files.append(file.file)
        if len(self.passed_over) < len(candidates):
            added = [file for file in candidates if file.format is not NO_FORMAT]
            self.shards = sorted(self.shards + added, key=lambda shard: shard.source)

    def passed_over_like(self, shards: Iterable[str]) -> list[str]:
        """The CSV and JSON files that are passed over, though they are named as one more of these shards would be."""
        stems = set(map(_stem, shards)) if self.passed_over else set()
        forms, others = set(unnumbered(stems)), [f.file for f in self.passed_over if _stem(f.file) not in stems]
        return [file for file, form in zip(others, unnumbered(map(_stem, others))) if form in forms]

    def _drop_compressed_copies(self) -> None:
        """Pass over a.jsonl.gz if a.jsonl lies beside it."""
        files = {shard.file for shard in self.shards}
        for shard in self.shards:
            if "." in suffix_of(shard.path) and os.path.splitext(shard.file)[0] in files:
                shard.format = NO_FORMAT
                self.other_files.remove(shard.file)
        self.shards = [shard for shard in self.shards if shard.format is not NO_FORMAT]

    @property
    def headerless(self) -> list[SourceFile]:
        """The files of no known format that may well hold bare numbers."""
        return [file for file in self.unknown if file.file in self.given or file.path.endswith(_RAW_SUFFIXES)]

    def _check_unknown(self) -> None:
        """Raise for a file of no known format that is named like the shards, as it is a damaged one of them."""
        known = set(self.other_files)
        self.unknown = [file for file in self.unknown if file.file not in known]
        shards = [shard for shard in self.shards if not shard.format.is_table] or self.shards
        suffixes = {suffix_of(shard.path) for shard in shards} - {""}
        companions = {shard.format.companion for shard in shards}
        _refuse_compressed_shards(self.unknown, shards)
        for file in self.unknown:
            stem, suffix = os.path.splitext(file.path)
            if suffix and suffix in companions:
                broken = SourceFile(stem, 0, file.file, file.source)
                self.broken_links.append(BrokenArray.at(broken, "its index is missing, unlike those of the others"))
            elif suffix_of(file.path) in suffixes and file.file not in self.given:
                raise unreadable(shown(file.file), "it is empty or damaged, unlike others with its suffix")

    def _add_source(self, file: str) -> None:
        name = os.path.basename(file)
        if os.path.isdir(file) and not is_store(file):
            self._walk(file, "")
        elif self._exclusion.names(name, 0):
            return
        elif os.path.isdir(file):
            self._walk(file, name)
        elif format := by_signature(file) or (BY_SUFFIX | BY_COMMON_SUFFIX).get(suffix_of(name)):
            self._add(name, file, format)
            self.every_file[-1].is_given = True
        else:
            self._add_other(name, file, is_unknown=True)
            self.every_file[-1].is_given = True
            index = index_beside(file)
            if os.path.isfile(index) and (format := by_signature(index)) and file.endswith(format.companion or "/"):
                self._add(os.path.basename(index), index, format)

    def _add(self, path: str, file: str, format: Format) -> None:
        if format.companion:
            if file in self.other_files:  # both files of the pair were given
                return
            self.other_files.append(companion := os.path.splitext(file)[0] + format.companion)
            if not os.path.exists(companion):
                self.never_found.add(companion)
        self.shards.append(shard := SourceFile(path, 0, file, self._source, format))
        self.every_file.append(shard)
        (self.array_files if format.one_array else self.other_files).append(file)

    def _add_other(self, path: str, file: str, is_unknown: bool) -> None:
        self.every_file.append(other := SourceFile(path, 0, file, self._source))
        if is_unknown:
            self.unknown.append(other)

    def _walk(self, folder: str, path: str) -> None:
        visits = visit_tree(Place(folder, path), self._exclusion)
        self._add_folder(visits, folder)

    def _add_folder(self, visits: dict[str, Visit | Exception], folder: str) -> None:
        """Add all that is in a folder."""
        if isinstance(visit := visits.pop(folder), Exception):
            raise visit
        if visit.is_output:
            self.outputs.append(folder)
            return
        path, root, entries = visit.place.path, visit.place.root, visit.entries
        self.folders[folder] = visit.folder
        self.other_files += [f"{folder}/{name}" for name in entries.metadata]
        if entries.splits or entries.has_episodes:
            self.declared[folder] = entries
        if visit.format is not None and entries.is_array:
            self.shards.append(SourceFile(path, root, folder, self._source, visit.format, self._pieces(visits, visit)))
            return
        prefix, others = path + "/" if path else "", visit.others
        for name in visit.names:
            file = f"{folder}/{name}"
            if name not in others:
                self._add(prefix + name, file, BY_SUFFIX[name.rpartition(".")[2]])
                continue
            self.has_links |= others[name].is_link
            if others[name].kind == "folder":
                self._add_folder(visits, file)
            else:
                self._add_if_known(file, prefix + name, others[name])

    def _add_if_known(self, file: str, path: str, entry: Entry) -> None:
        suffix = suffix_of(path)
        if entry.kind == "absent":
            self.never_found.add(file)
        if suffix in BY_COMMON_SUFFIX:
            self._add_other(path, file, is_unknown=False)
            self.passed_over.append(self.every_file[-1])
        elif suffix in NOT_ARRAYS:
            self._add_other(path, file, is_unknown=False)
        elif entry.kind == "absent":
            cause = f"it is a broken link, to {os.readlink(file)}" if entry.is_link else "it is missing"
            kind = BrokenTable if suffix in BY_SUFFIX and BY_SUFFIX[suffix].is_table else BrokenArray
            self.broken_links.append(kind.at(SourceFile(path, 0, file, self._source), cause))
            self.every_file.append(SourceFile(path, 0, file, self._source))
        elif entry.format:
            self._add(path, file, entry.format)
        elif entry.kind == "file":
            self._add_other(path, file, is_unknown=True)

    def _pieces(self, visits: dict[str, Visit | Exception], visit: Visit) -> list[str]:
        """The files below a folder that is one array. Rewriting one changes no time but its own, so each is listed."""
        pieces = []
        for name in visit.names:
            child = f"{visit.place.folder}/{name}"
            if child not in visits:
                self.other_files.append(child)
                pieces.append(name)
                if name in visit.others and visit.others[name].kind == "absent":
                    self.never_found.add(child)
                continue
            if isinstance(below := visits.pop(child), Exception):
                raise below
            self.folders[child] = below.folder
            pieces += [f"{name}/{piece}" for piece in self._pieces(visits, below)]
        return pieces


def absolute(path: str) -> str:
    """The absolute path. Links keep their names, unless `..` could lead out of one."""
    return os.path.abspath(path) if ".." not in path else os.path.realpath(path)


def _stem(file: str) -> str:
    return file[: -len(suffix_of(file)) - 1]


def _refuse_compressed_shards(unknown: Sequence[SourceFile], shards: Sequence[SourceFile]) -> None:
    """Raise for a file such as part2.npy.gz beside part1.npy, unless part2.npy is there too."""
    if not (compressed := [file for file in unknown if suffix_of(file.path) in COMPRESSED]):
        return
    paths = {shard.path for shard in shards}
    forms = set(unnumbered(paths))
    stems = [os.path.splitext(file.path)[0] for file in compressed]
    for file, stem, form in zip(compressed, stems, unnumbered(stems)):
        if stem not in paths and form in forms:
            raise DataError(
                f"{shown(file.file)} is named like the shards beside it, but is compressed as a whole. "
                "Decompress it, or leave it out with exclude."
            )


def _is_one_array(file: str) -> bool:
    """Whether the file holds a single array. One of no known format does, if a field reads it with `raw`."""
    format = (BY_SUFFIX | BY_COMMON_SUFFIX).get(suffix_of(file)) or by_signature(file)
    return format is None or format.one_array


def _check_sources(sources: Sequence[str]) -> None:
    real: dict[str, str] = {}
    for given in sources:
        refuse_url(given, "source")
        if not os.path.exists(given):
            raise PolicyError(f"The source {given} does not exist. Check the path.")
        if (path := os.path.realpath(given)) in real:
            raise PolicyError(f"The source {given} is given twice, which would repeat its sequences. Give it once.")
        real[path] = given
    for path, given in real.items():
        while path != (path := os.path.dirname(path)):
            if path in real:
                raise PolicyError(f"The source {given} lies in {real[path]}, so it is given twice. Give one.")
