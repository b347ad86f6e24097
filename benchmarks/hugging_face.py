"""Padding with `datasets` and packing with TRL: `python -m benchmarks.hugging_face JOB JSON_ARGUMENTS`.

Each job prints its rows, and its time without the imports, which take seconds.
"""

import json
import os
import sys
import time

import datasets
import numpy as np
import pyarrow as pa

from benchmarks.peers import data_mask


def pad_table(table, width):
    """On Arrow batches, so that no token becomes a Python object."""
    lists = table["values"].combine_chunks()
    values, lengths = lists.flatten().to_numpy(), np.diff(lists.offsets.to_numpy()).astype(np.int64)
    block = np.zeros((len(lists), width), values.dtype)
    block[data_mask(lengths, width)] = values
    return pa.table({"data": pa.FixedSizeListArray.from_arrays(block.ravel(), width), "lengths": lengths})


def pad(source, out, width):
    start = time.perf_counter()
    dataset = datasets.Dataset.from_parquet(source, cache_dir=f"{out}/cache").with_format("arrow")
    options = {"fn_kwargs": {"width": width}, "remove_columns": ["values"], "cache_file_name": f"{out}/data.arrow"}
    finish(dataset.map(pad_table, batched=True, num_proc=2, **options), out, start)


def pack(source, out, width):
    from trl import pack_dataset

    start = time.perf_counter()
    options = {"num_proc": 2, "cache_file_name": f"{out}/data.arrow"}
    finish(pack_dataset(datasets.Dataset.from_file(source), width, map_kwargs=options), out, start)


def finish(dataset, out, start):
    for name in os.listdir(out):
        if name != "cache":  # the Arrow copy of the input, which need not last
            with open(f"{out}/{name}") as file:
                os.fsync(file.fileno())
    print(json.dumps({"rows": len(dataset), "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    arguments = json.loads(sys.argv[2])
    os.mkdir(arguments["out"])
    {"pad": pad, "pack": pack}[sys.argv[1]](**arguments)
