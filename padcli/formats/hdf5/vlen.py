"""Find the rows of an HDF5 vlen dataset in the file itself, so that they can be read in place.

The dataset stores a descriptor for each row: its length, a global heap collection, and an index in that.
A collection is a header and then objects, each a header of its own and data padded to eight bytes.

Whatever is not as expected here is left to h5py, which reads the rows or calls the file damaged. There are two
exceptions, on which h5py would hang or lose a row: a collection whose objects do not fill it, and a row whose length is
0 though its object has data.
"""

import io
import struct
import zlib
from itertools import chain
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5i, h5p, h5s, h5t, h5z

from padcli.base.arrays import Array, Ints, run_bounds
from padcli.formats.hdf5.files import file_of

_DESCRIPTOR = np.dtype([("length", "<u4"), ("collection", "<i8"), ("index", "<u4")])
_HEADER = 16
# Only the low half of the size leads the walk, so that it cannot go backwards. The whole is checked after.
_OBJECT = np.dtype({"names": ["index", "size"], "formats": ["<u2", "<u4"], "offsets": [0, 8], "itemsize": _HEADER})
_unpack_object = struct.Struct("<H6xI").unpack_from
_FEW_COLLECTIONS = 24
_SIGNATURE = int.from_bytes(b"GCOL\1", "little")
_MOST_OBJECTS = 2**20  # walked for one range of rows, those of other datasets included


def is_standard(kind: Any) -> bool:
    """Whether an HDF5 type's stored bytes are NumPy's own: no odd precision, padding or exponent."""
    one_byte = kind.get_class() == h5t.INTEGER and (kind.get_size(), kind.get_precision()) == (1, 8)
    return bool(one_byte or kind.equal(h5t.py_create(kind.dtype, logical=True)))


def locate_rows(dataset: Any, rows: range) -> tuple[Ints, Ints] | None:
    """The offsets of these rows in the dataset's own file, and their lengths; None if h5py must read them."""
    element, file_properties = dataset.get_type().get_super(), h5i.get_file_id(dataset).get_create_plist()
    if file_properties.get_sizes() != (8, 8) or not is_standard(element):
        return None
    memory = np.memmap(file_of(dataset), np.uint8, "r").view(np.ndarray)
    descriptors = _descriptors(dataset, memory, rows.start, rows.stop)
    if descriptors is None:
        return None
    lengths = descriptors["length"].astype(np.int64)
    offsets = np.zeros(len(lengths), np.int64)
    used = slice(None) if lengths.all() else ((lengths > 0) | (descriptors["collection"] > 0)).nonzero()[0]
    if len(indices := descriptors["index"][used].astype(np.int64)):
        objects = _objects(memory, descriptors["collection"][used] + file_properties.get_userblock(), indices)
        if objects is None:
            return None
        offsets[used], sizes = objects
        if ((sizes > 0) & (lengths[used] == 0)).any():
            raise ValueError("it is damaged: a row has data, and its length is 0")
        if (sizes != lengths[used] * element.get_size()).any():
            return None
    return offsets, lengths


def _descriptors(dataset: Any, memory: Array, first: int, stop: int) -> Array | None:
    properties, size = dataset.get_create_plist(), _DESCRIPTOR.itemsize
    if properties.get_layout() == h5d.CONTIGUOUS and dataset.get_storage_size():
        offset = dataset.get_offset()
        if offset is None or offset + stop * size > len(memory):
            return None
        return np.frombuffer(memory, _DESCRIPTOR, stop - first, offset + first * size)
    if properties.get_layout() != h5d.CHUNKED:
        return None
    (step,), pieces = properties.get_chunk(), []
    filters = [properties.get_filter(number)[:3] for number in range(properties.get_nfilters())]
    for start in range(first - first % step, stop, step):
        try:
            skipped, data = dataset.read_direct_chunk((start,))
        except (RuntimeError, OSError, MemoryError):
            is_unwritten = dataset.get_chunk_info_by_coord((start,)).byte_offset is None
            if not is_unwritten or properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
                return None
            pieces.append(bytes(step * size))  # empty rows
            continue
        applied = [entry for bit, entry in enumerate(filters) if not skipped >> bit & 1]
        try:
            pieces.append(_unfiltered(data, applied, step))
        except (OSError, ValueError, RuntimeError, zlib.error):
            return None
        if len(pieces[-1]) != step * size:
            return None
    return np.frombuffer(b"".join(pieces), _DESCRIPTOR, stop - first, first % step * size)


def _unfiltered(data: bytes, filters: list[tuple[int, int, tuple[int, ...]]], rows: int) -> bytes:
    """A chunk's descriptors. The library undoes any filter if it takes them for plain bytes in a file in memory."""
    if not filters:
        return data
    if [number for number, _, _ in filters] == [h5z.FILTER_DEFLATE]:
        return zlib.decompress(data)
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_chunk((rows,))
    for entry in filters:
        properties.set_filter(*entry)
    with h5py.File(io.BytesIO(), "w") as file:
        kind = h5t.create(h5t.OPAQUE, _DESCRIPTOR.itemsize)
        h5d.create(file.id, b"chunk", kind, h5s.create_simple((rows,)), properties).write_direct_chunk((0,), data)
        return bytes(file["chunk"][()].tobytes())


def _objects(memory: Array, addresses: Ints, indices: Ints) -> tuple[Ints, Ints] | None:
    """The offset and size of the object of each index, in the collection at each address. None if one is not there."""
    headers: Array = np.ndarray((len(memory) - _HEADER + 1,), f"V{_HEADER}", memory, 0, (1,))
    edges = run_bounds(addresses)
    starts, stretch_collection = np.unique(addresses[edges[:-1]], return_inverse=True)
    signature, size = headers[starts.clip(0, len(headers) - 1)].view("<i8").reshape(-1, 2).T
    is_collection = (signature & (2**40 - 1) == _SIGNATURE) & (size >= _HEADER) & (size <= len(memory) - starts)
    starts, ends = starts[is_collection], (starts + size)[is_collection]
    walked = _walk(memory, headers, starts, ends)
    if walked is None:
        return None
    place, owner, index, size = walked
    room = ends[owner] - place
    if np.where(index == 0, size != room, (size < 0) | (size > room - _HEADER)).any():
        raise ValueError("it is damaged: the objects in a heap do not fill it")
    # Each collection gets a slot for each index up to the highest; those never met keep the object -1.
    stride = int(max(index.max(initial=0), indices.max())) + 1
    if not is_collection.all() or not indices.all() or stride * len(starts) > 16 * _MOST_OBJECTS:
        return None
    objects = np.full(stride * len(starts), -1, np.int32)
    objects[owner * stride + index] = np.arange(len(index), dtype=np.int32)
    wanted = objects[(stretch_collection * stride).repeat(np.diff(edges)) + indices]
    return None if wanted.min() < 0 else (place[wanted] + _HEADER, size[wanted])


def _walk(memory: Array, headers: Array, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Array, Ints] | None:
    """The place, collection, index and size of every object, or None if there are too many.

    All collections are walked at once, an object a step, unless they are too few for that to pay.
    """
    if len(starts) < _FEW_COLLECTIONS:
        walks = [_places_in(memory.data, start, end) for start, end in zip(starts.tolist(), ends.tolist())]
        place = np.fromiter(chain.from_iterable(walks), np.int64)
        return _described(place, np.arange(len(starts)).repeat(list(map(len, walks))), headers[place])
    place, last, owner = starts + _HEADER, ends - _HEADER, np.arange(len(starts))
    going = place <= last
    steps, count = [(place[:0], owner[:0], headers[:0])], 0
    while unfinished := int(np.count_nonzero(going)):
        count += unfinished
        if count > _MOST_OBJECTS:
            return None
        if unfinished < len(going):
            place, last, owner = place[going], last[going], owner[going]
        header = headers[place]
        steps.append((place, owner, header))
        fields = header.view(_OBJECT)
        place = place + _HEADER + ((fields["size"] + np.int64(7)) & -8)
        going = (place <= last) & (fields["index"] != 0)  # index 0 is the free space at the end
    return _described(*map(np.concatenate, zip(*steps)))


def _places_in(memory: memoryview, start: int, end: int) -> list[int]:
    places: list[int] = []
    place, index = start + _HEADER, 1
    while place <= end - _HEADER and index and len(places) <= _MOST_OBJECTS:
        places.append(place)
        index, size = _unpack_object(memory, place)
        place += _HEADER + (size + 7 & -8)
    return places


def _described(place: Ints, owner: Ints, header: Array) -> tuple[Ints, Ints, Array, Ints]:
    return place, owner, header.view(_OBJECT)["index"], header.view("<i8")[1::2]
