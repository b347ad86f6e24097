"""`collate`: the items that a DataLoader or Trainer has drawn, as one batch of tensors for a Hugging Face model.

With no settings they are rows or a batch of `style="transformers"`, which are stacked here. With any they are ragged
examples, which `examples` pads as `fields` lays them out.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from padcli.base.arrays import Array
from padcli.base.words import some
from padcli.columns.elements import NUMBER_KINDS, as_numpy
from padcli.errors import DataError
from padcli.jobs.batches.source import Batch
from padcli.jobs.batches.transformers import BOUNDARIES, USE_CACHE, piece_boundaries
from padcli.jobs.collate.examples import padded_examples
from padcli.policy.names import (
    ATTENTION_MASK,
    INPUT_FEATURES,
    INPUT_VALUES,
    LABEL_ALIASES,
    LABELS,
    PACKED_LENGTHS,
    POSITION_IDS,
)

_WITH_A_SETTING = "pass pad_value, as in partial(padcli.collate, pad_value=tokenizer.pad_token_id)"


def collate(items: Sequence[Mapping[str, Any]], **settings: Any) -> dict[str, Any]:
    """The `data_collator` for Trainer, or a DataLoader's `collate_fn`. It gives tensors for `model(**batch)`.

    With any setting of `pad_sequences`, such as `pad_value`, each item is an example, and is padded. With none, the
    items have `style="transformers"`: it stacks rows, or takes exactly one whole batch.
    """
    import torch

    if not len(items):
        raise DataError("collate got no item. Pass a list of examples or of rows, or a list of one batch.")
    if not isinstance(items[0], Mapping):
        raise DataError(
            f"collate needs a dict for each item, and got one of type {type(items[0]).__name__}. Name its arrays, as "
            "in {'input_ids': tokens}, or use padcli.pad_sequences."
        )
    batch = padded_examples(items, settings) if settings else _stacked_rows(items)
    for alias in LABEL_ALIASES:
        if alias in batch and LABELS not in batch:
            batch[LABELS] = batch.pop(alias)
    return {name: torch.as_tensor(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def _stacked_rows(items: Sequence[Mapping[str, Any]]) -> Batch:
    """Rows of the style as one batch. Packed ones get back the keys that Trainer strips."""
    names = [name for name in items[0] if name != USE_CACHE and name not in BOUNDARIES]
    if POSITION_IDS in names and items[0].get(ATTENTION_MASK) is None:
        names = [name for name in names if name not in (ATTENTION_MASK, PACKED_LENGTHS)]
    batch: Batch
    if _is_row(items[0], names):
        batch = {name: _stacked(name, [_as_array(item, name) for item in items]) for name in names}
    elif len(items) == 1:
        batch = {name: _as_array(items[0], name) for name in names}
    else:
        raise DataError(
            f"collate got {len(items):,} items with several rows each. If each is one example, such as a question with "
            f"its choices, {_WITH_A_SETTING}. If they are whole batches already, set the loader's batch size, such as "
            "per_device_train_batch_size, to 1, or leave batch.size out of the policy."
        )
    if POSITION_IDS in batch and ATTENTION_MASK not in batch:
        batch |= {USE_CACHE: False, **piece_boundaries(batch[POSITION_IDS])}
    return batch


def _is_row(item: Mapping[str, Any], names: list[str]) -> bool:
    """Whether an item with these keys is one row, and not a whole batch."""
    if marked := next((name for name in names if name.endswith((ATTENTION_MASK, POSITION_IDS))), None):
        return bool(_as_array(item, marked).ndim == 1)
    if INPUT_FEATURES in names:  # of a fixed size, as Whisper's bands by frames are
        return bool(_as_array(item, INPUT_FEATURES).ndim == 2)
    raise DataError(
        f"collate needs {ATTENTION_MASK} or {POSITION_IDS} to tell rows from batches, and the items have only: "
        f"{some(names)}. If they are examples to be padded, {_WITH_A_SETTING}. Otherwise open them with "
        f"style='transformers', give {INPUT_VALUES} mask: true, and give Trainer remove_unused_columns=False if the "
        "model names neither."
    )


def _as_array(item: Mapping[str, Any], name: str) -> Any:
    """An item's value as an array. Python's floats become float32, as torch would make them."""
    try:
        array = as_numpy(item[name])
    except (ValueError, KeyError):
        array = np.array(None)
    if array.dtype.kind not in NUMBER_KINDS:
        raise DataError(
            f"collate got an item whose '{name}' is no array of numbers. To pad ragged examples and leave their text "
            f"out, {_WITH_A_SETTING}."
        )
    return array.astype(np.float32) if array.dtype.kind == "f" and not hasattr(item[name], "dtype") else array


def _stacked(name: str, rows: list[Array]) -> Array:
    if len(shapes := dict.fromkeys(row.shape for row in rows)) > 1:
        first, second, *_ = shapes
        raise DataError(
            f"collate got items whose '{name}' has the shapes {first} and {second}, which do not stack. To pad them, "
            f"{_WITH_A_SETTING}. For rows from a policy with buckets, give it batch.size, and set the loader's batch "
            "size to 1."
        )
    return np.stack(rows)
