"""netCDF-4 and xarray's Zarr, written here as those libraries write them."""

import base64
import struct

import h5py
import numpy as np
import pytest
import zarr

from padcli.dataset.cache import ArrayCache
from padcli.dataset.catalog import Catalog
from padcli.dataset.discover import SourceTree
from padcli.formats.scratch import Scratch
from padcli.tasks import InProcess
from tests.support import cli
from tests.support.datasets import assert_refused, pad_field, save_hdf5

PACKED = np.int16([750, -32768, 1525])
PACKING = {"scale_factor": 0.01, "add_offset": 275.0, "_FillValue": -32768}


def save_netcdf(stem, values, attributes):
    with h5py.File(path := f"{stem}.cdf", "w") as file:
        dimension = file.create_dataset("obs", (len(values),), ">f4")
        dimension.make_scale(f"This is a netCDF dimension but not a netCDF variable.{len(values):10}")
        file.create_dataset("x", data=values).dims[0].attach_scale(dimension)
        file["x"].attrs.update(
            {name: np.bytes_(v) if isinstance(v, str) else np.ravel(v) for name, v in attributes.items()}
        )
        file.create_dataset("sizes", data=[len(values)]).attrs["sample_dimension"] = np.bytes_("obs")
    return path


def save_xarray(version):
    def save(stem, values, attributes):
        group, attributes = zarr.open_group(path := f"{stem}.zarr", mode="w", zarr_format=version), dict(attributes)
        if version == 2:
            attributes["_ARRAY_DIMENSIONS"] = ["obs"]
            group.create_array("x", data=values, fill_value=attributes.pop("_FillValue", None), attributes=attributes)
        else:
            if values.dtype.kind == "f" and "_FillValue" in attributes:
                attributes["_FillValue"] = base64.b64encode(struct.pack("<d", attributes["_FillValue"])).decode()
            group.create_array("x", data=values, attributes=attributes, dimension_names=["obs"])
        return path

    return save


SAVERS = {"netcdf": save_netcdf, "zarr2": save_xarray(2), "zarr3": save_xarray(3)}


def assert_read(expected):
    np.testing.assert_array_equal(cli.arrays()["x"], expected, strict=True)


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_packed_values_are_decoded_file_by_file(save):
    sources = save("a", PACKED, PACKING), save("b", PACKED[:1], PACKING | {"scale_factor": 0.5})
    assert "2 arrays decoded" in pad_field(*sources, dims=[]).stdout
    assert_read(np.array([282.5, np.nan, 290.25, 650]))
    assert "decoded" not in pad_field(*sources, dims=[], decode=False).stdout
    assert_read(np.int16([750, -32768, 1525, 750]))


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_missing_floats_become_nan(save):
    source = save("data", np.float32([1, -999, 1e20, 5]), {"_FillValue": -999.0, "missing_value": [1e20, 5]})
    pad_field(source, dims=[])
    assert_read(np.float32([1, np.nan, np.nan, np.nan]))


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.int16([1, -1]), {"_FillValue": -1}, np.int16([1, -1])),
        (np.int16([1]), {"scale_factor": np.float32(2), "add_offset": np.float32(1)}, np.float32([3])),
        (np.int32([2**24 + 1]), {"scale_factor": np.float32(1), "add_offset": np.float32(0)}, np.float64([2**24 + 1])),
        (np.int8([-2, -1]), {"scale_factor": 2, "_Unsigned": "true", "_FillValue": -1}, np.array([508, np.nan])),
    ],
)
def test_the_dtype_of_decoded_values(stored, attributes, expected):
    pad_field(save_netcdf("data", stored, attributes), dims=[])
    assert_read(expected)


def test_an_attribute_of_plain_hdf5_means_nothing():
    with h5py.File(save_hdf5("data", {"x": PACKED}), "a") as file:
        file["x"].attrs["scale_factor"] = 0.18215
    pad_field("data.h5", dims=[])
    assert_read(PACKED)


def test_a_change_to_the_attributes_rebuilds_the_output():
    pad_field(source := SAVERS["zarr2"]("data", PACKED[:1], PACKING), dims=[])
    zarr.open_array(f"{source}/x").attrs["add_offset"] = 0
    pad_field(source, dims=[])
    assert_read(np.array([7.5]))


def test_a_dimension_is_no_array_and_counts_are_lengths():
    source = save_netcdf("data", PACKED, {})
    arrays = Catalog(SourceTree([source], []), [], ArrayCache(InProcess(), Scratch())).arrays
    assert {array.inner: array.divider_kind for array in arrays} == {"sizes": "lengths", "x": None}
    pad_field(source, from_="*", lengths="sizes")
    assert_read(PACKED[None])


def test_times_from_different_epochs_are_not_merged():
    sources = [save_netcdf(year, PACKED, {"units": f"days since {year}-01-01"}) for year in (2000, 2001)]
    assert_refused(pad_field(*sources, dims=[], status=1), "days since 2000", "days since 2001")
    pad_field(*sources, dims=[], decode=False)
    assert_read(np.tile(PACKED, 2))
