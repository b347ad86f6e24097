"""Members of records, and times, in every container."""

import os

import h5py
import numpy as np
import pytest
import zarr

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    assert_padded,
    assert_refused,
    objects,
    pad_field,
    padded,
    ragged,
    save_hdf5,
    save_npy,
)

pytestmark = pytest.mark.filterwarnings("ignore")
LENGTHS = [3, 0, 5, 2]
TIMES = ragged(LENGTHS, dtype="M8[ms]")


def tracks(more=()):
    """Already padded to (jets, 5), as in particle physics."""
    members = [("d0", "f4"), ("valid", "?"), ("tag", "S2"), ("hit", [("layer", "i2")]), *more]
    records = np.zeros((len(LENGTHS), 5), members)
    records["d0"], records["valid"] = padded(ragged(LENGTHS), 99), np.arange(5) < np.c_[LENGTHS]
    records["hit"]["layer"] = -records["d0"]
    return records


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "hdf5-gzip", "zarr2", "zarr3"])
def test_members_of_records(container):
    source = CONTAINERS[container]("data", {"tracks": tracks()})
    records = "tracks.npy" if container == "npy" else "tracks"
    fields = {"x": {"from": f"{records}/d0"}, "layer": {"from": f"{records}/hit/layer"}}
    cli.pad(source, policy={"padded_mask": f"{records}/valid", "fields": fields})
    assert_padded(ragged(LENGTHS, dtype="float32"))
    assert_padded([-sequence for sequence in ragged(LENGTHS, dtype="int16")], "layer")


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "hdf5-gzip"])
def test_a_member_that_is_an_array_adds_dimensions(container):
    sequences = ragged(LENGTHS, (2, 3), "float32")
    records = tracks([("é→", ">f4", (2, 3))])
    records["é→"] = padded(sequences, 99)
    source = CONTAINERS[container]("data", {"tracks": np.asfortranarray(records)})
    pad_field(source, from_="**/é→", padded_mask="**/valid", top={"batch": {"order": "source"}})
    assert_padded(sequences)


@pytest.mark.parametrize(
    ("container", "order"), [("npy", "source"), ("npz", "source"), ("hdf5-gzip", "source"), ("zarr2", "descending")]
)
def test_records_of_many_blocks(container, order):
    records = np.zeros(3000, [("x", "i4"), ("rest", "S2000")])
    records["x"] = np.arange(3000)
    options = {"rows": 700} if container == "zarr2" else {}
    source = CONTAINERS[container]("data", {"r": records, "n": [2000, 1000]}, **options)
    pad_field(source, from_="r.npy/x" if container == "npy" else "r/x", lengths="n", top={"batch": {"order": order}})
    assert_padded(np.split(records["x"], [2000]))


@pytest.mark.parametrize("options", [{}, {"chunks": (3,), "compression": "gzip"}])
def test_an_hdf5_dataset_of_arrays(options):
    sequences = ragged(LENGTHS, (3,))
    with h5py.File(save_hdf5("data", {"n": LENGTHS}), "a") as file:
        file.create_dataset("x", (10,), np.dtype(("i4", (3,))), **options)[...] = np.concatenate(sequences)
    pad_field("data.h5", lengths="n")
    assert_padded(sequences)


def test_vlen_members_and_vlen_records():
    sequences, hit = ragged(LENGTHS), np.dtype([("x", "i4"), ("y", "f8")])
    members = [("x", h5py.vlen_dtype("i4")), ("name", h5py.string_dtype()), ("label", "i8")]
    with h5py.File("data.h5", "w") as file:
        file["events"] = np.array([(sequence, "text", len(sequence)) for sequence in sequences], members)
        hits = file.create_dataset("hits", (4,), h5py.vlen_dtype(hit))
        for at in (0, 2, 3):
            hits[at] = np.array([(value, 0.5) for value in sequences[at]], hit)
    fields = {"a": {"from": "events/x"}, "b": {"from": "hits/x"}, "label": {"from": "events/label", "dims": []}}
    cli.pad("data.h5", policy={"fields": fields})
    assert_padded(sequences, "a")
    assert_padded(sequences, "b")
    assert cli.arrays()["label"].tolist() == LENGTHS


def test_a_file_of_records_for_each_sequence():
    sequences = ragged(LENGTHS)
    save_npy("data", {at: np.rec.fromarrays([x, x], names="x,y") for at, x in enumerate(sequences)})
    pad_field(from_="{id}.npy/x")
    assert_padded(sequences)
    os.truncate("data/2.npy", 130)
    for settings in ({"from_": "{id}.npy/x"}, {"from_": "x", "dims": []}):
        assert "data/2.npy" in pad_field(**settings, status=1).stderr


def test_absent_chunks_of_zarr_2_records():
    fill = np.array((7, 0.5), "i4,f4")[()]
    zarr.create_array("data.zarr", shape=(2,), dtype=fill.dtype, fill_value=fill, zarr_format=2)
    assert "1 absent Zarr chunk " in pad_field("data.zarr", from_="f0", dims=[]).stdout
    assert cli.arrays()["x"].tolist() == [7, 7]


def save_times(container, stem, values, lengths):
    if container.startswith("hdf5"):
        values = values.astype(h5py.opaque_dtype(values.dtype))
    return CONTAINERS[container](stem, {"x": values, "n": lengths})


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "hdf5-gzip", "zarr2", "zarr3"])
def test_times_are_read_only_as_int64(container):
    source = save_times(container, "data", np.concatenate(TIMES), LENGTHS)
    assert_refused(pad_field(source, lengths="n", status=1), "/x", "dtype: int64")
    assert "datetime64[ms] read as integers" in pad_field(source, lengths="n", dtype="int64").stdout
    assert_padded(ragged(LENGTHS, dtype="int64"))


def test_durations_in_records():
    save_npy("data", {"r": np.array([(5, 1), (-6, 2)], [("wait", ">m8[s]"), ("y", "i1")])})
    pad_field(from_="wait", dims=[], dtype="int64")
    assert cli.arrays()["x"].tolist() == [5, -6]


@pytest.mark.parametrize("key", [None, "t"])
def test_times_among_objects(key):
    save_npy("data", {"x": objects([{key: times} if key else times for times in TIMES])})
    assert_refused(pad_field(key=key, status=1), "x.npy[0]", "dtype: int64")
    pad_field(key=key, dtype="int64")
    assert_padded(ragged(LENGTHS, dtype="int64"))


def test_nat_is_no_number():
    times = np.array([1, "NaT"], "M8[s]")
    save_npy("data", {"x": times, "o": objects([times])})
    assert_refused(pad_field(from_="o", dtype="int64", status=1), "o.npy[0]", "NaT")
    assert_refused(pad_field(dims=[], dtype="int64", status=1), "x.npy", "NaT", "decode: false")
    pad_field(dims=[], dtype="int64", decode=False)
    assert cli.arrays()["x"].tolist() == [1, -(2**63)]


@pytest.mark.parametrize("other", ["M8[s]", "int64"])
@pytest.mark.parametrize(("wrap", "pattern"), [(np.asarray, "{id}"), (lambda times: objects([times]), "*")])
def test_times_of_different_units_are_not_merged(other, wrap, pattern):
    save_npy("data", {"a": wrap(TIMES[0]), "b": wrap(np.array([1], other))})
    assert_refused(pad_field(from_=pattern, dtype="int64", status=1), "a.npy", "b.npy", "datetime64[ms]")
    save_npy("data", {"b": wrap(np.array([], other))})
    pad_field(from_=pattern, dtype="int64")
    assert cli.arrays()["x"].tolist() == [[1, 2, 3], [0, 0, 0]]
