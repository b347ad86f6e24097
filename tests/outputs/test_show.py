"""`padcli show` draws the rows that are there, and reads little else."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from padcli.outputs.reader import OutputReader
from tests.stored.sample import DATA
from tests.stored.test_stored import each_output
from tests.support.cli import manifest, pad, run

LENGTHS = {"001": 3, "007": 12, "010": 6, "011": 1}
FORMATS = [{"format": "npy"}, {"format": "hdf5", "compression": "gzip"}, {"format": "zarr"}]


def save(lengths=LENGTHS):
    """Sequence n holds 100n + 1, 100n + 2 and so on."""
    Path("data").mkdir()
    for number, (name, length) in enumerate(lengths.items()):
        np.save(f"data/{name}.npy", 100 * number + 1 + np.arange(length))


def padded(lengths=LENGTHS, **policy):
    save(lengths)
    pad("data", policy={"fields": {"x": {"from": "{id}.npy"}}, **policy})


def show(*options, out="out"):
    """The lines, each with single spaces. All must fit a terminal."""
    lines = run("show", out, *options).stdout.splitlines()
    assert max(map(len, lines)) <= 80 or out != "out"
    return [" ".join(line.split()) for line in lines]


def bar(text, cells=4):
    return "".join(mark * cells for mark in text).translate(str.maketrans("#=.", "█▒·"))


@pytest.mark.parametrize("output", FORMATS, ids=lambda output: output["format"])
def test_one_width_with_left_padding_and_a_cut(output):
    padded(length=8, truncate="keep_end", pad_side="left", batch={"size": 3}, output=output)
    lines = show()
    assert lines[0].startswith(f"out: 4 sequences in 4 rows, 2 batches ({output['format']}, ")
    assert {"x int64 (2, 3, 8) on time", "Short batches are completed by 2 filler rows."} <= set(lines)
    assert lines[-6:-2] == [
        f"0 0 {bar('.....###')} 3/8 0 (001)",
        f"0 1 {bar('########')} 8/8 1 (007) from 4",
        f"0 2 {bar('..######')} 6/8 2 (010)",
        f"1 0 {bar('.......#')} 1/8 3 (011)",
    ]
    lines = show("--id", 7)
    assert lines[:2] == ["Sequence 1 (id 007) is in 1 row.", "Axis time: 4 of 12 elements cut (0:4)."]
    assert lines[-2:] == ["Values in batch 0, row 1, without padding:", "x (8,) 105 106 107 108 109 110 111 112"]
    assert show("--sequence", 3)[-1] == "x (1,) 301"


def test_protected_ends_are_runs_of_their_own():
    padded(length=8, truncate="keep_start", protect_end=1)
    lines = show("--sequence", 1)
    assert {"Axis time: 4 of 12 elements cut (7:11).", f"1 {bar('########')} 8/8 0:7, 11:12"} <= set(lines)


def test_a_crowded_table_still_fits():
    padded({"1": 30_000, "2": 9}, buckets=[10, 10_000], truncate="keep_center", protect_end=1, batch={"size": 2})
    assert "10000:19999, 29999:30000" in " ".join(show("--id", 1))


def test_buckets_are_drawn_to_one_scale_and_windows_found_in_every_part():
    padded(buckets=[4, 8], truncate="split")
    assert {"x int64 (2 to 3, 4 to 8) on time", f"0 0 {bar('###.')} 3/4 0 (001) from 0"} <= set(show())
    lines = show("--id", "007")
    assert lines[5:7] == [f"1 0 {bar('########')} 8/8 0:8", f"0 1 {bar('####')} 4/4 8:12"]
    assert lines[-2:] == ["Values in part 0, row 1, without padding:", "x (4,) 109 110 111 112"]


def test_overhangs_and_a_follower_with_its_own_window():
    save()
    fields = {"obs": {"from": "{id}.npy", "dims": ["history"]}, "action": {"from": "{id}.npy", "dims": ["chunk"]}}
    history = {"length": 2, "truncate": "split", "overlap": 1, "pad_before": 1}
    chunk = {"follows": "history", "offset": 1, "length": 4}
    pad("data", policy={"fields": fields, "axes": {"history": history, "chunk": chunk}})
    lines = show("--sequence", 1)
    assert {f"3 {bar('.#', 16)} 1/2 0:1 at 1", f"14 {bar('#...', 8)} 1/4 11:12"} <= set(lines)
    assert {"obs (1,) 101", "action (4,) 101 102 103 104", "Add --all for the values in all 12 rows."} <= set(lines)
    assert sum(line.startswith("Values in row") for line in show("--sequence", 1, "--all")) == 12


def test_packed_pieces_are_told_apart():
    padded(length=8, pack="concat", batch={"order": "source"})
    assert show()[-5:-2] == [
        f"0 {bar('###=====')} 8/8 0, 1",
        f"1 {bar('#######=')} 8/8 1, 2",
        f"2 {bar('#####=..')} 6/8 2, 3",
    ]
    lines = show("--id", 10)
    assert lines[5:7] == [f"1 {bar('=======#')} 1/8 0:1 at 7", f"2 {bar('#####=..')} 5/8 1:6"]
    assert lines[-1] == "x (5,) 202 203 204 205 206"


@pytest.mark.parametrize("cut", [{"truncate": "keep_start"}, {"truncate": "keep_end", "protect_start": 1}])
def test_a_packed_sequence_that_was_cut_is_not_called_whole(cut):
    padded(length=8, pack=True, **cut)
    assert "8 elements kept. It may have been longer" in show("--id", 7)[1]
    assert show("--id", 10)[1] == "Axis time: 6 elements, nothing cut."


def test_a_little_padding_and_very_many_pieces_show():
    padded({str(number): 10 for number in range(99)}, length=1000, pack=True)
    assert show()[-3].startswith(f"0 {'█▒' * 15}█· 990/1000 0, 1, 2")


def test_uneven_lists_labels_and_many_fields():
    others = {f"f{number}": [number] * (number + 1) for number in range(20)}
    records = [{"words": [[1, 2, 3], [], [4]], "label": 9, **others}, {"words": [[5]], "label": 8, **others}]
    Path("data.jsonl").write_text("\n".join(map(json.dumps, records)))
    fields = {"words": {"from": "words", "dims": ["word", "letter"]}, "label": {"from": "label", "dims": []}}
    fields |= {name: {"from": name, "dims": [f"t{name}"]} for name in others}
    pad("data.jsonl", policy={"fields": fields, "axes": {"word": {"length": 4, "pad_side": "left"}}})
    assert {"label int64 (2,) no axis", "and 6 more fields, which --all lists"} <= set(show())
    assert "f19 int64 (2, 20) on tf19" in show("--all")
    lines = show("--sequence", 0)
    assert lines[-24:-19] == ["words (3, 3) [0] 1 2 3", "[1] empty", "[2] 4", "label 9", "f0 (1,) 0"]


def test_long_values_keep_both_ends():
    Path("data").mkdir()
    np.save("data/1.npy", np.arange(500 * 100, dtype=np.float32).reshape(500, 100))
    np.save("data/2.npy", np.zeros((0, 100), np.float32))
    pad("data")
    first, last = show("--id", 1)[-2:]
    assert re.fullmatch(r"data \(500, 100\) \[0\] 0 1 2 .* \.\.\. .* 98 99", first)
    assert re.fullmatch(r"\[499\] 49900 49901 .* \.\.\. .* 49999", last)
    assert show("--id", 2)[-1] == "data (0, 100) empty"


def test_plain_answers():
    padded(length=8, truncate="drop")
    assert show("--id", 7) == ["Sequence 1 (id 007) is in no row. It was dropped by truncate: drop."]
    assert "no id 'x'. Its ids look like '001', '007', '011'" in run("show", "out", "--id", "x", status=2).stderr
    for number in (-1, 4):
        assert "a number from 0 to 3" in run("show", "out", "--sequence", number, status=2).stderr
    assert "only one" in run("show", "out", "--id", 7, "--sequence", 1, status=2).stderr
    assert "not a finished output" in run("show", "data", status=1).stderr
    run("unpad", "out", "-o", "ragged")
    pad("ragged", out="plain")
    assert "have no ids. Give --sequence" in run("show", "plain", "--id", 7, status=2).stderr


def test_an_exact_id_wins_and_two_spellings_are_not_guessed():
    padded({"07": 1, "007": 2})
    assert "(id 07)" in show("--id", "07")[0]
    assert "several that equal it" in run("show", "out", "--id", 7, status=2).stderr


def test_ids_stay_text_and_bars_fall_back_to_ascii():
    padded({"a\x1b[31m": 2, "é{b}": 4, "z" * 90: 1})
    assert [line.partition("/4 ")[2] for line in show()[-5:-2]].count("0 (a\\x1b[31m)") == 1
    assert "(id é{b})" in show("--id", "e\u0301{b}")[0]
    text = run("show", "out", prepare=lambda: sys.stdout.reconfigure(encoding="ascii")).stdout
    assert "#" * 16 + "." * 16 in text and not set("█▒·") & set(text)


@pytest.mark.parametrize("pack", [False, True])
def test_the_overview_reads_only_its_rows(pack, monkeypatch):
    np.savez("data.npz", values=np.ones(60_000, np.int8), offsets=np.arange(0, 60_001, 3))
    pad("data.npz", policy={"length": 8, "pack": pack})
    sizes = []

    def counting(method):
        def counted(*arguments):
            sizes.append((values := method(*arguments)).size)
            return values

        return counted

    for name in ("read", "take"):
        monkeypatch.setattr(OutputReader, name, counting(getattr(OutputReader, name)))
    show()
    assert 0 < sum(sizes) < 500


@each_output
def test_outputs_of_older_versions(out):
    assert any(re.search("█+.* [0-9]+/[0-9]+ [0-9]", line) for line in show(out=out))
    assert not manifest(out)["dropped"]
    number = int(np.argmax([len(sequence) for sequence in DATA["input_ids"]]))
    lines = show("--sequence", number, "--all", out=out)
    values = {int(word) for line in lines if line.startswith("input_ids (") for word in line.split()[2:]}
    assert values == set(DATA["input_ids"][number].tolist())


@pytest.mark.parametrize("command", [["inspect"], ["init"], ["pad", "-o", "again"]], ids=lambda words: words[0])
def test_an_output_as_a_source_points_to_show(command):
    save()
    pad("data", out="my out")
    message = run(*command, "my out/", status=1).stderr
    assert "my out is an output of padcli" in message and "padcli show 'my out'" in message


CHAT = np.array([-100, -100, 3, 4, -100, 6, 7, 8, -100, 10])
TARGETS = {
    "whole": ({"pad_side": "left", "length": 12}, ["6 targets among 10, at 2:4, 5:8, 9:10"]),
    "cut": ({"length": 4, "truncate": "keep_end", "protect_start": 1}, ["2 targets among 4, at 7:8, 9:10"]),
    "split": (
        {"length": 6, "truncate": "split"},
        ["3 targets among 6, at 2:4, 5:6", "3 targets among 4, at 6:8, 9:10"],
    ),
    "packed": ({"length": 12, "pack": True}, ["6 targets among 10, at 2:4, 5:8, 9:10"]),
    "thinned": ({"length": 4, "truncate": "spread"}, ["3 targets among 4, at 1:4 of those kept"]),
    "none": ({"length": 2, "truncate": "keep_start", "if_no_target": "keep"}, ["0 targets among 2"]),
}


@pytest.mark.parametrize("settings, expected", TARGETS.values(), ids=TARGETS)
def test_a_sequence_s_targets_are_slices_of_it(settings, expected):
    Path("data").mkdir()
    np.save("data/a.npy", [5, 6])
    np.save("data/b.npy", CHAT)
    fields = {"x": {"from": "{id}.npy"}, "y": {"from": "{id}.npy", "ignore": -100}}
    pad("data", policy={"fields": fields, "batch": {"order": "source"}, **settings})
    assert [line for line in show("--id", "b") if "target" in line] == [f"Field y has {text}." for text in expected]
