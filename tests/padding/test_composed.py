"""Fields made of several: `concatenate`, `fill`, `shorten` and `where`."""

import json
from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import offsets_of

X = -100
PAIR = {"prompt": [[5, 6, 7, 8], [5]], "reply": [[9], [7, 8, 9]]}
CHAT = {"input_ids": [[5, 6, 7], [8, 9]], "assistant_masks": [[0, 1, 1], [0, 1]]}


def save_lines(columns):
    Path("data").mkdir(exist_ok=True)
    lines = [json.dumps(dict(zip(columns, row))) for row in zip(*columns.values())]
    Path("data/rows.jsonl").write_text("\n".join(lines))


def padded(columns, policy, *names):
    save_lines(columns)
    cli.pad("data", policy=policy)
    return [cli.arrays()[name].tolist() for name in names]


def refusal(columns, policy, status=None):
    save_lines(columns)
    result = cli.pad("data", policy=policy, status=status)
    assert result.status
    return result.stderr


def test_a_prompt_and_its_reply():
    fields = {
        "input_ids": {"concatenate": [1, "prompt", "reply", 2]},
        "labels": {"concatenate": [X, {"from": "prompt", "fill": X}, "reply", 2]},
        "weights": {"concatenate": [0, {"from": "prompt", "fill": 0}, {"from": "reply", "fill": 0.5}, 1]},
    }
    assert padded(PAIR, {"length": 6, "shorten": {"prompt": "keep_end"}, "fields": fields}, *fields) == [
        [[1, 6, 7, 8, 9, 2], [1, 5, 7, 8, 9, 2]],
        [[X, X, X, X, 9, 2], [X, X, 7, 8, 9, 2]],
        [[0, 0, 0, 0, 0.5, 1], [0, 0, 0.5, 0.5, 0.5, 1]],
    ]
    assert cli.manifest()["axes"]["time"]["lost"] == 1
    assert "prompt + reply" in cli.run("inspect", "data", "-c", "policy.yaml").stdout
    Path("saved.yaml").write_text(cli.run("init", "data", "-c", "policy.yaml").stdout)
    cli.pad("data", "-c", "saved.yaml", out="again")
    np.testing.assert_equal(cli.arrays("again"), cli.arrays())


def test_flags_alone_concatenate_and_shorten():
    save_lines(PAIR)
    cli.pad("data", "--set", "concatenate=[prompt, 0, reply]", "--set", "shorten.prompt=keep_start", "--length", "5")
    assert cli.arrays()["data"].tolist() == [[5, 6, 7, 0, 9], [5, 0, 7, 8, 9]]


def test_items_are_joined_as_fields_are():
    for name, rows in PAIR.items():
        Path("data", name).mkdir(parents=True)
        for number, row in enumerate(rows if name == "prompt" else [*rows, [4]]):
            np.save(f"data/{name}/{number}.npy", row)
    policy = {"fields": {"x": {"concatenate": ["prompt/{id}.npy", "reply/{id}.npy"]}}}
    assert "missing: drop" in cli.pad("data", policy=policy, status=1).stderr
    cli.pad("data", policy=policy | {"missing": "drop"})
    assert cli.arrays()["x"].tolist() == [[5, 6, 7, 8, 9], [5, 7, 8, 9, 0]]


def test_items_take_the_divider_of_their_field_unless_they_have_one():
    arrays = {"a": np.int16([1, 2, 3]), "b": np.int32([4, 5, 6]), "by": [0, 1, 3], "sizes": [3, 0]}
    np.savez("data.npz", **arrays)
    field = {"concatenate": ["a", {"from": "b", "lengths": "sizes"}], "offsets": "by"}
    assert "dtype: int32" in cli.pad("data.npz", policy={"fields": {"x": field}}, status=1).stderr
    cli.pad("data.npz", policy={"fields": {"x": field | {"dtype": "int32"}}})
    assert cli.arrays()["x"].tolist() == [[1, 4, 5, 6], [2, 3, 0, 0]]


def test_shorten_that_leaves_no_target_is_an_error():
    columns = {"text": [[5, 6, 7]], "mask": [[0, 0, 1]]}
    policy = {"length": 2, "fields": {"y": {"concatenate": ["text"], "where": "mask", "ignore": X}}}
    assert "shorten cuts off every target" in refusal(columns, policy | {"shorten": {"text": "keep_start"}})
    assert padded(columns, policy | {"shorten": {"text": "keep_end"}}, "y") == [[[X, 7]]]


JOINED = {"fields": {"x": {"concatenate": ["prompt", "reply"]}}}


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (JOINED | {"shorten": {"promt": "keep_end"}, "length": 4}, "Did you mean 'prompt'"),
        (JOINED | {"shorten": {"prompt": "keep_end"}}, "shorten needs a limit"),
        (JOINED | {"shorten": {"prompt": "random"}}, "keep_start or keep_end"),
        (JOINED | {"shorten": {"prompt": "keep_end"}, "length": 4, "truncate": "split"}, "cannot go with"),
        (JOINED | {"shorten": {"prompt": "keep_end"}, "length": 4, "pack": "concat"}, "cannot go with"),
        (JOINED | {"shorten": {"prompt": "keep_end"}, "length": 3}, "longer than 3"),
        (JOINED | {"eos": 2}, "Did you mean 'concatenate'"),
        ({"fields": {"x": {"from": "prompt", "bos": 1}}}, "Did you mean 'concatenate'"),
        ({"fields": {"x": {"from": "prompt", "concatenate": ["reply"]}}}, "both from and concatenate"),
        ({"fields": {"x": {"concatenate": [1, 2]}}}, "only numbers"),
        ({"fields": {"x": {"concatenate": [{"from": "prompt", "fil": 0}]}}}, "Did you mean 'fill'"),
        ({"fields": {"x": {"concatenate": [{"fill": 0}]}}}, "an item needs from"),
        ({"fields": {"x": {"concatenate": [300, "prompt"], "dtype": "uint8"}}}, "cannot hold"),
        ({"fields": {"x": {"concatenate": ["prompt"], "dims": []}}}, "one dimension"),
        ({"fields": {"x": {"from": "prompt", "where": "reply", "dims": ["t"]}}}, "needs ignore"),
        ({"fields": {"x": {"from": "prompt"}}, "where": "reply"}, "needs a field with ignore"),
        ({"fields": {"x": {"from": "prompt", "where": "reply", "ignore": X}}}, "a value for each element"),
    ],
    ids=str,
)
def test_what_cannot_be_composed_is_refused(policy, words):
    assert words in refusal(PAIR, policy)


COPY = {"input_ids": {}, "labels": {"from": "input_ids"}}


@pytest.mark.parametrize("mask", ["assistant_masks", "completion_mask", "loss_mask"])
def test_labels_that_copy_tokens_beside_a_loss_mask_need_where(mask):
    columns = {"input_ids": CHAT["input_ids"], mask: CHAT["assistant_masks"]}
    assert f"where: {mask}, or where: false" in refusal(columns, {"fields": COPY})
    assert padded(columns, {"fields": COPY, "where": mask}, "labels") == [[[X, 6, 7], [X, 9, X]]]
    assert padded(columns, {"fields": COPY, "where": False}, "labels") == [[[5, 6, 7], [8, 9, X]]]


def test_the_same_holds_for_arrays():
    np.savez("data.npz", by=offsets_of(CHAT["input_ids"]), **{name: np.concatenate(CHAT[name]) for name in CHAT})
    assert "where: assistant_masks" in cli.pad("data.npz", policy={"fields": COPY, "offsets": "by"}, status=2).stderr


def test_labels_that_copy_padded_rows_need_their_mask():
    columns = {"input_ids": [[5, 6, 1], [7, 1, 1]], "attention_mask": [[1, 1, 0], [1, 0, 0]]}
    assert "padded_mask: attention_mask" in refusal(columns, {"fields": COPY})
    assert padded(columns, {"fields": COPY, "padded_mask": "attention_mask"}, "labels") == [[[5, 6], [7, X]]]
    assert padded(columns | {"attention_mask": [[1] * 3] * 2}, {"fields": COPY}, "labels") == [columns["input_ids"]]


def test_where_adjusts_a_field_that_padcli_finds():
    save_lines(CHAT | {"labels": CHAT["input_ids"]})
    cli.pad("data", "--set", "fields.labels.where=assistant_masks")
    assert cli.arrays()["labels"].tolist() == [[X, 6, 7], [X, 9, X]]


def test_a_mask_is_divided_where_its_tokens_end():
    Path("data").mkdir()
    np.uint16([5, 6, 0, 7, 0]).tofile("data/tokens.bin")
    np.array([0, 1, 1, 1, 0], bool).tofile("data/targets.bin")
    field = {"from": "tokens.bin", "raw": "uint16", "end_value": 0}
    cli.pad("data", policy={"fields": {"input_ids": field, "labels": field | {"where": "targets.bin"}}})
    assert cli.arrays()["labels"].tolist() == [[X, 6, 0], [7, X, X]]


def test_a_mask_is_sorted_with_its_field_and_covers_whole_elements():
    columns = {"time": [[2, 0, 1]], "y": [[[1, 2], [3, 4], [5, 6]]], "known": [[1, 0, 1]]}
    fields = {"time": {"dims": ["t"]}, "y": {"dims": ["t"], "where": "known", "ignore": -1}}
    assert padded(columns, {"fields": fields, "sort_by": "time"}, "y") == [[[[-1, -1], [5, 6], [1, 2]]]]


def test_windows_with_no_target_can_be_dropped():
    columns = {"input_ids": [[1, 2, 3, 4, 5], [6, 7]], "loss_mask": [[0, 0, 1, 0, 1], [0, 0]]}
    policy = {"fields": COPY, "where": "loss_mask", "length": 2, "truncate": "split", "if_no_target": "drop"}
    assert padded(columns, policy, "input_ids", "labels.starts", "_dropped") == [[[3, 4], [5, 0]], [2, 4], [1]]
    manifest = cli.manifest()
    assert (manifest["dropped_by"], manifest["axes"]["time"]["lost"]) == ({"if_no_target: drop": 1}, 4)
    assert manifest["targets_lost"] == {"labels": 0}


@pytest.mark.parametrize(
    ("labels", "lost"), [([[6, 6, 2], [7, 2]], 2), ([[5, 6, 6], [7, 7]], 0), ([[X, 6, 2], [X, 2]], 0)]
)
def test_packing_counts_the_targets_that_shifted_labels_lose(labels, lost):
    save_lines({"input_ids": [[5, 6, 6], [7, 7]], "labels": labels})
    summary = cli.pad("data", "--length", "5", "--set", "pack=true").stdout
    assert cli.manifest()["targets_lost"] == {"labels": lost}
    assert ("2 targets lost" in summary and "boundary_value: none" in summary) == bool(lost)
    cli.pad("data", "--length", "5", "--set", "pack=true", "--set", "fields.labels.boundary_value=none")
    assert (cli.arrays()["labels"].tolist(), cli.manifest()["targets_lost"]) == ([labels[0] + labels[1]], {"labels": 0})


def test_rows_that_are_packed_already_are_no_examples():
    save_lines({"input_ids": [[1, 2, 3], [4, 5]], "seq_lengths": [[1, 2], [2]]})
    cli.pad("data", policy={"fields": COPY})
    for batches in (lambda **style: padcli.open("out", **style), lambda **style: padcli.batches("data", **style)):
        with pytest.raises(padcli.DataError, match="packed already"):
            batches(style="transformers")
    assert len(padcli.batches("data", {"fields": COPY, "exclude": ["seq_lengths"]}, style="transformers")) == 2


def test_a_column_with_a_null_in_every_row_is_best_left_out():
    columns = {"input_ids": [[1, 2], [3]], "word_ids": [[None, 0], [None]]}
    error = refusal(columns, None)
    assert "exclude: [word_ids]" in error and "missing" not in error
    assert padded(columns, {"exclude": ["word_ids"]}, "input_ids") == [[[1, 2], [3, 0]]]


@pytest.mark.parametrize("recipe", ["completions", "preferences"])
def test_the_recipes_leave_a_prompt_beside_a_long_answer(recipe):
    prompt, answer = list(range(100, 150)), list(range(200, 300))
    answers = [answer, answer[:80], answer[:63]]
    save_lines({"prompt_ids": [prompt] * 3, "completion_ids": answers, "chosen_ids": answers, "rejected_ids": answers})
    cli.pad("data", "-c", cli.ROOT / f"configs/{recipe}.yaml")
    for row in cli.arrays()["input_ids" if recipe == "completions" else "chosen_input_ids"].tolist():
        assert [token for token in row if token in prompt] == prompt[-32:]


def test_a_flag_gives_an_item_its_floor():
    save_lines(PAIR)
    policy = {"length": 4, "shorten": {"prompt": "keep_end"}, "fields": {"x": {"concatenate": ["prompt", "reply", 2]}}}
    cli.pad("data", "--set", "shorten.prompt.keep_at_least=3", "--truncate", "keep_start", policy=policy)
    assert cli.arrays()["x"].tolist() == [[6, 7, 8, 9], [5, 7, 8, 9]]


@pytest.mark.parametrize("protection", [{}, {"truncate": "keep_start", "protect_end": 1}], ids=str)
def test_shorten_that_leaves_only_the_eos_as_a_target(protection):
    columns = {"chat": [[5, 6, 7, 8], [5, 6]], "mask": [[0, 0, 0, 1], [0, 1]]}
    labels = {"concatenate": [{"from": "chat", "where": "mask"}, 2]}
    fields = {"input_ids": {"concatenate": ["chat", 2]}, "labels": labels}
    policy = {"length": 4, "shorten": {"chat": "keep_start"}, "fields": fields} | protection
    assert "cuts off every target" in refusal(columns, policy, 1)
    assert padded(columns, policy | {"length": 5}, "labels") == [[[X, X, X, 8, 2], [X, 6, 2, X, X]]]
    assert padded(columns, policy | {"shorten": {"chat": "keep_end"}}, "labels") == [[[X, X, 8, 2], [X, 6, 2, X]]]
    assert padded(columns, policy | {"if_no_target": "drop"}, "labels") == [[[X, 6, 2, X]]]


def test_inspect_counts_what_shorten_cuts():
    policy = {"length": 4, "shorten": {"prompt": "keep_end"}, "fields": {"x": {"concatenate": ["prompt", "reply"]}}}
    padded({"prompt": [list(range(15)), list(range(14))], "reply": [[1], [1, 2]]}, policy)
    axis = cli.run("inspect", "data", "-c", "policy.yaml", "--json").json["axes"]["time"]
    own, report = axis["candidates"][0], cli.manifest()["axes"]["time"]
    assert (own["width"], own["lost"], own["truncated"], axis["elements"], axis["max"]) == (4, 24, 2, 32, 16)
    assert (report["lost"], report["truncated"], report["elements"]) == (24, 2, 32)
    assert "75.0%" in cli.run("inspect", "data", "-c", "policy.yaml").stdout


def test_labels_with_no_target_at_all():
    columns = CHAT | {"assistant_masks": [[0, 0, 0], [0, 0]]}
    fields = {"input_ids": {}, "labels": {"from": "input_ids", "where": "assistant_masks"}}
    assert "'labels' has no target" in refusal(columns, {"fields": fields}, 1)
    with pytest.raises(padcli.DataError, match="Check assistant_masks"):
        padcli.batches("data", {"fields": fields})
    columns["assistant_masks"][1][1] = 1
    save_lines(columns)
    assert "Field labels has 1 target." in cli.pad("data", policy={"fields": fields}).stdout
    assert padcli.batches("data", {"fields": fields})[1]["labels"].tolist() == [X, 9, X]
    fields["labels"] = {"concatenate": [{"from": "input_ids", "fill": X}]}
    assert "with no fill: -100" in refusal(columns, {"fields": fields}, 1)
