"""A Make depfile. Paths are escaped so that Make reads each as the plain text it is."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from padcli.disk import replace_file
from padcli.errors import DataError

# Make has no spelling for a control character, ; or \, and it reads a(b) as a member of an archive.
_UNSPELLABLE = re.compile(r"[\x00-\x1f;\\]|\(.*\)$| $")


def _spelt(path: str, special: str) -> str:
    if _UNSPELLABLE.search(path):
        raise DataError(
            f"Make cannot spell the path {path!r} in a depfile: it has a control character, ; or \\, or ends "
            "in a space or brackets. Rename it, or leave --depfile out."
        )
    escaped = re.sub(f"[ #:{special}]", r"\\\g<0>", path)
    return escaped.replace("$", "$$").replace("=", "$(if ,,=)").replace("&", "$(if ,,&)")


def depfile_text(target: str, files: Iterable[str], folders: Iterable[str], typed: Iterable[str]) -> str:
    """Each path also gets an empty rule, so that deleting it causes a rebuild and not an error.

    Make knows a file by its spelling, so what lies in a path that was `typed` in full stays so.
    """
    here, full = os.path.join(os.getcwd(), ""), tuple(f"{os.path.normpath(p)}/" for p in typed if os.path.isabs(p))

    def named(path: str) -> str:
        odd = path.startswith(("~", "-", "."), len(here))
        return path if odd or f"{path}/".startswith(full) else path.removeprefix(here)

    names = [*map(named, files), *(named(f"{folder}/.") for folder in folders)]  # a folder `test` is no target `test`
    wild, rule = r"*?\[\]", r"*?\[\]%"
    needs = "".join(f" \\\n  {_spelt(name, wild + '|')}" for name in names)
    return f"{_spelt(target, rule)} :{needs}\n" + "".join(f"{_spelt(name, rule)} :\n" for name in names)


def write_depfile(path: str, text: str) -> None:
    data, path = os.fsencode(text), os.path.realpath(path)
    with suppress(OSError), open(path, "rb") as file:
        if file.read() == data:  # rewriting it would change the time of its folder, which may be a source
            return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replace_file(path, data)
