"""Account for what the sources hold: what a dataset was read from, and what was passed over."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from padcli.base.words import counted, shown, some, unnumbered
from padcli.errors import DataError
from padcli.formats import index_beside
from padcli.formats.abilities import TableColumn
from padcli.formats.base import SourceArray
from padcli.formats.listing import NO_FORMAT, SourceFile
from padcli.formats.refused import foreign_kind
from padcli.policy.locations import MaskLocation
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.mixups import incomplete_series
from padcli.sources.find.patterns import Exclusion, Pattern
from padcli.sources.join.dataset import Dataset


def require_every_source(dataset: Dataset, catalog: Catalog, exclude: Sequence[str]) -> None:
    """Raise if a SOURCE gives no sequence, unless it is a file that `exclude` names, a divider or a list of ids."""
    tree, exclusion = catalog.tree, Exclusion(exclude)
    if len(tree.given) == 1:
        return
    empty = [array for field in dataset.fields.values() for array in field.empty_origins()]
    empty_paths = {(array.file, array.path) for array in empty}
    giving = [array for array in dataset.matched if (array.file, array.path) not in empty_paths]
    dividers = [array for field in dataset.fields.values() for array in field.dividers]
    files = {array.outer_file for array in dividers} - {array.outer_file for array in empty}
    files.update((array.outer_file for array in giving), catalog.linked)
    files.update(shard.file for shard in tree.shards if shard.is_backup)  # another SOURCE has its files
    numbers = {array.source for array in giving}
    for source, number in tree.given.items():
        is_used = number in numbers or source in files or index_beside(source) in files
        if not is_used and (os.path.isdir(source) or not exclusion.names(os.path.basename(source), 0)):
            raise _idle_source(source, catalog)


def _idle_source(source: str, catalog: Catalog) -> DataError:
    def within(file: str) -> bool:
        return f"{file}/".startswith(f"{source}/")

    if broken := next((array for array in catalog.broken if within(array.file)), None):
        return broken.error()
    arrays = [f"{array.path} {array.shape}" for array in catalog.arrays if within(array.file)]
    others = [file for file in _unread_kinds(catalog, set()) if within(file.file)]
    held = []
    if arrays:
        held.append(f"arrays in which no field finds one, such as {some(arrays, 3)}")
    if others:
        held.append(f"files that padcli does not read ({_by_suffix(others)})")
    if any(map(within, catalog.tree.outputs)):
        held.append("an output of padcli, which is passed over")
    message = (
        f"The source {shown(source)} gives no sequence: it holds {', and '.join(held) or 'nothing to read'}. "
        "Check the path and the fields' patterns, or leave it out of the sources."
    )
    conversions = filter(None, (foreign_kind(file.file, file.source_folder) for file in others[:8]))
    return DataError(" ".join([message, *conversions][:2]))


def file_notes(dataset: Dataset, catalog: Catalog) -> list[str]:
    """How many files were read, which containers gave nothing, and how many files are of no format that is read."""
    arrays = (array for field in dataset.fields.values() for array in (*field.origins, *field.dividers, *field.steps))
    read = {array.outer_file if array.root and not array.is_table else array.file for array in arrays}
    notes = [f"Read {counted(len(read), 'file')}."]
    if problem := incomplete_series(read, catalog.given)[0]:
        notes.append(f"{problem}.")
    containers = (shard for shard in catalog.tree.shards if not shard.format.one_array)
    if unread := [file for file in dict.fromkeys(shard.outer_file for shard in containers) if file not in read]:
        notes.append(f"Nothing was read from {some(map(shown, unread))}.")
    if tables := [file.file for file in catalog.tree.passed_over if file.file not in read]:
        notes.append(f"Passed over {some(map(shown, tables))}: only a pattern that spells the suffix reads such files.")
    if others := _unread_kinds(catalog, read.union(tables)):
        notes.append(f"Passed over {counted(len(others), 'file')} that padcli does not read: {_by_suffix(others)}.")
    return notes


def _unread_kinds(catalog: Catalog, read: set[str]) -> list[SourceFile]:
    """The files of no known format, but for those that are read with `raw` or belong to a format's other files."""
    others = [file for file in catalog.tree.every_file if file.format is NO_FORMAT and file.file not in read]
    known = set(catalog.tree.other_files) if others else set()
    return [file for file in others if file.file not in known]


def _by_suffix(files: Iterable[SourceFile]) -> str:
    suffixes = Counter(os.path.splitext(file.path)[1].lower() or "with no suffix" for file in files)
    return some((f"{count:,} {suffix}" for suffix, count in suffixes.most_common()), 6)


def unmatched_notes(dataset: Dataset, catalog: Catalog) -> list[str]:
    """Count the numeric arrays that no pattern matches, though they lie beside arrays of their suffix that one does.

    Folders that differ only in their numbers count as one. The unread columns of a table are no such arrays.
    """
    matched = set(dataset.matched)
    for field in dataset.locations.values():
        matched.update(match.array for text in field.divider_patterns for match in catalog.select(Pattern(text)))
    unmatched = [array for array in catalog.non_tables if array not in matched]
    unmatched = [a for a in unmatched if a.content in ("numbers", "vlen", "objects") and not a.is_column]
    if not unmatched:
        return []
    places = set(_places(matched))
    beside = [array for array, place in zip(unmatched, _places(unmatched)) if place in places]
    if not beside:
        return []
    return [f"No field reads {counted(len(beside), 'array')} beside those that were read, such as {beside[0].where}."]


def _places(arrays: Iterable[SourceArray]) -> list[str]:
    files = (array.outer_file for array in arrays)
    return unnumbered(f"{os.path.dirname(file)}/{os.path.splitext(file)[1]}" for file in files)


def optional_notes(dataset: Dataset) -> list[str]:
    """How many sequences each optional field has nothing for."""
    notes = []
    for name, location in dataset.locations.items():
        if location.optional and not isinstance(location, MaskLocation):
            count = int(np.delete(~dataset.fields[name].sequences.filled(), dataset.missing).sum())
            notes.append(f"The optional field '{name.partition('.')[0]}' is empty in {counted(count, 'sequence')}.")
    return list(dict.fromkeys(notes))


def array_notes(dataset: Dataset) -> list[str]:
    """Whatever the formats have to say, such as that some chunks are absent."""
    counts: dict[str, dict[object, tuple[int, SourceArray]]] = {}  # by phrase, and then by array or by table
    tables: dict[str, TableColumn] = {}
    for field in dataset.fields.values():
        # One that is read in place as it is has nothing to say, and there may be millions.
        for array in [array for array in (*field.origins, *field.dividers) if type(array) is not SourceArray]:
            if isinstance(array, TableColumn):
                tables.setdefault(array.file, array)
            for phrase, count in array.notes().items():
                counts.setdefault(phrase, {})[array] = count, array
    for file, array in tables.items():
        for phrase, count in array.table_notes().items():
            counts.setdefault(phrase, {})[file] = count, array
    notes = []
    for phrase, by_owner in counts.items():
        if total := sum(count for count, _ in by_owner.values()):
            places = (a.where if owner is a else shown(a.file) for owner, (count, a) in by_owner.items() if count)
            notes.append(f"{phrase.format(count=f'{total:,}', s='' if total == 1 else 's')}, in {some(places)}.")
    return notes
