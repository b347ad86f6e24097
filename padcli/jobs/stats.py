"""`padcli stats`: the count, mean, standard deviation and range of each float feature, with no padding in them."""

from collections.abc import Sequence
from functools import partial, reduce
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import DType, Sizes, flat_sizes
from padcli.base.stamps import blaming_changes
from padcli.columns.boxes import Boxes, in_slabs, shares_of
from padcli.columns.copy import MisfitError, Reader
from padcli.errors import DataError
from padcli.formats.scratch import Scratch
from padcli.jobs.inputs import Inputs
from padcli.jobs.survey import Survey, open_sources
from padcli.kernel.moments import Features, Moments
from padcli.policy.settings import Value
from padcli.policy.stated import Policy
from padcli.policy.statistics import has_statistics, require_pooled_dimension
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
    inputs = Inputs.of(sources, policy, workers)
    with TemporaryDirectory(prefix="padcli-") as scratch, blaming_changes(inputs.check_unchanged):
        survey = open_sources(inputs, policy, workers, Scratch(scratch))
        floats = [name for name, pad_values in survey.pad_values.items() if pad_values.dtype.kind == "f"]
        for name in floats.copy():
            field, shape = survey.settings.fields[name], tuple(survey.fixed[name].values())
            if name in spared and not has_statistics(field, shape):
                floats.remove(name)
            else:
                require_pooled_dimension(name, field, shape)
        survey.dataset.prepare_readers(survey.settings.fields, reordered=False)
        report = {name: _entry(survey, name, workers) for name in floats}
    inputs.check_unchanged()
    return report


def _entry(survey: Survey, name: str, workers: Workers) -> dict[str, Any]:
    data, own, shape = survey.measured, survey.settings.fields[name], tuple(survey.fixed[name].values())
    fixed, ignore = list(flat_sizes(survey.fixed[name], data.inner.get(name))), own.ignore if own.has_targets else None
    dtype = survey.composed.source_dtype(name, survey.pad_values[name].dtype)
    field = _Field(name, survey.whole_reader(name, dtype), fixed, dtype, ignore)
    boxes = _whole_boxes(survey, name)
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


def _whole_boxes(survey: Survey, name: str) -> Boxes:
    """Boxes that hold all of a field's elements, none of them empty or too large to read at once."""
    data, inner = survey.measured, survey.measured.inner.get(name)
    shapes, fixed = data.before_shorten.get(name, data.shapes[name]), flat_sizes(survey.fixed[name], inner)
    numbers = np.delete(np.arange(data.sequences), data.missing)
    if inner is not None:
        shapes = inner.flat_shapes(shapes)
    extent: Sizes = [fixed[dim] if dim in fixed else shapes[numbers, dim] for dim in range(shapes.shape[1])]
    corner: Sizes = [0] * len(extent)
    boxes = Boxes(numbers, numbers, corner, extent, corner).without_empty()
    ragged = [dim for dim in range(len(extent)) if dim not in fixed]
    return in_slabs(boxes, ragged[0], _NUMBERS_A_READ)[1] if ragged else boxes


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
