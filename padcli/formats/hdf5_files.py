"""Open HDF5 files beside their other users: another process, or the program that called padcli.

The library keeps one state for each open file, which all handles in a process share and forked workers inherit.
"""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import h5py
from h5py import h5f, h5fd

from padcli.errors import UnsupportedError

_LOCKING = (None, False, True, "best-effort")  # h5py's default first, as that is what the caller will use


def open_file(path: str) -> Any:
    """Open it to read. A file that is open already must be opened with the same `locking` as it was then."""
    for locking in _LOCKING:
        try:
            return h5py.File(path, "r", locking=locking, rdcc_nbytes=0)
        except OSError as error:
            if is_being_written(error):
                raise being_written() from None
            has_no_locks = "unable to lock" in str(error)
            if locking == _LOCKING[-1] or not (has_no_locks or "locking" in str(error)):
                raise


def is_being_written(error: Exception) -> bool:
    """Whether this error of the library's is for a writer's lock, or for the mark that a writer leaves in the file."""
    return f"unable to lock file, errno = {errno.EAGAIN}," in str(error) or "already open for write" in str(error)


def being_written() -> UnsupportedError:
    return UnsupportedError(
        "another process has it open for writing, so its data may not be on the disk yet. Close it there, or wait "
        "until that has ended. If the writer crashed, clear its mark with h5clear -s."
    )


def file_of(item: Any) -> str:
    """The path of the file that holds a dataset or a group, which a link may have led to."""
    return os.path.abspath(os.fsdecode(h5f.get_name(item)))


def flush(paths: Iterable[str]) -> None:
    """Have the caller's own handles put on the disk what they hold back of these files, as padcli reads the disk."""
    writers = {}
    for handle in h5f.get_obj_ids(types=h5f.OBJ_FILE):
        if handle.get_intent() & h5f.ACC_RDWR and handle.get_access_plist().get_driver() == h5fd.SEC2:
            writers[_identity(handle.get_vfd_handle())] = handle
    for path in paths if writers else ():
        with suppress(FileNotFoundError):
            if handle := writers.get(_identity(path)):
                h5f.flush(handle)


def _identity(file: str | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino
