"""A survey with its plan: the padded arrays that `pad` writes and `padcli.batches` hands out, and their manifest."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from padcli.base.words import counted
from padcli.columns.copy import Reader
from padcli.jobs.planning import Counts
from padcli.kernel.output_arrays import ArrayForm, FieldRows, OutputArray, index_array, table
from padcli.outputs.manifest import FORMAT_VERSION, ArrayInfo, Manifest, PartInfo
from padcli.outputs.parts import A, PartArrays
from padcli.plan.pieces import Part, Plan
from padcli.plan.savings import HIGH_PADDING, advice
from padcli.policy.categories import with_names_listed
from padcli.policy.render import inline
from padcli.steps.survey import Survey
from padcli.version import __version__


class PaddedDataset(NamedTuple):
    """A table with its plan. It holds no values: each `OutputArray` paints its rows from a reader."""

    survey: Survey
    plan: Plan

    def forms(self, part: Part) -> list[ArrayForm]:
        """The forms of each field and its sidecars, and then of the index."""
        return self._each(part, FieldRows.form)

    def arrays(self, part: Part, readers: Mapping[str, Reader]) -> list[OutputArray]:
        """The same arrays, ready to be painted. `part` is one of the plan's, or some rows of one."""
        return self._each(part, lambda field, own: field.values(self.plan, own, readers[field.name]))

    def _each(self, part: Part, data_of: Callable[[FieldRows, Part], A]) -> list[A | OutputArray]:
        settings = self.survey.settings
        arrays: list[A | OutputArray] = []
        for name, field in self.survey.fields.items():
            own = part._replace(pieces=part.pieces.on_axes(settings.fields[name].ragged.values(), settings))
            arrays += [data_of(field, own), *field.companions(own)]
        return [*arrays, index_array(part)]

    def folders(self, arrays_of: Callable[[Part], list[A]]) -> list[PartArrays[A | OutputArray]]:
        """The forms or the arrays of each part, and last the tables that lie beside the manifest."""
        plan = self.plan
        tables: list[A | OutputArray] = []
        if plan.batches is not None:
            tables.append(table("_batches", (len(plan.batches),), list(plan.batches.T)))
        if len(plan.dropped):
            tables.append(table("_dropped", (len(plan.dropped),), [plan.dropped]))
        folders: list[PartArrays[A | OutputArray]] = [PartArrays(part.path, [*arrays_of(part)]) for part in plan.parts]
        return [*folders, PartArrays(".", tables)]

    def manifest(self, counts: Counts) -> Manifest:
        """The manifest, but for the files and the sources."""
        survey, plan, folders = self.survey, self.plan, self.folders(self.forms)
        windows = [f"Dropped {counted(count, 'window')} by {rule}." for rule, count in plan.dropped_windows.items()]
        return Manifest(
            format_version=FORMAT_VERSION,
            padcli=__version__,
            format=survey.settings.output.format,
            policy=with_names_listed(survey.pinned_policy(plan.limits, plan.buckets)),
            sequences=plan.sequences,
            rows=sum(part.rows for part in plan.parts),
            dropped=len(plan.dropped),
            dropped_by=plan.reasons,
            batches=None if plan.batches is None else len(plan.batches),
            bytes=sum(folder.nbytes(survey.settings.output) for folder in folders),
            axes=plan.axes,
            parts=[_part_info(part, folder.arrays) for part, folder in zip(plan.parts, folders)],
            notes=[*windows, *survey.table.notes, *counts.notes, *self._advice()],
            targets=counts.targets,
            targets_lost=counts.targets_lost,
            nans_filled=counts.nans_filled,
            statistics={
                name: {"mean": scaling.mean.tolist(), "std": scaling.std.tolist()}
                for name, field in survey.fields.items()
                if (scaling := field.scaling) and scaling.mean is not None and scaling.std is not None
            },
            packed_already=survey.table.is_packed_already,
        )

    def _advice(self) -> list[str]:
        """Sentences on what buckets or packing would save if neither is used, and on what sorting would."""
        settings, parts = self.survey.settings, self.plan.parts
        for name, report in self.plan.axes.items():
            is_unsorted = settings.axes[name].length == "batch" and settings.batch.by is None
            if is_unsorted and report.padding > HIGH_PADDING * (report.padding + report.kept):
                way = inline({"order": "ascending", "by": name})
                return [f"With batch: {way}, rows of similar length would share a batch, and pad less."]
        if self.survey.shapes.inner or any(axis.width_varies or axis.packed for axis in settings.axes.values()):
            return []
        sentences = []
        for name, width in parts[0].widths.items():
            lengths = [part.pieces.spans[name].length for part in parts]
            sentences += advice(lengths[0] if len(lengths) == 1 else np.concatenate(lengths), width, name, settings)
        return sentences


def _part_info(part: Part, arrays: list[ArrayForm]) -> PartInfo:
    infos = {array.name: ArrayInfo(list(array.shape), array.dtype.name) for array in arrays}
    return PartInfo(part.path, part.rows, part.widths, infos)
