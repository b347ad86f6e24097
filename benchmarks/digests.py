"""Digests of results, by which the contenders of a race are checked to agree."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import xxhash
import zarr


def digest_arrays(arrays: Iterable) -> str:
    """A digest of the arrays' bytes, laid end to end."""
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()


def digest_output(out: Path) -> str:
    """A digest of a folder's lengths and data, whatever their format."""
    return digest_arrays(_blocks(out, "data*.npy", ["lengths", "data"]))


def digest_tokens(out: Path) -> str:
    """A digest of how often each token occurs, for packers, which are free to choose their rows."""
    counts = sum(np.bincount(block.ravel(), minlength=2**16) for block in _blocks(out, "data.npy", ["values"]))
    return digest_arrays([counts[1:]])  # 0 is padding


def _blocks(out: Path, npy_pattern: str, arrow_columns: list[str]) -> Iterator[np.ndarray]:
    arrays = [np.load(path, mmap_mode="r") for path in sorted(out.glob(npy_pattern))]
    arrays += [h5py.File(path)["data"] for path in out.glob("data.h5")]
    arrays += [zarr.open_array(path, mode="r") for path in out.glob("data.zarr/data")]
    tables = [pa.ipc.open_stream(pa.memory_map(str(path))).read_all() for path in sorted(out.glob("data*.arrow"))]
    if not arrays and not tables:
        raise FileNotFoundError(f"{out} holds no result")
    for array in arrays:
        step = max(1, 2**23 // math.prod(array.shape[1:]))
        for start in range(0, array.shape[0], step):
            yield array[start : start + step]
    for column in arrow_columns:
        for table in tables:
            for chunk in table[column].chunks:
                yield (chunk.flatten() if pa.types.is_nested(chunk.type) else chunk).to_numpy()
