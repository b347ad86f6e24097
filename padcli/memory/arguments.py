"""Check what callers pass to the functions that work in memory, and turn keyword arguments into settings."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from padcli.base.arguments import as_integer
from padcli.base.arrays import Array, DType, Ints
from padcli.columns.elements import as_numpy
from padcli.errors import DataError, PolicyError
from padcli.kernel.output_arrays import PadValues
from padcli.policy.resolve import resolve
from padcli.policy.settings import FIXED, LONE_FIELD, VARYING, Field, Location, Settings
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of

_FOR_FILES = {*keys_of(Location).keys() - {"dims", "dtype", "decode"}, "ids", "missing", "exclude"}
_FOR_FILES |= {"buckets", "size", "max_elements", "concatenate", "where", "shorten"}
_REMEMBERED = 256
_settings: dict[bytes, Settings] = {}
_pad_values: dict[tuple[object, ...], PadValues] = {}


def as_fields(sequences: Any) -> tuple[dict[str, list[Any]], bool]:
    """A list of sequences for each field, equally many in each, and whether they came as one field without a name."""
    if not isinstance(sequences, Mapping):
        items = _as_list(sequences, "sequences")
        if items and not isinstance(items[0], Mapping):
            return {LONE_FIELD: items}, True
        sequences = _transposed(items)
    fields = {name: _as_list(column, f"Field '{name}'") for name, column in sequences.items()}
    for name in fields:
        if not isinstance(name, str):
            raise DataError(f"A field's name must be text, and one is {name!r}. For sequences by id, pass the values.")
    if len(counts := set(map(len, fields.values()))) > 1:
        listed = ", ".join(f"'{name}' has {len(column):,}" for name, column in fields.items())
        raise DataError(f"The fields must have equally many sequences, but {listed}.")
    if not any(counts):
        raise DataError("There is no sequence to pad, so there is no shape or dtype to give. Pass at least one.")
    return fields, False


def _as_list(sequences: Any, what: str) -> list[Any]:
    if type(sequences) is list:
        return sequences
    try:
        iterator = iter(sequences)
    except TypeError:
        raise DataError(f"{what} is of type {type(sequences).__name__}. Pass a list of sequences.") from None
    return list(iterator)


def _transposed(examples: list[Any]) -> dict[Any, list[Any]]:
    """A list of dicts as a dict of lists."""
    names = examples[0].keys() if examples else ()
    for number, example in enumerate(examples):
        if not isinstance(example, Mapping):
            raise DataError(f"Sequence 0 is a dict, but sequence {number} is of type {type(example).__name__}.")
        if example.keys() != names:
            raise DataError(
                f"Sequence 0 has the fields {list(names)}, but sequence {number} has {list(example)}. Make them agree."
            )
    return {name: [example[name] for example in examples] for name in names}


def as_array(value: Any, name: str, least_ndim: int = 1) -> Array:
    """An argument as one array of at least so many dimensions."""
    try:
        array = as_numpy(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{name} must be one array: {error}") from None
    if array.dtype.kind == "O" and not array.ndim:
        raise DataError(f"{name} must be one array, and is of type {type(value).__name__}.")
    if array.ndim < least_ndim:
        raise DataError(f"{name} has the shape {array.shape}, and needs {least_ndim} or more dimensions.")
    return array


def whole_lengths(lengths: Any, name: str) -> Ints:
    """An argument as an array of int64."""
    array = as_array(lengths, name)
    if array.dtype.kind not in "iu" and array.size:
        raise DataError(f"{name} must be whole numbers, and these are {array.dtype.name}.")
    return array.astype(np.int64, copy=False)


def check_lengths(lengths: Ints, width: int) -> None:
    """Raise unless every length fits the width."""
    if (wrong := (lengths < 0) | (lengths > width)).any():
        at = int(wrong.argmax())
        raise DataError(f"Row {at:,} has the length {lengths[at]:,}, but the rows are {width:,} wide. Check axis.")


def settings_for(
    ndims: Mapping[str, int], axis: int | None, options: Mapping[str, Any], dtypes: Mapping[str, str] | None = None
) -> Settings:
    """The settings for fields with these numbers of dimensions. Some settings depend on their `dtypes`."""
    try:
        # A pickle is exact. == cannot tell 1 from 1.0 and True, and repr rounds as NumPy's print options say.
        key = pickle.dumps((ndims, axis, options, dtypes))
    except (pickle.PicklingError, TypeError, AttributeError):
        return _resolved(ndims, axis, options, dtypes or {})
    if (settings := _settings.get(key)) is None:
        if len(_settings) > _REMEMBERED:
            _settings.clear()
        settings = _settings[key] = _resolved(ndims, axis, options, dtypes or {})
    return settings


def pad_values_for(name: str, field: Field, dtype: DType) -> PadValues:
    """A field's pad values in this dtype. They are remembered, as a collate function asks for every batch."""
    key = dtype, repr((field.pad_value, field.boundary_value, field.ignore))  # Python's own numbers, so it is exact
    if (pad_values := _pad_values.get(key)) is None:
        if len(_pad_values) > _REMEMBERED:
            _pad_values.clear()
        pad_values = _pad_values[key] = PadValues.of(name, field, dtype)
    return pad_values


def _resolved(
    ndims: Mapping[str, int], axis: int | None, options: Mapping[str, Any], dtypes: Mapping[str, str]
) -> Settings:
    axis = None if axis is None else as_integer(axis, "axis")
    options = {key: value for key, value in options.items() if value is not None}  # a caller's way to say "default"
    policy = Policy.load(options)
    for keys, value in policy.values.items():
        is_set = value is not None and value is not False and value not in ((), {})  # an end_value may be 0
        if is_set and (keys[-1] in _FOR_FILES or keys[0] == "output" or (keys[-1] == "length" and value in VARYING)):
            stated = ".".join(keys) + (f": {value}" if keys[-1] == "length" else "")
            raise PolicyError(f"{stated} is for files, and this makes one array in memory. Use padcli.pad.")
    if unknown := [name for name in policy.names["fields"] if name not in ndims]:
        raise PolicyError(f"fields has settings for '{unknown[0]}', and the sequences have only: {', '.join(ndims)}.")
    if axis is not None and "dims" in options:
        raise PolicyError("Both axis and dims say which dimensions are ragged. Keep one of them.")
    fields = {}
    for name, ndim in ndims.items():
        if policy.field(name).dims is not None:
            fields[name] = policy.field(name)
        elif not ndim and len(ndims) > 1:
            fields[name] = policy.field(name, {"dims": ()})
        elif not -ndim <= (axis or 0) < ndim:
            raise PolicyError(
                f"axis is {axis or 0}, but a sequence of '{name}' has {ndim} dimensions. Pass a list of sequences; "
                "axis counts within one of them."
            )
        else:
            fields[name] = policy.field(name, {"dims": (FIXED,) * ((axis or 0) % ndim) + ("time",)})
    return resolve(policy, fields, lambda name: np.dtype(dtypes.get(name)), columns=())
