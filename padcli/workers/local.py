"""Run tasks in forked processes. A worker inherits its tasks, so only a task's number and its reply cross a pipe.

The standard pools cannot be stopped mid-task, outlive a killed parent, and take longer to import than a
small job takes to run.
"""

import fcntl
import gc
import importlib
import mmap
import os
import pickle
import selectors
import signal
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, TypeVar

from padcli.base.machine import default_workers, under_parallel_make
from padcli.base.storage import most_threads
from padcli.errors import PolicyError
from padcli.workers import IMPORTED_BY_TASKS, LEFTOVER, STOP_SIGNALS, Reply, WorkerDiedError, Workers

NUMBER_BYTES = 8  # of a task's number or a reply's size, in a pipe
_WAITING_WORKERS = 16
_LARGE_BYTES = 2**16
T = TypeVar("T")


class Pipe(NamedTuple):
    reader: int
    writer: int


class Worker:
    """A process that takes task numbers from `orders`, which all workers share, and ends when `lifeline` closes."""

    def __init__(self, tasks: Sequence[Callable[[], Any]], orders: Pipe, lifeline: Pipe) -> None:
        self._current_task = mmap.mmap(-1, NUMBER_BYTES)  # shared memory, which tells what a dead worker was doing
        self._ended = False
        self._killed_by: int | None = None
        replies = Pipe(*os.pipe())
        with suppress(AttributeError, OSError):  # room for whole replies, so that a worker need not wait
            fcntl.fcntl(replies.writer, fcntl.F_SETPIPE_SZ, 2**20)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
            self._pid = os.fork()
        if not self._pid:
            try:
                _become_worker(lifeline)
                self._serve(tasks, orders.reader, replies.writer)
            finally:
                os._exit(1)
        os.close(replies.writer)
        self.replies = os.fdopen(replies.reader, "rb", buffering=0)  # a buffer would hide replies from select

    def receive(self) -> tuple[int, Reply]:
        """The number and the reply of the next task that it finished."""
        count = int.from_bytes(self._read(NUMBER_BYTES))
        pickled, *buffers = (self._read(int.from_bytes(self._read(NUMBER_BYTES))) for _ in range(count))
        numbered: tuple[int, Reply] = pickle.loads(pickled, buffers=buffers)
        return numbered

    def kill(self) -> None:
        self._reap(os.WNOHANG)  # once it has ended, its id may be another process's
        if not self._ended:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        """Wait for it to end."""
        self._reap()
        self.replies.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        unread = memoryview(data)
        while unread:
            if not (count := self.replies.readinto(unread)):
                self._reap()
                raise WorkerDiedError(int.from_bytes(self._current_task[:]), self._killed_by)
            unread = unread[count:]
        return data

    def _reap(self, options: int = 0) -> None:
        if self._ended:
            return
        try:
            pid, status = os.waitpid(self._pid, options)
        except ChildProcessError:  # the caller ignores SIGCHLD or reaps every child, so how it ended is lost
            pid, status = self._pid, 0
        self._ended = pid == self._pid
        if os.WIFSIGNALED(status):
            self._killed_by = os.WTERMSIG(status)

    def _serve(self, tasks: Sequence[Callable[[], Any]], orders: int, replies: int) -> None:
        with os.fdopen(replies, "wb") as pipe:
            while order := os.read(orders, NUMBER_BYTES):
                self._current_task[:] = order
                number = int.from_bytes(order)
                pipe.writelines(_frames((number, _attempt(tasks[number]))))
                pipe.flush()
                LEFTOVER[0] = None
                gc.collect()  # a library's cycles would otherwise pile up from task to task


def _frames(reply: object) -> list[bytes | memoryview]:
    """A count, and then so many parts, each after its size: the pickle, and then its large arrays, uncopied."""
    buffers: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _LARGE_BYTES:
            buffers.append(buffer.raw())
        return not is_large

    parts = [memoryview(pickle.dumps(reply, 5, buffer_callback=stays_inside)), *buffers]
    frames: list[bytes | memoryview] = [len(parts).to_bytes(NUMBER_BYTES)]
    for part in parts:
        frames += [part.nbytes.to_bytes(NUMBER_BYTES), part]
    return frames


def _become_worker(lifeline: Pipe) -> None:
    def exit_with_parent() -> None:
        os.read(lifeline.reader, 1)
        os._exit(1)

    os.close(lifeline.writer)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and stops every worker
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    LEFTOVER[:] = [None]
    gc.disable()
    gc.freeze()  # collecting the parent's objects would copy its pages


def _attempt(task: Callable[[], Any]) -> Reply:
    try:
        return Reply(task())
    except Exception as error:
        error.add_note(traceback.format_exc())
        return Reply(error=error)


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


class LocalWorkers(Workers):
    """Up to `count` processes, forked afresh for each list of tasks."""

    def __init__(self, count: int | None = None) -> None:
        self.count, self.is_stated = count or default_workers(), count is not None

    def widened(self) -> "LocalWorkers":
        most = min(_WAITING_WORKERS, most_threads())  # each takes descriptors too
        return self if self.is_stated or under_parallel_make() else LocalWorkers(max(self.count, most))

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        if not tasks or (light and min(len(tasks), self.count) == 1):
            yield from (task() for task in tasks)
            return
        _import_what_tasks_may()
        numbers = range(len(tasks))
        workers: list[Worker] = []
        orders, lifeline = Pipe(*os.pipe()), Pipe(*os.pipe())
        try:
            with uninterrupted():
                for _ in range(min(self.count, len(numbers))):
                    workers.append(Worker(tasks, orders, lifeline))
            yield from _results(workers, numbers, orders.writer)
        finally:
            with uninterrupted():
                for worker in workers:
                    worker.kill()
                for worker in workers:
                    worker.close()
                for end in (*orders, *lifeline):
                    os.close(end)


def _import_what_tasks_may() -> None:
    """A worker that needs a module which another thread was importing at the fork would wait for it for ever."""
    if threading.active_count() > 1:
        for module in list(IMPORTED_BY_TASKS):
            with suppress(Exception):  # an import that fails will fail in the worker too, which reports it
                importlib.import_module(module)


def _results(workers: list[Worker], numbers: range, orders: int) -> Iterator[Any]:
    """The results in order, errors too, so that what is reported does not depend on the number of workers.

    The pipe of orders is kept full, so the workers go on while the caller is busy with a result.
    """
    unordered = deque(numbers)
    replies: dict[int, Reply] = {}

    def order_more() -> None:
        with suppress(BlockingIOError):
            while unordered:
                os.write(orders, unordered[0].to_bytes(NUMBER_BYTES))
                unordered.popleft()

    os.set_blocking(orders, False)  # the workers may be waiting for their replies to be read
    order_more()
    with selectors.DefaultSelector() as selector:
        for worker in workers:
            selector.register(worker.replies, selectors.EVENT_READ, worker)
        for wanted in numbers:
            while wanted not in replies:
                for key, _ in selector.select():
                    number, reply = key.data.receive()
                    replies[number] = reply
                order_more()
            yield replies.pop(wanted).unwrap()


def chosen_workers(count: int | None, scheduler: str | None = None) -> AbstractContextManager[Workers]:
    """The cluster at `scheduler` if there is one, or else `count` local processes."""
    if count is not None and count < 1:
        raise PolicyError(f"workers is {count}. Use 1 or more.")
    if scheduler is None:
        return nullcontext(LocalWorkers(count))
    from padcli.workers.cluster import connect

    return connect(scheduler)
