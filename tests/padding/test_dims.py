"""The dims that a policy leaves out."""

import os

import numpy as np
import pytest
import zarr

from tests.support import cli


def pad(shapes, *flags, status=0, **settings):
    for name, some in shapes.items():
        os.makedirs(f"data/{name}", exist_ok=True)
        for number, shape in enumerate(some):
            np.save(f"data/{name}/{number}.npy", np.ones(shape))
    fields = {name: {"from": f"{name}/{{id}}.npy"} for name in shapes}
    return cli.pad("data", *flags, policy={"fields": fields} | settings, status=status)


def dims():
    return {name: field["dims"] for name, field in cli.manifest()["policy"]["fields"].items()}


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"x": [3, 3]}, {"x": ["time"]}),
        ({"x": [(8, 3), (8, 4)], "y": [3, 4], "z": [(), ()]}, {"x": ["_", "time"], "y": ["time"], "z": []}),
        ({"x": [(3, 3, 2), (4, 4, 2)]}, {"x": ["time", "time"]}),
        ({"x": [3, 4], "y": [5, 4], "z": [(3, 5), (4, 4)]}, {"x": ["x"], "y": ["y"], "z": ["x", "y"]}),
        ({"x": [0, (8, 3), (8, 4)]}, {"x": ["_", "time"]}),
        ({"x": [0, (3, 8)]}, {"x": ["time"]}),
        ({"x": [(8, 0), (8, 3)]}, {"x": ["_", "time"]}),
        ({"x": [(0, 1), (1, 1), (1, 0)]}, {"x": ["x", "x_1"]}),
        ({"x": [(2, 0), (3, 4), (3, 2)]}, {"x": ["x", "x_1"]}),
    ],
)
def test_dimensions_that_vary_are_ragged_and_those_that_agree_are_one_axis(shapes, expected):
    pad(shapes)
    assert dims() == expected


def test_fields_within_the_tolerance_are_one_axis():
    pad({"x": [3, 7], "y": [4, 7]}, tolerance=1)
    assert dims() == {"x": ["time"], "y": ["time"]}


def test_a_field_in_which_nothing_varies_is_copied_and_the_summary_says_so():
    assert "Copied unpadded, as nothing varies in size: y." in pad({"x": [1, 2], "y": [3, 3]}).stdout
    assert set(cli.arrays()) == {"x", "x.lengths", "y", "_index"}
    assert "Copied unpadded, as nothing varies in size: y." in pad({"x": [1, 2], "y": [(), ()]}).stdout


@pytest.mark.parametrize("flags", [["--length", "9"], ["--length", "batch", "--batch-size", "2"]])
def test_a_length_for_several_inferred_axes_asks_for_dims(flags):
    assert "2 axes vary in length" in pad({"x": [3, 4], "y": [5, 4]}, *flags, status=2).stderr


def test_a_length_for_no_axis_asks_with_a_policy_that_works():
    error = pad({"x": [(3, 2), (3, 2)], "label": [(), ()]}, "--length", "9", status=2).stderr
    cli.pad("data", "--length", "9", policy=error.partition("For example:\n")[2])
    assert (cli.arrays()["x"].shape, cli.arrays()["label"].shape) == ((2, 9, 2), (2,))


def test_a_fixed_dimension_that_varies_names_two_sequences():
    error = pad({"x": [(3, 2), (4, 5)]}, dims=["t"], status=1).stderr
    assert "x/0.npy is (3, 2)" in error
    assert "x/1.npy is (4, 5)" in error


def test_more_dims_than_a_sequence_has():
    assert "only 1 dimension" in pad({"x": [3, 4]}, dims=["_", "t"], status=2).stderr


def test_a_length_is_for_the_one_inferred_axis_that_follows_no_other():
    pad({"x": [3, 4], "y": [6, 8]}, "--length", "5", axes={"y": {"follows": "x", "times": 2}})
    assert cli.manifest()["parts"][0]["widths"] == {"x": 5, "y": 10}


def test_zarr_arrays_name_their_dimensions():
    shapes = {"x": [(3, 3, 2), (4, 4, 2)], "y": [5, 4]}
    pad(shapes, "--format", "zarr", "--batch-size", "2", mask=True)
    names = {name: array.metadata.dimension_names for name, array in zarr.open_group("out/data.zarr").arrays()}
    assert {name: dims[2:] for name, dims in names.items() if dims[:2] == ("_batch", "_row")} == {
        "x": ("x.axis", "x.dim_1", "x.dim_2"),
        "x.mask": ("x.axis", "x.dim_1"),
        "x.lengths": ("x.lengths.column",),
        "y": ("y.axis",),
        "y.mask": ("y.axis",),
        "y.lengths": (),
    }
