"""Each route by which bytes reach the kernel. The sizes here are just past those that choose the route."""

import os

import h5py
import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    LAYOUTS,
    offsets_of,
    padded,
    ragged,
    save_hdf5,
    save_npy,
    save_npz,
    save_zarr,
    write_vlen,
)

FLAT = {"from": "**/x", "offsets": "**/offsets"}
SHUFFLE = {"order": "shuffle"}


def check(sequences, field, keep=None, dim=0, batch=None):
    """Pad, keeping the last `keep` elements, and compare."""
    policy = {"fields": {"x": field | {"dims": ["_"] * dim + ["t"]}}, "batch": batch or {}}
    policy |= {"length": keep, "truncate": "keep_end"} if keep else {}
    cli.pad("data", policy=policy)
    found, window = cli.arrays(), (*[slice(None)] * dim, slice(-(keep or 0), None))
    assert sorted(found["_index"]) == list(range(len(sequences)))
    assert np.array_equal(found["x"], padded([sequences[number][window] for number in found["_index"]]))


def drawn(count, most, inner=(), least=0):
    return ragged(np.random.default_rng(count).integers(least, most, count), inner)


def flat(sequences):
    return {"x": np.concatenate(sequences), "offsets": offsets_of(sequences)}


def test_one_dense_read():
    save_npy("data", flat(sequences := drawn(500, 40)))
    check(sequences, FLAT, keep=20, batch=SHUFFLE)


@pytest.mark.parametrize("count", [9, 40])
def test_spans_far_apart(count):
    save_npy("data", flat(sequences := drawn(count, 20_000)))
    check(sequences, FLAT, keep=5, batch=SHUFFLE)


@pytest.mark.parametrize("shards", [3, 260])
def test_shards_of_many_sequences(shards):
    sequences = drawn(shards * 70, 40, least=30)
    for shard in range(shards):
        save_npy(f"data/{shard}", flat(sequences[70 * shard : 70 * shard + 70]))
    check(sequences, FLAT, batch=SHUFFLE)


def test_wide_spans_in_more_files_than_can_be_mapped_at_once():
    sequences = [sequence.T for sequence in drawn(300, 2000, (2,), least=1100)]
    sequences[7] = np.arange(4_400_000, dtype="int32").reshape(2, -1)
    save_npy("data", {str(at): sequence for at, sequence in enumerate(sequences)})
    check(sequences, {"from": "{id}"}, keep=4, dim=1)


@pytest.mark.parametrize("container", ["npy", "npz"])
def test_a_large_array_in_fortran_order(container):
    arrays = flat(sequences := drawn(20, 8000, (32,), least=4000))
    CONTAINERS[container]("data/a", arrays | {"x": np.asfortranarray(arrays["x"])})
    check(sequences, FLAT, keep=50)


@pytest.mark.parametrize("container", ["hdf5", "zarr2", "zarr3", "npz"])
def test_compressed_arrays_are_decoded_in_slabs_or_once_if_reordered(container):
    arrays = flat(sequences := drawn(300, 1000, (3,)))
    if container == "hdf5":
        save_hdf5("data/a", arrays, compression="lzf")
    elif container == "npz":
        save_npz("data/a", arrays, np.savez_compressed)
    else:
        save_zarr("data/a", arrays, int(container[-1]), rows=7000)
    check(sequences, FLAT, keep=700)
    check(sequences, FLAT, keep=700, batch=SHUFFLE)


@pytest.mark.parametrize("container", ["stored", "deflated", "hdf5", "zarr"])
def test_large_members_and_chunks_are_spooled(container):
    sequences = [(sequence % 251).astype("uint8") for sequence in drawn(10, 4000, (300,), least=3000)]
    arrays = flat(sequences)
    if container == "hdf5":
        with h5py.File(save_hdf5("data/a", {"offsets": arrays["offsets"]}), "a") as file:
            file.create_dataset("x", data=arrays["x"], chunks=(29_000, 70))
    elif container == "zarr":
        save_zarr("data/a", arrays, rows=29_000)
    else:
        save_npz("data/a", arrays, np.savez if container == "stored" else np.savez_compressed)
    check(sequences, FLAT, keep=9)


@pytest.mark.parametrize(("container", "count"), [("npy", 520), ("npz", 70), ("npz-deflated", 70)])
def test_small_arrays_of_mixed_forms_are_copied_while_listed(container, count):
    sequences = drawn(count, 20, (2,))
    sequences[5] = ragged([3000], (2,))[0]  # too large to copy
    forms = [("<i4", "C"), (">i4", "F"), ("<i8", "F")]
    CONTAINERS[container]("data/a", {str(at): s.astype(*forms[at % 3]) for at, s in enumerate(sequences)})
    policy = {"fields": {"x": {"from": "**/{id}", "dtype": "int32"}}, "length": 9, "truncate": "keep_end"}
    plan = cli.pad("data", "--dry-run", "--json", policy=policy).json
    assert not os.path.exists("out")
    cli.pad("data", policy=policy)
    np.testing.assert_array_equal(cli.arrays()["x"], padded([s[-9:] for s in sequences]), strict=True)
    assert plan["axes"] == cli.manifest()["axes"]


def test_fields_in_different_kinds_of_compressed_file():
    arrays = flat(sequences := drawn(600, 1000, (3,)))
    save_hdf5("data/a", arrays, compression="lzf")
    save_npz("data/b", {f"{name}2": array for name, array in arrays.items()})
    save_npz("data/c", {f"{name}3": array for name, array in arrays.items()})
    fields = {f"x{end}": {"offsets": f"offsets{end}"} for end in ("", 2, 3)}
    cli.pad("data", "--workers", 1, policy={"fields": fields})
    found = cli.arrays()
    assert [np.array_equal(found[name], padded(sequences)) for name in fields] == [True] * 3


@pytest.mark.parametrize("layout", ["group_by scattered", "padded_mask holes"])
@pytest.mark.parametrize("order", "CF")
def test_scattered_elements_over_several_blocks(layout, order):
    sequences = drawn(60, 300, (128,), least=100)
    save_npz("data/a", {name: np.asarray(array, order=order) for name, array in zip("xd", LAYOUTS[layout](sequences))})
    cli.pad("data", policy={"fields": {"x": {"from": "**/x", layout.split()[0]: "**/d"}}, "sort_by": False})
    assert np.array_equal(cli.arrays()["x"], padded(sequences))


def test_a_group_of_more_links_than_one_task_lists():
    sequences = drawn(530, 9)
    save_hdf5("data/a", {f"g/{at}": sequence for at, sequence in enumerate(sequences)})
    check(sequences, {"from": "g/{id}"}, batch=SHUFFLE)


@pytest.mark.parametrize("options", [{}, {"chunks": (1000,), "compression": "gzip"}])
def test_more_vlen_rows_than_one_task_locates(options):
    rows = np.tile(np.fromiter(ragged([2, 0, 3, 1, 1, 2, 3]), object), 19_000)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=rows, dtype=h5py.vlen_dtype("int32"), **options)
    cli.pad("x.h5", policy={"fields": {"x": {}}})
    assert np.array_equal(cli.arrays()["x"], np.tile(padded(rows[:7]), (19_000, 1)))


def test_vlen_rows_that_h5py_must_read():
    os.mkdir("data")
    with h5py.File("data/a.h5", "w") as file:
        write_vlen(file, "x", sequences := drawn(700, 9), chunks=(100,), compression="lzf")
    check(sequences, {}, keep=5, batch=SHUFFLE)
