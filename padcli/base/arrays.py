"""Array types and the few NumPy idioms that every layer uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = Ints | int  # one number for each of many things, or one for them all
Sizes: TypeAlias = list[Size]  # a Size for each dimension


def boundaries(lengths: Array) -> Ints:
    """The N+1 offsets of runs laid end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def index_in_run(lengths: Array) -> Ints:
    """0, 1, ... within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    offsets = boundaries(lengths)
    index = np.arange(offsets[-1])
    index -= offsets[:-1].repeat(lengths)
    return index


def stable_order(keys: Array) -> Ints:
    """A stable argsort of non-negative integers, several times quicker than NumPy's on wide types."""
    top = int(keys.max(initial=0))
    if top < 2**16:
        return keys.astype(np.uint8 if top < 2**8 else np.uint16, copy=False).argsort(kind="stable")
    bits = len(keys).bit_length()
    if top.bit_length() + bits > 63:
        return keys.argsort(kind="stable")
    tagged = keys.astype(np.int64) << bits
    tagged |= np.arange(len(keys))
    tagged.sort()
    tagged &= (1 << bits) - 1
    return tagged


def run_bounds(keys: Array) -> Ints:
    """The boundaries of the runs of equal neighbours: [5, 5, 7] gives [0, 2, 3]."""
    if not len(keys):
        return np.zeros(1, np.int64)
    return np.concatenate(([0], (keys[1:] != keys[:-1]).nonzero()[0] + 1, [len(keys)]))


def histogram(lengths: Array) -> tuple[Ints, Ints]:
    """The distinct lengths, ascending, and how often each occurs."""
    if lengths.max(initial=0) <= 4 * len(lengths):
        counts = np.bincount(lengths)
        distinct = counts.nonzero()[0]
        return distinct, counts[distinct]
    ordered = np.sort(lengths)
    edges = run_bounds(ordered)
    return ordered[edges[:-1]], np.diff(edges)


def pick(sizes: Sizes, which: Array | slice) -> Sizes:
    """The sizes of just the things that `which` selects."""
    return [size if isinstance(size, int) else size[which] for size in sizes]


def c_strides(sizes: Sizes | Shape) -> Sizes:
    """The strides, in elements, of C-ordered arrays of these sizes."""
    strides: Sizes = [1] * len(sizes)
    for dim in range(len(sizes) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * sizes[dim]
    return strides


def sequence_strides(shapes: Ints, fixed: Mapping[int, int], numbers: Ints) -> Sizes:
    """The strides of some C-ordered sequences. A `fixed` size stays one number, which lets copies merge runs."""
    ndim = shapes.shape[1]
    inner: Sizes = [fixed[dim] if dim in fixed else shapes[numbers, dim] for dim in range(1, ndim)]
    return c_strides([0, *inner][:ndim])


def product(sizes: Sizes) -> Size:
    """The sizes multiplied together, for each thing."""
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def total(sizes: Sizes, count: int) -> Ints:
    """The sizes added up, for each of `count` things, in a new array."""
    sums = np.zeros(count, np.int64)
    for size in sizes:
        sums += size
    return sums


def dot(left: Sizes, right: Sizes) -> Size:
    """The sum of the products of two lists of sizes, such as a corner and its strides."""
    result: Size = 0
    for factor, other in zip(left, right):
        result = result + factor * other
    return result


def as_column(size: Size, count: int) -> Ints:
    """An array of `count` sizes, whether one number or an array was given."""
    return np.full(count, size) if isinstance(size, int) else size


def joined_sizes(groups: Sequence[Sizes], counts: Sequence[int]) -> Sizes:
    """The sizes of several groups, of `counts` things each, as those of one. A number that all share stays one."""
    joined: Sizes = []
    for sizes in zip(*groups):
        if all(isinstance(size, int) for size in sizes) and len(set(sizes)) == 1:
            joined.append(sizes[0])
        else:
            joined.append(np.concatenate(list(map(as_column, sizes, counts))))
    return joined


def as_bytes(array: Array) -> Array:
    """The memory of a C-ordered array."""
    return array.reshape(-1).view(np.uint8)


class RowSet:
    """Some rows of a table, kept as a bit for each row of the stretches that they lie in."""

    def __init__(self, rows: Ints | None = None) -> None:
        """The set of these row numbers, which must ascend."""
        self._stretches: list[tuple[int, Array]] = []  # the first row of each, and its packed bits
        self._count = 0
        if rows is not None and len(rows):
            flags = np.zeros(rows[-1] - rows[0] + 1, bool)
            flags[rows - rows[0]] = True
            self._stretches, self._count = [(int(rows[0]), np.packbits(flags))], len(rows)

    @classmethod
    def joined(cls, parts: Sequence["RowSet"]) -> "RowSet":
        """The rows of sets that follow one another."""
        whole = cls()
        for part in parts:
            whole._stretches += part._stretches
            whole._count += part._count
        return whole

    def shifted(self, rows: int) -> "RowSet":
        """The set with each number greater by so many rows."""
        later = RowSet()
        later._stretches, later._count = [(first + rows, bits) for first, bits in self._stretches], self._count
        return later

    def __len__(self) -> int:
        return self._count

    @property
    def first(self) -> int:
        return self._stretches[0][0]

    def blocks(self) -> Iterator[Ints]:
        """The rows' numbers, a stretch at a time."""
        for first, bits in self._stretches:
            yield np.unpackbits(bits).nonzero()[0] + first

    def flags(self, rows: range) -> Array:
        """For each of these rows, which must span the set, whether it is in the set."""
        flags = np.zeros(len(rows), bool)
        for block in self.blocks():
            flags[block - rows.start] = True
        return flags


class InnerLists(NamedTuple):
    """The lengths of the inner lists of some sequences that are lists of lists."""

    first: Ints  # the number of each sequence's first list
    bounds: Ints  # of all the lists, end to end

    @classmethod
    def joined(cls, parts: Sequence[tuple["InnerLists | None", Ints]]) -> "InnerLists":
        """The lists of several tables of sequences, each with its shapes. None stands for lists that are even."""
        firsts, lengths, before = [], [], 0
        for inner, shapes in parts:
            firsts.append(before + (boundaries(shapes[:, 0])[:-1] if inner is None else inner.first))
            lengths.append(shapes[:, 1].repeat(shapes[:, 0]) if inner is None else np.diff(inner.bounds))
            before += len(lengths[-1])
        return cls(np.concatenate(firsts), boundaries(np.concatenate(lengths)))

    def lengths(self, numbers: Ints, places: Ints) -> Ints:
        """The length of one list in each of these sequences."""
        lists = self.first[numbers] + places
        return np.asarray(self.bounds[lists + 1] - self.bounds[lists])

    def totals(self, counts: Ints) -> Ints:
        """The number of elements in each sequence, given how many lists it has."""
        return np.asarray(self.bounds[self.first + counts] - self.bounds[self.first])

    def flat_shapes(self, shapes: Ints) -> Ints:
        """The sequences' shapes with their lists end to end, given those of the boxes that hold them."""
        return np.column_stack([self.totals(shapes[:, 0]), shapes[:, 2:]])


def flat_sizes(fixed: Mapping[int, int], inner: InnerLists | None) -> Mapping[int, int]:
    """The sizes of a field's fixed dimensions as its sequences lie. Uneven lists lie with a dimension fewer."""
    return fixed if inner is None else {dim - 1: size for dim, size in fixed.items()}
