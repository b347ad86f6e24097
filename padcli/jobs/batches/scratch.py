"""The folder into which `padcli.batches` decodes what cannot be read in place."""

import os
import shutil
import tempfile
from collections.abc import Callable
from multiprocessing.util import Finalize
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from padcli.errors import DataError, writing


class ScratchFolder:
    """It goes with the last object that uses it in the process that made it. Other processes only read it."""

    _owners: ClassVar[WeakValueDictionary[str, "ScratchFolder"]] = WeakValueDictionary()
    remove: Callable[[], object]  # only its owner has this

    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def within(cls, parent: str | None) -> "ScratchFolder":
        """A new one, by default in the system's temporary folder."""
        parent = os.path.abspath(parent or tempfile.gettempdir())
        with writing(parent):
            os.makedirs(parent, exist_ok=True)
            path = tempfile.mkdtemp(prefix="padcli-", dir=parent)
        folder = cls._owners[path] = cls(path)
        # Unlike weakref's finaliser, this never runs in a fork, and does run when a multiprocessing child ends.
        folder.remove = Finalize(folder, shutil.rmtree, (path,), {"ignore_errors": True}, exitpriority=-1)
        return folder

    def __reduce__(self) -> tuple[Any, ...]:
        return ScratchFolder._existing, (self.path,)

    @classmethod
    def _existing(cls, path: str) -> "ScratchFolder":
        """The owner if that lives in this process, so that a copy keeps the folder too."""
        return cls._owners.get(path) or cls(path)

    def require_present(self) -> None:
        if not os.path.isdir(self.path):
            raise DataError(
                f"The decoded sources in {self.path} are gone. They last while the process that called "
                "padcli.batches keeps its result, so keep that, or call padcli.batches again."
            )
