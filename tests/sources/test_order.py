"""The rows of a group have no order until the policy states one, and each table is sorted by its own key."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_refused, save_hdf5, save_npy
from tests.support.tables import save_csv, save_jsonl, save_parquet

EVENTS = {"user": [1, 2, 1, 2, 1], "item": [13, 22, 11, 21, 12], "timestamp": [300, 20, 100, 10, 200]}
LATEST = {"group_by": "user", "length": 2, "truncate": "keep_end", "fields": {"item": {}}}


def days(*numbers):
    return [datetime(2024, 3, 1) + timedelta(number) for number in numbers]


@pytest.mark.parametrize("save", [save_parquet, save_csv, save_jsonl, save_npy, save_hdf5])
def test_groups_need_an_order(save):
    save("data" if save is save_npy else "data/events", EVENTS)
    assert_refused(cli.pad("data", policy=LATEST, status=2), "sort_by: COLUMN", "sort_by: false", "timestamp")
    for key, expected in (("timestamp", [[12, 13], [21, 22]]), (False, [[11, 12], [22, 21]])):
        cli.pad("data", policy=LATEST | {"sort_by": key})
        assert cli.arrays()["item"].tolist() == expected


@pytest.mark.parametrize("command", ["inspect", "init", "stats"])
def test_a_stated_group_by_with_no_fields_needs_one_too(command):
    save_parquet("data/events", EVENTS)
    assert "timestamp" in cli.run(command, "data", "--set", "group_by=user", status=2).stderr


@pytest.mark.parametrize("save", [save_parquet, save_csv, save_jsonl])
@pytest.mark.parametrize("shards", [1, 2])
def test_dates_beside_a_constant_date_of_birth(save, shards):
    times = {"at": days(5, 0, 1, 2), "dob": days(-9000) * 4}
    if save is not save_parquet:
        times = {name: list(map(str, column)) for name, column in times.items()}
    columns = {"user": [1, 2, 1, 2], "item": [15, 20, 11, 22], **times}
    for shard, rows in enumerate(np.split(np.arange(4), shards)):
        save(f"data/part-{shard}", {name: [column[row] for row in rows] for name, column in columns.items()})
    policy = LATEST | {"length": 1, "across_shards": True}
    assert_refused(cli.pad("data", policy=policy, status=2), "at, dob")
    cli.pad("data", policy=policy | {"sort_by": "at"})
    assert cli.arrays()["item"].tolist() == [[15], [22]]


def test_labels_alone_need_no_order():
    save_parquet("data/events", {"user": [1, 2, 1], "age": [30, 40, 30]})
    cli.pad("data", policy={"fields": {"age": {"group_by": "user", "dims": []}}})
    assert cli.arrays()["age"].tolist() == [30, 40]


def test_a_second_table_that_lacks_the_key_at_the_top():
    save_parquet("data/events", EVENTS)
    save_parquet("data/visits", {"user": [1, 1, 2], "page": [8, 7, 9], "day": [2, 1, 1]})
    fields = {"item": {"dims": ["events"]}, "page": {"dims": ["visits"]}}
    policy = {"group_by": "user", "sort_by": "timestamp", "fields": fields}
    assert_refused(cli.pad("data", policy=policy, status=2), "visits.parquet", "axes: {visits: {sort_by:", "day")
    cli.pad("data", policy=policy | {"axes": {"visits": {"sort_by": "day"}}})
    assert cli.arrays()["page"].tolist() == [[7, 8], [9, 0]]
    assert cli.arrays()["item"].tolist() == [[11, 12, 13], [21, 22, 0]]


def test_a_column_orders_only_the_first_axis_of_its_table():
    save_parquet("data/events", {"user": [1, 1], "t": [2, 1], "xy": [[4, 3], [2, 1]]})
    cli.pad("data", policy={"group_by": "user", "sort_by": "t", "fields": {"xy": {"dims": ["time", "xy"]}}})
    assert cli.arrays()["xy"].tolist() == [[[2, 1], [4, 3]]]


def shop(price_days=(1, 2, 3), key="date", dims=("days",), save_prices=save_csv, **top):
    save_csv("data/sales", {"shop": [7] * 3, "date": days(3, 2, 1), "sold": [3, 2, 1]})
    file = save_prices("data/prices", {"shop": [7] * 3, key: days(*price_days), "price": [10, 20, 30]}).name
    fields = {"sold": {"from": "sales.csv/sold", "dims": ["days"]}, "price": {"from": f"{file}/price", "dims": dims}}
    return {"group_by": "shop", "sort_by": "date", "fields": fields, **top}


@pytest.mark.parametrize("save_prices", [save_csv, save_parquet])
@pytest.mark.parametrize("link", [{}, {"dims": ["other"], "axes": {"other": {"follows": "days"}}}])
def test_each_table_is_sorted_by_its_own_column(link, save_prices):
    policy = shop(save_prices=save_prices, **link)
    cli.pad("data", policy=policy)
    for found in (cli.arrays(), padcli.batches("data", policy)[0]):
        assert (found["sold"].ravel().tolist(), found["price"].ravel().tolist()) == ([1, 2, 3], [10, 20, 30])


def test_the_key_may_be_a_field_of_one_of_the_tables():
    policy = shop()
    policy["fields"]["date"] = {"from": "sales.csv/date", "dims": ["days"], "dtype": "int64"}
    cli.pad("data", policy=policy)
    assert cli.arrays()["price"].tolist() == [[10, 20, 30]]


@pytest.mark.parametrize("link", [{}, {"dims": ["other"], "axes": {"other": {"follows": "days"}}}])
def test_tables_on_one_axis_must_have_equal_keys(link):
    result = cli.pad("data", policy=shop((1, 4, 2), **link), status=1)
    assert_refused(result, "element 2", "2024-03-04", "sales.csv/date[id 7]", "2024-03-05", "separate axes")
    cli.pad("data", policy=shop((1, 4, 2), dims=["other"]))
    assert (cli.arrays()["sold"].tolist(), cli.arrays()["price"].tolist()) == ([[1, 2, 3]], [[10, 30, 20]])


def test_a_table_on_the_same_axis_that_lacks_the_key():
    assert_refused(cli.pad("data", policy=shop(key="day"), status=2), "prices.csv", "an axis of its own")
    cli.pad("data", policy=shop((3, 2, 1), key="day", dims=["own"], axes={"own": {"sort_by": "day"}}))
    assert cli.arrays()["price"].tolist() == [[30, 20, 10]]


def test_a_field_with_no_key_cannot_go_with_two_orders():
    policy = shop()
    for field in policy["fields"].values():
        field["group_by"] = policy["group_by"]
    del policy["group_by"]
    save_npy("data/weather", {"7": [5, 6, 7]})
    policy["fields"]["rain"] = {"from": "weather/{id}.npy", "dims": ["days"]}
    assert_refused(cli.pad("data", policy=policy, status=1), "as they are stored", "separate axes")
    del policy["fields"]["price"]
    cli.pad("data", policy=policy)
    assert cli.arrays()["rain"].tolist() == [[7, 6, 5]]


@pytest.mark.parametrize(("times", "is_copied"), [([1, 2, 2, 0], False), ([2, 1, 2, 0], True)])
def test_rows_that_ascend_already_are_not_copied(times, is_copied):
    save_npy("data", {"user": [1, 1, 1, 2], "t": times, "item": [5, 6, 7, 8]})
    fields = {"item": {}, "t": {}}
    rows = padcli.batches("data", {"group_by": "user", "sort_by": "t", "fields": fields}, scratch="scratch")
    assert any(path.is_file() for path in Path("scratch").rglob("*")) == is_copied
    assert rows[0]["item"].tolist() == ([6, 5, 7] if is_copied else [5, 6, 7])


def test_lerobot_supplies_its_own_order():
    save_parquet("data/data/chunk-000/file-000", {"episode_index": [0, 0, 1], "action": [2.0, 1.0, 3.0]})
    Path("data/meta").mkdir()
    Path("data/meta/info.json").write_text(json.dumps({"codebase_version": "v3.0"}))
    cli.pad("data", policy={"group_by": "episode_index", "fields": {"action": {}}})
    assert cli.arrays()["action"].tolist() == [[2, 1], [3, 0]]


USERS = {"user_id": [1, 1, 1, 2, 2, 2, 3, 3], "x": [0.3, 0.1, 0.2, 0.6, 0.4, 0.5, 0.8, 0.7]}
UNSORTED = [30, 10, 20, 60, 40, 50, 80, 70]


@pytest.mark.parametrize(
    ("others", "key"),
    [
        ({"timestamp": UNSORTED, "item": [5, 6, 4, 2, 3, 1, 9, 8]}, "timestamp"),
        ({"zeit": UNSORTED, "item": [5, 6, 4, 2, 3, 1, 9, 8]}, "zeit"),
        ({"born": days(-9000) * 8, "seen": days(*UNSORTED)}, "seen"),
        ({"item": UNSORTED}, False),
    ],
)
def test_a_reading_shows_its_order(others, key):
    save_parquet("data/events", USERS | others)
    assert f"sort_by: {key or 'false'}\n" in cli.pad("data", status=2).stderr.split("--reading 1")[0]
    as_json = cli.run("inspect", "data", "--json", status=2).json["readings"][0]
    for policy in (cli.run("init", "data", "--reading", 1).stdout, as_json):
        cli.pad("data", policy=policy)
        assert cli.arrays()["x"][0].tolist() == ([0.1, 0.2, 0.3] if key else [0.3, 0.1, 0.2])


def test_a_reading_orders_each_table_by_its_own_key():
    save_parquet("data/events", USERS | {"timestamp": UNSORTED})
    save_parquet("data/visits", {"user_id": [1, 1, 2, 3], "cost": [2.5, 1.5, 3.5, 4.5], "day": [2, 1, 1, 1]})
    cli.pad("data", policy=cli.run("init", "data", "--reading", 1).stdout)
    assert (cli.arrays()["x"][0].tolist(), cli.arrays()["cost"][0].tolist()) == ([0.1, 0.2, 0.3], [1.5, 2.5])


@pytest.mark.parametrize(
    "others",
    [
        {"pos": [5, 2, 2, 7, 1, 1, 3, 0]},
        {"month": [1, 1, 2, 1, 2, 2, 1, 2], "day": [30, 31, 1, 31, 1, 2, 31, 1]},
        {"dwell_time": UNSORTED},
        {"position": [number / 7 for number in UNSORTED]},
    ],
    ids=lambda others: "-".join(others),
)
def test_columns_that_are_no_key(others):
    save_parquet("data/events", USERS | others)
    assert cli.run("inspect", "data", "--json", status=2).json["readings"][0]["sort_by"] is False


def test_a_reading_says_that_it_reorders_the_rows():
    save_parquet("data/events", USERS | {"timestamp": UNSORTED})
    assert "add --set sort_by=false" in cli.pad("data", status=2).stderr.split("--reading 1")[0]
    cli.pad("data", policy=cli.run("init", "data", "--reading", 1, "--set", "sort_by=false").stdout)
    assert cli.arrays()["x"][0].tolist() == [0.3, 0.1, 0.2]
