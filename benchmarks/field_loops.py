"""Loops that stack columns as channels, or thin point clouds: `python -m benchmarks.field_loops JOB JSON_ARGUMENTS`."""

import json
import os
import sys

import numpy as np

from benchmarks.floor import fsync_tree


def channels_from_parquet(source, names, width):
    """One sort, and then a mask places the rows of all recordings at once."""
    import pandas as pd

    frame = pd.read_parquet(source).sort_values(["id", "time"])
    lengths = frame.groupby("id").size().to_numpy()
    padded = np.zeros((len(lengths), width, len(names)), np.float32)
    padded[np.arange(width) < lengths[:, None]] = frame[names].to_numpy()
    return padded, lengths


def channels_from_csv(source, names, width):
    import pandas as pd

    files = sorted(os.listdir(source))
    padded, lengths = np.zeros((len(files), width, len(names)), np.float32), np.zeros(len(files), np.int64)
    for row, file in enumerate(files):
        values = pd.read_csv(f"{source}/{file}", usecols=names).to_numpy()
        padded[row, : len(values)], lengths[row] = values, len(values)
    return padded, lengths


def points(source, width):
    files, rng = sorted(os.listdir(source)), np.random.default_rng(0)
    padded, lengths = np.zeros((len(files), width, 3), np.float32), np.zeros(len(files), np.int64)
    for row, file in enumerate(files):
        cloud = np.load(f"{source}/{file}")
        lengths[row] = min(width, len(cloud))
        padded[row, : lengths[row]] = cloud[np.sort(rng.choice(len(cloud), lengths[row], replace=False, shuffle=False))]
    return padded, lengths


def save(job, out, **arguments):
    padded, lengths = job(**arguments)
    os.mkdir(out)
    np.save(f"{out}/data.npy", padded)
    np.save(f"{out}/data.lengths.npy", lengths)
    fsync_tree(out)


if __name__ == "__main__":
    jobs = {"parquet": channels_from_parquet, "csv": channels_from_csv, "points": points}
    save(jobs[sys.argv[1]], **json.loads(sys.argv[2]))
