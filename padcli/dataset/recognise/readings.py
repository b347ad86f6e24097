"""A reading is a draft that has been spelt and scanned. A question lists a few of them."""

import shlex
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import msgspec
import numpy as np

from padcli.arrays import Ints
from padcli.dataset.dataset import Dataset
from padcli.dataset.recognise.drafts import LABEL, Context, Draft, dividers_in
from padcli.dataset.recognise.spelling import Spelling, spell
from padcli.dataset.scan import scan
from padcli.errors import DataError, QuestionError
from padcli.formats.base import SourceArray
from padcli.policy.render import inline
from padcli.policy.stated import Policy
from padcli.words import counted, some

_FIELDS_SHOWN = 8


class Reading(NamedTuple):
    spelling: Spelling
    dataset: Dataset  # with any sequence that a field lacks marked as missing
    left_out: dict[str, list[str]]  # names, by the reason

    def policy(self, stated: Policy) -> dict[str, Any]:
        """A whole policy: the one that was stated, with these fields."""
        document: dict[str, Any] = {"fields": deepcopy(self.spelling.fields)}
        for (*above, key), value in stated.values.items():
            section = document
            for name in above:
                section = section.setdefault(name, {})
            section[key] = value
        if exclude := [*stated.general().exclude, *self.spelling.exclude]:
            document["exclude"] = exclude
        if len(self.dataset.missing):
            document["missing"] = "drop"
        plain: dict[str, Any] = msgspec.to_builtins(document)
        return plain

    def lengths(self) -> Ints:
        """Along the first dimension that varies, in the first field where one does."""
        tables = [
            np.delete(field.sequences.shapes, self.dataset.missing, axis=0) for field in self.dataset.fields.values()
        ]
        columns: list[Ints] = [column for table in tables for column in table.T] or [np.ones(len(tables[0]), np.int64)]
        return next((column for column in columns if (column != column[:1]).any()), columns[0])

    def lines(self) -> list[str]:
        """As a question shows it."""
        lengths, fields = self.lengths(), self.spelling.fields
        lines = [
            f"{counted(len(lengths), 'sequence')} of {lengths.min():,} to {lengths.max():,}, "
            f"in {counted(len(fields), 'field')}"
        ]
        for name in list(fields)[:_FIELDS_SHOWN]:
            lines.append(f"{name}: {inline({key: value for key, value in fields[name].items() if value is not None})}")
        if len(fields) > _FIELDS_SHOWN:
            lines.append(f"and {some(list(fields)[_FIELDS_SHOWN:], 12)}")
        if unread := self.left_out.get(UNREAD):
            lines.append(f"leaves out {some(unread)}")
        if missing := len(self.dataset.missing):
            lines.append(f"drops {counted(missing, 'sequence')} that a field lacks")
        return lines


UNREAD = "in no field of this reading"


def tried(draft: Draft, left_out: dict[str, list[str]], context: Context) -> Reading | None:
    """None if it cannot be spelt. It raises whatever the scan finds wrong."""
    if not (spelling := spell(draft, context)) or not spelling.fields:
        return None
    dataset = scanned(spelling, context)
    left_out = {why: list(names) for why, names in left_out.items()}
    read = {array for group in draft.layouts for array in group.arrays}
    candidates = draft.grid.candidates
    unread = draft.unread()
    read.update(unread, (a for layout in draft.layouts.values() for group in dividers_in(layout) for a in group.arrays))
    for array in candidates.take((~candidates.solid).nonzero()[0]):
        if array not in read:
            left_out.setdefault("text" if array.content == "text" else "single numbers", []).append(last_name(array))
    for group, why in draft.spare.items():
        left_out.setdefault(why, []).append(last_name(group.first))
    if spelling.unusable_keys:
        left_out.setdefault("not numbers", []).extend(spelling.unusable_keys)
    if unread:
        left_out[UNREAD] = [array.path for array in unread]
    return Reading(spelling, dataset, {why: list(dict.fromkeys(names)) for why, names in left_out.items()})


def scanned(spelling: Spelling, context: Context) -> Dataset:
    lenient = context.policy.with_settings({"missing": "drop"})
    fields = {name: lenient.field(name, settings) for name, settings in spelling.fields.items()}
    return scan(fields, lenient, context.catalog.without(spelling.exclude), context.cache)


def with_group_labels(reading: Reading, context: Context) -> Reading:
    """A field that has one value in each group is a label, if another field is left to be the sequence."""
    fields, labels = reading.spelling.fields, {}
    for name, settings in fields.items():
        if "group_by" in settings and "dims" not in settings:
            try:
                scanned(reading.spelling._replace(fields={name: settings | LABEL}), context)
            except DataError:
                continue
            labels[name] = settings | LABEL
    if not labels or all(settings.get("dims") == () for settings in (fields | labels).values()):
        return reading
    spelling = reading.spelling._replace(fields=fields | labels)
    return reading._replace(spelling=spelling, dataset=scanned(spelling, context))


def last_name(array: SourceArray) -> str:
    return array.path.rpartition("/")[2]


def question(problem: str, readings: Sequence[Reading], sources: Sequence[str], policy: Policy) -> QuestionError:
    lines = [f"{problem}. padcli will not guess."]
    for number, reading in enumerate(readings, 1):
        first, *rest = reading.lines()
        lines += ["", f"  {number}. {first}", *(f"       {line}" for line in rest)]
    if readings:
        typed = shlex.join(sources)
        options = " (keep your other options)" if policy.values else ""
        lines += ["", f"Save the right one as a policy{options}, and pad with that:"]
        lines += [f"  padcli init {typed} --reading 1 > pad.yaml", f"  padcli pad {typed} -c pad.yaml -o OUT"]
    example = 'fields: {x: {from: "{id}.npy"}} or fields: {x: {from: values, offsets: offsets}}'
    lines.append(f"{'If none is right, name' if readings else 'Name'} the fields in a policy, as in {example}.")
    error = QuestionError("\n".join(line if line.isprintable() else ascii(line)[1:-1] for line in lines))
    error.readings = [reading.policy(policy) for reading in readings]
    return error
