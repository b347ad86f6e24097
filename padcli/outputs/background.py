"""Threads that wait for the disk while their caller goes on.

`concurrent.futures` takes longer to import than a small job takes to write, and refuses work once the caller's main
thread has ended.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

SYNC_THREADS = 8  # a file system commits the syncs that wait together as one

Job = Callable[[], None]


@contextmanager
def in_background(count: int) -> Iterator[Callable[[Job], None]]:
    """A function that hands a job to one of `count` threads, or with none runs it at once.

    The block ends when every job has. A job's error is raised then, or when a later job is handed over.
    """
    jobs: SimpleQueue[Job | None] = SimpleQueue()
    errors: list[Exception] = []
    threads: list[threading.Thread] = []

    def serve() -> None:
        while job := jobs.get():
            try:
                job()
            except Exception as error:
                errors.append(error)

    def submit(job: Job) -> None:
        if errors:
            raise errors[0]
        if len(threads) < count:
            thread = threading.Thread(target=serve, daemon=True)
            thread.start()
            threads.append(thread)
        if threads:
            jobs.put(job)
        else:
            job()

    try:
        yield submit
    finally:
        for _ in threads:
            jobs.put(None)
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
