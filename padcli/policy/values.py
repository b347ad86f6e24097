"""Check one setting's value against its type."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from os import PathLike, fspath
from typing import Any, Literal, get_args, get_origin

import msgspec
import numpy as np

from padcli.errors import nearest
from padcli.policy.settings import Count, Positive, Section

_WORDS: dict[str, object] = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS |= {"none": None, "null": None, "nan": "nan", ".nan": "nan"}
_WORDS |= {sign + word: sign.strip("+") + "inf" for sign in ("", "+", "-") for word in ("inf", ".inf", "infinity")}
_NUMBER = "a number, nan, inf, -inf, true or false"
_EXPECTED = {
    "length": "longest, batch, a whole number from 1, a percentile such as p99, or {same_as: AXIS}",
    "buckets": "a count, or a list of widths such as [64, 128]",
    "max_loss": 'a percentage such as "1%"',
    "pack": "true, false or {max_per_row: N}",
    "dims": "a list of axis names such as [time, _]",
    "exclude": 'a list of patterns such as ["old/**"]',
    "dtype": "a NumPy number type such as int32, float16 or bool",
    "seed": "a whole number from 0",
    "pad_value": _NUMBER,
    "padded_value": _NUMBER,
    "end_value": "a whole number",
    "boundary_value": _NUMBER,
}


@cache
def keys_of(section: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(section)}


def checked(value: object, section: type[Section], key: str) -> Any:
    """The value as the setting's type, or a ValueError that says what the setting takes."""
    info = keys_of(section)[key]
    value = _plain(value)
    if key in ("dims", "exclude") and isinstance(value, str) and not {",", " "} & set(value):
        value = [value]
    if key == "dtype" and _guessed(value) is not None:
        with suppress(TypeError, ValueError, SyntaxError):
            if (dtype := np.dtype(value)).kind in "biufc":
                return dtype.name
    else:
        # A count may be written 1e6, a name may look like a number, and "none" is a compression of its own.
        guess = _guessed(value)
        whole = int(guess) if isinstance(guess, float) and guess.is_integer() else guess
        for candidate in (value, guess) if key == "compression" else (guess, whole, value):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(candidate, info.type)
    shown = f"'{value}'" if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
    raise ValueError(f"{key} cannot be {shown[:80]}. {_advice(key, info.type, value)}")


def _plain(value: Any) -> Any:
    """What Python callers pass, as a policy file would hold it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return fspath(value) if isinstance(value, PathLike) else value


def _guessed(value: Any) -> Any:
    """Text read as the number or word it spells, whether or not it stood in quotes."""
    if isinstance(value, dict):
        return {key: _guessed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_guessed(item) for item in value]
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    with suppress(ValueError):
        return int(word, 0 if word.startswith(("0x", "0o")) else 10)
    with suppress(ValueError):
        if np.isfinite(number := float(word)):
            return number
    return value


def _advice(key: str, annotation: Any, value: object) -> str:
    if isinstance(value, dict) and key in ("length", "pack"):
        inner = "same_as" if key == "length" else "max_per_row"
        if unknown := [name for name in value if name != inner]:
            return nearest(str(unknown[0]), [inner])
    if key in _EXPECTED:
        return f"It takes {_EXPECTED[key]}."
    options = (annotation, *get_args(annotation))
    for option in options:
        if get_origin(option) is Literal:
            hint = nearest(str(value), get_args(option))
            return hint if hint.startswith("Use") else f"{hint} It takes: {', '.join(get_args(option))}."
    if Count in options or Positive in options:
        return f"It takes a whole number from {int(Positive in options)}."
    if bool in options:
        return "It takes true or false."
    return 'It takes text; put a pattern in quotes, as in "{id}.npy".'
