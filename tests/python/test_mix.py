"""`mix`, `resume` and `ids`."""

import pickle
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.support.datasets import new_path

BUCKETED = {"buckets": [4, 8, 12], "batch": {"size": 3, "order": "shuffle"}}


def dataset(name, count, policy=BUCKETED, stored=False, **options):
    """Sequences whose first value is their number."""
    Path(name).mkdir(exist_ok=True)
    for number in range(count):
        np.save(f"{name}/s{number}.npy", np.full(1 + number * 7 % 12, number))
    policy = {"fields": {"input_ids": {"from": "{id}.npy", "dims": ["t"]}}} | policy
    if not stored:
        return padcli.batches(name, policy, workers=1, **options)
    padcli.pad(name, f"{name}.out", policy, workers=1)
    return padcli.open(f"{name}.out", **options)


def identity(item):
    return int(np.max(item.get("_source", 0))), tuple(np.ravel(item["_index"]).tolist())


def parts_of(mixture):
    return [identity(item)[0] for item in mixture]


@pytest.mark.parametrize("seed", range(12))
def test_an_epoch_that_changes_its_ranks_sees_each_batch_once(seed):
    rng = np.random.default_rng(seed)
    parts = [dataset("web", int(rng.integers(30, 90))), dataset("books", int(rng.integers(5, 40)), stored=True)]
    weights, even = [None, [3, 1], [0.2, 0.7]][seed % 3], seed % 2 == 0

    def share(rank, world_size):
        if seed < 3:
            return padcli.open("books.out", epoch=seed, rank=rank, world_size=world_size, even=even)
        return padcli.mix(parts, weights, epoch=seed, rank=rank, world_size=world_size, even=even)

    whole, seen, runs, repeats = Counter(map(identity, share(0, 1))), Counter(), [], 0
    for is_last in (False, False, False, True):
        world_size = int(rng.integers(1, 6))
        ranks = [share(rank, world_size) for rank in range(world_size)]
        for run in runs:
            ranks = [batches.resume(*run) for batches in ranks]
        steps = len(ranks[0]) if is_last else int(rng.integers(len(ranks[0]) // 2 + 1))
        assert not even or len(set(map(len, ranks))) == 1
        seen.update(identity(batch) for batches in ranks for batch in batches[:steps])
        runs.append((steps, world_size))
        repeats = even * (world_size - 1)
    assert set(whole.values()) == {1}
    assert seen.keys() == whole.keys()
    assert 0 <= seen.total() - whole.total() <= repeats
    assert len(ranks[0].resume(*runs[-1])) == 0
    assert list(map(identity, ranks[0].with_epoch(seed))) == list(map(identity, share(0, world_size)))


@pytest.mark.parametrize("steps", range(4))
def test_on_the_same_ranks_resuming_is_slicing(steps):
    batches = dataset("web", 50, rank=3, world_size=4, epoch=1)
    assert list(map(identity, batches.resume(steps, 4))) == list(map(identity, batches[steps:]))


def test_ranks_of_a_mixture_get_one_shape_a_step():
    parts = [dataset("web", 90), dataset("books", 60)]
    shapes = [[batch["input_ids"].shape for batch in padcli.mix(parts, rank=rank, world_size=2)] for rank in (0, 1)]
    assert shapes[0][:-3] == shapes[1][:-3]


@pytest.mark.parametrize(
    "weights", [[3, 1], [0.3, 0.1, 0], [1e-3, 1, 2**0.5], [1, 1, 1, 1, 9, 9], [5, 31, 2, 31, 2, 2, 2]]
)
def test_any_first_items_hold_each_share_to_within_one(weights):
    parts = parts_of(padcli.mix([dataset("web", 40, {})] * len(weights), weights, steps=300))
    taken = np.cumsum(np.eye(len(weights))[parts], axis=0)
    assert np.abs(taken - np.outer(np.arange(1, 301), weights) / sum(weights)).max() < 1


@pytest.mark.parametrize("weighted", [False, True])
def test_hundreds_of_unequal_parts_hold_their_shares(weighted):
    kinds = [dataset(f"web{count}", count, {}, stored=True) for count in (1, 7, 12, 29)]
    parts = [kinds[number % 4] for number in range(300)]
    shares = np.array([len(part) ** (0.7 if weighted else 1) for part in parts])
    turns = parts_of(padcli.mix(parts, shares if weighted else None, epoch=0))
    taken = np.cumsum(np.eye(300)[turns], axis=0)
    assert np.abs(taken - np.outer(np.arange(1, len(turns) + 1), shares) / shares.sum()).max() < 1
    left = list(map(len, parts)) - taken[-1]
    assert left.min() == left[turns[-1]] == 0
    assert weighted or not left.any()


def test_by_default_it_ends_with_the_first_part_to_be_used_up():
    web, books = dataset("web", 20, {}), dataset("books", 2, {})
    assert parts_of(padcli.mix([web, books], [3, 1])) == [0, 0, 1, 0, 0, 0, 1]
    assert Counter(map(identity, padcli.mix([web, books]))) == Counter(
        (p, (n,)) for p in (0, 1) for n in range(20 // 10**p)
    )


@pytest.mark.parametrize("stored", [False, True])
def test_a_part_repeats_nothing_until_it_is_used_up_and_then_comes_in_a_new_order(stored):
    mixture = padcli.mix([dataset("web", 40, {}), dataset("books", 10, {}, stored)], [1, 1], steps=60)
    passes = []
    for epoch in (None, 0, 1):
        numbers = [row["_index"].item() for row in mixture.with_epoch(epoch) if row["_source"] == 1]
        passes += [tuple(numbers[first : first + 10]) for first in (0, 10, 20)]
    assert {tuple(sorted(numbers)) for numbers in passes} == {passes[0]}
    assert len(set(passes)) == 9


def contents(items):
    return [{name: array.tolist() for name, array in item.items()} for item in items]


def assert_epochs_go_on(parts, weights, steps=13):
    short = padcli.mix(parts, weights, steps=steps)
    long = contents(padcli.mix(parts, weights, steps=10 * steps, epoch=0))
    assert contents(item for epoch in range(10) for item in short.with_epoch(epoch)) == long
    assert contents(padcli.mix(parts, weights, steps=steps, epoch=9)) == long[9 * steps :]


@pytest.mark.parametrize(
    "weights",
    [None, [3, 1], [1, 2**0.5], [2, 0, 5], [1e-2, 1, 2**0.5], [1e-30, 1, 2], [5, 31, 2, 31, 2, 2, 2]],
    ids=str,
)
def test_ten_short_epochs_draw_what_one_long_epoch_does(weights):
    kinds = [dataset("web", 40), dataset("books", 9, stored=True), dataset("code", 17, epoch=4)]
    assert_epochs_go_on((kinds * 3)[: len(weights or kinds)], weights)


SHUFFLED = {"size": 2, "order": "shuffle"}
TOKENS = {"from": "whole/{id}.npy", "dims": ["t"]}
CUT = {"length": 3, "truncate": "random"}
FILLED = {"length": "batch", "batch": {"max_elements": 24, "order": "shuffle"}}
STREAMS = {  # each with whether its epochs differ in length
    "filled": (FILLED, True),
    "filled buckets": (FILLED | {"length": "longest", "buckets": 3}, False),
    "own widths": ({"length": "batch", "batch": SHUFFLED | {"last": "drop"}}, False),
    "packed": ({"length": 16, "pack": True, "batch": SHUFFLED}, False),
    "concatenated": ({"length": 16, "pack": "concat", "batch": SHUFFLED}, False),
    "cut": (CUT | {"batch": SHUFFLED}, False),
    "cut twice and dropped": (
        {
            "fields": {"x": {"from": "square/{id}.npy", "dims": ["t", "u"], "ignore": 0, "if_no_target": "drop"}},
            "axes": {"t": CUT, "u": {"length": 1, "truncate": "keep_start"}},
            "batch": {"size": 1},
        },
        True,
    ),
    "cut and followed": (
        {
            "fields": {"x": TOKENS, "y": {"from": "start/{id}.npy", "dims": ["u"]}},
            "axes": {"t": CUT | {"length": "batch", "max_length": 8}, "u": {"follows": "t", "tolerance": 8}},
            "batch": {"max_elements": 21, "by": "u", "order": "ascending"},
        },
        True,
    ),
}


def stream(policy):
    """Sequences that are 0 but for their ends, so that a cut shows."""
    for number in range(24):
        values = np.pad(np.zeros(number * 7 % 11, int), 1, constant_values=number + 1)
        for folder, array in {"whole": values, "start": values[:4], "square": np.outer(values, values)}.items():
            np.save(new_path(f"ends/{folder}/s{number}.npy"), array)
    return padcli.batches("ends", {"fields": {"x": TOKENS}} | policy, workers=1)


@pytest.mark.parametrize(("policy", "differ"), STREAMS.values(), ids=STREAMS)
def test_a_stream_goes_on_whether_or_not_its_passes_are_equally_long(policy, differ):
    part = stream(policy)
    assert (len({len(part.with_epoch(epoch)) for epoch in range(12)}) > 1) == differ
    assert_epochs_go_on([part, dataset("books", 9, stored=True)], None)
    if not differ:
        assert len(padcli.mix([part], steps=100, epoch=10**12)) == 100  # which no replay would reach


@pytest.mark.parametrize("weights", [None, [1, 2]])
@pytest.mark.parametrize("steps", [None, 4])
def test_a_mixture_of_mixtures_goes_on(weights, steps):
    inner = padcli.mix([stream(FILLED), dataset("books", 9, stored=True)], weights, steps)
    assert_epochs_go_on([padcli.mix([inner]), dataset("web", 20)], [3, 1])


@pytest.mark.parametrize("epoch", [None, 0])
def test_a_mixture_within_another_repeats_nothing_until_it_is_used_up(epoch):
    inner = padcli.mix([dataset("web", 30, {})], steps=4)
    assert sorted(row["_index"].item() for row in padcli.mix([inner], steps=30, epoch=epoch)) == list(range(30))


@pytest.mark.parametrize("weights", [[3, 1], [1, 2**0.5, 3**0.5]])
def test_a_late_epoch_goes_on_too(weights):
    parts = [dataset("web", 40), dataset("books", 9, stored=True), dataset("code", 17)][: len(weights)]
    halves = [item for half in (0, 1) for item in padcli.mix(parts, weights, steps=7, epoch=2 * 10**17 + half)]
    assert contents(halves) == contents(padcli.mix(parts, weights, steps=14, epoch=10**17))


def test_ranks_that_resume_see_each_row_once_in_short_epochs():
    parts, seen = [dataset("web", 45, {}), dataset("books", 15, {}, stored=True)], []
    for epoch in range(5):
        for rank in range(2):
            seen += padcli.mix(parts, [3, 1], 12, epoch, rank, 2)[:3]
        for rank in range(3):
            seen += pickle.loads(pickle.dumps(padcli.mix(parts, [3, 1], 12, 0, rank, 3))).with_epoch(epoch).resume(3, 2)
    assert len(seen) == len(set(map(identity, seen))) == 60


def test_with_no_epoch_the_parts_start_as_they_were_passed():
    for part in (dataset("web", 20, {}), dataset("books", 20, {}, epoch=-3)):
        mixture = padcli.mix([part], steps=8, epoch=5).with_epoch(None)
        assert list(map(identity, mixture)) == list(map(identity, part[:8]))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_the_parts_share_what_is_read_ahead(stored, nested):
    """What was read ahead still has the values from before the file changed, so it can be counted."""
    np.save(new_path("data/n.npy"), np.full(32, 2**17))
    np.save("data/x.npy", np.zeros(2**22, "int8"))
    policy = {"fields": {"x": {"lengths": "n"}}}
    padcli.pad("data", "out", policy, workers=1)
    part = padcli.open("out") if stored else padcli.batches("data", policy, workers=1)
    mixture = padcli.mix([padcli.mix([part] * 10)] * 4 if nested else [part] * 40)
    rows = iter(mixture)
    assert not any(next(rows)["x"][0] for _ in range(400))
    np.load("out/x.npy" if stored else "data/x.npy", "r+")[...] = 1
    ahead = 0
    with suppress(padcli.DataError):  # a stream notices the change at its next read
        while not next(rows)["x"][0]:
            ahead += 1
    assert 0 < ahead <= 256  # rows of 128 KiB


def test_a_mixture_is_batches_like_any_other():
    web, books = dataset("web", 20), dataset("books", 9, stored=True)
    mixture = padcli.mix([web, books])
    items = list(mixture)
    np.testing.assert_equal([mixture[at] for at in reversed(range(len(mixture)))], items[::-1])
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(mixture))), items)
    np.testing.assert_equal([item for item in items if not item.pop("_source").any()], list(web))
    assert all(batch["_source"].shape == batch["_index"].shape for batch in mixture)
    assert [part["sequences"] for part in mixture.manifest["mixed"]] == [20, 9]
    styled = padcli.mix([padcli.open("books.out", style="transformers")] * 2)
    assert styled[0].keys() == {"input_ids", "attention_mask"}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda web: padcli.mix([web, web[1:]]), "Part 1 .* sliced"),
        (lambda web: padcli.mix([web.resume(1, 1)]), "resumed"),
        (lambda web: padcli.mix([dataset("web", 9, world_size=2)]), "dealt"),
        (lambda web: padcli.mix([web, dataset("books", 9, {})]), "of all or of none"),
        (lambda web: padcli.mix([web, dataset("books", 9, style="transformers")]), "style"),
        (lambda web: padcli.mix([web], [1, 2]), "one for each"),
        (lambda web: padcli.mix([web], [float("nan")]), "from 0 up"),
        (lambda web: padcli.mix([web], steps=0), "steps is 0"),
        (lambda web: padcli.mix([web], steps=5).with_epoch(-1), "epoch is -1.*0 or more"),
        (lambda web: padcli.mix(web), "a list"),
        (lambda web: padcli.mix([]), "no part"),
        (lambda web: web[1:].resume(1, 1), "slice"),
        (lambda web: web.resume(99, 2), "were left"),
        (lambda web: web.resume(1, 0), "earlier run"),
    ],
)
def test_what_would_miss_or_repeat_batches_is_refused(call, words):
    with pytest.raises(padcli.PolicyError, match=words):
        call(dataset("web", 9))


def styled(name, policy, stored=False):
    return dataset(name, 9, {"length": 12} | policy, stored, style="transformers")


UNLIKE = {
    "width": ({"length": 16}, r"input_ids with the shape \(12,\)", r"the shape \(16,\)\. State the same length"),
    "buckets": ({"length": "longest", "buckets": [4, 12]}, "one shape", "several shapes.* no buckets"),
    "packed": ({"pack": True}, "not packed", r"packed rows\. Use pack in both"),
    "side": ({"pad_side": "left"}, "the keys", "position_ids.* pad_side"),
    "labels": (
        {"fields": {"input_ids": {"from": "{id}.npy", "dims": ["t"]}, "labels": {"from": "{id}.npy", "dims": ["t"]}}},
        "the keys",
        "labels.* same fields",
    ),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("policy", "ours", "theirs"), UNLIKE.values(), ids=UNLIKE)
def test_rows_that_collate_cannot_stack_are_refused_and_whole_batches_are_not(policy, ours, theirs, stored):
    web, books = styled("web", {}), styled("books", policy, stored)
    for part in (books, padcli.mix([web, books], [0, 1])):
        with pytest.raises(padcli.PolicyError, match=rf"part 0 .*web.*{ours}.*part 2 .*books.*{theirs}.*batch\.size"):
            padcli.mix([web, web, part])
    batched = {"batch": {"size": 2}}
    parts = [styled("web", batched), styled("books", policy | batched, stored)]
    assert len(list(padcli.mix(parts))) == sum(map(len, parts))


def test_rows_that_differ_in_a_fixed_dimension_are_refused():
    policy = {"fields": {"input_features": {"from": "{id}.npy", "dims": ["t", "_"]}}}
    for bins in (80, 128):
        np.save(new_path(f"mel{bins}/a.npy"), np.ones((5, bins), "float32"))
    with pytest.raises(padcli.PolicyError, match=r"\(5, 80\).*\(5, 128\).*fixed dimensions"):
        padcli.mix([padcli.batches(f"mel{bins}", policy, style="transformers") for bins in (80, 128)])


def test_rows_that_stack_or_that_collate_never_sees_are_mixed():
    alike = [styled("web", {"pack": True}), styled("books", {"pack": "concat", "dtype": "int16"}, stored=True)]
    assert np.stack([row["input_ids"] for row in padcli.mix(alike)]).shape == (sum(map(len, alike)), 12)
    assert (
        len(
            padcli.mix(
                [styled("a", {"length": "longest", "buckets": 2}), styled("b", {"length": "longest", "buckets": 3})]
            )
        )
        == 18
    )
    assert len(padcli.mix([dataset("c", 9, {"length": 12}), dataset("d", 9, {"length": 16})])) == 18


@pytest.mark.parametrize("stored", [False, True])
def test_a_slice_has_no_other_epoch_and_the_advice_holds_data_out(stored):
    def values(rows):
        return [int(row["input_ids"][0]) for row in rows]

    rows = dataset("web", 20, {}, stored)
    with pytest.raises(padcli.PolicyError, match=r"list of ids.*shuffle it.*with_epoch\(n\)\[steps:\]"):
        rows[:18].with_epoch(0)
    assert values(rows.with_epoch(1)[5:]) == values(rows.with_epoch(1))[5:]
    shuffled = np.random.default_rng(0).permutation(18).tolist()
    assert values(rows[:18].__getitems__(shuffled)) == [values(rows)[at] for at in shuffled]

    Path("train.txt").write_text("".join(f"s{number}\n" for number in range(18)))
    train = dataset("web", 20, {"ids": "train.txt"}, stored)
    first, second = values(train.with_epoch(0)), values(train.with_epoch(1))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(18))


@pytest.mark.parametrize("stored", [False, True])
def test_ids_name_the_numbers_in_the_index(stored):
    batches = dataset("web", 12, stored=stored, epoch=2)
    for batch in batches:
        assert [batches.ids[number] for number in batch["_index"]] == [f"s{n}" for n in batch["input_ids"][:, 0]]
    np.savez("flat.npz", x=[1, 2, 3], by=[0, 1, 3])
    assert padcli.batches("flat.npz", {"fields": {"x": {"offsets": "by"}}}).ids is None


def test_a_file_that_appears_during_training_is_not_read():
    batches = dataset("web", 5, {})
    np.save("web/s9.npy", [9])
    assert sorted(row["input_ids"][0] for row in batches.with_epoch(1)) == [0, 1, 2, 3, 4]
