"""A reading is a set of fields that has been tried on the sources. A question lists a few of them."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec
import numpy as np

from padcli.base.arrays import Ints
from padcli.base.words import counted, some, unused
from padcli.errors import DataError, PolicyError, QuestionError
from padcli.formats.base import SourceArray
from padcli.policy.render import inline
from padcli.policy.settings import Field, Location
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache, under_key
from padcli.sources.divide.dividers import PADDED
from padcli.sources.find.catalog import Catalog
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.scan import scan
from padcli.sources.tokenised import refuse_ignored_masks

UNREAD = "in no field of this reading"  # a reason for leaving arrays out
GAPS = "whole numbers with nulls, which dtype: float32 reads as NaN"
MIXED = "not all numbers"
_FIELDS_SHOWN = 8


class Reading:
    """Fields as a policy would state them, and the dataset that they give.

    The scan is made as if with `missing: drop`, so a sequence that a field lacks is marked, and is no error yet.
    """

    def __init__(
        self,
        fields: dict[str, dict[str, Any]],
        exclude: list[str],
        left_out: dict[str, list[str]],
        policy: Policy,
        catalog: Catalog,
        cache: ArrayCache,
        order: Mapping[str, Any] = {},
    ) -> None:
        """`left_out` has the names of what it does not read, by the reason. `order` has its settings of `sort_by`."""
        self.fields, self.exclude, self.left_out, self.order = fields, exclude, left_out, order
        self.moves_rows = False  # whether that order is seen to differ from the stored one
        self.unfit_keys: list[str] = []  # likelier ones for that order, which cannot be used
        self._policy, self._catalog, self._cache = policy.with_settings(order), catalog, cache
        self.dataset = scan(self.settings(), self._policy, catalog.without(exclude), cache, marks_missing=True)

    def settings(self) -> dict[str, Field]:
        """Each field with all its settings, the stated ones included."""
        return self._policy.with_inferred(self.fields).listed_fields()

    def scan(self, locations: Mapping[str, Location], policy: Policy) -> Dataset:
        """The dataset at these locations, among the arrays that this reading does not exclude."""
        return scan(locations, policy, self._catalog.without(self.exclude), self._cache)

    def require_one_dtype_each(self) -> None:
        """Raise a `MixedDtypesError` for a field whose sequences differ in dtype, unless it states one."""
        for name, field in self.dataset.fields.items():
            if not self.dataset.locations[name].dtype:
                field.dtype(name)

    def heeds_masks(self) -> bool:
        """Whether it may run: one that takes an attention mask for some other divider may not."""
        try:
            refuse_ignored_masks(self.settings(), self.dataset, self._catalog.without(self.exclude), self._policy)
        except PolicyError:
            return False
        return True

    def identity(self) -> frozenset[tuple[object, ...]]:
        """A key that is equal for two readings that divide the same arrays alike."""
        return frozenset(
            (frozenset((array.file, array.path) for array in field.origins), field.sequences.shapes.tobytes())
            for field in self.dataset.fields.values()
        )

    def with_group_labels(self) -> "Reading":
        """The reading with each field that has one value in each group made a label, unless all have."""
        labels: dict[str, dict[str, Any]] = {}
        for name, settings in self.fields.items():
            if "group_by" in settings and "dims" not in settings:
                with suppress(DataError):
                    labels |= self.with_fields({name: settings | {"dims": ()}}).fields
        if not labels or all(settings.get("dims") == () for settings in (self.fields | labels).values()):
            return self
        return self.with_fields(self.fields | labels)

    def with_fields(self, fields: dict[str, dict[str, Any]], order: Mapping[str, Any] = {}) -> "Reading":
        return Reading(fields, self.exclude, self.left_out, self._policy, self._catalog, self._cache, order)

    def without(self, patterns: list[str]) -> "Reading":
        """The reading with these patterns excluded too."""
        exclude = [*self.exclude, *patterns]
        return Reading(self.fields, exclude, self.left_out, self._policy, self._catalog, self._cache)

    def files(self) -> list[str]:
        """The files that its fields are read from."""
        arrays = (array for field in self.dataset.fields.values() for array in field.origins)
        return list(dict.fromkeys(array.outer_file for array in arrays))

    def policy(self) -> dict[str, Any]:
        """A whole policy: the one that was stated, with these fields."""
        stated = self._policy
        document: dict[str, Any] = {"fields": deepcopy(self.fields)}
        for (*above, key), value in stated.values.items():
            section = document
            for name in above:
                section = section.setdefault(name, {})
            section[key] = value
        if exclude := [*stated.top_level().exclude, *self.exclude]:
            document["exclude"] = exclude
        if len(self.dataset.missing):
            document["missing"] = "drop"
        plain: dict[str, Any] = msgspec.to_builtins(document)
        return plain

    def lengths(self) -> Ints:
        """The sequences' lengths on the first dimension that varies, in the first field where one does."""
        tables = [
            np.delete(field.sequences.shapes, self.dataset.missing, axis=0) for field in self.dataset.fields.values()
        ]
        columns: list[Ints] = [column for table in tables for column in table.T] or [np.ones(len(tables[0]), np.int64)]
        return next((column for column in columns if (column != column[:1]).any()), columns[0])

    def shape(self, name: str) -> str:
        """The shape of a field's sequences, with the range of each size that varies, as in "(143 to 635, 80)"."""
        shapes = np.delete(self.dataset.fields[name].sequences.shapes, self.dataset.missing, axis=0)
        ranges = zip(shapes.min(axis=0).tolist(), shapes.max(axis=0).tolist())
        return f"({', '.join(str(low) if low == high else f'{low} to {high}' for low, high in ranges)})"

    def _discards(self, name: str) -> str:
        """A phrase on the values of a field that it takes for padding; empty if there are none."""
        field, divider = self.dataset.fields[name], self.dataset.locations[name].divider
        if divider is None or divider[0] not in PADDED:
            return ""
        stored = sum(math.prod(array.shape) for array in field.origins if array.content == "numbers")
        lists = [array for array in field.origins if array.content != "numbers"]
        for array, elements in zip(lists, self._cache.elements(lists)):
            stored += int(under_key(elements, None, array).shapes.prod(axis=1).sum())
        discarded = stored - int(field.sequences.shapes.prod(axis=1).sum())
        return f"; discards {discarded:,} of {counted(stored, 'value')} as padding" if discarded else ""

    def lines(self) -> list[str]:
        """The lines that describe it in a question."""
        lengths, fields = self.lengths(), self.fields
        lines = [
            f"{counted(len(lengths), 'sequence')} of {lengths.min():,} to {lengths.max():,}, "
            f"in {counted(len(fields), 'field')}"
        ]
        for name in list(fields)[:_FIELDS_SHOWN]:
            stated = {key: value for key, value in fields[name].items() if value is not None}
            lines.append(f"{name}: {inline(stated)}  # shape {self.shape(name)}{self._discards(name)}")
        if len(fields) > _FIELDS_SHOWN:
            lines.append(f"and {some(list(fields)[_FIELDS_SHOWN:], 12)}")
        lines += [f"{key}: {inline(value)}" for key, value in self.order.items()]
        if self.moves_rows:
            lines.append("reorders the rows; add --set sort_by=false to keep their stored order")
        if self.unfit_keys:
            lines.append(f"cannot sort by {some(self.unfit_keys)}, where some values are null or cannot be read")
        if unread := self.left_out.get(UNREAD):
            lines.append(f"leaves out {some(unread)}")
        if gaps := self.left_out.get(GAPS):
            lines.append(f"leaves out {some(gaps)}; a field with dtype: float32 reads its nulls as NaN")
        if mixed := self.left_out.get(MIXED):
            lines.append(f"leaves out {some(mixed)} ({MIXED})")
        if self.exclude and not unread:
            lines.append(f"exclude: {inline(self.exclude[:_FIELDS_SHOWN])}")
        if missing := len(self.dataset.missing):
            lines.append(f"drops {counted(missing, 'sequence')} that a field lacks")
        return lines


def last_name(array: SourceArray) -> str:
    """The last name in an array's path."""
    return array.path.rpartition("/")[2]


def question(problem: str, readings: Sequence[Reading], sources: Sequence[str], policy: Policy) -> QuestionError:
    """The error that states the problem, lists the readings, and says how to choose one."""
    typed, file = shlex.join(sources), unused("pad.yaml")
    commands = [f"padcli init {typed} --reading {number} > {file}" for number in range(1, len(readings) + 1)]
    options = " (keep your other options)" if policy.values else ""
    then = [f"Check the shapes, run the command under the right reading{options}, and then:"]
    then.append(f"  padcli pad {typed} -c {file} -o OUT")
    error = QuestionError(_worded(problem, readings, commands, then))
    error.readings = [reading.policy() for reading in readings]
    policies = [f"policy = {stated!r}" for stated in error.readings]
    error.in_python = _worded(problem, readings, policies, ["Check the shapes, and pass the right reading's policy."])
    return error


def _worded(problem: str, readings: Sequence[Reading], choices: list[str], then: list[str]) -> str:
    """A question, with a line that chooses each reading, and the lines on what to do then."""
    lines = [f"{problem}. padcli will not guess."]
    for number, (reading, choice) in enumerate(zip(readings, choices), 1):
        first, *rest = reading.lines()
        lines += ["", f"  {number}. {first}", *(f"       {line}" for line in rest), f"     {choice}"]
    if readings:
        lines += ["", *then]
    example = 'fields: {x: {from: "{id}.npy"}} or fields: {x: {from: values, offsets: offsets}}'
    lines.append(f"{'If none is right, name' if readings else 'Name'} the fields in a policy, as in {example}.")
    return "\n".join(line if line.isprintable() else ascii(line)[1:-1] for line in lines)
