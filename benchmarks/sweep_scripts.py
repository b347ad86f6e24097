"""A script for each layout and job of the sweep: `python -m benchmarks.sweep_scripts JOB JSON_ARGUMENTS`.

A loader gives one file's fields, each with its sequences end to end, and their lengths. With no names it reads as
little as will tell the lengths. Libraries are imported where they are used, so that no job pays for another's.
"""

import json
import os
import sys

import numpy as np

from benchmarks.floor import fsync_tree
from benchmarks.peers import data_mask, length_in_header, open_hdf5, open_zarr

FIRST, BATCH = "x0", 32
LONG_ROW = 256  # elements, from which a slice for each row is quicker than a mask


def npy_each(file, names):
    if not names:
        return {}, [length_in_header(file)]
    values = np.load(file)
    return {FIRST: values}, [len(values)]


def each(open_file):
    def load(file, names):
        arrays = open_file(file)
        fields = {name: np.asarray(arrays[name]) for name in names}
        return fields, [len((fields or arrays)[FIRST])]

    return load


def flat(open_file):
    def load(file, names):
        arrays = open_file(file)
        return {name: arrays[name][:] for name in names}, arrays["lengths"][:]

    return load


def groups(open_file):
    def load(file, names):
        root = open_file(file)
        members = [root[key] for key in sorted(root)]
        fields = {name: [member[name][...] for member in members] for name in names}
        lengths = map(len, fields[FIRST]) if names else (member[FIRST].shape[0] for member in members)
        return {name: np.concatenate(rows) for name, rows in fields.items()}, list(lengths)

    return load


def rows(open_file):
    def load(file, names):
        arrays = open_file(file)
        fields = {name: arrays[name][:] for name in names or [FIRST]}
        return {name: np.concatenate(fields[name]) for name in names}, list(map(len, fields[FIRST]))

    return load


def lists(read_table):
    def load(file, names):
        table = read_table(file, names or [FIRST])
        columns = {name: table[name].combine_chunks() for name in names or [FIRST]}
        # Through DLPack, as `to_numpy` imports pandas if that is installed.
        fields = {name: np.from_dlpack(columns[name].values) for name in names}
        return fields, np.diff(np.from_dlpack(columns[FIRST].offsets))

    return load


def long(read_frame):
    """The rows of each id lie together, but in no order."""

    def load(file, names):
        frame = read_frame(file, ["id", "time", *names] if names else ["id"])
        if names:
            frame = frame.sort_values(["id", "time"])
        return {name: frame[name].to_numpy() for name in names}, frame.groupby("id").size().to_numpy()

    return load


def table_each(read_frame):
    def load(file, names):
        frame = read_frame(file, names or [FIRST])
        return {name: frame[name].to_numpy() for name in names}, [len(frame)]

    return load


def loadtxt_each(file, names):
    values = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)
    return dict(zip(names, values.T)), [len(values)]


def npy_folder(folder):
    return {name[:-4]: np.load(f"{folder}/{name}", mmap_mode="r") for name in os.listdir(folder)}


def npy_objects(file):
    return {FIRST: np.load(file, allow_pickle=True)}


def raw(file, names):
    values = np.fromfile(file, np.int32)
    return {name: values.astype(np.float32) for name in names}, np.diff(np.flatnonzero(values == -999), prepend=-1)


def open_json(file):
    with open(file) as opened:
        return json.load(opened)


def json_each(file, names):
    steps = open_json(file)
    return {name: np.array([step[name] for step in steps]) for name in names}, [len(steps)]


def arrow_parquet(file, names):
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(file).read(names)


def arrow_stream(file, names):
    import pyarrow

    return pyarrow.ipc.open_stream(pyarrow.memory_map(file)).read_all()


def arrow_json(file, names):
    import pyarrow.json

    return pyarrow.json.read_json(file, pyarrow.json.ReadOptions(block_size=2**23))


def pandas_parquet(file, names):
    import pandas as pd

    return pd.read_parquet(file, columns=names)


def pandas_csv(file, names):
    import pandas as pd

    return pd.read_csv(file, usecols=names)


def pandas_json(file, names):
    return arrow_json(file, names).to_pandas()


LOADERS = {
    "npy each": npy_each,
    "npz each": each(np.load),
    "hdf5 each": each(open_hdf5),
    "json each": json_each,
    "json record each": each(open_json),
    "csv each": loadtxt_each,
    "parquet each": table_each(arrow_parquet),
    "npy flat": flat(npy_folder),
    "npz flat": flat(np.load),
    "hdf5 flat": flat(open_hdf5),
    "zarr flat": flat(open_zarr),
    "hdf5 groups": groups(open_hdf5),
    "zarr groups": groups(open_zarr),
    "npy objects": rows(npy_objects),
    "hdf5 vlen": rows(open_hdf5),
    "raw": raw,
    "parquet lists": lists(arrow_parquet),
    "arrow lists": lists(arrow_stream),
    "jsonl lists": lists(arrow_json),
    "parquet long": long(pandas_parquet),
    "csv long": long(pandas_csv),
    "jsonl long": long(pandas_json),
}


def loaded(layout, source, names):
    parts = [LOADERS[layout](f"{source}/{file}", names) for file in sorted(os.listdir(source))]
    if len(parts) == 1:
        return {name: np.asarray(values) for name, values in parts[0][0].items()}, np.array(parts[0][1], np.int64)
    fields = {name: np.concatenate([own[name] for own, _ in parts]) for name in names}
    return fields, np.concatenate([lengths for _, lengths in parts]).astype(np.int64)


def pad(layout, source, names, width, out):
    fields, lengths = loaded(layout, source, names)
    mask = data_mask(lengths, width) if width < LONG_ROW else None
    os.mkdir(out)
    for name, values in fields.items():
        padded = np.zeros((len(lengths), width), values.dtype)
        if mask is None:
            for row, sequence in zip(padded, np.split(values, lengths.cumsum()[:-1])):
                row[: len(sequence)] = sequence
        else:
            padded[mask] = values
        np.save(f"{out}/{name}.npy", padded)
        np.save(f"{out}/{name}.lengths.npy", lengths)
    fsync_tree(out)


def inspect(layout, source, **_):
    lengths = loaded(layout, source, [])[1]
    print(len(lengths), np.percentile(lengths, [0, 50, 90, 99, 100]), np.histogram(lengths))


def stats(layout, source, names, **_):
    for name, values in loaded(layout, source, names)[0].items():
        print(name, values.mean(dtype=np.float64), values.std(dtype=np.float64), values.min(), values.max())


def batches(layout, source, names, width, **_):
    fields, lengths = loaded(layout, source, names)
    starts, order = lengths.cumsum() - lengths, np.random.default_rng(0).permutation(len(lengths))
    for first in range(0, len(order), BATCH):
        chosen = order[first : first + BATCH]
        spans = list(enumerate(zip(starts[chosen].tolist(), lengths[chosen].tolist())))
        for values in fields.values():
            batch = np.zeros((BATCH, width), values.dtype)
            for row, (start, length) in spans:
                batch[row, :length] = values[start : start + length]


if __name__ == "__main__":
    {"pad": pad, "inspect": inspect, "stats": stats, "batches": batches}[sys.argv[1]](**json.loads(sys.argv[2]))
