"""`stack`: sequences that have an array for each step, such as a file a frame. They are copied together once."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints, as_bytes, boundaries, run_bounds
from padcli.base.disk import open_in_place
from padcli.errors import DataError, naming_errors
from padcli.formats.base import OpenFiles, SourceArray, in_scratch, whole_box
from padcli.formats.listing import naturally
from padcli.formats.sequences import Sequences, mixed_dimensions
from padcli.policy.settings import Location
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences, require_numbers
from padcli.sources.divide.groups import exactly, shared_dtype
from padcli.workers import TASK_BYTES

Step = str | Decimal
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_NUMBER_IN_TEXT = re.compile(r"([^0-9]*)([0-9]+(?:\.[0-9]+)?)([^0-9]*)")

Stack = Sequence[SourceArray]  # one sequence's steps, in order; none if the field lacks the sequence


def stacked(name: str, field: Location, stacks: Sequence[Stack], cache: ArrayCache) -> FieldSequences:
    """The field whose sequences are these stacks, with the steps on dimension 0."""
    steps = [step for stack in stacks for step in stack]
    require_numbers(name, steps, field.key)
    for stack in stacks:
        _require_alike(name, stack)
        if stack and len(stack[0].shape) != len(steps[0].shape):
            raise mixed_dimensions(*(f"{step.where} is {step.shape}" for step in (steps[0], stack[0])))
    dtype = shared_dtype(name, field, steps)
    files, array, offset = _planned([sum(math.prod(step.shape) for step in stack) * dtype.itemsize for stack in stacks])
    copies = [in_scratch(cache.scratch.new_file(), dtype) for _ in range(files)]
    shapes = np.array([(len(stack), *(stack or steps)[0].shape) for stack in stacks], np.int64)
    sequences, origins = Sequences(copies, array, offset, shapes), [(stack or steps)[0] for stack in stacks]
    gather = partial(_copy_stacks, stacks, sequences, cache)
    return FieldSequences(sequences, "an array a step", origins, divided=True, steps=steps, gather=gather)


def _planned(sizes: list[int]) -> tuple[int, Ints, Ints]:
    """For stacks of so many bytes: the number of files, and the file and the offset of each."""
    before = boundaries(np.array(sizes))[:-1]
    bounds = run_bounds(before // TASK_BYTES)
    file = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    return len(bounds) - 1, file, before - before[bounds[:-1]][file]


def _require_alike(name: str, stack: Stack) -> None:
    for step in stack:
        if step.content != "numbers" or step.needs_decoding:
            problem = f"Field '{name}' has stack, and {step.where} is no plain array"
            raise DataError(f"{problem}. Save it as one, or leave it out with exclude.")
        if step.shape != stack[0].shape or step.time_unit != stack[0].time_unit:
            first, other = (f"{one.where} is {one.shape} {one.time_unit}".rstrip() for one in (stack[0], step))
            raise DataError(
                f"The steps of a sequence in field '{name}' must be alike, but {first} and {other}. Mend that step, "
                "or leave it out with exclude."
            )


class _Copy(NamedTuple):
    """A stack, and where its steps go, end to end."""

    steps: Stack
    destination: SourceArray
    offset: int


def _copy_stacks(stacks: Sequence[Stack], sequences: Sequences, cache: ArrayCache) -> None:
    places = zip(stacks, sequences.array.tolist(), sequences.offset.tolist())
    copies = [_Copy(stack, sequences.arrays[file], offset) for stack, file, offset in places if stack]
    if cache.workers.local:
        jobs = [[copy] for copy in copies]
    else:  # one machine writes to a file
        jobs = [list(own) for _, own in groupby(copies, attrgetter("destination"))]
    cache.map(_write, jobs, lambda job: job[0].steps[0], lambda job: sum(a.nbytes for copy in job for a in copy.steps))


def _write(jobs: Sequence[list[_Copy]]) -> list[None]:
    with OpenFiles() as files:
        for steps, destination, offset in chain.from_iterable(jobs):
            with open_in_place(destination.file) as file:
                file.seek(offset)
                for step in steps:
                    with naming_errors(step.where):
                        values = np.ascontiguousarray(step.open(files)(whole_box(step.shape)))
                    file.write(as_bytes(exactly(values, destination.dtype, step)).data)
    return []


def ordered_steps(stack: Mapping[str, SourceArray]) -> dict[Step, SourceArray]:
    """One sequence's arrays by the value of their steps if all are numbers, and otherwise in natural order."""
    if not all(map(_NUMBER.fullmatch, stack)):
        steps = naturally(stack, str)
        _refuse_misordered_fractions(steps, stack)
        return {step: stack[step] for step in steps}
    by_number: dict[Step, SourceArray] = {}
    for step in sorted(stack, key=Decimal):
        if (other := by_number.setdefault(Decimal(step), stack[step])) is not stack[step]:
            raise DataError(
                f"The steps of {other.where} and {stack[step].where} are equal as numbers, so nothing says which comes "
                "first. Rename them so that their numbers give their order."
            )
    return by_number


def _refuse_misordered_fractions(steps: list[str], stack: Mapping[str, SourceArray]) -> None:
    """Raise for steps such as t_0.1 and t_0.05, whose natural order is not that of the one number in each."""
    if "." not in "".join(steps):
        return
    parts = [found for step in steps if (found := _NUMBER_IN_TEXT.fullmatch(step))]
    if len(parts) < len(steps) or len({(found[1], found[3]) for found in parts}) > 1:
        return
    for first, second in pairwise(parts):
        if Decimal(first[2]) > Decimal(second[2]):
            raise DataError(
                f"{stack[first[0]].where} comes before {stack[second[0]].where} by name, and after it as a number. To "
                "order the steps as numbers, put their text outside the placeholder of from, as in "
                f"{first[1]}{{step}}{first[3]}. If the point separates two counts, rename the files with _ there."
            )
