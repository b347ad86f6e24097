"""Every layout in every container gives what a plain loop gives."""

from itertools import product

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    LAYOUTS,
    NO_EMPTY_SEQUENCES,
    assert_padded,
    objects,
    offsets_of,
    pad_field,
    padded,
    ragged,
    save_hdf5,
    save_npy,
    save_npz,
    saved_ids,
)

to_every_format = pytest.mark.parametrize(
    ("container", "output"),
    [*product(CONTAINERS, ["npy"]), *product(["npy", "hdf5", "zarr2", "zarr3"], ["hdf5", "zarr"])],
)


def within(container, name):
    """The pattern for this array in every shard."""
    return f"shard_*/{name}" if container == "npy" else name


def save_shards(container, arrays_of, sequences):
    for stem, some in (("shard_10", sequences[3:]), ("shard_2", sequences[:3])):
        CONTAINERS[container](f"data/{stem}", arrays_of(some))


def divided_fields(container, sequences, layouts, stored=np.asarray):
    """A field for each layout, so that one run reads them all and joins them by position."""
    names = {layout: layout.replace(" ", "-") for layout in layouts}

    def arrays_of(some):
        pairs = {name: LAYOUTS[layout](some) for layout, name in names.items()}
        return {name: stored(pair[0]) for name, pair in pairs.items()} | {f"{n}_by": p[1] for n, p in pairs.items()}

    save_shards(container, arrays_of, sequences)
    return {
        name: {"from": within(container, name), layout.split()[0]: within(container, f"{name}_by")}
        | ({"across_shards": False} if "group_by" in layout else {})
        for layout, name in names.items()
    }


def assert_all_padded(fields, sequences):
    found = cli.arrays()
    for name in fields:
        np.testing.assert_array_equal(found[name], padded(sequences), name, strict=True)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_divider(container):
    fields = divided_fields(container, sequences := ragged([3, 1, 6, 2, 5], (2,)), LAYOUTS)
    cli.pad("data", policy={"fields": fields, "sort_by": False})
    assert_all_padded(fields, sequences)
    assert {tuple(np.load(f"out/{name}.lengths.npy")) for name in fields} == {(3, 1, 6, 2, 5)}


@pytest.mark.parametrize("lengths", [[3, 1, 6, 2, 5], [0, 6, 0, 2, 5, 0]])
@pytest.mark.parametrize(
    ("container", "inner", "dtype", "order"),
    [("hdf5-gzip", (), ">i4", "C"), ("npy", (2, 3), "<i4", "F"), ("npz-deflated", (2,), ">i4", "F")],
)
def test_dividers_with_cuts_and_shuffle(lengths, container, inner, dtype, order):
    layouts = [layout for layout in LAYOUTS if all(lengths) or layout not in NO_EMPTY_SEQUENCES]
    fields = divided_fields(container, sequences := ragged(lengths, inner), layouts, lambda a: a.astype(dtype, order))
    policy = {"fields": fields, "dims": ["t"], "length": 4, "truncate": "keep_end", "batch": {"order": "shuffle"}}
    policy |= {"sort_by": False}
    plan = cli.pad("data", "--dry-run", "--json", policy=policy).json
    cli.pad("data", policy=policy)
    index = cli.arrays()["_index"]
    assert sorted(index) == list(range(len(lengths)))
    assert_all_padded(fields, [sequences[number][-4:] for number in index])
    assert plan["axes"] == cli.manifest()["axes"]


@to_every_format
def test_sources_to_every_format(container, output):
    sequences = ragged([3, 0, 6, 2, 5])
    has_elements = "zarr3" not in container

    def arrays_of(some):
        arrays = {"values": np.concatenate(some), "offsets": offsets_of(some), "label": np.arange(len(some))}
        return arrays | {"rows": padded(sequences)[: len(some)]} | ({"elements": objects(some)} if has_elements else {})

    save_shards(container, arrays_of, sequences)
    fields = {
        "x": {"from": within(container, "values"), "offsets": within(container, "offsets")},
        "label": {"from": within(container, "label"), "dims": []},
        "rows": {"from": within(container, "rows"), "rows": True, "dims": ["width"]},
    } | ({"y": {"from": within(container, "elements")}} if has_elements else {})
    cli.pad("data", "--format", output, policy={"fields": fields})
    found = cli.arrays()
    for name in "xy" if has_elements else "x":
        np.testing.assert_array_equal(found[name], padded(sequences), strict=True)
    assert found["label"].tolist() == [0, 1, 2, 0, 1]
    assert found["rows"].tolist() == padded(sequences)[[0, 1, 2, 0, 1]].tolist()


@to_every_format
def test_an_array_a_sequence(container, output):
    ids, sequences = ["a b", "demo_2", "demo_10", "é"], ragged([2, 0, 5, 1], (3,), "float32")
    arrays = {f"data/{name}/x": sequence for name, sequence in zip(ids, sequences)}
    arrays |= {f"label/is-{name}": np.int8(at) for at, name in enumerate(ids)}
    source = CONTAINERS[container]("source", dict(reversed(arrays.items())))
    fields = {"x": {"from": "data/{id}/x"}, "label": {"from": "label/is-{id}", "dims": []}}
    cli.pad(source, "--format", output, policy={"fields": fields})
    assert_padded(sequences)
    assert cli.arrays()["label"].tolist() == [0, 1, 2, 3]
    assert saved_ids() == ids


@pytest.mark.parametrize("dtype", ["uint8", "uint64", "int16", "float64", object])
def test_boundaries_of_any_dtype(dtype):
    sequences = ragged([200, 0, 50], (4,))
    dividers = {name: LAYOUTS[name](sequences)[1].astype(dtype) for name in ("offsets", "ends", "lengths", "splits")}
    save_npy("data", {"x": np.concatenate(sequences), **dividers})
    cli.pad("data", policy={"fields": {name: {"from": "x", name: name} for name in dividers}})
    assert_all_padded(dividers, sequences)


def test_narrow_lengths_with_a_wide_total():
    save_npy("data", {"x": np.concatenate(sequences := ragged([200, 200])), "n": np.uint8([200, 200])})
    pad_field(lengths="n")
    assert_padded(sequences)


@pytest.mark.parametrize("container", ["npy", "hdf5", "zarr2", "zarr3"])
def test_group_by_text_gives_ascending_ids(container):
    source = CONTAINERS[container]("data", {"x": np.arange(1, 6), "who": np.array(["b", "é", "a", "b", "a"])})
    pad_field(source, group_by="who")
    assert cli.arrays()["x"].tolist() == [[3, 5], [1, 4], [2, 0]]
    assert saved_ids() == ["a", "b", "é"]


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "zarr2"])
def test_shapes_of_flattened_rows(container):
    sequences = [np.arange(rows * columns).reshape(rows, columns) for rows, columns in [(2, 3), (0, 1), (4, 2)]]
    arrays = {"x": objects([s.ravel() for s in sequences]), "shapes": np.array([s.shape for s in sequences])}
    pad_field(CONTAINERS[container]("data", arrays), shapes="shapes")
    assert_padded(sequences)


def test_time_as_the_second_dimension():
    sequences, layouts = ragged([3, 1, 6, 2, 5], (4,)), [name for name in LAYOUTS if name != "shapes"]
    fields = divided_fields("npy", sequences, layouts, lambda values: values.swapaxes(-1, -2).copy())
    cli.pad("data", policy={"fields": fields, "dims": ["_", "t"], "sort_by": False})
    assert_all_padded(fields, [sequence.T for sequence in sequences])


def test_padded_squares():
    sequences = [np.full((size, size), size) for size in (2, 0, 3)]
    arrays = {"x": padded(sequences, 99), "mask": padded(sequences) > 0, "sizes": np.array([[2, 2], [0, 0], [3, 3]])}
    save_npy("data", arrays | {"atoms": arrays["sizes"][:, 0]})
    for divider in ({"padded_mask": "mask"}, {"padded_lengths": "sizes"}, {"padded_lengths": "atoms"}):
        pad_field(dims=["n", "n"], **divider)
        assert_padded(sequences)


@pytest.mark.parametrize("container", ["npy", "npz", "npz-deflated"])
def test_key_picks_from_dicts(container):
    sequences = ragged([2, 4, 1, 3])
    save_shards(
        container, lambda some: {"d": objects([{"ids": s, "n": len(s), "text": "hi"} for s in some])}, sequences
    )
    CONTAINERS[container]("data/shard_3", {"d": []})
    fields = {"x": {"key": "ids"}, "n": {"key": "n", "dims": []}}
    cli.pad("data", policy={"fields": {name: {"from": within(container, "d"), **f} for name, f in fields.items()}})
    assert_padded(sequences)
    assert cli.arrays()["n"].tolist() == [2, 4, 1, 3]


def test_a_dict_a_file():
    sequences = ragged([2, 4], (3,))
    save_npy("data", {f"u{at}": {"mel": sequence, "text": "hi"} for at, sequence in enumerate(sequences)})
    pad_field(from_="{id}.npy", key="mel")
    assert_padded(sequences)


def test_empty_lists_have_no_say():
    first, second = ragged([2, 3], (2,))
    save_npy("files", {"a": [], "b": first, "c": second})
    save_npy("objects", {"0": [], "1": objects([[], first]), "2": objects([]), "3": objects([second])})
    save_npz("flat/0", {"x": [], "offsets": [0]})
    save_npz("flat/1", {"x": [], "offsets": [0, 0]})
    save_hdf5("flat/2", {"x": np.concatenate([first, second]), "offsets": [0, 2, 5]})
    for source, field in {
        "files": {"from_": "{id}"},
        "objects": {"from_": "*"},
        "flat": {"offsets": "offsets"},
    }.items():
        pad_field(source, **field)
        assert_padded([first[:0], first, second])


def test_a_named_dtype_unites_shards():
    save_npy("data", {"a": np.int8([1, -2]), "b": np.array([300], ">u2"), "c": np.float32([4, 5, 6])})
    pad_field(from_="{id}", dtype="int32")
    assert_padded([np.int32([1, -2]), np.int32([300]), np.int32([4, 5, 6])])
