"""Array types and the few NumPy idioms that every layer uses."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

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
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def dot(left: Sizes, right: Sizes) -> Size:
    total: Size = 0
    for factor, other in zip(left, right):
        total = total + factor * other
    return total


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
