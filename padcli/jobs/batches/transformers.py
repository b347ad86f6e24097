"""`style="transformers"`: a batch as the keyword arguments of a Hugging Face model.

Such a model ignores keys that it does not know, so masks and positions must have its names.
"""

from typing import Any, Literal

import numpy as np

from padcli.base.arrays import Array
from padcli.base.words import some
from padcli.columns.copy import checked_cast
from padcli.columns.elements import not_ignored
from padcli.errors import DataError, PolicyError
from padcli.jobs.batches.source import Batch, BatchSource
from padcli.kernel.boxes import Row
from padcli.kernel.painters import MaskPainter
from padcli.outputs.reader import pieces_in
from padcli.plan.pieces import Pieces
from padcli.policy.locations import shifted_copies
from padcli.policy.names import (
    ATTENTION_MASK,
    IGNORE_INDEX,
    INPUT_FEATURES,
    INPUT_IDS,
    INPUT_VALUES,
    LABEL_ALIASES,
    LABELS,
    PACKED_LENGTHS,
    POSITION_IDS,
    inputs_of,
    is_labels,
    is_model_input,
)
from padcli.policy.settings import Settings

_OWN_LABELS = (LABELS, *LABEL_ALIASES)  # those that the model itself takes
USE_CACHE = "use_cache"  # with a cache or a mask, models do not look for boundaries in position_ids
BOUNDARIES = ("seq_idx", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k")


def check_source(source: BatchSource) -> None:
    """Raise if these batches cannot give a model's arguments."""
    settings = source.settings
    if not any(map(is_model_input, settings.fields)) or (settings.packed and INPUT_IDS not in settings.fields):
        raise PolicyError(
            f"style='transformers' needs a field named {INPUT_IDS}, or for speech that is not packed {INPUT_FEATURES} "
            f"or {INPUT_VALUES}, and the fields are: {some(settings.fields)}. Name it in the policy, as in "
            f"fields: {{{INPUT_IDS}: {{from: PATTERN}}}}."
        )
    if source.is_packed_already or (PACKED_LENGTHS in settings.fields and settings.fields[PACKED_LENGTHS].ragged):
        raise DataError(
            f"The rows of {source.name} are packed already, as {PACKED_LENGTHS} or {POSITION_IDS} that start again "
            "show, so their examples would attend to one another. Give padcli the dataset as it was before packing, "
            "with pack: true. If each row is one example, leave that array out with exclude."
        )
    check_tokens(settings)


def check_tokens(settings: Settings) -> None:
    """Raise for labels that are shifted already, and for tokens that need `position_ids` and can have none."""
    for name, field in settings.fields.items():
        may_be_shifted = is_labels(name, bool(field.ragged)) and settings.skips
        if may_be_shifted and (tokens := inputs_of(name, settings.fields)) in shifted_copies(name, settings.fields):
            raise PolicyError(
                f"Field '{name}' skips other elements than {tokens}, and a Hugging Face model would shift it again. "
                "Give both the same skip_start and skip_end, or use no style."
            )
        if name.endswith(INPUT_IDS) and _starts_late(name, settings) and len(field.ragged) > 1:
            raise PolicyError(f"{name} has several ragged dimensions, so it has no position_ids. Use pad_side: right.")


def for_transformers(batch: Batch, settings: Settings, pieces: Pieces | None = None) -> Batch:
    """The batch as a model's keyword arguments. It needs its sidecars, unless its `pieces` are given."""
    marks = _Marks(batch, settings, pieces or pieces_in(batch, settings))
    inputs = {name: _widened(batch[name], name) for name in settings.fields}
    for name, field in settings.fields.items():
        if is_labels(name, bool(field.ragged)) and (name in _OWN_LABELS or inputs[name].dtype.kind == "i"):
            inputs[name] = np.where(_is_target(name, marks), inputs[name], IGNORE_INDEX)
    if settings.packed:
        return _as_packed(inputs, marks)
    for name in [name for name in settings.fields if name.endswith(INPUT_IDS)]:
        prefix = name.removesuffix(INPUT_IDS)
        inputs[prefix + ATTENTION_MASK] = _attended(marks.of("mask", name), prefix + ATTENTION_MASK, name, batch)
        if _starts_late(name, settings):
            inputs[prefix + POSITION_IDS] = marks.of("positions", name).copy()
    if INPUT_IDS not in settings.fields and (audio := _masked_audio(settings)):
        inputs[ATTENTION_MASK] = _attended(marks.on_ragged_dims("mask", audio), ATTENTION_MASK, audio, batch)
    return inputs


class _Marks:
    """The masks and the positions of a batch's fields, whichever sidecars it has."""

    def __init__(self, batch: Batch, settings: Settings, pieces: Pieces) -> None:
        self.batch, self.settings, self.pieces = batch, settings, pieces

    def on_ragged_dims(self, kind: Literal["mask", "positions"], name: str) -> Array:
        """A field's mask or positions, without its fixed dimensions."""
        array, ragged = self.batch[name], self.settings.fields[name].ragged
        if not ragged:
            return np.asarray(np.arange(len(array)) <= self.pieces.row[-1])  # only filler is padding
        row = Row(array.shape[1:], ragged, self.settings.axes).ragged_only()
        marks = np.empty((len(array), *row.shape), bool if kind == "mask" else np.int64)
        MaskPainter(kind, row, self.pieces).paint(marks, 0, (0,) * len(row.shape))
        inner = self.batch.get(f"{name}.inner_lengths")
        if kind == "mask" and inner is not None:
            marks &= marks.cumsum(axis=2) <= inner[:, :, None]
        return marks

    def of(self, kind: Literal["mask", "positions"], name: str) -> Array:
        """A field's mask or positions, as a read-only array of the field's shape."""
        array, ragged = self.batch[name], self.settings.fields[name].ragged
        fixed_dims = [dim + 1 for dim in range(array.ndim - 1) if dim not in ragged]
        return np.broadcast_to(np.expand_dims(self.on_ragged_dims(kind, name), fixed_dims), array.shape)

    def line_up(self, name: str, other: str) -> bool:
        """Whether there is an `other` field, and it has an element for each one of this field."""
        fields = self.settings.fields
        is_on_its_axes = other in fields and fields[other].ragged == fields[name].ragged
        return is_on_its_axes and self.batch[other].shape == self.batch[name].shape


def _starts_late(name: str, settings: Settings) -> bool:
    """Whether a piece of this field may start past the beginning of its row."""
    names = settings.fields[name].ragged.values()
    axes = [*map(settings.governing, names), *map(settings.axes.__getitem__, names)]
    return any(axis.packed or axis.pad_before or axis.offset < 0 or axis.pad_side != "right" for axis in axes)


def _masked_audio(settings: Settings) -> str | None:
    """The field of audio that gets an attention mask. Many models of raw waveforms were trained without one."""
    if INPUT_FEATURES in settings.fields and settings.fields[INPUT_FEATURES].ragged:
        return INPUT_FEATURES
    return INPUT_VALUES if INPUT_VALUES in settings.fields and settings.fields[INPUT_VALUES].mask else None


def _is_target(name: str, marks: _Marks) -> Array:
    """Which of a field's labels the loss is to count."""
    batch, settings, field = marks.batch, marks.settings, marks.settings.fields[name]
    is_target = marks.of("mask", name) & not_ignored(batch[name], field.ignore if field.has_targets else IGNORE_INDEX)
    tokens = inputs_of(name, settings.fields) or INPUT_IDS
    masks = ["decoder_" + ATTENTION_MASK] if name in _OWN_LABELS else []
    masks.append(tokens.removesuffix(INPUT_IDS) + ATTENTION_MASK)
    if mask := next((mask for mask in masks if marks.line_up(name, mask)), None):
        is_hidden = is_target & (batch[mask] == 0)
        hidden = batch[name][is_hidden]
        copies_tokens = marks.line_up(name, tokens) and np.array_equal(hidden, batch[tokens][is_hidden])
        if (hidden != hidden[:1]).any() and not copies_tokens:
            raise DataError(
                f"The field {mask} hides values of {name} that are neither padding nor copies of {tokens}, so they "
                f"may be targets. If {name} is another text, give it an axis of its own in dims; if {mask} is right "
                f"about it, give it where: {mask}."
            )
        is_target &= ~is_hidden
    token_axes = list(settings.fields[tokens].ragged.values()) if tokens in settings.fields else []
    if token_axes and list(field.ragged.values()) == token_axes and _starts_late(tokens, settings):
        # What precedes a piece must not predict its first label.
        is_target &= marks.of("positions", name) > 0
    return np.asarray(is_target)


def _widened(array: Array, name: str) -> Any:
    """Integers as int64, which embeddings and losses need."""
    if array.dtype.kind not in "iu":
        return array
    widened, misfit = checked_cast(array, np.dtype(np.int64))
    if misfit is not None:
        problem = f"Field '{name}' has the value {array.flat[misfit]}, which int64 cannot hold"
        raise DataError(f"{problem}. Use no style, or leave that field out.")
    return widened


def _attended(is_real: Array, mask: str, name: str, batch: Batch) -> Array:
    """The attention mask of a field: its real elements, but for those that the field `mask` hides, if there is one."""
    if mask not in batch:
        return is_real.astype(np.int64, order="C")
    if batch[mask].shape != is_real.shape:
        raise PolicyError(
            f"The field {mask} is padded to {batch[mask].shape[1:]} and {name} to {is_real.shape[1:]}. "
            "Give both the same dims."
        )
    return np.asarray(is_real & (batch[mask] != 0), np.int64)


def _as_packed(inputs: Batch, marks: _Marks) -> Batch:
    """Packed rows with their positions and their boundaries, and no mask."""
    is_real = marks.of("mask", INPUT_IDS)
    if not np.array_equal(_attended(is_real, ATTENTION_MASK, INPUT_IDS, marks.batch), is_real):
        raise DataError(
            f"The field {ATTENTION_MASK} hides some tokens, and a packed batch can have no mask. If they are padding, "
            f"give the other fields padded_mask: {ATTENTION_MASK} and leave that field out; otherwise do without pack."
        )
    inputs.pop(ATTENTION_MASK, None)
    if is_real.ndim != 2:
        raise PolicyError(f"With pack, style='transformers' needs one number of {INPUT_IDS} a token. Do without pack.")
    in_padding = np.arange(is_real.shape[1]) - is_real.sum(axis=1, keepdims=True)
    inputs[POSITION_IDS] = np.where(is_real, marks.of("positions", INPUT_IDS), in_padding)
    inputs[USE_CACHE] = False
    bounds = piece_boundaries(inputs[POSITION_IDS])
    if marks.settings.batch.batched:
        return inputs | bounds
    # Given these two, another collator keeps the pieces apart or fails. Without them it would make up a mask.
    return inputs | {ATTENTION_MASK: None, PACKED_LENGTHS: np.diff(bounds["cu_seq_lens_q"]).astype(np.int64)[None]}


def piece_boundaries(positions: Array) -> Batch:
    """Where the pieces of packed rows begin, as flash attention and recurrent layers take it."""
    is_start = positions == 0
    is_start[:, 0] = True
    edges = np.append(np.flatnonzero(is_start), positions.size).astype(np.int32)
    lengths = np.diff(edges)
    numbers = np.arange(len(lengths), dtype=np.int32).repeat(lengths).reshape(positions.shape)
    longest = int(lengths.max())
    return dict(zip(BOUNDARIES, (numbers, edges, edges.copy(), longest, longest)))
