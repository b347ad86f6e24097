"""Refuse an output that cannot fit on its disk, before it is planned in full or written."""

import os
from collections.abc import Mapping
from pathlib import Path

from padcli.base.disk import RECORDS, free_bytes
from padcli.base.words import size
from padcli.errors import DataError
from padcli.kernel.output_arrays import ArrayForm
from padcli.outputs.parts import PartArrays, lack_of_room
from padcli.plan.planner import FEWER_ROWS
from padcli.steps.survey import Survey


def check_room_for_rows(survey: Survey, out: str, rows: int, limits: Mapping[str, int]) -> None:
    """Raise if so many full windows cannot fit on the disk. It runs before planning them takes the memory."""
    needed = rows * _least_row_bytes(survey, limits)
    free = free_bytes(out)
    if needed <= free:
        return
    staged = sum(os.lstat(path).st_size for path in Path(out, RECORDS).rglob("*"))  # a killed run's parts are kept
    if needed <= free + staged:
        return
    longest = _longest_sentence(survey, list(filter(survey.settings.in_windows, survey.settings.axes)))
    raise DataError(
        f"The output would have over {rows:,} rows and needs at least {size(needed)}, and its disk has only "
        f"{size(free)} of space free.{longest} {FEWER_ROWS}"
    )


def check_room(survey: Survey, folder: str, parts: list[PartArrays[ArrayForm]], shared: bool) -> None:
    """Raise if the parts cannot fit on the disk. `shared` says that several workers may write to one file."""
    if lack := lack_of_room(folder, parts, survey.settings.output, shared):
        needed, free = lack
        raise DataError(
            f"The output needs at least {size(needed)}, and its disk has only {size(free)} of space free."
            f"{_longest_sentence(survey, list(survey.settings.axes))} "
            "Free some, or pad less: use buckets, pack or compression, or else lower length with truncate."
        )


def _longest_sentence(survey: Survey, axes: list[str]) -> str:
    """A sentence that names the longest sequence on any of these axes; empty if no field has them."""
    shapes = survey.shapes
    candidates = [
        (name, shapes.shapes[name][:, dim])
        for name, field in survey.settings.fields.items()
        for dim, axis in field.ragged.items()
        if axis in axes
    ]
    if not candidates:
        return ""
    name, lengths = max(candidates, key=lambda candidate: int(candidate[1].max()))
    return f" The longest sequence is {shapes.name(int(lengths.argmax()), name)}, with {lengths.max():,}."


def _least_row_bytes(survey: Survey, limits: Mapping[str, int]) -> int:
    """The size of a full window's row. Sidecars are never compressed."""
    settings = survey.settings
    row_bytes = 8 * (1 + sum(len(field.ragged) for field in settings.fields.values()))
    if settings.output.codec != "none":
        return row_bytes
    widths = dict(limits)
    if any(axis.width_varies for axis in settings.axes.values()):
        widths = {name: width if settings.in_windows(name) else 1 for name, width in limits.items()}
    return row_bytes + survey.row_bytes(widths)
