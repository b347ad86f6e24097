"""Keyword arguments as settings. A collate function passes the same ones each time, so they are remembered."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from padcli.arguments import as_integer
from padcli.arrays import DType
from padcli.errors import PolicyError
from padcli.kernel.targets import PadValues
from padcli.policy.resolve import resolve
from padcli.policy.settings import DIVIDERS, FIXED, Field, Settings
from padcli.policy.stated import Policy

_FOR_FILES = {
    *DIVIDERS,
    "from",
    "key",
    "rows",
    "column",
    "raw",
    "ids",
    "missing",
    "exclude",
    "buckets",
    "size",
    "max_elements",
}
_REMEMBERED = 256
_settings: dict[bytes, Settings] = {}
_pad_values: dict[tuple[object, ...], PadValues] = {}


def settings_for(
    ndims: Mapping[str, int], axis: int | None, options: Mapping[str, Any], labels_dtype: DType | None = None
) -> Settings:
    """The settings for fields with these numbers of dimensions. `labels_dtype` is that of the field `labels`."""
    try:
        # A pickle is exact. == cannot tell 1 from 1.0 and True, and repr rounds as NumPy's print options say.
        key = pickle.dumps((ndims, axis, options, labels_dtype is not None and labels_dtype.kind))
    except (pickle.PicklingError, TypeError, AttributeError):
        return _resolved(ndims, axis, options, labels_dtype)
    if (settings := _settings.get(key)) is None:
        if len(_settings) > _REMEMBERED:
            _settings.clear()
        settings = _settings[key] = _resolved(ndims, axis, options, labels_dtype)
    return settings


def pad_values_for(name: str, field: Field, dtype: DType) -> PadValues:
    key = dtype, repr((field.pad_value, field.boundary_value, field.ignore))  # Python's own numbers, so it is exact
    if (pad_values := _pad_values.get(key)) is None:
        if len(_pad_values) > _REMEMBERED:
            _pad_values.clear()
        pad_values = _pad_values[key] = PadValues.of(name, field, dtype)
    return pad_values


def _resolved(
    ndims: Mapping[str, int], axis: int | None, options: Mapping[str, Any], labels_dtype: DType | None
) -> Settings:
    axis = None if axis is None else as_integer(axis, "axis")
    options = {key: value for key, value in options.items() if value is not None}  # a caller's way to say "default"
    policy = Policy.load(options)
    for keys, value in policy.values.items():
        is_set = value is not None and value is not False and value != ()  # an end_value may be 0
        if is_set and (keys[-1] in _FOR_FILES or keys[0] == "output" or (keys[-1], value) == ("length", "batch")):
            raise PolicyError(f"{'.'.join(keys)} is for files, and this makes one array in memory. Use padcli.pad.")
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
    return resolve(policy, fields, lambda name: np.dtype(labels_dtype))
