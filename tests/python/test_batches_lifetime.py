"""`padcli.batches` among threads and processes, with its scratch files, and with sources that change."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import padcli
from tests.python.support import assert_same_batches
from tests.support.cli import ROOT
from tests.support.datasets import CONTAINERS, offsets_of, ragged, save_hdf5

SEQUENCES = ragged([n * 7 % 23 + 1 for n in range(200)])
SETTINGS = {"length": 16, "truncate": "random", "batch": {"size": 3, "order": "shuffle"}}
POLICY = {"fields": {"x": {"offsets": "by"}}} | SETTINGS


def save(container="npz-deflated", sequences=SEQUENCES):
    return CONTAINERS[container]("data/a", {"x": np.concatenate(sequences), "by": offsets_of(sequences)})


def save_files():
    CONTAINERS["npy"]("data/a", {str(number): sequence for number, sequence in enumerate(SEQUENCES)})
    return {"fields": {"x": {"from": "{id}.npy"}}} | SETTINGS


def in_scratch():
    return list(Path("scratch").iterdir())


def python(code, status=0):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert result.returncode == status


def test_scratch_goes_with_the_last_object_that_uses_it():
    gc.disable()
    try:
        batches = padcli.batches(save(), POLICY, scratch="scratch")
        expected = list(batches)
        assert_same_batches([batches[0], batches[1]], expected[:2])
        users = [batches[1:], batches.with_epoch(None), iter(batches), pickle.loads(pickle.dumps(batches))]
        del batches
        while users:
            assert len(in_scratch()) == 1
            assert_same_batches(list(users.pop())[-5:], expected[-5:])
        assert not in_scratch()
    finally:
        gc.enable()


@pytest.mark.parametrize("container", ["npy", "hdf5", "files"])
def test_nothing_is_written_for_sources_that_are_read_in_place(container):
    source, policy = ("data/a", save_files()) if container == "files" else (save(container), POLICY)
    before = set(Path().rglob("*"))
    batches = padcli.batches(source, policy, scratch=".")
    assert len(list(batches)) == 67
    assert set(Path().rglob("*")) == before


def test_an_error_leaves_no_scratch_although_its_traceback_is_kept():
    with pytest.raises(padcli.DataError) as raised:
        padcli.batches(save(), POLICY | {"truncate": "error"}, scratch="scratch")
    assert "longer than 16" in str(raised.value)
    assert not in_scratch()


def test_a_scratch_folder_that_cannot_be_made():
    with pytest.raises(padcli.DataError, match=r"Cannot write .*a\.npz"):
        padcli.batches(save(), POLICY, scratch="data/a.npz")


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("raise ZeroDivisionError", 1)])
def test_a_new_process_resumes_the_epoch_and_leaves_no_scratch(ending, status):
    source = str(save())
    python(
        f"import os, padcli, pickle\nbatches = padcli.batches({source!r}, {POLICY}, epoch=2, scratch='scratch')\n"
        f"assert os.listdir('scratch')\nopen('rest', 'wb').write(pickle.dumps(list(batches[20:])))\n{ending}",
        status,
    )
    assert not in_scratch()
    assert_same_batches(pickle.loads(Path("rest").read_bytes()), list(padcli.batches(source, POLICY, epoch=2))[20:])


def send_the_rest(holder, pipe):
    pipe.send(list(holder.pop()[1:]))
    gc.collect()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_shares_the_scratch_and_never_removes_it(method, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    holder, context = (
        [padcli.batches(save("hdf5-gzip"), POLICY, scratch="scratch")],
        multiprocessing.get_context(method),
    )
    reader, writer = context.Pipe()
    worker = context.Process(target=send_the_rest, args=(holder, writer))
    worker.start()
    writer.close()
    received = reader.recv()
    worker.join()
    assert len(in_scratch()) == 1
    assert_same_batches(received, holder[0][1:])


def test_a_copy_that_outlives_the_scratch_says_so():
    pickled = pickle.dumps(padcli.batches(save(), POLICY))
    with pytest.raises(padcli.DataError, match=r"call padcli\.batches again"):
        pickle.loads(pickled)[0]


@pytest.mark.parametrize("files", [False, True])
def test_threads_share_it_from_any_folder(files):
    batches = padcli.batches("data/a", save_files()) if files else padcli.batches(save(), POLICY)
    expected = list(batches)
    Path("data/a.txt").touch()
    os.chdir("data")
    with ThreadPoolExecutor(4) as pool:
        assert_same_batches(list(pool.map(batches.__getitem__, range(len(batches)))), expected)
        for epoch in pool.map(list, [batches, batches, batches.with_epoch(None)]):
            assert_same_batches(epoch, expected)


def rewrite(path):
    np.save(path, -np.load(path))


@pytest.mark.parametrize("change", [rewrite, os.remove, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("files", [False, True])
def test_a_source_that_changes_is_an_error_and_gives_no_rows(files, change):
    batches = padcli.batches("data/a", save_files()) if files else padcli.batches(save("npy"), POLICY)
    assert len(list(batches)) == 67
    change(path := "data/a/7.npy" if files else "data/a/x.npy")
    for use in (list, lambda batches: batches.with_epoch(1)):
        with pytest.raises(padcli.DataError, match=path):
            use(batches)


def test_with_epoch_notices_a_change_to_what_was_decoded():
    batches = padcli.batches(save().parent, POLICY)
    save(sequences=SEQUENCES[1:])
    with pytest.raises(padcli.DataError, match=r"a\.npz changed"):
        batches.with_epoch(1)


FRAMES = ragged([40, 25, 61, 33], (12, 20, 3))
WINDOWS = {"length": 4, "truncate": "split", "overlap": 2, "batch": {"size": 3, "order": "shuffle"}}


@pytest.mark.parametrize("chunks", [(2, 12, 20, 3), (7, 12, 20, 3), (16, 8, 11, 2)])
@pytest.mark.parametrize("each_alone", [False, True])
def test_uncompressed_chunks_are_read_where_they_lie(chunks, each_alone):
    if each_alone:
        arrays, field = {str(at): frames for at, frames in enumerate(FRAMES)}, {"from": "{id}"}
    else:
        arrays, field = {"x": np.concatenate(FRAMES)}, {"lengths": "n"}
    with h5py.File(save_hdf5("data/a", arrays, chunks=chunks), "a") as file:
        if not each_alone:
            file["n"] = list(map(len, FRAMES))
    policy = {"fields": {"x": field | {"dims": ["time"]}}} | WINDOWS
    batches = padcli.batches("data", policy, scratch="scratch")
    assert not in_scratch()
    for batch in batches:
        for row, number, start, length in zip(batch["x"], batch["_index"], batch["x.starts"], batch["x.lengths"]):
            np.testing.assert_array_equal(row[:length], FRAMES[number][start : start + 4], strict=True)
    padcli.pad("data", "out", policy)
    assert_same_batches(list(pickle.loads(pickle.dumps(batches))), list(padcli.open("out")))
    os.truncate("data/a.h5", 3000)
    with pytest.raises(padcli.DataError, match=r"a\.h5"):
        batches[0]


def test_a_copy_that_cannot_fit_is_refused_before_it_is_made(monkeypatch):
    def statvfs(path, real=os.statvfs):
        tiny = os.statvfs_result((4096, 4096, 100, 1, 1, 1000, 1000, 1000, 0, 255))
        return tiny if "small" in Path(path).parts else real(path)

    monkeypatch.setattr(os, "statvfs", statvfs)
    source = save("hdf5-gzip")
    with pytest.raises(padcli.DataError, match=r"a\.data/x needs 9\.\d kB in small/.*4\.1 kB.*scratch="):
        padcli.batches(source, POLICY, scratch="small")
    assert not list(Path("small").iterdir())
    assert len(padcli.batches(source, POLICY, scratch="large")) == 67
