"""Arrays, batches and rows that are larger than a tile."""

import pytest

from padcli.base.tiling import TILE_BYTES
from tests.padding.cases import large_cases, sequences
from tests.padding.checks import check_unpad, padded

CASES = large_cases(TILE_BYTES)
FORMATS = ["npy", "hdf5", "zarr"]


@pytest.mark.parametrize(("number", "name"), list(enumerate(CASES)))
def test_tiles_join_up(number, name):
    shapes, dims, settings = CASES[name]
    policy = settings | {"fields": {"x": {"dims": dims}}, "output": {"format": FORMATS[number % 3]}}
    check_unpad(*padded({"x": sequences(shapes, "float64")}, policy))


@pytest.mark.parametrize("format", FORMATS)
def test_a_batch_larger_than_a_tile_with_tiles_of_filler(format):
    data = {"x": sequences([(n * 97 % 500, 8) for n in range(130)], "float64")}
    policy = {"fields": {"x": {"dims": ["t"]}}, "pad_value": "nan", "pad_mode": "edge", "mask": True}
    check_unpad(*padded(data, policy | {"batch": {"size": 100, "order": "shuffle"}, "output": {"format": format}}))
