"""`padcli stats`: the count, mean, standard deviation and range of each float feature, with no padding in them."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from padcli.base.arrays import DType, as_column, flat_sizes, product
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


class _Share(NamedTuple):
    """Some sequences of a field, whose moments one task finds."""

    field: _Field
    boxes: Boxes

    @property
    def nbytes(self) -> int:
        return 4 * int(as_column(product(self.boxes.extent), len(self.boxes.sequence)).sum())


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
        report = _entries(survey, floats, workers)
    found.check_unchanged()
    return report


def _entries(survey: Survey, names: list[str], workers: Workers) -> dict[str, dict[str, Any]]:
    fields, data = {name: _field(survey, name) for name in names}, survey.shapes
    shares = [share for name in names for share in _shares(survey, fields[name])]
    shapes = {name: tuple(survey.fields[name].fixed.values()) for name in names}
    moments = {name: Moments.of(np.empty((0, math.prod(shape)))) for name, shape in shapes.items()}

    def name_of(share: _Share) -> str:
        return data.name(int(share.boxes.sequence[0]), share.field.name)

    try:
        for name, own in workers.map(_moments_of, shares, attrgetter("nbytes"), name_of):
            moments[name] = moments[name].merged(own)
    except MisfitError as error:
        name, number, value, _ = error.args
        raise DataError(
            f"Field '{name}' has {value} in {data.name(number, name)}, so it has no mean or std. Mend the data, or "
            f"give the field ignore: {value} to count that value as missing."
        ) from None
    for name, own in moments.items():
        if not np.isfinite(own.squares[own.least < own.most]).all():
            raise DataError(f"The values of field '{name}' are too far apart for float64. Scale them, or leave it out.")
    entries = {name: own.as_entry(shapes[name]) for name, own in moments.items()}
    for name, entry in entries.items():
        if channels := survey.settings.fields[name].channels:
            entry["channels"] = list(channels)
    return entries


def _field(survey: Survey, name: str) -> _Field:
    own, rows = survey.settings.fields[name], survey.fields[name]
    dtype, ignore = exact_dtype(survey.table.columns[name], own, rows.dtype), own.ignore if own.has_targets else None
    fixed = list(flat_sizes(rows.fixed, rows.inner))
    return _Field(name, survey.open(name, shortened=False, dtype=dtype), fixed, dtype, ignore)


def _shares(survey: Survey, field: _Field) -> list[_Share]:
    rows, column = survey.fields[field.name], survey.table.columns[field.name]
    boxes = whole_boxes((column.before_shorten or column).shapes, survey.shapes.missing, rows.fixed, rows.inner)
    if ragged := [dim for dim in range(len(boxes.extent)) if dim not in field.fixed]:
        _, boxes = in_slabs(boxes, ragged[0], _NUMBERS_A_READ)  # so that none is too large to read at once
    return [_Share(field, boxes.take(own)) for own in shares_of(boxes, _NUMBERS_A_TASK)]


def _moments_of(shares: Sequence[_Share]) -> list[tuple[str, Moments]]:
    """On a worker: the name of each share's field, and its moments."""
    results = []
    for field, share in shares:
        reads = map(share.take, shares_of(share, _NUMBERS_A_READ))
        moments = reduce(Moments.merged, (own for boxes in reads for own in _in_blocks(field, boxes)))
        results.append((field.name, moments))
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
