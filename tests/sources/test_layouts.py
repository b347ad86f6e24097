"""Every layout in every container gives what a plain loop gives."""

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

every_container = pytest.mark.parametrize("container", CONTAINERS)


def within(container, name):
    """The pattern for this array in every shard."""
    return f"shard_*/{name}" if container == "npy" else name


def save_shards(container, arrays_of, sequences):
    for stem, some in (("shard_10", sequences[3:]), ("shard_2", sequences[:3])):
        CONTAINERS[container](f"data/{stem}", arrays_of(some))


@every_container
def test_every_divider(container):
    """One run with a field for each, which also joins them by position."""
    sequences = ragged([3, 1, 6, 2, 5], (2,))
    names = {layout: layout.replace(" ", "-") for layout in LAYOUTS if layout != "group_by"}

    def arrays_of(some):
        pairs = {name: LAYOUTS[layout](some) for layout, name in names.items()}
        return {f"{name}{end}": array for name, pair in pairs.items() for end, array in zip(("", "_by"), pair)}

    save_shards(container, arrays_of, sequences)
    fields = {
        name: {"from": within(container, name), layout.split()[0]: within(container, f"{name}_by")}
        for layout, name in names.items()
    }
    cli.pad("data", policy={"fields": fields})
    found = cli.arrays()
    for name in fields:
        np.testing.assert_array_equal(found[name], padded(sequences), name, strict=True)
        assert found[f"{name}.lengths"].tolist() == [3, 1, 6, 2, 5]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["tokens", "fortran", "big-endian"])
def test_divider_with_cuts_and_shuffle(layout, kind):
    lengths = [3, 1, 6, 2, 5] if layout in NO_EMPTY_SEQUENCES else [0, 6, 0, 2, 5, 0]
    sequences = ragged(lengths, () if kind == "tokens" else (2, 3))

    def arrays_of(some):
        stored = {"fortran": np.asfortranarray, "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">"))}
        return dict(zip("vd", map(stored.get(kind, np.asarray), LAYOUTS[layout](some))))

    container = {"tokens": "hdf5-gzip", "fortran": "npy", "big-endian": "npz-deflated"}[kind]
    save_shards(container, arrays_of, sequences)
    field = {"from_": within(container, "v"), layout.split()[0]: within(container, "d"), "dims": ["t"]}
    top = {"length": 4, "truncate": "keep_end", "batch": {"order": "shuffle"}}
    plan = pad_field("data", "--dry-run", "--json", top=top, **field).json
    pad_field(top=top, **field)
    index = cli.arrays()["_index"]
    assert sorted(index) == list(range(len(lengths)))
    assert_padded([sequences[number][-4:] for number in index])
    assert plan["axes"] == cli.manifest()["axes"]


@every_container
@pytest.mark.parametrize("output", ["npy", "hdf5", "zarr"])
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


@every_container
@pytest.mark.parametrize("output", ["npy", "hdf5", "zarr"])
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
@pytest.mark.parametrize("layout", ["offsets", "ends", "lengths", "splits"])
def test_boundaries_of_any_dtype(layout, dtype):
    sequences = ragged([200, 0, 200] if layout == "lengths" else [200, 0, 50], (4,))
    values, divider = LAYOUTS[layout](sequences)
    save_npy("data", {"x": values, "d": divider.astype(dtype)})
    pad_field(**{layout: "d"})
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


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "shapes"])
def test_time_as_the_second_dimension(layout):
    sequences = ragged([3, 1, 6], (4,))
    values, divider = LAYOUTS[layout](sequences)
    save_npy("data", {"x": np.ascontiguousarray(values.swapaxes(-1, -2)), "d": divider})
    pad_field(dims=["_", "t"], **{layout.split()[0]: "d"})
    assert_padded([sequence.T for sequence in sequences])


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
