"""Write a dataset from a table of paths, and compare an output with a plain loop."""

from pathlib import Path

import h5py
import numpy as np
import zarr

from tests.support.cli import arrays, manifest

N = (3, 5, 2)  # the usual lengths
M = (4, 1, 6)  # those of another axis


def seqs(lengths=N, *fixed, dtype="int32", first=11):
    """Sequences whose values all differ. A length may be a whole shape."""
    found = []
    for length in lengths:
        shape = (*np.atleast_1d(length), *fixed)
        found.append((np.arange(np.prod(shape)) + first).reshape(shape).astype(dtype))
        first += found[-1].size
    return found


def floats(lengths=N, *fixed):
    return seqs(lengths, *fixed, dtype="float32", first=101)


def each(template, sequences, ids="abcdefgh"):
    return {template.format(name): sequence for name, sequence in zip(ids, sequences)}


def ragged(elements):
    """An object array; in HDF5, vlen."""
    array = np.empty(len(elements), object)
    for at, element in enumerate(elements):
        array[at] = element
    return array


def lengths(sequences):
    return np.array([len(sequence) for sequence in sequences])


def offsets(sequences):
    return np.cumsum([0, *lengths(sequences)])


def flags(sequences):
    return np.concatenate([np.arange(len(sequence)) == 0 for sequence in sequences])


def padded(sequences, fill=0):
    sequences = [np.asarray(sequence) for sequence in sequences]
    full = [sequence for sequence in sequences if sequence.size]
    result = np.full((len(sequences), *np.max([s.shape for s in full], axis=0).astype(int)), fill, full[0].dtype)
    for at, sequence in enumerate(sequences):
        if sequence.size:
            result[(at, *map(slice, sequence.shape))] = sequence
    return result


def write(tree, folder="data"):
    """The suffixes in each path choose its container. Bytes are a file as they are."""
    containers = {}
    for path, array in tree.items():
        path = Path(folder, path)
        if file := next((up for up in path.parents if up.suffix in (".npz", ".h5", ".nwb", ".zarr")), None):
            containers.setdefault(file, {})[str(path.relative_to(file))] = array
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(array) if isinstance(array, bytes) else np.save(path, array)
    for file, members in containers.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".npz":
            np.savez(file, **members)
        elif file.suffix == ".zarr":
            group = zarr.open_group(file, mode="w")
            for name, array in members.items():
                group.create_array(name, data=np.asarray(array), compressors=None)
        else:
            _write_hdf5(file, members)


def _write_hdf5(path, members):
    with h5py.File(path, "w") as file:
        for name, array in members.items():
            array = np.asarray(array)
            if array.dtype.kind == "O":
                rows = file.create_dataset(name, array.shape, h5py.vlen_dtype(array[0].dtype))
                for at, row in enumerate(array):
                    rows[at] = row
            else:
                file[name] = array.astype("S") if array.dtype.kind == "U" else array


def assert_holds(fields, out="out"):
    """The output has just these fields, each a list of sequences or an array of labels."""
    assert sorted(manifest(out)["policy"]["fields"]) == sorted(fields)
    found = arrays(out)
    for name, sequences in fields.items():
        fill = -100 if name == "labels" and "input_ids" in fields else 0
        np.testing.assert_array_equal(found[name], padded(sequences, fill), strict=True)
        if isinstance(sequences, np.ndarray):
            assert f"{name}.lengths" not in found
        elif found[f"{name}.lengths"].ndim == 1 and len(set(lengths(sequences))) > 1:
            assert found[f"{name}.lengths"].tolist() == lengths(sequences).tolist()
