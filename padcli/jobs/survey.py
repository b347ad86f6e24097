"""The first half of every job on sources: find the sequences, and settle the settings that depend on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.dataset.cache import ArrayCache
from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import Dataset
from padcli.dataset.discover import SourceTree
from padcli.dataset.ids import ids_file
from padcli.dataset.notes import array_notes, file_notes
from padcli.dataset.scan import scan
from padcli.formats.scratch import Scratch
from padcli.kernel.targets import PadValues
from padcli.plan.dims import with_dims
from padcli.plan.lengths import ShapeTable, fixed_sizes
from padcli.policy.resolve import resolve
from padcli.policy.settings import SameAs, Settings
from padcli.policy.stated import Policy
from padcli.words import some
from padcli.workers import Workers

if TYPE_CHECKING:
    from padcli.dataset.infer.drafts import Draft


class Survey(NamedTuple):
    settings: Settings
    dataset: Dataset
    measured: ShapeTable
    pad_values: dict[str, PadValues]
    fixed: dict[str, dict[int, int]]  # the sizes of each field's fixed dimensions
    inferred: bool  # whether padcli chose the fields
    notes: list[str]

    def shape(self, name: str) -> list[str | int]:
        """Of one of a field's sequences: the axis of each ragged dimension, and the size of each fixed one."""
        dims: dict[int, str | int] = {**self.settings.fields[name].ragged, **self.fixed[name]}
        return [dims[dim] for dim in sorted(dims)]

    def pinned(self, limits: dict[str, int], buckets: list[int]) -> Settings:
        """The settings with all that depends on the data stated, so that they fit other data alike."""
        settings, axes = self.settings, {}
        for name, axis in settings.axes.items():
            if axis.buckets:
                axis = replace(axis, buckets=tuple(sorted({*buckets, limits[name]})))
            if axis.length != "batch" and not isinstance(axis.length, SameAs):
                axis = replace(axis, length=limits[name])
            axes[name] = axis
        fields = {name: replace(f, dtype=self.pad_values[name].dtype.name) for name, f in settings.fields.items()}
        return replace(settings, fields=fields, axes=axes)


def check_early(policy: Policy) -> None:
    """What a policy that names all its fields and dims gets wrong is known before any file is read."""
    fields = {name: policy.field(name) for name in policy.names["fields"]}
    if policy.lists_fields and all(field.dims is not None for field in fields.values()):
        resolve(policy, fields)
    for name, field in fields.items():
        if field.dtype:
            PadValues.of(name, field, np.dtype(field.dtype))


def survey_only(sources: Sequence[str], policy: Policy, workers: Workers) -> Survey:
    """With no scratch files: enough to plan with, but not to read from."""
    check_early(policy)
    exclude, cache = policy.general().exclude, ArrayCache(workers, Scratch())
    return survey(policy, Catalog(SourceTree(sources, exclude), exclude, cache), cache)


def survey(policy: Policy, catalog: Catalog, cache: ArrayCache) -> Survey:
    if draft := _inferred(policy, catalog, cache):
        fields = {name: policy.field(name, settings) for name, settings in draft.fields.items()}
        exclude, notes = draft.exclude, [f"Left out ({why}): {some(names, 6)}." for why, names in draft.left_out]
        catalog.leave_out(exclude)
    else:
        fields, exclude, notes = {name: policy.field(name) for name in policy.names["fields"] or ["data"]}, (), []
    dataset = scan(fields, policy, catalog, cache)
    cache.forget()
    fields, columns = dict(dataset.settings), dataset.fields
    measured = dataset.shape_table()
    settled = with_dims(fields, measured, [name for name in columns if columns[name].divided], policy)
    settings = resolve(policy, settled)
    settings = replace(settings, exclude=(*settings.exclude, *exclude), ids=ids_file(policy) or settings.ids)
    fixed = {name: fixed_sizes(measured, settings, name) for name in fields}
    pad_values = {
        name: PadValues.of(name, field, np.dtype(field.dtype) if field.dtype else columns[name].dtype(name))
        for name, field in settings.fields.items()
    }
    if still := [name for name in fields if fields[name].dims is None and not settled[name].ragged]:
        notes.append(f"Copied unpadded, as nothing varies in size: {some(still)}.")
    notes += array_notes(dataset) + file_notes(dataset, catalog)
    return Survey(settings, dataset, measured, pad_values, fixed, draft is not None, notes)


def _inferred(policy: Policy, catalog: Catalog, cache: ArrayCache) -> "Draft | None":
    """None if the policy says what the fields are."""
    if policy.lists_fields or "from" in policy.own():
        return None
    from padcli.dataset.infer import Question, infer

    found, named = infer(policy, catalog, cache), policy.names["fields"]
    if named and (isinstance(found, Question) or not found.fields.keys() >= set(named)):
        return None  # the names in the flags are those of arrays
    if isinstance(found, Question):
        from padcli.jobs.question import asked

        raise asked(found, policy, catalog, cache)
    return found
