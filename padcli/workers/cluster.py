"""The same tasks on a Dask cluster that shares a file system."""

import gc
import logging
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from padcli.errors import DataError, PolicyError
from padcli.version import __version__
from padcli.workers import Reply, Workers

T = TypeVar("T")
CONNECT_SECONDS = 4
_LEAST_IN_FLIGHT = 64


class ClusterWorkers(Workers):
    """The workers of the Dask scheduler that `client` is connected to."""

    local = False

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        with self._explained():
            self.count = max(sum(client.nthreads().values()), 1)

    def run(self, tasks: Sequence[Callable[[], T]], light: bool = False) -> Generator[T, None, None]:
        futures: deque[Any] = deque()
        most_in_flight = max(_LEAST_IN_FLIGHT, 4 * self.count)
        try:
            for task in tasks:
                # As bytes, so that Dask does not look for its own keys among a task's arguments.
                payload, key = pickle.dumps(task, pickle.HIGHEST_PROTOCOL), f"padcli-{uuid.uuid4().hex}"
                with self._explained():
                    futures.append(self.client.submit(_run, payload, __version__, key=key))
                if len(futures) >= most_in_flight:
                    yield self._result(futures.popleft())
            while futures:
                yield self._result(futures.popleft())
        finally:
            if futures:
                with suppress(Exception):  # the scheduler may be what failed
                    self.client.cancel(list(futures))

    def _result(self, future: Any) -> Any:
        with self._explained():
            reply = pickle.loads(future.result())
        return reply.unwrap()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Report whatever Dask raises as a failure of the cluster."""
        try:
            yield
        except Exception as error:
            raise DataError(
                f"The Dask cluster at {self.address} failed: {' '.join(str(error).split()) or repr(error)}. "
                f"Check that it is up and that every worker has padcli {__version__}, then run again."
            ) from None


def _run(payload: bytes, version: str) -> bytes:
    """On a worker: run a pickled task, and return its pickled reply."""
    if version != __version__:
        raise RuntimeError(f"a worker has padcli {__version__}")
    try:
        reply = Reply(pickle.loads(payload)())
    except Exception as error:
        reply = Reply(error=error)
    return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)


def _in_time(connecting: Callable[[], T]) -> T:
    """Connect or time out. Dask's own timeout does not cover a port that accepts and then says nothing."""
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(connecting())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future.result(CONNECT_SECONDS)


@contextmanager
def connect(address: str) -> Iterator[ClusterWorkers]:
    """The workers of the scheduler at this address, until the block ends."""
    try:
        import distributed
    except ImportError:
        way = "Install it in padcli's clone: pip install '.[dask]'."
        raise PolicyError(f"--scheduler needs the extra 'dask'. {way}") from None
    gc.enable()  # the command line turns it off, but a client makes cycles for as long as it runs
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its failures become our errors
    try:
        if not address:
            raise ValueError("it is empty")
        client = _in_time(lambda: distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
    except ValueError as error:
        raise PolicyError(f"'{address}' is not a scheduler's address: {error}. Use tcp://HOST:PORT.") from None
    except OSError:
        raise DataError(
            f"No Dask scheduler answers at {address} within {CONNECT_SECONDS} s. "
            "Check the address, or start one with: dask scheduler."
        ) from None
    try:
        yield ClusterWorkers(client, address)
    finally:
        with suppress(Exception):
            client.close(timeout=1)
