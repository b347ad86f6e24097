"""The file of statistics that `normalize` names, and which fields can have an entry in it."""

import json
import os
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli.base.arrays import Array, Shape
from padcli.base.words import shown, unused
from padcli.errors import DataError, PolicyError
from padcli.policy.render import inline
from padcli.policy.settings import FIXED, Field


def has_statistics(field: Field, shape: Shape) -> bool:
    """False if nothing says which of its dimensions is time. `shape` has the sizes of the fixed ones."""
    return bool(field.ragged) or len(shape) < 2


def require_pooled_dimension(name: str, field: Field, shape: Shape) -> None:
    """Raise for a field that has no statistics."""
    if not has_statistics(field, shape):
        example = ", ".join(["time", *[FIXED] * (len(shape) - 1)])
        raise PolicyError(
            f"Field '{name}' is {shape} throughout and has no ragged dimension, so nothing says which to pool for its "
            f"statistics. Name that in its dims, as in dims: [{example}], and in those of every field that runs along "
            "it. Or give the field normalize: false."
        )


def entries_in(path: str) -> dict[str, Any]:
    """The entries of a file of statistics, by field."""
    try:
        with open(path, "rb") as file:
            return {**json.load(file)}
    except OSError as error:
        problem = f"Cannot read {shown(path)}, which normalize names: {error.strerror}"
        raise PolicyError(f"{problem}. {_make(path)}") from None
    except (ValueError, TypeError, RecursionError):
        raise _not_statistics(path) from None


def read_entry(path: str, name: str, shape: Shape, channels: Sequence[str] | None) -> tuple[Array, Array]:
    """A field's mean and standard deviation, whose fixed dimensions have this shape."""
    if not (entry := entries_in(path).get(name)):
        raise PolicyError(
            f"{shown(path)} has no entry for field '{name}'. If it is to keep its values, give it normalize: false. "
            f"If it held whole numbers in the training data, give it dtype: float32 first. {_make(path)}"
        )
    try:
        mean, std = (np.array(entry[key], np.float64) for key in ("mean", "std"))
    except (ValueError, TypeError, KeyError):
        raise _not_statistics(path) from None
    if channels and (stated := entry.get("channels", list(channels))) != list(channels):
        raise PolicyError(
            f"Field '{name}' has the channels {inline(channels)}, and its statistics in {shown(path)} are those of "
            f"{inline(stated)}. List them in that order if they are the same ones. {_make(path)}"
        )
    if mean.shape != shape or std.shape != shape:
        raise DataError(
            f"Field '{name}' has features of the shape {shape}, and {shown(path)} has a mean of {mean.shape} and a "
            f"std of {std.shape}. {_make(path)}"
        )
    if len(bad := np.argwhere(~(np.isfinite(mean) & np.isfinite(std) & (std >= 0)))):
        raise DataError(
            f"{shown(path)} has no usable mean and std for field '{name}'{f' at {bad[0].tolist()}' if shape else ''}, "
            "as when all its values are missing. Write a mean of 0 and a std of 1 there, or set normalize: false."
        )
    return mean, std


def _not_statistics(path: str) -> PolicyError:
    return PolicyError(f"{shown(path)} is not JSON with a mean and a std for each field. {_make(path)}")


def _make(path: str) -> str:
    """How to make the statistics. A file that is there may be a dataset's own, so it is never the one to write."""
    if not os.path.lexists(path):
        return f"Make it from the training data with: padcli stats SOURCE -c POLICY > {shlex.quote(shown(path))}"
    new = unused("stats.json")
    command = f"padcli stats SOURCE -c POLICY > {new}"
    return f"For new statistics, name {new} in normalize, and make it from the training data with: {command}"
