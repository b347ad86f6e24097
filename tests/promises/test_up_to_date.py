"""An output is left alone if it is up to date, and only then."""

import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import padcli.jobs.pad
from tests.promises.support import FORMATS, SEQUENCES, assert_holds, identities, padded, save
from tests.support.cli import manifest, pad


def rebuilt(*arguments, **options):
    return "is up to date" not in pad(*arguments, **options).stdout


@pytest.mark.parametrize("format", FORMATS)
def test_only_the_manifests_time_changes_and_no_shard_is_opened(format):
    def forbid_shards():
        sys.addaudithook(lambda event, details: event == "open" and str(details[0]).endswith(".npy") and os._exit(9))

    save()
    pad("data", policy=f"length: 5\noutput: {{format: {format}}}")
    os.utime("out/manifest.json", (1, 1))
    before, same = identities(), f"# The same.\noutput:\n  format: {format}\nlength: 5"
    assert pad("./data/", "--workers", 3, "--json", policy=same, prepare=forbid_shards).json == manifest()
    after = identities()
    assert after.keys() == before.keys()
    assert [name for name in before if before[name] != after[name]] == ["manifest.json"]
    assert after["manifest.json"][0] == before["manifest.json"][0]


def grow_in_no_time(path):
    status = os.stat(path)
    os.truncate(path, status.st_size + 4)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "an older source": lambda: os.utime("data/1.npy", (1, 1)),
    "a renamed source": lambda: os.rename("data/3.npy", "data/4.npy"),
    "no manifest": lambda: os.remove("out/manifest.json"),
    "a damaged manifest": lambda: os.truncate("out/manifest.json", 99),
    "a lost chunk": lambda: os.remove("out/data.zarr/data/c/0/0"),
    "a touched file": lambda: os.utime("out/_index.npy", (1, 1)),
    "a longer file": lambda: grow_in_no_time("out/data.zarr/data/c/0/0"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_causes_one_rebuild(change):
    save()
    pad("data", "--format", "zarr")
    CHANGES[change]()
    assert rebuilt("data", "--format", "zarr")
    assert not rebuilt("data", "--format", "zarr")
    assert_holds(padded())


def test_a_source_of_another_size_and_the_same_time():
    for sequence in SEQUENCES[:2]:
        save([sequence])
        os.utime("data/0.npy", (1, 1))
        assert rebuilt("data", "--set", "from={id}")
        assert_holds(padded([sequence]))


def test_another_request_causes_a_rebuild():
    save(SEQUENCES[:2], "a")
    save(SEQUENCES[2:], "b")
    pad("b", "a")
    assert rebuilt("a", "b")
    assert_holds(padded())
    assert rebuilt("a", "b", "--force")
    assert rebuilt("a", "b", "--pad-value", 1)
    assert rebuilt("a", "b", "--pad-value", 1, prepare=lambda: setattr(padcli.jobs.pad, "__version__", "99"))


def test_an_edited_list_of_ids():
    save()
    for time, ids in enumerate([(0, 2), (2, 1)]):
        Path("ids.txt").write_text("".join(f"{number}\n" for number in ids))
        os.utime("ids.txt", (time, time))
        assert rebuilt("data", "--ids", "ids.txt")
        assert not rebuilt("data", "--ids", "ids.txt")
        assert_holds(padded([SEQUENCES[number] for number in ids]))


def test_a_rewritten_chunk_of_a_source():
    group = zarr.open_group("data.zarr", mode="w")
    values = group.create_array("values", data=np.array([1, 2, 3]), chunks=(2,))
    group.create_array("offsets", data=np.array([0, 2, 3]))
    policy = {"fields": {"data": {"from": "values", "offsets": "offsets"}}}
    os.utime("data.zarr/values/c/1", (1, 1))
    pad("data.zarr", policy=policy)
    values[2] = 9
    assert rebuilt("data.zarr", policy=policy)
    assert_holds(np.array([[1, 2], [9, 0]]))


@pytest.mark.parametrize("link", ["external", "virtual", "symbolic"])
def test_a_rewritten_file_behind_a_link(link):
    def write(value):
        with h5py.File("far.h5", "w") as file:
            file["x"] = np.full(2, value)
        os.utime("far.h5", (value, value))

    write(1)
    if link == "symbolic":
        os.symlink("far.h5", "near.h5")
    else:
        with h5py.File("near.h5", "w") as file:
            if link == "external":
                file["x"] = h5py.ExternalLink("far.h5", "x")
            else:
                layout = h5py.VirtualLayout((2,), np.int64)
                layout[:] = h5py.VirtualSource("far.h5", "x", (2,))
                file.create_virtual_dataset("x", layout)
    policy = {"from": "{id}", "dims": ["t"]}
    pad("near.h5", policy=policy)
    assert not rebuilt("near.h5", policy=policy)
    write(2)
    assert rebuilt("near.h5", policy=policy)
    assert_holds(np.array([[2, 2]]))
