"""Scripts that keep many reads in flight, for network storage: `python -m benchmarks.pools JOB JSON_ARGUMENTS`.

Each holds its whole result in memory and opens each file once. None checks that its sources stayed as they were.
"""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

THREADS, PROCESSES, LOADER_WORKERS = 32, 16, 8


def paths_in(folder):
    return [f"{folder}/{name}" for name in sorted(os.listdir(folder))]


def save_padded(sequences, out, width):
    import numpy as np

    from benchmarks.floor import fsync_tree

    padded = np.zeros((len(sequences), width, *sequences[0].shape[1:]), sequences[0].dtype)
    for row, sequence in zip(padded, sequences):
        row[: len(sequence)] = sequence
    os.mkdir(out)
    np.save(f"{out}/data.npy", padded)
    np.save(f"{out}/data.lengths.npy", np.array(list(map(len, sequences))))
    fsync_tree(out)


def npy_files(source, out, width):
    import numpy as np

    with ThreadPoolExecutor(THREADS) as pool:
        save_padded(list(pool.map(np.load, paths_in(source))), out, width)


def zarr_chunks(source, out, width):
    import numpy as np
    import zarr

    zarr.config.set({"async.concurrency": THREADS, "threading.max_workers": THREADS})
    group = zarr.open_group(source, mode="r")
    save_padded(np.split(group["values"][:], group["offsets"][1:-1]), out, width)


def read_hdf5(path):
    import h5py

    with h5py.File(path, "r") as file:
        return file["values"][()]


def hdf5_files(source, out, width):
    import h5py  # noqa: F401 - once, before the fork

    with ProcessPoolExecutor(PROCESSES) as pool:
        save_padded(list(pool.map(read_hdf5, paths_in(source), chunksize=16)), out, width)


def stat(source):
    def newest(paths):
        return max((os.stat(path).st_mtime_ns for path in paths), default=0)

    paths = paths_in(source)
    with ThreadPoolExecutor(THREADS) as pool:
        print(max(pool.map(newest, [paths[first::THREADS] for first in range(THREADS)])))


def report(batches, start):
    """Print the epoch's time without the imports, and a sum that shows it had all the data."""
    total = sum(int(batch.sum()) for batch in batches)
    print(json.dumps({"seconds": time.perf_counter() - start, "total": total}))


def loader_epoch(source, width, batch_size):
    import numpy as np
    from torch.utils.data import DataLoader

    def collate(paths):
        batch = np.zeros((len(paths), width), np.int32)
        for row, sequence in zip(batch, map(np.load, paths)):
            row[: len(sequence)] = sequence
        return batch

    start = time.perf_counter()
    report(
        DataLoader(paths_in(source), batch_size, shuffle=True, num_workers=LOADER_WORKERS, collate_fn=collate), start
    )


def padcli_epoch(source, policy):
    from padcli import batches

    start = time.perf_counter()
    report((batch["data"] for batch in batches(source, policy, epoch=1)), start)


if __name__ == "__main__":
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
