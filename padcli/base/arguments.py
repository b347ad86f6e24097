"""Check the types of what callers pass to the Python functions."""

import operator
import os
from typing import Any

import numpy as np

from padcli.errors import PolicyError


def wrong_type(value: object, name: str, wanted: str) -> PolicyError:
    """The error for an argument of the wrong type."""
    return PolicyError(f"{name} must be {wanted}, and is of type {type(value).__name__}.")


def as_integer(value: Any, name: str) -> int:
    """The argument as an int. NumPy's integers pass, and floats do not."""
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(value, name, "a whole number") from None


def as_flag(value: object, name: str) -> bool:
    """The argument as a bool. Text is refused, as "false" would count as true."""
    if value is not None and not isinstance(value, int | np.bool_ | np.integer):
        raise wrong_type(value, name, "True or False")
    return bool(value)


def as_path(value: Any, name: str) -> str:
    """The argument as a path in text."""
    try:
        path = os.fsdecode(value)
    except TypeError:
        raise wrong_type(value, name, "a path") from None
    if "\0" in path:
        raise PolicyError(f"{name} is {path!r}, and no path can hold a null character.")
    return path


def as_sources(sources: list[Any]) -> list[str]:
    """Some paths, of which there must be one, as text."""
    if not sources:
        raise PolicyError("No source was given. Pass a folder or a file, a list of them, or data with some example.")
    return [as_path(source, "Each source") for source in sources]


def as_weights(weights: Any, count: int) -> list[float]:
    """So many weights, of which none is negative and some is positive."""
    try:
        numbers = [float(weight) for weight in weights]
    except (TypeError, ValueError):
        raise wrong_type(weights, "weights", "a list of numbers") from None
    if len(numbers) != count or not all(0 <= number < np.inf for number in numbers) or not any(numbers):
        raise PolicyError(f"weights is {numbers}. Pass one for each of the {count} parts, from 0 up and not all 0.")
    return numbers
