"""One run at a time in each output folder."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from padcli.disk import sync
from padcli.errors import DataError
from padcli.filenames import RECORDS
from padcli.outputs.records import STATE
from padcli.workers.local import uninterrupted

# A process cannot lock itself out, so its own threads are kept apart here.
_held: dict[str, object] = {}


@contextmanager
def locked(out: str) -> Iterator[str]:
    """The real path of OUT. If nothing gets published, what was made for the lock is removed again."""
    real = os.path.realpath(out)
    records, made = f"{real}/{RECORDS}", _absent_folders(real)
    busy = DataError(f"Another padcli is writing to {out}. Wait for it to finish, or choose another folder.")
    if os.path.islink(records):
        raise DataError(f"{out}/{RECORDS} is a symbolic link, and padcli writes only within OUT. Remove it.")
    if _held.setdefault(real, busy) is not busy:
        raise busy
    descriptor = None
    try:
        with uninterrupted():
            descriptor = _acquire(records)
        if descriptor is None:
            raise busy
        for folder in made:
            with suppress(PermissionError):  # a folder may be writable and not readable
                sync(os.path.dirname(folder))
        yield real
    finally:
        with uninterrupted():
            if descriptor is not None:
                if not os.path.exists(f"{records}/{STATE}") and os.listdir(records) == ["lock"]:
                    shutil.rmtree(records, ignore_errors=True)
                    with suppress(OSError):
                        for folder in made:
                            os.rmdir(folder)
                os.close(descriptor)
            del _held[real]


def _absent_folders(path: str) -> list[str]:
    return [] if os.path.lexists(path) else [path, *_absent_folders(os.path.dirname(path))]


def _acquire(records: str) -> int | None:
    """A POSIX lock: forked workers do not inherit it, it works over NFS, and it ends with the process."""
    os.makedirs(records, exist_ok=True)
    descriptor = os.open(f"{records}/lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(f"{records}/lock")):  # and not just removed
            return descriptor
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT):
            os.close(descriptor)
            raise
    os.close(descriptor)
    return None
