"""Which arrays go together: the shards of two fields, and each shard with its divider or its ids."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import xxhash

from padcli.base.arrays import Ints
from padcli.base.words import counted, differing_parts, escaped, some
from padcli.columns.copy import fitted
from padcli.columns.ids import as_texts, by_value
from padcli.errors import DataError, PolicyError
from padcli.formats.abilities import for_ids
from padcli.formats.base import BLOCK_BYTES, OpenFiles, SourceArray
from padcli.policy.render import inline
from padcli.policy.settings import Location, Value, as_patterns
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.dividers import Divider, Division, joined_ends
from padcli.sources.divide.field import require_numbers
from padcli.sources.divide.layouts import Divided, misfit
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.patterns import Match, Pattern
from padcli.workers import TASK_BYTES, in_batches

JOINED = "Fields are joined by position, shard by shard"
ID_NAME = re.compile(r"(?i:(?:^|[-_./ ])(?:id|uid|uuid|key))$|[a-z]I[Dd]$")


def in_step(lead: str, name: str, lead_matches: list[Match], matches: list[Match]) -> list[int]:
    """For each shard of the lead field, the position of the other field's.

    Equal counts are not enough, as each field may lack a different shard. Nor is natural order: a.npy is before
    a_2.npy, but a_labels.npy is after a_2_labels.npy.
    """
    ours, theirs = ([match.shard for match in own] for own in (lead_matches, matches))
    if set(ours).isdisjoint(theirs):
        ours, theirs = _shard_names(lead_matches), _shard_names(matches)
        if len(ours) == len(theirs) == 1 and not (ours[0] and theirs[0]):
            return [0]
    if ours == theirs:
        return list(range(len(ours)))
    place, known = {shard: at for at, shard in enumerate(theirs)}, set(ours)
    if known == place.keys() and len(known) == len(ours) == len(theirs):
        return [place[shard] for shard in ours]
    alone = [match for match, shard in zip(lead_matches, ours) if shard not in place]
    alone += [match for match, shard in zip(matches, theirs) if shard not in known]
    alone = alone or max(lead_matches, matches, key=len)[-1:]
    raise DataError(
        f"{JOINED}, but '{lead}' is in {counted(len(ours), 'shard')} and '{name}' in {len(theirs):,}, and nothing "
        f"goes with {alone[0].array.where}. Shards that go together must be named alike. Restore or rename what is "
        "missing, or leave that shard out with exclude."
    )


def _shard_names(matches: list[Match]) -> list[tuple[object, ...]]:
    """What tells a field's shards apart, as words and numbers; of a lone shard, the numbers that its * match."""
    if len(matches) == 1:
        return [tuple(int(text) for text in matches[0].captures if text.isdecimal())]
    names = [re.findall(r"[^\W\d_]+|\d+", "/".join((match.container, *match.captures))) for match in matches]
    return [tuple(int(word) if word.isdecimal() else word for word in name) for name in differing_parts(names)]


def with_dividers(
    name: str, field: Location, matches: list[Match], catalog: Catalog, cache: ArrayCache
) -> tuple[list[Match], list[Divided]]:
    """The matches that hold values, and how each is divided."""
    assert field.divider is not None
    kind, stated = field.divider
    if kind in ("end_value", "padded_value"):
        arrays = [match.array.for_field(field) for match in matches]
        require_numbers(name, arrays, None)
        arrays = cache.require_plain(arrays, kind)
        dividers = [_by_value(name, kind, array, stated) for array in arrays]
    else:
        texts = field.divider_patterns
        candidates = {text: _candidates(name, kind, text, matches, catalog) for text in texts}
        taken = {match.array for matched in candidates.values() for match in matched}
        if values := [match for match in matches if match.array not in taken]:
            matches = values
        elif kind not in ("start_flags", "end_flags", "group_by", "padded_mask"):  # these have an entry an element
            raise PolicyError(f"In field '{name}', from and {kind} match the same arrays. Narrow one of them.")
        arrays = [match.array.for_field(field) for match in matches]
        require_numbers(name, arrays, None)
        beside = [_beside(name, kind, text, matches, matched) for text, matched in candidates.items()]
        if kind == "group_by":
            beside = [list(map(for_ids, shards)) for shards in beside]
        cache.decode(arrays + [array for shards in beside for array in shards])
        if kind == "padded_mask":  # which also serves lists of several widths
            masks = [plain or mask for mask, plain in zip(beside[0], cache.as_plain(beside[0]))]
            arrays = [a if m.content == "vlen" else cache.require_plain([a], kind)[0] for a, m in zip(arrays, masks)]
            beside = [masks]
        else:
            beside = [cache.require_plain(shards, kind) for shards in beside]
        if kind not in ("shapes", "padded_mask"):  # the first gives each row of a list column its shape
            arrays = cache.require_plain(arrays, kind)
        dividers = [[Divider(kind, array, field.column) for array in shard] for shard in zip(*beside)]
        if kind == "group_by":
            dividers = [[first._replace(others=tuple(one.array for one in others))] for first, *others in dividers]
    cache.divisions([divider for shard in dividers for divider in shard])  # all at once, for the workers
    divided = [Divided(array, own[0], _division(array, own, cache)) for array, own in zip(arrays, dividers)]
    if kind == "end_value" and not any(one.division.marks for one in divided):
        raise DataError(
            f"Field '{name}' has end_value: {stated}, which never occurs in {some(a.where for a in arrays)}. "
            "Check the value, and the dtype in raw if that is set."
        )
    return matches, divided


def divided_alike(
    name: str, other: str, matches: Mapping[str, list[Match]], shards: list[Divided], cache: ArrayCache
) -> tuple[list[Match], list[Divided]]:
    """The matches of a mask, each divided as a value divides the shard of the field that it masks."""
    own = [matches[name][at] for at in in_step(other, name, matches[other], matches[name])]
    require_numbers(name, [match.array for match in own], None)
    masks = cache.require_plain([match.array for match in own], "where")
    for mask, shard in zip(masks, shards):
        if mask.shape != shard.values.shape:
            raise DataError(
                f"The mask {mask.where} is {mask.shape}, and {shard.values.where} is {shard.values.shape}. Name a mask "
                "with a value for each element."
            )
    return own, [shard._replace(values=mask) for mask, shard in zip(masks, shards)]


def ids_beside(name: str, field: Location, matches: list[Match], catalog: Catalog) -> list[list[SourceArray]]:
    """For each pattern in a field's `id_from`, the array that it names beside each of the field's own."""
    return [
        _beside(name, "id_from", text, matches, _candidates(name, "id_from", text, matches, catalog))
        for text in as_patterns(field.id_from)
    ]


def _candidates(name: str, kind: str, text: str, matches: list[Match], catalog: Catalog) -> list[Match]:
    """What a divider's pattern matches. A column's bare name means the one in each of the field's own tables."""
    if all(match.array.is_table for match in matches):
        tables = {match.array.file: match.array for match in matches}.values()
        columns = [catalog.columns_beside(array).get(text) for array in tables]
        if None not in columns:
            return [Match(column, True, ()) for column in columns if column]
    return catalog.require(Pattern(text), f"the {kind} of field '{name}'")


def _by_value(name: str, kind: str, array: SourceArray, value: Value) -> list[Divider]:
    """The dividers for an array that a value in it divides. A large array gets several, for several tasks."""
    if array.content == "numbers" and array.nbytes:
        fitted(value, array.dtype.newbyteorder("="), kind, name)
    if kind != "end_value" or not array.seekable:
        return [Divider(kind, array, value=value)]
    parts = in_batches(range(len(array.boxes())), TASK_BYTES // BLOCK_BYTES) or [range(0)]
    return [Divider(kind, array, value=value, blocks=part) for part in parts]


def _beside(name: str, kind: str, text: str, matches: list[Match], candidates: list[Match]) -> list[SourceArray]:
    """The divider of each match: the candidate in its container, or else its source, whose * match the same text."""
    by_shard: dict[tuple[object, ...], list[SourceArray]] = {}
    for candidate in candidates:
        by_shard.setdefault(candidate.shard, []).append(candidate.array)
    dividers, wildcards = [], len(candidates[0].captures)
    for match in matches:
        array = match.array
        texts = (match.captures[:wildcards], match.captures[len(match.captures) - wildcards :])
        shards = [(array.source, scope, captures) for scope in (array.path[: array.root], "") for captures in texts]
        fitting = next((by_shard[shard] for shard in shards if shard in by_shard), [])
        if len(fitting) != 1:
            raise DataError(
                f"{array.where} has {counted(len(fitting), 'array')} of {kind} that match '{text}', and needs "
                "one. Restore it, or check that each * in the two patterns stands for the same text."
            )
        dividers.append(fitting[0])
    used = set(dividers)
    if orphan := next((match.array for match in candidates if match.array not in used), None):
        raise DataError(
            f"{orphan.where} has no values of field '{name}' to divide. Restore them, or leave it out with exclude."
        )
    return dividers


def _division(values: SourceArray, dividers: list[Divider], cache: ArrayCache) -> Division:
    """The one division of an array. Where several dividers mark ends, a sequence ends wherever any says."""
    divisions = []
    for divider, division in zip(dividers, cache.divisions(dividers)):
        if isinstance(division, str):
            raise misfit(values, divider, division)
        if divider.array.shape[0] != dividers[0].array.shape[0]:
            raise misfit(values, divider, f"it is not as long as {dividers[0].array.where}")
        divisions.append(division)
    return divisions[0] if len(divisions) == 1 else joined_ends(divisions)


def refuse_other_order(
    lead: str, name: str, matches: Mapping[str, list[Match]], catalog: Catalog, cache: ArrayCache
) -> None:
    """Raise if two fields' tables have a column of ids that shows their rows to be in different orders."""
    tables = [catalog.with_unnamed_columns([match.array for match in matches[field]]) for field in (lead, name)]
    for column in tables[0][0]:
        sides = [[columns.get(column) for columns in side] for side in tables]
        arrays = [[array for array in side if array and _may_be_ids(array)] for side in sides]
        if list(map(len, arrays)) != list(map(len, sides)):
            continue
        ours, theirs = (np.concatenate(cache.map(_fingerprints, side, lambda array: array)) for side in arrays)
        if _are_in_other_order(ours, theirs, is_named=bool(ID_NAME.search(column))):
            raise DataError(
                f"Fields '{lead}' and '{name}' are joined by position, but {arrays[0][0].where} and "
                f"{arrays[1][0].where} have their values in different orders, so the rows would be mixed up. Give both "
                f"fields id_from: {inline(escaped(column))} to join them by that column, or id_from: false if their "
                "positions do agree."
            )


def _may_be_ids(array: SourceArray) -> bool:
    is_whole = array.content == "numbers" and (array.dtype.kind in "iu" or bool(ID_NAME.search(array.inner)))
    return len(array.shape) == 1 and (is_whole or array.content == "text")


def _fingerprints(arrays: Sequence[SourceArray]) -> list[Ints]:
    """A number for each value of each array, which is equal for ids that match."""
    fingerprints = []
    for array in arrays:
        parts = [np.zeros(0, np.int64)]
        with OpenFiles() as files:
            for _, block in for_ids(array).blocks(files):
                if block.dtype.kind not in "iu":
                    block = np.fromiter(map(_fingerprint, as_texts(block.tolist())), np.int64, len(block))
                parts.append(block.astype(np.int64))
        fingerprints.append(np.concatenate(parts))
    return fingerprints


def _fingerprint(text: str) -> int:
    value = by_value(text)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    return xxhash.xxh3_64_intdigest(str(value).encode(errors="replace")) >> 1


def _are_in_other_order(ours: Ints, theirs: Ints, is_named: bool) -> bool:
    """True if both have the same distinct values in different orders. If it is named as ids, some will do."""
    if np.array_equal(ours, theirs) or any(len(np.unique(side)) < len(side) for side in (ours, theirs)):
        return False
    shared, places, other_places = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    return bool((is_named or len(shared) == len(ours) == len(theirs)) and (places != other_places).any())
