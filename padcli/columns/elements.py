"""Sequences that arrive as Python objects, and the one dtype that a field's sequences share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, cast

import numpy as np

from padcli.base.arrays import (
    Array,
    DType,
    Ints,
    Shape,
)
from padcli.errors import AdvisedError
from padcli.policy.settings import Value

IN_UTC = " in UTC"  # ends the unit of times that have a zone

Kind = tuple[DType, bool]  # a dtype, and whether the numbers have it of their own, as Python's do not
Dtypes = Mapping[Kind, str]  # the kinds among a field's sequences, each with the name of a sequence that has it
NUMBER_KINDS = "biufc"
_MOST_LISTED = 2**28


class NotNumbersError(ValueError):
    """An element holds something other than numbers, so no data is lost by passing it over."""


def as_numpy(value: Any) -> Array:
    """`numpy.asarray`, for torch's tensors too. The floats that NumPy lacks all fit in float32."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype).startswith(("torch.bfloat", "torch.float8")):
            value = value.float()
    return np.asarray(value)


def as_sequence(element: Any) -> tuple[Array, bool]:
    """The element as numbers, and whether they were plain Python ones, which have no dtype of their own.

    Raises a ValueError whose text completes "the sequence ...".
    """
    if isinstance(element, np.ma.MaskedArray):
        raise ValueError("is a masked array, whose mask would be lost")
    leaf, count = element, 1
    for _ in range(64):
        if not isinstance(leaf, list | tuple | range) or not leaf:
            break
        leaf, count = cast(Any, leaf[0]), count * len(leaf)
    else:
        raise ValueError("is nested without end")
    if count > _MOST_LISTED:  # a few bytes of pickle can repeat one list within itself
        raise ValueError(f"has over {_MOST_LISTED:,} numbers in lists, the limit for one that is not an array")
    try:
        array = as_numpy(element)
    except ValueError:
        raise ValueError("is itself ragged, so it is not an array") from None
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"cannot be made an array ({error})") from None
    if array.dtype.kind == "O" and array.ndim and not isinstance(element, list | tuple):
        return as_sequence(array.tolist())
    if array.dtype.kind not in NUMBER_KINDS:
        what = type(leaf).__name__ if array.dtype.kind == "O" else str(array.dtype)
        what = "text" if array.dtype.kind in "SUT" else what
        raise NotNumbersError(f"holds {'an integer beyond 64 bits' if what == 'int' else what}, not numbers")
    plain = not hasattr(leaf, "__array__")
    if isinstance(element, list | tuple) and array.dtype.kind == "f" and (np.abs(array) >= 2.0**53).any():
        exact = np.array(element, object)  # NumPy turns integers that share no type into floats
        if all(isinstance(value, int) and value >= 0 for value in exact.flat):
            return exact.astype(np.uint64), plain
        if (exact != array.astype(object))[~np.isnan(array)].any():
            raise ValueError("holds numbers that no one dtype can represent")
    return array, plain


class MixedDtypesError(AdvisedError):
    """A field's sequences have several dtypes, and it states none."""


def common_dtype(typed: Mapping[DType, str], plain: list[DType], field: str) -> DType:
    """The one dtype of a field, or an error if its sequences differ.

    `typed` has a sequence's name for each dtype met. Python's numbers, in `plain`, follow those or share a wide one.
    """
    native = {dtype.newbyteorder("="): where for dtype, where in typed.items()}
    if len(native) > 1:
        (a, in_a), (b, in_b), *_ = native.items()
        raise MixedDtypesError(
            f"Field '{field}' is {a.name} in {in_a} but {b.name} in {in_b}",
            f"Choose one with dtype, for example dtype: {np.result_type(*native).name}; every value is checked to fit.",
        )
    if native:
        return next(iter(native))
    if {dtype.kind for dtype in plain} == {"i", "u"}:
        return np.dtype(np.uint64)
    return np.result_type(*plain)


def agreed_dtype(dtypes: Dtypes, field: str) -> DType:
    """The one dtype of a field whose sequences have these kinds."""
    if len(dtypes) == 1:
        return next(iter(dtypes))[0].newbyteorder("=")
    typed = {dtype: where for (dtype, is_own), where in dtypes.items() if is_own}
    return common_dtype(typed, [dtype for dtype, is_own in dtypes if not is_own], field)


def dtypes_among(kinds: Sequence[Kind], kind_of: Array, is_filled: Array, where: Callable[[int], str]) -> Dtypes:
    """The kinds that have a say in a field's dtype. `kind_of` has the number of each sequence's kind.

    Empty sequences have none. If all are empty, the first numeric kind decides, one with a dtype of its own first.
    """
    numbers = is_filled.nonzero()[0]
    used, firsts = np.unique(kind_of[numbers], return_index=True)
    if len(used):
        return {kinds[kind]: where(int(numbers[at])) for kind, at in zip(used, firsts)}
    numeric = [kind for kind in kinds if kind[0].kind != "O"]
    return {max(numeric, key=itemgetter(1), default=(np.dtype(float), False)): where(0)}


def shape_table(shapes: list[Shape]) -> Ints | tuple[int, int]:
    """The shapes as rows, or the positions of two whose dimensions differ in number.

    An empty list has no shape of its own, and gets zeros.
    """
    ndims = set(map(len, shapes))
    if len(ndims) > 1:
        first = next((at for at, shape in enumerate(shapes) if 0 not in shape), None)
        ndim = max(ndims) if first is None else len(shapes[first])
        for at, shape in enumerate(shapes):
            may_be_empty_list = ndim > 0 and 0 in (shape if len(shape) < ndim else shape[:1])
            if len(shape) != ndim and not may_be_empty_list:
                return first or 0, at
        shapes = [shape if len(shape) == ndim else (0,) * ndim for shape in shapes]
    ndim = len(shapes[0]) if shapes else 1
    sizes = np.fromiter(chain.from_iterable(shapes), np.int64, len(shapes) * ndim)
    return sizes.reshape(len(shapes), ndim)


def not_ignored(values: Array, ignore: Value | None) -> Array:
    """Which of the values are targets."""
    if ignore == "nan":
        return np.asarray(values == values)
    return np.asarray(values != (float(ignore) if isinstance(ignore, str) else ignore))
