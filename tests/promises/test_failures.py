"""A run that fails says why, and leaves the previous output as it was."""

import os
import resource
import shutil
import signal
import weakref
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

import padcli
from padcli.sources import found
from tests.promises.support import (
    CODECS,
    FORKED,
    assert_holds,
    before_call,
    before_receipt,
    identities,
    kill,
    padded,
    save,
    stored_as,
    tree,
    while_filling,
)
from tests.support.cli import pad, run
from tests.support.datasets import CONTAINERS, new_path
from tests.support.tables import TABLES, save_csv, save_megatron


@contextmanager
def untouched(out="out"):
    save()
    pad("data", out=out)
    before = tree(out), identities(out)
    yield
    assert (tree(out), identities(out)) == before


def assert_one_paragraph(result, *words):
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert "\n\n" not in result.stderr
    assert [word for word in words if word not in result.stderr] == []


def noise(folder="noise"):
    """Six megabytes that no codec shrinks."""
    return save([np.random.default_rng(n).integers(0, 256, 1_500_000 - n, np.uint8) for n in range(4)], folder)


def test_a_sequence_that_is_too_long():
    with untouched():
        assert_one_paragraph(pad("data", "--length", 3, status=1), "2.npy", "truncate")


def test_a_truncated_shard():
    with untouched():
        os.truncate("data/2.npy", 132)
        assert_one_paragraph(pad("data", status=1), "data/2.npy")


def test_a_misspelt_key():
    with untouched():
        assert_one_paragraph(pad("data", policy="\npad_valeu: 1\n", status=2), "pad_value", "2")


def test_a_value_that_a_worker_finds_not_to_fit():
    with untouched():
        np.save("data/3.npy", np.array([2**31 - 1], np.int32))
        assert_one_paragraph(pad("data", *FORKED, "--set", "dtype=float32", status=1), "3.npy", "2147483647")


def test_a_first_run_that_fails_leaves_nothing():
    save()
    pad("data", "--length", 3, "--depfile", "out.d", out="new/out", status=1)
    assert os.listdir() == ["data"]


@pytest.mark.parametrize("options", [("--pad-value", 1), FORKED], ids=["alone", "workers"])
@pytest.mark.parametrize(
    ("how", "file", "action"),
    [
        ("changed", "data/2.npy", lambda: os.utime("data/2.npy", (1, 1))),
        ("changed", "data/2.npy", lambda: os.truncate("data/2.npy", 0)),
        ("vanished", "data/0.npy", lambda: shutil.rmtree("data", ignore_errors=True)),
        ("appeared", "data/more/9.npy", lambda: np.save("data/more/9.npy", np.ones(2, np.int32))),
    ],
)
def test_sources_that_change_during_a_run(how, file, action, options):
    with untouched():
        os.mkdir("data/more")
        os.utime("data/more", (1, 1))
        assert_one_paragraph(pad("data", *options, status=1, prepare=while_filling(action)), f"{file} {how}")


def two_shards(kind):
    """Saves them, and returns the second one's file and a field that reads both."""
    values, field = np.arange(8, dtype=np.uint16), {"from": "x", "dims": []}
    for stem in ("data/0", "data/1"):
        if kind == "raw":
            values.tofile(file := new_path(stem, ".bin"))
            field = {"from": "{id}.bin", "raw": "uint16"}
        elif kind == "megatron":
            save_megatron(stem, [values[:3], values[3:]])
            file, field = f"{stem}.idx", {"from": "*"}
        else:
            file = (CONTAINERS | TABLES | {"csv": save_csv})[kind](stem, {"x": values})
    if kind == "npy":
        field["from"] = "*/x.npy"
    return {"npy": "data/1/x.npy", "zarr3": "data/1.zarr/x/zarr.json"}.get(kind, str(file)), field


@pytest.mark.parametrize("step", ["flush_open_files", "Catalog"], ids=["unstamped", "stamped"])
@pytest.mark.parametrize(
    "kind", ["npy", "npz", "hdf5", "zarr3", "parquet", "ipc-file", "jsonl", "csv", "raw", "megatron"]
)
def test_a_shard_that_vanishes_before_it_is_listed(kind, step, monkeypatch):
    def vanishing(*arguments):
        Path(file).unlink(missing_ok=True)
        return real(*arguments)

    file, field = two_shards(kind)
    real, content, policy = getattr(found, step), Path(file).read_bytes(), {"fields": {"x": field}}
    pad("data", policy=policy)
    monkeypatch.setattr(found, step, vanishing)
    for command in (["pad", "-o", "new"], ["pad", "-o", "new", "--dry-run"], ["inspect"], ["stats"], ["init"]):
        assert_one_paragraph(run(*command, "data", "-c", "policy.yaml", status=1), f"source {file} vanished")
        Path(file).write_bytes(content)
    with pytest.raises(padcli.DataError, match=f"source {file} vanished"):
        padcli.batches("data", policy | {"batch": {"size": 1}}, workers=1)


def test_a_chunk_that_vanishes_before_it_is_stamped_is_not_read_as_its_fill_value():
    policy = {"fields": {"x": two_shards("zarr3")[1]}}
    vanish = before_call(found, "flush_open_files", lambda: os.remove("data/1.zarr/x/c/1"))
    assert_one_paragraph(pad("data", policy=policy, status=1, prepare=vanish), "data/1.zarr/x/c/1 vanished")


def test_a_mapped_source_that_shrinks_during_a_run():
    with untouched():
        with h5py.File("rows.h5", "w") as file:
            rows = file.create_dataset("x", (2000,), h5py.vlen_dtype(np.int32))
            rows[:] = [np.arange(1 + n % 900, dtype=np.int32) for n in range(2000)]
        shrink = before_call(os, "pwrite", lambda: os.truncate("rows.h5", 4096))
        result = pad("rows.h5", "--set", "batch.order=shuffle", status=1, prepare=shrink)
        assert_one_paragraph(result, "rows.h5 changed")


def test_a_readme_may_appear_during_a_run():
    save()
    pad("data", prepare=while_filling(Path("data/README.md").touch))
    assert_holds(padded())


def test_a_policy_edited_during_a_run_is_newer_than_the_manifest():
    save()
    Path("p.yaml").write_text("length: 5")
    os.utime("p.yaml", (1, 1))
    pad("data", "-c", "p.yaml", prepare=while_filling(lambda: Path("p.yaml").write_text("length: 6")))
    assert os.stat("out/manifest.json").st_mtime_ns < os.stat("p.yaml").st_mtime_ns


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_dies(number):
    with untouched():
        result = pad("data", *FORKED, status=1, prepare=while_filling(kill(number)))
        assert_one_paragraph(result, f"worker process died of {number.name}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_stops_workers_that_would_never_finish(number):
    def signal_and_hang():
        os.kill(parent[0], number)
        signal.alarm(60)
        signal.pause()
        os.write(writer, b"woken")

    def prepare():
        parent.append(os.getpid())
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, lambda *_: None)
        while_filling(signal_and_hang)()

    parent = []
    with untouched():
        reader, writer = os.pipe()
        result = pad("data", *FORKED, "--workers", 2, status=None, prepare=prepare)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            assert pipe.read() == ""  # it ends when every process that holds it has
        if number == signal.SIGKILL:
            assert result.status == -number
            for litter in Path("out/.padcli").glob("*-*"):
                shutil.rmtree(litter)
        else:
            assert (result.status, result.stderr) == (128 + number, f"Stopped by {number.name}.\n")


def test_a_signal_that_lands_in_a_callback_is_not_lost():
    def signal_in_callback():
        weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
        os.read(os.pipe()[0], 1)

    with untouched():
        pad("data", "--force", status=143, prepare=while_filling(signal_in_callback))


def test_a_signal_that_a_library_turns_into_its_own_error():
    def signal_in_import():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException as error:
            raise ImportError from error

    with untouched():
        pad("data", "--force", status=143, prepare=while_filling(signal_in_import))


@pytest.mark.parametrize(("format", "codec"), CODECS)
def test_a_limit_on_the_size_of_files(format, codec):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    noise()
    with untouched():
        result = pad("noise", *stored_as(format, codec), status=1, prepare=limit)
        assert_one_paragraph(result, "Cannot write out: File too large", "Free some space")


@pytest.mark.parametrize(("format", "codec"), [("npy", None), ("hdf5", None), ("zarr", "none")])
def test_an_output_too_large_for_any_disk_is_refused_before_it_is_written(format, codec):
    sequences = save([np.ones((length, 1000)) for length in (1, 7, 2)], "wide")
    with untouched():
        result = pad("wide", *stored_as(format, codec), "--length", 10**12, status=1, prepare=while_filling(kill()))
        assert_one_paragraph(result, "24.0 PB", f"wide/1.npy, with {len(sequences[1])}")


def test_blocks_that_are_reserved_for_root_are_not_free(monkeypatch):
    free_blocks, available_blocks = 10**6, 250
    status = os.statvfs_result((4096, 4096, 10**7, free_blocks, available_blocks, 1000, 1000, 1000, 0, 255))
    with untouched():
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr(os, "statvfs", lambda path: status)
        assert_one_paragraph(pad("data", *FORKED, status=1), "only 1.0 MB of space free", "data/2.npy")


@pytest.mark.parametrize(
    ("size", "format", "codec", "words"),
    [
        ("4m", "npy", None, "The longest sequence is noise/0.npy"),
        ("4m", "zarr", "blosc", "No space left"),
        ("4m", "hdf5", "gzip", "No space left"),
        ("8m", "hdf5", "gzip", "No space left"),  # the chunks fit, and the file made of them does not
    ],
)
def test_a_full_disk_that_is_mounted_on_the_output(disk, size, format, codec, words):
    disk(size)
    noise()
    with untouched("disk"):
        assert_one_paragraph(pad("noise", *stored_as(format, codec), out="disk", status=1), words)


def test_small_files_count_for_the_blocks_they_take(disk):
    disk("256k")
    save([np.ones(1 + n % 5) for n in range(40)])
    assert "The longest sequence" in pad("data", "--set", "output.shard_rows=1", out="disk", status=1).stderr


def test_what_a_killed_run_left_unfinished_does_not_fill_the_disk(disk):
    disk("8m")
    sequences = noise()
    pad("noise", out="disk", status=-signal.SIGKILL, prepare=before_receipt(kill(), 0))
    pad("noise", out="disk")
    assert_holds(padded(sequences), "disk")
