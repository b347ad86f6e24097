"""Many files on a model of network storage, against scripts that keep many reads in flight."""

import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks import floor
from benchmarks.bench import Bench, padcli_command, peer_command
from benchmarks.digests import digest_output
from benchmarks.inputs import DOCUMENTS, Content, Dataset
from benchmarks.tables import Cells, Table, comparison, duration
from benchmarks.timing import ROOT, Process

REPEATS, BATCH_SIZE = 5, 32
FRAMES = Content("float32", ("time", 40), 256)
NPY_FILES = Dataset("npy_files", FRAMES, 12_000)
ZARR_CHUNKS = Dataset("zarr_small_chunks", FRAMES, 8_700)
HDF5_FILES = Dataset("hdf5_files", FRAMES, 3_000)
TOKEN_FILES = Dataset("npy_files", DOCUMENTS, 12_000)


def remote(bench: Bench, dataset: Dataset) -> Path:
    """The dataset, saved under the name that the model slows down."""
    (folder := bench.new_folder() / "remote-disk").mkdir()
    source = dataset.save(folder, bench.rng(dataset))
    floor.read_all(source)
    return source


def pad_row(bench: Bench, model: Path, dataset: Dataset, peer_job: str) -> Cells:
    dataset, out = bench.scaled(dataset), bench.out
    source = remote(bench, dataset)
    local = Process(bench.pad_command(source, dataset.policy(), out), out, digest_output)
    peer = peer_command(peer_job, "pools", source=source, out=out, width=dataset.content.width)
    contenders = {"padcli": replace(local, preload=model), "Peer": Process(peer, out, digest_output, preload=model)}
    times = bench.race(contenders | {"local": local}, REPEATS)
    files = {"Files": f"{sum(1 for _ in floor.files_under(source)):,}"}
    return files | comparison(times) | {"padcli on the local disk": duration(times["local"])}


def rerun_row(bench: Bench, model: Path) -> Cells:
    dataset = bench.scaled(NPY_FILES)
    source = remote(bench, dataset)
    local = Process(bench.pad_command(source, dataset.policy(), bench.new_folder() / "out"))
    local.run()
    peer = Process(peer_command("stat", "pools", source=source), preload=model)
    times = bench.race({"padcli": replace(local, preload=model), "Peer": peer, "local": local}, REPEATS)
    return {"Files": f"{dataset.count:,}"} | comparison(times) | {"padcli on the local disk": duration(times["local"])}


def epoch_row(bench: Bench, model: Path) -> Cells:
    """Each side times itself, as the peer's imports alone take seconds."""
    dataset = bench.scaled(TOKEN_FILES)
    source, policy = remote(bench, dataset), dataset.policy(batch={"size": BATCH_SIZE, "order": "shuffle"})
    local = Process(peer_command("padcli_epoch", "pools", source=source, policy=policy))
    peer = peer_command("loader_epoch", "pools", source=source, width=dataset.content.width, batch_size=BATCH_SIZE)
    contenders = {"padcli": replace(local, preload=model), "Peer": Process(peer, preload=model), "local": local}
    reports = {name: [] for name in contenders}
    for _ in range(bench.repeats(REPEATS)):
        for name, process in contenders.items():
            process.run()
            reports[name].append(json.loads(process.stdout))
    if len({report["total"] for own in reports.values() for report in own}) > 1:
        bench.problems.append("the results differ")
    times = {name: statistics.median(report["seconds"] for report in own) for name, own in reports.items()}
    return {"Files": f"{dataset.count:,}"} | comparison(times) | {"padcli on the local disk": duration(times["local"])}


def command_row(bench: Bench, model: Path, command: str) -> Cells:
    dataset = bench.scaled(NPY_FILES)
    source = remote(bench, dataset)
    if command == "verify":  # which also looks at every source
        out = source.parent / "remote-disk.out"
        Process(bench.pad_command(source, dataset.policy(output={"format": "zarr"}), out)).run()
        source = out
    local = Process(padcli_command(command, source))
    times = bench.race({"padcli": replace(local, preload=model), "local": local}, REPEATS)
    return {
        "Files": f"{dataset.count:,}",
        "padcli": duration(times["padcli"]),
        "padcli on the local disk": duration(times["local"]),
    }


def tables(bench: Bench):
    if (compiler := shutil.which("cc")) is None:
        print("The section network needs a C compiler, cc, for its model of slow storage.", file=sys.stderr)
        return
    model = bench.disk / "slow_storage.so"
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", ROOT / "benchmarks/slow_storage.c", "-o", model], check=True)
    model = model.resolve()
    table = Table(
        "A model of network storage",
        "Each open, stat, listing and first read of a source takes 1 ms, and calls wait side by side. This is a model, "
        "and no measurement of NFS: it has no cache and no limit on bandwidth, and the output goes to the local disk. "
        f"Medians of {bench.repeats(REPEATS)}. The epoch includes the scan, and leaves out the imports.",
    )
    bench.row(table, ".npy files, against `np.load` on 32 threads", pad_row, model, NPY_FILES, "npy_files")
    bench.row(table, "Zarr chunks, against zarr-python with 32 at once", pad_row, model, ZARR_CHUNKS, "zarr_chunks")
    bench.row(table, "HDF5 files, against h5py on 16 processes", pad_row, model, HDF5_FILES, "hdf5_files")
    bench.row(table, "An up-to-date rerun, against `stat` on 32 threads", rerun_row, model)
    bench.row(table, "A shuffled epoch of `batches`, against a DataLoader with 8 workers", epoch_row, model)
    for command in ("inspect", "stats", "verify"):
        bench.row(table, f"`{command}`", command_row, model, command)
    yield table
