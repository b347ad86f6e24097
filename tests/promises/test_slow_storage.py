"""On slow storage many calls are in flight, and the results and the checks are the same."""

import os
import resource
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import padcli
from padcli.base import storage
from padcli.steps import sort_by
from padcli.workers import local
from tests.promises.support import assert_no_litter, tree
from tests.support import cli
from tests.support.datasets import objects, offsets_of
from tests.support.tables import TABLES

ROWS = [np.arange(n, 2 * n + 3 + n % 7, dtype=np.int32) for n in range(40)]


@pytest.fixture
def slow(monkeypatch):
    """A function after which all storage counts as slow."""
    return lambda: monkeypatch.setattr(storage, "SLOW_SECONDS", -1)


def files(save):
    def write():
        for number, row in enumerate(ROWS):
            Path(f"data/s{number // 3}").mkdir(parents=True, exist_ok=True)
            save(f"data/s{number // 3}/u{number}", row)

    return write


def hdf5(**options):
    def save(path, row):
        with h5py.File(f"{path}.h5", "w") as file:
            file.create_dataset("x", data=row, **options)

    return save


def linked(path, row):
    np.save(target := Path(f"{path.replace('/', '-')}.npy").absolute(), row)
    os.symlink(target, f"{path}.npy")


def zarr_chunks():
    group = zarr.open_group("data/a.zarr", mode="w")
    group.create_array("x", data=np.concatenate(ROWS)[:, None].repeat(99, axis=1), chunks=(50, 60))
    group.create_array("by", data=offsets_of(ROWS), chunks=(5,))


SOURCES = {
    "npy": (files(np.save), {"from": "**/{id}.npy"}),
    "links": (files(linked), {"from": "**/{id}.npy"}),
    "pickles": (files(lambda path, row: np.save(path, objects([row, row[1:]]))), {"from": "**/*.npy"}),
    "npz": (files(lambda path, row: np.savez_compressed(path, x=row)), {"from": "**/{id}.npz/x"}),
    "hdf5": (files(hdf5()), {"from": "**/{id}.h5/x"}),
    "gzip hdf5": (files(hdf5(compression="gzip")), {"from": "**/{id}.h5/x"}),
    "zarr arrays": (files(lambda path, row: zarr.save_array(f"{path}.zarr", row)), {"from": "**/{id}.zarr"}),
    "zarr chunks": (zarr_chunks, {"offsets": "by"}),
    "parquet": (files(lambda path, row: TABLES["parquet"](path, {"x": [row, row[1:]]})), {}),
    "jsonl": (files(lambda path, row: TABLES["jsonl"](path, {"x": [row, row[1:]]})), {}),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_format_gives_the_same_files_and_batches(kind, slow):
    write, field = SOURCES[kind]
    write()
    policy = {"fields": {"x": field}, "length": 30, "truncate": "keep_end", "batch": {"size": 4}}
    cli.pad("data", policy=policy, out="local")
    slow()
    cli.pad("data", policy=policy)
    assert tree(records=False) == tree("local", records=False)
    assert "up to date" in cli.pad("data", "-c", "policy.yaml").stdout
    np.testing.assert_equal(list(padcli.batches("data", policy, epoch=1)), list(padcli.open("local", epoch=1)))
    assert_no_litter()


def test_an_output_of_many_chunks_is_read_and_verified(slow):
    rows = [np.full(2**17 + n, n, np.int32) for n in range(14)]
    np.savez("data.npz", x=np.concatenate(rows), by=offsets_of(rows))
    cli.pad("data.npz", "--format", "zarr", policy={"fields": {"x": {"offsets": "by"}}})
    slow()
    for row in padcli.open("out", epoch=1):
        np.testing.assert_array_equal(row["x"][: row["x.lengths"]], rows[row["_index"]])
    Path("out/data.zarr/x/c/3/0").write_bytes(Path("out/data.zarr/x/c/3/0").read_bytes()[::-1])
    assert "x/c/3/0 is damaged" in cli.run("verify", "out", status=1).stderr


@pytest.mark.parametrize("format", ["npy", "hdf5", "zarr"])
def test_an_output_of_many_parts_is_written_replaced_and_read(format, slow):
    files(np.save)()
    policy = {"buckets": 7, "batch": {"size": 2}, "output": {"format": format}}
    cli.pad("data", policy=policy, out="local")
    slow()
    cli.pad("data", policy=policy | {"buckets": 9})
    cli.pad("data", policy=policy)
    assert tree(records=False) == tree("local", records=False)
    np.testing.assert_equal(list(padcli.open("out")), list(padcli.batches("data", policy)))
    assert_no_litter()


def test_calls_wait_side_by_side_only_on_storage_that_is_slow(monkeypatch):
    files(np.save)()
    real, threads = os.open, set()

    def delayed(path, *arguments, **options):
        if str(path).endswith(".npy") and "/data/" in str(path):
            threads.add(threading.get_ident())
            time.sleep(delay)
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", delayed)
    monkeypatch.setattr(storage, "SLOW_SECONDS", 0.004)
    for delay in (0, 0.005):
        assert len(list(padcli.batches("data", {"batch": {"size": 40}}, workers=1))) == 1
        assert (len(threads) > 1) == bool(delay)
    assert threads.isdisjoint(thread.ident for thread in threading.enumerate() if thread is not threading.main_thread())


def test_the_first_error_and_a_change_are_still_reported(slow):
    files(np.save)()
    slow()
    batches = padcli.batches("data", {"batch": {"size": 40}})
    for name in ("s9/u28", "s2/u7"):
        Path(f"data/{name}.npy").write_bytes(Path(f"data/{name}.npy").read_bytes()[:-4])
    with pytest.raises(padcli.DataError, match=r"u7\.npy.*changed"):
        batches[0]
    assert "s2/u7.npy" in cli.pad("data", status=1).stderr
    os.symlink("..", "data/s5/back")
    assert "a cycle" in cli.pad("data", status=1).stderr


@pytest.mark.parametrize("kind", ["npy", "gzip hdf5", "zarr chunks", "parquet"])
def test_a_low_limit_on_open_files_holds(kind, slow):
    write, field = SOURCES[kind]
    write()
    slow()
    spare = len(os.listdir("/dev/fd")) + 40
    cli.pad(
        "data",
        policy={"fields": {"x": field}},
        prepare=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (spare,) * 2),
    )
    assert cli.manifest()["rows"] == 40 * (1 + (kind == "parquet"))


@pytest.mark.parametrize(("options", "make", "most"), [([], "", 14), (["--workers", "1"], "", 1), ([], "-j4", 1)])
def test_hdf5_gets_further_processes_unless_their_number_was_chosen(options, make, most, slow, monkeypatch):
    files(hdf5())()
    counts, results = [], local._results
    monkeypatch.setattr(
        local, "_results", lambda workers, *rest: counts.append(len(workers)) or results(workers, *rest)
    )
    monkeypatch.setenv("MAKEFLAGS", make)
    slow()
    cli.pad("data", *options)
    assert max(counts) == 1 if most == 1 else max(counts) >= most


def test_sequences_that_are_sorted_side_by_side_keep_their_own_values(slow, monkeypatch):
    monkeypatch.setattr(sort_by, "_JOB_BYTES", 2**14)
    rows = [np.random.default_rng(n).permutation(9000) + n for n in range(40)]
    Path("data").mkdir()
    for number, row in enumerate(rows):
        np.save(f"data/{number}.npy", row)
    slow()
    cli.pad("data", "--set", "sort_by=data")
    np.testing.assert_array_equal(cli.arrays()["data"], np.sort(rows))
