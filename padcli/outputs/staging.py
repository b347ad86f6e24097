"""Stage a new output beside the old one, and swap them so that a manifest never stands beside other data.

OUT/.padcli/new-KEY/      the new files; KEY stands for the sources and the policy
OUT/.padcli/done-KEY/     a receipt for each finished part
OUT/.padcli/scratch-*/    decoded sources, and pieces of files
OUT/.padcli/old/          the previous output, during the swap
"""

import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec

from padcli.base.disk import MANIFEST, RECORDS, replace_file, sync, write_file
from padcli.base.stamps import ABSENT, stamp_of
from padcli.base.storage import for_each_file
from padcli.base.words import shown
from padcli.errors import DataError, PolicyError
from padcli.outputs.lock import locked
from padcli.outputs.manifest import FileRecord, Manifest, as_json, is_inside, read_manifest, with_checksum
from padcli.workers.local import uninterrupted

STATE = "state.json"
SAVED_DATA = "scratch-data-"  # how the name of a folder for Python data starts
_TEMPORARY = ("new-", "done-", "scratch-", "old", f".{STATE}")  # how such names among the records start

Stamp = list[int] | None  # a file's size and time


def tidy(out: str, keep: tuple[str, ...] = ()) -> None:
    """Remove what runs have left among the records, but for the names that start with one of `keep`."""
    for name in os.listdir(f"{out}/{RECORDS}"):
        path = f"{out}/{RECORDS}/{name}"
        if not name.startswith(_TEMPORARY):
            continue
        if not _is_folder(path):
            os.remove(path)
        elif not name.startswith(keep):
            aside = f"{out}/{RECORDS}/old-{os.urandom(4).hex()}"
            with suppress(OSError):  # out of reach of a cluster's tasks, which may still be writing
                os.rename(path, aside)
                path = aside
            shutil.rmtree(path, ignore_errors=True)


def new_scratch(out: str, prefix: str = "scratch-") -> str:
    """Make a folder for one run's scratch files."""
    folder = f"{out}/{RECORDS}/{prefix}{os.urandom(4).hex()}"
    os.mkdir(folder)
    return folder


def refuse_foreign(out: str, files: Collection[str]) -> None:
    """Raise an error if writing these files would replace anything that padcli did not write."""
    owned = owned_files(out)
    owned.update(_those(stat.S_ISDIR, out, folders_of(owned)))
    for name in _displaced(out, files):
        if name not in owned:
            raise DataError(
                f"{shown(f'{out}/{name}')} is in the way, and padcli did not write it, so it will not replace it. "
                "Move it, or choose another output folder."
            )


def _displaced(out: str, files: Collection[str]) -> Iterator[str]:
    """The names in OUT that must go to make way for these files. A Zarr chunk may have to become a folder."""
    yield from _those(_is_no_folder, out, folders_of(files))
    names = [MANIFEST, *files]
    for name, mode in zip(names, _modes(out, names)):
        if mode:
            yield from _leaves(out, name) if stat.S_ISDIR(mode) else [name]


def _modes(out: str, names: Sequence[str]) -> list[int]:
    """The mode of each of these names in OUT, with no link followed; 0 for one that is absent."""
    return for_each_file(_mode, [f"{out}/{name}" for name in names])


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except (OSError, ValueError):
        return 0


def _those(test: Callable[[int], bool], out: str, names: Sequence[str]) -> list[str]:
    """The names in OUT whose modes pass a test."""
    return [name for name, mode in zip(names, _modes(out, names)) if test(mode)]


def _is_no_folder(mode: int) -> bool:
    """Whether something exists and is no real folder."""
    return bool(mode) and not stat.S_ISDIR(mode)


def _leaves(out: str, name: str) -> list[str]:
    """The files and empty folders at or below this name."""
    children = os.listdir(f"{out}/{name}") if _is_folder(f"{out}/{name}") else []
    if not children:
        return [name]
    return [leaf for child in children for leaf in _leaves(out, f"{name}/{child}")]


class Staging:
    """The new output for the request of this key, with whatever a killed run of it left."""

    def __init__(self, out: str, key: str) -> None:
        self.out = out
        self.folder = f"{out}/{RECORDS}/new-{key}"
        self._receipts = f"{out}/{RECORDS}/done-{key}"
        self._aside = f"{out}/{RECORDS}/old"
        self._moves: list[tuple[str, str]] = []  # of the swap so far
        tidy(out, (f"new-{key}", f"done-{key}", "scratch-"))
        for folder in (self.folder, self._receipts):
            os.makedirs(folder, exist_ok=True)

    def finished(self, part: int, files: Iterable[str]) -> dict[str, FileRecord] | None:
        """The records of a part that a killed run finished, taken back from OUT if it had begun to publish."""
        receipt = read_record(f"{self._receipts}/{part}")
        if not receipt or set(receipt["stamps"]) != set(files):
            return None
        stamps = receipt["stamps"]
        absent = [file for file, stamp in stamps_of(self.folder, stamps).items() if stamp != stamps[file]]
        if absent:
            moved = stamps_of(self.out, owned_files(self.out).intersection(absent))
            if os.path.lexists(f"{self.out}/{MANIFEST}") or any(moved.get(file) != stamps[file] for file in absent):
                return None
            for file in absent:
                _move(f"{self.out}/{file}", f"{self.folder}/{file}")
        return msgspec.convert(receipt["files"], dict[str, FileRecord])

    def keep_only(self, files: Collection[str]) -> None:
        """Remove what a killed run left unfinished, which takes up the room that is needed to write it again."""
        for name in os.listdir(self.folder):
            for leaf in _leaves(self.folder, name):
                if leaf not in files and _is_no_folder(_mode(f"{self.folder}/{leaf}")):
                    os.remove(f"{self.folder}/{leaf}")

    def note_finished(self, part: int, files: dict[str, FileRecord]) -> None:
        """Leave a receipt for a part that is on the disk. It needs no sync: a lost or torn one only costs the part."""
        receipt = {"files": msgspec.to_builtins(files), "stamps": stamps_of(self.folder, files)}
        path = f"{self._receipts}/{part}"
        with suppress(FileNotFoundError):
            os.remove(path)  # so that no link is followed
        with open(path, "xb") as file:
            file.write(encode_record(receipt))

    def publish(self, manifest: Manifest, request: dict[str, Any], meanwhile: Callable[[], None]) -> None:
        """Swap the staged files for the old ones, and put everything back if that fails.

        `meanwhile` runs when there is no manifest, so that what it writes never stands beside the wrong one.
        """
        out, new_files = self.out, list(manifest.files)
        write_file(f"{self.folder}/{MANIFEST}", as_json(manifest.as_dict()).encode() + b"\n")
        refuse_foreign(out, new_files)
        owned, old_state = owned_files(out), read_state(out)
        os.mkdir(self._aside)
        with uninterrupted():
            try:
                write_state(out, {"files": dict.fromkeys([*owned, *new_files])})
                self._set_aside(owned)
                self._move_in(new_files)
                write_state(out, {"files": stamps_of(out, new_files), "manifest": manifest.checksum, **request})
                meanwhile()
                self._move_undoably(f"{self.folder}/{MANIFEST}", f"{out}/{MANIFEST}")
                sync(out)
            except BaseException:
                self._undo(old_state)
                raise

    def publish_plain(self, last: str) -> None:
        """Move the staged files in with no manifest, the one named `last` after the others, and leave no record."""
        names = sorted(os.listdir(self.folder), key=lambda name: name == last)
        with uninterrupted():
            write_state(self.out, {"files": {}, "moving": stamps_of(self.folder, names)})
            self._move_in(names)
            os.remove(f"{self.out}/{RECORDS}/{STATE}")

    def _set_aside(self, owned: set[str]) -> None:
        """Move the old output out of the way, its manifest first."""
        if os.path.lexists(f"{self.out}/{MANIFEST}"):
            self._move_undoably(f"{self.out}/{MANIFEST}", f"{self._aside}/{MANIFEST}")
            sync(self.out)
        for number, file in enumerate(_those(_is_no_folder, self.out, sorted(owned - {MANIFEST}))):
            self._move_undoably(f"{self.out}/{file}", f"{self._aside}/{number}")
        _remove_empty_folders(self.out, owned)

    def _move_in(self, files: list[str]) -> None:
        """A folder that OUT lacks moves as a whole, as a Zarr store may have one for each chunk."""
        folders = folders_of(files)
        existing = {"", *_those(stat.S_ISDIR, self.out, folders)}
        for name in (*folders, *files):
            if name not in existing and os.path.dirname(name) in existing:
                self._move_undoably(f"{self.folder}/{name}", f"{self.out}/{name}")
        for_each_file(sync, [f"{self.out}/{folder}" for folder in folders], opens=True)
        sync(f"{self.out}/.")

    def _move_undoably(self, source: str, destination: str) -> None:
        os.rename(source, destination)
        self._moves.append((source, destination))

    def _undo(self, old_state: dict[str, Any]) -> None:
        """Reverse every move. The old manifest was moved first, so it comes back only if all else has."""
        for source, destination in reversed(self._moves):
            _move(destination, source)
        with suppress(OSError):  # a record that lists too much only causes a rebuild
            if old_state["files"]:
                write_state(self.out, old_state)
            else:
                os.remove(f"{self.out}/{RECORDS}/{STATE}")


def _move(source: str, destination: str) -> None:
    """Rename, and make the destination's folders if need be."""
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    os.rename(source, destination)


def _is_folder(path: str) -> bool:
    """Whether it is a real folder, and no link to one."""
    return stat.S_ISDIR(_mode(path))


def _remove_empty_folders(out: str, files: Iterable[str]) -> None:
    """Remove the folders above these files, as far as they are empty."""
    for folder in reversed(folders_of(files)):
        with suppress(OSError):
            os.rmdir(f"{out}/{folder}")


def read_record(path: str) -> dict[str, Any]:
    """A JSON record with a checksum. One that is absent, damaged or edited is empty."""
    try:
        with open(path, "rb") as file:
            record = dict(json.load(file))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
    return record if with_checksum(record) == record else {}


def encode_record(record: dict[str, Any]) -> bytes:
    """A record as JSON, with its checksum."""
    return json.dumps(with_checksum(record)).encode()


def read_state(out: str) -> dict[str, Any]:
    """The record of the last run. Its `files` has a stamp for each file, or None while it is being published."""
    return read_record(f"{out}/{RECORDS}/{STATE}") or {"files": {}}


def write_state(out: str, state: dict[str, Any]) -> None:
    """Replace the record of the last run."""
    replace_file(f"{out}/{RECORDS}/{STATE}", encode_record(state))


def stamps_of(folder: str, files: Iterable[str]) -> dict[str, Stamp]:
    """The stamp of each file or link in a folder, as the records hold it."""
    files = list(files)
    stamps = for_each_file(partial(stamp_of, follow_links=False), [f"{folder}/{file}" for file in files])
    return {file: None if stamp == ABSENT else list(stamp) for file, stamp in zip(files, stamps)}


def owned_files(out: str) -> set[str]:
    """What padcli may replace or remove. An output copied without its records is known by its manifest."""
    names = set(read_state(out)["files"])
    with suppress(DataError):
        names.update(read_manifest(out).files)
    if names:
        names.add(MANIFEST)
    names = {name for name in names if is_inside(name) and not name.startswith(RECORDS)}
    linked = set(_those(stat.S_ISLNK, out, folders_of(names)))
    if linked:  # what lies behind a link is not in OUT
        names = {name for name in names if linked.isdisjoint(folders_of([name]))}
    return names


def folders_of(files: Iterable[str]) -> list[str]:
    """Every folder above the files and within OUT, the outer ones first."""
    folders: set[str] = set()
    for file in files:
        folder = file.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return sorted(folders)


@contextmanager
def new_folder(folder: str, last: str) -> Iterator[str]:
    """Give a staging folder, and then move its files in, the one named `last` after all the others.

    What a killed run left does not count as being in the folder, and is removed.
    """
    _refuse_occupied(folder)  # before the lock is made in it
    with locked(folder) as real:
        _refuse_occupied(folder)
        try:
            _clear(real)
            staging = Staging(real, "plain")
            yield staging.folder
            staging.publish_plain(last)
        finally:
            with uninterrupted():
                _clear(real)


def _refuse_occupied(folder: str) -> None:
    if not os.path.lexists(folder):
        return
    if not os.path.isdir(folder) or set(os.listdir(folder)) - {RECORDS, *_half_moved(folder)}:
        raise PolicyError(f"{folder} is not a new or empty folder, and unpad replaces nothing. Choose another.")


def _half_moved(folder: str) -> list[str]:
    """The files that a run moved in before it failed or was killed, unless they have been changed since."""
    moving = read_state(folder).get("moving", {})
    return [
        name for name, stamp in stamps_of(folder, os.listdir(folder)).items() if stamp and stamp == moving.get(name)
    ]


def _clear(folder: str) -> None:
    """Remove all that an unfinished run has made."""
    for name in _half_moved(folder):
        os.remove(f"{folder}/{name}")
    with suppress(FileNotFoundError):
        os.remove(f"{folder}/{RECORDS}/{STATE}")
    tidy(folder)
