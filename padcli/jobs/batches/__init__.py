"""`Batches`, which `padcli.open`, `padcli.batches` and `padcli.mix` return: one rank's share of one epoch."""

import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, overload

import numpy as np

from padcli.base.arguments import as_integer
from padcli.base.arrays import Ints, index_in_run, stable_order
from padcli.base.words import counted
from padcli.errors import PolicyError
from padcli.jobs.batches.epochs import DatasetEpoch, Epoch, Mixture, Passes
from padcli.jobs.batches.source import Batch


class Share(NamedTuple):
    """Which of the ranks this is."""

    rank: int
    world_size: int
    even: bool  # whether the first batches are repeated to fill the last step


class _ReadAhead(threading.local):
    """The batches that follow if a thread's indices go on by the same step, as a DataLoader's do."""

    last = -1
    step = 0
    following: Iterator[Batch] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _ReadAhead, ()


class Batches:
    """A sequence of dicts of new arrays: a batch each, or a row each if the policy makes no batches."""

    def __init__(self, epoch: Epoch, share: Share, resumed: Sequence[tuple[int, int]] = ()) -> None:
        """`resumed` has the steps and the world size of each earlier run in this epoch."""
        self._epoch, self._share, self._resumed, self._is_sliced = epoch, share, resumed, False
        self._numbers = _share_of(epoch, share, resumed)
        self._ahead = _ReadAhead()

    def with_epoch(self, epoch: int | None) -> "Batches":
        """All of another epoch, with the other arguments as they were. The sources are not scanned again."""
        if self._is_sliced:
            raise PolicyError(
                "A slice has no other epoch, as each epoch puts other items in its places. To hold data out, give "
                "each set its own sources or its own list of ids in the policy, or keep the slice and let the "
                "DataLoader shuffle it. To skip the start of an epoch, slice last: batches.with_epoch(n)[steps:]."
            )
        return Batches(self._epoch.numbered(None if epoch is None else as_integer(epoch, "epoch")), self._share)

    def resume(self, steps: int, world_size: int) -> "Batches":
        """This rank's share of what is left of the epoch, after each of `world_size` ranks took `steps` steps."""
        steps, world_size = as_integer(steps, "steps"), as_integer(world_size, "world_size")
        if steps < 0 or world_size < 1:
            raise PolicyError(f"resume got {steps} steps on {world_size} ranks. Pass those of the earlier run.")
        if self._is_sliced:
            raise PolicyError("A slice cannot be resumed, as the other ranks know nothing of it. Resume it whole.")
        return Batches(self._epoch, self._share, (*self._resumed, (steps, world_size)))

    @property
    def manifest(self) -> dict[str, Any]:
        """The output's manifest, or for sources what a dry run would give. A mixture has its parts' under `mixed`."""
        return self._epoch.manifest()

    @property
    def ids(self) -> list[str] | None:
        """The id of each sequence, by its number in `_index`. None if they have no ids, and for a mixture."""
        return self._epoch.ids()

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Batch]:
        return self._epoch.read(self._numbers)

    def __repr__(self) -> str:
        noun = ("batch", "batches") if self._epoch.is_batched else ("row",)
        return f"<{counted(len(self), *noun)} of {self._epoch.name}>"

    @overload
    def __getitem__(self, index: int) -> Batch: ...

    @overload
    def __getitem__(self, index: slice) -> "Batches": ...

    def __getitem__(self, index: int | slice) -> "Batch | Batches":
        if isinstance(index, slice):
            sliced = copy(self)
            sliced._numbers, sliced._ahead, sliced._is_sliced = self._numbers[index], _ReadAhead(), True
            return sliced
        index, ahead = self._position(index), self._ahead
        following, ahead.following = ahead.following, None  # an error ends an iterator, so it must not be kept
        step = index - ahead.last
        if following is None or step != ahead.step or not step:
            following = self._epoch.read(self._numbers[index :: step or 1])
        batch = next(following)
        ahead.last, ahead.step, ahead.following = index, step, following
        return batch

    def __getitems__(self, indices: Iterable[int]) -> list[Batch]:
        """Several items at once, as a DataLoader with a batch size asks for them."""
        numbers = self._numbers[list(map(self._position, indices))]
        return list(self._epoch.read(numbers, wanted=len(numbers)))

    def _position(self, index: int) -> int:
        index, count = operator.index(index), len(self._numbers)
        if not -count <= index < count:
            raise IndexError(f"{index} is out of range for {self!r}")
        return index % count


def mixed(
    parts: Sequence[Batches], weights: Sequence[float] | None, steps: int | None, epoch: int | None, share: Share
) -> Batches:
    """What `padcli.mix` returns."""
    first = parts[0]._epoch
    for number, part in enumerate(parts):
        if part._share.world_size > 1 or part._is_sliced or part._resumed:
            raise PolicyError(
                f"Part {number} of the mixture is dealt to a rank, sliced or resumed. Pass each part whole, and give "
                "rank and world_size to mix, or slice or resume what it returns."
            )
        if part._epoch.style != first.style:
            raise PolicyError(
                f"Part 0 of the mixture has style={first.style!r}, and part {number} has {part._epoch.style!r}. Open "
                "them alike."
            )
        if part._epoch.is_batched != first.is_batched:
            raise PolicyError(
                f"Part 0 of the mixture is {parts[0]!r}, and part {number} is {part!r}. Give batch.size to the "
                "policies of all or of none."
            )
    if first.style and not first.is_batched:  # collate takes whole batches one at a time, so those may differ
        drawn = [number for number in range(len(parts)) if weights is None or weights[number]]
        _check_rows_stack({number: parts[number]._epoch.first_dataset() for number in drawn})
    return Batches(Mixture([Passes(part._epoch) for part in parts], weights, steps, epoch), share)


def _check_rows_stack(parts: dict[int, DatasetEpoch]) -> None:
    """Raise if `collate` cannot stack the rows of these numbered parts with one another."""
    (first_number, first), *others = parts.items()
    for number, part in others:
        if difference := _difference(first, part):
            ours, theirs, way = difference
            raise PolicyError(
                f"padcli.collate cannot stack the rows of this mixture: part {first_number} ({first.name}) has {ours}, "
                f"and part {number} ({part.name}) has {theirs}. {way}, or give batch.size to all the policies and "
                "set the loader's batch size to 1."
            )


def _difference(first: DatasetEpoch, second: DatasetEpoch) -> tuple[str, str, str] | None:
    """What the rows of each have that keeps them from being stacked, and how to make them alike."""
    one, other = first.source, second.source
    if one.settings.packed != other.settings.packed:
        ours, theirs = (
            "packed rows" if source.settings.packed else "rows that are not packed" for source in (one, other)
        )
        return ours, theirs, "Use pack in both policies or in neither"
    if one.settings != other.settings:  # which decide the keys, so that parts of one policy need not be read
        keys, other_keys = (sorted(next(part.read(np.zeros(1, np.int64)))) for part in (first, second))
        if keys != other_keys:
            ours, theirs = (f"the keys {', '.join(names)}" for names in (keys, other_keys))
            return ours, theirs, "Give both policies the same fields and pad_side"
    way = "State the same length in both policies, with no buckets, and give the fields the same fixed dimensions"
    if one.has_one_shape != other.has_one_shape:
        ours, theirs = (
            "rows of one shape" if source.has_one_shape else "rows of several shapes" for source in (one, other)
        )
        return ours, theirs, way
    if not one.has_one_shape:
        return None  # neither stacks by itself, so their loader takes a row at a time
    other_shapes = other.row_shapes()
    for name, shape in one.row_shapes().items():
        if shape != other_shapes.get(name, shape):
            return f"rows of {name} with the shape {shape}", f"the shape {other_shapes[name]}", way
    return None


def _share_of(epoch: Epoch, share: Share, resumed: Sequence[tuple[int, int]]) -> Ints:
    """The numbers of one rank's batches."""
    left = order = epoch.order()
    keys = epoch.shape_keys() if share.world_size > 1 or resumed else None
    for steps, world_size in resumed:
        if steps > (most := -(-len(left) // world_size)):
            raise PolicyError(
                f"resume got {steps:,} steps, but on {counted(world_size, 'rank')} only {most:,} were left of the "
                "epoch. Pass the steps since the epoch began, or since it was last resumed."
            )
        left = _in_steps(left, keys, world_size)[steps * world_size :]
    left = _in_steps(left, keys, share.world_size)
    if share.even and (lacking := -len(left) % share.world_size):
        firsts = _in_steps(order, keys, share.world_size) if resumed else left
        left = np.concatenate([left, firsts.take(np.arange(lacking), mode="wrap")])
    return np.ascontiguousarray(left[share.rank :: share.world_size])


def _in_steps(order: Ints, keys: Ints | None, world_size: int) -> Ints:
    """The batches, in steps of `world_size` that have one key. A step comes where its first batch came.

    What is left of each key, which is less than a step, goes last.
    """
    if keys is None or world_size == 1:
        return order
    by_key, counts = stable_order(keys[order]), np.bincount(keys[order])
    is_left_over = index_in_run(counts) >= (counts - counts % world_size).repeat(counts)
    steps = by_key[~is_left_over].reshape(-1, world_size)
    return np.asarray(order[np.concatenate([steps[stable_order(steps[:, 0])].ravel(), by_key[is_left_over]])])
