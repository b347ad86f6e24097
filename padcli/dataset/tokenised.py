"""What the arrays beside `input_ids` say of it: that only some tokens are targets, or that its rows are packed."""

from collections.abc import Mapping, Sequence

from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import Dataset
from padcli.dataset.patterns import Pattern
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.locations import Locations
from padcli.policy.names import ATTENTION_MASK, INPUT_IDS, LOSS_MASKS, PACKED_LENGTHS, is_labels
from padcli.policy.render import inline
from padcli.policy.settings import Field, Location
from padcli.policy.stated import Policy


def looked_for(patterns: Sequence[str]) -> list[str]:
    """The names of the columns that matter to these patterns, though they do not match them."""
    names = (*LOSS_MASKS, ATTENTION_MASK, PACKED_LENGTHS)
    return [*names, *(_beside(text, name) for text in patterns if INPUT_IDS in text for name in names)]


def _beside(pattern: str, name: str) -> str:
    """The pattern of the arrays of this name that go with some tokens: chosen_loss_mask for chosen_input_ids."""
    before, found, after = pattern.rpartition(INPUT_IDS)
    return before + name + after if found else "/".join([*pattern.split("/")[:-1], name])


def _arrays_beside(source: str, name: str, dataset: Dataset, catalog: Catalog) -> list[SourceArray]:
    """The arrays of this name that go with the tokens at a location."""
    tokens = dataset.fields[source].origins
    if not tokens[0].is_table:
        pattern = Pattern(_beside(dataset.locations[source].pattern or source, name))
        return [match.array for match in pattern.select(catalog.non_tables) if match.array.content != "text"]
    columns = (catalog.columns_beside(array).get(_beside(array.inner, name)) for array in tokens)
    return catalog.kept([column for column in columns if column])


def refuse_unmasked_copies(fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog, policy: Policy) -> None:
    """Raise for labels that copy `input_ids`, where a mask in the source says that some tokens are no targets."""
    makeup, locations = Locations(fields).makeup, dataset.locations
    tokens = {locations[name].pattern for name in fields if name.endswith(INPUT_IDS) and not fields[name].concatenate}
    for name, field in fields.items():
        holds_labels = field.has_targets or (is_labels(name) and field.ignore is None)
        if not holds_labels or field.where is not None or any(item.where is not None for item in field.items):
            continue
        for source in [source for source, fill, _ in makeup[name].stretches if source and fill is None]:
            pattern = locations[source].pattern or source
            if pattern not in tokens and INPUT_IDS not in pattern:
                continue
            if masks := [
                _beside(pattern, mask) for mask in LOSS_MASKS if _arrays_beside(source, mask, dataset, catalog)
            ]:
                raise policy.error(
                    ("fields", name),
                    f"field '{name}' copies {pattern}, and the source has {masks[0]}, which says that only some tokens "
                    f"are targets. Give it where: {inline(masks if masks[1:] else masks[0])}, or where: false to train "
                    "on every token.",
                )
            if not _is_mask_used(locations[source], fields) and _hides_tokens(source, dataset, catalog):
                raise policy.error(
                    ("fields", name),
                    f"field '{name}' copies {pattern}, whose rows are padded already, so a model would train on the "
                    f"padding. Add padded_mask: {inline(_beside(pattern, ATTENTION_MASK))} at the top of the policy, "
                    "or give the field where: false to train on every token.",
                )


def _is_mask_used(tokens: Location, fields: Mapping[str, Field]) -> bool:
    """Whether the padding of these tokens is cut off, or their attention mask is a field that can hide it."""
    return tokens.divider is not None or any(name.endswith(ATTENTION_MASK) for name in fields)


def _hides_tokens(source: str, dataset: Dataset, catalog: Catalog) -> bool:
    masks = _arrays_beside(source, ATTENTION_MASK, dataset, catalog)
    spans = [mask for mask in masks if mask.content == "numbers" or (mask.content == "vlen" and mask.is_table)]
    return any(dataset.cache.map(_have_zeros, spans, lambda mask: mask))


def _have_zeros(masks: Sequence[SourceArray]) -> list[bool]:
    found = []
    with OpenFiles() as files:
        for mask in masks:
            if mask.content == "vlen":
                found.append(not all(mask.lists(span, files)[0].all() for span in mask.spans()))
            else:
                found.append(not all(block.all() for _, block in mask.blocks(files)))
    return found


def is_packed_already(fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog) -> bool:
    """Whether each row of `input_ids` has a list of the lengths of the examples in it, as TRL's packing leaves."""
    if INPUT_IDS not in fields:
        return False
    return any(array.content == "vlen" for array in _arrays_beside(INPUT_IDS, PACKED_LENGTHS, dataset, catalog))
