"""Keep runs apart where the file system has no locks: each leaves a claim file, and then looks for another's."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import xxhash

from padcli.errors import DataError

RENEWAL_SECONDS = 5
EXPIRY_SECONDS = 60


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
    """Equal for processes that see the same process ids. Containers may share a host name and not those."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return xxhash.xxh3_64_hexdigest(os.fsencode(os.uname().nodename + namespace))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # it is another user's
    return True
