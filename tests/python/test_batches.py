"""`padcli.batches` gives what `pad` and then `open` give, and both deal epochs to ranks."""

import pickle
import tracemalloc
from collections import Counter, deque

import numpy as np
import pytest

import padcli
from tests.padding.cases import sequences
from tests.padding.checks import saved
from tests.python.support import assert_same_batches, numbers
from tests.support.datasets import CONTAINERS, LAYOUTS, new_path, objects, offsets_of, ragged
from tests.support.tables import TABLES, save_megatron, save_to_disk

LENGTHS = [n * 7 % 23 + 1 for n in range(150)]
DATA = {"x": ragged(LENGTHS)}
SHUFFLED = {"batch": {"size": 4, "order": "shuffle"}}


def policy_for(data=DATA, **settings):
    return saved(data, {"fields": {name: {"dims": ["t"]} for name in data}} | settings)


def opened(source, policy, **options):
    padcli.pad(source, "out", policy, workers=1)
    return padcli.open("out", **options)


def flat(save, layout="offsets"):
    values, divider = LAYOUTS[layout](DATA["x"])
    return save("data/a", {"x": values, "by": divider}), {"from": "x", layout.split()[0]: "by"}


def raw():
    np.concatenate(DATA["x"]).tofile("tokens.bin")
    np.save("by.npy", offsets_of(DATA["x"]))
    return ["tokens.bin", "by.npy"], {"from": "tokens.bin", "raw": "int32", "offsets": "by"}


def megatron():
    save_megatron("data/x", [sequence.astype("uint16") for sequence in DATA["x"]])
    return "data", {"from": "x"}


def hugging_face():
    save_to_disk("data", [{"x": objects(DATA["x"][:70])}, {"x": objects(DATA["x"][70:])}])
    return "data", {"from": "x"}


SOURCES = {"raw": raw, "megatron": megatron, "save_to_disk": hugging_face}
for name, save in CONTAINERS.items():
    SOURCES[f"flat {name}"] = lambda save=save: flat(save)
for name, save in ({name: CONTAINERS[name] for name in ("npy", "hdf5", "hdf5-gzip", "zarr2")} | TABLES).items():
    SOURCES[f"ragged {name}"] = lambda save=save: (save("data/a", {"x": objects(DATA["x"])}), {"from": "x"})
for name in ("npy", "npz", "hdf5"):
    arrays = {f"s{number}": sequence for number, sequence in enumerate(DATA["x"])}
    SOURCES[f"named {name}"] = lambda name=name, arrays=arrays: (CONTAINERS[name]("data/a", arrays), {"from": "{id}"})
for layout in ("group_by scattered", "padded_mask holes"):
    SOURCES[layout] = lambda layout=layout: flat(CONTAINERS["hdf5-gzip"], layout)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_equals_pad_and_open_and_can_be_pickled(kind):
    source, field = SOURCES[kind]()
    policy = {"fields": {"x": field}, "length": 16, "truncate": "random", "sort_by": False} | SHUFFLED
    batches = padcli.batches(source, policy)
    assert_same_batches(pickle.loads(pickle.dumps(batches)), opened(source, policy))


LARGE = [
    {"pad_value": -1},
    {"length": 8, "truncate": "random"},
    {"length": 8, "truncate": "keep_end", "protect_start": 1},
    {"length": 8, "truncate": "split", "pad_before": 1},
    {"pad_side": "left"},
    {"pad_mode": "edge"},
    {"dtype": "int64"},
    {"pack": True, "length": 9},
]


@pytest.mark.parametrize("settings", LARGE, ids=str)
@pytest.mark.parametrize("files", [False, True])
def test_large_batches_beside_small_arrays(settings, files):
    lengths = [9, 3, 5, 1, 7, 8, 2, 0, 4] if files else [9, *[1, 2] * 33]  # few to a file are read, many are mapped
    data = {"x": sequences([(n, 2**12) for n in lengths]), "y": ragged(lengths)}
    fields = {name: {"dims": ["t"]} for name in data}
    policy = saved(data, {"fields": fields, "mask": True, "batch": {"size": 8}} | settings, files)
    for filler in (False, True):
        assert_same_batches(padcli.batches("data", policy, filler=filler), opened("data", policy, filler=filler))


def test_with_no_policy_it_reads_what_is_sure_and_asks_otherwise():
    CONTAINERS["npy"]("sure", {"values": np.concatenate(DATA["x"]), "offsets": offsets_of(DATA["x"])})
    assert_same_batches(padcli.batches("sure"), opened("sure", None))
    CONTAINERS["npy"]("unsure", {"lone": np.ones((5, 3))})
    with pytest.raises(padcli.PolicyError) as asked_by_pad:
        padcli.pad("unsure", "other")
    with pytest.raises(padcli.PolicyError) as asked:
        padcli.batches("unsure")
    assert str(asked.value) == str(asked_by_pad.value)


def test_an_epoch_draws_new_crops_and_batches_and_holds_every_sequence_once():
    policy = policy_for(length=4, truncate="random", **SHUFFLED)
    first, second = padcli.batches("data", policy, epoch=0), padcli.batches("data", policy, epoch=1)
    crops = []
    for epoch in (first, second):
        starts = {}
        for batch in epoch:
            for row, number, start in zip(batch["x"], batch["_index"], batch["x.starts"], strict=True):
                assert row[row > 0].tolist() == DATA["x"][number][start : start + 4].tolist()
                starts[number] = start
        assert sorted(np.concatenate(numbers(epoch))) == list(range(150))
        crops.append(starts)
    assert sum(crops[0][number] != crops[1][number] for number in range(150)) > 75
    assert not set(map(frozenset, numbers(first))) & set(map(frozenset, numbers(second)))
    assert_same_batches(first.with_epoch(1), second)
    assert_same_batches(first.with_epoch(None), opened("data", policy))
    assert numbers(padcli.batches("data", policy | {"seed": 1}, epoch=0)) not in (numbers(first), numbers(second))


@pytest.mark.parametrize("pack", [True, "concat"])
def test_an_epoch_packs_new_rows(pack):
    batches = padcli.batches("data", policy_for(length=32, pack=pack))
    rows = []
    for epoch in (0, 1):
        rows.append({tuple(row["x"]) for row in batches.with_epoch(epoch)})
        assert sorted(filter(None, sum(rows[-1], ()))) == np.concatenate(DATA["x"]).tolist()
    assert len(rows[0] & rows[1]) < len(rows[0]) / 2
    assert batches[0].keys() == {"x", "x.segments", "x.lengths"}  # which stack


def test_without_shuffle_an_epoch_only_reorders_the_batches_as_open_does():
    policy = policy_for(buckets=3, batch={"size": 4, "order": "ascending"})
    assert_same_batches(padcli.batches("data", policy).with_epoch(3), opened("data", policy, epoch=3))
    assert_same_batches(padcli.open("out").with_epoch(3), padcli.open("out", epoch=3))


@pytest.mark.parametrize("world_size", [2, 4, 7])
@pytest.mark.parametrize("settings", [SHUFFLED, {"batch": {"max_elements": 50}}, {}], ids=str)
def test_ranks_share_the_batches_and_get_one_shape_at_a_step(settings, world_size):
    policy = policy_for(buckets=4, **settings)

    def ranks(**options):
        return [padcli.batches("data", policy, 2, rank, world_size, **options) for rank in range(world_size)]

    def held(shares):
        return Counter(str(batch) for share in shares for batch in numbers(share))

    everything, even = held([padcli.batches("data", policy, 2)]), ranks()
    assert held(ranks(even=False)) == everything
    assert held(even).keys() == everything.keys()
    assert held(even).total() - everything.total() < world_size
    assert sum(len({batch["x"].shape for batch in step}) > 1 for step in zip(*even, strict=True)) <= 4


@pytest.mark.parametrize("stored", [False, True])
def test_slices_and_any_order_of_indices(stored):
    policy = policy_for(buckets=2, **SHUFFLED)
    batches = opened("data", policy, epoch=1) if stored else padcli.batches("data", policy, epoch=1)
    expected = list(batches)
    for part in (slice(7, None), slice(3, 30, 4), slice(None, None, -1), slice(99, None)):
        assert type(batches[part]) is type(batches) is padcli.Batches
        assert_same_batches(batches[part], expected[part])
    count = len(batches)
    indices = [*range(count), *range(1, count, 3), 5, 5, 5, *range(9, -count, -2), np.int64(4)]
    assert_same_batches([batches[index] for index in indices], [expected[index] for index in indices])
    for index in (count, -count - 1):
        with pytest.raises(IndexError):
            batches[index]


@pytest.mark.parametrize("stored", [False, True])
def test_a_batch_that_is_changed_or_kept_affects_no_other(stored):
    policy = policy_for(length=4096, pack={"max_per_row": 2}, batch={"size": 2})
    batches = opened("data", policy) if stored else padcli.batches("data", policy)
    kept = list(batches)
    for batch in [*batches, *batches.__getitems__([0, 1])]:
        for array in batch.values():
            assert array.base is None or array.base.nbytes <= 2**16  # of 2.5 MB in all
            array[...] = 0
    first, again = batches.__getitems__([3, 3])
    assert not np.shares_memory(first["x"], again["x"])
    assert_same_batches(batches, kept)


def test_a_value_that_does_not_fit_names_its_sequence():
    with pytest.raises(padcli.DataError, match=r"value 128 in data/x.npy\[11\], which int8"):
        list(padcli.batches("data", policy_for(dtype="int8")))


@pytest.mark.parametrize(
    ("function", "wrong"),
    [
        *(("pad", {"sources": value}) for value in (3, None, [3], [], "a\0b")),
        *(("pad", {name: 1.5}) for name in "out policy workers scheduler force dry_run depfile progress".split()),
        *(("batches", {name: 1.5}) for name in "sources policy epoch rank world_size even scratch workers".split()),
        *(("open", {name: "1"}) for name in "epoch rank world_size filler even style".split()),
        ("open", {"out": None}),
        ("open", {"world_size": 0}),
        ("batches", {"style": np.ones(2)}),
        ("batches", {"scratch": "s3://bucket"}),
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(function, wrong):
    arguments = {"pad": {"sources": "data", "out": "out"}, "batches": {"sources": "data"}, "open": {"out": "out"}}
    with pytest.raises(padcli.PolicyError, match=next(iter(wrong)).removesuffix("s")):
        getattr(padcli, function)(**arguments[function] | wrong)


def peak_bytes(batches):
    """The most memory that NumPy and Python take at once, over an epoch."""
    tracemalloc.start()
    try:
        deque(batches, maxlen=0)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("widths", [{"buckets": [200, 300]}, {"length": "batch"}], ids=str)
def test_reading_ahead_is_bounded_where_narrow_batches_lie_beside_a_wide_one(widths):
    lengths = np.append(np.full(4800, 200), 300)
    np.save(new_path("data/lengths.npy"), lengths)
    np.lib.format.open_memmap("data/x.npy", "w+", "float32", (int(lengths.sum()), 80))  # 307 MB of holes
    policy = {"from": "x", "lengths": "lengths", "dims": ["time"], "batch": {"size": 16}} | widths
    assert peak_bytes(padcli.batches("data", policy)) < 2**26


def test_reading_ahead_is_bounded_where_the_wide_batches_of_an_output_come_last():
    lengths = np.append(np.full(4000, 1), np.full(80, 2**20))
    np.save(new_path("data/lengths.npy"), lengths)
    np.lib.format.open_memmap("data/x.npy", "w+", "int8", (int(lengths.sum()),))
    batch = {"size": 1, "order": "ascending"}
    padcli.pad("data", "out", {"from": "x", "lengths": "lengths", "buckets": 2, "batch": batch})
    assert peak_bytes(padcli.open("out")) < 2**25
