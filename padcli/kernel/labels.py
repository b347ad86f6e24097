"""Count the targets of fields with `ignore`. A plan reads only the sequences that lose something."""

from collections.abc import Callable, Mapping

import numpy as np

from padcli.base.arrays import Array, DType, InnerLists, Ints, Size, as_column, pick, product, run_bounds, stable_order
from padcli.columns.boxes import Boxes, in_slabs, shares_of, with_run
from padcli.columns.copy import Reader, fitted, gathered
from padcli.columns.elements import not_ignored
from padcli.columns.shapes import ShapeTable
from padcli.kernel.boxes import row_of, source_boxes
from padcli.kernel.uneven import UnevenReader
from padcli.plan.lengths import fixed_sizes
from padcli.plan.pieces import Pieces, Plan, Spans, concatenated, pieces_of, rejoin
from padcli.plan.thinning import Thinning
from padcli.policy.settings import Settings, Value

_ELEMENTS_A_READ = 2**18
_PROBED = 8  # the last elements of a cut, which nearly always show that it has a target

Thinnings = Mapping[str, Thinning]
# Given a field, boxes of its sequences that are not empty, whether `shorten` applies, and the cuts that have thinned
# out the sequences: the targets in each box.
BoxCounter = Callable[[str, Boxes, bool, Thinnings], Ints]
Runs = Mapping[int, tuple[Size, Size]]  # a start and an extent on each ragged dimension


class TargetCounter:
    """Works out which boxes of a field to count in; `count_in` reads them."""

    def __init__(self, data: ShapeTable, settings: Settings, count_in: BoxCounter, thinnings: Thinnings) -> None:
        self.data, self.settings, self.count_in, self.thinnings = data, settings, count_in, thinnings

    def after(self, thinnings: Thinnings) -> "TargetCounter":
        return TargetCounter(self.data, self.settings, self.count_in, thinnings)

    def without_targets(self, name: str, pieces: Pieces) -> Array:
        """Whether `shorten` or a cut leaves each piece none of its targets. Protected ones do not count."""
        ragged = self.settings.fields[name].ragged
        is_cut = self._shortened_by(name, pieces.sequence) > 0
        for axis in ragged.values():
            if self.settings.governing(axis).guards_targets:
                is_cut |= pieces.spans[axis].original > pieces.spans[axis].length
        if not is_cut.any():
            return is_cut
        kept = self._unprotected(name, pieces.take(is_cut), kept=True)
        dim = min(ragged)
        probed = np.minimum(kept.extent[dim], _PROBED)
        ends = with_run(kept, dim, kept.start[dim] + kept.extent[dim] - probed, probed, 0)
        undecided = self._count(name, ends, are_kept=True) == 0
        keeps_none = self._count(name, kept.take(undecided), are_kept=True) == 0
        bare = is_cut.nonzero()[0][undecided][keeps_none]
        before = self._unprotected(name, pieces.take(bare), kept=False)
        before.extent[dim] = before.extent[dim] + self._shortened_by(name, before.sequence)
        had_some = self._count(name, before, shortened=False) > 0
        emptied = np.zeros(len(pieces.row), bool)
        emptied[bare[had_some]] = True
        return emptied

    def in_each(self, name: str, pieces: Pieces) -> Ints:
        """The number of targets in each of these windows."""
        row = row_of(self.settings.fields[name], self._fixed(name), dict.fromkeys(self.settings.axes, 0), self.settings)
        return np.asarray(sum(self._count(name, boxes, are_kept=True) for boxes in source_boxes(pieces, row)))

    def has_any(self, name: str) -> bool:
        """Whether the field has a target before any cut. It reads ever more sequences, until it meets one."""
        numbers, step = self._present(), 1
        while len(numbers):
            if self._in_sources(name, numbers[:step]):
                return True
            numbers, step = numbers[step:], 8 * step
        return False

    def in_all(self, name: str) -> int:
        """The field's targets before any cut."""
        return self._in_sources(name, self._present())

    def lost(self, name: str, plan: Plan) -> int:
        """The field's targets that are in no row of the plan, but for those that `boundary_value` replaces."""
        lost = self._lost_in_plan(name, plan)
        if name in self.data.before_shorten:
            numbers = (self.data.before_shorten[name] > self.data.shapes[name]).nonzero()[0]
            lost += self._in_sources(name, numbers) - self._total(name, [self._whole(name, numbers)])
        return lost

    def _present(self) -> Ints:
        return np.delete(np.arange(self.data.sequences), self.data.missing)

    def _in_sources(self, name: str, numbers: Ints) -> int:
        """The targets of these sequences before `shorten`."""
        if name not in self.data.before_shorten:
            return self._total(name, [self._whole(name, numbers)])
        whole = self._boxes(name, numbers, {0: (0, self.data.before_shorten[name][numbers, 0])})
        return int(self._count(name, whole, shortened=False).sum())

    def first_elements(self, name: str, plan: Plan) -> Boxes:
        """The first element of each packed piece, unless an earlier piece has it too."""
        pieces = concatenated([part.pieces for part in plan.parts])
        ((dim, axis),) = self.settings.fields[name].ragged.items()
        spans, head = pieces.spans[axis], self.settings.axes[axis].protect_start
        is_new = spans.length > 0
        if self.settings.axes[axis].overlap:
            is_new &= rejoin(pieces.sequence, spans).repeated == 0
        new = is_new.nonzero()[0]  # with overlap these are few of very many, so only they are sorted
        boxes = self._boxes(name, pieces.sequence, {dim: (0 if head else spans.first, 1)})
        return boxes.take(new[stable_order(pieces.sequence[new])])

    def _shortened_by(self, name: str, numbers: Ints) -> Ints:
        """How many elements `shorten` takes from each of these sequences."""
        if name not in self.data.before_shorten:
            return np.zeros(len(numbers), np.int64)
        return np.asarray(self.data.before_shorten[name][numbers, 0] - self.data.shapes[name][numbers, 0])

    def _fixed(self, name: str) -> dict[int, int]:
        return fixed_sizes(self.data, self.settings, name)

    def _lost_in_plan(self, name: str, plan: Plan) -> int:
        field, shapes = self.settings.fields[name], self.data.shapes[name]
        shortened = np.zeros(self.data.sequences, bool)
        shortened[plan.dropped] = True
        for dim, axis in field.ragged.items():
            shortened |= plan.kept[axis] < shapes[:, dim]
        shortened[self.data.missing] = False
        if not shortened.any():
            return 0
        axes = list(field.ragged.values())
        if len(axes) == 1 and not self.settings.in_windows(axes[0]) and axes[0] not in self.thinnings:
            cut_off = self._cut_off(name, self._without_repeats(name, pieces_of(plan.parts, shortened)))
            dropped = self._whole(name, np.setdiff1d(plan.dropped, self.data.missing))
            return self._total(name, [*cut_off, dropped])
        kept = self.kept_boxes(name, plan, shortened)
        return self._total(name, [self._whole(name, shortened.nonzero()[0])]) - self._total(name, kept, are_kept=True)

    def kept_boxes(self, name: str, plan: Plan, chosen: Array) -> list[Boxes]:
        """Boxes that hold, once each, the elements that the plan keeps of the sequences for which `chosen` is true."""
        row = row_of(self.settings.fields[name], self._fixed(name), plan.limits, self.settings)
        return source_boxes(self._without_repeats(name, pieces_of(plan.parts, chosen)), row)

    def _whole(self, name: str, numbers: Ints) -> Boxes:
        shapes, ragged = self.data.shapes[name], self.settings.fields[name].ragged
        return self._boxes(name, numbers, {dim: (0, shapes[numbers, dim]) for dim in ragged})

    def _cut_off(self, name: str, pieces: Pieces) -> list[Boxes]:
        """The boxes that a field with one ragged dimension loses: before, after and beyond `tolerance`."""
        ((dim, axis),) = self.settings.fields[name].ragged.items()
        spans, size = pieces.spans[axis], self.data.shapes[name][pieces.sequence, dim]
        start = self.settings.axes[axis].protect_start
        end = spans.first + spans.length - self.settings.axes[axis].protect_end
        after = np.maximum(spans.original - spans.length - spans.first, 0)
        before = np.minimum(spans.first, spans.original)  # a follower may end before its leader's window starts
        runs: list[tuple[Size, Size]] = [(start, before), (end, after), (spans.original, size - spans.original)]
        return [self._boxes(name, pieces.sequence, {dim: run}) for run in runs]

    def _total(self, name: str, sets: list[Boxes], are_kept: bool = False) -> int:
        return sum(int(self._count(name, boxes, are_kept=are_kept).sum()) for boxes in sets)

    def _without_repeats(self, name: str, pieces: Pieces) -> Pieces:
        """The pieces in source order, with each element of the field in only one of them."""
        pieces = pieces.take(pieces.sequence.argsort(kind="stable"))
        axis = next(filter(self.settings.in_windows, self.settings.fields[name].ragged.values()), None)
        if axis is None:
            return pieces.take(run_bounds(pieces.sequence)[:-1])
        spans = pieces.spans[axis]
        repeated, added, _ = rejoin(pieces.sequence, spans)
        return pieces.with_spans(axis, Spans(spans.original, spans.first + repeated, added))

    def _unprotected(self, name: str, pieces: Pieces, kept: bool) -> Boxes:
        """What lies between the protected ends of each piece: all of it, or only what is `kept`."""
        runs: dict[int, tuple[Size, Size]] = {}
        for dim, axis in self.settings.fields[name].ragged.items():
            spans = pieces.spans[axis]
            is_cut, rules = spans.original > spans.length, self.settings.axes[axis]
            head, tail = is_cut * rules.protect_start, is_cut * rules.protect_end
            if name in self.data.before_shorten:  # which spares the numbers around the items too
                is_shortened = ~is_cut & (self._shortened_by(name, pieces.sequence) > 0)
                before, after = self.settings.fields[name].numbers_at_ends
                head += np.minimum(is_shortened * max(rules.protect_start, before), spans.length)
                tail += np.minimum(is_shortened * max(rules.protect_end, after), spans.length - head)
            ends = head + tail
            runs[dim] = (head + spans.first, spans.length - ends) if kept else (head, spans.original - ends)
        return self._boxes(name, pieces.sequence, runs)

    def _boxes(self, name: str, numbers: Ints, runs: Runs) -> Boxes:
        """Boxes with this start and extent on each ragged dimension, and all of each fixed one."""
        runs = {**runs, **{dim: (0, size) for dim, size in self._fixed(name).items()}}
        dims = sorted(runs)
        return Boxes(numbers, numbers, [runs[dim][0] for dim in dims], [runs[dim][1] for dim in dims], [0] * len(dims))

    def _count(self, name: str, boxes: Boxes, shortened: bool = True, are_kept: bool = False) -> Ints:
        """The targets in each box. Those that `are_kept` lie in pieces, and so count what is left after thinning."""
        counts = np.zeros(len(boxes.sequence), np.int64)
        filled = as_column(product(boxes.extent), len(counts)).nonzero()[0]
        if len(filled):
            counts[filled] = self.count_in(name, boxes.take(filled), shortened, self.thinnings if are_kept else {})
        return counts


def for_counting(reader: Reader, inner: InnerLists | None, dtype: DType, ignore: Value | None, name: str) -> Reader:
    """A field's reader, or for uneven lists one that has no target after the end of a list."""
    assert ignore is not None
    return reader if inner is None else UnevenReader(reader, inner, fitted(ignore, dtype, "ignore", name), name)


def count_targets(reader: Reader, boxes: Boxes, ignore: Value | None) -> Ints:
    """How many elements of each box are not `ignore`."""
    counts = np.zeros(len(boxes.sequence), np.int64)
    for share in shares_of(boxes, _ELEMENTS_A_READ):
        owner, slabs = in_slabs(boxes.take(share), 0, _ELEMENTS_A_READ)
        for part in shares_of(slabs, _ELEMENTS_A_READ):
            numbers, _, start, extent, _ = slabs.take(part)
            for which, source, dtype in reader.read(numbers, start, extent):
                values, offsets = gathered(source, pick(extent, which), dtype)
                is_target = not_ignored(values, ignore)
                # NumPy sums narrow integers several times as fast.
                narrowest = np.min_scalar_type(int(np.diff(offsets).max()))
                sums = np.add.reduceat(is_target.view(np.uint8), offsets[:-1], dtype=narrowest)
                np.add.at(counts[share], owner[part][which], sums.astype(np.int64))
    return counts
