"""Bad input gives an error that names the file and the cause."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    assert_refused,
    objects,
    pad_field,
    ragged,
    save_hdf5,
    save_npy,
    save_zarr,
)

FLAT = {"x": np.arange(1, 7), "offsets": np.array([0, 2, 6])}
DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[:-9],
    "corrupt": lambda data: bytes(len(data) // 2) + b"x" * (len(data) // 2 - 1),
}


def damage(path, how):
    Path(path).write_bytes(DAMAGE[how](Path(path).read_bytes()))


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(
    ("container", "file"),
    [
        *[("npy", "/x.npy"), ("npy", "/offsets.npy"), ("npz", ".npz"), ("hdf5", ".h5"), ("hdf5-gzip", ".data")],
        *[("zarr2", ".zarr/x/0"), ("zarr2", ".zarr/x/.zarray"), ("zarr3", ".zarr/x/c/1"), ("zarr3", ".zarr/zarr.json")],
        ("zarr3-sharded-zip", ".zarr.zip"),
    ],
)
def test_a_damaged_shard(container, file, how):
    for stem in ("good", "bad"):
        CONTAINERS[container](f"data/{stem}", FLAT)
    damage(f"data/bad{file}", how)
    prefix = "*/" if container == "npy" else ""
    assert_refused(pad_field(from_=f"{prefix}x", offsets=f"{prefix}offsets", status=1), "data/bad")


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_zarr_shard_file(how):
    save_zarr("data/bad", FLAT, sharded=True)
    damage("data/bad.zarr/x/c/0", how)
    assert_refused(pad_field(offsets="offsets", status=1), "data/bad.zarr/x")


@pytest.mark.parametrize("name", ["bad.h5", "bad.npz", "bad.zarr", "bad"])
def test_a_broken_link_among_the_shards(name):
    save_hdf5("data/good", FLAT)
    os.symlink("gone", f"data/{name}")
    assert_refused(pad_field(offsets="offsets", status=1), f"data/{name}", "broken link")


def test_a_broken_link_matters_only_in_a_field():
    save_npy("data", {"x/a": [1], "y/a": [1]})
    os.symlink("gone", "data/y/b.npy")
    os.symlink("gone", "data/latest")
    assert_refused(pad_field(from_="y/{id}.npy", status=1), "y/b.npy", "broken link")
    pad_field(from_="x/{id}.npy")


@pytest.mark.parametrize("lost", ["everything", "x/zarr.json"])
def test_a_store_that_lost_its_metadata(lost):
    for stem in ("good", "bad"):
        save_zarr(f"data/{stem}", {"x": [[1]]})
    if lost == "everything":
        shutil.rmtree("data/bad.zarr")
        os.mkdir("data/bad.zarr")
    else:
        os.remove(f"data/bad.zarr/{lost}")
    assert_refused(pad_field(rows=True, status=1), "bad.zarr", "metadata")


@pytest.mark.parametrize(
    ("kind", "divider", "cause"),
    [
        ("offsets", np.uint8([0, 4, 2, 6]), "decreases"),
        ("offsets", np.uint64([0, 2**63 + 1, 6]), "decreases"),
        ("offsets", [0, 2, 7], "overshoots"),
        ("offsets", [0, 2, 5], "falls short"),
        ("offsets", [1, 6], "begins with 1"),
        ("offsets", [], "empty"),
        ("offsets", [0, 2.5, 6], "whole numbers"),
        ("offsets", [0, np.nan, 6], "whole numbers"),
        ("offsets", [[0, 2], [2, 6]], "shape"),
        ("offsets", ["0", "6"], "numbers"),
        ("offsets", objects([[0], [2, 6]]), "numbers"),
        ("starts", [0, 7], "overshoots"),
        ("starts", [2, 4], "begins with 2"),
        ("ends", [2, 5], "falls short"),
        ("splits", [-1], "decreases"),
        ("splits", [7], "overshoots"),
        ("lengths", [7, -1], "negative"),
        ("lengths", [2**62] * 4 + [6], "too large"),
        ("start_flags", [0, 1, 0, 0, 0, 0], "first flag"),
        ("start_flags", [1, 0, 2, 0, 0, 0], "true and false"),
        ("start_flags", objects([[1], [0, 0]]), "true and false"),
        ("start_flags", [True, False], "falls short"),
        ("group_by", [2, 1], "falls short"),
        ("group_by", [1, 1, np.nan, 2, 2, 2], "NaN"),
        ("group_by", objects([[1], [0, 0]]), "not an id"),
        ("group_by", objects([1, "1", 1, 1, 1, 1]), "not an id"),
        ("shapes", [[2, 2], [1, 3]], "overshoots"),
        ("padded_lengths", [1] * 5, "shapes"),
        ("padded_lengths", [1, 1, 1, 1, 1, 3], "entry 5"),
        ("padded_mask", np.ones((6, 3), bool), "shapes"),
    ],
)
def test_a_divider_that_does_not_fit(kind, divider, cause):
    save_npy("data", {"x": np.ones((6, 2)), "d": divider})
    assert_refused(pad_field(status=1, **{kind: "d"}), "data/d.npy", cause)


@pytest.mark.parametrize(
    ("arrays", "fields", "status", "words"),
    [
        ({"a": np.int32([1]), "b": np.int64([1])}, {"x": {"from": "{id}"}}, 1, ["a.npy", "b.npy", "dtype"]),
        ({"a": np.ones((1, 2)), "b": np.ones((1, 3))}, {"x": {"from": "{id}", "dims": ["t"]}}, 1, ["a.npy", "b.npy"]),
        ({"a": np.ones((1, 2)), "b": np.ones(1)}, {"x": {"from": "{id}"}}, 1, ["a.npy", "b.npy", "dimensions"]),
        ({"x": [1, 2]}, {"x": {"dims": ["t"]}}, 2, ["x.npy", "offsets"]),
        ({"x": [1, 2]}, {"y": {"dims": []}}, 2, ["'y'", "x.npy"]),
        ({"x": objects([])}, {"x": {}}, 1, ["No sequence"]),
        ({"x": objects([[1], None])}, {"x": {}}, 1, ["x.npy[1]"]),
        ({"x": objects([[1], [[1], [1, 2]]])}, {"x": {}}, 1, ["x.npy[1]", "ragged"]),
        ({"x": objects([{"a": [1]}])}, {"x": {}}, 2, ["x.npy", "key"]),
        ({"x": objects([{"ids": [1]}])}, {"x": {"key": "id"}}, 2, ["x.npy", "'ids'"]),
        ({"x": objects([{"a": [1]}, {"b": [1]}])}, {"x": {"key": "a"}}, 1, ["x.npy[1]", "'a'"]),
        ({"x": objects([[1], {"b": [1]}])}, {"x": {}}, 1, ["x.npy[1]"]),
        (
            {"obs": [1, 2, 3], "acts": [1, 2], "s": [1]},
            {"obs": {"splits": "s"}, "acts": {"splits": "s"}},
            1,
            ["obs.npy", "acts.npy"],
        ),
        (
            {"x0": [1], "x1": [1, 2], "y0": [1, 2], "y1": [1]},
            {"x": {"from": "x*", "dims": []}, "y": {"from": "y*", "dims": []}},
            1,
            ["x0.npy", "y0.npy"],
        ),
        (
            {"x0": [1], "x1": [1], "y1": [1], "y2": [1]},
            {"x": {"from": "x*", "dims": []}, "y": {"from": "y*", "dims": []}},
            1,
            ["x0.npy"],
        ),
        ({"v0": [1], "v1": [1], "n0": [1]}, {"x": {"from": "v*", "lengths": "n*"}}, 1, ["v1.npy"]),
        ({"v0": [1], "n0": [1], "n1": [1]}, {"x": {"from": "v*", "lengths": "n*"}}, 1, ["n1.npy"]),
    ],
)
def test_arrays_that_make_no_field(arrays, fields, status, words):
    assert_refused(cli.pad(save_npy("data", arrays), policy={"fields": fields}, status=status), *words)


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "zarr2", "zarr3"])
def test_text_as_a_field(container):
    assert_refused(pad_field(CONTAINERS[container]("data", {"x": ["a", "b"]}), dims=[], status=1), "/x", "text")


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "zarr2"])
def test_whole_records_as_a_field(container):
    source = CONTAINERS[container]("data", {"x": np.ones(2, "i4,f4")})
    assert_refused(pad_field(source, dims=[], status=2), "/f0", "/f1")


def test_a_header_that_claims_more_than_the_file_holds():
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i4", "fortran_order": False, "shape": (10**15,)})
    assert_refused(pad_field("x.npy", from_="{id}", status=1), "x.npy", "truncated")


@pytest.mark.parametrize("link", ["soft", "hard", "pair", "external", "broken", "broken external"])
def test_hdf5_links_that_lead_nowhere(link):
    with h5py.File(save_hdf5("data", {"g/a": [1]}), "a") as file:
        file["other"] = h5py.SoftLink("/g/bad")
        file["g/bad"] = {
            "soft": h5py.SoftLink("/g"),
            "hard": file["/"],
            "pair": h5py.SoftLink("/other"),
            "external": h5py.ExternalLink("data.h5", "/g"),
            "broken": h5py.SoftLink("/gone"),
            "broken external": h5py.ExternalLink("gone.h5", "/x"),
        }[link]
    result = pad_field("data.h5", from_="g/**/{id}", status=1)
    assert_refused(result, "data.h5/g/bad", "broken link" if "broken" in link else "cycle")
    pad_field("data.h5", from_="g/a", dims=[])


def test_a_cycle_of_folders():
    save_npy("data", {"sub/a": [1]})
    os.symlink("..", "data/sub/up")
    assert_refused(pad_field(from_="**/{id}", status=1), "data/sub/up", "cycle")


@pytest.mark.parametrize("save", [save_npy, save_hdf5])
def test_a_tree_that_is_too_deep(save):
    assert_refused(pad_field(save("data", {"d/" * 70 + "x": [1]}), from_="**/{id}", status=1), "64")


@pytest.mark.parametrize(
    ("sources", "status", "word"),
    [(["data", "data/"], 2, "twice"), (["data", "data/a.npy"], 2, "twice"), (["empty"], 1, "No sequence")],
)
def test_bad_sources(sources, status, word):
    save_npy("data", {"a": [1]})
    os.mkdir("empty")
    assert_refused(pad_field(*sources, from_="{id}", status=status), word)


def test_a_mistyped_store_is_not_created():
    assert_refused(pad_field("typo.zarr", status=2), "typo.zarr")
    assert not os.path.exists("typo.zarr")


@pytest.mark.parametrize("size", [10, 2_500_000])
def test_a_flipped_byte_in_an_npz(size):
    (values,) = ragged([size])
    data = bytearray((path := CONTAINERS["npz"]("data", {"x": values, "n": [size]})).read_bytes())
    data[data.index(values[5:8].tobytes())] ^= 1
    path.write_bytes(data)
    assert_refused(pad_field(path, lengths="n", status=1), "data.npz/x", "checksum")


def test_a_vlen_dataset_that_claims_endless_rows():
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("x", (10**15,), h5py.vlen_dtype("int32"), chunks=(10,))
    assert_refused(pad_field("data.h5", status=1), "data.h5/x")


def test_an_npz_entry_that_claims_gigabytes():
    data = bytearray((path := CONTAINERS["npz"]("data", {"x": [1]})).read_bytes())
    data[data.index(b"PK\1\2") + 23] = 0xF0
    path.write_bytes(data)
    assert_refused(pad_field(path, dims=[], status=1), "data.npz/x", "damaged")
