"""Any source, with any steps, in any layout, equals the same steps in plain NumPy followed by the naive reference.

PADCLI_SEEDS=5000 runs that many draws.
"""

import os
from itertools import product

import pytest

import padcli
from padcli.jobs import short_route
from tests.padding.checks import check_in_memory, check_output, check_padded_again, check_resolved_policy, check_unpad
from tests.pipeline import steps
from tests.pipeline.dice import Dice
from tests.pipeline.layouts import draw_fields, draw_plain_batch, settle
from tests.pipeline.sources import SOURCES, located
from tests.python.support import assert_same_batches
from tests.support import cli
from tests.support.datasets import saved_ids
from tests.support.reference import assert_same
from tests.support.reference_steps import reference_of

SEEDS = int(os.environ.get("PADCLI_SEEDS", "100"))
IN_MEMORY = 3  # further draws for each seed, as they take little time
RARE = {
    "overhang": ["pad_before"],
    "follower of windows": ["'times'", "split"],
    "follower of an overhang": ["'times'", "pad_before"],
    "dropped windows": ["split", "'last': 'drop'", "ignore"],
    "dropped rows of a stream": ["'concat'", "'last': 'drop'"],
    "overlapping rows of a stream": ["'concat'", "overlap"],
    "a follower's own windows": ["offset", "split"],
    "a follower's own window beside a cut": ["offset", "keep_"],
    "partial windows of a follower": ["offset", "partial"],
    "the longest in each bucket": ["'bucket'"],
    "a budget and the longest in each batch": ["'length': 'batch'", "max_elements"],
    "a budget and a size": ["max_elements", "'size'"],
    "shortened items under one mask": ["shorten", "'one'"],
    "a sorted mask": ["sort_by", "where"],
    "a thinned square": ["random_subset", "['t', 't'"],
    "a thinned follower": ["spread", "'times'"],
    "thinned labels in packed rows": ["random_subset", "pack", "ignore"],
    "a skip after a sort": ["sort_by", "skip_start"],
    "a skipped square": ["['t', 't'", "skip_start"],
    "a skip in a shortened item": ["shorten", "skip_start"],
    "sorted channels": ["channels", "sort_by"],
    "normalised channels in windows": ["channels", "normalize", "split"],
    "masked categories": ["categories", "where"],
    "uneven lists beside windows": ["words", "split"],
}


def draw(dice, files, counts=(1, 3, 6, 12, 30, 120), longest=(1, 4, 9, 9, 40), having=()):
    """`(columns, policy)`, which leave at least one row. Without `files`, only settings that make one array.

    The policy, as Python prints it, has each text in `having`.
    """
    while True:
        has_items = dice.chance(0.2)
        columns, policy = draw_fields(dice, files, dice.pick(*counts), dice.pick(*longest), plain=has_items)
        chances = {steps.add_sort: 0.25, steps.add_uneven_lists: 0.2, steps.add_items: has_items}
        chances |= {steps.add_skips: 0.4, steps.add_masks: 0.6, steps.add_scaling: 0.4}
        for step, chance in (chances | {steps.add_categories: 0.2, steps.add_channels: 0.5}).items():
            if dice.chance(chance):
                step(dice, columns, policy)
        if settle(dice, columns, policy, files) and all(text in str(policy) for text in having):
            return columns, policy


@pytest.mark.parametrize("seed", range(SEEDS))
def test_files(seed):
    check_files(Dice(seed))


@pytest.mark.parametrize("mix", RARE)
def test_a_mix_that_chance_seldom_draws(mix):
    check_files(Dice(list(RARE).index(mix)), counts=(6,), longest=(9, 20), having=RARE[mix])


def check_files(dice, **options):
    columns, policy = draw(dice, True, **options)
    saved = dice.pick(*(source for source in SOURCES if source.fits(columns, policy))).save(dice, columns, policy)
    policy, reference = saved.located, reference_of(saved.columns, saved.policy, saved.missing, saved.lists)
    cli.pad("data", "--workers", dice.pick(1, 1, 2), policy=policy)
    rows = check_output(reference)
    assert saved.ids is None or saved_ids() == saved.ids
    check_inspect(reference)
    check_batches(dice, policy, check_dry_run(policy))
    if reference.real:
        return
    ragged = check_unpad(reference, rows)
    if dice.chance(0.15):
        check_padded_again(ragged)
    if dice.chance(0.2):
        check_resolved_policy()


def check_dry_run(policy):
    planned, written = padcli.pad("data", "unused", policy, dry_run=True, workers=1), cli.manifest()
    of_files = dict.fromkeys(["files", "sources", "checksum"])
    assert planned | of_files == written | of_files
    return planned


def check_inspect(reference):
    report, manifest = cli.run("inspect", "data", "-c", "policy.yaml", "--json", "--workers", 1).json, cli.manifest()
    assert (report["sequences"], report["missing"]) == (reference.count, len(reference.missing))
    assert report["too_short"] == reference.count - len(reference.missing) - len(reference.long_enough)
    assert {name: field["dtype"] for name, field in report["fields"].items()} == {
        name: reference.dtype(name).name for name in reference.fields
    }
    for name, axis in report["axes"].items():
        assert axis["elements"] == sum(max(reference.sizes[number][name]) for number in reference.long_enough)
        is_only_cut = not manifest["dropped"] and not reference.windowed(name) and name not in reference.leaders
        if is_only_cut and name not in reference.inner_axes:
            (stated,) = (one for one in axis["candidates"] if one["width"] == reference.limits[name])
            assert (stated["lost"], stated["truncated"]) == tuple(
                map(manifest["axes"][name].get, ("lost", "truncated"))
            )


def check_batches(dice, policy, planned):
    options = {"filler": dice.chance(0.5), **dice.pick({}, {}, {"rank": 1, "world_size": 3})}
    expected, batches = list(padcli.open("out", **options)), padcli.batches("data", policy, workers=1, **options)
    assert_same_batches(batches, expected)
    picks = dice.rng.integers(0, len(expected), 5).tolist()
    assert_same_batches([batches[pick] for pick in picks], [expected[pick] for pick in picks])
    assert_same_batches(batches.__getitems__(picks), [expected[pick] for pick in picks])
    assert batches.manifest == planned


@pytest.mark.parametrize("first", range(0, SEEDS, 10))
def test_memory(first):
    for seed in product(range(first, first + 10), range(IN_MEMORY)):
        dice = Dice(seed)
        columns, policy = draw(dice, False)
        reference = reference_of(columns, policy, lists=tuple(columns))
        result = check_in_memory(columns, located(policy, str), dice.upto(2), reference)
        check_unpad_sequences(reference, *result)


def check_unpad_sequences(reference, padded, lengths):
    if reference.packed or any(
        a["truncate"] == "random" or a["pad_before"] or a["follows"] for a in reference.axes.values()
    ):
        return
    for name in lengths:
        axes = {axis: {"pad_side": reference.axes[axis]["pad_side"]} for axis in reference.ragged[name].values()}
        found = padcli.unpad_sequences(padded[name], lengths[name], dims=reference.fields[name]["dims"], axes=axes)
        for sequence, piece in zip(found, reference.pieces):
            assert_same(sequence, reference.kept(piece, name))


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
def test_the_short_route_in_memory_agrees_with_the_long_one(first, monkeypatch):
    taken = 0
    for seed in product(range(first, first + 20), range(IN_MEMORY)):
        columns, policy = draw_plain_batch(Dice(seed))
        result = padcli.pad_sequences(columns, **policy)
        with monkeypatch.context() as patch:
            patch.setattr(short_route, "MOST_SEQUENCES", 0)
            expected = padcli.pad_sequences(columns, **policy)
        taken += "_lengths" in vars(result)
        assert_same(result.indices, expected.indices)
        kinds = ["mask", "positions", "segments", "inner_lengths", "original_lengths", "starts"]
        for found, wanted in [*zip(result, expected), *((getattr(result, k), getattr(expected, k)) for k in kinds)]:
            assert_same_batches([found], [wanted])
    assert taken > 20
