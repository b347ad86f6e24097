"""Random ragged datasets, saved in each layout that padcli reads."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from benchmarks.peers import END_OF_TEXT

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


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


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
        # Token ids follow Zipf's law, so that they compress about as well as text does. None is 0.
        period = rng.standard_normal(PERIOD) if self.dtype.kind == "f" else 50_000 ** rng.random(PERIOD)
        self.values = np.resize(period.astype(self.dtype), self.offsets[-1])

    def sequences(self) -> list[np.ndarray]:
        bounds = self.offsets.tolist()
        pieces = zip(bounds, bounds[1:], self.shapes.tolist())
        return [self.values[start:end].reshape(shape) for start, end, shape in pieces]

    def named_sequences(self) -> dict[str, np.ndarray]:
        return {f"s{number:07}": sequence for number, sequence in enumerate(self.sequences())}

    def record_batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        for first in range(0, len(self.shapes), rows):
            bounds = self.offsets[first : first + rows + 1]
            lists = pa.ListArray.from_arrays(bounds - bounds[0], self.values[bounds[0] : bounds[-1]])
            yield pa.record_batch({"values": lists})


def save_npy_files(path: Path, sample: Sample) -> None:
    for name, sequence in sample.named_sequences().items():
        np.save(f"{path}/{name}.npy", sequence)


def save_npy_flat(path: Path, sample: Sample) -> None:
    np.save(path / "values.npy", sample.values.reshape(-1, *sample.shapes[0, 1:]))
    np.save(path / "offsets.npy", offsets_of(sample.shapes[:, 0]))


def save_npy_shapes(path: Path, sample: Sample) -> None:
    np.save(path / "values.npy", sample.values)
    np.save(path / "shapes.npy", sample.shapes)


def save_npy_objects(path: Path, sample: Sample) -> None:
    np.save(path / "values.npy", np.fromiter(sample.sequences(), object))


def save_npz(path: Path, sample: Sample) -> None:
    np.savez_compressed(path, **sample.named_sequences())


def save_hdf5_vlen(path: Path, sample: Sample) -> None:
    rows = np.fromiter(sample.sequences(), object)
    with h5py.File(path, "w") as file:
        file.create_dataset("values", rows.shape, h5py.vlen_dtype(sample.dtype)).write_direct(rows)


def save_hdf5_groups(path: Path, sample: Sample) -> None:
    with h5py.File(path, "w") as file:
        for name, sequence in sample.named_sequences().items():
            file[f"{name}/values"] = sequence


def save_hdf5_flat(path: Path, sample: Sample) -> None:
    with h5py.File(path, "w") as file:
        file["values"], file["offsets"] = sample.values, sample.offsets


def save_hdf5_files(path: Path, sample: Sample) -> None:
    for name, sequence in sample.named_sequences().items():
        with h5py.File(path / f"{name}.h5", "w") as file:
            file["values"] = sequence


def save_zarr_small_chunks(path: Path, sample: Sample) -> None:
    group, values = zarr.open_group(path, mode="w"), sample.values.reshape(-1, *sample.shapes[0, 1:])
    group.create_array("values", data=values, chunks=(256, *values.shape[1:]))
    group.create_array("offsets", data=offsets_of(sample.shapes[:, 0]))


def save_zarr_flat(path: Path, sample: Sample) -> None:
    group = zarr.open_group(path, mode="w")
    for name, array in {"values": sample.values, "offsets": sample.offsets}.items():
        group.create_array(name, data=array, chunks=(2**20 // array.itemsize,))  # zarr's default codec, zstd


def save_zarr_arrays(path: Path, sample: Sample) -> None:
    group = zarr.open_group(path, mode="w")
    for name, sequence in sample.named_sequences().items():
        group.create_array(name, data=sequence, chunks=sequence.shape)


def save_table(path: Path, sample: Sample, open_writer: Callable, rows: int) -> None:
    """Parquet or Arrow, with `rows` in each row group or record batch."""
    with open_writer(path, next(sample.record_batches(1)).schema) as writer:
        for batch in sample.record_batches(rows):
            writer.write_batch(batch)


def save_json_lines(path: Path, sample: Sample) -> None:
    with open(path, "wb") as file:
        for sequence in sample.sequences():
            file.write(msgspec.json.encode({"values": sequence.tolist()}) + b"\n")


def save_megatron(path: Path, sample: Sample) -> None:
    sample.values.tofile(path / "values.bin")
    count, dtype_code = len(sample.shapes), {"int32": 4, "uint16": 8}[sample.dtype.name]
    with open(path / "values.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, dtype_code, count, count + 1))
        file.write(sample.shapes.astype("<i4"))
        file.write(sample.offsets[:-1] * sample.dtype.itemsize)
        file.write(np.arange(count + 1))  # each sequence is a document


def save_raw(path: Path, sample: Sample) -> None:
    sample.values[sample.offsets[1:] - 1] = END_OF_TEXT
    sample.values.tofile(path / "train.bin")


@dataclass(frozen=True)
class Layout:
    save: Callable[[Path, Sample], None]
    suffix: str  # none for a plain folder
    field: dict  # how a policy finds the sequences


VALUES = {"from": "values"}
FLAT = {"from": "values", "offsets": "offsets"}
LAYOUTS = {
    "npy_files": Layout(save_npy_files, "", {"from": "{id}.npy"}),
    "npy_flat": Layout(save_npy_flat, "", FLAT),
    "npy_shapes": Layout(save_npy_shapes, "", {"from": "values", "shapes": "shapes"}),
    "npy_objects": Layout(save_npy_objects, "", VALUES),
    "npz_deflated": Layout(save_npz, ".npz", {"from": "{id}"}),
    "hdf5_vlen": Layout(save_hdf5_vlen, ".h5", VALUES),
    "hdf5_groups": Layout(save_hdf5_groups, ".h5", {"from": "{id}/values"}),
    "hdf5_flat": Layout(save_hdf5_flat, ".h5", FLAT),
    "hdf5_files": Layout(save_hdf5_files, "", {"from": "{id}.h5/values"}),
    "zarr_small_chunks": Layout(save_zarr_small_chunks, ".zarr", FLAT),
    "zarr_flat": Layout(save_zarr_flat, ".zarr", FLAT),
    "zarr_arrays": Layout(save_zarr_arrays, ".zarr", {"from": "{id}"}),
    "parquet": Layout(partial(save_table, open_writer=pq.ParquetWriter, rows=10_000), ".parquet", VALUES),
    "parquet_whole": Layout(partial(save_table, open_writer=pq.ParquetWriter, rows=2**20), ".parquet", VALUES),
    "arrow": Layout(partial(save_table, open_writer=pa.ipc.new_stream, rows=1_000), ".arrow", VALUES),  # as `datasets`
    "json_lines": Layout(save_json_lines, ".jsonl", VALUES),
    "megatron": Layout(save_megatron, "", VALUES),
    "raw": Layout(save_raw, "", {"from": "train.bin", "raw": "uint16", "end_value": END_OF_TEXT}),
}


@dataclass(frozen=True)
class Dataset:
    layout: str
    content: Content
    count: int
    peer_fills: tuple[str, ...] = ("slices",)  # the ways to fill rows, in peers.py, that can be the fastest on it

    @property
    def padded_bytes(self) -> int:
        """The size of the padded array and its lengths."""
        row_bytes = math.prod(self.content.padded_shape) * np.dtype(self.content.dtype).itemsize
        return self.count * (row_bytes + 8)

    def save(self, folder: Path, rng: np.random.Generator) -> Path:
        layout = LAYOUTS[self.layout]
        path = folder / f"source{layout.suffix}" if layout.suffix else folder
        layout.save(path, Sample(self.content, self.count, rng))
        return path

    def policy(self, field: dict | None = None, **settings: object) -> dict:
        """A policy that tells padcli what the peers are told: the layout and the width."""
        field = LAYOUTS[self.layout].field | {"dims": self.content.dim_names} | (field or {})
        return {"fields": {"data": field}, "length": self.content.width} | settings


# The datasets that several sections use.
FLAT_TOKENS = Dataset("npy_flat", TOKENS, 2_000_000, ("mask",))
SMALL_FILES = Dataset("npy_files", DOCUMENTS, 50_000)
PARQUET = Dataset("parquet", DOCUMENTS, 400_000, ("mask",))
ARROW = Dataset("arrow", DOCUMENTS, 400_000, ("mask",))
JSON_LINES = Dataset("json_lines", Content("int64", ("time",), 512), 60_000, ("mask",))
