"""Seeded sequences, and shapes that are large enough for each way of copying."""

import math

import numpy as np


def numbers(rng, shape, dtype="int32"):
    """Never 0, unless boolean, so that data cannot pass for padding."""
    return np.asarray(rng.integers(0, 2, shape) if dtype == "bool" else rng.integers(1, 120, shape)).astype(dtype)


def sequences(shapes, dtype="int32", seed=0):
    rng = np.random.default_rng(seed)
    return [numbers(rng, shape, dtype) for shape in shapes]


def _many(count, most, *rest):
    return [(length, *rest) for length in np.random.default_rng(count).integers(0, most + 1, count).tolist()]


def large_cases(tile_bytes):
    """Shapes, dims and settings for float64 data that cross the borders of such tiles, and take each way of copying."""
    row = tile_bytes // 8
    long = [(row * 3 // 2,), (0,), (7,), (row * 2 + 5,)]
    cut = {"length": row + 9, "protect_start": 2, "protect_end": 3}
    wide = {"length": 2 * row + 8}
    packed = {"pack": True, "boundary_value": -100, "positions": True, "mask": True}
    overhang = {"length": row + 9, "truncate": "split", "pad_before": row // 2, "pad_after": row // 3}
    side = math.isqrt(row) + 9
    return {
        "long rows": (long, ["t"], {"pad_side": "left", "mask": True, "positions": True, "pad_value": -1}),
        "protected cut": (long, ["t"], cut | {"truncate": "random", "pad_side": "both", "dtype": "float32"}),
        "split": (long, ["t"], {"length": row + 9, "truncate": "split", "overlap": 100}),
        "overhang": (long, ["t"], overhang | {"pad_mode": "reflect", "mask": True, "positions": True}),
        "concat": (long, ["t"], packed | {"length": row + 9, "pack": "concat"}),
        "targets": (long, ["t"], cut | {"truncate": "keep_end", "ignore": 7}),
        "wrap": (long, ["t"], {"pad_mode": "wrap", "pad_side": "both"}),
        "reflect": ([(2, row + 5), (2, 3)], ["_", "t"], wide | {"pad_mode": "reflect", "pad_side": "left"}),
        "packed": ([(row // 3 + n,) for n in range(7)], ["t"], wide | packed),
        "square": ([(n, n) for n in (side, 3, side - 40)], ["t", "t"], {"pad_mode": "edge", "mask": True}),
        "many rows": (_many(300, 60), ["t"], {"length": row // 200, "pad_side": "both", "positions": True}),
        "few runs": ([(3, n) for (n,) in _many(300, 60)], ["_", "t"], {"length": row // 600, "dtype": "int64"}),
        "many runs": ([(40, n) for (n,) in _many(70, 60)], ["_", "t"], {"length": row // 2000, "pad_mode": "wrap"}),
        "equal runs": ([(row // 200,)] * 300, [], {}),
        "long runs": (_many(70, 1000, 3), ["t"], {"length": row // 128}),
    }
