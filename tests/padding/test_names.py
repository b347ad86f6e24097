"""The field names that Hugging Face gives a meaning."""

import numpy as np
import pytest

import padcli
from tests.padding.checks import check_resolved_policy, saved
from tests.support import cli

ROWS = [[5, 6], [7]]


def padded_with(names, dtype="int32", fields=None, **settings):
    """Each field's pad value and the summary, once memory, files and the resolved policy agree."""
    data = {name: [np.array(row, dtype) for row in ROWS] for name in names}
    policy = {"fields": {name: {"dims": ["t"]} | (fields or {}).get(name, {}) for name in names}} | settings
    summary = cli.pad("data", policy=saved(data, policy)).stdout
    check_resolved_policy()
    for name, array in padcli.pad_sequences(data, **policy)[0].items():
        np.testing.assert_array_equal(array, cli.arrays()[name], strict=True)
    return [cli.arrays()[name][1, 1] for name in names], summary


@pytest.mark.parametrize(
    ("expected", "fields"),
    [
        ({"input_ids": 3, "attention_mask": 0, "token_type_ids": 0, "assistant_masks": 0, "labels": -100}, {}),
        ({"chosen_input_ids": 3, "chosen_position_ids": 0, "prompt_ids": 3, "chosen_labels": -100}, {}),
        ({"input_ids": 3, "special_tokens_mask": 1}, {}),
        ({"input_ids": 3, "special_tokens_mask": 0}, {"special_tokens_mask": {"pad_value": 0}}),
        ({"input_ids": 9, "tags": 3, "attention_mask": 0}, {"input_ids": {"pad_value": 9}}),
        ({"tokens": 3, "tags": 3, "labels": 3, "attention_mask": 0}, {}),
        ({"attention_mask": 3}, {}),
        ({"completion_ids": 3, "completion_mask": 0, "tool_masks": 0, "logps": 1}, {"logps": {"pad_value": 1}}),
        ({"completion_ids": 3, "targets": -1}, {"targets": {"ignore": -1}}),
        ({"input_ids": 3, "label": -100, "label_ids": -100}, {}),
        ({"input_features": 3, "labels": -100}, {}),
        ({"pixel_values": 3, "mask_labels": -100}, {}),
    ],
    ids=str,
)
def test_which_fields_a_pad_value_at_the_top_reaches(expected, fields):
    values, summary = padded_with(expected, fields=fields, pad_value=3)
    assert values == list(expected.values())
    assert f"Pad values: {', '.join(f'{name} {value}' for name, value in expected.items())}." in summary


def test_pad_values_that_are_all_0_go_unsaid():
    assert "Pad values" not in padded_with(["input_ids", "attention_mask"])[1]


@pytest.mark.parametrize(("stored", "widened"), [("uint8", "int16"), ("uint16", "int32"), ("uint64", "int64")])
def test_unsigned_labels_get_a_dtype_that_holds_their_padding(stored, widened):
    values, summary = padded_with(["input_ids", "labels"], stored)
    assert [(value, value.dtype.name) for value in values] == [(0, stored), (-100, widened)]
    assert f"labels becomes {widened}" in summary


def test_a_stated_unsigned_dtype_is_an_error_with_two_ways_out():
    data = {"input_ids": ROWS, "labels": ROWS}
    with pytest.raises(padcli.PolicyError, match="dtype: int32, or ignore: false"):
        padcli.pad_sequences(data, dtype="uint16")
    for way, value in (({"dtype": "int32"}, -100), ({"ignore": False}, 0)):
        assert padcli.pad_sequences(data, dtype="uint16", fields={"labels": way})[0]["labels"][1, 1] == value


QUESTION = {"input_ids": [[1, 2, 3], [4]], "start_positions": [2, 0]}
SPEECH = {"mel": [[0.5] * 5, [0.5] * 2], "durations": [[2, 3], [2]]}
ON_TWO_AXES = {"fields": {"mel": {"dims": ["frames"]}, "durations": {"dims": ["phones"]}}}


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (QUESTION, {"length": 2, "truncate": "keep_start"}),
        (QUESTION, {"length": 2, "truncate": "split"}),
        (QUESTION, {"pad_side": "left"}),
        (QUESTION, {"length": 4, "pack": True}),
        (QUESTION, {"sort_by": "input_ids"}),
        (SPEECH, ON_TWO_AXES | {"axes": {"frames": {"length": 4, "truncate": "keep_start"}}}),
        (SPEECH, ON_TWO_AXES | {"axes": {"phones": {"length": 1, "truncate": "keep_end"}}}),
        (SPEECH, ON_TWO_AXES | {"axes": {"phones": {"length": 1, "truncate": "keep_start"}}}),
    ],
    ids=str,
)
def test_what_a_field_points_at_is_not_moved(data, settings):
    with pytest.raises(padcli.PolicyError, match=r"\. (Raise length|Leave \w+ out).*another name"):
        padcli.pad_sequences(data, **settings)


def test_what_moves_nothing_that_is_pointed_at():
    assert padcli.pad_sequences(QUESTION, length=2, truncate="drop")[0]["start_positions"].tolist() == [0]
    assert padcli.pad_sequences(QUESTION, length=3, truncate="keep_end")[1]["input_ids"].tolist() == [3, 1]
    assert padcli.pad_sequences(SPEECH, pad_side="left", **ON_TWO_AXES)[0]["durations"].tolist() == [[2, 3], [0, 2]]
    cut = ON_TWO_AXES | {"axes": {"frames": {"length": 4, "truncate": "keep_start"}}}
    assert padcli.pad_sequences(SPEECH | {"durations": [[0.2, 0.3], [0.2]]}, **cut)[1]["mel"].tolist() == [4, 2]


def test_the_command_refuses_it_too_until_the_field_has_another_name():
    data = {name: [np.array(row) for row in rows] for name, rows in QUESTION.items()}
    fields = {"input_ids": {"dims": ["t"]}, "start_positions": {"dims": []}}
    policy = saved(data, {"fields": fields, "length": 2, "truncate": "keep_end"})
    assert "points into other fields" in cli.pad("data", policy=policy, status=2).stderr
    policy["fields"]["start"] = policy["fields"].pop("start_positions") | {"from": "start_positions"}
    cli.pad("data", policy=policy)
    assert cli.arrays()["start"].tolist() == [2, 0]


def test_beside_other_ids_a_field_states_its_own_pad_value():
    data = {"completion_ids": ROWS, "completion_mask": [[1, 1], [1]], "logps": [[-0.5, -1.5], [-2.5]], "reward": [1, 0]}
    with pytest.raises(padcli.PolicyError, match=r"fields: \{logps: \{pad_value: 0\}\}"):
        padcli.pad_sequences(data, pad_value=50256)
    padded, _ = padcli.pad_sequences(data, pad_value=50256, fields={"logps": {"pad_value": 0}})
    assert [padded[name][1].tolist() for name in data] == [[7, 50256], [1, 0], [-2.5, 0], 0]


def test_a_pad_value_flag_that_would_pad_nothing():
    data = {"input_ids": [np.array(row) for row in ROWS], "labels": [np.array(row) for row in ROWS]}
    policy = saved(data, {"fields": {name: {"dims": ["t"]} for name in data}})
    policy["fields"]["input_ids"]["pad_value"] = 3
    way = "--set fields.input_ids.pad_value=50256"
    assert way in cli.pad("data", "--pad-value", 50256, policy=policy, status=2).stderr
    cli.pad("data", *way.split(), policy=policy)
    assert cli.arrays()["input_ids"].tolist() == [[5, 6], [7, 50256]]


def test_durations_are_whole_once_the_length_is_raised():
    axes = {"phones": {"length": 2, "truncate": "keep_start"}}
    padded, lengths = padcli.pad_sequences(SPEECH, axes=axes, **ON_TWO_AXES)
    assert padded["durations"].sum(axis=1).tolist() == lengths["mel"].tolist()
