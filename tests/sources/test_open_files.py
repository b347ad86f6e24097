"""HDF5 files that another process or padcli's caller has open, and how many files padcli itself keeps open."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import h5py
import numpy as np
import pytest

import padcli
from tests.support.datasets import assert_padded, assert_refused, offsets_of, pad_field, padded, ragged, save_hdf5

TOKENS = ragged([3, 0, 5, 2])
FLAT = {"x": np.concatenate(TOKENS), "offsets": offsets_of(TOKENS)}
POLICY = {"fields": {"x": {"offsets": "offsets"}}}


@contextmanager
def open_elsewhere(path, mode):
    program = f"import h5py; file = h5py.File({path!r}, {mode!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield
        process.communicate(b"\n")


def test_a_file_that_another_process_writes_is_refused():
    save_hdf5("data", FLAT)
    layout = h5py.VirtualLayout((10,), "int32")
    layout[:] = h5py.VirtualSource("data.h5", "x", (10,))
    with h5py.File("linked.h5", "w") as linked, h5py.File("virtual.h5", "w") as virtual:
        linked["x"] = h5py.ExternalLink("data.h5", "x")
        virtual.create_virtual_dataset("x", layout)
    with open_elsewhere("data.h5", "r+"):
        for source in ("data.h5", "linked.h5", "virtual.h5"):
            assert_refused(pad_field(source, dims=[], status=1), "data.h5", "open for writing")
    with open_elsewhere("data.h5", "r"):
        pad_field("data.h5", offsets="offsets")
    assert_padded(TOKENS)


def test_a_file_system_with_no_locks(monkeypatch):
    class Unlockable(h5py.File):
        def __init__(self, *arguments, locking=None, **options):
            if locking is not False:
                raise OSError(errno.ENOLCK, f"Unable to open file (unable to lock file, errno = {errno.ENOLCK}, ...)")
            super().__init__(*arguments, locking=locking, **options)

    save_hdf5("data", FLAT, compression="gzip")
    monkeypatch.setattr(h5py, "File", Unlockable)
    pad_field("data.h5", offsets="offsets")
    assert_padded(TOKENS)


@pytest.mark.parametrize(("mode", "locking"), [("r", None), ("r", False), ("r", True), ("r+", None)])
def test_a_source_that_the_caller_has_open(mode, locking):
    with h5py.File(save_hdf5("data", FLAT, compression="gzip"), mode, locking=locking) as file:
        padcli.pad("data.h5", "out", POLICY)
        assert file["x"][0] == 1
    assert_padded(TOKENS)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("source", ["data.h5", "linked.h5"])
def test_what_the_caller_has_not_flushed_is_read(source, options):
    with h5py.File("linked.h5", "w") as file:
        file["x"], file["offsets"] = h5py.ExternalLink("data.h5", "x"), FLAT["offsets"]
    with h5py.File("data.h5", "w") as file:
        file["offsets"] = FLAT["offsets"]
        values = file.create_dataset("x", data=FLAT["x"], **options)
        padcli.pad(source, "out", POLICY)
        assert_padded(TOKENS)
        values[:3] = -TOKENS[0]
        padcli.pad(source, "out", POLICY)
        assert_padded([-TOKENS[0], *TOKENS[1:]])
    with h5py.File("data.h5") as file:
        assert file["x"][:4].tolist() == [-1, -2, -3, 4]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_an_output_is_open_in_padcli_and_in_h5py_in_either_order(compression):
    padcli.pad(save_hdf5("data", FLAT), "out", POLICY | {"output": {"format": "hdf5", "compression": compression}})
    first = padcli.open("out")
    assert first[2]["x"].tolist() == TOKENS[2].tolist()
    with h5py.File("out/data.h5") as file:
        assert [row["x"].tolist() for row in padcli.open("out")] == file["x"][:].tolist() == padded(TOKENS).tolist()


@contextmanager
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = len(os.listdir("/dev/fd"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit := 2 * in_use + 40, limits[1]))
    try:
        yield limit
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


OUTPUTS = {
    "npy": {},
    "hdf5": {"format": "hdf5"},
    "hdf5-gzip": {"format": "hdf5", "compression": "gzip"},
    "zarr": {"format": "zarr"},
    "streamed": None,
}


@pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)
def test_a_mixture_has_more_parts_than_the_process_may_open_files(output):
    sequences = ragged([3, 1, 5, 2] * 16)  # enough for a stream to map their file
    source = save_hdf5("data", {"x": np.concatenate(sequences), "offsets": offsets_of(sequences)})
    policy = POLICY | {"batch": {"size": 16}}
    padcli.pad(source, "out", policy | {"output": output or {}})
    with few_descriptors() as limit:
        if output is None:
            parts = [padcli.batches(source, policy, workers=1) for _ in range(limit)]
        else:
            parts = [padcli.open(shutil.copytree("out", f"copy{number}")) for number in range(limit)]
        mixture = padcli.mix(parts, epoch=0)
        with ThreadPoolExecutor(2) as pool:
            epochs = list(pool.map(list, [mixture, mixture]))
    for batches in epochs:
        assert len(batches) == 4 * len(parts)
        for batch in batches:
            np.testing.assert_array_equal(batch["x"], padded(sequences)[batch["_index"]])
