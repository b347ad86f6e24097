"""What the arrays beside `input_ids` say of it: which tokens are targets or padding, and whether rows are packed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries
from padcli.columns.elements import as_sequence
from padcli.errors import naming_errors
from padcli.formats.abilities import TableColumn
from padcli.formats.base import OpenFiles, SourceArray, Span, whole_box
from padcli.formats.sequences import Sequences
from padcli.policy.locations import Locations, location_in
from padcli.policy.names import ATTENTION_MASK, INPUT_IDS, LOSS_MASKS, PACKED_LENGTHS, POSITION_IDS, is_labels
from padcli.policy.render import inline
from padcli.policy.settings import Field, Location
from padcli.policy.stated import Policy
from padcli.sources.divide.dividers import PADDED
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Pattern
from padcli.sources.join.dataset import Dataset

_ROWS_AT_ONCE = 2**10
Rows = tuple[Array, Ints]  # values, and the boundaries of the rows that they make


class _Stored(NamedTuple):
    """An array that has a value for each token."""

    array: SourceArray
    key: str | None = None  # if its elements are dicts

    def spans(self) -> list[Span]:
        if self.array.is_table:
            return self.array.spans()
        rows, is_flat = range(self.array.shape[0]), self.array.content == "numbers" and len(self.array.shape) == 1
        step = _ROWS_AT_ONCE**2 if is_flat else _ROWS_AT_ONCE
        return [Span(rows[first : first + step], 0) for first in rows[::step]]

    def reader(self, files: OpenFiles) -> Callable[[Span], Rows]:
        """A function that reads a span. A stretch of a flat array comes as one row."""
        if isinstance(self.array, TableColumn):
            return partial(self.array.lists, files=files)
        read = self.array.open(files)

        def rows_in(span: Span) -> Rows:
            block = read((slice(span.rows.start, span.rows.stop), *whole_box(self.array.shape[1:])))
            if block.dtype.kind != "O":
                return block.reshape(-1), boundaries(np.full(len(block) if block.ndim > 1 else 1, block.shape[-1]))
            rows = [as_sequence(row[self.key] if self.key else row)[0].reshape(-1) for row in block]
            return np.concatenate(rows), boundaries(np.array(list(map(len, rows))))

        return rows_in


def looked_for(patterns: Sequence[str]) -> list[str]:
    """The names of the columns that matter to these patterns, though they do not match them."""
    names = (INPUT_IDS, *LOSS_MASKS, ATTENTION_MASK, POSITION_IDS, PACKED_LENGTHS)
    return [*names, *(_beside(text, name) for text in patterns if INPUT_IDS in text for name in names)]


def _beside(pattern: str, name: str) -> str:
    """The pattern of the arrays of this name that go with some tokens: chosen_loss_mask for chosen_input_ids."""
    before, found, after = pattern.rpartition(INPUT_IDS)
    return before + name + after if found else "/".join([*pattern.split("/")[:-1], name])


def _stored_beside(source: str, name: str, dataset: Dataset, catalog: Catalog) -> list[_Stored]:
    """The arrays of this name that go with the tokens at a location."""
    tokens, location = dataset.fields[source].origins, dataset.locations[source]
    if location.key and dataset.fields[source].bounds is not None:
        key, shards = _beside(location.key, name), [array for array in tokens if array.content == "objects"]
        by_key = dataset.cache.elements(shards)
        return [_Stored(array, key) for array, own in zip(shards, by_key) if isinstance(own.get(key), Sequences)]
    if tokens[0].is_table:
        columns = (catalog.columns_beside(array).get(_beside(array.inner, name)) for array in tokens)
        arrays = catalog.kept([column for column in columns if column])
    else:
        pattern = Pattern(_beside(location.pattern or source, name))
        arrays = [match.array for match in pattern.select(catalog.non_tables)]
    return [_Stored(array) for array in arrays if array.content in ("numbers", "vlen", "objects") and array.shape]


def _where(location: Location) -> str:
    """The pattern or the key that says what a location holds."""
    return location.key or location.pattern or ""


def _token_sources(fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog) -> set[str]:
    """The locations that hold the source's `input_ids`, or what a field of that name takes in their place."""
    named = [name for name in fields if name.endswith(INPUT_IDS) and not fields[name].concatenate]
    named = [name for name in named if not _stored_beside(name, INPUT_IDS, dataset, catalog)]
    stand_ins = {_where(dataset.locations[name]) for name in named}
    return {name for name, own in dataset.locations.items() if INPUT_IDS in _where(own) or _where(own) in stand_ins}


def refuse_ignored_masks(fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog, policy: Policy) -> None:
    """Raise where the source has a mask that says which tokens are padding or targets, and no field heeds it."""
    tokens, checked = _token_sources(fields, dataset, catalog), set()
    for name, makeup in Locations(fields).makeup.items():
        for source, fill, *_ in makeup.stretches:
            if source is None or source not in tokens:
                continue
            if fill is None and _needs_where(name, fields[name]):
                _refuse_unmasked_copy(name, source, dataset, catalog, policy)
            if (location := location_in(dataset.locations[source])) not in checked:
                checked.add(location)
                _refuse_padding(name, source, fields, dataset, catalog, policy)


def _needs_where(name: str, field: Field) -> bool:
    holds_labels = field.has_targets or (is_labels(name, is_ragged=True) and field.ignore is None)
    return holds_labels and field.where is None and all(item.where is None for item in field.items)


def _refuse_unmasked_copy(name: str, source: str, dataset: Dataset, catalog: Catalog, policy: Policy) -> None:
    location = dataset.locations[source]
    pattern = _where(location)
    masks = [_beside(pattern, mask) for mask in LOSS_MASKS if _stored_beside(source, mask, dataset, catalog)]
    if masks and not location.key:  # `where` cannot reach into a dict
        raise policy.error(
            ("fields", name),
            f"field '{name}' copies {pattern}, and the source has {masks[0]}, which says that only some tokens "
            f"are targets. Give it where: {inline(masks if masks[1:] else masks[0])}, or where: false to train "
            "on every token.",
        )


def _refuse_padding(
    name: str, source: str, fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog, policy: Policy
) -> None:
    """Raise for tokens that are padded already, unless that is cut off or their attention mask is a field."""
    location = dataset.locations[source]
    mask = _beside(_where(location), ATTENTION_MASK)
    if _is_unpadded(location) or not (masks := _stored_beside(source, ATTENTION_MASK, dataset, catalog)):
        return
    stored = {(array.file, array.path, key) for array, key in masks}
    for other, makeup in Locations(fields).makeup.items():
        if name.endswith(INPUT_IDS) and not other.endswith(ATTENTION_MASK):  # a model goes by the names
            continue
        for one in makeup.sources:
            if any((a.file, a.path, dataset.locations[one].key) in stored for a in dataset.fields[one].origins):
                return
    if _hide_something(masks, dataset):
        field = {"from": location.pattern, "key": mask} if location.key else {"from": mask}
        prefix = name.removesuffix(INPUT_IDS) if name.endswith(INPUT_IDS) else ""
        as_field = f"the field {prefix}{ATTENTION_MASK}: {inline(field)}"
        way = f"Add {as_field}, with its divider if it needs one"
        if not location.divider and not location.key:
            way = f"Give each padded field padded_mask: {inline(mask)}, which takes that off, or add {as_field}"
        raise policy.error(
            ("fields", name),
            f"field '{name}' reads {_where(location)}, whose rows are padded already, as {mask} shows. Without that "
            f"mask a model would attend to the padding. {way}.",
        )


def _is_unpadded(location: Location) -> bool:
    return location.divider is not None and location.divider[0] in PADDED


def _hide_something(masks: list[_Stored], dataset: Dataset) -> bool:
    return any(dataset.cache.map(_have_zeros, masks, lambda mask: mask.array))


def _have_zeros(masks: Sequence[_Stored]) -> list[bool]:
    found = []
    with OpenFiles() as files:
        for mask in masks:
            with naming_errors(mask.array.where):
                if mask.array.content == "numbers":
                    found.append(not all(block.all() for _, block in mask.array.blocks(files)))
                else:
                    found.append(not all(values.all() for values, _ in map(mask.reader(files), mask.spans())))
    return found


def is_packed_already(fields: Mapping[str, Field], dataset: Dataset, catalog: Catalog) -> bool:
    """Whether a row of `input_ids` holds several examples: it has a list of their lengths, or its positions restart."""
    if INPUT_IDS not in fields:
        return False
    if any(array.content == "vlen" for array, _ in _stored_beside(INPUT_IDS, PACKED_LENGTHS, dataset, catalog)):
        return True
    tokens, location = dataset.fields[INPUT_IDS], dataset.locations[INPUT_IDS]
    positions = _stored_beside(INPUT_IDS, POSITION_IDS, dataset, catalog)
    if not positions or tokens.groups:
        return False
    masks = _stored_beside(INPUT_IDS, ATTENTION_MASK, dataset, catalog)
    pairs = list(zip(positions, masks if len(masks) == len(positions) else repeat(None)))
    count = partial(_count_restarts, _is_unpadded(location))
    restarts = sum(dataset.cache.map(count, pairs, lambda pair: pair[0].array))
    is_flat = location.divider is not None and not _is_unpadded(location)
    if is_flat and tokens.bounds is not None:  # each sequence but a shard's first starts within the array
        return restarts > int(tokens.bounds[-1]) - len(tokens.origins)
    return restarts > 0


def _count_restarts(is_padded: bool, pairs: Sequence[tuple[_Stored, _Stored | None]]) -> list[int]:
    """For each array of positions, how often they start again within a row, among the tokens that its mask shows."""
    counts = []
    with OpenFiles() as files, OpenFiles() as mask_files:
        for positions, mask in pairs:
            with naming_errors(positions.array.where):
                read, read_mask = positions.reader(files), mask and mask.reader(mask_files)
                counts.append(0)
                for span in positions.spans():
                    values, bounds = read(span)
                    rows = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
                    if read_mask and len(shown := read_mask(span)[0]) == len(rows) == len(values):
                        values, rows = values[shown != 0], rows[shown != 0]
                    elif len(values) != len(rows):  # several positions a token, which need not rise
                        break
                    restarts = (rows[1:] == rows[:-1]) & ((values[1:] < values[:-1]) | (values[1:] == 0))
                    if is_padded and not mask:  # padding falls too, but does not rise after that
                        restarts = restarts[:-1] & (rows[2:] == rows[1:-1]) & (values[2:] > values[1:-1])
                    counts[-1] += int(restarts.sum())
    return counts
