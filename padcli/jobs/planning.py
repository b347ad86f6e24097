"""Make a plan for a survey. What that and its manifest must know of the values is read here, on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, as_column, product
from padcli.base.words import counted, some
from padcli.columns.boxes import Boxes, shares_of, whole_boxes
from padcli.columns.copy import MisfitError, Reader, dense_boxes
from padcli.columns.elements import not_ignored
from padcli.errors import DataError
from padcli.kernel.labels import TargetCounter, Thinnings, count_targets, for_counting
from padcli.kernel.thinned import thinned
from padcli.plan.pieces import Plan
from padcli.plan.planner import RowsCheck, make_plan
from padcli.policy.locations import location_in
from padcli.policy.names import inputs_of
from padcli.policy.render import inline
from padcli.policy.settings import Field, Value, as_patterns
from padcli.steps.survey import Survey
from padcli.workers import TASK_BYTES, Workers

BoxFunction = Callable[[Reader, Boxes], Array]
_STARTS_A_TASK = 2**14  # each is read apart, and may map a page


class Counts(NamedTuple):
    """What a manifest says of the values, by field."""

    targets: dict[str, int]  # in the rows, for each ragged field with `ignore`
    targets_lost: dict[str, int]
    nans_filled: dict[str, int]
    notes: list[str]


class Planner:
    """Makes plans for one survey.

    A dry run's survey may not be opened. `readable` then gives one that may, and is called only if values are needed.
    """

    def __init__(self, survey: Survey, workers: Workers, readable: Callable[[], Survey] | None = None) -> None:
        self.survey, self._workers, self._readable = survey, workers, readable
        self._readers: dict[tuple[str, bool], Reader] = {}

    def plan(self, seed: int | None = None, check_rows: RowsCheck | None = None) -> Plan:
        """A plan, drawn from the policy's seed unless another is given."""
        settings = self.survey.settings if seed is None else replace(self.survey.settings, seed=seed)
        return make_plan(self.survey.shapes, settings, self._counter(), check_rows)

    def check_values(self) -> None:
        """Raise for labels that are made with no target at all, and for a mask that is left out but hides tokens."""
        for name, field in self.survey.left_out.items():
            self._require_all_shown(name, field)
        for name, field in self.survey.settings.fields.items():
            if (field.where or field.concatenate) and field.has_targets and not self._counter().has_any(name):
                raise _no_target(name, field)

    def _require_all_shown(self, name: str, field: Field) -> None:
        column = self.survey.table.columns[name]
        boxes = whole_boxes(column.shapes, self.survey.table.missing, {}, column.inner)
        if not (hides := self._count(name, self._reader(name), boxes, 0) < product(boxes.extent)).any():
            return
        way = "Tokenise with no padding, or do without pack."
        if column.origin.layout and field.pattern:
            setting = f"padded_mask: {inline(field.key or field.pattern)}"
            way = f"If those are padding, add {setting} at the top of the policy. Otherwise do without pack."
        first = column.origin.name(int(boxes.sequence[hides.argmax()]))
        raise DataError(f"The field {name} hides some tokens of {first}, and packed rows can have no mask. {way}")

    def counts(self, plan: Plan) -> Counts:
        """The targets that the plan keeps and loses, and the NaNs that it fills."""
        counter, counts = self._counter().after(plan.thinnings), Counts({}, {}, {}, [])
        for name, field in self.survey.settings.fields.items():
            if field.fill_nan is not None:
                counts.nans_filled[name] = self._nans(name, plan)
            if not field.has_targets:
                continue
            lost = counter.lost(name, plan)
            replaced, are_copies = (0, False) if field.boundary_value is None else self._replaced_targets(name, plan)
            if field.ragged:
                counts.targets[name] = counter.in_all(name) - lost - replaced
            counts.targets_lost[name] = lost if are_copies else lost + replaced
            if replaced and not are_copies:
                counts.notes.append(
                    f"In {name}, boundary_value replaces {counted(replaced, 'target')} at the start of a piece. If "
                    "the labels are shifted already, give that field boundary_value: none."
                )
        return counts

    def _reader(self, name: str, shortened: bool = True) -> Reader:
        if (name, shortened) not in self._readers:
            survey = self._readable() if self._readable else self.survey
            self._readers[name, shortened] = survey.open(name, shortened=shortened)
        return self._readers[name, shortened]

    def _thinned(self, name: str, thinnings: Thinnings, shortened: bool = True) -> Reader:
        return thinned(self._reader(name, shortened), self.survey.settings.fields[name].ragged, thinnings)

    def _nans(self, name: str, plan: Plan) -> int:
        """How many of a field's NaNs are in some row."""
        reader, nans = self._thinned(name, plan.thinnings), 0
        reader = for_counting(reader, self.survey.fields[name].inner, np.dtype(float), 0, name)
        for boxes in self._counter().kept_boxes(name, plan, np.ones(plan.sequences, bool)):
            boxes = boxes.without_empty()
            known = self._map(partial(count_targets, ignore="nan"), name, reader, boxes, TASK_BYTES // 4)
            nans += int(as_column(product(boxes.extent), len(known)).sum() - known.sum())
        return nans

    def _replaced_targets(self, name: str, plan: Plan) -> tuple[int, bool]:
        """How many targets `boundary_value` replaces, and whether they copy the input, which nothing could predict."""
        fields, rows = self.survey.settings.fields, self.survey.fields
        boxes = self._counter().first_elements(name, plan)
        labels = self._values(name, boxes, plan)
        is_target = not_ignored(labels, fields[name].ignore)
        alike = [other for other in fields if other != name and rows[other].fixed == rows[name].fixed]
        tokens = inputs_of(name, alike) or next((other for other in alike if not fields[other].has_targets), None)
        count = int(np.count_nonzero(is_target))
        if not count or not tokens:
            return count, False
        if not fields[name].concatenate and location_in(fields[name]) == location_in(fields[tokens]):
            return count, True
        return count, np.array_equal(labels[is_target], self._values(tokens, boxes, plan)[is_target])

    def _values(self, name: str, boxes: Boxes, plan: Plan) -> Array:
        read = partial(_values_in, self.survey.fields[name].dtype, name)
        return self._map(read, name, self._thinned(name, plan.thinnings), boxes, _STARTS_A_TASK)

    def _counter(self) -> TargetCounter:
        return TargetCounter(self.survey.shapes, self.survey.settings, self._count_targets, {})

    def _count_targets(self, name: str, boxes: Boxes, shortened: bool, thinnings: Thinnings) -> Ints:
        field, ignore = self.survey.fields[name], self.survey.settings.fields[name].ignore
        reader = for_counting(self._thinned(name, thinnings, shortened), field.inner, field.dtype, ignore, name)
        return self._count(name, reader, boxes, ignore)

    def _count(self, name: str, reader: Reader, boxes: Boxes, ignore: Value | None) -> Ints:
        return self._map(partial(count_targets, ignore=ignore), name, reader, boxes, TASK_BYTES // 2)

    def _map(self, function: BoxFunction, name: str, reader: Reader, boxes: Boxes, elements: int) -> Array:
        """The function's results for some boxes of a field, from tasks of so many elements each."""
        shares = []
        for share in map(boxes.take, shares_of(boxes, elements)):
            shares.append((reader if self._workers.local else reader.only(share.sequence), share))

        def name_of(share: tuple[Reader, Boxes]) -> str:
            return self.survey.shapes.name(int(share[1].sequence[0]), name)

        try:
            results = list(self._workers.map(partial(_on_shares, function), shares, lambda share: TASK_BYTES, name_of))
        except MisfitError as error:
            raise error.explained(self.survey.shapes.name) from None
        return np.concatenate(results) if results else np.zeros(0, np.int64)


def _on_shares(function: BoxFunction, shares: Sequence[tuple[Reader, Boxes]]) -> list[Array]:
    return [function(reader, boxes) for reader, boxes in shares]


def _values_in(dtype: DType, name: str, reader: Reader, boxes: Boxes) -> Array:
    return dense_boxes(reader, boxes.sequence, boxes.start, boxes.extent, dtype, name)[0]


def _no_target(name: str, field: Field) -> DataError:
    masks = [*as_patterns(field.where), *(mask for item in field.items for mask in as_patterns(item.where))]
    way = f"Make an item of concatenate hold the targets, with no fill: {field.ignore}."
    if masks:
        way = (
            f"Check {some(masks)}, which must be true on the targets: a chat template with no generation marks "
            "gives masks of 0. Make the masks again, or use where: false to train on every token."
        )
    return DataError(f"Field '{name}' has no target: every value in it is {field.ignore}. {way}")
