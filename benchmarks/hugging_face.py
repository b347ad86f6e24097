"""Padding and joining with `datasets`, and packing with TRL: `python -m benchmarks.hugging_face JOB JSON_ARGUMENTS`.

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


def join_lists(batch, width):
    """Three items end to end. The longer of the last two gives way first, and the mask hides labels."""
    rows, lengths = [], []
    for system, prompt, answer, mask in zip(batch["system"], batch["prompt"], batch["answer"], batch["mask"]):
        room, of_prompt, of_answer = width - len(system), len(prompt), len(answer)
        if of_prompt + of_answer > room:
            of_shorter = min(of_prompt, of_answer, room // 2)
            of_prompt = of_shorter if of_prompt <= of_answer else room - of_shorter
            of_answer = room - of_prompt
        cut = len(prompt) - of_prompt
        tokens = system + prompt[cut:] + answer[:of_answer]
        is_target = mask[: len(system)] + mask[len(system) + cut :]
        rows.append(
            [token if kept else -100 for token, kept in zip(tokens, is_target)] + [-100] * (width - len(tokens))
        )
        lengths.append(len(tokens))
    return {"data": rows, "lengths": lengths}


def join(source, out, width):
    start = time.perf_counter()
    dataset = datasets.Dataset.from_file(source)
    features = {"data": datasets.List(datasets.Value("int32"), width), "lengths": datasets.Value("int64")}
    options = {"fn_kwargs": {"width": width}, "remove_columns": dataset.column_names}
    options |= {"features": datasets.Features(features), "cache_file_name": f"{out}/data.arrow"}
    finish(dataset.map(join_lists, batched=True, num_proc=2, **options), out, start)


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
    {"pad": pad, "join": join, "pack": pack}[sys.argv[1]](**arguments)
