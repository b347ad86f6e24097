"""Random numbers that depend on the seed alone, and not on NumPy's version or on what else is drawn."""

import zlib

import numpy as np

from padcli.base.arrays import Array, Ints


def draws(numbers: Ints, seed: int, purpose: str) -> Array:
    """A uint64 for each number: the SplitMix64 stream, read at those positions."""
    start = _mixed(_mixed(np.array([seed], np.uint64)) + np.uint64(zlib.crc32(purpose.encode())))
    return further_draws(start, numbers)


def further_draws(starts: Array, numbers: Ints) -> Array:
    """A uint64 for each number, from the stream that an earlier draw starts."""
    state = numbers.astype(np.uint64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += starts
    return _mixed(state)


def epoch_seed(seed: int, epoch: int) -> int:
    """The seed of an epoch's plan. It is no sum, so that runs with neighbouring seeds share no epoch."""
    return int(draws(np.array([epoch % 2**64], np.uint64), seed, "epoch")[0]) >> 1


def _mixed(state: Array) -> Array:
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


def permutation(count: int, seed: int, purpose: str) -> Ints:
    """The numbers below `count`, in a random order."""
    # Each number rides in the low bits of its draw: a plain sort is far quicker than an argsort.
    bits, block = np.uint64(count.bit_length()), 2**15
    keys = np.empty(count, np.uint64)
    for first in range(0, count, block):
        numbers = np.arange(first, min(first + block, count))
        keys[first : first + block] = draws(numbers, seed, purpose) << bits | numbers.view(np.uint64)
    keys.sort()
    keys &= (np.uint64(1) << bits) - np.uint64(1)
    return keys.view(np.int64)
