"""Long tables and tables for each recording, as people have them."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SUFFIXES = ("csv", "jsonl", "parquet")
GROUPS = 8


def save(path, columns):
    """A table in the format of its suffix. None is a gap."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    columns = {name: cells.tolist() if isinstance(cells, np.ndarray) else cells for name, cells in columns.items()}
    rows = list(zip(*columns.values()))
    if path.endswith(".parquet"):
        pq.write_table(pa.table(columns), path)
    elif path.endswith(".jsonl"):
        Path(path).write_text("".join(json.dumps(dict(zip(columns, row))) + "\n" for row in rows))
    else:
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([columns, *rows])


class Events:
    """Columns for the events of some groups, whose rows are sorted by group or else by time."""

    def __init__(self, seed, is_sorted):
        self.rng = np.random.default_rng(seed)
        sizes = self.rng.permutation(GROUPS) + 5
        group, step = np.repeat(np.arange(GROUPS), sizes), np.concatenate([np.arange(size) for size in sizes])
        order = np.arange(len(step)) if is_sorted else step.argsort(kind="stable")
        self.group, self.step, self.count = group[order], step[order], len(step)

    def integers(self, low, high):
        return self.rng.integers(low, high, self.count)

    def floats(self):
        return self.integers(0, 400) / 4 + 0.125

    def words(self, *words):
        return self.rng.choice(words, self.count)

    def named(self, prefix):
        return [f"{prefix}{group}" for group in self.group]

    def split(self):
        return np.where(np.arange(self.count) < 0.8 * self.count, "train", "test")

    def dates(self, form="2024-03-{:02} 10:00:00"):
        return [form.format(step + 1) for step in self.step]

    def spoilt(self, cells, cell=None):
        """The cells, with this one in place of the fourth step of most groups."""
        is_spoilt = (self.step == 3) & (self.group > 0)
        return [cell if spoilt else own for own, spoilt in zip(np.asarray(cells).tolist(), is_spoilt)]


def long_tables(e):
    """Each kind of table, with its key."""
    return {
        "clicks": ("user_id", {
            "split": e.split(), "label": e.integers(0, 2), "item_id": e.integers(1, 20), "user_id": e.group + 1,
            "timestamp": 1_700_000_000 + 60 * e.step,
        }),
        "ratings": ("userId", {
            "movieId": np.sort(e.integers(1, 12)), "userId": e.group + 1, "rating": e.integers(1, 6),
            "timestamp": 1_700_000_000 + e.rng.permutation(e.count),
        }),
        "vitals": ("patient_id", {
            "label": e.group // 4, "hour": e.step, "patient_id": e.named("p"), "hr": e.floats(),
            "sbp": e.spoilt(e.integers(90, 180)),
        }),
        "labs": ("stay_id", {
            "subject_id": 10_000_000 + e.group // 2, "hadm_id": e.spoilt(20_000_001 + e.group),
            "stay_id": 30_000_000 + e.group, "itemid": e.integers(50_800, 50_806), "charttime": e.spoilt(e.dates()),
            "valuenum": e.spoilt(e.floats()),
        }),
        "activity": ("subject", {
            "activity": np.sort(e.words("sit", "walk", "run")), "session": e.step // 4, "subject": e.group,
            "t": e.spoilt(e.step / 50), "x": e.floats(), "y": e.floats(),
        }),
        "sensors": ("device", {
            "time": e.dates(), "status": e.integers(0, 3), "device": e.named("d"), "temperature": e.floats(),
        }),
        "retail": ("CustomerID", {
            "Country": np.sort(e.words("UK", "France")), "StockCode": e.integers(100, 110),
            "Quantity": e.integers(1, 9), "InvoiceDate": e.dates("{:02}/04/2011"), "UnitPrice": e.floats(),
            "CustomerID": 12_000 + e.group,
        }),
        "visits": ("session", {
            "fold": np.arange(e.count) * 3 // e.count, "product_id": e.integers(1, 9), "session": e.named("s"),
            "position": e.spoilt(e.step), "clicked": e.spoilt(e.integers(0, 2) > 0),
        }),
        "demand": ("item_id", {
            "year": np.sort(e.integers(2020, 2023)), "item_id": e.named("FOODS_"), "sales": e.floats(),
        }),
    }  # fmt: skip


def recordings(e, suffix):
    """Each kind of table that has a file for each group."""
    return {
        "plain": {"t": e.step / 50, "x": e.floats(), "count": e.integers(0, 999), "note": e.words("a", "b")},
        "gaps": {"hr": e.floats(), "steps": e.spoilt(e.integers(0, 999)), "age": 30 + e.group},
        "labelled": {"time": e.dates(), "x": e.floats(), "label": e.step // 2, "subject": e.group},
        "unmeasured": {
            "hr": e.floats(), "lactate": [None if group == 2 else 1.5 + group for group in e.group],
            "born": ["03/04/1980"] * e.count,
        },
        "widened": {"hr": e.floats(), "steps": [n + 0.5 if g == 2 else int(n) for n, g in zip(e.step * 7, e.group)]},
        "censored": {"hr": e.floats(), "dose": e.spoilt(e.integers(0, 999), None if suffix == "parquet" else "___")},
    }  # fmt: skip


def save_parts(pattern, columns, parts):
    """A table for each distinct part."""
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        own = {
            name: cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows]
            for name, cells in columns.items()
        }
        save(pattern.format(part), own)
