"""`group_by`: the sequences of a long table, in which each element has the id of its group.

A *piece* is the part of a group that lies in one shard. Pieces are numbered shard by shard, by ascending id.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints, as_bytes, boundaries, run_bounds
from padcli.columns.copy import checked_cast
from padcli.columns.elements import common_dtype
from padcli.columns.ids import as_texts, by_value, id_at, parts_of
from padcli.errors import AdvisedError, DataError
from padcli.formats.abilities import TableColumn, group_count
from padcli.formats.base import OpenFiles, SourceArray, in_scratch
from padcli.formats.scratch import ScratchFile
from padcli.formats.sequences import Sequences
from padcli.policy.settings import Location
from padcli.sources.divide import layouts
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.dividers import Divider, Division, coded_ids
from padcli.sources.divide.layouts import Divided

_UNITED_AT_ONCE = 8


class GroupsAcrossShardsError(AdvisedError):
    """An id occurs in several shards, and the policy does not say whether that is one sequence."""

    choices = True, False  # for `across_shards`, the likelier first


class Groups(NamedTuple):
    """The groups that some shards' ids make, which every field that is grouped by those ids shares."""

    dividers: list[Divider]
    divisions: list[Division]
    piece_ids: list[Array]  # in each shard, ascending
    piece_bounds: Ints  # of the shards, among the pieces
    ids: Array  # of each group
    first_pieces: Ints  # of each group
    repeats: bool  # whether several groups may have one id
    united_lengths: Ints | None  # of the groups by ascending id, if they may go across shards

    @property
    def is_merged(self) -> bool:
        """Whether some group has pieces in several shards."""
        return len(self.ids) < int(self.piece_bounds[-1])

    @property
    def is_in_stored_order(self) -> bool:
        """True if the nth group is the nth to appear, so that other arrays can be joined to them by position."""
        is_moved = self.is_merged or (self.first_pieces[1:] < self.first_pieces[:-1]).any()
        return not is_moved and all(division.ascending for division in self.divisions)

    def numbers_of(self, pieces: Ints) -> Ints:
        """The number of each of these pieces' groups."""
        if not self.is_merged:
            return self.first_pieces.argsort()[pieces]
        by_id = self.ids.argsort(kind="stable")
        return by_id[self.ids.searchsorted(np.concatenate(self.piece_ids)[pieces], sorter=by_id)]


def find_groups(shards: Sequence[Divided], across_shards: bool | None) -> Groups:
    """The groups in these shards: by ascending id if they may go `across_shards`, and otherwise shard by shard."""
    dividers, divisions = [shard.divider for shard in shards], [shard.division for shard in shards]
    piece_ids = _of_one_type([division.ids for division in divisions])
    piece_bounds = boundaries(np.array([division.sequences for division in divisions]))
    is_numbered = group_count(dividers[0].array) is not None  # each file numbers its own from 0
    repeats = across_shards is False or is_numbered
    may_unite = len(shards) > 1 and not repeats
    if may_unite:
        for part_ids, columns in zip(zip(*(_parts(own, dividers) for own in piece_ids)), _columns(dividers)):
            refuse_two_spellings(part_ids, columns)
        if not across_shards:
            _refuse_repeats(shards, piece_ids)
    if may_unite and across_shards:
        ids, first_pieces, lengths = _united(piece_ids, piece_bounds, divisions)
    else:
        ids, first_pieces, lengths = np.concatenate(piece_ids), np.arange(piece_bounds[-1]), None
    keys = list(map(_by_value, _parts(ids, dividers), _columns(dividers)))[::-1]
    if keys[0] is not ids:
        order = np.lexsort(keys if across_shards else [*keys, piece_bounds.searchsorted(first_pieces, "right")])
        ids, first_pieces = ids[order], first_pieces[order]
    return Groups(dividers, divisions, piece_ids, piece_bounds, ids, first_pieces, repeats, lengths)


def _united(piece_ids: list[Array], piece_bounds: Ints, divisions: list[Division]) -> tuple[Array, Ints, Ints]:
    """The distinct ids, ascending, the first piece that has each, and each one's number of elements."""
    ids = _union(piece_ids)
    first_pieces, lengths = np.zeros((2, len(ids)), np.int64)
    for shard in reversed(range(len(piece_ids))):
        places = ids.searchsorted(piece_ids[shard])
        first_pieces[places] = np.arange(*piece_bounds[shard : shard + 2])
        lengths[places] += np.diff(divisions[shard].bounds)
    return ids, first_pieces, lengths


def _union(parts: list[Array]) -> Array:
    """By halves, as the parts may share most of their ids."""
    if len(parts) > _UNITED_AT_ONCE:
        parts = [_union(parts[: len(parts) // 2]), _union(parts[len(parts) // 2 :])]
    ids = np.concatenate(parts)
    ids.sort()
    return ids[run_bounds(ids)[:-1]]


def _refuse_repeats(shards: Sequence[Divided], piece_ids: list[Array]) -> None:
    """Raise if two shards have one id, as the policy does not say whether that is one sequence."""
    ids = np.concatenate(piece_ids)
    ids.sort()
    if not len(repeated := ids[1:][ids[1:] == ids[:-1]][:1]):
        return
    first, second, *_ = (shard.divider.array for shard, own in zip(shards, piece_ids) if repeated[0] in own)
    error = GroupsAcrossShardsError(
        f"The id {id_at(repeated, 0)} is in both {first.where} and {second.where}",
        "Set across_shards: true if that is one sequence, whose elements lie in several shards, or "
        "across_shards: false if each shard has ids of its own.",
    )
    if all(_counts_from_start(shard.division) for shard in shards):
        error.choices = False, True
    raise error


def _columns(dividers: list[Divider]) -> list[tuple[SourceArray, ...]]:
    """For each column that the ids are made of, its array in each shard."""
    return list(zip(*(divider.arrays for divider in dividers)))


def _parts(ids: Array, dividers: list[Divider]) -> list[Array]:
    return parts_of(ids, len(dividers[0].arrays)) if dividers[0].others else [ids]


def _by_value(ids: Array, shards: Sequence[SourceArray]) -> Array:
    """The values of ids that are numbers kept as text, such as 007, since those still ascend by their value."""
    if ids.dtype.kind in "UO" and all(map(_sorts_by_value, shards)):
        for dtype in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                return ids.astype(dtype)
    return ids


def _sorts_by_value(ids: SourceArray) -> bool:
    return ids.sorts_by_value if isinstance(ids, TableColumn) else ids.content == "numbers"


def group_labels(name: str, field: Location, shards: Sequence[Divided], groups: Groups, cache: ArrayCache) -> Sequences:
    """The one value that each group has in a field."""
    for shard in shards:
        layouts.closed_bounds(shard, layouts.flat_dimension(shard, ()))
    arrays = [shard.values for shard in shards]
    require_one_row_shape(name, arrays, 0)
    dtype = shared_dtype(name, field, arrays)
    found = cache.map(partial(_labels, name), shards, lambda shard: shard.values)
    pieces = np.concatenate([exactly(labels, dtype, array) for (labels, _), array in zip(found, arrays)])
    labels = pieces[groups.first_pieces]
    if groups.is_merged:
        numbers = groups.numbers_of(np.arange(len(pieces)))
        is_dropped = np.bincount(numbers, np.concatenate([has_null for _, has_null in found])) > 0
        if (differs := _differing(pieces, labels[numbers]) & ~is_dropped[numbers]).any():
            at = int(differs.argmax())
            where = arrays[int(groups.piece_bounds.searchsorted(at, "right")) - 1].where
            raise _two_labels(name, where, id_at(groups.ids, numbers[at]), str(pieces[at]), labels[numbers[at]])
    with ScratchFile(cache.scratch) as file:
        file.append(as_bytes(np.ascontiguousarray(labels)).data)
    has_own_dtype = any(array.has_own_dtype for array in arrays)
    return layouts.rows(in_scratch(file.name, dtype, labels.shape, has_own_dtype))


def _counts_from_start(division: Division) -> bool:
    """Whether a shard counts its ids up from 0 or 1, which suggests that they are its own."""
    ids = division.ids
    return (
        ids.dtype.kind in "iuf" and not division.scattered and bool((ids[:1] <= 1).all() and (np.diff(ids) == 1).all())
    )


def _of_one_type(ids: list[Array]) -> list[Array]:
    """The shards' ids in one dtype that holds them all exactly. That is text if nothing else will do."""
    kinds = {own.dtype.kind for own in ids if len(own)}
    if kinds <= set("biuf") and len(kinds) > 1:
        casts = [checked_cast(own, np.dtype(np.int64)) for own in ids]
        if all(misfit is None for _, misfit in casts):
            return [cast for cast, _ in casts]
    if len(kinds) > 1:
        return [np.array(as_texts(own.tolist()), object if "O" in kinds else str) for own in ids]
    model = next((own for own in ids if len(own)), ids[0])
    return [own if len(own) else model[:0] for own in ids]


def shared_dtype(name: str, field: Location, arrays: Sequence[SourceArray]) -> DType:
    """The dtype of arrays that are copied into one. If they differ, the field must have a `dtype`."""
    arrays = [array for array in arrays if array.nbytes] or arrays[:1]
    typed = {array.dtype: array for array in reversed(arrays) if array.has_own_dtype}
    plain = [array.dtype for array in arrays if not array.has_own_dtype]
    if field.dtype and typed:
        wide = np.result_type(*typed, *plain)
        rounds = wide.kind == "f" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in (*typed, *plain))
        return np.dtype(field.dtype) if rounds else wide
    return common_dtype({dtype: array.where for dtype, array in reversed(typed.items())}, plain, name)


def exactly(values: Array, dtype: DType, source: SourceArray) -> Array:
    """Some values of `source` in the dtype that it shares with other arrays."""
    cast, misfit = checked_cast(values, dtype)
    if misfit is not None:
        raise DataError(
            f"{source.where} has the value {values.flat[misfit]}, which {dtype.name} cannot hold. Save all the "
            "arrays of its field with one dtype."
        )
    return cast


def require_one_row_shape(name: str, arrays: Sequence[SourceArray], dim: int) -> None:
    """Raise unless the arrays agree in every dimension but this one."""
    shapes = {array.shape[:dim] + array.shape[dim + 1 :]: array for array in arrays}
    if len(shapes) > 1:
        first, second, *_ = (f"{array.where} is {array.shape}" for array in shapes.values())
        raise DataError(
            f"The shards of field '{name}' must have rows of one shape, but {first} and {second}. Mend one."
        )


def _labels(name: str, shards: Sequence[Divided]) -> list[tuple[Array, Array]]:
    return [_labels_in(name, shard) for shard in shards]


def _labels_in(name: str, shard: Divided) -> tuple[Array, Array]:
    """The one value of each group in a shard, and whether the group holds a null, for which it is to be dropped."""
    values, groups, (_, codes) = shard.values, shard.division.ids, coded_ids(shard.divider)
    if not (sizes := np.diff(shard.division.bounds)).all():
        raise DataError(
            f"Field '{name}' has dims [], so each group needs one value, but the group {groups[sizes.argmin()]} has "
            f"no element in {values.where}. Give the field an axis in dims."
        )
    labels = np.empty((len(groups), *values.shape[1:]), values.dtype)
    has_null = np.zeros(len(groups), bool)
    for rows in values.nulls.blocks():
        has_null[codes[rows]] = True
    with OpenFiles() as files:
        for box, block in values.blocks(files):
            labels[(slice(None), *box[1:])][codes[box[0]]] = block
        for box, block in values.blocks(files):
            group = codes[box[0]]
            label = labels[(slice(None), *box[1:])][group]
            if (differs := _differing(label, block) & ~has_null[group]).any():
                at = int(differs.argmax())
                value = f"{block[at]} ({values.row_name(box[0].start + at)})"
                raise _two_labels(name, values.where, id_at(groups, group[at]), value, label[at])
    return labels, has_null


def _differing(ours: Array, theirs: Array) -> Array:
    """Which rows of two arrays differ. NaN equals NaN."""
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    return np.asarray(differs.any(axis=tuple(range(1, differs.ndim))))


def _two_labels(name: str, where: str, group: str, value: str, other: object) -> DataError:
    return DataError(
        f"Field '{name}' has dims [], so each group needs one value, but in {where} the group {group} has both "
        f"{value} and {other}. Give the field an axis in dims to keep them all, or mend the data."
    )


def refuse_two_spellings(shard_ids: Sequence[Array], shards: Sequence[SourceArray]) -> None:
    """Raise if one of a field's shards has an id such as 007, and another has it as 7."""
    if len(shards) < 2 or not any(own.dtype.kind in "UO" for own in shard_ids):
        return
    ids = [list(map(str, own.tolist())) for own in shard_ids]
    suspects = (name for own in ids for name in own if name.startswith(("0", "+", "-0")) and name != "0")
    if not (padded := {value for value in map(by_value, suspects) if isinstance(value, int)}):
        return
    seen: dict[int, dict[str, SourceArray]] = {}  # for each integer, its spellings with a shard that has each
    for own, shard in zip(ids, shards):
        for name in own:
            if (value := by_value(name)) not in padded:
                continue
            for other, earlier in seen.setdefault(value, {}).items():
                if other != name and earlier is not shard:
                    raise DataError(
                        f"{earlier.where} has the id '{other}' and {shard.where} has '{name}'. They are equal as "
                        "integers, so they may be one id or two. Write them alike if they are one, and otherwise "
                        "rename one."
                    )
            seen[value].setdefault(name, shard)
