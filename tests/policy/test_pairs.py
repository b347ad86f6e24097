"""Every pair of settings either runs, or is refused and is in the reference's table of such pairs.

UPDATE_DOCS=1 writes that table. The generator in tests/pipeline checks the values, and the settings that find
sequences.
"""

import json
import os
import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import padcli
from padcli.policy.settings import Axis, Batch, Field, Location, Output, Settings
from padcli.policy.values import keys_of
from tests.support.cli import ROOT
from tests.support.tables import TABLES

PAGE = ROOT / "docs/policy.md"
LENGTHS = [4, 6, 9, 3, 17, 5, 8, 7]


def on(section, name=None, **settings):
    return {(*filter(None, [section, name]), key): value for key, value in settings.items()}


def x(**settings):
    return on("fields", "x", **settings)


def time(**settings):
    return on("axes", "time", **settings)


CUT, SPLIT = time(max_length=8, truncate="keep_start"), time(max_length=8, truncate="split")
PACKED = time(length=8, truncate="keep_start")
FOLLOWER = on("fields", "y", dims=["other"]) | on("axes", "other", follows="time")
BATCHED, LISTED = on("batch", size=2), on(None, ids="ids.txt", missing="drop", exclude=["unused"])

# Each setting has what it states, and what it needs unless the other one states that.
SETTINGS = {
    "`dtype`, `pad_value`, `mask` and `positions`": (x(dtype="float32", pad_value=-1, mask=True, positions=True), {}),
    "`pad_mode`": (x(pad_mode="edge"), {}),
    "`where` and `if_no_target`": (x(where="m", ignore=-100, if_no_target="drop"), {}),
    "`boundary_value`": (x(boundary_value=-1, segments=False) | time(pack=True), PACKED),
    "`normalize`": (x(normalize="stats.json", fill_nan=0), x(dtype="float32")),
    "`concatenate`": (x(concatenate=["x"]), {}),
    "`shorten`": (on("shorten", x="keep_end") | on("fields", "*", concatenate=["x"]), CUT),
    "`channels`": (x(channels=["x", "y"]), {}),
    "`categories`": (x(categories=list(range(20))), x(pad_value=-1)),
    "the skips": (on("fields", "*", skip_start=1, skip_end=1), {}),
    "`optional`": (on("fields", "y", optional=True), {}),
    "a label": (on("fields", "id", dims=[]), {}),
    "a square": (on("fields", "square", dims=["time", "time"]), {}),
    "uneven lists": (on("fields", "lists", dims=["time", "words"]), {}),
    "pointers": (on("fields", "start_positions", dims=[]), {}),
    "`length: batch`": (time(length="batch"), BATCHED),
    "`length: bucket`": (
        on("fields", "y", dims=["other"]) | on("axes", "other", length="bucket", follows=False) | time(buckets=2),
        {},
    ),
    "a percentile": (time(length="p80"), time(truncate="keep_start")),
    "limits": (time(multiple_of=2, min_length=2, drop_shorter_than=4, max_loss="99%"), {}),
    "`buckets`": (time(buckets=2), {}),
    "`pad_side`": (time(pad_side="left"), {}),
    **{
        f"`{rule}`": (time(truncate=rule), time(max_length=8))
        for rule in ("keep_start", "keep_end", "keep_center", "random", "spread", "random_subset", "drop", "split")
    },
    "`protect_*`": (time(protect_start=1, protect_end=1), CUT),
    "`tolerance`": (time(tolerance=1), on("fields", "y", dims=["time"])),
    "`pack: true`": (time(pack=True), PACKED),
    "`pack: concat`": (time(pack="concat"), time(length=8)),
    "`overlap`": (time(overlap=1), SPLIT),
    "overhangs": (time(pad_before=1, pad_after=1), SPLIT),
    "`partial`": (time(partial="drop"), SPLIT),
    "`sort_by`": (time(sort_by="key", descending=True), {}),
    "`follows`": (FOLLOWER, {}),
    "`times`": (FOLLOWER | on("fields", "y", **{"from": "twice"}) | on("axes", "other", times=2, plus=1), {}),
    "`offset`": (FOLLOWER | on("axes", "other", offset=1, length=2), {}),
    "`max_elements`": (on("batch", max_elements=400), {}),
    "`order: ascending`": (on("batch", order="ascending", by="time"), {}),
    "`last: drop`": (on("batch", last="drop", order="shuffle") | on(None, seed=1), BATCHED),
    "`output` and `ids`": (on("output", shard_rows=100, format="hdf5", compression="gzip") | LISTED, {}),
}
# These need another setting, so the table leaves out the pairs in which that one is refused.
NEEDS = {"`boundary_value`": "`pack: true`", "`length: bucket`": "`buckets`", "`shorten`": "`concatenate`"}
NEEDS |= dict.fromkeys(["`overlap`", "overhangs", "`partial`"], "`split`")
NEEDS |= dict.fromkeys(["`protect_*`", "a percentile"], "`keep_start`") | dict.fromkeys(
    ["`times`", "`offset`"], "`follows`"
)


def policy_of(*names):
    """The policy with these settings, or None if they are two values of one key."""
    values, stated = x(dims=["time"]) | on(None, id_from="id"), {}
    for own, needed in map(SETTINGS.get, names):
        if any(stated.get(keys, value) != value for keys, value in own.items()):
            return None
        stated |= own
        values = needed | values if "split" not in needed.values() else values | needed
    if stated.get(("axes", "time", "pack")) == "concat":  # which cuts by itself
        values.pop(("axes", "time", "truncate"), None)
    policy = {}
    for (*sections, key), value in (values | stated).items():
        own = policy
        for section in sections:
            own = own.setdefault(section, {})
        own[key] = value
    for_all = policy["fields"].pop("*", {})
    for field in policy["fields"].values():
        field |= for_all if field.setdefault("dims", ["time"]) else {}
    return policy


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    rows = [np.arange(1, length + 1) for length in LENGTHS]
    columns = {"id": list(range(len(rows))), "start_positions": [1] * len(rows), "x": rows, "y": rows, "key": rows}
    columns |= {"m": [row % 2 for row in rows], "twice": [np.arange(2 * len(row) + 1) for row in rows]}
    columns |= {"square": [np.outer(row, row) for row in rows], "lists": [[[1] * n for n in row] for row in rows]}
    TABLES["jsonl"]("data/all", columns)
    Path("ids.txt").write_text("\n".join(map(str, range(len(rows)))))


@cache
def runs(*names):
    """Whether padcli takes these settings. Any error that it raises must be one of its own."""
    policy = policy_of(*names)
    size = [1, 1] if "channels" in policy["fields"]["x"] else 1
    Path("stats.json").write_text(json.dumps({"x": {"mean": size, "std": size}}))
    try:
        return bool(padcli.batches("data", policy, workers=1)[0])
    except padcli.PadError:
        return False


def is_listed(first, second):
    if not policy_of(first, second) or runs(first, second):
        return False
    others = set(product({first, NEEDS.get(first, first)}, {second, NEEDS.get(second, second)})) - {(first, second)}
    return all(runs(*pair) for pair in others if policy_of(*pair))


def row_of(name):
    """The table's row for the settings before this one that do not go with it."""
    refused = [other for other in list(SETTINGS)[: list(SETTINGS).index(name)] if is_listed(other, name)]
    return f"| {name} | {', '.join(refused)} |\n" if refused else ""


def test_each_setting_is_in_the_list():
    used = {key for own, needed in SETTINGS.values() for keys in own | needed for key in keys}
    keys = {key for section in (Settings, Field, Axis, Batch, Output) for key in keys_of(section)}
    assert keys - used <= {*keys_of(Location), "placeholder"}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_reference_lists_the_settings_that_do_not_go_with_one(name):
    assert runs(name)
    before, table, after = re.split(r"(?<=\| Does not go with \|\n\|---\|---\|\n)((?:\|.*\n)*)", PAGE.read_text())
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(before + (table := "".join(map(row_of, SETTINGS))) + after)
    assert row_of(name) == "".join(row for row in table.splitlines(keepends=True) if row.startswith(f"| {name} |"))
