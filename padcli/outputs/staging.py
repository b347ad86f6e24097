"""Stage a new output beside the old one, and swap them so that a manifest never stands beside other data.

OUT/.padcli/new-KEY/      the new files; KEY stands for the sources and the policy
OUT/.padcli/done-KEY/     a receipt for each finished part
OUT/.padcli/scratch-*/    decoded sources, and pieces of files
OUT/.padcli/old/          the previous output, during the swap
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from padcli.disk import sync, write_file
from padcli.errors import DataError
from padcli.filenames import MANIFEST, RECORDS
from padcli.outputs.checksums import FileRecord
from padcli.outputs.manifest import Manifest, as_json
from padcli.outputs.records import (
    STATE,
    encode_record,
    folders_of,
    owned_files,
    read_record,
    read_state,
    stamps_of,
    write_state,
)
from padcli.words import shown
from padcli.workers.local import uninterrupted

_OWN = ("new-", "done-", "scratch-", "old", f".{STATE}")


def tidy(out: str, keep: tuple[str, ...] = ()) -> None:
    """Remove what runs have left among the records, but for the names that start with one of `keep`."""
    for name in os.listdir(f"{out}/{RECORDS}"):
        path = f"{out}/{RECORDS}/{name}"
        if name.startswith(_OWN) and not _is_folder(path):
            os.remove(path)
        elif name.startswith(_OWN) and not name.startswith(keep):
            with suppress(OSError):  # out of reach of a cluster's tasks, which may still be writing
                os.rename(path, aside := f"{out}/{RECORDS}/old-{os.urandom(4).hex()}")
                path = aside
            shutil.rmtree(path, ignore_errors=True)


def new_scratch(out: str) -> str:
    os.mkdir(folder := f"{out}/{RECORDS}/scratch-{os.urandom(4).hex()}")
    return folder


def refuse_foreign(out: str, files: Collection[str]) -> None:
    owned = owned_files(out)
    owned.update(filter(lambda folder: _is_folder(f"{out}/{folder}"), folders_of(owned)))
    if name := next((name for name in _displaced(out, files) if name not in owned), None):
        raise DataError(
            f"{shown(f'{out}/{name}')} is in the way, and padcli did not write it, so it will not replace it. "
            "Move it, or choose another output folder."
        )


def _displaced(out: str, files: Collection[str]) -> Iterator[str]:
    """What must go to make way. A Zarr chunk becomes a folder of them when its array gains a dimension."""
    for name in folders_of(files):
        if os.path.lexists(path := f"{out}/{name}") and not _is_folder(path):
            yield name
    for name in (MANIFEST, *files):
        if os.path.lexists(f"{out}/{name}"):
            yield from _leaves(out, name)


def _leaves(out: str, name: str) -> list[str]:
    inside = os.listdir(f"{out}/{name}") if _is_folder(f"{out}/{name}") else []
    return [leaf for child in inside for leaf in _leaves(out, f"{name}/{child}")] or [name]


class Staging:
    def __init__(self, out: str, key: str) -> None:
        self.out, self.folder, self._receipts = (out, f"{out}/{RECORDS}/new-{key}", f"{out}/{RECORDS}/done-{key}")
        tidy(out, (f"new-{key}", f"done-{key}", "scratch-"))
        for folder in (self.folder, self._receipts):
            os.makedirs(folder, exist_ok=True)

    def finished(self, part: int, files: Iterable[str]) -> dict[str, FileRecord] | None:
        """The records of a part that a killed run finished, taken back from OUT if it had begun to publish."""
        receipt = read_record(f"{self._receipts}/{part}")
        if not receipt or set(stamps := receipt["stamps"]) != set(files):
            return None
        absent = [file for file, stamp in stamps_of(self.folder, stamps).items() if stamp != stamps[file]]
        if absent:
            moved = stamps_of(self.out, owned_files(self.out).intersection(absent))
            if os.path.lexists(f"{self.out}/{MANIFEST}") or any(moved.get(file) != stamps[file] for file in absent):
                return None
            for file in absent:
                _move(f"{self.out}/{file}", f"{self.folder}/{file}")
        return msgspec.convert(receipt["files"], dict[str, FileRecord])

    def keep_only(self, files: Collection[str]) -> None:
        """What a killed run left unfinished would take up the room that is needed to write it again."""
        for name in os.listdir(self.folder):
            for leaf in _leaves(self.folder, name):
                if leaf not in files and not _is_folder(path := f"{self.folder}/{leaf}"):
                    os.remove(path)

    def note_finished(self, part: int, files: dict[str, FileRecord]) -> None:
        """Leave a receipt for a part that is on the disk. It needs no sync: a lost or torn one only costs the part."""
        receipt = {"files": msgspec.to_builtins(files), "stamps": stamps_of(self.folder, files)}
        path = f"{self._receipts}/{part}"
        with suppress(FileNotFoundError):
            os.remove(path)  # so that no link is followed
        with open(path, "xb") as file:
            file.write(encode_record(receipt))

    def publish(self, manifest: Manifest, request: dict[str, Any], meanwhile: Callable[[], None]) -> None:
        """`meanwhile` runs when there is no manifest, so that what it writes never stands beside the wrong one."""
        out, new, aside = self.out, list(manifest.files), f"{self.out}/{RECORDS}/old"
        write_file(f"{self.folder}/{MANIFEST}", as_json(manifest.as_dict()).encode() + b"\n")
        refuse_foreign(out, new)
        owned, before = owned_files(out), read_state(out)
        old = [f for f in sorted(owned - {MANIFEST}) if os.path.lexists(p := f"{out}/{f}") and not _is_folder(p)]
        os.mkdir(aside)
        moves: list[tuple[str, str]] = []

        def move(pairs: Iterable[tuple[str, str]]) -> None:
            for source, destination in pairs:
                _move(source, destination)
                moves.append((destination, source))

        with uninterrupted():
            try:
                write_state(out, {"files": dict.fromkeys([*owned, *new])})
                if os.path.lexists(f"{out}/{MANIFEST}"):
                    move([(f"{out}/{MANIFEST}", f"{aside}/{MANIFEST}")])
                    sync(out)
                move((f"{out}/{file}", f"{aside}/{number}") for number, file in enumerate(old))
                _remove_if_empty(out, owned)
                move((f"{self.folder}/{file}", f"{out}/{file}") for file in new)
                for folder in (*folders_of(new), "."):
                    sync(f"{out}/{folder}")
                write_state(out, {"files": stamps_of(out, new), "manifest": manifest.checksum, **request})
                meanwhile()
                move([(f"{self.folder}/{MANIFEST}", f"{out}/{MANIFEST}")])
                sync(out)
            except BaseException:
                self._undo(moves, before, new)
                raise

    def _undo(self, moves: list[tuple[str, str]], state: dict[str, Any], new: list[str]) -> None:
        """The old manifest was moved first, so it comes back only if all else has."""
        for source, destination in reversed(moves):
            if _is_folder(destination):
                _remove_if_empty(self.out, new)
            _move(source, destination)
        _remove_if_empty(self.out, new)
        with suppress(OSError):  # a record that lists too much only causes a rebuild
            if state["files"]:
                write_state(self.out, state)
            else:
                os.remove(f"{self.out}/{RECORDS}/{STATE}")


def _move(source: str, destination: str) -> None:
    try:
        os.rename(source, destination)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.rename(source, destination)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove_if_empty(out: str, files: Iterable[str]) -> None:
    for folder in reversed(folders_of(files)):
        with suppress(OSError):
            os.rmdir(f"{out}/{folder}")
