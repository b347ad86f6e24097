"""`padcli.save`, and the scratch file through which `pad` and `batches` take Python data."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from padcli.base.disk import UNFINISHED
from padcli.base.words import shown
from padcli.errors import PadError, PolicyError, QuestionError, refuse_url, writing
from padcli.formats.tables.nesting import SAVED
from padcli.saving.kinds import PythonData
from padcli.saving.writer import Saved, write_arrow

FILE = "data.arrow"


def save(data: PythonData, folder: str) -> Saved:
    """Write the data to a folder that is new, empty, or holds what an earlier `save` wrote."""
    refuse_url(folder, "folder")
    if not folder:
        raise PolicyError("The folder's name is empty. Give a folder.")
    real = os.path.realpath(folder)
    with writing(folder):
        _require_own(real, folder)
    saved = write_arrow(_checked_again(data, real, folder), f"{real}/{FILE}", folder)
    for name in os.listdir(real):
        if name.startswith(UNFINISHED):
            with suppress(OSError):
                os.remove(f"{real}/{name}")
    _warn_of_left_out(saved)
    return saved


def _warn_of_left_out(saved: Saved) -> None:
    for name, holds in saved.left_out.items():
        warnings.warn(f"padcli left out '{name}', which holds {holds}.", stacklevel=4)


def _checked_again(data: PythonData, real: str, folder: str) -> Iterator[dict[str, object]]:
    """The batches. The folder is checked once more after the last, as they may take hours."""
    yield from data.batches
    if os.path.lexists(f"{real}/{FILE}"):
        _require_own(real, folder)


def _require_own(real: str, folder: str) -> None:
    if not os.path.lexists(real):
        return
    if not os.path.isdir(real):
        raise PolicyError(f"{folder} is a file. Give save a folder.")
    others = [name for name in os.listdir(real) if not name.startswith(UNFINISHED)]
    if others and not _was_saved(f"{real}/{FILE}"):
        raise PolicyError(
            f"{folder} holds {FILE if FILE in others else min(others)}, which padcli.save did not write, and save "
            "replaces only its own files. Choose a new or empty folder."
        )


def _was_saved(file: str) -> bool:
    try:
        with open(file, "rb") as opened:
            return not os.path.islink(file) and SAVED in (pa.ipc.open_file(opened).schema.metadata or ())
    except (OSError, pa.ArrowException):
        return False


@contextmanager
def in_scratch(data: PythonData, folder: str) -> Iterator[str]:
    """Save the data in a scratch folder, and give the file. The block's errors do not name that, as it will be gone."""
    file = f"{folder}/{FILE}"
    _warn_of_left_out(write_arrow(data.batches, file, shown(folder), is_durable=False))
    try:
        yield file
    except PadError as error:
        message = error.in_python if isinstance(error, QuestionError) else str(error)
        message = message.replace(f"{shown(file)}/", "").replace(shown(file), "the data")
        error.args = (message.replace("Check the path.", "Pass numbers, in arrays or in dicts of them."),)
        raise
