"""The errors that users meet. Each message says what, where and the way out."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PadError(ValueError):
    """Anything that padcli refuses to do."""

    exit_status = 1


class DataError(PadError):
    """The data or the disk is at fault."""


class PolicyError(PadError):
    """The arguments or the policy are wrong, or must say more."""

    exit_status = 2


def unreadable(where: str, cause: object) -> DataError:
    if isinstance(cause, OSError) and cause.strerror:
        cause = cause.strerror
    reason = " ".join(str(cause).split()).rstrip(".") or type(cause).__name__
    return DataError(f"Cannot read {where}: {reason}. Restore it, or leave it out with exclude.")


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Name the file in whatever a library raises: a damaged one can cause nearly any exception."""
    try:
        yield
    except PadError:
        raise
    except Exception as error:
        raise unreadable(where, error) from None


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way = "Free some space or choose another disk" if full else "Check the path and its permissions"
        raise DataError(f"Cannot write {path}: {error.strerror or error}. {way}; nothing was replaced.") from None


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to a wrong one."""
    from difflib import get_close_matches

    names = list(valid)
    close = get_close_matches(name.lower(), names, 1, 0.5)
    return f"Did you mean '{close[0]}'?" if close else f"Use one of: {', '.join(names)}."
