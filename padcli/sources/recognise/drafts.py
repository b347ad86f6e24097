"""A draft is a reading before it is spelt as a policy and tried."""

from enum import IntEnum
from typing import Any

from msgspec import Struct

from padcli.formats.base import SourceArray
from padcli.sources.recognise.grids import Grid, Group

Layout = dict[str, Any]  # the settings that say how a field's arrays hold sequences; a divider is a list of groups
LABEL: Layout = {"dims": ()}


class Rank(IntEnum):
    """The kinds of draft, in the one order in which a question offers them."""

    CONVENTION = 0
    LIKELY_DIVIDER = 1
    STEP_EACH = 2
    ARRAY_EACH = 3
    POSSIBLE_DIVIDER = 4
    DOUBTFUL = 5
    ROWS = 6
    ONE_SEQUENCE = 7


class Draft(Struct, eq=False, frozen=True):
    """One way to read the groups of a grid."""

    grid: Grid
    rank: Rank
    layouts: dict[Group, Layout]
    array_each: bool = False  # each array is one sequence, and not a shard of many
    stack: str | None = None  # if each array is one step: the separators in its last ids, the step's number being last
    spare: dict[Group, str] = {}  # groups that are accounted for without being read, and why
    doubt: str = ""  # why it cannot be taken without asking
    is_rivalled: bool = False  # its only doubt is that some of its ids may be fields

    def unread(self) -> list[SourceArray]:
        """The solid arrays that it does not account for."""
        grid = self.grid
        read = {
            *self.layouts,
            *self.spare,
            *(group for layout in self.layouts.values() for group in dividers_in(layout)),
        }
        outside = grid.candidates.take(grid.outside.nonzero()[0])
        return outside + [
            array for group in grid.groups if group.is_solid and group not in read for array in group.arrays
        ]


def dividers_in(layout: Layout) -> list[Group]:
    """The groups that a layout names as dividers."""
    return [group for value in layout.values() if isinstance(value, list) for group in value]
