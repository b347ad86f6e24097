"""Save sequences in every container and layout, and pad them with a plain loop."""

import json
import pickle
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import zarr

from tests.support import cli


def ragged(lengths, inner=(), dtype="int32", start=1):
    """Sequences in which no two elements are equal, and none is 0, as far as the dtype allows."""
    sizes = np.array(lengths, int) * int(np.prod(inner))
    values = np.arange(start, start + sizes.sum()).astype(dtype)
    return [part.reshape(length, *inner) for part, length in zip(np.split(values, sizes.cumsum()[:-1]), lengths)]


def objects(elements):
    return np.fromiter(elements, object, len(elements))


def offsets_of(sequences):
    return np.cumsum([0, *map(len, sequences)])


def padded(sequences, fill=0):
    shape = np.max([sequence.shape for sequence in sequences], axis=0)
    batch = np.full((len(sequences), *shape), fill, sequences[0].dtype.newbyteorder("="))
    for row, sequence in zip(batch, sequences):
        row[tuple(map(slice, sequence.shape))] = sequence
    return batch


def assert_padded(sequences, field="x", out="out"):
    np.testing.assert_array_equal(cli.arrays(out)[field], padded(sequences), strict=True)


def pad_field(*arguments, status=0, **settings):
    """Pad one field, x. `from_` stands for `from`, and `top` has the rest of the policy. Groups keep their order."""
    top = settings.pop("top", {})
    field = {key.rstrip("_"): value for key, value in settings.items()}
    if "group_by" in field:
        top = {"sort_by": False} | top
    return cli.pad(*arguments or ["data"], policy={"fields": {"x": field}, **top}, status=status)


def assert_refused(result, *words):
    assert result.stderr.startswith("Error: ")
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert not Path("out/manifest.json").exists()


def saved_ids():
    return json.loads(Path("out/_ids.json").read_text())


# Each saver takes a path without its suffix and arrays by name, and returns the path that it wrote.


def new_path(path, suffix=""):
    path = Path(f"{path}{suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_npy(stem, arrays):
    for name, array in arrays.items():
        np.save(new_path(f"{stem}/{name}", ".npy"), array)
    return Path(stem)


def save_npz(stem, arrays, save=np.savez):
    save(path := new_path(stem, ".npz"), **arrays)
    return path


def save_hdf5(stem, arrays, suffix=".h5", file_options=None, **options):
    with h5py.File(path := new_path(stem, suffix), "w", **file_options or {}) as file:
        for name, array in arrays.items():
            array = np.asarray(array)
            if array.dtype.kind == "U":
                file.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
            elif array.dtype.kind == "O":
                write_vlen(file, name, array, **options)
            else:
                file.create_dataset(name, data=array, **options if array.ndim and array.size else {})
    return path


def write_vlen(file, name, rows, **options):
    dataset = file.create_dataset(name, (len(rows),), h5py.vlen_dtype(rows[0].dtype), **options)
    for at, row in enumerate(rows):
        dataset[at] = row
    return dataset


def save_zarr(stem, arrays, version=3, rows=4, sharded=False, **options):
    group = zarr.open_group(path := new_path(stem, ".zarr"), mode="w", zarr_format=version)
    for name, array in arrays.items():
        array = np.asarray(array)
        if array.dtype.kind == "O":
            write_zarr_objects(path / name, array, numcodecs.VLenArray(array[0].dtype.str))
            continue
        chunks = (rows, *(max(size, 1) for size in array.shape[1:]))[: array.ndim]
        shards = (2 * rows, *chunks[1:]) if sharded and chunks else None
        dtype = str if array.dtype.kind == "U" else array.dtype
        group.create_array(name, shape=array.shape, dtype=dtype, chunks=chunks, shards=shards, **options)[...] = array
    return path


def write_zarr_objects(folder, elements, codec, rows=2):
    """As zarr 2 wrote them; zarr 3 cannot."""
    about = {"zarr_format": 2, "shape": [len(elements)], "chunks": [rows], "dtype": "|O", "order": "C"}
    about |= {"fill_value": 0, "filters": [codec.get_config()], "compressor": numcodecs.Zlib().get_config()}
    new_path(f"{folder}/.zarray").write_text(json.dumps(about))
    for number, first in enumerate(range(0, len(elements), rows)):
        chunk = objects([*elements[first : first + rows], *[0] * rows][:rows])
        Path(folder, str(number)).write_bytes(numcodecs.Zlib().encode(codec.encode(chunk)))


def zipped(folder, prefix="", compression=zipfile.ZIP_STORED):
    """Replace a folder with a zip of it."""
    with zipfile.ZipFile(path := Path(f"{folder}.zip"), "w", compression) as archive:
        for file in sorted(Path(folder).rglob("*"), reverse=True):
            if file.is_file():
                archive.write(file, prefix + str(file.relative_to(folder)))
            (file.unlink if file.is_file() else file.rmdir)()
    Path(folder).rmdir()
    return path


CONTAINERS = {
    "npy": save_npy,
    "npz": save_npz,
    "npz-deflated": partial(save_npz, save=np.savez_compressed),
    "hdf5": save_hdf5,
    "hdf5-gzip": partial(save_hdf5, suffix=".data", compression="gzip", file_options={"userblock_size": 512}),
    "zarr2": partial(save_zarr, version=2),
    "zarr3": save_zarr,
    "zarr3-sharded-zip": lambda stem, arrays: zipped(save_zarr(stem, arrays, sharded=True)),
}
PICKLE_CODEC = SimpleNamespace(get_config=lambda: {"id": "pickle"}, encode=lambda chunk: pickle.dumps(chunk, 5))
PLUGINS = {"blosc": hdf5plugin.Blosc(), "zstd": hdf5plugin.Zstd(), "lz4": hdf5plugin.LZ4()}


# Each layout takes sequences, and returns the values and the array that divides them.


def _flat(divider):
    return lambda sequences: (np.concatenate(sequences), divider(offsets_of(sequences)))


def _owners(offsets):
    return np.repeat(np.arange(len(offsets) - 1) * 7 - 9, np.diff(offsets))


def _interleaved(sequences):
    order = np.concatenate([np.arange(len(sequence)) for sequence in sequences]).argsort(kind="stable")
    return np.concatenate(sequences)[order], _owners(offsets_of(sequences))[order]


def _masked(places):
    def layout(sequences):
        width = 2 * max(map(len, sequences)) + 1
        mask = np.zeros((len(sequences), width), bool)
        for row, sequence in zip(mask, sequences):
            row[places(len(sequence), width)] = True
        values = np.full((*mask.shape, *sequences[0].shape[1:]), 99, sequences[0].dtype)
        values[mask] = np.concatenate(sequences)
        return values, mask

    return layout


LAYOUTS = {
    "offsets": _flat(lambda offsets: offsets),
    "starts": _flat(lambda offsets: offsets[:-1]),
    "ends": _flat(lambda offsets: offsets[1:]),
    "lengths": _flat(np.diff),
    "splits": _flat(lambda offsets: offsets[1:-1]),
    "start_flags": _flat(lambda offsets: np.isin(np.arange(offsets[-1]), offsets)),
    "end_flags": _flat(lambda offsets: np.isin(np.arange(offsets[-1]) + 1, offsets)),
    "group_by": _flat(_owners),
    "group_by scattered": _interleaved,
    "shapes": lambda sequences: (np.concatenate(sequences, axis=None), np.array([s.shape for s in sequences])),
    "padded_lengths": lambda sequences: (padded(sequences, 99), np.diff(offsets_of(sequences))),
    "padded_mask": _masked(lambda length, width: slice(width - length, width)),
    "padded_mask holes": _masked(lambda length, width: slice(1, 2 * length, 2)),
}
NO_EMPTY_SEQUENCES = ("start_flags", "end_flags", "group_by", "group_by scattered")
