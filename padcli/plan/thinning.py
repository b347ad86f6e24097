"""`truncate: spread` and `random_subset`: which elements of a long sequence are kept.

The rest of a plan takes such a cut for `keep_start` on sequences that have been thinned out already.
"""

from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, index_in_run
from padcli.plan.rng import draws, further_draws


class Thinning(NamedTuple):
    """The cut of one axis, and of those that follow it."""

    rule: str
    axis: str
    seed: int
    width: int
    numbers: Ints  # of the sequences that are longer than that, ascending
    lengths: Ints  # of those

    def only(self, numbers: Ints) -> "Thinning":
        """The same for just these sequences."""
        places = self.places_of(np.unique(numbers))
        places = places[places >= 0]
        return self._replace(numbers=self.numbers[places], lengths=self.lengths[places])

    def places_of(self, numbers: Ints) -> Ints:
        """The place of each sequence among those that are cut, or -1."""
        if not len(self.numbers):
            return np.full(len(numbers), -1)
        places = np.minimum(self.numbers.searchsorted(numbers), len(self.numbers) - 1)
        return np.where(self.numbers[places] == numbers, places, -1)

    def kept(self, places: Ints) -> Ints:
        """For the sequences at these places, a row each of the elements that they keep, ascending."""
        lengths = self.lengths[places]
        if self.rule == "spread":
            return np.arange(self.width) * (lengths[:, None] - 1) // max(self.width - 1, 1)
        keys = draws(self.numbers[places], self.seed, f"cut {self.axis}")
        kept = np.empty((len(places), self.width), np.int64)
        keeps_few = lengths >= 2 * self.width
        few = lengths[keeps_few]
        kept[keeps_few] = _distinct(keys[keeps_few], few, np.full(len(few), self.width)).reshape(-1, self.width)
        kept[~keeps_few] = _all_but(keys[~keeps_few], lengths[~keeps_few], self.width)
        return kept


def _distinct(keys: Array, lengths: Ints, counts: Ints) -> Ints:
    """For each sequence, so many distinct elements, ascending; all end to end.

    Repeats are drawn again until there is none, which treats every element alike. At most half are wanted, so that
    ends soon.
    """
    firsts, sizes = boundaries(lengths)[:-1].repeat(counts), lengths.view(np.uint64).repeat(counts)
    keys, slots, turn = keys.repeat(counts), index_in_run(counts), 0
    elements = firsts + (further_draws(keys, slots) % sizes).view(np.int64)
    while True:
        elements.sort()
        if not len(again := (elements[1:] == elements[:-1]).nonzero()[0]):
            return elements - firsts
        turn += 1
        drawn = further_draws(keys[again], slots[again] + (turn << 40))
        elements[again] = firsts[again] + (drawn % sizes[again]).view(np.int64)


def _all_but(keys: Array, lengths: Ints, width: int) -> Ints:
    """What is left of sequences that keep most of their elements, once the others are drawn."""
    is_kept, lost = np.ones(lengths.sum(), bool), lengths - width
    is_kept[boundaries(lengths)[:-1].repeat(lost) + _distinct(keys, lengths, lost)] = False
    return np.reshape(index_in_run(lengths)[is_kept], (-1, width))
