"""From a catalog of arrays to the `Table`: recognise the fields or scan the named ones, and note the rest."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from padcli.base.words import some
from padcli.columns.held import Held
from padcli.columns.table import Column, Origin, Table
from padcli.errors import PolicyError, QuestionError
from padcli.formats.abilities import BareNumbers
from padcli.formats.base import SourceArray
from padcli.formats.fetcher import Fetcher
from padcli.policy.locations import locations_of
from padcli.policy.settings import Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Pattern
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.id_lists import ids_file
from padcli.sources.join.scan import scan
from padcli.sources.join.sort_keys import GroupedRows, table_of
from padcli.sources.notes import array_notes, file_notes, optional_notes, require_every_source, unmatched_notes
from padcli.sources.tokenised import is_packed_already, refuse_ignored_masks
from padcli.sources.values import ScratchStore, StoredValues

if TYPE_CHECKING:
    from padcli.sources.recognise import Reading


def read_table(catalog: Catalog, policy: Policy, cache: ArrayCache, fetcher: Fetcher) -> tuple[Table, Policy]:
    """The table, and the policy with all that was worked out to read it."""
    _require_placeholders(policy)
    if reading := _recognised(policy, catalog, cache):
        policy, dataset = _with_reading(policy, reading)
        notes = [f"Left out ({why}): {some(names, 6)}." for why, names in reading.left_out.items()]
    else:
        dataset = scan(locations_of(policy.listed_fields()), policy, catalog, cache)
        notes = unmatched_notes(dataset, catalog)
    fields = policy.listed_fields()
    require_every_source(dataset, catalog, policy.top_level().exclude)
    refuse_ignored_masks(fields, dataset, catalog, policy)
    labels = {name: _placeholder_column(own.placeholder, dataset) for name, own in fields.items() if own.placeholder}
    table = Table(
        _columns(dataset, catalog, fetcher, has_sort_keys=bool(policy.sort_keys())) | labels,
        dataset.missing,
        ScratchStore(cache, fetcher),
        dataset.ids,
        notes + optional_notes(dataset) + array_notes(dataset) + file_notes(dataset, catalog),
        is_recognised=reading is not None,
        is_packed_already=is_packed_already(fields, dataset, catalog),
    )
    cache.forget()
    file = ids_file(policy)
    return table, policy.with_settings({"ids": file}) if file else policy


def _columns(dataset: Dataset, catalog: Catalog, fetcher: Fetcher, has_sort_keys: bool) -> dict[str, Column]:
    columns = {}
    for name, field in (*dataset.fields.items(), *dataset.sort_columns.items()):
        origin = Origin(
            field.names.of,
            field.layout,
            arrays=len(set(field.origins)),
            is_divided=field.divided,
            is_lists=field.is_list_column,
            time_unit=field.origins[0].time_unit,
            table=table_of(field) if has_sort_keys else None,
            keys=dataset.sort_keys.get(name, {}),
            groups=GroupedRows(field, catalog) if field.groups else None,
            matched=partial(_matched, dataset.locations.get(name, Location()), field.origins),
            unlisted=dataset.unlisted.get(name),
        )
        values = StoredValues(field.sequences, dataset.cache, fetcher, field.gather)
        columns[name] = Column(field.sequences.shapes, field.dtypes(), values, origin, field.sequences.inner)
    return columns


def _matched(location: Location, arrays: Sequence[SourceArray]) -> dict[str, list[str]]:
    """For each placeholder of a field, the text that it matched in each of these arrays."""
    pattern = Pattern(str(location.pattern))
    captures = {match.array: match.captures for match in pattern.select(arrays)} if pattern.placeholders else {}
    return {word: [captures[array][pattern.positions[word]] for array in arrays] for word in pattern.placeholders}


def _location_with(word: str, locations: Mapping[str, Location]) -> str | None:
    """The name of a location that every sequence has, and whose pattern has this placeholder."""
    fitting = (name for name, one in locations.items() if not one.optional and word != one.stack)
    return next((name for name in fitting if word in Pattern(str(locations[name].pattern)).placeholders), None)


def _require_placeholders(policy: Policy) -> None:
    fields = policy.listed_fields() if policy.locates_fields else {}
    for name, field in fields.items():
        if (word := field.placeholder) and not _location_with(word, locations_of(fields)):
            raise policy.error(
                ("fields", name, "placeholder"),
                f"'{name}' is what {{{word}}} matches in another field's from, and no required field has it there, "
                f'other than for stack. Add such a field, as in data: {{from: "{{{word}}}/{{id}}.npy"}}.',
            )


def _placeholder_column(word: str, dataset: Dataset) -> Column:
    """What a placeholder matched in each sequence, as a label of words."""
    name = str(_location_with(word, dataset.locations))
    field = dataset.fields[name]
    words, places = np.unique(_matched(dataset.locations[name], field.origins)[word], return_inverse=True)
    values = places[field.origin_numbers()]
    shapes, origin = np.zeros((len(values), 0), np.int64), Origin(field.names.of, "a placeholder", words=words.tolist())
    return Column(shapes, {(values.dtype, True): origin.name(0)}, Held.of(values, shapes), origin)


def _recognised(policy: Policy, catalog: Catalog, cache: ArrayCache) -> "Reading | None":
    """The reading that padcli recognises, or None if the policy says what the fields are."""
    names_files = "raw" in policy.own() and not any(isinstance(array, BareNumbers) for array in catalog.non_tables)
    if policy.locates_fields or names_files:
        if policy.reading_number is not None:
            raise PolicyError(
                "--reading chooses the fields, and the policy names them already. Leave one of the two out."
            )
        return None
    from padcli.sources.recognise import recognise

    adjusted = set(policy.names["fields"])  # by flags; if padcli finds no such fields, they are the names of arrays
    try:
        reading = recognise(policy, catalog, cache)
    except QuestionError:
        if adjusted and all(catalog.select(Pattern(name)) for name in adjusted):
            return None
        raise
    return reading if adjusted <= reading.dataset.fields.keys() else None


def _with_reading(policy: Policy, reading: "Reading") -> tuple[Policy, Dataset]:
    """The policy with what the reading needs, and its dataset.

    A reading is scanned as if with `missing: drop`. That stays so only if the user chose it, with its drops shown.
    """
    policy = policy.with_settings({"exclude": [*policy.top_level().exclude, *reading.exclude], **reading.order})
    if len(reading.dataset.missing) and policy.reading_number is not None:
        policy = policy.with_settings({"missing": "drop"})
    policy = policy.with_inferred(reading.fields)
    fields = policy.listed_fields()
    reads_otherwise = any(field.where or field.categories or field.optional for field in fields.values())
    if reads_otherwise or (len(reading.dataset.missing) and policy.top_level().missing == "error"):
        return policy, reading.scan(locations_of(fields), policy)
    return policy, reading.dataset
