"""Load a pickled array without running anything from it.

The pickle never touches a real array or dtype: it gets stand-ins that only keep what they are given, so it
cannot lay an object dtype over raw bytes.
"""

import math
import pickle
import re
import resource
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import countOf, itemgetter
from typing import IO, Any

import numpy as np
from msgspec import Struct

from padcli.arrays import Array, DType, Ints, Shape
from padcli.elements import NUMBER_KINDS, shape_table

_MOST_GROWTH = 128  # bytes of objects from a byte of pickle; a list of empty sets comes nearest


class PickledDType:
    __slots__ = ("code", "real")

    def __init__(self, code: str, *flags: object) -> None:
        self.code = code
        self.real: DType = np.dtype("V1")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if re.fullmatch(r"[<>|=][biufcSUO][0-9]{1,6}", code := state[1] + self.code):
            self.real = np.dtype("O" if self.code[0] == "O" else code)


class PickledArray(Struct, eq=False):
    """It stands in for NumPy's `_reconstruct`, whose three arguments say nothing; the state follows."""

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


def _from_buffer(data: bytes | bytearray, dtype: PickledDType, shape: Shape, order: str) -> PickledArray:
    array = PickledArray()
    array.state = (shape, dtype, order == "F", bytes(memoryview(data)))
    return array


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
    "ndarray": None,  # only ever passed to _reconstruct
}
_NUMPY_MODULES = re.compile(r"numpy(\._?core\.(multiarray|numeric))?")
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
    """One damaged byte can make the unpickler fill tens of gigabytes with its table of objects."""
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
    """Arrays among its elements stay `PickledArray`s, which NumPy converts on demand."""
    with _memory_limit(2**27 + _MOST_GROWTH * size):
        loaded = _Unpickler(file, encoding="latin1").load()
    if not isinstance(loaded, PickledArray):
        raise ValueError("its pickle is not an array")
    return np.asarray(loaded)
