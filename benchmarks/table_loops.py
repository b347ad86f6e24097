"""A loop over a table for each recording: `python -m benchmarks.table_loops FORMAT JSON_ARGUMENTS`."""

import json
import os
import sys

import numpy as np

from benchmarks.floor import fsync_tree


def from_csv(files, dtypes):
    import pandas as pd

    for file in files:
        frame = pd.read_csv(file, usecols=list(dtypes))
        yield {name: column.to_numpy() for name, column in frame.items()}


def from_jsonl(files, dtypes):
    for file in files:
        with open(file) as lines:
            rows = [json.loads(line) for line in lines]
        yield {name: np.array([row[name] for row in rows], dtype) for name, dtype in dtypes.items()}  # None is NaN


def from_parquet(files, dtypes):
    import pyarrow.parquet as pq

    for file in files:
        table = pq.read_table(file, columns=list(dtypes))
        yield {name: table[name].to_numpy() for name in dtypes}


def save(read, source, out, dtypes, width):
    files = [f"{source}/{name}" for name in sorted(os.listdir(source))]
    arrays = {name: np.zeros((len(files), width), dtype) for name, dtype in dtypes.items()}
    lengths = np.zeros(len(files), np.int64)
    for row, columns in enumerate(read(files, dtypes)):
        for name, values in columns.items():
            arrays[name][row, : len(values)] = values
        lengths[row] = len(values)
    os.mkdir(out)
    for name, array in arrays.items():
        np.save(f"{out}/{name}.npy", array)
        np.save(f"{out}/{name}.lengths.npy", lengths)
    fsync_tree(out)


if __name__ == "__main__":
    save({"csv": from_csv, "jsonl": from_jsonl, "parquet": from_parquet}[sys.argv[1]], **json.loads(sys.argv[2]))
