"""From a survey to a plan, and from that to the padded arrays that `pad` writes and `padcli.batches` hands out."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, as_column, product
from padcli.base.words import counted, some
from padcli.columns.boxes import Boxes, shares_of
from padcli.columns.copy import MisfitError, Reader, dense_boxes
from padcli.columns.elements import not_ignored
from padcli.errors import DataError, PolicyError
from padcli.jobs.survey import Survey
from padcli.kernel.labels import TargetCounter, count_targets, for_counting
from padcli.kernel.output_arrays import FieldRows, OutputArray, index_array, table
from padcli.outputs.manifest import FORMAT_VERSION, ArrayInfo, Manifest, PartInfo
from padcli.outputs.parts import PartArrays
from padcli.plan.pieces import Part, Plan
from padcli.plan.planner import RowsCheck, make_plan
from padcli.plan.related import refuse_misaligned
from padcli.plan.savings import HIGH_PADDING, advice
from padcli.policy.locations import location_in
from padcli.policy.names import inputs_of
from padcli.policy.render import inline
from padcli.policy.settings import mask_patterns
from padcli.version import __version__
from padcli.workers import TASK_BYTES, Workers

BoxFunction = Callable[[Reader, Boxes], Array]
_STARTS_A_TASK = 2**14  # each is read apart, and may map a page


class PaddedDataset(NamedTuple):
    """A dataset with its plan. It holds no values: each `OutputArray` paints its rows from the readers."""

    survey: Survey
    plan: Plan

    def arrays(self, part: Part) -> list[OutputArray]:
        """Each field and its sidecars, and then the index. `part` is one of the plan's, or some rows of one."""
        survey, arrays = self.survey, []
        for name, reader in survey.readers.items():
            lists = survey.measured.inner.get(name), survey.dataset.fields[name].is_list_column
            pad_values, scaling = survey.pad_values[name], survey.scalings[name]
            field = FieldRows(name, survey.settings, survey.fixed[name], pad_values, reader, *lists, scaling)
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
        windows = [f"Dropped {counted(count, 'window')} by {rule}." for rule, count in plan.dropped_windows.items()]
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
            notes=windows + survey.notes + self._advice(),
            targets=plan.targets or {},
            targets_lost=plan.targets_lost or {},
            nans_filled=plan.nans_filled or {},
            statistics={
                name: {"mean": scaling.mean.tolist(), "std": scaling.std.tolist()}
                for name, scaling in survey.scalings.items()
                if scaling is not None and scaling.mean is not None and scaling.std is not None
            },
            packed_already=survey.is_packed_already,
        )

    def _advice(self) -> list[str]:
        """Sentences on what buckets or packing would save if neither is used, and on what sorting would."""
        settings, parts = self.survey.settings, self.plan.parts
        for name, report in self.plan.axes.items():
            is_unsorted = settings.axes[name].length == "batch" and settings.batch.by is None
            if is_unsorted and report.padding > HIGH_PADDING * (report.padding + report.kept):
                way = inline({"order": "ascending", "by": name})
                return [f"With batch: {way}, rows of similar length would share a batch, and pad less."]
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
    """Makes plans for one dataset.

    `readable` gives the survey with readers that are ready. It is asked only where targets must be counted.
    """

    def __init__(self, survey: Survey, readable: Callable[[], Survey], workers: Workers) -> None:
        refuse_misaligned(survey.measured, survey.settings)
        self.survey, self.readable, self.workers = survey, readable, workers

    def plan(self, seed: int | None = None, check_rows: RowsCheck | None = None) -> PaddedDataset:
        """The dataset with a plan, drawn from the policy's seed unless another is given."""
        settings = self.survey.settings if seed is None else replace(self.survey.settings, seed=seed)
        return PaddedDataset(self.survey, make_plan(self.survey.measured, settings, self._counter(), check_rows))

    def require_targets(self) -> None:
        """Raise for labels that `where` or `concatenate` leaves with no target at all."""
        for name, field in self.survey.settings.fields.items():
            if not field.has_targets or not (field.where or field.concatenate) or self._counter().has_any(name):
                continue
            masks = [*mask_patterns(field.where), *(mask for item in field.items for mask in mask_patterns(item.where))]
            way = f"Make an item of concatenate hold the targets, with no fill: {field.ignore}."
            if masks:
                way = (
                    f"Check {some(masks)}, which must be true on the targets: a chat template with no generation marks "
                    "gives masks of 0. Make the masks again, or use where: false to train on every token."
                )
            raise DataError(f"Field '{name}' has no target: every value in it is {field.ignore}. {way}")

    def with_counts(self, padded: PaddedDataset) -> PaddedDataset:
        """The padded dataset with the counts of targets and of filled NaNs, which its manifest needs."""
        counter, plan, notes = self._counter(), padded.plan, list(self.survey.notes)
        kept, lost = {}, {}
        for name, field in self.survey.settings.fields.items():
            if not field.has_targets:
                continue
            lost[name] = counter.lost(name, plan)
            replaced, are_copies = (0, False) if field.boundary_value is None else self._replaced_targets(name, plan)
            if field.ragged:
                kept[name] = counter.in_all(name) - lost[name] - replaced
            if replaced and not are_copies:
                lost[name] += replaced
                notes.append(
                    f"In {name}, boundary_value replaces {counted(replaced, 'target')} at the start of a piece. If "
                    "the labels are shifted already, give that field boundary_value: none."
                )
        filled = [name for name, field in self.survey.settings.fields.items() if field.fill_nan is not None]
        nans = {name: self._nans(name, plan) for name in filled}
        plan = plan._replace(targets=kept, targets_lost=lost, nans_filled=nans)
        return PaddedDataset(self.survey._replace(notes=notes), plan)

    def _nans(self, name: str, plan: Plan) -> int:
        """How many of a field's NaNs are in some row."""
        survey, nans = self.readable(), 0
        reader = for_counting(survey.readers[name], survey.measured.inner.get(name), np.dtype(float), 0, name)
        for boxes in self._counter().kept_boxes(name, plan, np.ones(plan.sequences, bool)):
            boxes = boxes.without_empty()
            known = self._map(partial(count_targets, ignore="nan"), name, reader, boxes, TASK_BYTES // 4)
            nans += int(as_column(product(boxes.extent), len(known)).sum() - known.sum())
        return nans

    def _replaced_targets(self, name: str, plan: Plan) -> tuple[int, bool]:
        """How many targets `boundary_value` replaces, and whether they copy the input, which nothing could predict."""
        fields, fixed = self.survey.settings.fields, self.survey.fixed
        boxes = self._counter().first_elements(name, plan)
        labels = self._values(name, boxes)
        is_target = not_ignored(labels, fields[name].ignore)
        alike = [other for other in fields if other != name and fixed[other] == fixed[name]]
        tokens = inputs_of(name, alike) or next((other for other in alike if not fields[other].has_targets), None)
        count = int(np.count_nonzero(is_target))
        if not count or not tokens:
            return count, False
        if not fields[name].concatenate and location_in(fields[name]) == location_in(fields[tokens]):
            return count, True
        return count, np.array_equal(labels[is_target], self._values(tokens, boxes)[is_target])

    def _values(self, name: str, boxes: Boxes) -> Array:
        read = partial(_values_in, self.survey.pad_values[name].dtype, name)
        return self._map(read, name, self.readable().readers[name], boxes, _STARTS_A_TASK)

    def _counter(self) -> TargetCounter:
        return TargetCounter(self.survey.measured, self.survey.settings, self._count_targets)

    def _count_targets(self, name: str, boxes: Boxes, shortened: bool) -> Ints:
        survey, ignore = self.readable(), self.survey.settings.fields[name].ignore
        reader, dtype, scaling = survey.readers[name], survey.pad_values[name].dtype, survey.scalings[name]
        if not shortened:
            reader = survey.whole_reader(name, scaling.source_dtype if scaling else dtype)
        reader = for_counting(reader, survey.measured.inner.get(name), dtype, ignore, name)
        return self._map(partial(count_targets, ignore=ignore), name, reader, boxes, TASK_BYTES // 2)

    def _map(self, function: BoxFunction, name: str, reader: Reader, boxes: Boxes, elements: int) -> Array:
        """The function's results for some boxes of a field, from tasks of so many elements each."""
        shares = []
        for share in map(boxes.take, shares_of(boxes, elements)):
            shares.append((reader if self.workers.local else reader.only(share.sequence), share))

        def name_of(share: tuple[Reader, Boxes]) -> str:
            return self.survey.measured.name(int(share[1].sequence[0]), name)

        try:
            results = list(self.workers.map(partial(_on_shares, function), shares, lambda share: TASK_BYTES, name_of))
        except MisfitError as error:
            raise error.explained(self.survey.measured.name) from None
        return np.concatenate(results) if results else np.zeros(0, np.int64)


def _on_shares(function: BoxFunction, shares: Sequence[tuple[Reader, Boxes]]) -> list[Array]:
    return [function(reader, boxes) for reader, boxes in shares]


def _values_in(dtype: DType, name: str, reader: Reader, boxes: Boxes) -> Array:
    return dense_boxes(reader, boxes.sequence, boxes.start, boxes.extent, dtype, name)[0]


def plan_output(
    survey: Survey,
    readable: Callable[[], Survey],
    workers: Workers,
    check_rows: RowsCheck | None = None,
    counts: bool = True,
) -> PaddedDataset:
    """What `pad` would write. Without `counts`, it lacks those that take a reading of the values."""
    _refuse_unstorable(survey)
    planner = Planner(survey, cache(readable), workers)
    planner.require_targets()
    padded = planner.plan(check_rows=check_rows)
    return planner.with_counts(padded) if counts else padded


def _refuse_unstorable(survey: Survey) -> None:
    for name, pad_values in survey.pad_values.items():
        dtype = pad_values.dtype.name
        if survey.settings.output.format == "zarr" and dtype in ("float96", "float128", "complex256"):
            raise PolicyError(
                f"Field '{name}' is {dtype}, which Zarr cannot store. Give it a narrower dtype, "
                "or use the format npy or hdf5."
            )
