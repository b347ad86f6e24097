"""Check what callers pass to the functions that work in memory, and turn keyword arguments into a policy."""

import pickle
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from msgspec import to_builtins

from padcli.base.arguments import as_integer
from padcli.base.arrays import Array, Ints
from padcli.columns.elements import as_numpy
from padcli.errors import DataError, PolicyError
from padcli.policy.locations import locations_of
from padcli.policy.settings import FIXED, LONE_FIELD, VARYING, Field, Item, Location, as_patterns
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of

T = TypeVar("T")
_FOR_LISTS = {"from", "dims", "dtype", "decode", "categories", "optional", "skip_start", "skip_end"}
_FOR_FILES = {*keys_of(Location).keys() - _FOR_LISTS, "ids", "missing", "exclude", "placeholder"}
_FOR_FILES |= {"buckets", "size", "max_elements"}
_REMEMBERED = 256
_known: dict[bytes, object] = {}


def as_fields(sequences: Any) -> tuple[dict[str, list[Any]], bool]:
    """A list of sequences for each field, equally many in each, and whether they came as one field without a name."""
    if type(sequences) is list and sequences and type(sequences[0]) in (np.ndarray, list):  # Mapping is slow to test
        return {LONE_FIELD: sequences}, True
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


def stated_policy(ndims: Mapping[str, int], axis: int | None, options: Mapping[str, Any]) -> Policy:
    """The policy that keyword arguments state, with fields for sequences of these names and numbers of dimensions."""
    axis, policy = None if axis is None else as_integer(axis, "axis"), _policy(options)
    if axis is not None and policy.own().get("dims") is not None:
        raise PolicyError("Both axis and dims say which dimensions are ragged. Keep one of them.")
    fields = _fields(policy, ndims)
    inferred: dict[str, dict[str, Any]] = {}
    for name, field in fields.items():
        ndim = 1 if field.concatenate else ndims[field.source_patterns[0]]
        inferred[name] = {} if field.concatenate or field.channels else {"from": field.pattern}
        if field.dims is None:
            inferred[name] |= {"dims": () if not ndim and len(fields) > 1 else _dims(name, ndim, axis or 0)}
    return policy.with_inferred(inferred)


def special_keys(names: Collection[str], options: Mapping[str, Any]) -> tuple[set[str], set[str]]:
    """The keys that may hold text, as they have `categories`, and those that may hold None, as they are `optional`."""
    locations = locations_of(_fields(_policy(options), names)).values()
    return {str(one.pattern) for one in locations if one.categories}, {
        str(one.pattern) for one in locations if one.optional
    }


def _policy(options: Mapping[str, Any]) -> Policy:
    policy = Policy.load({key: value for key, value in options.items() if value is not None})  # None is the default
    _refuse_settings_for_files(policy)
    return policy


def _refuse_settings_for_files(policy: Policy) -> None:
    stated = list(policy.values.items())
    for keys, value in policy.values.items():
        items = [item for item in value or () if isinstance(item, Item)] if keys[-1] == "concatenate" else []
        stated += [((*keys, key), own) for item in items for key, own in to_builtins(item).items()]
    for keys, value in stated:
        is_set = value is not None and value is not False and value not in ((), {})  # an end_value may be 0
        is_for_files = keys[-1] in _FOR_FILES or keys[0] == "output" or keys == ("from",)
        if is_set and (is_for_files or (keys[-1] == "length" and value in VARYING)):
            setting = ".".join(keys) + (f": {value}" if keys[-1] == "length" else "")
            raise PolicyError(f"{setting} is for files, and this makes one array in memory. Use padcli.pad.")


def _fields(policy: Policy, names: Collection[str]) -> dict[str, Field]:
    """The fields that the policy names, and one for each other list of sequences that is no item and no mask."""
    named = policy.listed_fields() if policy.names["fields"] or policy.locates_fields else {}
    others = policy.without("channels").with_inferred({name: {"from": name} for name in names})
    fields = {name: named.get(name) or others.field(name) for name in [*names, *named]}
    parts = set(as_patterns(policy.own().get("where")))
    for name, field in fields.items():
        masks = [mask for where in (field.where, *(item.where for item in field.items)) for mask in as_patterns(where)]
        parts.update(masks, field.source_patterns if field.concatenate or field.channels else ())
        parts.update(policy.sort_keys() if field.concatenate else ())  # which lacks the numbers among the items
        for source in [*field.source_patterns, *masks]:
            if source not in names:
                problem = f"fields has settings for '{name}'" if source == name else f"Field '{name}' reads '{source}'"
                raise PolicyError(f"{problem}, and the sequences have only: {', '.join(names)}.")
    return {name: field for name, field in fields.items() if name in named or name not in parts}


def _dims(name: str, ndim: int, axis: int) -> tuple[str, ...]:
    if not -ndim <= axis < ndim:
        raise PolicyError(
            f"axis is {axis}, but a sequence of '{name}' has {ndim} dimensions. Pass a list of sequences; "
            "axis counts within one of them."
        )
    return (FIXED,) * (axis % ndim) + ("time",)


def remembered(key: object, make: Callable[[], T]) -> T:
    """What `make` gave for an equal key, if that is still known. A collate function asks the same for every batch."""
    try:
        # A pickle is exact. == cannot tell 1 from 1.0 and True, and repr rounds as NumPy's print options say.
        exact = pickle.dumps(key)
    except (pickle.PicklingError, TypeError, AttributeError):
        return make()
    if (known := _known.get(exact, _known)) is _known:  # None is an answer too
        if len(_known) > _REMEMBERED:
            _known.clear()
        known = _known[exact] = make()
    return cast(T, known)
