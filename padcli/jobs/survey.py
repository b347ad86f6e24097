"""The first half of every job on sources: find the sequences, and settle the settings that depend on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.kernel.targets import PadValues
from padcli.plan.dims import with_dims
from padcli.plan.lengths import ShapeTable, fixed_sizes
from padcli.policy.labels import label_notes
from padcli.policy.resolve import resolve
from padcli.policy.settings import SameAs, Settings
from padcli.policy.stated import Policy
from padcli.sources.catalog import Catalog
from padcli.sources.joins.dataset import Dataset
from padcli.sources.joins.ids import ids_file
from padcli.sources.joins.scan import scan
from padcli.sources.layouts.loader import Loader
from padcli.sources.scratch import Scratch
from padcli.sources.walk import Listing
from padcli.words import counted, some
from padcli.workers import Workers

if TYPE_CHECKING:
    from padcli.sources.infer.drafts import Draft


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
            if axis.length != "batch" and not axis.leader and not isinstance(axis.length, SameAs):
                axis = replace(axis, length=limits[name])
            axes[name] = axis
        fields = {name: replace(f, dtype=self.pad_values[name].dtype.name) for name, f in settings.fields.items()}
        return replace(settings, fields=fields, axes=axes)


def check_early(policy: Policy) -> None:
    """What a policy that names all its fields and dims gets wrong is known before any file is read."""
    fields = {name: policy.field(name) for name in policy.names["fields"]}
    if policy.lists_fields and all(field.dims is not None for field in fields.values()):
        for name, field in resolve(policy, fields).fields.items():
            if field.dtype:
                PadValues.of(name, field, np.dtype(field.dtype))


def survey_only(sources: Sequence[str], policy: Policy, workers: Workers) -> Survey:
    """With no scratch files: enough to plan with, but not to read from."""
    check_early(policy)
    exclude, loader = policy.general().exclude, Loader(workers, Scratch())
    return survey(policy, Catalog(Listing(sources, exclude), exclude, loader), loader)


def survey(policy: Policy, catalog: Catalog, loader: Loader) -> Survey:
    if draft := _inferred(policy, catalog, loader):
        fields = {name: policy.field(name, settings) for name, settings in draft.fields.items()}
        exclude, notes = draft.exclude, [f"Left out ({why}): {some(names, 6)}." for why, names in draft.left_out]
        catalog.leave_out(exclude)
    else:
        fields, exclude, notes = {name: policy.field(name) for name in policy.names["fields"] or ["data"]}, (), []
    dataset = scan(fields, policy, catalog, loader)
    loader.forget()
    columns = dataset.columns
    shapes = {name: column.sequences.shapes for name, column in columns.items()}
    count = len(next(iter(shapes.values())))
    measured = ShapeTable(count, shapes, dataset.missing, lambda number, field: columns[field].where(number))
    settled = with_dims(fields, measured, [name for name in columns if columns[name].divided], policy)
    settings = resolve(policy, settled, lambda name: columns[name].dtype(name))
    notes += label_notes(policy, settings)
    settings = replace(settings, exclude=(*settings.exclude, *exclude), ids=ids_file(policy) or settings.ids)
    fixed = {name: fixed_sizes(measured, settings, name) for name in fields}
    pad_values = {
        name: PadValues.of(name, field, np.dtype(field.dtype) if field.dtype else columns[name].dtype(name))
        for name, field in settings.fields.items()
    }
    if still := [name for name in fields if fields[name].dims is None and not settled[name].ragged]:
        notes.append(f"Copied unpadded, as nothing varies in size: {some(still)}.")
    read = (array for column in columns.values() for array in (*column.origins, *column.dividers))
    stores = {id(array): array for array in read if array.form.storage == "zarr"}
    if sparse := [array for array in stores.values() if array.detail.absent]:
        chunks = counted(sum(array.detail.absent for array in sparse), "absent Zarr chunk")
        notes.append(f"{chunks} read as the fill value, in {some(array.where for array in sparse)}.")
    return Survey(settings, dataset, measured, pad_values, fixed, draft is not None, notes)


def _inferred(policy: Policy, catalog: Catalog, loader: Loader) -> "Draft | None":
    """None if the policy says what the fields are."""
    if policy.lists_fields or "from" in policy.own():
        return None
    from padcli.sources.infer import Question, infer

    found, named = infer(policy, catalog, loader), policy.names["fields"]
    if named and (isinstance(found, Question) or not found.fields.keys() >= set(named)):
        return None  # the names in the flags are those of arrays
    if isinstance(found, Question):
        from padcli.jobs.question import asked

        raise asked(found, policy, catalog, loader)
    return found
