"""The scripts a capable user would write instead of padcli: `python -m benchmarks.peers JOB JSON_ARGUMENTS`.

A job is a reader, a way to fill a block and a writer. A reader returns the number of sequences and an
iterator of batches, each a sequence of arrays or a flat `(values, offsets)` tuple. Libraries are imported
where they are used, so that no job pays for another's.
"""

import json
import math
import os
import sys
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.floor import fsync_tree

CHUNK_BYTES = 2**20
END_OF_TEXT = 50256


def read_each(names, load, step):
    starts = range(0, len(names), step)
    return len(names), ([load(name) for name in names[start : start + step]] for start in starts)


def read_rows(rows, step):
    return len(rows), (rows[start : start + step] for start in range(0, len(rows), step))


def read_flat(values, offsets, step, steps_per_read=1):
    def batches():
        for first in range(0, len(offsets) - 1, step * steps_per_read):
            bounds = offsets[first : first + step * steps_per_read + 1]
            span, bounds = values[bounds[0] : bounds[-1]], bounds - bounds[0]
            for row in range(0, len(bounds) - 1, step):
                batch = bounds[row : row + step + 1]
                yield span[batch[0] : batch[-1]], batch - batch[0]

    return len(offsets) - 1, batches()


def map_npy(path):
    return np.asarray(np.load(path, mmap_mode="r"))  # a plain array slices faster than a memmap


def open_hdf5(path, mode="r"):
    import h5py

    return h5py.File(path, mode)


def open_zarr(path):
    import zarr

    return zarr.open_group(path, mode="r")


def read_npy_files(path, step):
    return read_each(sorted(os.listdir(path)), lambda name: np.load(f"{path}/{name}"), step)


def read_npy_flat(path, step):
    return read_flat(map_npy(f"{path}/values.npy"), map_npy(f"{path}/offsets.npy"), step)


def read_npy_objects(path, step):
    return read_rows(np.load(f"{path}/values.npy", allow_pickle=True), step)


def read_npz(path, step):
    archive = np.load(path)
    return read_each(sorted(archive.files), archive.__getitem__, step)


def read_hdf5_vlen(path, step):
    return read_rows(open_hdf5(path)["values"], step)


def read_hdf5_groups(path, step):
    file = open_hdf5(path)
    return read_each(sorted(file), lambda name: file[f"{name}/values"][()], step)


def read_hdf5_flat(path, step):
    file = open_hdf5(path)
    return read_flat(file["values"], file["offsets"][:], step)


def read_zarr_flat(path, step):
    group = open_zarr(path)
    # Long reads let zarr decode on threads, and seldom share a chunk.
    return read_flat(group["values"], group["offsets"][:], step, steps_per_read=max(1, 2**17 // step))


def read_zarr_arrays(path, step):
    arrays = dict(open_zarr(path).arrays())  # opens them concurrently
    return read_each(sorted(arrays), lambda name: arrays[name][...], step)


def read_megatron(path, step):
    index = np.memmap(f"{path}/values.idx", np.uint8, "r")
    count = int(index[18:26].view("<u8")[0])
    offsets = np.concatenate([[0], np.cumsum(index[34 : 34 + 4 * count].view("<i4"))])
    values = np.memmap(f"{path}/values.bin", {4: np.int32, 8: np.uint16}[index[17]], "r")
    return read_flat(np.asarray(values), offsets, step)


def read_raw(path, step):
    values = np.asarray(np.memmap(f"{path}/train.bin", np.uint16, "r"))
    starts = range(0, len(values), CHUNK_BYTES)  # a piece at a time, so that the comparison stays in the cache
    ends = [np.flatnonzero(values[start : start + CHUNK_BYTES] == END_OF_TEXT) + start + 1 for start in starts]
    return read_flat(values, np.concatenate([[0], *ends]), step)


def read_lists(record_batches, step):
    for record_batch in record_batches:
        lists = record_batch["values"]
        # Through DLPack, as `to_numpy` imports pandas if that is installed.
        yield from read_flat(np.from_dlpack(lists.values), np.from_dlpack(lists.offsets), step)[1]


def read_parquet(path, step):
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, memory_map=True)
    return file.metadata.num_rows, read_lists(file.iter_batches(step), step)


def read_arrow(path, step):
    import pyarrow

    table = pyarrow.ipc.open_stream(pyarrow.memory_map(path)).read_all()
    return len(table), read_lists(table.to_batches(), step)


def read_json_lines(path, step):
    import pyarrow.json

    table = pyarrow.json.read_json(path)
    return len(table), read_lists(table.to_batches(), step)


READERS = {
    "npy_files": read_npy_files,
    "npy_flat": read_npy_flat,
    "npy_objects": read_npy_objects,
    "npz_deflated": read_npz,
    "hdf5_vlen": read_hdf5_vlen,
    "hdf5_groups": read_hdf5_groups,
    "hdf5_flat": read_hdf5_flat,
    "zarr_flat": read_zarr_flat,
    "zarr_arrays": read_zarr_arrays,
    "megatron": read_megatron,
    "raw": read_raw,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "json_lines": read_json_lines,
}


def lengths_of(batch, axis=0):
    if isinstance(batch, tuple):
        return np.diff(batch[1])
    sizes = map(len, batch) if axis == 0 else (sequence.shape[axis] for sequence in batch)
    return np.fromiter(sizes, np.int64, len(batch))


def values_of(batch):
    return batch[0] if isinstance(batch, tuple) else np.concatenate(batch)


def assign_slices(block, batch, ragged):
    """Copy each sequence into its row of a zeroed block. `ragged` lists the ragged dimensions."""
    if isinstance(batch, tuple):
        values, offsets = batch
        for row, (start, end) in enumerate(pairwise(offsets.tolist())):
            block[row, : end - start] = values[start:end]
    elif ragged == [0]:
        for row, sequence in enumerate(batch):
            block[row, : len(sequence)] = sequence
    else:
        for row, sequence in enumerate(batch):
            block[row, : sequence.shape[0], : sequence.shape[1]] = sequence


def data_mask(lengths, width):
    narrow = np.min_scalar_type(width)  # narrow integers compare faster
    return np.arange(width, dtype=narrow) < lengths.astype(narrow)[:, None]


@contextmanager
def write_npy(out, shape, dtype, chunks=None, name="data"):
    with open(f"{out}/{name}.npy", "wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda rows, block: file.write(block)


@contextmanager
def write_hdf5(out, shape, dtype, chunks, gzip=False):
    filters = {"chunks": chunks, "compression": "gzip", "compression_opts": 4, "shuffle": True} if gzip else {}
    with open_hdf5(f"{out}/data.h5", "w") as file:
        yield file.create_dataset("data", shape, dtype, **filters).__setitem__


@contextmanager
def write_zarr(out, shape, dtype, chunks):
    import zarr

    codec = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    group = zarr.open_group(f"{out}/data.zarr", mode="w")
    # Writing empty chunks too spares zarr from comparing each one with the fill value.
    options = {"chunks": chunks, "compressors": codec, "config": {"write_empty_chunks": True}}
    yield group.create_array("data", shape=shape, dtype=dtype, **options).__setitem__


WRITERS = {
    "npy": write_npy,
    "hdf5": write_hdf5,
    "gzip hdf5": partial(write_hdf5, gzip=True),
    "zarr": write_zarr,
}


def pad(layout, source, out, output, fill, row_shape, dtype, ragged):
    """`fill` is "slices" or "mask", into a block that is then written; or "memmap", slices into the mapped output."""
    dtype = np.dtype(dtype)
    chunk_rows = max(1, CHUNK_BYTES // (math.prod(row_shape) * dtype.itemsize))
    # One chunk stays in the cache, but zarr needs many at once to compress on threads.
    step = chunk_rows * (16 if output == "zarr" else 1)
    count, batches = READERS[layout](source, step)
    lengths = np.empty(count, np.int64)
    os.mkdir(out)
    if fill == "memmap":  # pages of padding alone are never touched, and stay holes
        padded = np.asarray(np.lib.format.open_memmap(f"{out}/data.npy", "w+", dtype, (count, *row_shape)))
        for rows, batch in numbered(batches, lengths, ragged):
            assign_slices(padded[rows], batch, ragged)
    else:
        buffer = np.empty((min(step, count), *row_shape), dtype)
        with WRITERS[output](out, (count, *row_shape), dtype, (min(chunk_rows, count), *row_shape)) as write:
            for rows, batch in numbered(batches, lengths, ragged):
                block = buffer[: rows.stop - rows.start]
                block.fill(0)
                if fill == "mask":
                    block[data_mask(lengths[rows], block.shape[1])] = values_of(batch)
                else:
                    assign_slices(block, batch, ragged)
                write(rows, block)
    np.save(f"{out}/data.lengths.npy", lengths if len(ragged) == 1 else np.stack([lengths, lengths], axis=1))
    fsync_tree(out)


def numbered(batches, lengths, ragged):
    """Each batch with its slice of the rows, once its `lengths` are filled in."""
    start = 0
    for batch in batches:
        batch_lengths = lengths_of(batch, ragged[0])
        rows = slice(start, start + len(batch_lengths))
        lengths[rows] = batch_lengths
        yield rows, batch
        start = rows.stop


def unpad(source, out):
    padded, lengths = map_npy(f"{source}/data.npy"), np.load(f"{source}/data.lengths.npy")
    step = CHUNK_BYTES // padded[0].nbytes
    os.mkdir(out)
    with write_npy(out, (int(lengths.sum()),), padded.dtype, name="data.values") as write:
        for start in range(0, len(padded), step):
            rows = slice(start, start + step)
            write(rows, padded[rows][data_mask(lengths[rows], padded.shape[1])])
    np.save(f"{out}/data.offsets.npy", np.concatenate([[0], np.cumsum(lengths)]))
    fsync_tree(out)


def length_in_header(path):
    with open(path, "rb") as file:
        np.lib.format.read_magic(file)
        return np.lib.format.read_array_header_1_0(file)[0][0]


def inspect(source):
    lengths = np.array([length_in_header(entry.path) for entry in os.scandir(source)])
    print(len(lengths), np.percentile(lengths, [0, 50, 90, 99, 100]), np.histogram(lengths))


def stats(source, axis):
    """Of 2-D files, along their ragged axis."""
    count, total, squares, least, most = 0, 0.0, 0.0, np.inf, -np.inf
    for entry in os.scandir(source):
        values = np.moveaxis(np.load(entry.path), axis, 0)
        least, most = np.minimum(least, values.min(0)), np.maximum(most, values.max(0))
        values = values.astype(np.float64)
        count += len(values)
        total += values.sum(0)
        squares += np.einsum("tf,tf->f", values, values)
    mean = total / count
    found = {"count": count, "mean": mean, "std": np.sqrt(squares / count - mean**2), "min": least, "max": most}
    print(json.dumps(found, default=np.ndarray.tolist))


if __name__ == "__main__":
    {"pad": pad, "unpad": unpad, "inspect": inspect, "stats": stats}[sys.argv[1]](**json.loads(sys.argv[2]))
