"""Every way in which an .npy or plain HDF5 file gets written gives the same bytes, and fails as cleanly."""

import errno
import fcntl
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import zarr

from padcli.outputs import writer
from padcli.workers.local import LocalWorkers
from tests.promises.support import (
    ROUTES,
    assert_holds,
    assert_no_litter,
    before_call,
    before_receipt,
    kill,
    padded,
    save,
    take_route,
    tree,
)
from tests.support.cli import arrays, pad, run

WIDTH = 75_001  # rows of 300 kB, which end within a page; 60 of them make two tasks


def sparse_sequences():
    """Real zeros too, with a lone value among them at each place in a page that matters."""
    rng = np.random.default_rng(0)
    sequences = [rng.integers(1, 99, length, np.int32) for length in (WIDTH, 0, *rng.integers(0, WIDTH, 50))]
    for place in (0, 1, 991, 992, 993, 1023, 40_000, WIDTH - 1):
        sequences.append(np.zeros(WIDTH, np.int32))
        sequences[-1][place] = -(2**31)
    return sequences


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    return folder, save(sparse_sequences(), folder)


@pytest.mark.parametrize(("format", "value"), [("npy", 0), ("npy", -1), ("hdf5", 0)])
def test_every_route_gives_the_same_files(source, format, value):
    folder, sequences = source
    options = (folder, "--format", format, "--pad-value", value, "--workers", 2)
    for route in ROUTES:
        pad(*options, out=route, prepare=lambda route=route: take_route(route))
    assert_holds(padded(sequences, value=value), "direct")
    run("verify", "direct")
    expected = tree("cached", records=False)
    assert [route for route in ROUTES if tree(route, records=False) != expected] == []


def test_arrays_at_odd_offsets_of_one_file():
    fields = {
        "bytes": [np.full(length, 7, np.int8) for length in (1, 0, 500_001)],
        "doubles": [np.full((length, 3), -0.0) for length in (70_001, 1, 2)],
        "few": [np.arange(length, dtype=np.int16) for length in (3, 1, 2)],
    }
    for name, sequences in fields.items():
        save(sequences, f"data/{name}")
    policy = {"fields": {name: {"from": name + "/{id}.npy", "dims": [name], "positions": True} for name in fields}}
    pad("data", "--format", "hdf5", policy=policy, prepare=lambda: take_route("direct"))
    stored = arrays()
    assert [name for name in fields if stored[name].tobytes() != padded(fields[name]).tobytes()] == []
    assert stored["doubles.positions"][0].tolist() == list(range(70_001))
    run("verify", "out")


@pytest.mark.parametrize("route", ["cached", "direct"])
def test_tasks_that_run_twice(source, route):
    def prepare():
        take_route(route)
        once = LocalWorkers.run

        def twice(workers, tasks, light=False):
            return once(workers, [lambda task=task: [task(), task()][1] for task in tasks], light)

        LocalWorkers.run = twice

    pad(source[0], prepare=prepare)
    assert_holds(padded(source[1]))
    run("verify", "out")


@pytest.mark.parametrize("route", ROUTES)
def test_a_killed_run_is_resumed_whatever_it_left(source, route):
    def prepare():
        take_route(route)
        before_receipt(kill(), 1)()

    options = (source[0], "--set", "output.shard_rows=30")
    pad(*options, status=-signal.SIGKILL, prepare=prepare)
    (unfinished,) = Path("out/.padcli").glob("new-*/part-00001/data.npy")
    unfinished.write_bytes(b"\xff" * 10**7)  # it must not show through where zeros are not written
    assert "Kept 1 finished part" in pad(*options, prepare=lambda: take_route(route)).stdout
    assert_holds(padded(source[1]))
    assert_no_litter()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("format", ["npy", "hdf5"])
def test_a_disk_that_fills_after_the_check_for_room(disk, source, route, format):
    def prepare():
        take_route(route)
        roomy = os.statvfs(".")
        os.statvfs = lambda path: roomy

    disk("3m")
    save()
    pad("data", out="disk")
    before = tree("disk")
    result = pad(source[0], "--format", format, out="disk", status=1, prepare=prepare)
    assert result.stderr.startswith("Error: Cannot write disk: No space left")
    assert tree("disk") == before


@pytest.mark.parametrize("call", ["pwrite", "fsync"])
@pytest.mark.parametrize("route", ["cached", "direct"])
def test_one_failure_of_the_disk_fails_the_run(source, route, call):
    def fail():
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    def is_the_data(descriptor, *arguments):
        return os.fstat(descriptor).st_size > 10**7

    def prepare():
        take_route(route)
        before_call(os, call, fail, is_the_data)()

    assert "Input/output error" in pad(source[0], status=1, prepare=prepare).stderr
    assert os.listdir() == []


@pytest.mark.skipif(not hasattr(fcntl, "F_GET_SEALS"), reason="needs Linux")
def test_an_output_on_tmpfs_needs_no_more_room_to_be_read(disk, source, monkeypatch):
    monkeypatch.setattr(writer, "CACHED_BYTES", 0)
    disk("20m")
    pad(source[0], out="disk")
    free = os.statvfs("disk").f_bavail
    np.testing.assert_array_equal(np.load("disk/data.npy", mmap_mode="r"), padded(source[1]))
    assert os.statvfs("disk").f_bavail == free


def save_by_column():
    """A Zarr array that is decoded to one scratch file by several tasks, each of which writes parts of its pages."""
    values = np.random.default_rng(0).integers(1, 99, (1_100_000, 4))
    group = zarr.open_group("data.zarr", mode="w")
    group.create_array("x", data=values, chunks=(len(values), 1), compressors=None)
    group.create_array("lengths", data=np.full(100, 11_000))
    return values.reshape(100, -1, 4)


def log_reservations():
    """As glibc does where a file system has no fallocate, but note each call, and whether it would lose data."""

    def emulate(descriptor, offset, size):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        with open("reserved", "a") as log:
            print(os.path.basename(path), np.fromfile(path, "u1").any(), file=log)
        os.pwrite(descriptor, b"\0", offset + size - 1)

    os.posix_fallocate = emulate


def test_room_in_a_shared_scratch_file_is_reserved_once_before_any_write():
    expected = save_by_column()
    pad("data.zarr", "--workers", 3, policy={"from": "x", "lengths": "lengths"}, prepare=log_reservations)
    assert [line.split()[1] for line in Path("reserved").read_text().splitlines()] == ["False"]
    assert_holds(expected)


@pytest.mark.parametrize("layout", ["by column", "scattered groups"])
def test_scratch_files_where_no_room_can_be_reserved(layout):
    def unsupported(*arguments):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    if layout == "by column":
        source, policy, expected = "data.zarr", {"from": "x", "lengths": "lengths"}, save_by_column()
    else:
        np.savez(source := "data.npz", x=[1, 2, 3, 4], ids=[1, 0, 1, 0])
        policy, expected = {"from": "x", "group_by": "ids", "sort_by": False}, np.array([[2, 4], [1, 3]])
    pad(source, policy=policy, prepare=lambda: setattr(os, "posix_fallocate", unsupported))
    assert_holds(expected)
