"""The planning steps, in order."""

from collections.abc import Callable, Mapping

from padcli.errors import DataError
from padcli.plan.arrange import arrange
from padcli.plan.capacity import MANY_ROWS, check_memory
from padcli.plan.cuts import count_windows, split, with_followers
from padcli.plan.fitting import Fitting, WithoutTargets
from padcli.plan.lengths import ShapeTable
from padcli.plan.losses import Losses
from padcli.plan.packed_rows import in_concatenated_rows, in_packed_rows
from padcli.plan.pieces import Pieces, Plan
from padcli.plan.widths import choose_buckets, needed
from padcli.policy.settings import Settings

# May refuse a plan before its rows are made. It is told the least number that will be full, and the axes' limits.
RowsCheck = Callable[[int, Mapping[str, int]], None]


def make_plan(
    data: ShapeTable, settings: Settings, without_targets: WithoutTargets, check_rows: RowsCheck | None = None
) -> Plan:
    """The plan for these shapes. All that is random in it comes from `settings.seed`."""
    fitting = Fitting(data, settings, without_targets)
    limits, reasons = fitting.limits, fitting.reasons
    if not len(fitting.pieces.row):
        raise _nothing_left(data, list(reasons))
    pieces = _in_rows(fitting.pieces, settings, limits, check_rows)
    buckets: list[int] = []
    for name, axis in settings.axes.items():
        if axis.buckets:
            buckets = choose_buckets(needed(pieces, settings, name), settings, name, limits)
    parts, batches = arrange(pieces, settings, limits, buckets)
    if not parts:
        raise _nothing_left(data, [*reasons, "last: drop"])
    losses = Losses(data.sequences, fitting.pieces, pieces, parts, settings)
    if in_last_batches := len(losses.dropped) - sum(reasons.values()):
        reasons["last: drop"] = in_last_batches
    reordered = (
        any(axis.packed and axis.pack != "concat" for axis in settings.axes.values())
        or settings.batch.order not in (None, "source")
        or any(part.widths != parts[0].widths for part in parts)
    )
    reports = losses.reports(fitting.lengths)
    return Plan(
        data.sequences, parts, batches, losses.dropped, reasons, reports, losses.kept, limits, buckets, reordered
    )


def _in_rows(pieces: Pieces, settings: Settings, limits: Mapping[str, int], check_rows: RowsCheck | None) -> Pieces:
    """Split and pack. A few sequences can make very many rows, so those are counted first."""

    def check(rows: int, name: str) -> None:
        if rows >= MANY_ROWS:
            if check_rows:
                check_rows(rows - len(pieces.row), limits)
            check_memory(rows, name, settings)

    for name, axis in settings.axes.items():
        width = limits[name]
        if axis.truncate == "split":
            windows = count_windows(pieces.spans[name].length, name, axis, width)
            check(int(windows.sum()), name)
            pieces = with_followers(split(pieces, name, axis, width, windows), settings)
        if axis.pack == "concat":
            check(int(pieces.spans[name].length.sum()) // width, name)
            pieces = in_concatenated_rows(pieces, settings, name, width)
        elif axis.packed:
            pieces = in_packed_rows(pieces, settings, name, width)
    return pieces


def _nothing_left(data: ShapeTable, reasons: list[str]) -> DataError:
    return DataError(
        f"No row is left: all {data.sequences:,} sequences are dropped by {' and '.join(reasons)}. Loosen that setting."
    )
