"""Check one setting's value against its type, and say what to do about a key that is no setting."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from os import PathLike, fspath
from typing import Any, Literal, get_args, get_origin

import msgspec
import numpy as np

from padcli.errors import nearest
from padcli.policy.meanings import Meaning
from padcli.policy.settings import Axis, Batch, Count, Field, Item, Output, Positive, Section, Settings

_WORDS: dict[str, object] = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS |= {"none": None, "null": None, "nan": "nan", ".nan": "nan"}
_WORDS |= {sign + word: sign.strip("+") + "inf" for sign in ("", "+", "-") for word in ("inf", ".inf", "infinity")}
_NAMES = ("categories", "channels", "group_by", "id_from")  # which may be lists of names
_NUMBER = "a number, nan, inf, -inf, true or false"
_EXPECTED = {
    "length": "longest, batch, bucket, a whole number from 1, a percentile such as p99, or {same_as: AXIS}",
    "buckets": "a count, or a list of widths such as [64, 128]",
    "max_loss": 'a percentage such as "1%"',
    "pack": "true, false, concat or {max_per_row: N}",
    "sort_by": "the name of a field or of a column, or false",
    "id_from": "the pattern of an array or a column of ids, a list of them, or false",
    "group_by": "the pattern of an array or a column of ids, or a list of them",
    "channels": "a list of the names of columns or arrays, such as [ax, ay, az]",
    "categories": 'a list of names, such as [walk, run, "null"], or the path of a file with one on each line',
    "concatenate": "a list of whole numbers, patterns and mappings, such as [1, prompt, {from: reply, fill: 0}]",
    "where": "the pattern of a mask, a list of them, or false",
    "shorten": "keep_start or keep_end for each item's pattern, as in {prompt_ids: keep_end} or "
    "{prompt_ids: {truncate: keep_end, keep_at_least: 32}} with a floor from 1",
    "normalize": "the path of a file that padcli stats wrote, or false",
    "fill_nan": "a finite number",
    "follows": "the name of an axis, or false",
    "ignore": "a number such as -100, nan, or false",
    "dims": "a list of axis names such as [time, _]",
    "exclude": 'a list of patterns such as ["old/**"]',
    "dtype": "a NumPy number type such as int32, float16 or bool",
    "raw": 'a NumPy number type such as uint16, or ">u2" for a big-endian one',
    "offset": "a whole number, which may be negative",
    "seed": "a whole number from 0",
    "pad_value": _NUMBER,
    "fill": _NUMBER,
    "padded_value": _NUMBER,
    "end_value": "a whole number",
    "boundary_value": _NUMBER,
}
_HOMES: dict[str, type[Section]] = {"fields.NAME": Field, "axes.NAME": Axis, "batch": Batch, "output": Output}
_LEAST_LIKENESS = 0.75  # below it, a key is more often another word than a slip
_MOST_LISTED = 8

# What other tools call these settings. Spelling alone would find nothing, or the wrong one.
_OTHER_NAMES = {
    "length": "maxlen width window window_size block_size seq_len seq_length sequence_length horizon pad_size",
    "max_length": "max_len max_seq_len max_seq_length model_max_length max_width",
    "overlap": "stride doc_stride step hop",
    "times": "hop_length hop_size ratio",
    "end_value": "separator sep delimiter",
    "concatenate": "concat eos eos_id eos_token eos_token_id add_eos bos bos_id bos_token bos_token_id add_bos",
    "shorten": "longest_first",
    "channels": "columns features feature_columns",
    "categories": "classes class_names vocab vocabulary",
    "skip_start": "skip_first drop_first shift",
    "skip_end": "skip_last",
    "where": "loss_mask",
    "normalize": "normalise standardize mean std stats",
    "fill_nan": "fillna nan_to_num",
    "pad_side": "padding padding_side",
    "pad_value": "value padding_value fill_value pad_id pad_token pad_token_id constant_values",
    "pad_mode": "mode padding_mode",
    "multiple_of": "pad_to_multiple_of",
    "truncate": "truncation truncating truncation_side",
    "ignore": "ignore_index label_pad_token_id",
    "pack": "packing",
    "sort_by": "order_by sort_key sort_values",
    "id_from": "id_column join_on",
    "mask": "attention_mask return_attention_mask",
    "positions": "position_ids",
    "size": "batch_size",
    "max_elements": "max_tokens",
    "order": "shuffle sort",
    "last": "drop_last drop_remainder",
}
_DIFFERENCES = {
    "concatenate": " In place of from, concatenate: [1, tokens, 2] puts 1 before each sequence and 2 after it.",
    "overlap": " With truncate: split, a window starts every length - overlap elements.",
    "pad_side": " For how far to pad, as Hugging Face's padding says, it is 'length'.",
    "max_length": " It caps the width; 'length' fixes it.",
}


@cache
def keys_of(section: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    """The settings of a section, by the keys that a policy spells them with."""
    return {info.encode_name: info for info in msgspec.structs.fields(section)}


def checked(value: object, section: type[Section], key: str) -> Any:
    """The value as the setting's type, or a ValueError that says what the setting takes."""
    info = keys_of(section)[key]
    value = _plain(value)
    if key in ("dims", "exclude") and isinstance(value, str) and not {",", " "} & set(value):
        value = [value]
    if key in _NAMES and isinstance(value, list):  # 007 and no stay as they are written
        value = [str(name) if isinstance(name, int | float) else name for name in value]
    if key == "concatenate" and isinstance(value, list):
        value = [_checked_item(item) if isinstance(item, dict) else item for item in value]
    if key in ("dtype", "raw") and _guessed(value) is not None:
        with suppress(TypeError, ValueError, SyntaxError):
            if (dtype := np.dtype(value)).kind in "biufc":
                return dtype.str if key == "raw" and dtype.str[0] == ">" else dtype.name
    else:
        # A count may be written 1e6, a name may look like a number, and "none" is a compression of its own.
        guess = _guessed(value)
        whole = int(guess) if isinstance(guess, float) and guess.is_integer() else guess
        is_text = key == "compression" or (key in _NAMES and isinstance(value, list))
        for candidate in (value, guess) if is_text else (guess, whole, value):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(candidate, info.type)
    shown = f"'{value}'" if isinstance(value, str) else json.dumps(value, default=_as_json, skipkeys=True)
    raise ValueError(f"{key} cannot be {shown[:80]}. {_advice(key, Meaning.of(info.type).kind, value)}")


def _as_json(value: object) -> object:
    return msgspec.to_builtins(value) if isinstance(value, Section) else repr(value)


def _checked_item(item: dict[str, Any]) -> Item:
    """An item of `concatenate` that is written as a mapping."""
    if unknown := [str(key) for key in item if key not in keys_of(Item)]:
        raise ValueError(f"unknown key '{unknown[0]}' in an item. {_by_spelling(unknown[0], list(keys_of(Item)))}")
    return Item(**{keys_of(Item)[key].name: checked(value, Item, key) for key, value in item.items()})


def _plain(value: Any) -> Any:
    """What Python callers pass, as a policy file would hold it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's arrays and scalars, and tensors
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
    if key == "from" and isinstance(value, list):
        return "It takes one pattern. Use concatenate to join several end to end, or channels to set them side by side."
    return 'It takes text; put a pattern in quotes, as in "{id}.npy".'


def key_hint(key: str, sections: list[type[Section]]) -> str:
    """The way out for an unknown key, in a place that takes the keys of these sections."""
    if home := _home(key):
        return home
    names = [name for section in sections for name in keys_of(section)]
    for name, others in _OTHER_NAMES.items():
        if key.lower() in others.split() and (home := _home(name)):
            where = "" if name in names else f" {home}"
            return f"Did you mean '{name}'?{where}{_DIFFERENCES.get(name, '')}"
    if Settings in sections:
        names += [f"{group}.{name}" for group in ("batch", "output") for name in keys_of(_HOMES[group])]
    if key in names:
        group, name = key.split(".")
        return f"In a policy, nest it: {group}: {{{name}: ...}}."
    hint = _by_spelling(key, names)
    if not key.isascii():
        return f"It has characters beyond ASCII: {key!a}. {hint}"
    if ":" in key:
        return f"A colon needs a space after it. {hint}"
    return hint


def _home(key: str) -> str | None:
    for home, section in _HOMES.items():
        if key in keys_of(section):
            return f"It belongs under {home}."
    return "It belongs at the top level." if key in keys_of(Settings) else None


def _by_spelling(key: str, names: list[str]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(key.lower(), names, 1, _LEAST_LIKENESS):
        return f"Did you mean '{close[0]}'?"
    if len(names) <= _MOST_LISTED:
        return f"Use one of: {', '.join(names)}."
    return "padcli schema lists every key."
