"""Find the rows of an HDF5 vlen dataset in the file itself, so that they can be read in place.

The dataset stores a descriptor for each row: its length, a global heap collection, and an index in that.
A collection is a header and then objects, each a header of its own and data padded to eight bytes.
"""

import zlib
from typing import Any

import numpy as np
from h5py import h5d, h5t, h5z

from padcli.arrays import Array, Ints, run_bounds

_DESCRIPTOR = np.dtype([("length", "<u4"), ("collection", "<i8"), ("index", "<u4")])
_HEADER = 16
# Only the low half of the size leads the walk, so that it cannot go backwards. The whole is checked after.
_OBJECT = np.dtype({"names": ["index", "size"], "formats": ["<u2", "<u4"], "offsets": [0, 8], "itemsize": _HEADER})
_SIGNATURE = int.from_bytes(b"GCOL\1", "little")
_MOST_OBJECTS = 2**20  # walked for one range of rows, those of other datasets included


def is_standard(kind: Any) -> bool:
    """Whether an HDF5 type's stored bytes are NumPy's own: no odd precision, padding or exponent."""
    one_byte = kind.get_class() == h5t.INTEGER and (kind.get_size(), kind.get_precision()) == (1, 8)
    return bool(one_byte or kind.equal(h5t.py_create(kind.dtype, logical=True)))


def locate_rows(file: Any, dataset: Any, rows: range) -> tuple[Ints, Ints] | None:
    """The file offsets and the lengths of these rows, or None if the file is one for h5py to read."""
    element = dataset.get_type().get_super()
    if file.id.get_create_plist().get_sizes() != (8, 8) or not is_standard(element) or dataset.fileno != file.id.fileno:
        return None
    memory = np.memmap(file.filename, np.uint8, "r").view(np.ndarray)
    descriptors = _descriptors(dataset, memory, rows.start, rows.stop)
    if descriptors is None:
        return None
    lengths = descriptors["length"].astype(np.int64)
    offsets = np.zeros(len(lengths), np.int64)
    used = slice(None) if lengths.all() else ((lengths > 0) | (descriptors["collection"] > 0)).nonzero()[0]
    if len(indices := descriptors["index"][used].astype(np.int64)):
        found = _objects(memory, descriptors["collection"][used] + file.userblock_size, indices)
        if found is None:
            return None
        offsets[used], sizes = found
        if (sizes != lengths[used] * element.get_size()).any():
            raise ValueError("it is damaged: a row's length does not match its data")
    return offsets, lengths


def _descriptors(dataset: Any, memory: Array, first: int, stop: int) -> Array | None:
    properties = dataset.get_create_plist()
    if properties.get_layout() == h5d.CONTIGUOUS and dataset.get_storage_size():
        offset = dataset.get_offset()
        return None if offset is None else np.frombuffer(memory, _DESCRIPTOR, stop - first, offset + first * 16)
    if properties.get_layout() != h5d.CHUNKED:
        return None
    (step,), pieces = properties.get_chunk(), []
    filters = [properties.get_filter(n)[0] for n in range(properties.get_nfilters())]
    for start in range(first - first % step, stop, step):
        try:
            skipped, data = dataset.read_direct_chunk((start,))
        except (RuntimeError, OSError, MemoryError):  # never written, or damaged: h5py can tell which
            return None
        applied = [code for bit, code in enumerate(filters) if not skipped >> bit & 1]
        if applied not in ([], [h5z.FILTER_DEFLATE]):
            return None
        pieces.append(zlib.decompress(data) if applied else data)
        if len(pieces[-1]) != step * _DESCRIPTOR.itemsize:
            return None
    return np.frombuffer(b"".join(pieces), _DESCRIPTOR, stop - first, first % step * _DESCRIPTOR.itemsize)


def _objects(memory: Array, addresses: Ints, indices: Ints) -> tuple[Ints, Ints] | None:
    """The offset and size of each object. All collections are walked at once, an object a step."""
    headers: Array = np.ndarray((len(memory) - _HEADER + 1,), f"V{_HEADER}", memory, 0, (1,))

    edges = run_bounds(addresses)
    starts, stretch_collection = np.unique(addresses[edges[:-1]], return_inverse=True)
    if starts[0] < 0 or starts[-1] >= len(headers):
        raise ValueError("it is damaged: a row lies outside the file")
    signature, size = headers[starts].view("<i8").reshape(-1, 2).T
    if (signature & (2**40 - 1) != _SIGNATURE).any() or (size < _HEADER).any() or (size > len(memory) - starts).any():
        raise ValueError("it is damaged: a row's heap is not where it should be")

    place, end, owner = starts + _HEADER, starts + size, np.arange(len(starts))
    going, last = place + _HEADER <= end, end - _HEADER
    steps, count = [(place[:0], owner[:0], headers[:0])], 0
    while (count := count + (still := int(np.count_nonzero(going)))) <= _MOST_OBJECTS and still:
        if still < len(going):
            place, last, owner = place[going], last[going], owner[going]
        found = headers[place]
        steps.append((place, owner, found))
        fields = found.view(_OBJECT)
        place = place + _HEADER + ((fields["size"] + np.int64(7)) & -8)
        going = (place <= last) & (fields["index"] != 0)  # index 0 is the free space at the end
    if still:
        return None
    place, owner, found = map(np.concatenate, zip(*steps))
    index, size = found.view(_OBJECT)["index"], found.view("<i8")[1::2]

    # Each collection gets a slot for each index up to the highest; those never met keep the size -1.
    stride = int(max(index.max(initial=0), indices.max())) + 1
    if stride * len(starts) > 16 * _MOST_OBJECTS or not indices.all():
        return None
    objects = np.full(stride * len(starts), -1, np.int32)
    objects[owner * stride + index] = np.arange(len(index), dtype=np.int32)
    mine = objects[(stretch_collection * stride).repeat(np.diff(edges)) + indices]
    if mine.min() < 0:
        raise ValueError("it is damaged: a row is not in its heap")
    offsets, sizes = place[mine] + _HEADER, size[mine]
    if (sizes > end[owner[mine]] - offsets).any():
        raise ValueError("it is damaged: a row is larger than its heap")
    return offsets, sizes
