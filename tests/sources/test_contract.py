"""What every format must do for the rest of padcli. A new format adds a saver to `CONTAINERS` or `TABLES`."""

import os
import pickle

import numpy as np
import pytest

from padcli.formats import FORMATS
from padcli.formats.base import OpenFiles
from padcli.formats.scratch import Scratch
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.discover import SourceTree
from padcli.workers import InProcess
from tests.support.datasets import CONTAINERS
from tests.support.tables import TABLES

SAVERS = CONTAINERS | TABLES
ARRAYS = {"a10": np.arange(36, dtype="int16").reshape(9, 4), "a2": np.linspace(0, 1, 9, dtype="float32")}


def listed(container, has_scratch=True):
    tree = SourceTree([str(SAVERS[container](f"{container}/data", ARRAYS))], [])
    os.mkdir(scratch := f"scratch-{container}")
    cache = ArrayCache(InProcess(), Scratch(scratch if has_scratch else None))
    return tree, cache, Catalog(tree, [], cache.workers, cache.scratch).arrays


def test_every_format_has_a_saver():
    saved = {shard.format.name for container in SAVERS for shard in listed(container)[0].shards}
    without_matrices = {"megatron", "raw", "tables.csv", "tables.folders", "refused"}
    assert saved == set(FORMATS) - without_matrices


@pytest.mark.parametrize("container", SAVERS)
def test_arrays_are_listed_in_natural_order_and_read_whole_by_block_and_in_place(container):
    _, cache, arrays = listed(container)
    assert [array.inner.removesuffix(".npy") for array in arrays] == ["a2", "a10"]
    for array, expected in zip(cache.as_plain(arrays), [ARRAYS["a2"], ARRAYS["a10"]]):
        if not array.has_own_dtype:
            expected = expected.astype(f"{expected.dtype.kind}8")
        assert (array.content, array.shape, array.dtype) == ("numbers", expected.shape, expected.dtype)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)).read(), expected, strict=True)
        assembled = np.zeros_like(expected)
        with OpenFiles() as files:
            for box, block in array.blocks(files):
                assembled[box] += block
        np.testing.assert_array_equal(assembled, expected)
        (copy,) = cache.in_place([array])
        stored = np.fromfile(copy.data_file, copy.dtype, expected.size, offset=copy.offset)
        np.testing.assert_array_equal(stored, expected.ravel())


@pytest.mark.parametrize("container", SAVERS)
def test_arrays_are_read_with_no_scratch_folder_and_by_any_box(container):
    _, cache, arrays = listed(container, has_scratch=False)
    _, array = cache.as_plain(arrays)
    np.testing.assert_array_equal(array.read(), ARRAYS["a10"])
    with OpenFiles() as files:
        np.testing.assert_array_equal(array.open(files)((slice(3, 7), slice(1, 3))), ARRAYS["a10"][3:7, 1:3])
