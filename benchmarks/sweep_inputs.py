"""The inputs of the sweep: any number of float fields, in any layout, and in any number of files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import h5py
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import zarr

from benchmarks.inputs import offsets_of


@dataclass
class Shard:
    """The sequences of one file. Each field has them end to end."""

    fields: dict[str, np.ndarray]
    lengths: np.ndarray
    ids: np.ndarray

    def rows(self, name: str) -> np.ndarray:
        return np.fromiter(np.split(self.fields[name], self.lengths.cumsum()[:-1]), object, len(self.lengths))

    def flat(self) -> dict[str, np.ndarray]:
        return self.fields | {"lengths": self.lengths}

    def grouped(self) -> dict[str, np.ndarray]:
        return {f"s{id:07}/{name}": row for name in self.fields for id, row in zip(self.ids, self.rows(name))}

    def lists(self) -> pa.Table:
        offsets = offsets_of(self.lengths)
        return pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in self.fields.items()})

    def long(self, text_ids: bool = False) -> pa.Table:
        ids = pa.array([f"user-{id:012}" for id in self.ids] if text_ids else self.ids)
        times = np.random.default_rng(0).permutation(self.lengths.sum())
        return pa.table({"id": ids.take(np.arange(len(ids)).repeat(self.lengths)), "time": times} | self.fields)


def save_npy_folder(path: Path, arrays: dict) -> None:
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / name, array)


def save_hdf5(path: Path, arrays: dict, **options: object) -> None:
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            dtype = h5py.vlen_dtype(array[0].dtype) if array.dtype == object else array.dtype
            file.create_dataset(name, array.shape, dtype, **options).write_direct(array)


def save_zarr(path: Path, arrays: dict, chunk: int = 2**18) -> None:
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=array, chunks=(min(chunk, len(array)),))


def save_raw(path: Path, shard: Shard) -> None:
    values = shard.fields["x0"].astype(np.int32)
    values[shard.lengths.cumsum() - 1] = -999
    values.tofile(path)


def save_arrow(path: Path, table: pa.Table, rows: int = 1000) -> None:
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, rows)


def save_json(path: Path, table: pa.Table) -> None:
    path.write_bytes(msgspec.json.encode(table.to_pylist()))


def save_json_lines(path: Path, table: pa.Table) -> None:
    with pa.output_stream(path) as file:  # which compresses by the suffix
        for batch in table.to_batches(10_000):
            file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))


def save_csv(path: Path, table: pa.Table) -> None:
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(quoting_style="none"))


def save_parquet(path: Path, table: pa.Table, rows: int | None = None) -> None:
    pq.write_table(table, path, rows)


@dataclass(frozen=True)
class Layout:
    suffix: str
    save: Callable[..., None]
    each_field: dict = field(default_factory=lambda: {"from": "NAME"})  # NAME stands for the field's
    top: dict = field(default_factory=dict)


def each(suffix: str, save: Callable[..., None]) -> Layout:
    return Layout(suffix, save, {"from": f"{{id}}{suffix}/NAME"})


def long(suffix: str, save: Callable[..., None]) -> Layout:
    def save_long(path: Path, shard: Shard, text_ids: bool = False, **options: object) -> None:
        save(path, shard.long(text_ids), **options)

    return Layout(suffix, save_long, top={"group_by": "id", "sort_by": "time"})


FLAT, IN_GROUPS = {"from": "NAME", "lengths": "lengths"}, {"from": "{id}/NAME"}
LAYOUTS = {
    "npy each": Layout(".npy", lambda path, shard: np.save(path, shard.fields["x0"]), {"from": "{id}.npy"}),
    "npz each": each(".npz", lambda path, shard: np.savez(path, **shard.fields)),
    "hdf5 each": each(".h5", lambda path, shard: save_hdf5(path, shard.fields)),
    "json each": each(".json", lambda path, shard: save_json(path, pa.table(shard.fields))),
    "json record each": Layout(".json", lambda path, shard: save_json_lines(path, shard.lists())),
    "csv each": each(".csv", lambda path, shard: save_csv(path, pa.table(shard.fields))),
    "parquet each": each(".parquet", lambda path, shard: save_parquet(path, pa.table(shard.fields))),
    "npy flat": Layout(
        "", lambda path, shard: save_npy_folder(path, shard.flat()), {"from": "*/NAME", "lengths": "*/lengths"}
    ),
    "npz flat": Layout(".npz", lambda path, shard: np.savez_compressed(path, **shard.flat()), FLAT),
    "hdf5 flat": Layout(".h5", lambda path, shard, **options: save_hdf5(path, shard.flat(), **options), FLAT),
    "zarr flat": Layout(".zarr", lambda path, shard, **options: save_zarr(path, shard.flat(), **options), FLAT),
    "hdf5 groups": Layout(".h5", lambda path, shard: save_hdf5(path, shard.grouped()), IN_GROUPS),
    "zarr groups": Layout(".zarr", lambda path, shard: save_zarr(path, shard.grouped()), IN_GROUPS),
    "npy objects": Layout(".npy", lambda path, shard: np.save(path, shard.rows("x0")), {"from": "*.npy"}),
    "hdf5 vlen": Layout(".h5", lambda path, shard: save_hdf5(path, {name: shard.rows(name) for name in shard.fields})),
    "raw": Layout(".bin", save_raw, {"from": "*.bin", "raw": "int32", "end_value": -999, "dtype": "float32"}),
    "parquet lists": Layout(".parquet", lambda path, shard, **options: save_parquet(path, shard.lists(), **options)),
    "arrow lists": Layout(".arrow", lambda path, shard, **options: save_arrow(path, shard.lists(), **options)),
    "jsonl lists": Layout(".jsonl", lambda path, shard: save_json_lines(path, shard.lists())),
    "parquet long": long(".parquet", save_parquet),
    "csv long": long(".csv", save_csv),
    "jsonl long": long(".jsonl", save_json_lines),
}


@dataclass(frozen=True)
class Case:
    layout: str
    sequences: int
    width: int  # lengths are uniform from 1 to this
    fields: int = 1
    files: int = 1  # a layout called "each" has one for each sequence
    options: dict = field(default_factory=dict)  # of the layout's `save`
    compressed: str = ""  # the last suffix

    @property
    def names(self) -> list[str]:
        return [f"x{number}" for number in range(self.fields)]

    def policy(self) -> dict:
        layout = LAYOUTS[self.layout]
        pattern = layout.each_field["from"]
        fields = {name: layout.each_field | {"from": pattern.replace("NAME", name)} for name in self.names}
        return {"fields": fields, "dims": ["time"], "length": self.width} | layout.top

    def save(self, folder: Path, rng: np.random.Generator) -> None:
        layout, lengths = LAYOUTS[self.layout], rng.integers(1, self.width + 1, self.sequences)
        offsets, files = offsets_of(lengths), self.sequences if self.layout.endswith("each") else self.files
        dtype = np.float64 if layout.suffix in (".csv", ".json", ".jsonl") else np.float32
        fields = {name: (50 * rng.standard_normal(offsets[-1], dtype)).round(3) for name in self.names}
        bounds = np.linspace(0, self.sequences, min(files, self.sequences) + 1).astype(int)
        for number, (first, stop) in enumerate(pairwise(bounds)):
            own = {name: values[offsets[first] : offsets[stop]] for name, values in fields.items()}
            path = folder / f"part-{number:06}{layout.suffix}{self.compressed}"
            layout.save(path, Shard(own, lengths[first:stop], np.arange(first, stop)), **self.options)
