"""The Python functions that work on files, or on data that they save as one."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from padcli.base.arguments import as_flag, as_integer, as_path, as_sources, as_weights, wrong_type
from padcli.errors import DataError, PolicyError, refuse_url
from padcli.jobs.batches import Batches, Share, mixed
from padcli.jobs.batches.epochs import DatasetEpoch
from padcli.policy.stated import Policy, PolicyLike
from padcli.saving.kinds import PythonData, paths_or_data
from padcli.workers.local import chosen_workers

__all__ = ["Batches", "batches", "mix", "open", "pad", "save"]

PathLike = str | os.PathLike[str]
Sources = Any  # a path, some paths, or Python data
Style = Literal["transformers"] | None


def pad(
    sources: Sources,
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
    """What `padcli pad` does. `sources` may also be what `save` takes, and `policy` is a path or a dict.

    It returns the manifest. `progress` is called with the bytes written so far, and in all.
    """
    from padcli.jobs import pad as job

    out = as_path(out, "out")
    force, dry_run = as_flag(force, "force"), as_flag(dry_run, "dry_run")
    depfile = None if depfile is None else as_path(depfile, "depfile")
    if not isinstance(scheduler, str | None):
        raise wrong_type(scheduler, "scheduler", "an address")
    if progress is not None and not callable(progress):
        raise wrong_type(progress, "progress", "a function")
    stated, given = Policy.load(policy), paths_or_data(sources)
    if isinstance(given, PythonData) and depfile is not None:
        raise PolicyError("Python data has no files for a depfile to list. Leave it out, or use padcli.save first.")
    with chosen_workers(_optional_integer(workers, "workers"), scheduler) as pool:
        if isinstance(given, PythonData):
            return job.pad_data(given, out, stated, pool, dry_run, progress).manifest.as_dict()
        return job.pad(as_sources(given), out, stated, pool, dry_run, force, depfile, progress).manifest.as_dict()


def save(data: Any, folder: PathLike) -> dict[str, Any]:
    """Store ragged data in a folder, which every command then reads as a table with a column for each key.

    `data` is a DataFrame, a Dataset, an Arrow stream, or an iterable of dicts or of arrays. It is read once, and never
    held whole. Returns the number of `rows`, the `columns`, and what each that was `left_out` held.
    """
    from padcli.jobs import save as job

    folder, given = as_path(folder, "folder"), paths_or_data(data)
    if not isinstance(given, PythonData):
        problem = "is text or paths" if given else "has no example"
        raise DataError(
            f"The data {problem}. Load or tokenise each, and pass arrays or dicts. A generator can be read once."
        )
    return job.save(given, folder)._asdict()


def open(
    out: PathLike,
    epoch: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    filler: bool = False,
    even: bool = True,
    style: Style = None,
) -> Batches:
    """The batches of an output (its rows, if it is not batched) as dicts of arrays, in training order.

    An `epoch` reshuffles them. With `even`, every rank gets the same number, the first ones repeated to make it up.
    Filler rows are left out unless `filler` is true. `style="transformers"` gives a Hugging Face model's arguments.
    """
    from padcli.jobs.batches.source import StoredSource

    epoch, share = _optional_integer(epoch, "epoch"), _share(rank, world_size, even)
    filler, style = as_flag(filler, "filler"), _style(style)
    return Batches(DatasetEpoch(StoredSource(as_path(out, "out")), epoch, filler, style), share)


def batches(
    sources: Sources,
    policy: PolicyLike = None,
    epoch: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    filler: bool = False,
    even: bool = True,
    style: Style = None,
    scratch: PathLike | None = None,
    *,
    workers: int | None = None,
) -> Batches:
    """What `pad` and then `open` would give, straight from the sources: nothing padded is stored.

    An `epoch` also draws new random cuts and, with `order: shuffle`, new batches. Sources that cannot be read in
    place are decoded once, by `workers` processes, into a temporary folder within `scratch`.
    """
    from padcli.jobs.batches.streamed import ScannedSources, ScratchFolder, StreamedSource

    stated = Policy.load(policy)
    epoch, share = _optional_integer(epoch, "epoch"), _share(rank, world_size, even)
    filler, style = as_flag(filler, "filler"), _style(style)
    parent = None if scratch is None else as_path(scratch, "scratch")
    refuse_url(parent or "", "scratch folder")
    given = paths_or_data(sources)
    if isinstance(given, PythonData) and share.world_size > 1:
        raise PolicyError(
            "With world_size over 1, each process would read the data in an order of its own, as polars and DuckDB do. "
            "Call padcli.save(data, folder) once, and give each process that folder."
        )
    folder = ScratchFolder.within(parent)
    try:
        with _as_paths(given, stated, folder.path) as paths:
            with chosen_workers(_optional_integer(workers, "workers")) as pool:
                opened = ScannedSources(paths, stated, pool, folder)
            return Batches(DatasetEpoch(StreamedSource(opened, opened.plan(epoch)), epoch, filler, style), share)
    except BaseException:
        folder.remove()  # now, since a traceback may keep it alive for long
        raise


def mix(
    parts: Iterable[Batches],
    weights: Iterable[float] | None = None,
    steps: int | None = None,
    epoch: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    *,
    even: bool = True,
) -> Batches:
    """The items of several `Batches` in turn, in the ratio of their `weights`. Without weights, every item comes once.

    `steps` counts the items of all ranks, and a part that is used up before then starts a new pass. Each epoch then
    goes on where the one before ended. With weights and no `steps`, the mixture ends with the first part to be used up.
    """
    if isinstance(parts, Batches) or not isinstance(parts, Iterable):
        raise wrong_type(parts, "parts", "a list of what padcli.open or padcli.batches returns")
    if not (parts := list(parts)):
        raise PolicyError("mix got no part. Pass a list of what padcli.open or padcli.batches returns.")
    for part in parts:
        if not isinstance(part, Batches):
            raise wrong_type(part, "Each part", "what padcli.open or padcli.batches returns")
    if (steps := _optional_integer(steps, "steps")) is not None and steps < 1:
        raise PolicyError(f"steps is {steps}. Use 1 or more, or None.")
    shares = None if weights is None else as_weights(weights, len(parts))
    return mixed(parts, shares, steps, _optional_integer(epoch, "epoch"), _share(rank, world_size, even))


@contextmanager
def _as_paths(given: PythonData | list[Any], policy: Policy, scratch: str) -> Iterator[list[str]]:
    if not isinstance(given, PythonData):
        yield as_sources(given)
        return
    from padcli.jobs.early_checks import check_policy
    from padcli.jobs.save import in_scratch

    check_policy(policy)  # before the data is used up
    with in_scratch(given, scratch) as file:
        yield [file]


def _optional_integer(value: object, name: str) -> int | None:
    return None if value is None else as_integer(value, name)


def _share(rank: int, world_size: int, even: bool) -> Share:
    rank, world_size = as_integer(rank, "rank"), as_integer(world_size, "world_size")
    if not 0 <= rank < world_size:
        raise PolicyError(f"rank is {rank}, and must be at least 0 and below world_size, which is {world_size}.")
    return Share(rank, world_size, as_flag(even, "even"))


def _style(style: Style) -> Style:
    if not isinstance(style, str | None) or style not in (None, "transformers"):
        raise PolicyError(f"style is {style!r}. Use 'transformers', or None for padcli's own arrays.")
    return style
