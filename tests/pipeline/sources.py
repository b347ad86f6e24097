"""Save a draw's columns in any container and layout, joined in any way, and write the policy that finds them."""

import json
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import padcli
from padcli.saving import kinds
from tests.pipeline.steps import ragged_dims
from tests.support.datasets import CONTAINERS, LAYOUTS, NO_EMPTY_SEQUENCES, new_path, objects, save_hdf5, save_npz
from tests.support.tables import TABLES, save_csv

_FLAT = [name for name in LAYOUTS if not name.startswith(("group_by", "shapes"))]


class Stored(NamedTuple):
    """A column, with the masks and further channels that must be stored as it is."""

    name: str
    dims: list
    masks: list


class Saved(NamedTuple):
    columns: dict  # with the sequences that some field lacks
    policy: dict  # for the reference
    located: dict  # for padcli
    missing: tuple = ()
    ids: list | None = None
    lists: tuple = ()  # the columns that are stored as lists


def stored_columns(policy):
    stored = {}
    for name, field in policy["fields"].items():
        if "channels" in field:
            first, *others = field["channels"]
            stored[first] = Stored(first, field["dims"][:-1], [*others, *field.get("where", ())])
            continue
        items = [item for item in field.get("concatenate", ()) if isinstance(item, dict)] or [{"from": name}]
        for item in items:
            of_field = field.get("where", []) if item is items[0] else []  # they lie as the first item does
            masks = [*item.get("where", ()), *of_field]
            own = stored.setdefault(item["from"], Stored(item["from"], field["dims"], []))
            own.masks.extend(mask for mask in masks if mask not in own.masks)
    return list(stored.values())


def located(policy, pattern_of, layout_of=lambda name: {}):
    """The policy with a pattern for each column's name, the settings of its layout, and its statistics in a file."""
    policy, statistics = deepcopy(policy), {}
    for name, field in policy["fields"].items():
        items = [item for item in field.get("concatenate", ()) if isinstance(item, dict)]
        for own in items or [field]:
            column = _first_column(name, own)
            own |= (
                {"channels": list(map(pattern_of, own["channels"]))}
                if "channels" in own
                else {"from": pattern_of(column)}
            )
            own |= layout_of(column)
        for own in [field, *items]:
            own |= {"where": list(map(pattern_of, own["where"]))} if "where" in own else {}
        if "normalize" in field:
            statistics[name], field["normalize"] = field["normalize"], "stats.json"
    Path("stats.json").write_text(json.dumps(statistics))
    return policy | {"shorten": {pattern_of(name): rule for name, rule in policy.get("shorten", {}).items()}}


def _first_column(name, settings):
    """The column that a field or an item reads first."""
    items = [item["from"] for item in settings.get("concatenate", ()) if isinstance(item, dict)]
    return (items or settings.get("channels") or [settings.get("from", name)])[0]


def _shards(dice, count):
    return np.array_split(np.arange(count), min(dice.upto(3, 1), count))


def _is_uneven(column):
    return isinstance(column[0], list)


def _is_blank(sequence, dims):
    """Whether a sequence is what `optional` gives: of length 0 on every axis."""
    if isinstance(sequence, list):
        return not sequence
    lengths = [size for size, axis in zip(sequence.shape, dims) if axis != "_"]
    return bool(lengths) and not any(lengths)


def _lies_alike(stored, columns):
    """Whether one divider serves the column and its masks."""
    masks = stored.masks if stored.dims else []
    return all(list(map(len, columns[mask])) == list(map(len, columns[stored.name])) for mask in masks)


def _fits_lists(stored, columns):
    """Whether Arrow has its dtype, and nested lists keep its shapes."""
    column = columns[stored.name]
    if _is_uneven(column):
        return True
    are_filled = [sequence.size > 0 for sequence in column]
    is_plain = ragged_dims(stored._asdict()) == [0] and any(are_filled)
    return column[0].dtype.kind != "c" and (all(are_filled) or is_plain)


def _native(column):
    if _is_uneven(column):
        return [[one.tolist() for one in lists] for lists in column]
    return [sequence.astype(sequence.dtype.newbyteorder("="))[()] for sequence in column]


def _state_dtypes(columns, policy):
    """Text and Python's lists have no dtypes, so each field states its own."""
    for name, field in policy["fields"].items():
        column = columns[_first_column(name, field)]
        sample = next(one for lists in column for one in lists) if _is_uneven(column) else column[0]
        field.setdefault("dtype", sample.dtype.name)


def _hide_key(dice, policy, beside):
    """Half of the time, sort by a column that no field reads, if it lies `beside` a column on its axis."""
    fields = policy["fields"]
    if "key" in fields and dice.chance(0.5):
        others = [one for one in beside if one.name != "key"]
        if any(fields["key"]["dims"] == [axis for axis in one.dims if axis != "_"][:1] for one in others):
            del fields["key"]


class InArrays:
    """Shards of arrays, with any divider. They are joined by position."""

    @staticmethod
    def fits(columns, policy):
        return "lists" not in columns

    @staticmethod
    def save(dice, columns, policy):
        count, stored = len(next(iter(columns.values()))), stored_columns(policy)
        is_small = sum(one.size for column in columns.values() for one in column) < 200
        containers = [name for name in CONTAINERS if is_small or "zarr" not in name]
        container = dice.pick(*containers) if all(_lies_alike(one, columns) for one in stored) else "npy"
        layouts = {one.name: InArrays._layout(dice, one, columns, container) for one in stored}
        for number, rows in enumerate(_shards(dice, count)):
            arrays = {}
            for one in stored:
                for name in [*one.masks, one.name]:
                    sequences, kind = [columns[name][row] for row in rows], layouts[one.name]
                    if kind in LAYOUTS:
                        arrays[name], arrays[f"{one.name}_by"] = LAYOUTS[kind](sequences)
                    else:
                        arrays[name] = np.stack(sequences) if kind == "rows" else objects(sequences)
            CONTAINERS[container](f"data/shard-{number}", arrays)

        def layout_of(name):
            if layouts[name] in LAYOUTS:
                return {layouts[name].split()[0]: f"**/{name}_by"}
            return {"rows": True} if layouts[name] == "rows" else {}

        return Saved(columns, policy, located(policy, "**/{}".format, layout_of))

    @staticmethod
    def _layout(dice, stored, columns, container):
        column, ragged = columns[stored.name], ragged_dims(stored._asdict())
        if not ragged:
            return "rows"
        if not _lies_alike(stored, columns) or (container == "npy" and dice.chance(0.3)):
            return "objects"
        if ragged != [0]:
            return "shapes"
        return dice.pick(*(kind for kind in _FLAT if all(map(len, column)) or kind not in NO_EMPTY_SEQUENCES))


class InTables:
    """Shards of one table, with a row for each sequence."""

    @staticmethod
    def fits(columns, policy):
        return all(_fits_lists(one, columns) for one in stored_columns(policy))

    @staticmethod
    def save(dice, columns, policy):
        _hide_key(dice, policy, stored_columns(policy))
        if (kind := dice.pick(*TABLES)) == "jsonl" or "lists" in columns:
            _state_dtypes(columns, policy)
        table = {name: _native(column) for name, column in columns.items()}
        for number, rows in enumerate(_shards(dice, len(next(iter(table.values()))))):
            TABLES[kind](f"data/part-{number}", {name: [column[row] for row in rows] for name, column in table.items()})
        return Saved(columns, policy, located(policy, str), lists=tuple(columns))


class InPython:
    """What `padcli.save` makes of an example at a time."""

    fits = InTables.fits

    @staticmethod
    def save(dice, columns, policy):
        _hide_key(dice, policy, stored_columns(policy))
        with patch.object(kinds, "BATCH_BYTES", dice.pick(1, 1000, 10**6)):
            padcli.save((dict(zip(columns, row)) for row in zip(*columns.values())), "data")
        return Saved(columns, policy, located(policy, str), lists=tuple(columns))


class ById:
    """Each column in its own way, joined by id: a file for each sequence or step, a table's rows, or a long table."""

    @staticmethod
    def fits(columns, policy):
        return True

    @staticmethod
    def save(dice, columns, policy):
        _state_dtypes(columns, policy)
        ways = {one.name: dice.pick(*ById._ways(one, columns, policy)) for one in stored_columns(policy)}
        _hide_key(dice, policy, [one for one in stored_columns(policy) if ways[one.name] is ById._in_groups])
        lead, *others = stored = stored_columns(policy)
        count, missing, lacking = len(columns[lead.name]), (), None
        if others and dice.chance(0.3):  # a further sequence, which one column lacks
            at, copied, lacking = dice.upto(count), dice.upto(count - 1), dice.pick(*others).name
            columns = {name: [*column[:at], column[copied], *column[at:]] for name, column in columns.items()}
            count, missing = count + 1, (at,)
            policy["missing"] = "drop"
        ids = np.sort(dice.rng.choice(dice.pick(2 * count, 2**40), count, replace=False)).tolist()
        ids = [f"p{number:013}" for number in ids] if dice.chance(0.3) else ids
        patterns, layouts = {}, {}
        for one in stored:
            numbers = [number for number in range(count) if one.name != lacking or number not in missing]
            filled = [number for number in numbers if not _is_blank(columns[one.name][number], one.dims)]
            is_optional = one is not lead and not lacking and 0 < len(filled) < count and _lies_alike(one, columns)
            numbers = filled if is_optional else numbers
            own = {name: [columns[name][number] for number in numbers] for name in (one.name, *one.masks)}
            if key := ways[one.name] is ById._in_groups and ById._key_of(one, policy):
                own[key] = [columns[key][number] for number in numbers]
            pattern, layouts[one.name] = ways[one.name](dice, one.name, own, [ids[n] for n in numbers], one is lead)
            layouts[one.name] |= {"optional": True} if is_optional else {}
            patterns |= {name: pattern.replace("NAME", name) for name in (one.name, *one.masks)}
            if ways[one.name] is ById._in_groups:
                ById._governing(one, policy).setdefault("sort_by", False)
        if lacking:
            for name in next([one.name, *one.masks] for one in others if one.name == lacking):
                lost = columns[name][missing[0]]
                columns[name][missing[0]] = [] if isinstance(lost, list) else np.zeros((0,) * lost.ndim, lost.dtype)
        lists = tuple(name for name, way in ways.items() if way is ById._in_rows)
        return Saved(columns, policy, located(policy, patterns.get, layouts.get), missing, list(map(str, ids)), lists)

    @staticmethod
    def _governing(stored, policy):
        axes = policy["axes"]
        return axes[axes[stored.dims[0]]["follows"] or stored.dims[0]]

    @staticmethod
    def _key_of(stored, policy):
        return ById._governing(stored, policy).get("sort_by")

    @staticmethod
    def _ways(stored, columns, policy):
        column = columns[stored.name]
        if _is_uneven(column):
            return [ById._in_rows]
        ways = [ById._in_files, *[ById._in_rows] * _fits_lists(stored, columns)]
        if ragged_dims(stored._asdict()) != [0] or not all(map(len, column)) or not _lies_alike(stored, columns):
            return ways
        key = ById._key_of(stored, policy)
        if _fits_lists(stored, columns) and (not key or list(map(len, columns[key])) == list(map(len, column))):
            ways += [ById._in_groups] * 3
        return ways + [ById._in_steps] * (sum(map(len, column)) < 100)

    @staticmethod
    def _in_files(dice, stem, columns, ids, is_lead):
        for name, column in columns.items():
            for key, sequence in zip(ids, column):
                np.save(new_path(f"data/{name}/{key}", ".npy"), sequence)
        return "NAME/{id}.npy", {}

    @staticmethod
    def _in_steps(dice, stem, columns, ids, is_lead):
        for name, column in columns.items():
            for key, sequence in zip(ids, column):
                for step, element in enumerate(sequence):
                    np.save(new_path(f"data/{name}/{key}/{step}", ".npy"), element)
        return f"NAME/{{id}}/{{step_{stem}}}.npy", {"stack": f"step_{stem}"}

    @staticmethod
    def _in_rows(dice, stem, columns, ids, is_lead):
        table = {"id": ids} | {name: _native(column) for name, column in columns.items()}
        order = np.arange(len(ids)) if is_lead else dice.rng.permutation(len(ids))
        save = dice.pick(*TABLES.values())
        for number, rows in enumerate(_shards(dice, len(ids))):
            shard = {name: [column[row] for row in order[rows]] for name, column in table.items()}
            path = save(f"data/{stem}-{number}", shard)
        return f"{stem}-*{path.suffix}/NAME", {"id_from": "id"}

    @staticmethod
    def _in_groups(dice, stem, columns, ids, is_lead):
        """The elements of all the sequences, shuffled over the shards. Those of one sequence keep their order."""
        owners = np.arange(len(ids)).repeat(list(map(len, columns[stem])))
        order = dice.rng.permutation(owners).argsort(kind="stable").argsort()
        table = {"id": np.array(ids)[owners]} | {name: np.concatenate(_native(own)) for name, own in columns.items()}
        savers = [*TABLES.values(), save_npz, save_hdf5]
        savers += [partial(_as_python, save_csv)] * 3 * all(array.ndim == 1 for array in table.values())
        save = dice.pick(*savers)
        for number, rows in enumerate(_shards(dice, len(owners))):
            shard = {name: array[order[rows]] for name, array in table.items()}
            is_table = save not in (save_npz, save_hdf5)
            path = save(f"data/{stem}-{number}", shard | {"id": shard["id"].tolist()} if is_table else shard)
        pattern = f"{stem}-*{path.suffix}/NAME"
        return pattern, {"group_by": "id" if is_table else pattern.replace("NAME", "id"), "across_shards": True}


def _as_python(save, stem, columns):
    return save(stem, {name: np.asarray(column).tolist() for name, column in columns.items()})


SOURCES = [InArrays, InTables, InTables, InPython, ById, ById]
