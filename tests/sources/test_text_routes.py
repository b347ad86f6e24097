"""Text is decoded in stretches, in batches or file by file. Each route must give the same arrays or the same error."""

import gzip
import json
import random
from pathlib import Path

import pytest

from padcli.formats.tables import csv, jsonl
from tests.support.cli import arrays, pad, run

INTEGERS, FLOATS = ["0", "7", "-12", "16777217"], ["1.5", "-0.25", "1.234", "1e3", ".5", "5.", "NaN", "-inf"]
COLUMNS = [INTEGERS, INTEGERS[:3], FLOATS, [""], ["2024-03-14", "2024-03-15 10:00:00"], ["True", "False"]]
ODD_CELLS = ["", "NA", "-0", "007", "+5", "-", "1-2", "2.5", "e", "nan", " 3", '"4"', '"1,5"', "1234567890123456789"]
ODD_CELLS += ["1234567890123456", "2024-02-30", "2024-03-14T10:00:00Z", "word"]
ODD_LINES = ["", ",,", "# remark", "Total,1,2", '1,"2', "1,2"]


def outcome(policy):
    """What `pad` writes or says, and what `inspect`, which keeps no values, does."""
    padded = pad("data", "--force", policy=policy, status=None)
    written = {} if padded.status else {name: (a.dtype, a.tobytes()) for name, a in arrays().items()}
    return padded, written, run("inspect", "data", "-c", "policy.yaml", status=None)


def column(rng, rows, usual, odd):
    """Runs of cells, so that some stretches are of another kind than the rest."""
    cells = rng.choices(rng.choice(usual), k=rows)
    for _ in range(rng.choice([0, 0, 1, 2])):
        start, count = rng.randrange(rows), rng.choice([1, 1, 60])
        cells[start : start + count] = rng.choices([rng.choice(odd)] if count == 1 else rng.choice(usual[:4]), k=count)
    return cells[:rows]


def policy_of(rng, suffix):
    dtype = rng.choice([{}, {}, {"dtype": "float32"}, {"dtype": "float64"}, {"dtype": "int64"}])
    fields = {"x": {"from": f"t{suffix}/x"} | dtype, "y": {"from": f"t{suffix}/y"}}
    return {"fields": fields, "group_by": "id", "sort_by": False, "missing": rng.choice(["error", "drop"])}


@pytest.mark.parametrize("seed", range(50))
def test_csv(seed, monkeypatch):
    rng, rows = random.Random(seed), 150
    ids = [rng.choice(["{}", "user {}"] if seed % 2 else ["{}"]).format(row // 9) for row in range(rows)]
    columns = ids, column(rng, rows, COLUMNS, ODD_CELLS), column(rng, rows, COLUMNS[:3], ["", "2.5"])
    lines = ["id,x,y", *map(",".join, zip(*columns))]
    if rng.random() < 0.2:
        lines.insert(rng.choice([len(lines), 100]), rng.choice(ODD_LINES))
    text = (rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n", "\n\n"])).encode()
    suffix = rng.choice([".csv", ".csv", ".csv.gz"])
    Path("data").mkdir()
    Path(f"data/t{suffix}").write_bytes(gzip.compress(text) if suffix.endswith("gz") else text)
    policy = policy_of(rng, suffix)

    as_small = outcome(policy)
    monkeypatch.setattr(csv, "SMALL_BYTES", 400)
    monkeypatch.setattr(csv, "STRETCH_BYTES", rng.choice([10, 300]))
    in_stretches = outcome(policy)
    monkeypatch.setattr(csv, "plain_rows", lambda dialect, text: None)
    assert in_stretches == outcome(policy)
    assert as_small == in_stretches


@pytest.mark.parametrize("seed", range(24))
def test_json(seed, monkeypatch):
    rng, rows = random.Random(seed), 150
    usual = [[0, 7, -12], [16777217, 3], [1.5, 1e30, 2, float("nan")], [None], [0.25, -0.0]]
    columns = [row // 9 for row in range(rows)], column(rng, rows, usual, [None, 2.5, True, "a", 2**53 + 1, 2**64])
    objects = [{"id": id, "x": x, "y": id / 2} for id, x in zip(*columns)]
    policy = policy_of(rng, ".json")
    if seed % 2:
        objects = [{name: [one[name] for one in objects[at : at + at % 4]] for name in "xy"} for at in range(rows)]
        policy = {"fields": policy["fields"], "missing": policy["missing"]}
    Path("data").mkdir()
    Path("data/t.json").write_text(json.dumps(objects) if seed % 3 == 0 else "\n".join(map(json.dumps, objects)))

    as_small = outcome(policy)
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 700)
    in_stretches = outcome(policy)
    monkeypatch.setattr(jsonl, "plain_numbers", lambda text, key: None)
    monkeypatch.setattr(jsonl, "flat_columns", lambda *arguments: None)
    assert in_stretches == outcome(policy)
    assert as_small[:2] == in_stretches[:2]
