"""How a plan is made, from start to end, with the check that a plan fits in memory, and the count of what it loses."""

from collections.abc import Callable, Mapping

import numpy as np

from padcli.base.arrays import Ints
from padcli.base.machine import memory_limit
from padcli.base.words import percent, size
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError
from padcli.plan.arrange import arrange
from padcli.plan.fitting import Fitting, Targets, count_windows, split, with_followers
from padcli.plan.packed_rows import in_concatenated_rows, in_packed_rows
from padcli.plan.pieces import AxisReport, Part, Pieces, Plan, concatenated, pieces_of, rejoin
from padcli.plan.related import refuse_cut_pointees
from padcli.plan.uneven import inner_reports
from padcli.plan.widths import as_fraction, choose_buckets, needed
from padcli.policy.settings import Settings

# May refuse a plan before its rows are made. It is told the least number that will be full, and the axes' limits.
RowsCheck = Callable[[int, Mapping[str, int]], None]
MANY_ROWS = 2**20  # fewer are planned in an instant, and need no check
FEWER_ROWS = "Lower overlap, raise length, or pad fewer sequences at a time."


def make_plan(data: ShapeTable, settings: Settings, targets: Targets, check_rows: RowsCheck | None = None) -> Plan:
    """The plan for these shapes. All that is random in it comes from `settings.seed`."""
    refuse_cut_pointees(data, settings)
    fitting = Fitting(data, settings, targets)
    limits, reasons = fitting.limits, fitting.reasons
    if not len(fitting.pieces.row):
        raise _nothing_left(data, list(reasons))
    windows = _in_windows(fitting.pieces, settings, limits, check_rows)
    pieces = fitting.kept_windows(windows)
    if not len(pieces.row):
        raise _nothing_left(data, list(reasons))
    pieces = _in_rows(pieces, settings, limits, check_rows)
    if not fitting.dropped_windows:
        windows = pieces  # which frees them, and has the pieces of a stream
    buckets: list[int] = []
    for name, axis in settings.axes.items():
        if axis.buckets:
            buckets = choose_buckets(needed(pieces, settings, name), settings, name, limits)
    parts, batches = arrange(pieces, settings, limits, buckets)
    if not parts:
        raise _nothing_left(data, [*reasons, "last: drop"])
    losses = Losses(data.sequences, fitting.pieces, windows, parts, settings)
    if in_last_batches := len(losses.dropped) - sum(reasons.values()):
        reasons["last: drop"] = in_last_batches
    reordered = (
        any(axis.packed and axis.pack != "concat" for axis in settings.axes.values())
        or settings.batch.order not in (None, "source")
        or any(part.widths != parts[0].widths for part in parts)
    )
    reports = {name: losses.report(name, axis.longest) for name, axis in fitting.lengths.items()}
    reports |= inner_reports(data, settings, parts, limits)
    for name, report in reports.items():
        _check_loss(name, report, settings.axes[name].max_loss)
    drops = losses.dropped, reasons, fitting.dropped_windows
    widths = limits, buckets
    return Plan(data.sequences, parts, batches, *drops, reports, losses.kept, *widths, reordered, fitting.thinnings)


def _in_windows(pieces: Pieces, settings: Settings, limits: Mapping[str, int], check_rows: RowsCheck | None) -> Pieces:
    """The pieces after `truncate: split`."""
    for name, axis in settings.axes.items():
        if axis.truncate == "split":
            windows = count_windows(pieces.spans[name].length, name, axis, limits[name])
            _check_rows(int(windows.sum()), len(pieces.row), name, settings, limits, check_rows)
            return with_followers(split(pieces, name, axis, limits[name], windows), settings, limits)
    return pieces


def _in_rows(pieces: Pieces, settings: Settings, limits: Mapping[str, int], check_rows: RowsCheck | None) -> Pieces:
    """The pieces after `pack`."""
    for name, axis in settings.axes.items():
        if axis.pack == "concat":
            rows = int(pieces.spans[name].length.sum()) // (limits[name] - axis.overlap)
            _check_rows(rows, len(pieces.row), name, settings, limits, check_rows)
            return in_concatenated_rows(pieces, settings, name, limits[name])
        if axis.packed:
            return in_packed_rows(pieces, settings, name, limits[name])
    return pieces


def _check_rows(
    rows: int, sequences: int, axis: str, settings: Settings, limits: Mapping[str, int], check_rows: RowsCheck | None
) -> None:
    """A few sequences can make very many rows, so those are counted before they are made."""
    if rows >= MANY_ROWS:
        if check_rows:
            check_rows(rows - sequences, limits)
        check_memory(rows, axis, settings)


def _nothing_left(data: ShapeTable, reasons: list[str]) -> DataError:
    return DataError(
        f"No row is left: all {data.sequences:,} sequences are dropped by {' and '.join(reasons)}. Loosen that setting."
    )


def check_memory(rows: int, axis: str, settings: Settings) -> None:
    """Raise an error if the plan of so many rows, which this axis makes, cannot fit in memory."""
    columns = 2 + 3 * len(settings.axes)  # of Pieces
    rearranged = settings.batch.order not in (None, "source") or any(
        other.packed or other.width_varies for other in settings.axes.values()
    )
    if rearranged:  # which copies them
        columns *= 2
    needed, limit = rows * 8 * (columns + 1), memory_limit()
    if needed > limit:
        raise DataError(
            f"Axis '{axis}' would make {rows:,} rows. Their plan needs about {size(needed)} of memory, and there is "
            f"only {size(limit)}. {FEWER_ROWS}"
        )


class Losses:
    """What a plan keeps of each sequence, and which sequences it drops.

    `fitted` has a piece for each sequence left after the cuts; `pieces` are the windows made of those.
    """

    def __init__(self, sequences: int, fitted: Pieces, pieces: Pieces, parts: list[Part], settings: Settings) -> None:
        self.parts, self.settings = parts, settings
        self.kept = {name: spans.length for name, spans in fitted.spans.items()}  # of each sequence, on each axis
        self.dropped = np.zeros(0, np.int64)
        self.split = 0
        all_placed = sum(len(part.pieces.row) for part in parts) == len(pieces.row)
        if not all_placed or len(fitted.row) < sequences:
            self._count_drops(sequences, fitted, pieces, all_placed)
        elif len(pieces.row) > sequences:
            self.split = int(np.count_nonzero(np.bincount(pieces.sequence) > 1))
        for name, axis in settings.axes.items():
            if axis.has_own_window and settings.in_windows(name):  # whose windows may leave gaps
                self.kept[name] = np.zeros(sequences, np.int64)
                self._add_windows(name, concatenated([part.pieces.on_axes([name], settings) for part in parts]))

    def _count_drops(self, sequences: int, fitted: Pieces, pieces: Pieces, all_placed: bool) -> None:
        made = placed = np.bincount(pieces.sequence, minlength=sequences)
        if not all_placed:
            placed = np.zeros(sequences, np.int64)
            for part in self.parts:
                np.add.at(placed, part.pieces.sequence, 1)
        self.dropped = (placed == 0).nonzero()[0]
        self.split = int(np.count_nonzero((made > 1) & (placed > 0)))
        for name, spans in fitted.spans.items():
            self.kept[name] = np.zeros(sequences, np.int64)
            self.kept[name][fitted.sequence] = spans.length
            self.kept[name][self.dropped] = 0
        if (lacks_windows := (placed > 0) & (placed < made)).any():
            left = pieces_of(self.parts, lacks_windows)
            for name in filter(self.settings.in_windows, self.settings.axes):
                self.kept[name][lacks_windows] = 0
                self._add_windows(name, left)

    def _add_windows(self, name: str, windows: Pieces) -> None:
        np.add.at(self.kept[name], windows.sequence, rejoin(windows.sequence, windows.spans[name]).added)

    def report(self, name: str, longest: Ints) -> AxisReport:
        """What is kept and lost on an axis, given the length of each sequence there."""
        kept, elements = self.kept[name], int(longest.sum())
        lost = truncated = 0
        if kept is not longest:
            lost = elements - int(kept.sum())
            truncated = int(np.count_nonzero(kept < longest) - np.count_nonzero(longest[self.dropped]))
        padding = sum(part.rows * part.widths[name] - int(part.pieces.spans[name].length.sum()) for part in self.parts)
        widths = sorted({part.widths[name] for part in self.parts})
        split = self.split if self.settings.in_windows(name) else 0
        return AxisReport(widths, elements, elements - lost, lost, padding, truncated, split)


def _check_loss(name: str, report: AxisReport, allowed: str | None) -> None:
    if allowed is None:
        return
    part, whole = as_fraction(allowed.rstrip(" %"))
    if report.lost * whole > report.elements * part:
        raise DataError(
            f"Axis '{name}' would lose {report.lost:,} of its {report.elements:,} elements "
            f"({percent(report.lost, report.elements)}), more than max_loss: {allowed}. "
            "Raise length, use truncate: split, or raise max_loss."
        )
