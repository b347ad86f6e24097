"""Random datasets in each convention get the true reading, or a question that offers it, and never another."""

import os
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import padcli
from padcli.errors import QuestionError
from tests.inference.datasets import ragged, write

BY_NAME = [
    *("{field}/{id}.npy", "{id}/{field}.npy", "{id}_{field}.npy", "{field}-{id}.npy", "spk-{field}-{id}.npy"),
    *(
        "{id}.npz/{field}",
        "all.h5/{id}/{field}",
        "all.h5/data/{field}/{id}",
        "{field}.npz/{id}",
        "{field}/{id}.npz/arr_0",
    ),
]
SHARDED = ["shard_{id}.npz/{field}", "{field}_{id}.npy", "part{id}/{field}.npy", "run{id}.h5/data/{field}"]
DIVIDERS = {
    "offsets": lambda lengths: np.cumsum([0, *lengths]),
    "lengths": np.array,
    "episode_ends": np.cumsum,
    "episode_starts": lambda lengths: np.concatenate([np.arange(length) == 0 for length in lengths]),
}
UNNAMED = {
    **{name: DIVIDERS[name] for name in ("offsets", "lengths", "episode_ends")},
    "flags": lambda lengths: np.concatenate([np.arange(length) == length - 1 for length in lengths]),
    "ids": lambda lengths: np.repeat(np.arange(len(lengths)) * 3, lengths),
}


class Case(NamedTuple):
    tree: dict
    fields: list  # for each, its sequences
    is_clean: bool = False  # its ids are numbered, and the rules can tell its fields apart


class Maker:
    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)

    def words(self, count):
        return ["".join(self.random.choices("bcfghjkmnpqrwz", k=self.random.randint(3, 7))) for _ in range(count)]

    def ids(self, count):
        prefix, width = self.random.choice(["", "utt", "demo_", "LJ001-"]), self.random.choice([1, 4])
        return [f"{prefix}{number:0{width}}" for number in sorted(self.random.sample(range(200), count))]

    def lengths(self, count):
        lengths = [self.random.randint(2, 30) for _ in range(count)]
        return lengths if len(set(lengths)) > 1 else [*lengths[:-1], 31]

    def floats(self, length, *inner):
        return self.numpy.normal(size=(length, *inner)).astype("float32")

    def fields(self, count):
        """What examples really hold. The integers have the features' length, or one of their own."""
        lengths = self.lengths(count)
        kinds = {
            "features": lambda n: self.floats(n, 5),
            "tokens": lambda n: self.numpy.integers(0, 999, n),
            "mask": lambda n: np.ones(n, "int8"),
            "actions": lambda n: self.numpy.integers(0, 4, n).astype("int32"),
            "done": lambda n: np.arange(n) == n - 1,
            "phones": lambda n: self.numpy.integers(0, 50, self.random.randint(2, 9)).astype("int16"),
            "duration": lambda n: np.diff([0, *sorted(self.random.choices(range(n), k=3)), n]).astype("uint16"),
        }
        chosen = self.random.sample(sorted(kinds), self.random.randint(2, 4))
        names = [kind if kind == "duration" else word for kind, word in zip(chosen, self.words(4))]
        return {name: [kinds[kind](n) for n in lengths] for name, kind in zip(names, chosen)}

    def by_name(self, ids, fields):
        template = self.random.choice(BY_NAME)
        return {template.format(field=f, id=i): array for f, arrays in fields.items() for i, array in zip(ids, arrays)}

    def numbered(self):
        fields = self.fields(count := self.random.randint(3, 12))
        return Case(self.by_name(self.ids(count), fields), list(fields.values()), True)

    def worded(self):
        fields = self.fields(count := self.random.randint(3, 8))
        return Case(self.by_name(self.words(count), fields), list(fields.values()))

    def one_field(self):
        sequences = [self.floats(n) for n in self.lengths(self.random.randint(3, 30))]
        template = self.random.choice(["{}.npy", "all.npz/{}", "all.h5/{}", "{}.npz/x"])
        return Case(dict(zip(map(template.format, self.ids(len(sequences))), sequences)), [sequences], True)

    def stray(self):
        tree, fields, _ = self.one_field()
        path = next(iter(tree))
        name = self.words(1)[0]
        stray = f"{path.partition('/')[0]}/{name}" if path.startswith("all") else name + path[path.index(".") :]
        return Case(tree | {stray: self.floats(7)}, fields)

    def speakers(self):
        ids = self.ids(self.random.randint(3, 6))
        tree = self.by_name(ids, {name: [self.floats(n) for n in self.lengths(len(ids))] for name in self.words(3)})
        return Case(tree, [list(tree.values())])

    def alike_fields(self):
        count = self.random.randint(3, 8)
        fields = {name: [self.floats(n) for n in self.lengths(count)] for name in self.words(2)}
        return Case(self.by_name(self.ids(count), fields), list(fields.values()))

    def sharded(self, members):
        """`members` makes a shard's arrays from its fields."""
        template, names, tree = self.random.choice(SHARDED), self.words(2), {}
        whole = [[], []]
        for shard in range(self.random.randint(1, 3)):
            lengths = self.lengths(self.random.randint(3, 9))
            fields = [[self.floats(n) for n in lengths], [self.numpy.integers(0, 999, n) for n in lengths]]
            whole = [before + sequences for before, sequences in zip(whole, fields)]
            for name, array in members(dict(zip(names, fields)), lengths).items():
                tree[template.format(id=shard, field=name)] = array
        return tree, whole

    def ragged(self):
        return Case(*self.sharded(lambda fields, _: {name: ragged(rows) for name, rows in fields.items()}), True)

    def flat(self, name, divider):
        return self.sharded(
            lambda fields, n: {f: np.concatenate(rows) for f, rows in fields.items()} | {name: divider(n)}
        )

    def named_divider(self):
        return Case(*self.flat(*self.random.choice(sorted(DIVIDERS.items()))), True)

    def unnamed_divider(self):
        divider, dtype = UNNAMED[self.random.choice(sorted(UNNAMED))], self.random.choice(["int64", "float32"])
        return Case(*self.flat(self.words(1)[0], lambda lengths: divider(lengths).astype(dtype)))


KINDS = [
    "numbered",
    "worded",
    "one_field",
    "stray",
    "speakers",
    "alike_fields",
    "ragged",
    "named_divider",
    "unnamed_divider",
]
SEEDS = int(os.environ.get("PADCLI_SEEDS", "14"))  # of each kind; raise it for a longer search


def canonical(fields):
    """Whatever the fields are called, and in whatever order the sequences come."""
    return sorted(sorted((array.dtype.name, array.shape, array.tobytes()) for array in field) for field in fields)


def read(source, policy):
    manifest = padcli.pad(source, "out", policy, workers=1, force=True)
    fields = []
    for name in manifest["policy"]["fields"]:
        rows, lengths = np.load(f"out/{name}.npy"), Path(f"out/{name}.lengths.npy")
        fields.append(
            [row[:n] for row, n in zip(rows, np.load(lengths))]
            if lengths.exists() and np.load(lengths).ndim == 1
            else rows
        )
    return canonical(fields)


def is_read_unasked(case, source):
    write(case.tree, source)
    try:
        assert read(source, None) == canonical(case.fields), sorted(case.tree)
    except QuestionError as question:
        assert canonical(case.fields) in (read(source, policy) for policy in question.readings), (
            sorted(case.tree),
            str(question),
        )
        return False
    return True


@pytest.mark.parametrize("kind", KINDS)
def test_the_true_reading_is_taken_or_offered(kind):
    cases = [getattr(Maker(seed), kind)() for seed in range(SEEDS)]
    unasked = [is_read_unasked(case, f"data{seed}") for seed, case in enumerate(cases)]
    assert not cases[0].is_clean or np.mean(unasked) >= 0.95
