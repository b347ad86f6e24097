"""Find the rows of an HDF5 vlen dataset in the file itself, so that they can be read in place.

The dataset stores a descriptor for each row: its length, a global heap collection, and an index in that.
A collection is a header and then objects, each a header of its own and data padded to eight bytes.
"""

import zlib

import numpy as np
from h5py import h5d, h5z

from padcli.arrays import Array, Ints, boundaries, stretches
from padcli.sources.containers.hdf5 import Hdf5Array, is_standard, open_file
from padcli.sources.stored import Stored

_DESCRIPTOR = np.dtype([("length", "<u4"), ("collection", "<i8"), ("index", "<u4")])
_HEADER = 16
_SIGNATURE = int.from_bytes(b"GCOL\1", "little")
_MOST_SLOTS = 2**22


def locate_rows(stored: Stored, first: int, stop: int) -> tuple[Ints, Ints] | None:
    """The file offsets and the lengths of these rows, or None if the file is one for h5py to read."""
    with open_file(stored.file) as file:
        array = Hdf5Array(file, stored)
        usual = file.id.get_create_plist().get_sizes() == (8, 8) and is_standard(array.id.get_type().get_super())
        if not usual or array.id.fileno != file.id.fileno:
            return None
        memory = np.memmap(stored.file, np.uint8, "r").view(np.ndarray)
        descriptors = _descriptors(array, memory, first, stop)
        base = file.userblock_size
    if descriptors is None:
        return None
    lengths = descriptors["length"].astype(np.int64)
    offsets = np.zeros(len(lengths), np.int64)
    used = slice(None) if lengths.all() else lengths.nonzero()[0]
    if len(indices := descriptors["index"][used].astype(np.int64)):
        found = _objects(memory, descriptors["collection"][used] + base, indices)
        if found is None:
            return None
        offsets[used], sizes = found
        if (sizes != lengths[used] * stored.form.dtype.itemsize).any():
            raise ValueError("it is damaged: a row's length does not match its data")
    return offsets, lengths


def _descriptors(array: Hdf5Array, memory: Array, first: int, stop: int) -> Array | None:
    if array.properties.get_layout() == h5d.CONTIGUOUS and array.id.get_storage_size():
        offset = array.id.get_offset()
        return None if offset is None else np.frombuffer(memory, _DESCRIPTOR, stop - first, offset + first * 16)
    if array.properties.get_layout() != h5d.CHUNKED:
        return None
    (step,), pieces = array.chunks, []
    for start in range(first - first % step, stop, step):
        try:
            skipped, data = array.id.read_direct_chunk((start,))
        except (RuntimeError, OSError, MemoryError):  # never written, or damaged: h5py can tell which
            return None
        applied = [code for bit, code in enumerate(array.filters) if not skipped >> bit & 1]
        if applied not in ([], [h5z.FILTER_DEFLATE]):
            return None
        pieces.append(zlib.decompress(data) if applied else data)
        if len(pieces[-1]) != step * _DESCRIPTOR.itemsize:
            return None
    return np.frombuffer(b"".join(pieces), _DESCRIPTOR, stop - first, first % step * _DESCRIPTOR.itemsize)


def _objects(memory: Array, addresses: Ints, indices: Ints) -> tuple[Ints, Ints] | None:
    """The offset and size of each object. All collections are walked at once, an object a step."""
    headers: Array = np.ndarray((len(memory) - _HEADER + 1,), f"V{_HEADER}", memory, 0, (1,))

    def read(places: Ints) -> Array:
        return headers[places].view("<i8").reshape(-1, 2).T

    edges = stretches(addresses)
    starts, stretch_collection = np.unique(addresses[edges[:-1]], return_inverse=True)
    if starts[0] < 0 or starts[-1] >= len(headers):
        raise ValueError("it is damaged: a row lies outside the file")
    signature, size = read(starts)
    if (signature & (2**40 - 1) != _SIGNATURE).any() or (size < _HEADER).any() or (size > len(memory) - starts).any():
        raise ValueError("it is damaged: a row's heap is not where it should be")

    # Each collection gets a slot for each index up to its highest one in use. Slot 0 takes all others.
    highest = np.zeros(len(starts), np.int64)
    np.maximum.at(highest, stretch_collection, np.maximum.reduceat(indices, edges[:-1]))
    bases = boundaries(highest + 1)
    if bases[-1] > _MOST_SLOTS or not indices.all():
        return None
    offsets, sizes = np.zeros(bases[-1], np.int64), np.full(bases[-1], -1)
    place, end, base, top = starts + _HEADER, starts + size, bases[:-1], highest
    going = place + _HEADER <= end
    while True:
        if not going.all():
            place, end, base, top = place[going], end[going], base[going], top[going]
        if not len(place):
            break
        index, size = read(place)
        index = index & 0xFFFF
        place = place + _HEADER
        room = end - place
        going = index > 0  # index 0 is the free space at the end
        if (going & (size.view(np.uint64) > room.view(np.uint64))).any():
            raise ValueError("it is damaged: a row is larger than its heap")
        slot = base + index * (index <= top)
        offsets[slot], sizes[slot] = place, size
        place += (size + 7) & -8
        going &= place + _HEADER <= end
    slots = bases[stretch_collection].repeat(np.diff(edges)) + indices
    return offsets[slots], sizes[slots]
