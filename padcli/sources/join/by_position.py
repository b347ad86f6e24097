"""Join fields whose arrays each hold many sequences, shard by shard."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, Ints, boundaries, histogram
from padcli.base.words import counted, escaped
from padcli.columns.ids import as_ids, of_one_kind, of_parts
from padcli.errors import DataError, PolicyError
from padcli.formats.abilities import DeclaredVariable, is_saved
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Sequences, concatenated
from padcli.policy.locations import MaskLocation
from padcli.policy.render import inline
from padcli.policy.settings import Location
from padcli.sources.divide import layouts
from padcli.sources.divide.cache import ArrayCache, under_key
from padcli.sources.divide.dividers import OPEN_ENDED, PADDED, Divider
from padcli.sources.divide.field import FieldSequences, require_numbers
from padcli.sources.divide.groups import Groups, find_groups, group_labels, refuse_two_spellings
from padcli.sources.divide.layouts import Divided, gather_masked, gathered
from padcli.sources.divide.regroup import Regrouping
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match
from padcli.sources.join.dataset import Dataset
from padcli.sources.join.pairing import JOINED, divided_alike, ids_beside, in_step, refuse_other_order, with_dividers


def join_by_position(
    settings: Mapping[str, Location], matches: dict[str, list[Match]], drops: bool, catalog: Catalog, cache: ArrayCache
) -> Dataset:
    """The dataset in which the nth sequences of the fields' shards belong together.

    With `drops`, a sequence that holds a null is left out, and is no error. Fields with ids must have the same ones.
    """
    missing = [np.zeros(0, np.int64)]
    fields: dict[str, FieldSequences] = {}
    divided: dict[str, list[Divided]] = {}
    regrouping = None
    lead = next(iter(settings))
    for name, field in settings.items():
        if isinstance(field, MaskLocation) and field.divider and not field.divider_patterns:
            matches[name], divided[name] = divided_alike(name, field.masked, matches, divided[field.masked], cache)
        elif field.divider:
            matches[name], divided[name] = with_dividers(name, field, matches[name], catalog, cache)
    _refuse_tables_in_other_orders(settings, matches, divided, catalog, cache)
    for name, field in settings.items():
        if name != lead:
            order = in_step(lead, name, matches[lead], matches[name])
            matches[name] = [matches[name][at] for at in order]
            if field.divider:
                divided[name] = [divided[name][at] for at in order]
        if field.divider:
            divided[name] = _without_nulls_in_padding(field, divided[name], cache)
        arrays = _values(field, matches[name], divided.get(name), cache)
        if not drops:
            cache.refuse_nulls(arrays)
        if field.group_by:
            regrouping = regrouping or Regrouping(find_groups(divided[name], field.across_shards), cache)
            fields[name] = _grouped_field(name, field, divided[name], regrouping, cache)
        else:
            fields[name] = _field(name, field, arrays, divided.get(name), cache)
        _check_counts(fields[lead], fields[name])
        missing += _with_nulls(field, fields[name], divided.get(name), cache)
    _check_totals(settings, divided)
    ids = None
    if regrouping:
        _require_stored_order(regrouping.groups, [name for name, field in settings.items() if not field.group_by])
        ids = as_ids(regrouping.groups.ids)
    elif named := [name for name, field in settings.items() if field.id_from]:
        id_arrays = ids_beside(named[0], settings[named[0]], matches[named[0]], catalog)
        parts = [_ids(fields[named[0]], arrays, cache) for arrays in id_arrays]
        ids = parts[0] if len(parts) == 1 else of_parts(parts)
        fields[lead] = fields[lead]._replace(dividers=list(chain(fields[lead].dividers, *id_arrays)))
    fields = {name: field._replace(ids=ids) for name, field in fields.items()}
    return Dataset(settings, fields, histogram(np.concatenate(missing))[0], ids, cache)


def _refuse_tables_in_other_orders(
    settings: Mapping[str, Location],
    matches: Mapping[str, list[Match]],
    divided: Mapping[str, list[Divided]],
    catalog: Catalog,
    cache: ArrayCache,
) -> None:
    """Raise if a table that is joined by position has a column that says otherwise, unless `id_from` is false."""
    tables = {frozenset(m.array.file for m in matches[name]): name for name in reversed(list(settings))}
    names = [name for name in settings if name in tables.values() and matches[name][0].array.is_table]
    for name in names:
        if settings[name].id_from is False or name in divided:
            continue
        columns = catalog.columns_beside(matches[name][0].array)
        for other, shards in divided.items():
            ids = [array.path.rpartition("/")[2] for array in shards[0].divider.arrays]
            if settings[other].group_by and ids[0] in columns:
                id_from = inline(list(map(escaped, ids)) if ids[1:] else escaped(ids[0]))
                raise DataError(
                    f"Field '{name}' is joined to the groups of '{other}' by position, but its table has their column "
                    f"'{ids[0]}'. Give '{name}' id_from: {id_from} to join it by that column, or id_from: "
                    "false if its rows are in the order of the groups."
                )
    rows = [name for name in names if name not in divided or divided[name][0].kind in (*PADDED, "shapes")]
    for lead, name in combinations(rows, 2):
        if settings[lead].id_from is not False and settings[name].id_from is not False:
            refuse_other_order(lead, name, matches, catalog, cache)


def _ids(field: FieldSequences, arrays: list[SourceArray], cache: ArrayCache) -> Array:
    """The id of each of a field's sequences, from an array for each of its shards."""
    assert field.bounds is not None
    ids = cache.ids(arrays)
    for array, origin, own, count in zip(arrays, field.origins, ids, np.diff(field.bounds).tolist()):
        if len(own) != count:
            raise DataError(
                f"{array.where} has {counted(len(own), 'id')}, and {origin.where} has {counted(count, 'sequence')}. "
                "id_from needs one for each sequence; where there is one for each element, use group_by."
            )
    for source in dict.fromkeys(array.source for array in arrays):  # each has ids of its own
        shards = [at for at, array in enumerate(arrays) if array.source == source]
        refuse_two_spellings([ids[at] for at in shards], [arrays[at] for at in shards])
    return np.concatenate(of_one_kind(ids))


def _without_nulls_in_padding(field: Location, shards: list[Divided], cache: ArrayCache) -> list[Divided]:
    """Padding is not read, so a null there is none."""
    inside = {}
    for at, shard in enumerate(shards):
        values = shard.values
        if shard.kind not in PADDED or not isinstance(values, DeclaredVariable) or not values.nulls:
            continue
        shard = layouts.for_axes(shard, field.ragged)
        dims = layouts.padded_dimensions(shard, list(field.ragged))
        sizes, starts = shard.division.shapes, shard.division.corners
        if sizes is not None and not shard.division.scattered:
            inside[at] = values.inside(dims, np.zeros_like(sizes) if starts is None else starts, sizes) or values
    plain = dict(zip(inside, cache.require_plain(list(inside.values()), "padding")))
    return [shard._replace(values=plain.get(at, shard.values)) for at, shard in enumerate(shards)]


def _values(
    field: Location, matches: list[Match], divided: list[Divided] | None, cache: ArrayCache
) -> list[SourceArray]:
    if divided is not None:
        arrays = [shard.values for shard in divided]
    else:
        arrays = [match.array.for_field(field) for match in matches]
    plain = [array for array in arrays if array.content == "numbers"]
    decoded = dict(zip(plain, cache.require_plain(plain, "a label")))
    return [decoded.get(array, array) for array in arrays]


def _with_nulls(
    field: Location, joined: FieldSequences, divided: list[Divided] | None, cache: ArrayCache
) -> list[Ints]:
    """The numbers of the sequences that hold a null, for each shard that has any."""
    assert joined.bounds is not None
    numbers = []
    for at, array in enumerate(joined.origins):
        if not (nulls := cache.nulls(array)):
            continue
        if divided is None:
            own = np.concatenate(list(nulls.blocks()))
        else:
            own = layouts.sequences_with(divided[at], nulls, list(field.ragged))
        own += joined.bounds[at]
        numbers.append(joined.groups.numbers_of(own) if joined.groups else own)
    return numbers


def _field(
    name: str, field: Location, arrays: list[SourceArray], divided: list[Divided] | None, cache: ArrayCache
) -> FieldSequences:
    require_numbers(name, arrays, field.key)
    ragged = [array for array in arrays if array.content != "numbers"]
    elements = {
        array: under_key(rows, field.key, array, field.dtype) for array, rows in zip(ragged, cache.elements(ragged))
    }
    if divided is None:
        parts, gather = _rows(name, field, arrays, elements), None
        layout = f"{'vlen' if ragged[0].content == 'vlen' else 'object'} elements" if ragged else "rows"
    else:
        parts, holes = _divide(divided, field.ragged, elements, cache)
        layout, gather = f"divided by {divided[0].kind}", partial(_close_holes, holes, cache) if holes else None
    sequences = concatenated(parts, lambda at: arrays[at].where)
    bounds = boundaries(np.array([len(part.offset) for part in parts]))
    along_first = layout == "vlen elements" if divided is None else divided[0].kind != "shapes"
    along_first = along_first or (bool(ragged) and sequences.shapes.shape[1] == 1)
    along_first = along_first and not (divided is None and is_saved(arrays[0]))  # an image is no ragged list
    dividers = [one.divider.array for one in divided or ()]
    return FieldSequences(sequences, layout, arrays, bounds, along_first, dividers, gather=gather)


def _rows(
    name: str, field: Location, arrays: list[SourceArray], elements: Mapping[SourceArray, Sequences]
) -> list[Sequences]:
    """The sequences of arrays that have no divider."""
    # An empty list is saved as a plain array, even among object arrays.
    plain = [array for array in arrays if array not in elements and not (elements and array.shape == (0,))]
    if plain and not field.rows and field.dims != () and not is_saved(plain[0]):
        raise PolicyError(
            f"Field '{name}' matches {plain[0].where}, a plain array of shape {plain[0].shape}, and nothing says "
            "where its sequences begin. Name a divider (offsets, lengths, starts, ends, splits, start_flags, "
            "end_flags, end_value, group_by, shapes, padded_lengths, padded_mask or padded_value), or use rows: true "
            "if each row is a sequence, dims: [] for labels, or {id} in from if each array is one sequence."
        )
    return [elements.get(array) or layouts.rows(array) for array in arrays]


def _grouped_field(
    name: str, field: Location, shards: list[Divided], regrouping: Regrouping, cache: ArrayCache
) -> FieldSequences:
    groups, is_label = regrouping.groups, field.dims == ()
    return FieldSequences(
        group_labels(name, field, shards, groups, cache) if is_label else regrouping.add(name, field, shards),
        "a value a group" if is_label else "divided by group_by",
        origins=[shard.values for shard in shards],
        bounds=groups.piece_bounds,
        divided=True,
        dividers=[array for shard in shards for array in shard.divider.arrays],
        numbers=groups.first_pieces,
        groups=groups,
        gather=None if is_label else regrouping.run,
    )


class _Holes(NamedTuple):
    """A shard under a mask with holes, its dimension that has them, and the file in which it is to be gathered."""

    shard: Divided
    dim: int
    file: str


def _divide(
    shards: list[Divided], axes: Mapping[int, str], elements: Mapping[SourceArray, Sequences], cache: ArrayCache
) -> tuple[list[Sequences], list[_Holes]]:
    parts, holes, ragged = [], [], list(axes)
    for divided in shards:
        values, divider, division = divided = layouts.for_axes(divided, axes)
        if values in elements:
            is_masked = divider.array.content == "vlen" and divided.kind == "padded_mask"
            parts.append((layouts.unpadded if is_masked else layouts.reshaped)(divided, elements[values]))
        elif divided.kind not in PADDED:
            parts.append(layouts.flat(divided, layouts.flat_dimension(divided, ragged)))
        elif not division.scattered:
            parts.append(layouts.padded(divided, layouts.padded_dimensions(divided, ragged)))
        else:
            holes.append(_Holes(divided, layouts.padded_dimensions(divided, ragged)[0], cache.scratch.new_file()))
            parts.append(gathered(*holes[-1]))
    return parts, holes


def _close_holes(holes: list[_Holes], cache: ArrayCache) -> None:
    jobs = [(one, cache.in_place([one.shard.values, one.shard.divider.array])) for one in holes]
    cache.map(_gather, jobs, lambda job: job[0].shard.values)


def _gather(jobs: Sequence[tuple[_Holes, list[SourceArray]]]) -> list[None]:
    for holes, (cells, mask) in jobs:
        gather_masked(cells, mask, holes.dim, holes.file)
    return []


def _check_counts(lead: FieldSequences, other: FieldSequences) -> None:
    assert lead.bounds is not None and other.bounds is not None
    ours, theirs = np.diff(lead.bounds), np.diff(other.bounds)
    if (ours != theirs).any():
        at = int((ours != theirs).argmax())
        raise DataError(
            f"{JOINED}, but their numbers of sequences differ: {lead.origins[at].where} has {ours[at]:,} and "
            f"{other.origins[at].where} has {theirs[at]:,}. Check the dividers, or pad the fields in separate runs."
        )


def _check_totals(settings: Mapping[str, Location], divided: Mapping[str, list[Divided]]) -> None:
    """Raise if fields of different sizes share a divider that states no total, and so would fit them all."""
    seen: dict[Divider, tuple[SourceArray, int]] = {}
    for name, shards in divided.items():
        if shards[0].kind not in OPEN_ENDED:
            continue
        for shard in shards:
            total = shard.values.shape[layouts.flat_dimension(shard, list(settings[name].ragged))]
            other, expected = seen.setdefault(shard.divider, (shard.values, total))
            if total != expected:
                raise DataError(
                    f"{other.where} has {expected:,} elements and {shard.values.where} has {total:,}, so "
                    f"{shard.divider.array.where} cannot divide both. Give each field {shard.kind} of its own."
                )


def _require_stored_order(groups: Groups, ungrouped: list[str]) -> None:
    """Raise if fields are joined by position to groups whose order is not that in which they appear."""
    if ungrouped and not groups.is_in_stored_order:
        raise DataError(
            f"Field '{ungrouped[0]}' is joined to the groups by position, but the ids in "
            f"{groups.dividers[0].array.where} do not first appear in ascending order, each in one shard, so nothing "
            "says which group each of its entries belongs to. Give it id_from, the array with an id for each entry, "
            "or leave it out."
        )
