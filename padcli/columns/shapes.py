"""The shapes of some fields' sequences, which are all that a plan is made from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from padcli.base.arrays import InnerLists, Ints

# Names a sequence for a message, given its number and a field.
SequenceNamer = Callable[[int, str], str]


class ShapeTable(NamedTuple):
    """A dataset as the planner sees it."""

    sequences: int
    shapes: Mapping[str, Ints]  # (sequences, dimensions) for each field
    missing: Ints  # sequences that some field lacks, and where their shapes are zeros
    name: SequenceNamer
    inner: Mapping[str, InnerLists] = {}  # of each field with uneven lists, whose shapes are those of boxes
    before_shorten: Mapping[str, Ints] = {}  # the shapes of each field that `shorten` has cut
