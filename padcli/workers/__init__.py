"""Run tasks on this machine's cores, or on a cluster."""

import signal
from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Workers(Protocol):
    local: bool  # whether all tasks run on this machine, where several may write to one file

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        """The tasks' results, in order. A `light` task cannot crash, so a lone one needs no process."""
