"""From a survey to a plan, and from that to the padded arrays that `pad` writes and `padcli.batches` hands out."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.arrays import Ints
from padcli.errors import PolicyError
from padcli.jobs.survey import Survey
from padcli.kernel.boxes import Boxes
from padcli.kernel.copy import Reader
from padcli.kernel.labels import TargetCounter, count_targets, for_counting, shares_of
from padcli.kernel.output_arrays import FieldRows, OutputArray, index_array, table
from padcli.outputs.manifest import FORMAT_VERSION, ArrayInfo, Manifest, PartInfo
from padcli.outputs.parts import PartArrays
from padcli.plan.pieces import Part, Plan
from padcli.plan.planner import RowsCheck, make_plan
from padcli.plan.related import refuse_misaligned
from padcli.plan.savings import advice
from padcli.policy.settings import Value
from padcli.version import __version__
from padcli.workers import TASK_BYTES, Workers


class PaddedDataset(NamedTuple):
    """A dataset with its plan. It holds no values: each `OutputArray` paints its rows from the readers."""

    survey: Survey
    plan: Plan

    def arrays(self, part: Part) -> list[OutputArray]:
        """Each field and its sidecars, and then the index. `part` is one of the plan's, or some rows of one."""
        survey, arrays = self.survey, []
        for name, reader in survey.dataset.readers.items():
            lists = survey.measured.inner.get(name), survey.dataset.fields[name].is_list_column
            field = FieldRows(name, survey.settings, survey.fixed[name], survey.pad_values[name], reader, *lists)
            axes = survey.settings.fields[name].ragged.values()
            own = part._replace(pieces=part.pieces.on_axes(axes, survey.settings))
            arrays += [field.values(own), *field.companions(own)]
        return [*arrays, index_array(part)]

    def folders(self) -> list[PartArrays]:
        """The arrays of each part, and last the tables that lie beside the manifest."""
        plan, tables = self.plan, []
        if plan.batches is not None:
            tables.append(table("_batches", (len(plan.batches),), list(plan.batches.T)))
        if len(plan.dropped):
            tables.append(table("_dropped", (len(plan.dropped),), [plan.dropped]))
        return [*(PartArrays(part.path, self.arrays(part)) for part in plan.parts), PartArrays(".", tables)]

    def manifest(self) -> Manifest:
        """The manifest, but for the files and the sources."""
        survey, plan, folders = self.survey, self.plan, self.folders()
        return Manifest(
            format_version=FORMAT_VERSION,
            padcli=__version__,
            format=survey.settings.output.format,
            policy=survey.pinned_policy(plan.limits, plan.buckets),
            sequences=plan.sequences,
            rows=sum(part.rows for part in plan.parts),
            dropped=len(plan.dropped),
            dropped_by=plan.reasons,
            batches=None if plan.batches is None else len(plan.batches),
            bytes=sum(folder.nbytes(survey.settings.output) for folder in folders),
            axes=plan.axes,
            parts=[_part_info(part, folder.arrays) for part, folder in zip(plan.parts, folders)],
            notes=survey.notes + self._advice(),
            targets_lost=plan.targets_lost or {},
        )

    def _advice(self) -> list[str]:
        """Sentences on what buckets or packing would save, if neither is used."""
        settings, parts = self.survey.settings, self.plan.parts
        if self.survey.measured.inner or any(axis.width_varies or axis.packed for axis in settings.axes.values()):
            return []
        sentences = []
        for name, width in parts[0].widths.items():
            lengths = [part.pieces.spans[name].length for part in parts]
            sentences += advice(lengths[0] if len(lengths) == 1 else np.concatenate(lengths), width, name, settings)
        return sentences


def _part_info(part: Part, arrays: list[OutputArray]) -> PartInfo:
    infos = {array.name: ArrayInfo(list(array.shape), array.dtype.name) for array in arrays}
    return PartInfo(part.path, part.rows, part.widths, infos)


class Planner:
    """Makes plans for one dataset. `reader_of` is asked only for a field with `ignore` that loses elements."""

    def __init__(self, survey: Survey, reader_of: Callable[[str], Reader], workers: Workers) -> None:
        refuse_misaligned(survey.measured, survey.settings)
        self.survey, self.reader_of, self.workers = survey, reader_of, workers

    def plan(self, seed: int | None = None, check_rows: RowsCheck | None = None) -> PaddedDataset:
        """The dataset with a plan, drawn from the policy's seed unless another is given."""
        settings = self.survey.settings if seed is None else replace(self.survey.settings, seed=seed)
        plan = make_plan(self.survey.measured, settings, self._counter().without_targets, check_rows)
        return PaddedDataset(self.survey, plan)

    def with_targets_lost(self, padded: PaddedDataset) -> PaddedDataset:
        """The padded dataset with the counts of lost targets, which its manifest needs."""
        counter, fields = self._counter(), self.survey.settings.fields
        lost = {name: counter.lost(name, padded.plan) for name, field in fields.items() if field.has_targets}
        return padded._replace(plan=padded.plan._replace(targets_lost=lost))

    def _counter(self) -> TargetCounter:
        return TargetCounter(self.survey.measured, self.survey.settings, self._count_targets)

    def _count_targets(self, name: str, boxes: Boxes) -> Ints:
        reader, ignore = self.reader_of(name), self.survey.settings.fields[name].ignore
        reader = for_counting(
            reader, self.survey.measured.inner.get(name), self.survey.pad_values[name].dtype, ignore, name
        )
        shares = []
        for share in map(boxes.take, shares_of(boxes, TASK_BYTES // 2)):  # labels take two bytes each or more
            shares.append((reader if self.workers.local else reader.only(share.sequence), share))

        def name_of(share: tuple[Reader, Boxes]) -> str:
            return self.survey.measured.name(int(share[1].sequence[0]), name)

        counts = self.workers.map(partial(_count_shares, ignore), shares, lambda share: TASK_BYTES, name_of)
        return np.concatenate(list(counts))


def _count_shares(ignore: Value | None, shares: Sequence[tuple[Reader, Boxes]]) -> list[Ints]:
    return [count_targets(reader, boxes, ignore) for reader, boxes in shares]


def plan_output(
    survey: Survey, reader_of: Callable[[str], Reader], workers: Workers, check_rows: RowsCheck | None = None
) -> PaddedDataset:
    """What `pad` would write."""
    _refuse_unstorable(survey)
    planner = Planner(survey, cache(reader_of), workers)
    return planner.with_targets_lost(planner.plan(check_rows=check_rows))


def _refuse_unstorable(survey: Survey) -> None:
    for name, pad_values in survey.pad_values.items():
        dtype = pad_values.dtype.name
        if survey.settings.output.format == "zarr" and dtype in ("float96", "float128", "complex256"):
            raise PolicyError(
                f"Field '{name}' is {dtype}, which Zarr cannot store. Give it a narrower dtype, "
                "or use the format npy or hdf5."
            )
