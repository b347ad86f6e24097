"""Small sequences, and ways to lay them out as a dataset with its right outcome."""

from typing import NamedTuple

import numpy as np
from numpy import concatenate as flat

from tests.inference.datasets import M, N, each, floats, offsets, seqs

T, U = seqs(), seqs(M, first=51)  # tokens, on two axes
T2 = seqs((7, 2), first=71)  # a second shard
F, F2 = floats(), floats((7, 2))
MEL, MEL2 = floats(N, 4), floats((7, 2), 4)
WIDE = floats([(4, n) for n in N])
SQUARE = floats([(n, n) for n in N])
Z = np.arange(1, 7)
Y, Y2 = np.array([7, 8, 9]), np.array([5, 6])
DEMOS = ("demo_1", "demo_2", "demo_10")
LJ = ("LJ001-0001", "LJ001-0002", "LJ002-0001")
DURATIONS = [np.array(one) for one in ([1, 2], [1, 1, 3], [2])]  # they add up to N


class Case(NamedTuple):
    tree: dict
    outcome: object  # the fields; for a stop, those of each reading; for an error, words in its message
    policy: dict | None = None
    sources: tuple = ("data",)


def under(prefix, **members):
    return {prefix.format(name): array for name, array in members.items()}


def fields_of(template, ids="abcdefgh", **fields):
    """An array for each field {f} and id {}."""
    return {
        path: array
        for name, sequences in fields.items()
        for path, array in each(template.replace("{f}", name), sequences, ids).items()
    }


def joined(template, ids="abcdefgh", **fields):
    return Case(fields_of(template, ids, **fields), fields)


def divided(prefix, divider, values=offsets, name="tokens"):
    return Case(under(prefix, **{name: flat(T), divider: values(T)}), {name: T})


def shards(template, **fields):
    """Each field has an array for each shard."""
    return fields_of(template, ("2", "10"), **fields)


def ends(sequences):
    return offsets(sequences)[1:]


def starts(sequences):
    return offsets(sequences)[:-1]


def shapes(sequences):
    return np.array([sequence.shape for sequence in sequences])


def flattened(sequences):
    return [sequence.ravel() for sequence in sequences]


def named(*ids):
    return Case(each("{}.npy", T, ids), {"data": T[: len(ids)]})
