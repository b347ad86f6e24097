"""The last events of each patient, with polars or pandas: `python -m benchmarks.dataframes JOB JSON_ARGUMENTS`."""

import json
import os
import sys

import numpy as np

from benchmarks.floor import fsync_tree

FIELDS = ("code", "value")


def with_polars(source, width):
    """One sort, and then a mask places the last events of all patients at once."""
    import polars as pl

    events = pl.scan_parquet(f"{source}/*.parquet").sort("patient_id", "time").select("patient_id", *FIELDS).collect()
    counts = events["patient_id"].rle().struct.field("len").to_numpy().astype(np.int64)
    lengths = np.minimum(counts, width)
    is_kept = np.tile([False, True], len(counts)).repeat(np.column_stack([counts - lengths, lengths]).ravel())
    mask, arrays = np.arange(width) < lengths[:, None], {}
    for name in FIELDS:
        values = events[name].to_numpy()
        arrays[name] = np.zeros(mask.shape, values.dtype)
        arrays[name][mask] = values[is_kept]
    return arrays, lengths


def with_pandas(source, width):
    import pandas as pd

    events = pd.read_parquet(source)
    groups = events.sort_values(["patient_id", "time"]).groupby("patient_id")
    arrays = {name: np.zeros((groups.ngroups, width), events[name].dtype) for name in FIELDS}
    lengths = np.zeros(groups.ngroups, np.int64)
    for row, (_, group) in enumerate(groups):
        lengths[row] = min(len(group), width)
        for name in FIELDS:
            arrays[name][row, : lengths[row]] = group[name].to_numpy()[-width:]
    return arrays, lengths


def save(job, source, out, width):
    arrays, lengths = job(source, width)
    os.mkdir(out)
    for name, array in arrays.items():
        np.save(f"{out}/{name}.npy", array)
        np.save(f"{out}/{name}.lengths.npy", lengths)
    fsync_tree(out)


if __name__ == "__main__":
    save({"polars": with_polars, "pandas": with_pandas}[sys.argv[1]], **json.loads(sys.argv[2]))
