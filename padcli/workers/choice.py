"""Choose between this machine and a cluster."""

from contextlib import AbstractContextManager, nullcontext

from padcli.errors import PolicyError
from padcli.workers import Workers
from padcli.workers.local import LocalWorkers


def chosen_workers(count: int | None, scheduler: str | None = None) -> AbstractContextManager[Workers]:
    """The cluster at `scheduler` if there is one, or else `count` local processes."""
    if count is not None and count < 1:
        raise PolicyError(f"workers is {count}. Use 1 or more.")
    if scheduler is None:
        return nullcontext(LocalWorkers(count))
    from padcli.workers.cluster import connect

    return connect(scheduler)
