"""Tell whether files have changed. A file's *stamp* is its size and its time of last change."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol

import numpy as np
import xxhash
from msgspec import Struct

from padcli.base.arrays import Ints
from padcli.base.storage import is_slow, overlapped
from padcli.base.words import shown
from padcli.errors import DataError

Stamp = tuple[int, int]
ABSENT = (-1, -1)


class Mapper(Protocol):
    """Workers, as far as stamping many files needs them."""

    def map(self, function: Callable[[Sequence[Any]], Iterable[Ints]], items: Sequence[Any]) -> Iterable[Ints]: ...


def stamp_of(path: str, follow_links: bool = True) -> Stamp:
    """A file's or a folder's stamp, or `ABSENT`."""
    try:
        status = os.stat(path, follow_symlinks=follow_links)
    except OSError:
        return ABSENT
    return status.st_size, status.st_mtime_ns


def is_gone(path: str) -> bool:
    """Whether nothing is at the path. A file that may not be looked at has no stamp either, but is not gone."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


class Stamps:
    """The stamps that some files had when this was made."""

    def __init__(self, files: Sequence[str], workers: Mapper | None = None, known: Sequence[int] = ()) -> None:
        """Stamp the files now, unless `known` has each one's size and time from when it was read."""
        self.files = files
        if known:
            self.table = np.array(known, np.int64).reshape(-1, 2)
        else:
            stamp = partial(_stamps, is_slow(files, opens=False))
            tables = workers.map(stamp, files) if workers else stamp(files)
            self.table = np.concatenate([np.zeros((0, 2), np.int64), *tables])

    @cached_property
    def digest(self) -> str:
        """A checksum of the names and the stamps."""
        return xxhash.xxh3_64_hexdigest(os.fsencode("\0".join(self.files)) + self.table.tobytes())

    @cached_property
    def absent(self) -> list[str]:
        """The files that had no stamp."""
        return [self.files[at] for at in (self.table == ABSENT).all(axis=1).nonzero()[0].tolist()]

    def changed(self, workers: Mapper | None = None) -> list[str]:
        """The files that are no longer as they were."""
        differs = (Stamps(self.files, workers).table != self.table).any(axis=1)
        return [self.files[at] for at in differs.nonzero()[0].tolist()]


def _stamps(slow: bool, files: Sequence[str]) -> list[Ints]:
    return [np.fromiter(chain.from_iterable(overlapped(stamp_of, files, slow)), np.int64).reshape(-1, 2)]


def changed_source(file: str, how: str = "") -> DataError:
    """The error for a source that has changed or vanished, or has done what `how` says."""
    how = how or ("vanished" if stamp_of(file) == ABSENT else "changed")
    return DataError(f"The source {shown(file)} {how} while padcli ran. Run again when nothing is writing to it.")


@contextmanager
def blaming_changes(check: Callable[[], None], kind: type[Exception] = DataError) -> Iterator[None]:
    """If the block raises an error of this kind, run `check` first: a file that changed is the cause of the rest."""
    try:
        yield
    except kind:
        check()
        raise


class SourcesInfo(Struct, omit_defaults=True):
    """Enough to tell later whether the sources are the same."""

    paths: list[str]
    exclude: list[str]
    others: list[str]
    fingerprint: str
    raw: list[str] = []  # the patterns of the fields that read whole files
    tables: list[str] = []  # the patterns of the CSV and JSON files that the policy names
