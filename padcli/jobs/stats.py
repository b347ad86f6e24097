"""`padcli stats`: the count, mean, standard deviation and range of each float feature, with no padding in them."""

from collections.abc import Sequence
from functools import partial, reduce
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import DType, flat_sizes
from padcli.base.stamps import blaming_changes
from padcli.columns.boxes import Boxes, in_slabs, shares_of, whole_boxes
from padcli.columns.copy import MisfitError, Reader
from padcli.errors import DataError
from padcli.formats.scratch import Scratch
from padcli.jobs.early_checks import check_policy
from padcli.kernel.moments import Features, Moments
from padcli.policy.settings import Value
from padcli.policy.stated import Policy
from padcli.policy.statistics import has_statistics, require_pooled_dimension
from padcli.sources import find_sources
from padcli.steps import survey_of
from padcli.steps.survey import Survey, exact_dtype
from padcli.workers import TASK_BYTES, Workers

_NUMBERS_A_READ = 2**19
_NUMBERS_A_TASK = TASK_BYTES // 4  # whatever the workers, so that the moments are always merged alike


class _Field(NamedTuple):
    """What a task needs to read a field."""

    name: str
    reader: Reader
    fixed: list[int]
    dtype: DType
    ignore: Value | None


def stats(sources: Sequence[str], policy: Policy, workers: Workers) -> dict[str, dict[str, Any]]:
    """The statistics of each float field, over all its elements before any cut."""
    spared = [name for name in policy.names["fields"] if policy.field(name).normalize is False]
    policy = policy.without("normalize", "fill_nan")
    check_policy(policy)
    found = find_sources(sources, policy, workers)
    with TemporaryDirectory(prefix="padcli-") as scratch, blaming_changes(found.check_unchanged):
        survey = survey_of(*found.open(policy, workers, Scratch(scratch)))
        floats = [name for name, rows in survey.fields.items() if rows.dtype.kind == "f"]
        for name in floats.copy():
            field, shape = survey.settings.fields[name], tuple(survey.fields[name].fixed.values())
            if name in spared and not has_statistics(field, shape):
                floats.remove(name)
            else:
                require_pooled_dimension(name, field, shape)
        report = {name: _entry(survey, name, workers) for name in floats}
    found.check_unchanged()
    return report


def _entry(survey: Survey, name: str, workers: Workers) -> dict[str, Any]:
    data, own, rows, column = (
        survey.shapes,
        survey.settings.fields[name],
        survey.fields[name],
        survey.table.columns[name],
    )
    shape, fixed = tuple(rows.fixed.values()), list(flat_sizes(rows.fixed, rows.inner))
    dtype, ignore = exact_dtype(column, own, rows.dtype), own.ignore if own.has_targets else None
    field = _Field(name, survey.open(name, shortened=False, dtype=dtype), fixed, dtype, ignore)
    boxes = whole_boxes((column.before_shorten or column).shapes, data.missing, rows.fixed, rows.inner)
    if ragged := [dim for dim in range(len(boxes.extent)) if dim not in fixed]:
        _, boxes = in_slabs(boxes, ragged[0], _NUMBERS_A_READ)  # so that none is too large to read at once
    shares = list(map(boxes.take, shares_of(boxes, _NUMBERS_A_TASK)))

    def name_of(share: Boxes) -> str:
        return data.name(int(share.sequence[0]), name)

    moments = Moments.of(np.empty((0, int(np.prod(shape)))))
    try:
        for share in workers.map(partial(_moments_of, field), shares, lambda share: TASK_BYTES, name_of):
            moments = moments.merged(share)
    except MisfitError as error:
        _, number, value, _ = error.args
        raise DataError(
            f"Field '{name}' has {value} in {data.name(number, name)}, so it has no mean or std. Mend the data, or "
            f"give the field ignore: {value} to count that value as missing."
        ) from None
    if not np.isfinite(moments.squares[moments.least < moments.most]).all():
        raise DataError(f"The values of field '{name}' are too far apart for float64. Scale them, or leave it out.")
    return moments.as_entry(shape)


def _moments_of(field: _Field, shares: Sequence[Boxes]) -> list[Moments]:
    """On a worker: the moments of each share."""
    results = []
    for share in shares:
        reads = map(share.take, shares_of(share, _NUMBERS_A_READ))
        results.append(reduce(Moments.merged, (moments for boxes in reads for moments in _in_blocks(field, boxes))))
    return results


def _in_blocks(field: _Field, boxes: Boxes) -> list[Moments]:
    features, results = Features.read(field.reader, boxes, field.fixed, field.dtype, field.name), []
    ignore = field.ignore
    if isinstance(ignore, float) and field.dtype.kind == "f":
        ignore = float(field.dtype.type(ignore))  # as the source rounds it
    for rows in features.blocks():
        results.append(moments := Moments.of(features.as_floats(rows), ignore))
        for extremes, value in ((moments.least, -np.inf), (moments.most, np.inf)):
            if (extremes == value).any():
                row = rows.start + int((features.table[rows] == value).any(axis=1).argmax())
                number = boxes.sequence[features.bounds.searchsorted(row, "right") - 1]
                raise MisfitError(field.name, int(number), str(value), "")
    return results
