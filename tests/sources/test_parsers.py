"""Each parser of ours gives the library's result or a clean error, on whole files and on mutated ones."""

import os
import pickle
import re
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from padcli.errors import PadError, naming_errors
from padcli.formats import list_arrays
from padcli.formats.base import OpenFiles, Span
from padcli.formats.hdf5.vlen import locate_rows
from padcli.formats.listing import BrokenArray, naturally
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Unusable
from padcli.sources.find.discover import SourceTree
from padcli.sources.find.patterns import Pattern
from padcli.workers import InProcess
from tests.support.datasets import objects, ragged, save_zarr, write_vlen, write_zarr_objects

pytestmark = pytest.mark.filterwarnings("ignore")
MUTATIONS = 100


def mutants(file, places=None, count=None):
    """Leave the file whole, and then changed in one way after another."""
    whole, random = Path(file).read_bytes(), np.random.default_rng(0)
    places = np.arange(len(whole)) if places is None else np.array(places)
    yield True
    for _ in range(count or MUTATIONS):
        data, at, how = bytearray(whole), random.choice(places), random.integers(8)
        if how == 0:
            del data[at:]
        else:
            data[at] = data[at] ^ 1 << random.integers(8) if how < 5 else random.choice([0, 255, *whole[:128]])
        Path(file).write_bytes(data)
        yield False
    Path(file).write_bytes(whole)


def listed(shards, scratch=None):
    arrays = list_arrays(shards, InProcess(), Scratch(scratch)).arrays
    for array in arrays:
        if isinstance(array, BrokenArray):
            raise array.error()
    return arrays


def only_array(source):
    return listed(SourceTree([str(source)], []).shards)[-1]


def assert_same(ours, theirs):
    assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes())


def unless_refused(whole):
    """A whole file must be read; a mutant may give a clean error."""
    return nullcontext() if whole else suppress(PadError)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_npy_headers(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.arange(120, dtype=">i2").reshape(10, 12).T, (version, 0))
    Path("first.npy").write_bytes(Path("x.npy").read_bytes())
    for whole in mutants("x.npy", range(128)):
        with unless_refused(whole):
            if (array := listed(SourceTree(["first.npy", "x.npy"], []).shards)[1]).content == "numbers":
                assert_same(array.read(), np.load("x.npy"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("copy", [None, "."])
def test_zips(save, copy):
    arrays = {"a": np.arange(9.0), "b/c": np.eye(3, 2, dtype="i1").T}
    save("x.npz", **arrays)
    shards = SourceTree(["x.npz"], []).shards * (32 if copy else 1)
    for whole in mutants("x.npz", count=MUTATIONS // 5 if copy else None):
        with unless_refused(whole):
            found = {array.inner: array.read() for array in listed(shards, copy)[:2]}
            with zipfile.ZipFile("x.npz") as archive:
                assert {f"{name}.npy" for name in found} == set(archive.namelist())
            for name, array in found.items():
                assert_same(array, arrays[name])


def as_lists(rows):
    return repr([np.asarray(row).ravel().tolist() for row in rows])


def numpy_loads(file, expected):
    """In a fork, as NumPy crashes on some damaged pickles."""
    if not (pid := os.fork()):
        try:
            os._exit(as_lists(np.load(file, allow_pickle=True)) != expected)
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("protocol", [3, 4])
@pytest.mark.parametrize("mixed", [False, True])
def test_pickles(protocol, mixed):
    rows = ragged([2, 0, 3], (2,), "int16")
    rows += [[[1, 2]], np.eye(2, dtype=">f4", order="F"), [[np.int8(1)]]] * mixed
    data = pickle.dumps(objects(rows), protocol)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (len(rows),)})
        file.write(data)
    for whole in mutants("x.npy", range(128, 128 + len(data))):
        with unless_refused(whole):
            with ScratchFile(Scratch(".")) as file:
                found = only_array("x.npy").decode(Span(range(len(rows)), 0), OpenFiles(), file)[None]
            if isinstance(found, Unusable):
                raise PadError
            scratch, places = Path(file.name).read_bytes(), zip(found.array, found.shapes.prod(axis=1), found.offset)
            ours = as_lists(np.frombuffer(scratch, found.arrays[at].dtype, *place) for at, *place in places)
            assert ours == as_lists(rows) or (not whole and numpy_loads("x.npy", ours))


def located(array):
    with naming_errors(array.where), h5py.File(array.file) as file:
        found = locate_rows(file[array.inner].id, range(array.shape[0]))
    data = Path(array.file).read_bytes()
    return found and [np.frombuffer(data, array.dtype, length, offset) for offset, length in zip(*found)]


@pytest.mark.parametrize("options", [{}, {"chunks": (7,)}, {"chunks": (50,), "compression": "gzip"}])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_vlen_heaps_after_rewrites(options, libver):
    random = np.random.default_rng(0)
    with h5py.File("x.h5", "w", libver=libver, userblock_size=512) as file:
        dataset = write_vlen(file, "x", ragged(random.integers(0, 300, 120), dtype="int16"), **options)
        for at in random.integers(0, 120, 60):
            dataset[at] = np.arange(random.choice([0, 1, 7, 5000]))
            file.attrs[f"text{at}"] = "shares the heap"
        theirs = dataset[:]
    for ours, row in zip(located(only_array("x.h5")), theirs, strict=True):
        assert_same(ours, row)


def test_damaged_vlen_heaps():
    """h5py is no judge here, as it can hang on such a heap. The rows differ in length, so none can pass for another."""
    rows = ragged([3, 1, 4, 9, 2, 6], start=1000)
    with h5py.File("x.h5", "w") as file:
        table = write_vlen(file, "x", rows).id.get_offset()
    array = only_array("x.h5")
    data = Path("x.h5").read_bytes()
    headers = [table + 16 * at for at in range(6)] + [data.index(b"GCOL")]
    headers += [data.index(row.tobytes(), headers[-1] + 32 + 16 * at) - 16 for at, row in enumerate(rows)]
    for whole in mutants("x.h5", [start + at for start in headers for at in range(16)]):
        with unless_refused(whole):
            if (found := located(array)) or whole:
                assert [ours.tolist() for ours in found] == [row.tolist() for row in rows]


def test_a_vlen_row_whose_length_was_zeroed():
    with h5py.File("x.h5", "w") as file:
        table = write_vlen(file, "x", ragged([3, 1])).id.get_offset()
    with open("x.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"\0", table)
    with pytest.raises(PadError, match="damaged"):
        located(only_array("x.h5"))


ZARR_OPTIONS = [
    {"zarr_format": 2, "compressors": None, "order": "F"},
    {"zarr_format": 2, "compressors": numcodecs.Blosc(), "filters": [numcodecs.Delta("<i2", "i1")], "fill_value": None},
    {"zarr_format": 2, "compressors": numcodecs.LZ4(), "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    {"zarr_format": 2, "dtype": ">f4", "fill_value": np.nan, "compressors": numcodecs.Zlib()},
    {"zarr_format": 2, "dtype": "c8", "fill_value": 1 - 2j},
    {"compressors": zarr.codecs.BloscCodec(), "serializer": zarr.codecs.BytesCodec(endian="big")},
    {"compressors": zarr.codecs.GzipCodec(), "chunk_key_encoding": {"name": "default", "separator": "."}},
    {"dtype": "f8", "fill_value": -np.inf, "chunk_key_encoding": {"name": "v2"}},
    {"dtype": "u8", "fill_value": 2**64 - 1},
    {"dtype": "bool", "fill_value": True},
    {"filters": [zarr.codecs.TransposeCodec(order=(1, 0))], "compressors": zarr.codecs.Crc32cCodec()},
    {"shards": (6, 4), "fill_value": 5},
]


@pytest.mark.parametrize("options", ZARR_OPTIONS)
def test_zarr_chunks(options):
    theirs = zarr.create_array("x.zarr", shape=(10, 5), chunks=(3, 2), **{"dtype": "<i2"} | options)
    theirs[:5] = np.arange(25).reshape(5, 5)
    theirs[9, 4] = 0
    expected, random = theirs[:], np.random.default_rng(0)
    with OpenFiles() as files:
        read = only_array("x.zarr").open(files)
        for _ in range(10):
            box = tuple(slice(*sorted(random.integers(0, size + 1, 2).tolist())) for size in expected.shape)
            np.testing.assert_array_equal(read(box), expected[box])
    np.testing.assert_array_equal(only_array("x.zarr").read(), expected)


@pytest.mark.parametrize("codec", [None, numcodecs.Zstd(), numcodecs.GZip()], ids=str)
def test_damaged_zarr_chunks(codec):
    save_zarr("x", {"x": np.arange(90) % 7}, version=2, rows=90, compressors=codec)
    for whole in mutants("x.zarr/x/0", count=MUTATIONS // 3):
        with unless_refused(whole):
            assert_same(only_array("x.zarr/x").read(), zarr.open_array("x.zarr/x", mode="r")[:])


def test_a_zarr_chunk_that_claims_billions_of_elements():
    write_zarr_objects("x.zarr", ragged([1, 2]), numcodecs.VLenArray("<i4"))
    Path("x.zarr/0").write_bytes(numcodecs.Zlib().encode(b"\xff\xff\xff\x7f" + bytes(20)))
    with pytest.raises(PadError, match=r"chunk 0 .* truncated"):
        only_array("x.zarr").read()


def naive_regex(pattern):
    seen = set()

    def translated(token):
        if token[0][0] == "{":
            name, again = token[0][1], token[0] in seen
            seen.add(token[0])
            return f"(?P={name})" if again else f"(?P<{name}>[^/]+?)"
        return {"**/": "((?:[^/]*/)*?)", "**": "(.*?)", "*": "([^/]*?)"}[token[0]]

    return re.compile(re.sub(r"(?<![^/])\*\*/|\*\*|\*|\{\w\}", translated, pattern))


def paths_of(pieces):
    names = st.lists(st.sampled_from(pieces), min_size=1, max_size=5).map("".join)
    return st.lists(names, min_size=1, max_size=2).map("/".join)


@settings(max_examples=MUTATIONS)
@given(paths_of(["a", "-", "*-", "**-", "{i}", "{j}", "*a"]), st.booleans(), st.randoms(use_true_random=True))
def test_patterns_match_as_a_backtracking_regex_does(pattern, deep, random):
    pattern = "**/" * deep + pattern
    if pattern.count("**") > 3:
        return
    ours, theirs = Pattern(pattern), naive_regex(pattern)
    for _ in range(20):
        texts = {token: "".join(random.choices("a-", k=random.randint(1, 3))) for token in ("{i}", "{j}")}
        path = pattern.replace("{i}", texts["{i}"]).replace("{j}", texts["{j}"])
        path = re.sub(r"\*+", lambda _: "".join(random.choices("aa--/", k=random.randint(0, 3))), path)
        found, expected = ours.fullmatch(path), theirs.fullmatch(path)
        assert (found and found.groups()) == (expected and expected.groups())


def test_a_pattern_of_many_stars_does_not_hang():
    assert Pattern("*a" * 40 + "*b").fullmatch("a" * 200) is None


def test_only_stars_and_placeholders_are_special():
    assert Pattern("a+[1] (b)?.{id}").fullmatch("a+[1] (b)?.7").groups() == ("7",)
    assert Pattern("a.b").fullmatch("axb") is None


@given(st.lists(st.text("ab_.é0019", min_size=1, max_size=6), unique=True))
def test_natural_order(names):
    def key(name):
        return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name.encode()

    assert naturally(names, str) == sorted(names, key=key)
