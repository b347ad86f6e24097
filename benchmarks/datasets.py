"""Random ragged datasets, saved in each layout that padcli reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import zarr

# Values repeat with this period, which keeps generation quick. It is far longer than any codec's window.
PERIOD = 4_000_037


@dataclass(frozen=True)
class Content:
    """What one sequence holds. In `dims` a name is a ragged axis, at most `width` long."""

    dtype: str
    dims: tuple[str | int, ...]
    width: int

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(self.width if isinstance(dim, str) else dim for dim in self.dims)

    @property
    def dim_names(self) -> list[str]:
        return [dim if isinstance(dim, str) else "_" for dim in self.dims]

    @property
    def ragged_dims(self) -> list[int]:
        return [position for position, dim in enumerate(self.dims) if isinstance(dim, str)]


TOKENS = Content("int32", ("time",), 128)
DOCUMENTS = Content("int32", ("time",), 512)
MELS = Content("float32", (80, "time"), 800)
FEATURES = Content("float32", ("time", 80), 800)
WAVEFORMS = Content("float32", ("time",), 160_000)
SQUARES = Content("float32", ("atoms", "atoms"), 128)
ALIGNMENTS = Content("float32", ("time", "text"), 64)


class Sample:
    """`count` sequences that average 40 % of the width on each axis; one of them reaches it."""

    def __init__(self, content: Content, count: int, rng: np.random.Generator):
        self.dtype = np.dtype(content.dtype)
        self.shapes = np.tile(content.padded_shape, (count, 1))
        for axis in dict.fromkeys(dim for dim in content.dims if isinstance(dim, str)):
            lengths = np.ceil(rng.beta(2, 3, count) * content.width)
            lengths[rng.integers(count)] = content.width
            self.shapes[:, [dim == axis for dim in content.dims]] = lengths[:, None]
        self.offsets = offsets_of(self.shapes.prod(axis=1))
        self.total = int(self.offsets[-1])
        size = min(PERIOD, self.total)
        # Token ids follow Zipf's law, so that they compress about as well as text does.
        values = 50_000 ** rng.random(size) if self.dtype.kind == "i" else rng.standard_normal(size)
        self.period = values.astype(self.dtype)

    def values(self) -> np.ndarray:
        return np.resize(self.period, self.total)

    def sequences(self) -> list[np.ndarray]:
        values, bounds = self.values(), self.offsets.tolist()
        pieces = zip(bounds, bounds[1:], self.shapes.tolist())
        return [values[start:end].reshape(shape) for start, end, shape in pieces]

    def named_sequences(self) -> dict[str, np.ndarray]:
        return {f"s{number:07}": sequence for number, sequence in enumerate(self.sequences())}

    def objects(self) -> np.ndarray:
        return np.fromiter(self.sequences(), object)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def save_npy_files(path: Path, sample: Sample) -> None:
    path.mkdir()
    for name, sequence in sample.named_sequences().items():
        np.save(f"{path}/{name}.npy", sequence)


def save_npy_flat(path: Path, sample: Sample, divider: str = "offsets") -> None:
    path.mkdir()
    np.save(path / f"{divider}.npy", getattr(sample, divider))
    header = {"descr": sample.dtype.str, "fortran_order": False, "shape": (sample.total,)}
    with open(path / "values.npy", "wb") as file:  # in pieces, as the largest may not fit in memory
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, sample.total, PERIOD):
            file.write(sample.period[: sample.total - start])


def save_npy_objects(path: Path, sample: Sample) -> None:
    path.mkdir()
    np.save(path / "values.npy", sample.objects())


def save_npz(path: Path, sample: Sample, save: Callable = np.savez) -> None:
    save(path, **sample.named_sequences())


def save_hdf5_vlen(path: Path, sample: Sample) -> None:
    rows = sample.objects()
    with h5py.File(path, "w") as file:
        file.create_dataset("values", rows.shape, h5py.vlen_dtype(sample.dtype)).write_direct(rows)


def save_hdf5_groups(path: Path, sample: Sample) -> None:
    with h5py.File(path, "w") as file:
        for name, sequence in sample.named_sequences().items():
            file[f"{name}/values"] = sequence


def save_hdf5_flat(path: Path, sample: Sample) -> None:
    with h5py.File(path, "w") as file:
        file["values"], file["offsets"] = sample.values(), sample.offsets


def save_zarr_flat(path: Path, sample: Sample) -> None:
    group = zarr.open_group(path, mode="w")
    for name, array in {"values": sample.values(), "offsets": sample.offsets}.items():
        group.create_array(name, data=array, chunks=(2**20 // array.itemsize,))  # zarr's default codec, zstd


def save_zarr_arrays(path: Path, sample: Sample) -> None:
    group = zarr.open_group(path, mode="w")
    for name, sequence in sample.named_sequences().items():
        group.create_array(name, data=sequence, chunks=sequence.shape)


@dataclass(frozen=True)
class Layout:
    save: Callable[[Path, Sample], None]
    suffix: str
    field: dict[str, str]  # how a policy finds the sequences


FLAT = {"from": "values", "offsets": "offsets"}
LAYOUTS = {
    "npy_files": Layout(save_npy_files, "", {"from": "{id}.npy"}),
    "npy_flat": Layout(save_npy_flat, "", FLAT),
    "npy_shapes": Layout(partial(save_npy_flat, divider="shapes"), "", {"from": "values", "shapes": "shapes"}),
    "npy_objects": Layout(save_npy_objects, "", {"from": "values"}),
    "npz_stored": Layout(save_npz, ".npz", {"from": "{id}"}),
    "npz_deflated": Layout(partial(save_npz, save=np.savez_compressed), ".npz", {"from": "{id}"}),
    "hdf5_vlen": Layout(save_hdf5_vlen, ".h5", {"from": "values"}),
    "hdf5_groups": Layout(save_hdf5_groups, ".h5", {"from": "{id}/values"}),
    "hdf5_flat": Layout(save_hdf5_flat, ".h5", FLAT),
    "zarr_flat": Layout(save_zarr_flat, ".zarr", FLAT),
    "zarr_arrays": Layout(save_zarr_arrays, ".zarr", {"from": "{id}"}),
}


@dataclass(frozen=True)
class Dataset:
    layout: str
    content: Content
    count: int
    shards: int = 1

    @property
    def padded_bytes(self) -> int:
        """The size of the padded array and its lengths."""
        row_bytes = math.prod(self.content.padded_shape) * np.dtype(self.content.dtype).itemsize
        return self.count * (row_bytes + 8)

    def save(self, folder: Path, rng: np.random.Generator) -> list[Path]:
        layout = LAYOUTS[self.layout]
        paths = [folder / f"shard_{number}{layout.suffix}" for number in range(self.shards)]
        for path in paths:
            layout.save(path, Sample(self.content, self.count // self.shards, rng))
        return paths

    def policy(self, **settings: object) -> dict:
        """A policy that tells padcli what the peers are told: the layout and the width."""
        field = LAYOUTS[self.layout].field | {"dims": self.content.dim_names}
        return {"fields": {"data": field}, "length": self.content.width} | settings


def save_lengths_only(folder: Path, lengths: np.ndarray) -> None:
    """A flat dataset whose values are a sparse file: enough to plan with, at no cost in disk."""
    np.save(folder / "offsets.npy", offsets_of(lengths))
    np.lib.format.open_memmap(folder / "values.npy", "w+", np.uint8, (int(lengths.sum()),))


HEADLINE = {
    "HDF5 vlen": Dataset("hdf5_vlen", TOKENS, 2_000_000),
    "small .npy files": Dataset("npy_files", DOCUMENTS, 50_000),
    "HDF5 groups": Dataset("hdf5_groups", DOCUMENTS, 20_000),
    "flat .npy": Dataset("npy_flat", TOKENS, 2_000_000),
    "flat Zarr": Dataset("zarr_flat", TOKENS, 2_000_000),
    "(80, T) mel files": Dataset("npy_files", MELS, 3_000),
}
