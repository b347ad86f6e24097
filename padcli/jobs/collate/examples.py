"""Pad a list of ragged examples into a Hugging Face model's arguments."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Shape
from padcli.columns.elements import NUMBER_KINDS, as_numpy
from padcli.errors import DataError, PadError, PolicyError
from padcli.jobs.batches.source import Batch
from padcli.jobs.batches.transformers import check_tokens, for_transformers
from padcli.jobs.collate.fields import Call, Form, Layout, Options, is_token_field, layout_of, moves_tokens
from padcli.jobs.pad_sequences import Padded, pad_sequences, unpad_sequences
from padcli.memory.arguments import as_fields, remembered
from padcli.plan.widths import WidthRule
from padcli.policy.names import (
    ATTENTION_MASK,
    IGNORE_INDEX,
    INPUT_IDS,
    PACKED_LENGTHS,
    POSITION_IDS,
    inputs_of,
    is_labels,
)
from padcli.policy.settings import FIXED, Axis, Field
from padcli.policy.settings import Batch as BatchSettings

Lists = Mapping[str, list[Any]]  # for each key, its value in each example
_NO_NUMBERS = (bytes, Mapping, type(None))


def padded_examples(examples: Sequence[Mapping[str, Any]], options: Options) -> Batch:
    """The examples as one batch of arrays in the style `transformers`."""
    lists, _ = as_fields(list(examples))
    _refuse_packed_rows(lists)
    forms = _forms(lists, options)
    layout = remembered((forms, options), lambda: layout_of(forms, options))
    _refuse_misaligned(lists, layout)
    batch: Batch = {}
    for call in layout.calls:
        try:
            batch |= _padded(lists, call, layout.one_row)
        except PadError as error:
            if isinstance(error, DataError):
                _refuse_unlike_shapes(lists, layout, options)
            if re.search(r"(truncate|if_no_target): .*\bdrop", str(error)):
                error.args = (f"{error} collate cannot split or drop, so for those, change the dataset first.",)
            raise
    if ATTENTION_MASK in lists:
        _ignore_copied_padding(batch, lists)
    return batch


def _forms(lists: Lists, options: Options) -> dict[str, Form]:
    """The form of each key that holds numbers or text."""
    forms = {key: form for key, values in lists.items() if (form := _form(key, values))}
    for key in [key for key in forms if is_labels(key, True) and forms[key].ndim] if moves_tokens(options) else ():
        tokens = inputs_of(key, forms)
        if tokens and forms[tokens].ndim == forms[key].ndim and _lengths(lists[key]) == _lengths(lists[tokens]):
            forms[key] = forms[key]._replace(fits_tokens=True)
    return forms


def _form(key: str, values: list[Any]) -> Form | None:
    """The form of the first value that has a number. None for what is neither numbers nor text."""
    for value in values:
        shape, leaf = _first_leaf(value)
        if 0 not in shape and leaf is not None:
            break
    else:
        shape, leaf = _first_leaf(values[0])
    if leaf is None and shape and is_labels(key, True):  # which are not to be left out, but refused
        leaf = 0
    if isinstance(leaf, str) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind == "U"):
        return Form(len(shape), is_integer=False, is_text=True)
    if isinstance(leaf, _NO_NUMBERS) or (kind := as_numpy(leaf).dtype.kind) not in NUMBER_KINDS:
        return None
    form = Form(len(shape), is_integer=kind in "iu" or 0 in shape, is_empty=0 in shape)
    return form._replace(choices=shape[:-1]) if shape[1:] and is_token_field(key, form) else form


def _first_leaf(value: Any) -> tuple[Shape, Any]:
    """The shape of nested lists or of an array, going by their first items, and the array or the value within."""
    shape: Shape = ()
    while isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.dtype.kind == "O"):
        shape += (len(value),)
        value = value[0] if len(value) else 0
    return shape + tuple(getattr(value, "shape", ())), value


def _lengths(values: list[Any]) -> list[int | None]:
    return [len(value) if _first_leaf(value)[0] else None for value in values]


def _padded(lists: Lists, call: Call, one_row: Axis | None) -> Batch:
    """The model's arguments that one call of `pad_sequences` gives."""
    sequences = {key: _each_choice(key, lists[key], call.choices) for key in call.keys}
    result = pad_sequences(sequences, **call.options)
    width = None
    if one_row:
        result, width = _joined(result, one_row)
    settings = result.settings.without(call.unlisted) if call.unlisted else result.settings
    arrays = {name: result[0][name][:, :width] if width else result[0][name] for name in settings.fields}
    for name, field in settings.fields.items():
        if arrays[name].dtype == np.float64 and not field.dtype and _are_pythons(field, sequences):
            arrays[name] = arrays[name].astype(np.float32)
        if len(field.ragged) > 1 and name in result.inner_lengths:
            arrays[f"{name}.inner_lengths"] = result.inner_lengths[name]
    if settings.packed:
        settings = replace(settings, batch=BatchSettings(size=len(arrays[INPUT_IDS])))  # a whole batch, and not a row
    check_tokens(settings)
    inputs = for_transformers(arrays, settings, result.pieces)
    if call.choices:
        return {name: rows.reshape(-1, *call.choices, rows.shape[-1]) for name, rows in inputs.items()}
    return inputs


def _are_pythons(field: Field, lists: Lists) -> bool:
    """Whether a field's floats are Python's own, which torch would make float32."""
    keys = [str(item.pattern) for item in field.items if item.fill is None] if field.items else field.source_patterns
    return not any(hasattr(_first_leaf(value)[1], "dtype") for key in keys for value in lists[key])


def _each_choice(key: str, values: list[Any], choices: Shape) -> list[Any]:
    """The sequences within examples that have several each."""
    for count in choices:
        if (other := next((own for own in _lengths(values) if own != count), count)) != count:
            raise DataError(
                f"In '{key}', one example has {count} sequences and another has {other or 'none'}. Give all equally "
                f"many, or pad them with fields={{'{key}': {{'dims': ['choice', 'time']}}, ...}}."
            )
        values = list(chain.from_iterable(values))
    return values


def _joined(rows: Padded, row: Axis) -> tuple[Padded, int]:
    """Padded rows end to end in one, and its width. It is made wider than that, so that few settings are remembered."""
    padded, lengths = rows
    width = WidthRule(None, max(row.min_length, 1), row.multiple_of, None).rounded(int(lengths[INPUT_IDS].sum()))
    fields: dict[str, Options] = {
        name: {"dims": field.dims, "pad_value": field.pad_value, "ignore": field.ignore, "dtype": field.dtype}
        for name, field in rows.settings.fields.items()
    }
    pieces = {name: unpad_sequences(padded[name], lengths[name], dims=fields[name]["dims"]) for name in fields}
    options: Options = {"pack": "concat", "pad_side": row.pad_side, "batch": {"order": "source"}}
    return pad_sequences(pieces, length=1 << width.bit_length(), fields=fields, **options), width


def _ignore_copied_padding(batch: Batch, lists: Lists) -> None:
    """Where examples came padded, labels that are copies of their tokens must not make targets of that padding."""
    for name in [name for name in batch if is_labels(name, True) and name in lists and ATTENTION_MASK in batch]:
        labels, tokens, mask = batch[name], batch.get(INPUT_IDS), batch[ATTENTION_MASK]
        if tokens is not None and labels.shape == tokens.shape == mask.shape:
            is_target = labels != IGNORE_INDEX
            if (is_hidden := is_target & (mask == 0)).any() and (labels == tokens)[is_target].all():
                labels[is_hidden] = IGNORE_INDEX


def _refuse_packed_rows(lists: Lists) -> None:
    has_lengths = PACKED_LENGTHS in lists and any(_lengths(lists[PACKED_LENGTHS]))
    masks = lists.get(ATTENTION_MASK) or [None] * len(lists.get(POSITION_IDS, ()))
    if INPUT_IDS in lists and (has_lengths or any(map(_start_again, lists.get(POSITION_IDS, ()), masks))):
        raise DataError(
            f"The items are packed already, as {PACKED_LENGTHS} or {POSITION_IDS} that start again show, so padding "
            "them would let their examples attend to one another. For rows that padcli packed, give collate no "
            "setting. Otherwise pass the examples as they were before packing, with pack='concat'."
        )


def _start_again(positions: Any, mask: Any) -> bool:
    if len(_first_leaf(positions)[0]) != 1:  # several positions a token need not rise
        return False
    positions = as_numpy(positions)
    if mask is not None and _first_leaf(mask)[0] == positions.shape:
        positions = positions[as_numpy(mask) != 0]
    return positions.dtype.kind in "iu" and bool(((positions[1:] < positions[:-1]) | (positions[1:] == 0)).any())


def _refuse_misaligned(lists: Lists, layout: Layout) -> None:
    for name, key in layout.apart.items():
        lengths = _lengths(lists[key])
        if len(set(lengths)) > 1 and lengths == _lengths(lists.get(INPUT_IDS, [])):
            raise PolicyError(
                f"'{name}' is as long as {INPUT_IDS} in each example, but only the tokens would be cut or moved. To "
                f"keep them in step, name its axis {INPUT_IDS} in dims. If it is not theirs, list its axis in axes."
            )


def _refuse_unlike_shapes(lists: Lists, layout: Layout, options: Options) -> None:
    """Raise for the fields that cannot be stacked, with the settings that pad them."""
    padded, problem = {}, ""
    listed = options.get("fields") or {name: {} for call in layout.calls for name in call.options["fields"]}
    for name, key in layout.stacked.items():
        shapes = [_first_leaf(value)[0] for value in lists[key]]
        if len(set(shapes)) == 1 or len(set(map(len, shapes))) > 1:
            continue
        dims = [FIXED if len(set(sizes)) == 1 else f"{name}_{dim}" for dim, sizes in enumerate(zip(*shapes))]
        if [shape[0] for shape in shapes] == _lengths(lists.get(INPUT_IDS, [])) and dims[0] != FIXED:
            dims[0] = INPUT_IDS
        if name != ATTENTION_MASK:  # which follows its audio
            padded[name] = (listed.get(name) or {}) | {"dims": dims}
        first, second, *_ = dict.fromkeys(shapes)
        problem = problem or f"'{name}' has the shapes {first} and {second}, which do not stack"
    if padded:
        raise DataError(
            f"{problem}. To leave it out, list only the other fields. To pad it, pass fields={listed | padded}"
        ) from None
