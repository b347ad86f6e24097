"""What to say about a key that is not a setting."""

from padcli.policy.settings import Axis, Batch, Field, Output, Section, Settings
from padcli.policy.values import keys_of

_HOMES: dict[str, type[Section]] = {"fields.NAME": Field, "axes.NAME": Axis, "batch": Batch, "output": Output}
_LEAST_LIKENESS = 0.75  # below it, a key is more often another word than a slip
_MOST_LISTED = 8

# What other tools call these settings. Spelling alone would find nothing, or the wrong one.
_OTHER_NAMES = {
    "length": "maxlen width window window_size block_size seq_len seq_length sequence_length horizon pad_size",
    "max_length": "max_len max_seq_len max_seq_length model_max_length max_width",
    "overlap": "stride doc_stride step hop",
    "times": "hop_length hop_size ratio",
    "end_value": "separator sep delimiter eos eos_id eos_token eos_token_id",
    "pad_side": "padding padding_side",
    "pad_value": "value padding_value fill_value pad_id pad_token pad_token_id constant_values",
    "pad_mode": "mode padding_mode",
    "multiple_of": "pad_to_multiple_of",
    "truncate": "truncation truncating truncation_side",
    "ignore": "ignore_index label_pad_token_id",
    "pack": "packing",
    "mask": "attention_mask return_attention_mask",
    "positions": "position_ids",
    "size": "batch_size",
    "max_elements": "max_tokens",
    "order": "shuffle sort",
    "last": "drop_last drop_remainder",
}
_DIFFERENCES = {
    "overlap": " With truncate: split, a window starts every length - overlap elements.",
    "pad_side": " For how far to pad, as Hugging Face's padding says, it is 'length'.",
    "max_length": " It caps the width; 'length' fixes it.",
}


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
