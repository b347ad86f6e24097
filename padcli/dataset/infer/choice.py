"""Choose among the readings of the paths: by the names, then by the arrays, then by custom."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from padcli.dataset.infer.readings import Evidence, Reading
from padcli.dataset.infer.tree import Tree, trees
from padcli.dataset.infer.vocabulary import GENERIC, MOST_FIELDS, NUMBERED_SHARD, Names, field_words, is_field, is_shard
from padcli.dataset.splits import splits_in
from padcli.formats.base import SourceArray

_MOST_OPEN_LEVELS = 5
_MOST_SHOWN = 4
_FEW = 8
_LIKELY, _POSSIBLE, _UNLIKELY = 1, 0, -1


class Choice(NamedTuple):
    sure: bool
    readings: list[Reading]  # the one, or those worth showing with the best first


def choose(
    arrays: Sequence[SourceArray], dividers: Sequence[SourceArray], evidence: Evidence, given: Collection[str]
) -> Choice:
    tried: list[Reading] = []
    for readings in _readings(arrays, dividers, evidence):
        tried += readings
        if named := [reading for reading in readings if reading.complete and _names_agree(reading, given)]:
            best = _likeliest(named)
            if _takes_members_for_shards(best[0]):
                return Choice(False, readings[:_MOST_SHOWN])
            if _may_be_flat(best[0]):
                break
            best += _numbered_fields(best[0]) if len(best) == 1 else []
            return Choice(len(best) == 1, best[:_MOST_SHOWN])
    tried = [reading for reading in tried if 0 < reading.field_count <= MOST_FIELDS]
    faults = [(not _names_agree(one, given), one.is_single and not evidence.shards, one.strays) for one in tried]
    return Choice(False, [reading for reading, own in zip(tried, faults) if own == min(faults)][:_MOST_SHOWN])


def _readings(
    arrays: Sequence[SourceArray], dividers: Sequence[SourceArray], evidence: Evidence
) -> Iterator[list[Reading]]:
    """In rounds. A later round is for when no reading of the earlier ones will do."""
    for rivals in trees(arrays, dividers):
        yield [Reading(tree, ids, evidence) for tree in rivals for ids in _id_levels(tree, evidence.shards)]
        if not evidence.shards:
            yield [Reading(tree, ids, evidence) for tree in rivals if (ids := _only_id(tree))]


def _id_levels(tree: Tree, shards: bool) -> list[tuple[int, ...]]:
    """A series of names is ids, unless it is a few that only some groups have. Any other level that varies may be."""
    levels = {level: names for level, names in enumerate(tree.levels) if level != tree.word}
    varying = [level for level in levels if len(levels[level]) > 1]
    few = [level for level in varying if level > tree.main.file and len(levels[level]) <= _FEW]
    sure = [level for level in varying if levels[level].are_ids and (level not in few or tree.codes[level].min() >= 0)]
    if shards:  # so that the policy of one shard fits more
        sure += [level for level in levels if _is_numbered_shard(levels[level])]
    others = sorted(set(varying).difference(sure), key=lambda level: -len(levels[level]))[:_MOST_OPEN_LEVELS]
    choices = [
        tuple(sorted((*sure, *more))) for count in range(len(others) + 1) for more in combinations(others, count)
    ]
    return [ids for ids in choices if ids or shards]


def _is_numbered_shard(names: Names) -> bool:
    return len(names) == 1 and bool(NUMBERED_SHARD.fullmatch(names.texts[0].strip("-_. ")))


def _only_id(tree: Tree) -> tuple[int, ...]:
    """In a dataset of one sequence, the level that could be its id: a member or a group, or else the file."""
    if any(len(names) > 1 and names.are_ids for names in tree.levels):
        return ()
    for level in reversed(range(len(tree.main.levels))):
        names = tree.levels[level]
        if level != tree.word and len(names) == 1 and names.texts[0]:
            is_file = level == tree.main.file or tree.is_affix(level)
            if is_file or not is_field(names.texts[0]):
                return (level,)
    return ()


def _names_agree(reading: Reading, given: Collection[str]) -> bool:
    """No level of ids looks like fields. Containers given as sources are shards, unless all are named as fields."""
    first = reading.tree.arrays[0]
    asked = first.root and first.outer_file in given
    for level in reading.ids:
        names = reading.tree.levels[level]
        excused = names.odd or (asked and not level and len(names.telling) < len(names))  # odd ones are strays
        if len(names) > 1 and names.are_fields and not excused:
            return False
    return True


def _likeliest(readings: list[Reading]) -> list[Reading]:
    for merit in (Reading.consistent, Reading.regularity, _is_customary, Reading.aligned, _custom):
        if len(readings) > 1:
            merits = [merit(reading) for reading in readings]
            readings = [reading for reading, own in zip(readings, merits) if own == max(merits)]
    return readings


def _is_customary(reading: Reading) -> bool:
    return _custom(reading) != _UNLIKELY


def _custom(reading: Reading) -> int:
    """How usual it is to name fields where this reading has names that say nothing."""
    unknown = [level for level in reading.field_levels if not reading.tree.levels[level].are_fields]
    return min((_custom_at(reading, level) for level in unknown), default=_POSSIBLE)


def _custom_at(reading: Reading, level: int) -> int:
    tree = reading.tree
    names, ids = tree.levels[level], [tree.levels[level] for level in reading.ids]
    is_last = level >= len(tree.main.levels) - 1 or level == tree.word
    if reading.evidence.shards:
        if level > tree.main.file:  # a.h5/foo and a.h5/bar; a.h5/foo/values, but perhaps not a.h5/foo/tokens
            return _LIKELY if is_last or GENERIC.issuperset(tree.levels[-1].texts) else _POSSIBLE
        if all(text.endswith(".values") for text in names.texts):
            return _LIKELY
        telling = any(field_words(text) - GENERIC for text in tree.levels[-1].texts)  # unlike foo/values.npy
        named_within = not is_last and (tree.main.contained or telling)
        return _UNLIKELY if named_within or names.letters else _POSSIBLE  # a.h5/tokens and b.h5/tokens
    if reading.fullness < (1 if is_last and not tree.is_member(level) else 0.7):
        return _UNLIKELY
    if tree.is_member(level):  # utt1.npz/foo and utt1.npz/bar
        if any(one.shards for one in ids):
            return _UNLIKELY if names.letters or reading.fullness < 1 else _POSSIBLE
        return _UNLIKELY if names.letters and not any(one.are_ids for one in ids) else _LIKELY
    if is_last:  # utt1/foo.npy, or utt1_foo.npy: no more likely than spk1/hello.npy
        return _UNLIKELY if names.letters or len(names) > _FEW else _POSSIBLE
    if any(tree.levels[other].are_fields for other in reading.field_levels):  # mel/ann/1.npy
        return _UNLIKELY
    if tree.main.contained and level == tree.main.file:  # foo.h5/utt1 and bar.h5/utt1 are as often shards
        return _UNLIKELY if names.letters else _POSSIBLE
    # foo/utt1.npy and bar/utt1.npy. But ann/1.npy and bob/1.npy may just be counted alike.
    return _POSSIBLE if ids[-1].bare_numbers or len(names) > _FEW else _LIKELY


def _numbered_fields(best: Reading) -> list[Reading]:
    """cam0 and cam1 are numbered like ids, but may be fields if their arrays go together."""
    tree, shards = best.tree, best.evidence.shards
    for level in best.ids:
        names = tree.levels[level]
        if not names.numbered or len(names) > _FEW or names.bare_numbers or names.shards:
            continue
        others = tuple(other for other in best.ids if other != level)
        in_folder = level != tree.main.file and not tree.levels[best.ids[-1]].bare_numbers
        if tree.is_member(level) if shards else others and (level == best.ids[-1] or in_folder):
            rival = Reading(tree, others, best.evidence)
            if rival.complete and rival.consistent() and (shards or rival.aligned() or not best.consistent()):
                return [rival]
    return []


def _takes_members_for_shards(reading: Reading) -> bool:
    """a.h5/foo and a.h5/bar, with unequal numbers of sequences, may be two datasets."""
    members = [reading.tree.levels[level] for level in reading.ids if reading.tree.is_member(level)]
    return reading.evidence.shards and not all(names.are_ids or len(names) == 1 for names in members)


def _may_be_flat(reading: Reading) -> bool:
    """Whether what it takes for sequences may as well be flat arrays or tables, with nothing to divide them."""
    tree = reading.tree
    if reading.evidence.shards:
        return False
    level, names = reading.ids[-1], tree.levels[reading.ids[-1]]
    if len(names) > 1:  # the columns of a table are equally long, though of different kinds
        columns = len(tree.arrays) <= 2 * _FEW and len({array.shape[:1] for array in tree.arrays}) == 1
        return columns and not names.numbered and not reading.consistent()
    name = names.texts[0]  # of the only sequence
    if field_words(name) or is_shard(name) or splits_in(name):
        return True
    if any(other < level and other != tree.word for other in reading.field_levels):  # mel/a.npy and pitch/a.npy
        return False
    like_an_id = names.letters or names.skeletons != names.texts
    if tree.main.contained:  # a.h5/demo_0/obs
        return not (like_an_id and level > tree.main.file)
    return bool(reading.field_levels) or not (like_an_id or len(tree.arrays[0].shape) <= 1)
