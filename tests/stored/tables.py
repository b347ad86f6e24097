"""A table of events and one of examples, and the policies behind the outputs in `format_3_tables`.

Later releases refuse some of these policies, so only 0.3.0 can run `python -m tests.stored.tables SOURCE_FOLDER`.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import padcli

FOLDER = Path(__file__).parent / "format_3_tables"
EVENTS = {"user": [9, 7, 9, 7, 9], "item": [1, 2, 3, 4, 5], "timestamp": [30, 20, 10, 10, 20]}
EXAMPLES = {
    "prompt": [[11, 12, 13, 14], [21]],
    "answer": [[15, 16], [22, 23]],
    "duration": [[2, 1, 2], [1, 3]],
    "mel": [[1.0, 2.0, 3.0, 4.0, 5.0], [6.0, 7.0, 8.0, 9.0]],
    "words": [[[1, 2], [3]], [[4, 5, 6]]],
    "flags": [[1, 1, 1, 1], [1]],
}
_TEXT, _FRAMES = {"dims": ["text"]}, {"dims": ["frames"]}
# Each policy, with the sequences that its output holds.
CASES = {
    "grouped": (
        {"group_by": "user", "length": 2, "truncate": "keep_end", "fields": {"item": {}}},
        {"item": [[2, 4], [3, 5]]},
    ),
    "durations": (
        {"fields": {"duration": _TEXT, "mel": _FRAMES}, "axes": {"text": {"length": 2, "truncate": "keep_start"}}},
        {"duration": [[2, 1], [1, 3]], "mel": EXAMPLES["mel"]},
    ),
    "uneven": ({"fields": {"words": {"dims": ["sentences", "words"]}}}, {"words": EXAMPLES["words"]}),
    "concatenated": (
        {
            "length": 5,
            "shorten": {"prompt": "keep_end"},
            "fields": {
                "input_ids": {"concatenate": ["prompt", "answer", 2]},
                "labels": {"concatenate": [{"from": "prompt", "fill": -100}, "answer", 2]},
            },
        },
        {"input_ids": [[13, 14, 15, 16, 2], [21, 22, 23, 2]], "labels": [[-100, -100, 15, 16, 2], [-100, 22, 23, 2]]},
    ),
    "normalized": (
        {"normalize": "stats.json", "fields": {"mel": _FRAMES}},
        {"mel": [[-2.0, -1.5, -1.0, -0.5, 0.0], [0.5, 1.0, 1.5, 2.0]]},
    ),
    "completions": (
        {"pad_value": 99, "fields": {"completion_ids": {"from": "prompt"}, "completion_mask": {"from": "flags"}}},
        {"completion_ids": EXAMPLES["prompt"], "completion_mask": EXAMPLES["flags"]},
    ),
    "label": (
        {"fields": {"input_ids": {"from": "prompt"}, "label": {"from": "flags"}}},
        {"input_ids": EXAMPLES["prompt"], "label": EXAMPLES["flags"]},
    ),
}


def store(source):
    source.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(EVENTS), source / "events.parquet")
    pq.write_table(pa.table(EXAMPLES), source / "examples.parquet")
    (source / "stats.json").write_text(json.dumps({"mel": {"mean": 5, "std": 2}}))
    for kind, (policy, _) in CASES.items():
        (source / "pad.yaml").write_text(json.dumps(policy))
        table = "events.parquet" if "group_by" in policy else "examples.parquet"
        padcli.pad(source / table, FOLDER / kind, source / "pad.yaml")
        shutil.rmtree(FOLDER / kind / ".padcli")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
