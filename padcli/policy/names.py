"""The field names that Hugging Face and its neighbours give a meaning, and what follows from each."""

from collections.abc import Collection

INPUT_IDS = "input_ids"  # this and the next three may have a prefix, as in chosen_input_ids
ATTENTION_MASK = "attention_mask"
POSITION_IDS = "position_ids"
LABELS = "labels"
LABEL_ALIASES = ("label", "label_ids")  # which collators rename to labels
INPUT_FEATURES, INPUT_VALUES = "input_features", "input_values"
MODEL_INPUTS = (INPUT_FEATURES, INPUT_VALUES, "pixel_values")  # besides input_ids
NEVER_PAD_TOKEN = (ATTENTION_MASK, "token_type_ids", POSITION_IDS)  # also with a prefix
PADDED_WITH_ONE = "special_tokens_mask"
LOSS_MASKS = ("assistant_masks", "completion_mask", "loss_mask")  # each says which tokens are targets
PACKED_LENGTHS = "seq_lengths"  # of the examples in a row that is packed already
INDICES = ("start_positions", "end_positions", "edge_index")  # these hold places in other fields
DURATIONS = ("duration", "durations")  # if ragged integers, these count the elements of other fields
RENAME_POINTER = "If that field points at nothing, give it another name, and keep its from."
IGNORE_INDEX = -100  # what torch's cross entropy passes over


def is_labels(name: str, is_ragged: bool) -> bool:
    """True for labels, chosen_labels and so on, and for a label or label_ids that is ragged."""
    return name == LABELS or name.endswith(f"_{LABELS}") or (is_ragged and name in LABEL_ALIASES)


def is_mask(name: str) -> bool:
    return name.endswith(("_mask", "_masks"))


def is_model_input(name: str) -> bool:
    """True for a field of tokens, audio or images that a model takes."""
    return name.endswith(INPUT_IDS) or name in MODEL_INPUTS


def may_get_ignore(name: str, is_ragged: bool, fields: Collection[str]) -> bool:
    """True for labels beside a model's input. If they are integers, they get `ignore` unasked."""
    return is_labels(name, is_ragged) and any(map(is_model_input, fields))


def inputs_of(labels: str, fields: Collection[str]) -> str | None:
    """The token ids that go with a field of labels: chosen_input_ids for chosen_labels, or else input_ids."""
    candidates = (labels.removesuffix(LABELS) + INPUT_IDS, INPUT_IDS)
    return next((name for name in candidates if name in fields), None)
