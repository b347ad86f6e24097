"""From Arrow's nested types to leaves, and from its arrays to flat values with a shape for each row.

Buffers are read directly: that copies nothing, and spares the import of pyarrow.compute and pandas.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from padcli.base.arrays import Array, DType, Ints, boundaries
from padcli.formats.scratch import ScratchFile
from padcli.formats.tables.cells import OTHER, TEXT, Cells, Descent, Leaf, time_unit
from padcli.formats.tables.decoded import DecodedRows, DecodedSpan
from padcli.formats.views import TIME_KINDS
from padcli.workers import IMPORTED_BY_TASKS

IMPORTED_BY_TASKS.update(["pyarrow.compute"])

SAVED = b"padcli.saved"  # in the metadata of a file that `padcli.save` wrote
LEFT_OUT = b"padcli.left_out"  # in that of a column which it could not store, with what that held
_SMALL_BYTES = 2**12  # of a record batch
_MOST_JOINED = 1024
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


class MappedFile(NamedTuple):
    """A file, and the Arrow buffer that maps it."""

    name: str
    buffer: Any

    @classmethod
    def of(cls, name: str) -> "MappedFile":
        with pa.memory_map(name.encode(errors="surrogateescape")) as file:
            return cls(name, file.read_buffer())


def leaves_of(schema: Any) -> list[Leaf]:
    """The leaves of a schema, in its order, and numbered as Parquet numbers its columns."""
    leaves, number, is_saved = [], 0, SAVED in (schema.metadata or ())
    for field in schema:
        left_out = (field.metadata or {}).get(LEFT_OUT, b"").decode() if is_saved else ""
        for steps, kind in _leaf_types(field.type, (field.name,)):
            dtype, times = OTHER if left_out else dtype_of_arrow(kind), ""
            if dtype is not None and dtype.kind in TIME_KINDS:
                times = time_unit(dtype, is_zoned=types.is_timestamp(kind) and kind.tz is not None)
            leaves.append(Leaf(steps, dtype, number, times, is_saved=is_saved, left_out=left_out))
            number += _stored_columns(kind)
    return leaves


def _leaf_types(kind: Any, steps: tuple[str | None, ...]) -> Iterator[tuple[tuple[str | None, ...], Any]]:
    if isinstance(kind, pa.FixedShapeTensorType):
        yield from _leaf_types(kind.value_type, steps + (None,) * len(kind.shape))
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _leaf_types(kind.storage_type, steps)
    elif types.is_dictionary(kind):
        yield from _leaf_types(kind.value_type, steps)
    elif types.is_struct(kind):
        for member in kind:
            yield from _leaf_types(member.type, (*steps, member.name))
    elif is_list(kind):
        yield from _leaf_types(kind.value_type, (*steps, None))
    else:
        yield steps, kind


def _stored_columns(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_stored_columns(kind.field(at).type) for at in range(kind.num_fields)) or 1


def is_list(kind: Any) -> bool:
    """Whether an Arrow type is any of the kinds of list."""
    return isinstance(kind, _LISTS) and not isinstance(kind, pa.MapType)


def dtype_of_arrow(kind: Any) -> DType | None:
    """The dtype of an Arrow type's values, or None for nulls. Older pyarrow needs pandas to say that."""
    if types.is_null(kind):
        return None
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if types.is_integer(kind):
        return np.dtype(f"{'i' if types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    if types.is_date(kind):
        return np.dtype("M8[D]" if types.is_date32(kind) else "M8[ms]")
    if types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_duration(kind) or types.is_time(kind):
        return np.dtype(f"m8[{kind.unit}]")
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    return TEXT if is_text else OTHER


def with_small_ones_joined(batches: Iterable[Any]) -> Iterator[Any]:
    """The same rows in fewer record batches. Each costs time and memory, and a writer may make one for each row."""
    small: list[Any] = []
    for batch in batches:
        is_small = batch.get_total_buffer_size() < _SMALL_BYTES
        if is_small:
            small.append(batch)
        if not is_small or len(small) == _MOST_JOINED:
            yield from _joined(small)
            small = []
        if not is_small:
            yield batch
    yield from _joined(small)


def _joined(batches: list[Any]) -> list[Any]:
    if len(batches) < 2:
        return batches
    try:
        return list(pa.Table.from_batches(batches).combine_chunks().to_batches())
    except pa.ArrowException:  # as where their dictionaries together outgrow the type of the indices
        return batches


def cells_of(batch: Any, leaf: Leaf, mapped: MappedFile | None = None) -> Cells:
    """The values of one leaf of a record batch, with the shape of each row."""
    column, *members = (step for step in leaf.steps if step is not None)
    array = batch.column(column)
    array.validate()
    rows = Descent(len(array))
    absent: Array | None = None  # the items that are null, or lie in a struct that is
    tensor = None
    while True:
        if isinstance(array.type, pa.BaseExtensionType):
            tensor = array.type if isinstance(array.type, pa.FixedShapeTensorType) else None
            array = array.storage
        if types.is_dictionary(array.type):
            array = without_views(array.dictionary).take(array.indices)
        if array.null_count:
            absent = nulls_of(array) if absent is None else absent | nulls_of(array)
        if types.is_struct(array.type):
            array = array.field(members.pop(0))
        elif is_list(array.type):
            rows.mark_null(absent)
            offsets, array = items_of(array)
            rows.descend(offsets)
            absent = None
        else:
            break
    if leaf.has_words and (types.is_string(array.type) or types.is_large_string(array.type)):
        coded = array.dictionary_encode()  # so that each distinct text becomes an object once
        words = _as_texts(coded.dictionary)
        return rows.cells(values_of(coded.indices, np.dtype(np.int32)), absent)._replace(words=words)
    cells = rows.cells(values_of(array, np.dtype(np.int64) if leaf.dtype is None else leaf.dtype), absent, leaf.floats)
    if tensor is not None:
        order = tensor.permutation or list(range(len(tensor.shape)))
        values = cells.values.reshape(-1, *tensor.shape).transpose(0, *(dim + 1 for dim in order)).reshape(-1)
        sizes = np.tile([tensor.shape[dim] for dim in order], (len(cells.shapes), 1))
        cells = cells._replace(values=values, shapes=np.hstack([cells.shapes[:, :-1], sizes]))
    return cells._replace(place=_place(cells.values, mapped))


def decoded_leaves(
    batches: Sequence[Any], leaves: Iterable[Leaf], scratch: ScratchFile, mapped: MappedFile | None = None
) -> DecodedSpan:
    """Those of a small table's leaves that hold numbers, given all its rows. A faulty one is left for `decode`."""
    firsts, decoded = list(accumulate((batch.num_rows for batch in batches), initial=0)), {}
    for leaf in leaves:
        if leaf.dtype is not None and leaf.dtype.kind in "biuf":
            with suppress(pa.ArrowException, ValueError, KeyError):
                cells = [cells_of(batch, leaf, mapped) for batch in batches]
                decoded[leaf] = [DecodedRows.of(first, own, scratch) for first, own in zip(firsts, cells)]
    return decoded


def items_of(lists: Any) -> tuple[Ints, Any]:
    """The lists' offsets, from 0, and just their items: a slice keeps the buffers of the whole."""
    kind = lists.type
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        return boundaries(lists.value_lengths().fill_null(0).to_numpy()), lists.flatten()
    if types.is_fixed_size_list(kind):
        offsets = np.arange(lists.offset, lists.offset + len(lists) + 1) * kind.list_size
    elif len(lists):
        offsets = values_of(lists.offsets, np.dtype(np.int64))
    else:
        offsets = np.zeros(1, np.int64)
    if offsets[0] < 0 or (offsets[1:] < offsets[:-1]).any() or offsets[-1] > len(lists.values):
        raise ValueError("it is damaged: the offsets of its lists are out of order")
    return offsets - offsets[0], lists.values.slice(offsets[0], offsets[-1] - offsets[0])


def without_views(array: Any) -> Any:
    """An array of string views, as polars writes them, as one of strings: pyarrow cannot take from the former."""
    if not types.is_string_view(array.type):
        return array
    return pa.array(array.to_pylist(), pa.large_string())  # pyarrow 16 cannot cast them either


def _as_texts(array: Any) -> Array:
    """Strings or times as objects. A time is written alike in any unit, and in UTC if it has a zone."""
    if types.is_temporal(array.type):
        import pyarrow.compute as pc

        array = array.cast(pa.timestamp(array.type.unit)) if types.is_timestamp(array.type) else array
        array = pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return np.asarray(array.to_numpy(zero_copy_only=False), object)


def values_of(array: Any, dtype: DType) -> Array:
    """The values of a flat Arrow array. Those of its nulls are arbitrary."""
    if types.is_null(array.type):
        return np.zeros(len(array), dtype)
    if dtype == TEXT:
        return _as_texts(array)
    if not len(array):
        return np.zeros(len(array), dtype)
    if dtype.kind == "b":
        return _bits(array, 1)
    width = array.type.byte_width  # offsets and dates may be narrower than they are read
    stored = np.frombuffer(array.buffers()[1], f"{dtype.kind}{width}", len(array), array.offset * width)
    return stored.astype(dtype, copy=False)


def nulls_of(array: Any) -> Array:
    """Which elements of an Arrow array that has some nulls are null."""
    return np.ones(len(array), bool) if types.is_null(array.type) else ~_bits(array, 0)


def _bits(array: Any, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[array.offset // 8 :]
    return np.unpackbits(packed, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :].view(bool)


def _place(values: Array, mapped: MappedFile | None) -> tuple[str, int] | None:
    """The file and the offset at which the values lie, or None if they were decompressed or otherwise copied."""
    if mapped is None:
        return None
    offset = values.ctypes.data - mapped.buffer.address
    return (mapped.name, offset) if 0 <= offset <= mapped.buffer.size - values.nbytes else None
