"""Run tasks on this machine's cores, or on a cluster."""

import signal
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Outcome(NamedTuple):
    """What a task returned or raised, on its way back from a worker."""

    result: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class Workers(Protocol):
    """Something that runs tasks. A task may be run twice."""

    local: bool  # whether all tasks run on this machine, where several may write to one file

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        """The tasks' results, in order. A `light` task cannot crash, so a lone one needs no process."""
