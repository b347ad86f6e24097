"""What a plan keeps and loses. Each source element counts once, however many windows repeat it."""

from collections.abc import Mapping

import numpy as np

from padcli.arrays import Ints
from padcli.errors import DataError
from padcli.plan.lengths import AxisLengths
from padcli.plan.pieces import AxisReport, Part, Pieces, pieces_of
from padcli.plan.rejoin import rejoin
from padcli.plan.widths import as_fraction
from padcli.policy.settings import Settings
from padcli.words import percent


class Losses:
    """`fitted` has a piece for each sequence left after the cuts; `pieces` are the windows made of those."""

    def __init__(self, sequences: int, fitted: Pieces, pieces: Pieces, parts: list[Part], settings: Settings) -> None:
        self.parts, self.settings = parts, settings
        self.kept = {name: spans.length for name, spans in fitted.spans.items()}  # of each sequence, on each axis
        self.dropped = np.zeros(0, np.int64)
        self.split = 0
        all_placed = sum(len(part.pieces.row) for part in parts) == len(pieces.row)
        if all_placed and len(fitted.row) == sequences:
            if len(pieces.row) > sequences:
                self.split = int(np.count_nonzero(np.bincount(pieces.sequence) > 1))
            return
        made = placed = np.bincount(pieces.sequence, minlength=sequences)
        if not all_placed:
            placed = np.zeros(sequences, np.int64)
            for part in parts:
                np.add.at(placed, part.pieces.sequence, 1)
        self.dropped = (placed == 0).nonzero()[0]
        self.split = int(np.count_nonzero((made > 1) & (placed > 0)))
        for name, spans in fitted.spans.items():
            self.kept[name] = np.zeros(sequences, np.int64)
            self.kept[name][fitted.sequence] = spans.length
            self.kept[name][self.dropped] = 0
        if (lacks_windows := (placed > 0) & (placed < made)).any():
            left = pieces_of(parts, lacks_windows)
            for name in filter(settings.in_windows, settings.axes):
                self.kept[name][lacks_windows] = 0
                np.add.at(self.kept[name], left.sequence, rejoin(left.sequence, left.spans[name]).added)

    def reports(self, lengths: Mapping[str, AxisLengths]) -> dict[str, AxisReport]:
        """A report for each axis, held to its `max_loss`."""
        reports = {name: self._report(name, axis.longest) for name, axis in lengths.items()}
        for name, report in reports.items():
            _check_loss(name, report, self.settings.axes[name].max_loss)
        return reports

    def _report(self, name: str, longest: Ints) -> AxisReport:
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
