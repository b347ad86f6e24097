"""A Make depfile. Paths are escaped so that Make reads each as the plain text it is."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from padcli.base.disk import replace_file
from padcli.errors import DataError

# Make has no spelling for a control character, ; or \, and it reads a(b) as a member of an archive.
_UNSPELLABLE = re.compile(r"[\x00-\x1f;\\]|\(.*\)$| $")


def _escaped(path: str, special: str) -> str:
    """The path as a rule must spell it, where the characters of the regex class `special` mean something too."""
    if _UNSPELLABLE.search(path):
        raise DataError(
            f"Make cannot spell the path {path!r} in a depfile: it has a control character, ; or \\, or ends "
            "in a space or brackets. Rename it, or leave --depfile out."
        )
    if path.isalpha():  # it may be a directive, such as include or define; Make takes ./a and a for one file
        return f"./{path}"
    escaped = re.sub(rf"[ #:*?\[\]{special}]", r"\\\g<0>", path)
    return escaped.replace("$", "$$").replace("=", "$(if ,,=)").replace("&", "$(if ,,&)")


def depfile_text(target: str, files: Iterable[str], folders: Iterable[str], typed: Iterable[str]) -> str:
    """The rule that makes `target` depend on these absolute paths.

    Each path also gets an empty rule, so that deleting it causes a rebuild and not an error. Make knows a file by
    its spelling, so what lies in a path that was `typed` in full stays so.
    """
    here = os.path.join(os.getcwd(), "")
    typed_in_full = tuple(f"{os.path.normpath(path)}/" for path in typed if os.path.isabs(path))

    def shortened(path: str) -> str:
        starts_oddly = path.startswith(("~", "-", "."), len(here))
        if starts_oddly or f"{path}/".startswith(typed_in_full):
            return path
        return path.removeprefix(here)

    names = [shortened(file) for file in files]
    names += [shortened(f"{folder}/.") for folder in folders]  # a folder `test` is no target `test`
    prerequisites = "".join(f" \\\n  {_escaped(name, '|')}" for name in names)
    empty_rules = "".join(f"{_escaped(name, '%')} :\n" for name in names)
    return f"{_escaped(target, '%')} :{prerequisites}\n{empty_rules}"


def write_depfile(path: str, text: str) -> None:
    """Replace the depfile, unless it already holds this text."""
    data, path = os.fsencode(text), os.path.realpath(path)
    with suppress(OSError), open(path, "rb") as file:
        if file.read() == data:  # rewriting it would change the time of its folder, which may be a source
            return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replace_file(path, data)
