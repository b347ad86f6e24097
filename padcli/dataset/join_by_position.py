"""Fields whose arrays each hold many sequences, joined shard by shard."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from padcli.arrays import Array, boundaries
from padcli.dataset import layouts
from padcli.dataset.cache import ArrayCache, under_key
from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import Dataset
from padcli.dataset.dividers import OPEN_ENDED, PADDED, Divider
from padcli.dataset.fields import FieldSequences, require_numbers
from padcli.dataset.layouts import Divided
from padcli.dataset.patterns import Match, Pattern
from padcli.dataset.scattered import gather_groups, gather_masked, gathered
from padcli.errors import DataError, PolicyError
from padcli.formats.base import SourceArray
from padcli.formats.sequences import Sequences, concatenated
from padcli.policy.settings import Field
from padcli.words import counted


def join_by_position(
    fields: Mapping[str, Field], patterns: Mapping[str, Pattern], catalog: Catalog, cache: ArrayCache
) -> Dataset:
    columns: dict[str, FieldSequences] = {}
    matches: dict[str, list[Match]] = {}
    divided: dict[str, list[Divided]] = {}
    for name, field in fields.items():
        matches[name] = catalog.require(patterns[name], f"the from of field '{name}'")
        matches[name] = _in_step(matches[name], next(iter(matches.values())))
        if field.divider:
            matches[name], divided[name] = _with_dividers(name, matches[name], *field.divider, catalog, cache)
        columns[name] = _column(name, field, [match.array for match in matches[name]], divided.get(name), cache)
    lead, *others = fields
    for name in others:
        _check_shards((lead, name), matches, columns)
    _check_totals(fields, divided)
    return Dataset(columns, np.zeros(0, np.int64), _group_ids(divided), cache)


def _shard(match: Match) -> tuple[object, ...]:
    return match.array.source, match.container, match.captures


def _in_step(matches: list[Match], lead: list[Match]) -> list[Match]:
    """In the first field's order: a.npy is before a_2.npy, but a_labels.npy is after a_2_labels.npy."""
    if matches is lead:
        return matches
    place = {_shard(match): at for at, match in enumerate(lead)}
    return sorted(matches, key=lambda match: place.get(_shard(match), len(lead)))


def _with_dividers(
    name: str, matches: list[Match], kind: str, text: str, catalog: Catalog, cache: ArrayCache
) -> tuple[list[Match], list[Divided]]:
    """Each array's divider is in its container, or else its source, and its * match the same text."""
    found = catalog.require(Pattern(text), f"the {kind} of field '{name}'")
    dividers = {match.array for match in found}
    if not (matches := [match for match in matches if match.array not in dividers]):
        raise PolicyError(f"In field '{name}', from and {kind} match the same arrays. Narrow one of them.")
    require_numbers(name, [match.array for match in matches], None)
    places: dict[tuple[object, ...], list[SourceArray]] = {}
    for match in found:
        places.setdefault(_shard(match), []).append(match.array)
    pairs = []
    for match in matches:
        array, count = match.array, len(found[0].captures)
        texts = (match.captures[:count], match.captures[len(match.captures) - count :])
        keys = [(array.source, scope, some) for scope in (array.path[: array.root], "") for some in texts]
        if len(candidates := next((places[key] for key in keys if key in places), [])) != 1:
            raise DataError(
                f"{array.where} has {counted(len(candidates), 'array')} of {kind} that match '{text}', and needs "
                "one. Restore it, or check that each * in the two patterns stands for the same text."
            )
        pairs.append((array, Divider(kind, candidates[0])))
    used = {divider.array for _, divider in pairs}
    if orphan := next((match.array for match in found if match.array not in used), None):
        raise DataError(
            f"{orphan.where} has no values of field '{name}' to divide. Restore them, or leave it out with exclude."
        )
    divided = []
    for (array, divider), division in zip(pairs, cache.divisions([divider for _, divider in pairs])):
        if isinstance(division, str):
            raise layouts.misfit(array, divider, division)
        divided.append(Divided(array, divider, division))
    return matches, divided


def _column(
    name: str, field: Field, arrays: list[SourceArray], divided: list[Divided] | None, cache: ArrayCache
) -> FieldSequences:
    require_numbers(name, arrays, field.key)
    ragged = [array for array in arrays if array.content != "numbers"]
    elements = {a: under_key(found, field.key, a) for a, found in zip(ragged, cache.elements(ragged))}
    if divided is not None:
        parts, layout = (_divide(divided, field.ragged, elements, cache), f"divided by {divided[0].kind}")
    else:
        # An empty list is saved as a plain array, even among object arrays.
        bare = [array for array in arrays if array not in elements and not (ragged and array.shape == (0,))]
        if bare and not field.rows and field.dims != ():
            raise PolicyError(
                f"Field '{name}' matches {bare[0].where}, a plain array of shape {bare[0].shape}, and nothing says "
                "where its sequences begin. Name a divider (offsets, lengths, starts, ends, splits, start_flags, "
                "group_by, shapes, padded_lengths or padded_mask), or use rows: true if each row is a sequence, "
                "dims: [] for labels, or {id} in from if each array is one sequence."
            )
        parts = [elements.get(array) or layouts.rows(array) for array in arrays]
        layout = f"{'vlen' if ragged[0].content == 'vlen' else 'object'} elements" if ragged else "rows"
    sequences = concatenated(parts, lambda at: arrays[at].where)
    bounds = boundaries(np.array([len(part.offset) for part in parts]))
    along_first = layout == "vlen elements" if divided is None else divided[0].kind != "shapes"
    along_first = along_first or (bool(ragged) and sequences.shapes.shape[1] == 1)
    return FieldSequences(sequences, layout, arrays, bounds, along_first, [one.divider.array for one in divided or ()])


def _divide(
    arrays: list[Divided], axes: Mapping[int, str], elements: Mapping[SourceArray, Sequences], cache: ArrayCache
) -> list[Sequences]:
    parts, tasks, read, ragged = [], [], [], list(axes)
    for divided in (layouts.on_each_side(one, axes.values()) for one in arrays):
        values, divider, division = divided
        kind = divider.kind
        if values in elements:
            parts.append(layouts.reshaped(divided, elements[values]))
            continue
        dims = (
            layouts.padded_dimensions(divided, ragged) if kind in PADDED else [layouts.flat_dimension(divided, ragged)]
        )
        parts.append(layouts.padded(divided, dims) if kind in PADDED else layouts.flat(divided, dims[0]))
        if division.scattered and cache.scratch.folder is not None:
            file = cache.scratch.new_file()
            parts[-1] = gathered(divided, dims[0], file)
            if kind == "group_by":
                tasks.append(partial(gather_groups, values, divider, dims[0], file))
            else:
                cells, mask = cache.in_place([values, divider.array])
                tasks.append(partial(gather_masked, cells, mask, dims[0], file))
            read.append(values)
    cache.run(tasks, read)
    return parts


def _check_shards(
    pair: tuple[str, str], matches: Mapping[str, list[Match]], columns: Mapping[str, FieldSequences]
) -> None:
    """Equal counts are not enough: each field may lack a different shard."""
    ours, theirs = ({_shard(m): m.array for m in matches[name]} for name in pair)
    joined = "Fields are joined by position, shard by shard"
    if ours.keys() != theirs.keys() and (ours.keys() & theirs.keys() or len(ours) != len(theirs)):
        swapped = ours.keys() <= theirs.keys() or not (ours.keys() & theirs.keys() or len(ours) > len(theirs))
        has, lacks = (theirs, ours) if swapped else (ours, theirs)
        alone = next(array for key, array in has.items() if key not in lacks)
        raise DataError(
            f"{joined}, but '{pair[0]}' is in {counted(len(ours), 'shard')} and '{pair[1]}' in {len(theirs):,}, "
            f"and nothing goes with {alone.where}. Restore what is missing, or leave that shard out with exclude."
        )
    counts = [np.diff(bounds) for name in pair if (bounds := columns[name].bounds) is not None]
    if (differs := counts[0] != counts[1]).any():
        at = int(differs.argmax())
        one, other = (f"{columns[name].origins[at].where} has {count[at]:,}" for name, count in zip(pair, counts))
        raise DataError(
            f"{joined}, but their numbers of sequences differ: {one} and {other}. Mend the data, or pad "
            "the fields in separate runs."
        )


def _check_totals(fields: Mapping[str, Field], divided: Mapping[str, list[Divided]]) -> None:
    """A divider that does not state the total would fit fields of any."""
    seen: dict[Divider, tuple[SourceArray, int]] = {}
    for name, arrays in divided.items():
        for one in arrays if arrays[0].kind in OPEN_ENDED else ():
            total = one.values.shape[layouts.flat_dimension(one, list(fields[name].ragged))]
            other, expected = seen.setdefault(one.divider, (one.values, total))
            if total != expected:
                raise DataError(
                    f"{other.where} has {expected:,} elements and {one.values.where} has {total:,}, so "
                    f"{one.divider.array.where} cannot divide both. Give each field {one.kind} of its own."
                )


def _group_ids(divided: Mapping[str, list[Divided]]) -> Array | None:
    grouped = [arrays for arrays in divided.values() if arrays[0].kind == "group_by"]
    for arrays in grouped[1:]:
        for one, other in zip(grouped[0], arrays):
            if not np.array_equal(np.asarray(one.division.ids), np.asarray(other.division.ids)):
                raise DataError(
                    f"{one.divider.array.where} and {other.divider.array.where} hold different ids, so their fields "
                    "would not line up. Mend the data, or pad the fields in separate runs."
                )
    ids = [one.division.ids for one in (grouped[0] if grouped else ()) if one.division.ids is not None]
    return np.concatenate([some for some in ids if len(some)] or ids) if ids else None
