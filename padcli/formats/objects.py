"""Arrays of Python objects: load their pickles without running anything, and unpack them into a scratch file.

The pickle never touches a real array or dtype: it gets stand-ins that only keep what they are given, so it
cannot lay an object dtype over raw bytes.
"""

import array as compact
import math
import pickle
import re
import resource
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import countOf, itemgetter
from typing import IO, Any

import numpy as np
from msgspec import Struct

from padcli.base.arrays import Array, DType, Ints, Shape, boundaries
from padcli.columns.elements import NUMBER_KINDS, NotNumbersError, as_sequence, shape_table
from padcli.formats.base import SourceArray, in_scratch
from padcli.formats.scratch import Scratch, ScratchFile
from padcli.formats.sequences import Elements, Sequences, Unusable
from padcli.formats.views import HOLDS_TIMES, TIME_KINDS, ticks_in_scratch
from padcli.workers import free_later, in_batches

_MOST_GROWTH = 128  # bytes of objects from a byte of pickle; a list of empty sets comes nearest
_ELEMENTS_A_WRITE = 256


class PickledDType:
    """A stand-in for a dtype. `real` stays void for any kind that padcli has no use for."""

    __slots__ = ("code", "real")

    def __init__(self, code: str, *flags: object) -> None:
        self.code = code
        self.real: DType = np.dtype("V1")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if re.fullmatch(r"[<>|=][biufcSUO][0-9]{1,6}", code := state[1] + self.code):
            self.real = np.dtype("O" if self.code[0] == "O" else code)
        elif re.fullmatch(r"[<>|=][mM]8", code):
            unit, count, *_ = state[-1][1]
            unit = unit.decode() if isinstance(unit, bytes) else unit
            self.real = np.dtype(code if unit == "generic" else f"{code}[{int(count)}{unit}]")


class PickledArray(Struct, eq=False):
    """A stand-in for an array, made as NumPy's `_reconstruct` makes one: by three idle arguments, then a state."""

    kind: Any = None
    shape: Any = None
    code: Any = None
    state: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def parts(self) -> tuple[DType, Shape, bool, Any]:
        """The dtype, the shape, whether it is in Fortran order, and the bytes or the list of objects."""
        *_, shape, dtype, fortran, data = self.state
        real = dtype.real
        if isinstance(data, str):  # from Python 2
            data = data.encode("latin1")
        expected = math.prod(shape) * (1 if real.kind == "O" else real.itemsize)
        fits = isinstance(data, list if real.kind == "O" else bytes) and len(data) == expected
        if real.kind != "V" and not (fits and type(shape) is tuple and min(shape, default=0) >= 0):
            raise ValueError("holds an array whose data does not match its shape")
        return real, shape, bool(fortran), data

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        real, shape, fortran, data = self.parts()
        if real.kind == "O":
            return np.fromiter(data, object, len(data)).reshape(shape)
        if real.kind == "V":
            return np.zeros(0, real)
        return np.frombuffer(data, real).reshape(shape, order="F" if fortran else "C")

    # NumPy converts one of no dimensions, within a list, as it does a Python number.
    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())


def alike(elements: list[Any]) -> tuple[DType, Ints, Sequence[bytes]] | None:
    """The dtype, shapes and bytes of many elements at once, if all are whole C-ordered arrays of one type."""
    try:
        if countOf(map(type, elements), PickledArray) != len(elements):
            return None
        states = [element.state for element in elements]
        shapes, dtypes, fortran, data = (list(map(itemgetter(at), states)) for at in range(-4, 0))
        (dtype,) = {kind.real for kind in set(dtypes)}
        usual = countOf(map(type, data), bytes) == len(data) and countOf(map(type, shapes), tuple) == len(data)
        if (
            not usual
            or dtype.kind not in NUMBER_KINDS
            or any(fortran)
            or isinstance(table := shape_table(shapes), tuple)
        ):
            return None
        sizes = table.prod(axis=1, dtype=np.float64) * dtype.itemsize
        whole = table.min(initial=0) >= 0 and (sizes == np.fromiter(map(len, data), np.int64, len(data))).all()
    except (TypeError, ValueError, AttributeError, LookupError, OverflowError):
        return None  # taking them one by one says what is wrong
    return (dtype, table, data) if whole else None


def _from_buffer(
    data: bytes | bytearray, dtype: PickledDType, shape: Shape, order: str, axes: Shape | None = None
) -> PickledArray:
    """The stand-in for an array of protocol 5. A transposed one has the shape of its memory, and then `axes`."""
    array = PickledArray(state=(shape, dtype, order == "F", bytes(memoryview(data))))
    if axes is not None and dtype.real.kind != "V":
        transposed = np.asarray(array).transpose(axes)
        array.state = (transposed.shape, dtype, False, transposed.tobytes())
    return array


def _string_dtype(*options: object) -> PickledDType:
    """The stand-in for StringDType, whose arrays NumPy pickles as lists of Python strings."""
    dtype = PickledDType("O")
    dtype.real = np.dtype("O")
    return dtype


def _scalar(dtype: PickledDType, data: bytes | str) -> object:
    if dtype.real.kind in "OV":
        return None
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.real, 1)[0] if data else ""


_NUMPY: dict[str, object] = {
    "_reconstruct": PickledArray,
    "_frombuffer": _from_buffer,
    "scalar": _scalar,
    "dtype": PickledDType,
    "_convert_to_stringdtype_kwargs": _string_dtype,
    "ndarray": None,  # only ever passed to _reconstruct
}
_NUMPY_MODULES = re.compile(r"numpy(\._?core\.(multiarray|numeric|_internal))?")
_PLAIN: dict[tuple[str, str], object] = {
    ("_codecs", "encode"): lambda text, encoding: str.encode(text, "latin1"),
    ("collections", "OrderedDict"): OrderedDict,
}
for _module in ("builtins", "__builtin__"):
    _PLAIN |= {(_module, kind.__name__): kind for kind in (complex, set, frozenset)}
    _PLAIN[_module, "bytes"] = lambda: b""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if _NUMPY_MODULES.fullmatch(module) and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) in _PLAIN:
            return _PLAIN[module, name]
        raise pickle.UnpicklingError(
            f"its pickle names {module}.{name}, and padcli loads only NumPy arrays, numbers, text and plain "
            "containers, because anything else could run code. Save it again with those alone"
        )


@contextmanager
def _memory_limit(allowance: int) -> Iterator[None]:
    """Cap the process's growth, as one damaged byte can make the unpickler fill tens of gigabytes."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    own = before[0] == resource.RLIM_INFINITY and threading.current_thread() is threading.main_thread()
    if own:  # a limit is for the whole process, which a cluster's threads share
        with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as sizes:
            used = int(sizes.read(64).split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + allowance, before[1]))
    try:
        yield
    except MemoryError:
        raise ValueError("its pickle is damaged, or too large for this machine's memory") from None
    finally:
        if own:
            resource.setrlimit(resource.RLIMIT_AS, before)


def load_array(file: IO[bytes], size: int) -> Array:
    """The array in a pickle. Arrays among its elements stay `PickledArray`s, which NumPy converts on demand."""
    with _memory_limit(2**27 + _MOST_GROWTH * size):
        loaded = _Unpickler(file, encoding="latin1").load()
    if not isinstance(loaded, PickledArray):
        raise ValueError("its pickle is not an array")
    return np.asarray(loaded)


def unpack_pickled(array: SourceArray, scratch: ScratchFile) -> Elements:
    """The elements of an array that is one pickle."""
    free_later(whole := np.atleast_1d(array.read()))
    elements = whole.tolist() if whole.ndim == 1 else whole
    if isinstance(elements, list) and (uniform := alike(elements)):
        dtype, shapes, data = uniform
        offsets = boundaries(shapes.prod(axis=1))[:-1] * dtype.itemsize + scratch.size
        for batch in in_batches(data, _ELEMENTS_A_WRITE):
            scratch.append(b"".join(batch))
        return {None: Sequences.within(in_scratch(scratch.name, dtype), offsets, shapes)}
    return unpack(elements, scratch, lambda at: f"{array.where}[{at}]")


def unpack_wholes(scratch: Scratch, arrays: Sequence[SourceArray]) -> list[tuple[int, Elements]]:
    """Unpack object arrays that are one sequence each. Gives one entry: their number, and their sequences."""
    with ScratchFile(scratch) as file:
        return [(len(arrays), unpack((array.read()[()] for array in arrays), file, lambda at: arrays[at].where))]


class _Column:
    """The sequences under one key, as they are met."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[DType, bool], int] = {}
        self.entries = compact.array("q")  # the element's number, its kind and its offset, for each
        self.shapes: list[Shape] = []
        self.distinct_shapes: dict[Shape, Shape] = {}  # so that equal ones take memory once
        self.problem: tuple[int, str] | None = None
        self.numeric = False

    def add(self, number: int, value: Any, offset: int) -> bytes:
        """Note a sequence, and return its bytes."""
        dtype, plain = None, False
        if isinstance(value, PickledArray):  # its bytes are used as they are
            dtype, shape, fortran, data = value.parts()
        if dtype is None or fortran or dtype.kind not in NUMBER_KINDS:
            array, plain = _as_numbers_or_times(value)
            dtype, shape, data = array.dtype, array.shape, array.tobytes()
        self.entries.extend((number, self.kinds.setdefault((dtype, plain), len(self.kinds)), offset))
        self.shapes.append(self.distinct_shapes.setdefault(shape, shape))
        self.numeric = self.numeric or (bool(data) and dtype.kind not in TIME_KINDS)
        return bytes(data)


def _as_numbers_or_times(value: Any) -> tuple[Array, bool]:
    """A value as an array of numbers or of times, and whether it was made of Python numbers."""
    leaf = value[0] if isinstance(value, list | tuple) and value else value
    dtype = leaf.parts()[0] if isinstance(leaf, PickledArray) else getattr(leaf, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in TIME_KINDS:
        return as_sequence(value)
    times = np.asarray(value)
    if times.dtype.kind not in TIME_KINDS or np.isnat(times).any():
        raise NotNumbersError("holds times with NaT or other things among them, not numbers")
    return times, False


def unpack(elements: Iterable[Any], scratch: ScratchFile, where: Callable[[int], str]) -> Elements:
    """Write elements to the scratch file, and return their sequences.

    Each element is a sequence, or a dict of them. `where` names one by its position.
    """
    columns: dict[str | None, _Column] = {}
    count = 0
    for count, element in enumerate(elements, 1):
        for key, value in _items(element):
            column = columns.get(key) or columns.setdefault(key, _Column())
            try:
                scratch.append(column.add(count - 1, value, scratch.size))
            except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
                column.problem = column.problem or (count - 1, f"{_under(key)} {error}")
                column.numeric |= not isinstance(error, NotNumbersError)
    return {key: _finished(key, column, count, scratch.name, where) for key, column in columns.items()}


def _under(key: str | None) -> str:
    return "" if key is None else f", under '{key}',"


def _items(element: Any) -> Iterable[tuple[str | None, Any]]:
    if not isinstance(element, dict) or not element:
        return ((None, element),)
    return ((key.decode("latin1") if isinstance(key, bytes) else str(key), item) for key, item in element.items())


def _finished(
    key: str | None, column: _Column, count: int, file: str, where: Callable[[int], str]
) -> Sequences | Unusable:
    """The column's sequences, if each of the `count` elements gave one."""
    if column.problem:
        return Unusable(where(column.problem[0]) + column.problem[1], column.numeric)
    numbers, kinds, offsets = np.frombuffer(column.entries, np.int64).reshape(-1, 3).T
    if len(numbers) != count:
        lacking = where(int(np.append(numbers != np.arange(len(numbers)), True).argmax()))
        return Unusable(f"{lacking} is a dict, unlike others" if key is None else f"{lacking} has no '{key}'", True)
    shapes = shape_table(column.shapes)
    if isinstance(shapes, tuple):
        first, second = (f"{where(at)} is {column.shapes[at]}" for at in shapes)
        return Unusable(f"{first} but {second}, with another number of dimensions", True)
    arrays = [
        ticks_in_scratch(file, dtype) if dtype.kind in TIME_KINDS else in_scratch(file, dtype, has_own_dtype=not plain)
        for dtype, plain in column.kinds
    ]
    sequences = Sequences(arrays, kinds.copy(), offsets.copy(), shapes)
    if times := [kind for kind, array in enumerate(arrays) if array.time_unit]:
        first = where(int((kinds == times[0]).argmax()))
        return Unusable(f"{first}{_under(key)} holds {HOLDS_TIMES}", column.numeric, sequences)
    return sequences
