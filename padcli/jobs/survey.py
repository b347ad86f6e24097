"""The first half of every job on sources: find the sequences, and settle the settings that depend on them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import DType
from padcli.base.words import some
from padcli.columns.copy import Reader
from padcli.columns.shapes import ShapeTable
from padcli.errors import PolicyError, QuestionError
from padcli.formats.reader import Fetcher
from padcli.formats.scratch import Scratch
from padcli.jobs.composed import ComposedFields
from padcli.jobs.inputs import Inputs
from padcli.jobs.order import require_order, sort_dataset
from padcli.kernel.moments import Scaling
from padcli.kernel.output_arrays import PadValues
from padcli.plan.lengths import fixed_sizes
from padcli.plan.uneven import check_uneven
from padcli.policy.locations import locations_of
from padcli.policy.names import INPUT_FEATURES
from padcli.policy.padding_values import label_notes
from padcli.policy.render import as_document
from padcli.policy.resolve import resolve
from padcli.policy.settings import VARYING, Field, SameAs, Settings
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Pattern
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.ids import ids_file
from padcli.sources.join.scan import scan
from padcli.sources.notes import array_notes, file_notes, require_every_source, unmatched_notes
from padcli.sources.tokenised import is_packed_already, refuse_ignored_masks, without_attention_masks
from padcli.steps.dims import with_dims
from padcli.workers import Workers

if TYPE_CHECKING:
    from padcli.sources.recognise import Reading


class Survey(NamedTuple):
    """The dataset in some sources, with the settings that are resolved against it."""

    settings: Settings
    dataset: Dataset
    measured: ShapeTable
    pad_values: dict[str, PadValues]
    fixed: dict[str, dict[int, int]]  # the sizes of each field's fixed dimensions
    readers: dict[str, Reader]  # which can read once the dataset has prepared its own
    composed: ComposedFields  # which makes the fields' other readers
    scalings: dict[str, Scaling | None]
    inferred: bool  # whether padcli chose the fields
    is_packed_already: bool
    notes: list[str]

    def shape(self, name: str) -> list[str | int]:
        """The shape of a field's sequences, with the name of its axis for each ragged dimension."""
        dims: dict[int, str | int] = {**self.settings.fields[name].ragged, **self.fixed[name]}
        return [dims[dim] for dim in sorted(dims)]

    def whole_reader(self, name: str, dtype: DType) -> Reader:
        """The reader of a field as if there were no `shorten`. A field that is composed is made in this dtype."""
        return self.composed.reader(name, self.settings, dtype, shortened=False)

    def pinned_policy(self, limits: dict[str, int], buckets: list[int]) -> dict[str, Any]:
        """A policy that states all that came from the data, such as widths and dtypes, so it fits other data alike."""
        settings, axes = self.settings, {}
        for name, axis in settings.axes.items():
            if axis.buckets:
                axis = replace(axis, buckets=tuple(sorted({*buckets, limits[name]})))
            if axis.length not in VARYING and not axis.leader and not isinstance(axis.length, SameAs):
                axis = replace(axis, length=limits[name])
            axes[name] = axis
        fields = {name: replace(f, dtype=self.pad_values[name].dtype.name) for name, f in settings.fields.items()}
        return as_document(replace(settings, fields=fields, axes=axes))


def open_sources(
    inputs: Inputs, policy: Policy, workers: Workers, scratch: Scratch | None = None, fetcher: Fetcher | None = None
) -> Survey:
    """Open the sources. Without a scratch folder the result is enough to plan with, but not to read from."""
    with inputs.blaming_vanished_files():
        return _survey(inputs, policy, ArrayCache(workers, scratch or Scratch()), fetcher)


def _survey(inputs: Inputs, policy: Policy, cache: ArrayCache, fetcher: Fetcher | None) -> Survey:
    catalog = inputs.catalog(cache, policy)
    reading = _recognised(policy, catalog, cache)
    if reading is None:
        fields = policy.listed_fields()
        dataset = scan(locations_of(fields), policy, catalog, cache)
        notes = unmatched_notes(dataset, catalog)
    else:
        fields = reading.settings()
        policy, dataset = _with_reading(policy, reading, fields)
        notes = [f"Left out ({why}): {some(names, 6)}." for why, names in reading.left_out.items()]
    require_every_source(dataset, catalog, policy.top_level().exclude)
    refuse_ignored_masks(fields, dataset, catalog, policy)
    packed_already = is_packed_already(fields, dataset, catalog)
    dataset.matched = []
    cache.forget()
    composed = ComposedFields(fields, dataset)
    divided = [name for name, field in fields.items() if field.concatenate or dataset.fields[name].divided]
    if INPUT_FEATURES in divided and not fields[INPUT_FEATURES].divider and not fields[INPUT_FEATURES].stack:
        divided.remove(INPUT_FEATURES)  # in a list of lists, dimension 0 may be the bands, which must get no mask
    shaped = with_dims(fields, composed.whole, divided, policy)
    require_order(shaped, dataset, policy, catalog)
    settings = resolve(policy, shaped, composed.dtype, dataset.beside)
    settings = replace(settings, ids=ids_file(policy) or settings.ids)
    shapes = composed.shortened(settings)
    check_uneven(shapes, settings)
    if masks := settings.masks_left_out:
        settings = without_attention_masks(settings, dataset)
        notes.append(f"Left out {some(masks)}, with which a model would let packed examples attend to one another.")
    fixed = {name: fixed_sizes(shapes, settings, name) for name in settings.fields}
    dtypes = {name: np.dtype(field.dtype or composed.dtype(name)) for name, field in settings.fields.items()}
    pad_values = {name: PadValues.of(name, field, dtypes[name]) for name, field in settings.fields.items()}
    notes += label_notes(policy, settings)
    unpadded = [name for name, field in settings.fields.items() if fields[name].dims is None and not field.ragged]
    if unpadded:
        notes.append(f"Copied unpadded, as nothing varies in size: {some(unpadded)}.")
    if shapes.inner:
        notes.append(f"The inner lists of {some(shapes.inner)} are uneven; inner_lengths has the length of each.")
    notes += array_notes(dataset) + file_notes(dataset, catalog)
    if any(axis.sort_by for axis in settings.axes.values()):
        sort_dataset(dataset, settings, dtypes)
    dataset.forget_layout()
    dataset.make_readers(fixed, fetcher)
    readers, scalings = {}, {}
    for name, field in settings.fields.items():
        dtype = composed.source_dtype(name, dtypes[name]) if field.normalize else dtypes[name]
        readers[name] = composed.reader(name, settings, dtype)
        scalings[name] = Scaling.of(name, field, tuple(fixed[name].values()), dtype, dtypes[name])
    facts = reading is not None, packed_already, notes
    return Survey(settings, dataset, shapes, pad_values, fixed, readers, composed, scalings, *facts)


def _recognised(policy: Policy, catalog: Catalog, cache: ArrayCache) -> "Reading | None":
    """The reading that padcli recognises, or None if the policy says what the fields are."""
    names_files = "raw" in policy.own() and not any(array.takes_raw for array in catalog.non_tables)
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


def _with_reading(policy: Policy, reading: "Reading", fields: dict[str, Field]) -> tuple[Policy, Dataset]:
    """The policy with what the reading needs, and its dataset.

    A reading is scanned as if with `missing: drop`. That stays so only if the user chose it, with its drops shown.
    """
    policy = policy.with_settings({"exclude": [*policy.top_level().exclude, *reading.exclude], **reading.order})
    if len(reading.dataset.missing) and policy.reading_number is not None:
        policy = policy.with_settings({"missing": "drop"})
    has_masks = any(field.where for field in fields.values())
    if has_masks or (len(reading.dataset.missing) and policy.top_level().missing == "error"):
        return policy, reading.scan(locations_of(fields), policy)
    return policy, reading.dataset
