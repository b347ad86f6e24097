"""Ten times the usual size, and inputs that are awkward for memory or time."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numcodecs import VLenArray

from benchmarks.bench import Bench, padcli_command
from benchmarks.inputs import ARROW, FEATURES, FLAT, FLAT_TOKENS, JSON_LINES, PARQUET, Dataset
from benchmarks.tables import CORES, Cells, Table, duration, number, ratio, size
from benchmarks.timing import Process

REPEATS = 3
MASKED = {"fields": {"data": {"from": "values", "padded_mask": "mask", "dims": ["time"]}}}
FIRST_BATCH = "import json, sys, padcli; padcli.batches(sys.argv[1], json.loads(sys.argv[2]), epoch=0)[0]"
EPOCH = "import collections, json, sys, padcli; collections.deque({}, maxlen=0)"
STREAMED_EPOCH = EPOCH.format("padcli.batches(sys.argv[1], json.loads(sys.argv[2]), epoch=0)")
STORED_EPOCH = EPOCH.format("padcli.open(sys.argv[1])")


def memory_cells(process: Process, rows: int, named_sequences: int = 0) -> Cells:
    seconds, peak = process.time_and_memory()
    promised = CORES * 256 * 2**20 + 100 * rows + 500 * named_sequences
    return {"Time": duration(seconds), "Memory": size(peak), "Promised at most": size(promised)}


def pad_job(bench: Bench, source: Path, policy: dict, status: int = 0) -> Process:
    return Process(bench.pad_command(source, policy, bench.out), bench.out, status=status)


def tenfold_row(bench: Bench, dataset: Dataset, repeats: int) -> Cells:
    """With no `repeats`, the times are those of the runs whose memory is sampled."""
    usual = bench.scaled(dataset)
    tenfold = replace(usual, count=10 * usual.count)
    processes = {"usual": bench.padcli_pad(usual, bench.out), "tenfold": bench.padcli_pad(tenfold, bench.out)}
    times, peaks = {}, {}
    for name, process in processes.items():
        times[name], peaks[name] = process.time_and_memory()
    if repeats:
        times = bench.race(processes, repeats)
    serial, parallel = processes["tenfold"].own_cpu_seconds, processes["tenfold"].workers_cpu_seconds
    return {
        "Sequences": f"{tenfold.count:,}",
        "Time": duration(times["tenfold"]),
        "Over a tenth's": ratio(times["tenfold"] / times["usual"]),
        "Memory": size(peaks["tenfold"]),
        "A tenth's": size(peaks["usual"]),
        "CPU time in one process": f"{duration(serial)}, {number(100 * serial / (serial + parallel), '.0f', ' %')}",
    }


def epoch_row(bench: Bench, stored: bool, widths: dict) -> Cells:
    """One epoch in batches of 16. Stored sequences are skewed and ascending, so that the widest batches come last."""
    cells = {}
    for name, count in {"10,000": bench.count(10_000), "100,000": bench.count(100_000)}.items():
        rng, source = bench.rng(("epoch", count)), bench.new_folder()
        lengths = np.where(rng.random(count) < 0.02, 3000, 1) if stored else 0
        lengths = lengths + rng.integers(20, 41 if stored else 301, count)
        np.save(source / "offsets.npy", np.append(0, lengths.cumsum()))
        np.lib.format.open_memmap(source / "values.npy", "w+", np.float32, (int(lengths.sum()), 80))
        batch = {"size": 16, "order": "ascending" if stored else "shuffle"}
        policy = {"fields": {"data": FLAT | {"dims": ["time"]}}, "batch": batch} | widths
        if stored:
            Process(bench.pad_command(source, policy, padded := bench.new_folder() / "padded")).run()
            epoch = Process(["-c", STORED_EPOCH, padded])
        else:
            epoch = Process(["-c", STREAMED_EPOCH, source, json.dumps(policy)])
        cells[f"{name} sequences"] = size(epoch.time_and_memory()[1])
    return cells


def masked_arrays(rows: int, width: int) -> dict[str, np.ndarray]:
    mask = np.ones((rows, width), bool)
    mask[:, 1] = False  # a hole, so that the data has to be gathered
    mask[1:, width // 2 :] = False
    return {"values": np.ones((rows, width), np.float32), "mask": mask}


def long_masked_rows(bench: Bench) -> Cells:
    source = bench.new_folder()
    for name, array in masked_arrays(1, bench.count(150_000_000)).items():
        np.save(source / f"{name}.npy", array)
    return memory_cells(pad_job(bench, source, MASKED), 1)


def save_by_column(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """HDF5 in which each column of a 2-D array is one compressed chunk."""
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            chunks = (len(array), 1)[: array.ndim]
            file.create_dataset(name, data=array, chunks=chunks, compression="lzf")


def masked_by_column(bench: Bench) -> Cells:
    source, rows = bench.new_folder() / "source.h5", bench.count(300_000)
    save_by_column(source, masked_arrays(rows, 512))
    return memory_cells(pad_job(bench, source, MASKED), rows)


def masked_in_fortran_order(bench: Bench) -> Cells:
    source, rows = bench.new_folder() / "source.npz", bench.count(300_000)
    np.savez(source, **{name: array.astype(np.int32, order="F") for name, array in masked_arrays(rows, 512).items()})
    return memory_cells(pad_job(bench, source, MASKED), rows)


def grouped_by_column(bench: Bench) -> Cells:
    source, groups = bench.new_folder() / "source.h5", bench.count(12_000)
    ids = bench.rng("groups").permutation(np.arange(groups).repeat(100))
    save_by_column(source, {"values": np.ones((len(ids), 128), np.float32), "ids": ids})
    policy = {"fields": {"data": {"from": "values", "group_by": "ids", "dims": ["time"]}}, "sort_by": False}
    return memory_cells(pad_job(bench, source, policy), groups, groups)


def zarr_vlen_rows(bench: Bench) -> Cells:
    """Written file by file, as zarr-python 3 has no `VLenArray`."""
    source, chunk_rows, chunks = bench.new_folder() / "source.zarr", bench.count(50_000), 100
    (source / "values").mkdir(parents=True)
    (source / ".zgroup").write_text(json.dumps({"zarr_format": 2}))
    codec = VLenArray("<i4")
    metadata = {"zarr_format": 2, "shape": [chunks * chunk_rows], "chunks": [chunk_rows], "dtype": "|O", "order": "C"}
    metadata |= {"filters": [codec.get_config()], "compressor": None, "fill_value": None}
    (source / "values/.zarray").write_text(json.dumps(metadata))
    chunk = codec.encode(np.fromiter((np.ones(1 + row % 64, "<i4") for row in range(chunk_rows)), object))
    for position in range(chunks):
        (source / f"values/{position}").write_bytes(chunk)
    policy = {"fields": {"data": {"from": "values", "dims": ["time"]}}}
    return memory_cells(pad_job(bench, source, policy), chunks * chunk_rows)


def one_long_sequence(bench: Bench, dtype: type, length: int) -> Path:
    """A flat source whose values are a sparse file of zeros."""
    source = bench.new_folder()
    np.save(source / "offsets.npy", [0, length])
    np.lib.format.open_memmap(source / "values.npy", "w+", dtype, (length,))
    return source


def unpad_long_sequence(bench: Bench) -> Cells:
    source, padded = one_long_sequence(bench, np.float32, bench.count(200_000_000)), bench.new_folder() / "padded"
    policy = {"fields": {"data": FLAT | {"dims": ["time"]}}, "output": {"format": "zarr"}}
    Process(bench.pad_command(source, policy, padded)).run()
    return memory_cells(Process(padcli_command("unpad", padded, "-o", bench.out), bench.out), 1)


def refuse_heavy_overlap(bench: Bench) -> Cells:
    width = 2**20
    source = one_long_sequence(bench, np.float32, width + max(bench.count(200_000_000), 2_000_000))
    policy = {"fields": {"data": FLAT | {"dims": ["time"]}}, "length": width, "truncate": "split", "overlap": width - 1}
    return memory_cells(pad_job(bench, source, policy, status=1), 1)


def first_batch_of_windows(bench: Bench) -> Cells:
    episodes = bench.scaled(Dataset("npy_flat", FEATURES, 10_000))
    source = bench.source(episodes)
    windows = {"length": 64, "truncate": "split", "overlap": 63, "pad_after": 63}
    policy = episodes.policy(**windows, batch={"size": 32, "order": "shuffle"})
    rows = int(np.load(source / "offsets.npy")[-1])  # a window starts at each step
    return memory_cells(Process(["-c", FIRST_BATCH, source, json.dumps(policy)]), rows)


def one_row_batches(bench: Bench) -> Cells:
    source, rows = bench.new_folder() / "source.arrow", bench.count(200_000)
    offsets = np.append(0, bench.rng("one row").integers(1, 60, rows).cumsum())
    table = pa.table({"data": pa.LargeListArray.from_arrays(offsets, np.ones(offsets[-1], np.int32))})
    with pa.ipc.new_file(str(source), table.schema) as writer:
        writer.write_table(table, 1)
    return memory_cells(pad_job(bench, source, {"from": "data"}), rows)


def mostly_nulls(bench: Bench) -> Cells:
    source, groups = bench.new_folder() / "source.parquet", bench.count(400_000)
    ids = np.arange(groups, dtype=np.int32).repeat(100)
    pq.write_table(pa.table({"ids": ids, "data": pa.array(ids, mask=ids % 10 > 0)}), source)
    policy = {"from": "data", "group_by": "ids", "sort_by": False, "missing": "drop"}
    return memory_cells(pad_job(bench, source, policy), groups, groups)


def exclude_many_names(bench: Bench) -> Cells:
    dataset = bench.scaled(Dataset("npy_files", FLAT_TOKENS.content, 16_000))
    source = bench.source(dataset)
    names = sorted(path.name for path in source.iterdir())[::4]
    return memory_cells(pad_job(bench, source, dataset.policy(exclude=names)), dataset.count, dataset.count)


def refuse_long_policy(bench: Bench) -> Cells:
    policy = {"exclude": [1] * 300_000}  # past the limit on values, and within that on bytes
    return memory_cells(pad_job(bench, one_long_sequence(bench, np.uint8, 1), policy, status=2), 1)


AWKWARD = {
    "`padded_mask`, a row of 600 MB": long_masked_rows,
    "`padded_mask`, 600 MB chunked by column": masked_by_column,
    "`padded_mask`, 600 MB in Fortran order in an .npz": masked_in_fortran_order,
    "`group_by`, 600 MB chunked by column": grouped_by_column,
    "A Zarr `VLenArray` of 5 million rows": zarr_vlen_rows,
    "An Arrow file of 200,000 one-row batches": one_row_batches,
    "A long table of 40 million rows, 90 % of them nulls": mostly_nulls,
    "`unpad` of one 800 MB sequence from Zarr": unpad_long_sequence,
    "The first of `padcli.batches`, stride-1 windows over 1 GB": first_batch_of_windows,
    "Refusing a `split` into 200 million rows that cannot fit": refuse_heavy_overlap,
    "Refusing a policy of 300,000 values": refuse_long_policy,
    "`exclude` of 4,000 names among 16,000 files": exclude_many_names,
}


def tables(bench: Bench):
    table = Table(
        "At ten times the size",
        f"Flat .npy has medians of {bench.repeats(REPEATS)}, and the tables single runs. The last column is the CPU "
        "time of padcli's first process, which more cores do not shorten, and its share of the whole run's.",
    )
    bench.row(table, "Flat .npy", tenfold_row, FLAT_TOKENS, REPEATS)
    for name, dataset in {"Parquet": PARQUET, "Arrow IPC": ARROW, "JSON Lines": JSON_LINES}.items():
        bench.row(table, name, tenfold_row, dataset, 0)
    yield table

    table = Table("Memory in an epoch", "Single runs over (T, 80) float32 features, in batches of 16.")
    for function in ("batches", "open"):
        for name, widths in {"`buckets: 4`": {"buckets": 4}, "`length: batch`": {"length": "batch"}}.items():
            bench.row(table, f"`{function}` with {name}", epoch_row, function == "open", widths)
    yield table

    table = Table("Awkward inputs", "Single runs, beside the memory that [promise 7](promises.md) allows.")
    for name, measure in AWKWARD.items():
        bench.row(table, name, measure)
    yield table
