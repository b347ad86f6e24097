"""Plan for sources, with the checks that need their values or the output's disk."""

import math
import os
import shutil
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from padcli.arrays import Ints
from padcli.errors import DataError
from padcli.filenames import RECORDS
from padcli.jobs.survey import Survey
from padcli.kernel.boxes import Boxes
from padcli.kernel.labels import TargetCounter, count_targets, shares_of
from padcli.kernel.transfer import Reader
from padcli.plan.capacity import FEWER_ROWS
from padcli.plan.pieces import Plan
from padcli.plan.planner import make_plan
from padcli.plan.related import refuse_misaligned
from padcli.words import size
from padcli.workers import Workers

_ELEMENTS_A_TASK = 2**23


def plan_sources(survey: Survey, reader_of: Callable[[str], Reader], workers: Workers, out: str | None = None) -> Plan:
    """The plan for an output at `out`. `reader_of` is asked only for a field with `ignore` that loses elements."""
    data, settings, reader_of = survey.measured, survey.settings, cache(reader_of)

    def count_in(name: str, boxes: Boxes) -> Ints:
        reader, ignore = reader_of(name), settings.fields[name].ignore
        tasks = []
        for share in map(boxes.take, shares_of(boxes, _ELEMENTS_A_TASK)):
            tasks.append(
                partial(count_targets, reader if workers.local else reader.only(share.sequence), share, ignore)
            )
        return np.concatenate(list(workers.run(tasks)))

    refuse_misaligned(data, settings)
    counter = TargetCounter(data, settings, count_in)
    plan = make_plan(data, settings, counter.without_targets, partial(_check_disk, survey, out) if out else None)
    labels = [name for name, field in settings.fields.items() if field.has_targets]
    return plan._replace(targets_lost={name: counter.lost(name, plan) for name in labels})


def _check_disk(survey: Survey, out: str, rows: int, limits: Mapping[str, int]) -> None:
    """Refuse by a lower bound, before planning takes the memory. The exact size is checked once there is a plan."""
    needed = rows * _least_row_bytes(survey, limits)
    total, _, free = shutil.disk_usage(out)
    if not total or needed <= free:
        return
    staged = sum(os.lstat(path).st_size for path in Path(out, RECORDS).rglob("*"))  # a killed run's parts are kept
    if needed <= free + staged:
        return
    settings = survey.settings
    name, dim = next(
        (name, dim)
        for name, field in settings.fields.items()
        for dim, axis in field.ragged.items()
        if settings.in_windows(axis)
    )
    lengths = survey.measured.shapes[name][:, dim]
    raise DataError(
        f"The output would have over {rows:,} rows and needs at least {size(needed)}, and its disk has only "
        f"{size(free)} of space free. The longest sequence is {survey.measured.name(int(lengths.argmax()), name)}, "
        f"with {lengths.max():,}. {FEWER_ROWS}"
    )


def _least_row_bytes(survey: Survey, limits: Mapping[str, int]) -> int:
    """The size of a full window's row. Sidecars are never compressed."""
    settings = survey.settings
    sidecars = 8 * (1 + sum(len(field.ragged) for field in settings.fields.values()))
    if settings.output.codec != "none":
        return sidecars
    widths = dict(limits)
    if any(axis.width_varies for axis in settings.axes.values()):
        widths = {name: width if settings.in_windows(name) else 1 for name, width in limits.items()}
    return sidecars + sum(
        math.prod(widths[dim] if isinstance(dim, str) else dim for dim in survey.shape(name)) * values.dtype.itemsize
        for name, values in survey.pad_values.items()
    )
