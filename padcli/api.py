"""The Python functions that work on files."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from padcli.errors import PolicyError
from padcli.policy.stated import Policy, PolicyLike
from padcli.workers.choice import chosen_workers

if TYPE_CHECKING:
    from padcli.jobs.batches import Batches

PathLike = str | os.PathLike[str]


def pad(
    sources: PathLike | Iterable[PathLike],
    out: PathLike,
    policy: PolicyLike = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    depfile: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """What `padcli pad` does. `policy` is a path or a dict. Returns the manifest.

    `progress` is called with the bytes written so far, and in all.
    """
    from padcli.jobs import pad as job

    paths = [os.fspath(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not paths:
        raise PolicyError("No source was given. Pass a folder or a file, or a list of them.")
    stated = Policy.load(policy)
    with chosen_workers(workers, scheduler) as pool:
        depfile = None if depfile is None else os.fspath(depfile)
        return job.pad(paths, os.fspath(out), stated, pool, dry_run, force, depfile, progress).manifest.as_dict()


def open(
    out: PathLike, epoch: int | None = None, rank: int = 0, world_size: int = 1, filler: bool = False
) -> "Batches":
    """The batches of an output (its rows, if it is not batched) as dicts of arrays, in training order.

    An `epoch` reshuffles them. Every rank gets the same number, the first ones repeated to make it up. Filler
    rows are left out unless `filler` is true. The result can be pickled, for a DataLoader's workers.
    """
    from padcli.jobs.batches import Batches

    return Batches(os.fspath(out), epoch, rank, world_size, filler)
