"""Work out the fields where the policy names none: go ahead on evidence, and otherwise ask.

The result is a `Reading`: fields as a policy would state them, already tried by the ordinary scan.

1. Arrays that cannot be fields, such as text, are set aside. The rest are the `Candidates`.
2. Sources that declare their fields are read so (`declared`).
3. Tables are judged by their columns, which may show them to be shards, or make a question (`tables`).
   A column with gaps among whole numbers, or with text among numbers, is left out, and makes a question (`flaws`).
4. The paths are cut into `Level`s (`levels`). Each choice of the levels that hold ids gives a `Grid`, with a
   `Group` of arrays for each would-be field (`grids`). In `mel/a.npy`, `pitch/a.npy` the files' names are the ids.
5. Each of the `CONVENTIONS` makes `Draft`s of each grid, which say how its groups hold sequences: an array each
   (`array_each`), or many in an array, where a `Proposal` names the group that divides the others (`shards`).
6. The first of the `VETOES` that objects to a draft gives it a doubt and a rank: it leaves an array out, its names
   speak against it, or another draft or a guess at a divider is as good (`guesses`).
7. The others are spelt as fields and scanned (`spelling`). If just one reading results, and its fields are told apart
   by their data (`alike`), it is taken (`choice`).
8. Otherwise a question offers the first few drafts that the scan confirms, in the order of their `Rank`.
   A long table's likeliest key comes first (`keys`), and comes with a proposal for `sort_by` (`order`).
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from msgspec.structs import replace

from padcli.base.words import counted, shown, some
from padcli.errors import DataError, PadError, PolicyError
from padcli.formats.abilities import Stream, TableColumn
from padcli.formats.base import ARRAY_SUFFIX, SourceArray
from padcli.formats.listing import broken_among
from padcli.formats.raw import raw_advice
from padcli.formats.refused import unread_kind
from padcli.policy.settings import LONE_FIELD
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.groups import GroupsAcrossShardsError
from padcli.sources.find.catalog import Catalog
from padcli.sources.find.mixups import incomplete_series, refuse_declared_splits, refuse_mixed_splits
from padcli.sources.find.patterns import Pattern
from padcli.sources.join.id_lists import ids_file
from padcli.sources.recognise.choice import (
    Drafts,
    after_scans,
    drafts_of,
    offers_among,
    problem_with,
    raise_first_error,
    sure_reading,
)
from padcli.sources.recognise.declared import INDEX, declared_reading
from padcli.sources.recognise.drafts import Draft
from padcli.sources.recognise.flaws import Flaws, unlike_columns, widened
from padcli.sources.recognise.grids import Candidates
from padcli.sources.recognise.order import with_order
from padcli.sources.recognise.readings import GAPS, Reading, last_name, question
from padcli.sources.recognise.spelling import Trials, usable_keys
from padcli.sources.recognise.tables import Tables

__all__ = ["Reading", "recognise"]
_MOST_READINGS = 3
_MOST_TRIED = 24


def recognise(policy: Policy, catalog: Catalog, cache: ArrayCache) -> Reading:
    """The one sure reading, or else the one of a question that `--reading` chooses. With neither, it asks."""
    catalog.require_any()
    sides, left_out = _sides(catalog)
    if times := _times_asked_for([array for side in sides for array in side], policy):
        catalog, sides = catalog.replacing(times), [[times.get(array, array) for array in side] for side in sides]
    if broken := broken_among(array for side in sides for array in side):
        raise broken[0].error()
    if len(sides) == 1 and (declared := declared_reading(sides[0], left_out, policy, catalog, cache)):
        return _chosen([declared], policy.reading_number)
    if wider := widened(sides[0]):
        catalog, sides = catalog.replacing(wider), [[wider.get(array, array) for array in side] for side in sides]
    usable = [arrays for side in sides if (arrays := _usable(side, left_out, policy, catalog, cache))]
    if not usable:
        held = "; ".join(f"{some(names)} ({why})" for why, names in left_out.items())
        raise DataError(f"No sequence of numbers was found, only {held}. Check the path.")
    _require_end_of_streams(sides[-1], policy)
    flaws = Flaws(usable[0], unlike_columns(sides[0]), policy, cache)
    sound = [flaws.without(usable[0], [*flaws.gaps, *flaws.mixed]), *usable[1:]]
    candidates = [Candidates(arrays, left_out | flaws.left_out(), policy, catalog, cache) for arrays in sound]
    problem, readings = _readings(candidates)
    if flaws.problem:
        at = int(any(len(reading.lengths()) > 1 for reading in readings[:1]))  # first, if little is left without them
        readings[at:at] = _with_gaps_as_nan(flaws, usable[0], candidates[0])
        problem = f"{flaws.problem}. {problem}" if problem else flaws.problem
    return _ask(problem, readings, policy, catalog) if problem else _chosen(readings, policy.reading_number)


def _readings(candidates: list[Candidates]) -> tuple[str, list[Reading]]:
    """Why a question is needed, and its readings; or no reason, and the one sure reading."""
    catalog, arrays = candidates[0].catalog, candidates[0].arrays
    tables = Tables(candidates[0]) if arrays[0].is_table else None
    if tables:
        catalog.refuse_passed_over_shards({column.file for column in arrays})
    trials = Trials()
    if len(candidates) > 1:
        rivals = [drafts_of((tables and tables.as_shards()) or candidates[0]), drafts_of(candidates[1])]
        offers = [draft for rival in rivals for draft in offers_among(rival)[:2]]
        problem = "The sources hold both tables and other arrays, and either may be the data"
        return problem, list(_confirmed(offers, tables, trials).values())
    shards = tables and tables.as_shards()
    drafts = drafts_of(shards or candidates[0])
    if tables and (doubt := tables.doubt()):
        return doubt, _readings_of_tables(tables, drafts, bool(shards), trials)
    if tables and (padded := _first_padded(tables, drafts, trials)):
        stored, unpadded, doubt = padded
        return (doubt, [unpadded, stored]) if doubt else _whole(unpadded, catalog)
    drafts = after_scans(drafts, trials)
    if sure := sure_reading(drafts, trials):
        return _whole(sure, catalog)
    offers = offers_among(drafts)[:_MOST_TRIED]
    may_be_padded = any("padded_lengths" in layout for draft in offers for layout in draft.layouts.values())
    if (misfit := drafts.evidence.misfit) and drafts.evidence.misfit_is_damage and not may_be_padded:
        raise misfit
    if not (offered := _confirmed(offers, tables, trials)):
        raise_first_error(drafts, offers, trials)
    return problem_with(drafts, list(offered), trials), list(offered.values())


def _with_gaps_as_nan(flaws: Flaws, columns: list[SourceArray], sound: Candidates) -> list[Reading]:
    """The likeliest reading that has the columns with gaps too, if the scan confirms it with no drop."""
    if not (gaps := flaws.fit_for_floats()):
        return []
    others = [name for name in flaws.gaps if name not in gaps]
    left_out = {why: names for why, names in (sound.left_out | {GAPS: others}).items() if names}
    columns = flaws.without(columns, [*others, *flaws.mixed])
    with suppress(PadError):
        _, readings = _readings([Candidates(columns, left_out, sound.policy, sound.catalog, sound.cache, False, gaps)])
        return [reading for reading in readings[:1] if not len(reading.dataset.missing)]
    return []


def _readings_of_tables(tables: Tables, drafts: Drafts, may_be_shards: bool, trials: Trials) -> list[Reading]:
    """The tables as shards, then joined by a column, and then as their paths suggest."""
    readings = list(tables.joins())
    if may_be_shards:
        readings = [*_confirmed(offers_among(drafts)[:_MOST_TRIED], tables, trials, 2).values(), *readings]
        drafts = drafts_of(tables.candidates)
    offers = offers_among(drafts)[:_MOST_TRIED]
    readings += _confirmed(offers, tables, trials).values()
    if not readings:
        raise_first_error(drafts, offers, trials)
    return readings


def _first_padded(tables: Tables, drafts: Drafts, trials: Trials) -> tuple[Reading, Reading, str] | None:
    """If the rows are sequences that are padded already: the reading as stored, that without padding, and a doubt."""
    for draft in drafts.all:
        if not draft.array_each and not draft.unread() and (stored := trials.of(draft).reading):
            unpadded = tables.unpadded(stored)
            return unpadded and (stored, unpadded[0], unpadded[1] or draft.doubt)
    return None


def _whole(reading: Reading, catalog: Catalog) -> tuple[str, list[Reading]]:
    """A sure reading, unless it has shards that are named N-of-M, and those do not add up."""
    problem, totals = incomplete_series(reading.files(), catalog.given)
    if not problem:
        return "", [reading]
    readings = [reading.without([f"**/*-of-{other}*" for other in totals if other != total]) for total in totals]
    return problem, [*readings, reading]


def _ask(problem: str, readings: list[Reading], policy: Policy, catalog: Catalog) -> Reading:
    """Raise the question, unless `--reading` answers it."""
    distinct: dict[object, Reading] = {}
    for reading in readings:
        distinct.setdefault(reading.identity(), reading)
    readings = [with_order(reading, policy, catalog) for reading in list(distinct.values())[:_MOST_READINGS]]
    if policy.reading_number is not None and readings:
        return _chosen(readings, policy.reading_number)
    if catalog.tree.headerless and not unread_kind(file := catalog.tree.headerless[0]):
        problem += f". {shown(file.file)} is of no known format. {raw_advice(file.path).rstrip('.')}"
    raise question(problem, readings, catalog.tree.sources, policy)


def _confirmed(
    drafts: list[Draft], tables: Tables | None, trials: Trials, most: int = _MOST_READINGS
) -> dict[Draft, Reading]:
    """The first drafts that the scan confirms, each with its reading, but for those that only repeat an earlier one."""
    found: dict[Draft, Reading] = {}
    seen = set()
    for draft in (variant for one in drafts for variant in _settled(one, trials)):
        reading = trials.of(draft).reading
        if reading and len(reading.lengths()) and reading.identity() not in seen and reading.heeds_masks():
            seen.add(reading.identity())
            unpadded = tables and tables.unpadded(reading)
            found[draft] = unpadded[0] if unpadded else reading.with_group_labels()
        if len(found) == most:
            break
    return found


def _settled(draft: Draft, trials: Trials) -> list[Draft]:
    """The draft, or if its groups' ids recur in several shards, one for each value of `across_shards`."""
    if not isinstance(error := trials.of(draft).error, GroupsAcrossShardsError):
        return [draft]
    variants = []
    for choice in error.choices:
        grouped = {g: own | {"across_shards": choice} for g, own in draft.layouts.items() if "group_by" in own}
        variants.append(replace(draft, layouts=draft.layouts | grouped))
    return variants


def _times_asked_for(arrays: list[SourceArray], policy: Policy) -> dict[SourceArray, SourceArray]:
    """Arrays of times as integers, where the field of their name has `dtype: int64`, or any has and all are times."""
    fields = {name: policy.field(name) for name in [*policy.names["fields"], LONE_FIELD]}
    fields = {name: field for name, field in fields.items() if field.dtype == "int64"}
    others = [array for array in arrays if array.content in ("other", "text")] if fields else []
    has_numbers = any(array.content not in ("other", "text") for array in arrays)
    times = {}
    for array in others:
        names = array.path.removesuffix(ARRAY_SUFFIX).replace(".", "_").split("/")
        asking = [field for name, field in fields.items() if not has_numbers or (name != LONE_FIELD and name in names)]
        if asking and (integers := array.for_field(asking[0])) is not array:
            times[array] = integers
    return times


def _require_end_of_streams(arrays: list[SourceArray], policy: Policy) -> None:
    if all(isinstance(array, Stream) for array in arrays) and not policy.default_field().divider:
        raise PolicyError(
            f"{arrays[0].where} is a stream of tokens, and nothing says where its documents end. Give the token that "
            "ends each; for GPT-2's that is --set end_value=50256"
        )


def _chosen(readings: Sequence[Reading], number: int | None) -> Reading:
    if number is not None and number > len(readings):
        raise PolicyError(
            f"--reading is {number}, but the data has {counted(len(readings), 'reading')}. Leave it out to see them."
        )
    return readings[(number or 1) - 1]


def _sides(catalog: Catalog) -> tuple[list[list[SourceArray]], dict[str, list[str]]]:
    """The arrays to read, as one list, or as two if tables rival other arrays; and what is left out, by the reason."""
    left_out = {"attributes": list(dict.fromkeys(catalog.attributes))} if catalog.attributes else {}
    if catalog.tree.headerless:
        left_out["of no known format"] = [file.path for file in catalog.tree.headerless]
    if not catalog.non_tables or not catalog.table_files:
        return [catalog.arrays], left_out
    tables = {file.file for file in catalog.table_files}
    table_bytes = sum(map(os.path.getsize, tables))
    other_files = (file for file in [*catalog.tree.files, *catalog.linked] if file not in tables)
    if any(total > table_bytes for total in accumulate(map(os.path.getsize, other_files))):
        return [catalog.non_tables], left_out | {"tables beside larger arrays": [f.path for f in catalog.table_files]}
    return [catalog.tables, catalog.non_tables], left_out


def _usable(
    arrays: list[SourceArray], left_out: dict[str, list[str]], policy: Policy, catalog: Catalog, cache: ArrayCache
) -> list[SourceArray]:
    """The arrays that hold numbers or text, provided that any holds numbers. The rest are added to `left_out`."""
    reasons: dict[SourceArray, str] = {array: "written by unpad" for array in arrays if last_name(array) == INDEX}
    ids = policy.top_level().ids
    if ids and not ids_file(policy):
        reasons |= {match.array: "the list of ids" for match in catalog.select(Pattern(ids))}
    reasons |= {array: array.holds for array in arrays if array.content == "other"}
    reasons |= {array: "rare keys, which a pattern may name" for array in reasons if array.inner == "*"}
    asked = policy.default_field().divider_patterns
    partitions = [array for array in arrays if isinstance(array, TableColumn) and array.is_partition]
    reasons |= {array: "named by Hive folders" for array in partitions if array.inner not in asked}
    if any(array.is_table and array.shape[0] for array in arrays):
        # An empty shard's types say nothing.
        arrays = [array for array in arrays if not array.is_table or array.shape[0]]
    objects = [array for array in arrays if array.content == "objects" and array.shape and array not in reasons]
    for array, elements in zip(objects, cache.elements(objects)):
        if elements and not usable_keys(elements):
            reasons[array] = "not numbers"
    numeric = [array for array in arrays if array not in reasons and array.content != "text"]
    unused = list(reasons) if numeric else arrays
    for array in unused:
        left_out.setdefault(reasons.get(array, "text"), []).append(last_name(array))
    catalog.duplicates.refuse(numeric)
    refuse_declared_splits(numeric, catalog.tree)
    # A list of ids picks among the names of files, so only their folders are judged then.
    refuse_mixed_splits([(a, a.path.rpartition("/")[0] if ids else a.path) for a in numeric], catalog.given)
    return [array for array in arrays if array not in reasons] if numeric else []
