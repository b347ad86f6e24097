"""What the packing methods take and return."""

from bisect import bisect_left
from collections.abc import Mapping
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Ints, boundaries, run_bounds

SLACK = 1e-4  # the share of rows that is not worth a search


class RowPattern(NamedTuple):
    """`rows` rows, each holding `copies[i]` sequences of `lengths[i]`."""

    lengths: tuple[int, ...]
    copies: tuple[int, ...]
    rows: int


def repeated(row: Mapping[int, int], rows: int) -> RowPattern:
    """The pattern of `rows` equal rows, from one row's copies by length."""
    return RowPattern(tuple(row), tuple(row.values()), rows)


def total_rows(patterns: list[RowPattern]) -> int:
    return sum(pattern.rows for pattern in patterns)


class Problem(NamedTuple):
    """A histogram of lengths, ascending, to pack into rows of `width` and at most `max_per_row` sequences."""

    lengths: Ints
    counts: Ints
    width: int
    max_per_row: int

    def with_counts(self, counts: Ints) -> "Problem":
        """The same problem with other counts, less the lengths that then never occur."""
        return self._replace(lengths=self.lengths[counts > 0], counts=counts[counts > 0])

    def most_in_a_row(self) -> int:
        return min(self.max_per_row, self.width // int(self.lengths[0]))

    def in_units(self, grain: int) -> Ints:
        """The lengths in units of `grain`, rounded up, but to no more than a whole row."""
        return np.minimum(-(-self.lengths // grain), self.width // grain)

    def coarsened(self, grain: int) -> "Problem":
        """A smaller problem in units of `grain`, rounded so that what fits there fits here."""
        width, lengths = self.width // grain, self.in_units(grain)
        edges = run_bounds(lengths)
        return Problem(lengths[edges[:-1]], np.diff(boundaries(self.counts)[edges]), width, self.max_per_row)

    def fewest_rows(self) -> int:
        """A lower bound on the rows of any packing.

        However n = k × rows + r sequences are spread, the r rows with the most hold r × (k + 1) or more, so that
        many of the shortest must fit in r rows. This is what binds when the lengths are all much alike.
        """
        sequences, elements = boundaries(self.counts), boundaries(self.counts * self.lengths)
        total = int(sequences[-1])

        def shortest_fit(rows: int) -> bool:
            each, fuller = divmod(total, rows)
            wanted = fuller * (each + 1)
            whole = int(sequences[1:].searchsorted(wanted))  # lengths of which all are wanted
            needed = elements[whole] + (wanted - sequences[whole]) * self.lengths[whole]
            return int(needed) <= fuller * self.width

        return bisect_left(range(total), True, lo=self._martello_toth_bound(), key=shortest_fit)

    def _martello_toth_bound(self) -> int:
        """Martello and Toth's L2, extended to count sequences as well as elements.

        For each length up to half a row, ignore the shorter ones, give a row to each sequence that leaves
        no room for it, and bound the rows that those in between need.
        """
        lengths, counts, width, max_per_row = self
        sequences, elements = boundaries(counts), boundaries(counts * lengths)
        half = int(lengths.searchsorted(width // 2, "right"))
        shortest = lengths[:half]
        alone = lengths.searchsorted(width - shortest, "right")
        by_elements = -((elements[:half] - elements[alone]) // width)
        places = np.minimum(width // shortest, max_per_row)
        by_sequences = -((sequences[:half] - sequences[alone]) // places)
        rows = sequences[-1] - sequences[alone] + np.maximum(by_elements, by_sequences)
        return int(rows.max(initial=sequences[-1] - sequences[half]))


class _Run(NamedTuple):
    """Neighbouring rows with the same contents. Runs sort by room, and then by position."""

    room: int
    first_row: int
    rows: int
    free_places: int
    lengths: tuple[int, ...]
    copies: tuple[int, ...]


def best_fit(problem: Problem) -> list[RowPattern]:
    """Put each sequence, longest first, in the fullest row that takes it; the earliest row on a tie."""
    shortest = int(problem.lengths[0])
    closed: list[_Run] = []
    roomy = [_Run(problem.width, 0, int(problem.counts.sum()), problem.max_per_row, (), ())]  # a heap
    waiting: list[tuple[int, _Run]] = []  # a heap of runs too full for this length, the emptiest on top
    for length, left in zip(problem.lengths[::-1].tolist(), problem.counts[::-1].tolist()):
        while waiting and waiting[0][1].room >= length:
            heappush(roomy, heappop(waiting)[1])
        while left:
            room, first_row, rows, places, lengths, copies = heappop(roomy)
            added = min(room // length, places, left)
            used = min(rows, left // added)
            left -= used * added
            if used < rows:
                heappush(roomy, _Run(room, first_row + used, rows - used, places, lengths, copies))
            run = _Run(room - added * length, first_row, used, places - added, (*lengths, length), (*copies, added))
            if run.room < shortest or not run.free_places:
                closed.append(run)
            elif run.room < length:
                heappush(waiting, (-run.room, run))
            else:
                heappush(roomy, run)
    runs = closed + roomy + [run for _, run in waiting]
    return [RowPattern(run.lengths, run.copies, run.rows) for run in runs if run.lengths]
