"""`padcli unpad` checks every byte, and gives its whole result or nothing."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.promises.support import (
    FORKED,
    ROUTES,
    at_step,
    before_call,
    kill,
    save,
    stored_as,
    take_route,
    tree,
    while_filling,
)
from tests.support.cli import manifest, pad, run

FILES = ["_index.npy", "data.offsets.npy", "data.values.npy"]
MOVING = (("replace", "state.json.new"), ("rename", "fsync", "remove"))


def unpad(out="out", folder="ragged", **options):
    return run("unpad", out, "-o", folder, "--workers", 2, **options)


def while_copying(action):
    return while_filling(action, "data.values")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Outputs whose values take two tasks to write, and those values. Long runs of them are zeros."""
    folder = tmp_path_factory.mktemp("large")
    sequences = [np.arange(1_000_001 - 7 * n, dtype=np.int32) * (n % 2) for n in range(5)]
    save(sequences, folder / "data")
    for format in ("npy", "zarr"):
        pad(folder / "data", "--format", format, out=folder / format)
    return folder, np.concatenate(sequences)


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_values(large, route):
    unpad(large[0] / "npy", prepare=lambda: take_route(route))
    assert sorted(os.listdir("ragged")) == ["_ids.json", *FILES]
    np.testing.assert_array_equal(np.load("ragged/data.values.npy"), large[1], strict=True)


@pytest.mark.parametrize(
    ("format", "route"), [("npy", "cached"), ("npy", "direct"), ("npy", "macos"), ("zarr", "cached")]
)
def test_a_full_disk(disk, large, format, route):
    disk("3m")
    result = unpad(large[0] / format, "disk/new/ragged", status=1, prepare=lambda: take_route(route))
    assert result.stderr.startswith("Error: Cannot write disk/new/ragged: No space left")
    assert os.listdir("disk") == []


def test_padding_takes_no_room_on_the_way(disk):
    disk("1m")
    sequences = save()
    pad("data", *FORKED, "--format", "zarr", "--set", "batch.order=shuffle")
    unpad(folder="disk")
    np.testing.assert_array_equal(np.load("disk/data.values.npy"), np.concatenate(sequences))


@pytest.mark.parametrize(
    "options",
    [
        ("--set", "mask=true", "--set", "output.shard_rows=2"),
        ("--set", "batch.order=descending"),
        stored_as("hdf5"),
        stored_as("hdf5", "gzip"),
        stored_as("zarr"),
    ],
)
def test_damage_in_any_block_is_found(options):
    save()
    pad("data", *options)
    for file, record in manifest()["files"].items():
        path = Path("out", file)
        sound = path.read_bytes()
        for stop, _ in record["xxh3"]:
            path.write_bytes(sound[: stop - 1] + bytes([sound[stop - 1] ^ 1]) + sound[stop:])
            assert f"{file} is damaged" in unpad(status=1).stderr
            assert not os.path.exists("ragged")
        path.write_bytes(sound)


@pytest.mark.parametrize("lengths", [(0, 0), (1, 0), (2, 1, 2)])
def test_damage_is_found_where_nothing_is_read(lengths):
    save([np.ones((length, 300_000), np.int32) for length in lengths])
    pad("data", "--length", 8, "--set", "dims=[t]")
    with open("out/data.npy", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\1")
    assert "data.npy is damaged" in unpad(status=1).stderr


def test_an_output_that_is_rebuilt_meanwhile():
    def replace_values():
        shutil.copy("other/data.npy", "out/data.npy")

    save()
    pad("data", "--set", "batch.order=descending")
    pad("data", out="other")
    os.utime("out/data.npy", (1, 1))
    assert "changed while it was read" in unpad(status=1, prepare=while_copying(replace_values)).stderr
    assert not os.path.exists("ragged")


def test_a_signal_or_a_dead_worker_leaves_nothing(large):
    assert "worker process died" in unpad(large[0] / "npy", status=1, prepare=while_copying(kill())).stderr
    unpad(large[0] / "npy", status=143, prepare=before_call(os, "fork", kill(signal.SIGTERM)))
    assert os.listdir() == []


def test_an_error_at_every_step_of_moving_in():
    def fail():
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    save()
    pad("data")
    for step in range(len(FILES) + 3):  # the syncs before and after, and the record's removal
        assert "Input/output error" in unpad(status=1, prepare=at_step(step, fail, *MOVING)).stderr
        assert not os.path.exists("ragged")


def test_the_same_command_finishes_after_a_kill_at_any_step():
    save()
    pad("data", "--format", "zarr")
    unpad(folder="clean")
    for step in itertools.count():
        shutil.rmtree("ragged", ignore_errors=True)
        unpad(status=-signal.SIGKILL, prepare=at_step(step, kill(), ("mkdir", ""), ("mkdir", "rename", "fsync")))
        is_whole = os.path.exists("ragged/_index.npy")
        assert not is_whole or tree("ragged", records=False) == tree("clean")
        unpad()
        assert tree("ragged") == tree("clean")
        if is_whole:
            break
    assert step > 8


def test_a_file_that_was_changed_after_a_kill_stays():
    save()
    pad("data")
    unpad(status=-signal.SIGKILL, prepare=before_call(os, "rename", kill(), lambda _, to: to.endswith("_index.npy")))
    Path("ragged/data.values.npy").write_text("mine")
    assert "new or empty" in unpad(status=2).stderr
    assert Path("ragged/data.values.npy").read_text() == "mine"
