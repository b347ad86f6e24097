"""The errors that users meet. Each message says what, where and the way out."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
OLD_MATLAB = "it is a MATLAB file from before version 7.3. To do without it, use exclude."
REFUSED: dict[tuple[bytes, ...], str] = {
    (b"CDF\1", b"CDF\2", b"CDF\5"): (
        "it is netCDF-3, and padcli reads netCDF-4. Convert it with nccopy -k nc4 OLD NEW, or leave it out with "
        "exclude."
    ),
    (b"MATLAB 5.0 MAT-file",): OLD_MATLAB,
    (LFS_POINTER,): (
        "it is a Git LFS pointer, and the data has not been fetched. Run git lfs pull, or leave it out with exclude."
    ),
}
_MORE_FILES = "Raise the limit on open files with ulimit -n, or use fewer --workers"
_WAYS_OUT = {
    errno.EMFILE: _MORE_FILES,
    errno.ENFILE: _MORE_FILES,
    errno.EACCES: "Check its permissions, or leave it out with exclude",
    errno.ENOMEM: "Free some memory, or use fewer --workers",
}


def refusal(start: bytes) -> str | None:
    """The reason not to read a file that starts with these bytes, or None if it is of no kind in `REFUSED`."""
    return next((cause for signatures, cause in REFUSED.items() if start.startswith(signatures)), None)


def refusal_of(path: str) -> str | None:
    """The reason not to read the file at this path, or None if there is no such reason or no such file."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return refusal(file.read(len(LFS_POINTER)))
    except OSError:
        return None


class PadError(ValueError):
    """Anything that padcli refuses to do."""

    exit_status = 1


class DataError(PadError):
    """The data or the disk is at fault."""


class AdvisedError(DataError):
    """A fault in the data, whose `problem` can be quoted without its advice."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem, advice)
        self.problem = problem

    def __str__(self) -> str:
        return ". ".join(self.args).rstrip()


class PolicyError(PadError):
    """The arguments or the policy are wrong, or must say more."""

    exit_status = 2


class QuestionError(PolicyError):
    """With no fields named, the data can be read in more than one way, or in none that is sure."""

    readings: list[dict[str, object]]  # each as a policy
    in_python: str  # the question for data that no command can read


class UnsupportedError(Exception):
    """A file is sound, but of a kind that padcli cannot read. The text is the cause, and then the way out."""


def unreadable(where: str, cause: object) -> DataError:
    """The error for a file or an array. Whatever a reader made of a file of a refused kind, that kind is the cause."""
    if (refusal := refusal_of(where)) and not str(cause).startswith(refusal):
        cause = UnsupportedError(refusal)
    if isinstance(cause, UnsupportedError):
        return DataError(f"Cannot read {where}: {cause}")
    way = "Restore it, or leave it out with exclude"
    if isinstance(cause, OSError) and cause.strerror:
        way, cause = _WAYS_OUT.get(cause.errno or 0, way), cause.strerror
    reason = " ".join(str(cause).split()).rstrip(".") or type(cause).__name__
    return DataError(f"Cannot read {where}: {reason}. {way}.")


def refuse_url(path: str, what: str) -> None:
    """Raise if the path is a URL, even one that `pathlib.Path` has left with one of its two slashes."""
    if re.match(r"[A-Za-z][\w+.-]+(::[\w+.-]+)*://|(s3a?|gc?s|az|abfss?|hf|hdfs|https?|file):/", path):
        raise PolicyError(
            f"The {what} {path} is a URL, and padcli works on files. Use a local path, and copy the data to or from "
            "it, or mount the store."
        )


@contextmanager
def naming_errors(where: str) -> Iterator[None]:
    """Name the file in whatever a library raises: a damaged one can cause nearly any exception."""
    try:
        yield
    except PadError:
        raise
    except Exception as error:
        raise unreadable(where, error) from None


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn the system's errors into one that names this path and the way out."""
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
