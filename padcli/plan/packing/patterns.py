"""What the packing methods take and return."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from padcli.arrays import Ints, boundaries, run_bounds


class RowPattern(NamedTuple):
    """`rows` rows, each holding `copies[i]` sequences of `lengths[i]`."""

    lengths: tuple[int, ...]
    copies: tuple[int, ...]
    rows: int


def repeated(row: Mapping[int, int], rows: int) -> RowPattern:
    return RowPattern(tuple(row), tuple(row.values()), rows)


def total_rows(patterns: list[RowPattern]) -> int:
    return sum(pattern.rows for pattern in patterns)


class Problem(NamedTuple):
    """A histogram of lengths, ascending, to pack into rows of `width` that hold at most `cap` sequences."""

    lengths: Ints
    counts: Ints
    width: int
    cap: int

    def in_units(self, grain: int) -> Ints:
        """The lengths in units of `grain`, rounded up, but to no more than a whole row."""
        return np.minimum(-(-self.lengths // grain), self.width // grain)

    def coarsened(self, grain: int) -> "Problem":
        """A smaller problem in units of `grain`, rounded so that what fits there fits here."""
        width, lengths = self.width // grain, self.in_units(grain)
        edges = run_bounds(lengths)
        return Problem(lengths[edges[:-1]], np.diff(boundaries(self.counts)[edges]), width, self.cap)

    def fewest_rows(self) -> int:
        """A lower bound: Martello and Toth's L2, extended to count sequences as well as elements.

        For each length up to half a row, ignore the shorter ones, give a row to each sequence that leaves
        no room for it, and bound the rows that those in between need.
        """
        lengths, counts, width, cap = self
        sequences, elements = boundaries(counts), boundaries(counts * lengths)
        half = int(lengths.searchsorted(width // 2, "right"))
        shortest = lengths[:half]
        alone = lengths.searchsorted(width - shortest, "right")
        by_elements = -((elements[:half] - elements[alone]) // width)
        by_sequences = -((sequences[:half] - sequences[alone]) // np.minimum(width // shortest, cap))
        rows = sequences[-1] - sequences[alone] + np.maximum(by_elements, by_sequences)
        return int(rows.max(initial=sequences[-1] - sequences[half]))
