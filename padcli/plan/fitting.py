"""Make sequences fit their width: drop them, keep one window of each, or split them into windows."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from padcli.base.arrays import Array, Ints, index_in_run, run_bounds
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError, PolicyError
from padcli.plan.lengths import axis_lengths
from padcli.plan.pieces import Pieces, Spans
from padcli.plan.rng import draws
from padcli.plan.thinning import Thinning
from padcli.plan.widths import choose_limits, rounded, width_cap
from padcli.policy.settings import CUTS, Axis, Settings


class Targets(Protocol):
    """What the plan asks about a field with `ignore`. These alone need the values."""

    def without_targets(self, name: str, pieces: Pieces) -> Array:
        """Whether a cut took the last target of each piece."""

    def after(self, thinnings: Mapping[str, Thinning]) -> "Targets":
        """The same, for pieces of sequences that are thinned out so."""

    def in_each(self, name: str, pieces: Pieces) -> Ints:
        """The number of targets in each window."""


class Fitting:
    """The drops and the cuts. They leave `pieces`, one for each kept sequence, not yet split or packed."""

    def __init__(self, data: ShapeTable, settings: Settings, targets: Targets) -> None:
        self.data, self.settings = data, settings
        self.dropped_windows: dict[str, int] = {}  # how many, by each setting
        self.lengths = {name: axis_lengths(data, settings, name) for name in settings.axes}
        numbers = np.arange(data.sequences)
        spans = {name: Spans(axis.shortest, None, axis.shortest) for name, axis in self.lengths.items()}
        self.pieces = Pieces(numbers, spans, numbers)
        self.reasons: dict[str, int] = {}
        if len(data.missing):
            self._drop(np.isin(numbers, data.missing), "missing: drop")
        for name, axis in settings.axes.items():
            if axis.drop_shorter_than:
                self._drop(self.pieces.spans[name].length < axis.drop_shorter_than, "drop_shorter_than")
        self.limits = choose_limits({name: span.length for name, span in self.pieces.spans.items()}, settings)
        for name, axis in settings.axes.items():
            if axis.truncate == "drop":
                self._drop(self.pieces.spans[name].length > self.limits[name], "truncate: drop")
        for name, axis in settings.axes.items():
            if axis.truncate in CUTS:
                self.pieces = cut(self.pieces, name, axis, self.limits[name], settings.seed)
            elif axis.truncate == "error" and axis.limited and axis.pack != "concat":
                self._refuse_long(name)
        self.pieces = with_followers(self.pieces, settings, self.limits)
        self.thinnings = {name: own for name in settings.axes if (own := self._thinning(name))}
        self.targets = targets = targets.after(self.thinnings)
        for name, field in settings.fields.items():
            if field.has_targets and field.if_no_target == "drop":
                self._drop(targets.without_targets(name, self.pieces), "if_no_target: drop")
        for name, field in settings.fields.items():
            if field.has_targets and field.if_no_target == "error":
                self._refuse_targetless(name, targets.without_targets(name, self.pieces))

    def _thinning(self, name: str) -> Thinning | None:
        """The cut that thins out the sequences of an axis, if there is one and some are too long."""
        name = self.settings.axes[name].leader or name
        axis, (original, _, length) = self.settings.axes[name], self.pieces.spans[name]
        if not axis.thins or not (is_long := original > length).any():
            return None
        numbers = self.pieces.sequence[is_long]
        return Thinning(axis.truncate, name, self.settings.seed, self.limits[name], numbers, original[is_long])

    def kept_windows(self, windows: Pieces) -> Pieces:
        """The windows of `split` that are not dropped. A sequence that keeps none counts as dropped."""
        if not any(axis.truncate == "split" for axis in self.settings.axes.values()):
            return windows
        for name, axis in self.settings.axes.items():
            if axis.partial == "drop":
                windows = self._drop_windows(windows, windows.spans[name].length < self.limits[name], "partial: drop")
        for name, field in self.settings.fields.items():
            is_split = any(map(self.settings.in_windows, field.ragged.values()))
            if field.has_targets and field.if_no_target == "drop" and is_split:
                windows = self._drop_windows(windows, self.targets.in_each(name, windows) == 0, "if_no_target: drop")
        return windows

    def _drop_windows(self, windows: Pieces, dropped: Array, reason: str) -> Pieces:
        if not dropped.any():
            return windows
        self.dropped_windows[reason] = self.dropped_windows.get(reason, 0) + int(np.count_nonzero(dropped))
        kept = windows.take(~dropped, windows.row[: len(dropped) - int(np.count_nonzero(dropped))])
        if count := len(run_bounds(windows.sequence)) - len(run_bounds(kept.sequence)):
            self.reasons[reason] = self.reasons.get(reason, 0) + count
        return kept

    def _drop(self, dropped: Array, reason: str) -> None:
        if count := int(np.count_nonzero(dropped)):
            self.reasons[reason] = self.reasons.get(reason, 0) + count
            self.pieces = self.pieces.selected((~dropped).nonzero()[0], self.pieces.row[: len(dropped) - count])

    def _refuse_long(self, name: str) -> None:
        lengths, width = self.pieces.spans[name].length, self.limits[name]
        if lengths.max(initial=0) <= width:
            return
        count, at = int((lengths > width).sum()), int(lengths.argmax())
        longest = self.data.name(int(self.pieces.sequence[at]), self.lengths[name].field)
        raise DataError(
            f"{count:,} of {self.data.sequences:,} sequences {'is' if count == 1 else 'are'} longer than {width} "
            f"on axis '{name}'; the longest is {longest}, with {lengths[at]}.\n{self._widen(name, int(lengths[at]))}, "
            "or choose what to do with them: truncate: keep_start | keep_end | split | drop."
        )

    def _widen(self, name: str, length: int) -> str:
        """How to make an axis wide enough for this length."""
        source = self.settings.width_source(name)
        axis, width = self.settings.axes[source], rounded(length, self.settings, source)
        capped = width > (width_cap(self.settings, source) or width)
        if capped and source == name and not axis.stated_widths:
            return f"Use max_length: {width}"
        way = f"Add a bucket of {width}" if isinstance(axis.buckets, tuple) else f"Use length: {width}"
        if source != name:
            way += f" on axis '{source}'"
        return f"{way} and max_length: {width}" if capped else way

    def _refuse_targetless(self, name: str, targetless: Array) -> None:
        if not (count := int(np.count_nonzero(targetless))):
            return
        field = self.settings.fields[name]
        axes = map(self.settings.governing, field.ragged.values())
        rule = next((axis.truncate for axis in axes if axis.guards_targets), None)
        cut, other = f"truncate: {rule}", f"use truncate: {'keep_start' if rule == 'keep_end' else 'keep_end'}"
        if name in self.data.before_shorten:
            cut, other = f"shorten with {cut}" if rule else "shorten", "keep the other end or more of it"
        first = self.data.name(int(self.pieces.sequence[targetless.argmax()]), name)
        raise DataError(
            f"In {count:,} of {self.data.sequences:,} sequences, {cut} cuts off every target of '{name}' "
            f"and leaves only {field.ignore}, apart from any protected ends; the first is {first}.\n"
            f"Raise length, {other}, or choose what to do with them: if_no_target: drop | keep."
        )


def cut(pieces: Pieces, name: str, axis: Axis, width: int, seed: int) -> Pieces:
    """Keep one window of each sequence."""
    if axis.protect_start + axis.protect_end > width:
        raise PolicyError(
            f"On axis '{name}', protect_start and protect_end add up to more than the width, {width}. "
            "Protect fewer elements, or raise length."
        )
    original = pieces.spans[name].length
    length = np.minimum(original, width)
    start: Ints | None = None
    if axis.truncate != "keep_start" and not axis.thins:
        start = original - length
        if axis.truncate == "keep_center":
            start >>= 1
        elif axis.truncate == "random":
            long = start.nonzero()[0]
            start[long] = draws(pieces.sequence[long], seed, f"cut {name}") % (start[long] + 1).view(np.uint64)
    return pieces.with_spans(name, Spans(original, start, length))


def count_windows(lengths: Ints, name: str, axis: Axis, width: int) -> Ints:
    """How many windows `split` makes of each sequence."""
    for key in ("overlap", "pad_before", "pad_after"):
        if getattr(axis, key) >= width:
            raise PolicyError(f"On axis '{name}', {key} must be less than the width, {width}. Lower it.")
    step = width - axis.overlap
    windows: Ints = lengths + (axis.pad_before + axis.pad_after - width + 2 * step - 1)
    windows //= step
    if axis.overhangs:  # no window starts at or past the end
        np.minimum(windows, (lengths + (axis.pad_before - 1)) // step + 1, out=windows)
        windows[lengths == 0] = 1
    np.maximum(windows, 1, out=windows)
    return windows


def split(pieces: Pieces, name: str, axis: Axis, width: int, windows: Ints) -> Pieces:
    """Make a piece of each window. There may be very many, so the columns are worked on in place."""
    pieces = pieces.repeated(windows)
    original = pieces.spans[name].original
    start = index_in_run(windows)
    start *= width - axis.overlap
    start -= axis.pad_before
    length = start + width
    np.minimum(length, original, out=length)
    np.subtract(length, start, out=length, where=start > 0)
    return pieces.with_spans(name, Spans(original, start, length))


def with_followers(pieces: Pieces, settings: Settings, limits: Mapping[str, int]) -> Pieces:
    """Give each axis that follows another the window that its leader has, or its own beside that."""
    for name, axis in settings.axes.items():
        if axis.leader is None:
            continue
        original, leader = pieces.spans[name].original, pieces.spans[axis.leader]
        start = None if leader.start is None else leader.start * axis.times
        if axis.has_own_window:
            start = np.full(len(original), axis.offset) if start is None else start + axis.offset
            length = np.clip(start + limits[name], 0, original) - np.clip(start, 0, original)
        else:
            remaining = original if start is None else np.clip(original - start, 0, original)
            length = np.minimum(axis.times * leader.length + axis.plus, remaining)
        pieces = pieces.with_spans(name, Spans(original, start, length))
    return pieces
