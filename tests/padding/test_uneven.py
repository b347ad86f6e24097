"""Lists of uneven lists, such as documents of sentences, against a plain loop."""

from itertools import count

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_refused, pad_field
from tests.support.tables import TABLES, save_parquet

DIMS = ["sentences", "words"]
DOCUMENTS = [[[1, 2], [3], [4, 5, 6]], [[7]]]


def kept_sentences(document, width, rule, protected):
    if len(document) <= width:
        return document
    rest, room = document[protected:], width - protected
    start = {"keep_start": 0, "keep_end": len(rest) - room, "keep_center": (len(rest) - room) // 2}[rule]
    return document[:protected] + rest[start : start + room]


@pytest.mark.parametrize("seed", range(24))
def test_documents_of_sentences(seed):
    random, numbers, cell = np.random.default_rng(seed), count(1), (2,) if seed % 4 == 0 else ()

    def sentence():
        return [[next(numbers), 7] if cell else next(numbers) for _ in range(random.integers(5))]

    documents = [[sentence() for _ in range(random.integers(6))] for _ in range(7)]
    documents.append([[[5, 5]] if cell else [5], []])
    outer, inner, protected = int(random.integers(2, 6)), int(random.integers(1, 5)), int(random.integers(2))
    rule, side = str(random.choice(["keep_start", "keep_end", "keep_center"])), str(random.choice(["left", "right"]))
    axes = {"sentences": {"length": outer, "truncate": rule, "pad_side": side, "protect_start": protected}}
    axes["words"] = {"length": inner, "truncate": "keep_start"}
    settings = {"dims": DIMS, "pad_value": -1, "mask": True, "ignore": 7, "if_no_target": "keep", "axes": axes}

    expected, lengths = np.full((8, outer, inner, *cell), -1), np.zeros((8, outer), int)
    for row, document in enumerate(documents):
        kept = kept_sentences(document, outer, rule, protected)
        for place, words in enumerate(kept, 0 if side == "right" else outer - len(kept)):
            lengths[row, place] = len(words[:inner])
            expected[row, place, : len(words)] = np.reshape(words[:inner], (-1, *cell))
    mask = np.arange(inner) < lengths[:, :, None]
    real = np.concatenate([np.ravel(words) for document in documents for words in document])

    save = TABLES[sorted(TABLES)[seed % len(TABLES)]]
    for shard in range(2):
        save(f"data/part-{shard}", {"x": documents[4 * shard :][:4]})
    policy = {"fields": {"x": {}}, **settings}
    cli.pad("data", "--format", "hdf5" if seed % 5 == 0 else "npy", policy=policy)
    in_memory = padcli.pad_sequences(documents, **settings)
    results = [cli.arrays(), {"x": in_memory[0], "x.mask": in_memory.mask, "x.inner_lengths": in_memory.inner_lengths}]
    if seed % 6 == 0:
        results.append(padcli.batches("data", policy | {"batch": {"size": 8}}, workers=1)[0])
    for found in results:
        np.testing.assert_array_equal(found["x"], expected, strict=True)
        np.testing.assert_array_equal(found["x.mask"], mask, strict=True)
        np.testing.assert_array_equal(found["x.inner_lengths"], lengths, strict=True)
    boxes = [[min(len(document), outer), min(max(map(len, document), default=0), inner)] for document in documents]
    assert results[0]["x.lengths"].tolist() == in_memory[1].tolist() == boxes
    report = cli.manifest()["axes"]["words"]
    assert (report["kept"], report["padding"]) == (mask.sum(), (~mask).sum())
    assert report["elements"] == sum(len(words) for document in documents for words in document)
    assert cli.manifest()["targets_lost"]["x"] == (real != 7).sum() - (expected[mask] != 7).sum()


def test_they_need_no_policy():
    save_parquet("data/a", {"x": DOCUMENTS})
    assert "width 3; 61.1% padding" in cli.pad("data").stdout
    assert cli.arrays()["x.inner_lengths"].tolist() == [[2, 1, 3], [1, 0, 0]]
    assert "uneven" in cli.run("unpad", "out", "-o", "back", status=1).stderr


def test_even_lists_have_inner_lengths_too_and_can_be_unpadded():
    save_parquet("data/a", {"x": [[[1, 2], [3, 4]], [[5]]]})
    pad_field(dims=DIMS)
    assert cli.arrays()["x.inner_lengths"].tolist() == [[2, 2], [1, 0]]
    cli.run("unpad", "out", "-o", "back")
    assert np.load("back/x.values.npy").tolist() == [1, 2, 3, 4, 5]


def test_a_row_that_is_larger_than_a_tile():
    documents = [[[1] * 200_000, [2], [3] * 150_000]]
    save_parquet("data/a", {"x": documents})
    pad_field(dims=DIMS, mask=True, top={"axes": {"words": {"length": 1_200_000}}})
    found = cli.arrays()
    assert found["x"].sum(axis=2).tolist() == [[200_000, 2, 450_000]]
    np.testing.assert_array_equal(found["x.mask"], found["x"] > 0)


def test_the_attention_mask_is_true_on_real_elements_only():
    save_parquet("data/a", {"input_ids": DOCUMENTS})
    policy = {"fields": {"input_ids": {"dims": DIMS}}, "batch": {"size": 2}}
    (batch,) = padcli.batches("data", policy, style="transformers", workers=1)
    np.testing.assert_array_equal(batch["attention_mask"], batch["input_ids"] > 0)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({"dims": ["t"]}, ["dims: [sentences, words]"]),
        ({"pad_side": "left"}, ["pad_side: left", "axes.sentences"]),
        ({"pad_mode": "edge"}, ["pad_mode: constant"]),
        ({"length": 2, "truncate": "keep_end"}, ["keep_start", "axes.sentences"]),
        ({"axes": {"sentences": {"length": 2, "truncate": "split"}}}, ["split"]),
        ({"length": 8, "pack": True}, ["pack"]),
    ],
)
def test_settings_that_they_do_not_take(top, words):
    save_parquet("data/a", {"x": DOCUMENTS})
    assert_refused(pad_field(top={"dims": DIMS} | top, status=2), *words)


def test_a_third_uneven_level():
    save_parquet("data/a", {"x": (documents := [[[[1], [2, 3]], [[4]]]])})
    assert_refused(pad_field(status=1), "row 0", "third level")
    with pytest.raises(padcli.DataError, match="third level"):
        padcli.pad_sequences(documents, dims=DIMS)


def test_fields_on_one_inner_axis_must_have_the_same_lists():
    save_parquet("data/a", {"x": DOCUMENTS, "y": [[[1], [2, 3], [4, 5, 6]], [[7]]]})
    assert_refused(cli.pad("data", policy={"fields": {"x": {}, "y": {}}, "dims": DIMS}, status=1), "a.parquet/y[0]")


BESIDE = {"x": {"dims": DIMS}, "y": {"dims": ["t"]}}


def test_lists_that_are_repeated_for_each_window_count_once():
    save_parquet("data/a", {"x": DOCUMENTS[:1], "y": [[1, 2, 3, 4]]})
    axes = {"t": {"length": 2, "truncate": "split"}, "words": {"length": 2, "truncate": "keep_start"}}
    policy = {"fields": BESIDE, "axes": axes}
    assert "width 2; 16.7% padding; 1 of 6 elements lost" in cli.pad("data", policy=policy).stdout
    assert cli.arrays()["x"].tolist() == [[[1, 2], [3, 0], [4, 5]]] * 2
    axes["words"]["max_loss"] = "10%"
    assert "would lose 1 of its 6" in cli.pad("data", policy=policy, status=1).stderr
    with pytest.raises(padcli.DataError, match="would lose 1 of its 6"):
        padcli.batches("data", policy, workers=1)
    with pytest.raises(padcli.DataError, match="would lose 1 of its 6"):
        padcli.pad_sequences({"x": DOCUMENTS[:1], "y": [[1, 2, 3, 4]]}, **policy)


def test_a_window_of_lists_may_lie_past_the_end():
    data = {"x": DOCUMENTS, "y": [[1, 2, 3], [4]]}
    policy = {"fields": BESIDE, "axes": {"sentences": {"follows": "t", "offset": 2, "length": 1}}}
    save_parquet("data/a", data)
    assert "4 of 7 elements lost" in cli.pad("data", policy=policy).stdout
    batch = padcli.batches("data", policy | {"batch": {"size": 2}}, workers=1)[0]
    for found in (cli.arrays(), batch, padcli.pad_sequences(data, **policy)[0]):
        assert found["x"].tolist() == [[[4, 5, 6]], [[0, 0, 0]]]


def test_an_inner_axis_counts_the_lists_of_each_outer_axis():
    save_parquet("data/a", {"x": [[[1, 2], [3]]], "y": [[[4], [5, 6], [7]]]})
    fields = {"x": {"dims": DIMS}, "y": {"dims": ["answers", "words"]}}
    policy = {"fields": fields, "axes": {"answers": {"length": 1, "truncate": "keep_start"}}}
    assert "3 of 7 elements lost" in cli.pad("data", policy=policy).stdout


def test_an_inner_axis_counts_the_lists_that_tolerance_cuts_from_any_field():
    save_parquet("data/a", {"x": [[[1, 2], [3]]], "y": [[[4, 5], [6], [7, 8]]]})
    policy = {"fields": {"x": {}, "y": {}}, "dims": DIMS, "axes": {"sentences": {"tolerance": 1}}}
    assert "2 of 5 elements lost" in cli.pad("data", policy=policy).stdout
