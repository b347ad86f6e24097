"""Every format and compression, read back by the library that users will read it with."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

from tests.promises.support import (
    CODECS,
    FORMATS,
    assert_holds,
    assert_no_litter,
    padded,
    save,
    stored_as,
    tree,
)
from tests.support.cli import arrays, manifest, pad, run

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128".split()


@pytest.mark.parametrize(("format", "codec"), CODECS)
def test_every_dtype_and_a_dimension_of_no_size(format, codec):
    fields = {dtype: [np.arange(length).astype(dtype) for length in (3, 0, 5)] for dtype in DTYPES}
    fields["hollow"] = [np.zeros((length, 0), np.float32) for length in (3, 0, 5)]
    for name, sequences in fields.items():
        save(sequences, f"data/{name}")
    policy = {"fields": {name: {"from": name + "/{id}.npy", "dims": ["t"], "pad_value": 1} for name in fields}}
    policy["fields"]["int8"] |= {"mask": True, "positions": True}
    pad("data", *stored_as(format, codec), policy=policy)
    found = arrays()
    for name, sequences in fields.items():
        np.testing.assert_array_equal(found[name], padded(sequences, value=1), strict=True)
    np.testing.assert_array_equal(found["int8.mask"], np.arange(5) < [[3], [0], [5]], strict=True)
    described = {name: {"shape": list(array.shape), "dtype": array.dtype.name} for name, array in found.items()}
    assert manifest()["parts"][0]["arrays"] == described


@pytest.mark.parametrize(("format", "codec"), CODECS)
def test_rows_wider_than_a_tile_do_not_depend_on_the_workers(format, codec):
    lengths = (19_001, 3, 10_000, 19, 0, 1, 2, 5, 8, 18_999)  # two tiles a row, and more tiles than one task takes
    sequences = save([np.arange(length * 7.0).reshape(-1, 7) % 251 for length in lengths])
    for workers in (1, 3):
        pad("data", *stored_as(format, codec), "--batch-size", 2, "--workers", workers, out=f"by{workers}")
    assert_holds(padded(sequences).reshape(5, 2, -1, 7), "by3")
    assert tree("by1", records=False) == tree("by3", records=False)
    run("verify", "by3")


@pytest.mark.parametrize(("format", "container"), [("hdf5", "data.h5"), ("zarr", "data.zarr")])
def test_a_container_stands_alone_beside_its_sidecars(format, container):
    save()
    pad("data", "--format", format, "--length", 2, "--truncate", "keep_end", "--set", "mask=true")
    sidecars = {"data.lengths.npy", "data.original_lengths.npy", "data.starts.npy", "_index.npy", "_ids.json"}
    assert {path.name for path in Path("out").iterdir()} == {container, "manifest.json", ".padcli", *sidecars}
    opened = (h5py.File if format == "hdf5" else zarr.open_group)(f"out/{container}", mode="r")
    assert set(opened) == {"data", "data.mask", "data.lengths"}


@pytest.mark.parametrize(("codec", "expected"), [(None, None), ("gzip", "gzip")])
def test_hdf5_compression(codec, expected):
    save()
    pad("data", *stored_as("hdf5", codec))
    with h5py.File("out/data.h5") as file:
        assert file["data"].compression == expected


@pytest.mark.parametrize(("codec", "names"), [(None, ["blosc"]), ("zstd", ["zstd"]), ("gzip", ["gzip"]), ("none", [])])
def test_zarr_is_version_3_with_every_chunk_written(codec, names):
    save()
    pad("data", *stored_as("zarr", codec), "--length", 600_000)
    array = zarr.open_array("out/data.zarr/data", mode="r")
    assert array.metadata.zarr_format == 3
    assert [compressor.to_dict()["name"] for compressor in array.compressors] == names
    assert array.nchunks_initialized == array.nchunks > 4


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="long doubles are doubles here")
@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_long_doubles_are_refused_only_by_zarr(dtype):
    sequences = save([np.arange(length, dtype=dtype) / 3 for length in (2, 3)])
    assert "Zarr cannot store" in pad("data", "--format", "zarr", status=2).stderr
    for format in ("npy", "hdf5"):
        pad("data", "--format", format)
        assert_holds(padded(sequences))


def test_any_output_replaces_any_other():
    """Batching turns a Zarr chunk's name into a folder's, and back."""
    save()
    zarrs = [("--format", "zarr", *more) for more in [(), ("--batch-size", 2), (), ("--set", "output.shard_rows=3")]]
    for options in [*zarrs, *(("--format", format) for format in FORMATS)]:
        pad("data", *options)
        assert_holds(padded().reshape(2, 2, 4) if "--batch-size" in options else padded())
        assert_no_litter()
