"""`stack`: sequences that have an array for each step, such as a file a frame. They are copied together once."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from padcli.base.arrays import DType, as_bytes
from padcli.errors import DataError, naming_errors
from padcli.formats.base import OpenFiles, SourceArray, in_scratch, whole_box
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Sequences, mixed_dimensions
from padcli.policy.settings import Location
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences, require_numbers
from padcli.sources.divide.groups import exactly, shared_dtype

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
    if cache.scratch.folder is None:
        places = [(os.devnull, 0)] * len(stacks)
    else:
        write = partial(_write_stacks, cache.scratch, dtype)
        places = cache.map(write, stacks, lambda stack: (stack or steps)[0], lambda stack: sum(a.nbytes for a in stack))
    files = {file: number for number, file in enumerate(dict.fromkeys(file for file, _ in places))}
    sequences = Sequences(
        [in_scratch(file, dtype) for file in files],
        np.array([files[file] for file, _ in places]),
        np.array([offset for _, offset in places]),
        np.array([(len(stack), *(stack or steps)[0].shape) for stack in stacks], np.int64),
    )
    origins = [(stack or steps)[0] for stack in stacks]
    return FieldSequences(sequences, "an array a step", origins, divided=True, steps=steps)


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


def _write_stacks(scratch: Scratch, dtype: DType, stacks: Sequence[Stack]) -> list[tuple[str, int]]:
    """Write the steps end to end. Returns the file and the offset of each stack."""
    places = []
    with OpenFiles() as files, ScratchFile(scratch) as file:
        for stack in stacks:
            places.append((file.name, file.append(b"")))
            for step in stack:
                with naming_errors(step.where):
                    values = np.ascontiguousarray(step.open(files)(whole_box(step.shape)))
                file.append(as_bytes(exactly(values, dtype, step)).data)
    return places
