"""Save columns in every format of table, and sequences as Megatron does."""

import csv
import json
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.datasets import new_path, offsets_of

_ROWS = 2  # in a row group or a record batch, so that every table has several


def as_column(values, list_type=pa.list_):
    """An array or a list of arrays becomes nested lists of its dtype. Anything else is left to pyarrow."""
    if isinstance(values, pa.Array):
        return values
    if not len(values) or not isinstance(values[0], np.ndarray | np.generic):
        return pa.array(values)
    kind = pa.from_numpy_dtype(values[0].dtype)
    for _ in range(values[0].ndim):
        kind = list_type(kind)
    return pa.array([_as_lists(row) for row in values], kind)


def _as_lists(row):
    """Older pyarrow takes a float16 only as NumPy's own scalar."""
    if row.dtype != np.float16:
        return row.tolist()
    return [_as_lists(inner) for inner in row] if row.ndim else row


def as_table(columns, list_type=pa.list_):
    return pa.table({name: as_column(values, list_type) for name, values in columns.items()})


def save_parquet(stem, columns, list_type=pa.list_, **options):
    pq.write_table(as_table(columns, list_type), path := new_path(stem, ".parquet"), _ROWS, **options)
    return path


def save_ipc(stem, columns, new=pa.ipc.new_file, compression=None):
    table, path = as_table(columns), new_path(stem, ".arrow")
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, _ROWS)
    return path


def save_jsonl(stem, columns):
    (path := new_path(stem, ".jsonl")).write_text(
        "".join(f"{json.dumps(r, default=float)}\n" for r in as_table(columns).to_pylist())
    )
    return path


def save_csv(stem, columns):
    with (path := new_path(stem, ".csv")).open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values())])
    return path


ARROW_TABLES = {
    "parquet": save_parquet,
    "parquet-zstd-large": partial(save_parquet, list_type=pa.large_list, compression="zstd"),
    "ipc-file": save_ipc,
    "ipc-stream": partial(save_ipc, new=pa.ipc.new_stream),
    "ipc-lz4": partial(save_ipc, compression="lz4"),
}
TABLES = ARROW_TABLES | {"jsonl": save_jsonl}


def save_to_disk(folder, shards):
    """A Hugging Face dataset, whose state lists the shards against the order of their names."""
    names = [f"data-{number:05}-of-{len(shards):05}" for number in reversed(range(len(shards)))]
    for name, columns in zip([*names, "cache-1f2e"], [*shards, shards[0]]):
        save_ipc(f"{folder}/{name}", columns, pa.ipc.new_stream)
    Path(folder, "state.json").write_text(json.dumps({"_data_files": [{"filename": f"{n}.arrow"} for n in names]}))
    Path(folder, "dataset_info.json").write_text("{}")


def save_megatron(stem, sequences, code=8, documents=True, per_document=1):
    count, offsets = len(sequences), offsets_of(sequences) * sequences[0].itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, code, count)
    rows = np.array(list(map(len, sequences)), "<i4").tobytes() + offsets[:-1].astype("<i8").tobytes()
    if documents:
        bounds = np.arange(0, count + 1, per_document, dtype="<i8")
        header += struct.pack("<Q", len(bounds))
        rows += bounds.tobytes()
    new_path(stem, ".idx").write_bytes(header + rows)
    np.concatenate(sequences).tofile(f"{stem}.bin")
