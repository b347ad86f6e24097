"""Run work on this machine's cores or on a cluster. `Workers.map` is the one place that divides it into tasks."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeVar

from padcli.base.storage import overlapped, threads_to_decode
from padcli.errors import DataError, unreadable

T = TypeVar("T")
R = TypeVar("R")
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
TASK_BYTES = 2**24  # a task reads about this much at most, unless one item is larger
# What tasks import only when they need it. A module whose tasks do so adds to this.
IMPORTED_BY_TASKS = {"concurrent.futures.thread", "numpy.ma"}
_MOST_ITEMS = 4096  # in a task
_LEAST_SAFE_ITEMS = 512  # in a task that cannot crash; fewer take less time than a fork
_ITEMS_A_THREAD = 4  # at the least, in a task on slow storage
_FEW_ITEMS, _FEW_BYTES = 32, 2**16  # less is not worth a second process
_LEAST_TASKS, _TASKS_A_WORKER = 16, 4  # so that the workers end at about the same time
LEFTOVER: list[object] = []  # in a forked worker, one thing that is freed only once its task's reply has been sent


def free_later(thing: object) -> None:
    """Spare a run the wait while millions of objects are freed, if this is a forked worker."""
    if LEFTOVER:
        LEFTOVER[0] = thing


class Workers(ABC):
    """Something that runs tasks. A task may be run twice."""

    local = True  # whether all tasks run on this machine, where several may write to one file
    count = 1  # of tasks that run at once

    @abstractmethod
    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        """The tasks' results, in order. A `light` task cannot crash, so a lone one needs no process."""

    def map(
        self,
        function: Callable[[Sequence[T]], Iterable[R]],
        items: Sequence[T],
        size_of: Callable[[T], int] | None = None,
        name_of: Callable[[T], str] | None = None,
        file_of: Callable[[T], str] | None = None,
        needs_a_process: bool = False,
    ) -> Iterator[R]:
        """Call `function` on consecutive batches of the items, and give what the calls return, end to end.

        `size_of` gives the bytes that an item reads. Pass `name_of` if a damaged file can crash the function: then it
        never runs in this process, and a crash is an error that names the item. With `file_of`, small files on slow
        storage wait side by side: on threads, or in further processes if each `needs_a_process`, as with h5py.
        """
        workers, most_bytes = self, TASK_BYTES
        most_items = min(-(-len(items) // max(_LEAST_TASKS, _TASKS_A_WORKER * self.count)), _MOST_ITEMS)
        threads = threads_to_decode(items, file_of) if file_of else 1
        if threads > 1 and needs_a_process:
            workers, most_bytes = self.widened(), TASK_BYTES // _TASKS_A_WORKER
            most_items = min(most_items, -(-len(items) // (_TASKS_A_WORKER * workers.count)))
        elif threads > 1:
            function, most_items = partial(_side_by_side, function, threads), max(most_items, _ITEMS_A_THREAD * threads)
        if not name_of:
            most_items = max(most_items, _LEAST_SAFE_ITEMS)
        elif size_of and len(items) <= _FEW_ITEMS and sum(map(size_of, items)) < _FEW_BYTES:
            most_items = _FEW_ITEMS
        batches = in_batches(items, max(most_items, 1), size_of, most_bytes)
        try:
            with closing(workers.run([partial(function, batch) for batch in batches], light=not name_of)) as results:
                for result in results:
                    yield from result
        except WorkerDiedError as death:
            if not name_of or not death.crashed:
                raise
            culprit = self._crashing_item(function, batches[death.task], death)
            raise unreadable(name_of(culprit), "it is damaged, and crashed the library that read it") from None

    def widened(self) -> "Workers":
        """These workers, or more of them if nobody chose their number, for tasks that mostly wait."""
        return self

    def _crashing_item(self, function: Callable[[Sequence[T]], object], batch: Sequence[T], death: Exception) -> T:
        """The item of a batch that crashes the function by itself. If none does, the batch's `death` is raised."""
        if len(batch) == 1:
            return batch[0]
        try:
            for _ in self.run([partial(function, [item]) for item in batch]):
                pass
        except WorkerDiedError as again:
            if again.crashed:
                return batch[again.task]
        raise death


def _side_by_side(function: Callable[[Sequence[T]], Iterable[R]], threads: int, batch: Sequence[T]) -> list[R]:
    """What the function gives for a batch, with a share of it on each of so many threads."""
    shares = in_batches(batch, -(-len(batch) // threads))
    return [result for results in overlapped(lambda share: list(function(share)), shares, True) for result in results]


class InProcess(Workers):
    """Workers that are this process itself, for files that padcli wrote and that cannot crash a library."""

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        for task in tasks:
            yield task()


class Reply(NamedTuple):
    """What a task returned or raised, on its way back from a worker."""

    result: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class WorkerDiedError(DataError):
    """A worker ended during the task of this number."""

    def __init__(self, task: int, signal_number: int | None) -> None:
        self.task = task
        self.crashed = signal_number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
        how = f" of {signal.Signals(signal_number).name}" if signal_number else ""
        advice = "If memory ran out, use fewer --workers; otherwise run the same command again."
        if self.crashed:
            advice = "A source is damaged, or changed while it was read. Check the sources and run again."
        super().__init__(f"A worker process died{how}. {advice}")


def in_batches(
    items: Sequence[T], most_items: int, size_of: Callable[[T], int] | None = None, most_size: int = 0
) -> list[Sequence[T]]:
    """Consecutive batches. Each ends at `most_items`, or with the item that brings its size to `most_size`."""
    if size_of is None:
        return [items[first : first + most_items] for first in range(0, len(items), most_items)]
    batches, first, size = [], 0, 0
    for stop, item in enumerate(items, 1):
        size += size_of(item)
        if stop - first >= most_items or size >= most_size or stop == len(items):
            batches.append(items[first:stop])
            first, size = stop, 0
    return batches
