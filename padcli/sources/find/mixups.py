"""Refuse to read a shard twice, or to mix training, validation and test data."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING

from padcli.base.storage import for_each_file
from padcli.base.words import escaped, shown
from padcli.errors import DataError, PolicyError
from padcli.formats import suffix_of
from padcli.formats.base import SourceArray
from padcli.formats.listing import SourceFile
from padcli.policy.render import inline
from padcli.sources.find.discover import SourceTree

if TYPE_CHECKING:
    from padcli.formats.tables.folders import LoggedTable

_FURTHER_SUFFIX = re.compile(r"[-_ .~]")
# A whole word, also in camel case: trainX and xTest, but not strain or CONTEST.
_WORDS = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:(train(?:ing)?)|(val|valid(?:ation)?|dev)|(test(?:ing)?)|(eval(?:uation)?))(?:_?(?:set|data))?)"
    r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)
_N_OF_M = re.compile(r"(.*?)([0-9]+)-of-([0-9]+)[^/]*", re.DOTALL)
_SHARD_NUMBER = re.compile(r"-[0-9]+-of-[0-9]+(?=\.arrow$)")
_UNNUMBERED = str.maketrans("123456789", "0" * 9)


class Duplicates:
    """The pairs of files of which one is a link to the other, or is named like a copy of it.

    Such a pair is an error only where both would be read, so that a policy can still name one of them.
    So it is with the files of a Delta Lake or Iceberg table, of which some may be older copies of others.
    """

    def __init__(self, tree: SourceTree) -> None:
        self._pairs = [*_links(tree), *_copies(tree.shards)]
        self._sources = list(tree.given)
        self._logged = _in_logged_tables(tree.shards)

    def refuse(self, arrays: Iterable[SourceArray]) -> None:
        """Raise if these arrays come from both files of a pair, or from a table with a log."""
        files = {array.file for array in arrays} if self._pairs or self._logged else set()
        for file, table in self._logged.items():
            if file in files:
                raise _logged_table_error(table, self._sources)
        for original, copy, how in self._pairs:
            if original.file in files and copy.file in files:
                name = escaped(copy.path[: copy.root - 1] if copy.root else copy.path)
                raise DataError(
                    f"{shown(copy.outer_file)} {how} {shown(original.outer_file)}, so the same sequences might be "
                    f"read twice. Remove or rename it, or leave it out with exclude: {inline([name])}."
                )


def _in_logged_tables(shards: list[SourceFile]) -> dict[str, "LoggedTable"]:
    """The files that lie in a Delta Lake or Iceberg table, whose folder may be above their SOURCE."""
    files = [shard.file for shard in shards if shard.format.is_table]
    if not files:
        return {}
    from padcli.formats.tables.folders import logged_table_at

    @cache
    def around(folder: str) -> "LoggedTable | None":
        if table := logged_table_at(folder):
            return table
        above = os.path.dirname(os.path.realpath(folder) if os.path.islink(folder) else folder)
        return None if above == folder else around(above)

    folders = list(dict.fromkeys(map(os.path.dirname, files)))
    tables = dict(zip(folders, for_each_file(around, folders)))
    return {file: table for file in files if (table := tables[os.path.dirname(file)])}


def _logged_table_error(table: "LoggedTable", sources: list[str]) -> DataError:
    paths = [table.folder[len(source) + 1 :] for source in sources if table.folder.startswith(f"{source}/")]
    without = f" To do without it, set exclude: {inline([escaped(paths[0])])}." if paths else ""
    return DataError(
        f"{shown(table.folder)} is {table.kind}. Its files may hold deleted rows and older copies of rows, and padcli "
        f"does not read the log that tells which.{without} {table.export()}"
    )


def _links(tree: SourceTree) -> Iterator[tuple[SourceFile, SourceFile, str]]:
    """Each file with a link to it.

    Hard links to a file of one array do not count, as caches and stores keep equal files so.
    """
    shards = [shard for shard in tree.shards if tree.has_links or not shard.format.one_array]
    first_of: dict[object, SourceFile] = {}
    for shard, identity in zip(shards, for_each_file(_identity, shards, attrgetter("file"))):
        if (first := first_of.setdefault(identity, shard)) is not shard:
            is_link = os.path.realpath(first.file) != first.file
            original, link = (shard, first) if is_link else (first, shard)
            yield original, link, "is a link to"
    shards = [shard for shard in shards if shard.format.one_array]
    for shard, identity in zip(shards, for_each_file(_identity_of_target, shards, attrgetter("file"))):
        if target := first_of.get(identity):
            yield target, shard, "is a link to"


def _identity(shard: SourceFile) -> object:
    """What is equal for two paths to one shard."""
    if shard.format.one_array:
        return _entry_identity(shard.file)
    status = os.stat(shard.file)
    return status.st_dev, status.st_ino


def _identity_of_target(shard: SourceFile) -> object:
    return _entry_identity(os.path.realpath(shard.file)) if os.path.islink(shard.file) else None


def _entry_identity(file: str) -> object:
    folder, name = os.path.split(file)
    status = os.stat(folder)
    return status.st_dev, status.st_ino, name


def _copies(shards: list[SourceFile]) -> Iterator[tuple[SourceFile, SourceFile, str]]:
    """Each file with one that is named like its copy, as a.h5 with a.h5.bak or a.h5~, and a.zarr with a.zarr_old."""
    unusual = [shard for shard in shards if shard.root or not shard.path.partition(".")[2].isalnum()]
    by_name = {(shard.file, shard.format): shard for shard in shards} if unusual else {}
    for shard in unusual:
        outer = shard.outer_file
        start = outer.rfind("/") + 1
        dot = outer.find(".", start)
        if outer.count(".", start) == 1 and outer[dot + 1 :].isalnum():
            continue  # the usual case
        for suffix in _FURTHER_SUFFIX.finditer(outer, dot + 1 if dot >= 0 else len(outer) - 1):
            name = outer[: suffix.start()] + shard.file[len(outer) :]
            if original := by_name.get((name, shard.format)):
                yield original, shard, "is named like a copy of"


def splits_in(name: str) -> tuple[int | None, ...]:
    """The splits that a name mentions: 1 for training, 2 for validation, 3 for test and 4 for evaluation.

    The words are those of Hugging Face's datasets. It takes evaluation for test, and others for validation, so it is
    kept apart from both.
    """
    return tuple(found.lastindex for found in _WORDS.finditer(name))


def refuse_mixed_splits(paths: Sequence[tuple[SourceArray, str]], given: Collection[str]) -> None:
    """Raise if some arrays are in training data and others in validation or test data, going by their names.

    `paths` has each array with the part of its path to judge. A name that is given as a SOURCE was asked for.
    """
    everything = "/".join([path for _, path in paths])
    lower = everything.lower()  # two quick ways out, as matching each path is slow
    if sum(any(word in lower for word in words) for words in (["train"], ["val", "dev"], ["test"], ["eval"])) < 2:
        return
    names = set(everything.translate(_UNNUMBERED).split("/"))
    if len({split for name in names for split in splits_in(name)}) < 2:
        return
    seen: dict[tuple[int | None, ...], tuple[int | None, str]] = {}
    for array, path in paths:
        asked = array.outer_file in given
        above: tuple[int | None, ...] = (array.source,)  # train_data/train and train_data/test part at the second
        for found in _WORDS.finditer(path, (array.root or len(path)) if asked else 0):
            name = path[: found.end()] + path[found.end() :].partition("/")[0]
            split, other = seen.setdefault(above, (found.lastindex, name))
            if split != found.lastindex:
                raise PolicyError(
                    f"'{other}' and '{name}' look like different splits, and padcli does not mix those unasked. "
                    "Pad each by itself: give it as the SOURCE, name it in a field's from, or exclude the other. "
                    "To mix them, give both as SOURCEs, or match both with * in from."
                )
            above += (split,)


def refuse_declared_splits(arrays: Iterable[SourceArray], tree: SourceTree) -> None:
    """Raise if the arrays come from several splits of one `DatasetDict` or its cache, whatever those are called."""
    files = {array.file for array in arrays} if tree.declared else set()
    for folder, entries in tree.declared.items():
        read = {file[len(folder) + 1 :].partition("/")[0] for file in files if file.startswith(f"{folder}/")}
        used = {split: f"{folder}/{name}" for name, split in entries.splits.items() if name in read}
        if len(used) > 1:
            first, second, *_ = used.values()
            kind = "folder" if os.path.isdir(first) else "files"
            first, second = (_SHARD_NUMBER.sub("-*", shown(path)) for path in (first, second))
            raise PolicyError(
                f"{first} and {second} are different splits of a DatasetDict, and padcli does not mix those unasked. "
                f"Pad each by itself, with its {kind} as the SOURCE. To mix them, give both as SOURCEs."
            )


def incomplete_series(files: Iterable[str], given: Collection[str]) -> tuple[str, list[str]]:
    """What is wrong with the shards that are named as N-of-M among these files; empty if nothing is.

    If there are several values of M, the second result has each as it is written. Shards given as SOURCEs were chosen.
    """
    series: dict[tuple[str, str], dict[str, set[int]]] = {}
    for file in files:
        if "-of-" in file and file not in given and (found := _N_OF_M.fullmatch(file)):
            series.setdefault((found[1], suffix_of(file)), {}).setdefault(found[3], set()).add(int(found[2]))
    for (start, _), totals in series.items():
        if len(totals) > 1:
            names = " and ".join(f"-of-{total}" for total in totals)
            return f"The shards {shown(start)}* are named {names}, so some may be left from an earlier run", list(
                totals
            )
        ((total, numbers),) = totals.items()
        if len(numbers) < int(total):
            first = 1 if int(total) in numbers else 0
            absent = next(number for number in count(first) if number not in numbers)
            return f"Only {len(numbers):,} of the {int(total):,} shards {shown(start)}* are there: {absent} is not", []
    return "", []
