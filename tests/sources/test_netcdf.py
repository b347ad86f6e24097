"""netCDF-4 and xarray's Zarr, written here as those libraries write them."""

import base64
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

from padcli.formats.scratch import Scratch
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.discover import SourceTree
from padcli.workers import InProcess
from tests.support import cli
from tests.support.datasets import assert_refused, pad_field, save_hdf5, write_vlen, zipped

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
        (np.int16([1, -2]), {"_FillValue": -1}, np.int16([1, -2])),
        (np.int16([1]), {"scale_factor": np.float32(2), "add_offset": np.float32(1)}, np.float32([3])),
        (np.int32([2**24 + 1]), {"scale_factor": np.float32(1), "add_offset": np.float32(0)}, np.float64([2**24 + 1])),
        (np.int8([-2, -1]), {"scale_factor": 2, "_Unsigned": "true", "_FillValue": -1}, np.array([508, np.nan])),
    ],
)
def test_the_dtype_of_decoded_values(stored, attributes, expected):
    pad_field(save_netcdf("data", stored, attributes), dims=[])
    assert_read(expected)


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize(
    ("stored", "sign", "expected"),
    [
        (np.int8([1, -56]), "true", np.uint8([1, 200])),
        (np.array([1, -2], ">i2"), "True", np.uint16([1, 65534])),
        (np.uint8([1, 200]), "false", np.int8([1, -56])),
    ],
)
def test_integers_have_the_sign_that_is_declared(save, stored, sign, expected):
    pad_field(source := save("data", stored, {"_Unsigned": sign}), dims=[])
    assert_read(expected)
    pad_field(source, dims=[], decode=False)
    assert cli.arrays()["x"].tolist() == stored.tolist()


def test_packed_vlen_is_decoded():
    source = save_netcdf("data", PACKED, {})
    with h5py.File(source, "a") as file:
        write_vlen(file, "v", [PACKED, PACKED[:1]]).attrs.update(PACKING)
    assert "1 array decoded" in pad_field(source, from_="v").stdout
    assert_read(np.array([[282.5, np.nan, 290.25], [282.5, 0, 0]]))
    pad_field(source, from_="v", decode=False)
    assert_read(np.int16([PACKED, [750, 0, 0]]))


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize(
    ("missing", "attributes"),
    [
        (-(2**63), {"units": "days since 2020-01-01"}),
        (-(2**63), {"units": "seconds"}),
        (-9, {"units": "days since 2020-01-01", "_FillValue": -9}),
    ],
)
def test_a_missing_time_is_an_error(save, missing, attributes):
    source = save("data", np.array([1, missing]), attributes)
    assert_refused(pad_field(source, dims=[], dtype="int64", status=1), "NaT", f"decode: false to read it as {missing}")
    pad_field(source, dims=[], decode=False)
    assert_read(np.array([1, missing]))


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize("fill", [-np.inf, np.inf])
def test_an_infinite_fill_value(save, fill):
    pad_field(save("data", np.array([1, fill, -fill]), {"_FillValue": fill}), dims=[])
    assert_read(np.array([1, np.nan, -fill]))


INT_FILL, FLOAT_FILL = -2147483647, 9.969209968386869e36  # netCDF's defaults
COUNTS, INDEX = {"sample_dimension": "obs"}, {"instance_dimension": "station"}


def save_ragged(variables, kind="netcdf"):
    """Each variable is its dimension, its values and its attributes."""
    if kind != "netcdf":
        group = zarr.open_group(path := Path("data.zarr"), mode="w", zarr_format=3)
        for name, (dimension, values, attributes) in variables.items():
            group.create_array(name, data=values, attributes=attributes, dimension_names=[dimension])
        return zipped(path) if kind == "zip" else path
    with h5py.File("data.nc", "w") as file:
        for dimension in ("obs", "station"):
            file.create_dataset(dimension, (0,), ">f4", maxshape=(None,))
            file[dimension].make_scale("This is a netCDF dimension but not a netCDF variable.")
        for name, (dimension, values, attributes) in variables.items():
            variable = file.create_dataset(name, data=values, maxshape=(None,) if name == "y" else None)
            variable.dims[0].attach_scale(file[dimension])
            variable.attrs.update(attributes)
    return "data.nc"


@pytest.mark.parametrize("kind", ["netcdf", "zarr", "zip"])
def test_spare_room_at_the_end_of_a_ragged_array(kind):
    variables = {
        "n": ("station", np.int32([2, 0, 2, INT_FILL]), COUNTS),
        "x": ("obs", np.float32([1, 2, 3, 4, FLOAT_FILL, np.nan]), {}),
        "y": ("obs", np.int16([4, 5, 6, 7, -9, -9]), {"_FillValue": -9}),
        "lat": ("station", np.array([7, 8, 9, FLOAT_FILL]), {}),
    }
    assert "4 variables read without the spare room" in cli.pad(save_ragged(variables, kind)).stdout
    assert_read(np.float32([[1, 2], [0, 0], [3, 4]]))
    assert (cli.arrays()["y"].tolist(), cli.arrays()["lat"].tolist()) == ([[4, 5], [0, 0], [6, 7]], [7, 8, 9])


def test_data_past_the_last_sequence_is_no_spare_room():
    source = save_ragged({"n": ("station", [2, 1], COUNTS), "x": ("obs", [1, 2, 3, 4], {})})
    assert_refused(pad_field(source, lengths="n", status=1), "3 elements where there are 4")


def test_variables_that_are_shorter_than_their_unlimited_dimension():
    variables = {"n": ("station", [1, 3], COUNTS), "x": ("obs", [1, 2, 3, 4], {}), "y": ("obs", [5.0, 6.0], {})}
    result = cli.pad(save_ragged(variables | {"lat": ("station", [7.0], {})}))
    assert "2 short variables extended" in result.stdout
    np.testing.assert_array_equal(cli.arrays()["y"], [[5, 0, 0], [6, np.nan, np.nan]])
    np.testing.assert_array_equal(cli.arrays()["lat"], [7, np.nan])


@pytest.mark.parametrize("kind", ["netcdf", "zarr"])
def test_an_indexed_ragged_array(kind):
    variables = {
        "which": ("obs", np.int32([3, 0, 3, 1, INT_FILL]), INDEX),
        "x": ("obs", np.int32([1, 2, 3, 4, INT_FILL]), {}),
        "lat": ("station", np.array([10, 11, 12, 13, 14, np.nan]), {}),
    }
    cli.pad(source := save_ragged(variables, kind))
    assert_read(np.int32([[2, 0], [4, 0], [0, 0], [1, 3], [0, 0]]))
    assert cli.arrays()["lat"].tolist() == [10, 11, 12, 13, 14]
    assert "group 2 has no element" in pad_field(source, group_by="which", dims=[], status=1).stderr


def test_an_index_that_names_no_instance():
    variables = {"which": ("obs", [0, 2], INDEX), "x": ("obs", [1, 2], {}), "lat": ("station", [10, 11], {})}
    assert_refused(pad_field(save_ragged(variables), group_by="which", status=1), "entry 1 is 2", "0 to 1")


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
    arrays = Catalog(SourceTree([source], []), [], InProcess(), Scratch()).arrays
    assert {array.inner: getattr(array, "divider_kind", None) for array in arrays} == {"sizes": "lengths", "x": None}
    pad_field(source, from_="*", lengths="sizes")
    assert_read(PACKED[None])


def test_times_from_different_epochs_are_not_merged():
    sources = [save_netcdf(year, PACKED, {"units": f"days since {year}-01-01"}) for year in (2000, 2001)]
    assert_refused(pad_field(*sources, dims=[], status=1), "days since 2000", "days since 2001")
    pad_field(*sources, dims=[], decode=False)
    assert_read(np.tile(PACKED, 2))


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_durations_in_different_units_are_not_merged(save, dtype):
    hours, days = (save(unit, dtype([1, 2]), {"units": unit}) for unit in ("hours", "days"))
    assert_refused(pad_field(hours, days, dims=[], status=1), "hours in", "days in", "one unit")
    pad_field(hours, save("same", dtype([24, 48]), {"units": "hours"}), dims=[])
    assert_read(dtype([1, 2, 24, 48]))


GAPPED, FILL = np.int16([[1, 2], [3, -9999], [5, 6]]), {"_FillValue": -9999}
DROP = {"missing": "drop"}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize("attributes", [FILL, FILL | {"units": "days"}])
def test_a_fill_value_among_integers_is_a_null(save, attributes):
    sources = save("a", np.int16([1, -9999, 3]), attributes), save("b", np.int16([4]), attributes)
    assert_refused(pad_field(*sources, dims=[], status=1), "/x has a null in row 1", "dtype: float32")
    pad_field(*sources, dims=[], dtype="float32")
    assert_read(np.float32([1, np.nan, 3, 4]))
    pad_field(*sources, dims=[], top=DROP)
    assert_read(np.int16([1, 3, 4]))
    pad_field(*sources, dims=[], dtype="float32", top=DROP)
    assert_read(np.float32([1, 3, 4]))
    pad_field(*sources, dims=[], dtype="float32", decode=False)
    assert_read(np.float32([1, -9999, 3, 4]))


def test_a_null_in_a_ragged_array():
    source = save_ragged({"n": ("station", [1, 2], COUNTS), "x": ("obs", np.int16([1, 2, -9999, -9999]), FILL)})
    assert_refused(cli.pad(source, status=1), "null in row 2,", "dtype: float32")
    cli.pad(source, policy={"dtype": "float32"})
    assert_read(np.float32([[1, 0], [2, np.nan]]))
    cli.pad(source, policy=DROP)
    assert_read(np.int16([[1]]))


def save_filled(variables):
    with h5py.File(save_hdf5("data", variables), "a") as file:
        for name in variables:
            file[name].attrs.update(FILL)
    return "data.h5"


@pytest.mark.parametrize("layout", [{"from_": "{id}/0"}, {"from_": "{id}/{step}", "stack": "step"}])
@pytest.mark.parametrize("values", [GAPPED, GAPPED[:, 1]], ids=["rows", "numbers"])
def test_a_null_in_an_array_of_its_own(layout, values):
    source = save_filled({f"s{at}/0": row for at, row in enumerate(values)})
    assert_refused(pad_field(source, **layout, status=1), "s1/0 has a null", "dtype: float32")
    pad_field(source, **layout, dtype="float32")
    np.testing.assert_array_equal(cli.arrays()["x"].ravel(), np.where(values < 0, np.nan, values).ravel())
    pad_field(source, **layout, top=DROP)
    assert cli.arrays()["x"].ravel().tolist() == values[::2].ravel().tolist()


@pytest.mark.parametrize("layout", [{"padded_lengths": "n"}, {"padded_mask": "mask"}, {"padded_value": -9999}])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_fill_values_in_padding_are_no_nulls(layout, dtype):
    pad_field(save_filled({"x": GAPPED, "n": np.array([2, 1, 2]), "mask": GAPPED > 0}), **layout, dtype=dtype)
    assert_read(np.array([[1, 2], [3, 0], [5, 6]], dtype))


def test_a_fill_value_before_the_padding_is_a_null():
    source = save_filled({"x": np.int16([[1, -9999], [3, -9999]]), "n": np.array([1, 2])})
    assert_refused(pad_field(source, padded_lengths="n", status=1), "null in row 1,")
    pad_field(source, padded_lengths="n", top=DROP)
    assert_read(np.int16([[1]]))


def test_a_gap_in_a_row_that_is_padded_with_the_fill_value():
    source = save_filled({"x": np.int16([[1, -9999, 2], [3, -9999, -9999]])})
    assert_refused(pad_field(source, padded_value=-9999, status=1), "null in row 0,", "dtype: float32")
    pad_field(source, padded_value=-9999, dtype="float32")
    assert_read(np.float32([[1, np.nan, 2], [3, 0, 0]]))
