"""A real Dask scheduler and two worker processes give the files of a local run."""

import os
import pickle
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

from padcli.workers import cluster
from tests.promises.support import CODECS, assert_holds, assert_no_litter, padded, save, stored_as, take_route, tree
from tests.support.cli import ROOT, pad
from tests.support.tables import TABLES

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# The first worker to find the file `doom` dies when it has written a task's tiles, before it reports them.
PRELOAD = """
import os, signal

def fsync(descriptor, real=os.fsync):
    try:
        os.remove("doom")
    except FileNotFoundError:
        return real(descriptor)
    os.kill(os.getpid(), signal.SIGKILL)

os.fsync = fsync
"""
ROWS = [np.arange(n, n + 1 + n * 7 % 11, dtype=np.int32) for n in range(30)]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and the workers' folder, which is not the client's."""
    folder = tmp_path_factory.mktemp("dask")
    (folder / "doomed.py").write_text(PRELOAD)
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *LOOPBACK]
            options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        def logged(process, words):
            return next(line for line in process.stderr if words in line).split()[-1]

        address = logged(start("scheduler", "--port", "0"), "Scheduler at:")
        options = ["--no-nanny", "--nthreads", "2", "--preload", "doomed.py", "--local-directory", "."]
        for worker in [start("worker", address, *options) for _ in range(2)]:
            logged(worker, "Registered to:")
        yield address, folder


def assert_same_as_local(address, *arguments, **options):
    pad(*arguments, out="local", **options)
    pad(*arguments, "--scheduler", address, **options)
    assert tree(records=False) == tree("local", records=False)
    assert_no_litter()


@pytest.mark.parametrize("kind", ["parquet", "ipc-stream", "jsonl"])
def test_tables(dask, kind):
    for shard in "ab":
        TABLES[kind](f"data/{shard}", {"x": ROWS, "y": list(range(len(ROWS)))})
    assert_same_as_local(dask[0], "data", policy={"fields": {"x": {}, "y": {"dims": []}}})


def write_layouts():
    """One field in each way of holding sequences by position."""
    os.mkdir("data")
    values, offsets = np.concatenate(ROWS), np.cumsum([0, *map(len, ROWS)])
    np.save("data/objects.npy", np.array(ROWS, object))
    np.savez_compressed("data/zipped.npz", values=values, offsets=offsets)
    np.savez("data/grouped.npz", values=values, ids=np.repeat(np.arange(len(ROWS)), np.diff(offsets)))
    with h5py.File("data/rows.h5", "w") as file:
        file.create_dataset("vlen", data=np.array(ROWS, object), dtype=h5py.vlen_dtype(np.int32))
        file.create_dataset("values", data=values, compression="gzip")
        file["offsets"] = offsets
    group = zarr.open_group("data/flat.zarr", mode="w")
    group.create_array("values", data=values, chunks=(50,))
    group.create_array("offsets", data=offsets)
    fields = {
        name.partition(".")[0]: {"from": f"{name}/values", "offsets": f"{name}/offsets"}
        for name in ("zipped.npz", "rows.h5", "flat.zarr")
    }
    fields["grouped"] = {"from": "grouped.npz/values", "group_by": "grouped.npz/ids"}
    return fields | {"objects": {"from": "objects.npy"}, "vlen": {"from": "rows.h5/vlen", "mask": True}}


def test_layouts_and_policies(dask):
    fields = write_layouts()
    for settings in [
        {"length": 6, "truncate": "random", "protect_end": 1, "pad_mode": "reflect"},
        {"buckets": 2, "batch": {"size": 4, "order": "shuffle"}, "output": {"format": "hdf5"}},
        {"length": 8, "truncate": "split", "pack": True, "output": {"format": "zarr"}},
    ]:
        assert_same_as_local(dask[0], "data", policy={"fields": fields, "dims": ["t"], "sort_by": False, **settings})


def test_composed_and_normalised_fields(dask):
    TABLES["parquet"]("data/a", {"a": ROWS, "b": ROWS[::-1], "odd": [row % 2 for row in ROWS]})
    Path("stats.json").write_text('{"z": {"mean": 3, "std": 2}}')
    fields = {
        "x": {"concatenate": [1, "a", "b"], "dims": ["t"]},
        "y": {"concatenate": [1, {"from": "a", "where": "odd"}, "b"], "dims": ["t"], "ignore": -1},
        "z": {"from": "a", "dims": ["u"], "dtype": "float32", "normalize": "stats.json", "fill_nan": 0},
    }
    policy = {"fields": fields, "axes": {"t": {"length": 9}}, "shorten": {"a": "keep_end", "b": "keep_start"}}
    assert_same_as_local(dask[0], "data", policy=policy)


@pytest.mark.parametrize("cut", ["spread", "random_subset"])
def test_channels_categories_skips_and_thinning(dask, cut):
    ids = np.repeat(np.arange(len(ROWS)), [len(row) for row in ROWS])
    values = np.concatenate(ROWS)
    events = {
        "site": ids % 2,
        "id": ids,
        "t": -values,
        "a": values,
        "b": 2 * values,
        "code": ["up", "down", "up"] * len(ids),
    }
    TABLES["parquet"]("data/events", {name: list(column[: len(ids)]) for name, column in events.items()})
    TABLES["parquet"]("data/drugs", {"site": [1, 1], "id": [3, 3], "t": [2, 1], "dose": [5, 6]})
    fields = {
        "both": {"from": "events.parquet", "channels": ["a", "b"], "dims": ["t", "_"], "skip_start": 1},
        "code": {"categories": ["up", "down"], "pad_value": -1, "dims": ["t"], "skip_end": 1},
        "dose": {"dims": ["doses"], "optional": True},
    }
    policy = {
        "fields": fields,
        "group_by": ["site", "id"],
        "sort_by": "t",
        "axes": {"t": {"length": 4, "truncate": cut}},
    }
    assert_same_as_local(dask[0], "data", policy=policy)


def test_inferred_arrays_in_containers(dask):
    with h5py.File("groups.h5", "w") as file:
        for number, row in enumerate(ROWS):
            file[f"demo_{number}/data"] = row
    assert_same_as_local(dask[0], "groups.h5")
    assert_holds(padded(ROWS))


def test_every_format(dask):
    save()
    for format, codec in CODECS:
        assert_same_as_local(dask[0], "data", *stored_as(format, codec))
        assert_holds(padded())


@pytest.mark.parametrize("format", ["npy", "hdf5"])
def test_a_large_output_is_joined_with_direct_writes(dask, format):
    sequences = save([np.arange(length) for length in (1_100_001, 3, 0, 70_000)])
    assert_same_as_local(dask[0], "data", "--format", format, prepare=lambda: take_route("direct"))
    assert_holds(padded(sequences))


def test_an_error_on_a_worker_is_the_local_error(dask):
    save([np.array([1]), np.array([2, 300])])
    options = ("data", "--set", "dtype=int8")
    assert pad(*options, "--scheduler", dask[0], status=1).stderr == pad(*options, status=1).stderr
    assert os.listdir() == ["data"]


def test_a_worker_is_killed_mid_job(dask):
    save()
    (dask[1] / "doom").touch()
    assert_same_as_local(dask[0], "data", "--length", 2_500_000)
    assert not (dask[1] / "doom").exists()


def test_a_task_carries_only_its_slice_of_the_plan(dask):
    def log_sizes():
        def run(self, tasks, light=False, real=cluster.ClusterWorkers.run):
            with open("sizes", "a") as log:
                print(*(len(pickle.dumps(task)) for task in tasks), file=log)
            return real(self, tasks, light)

        cluster.ClusterWorkers.run = run

    np.savez("flat.npz", values=np.ones(20_000, np.int8), offsets=np.arange(20_001))
    pad("flat.npz", "--set", "output.shard_rows=5000", "--length", 2, "--scheduler", dask[0], prepare=log_sizes)
    assert 5000 < max(map(int, Path("sizes").read_text().split())) < 5000 * 80


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer(listening):
    save()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = pad("data", "--scheduler", address, status=1, prepare=lambda: setattr(cluster, "CONNECT_SECONDS", 0.2))
    assert result.stderr.startswith(f"Error: No Dask scheduler answers at {address}")
    assert os.listdir() == ["data"]


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:x", "nothing://127.0.0.1:1"])
def test_a_mistyped_address(address):
    save()
    assert "tcp://HOST:PORT" in pad("data", "--scheduler", address, status=2).stderr


def test_without_the_extra():
    save()
    result = pad("data", "--scheduler", "127.0.0.1:1", status=2, prepare=lambda: sys.modules.update(distributed=None))
    assert "[dask]" in result.stderr
