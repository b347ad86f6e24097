"""One run at a time in each output folder: by a POSIX lock, or by a claim file where there are no locks."""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import xxhash

from padcli.base.disk import RECORDS, sync
from padcli.errors import DataError
from padcli.workers.local import uninterrupted

_TAKEN = (errno.EACCES, errno.EAGAIN, errno.ENOENT)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)

# A process cannot lock itself out, so its own threads are kept apart here.
_held: dict[str, object] = {}
RENEWAL_SECONDS = 5
EXPIRY_SECONDS = 60


@contextmanager
def locked(out: str) -> Iterator[str]:
    """Hold OUT, and give its real path. If nothing gets published, what was made for the lock is removed again."""
    real = os.path.realpath(out)
    records, new_folders = f"{real}/{RECORDS}", _absent_folders(real)
    busy = DataError(f"Another padcli is writing to {out}. Wait for it to finish, or choose another folder.")
    if os.path.islink(records):
        raise DataError(f"{out}/{RECORDS} is a symbolic link, and padcli writes only within OUT. Remove it.")
    if _held.setdefault(real, busy) is not busy:
        raise busy
    release = ExitStack()
    try:
        with uninterrupted():
            release.callback(_held.pop, real)
            os.makedirs(records, exist_ok=True)
            descriptor = os.open(f"{records}/lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            release.callback(os.close, descriptor)
            has_lock = _lock(descriptor, f"{records}/lock", busy)
            release.callback(_remove_if_unused, records, new_folders)
            if not has_lock:
                release.enter_context(claimed(records, out))
        for folder in new_folders:
            with suppress(PermissionError):  # a folder may be writable and not readable
                sync(os.path.dirname(folder))
        yield real
    finally:
        with uninterrupted():
            release.close()


def _absent_folders(path: str) -> list[str]:
    """The path and the folders above it, as far as they do not exist."""
    return [] if os.path.lexists(path) else [path, *_absent_folders(os.path.dirname(path))]


def _lock(descriptor: int, path: str, busy: DataError) -> bool:
    """Take a POSIX lock, or return False if the file system has none.

    Forked workers do not inherit such a lock, it works over NFS, and it ends with the process.
    """
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):  # its last holder has just removed it
            raise busy
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return False
        if error.errno in _TAKEN:
            raise busy from None
        raise
    return True


def _remove_if_unused(records: str, new_folders: list[str]) -> None:
    with suppress(OSError):
        if os.listdir(records) == ["lock"]:
            os.remove(f"{records}/lock")
            for folder in (records, *new_folders):
                os.rmdir(folder)


@contextmanager
def claimed(folder: str, out: str) -> Iterator[None]:
    """Hold a claim in `folder`, and renew its time until the block ends. `out` is the name for the error."""
    own = f"claim-{_machine()}-{os.getpid()}"
    path, ended = f"{folder}/{own}", threading.Event()

    def renew() -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                os.utime(path)

    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666))
        now = os.stat(path).st_mtime  # by the file system's clock, which all machines share
        for name in os.listdir(folder):
            if name.startswith("claim-") and name != own:
                with suppress(FileNotFoundError):
                    _remove_if_dead(folder, name, now, out)
        threading.Thread(target=renew, daemon=True).start()
        yield
    finally:
        ended.set()
        with suppress(OSError):
            os.remove(path)


def _remove_if_dead(folder: str, name: str, now: float, out: str) -> None:
    expired = now - os.lstat(f"{folder}/{name}").st_mtime > EXPIRY_SECONDS
    pid = name.removeprefix(f"claim-{_machine()}-")
    if not expired and (not pid.isdecimal() or _is_running(int(pid))):
        raise DataError(
            f"Another padcli is writing to {out}. Wait for it to finish, or choose another folder. "
            f"If it was killed, run again in {EXPIRY_SECONDS} s: this file system has no locks to tell by."
        )
    os.remove(f"{folder}/{name}")


def _machine() -> str:
    """A key that is equal for processes that see the same process ids. Containers may share only a host name."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return xxhash.xxh3_64_hexdigest(os.fsencode(os.uname().nodename + namespace))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # it is another user's
    return True
