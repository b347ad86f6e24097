"""Turn `collate`'s settings into those of `pad_sequences`: which fields are padded, on which axes, and with what.

The result depends on the settings and on the form of each key, so it is worked out once and remembered.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from padcli.base.arrays import Shape
from padcli.errors import PolicyError
from padcli.policy.names import (
    ATTENTION_MASK,
    INPUT_FEATURES,
    INPUT_IDS,
    INPUT_VALUES,
    LOSS_MASKS,
    PADDED_WITH_ONE,
    inputs_of,
    is_labels,
    is_mask,
)
from padcli.policy.settings import FIXED, Axis, Field, as_patterns
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of

Options = dict[str, Any]  # keyword arguments of `pad_sequences`
_CUTS = ("error", "keep_start", "keep_end")  # the others change which examples a batch has, or its labels' meaning
_OF_THE_ONE_ROW = ("pack", "pad_side", "multiple_of", "min_length")


class Form(NamedTuple):
    """What one key of the examples holds."""

    ndim: int
    is_integer: bool
    is_text: bool = False
    is_empty: bool = False  # in every example, so that nothing shows its dtype
    choices: Shape = ()  # of a token field, the sizes of the dimensions before its last
    fits_tokens: bool = False  # of labels, whether they are as long as their tokens; looked at only if those move


class Call(NamedTuple):
    """One call of `pad_sequences`. Each choice of an example is a sequence of its own."""

    keys: list[str]  # of the examples
    choices: Shape
    options: Options
    unlisted: list[str]  # fields that it pads only as others read them


class Layout(NamedTuple):
    """How to pad examples of some form."""

    calls: list[Call]
    stacked: dict[str, str]  # the key of each field that is stacked for want of dims
    apart: dict[str, str]  # the key of each ragged field that stays as it is, while the tokens are cut or moved
    one_row: Axis | None  # with `pack="concat"` and no length: the settings of the row that the examples are joined in


def is_token_field(name: str, form: Form) -> bool:
    """True for ids, masks and ragged integer labels, which take the axis settings."""
    if name.startswith("pixel_"):  # the mask of an image
        return False
    return form.ndim > 0 and (name.endswith("_ids") or is_mask(name) or (is_labels(name, True) and form.is_integer))


def moves_tokens(options: Options) -> bool:
    """Whether an example may start past the beginning of a row."""
    return bool(options.get("pack")) or options.get("pad_side") not in (None, "right")


def layout_of(forms: Mapping[str, Form], stated: Options) -> Layout:
    """The calls that pad examples whose keys have these forms."""
    options = {key: value for key, value in stated.items() if value is not None}
    policy = Policy.load(options)
    _refuse_other_cuts(policy)
    fields = _Fields(forms, policy)
    one_row = None
    if options.get("pack") == "concat" and "length" not in options:
        one_row = Axis(**{key: policy.values[(key,)] for key in _OF_THE_ONE_ROW if key in options})
        options = {key: value for key, value in options.items() if key not in _OF_THE_ONE_ROW}
    elif options.get("pack"):
        options["batch"] = {"order": "source", **options.get("batch", {})}
    calls = [fields.call(choices, options) for choices in dict.fromkeys(map(fields.choices, fields.listed))]
    others = {name: field.source_patterns[0] for name, field in fields.listed.items() if name not in fields.tokens}
    stacked = {name: key for name, key in others.items() if fields.stated_dims(name) is None}
    if stated.get("pack"):
        fields.check_packing()
    return Layout(calls, stacked, {name: others[name] for name in others if fields.is_apart(name)}, one_row)


def _refuse_other_cuts(policy: Policy) -> None:
    for keys, value in policy.values.items():
        if keys[-1] == "truncate" and value not in _CUTS:
            raise PolicyError(
                f"collate gives one row for each example, so truncate is one of {', '.join(_CUTS)}, and not {value}. "
                "For that, use padcli.batches(data, policy, style='transformers')."
            )
        if keys[-1] in ("drop_shorter_than", "if_no_target") and value not in (0, "error", "keep"):
            raise PolicyError(f"collate drops no example, as {keys[-1]} would. Filter the dataset first.")


class _Fields:
    """The fields that a batch will have, and the settings of each."""

    def __init__(self, forms: Mapping[str, Form], policy: Policy) -> None:
        self._forms, self._policy = forms, policy
        self.listed = {name: self._field(name) for name in policy.names["fields"] or self._all_but_masks()}
        for name, field in list(self.listed.items()):
            self._refuse_unmasked_copy(name, field)
            is_audio = name in (INPUT_FEATURES, INPUT_VALUES) and INPUT_IDS not in forms
            mask = ATTENTION_MASK if is_audio else name.removesuffix(INPUT_IDS) + ATTENTION_MASK
            if (is_audio or name.endswith(INPUT_IDS)) and field.pattern == name and mask in forms:
                self.listed.setdefault(mask, self._field(mask))
        if not self.listed:
            raise PolicyError("The examples hold no numbers. Tokenise them first.")
        audio = next((name for name in (INPUT_FEATURES, INPUT_VALUES) if name in self.listed), None)
        self._masked_audio = audio if INPUT_IDS not in self.listed else None
        self.tokens = [name for name in self.listed if is_token_field(name, self._form(name))]
        if self._masked_audio and ATTENTION_MASK in self.tokens:
            self.tokens.remove(ATTENTION_MASK)

    def _all_but_masks(self) -> list[str]:
        masks = as_patterns(self._policy.own().get("where"))
        return [key for key, form in self._forms.items() if key not in masks and not form.is_text]

    def _field(self, name: str) -> Field:
        field = self._policy.field(name)
        for key in _keys_of(field):
            if key not in self._forms or (self._forms[key].is_text and not field.categories):
                raise PolicyError(
                    f"Field '{name}' needs numbers under '{key}', or text and categories. The examples have: "
                    f"{', '.join(self._forms)}. Trainer strips what the model does not name, unless it has "
                    "remove_unused_columns=False."
                )
        return field

    def _refuse_unmasked_copy(self, name: str, field: Field) -> None:
        is_copy = is_labels(name, True) and str(field.pattern).endswith(INPUT_IDS) and field.where is None
        masks = [str(field.pattern).removesuffix(INPUT_IDS) + mask for mask in LOSS_MASKS]
        if is_copy and (mask := next((mask for mask in masks if mask in self._forms), None)):
            raise PolicyError(
                f"Field '{name}' copies {field.pattern}, and the examples have {mask}, which says that only some "
                f"tokens are targets. Give it 'where': '{mask}', or 'where': False to train on every token."
            )

    def check_packing(self) -> None:
        """Raise unless every field can be laid end to end with the tokens."""
        if INPUT_IDS not in self.tokens or self.choices(INPUT_IDS):
            raise PolicyError(f"pack needs one sequence of {INPUT_IDS} in each example. Do without pack.")
        packed: Options = {name: {} for name in self.listed if self.ragged(name) == self.ragged(INPUT_IDS)}
        if other := next((name for name in self.listed if name not in packed), None):
            raise PolicyError(
                f"With pack, '{other}' has no place in a row. If it has an element for each token, name its axis "
                f"{INPUT_IDS} in dims. To leave it out, pass fields={packed}"
            )

    def _form(self, name: str) -> Form:
        field = self.listed[name]
        form = Form(1, is_integer=True) if field.concatenate else self._forms[field.source_patterns[0]]
        return form._replace(is_integer=True) if field.categories else form

    def stated_dims(self, name: str) -> tuple[str, ...] | None:
        """A field's own dims. Those at the top are for the fields that are neither tokens nor single numbers."""
        own: tuple[str, ...] | None = self._policy.own("fields", name).get("dims")
        if own is not None or name in self.tokens or not self._form(name).ndim:
            return own
        if name == ATTENTION_MASK and self._masked_audio:
            return tuple(self.ragged(self._masked_audio)) or None
        return self.listed[name].dims

    def choices(self, name: str) -> Shape:
        return self._form(name).choices if name in self.tokens and self.stated_dims(name) is None else ()

    def _dims(self, name: str) -> tuple[str, ...]:
        if (stated := self.stated_dims(name)) is not None:
            return stated
        if name not in self.tokens:
            return (FIXED,) * self._form(name).ndim
        partner = self._partner(name)
        return tuple(self.ragged(partner)[-1:]) if partner else (name,)

    def ragged(self, name: str) -> list[str]:
        return [axis for axis in self._dims(name) if axis != FIXED]

    def _partner(self, name: str) -> str | None:
        """The token ids whose axis a token field shares. Any other has an axis of its own, which has its name."""
        if name.endswith(INPUT_IDS):
            return None
        tokens = inputs_of(name, self.tokens)
        if name.endswith(ATTENTION_MASK) and not self._policy.own().get("pack"):
            tokens = name.removesuffix(ATTENTION_MASK) + INPUT_IDS
        elif not self._policy.own().get("pack") and not self._goes_with(name, tokens):
            return None
        return tokens if tokens in self.tokens and self.choices(tokens) == self.choices(name) else None

    def _goes_with(self, labels: str, tokens: str | None) -> bool:
        """Whether a field has a label for each of these tokens."""
        if tokens is None or not is_labels(labels, True):
            return False
        own, other = self.listed[labels], self.listed[tokens]
        if own.concatenate or other.concatenate:
            return [item.pattern for item in own.items] == [item.pattern for item in other.items]
        return own.pattern == other.pattern or self._form(labels).fits_tokens

    def _token_axes(self) -> list[str]:
        return list(dict.fromkeys(self._dims(name)[-1] for name in self.tokens if self.ragged(name)))

    def is_apart(self, name: str) -> bool:
        """Whether a field is ragged on axes that have no settings, while the tokens are cut or moved."""
        top, axes = self._policy.own(), {*self._token_axes(), *self._policy.names["axes"]}
        are_moved = moves_tokens(top) or top.get("truncate", "error") != "error"
        return are_moved and INPUT_IDS in self.tokens and bool(self.ragged(name)) and axes.isdisjoint(self.ragged(name))

    def call(self, choices: Shape, options: Options) -> Call:
        """The call for the fields that have these choices."""
        names = [name for name in self.listed if self.choices(name) == choices]
        own = {name: self._settings(name) | (options.get("fields", {}).get(name) or {}) for name in names}
        plain = [name for name in names if not self.listed[name].concatenate and not self.listed[name].channels]
        sources = {str(self.listed[name].pattern): name for name in plain}
        unlisted = {key: own[name] | {"from": key} for key, name in sources.items() if key not in own}
        call = {key: value for key, value in options.items() if key != "dims"} | {"fields": own | unlisted}
        if token_axes := self._token_axes():
            shared = {key: call.pop(key) for key in options if key in keys_of(Axis)}
            axes = dict.fromkeys(axis for name in names for axis in self.ragged(name))
            stated = options.get("axes", {})
            call["axes"] = {axis: dict(shared) if axis in token_axes else {} for axis in axes}
            elsewhere = {axis for name in self.listed for axis in self.ragged(name)} - axes.keys()
            for axis in [axis for axis in stated if axis not in elsewhere]:
                call["axes"][axis] = call["axes"].get(axis, {}) | (stated[axis] or {})
        keys = [key for name in names for key in _keys_of(self.listed[name])]
        keys += [key for key in self._policy.sort_keys() if key in self._forms and self.listed[names[0]].concatenate]
        return Call(list(dict.fromkeys(keys)), choices, call, list(unlisted))

    def _settings(self, name: str) -> Options:
        """What `collate` states for a field. Where there are tokens, the pad value at the top is the pad token."""
        settings: Options = {"dims": self._dims(name)}
        field = self.listed[name]
        holds_labels = field.has_targets or (name in self.tokens and is_labels(name, True))
        if self.tokens and not name.endswith("_ids") and not holds_labels and name != PADDED_WITH_ONE:
            settings["pad_value"] = 0
        if name.endswith(ATTENTION_MASK) and (partner := self._partner(name)) and not field.skips:
            settings |= {"skip_start": self.listed[partner].skip_start, "skip_end": self.listed[partner].skip_end}
        if name in self.tokens and self._form(name).is_empty and not field.dtype:
            settings["dtype"] = "int64"
        return settings


def _keys_of(field: Field) -> list[str]:
    """The keys of the examples that a field reads."""
    masks = [field.where, *(item.where for item in field.items)]
    return field.source_patterns + [mask for where in masks for mask in as_patterns(where)]
