"""Fill a new or empty folder with plain files, all or none. It has the lock and the scratch folders of any output."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from padcli.disk import sync
from padcli.errors import PolicyError
from padcli.filenames import RECORDS
from padcli.outputs.lock import locked
from padcli.outputs.records import STATE, read_state, stamps_of, write_state
from padcli.outputs.staging import new_scratch, tidy
from padcli.workers.local import uninterrupted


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
            staging = new_scratch(real)
            yield staging
            with uninterrupted():
                _move_in(staging, real, last)
        finally:
            with uninterrupted():
                _clear(real)


def _refuse_occupied(folder: str) -> None:
    if not os.path.lexists(folder):
        return
    if not os.path.isdir(folder) or set(os.listdir(folder)) - {RECORDS, *_half_moved(folder)}:
        raise PolicyError(f"{folder} is not a new or empty folder, and unpad replaces nothing. Choose another.")


def _move_in(staging: str, folder: str, last: str) -> None:
    names = sorted(os.listdir(staging), key=lambda name: name == last)
    write_state(folder, {"files": {}, "moving": stamps_of(staging, names)})
    for name in names:
        os.rename(f"{staging}/{name}", f"{folder}/{name}")
    sync(folder)
    os.remove(f"{folder}/{RECORDS}/{STATE}")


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
