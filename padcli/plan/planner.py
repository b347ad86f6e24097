"""The planning steps, in order."""

from collections.abc import Mapping

import numpy as np

from padcli.arrays import Array
from padcli.errors import DataError
from padcli.plan.arrange import arrange, in_packed_rows
from padcli.plan.cuts import cut, split
from padcli.plan.lengths import AxisLengths, ShapeTable, axis_lengths
from padcli.plan.pieces import AxisReport, Part, Pieces, Plan, Spans
from padcli.plan.widths import as_fraction, choose_buckets, choose_limits, needed, rounded
from padcli.policy.settings import CUTS, Settings
from padcli.words import percent


class Fitting:
    """The steps up to and including `truncate`, which leave a piece for each row, in source order."""

    def __init__(self, data: ShapeTable, settings: Settings) -> None:
        self.data, self.settings = data, settings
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
            elif axis.truncate == "error" and axis.limited:
                self._refuse_long(name)
        for name, axis in settings.axes.items():
            if axis.truncate == "split":
                self.pieces = split(self.pieces, name, axis, self.limits[name])

    def _drop(self, dropped: Array, reason: str) -> None:
        if count := int(np.count_nonzero(dropped)):
            self.reasons[reason] = self.reasons.get(reason, 0) + count
            self.pieces = self.pieces.take((~dropped).nonzero()[0], row=self.pieces.row[: len(dropped) - count])

    def _refuse_long(self, name: str) -> None:
        lengths, width = self.pieces.spans[name].length, self.limits[name]
        if lengths.max(initial=0) <= width:
            return
        count, at = int((lengths > width).sum()), int(lengths.argmax())
        longest = self.data.name(int(self.pieces.sequence[at]), self.lengths[name].field)
        leader = self.settings.leader(name)
        way = "Add a bucket of" if isinstance(self.settings.axes[leader].buckets, tuple) else "Use length:"
        way += f" {rounded(int(lengths[at]), self.settings, leader)}" + f" on axis '{leader}'" * (leader != name)
        raise DataError(
            f"{count:,} of {self.data.sequences:,} sequences {'is' if count == 1 else 'are'} longer than {width} "
            f"on axis '{name}'; the longest is {longest}, with {lengths[at]}.\n{way}, or "
            "choose what to do with them: truncate: keep_start | keep_end | split | drop."
        )

    def reports(self, parts: list[Part]) -> dict[str, AxisReport]:
        """What these parts keep and lose, held to `max_loss`."""
        reports = {name: _report(parts, self.settings, name, self.lengths[name]) for name in self.lengths}
        _check_losses(reports, self.settings)
        return reports


def make_plan(data: ShapeTable, settings: Settings) -> Plan:
    fitting = Fitting(data, settings)
    pieces, limits, reasons = fitting.pieces, fitting.limits, fitting.reasons
    fitted, buckets = len(pieces.row), []
    parts: list[Part] = []
    if fitted:
        for name, axis in settings.axes.items():
            if axis.buckets:
                buckets = choose_buckets(needed(pieces, settings, name), settings, name, limits)
            if axis.packed:
                pieces = in_packed_rows(pieces, settings, name, limits[name])
        parts, batches = arrange(pieces, settings, limits, buckets)
    if short := fitted - sum(len(part.pieces.row) for part in parts):
        reasons["last: drop"] = short
    if not parts:
        raise DataError(
            f"No row is left: all {data.sequences:,} sequences are dropped by {' and '.join(reasons)}. "
            "Loosen that setting."
        )
    dropped = np.zeros(0, np.int64)
    if reasons:
        absent = np.ones(data.sequences, bool)
        for part in parts:
            absent[part.pieces.sequence] = False
        dropped = absent.nonzero()[0]
    reordered = (
        pieces.place is not None
        or settings.batch.order not in (None, "source")
        or any(part.widths != parts[0].widths for part in parts)
    )
    return Plan(data.sequences, parts, batches, dropped, reasons, fitting.reports(parts), limits, buckets, reordered)


def _report(parts: list[Part], settings: Settings, name: str, lengths: AxisLengths) -> AxisReport:
    """Each source element counts once, however many windows repeat it."""
    splitting = next((other for other, axis in settings.axes.items() if axis.truncate == "split"), None)
    kept = padding = truncated = divided = 0
    for part in parts:
        original, _, length = part.pieces.spans[name]
        filled = int(length.sum())
        padding += part.rows * part.widths[name] - filled
        longest = lengths.longest
        before = original if longest is lengths.shortest else longest[part.pieces.sequence]
        if splitting is not None:
            first_window = part.pieces.spans[splitting].start == 0
            if splitting == name:
                divided += int(np.count_nonzero(first_window & (original > length)))
                length = original
            before, length = before[first_window], length[first_window]
            filled = int(length.sum())
        kept += filled
        truncated += 0 if before is length else int(np.count_nonzero(before > length))
    elements = int(lengths.longest.sum())
    widths = sorted({part.widths[name] for part in parts})
    return AxisReport(widths, elements, kept, elements - kept, padding, truncated, divided)


def _check_losses(reports: Mapping[str, AxisReport], settings: Settings) -> None:
    for name, report in reports.items():
        if (allowed := settings.axes[name].max_loss) is None:
            continue
        part, whole = as_fraction(allowed.rstrip(" %"))
        if report.lost * whole > report.elements * part:
            raise DataError(
                f"Axis '{name}' would lose {report.lost:,} of its {report.elements:,} elements "
                f"({percent(report.lost, report.elements)}), more than max_loss: {allowed}. "
                "Raise length, use truncate: split, or raise max_loss."
            )
