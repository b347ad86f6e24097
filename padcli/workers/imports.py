"""Imports that another thread had under way when a worker was forked.

That thread does not exist in the worker, so its module stays locked and half made there. Waiting for all imports
before a fork could take for ever, as a whole program may run inside one. So a worker gives up only if it needs such
a module, and is forked again when the parent has it.
"""

import importlib
import sys
import threading
from contextlib import suppress
from functools import partial


class UnfinishedImport(BaseException):
    """A worker needs the module of this name. It is no `Exception`, so that no library takes it for its own failure."""

    def wait(self) -> None:
        with suppress(Exception):  # an import that fails will fail in the worker too, which reports it
            importlib.import_module(self.args[0])


def disarm_import_locks() -> None:
    """In a new worker: make each lock of another thread raise `UnfinishedImport` in place of blocking."""
    locks = sys.modules["importlib._bootstrap"]._module_locks  # Python has no public view of them
    for name, reference in list(locks.items()):
        lock = reference()
        if lock is None or lock.owner is None:
            locks.pop(name, None)  # a thread may have been halfway through taking it
        elif lock.owner != threading.get_ident():
            lock.acquire = partial(_give_up, name)


def _give_up(name: str) -> None:
    raise UnfinishedImport(name)
