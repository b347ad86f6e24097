"""`channels`, `categories`, `placeholder` and the skips, where the generator does not reach: text, names and errors."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_padded, assert_refused, new_path, objects, ragged, save_hdf5, saved_ids
from tests.support.tables import TABLES, save_csv, save_jsonl, save_parquet

SIGNALS = ragged([3, 1, 4], (3,), "float64")
NAMES = ["ax", "ay", "az"]
KINDS = ["run", "caf\N{LATIN SMALL LETTER E WITH ACUTE}", "run", "walk"]
LISTED = ["walk", "run", KINDS[1]]


def _in_csv_files():
    for number, signal in enumerate(SIGNALS):
        save_csv(f"data/{number}", dict(zip(NAMES, signal.T.tolist())))
    return {"from": "{id}.csv"}


def _in_a_long_table():
    columns = dict(zip(NAMES, np.concatenate(SIGNALS).T.tolist()))
    save_parquet("data/all", columns | {"id": [0, 0, 0, 1, 2, 2, 2, 2]})
    return {"group_by": "id"}


def _in_hdf5_groups():
    save_hdf5("data/all", {f"{n}/{name}": own for n, one in enumerate(SIGNALS) for name, own in zip(NAMES, one.T)})
    return {"from": "all.h5/{id}"}


def _in_records():
    for number, signal in enumerate(SIGNALS):
        np.save(new_path(f"data/{number}"), np.rec.fromarrays(signal.T, names=NAMES))
    return {"from": "{id}.npy"}


@pytest.mark.parametrize("save", [_in_csv_files, _in_a_long_table, _in_hdf5_groups, _in_records])
def test_channels_come_in_the_order_listed_and_have_statistics_of_their_own(save):
    policy = {"fields": {"x": save() | {"channels": ["az", "ax"]}}}
    policy |= {"sort_by": False} if save is _in_a_long_table else {}
    cli.pad("data", policy=policy)
    assert_padded(expected := [signal[:, [2, 0]] for signal in SIGNALS])
    statistics = cli.run("stats", "data", "-c", "policy.yaml").json
    np.testing.assert_allclose(statistics["x"]["mean"], np.concatenate(expected).mean(axis=0))


def test_channels_of_several_dtypes_need_one():
    save_csv("data/0", {"a": [1, 2], "b": [0.5, 1.5]})
    field = {"from": "{id}.csv", "channels": ["a", "b"]}
    assert_refused(cli.pad("data", policy={"fields": {"x": field}}, status=None), "int64", "float64", "dtype")
    cli.pad("data", policy={"fields": {"x": field | {"dtype": "float32"}}})
    assert_padded([np.array([[1, 0.5], [2, 1.5]], "float32")])


@pytest.mark.parametrize(
    "second, words", [(np.ones(3), "must be equally long"), (np.ones((2, 2)), "one number for each element")]
)
def test_channels_of_other_shapes_are_refused(second, words):
    save_hdf5("data/all", {"0/a": np.ones(2), "0/b": second})
    policy = {"fields": {"x": {"from": "all.h5/{id}", "channels": ["a", "b"]}}}
    assert_refused(cli.pad("data", policy=policy, status=None), words, "0/b")


def _as_hive(stem, columns):
    for number, kind in enumerate(columns["kind"]):
        save_parquet(f"data/n={number}/kind={kind}/part", {"x": [number]})


def _as_npy(convert):
    return lambda stem, columns: np.save(new_path("data/kind"), convert(columns["kind"]))


def _as_hdf5_text(stem, columns):
    with h5py.File(new_path(stem, ".h5"), "w") as file:
        file["kind"] = columns["kind"]


TEXT_SAVERS = TABLES | {
    "csv": save_csv,
    "hive": _as_hive,
    "unicode": _as_npy(np.array),
    "bytes": _as_npy(lambda kinds: np.char.encode(kinds, "utf-8")),
    "objects": _as_npy(objects),
    "hdf5": _as_hdf5_text,
}


@pytest.mark.parametrize("kind", TEXT_SAVERS)
def test_text_becomes_its_place_in_the_list_and_an_unlisted_name_is_shown(kind):
    TEXT_SAVERS[kind]("data/all", {"kind": KINDS})
    short = cli.pad("data", policy={"fields": {"kind": {"dims": [], "categories": LISTED[1:]}}}, status=None)
    assert_refused(short, "'walk'", "Add it at the end")
    cli.pad("data", policy={"fields": {"kind": {"dims": [], "categories": LISTED}}})
    assert cli.arrays()["kind"].tolist() == [1, 2, 1, 0]
    assert cli.arrays()["kind"].dtype == np.int64


@pytest.mark.parametrize("save", TABLES.values())
def test_lists_of_text_need_a_pad_value(save):
    save("data/all", {"x": [["run", "walk"], [], ["run"]]})
    field = {"categories": LISTED}
    assert_refused(cli.pad("data", policy={"fields": {"x": field}}, status=None), "State its pad_value")
    cli.pad("data", policy={"fields": {"x": field | {"pad_value": -1}}})
    assert cli.arrays()["x"].tolist() == [[1, 0], [-1, -1], [1, -1]]
    in_memory = padcli.pad_sequences([["run", "walk"], [], ["run"]], categories=LISTED, pad_value=-1)
    assert in_memory[0].tolist() == cli.arrays()["x"].tolist()


def test_codes_that_look_like_numbers_are_read_as_written():
    Path("events.csv").write_text("id,code\n1,250.10\n1,250.1\n2,008\n2,8\n")
    field = {"group_by": "id", "categories": ["8", "008", "250.1", "250.10"], "pad_value": -1}
    cli.pad("events.csv", policy={"sort_by": False, "fields": {"code": field}})
    assert cli.arrays()["code"].tolist() == [[3, 2], [1, 0]]


@pytest.mark.parametrize("text", ["walk\nrun\n", "\N{BYTE ORDER MARK}walk\r\nrun\r\n\r\n", "walk \nrun"])
def test_a_file_of_categories_is_an_input_and_the_manifest_has_its_names(text):
    save_jsonl("data/all", {"kind": ["run", "walk"]})
    Path("names.txt").write_bytes(text.encode())
    policy = {"fields": {"kind": {"dims": [], "categories": "names.txt"}}}
    cli.pad("data", "--depfile", "out.d", policy=policy)
    assert cli.arrays()["kind"].tolist() == [1, 0]
    assert cli.manifest()["policy"]["fields"]["kind"]["categories"] == ["walk", "run"]
    assert "names.txt" in Path("out.d").read_text()
    Path("names.txt").write_text("run\nwalk\nsit\n")
    cli.pad("data", policy=policy)
    assert cli.arrays()["kind"].tolist() == [0, 1]


@pytest.mark.parametrize("text, words", [("a\n\nb", "Name 2 of names.txt is blank"), ("a\nb\na", "'a' is twice")])
def test_a_blank_or_repeated_category_is_an_error(text, words):
    save_jsonl("data/all", {"kind": ["a"]})
    Path("names.txt").write_text(text)
    policy = {"fields": {"kind": {"dims": [], "categories": "names.txt"}}}
    assert_refused(cli.pad("data", policy=policy, status=None), words)


def test_a_label_from_a_folders_name_and_ids_as_they_are_written():
    for name in ("walk/1", "walk/2", "run/1"):
        np.save(new_path(f"data/{name}"), np.ones(2))
    policy = {"fields": {"x": {"from": "{kind}/{id}.npy"}, "kind": {"placeholder": "kind", "categories": LISTED}}}
    cli.pad("data", policy=policy)
    assert (saved_ids(), cli.arrays()["kind"].tolist()) == (["run/1", "walk/1", "walk/2"], [1, 0, 0])
    Path("val.txt").write_text("walk/1\nrun/1\n")
    cli.pad("data", "--ids", "val.txt", policy=policy)
    assert (saved_ids(), cli.arrays()["kind"].tolist()) == (["walk/1", "run/1"], [0, 1])
    cli.run("unpad", "out", "-o", "ragged")
    assert json.loads(Path("ragged/_ids.json").read_text()) == ["walk/1", "run/1"]


@pytest.mark.parametrize(
    "label, words",
    [
        ({"placeholder": "kind"}, "needs categories"),
        ({"placeholder": "class", "categories": LISTED}, "no required field has it"),
        ({"placeholder": "kind", "categories": LISTED, "from": "y"}, "Keep one"),
        ({"placeholder": "kind", "categories": ["run"]}, "'walk' in data/walk/1.npy"),
    ],
)
def test_a_placeholder_that_cannot_be_a_label(label, words):
    np.save(new_path("data/walk/1"), np.ones(2))
    policy = {"fields": {"x": {"from": "{kind}/{id}.npy"}, "kind": label}}
    assert_refused(cli.pad("data", policy=policy, status=None), words)


def test_the_advice_for_lengths_that_differ_by_a_constant_works():
    save_parquet("data/all", {"residues": [[1, 2], [3]], "embedding": [[0, 1, 2, 9], [0, 3, 9]]})
    fields = {"residues": {"dims": ["time"]}, "embedding": {"dims": ["time"]}}
    assert_refused(cli.pad("data", policy={"fields": fields}, status=None), "skip_start or skip_end")
    fields["embedding"] |= {"skip_start": 1, "skip_end": 1}
    cli.pad("data", policy={"fields": fields})
    assert cli.manifest()["axes"]["time"]["lost"] == 0
    assert cli.arrays()["embedding"].tolist() == cli.arrays()["residues"].tolist() == [[1, 2], [3, 0]]


def test_a_skip_is_no_default():
    with pytest.raises(padcli.PolicyError, match="skip_start is no default"):
        padcli.pad("data", "out", {"skip_start": 1})


def test_shifted_labels_keep_their_first_target_when_packed_and_no_model_shifts_them_again():
    save_parquet("data/all", {"tokens": [[1, 2, 3], [4, 5, 6]]})
    fields = {"input_ids": {"from": "tokens", "skip_end": 1}, "labels": {"from": "tokens", "skip_start": 1}}
    policy = {"fields": fields, "length": 4, "pack": True, "batch": {"size": 1, "order": "source"}}
    cli.pad("data", policy=policy)
    assert cli.arrays()["labels"].tolist() == [[[2, 3, 5, 6]]]
    check = cli.manifest()["policy"]
    assert padcli.batches("data", check)[0]["labels"].tolist() == [[2, 3, 5, 6]]
    with pytest.raises(padcli.PolicyError, match="shift"):
        padcli.open("out", style="transformers")


def test_a_field_is_skipped_before_its_items_are_shortened():
    field = {"concatenate": [1, "prompt", "reply", 2], "skip_start": 2}
    data = {"prompt": [[10, 11, 12, 13]], "reply": [[20]]}
    padded, _ = padcli.pad_sequences(data, fields={"x": field}, length=4, shorten={"prompt": "keep_start"})
    assert padded["x"].tolist() == [[11, 12, 20, 2]]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_number_stays_in_front_of_sorted_events(workers):
    save_csv("data/events", {"id": [1, 2, 1, 1], "time": [30, 5, 10, 20], "code": [7, 4, 5, 6]})
    fields = {"code": {"concatenate": [101, "code", 102]}, "time": {"concatenate": [-1, "time", -2]}}
    cli.pad("data", "--workers", workers, policy={"group_by": "id", "sort_by": "time", "fields": fields})
    assert cli.arrays()["code"].tolist() == [[101, 5, 6, 7, 102], [101, 4, 102, 0, 0]]
    assert cli.arrays()["time"].tolist() == [[-1, 10, 20, 30, -2], [-1, 5, -2, 0, 0]]


def test_statistics_of_channels_in_another_order_are_refused():
    field = _in_csv_files() | {"channels": NAMES, "dims": ["time", "_"]}
    cli.pad("data", policy={"fields": {"x": field}})
    Path("stats.json").write_text(cli.run("stats", "data", "-c", "policy.yaml").stdout)
    swapped = {"fields": {"x": field | {"channels": NAMES[::-1]}}, "normalize": "stats.json"}
    assert "are those of [ax, ay, az]" in cli.pad("data", policy=swapped, status=2).stderr


def _labels(cells, **field):
    new_path("data/all.csv").write_text("id,kind\n" + "".join(f"{id},{cell}\n" for id, cell in enumerate(cells)))
    fields = {"x": {"from": "id", "dims": ["time"]}, "kind": {"dims": []} | field}
    return cli.pad("data", policy={"group_by": "id", "sort_by": False, "fields": fields}, status=None)


@pytest.mark.parametrize("cells", [["None", "1", "2"], ["None", "None", "None"], ["2", "NA", "1.0"]])
def test_a_listed_word_for_null_is_a_category(cells):
    listed = ["None", "1", "2", "NA"]
    _labels(cells, categories=listed)
    assert cli.arrays()["kind"].tolist() == [listed.index(cell.removesuffix(".0")) for cell in cells]


@pytest.mark.parametrize("names", [["a", "b"], [5, 7]])
def test_a_gap_among_categories_is_not_sent_to_floats(names):
    assert_refused(_labels([names[0], "", names[1]], categories=names), "line 3", "value. Fill it in")


def test_text_is_sent_to_categories():
    assert_refused(_labels(["a", "b"]), "list them in its categories")


def test_ids_of_several_columns_stay_distinct():
    save_csv("data/all", {"a": ["A/B", "A"], "b": ["C", "B/C"], "x": [1, 2]})
    cli.pad("data", policy={"group_by": ["a", "b"], "sort_by": False, "fields": {"x": {}}})
    assert saved_ids() == ["A/B\N{DIVISION SLASH}C", "A\N{DIVISION SLASH}B/C"]


def test_an_absent_channel_is_named():
    save_hdf5("data/all", {path: np.ones(3) for path in "s0/e s0/x s0/y s1/e s1/x".split()})
    fields = {"e": {"from": "all.h5/{id}/e"}, "v": {"from": "all.h5/{id}", "channels": ["x", "y"], "optional": True}}
    assert_refused(cli.pad("data", policy={"fields": fields}, status=None), "s1/x is (3,), and 'y' beside it is (0,)")
    fields["v"]["channels"] = ["x", "z"]
    assert_refused(cli.pad("data", policy={"fields": fields}, status=None), "one of the channels of field 'v'")


def test_init_offers_channels_whose_names_have_units():
    for number, signal in enumerate(SIGNALS):
        save_csv(f"data/{number}", {f"{name} (m/s)": own for name, own in zip(NAMES, (signal.T + 0.5).tolist())})
    assert 'from: "{id}.csv", channels: ["ax (m/s)", "ay (m/s)", "az (m/s)"]' in cli.run("init", "data").stdout
