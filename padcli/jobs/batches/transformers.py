"""`style="transformers"`: a batch as the keyword arguments of a Hugging Face model.

Such a model ignores keys that it does not know, so masks and positions must have its names.
"""

from typing import Any, Literal

import numpy as np

from padcli.arrays import Array
from padcli.errors import DataError, PolicyError
from padcli.jobs.batches.source import Batch
from padcli.jobs.output_reader import pieces_in
from padcli.kernel.boxes import Row
from padcli.kernel.copy import checked_cast
from padcli.kernel.labels import not_ignored
from padcli.kernel.painters import MaskPainter
from padcli.plan.pieces import Pieces
from padcli.policy.resolve import IGNORE_INDEX
from padcli.policy.settings import INPUT_IDS, LABELS, Settings
from padcli.words import some

ATTENTION_MASK = "attention_mask"


def check_settings(settings: Settings) -> None:
    """Raise if the policy cannot give a model's arguments."""
    if INPUT_IDS not in settings.fields:
        raise PolicyError(
            f"style='transformers' needs a field named {INPUT_IDS}, and the fields are: {some(settings.fields)}. "
            f"Name it in the policy, as in fields: {{{INPUT_IDS}: {{from: PATTERN}}}}."
        )
    if settings.packed and not settings.batch.batched:
        raise PolicyError(
            "With pack, style='transformers' needs batches, as use_cache=False cannot be stacked with rows. "
            "Add batch: {size: N} to the policy."
        )
    if _needs_positions(settings) and len(settings.fields[INPUT_IDS].ragged) > 1:
        raise PolicyError(f"{INPUT_IDS} has several ragged dimensions, so it has no position_ids. Use pad_side: right.")


def for_transformers(batch: Batch, settings: Settings) -> Batch:
    """The batch as a model's keyword arguments."""
    pieces = pieces_in(batch, settings)
    inputs = {name: _widened(batch[name], name) for name in settings.fields}
    is_real = _marks("mask", INPUT_IDS, batch, pieces, settings)
    attended = _and_stated_mask(is_real, inputs.pop(ATTENTION_MASK, None))
    if not settings.packed:
        inputs[ATTENTION_MASK] = attended.astype(np.int64, order="C")
    elif np.array_equal(attended, is_real):
        inputs["use_cache"] = False  # with a cache or a mask, models do not look for boundaries in position_ids
    else:
        raise DataError(
            f"The field {ATTENTION_MASK} hides some tokens, and a packed batch can have no mask. If they are padding, "
            f"give the other fields padded_mask: {ATTENTION_MASK} and leave that field out; otherwise do without pack."
        )
    if _needs_positions(settings):
        inputs["position_ids"] = _marks("positions", INPUT_IDS, batch, pieces, settings).copy()
    if LABELS in inputs:
        inputs[LABELS] = np.where(_is_target(batch, pieces, settings), inputs[LABELS], IGNORE_INDEX)
    return inputs


def _is_target(batch: Batch, pieces: Pieces, settings: Settings) -> Array:
    """Which of the labels the loss is to count."""
    field = settings.fields[LABELS]
    is_target = _marks("mask", LABELS, batch, pieces, settings).copy()
    if field.has_targets:
        is_target &= not_ignored(batch[LABELS], field.ignore)
    if _needs_positions(settings) and len(field.ragged) == 1:  # what precedes a piece must not predict it
        is_target &= _marks("positions", LABELS, batch, pieces, settings) > 0
    return is_target


def _needs_positions(settings: Settings) -> bool:
    """Whether a piece of `input_ids` may start past the beginning of its row."""
    axes = map(settings.governing, settings.fields[INPUT_IDS].ragged.values())
    return any(axis.packed or axis.pad_before or axis.pad_side != "right" for axis in axes)


def _widened(array: Array, name: str) -> Any:
    """Integers as int64, which embeddings and losses need."""
    if array.dtype.kind not in "iu":
        return array
    widened, misfit = checked_cast(array, np.dtype(np.int64))
    if misfit is not None:
        raise DataError(f"Field '{name}' has the value {array.flat[misfit]}, which int64 cannot hold. Leave it out.")
    return widened


def _and_stated_mask(is_real: Array, stated: Array | None) -> Array:
    if stated is None:
        return is_real
    if stated.shape != is_real.shape:
        raise PolicyError(
            f"The field {ATTENTION_MASK} is padded to {stated.shape[1:]} and {INPUT_IDS} to {is_real.shape[1:]}. "
            "Give both the same dims."
        )
    return np.asarray(is_real & (stated != 0))


def _marks(kind: Literal["mask", "positions"], name: str, batch: Batch, pieces: Pieces, settings: Settings) -> Array:
    """A field's mask or positions, as a read-only array of the field's shape."""
    array, ragged = batch[name], settings.fields[name].ragged
    if ragged:
        row = Row(array.shape[1:], ragged, settings.axes).ragged_only()
        marks = np.empty((len(array), *row.shape), bool if kind == "mask" else np.int64)
        MaskPainter(kind, row, pieces).paint(marks, 0, (0,) * len(row.shape))
        inner = batch.get(f"{name}.inner_lengths")
        if kind == "mask" and inner is not None:
            marks &= marks.cumsum(axis=2) <= inner[:, :, None]
    else:
        marks = np.arange(len(array)) <= pieces.row[-1]  # only filler is padding
    fixed_dims = [dim + 1 for dim in range(array.ndim - 1) if dim not in ragged]
    return np.broadcast_to(np.expand_dims(marks, fixed_dims), array.shape)
