"""Forked workers. They inherit their tasks, so only a task's number and its result cross a pipe.

The standard pools cannot be stopped mid-task, outlive a killed parent, and take longer to import than a
small job takes to run.
"""

import fcntl
import gc
import os
import pickle
import re
import selectors
import signal
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from padcli.errors import DataError, unreadable
from padcli.heap import keep_freed_memory
from padcli.workers import STOP_SIGNALS
from padcli.workers.cpus import usable_cpus
from padcli.workers.imports import UnfinishedImport, disarm_import_locks

T = TypeVar("T")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back the signals that stop a run until the block ends. A mask would not: any thread may take one."""
    held: list[int] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():  # the only one that they interrupt
            for number in filter(signal.getsignal, STOP_SIGNALS):  # SIG_DFL is falsy, and runs no clean-up anyway
                handlers[number] = signal.signal(number, lambda heard, frame: held.append(heard))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for heard in held:
            signal.raise_signal(heard)


def default_workers() -> int:
    """One under `make -j`, which already has a job for each core."""
    if re.search(r"(^| )(-j(?!1\b)|--jobserver)", os.environ.get("MAKEFLAGS", "").partition(" -- ")[0]):
        return 1
    return usable_cpus()


class LocalWorkers:
    local = True

    def __init__(self, count: int | None = None) -> None:
        self.count = count or default_workers()

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        if not tasks or (light and min(len(tasks), self.count) == 1):
            yield from (task() for task in tasks)
            return
        done = 0
        while done < len(tasks):
            try:
                with closing(self._forked(tasks, done)) as results:
                    for result in results:
                        yield result
                        done += 1
            except UnfinishedImport as unfinished:
                unfinished.wait()

    def _forked(self, tasks: Sequence[Callable[[], T]], first: int) -> Generator[T, None, None]:
        """The results from task number `first` on."""
        numbers = range(first, len(tasks))
        workers: list[_Worker] = []
        lifeline = os.pipe()
        try:
            with uninterrupted():
                for _ in range(min(self.count, len(numbers))):
                    workers.append(_Worker(tasks, lifeline))
            yield from _results(workers, numbers)
        finally:
            with uninterrupted():
                for worker in workers:
                    worker.kill()
                for worker in workers:
                    worker.close()
                for end in lifeline:
                    os.close(end)


class _Worker:
    def __init__(self, tasks: Sequence[Callable[[], Any]], lifeline: tuple[int, int]) -> None:
        (orders, self.orders), (results, replies) = os.pipe(), os.pipe()
        with suppress(AttributeError, OSError):  # room for a whole result, so that a worker need not wait
            fcntl.fcntl(replies, fcntl.F_SETPIPE_SZ, 2**20)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
            self.pid = os.fork()
        if not self.pid:
            try:
                os.close(lifeline[1])
                threading.Thread(target=_exit_with_parent, args=lifeline[:1], daemon=True).start()
                _serve(tasks, orders, replies)
            finally:
                os._exit(1)
        os.close(orders)
        os.close(replies)
        self.results = os.fdopen(results, "rb")
        self.task = 0
        self.ended = False
        self.signal: int | None = None  # that killed it

    def start(self, task: int) -> None:
        self.task = task
        with suppress(BrokenPipeError):  # its death shows when its result is read
            os.write(self.orders, task.to_bytes(8))

    def outcome(self) -> tuple[bool, Any]:
        try:
            outcome: tuple[bool, Any] = pickle.load(self.results)
        except (EOFError, pickle.UnpicklingError):
            self._reap()
            raise WorkerDiedError(self.task, self.signal) from None
        return outcome

    def kill(self) -> None:
        self._reap(os.WNOHANG)  # once it has ended, its number may be another process's
        if not self.ended:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _reap(self, options: int = 0) -> None:
        if self.ended:
            return
        try:
            pid, status = os.waitpid(self.pid, options)
        except ChildProcessError:  # the caller ignores SIGCHLD or reaps every child, so how it ended is lost
            pid, status = self.pid, 0
        self.ended = pid == self.pid
        if os.WIFSIGNALED(status):
            self.signal = os.WTERMSIG(status)

    def close(self) -> None:
        self._reap()
        os.close(self.orders)
        self.results.close()


class WorkerDiedError(DataError):
    def __init__(self, task: int, signal_number: int | None) -> None:
        self.task = task
        self.crashed = signal_number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
        how = f" of {signal.Signals(signal_number).name}" if signal_number else ""
        advice = "If memory ran out, use fewer --workers; otherwise run the same command again."
        if self.crashed:
            advice = "A source is damaged, or changed while it was read. Check the sources and run again."
        super().__init__(f"A worker process died{how}. {advice}")


@contextmanager
def naming_crashes(files: Sequence[str]) -> Iterator[None]:
    """For tasks that each read one of these files."""
    try:
        yield
    except WorkerDiedError as error:
        if error.crashed:
            raise unreadable(files[error.task], "it is damaged, and crashed the library that read it") from None
        raise


def _results(workers: list[_Worker], numbers: range) -> Iterator[Any]:
    """In order, errors too, so that what is reported does not depend on the number of workers."""
    waiting = iter(numbers)
    outcomes: dict[int, tuple[bool, Any]] = {}
    with selectors.DefaultSelector() as selector:
        for worker, task in zip(workers, waiting):
            worker.start(task)
            selector.register(worker.results, selectors.EVENT_READ, worker)
        for task in numbers:
            while task not in outcomes:
                for key, _ in selector.select():
                    worker = key.data
                    succeeded, _ = outcomes[worker.task] = worker.outcome()
                    waiting = waiting if succeeded else iter(())
                    if (following := next(waiting, None)) is not None:
                        worker.start(following)
            succeeded, result = outcomes.pop(task)
            if not succeeded:
                raise result
            yield result


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def _serve(tasks: Sequence[Callable[[], Any]], orders: int, replies: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and stops every worker
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # collecting would copy the parent's pages
    keep_freed_memory()
    disarm_import_locks()
    with os.fdopen(replies, "wb") as pipe:
        while order := os.read(orders, 8):
            try:
                outcome = (True, tasks[int.from_bytes(order)]())
            except (Exception, UnfinishedImport) as error:
                error.add_note(traceback.format_exc())
                outcome = (False, error)
            pickle.dump(outcome, pipe, pickle.HIGHEST_PROTOCOL)
            pipe.flush()
