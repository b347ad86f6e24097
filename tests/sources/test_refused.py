"""Sound files that padcli cannot read are refused for their real cause, and never called damaged."""

import json
import pickle
import zipfile
from pathlib import Path
from textwrap import dedent

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    assert_padded,
    assert_refused,
    new_path,
    pad_field,
    save_hdf5,
    save_npy,
    save_zarr,
    saved_ids,
)

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
STARTS = {"netCDF-3": b"CDF\1" + bytes(28), "before version 7.3": b"MATLAB 5.0 MAT-file".ljust(128), "Git LFS": POINTER}


def convert(source, policy=None):
    """Run the lines in which the error ends."""
    exec(dedent(cli.pad(source, policy=policy, status=1).stderr.partition("\n")[2]), {})


def assert_named(result, *words):
    assert_refused(result, *words)
    assert "Restore it" not in result.stderr and "damaged" not in result.stderr


@pytest.mark.parametrize("kind", STARTS)
def test_a_refused_kind_is_an_error_where_a_field_might_need_it(kind):
    save_hdf5("data/good", {"x": [[1]]})
    Path("data/other.dat").write_bytes(STARTS[kind])
    assert_named(cli.pad("data/other.dat", status=1), "other.dat", kind)
    assert_named(pad_field(rows=True, status=1), "other.dat", kind)
    pad_field(from_="good.h5/x", rows=True)
    assert_padded([np.array([1])])


@pytest.mark.parametrize(
    ("container", "file"),
    [
        *[("npy", "/x.npy"), ("npz", ".npz"), ("hdf5", ".h5"), ("zarr2", ".zarr/x/0.0"), ("zarr2", ".zarr/x/.zarray")],
        *[("zarr3", ".zarr/x/c/0/0"), ("zarr3", ".zarr/zarr.json")],
    ],
)
def test_a_git_lfs_pointer_under_any_name(container, file):
    source = CONTAINERS[container]("data", {"x": [[1]]})
    Path(f"data{file}").write_bytes(POINTER)
    assert_named(pad_field(source, rows=True, status=1), "git lfs pull")


def test_matlab_cells():
    with h5py.File("data.mat", "w", userblock_size=512) as file:
        cells = [file.create_dataset(f"#refs#/{name}", data=np.ones((1, n))).ref for name, n in (("c", 1), ("b", 2))]
        file["#refs#/a"] = np.uint64([0, 0])
        file.create_dataset("cells", data=[cells], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_("cell")
        file["x"] = [[1.0, 2.0]]
    for policy in ({"exclude": ["#refs#/a"]}, {"from": "#refs#/{id}"}, {"from": "cells"}):
        assert_named(cli.pad("data.mat", policy=policy, status=1), "MATLAB cell")
    pad_field("data.mat", from_="*", rows=True, top={"exclude": ["cells", "#refs#"]})
    assert_padded([np.array([1.0, 2.0])])
    convert("data.mat", policy={"from": "cells"})
    cli.pad("saved")
    assert cli.arrays()["cells"].tolist() == [[[1], [0]], [[1], [1]]]


def test_a_missing_hdf5_filter():
    with h5py.File("data.h5", "w") as file:
        dataset = file.create_dataset("x", (4,), "int8", chunks=(4,), compression=300, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"1234")
    assert_named(pad_field("data.h5", dims=[], status=1), "data.h5/x", "filter 300", "HDF5_PLUGIN_PATH")


@pytest.mark.parametrize("name", ["part0.h5", "part%b.h5"])
def test_an_unlimited_virtual_mapping(name):
    save_hdf5("part0", {"v": [1, 2]}, maxshape=(None,))
    target, source = (h5s.create_simple((2,), (h5s.UNLIMITED,)) for _ in range(2))
    target.select_hyperslab((0,), (h5s.UNLIMITED,), (2,), (2,))
    source.select_hyperslab((0,), (1 if "%" in name else h5s.UNLIMITED,), (2,), (2,))
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_virtual(target, name.encode(), b"v", source)
    with h5py.File("data.h5", "w") as file:
        h5d.create(file.id, b"x", h5t.NATIVE_INT64, target, properties)
    assert_named(pad_field("data.h5", dims=[], status=1), "data.h5/x", "unlimited")


@pytest.mark.parametrize(
    ("version", "changes", "word"),
    [
        (3, {"data_type": "bfloat16"}, "dtype is bfloat16"),
        (3, {"data_type": "int4"}, "dtype is int4"),
        (3, {"chunk_grid": {"name": "rectilinear", "configuration": {"chunk_shapes": [[1]]}}}, "grid is rectilinear"),
        (3, {"chunk_key_encoding": {"name": "fanout"}}, "encoding is fanout"),
        (3, {"codecs": [{"name": "rare"}]}, "codec is 'rare'"),
        (2, {"dtype": "bfloat16"}, "dtype is bfloat16"),
        (2, {"compressor": {"id": "rare"}}, "codec is rare"),
    ],
)
def test_zarr_extensions(version, changes, word):
    metadata = save_zarr("data", {"x": [1]}, version) / "x" / ("zarr.json" if version == 3 else ".zarray")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | changes))
    assert_named(pad_field("data.zarr", dims=[], status=1), "data.zarr/x", word)


def test_records_with_objects_in_them():
    save_npy("data", {"x": np.array([(1, [2])], [("a", "i4"), ("b", "O")])})
    assert_named(pad_field(dims=[], status=1), "x.npy", "Python objects")


def save_as_torch_does(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("clip/data.pkl", b"")
        archive.writestr("clip/data/0", bytes(8))


@pytest.mark.parametrize(
    ("name", "kind", "line"),
    [
        ("a.pt", "PyTorch", "torch.load("),
        ("a.bin", "PyTorch", "torch.load("),
        ("a.pkl", "pickle", "pickle.loads("),
        ("a.safetensors", "safetensors", "load_file("),
        ("a.root", "ROOT", "uproot.open("),
    ],
)
def test_the_containers_of_other_libraries_are_named(name, kind, line):
    path = new_path(f"data/{name}")
    save_as_torch_does(path) if kind == "PyTorch" else path.write_bytes(bytes(16))
    raw = {"from": name, "raw": "uint8", "end_value": 0}
    for source, policy in [("data", None), (path, None), ("data", {"from": f"{{id}}{path.suffix}"}), ("data", raw)]:
        result = cli.pad(source, policy=policy, status=1)
        assert_named(result, kind, line)
        assert "GPT-2" not in result.stderr and "Check the path" not in result.stderr


LISTS = {"s0": [1], "s1": [2, 3], "s2": [4, 5, 6]}
ARRAYS = {name: np.array(values) for name, values in LISTS.items()}
FILES = {
    "dict.pkl": pickle.dumps(ARRAYS),
    "it's a list.pkl": pickle.dumps(list(ARRAYS.values())),
    "pairs.pickle": pickle.dumps(list(ARRAYS.items())),
    "records.pkl": pickle.dumps([{"data": values, "text": "a"} for values in LISTS.values()]),
    "object.json": json.dumps(LISTS).encode(),
    "indented.json": json.dumps(LISTS, indent=1).encode(),
    "lists.json": json.dumps(list(LISTS.values())).encode(),
    "lists.jsonl": b"[1]\n[2, 3]\n\n[4, 5, 6]\n",
    "lines.txt": b"# tokens\n1\n2 3\n4  5 6\n",
    "ids.txt": b"\xef\xbb\xbfs0 1\r\ns1 2 3\r\ns2 4 5 6\r\n",
    "ragged.csv": b"1,\n2,3\n4,5,6\n",
    "late.csv": b"1\n2,3\n4,5,6\n",
    "ragged.tsv": b"1\n2\t3\n4\t5\t6\n",
    "lines.dat": b"1\n2 3\n4 5 6",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("is_given", [True, False])
def test_the_lines_that_convert_a_file_work(name, is_given):
    (path := new_path(f"data/{name}")).write_bytes(FILES[name])
    if is_given:
        path.with_stem("other").write_bytes(b"")
    convert(path if is_given else "data")
    cli.pad("saved")
    assert_padded(list(ARRAYS.values()), "data")


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("table.txt", "  7  0.5\n  7  1.5\n 19 -2e0\n", "f0"),
        ("table.txt", "# made by a sensor\nunit f1\n7 0.5\n7 1.5\n19 -2\n", "unit"),
        ("table.csv", "7,0.5\n7,1.5\n19,-2\n", "f0"),
        ("table.tsv", "a\t0.5\na\t1.5\nb\t-2\n", "f0"),
    ],
)
def test_the_lines_that_convert_a_table_work(name, text, key):
    Path(name).write_text(text)
    new_path("saved/notes.txt").write_text("mine")
    convert(name)
    cli.pad("saved2", policy={"group_by": key, "sort_by": False, "fields": {"x": {"from": "f1"}}})
    assert_padded([np.array([0.5, 1.5]), np.array([-2.0])])


@pytest.mark.parametrize("suffix", ["txt", "csv", "pkl"])
def test_each_of_several_files_becomes_an_example(suffix):
    recordings = {"run/1": np.ones((3, 2)) / 2, "walk/1": np.ones((1, 2)), "walk/2": np.ones((2, 2))}
    for name, rows in recordings.items():
        path = new_path(f"data/{name}.{suffix}")
        path.write_bytes(pickle.dumps(rows)) if suffix == "pkl" else np.savetxt(path, rows, delimiter=",")
    convert("data")
    cli.pad("saved", policy={"id_from": "id"})
    assert_padded(list(recordings.values()), "data")
    assert saved_ids() == list(recordings)


def test_prose_is_told_to_be_tokenised():
    Path("book.txt").write_text("Ab c\nd\n")
    convert("book.txt")
    cli.pad("saved")
    assert cli.arrays()["input_ids"].tolist() == [[65, 98, 32, 99], [100, 0, 0, 0]]


def test_a_blank_line_is_an_empty_sequence_and_a_first_line_of_numbers_is_no_header():
    Path("a.tsv").write_text("1.5\t2\n\n3\n")
    convert("a.tsv")
    cli.pad("saved")
    assert cli.arrays()["data.lengths"].tolist() == [2, 0, 1]
