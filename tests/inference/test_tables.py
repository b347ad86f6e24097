"""Tables, records and token files with no policy."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inference.cases import MEL, F, N, T, U, Y
from tests.inference.datasets import assert_holds, each, write
from tests.support.cli import arrays, pad, run
from tests.support.tables import TABLES

TOKENS = [one.astype("int64") for one in T]


def save_parquet(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def pad_reading(number=1):
    assert "will not guess" in pad("data", status=2).stderr
    pad("data", policy=run("init", "data", "--reading", number).stdout)


@pytest.mark.parametrize("kind", TABLES)
def test_shards_of_tokens_with_text_and_a_number_a_row(kind):
    rows = [one.tolist() for one in TOKENS]
    for shard in range(2):
        columns = {"input_ids": rows, "labels": rows, "text": ["a", "b", "b"], "length": list(N), "label": [0, 1, 0]}
        TABLES[kind](f"data/train-0000{shard}-of-00002", columns)
    assert "Left out (text): text." in pad("data").stdout
    assert_holds(
        {"input_ids": TOKENS * 2, "labels": TOKENS * 2, "length": np.tile(N, 2), "label": np.tile([0, 1, 0], 2)}
    )


def test_the_folder_above_two_splits_is_not_mixed():
    for split in ("train", "test"):
        save_parquet(f"data/{split}/data-00000-of-00001.parquet", input_ids=TOKENS)
    assert "different splits" in pad("data", status=2).stderr


def episode(number, steps):
    first, count = sum(N[:number]), len(steps)
    return {
        "observation.state": pa.array(steps.tolist(), pa.list_(pa.float32())),
        "frame_index": np.arange(count),
        "index": np.arange(first, first + count),
        "episode_index": np.full(count, number),
        "next.done": np.arange(count) == count - 1,
    }


def save_lerobot_metadata():
    Path("data/meta").mkdir()
    Path("data/meta/info.json").write_text(json.dumps({"codebase_version": "v2.1"}))
    Path("data/meta/episodes.jsonl").write_text('{"episode_index": 0, "length": 3}\n' * 999)


def test_a_table_an_episode():
    for number, steps in enumerate(MEL):
        save_parquet(f"data/data/chunk-000/episode_{number:06}.parquet", **episode(number, steps))
    save_lerobot_metadata()
    pad("data")
    assert arrays()["observation_state"].shape == (3, 5, 4)
    assert arrays()["observation_state.lengths"].tolist() == list(N)


def test_one_long_table_of_episodes_is_asked_about():
    episodes = pa.concat_tables(pa.table(episode(number, steps)) for number, steps in enumerate(MEL))
    save_parquet("data/data/chunk-000/file-000.parquet", **dict(zip(episodes.column_names, episodes.columns)))
    save_lerobot_metadata()
    pad_reading()
    assert arrays()["observation_state.lengths"].tolist() == list(N)


@pytest.mark.parametrize("stays", [[7, 8, 9], ["a", "b", "c"]])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_long_table_with_a_label_for_each_stay(stays, is_sorted):
    order = np.arange(10) if is_sorted else np.concatenate([np.arange(n) for n in N]).argsort(kind="stable")
    columns = {"stay_id": np.repeat(stays, N), "hr": np.concatenate(F) + 0.5, "died": np.repeat([1, 0, 1], N)}
    save_parquet("data/vitals.parquet", **{name: column[order] for name, column in columns.items()})
    pad_reading()
    assert_holds({"hr": [one + np.float32(0.5) for one in F], "died": np.array([1, 0, 1])})


def test_a_list_of_structs():
    save_parquet("data/jets.parquet", tracks=[[{"d0": 0.5, "n": 1}] * n for n in N], flavour=Y)
    pad("data")
    assert_holds({"d0": [np.full(n, 0.5) for n in N], "n": [np.ones(n, int) for n in N], "flavour": Y})


def test_compound_tracks_with_a_mask_are_asked_about():
    tracks = np.zeros((3, 6), [("d0", "f4"), ("valid", "?")])
    for row, values in zip(tracks, F):
        row["d0"][: len(values)], row["valid"][: len(values)] = values, True
    Path("data").mkdir()
    with h5py.File("data/jets.h5", "w") as file:
        file["tracks"] = tracks
    pad_reading()
    assert_holds({"d0": F})


def test_a_smaller_table_is_passed_over_and_a_larger_one_makes_a_question():
    write(each("{}.npy", T, "123") | {"notes.jsonl": b"not even JSON"})
    assert "Left out (tables beside larger arrays): notes.jsonl." in pad("data").stdout
    assert_holds({"data": T})
    Path("data/notes.jsonl").unlink()
    save_parquet("data/more.parquet", tokens=U * 99)
    pad_reading(1)
    assert_holds({"tokens": U * 99})
    policies = run("inspect", "data", "--json", status=2).json["readings"]
    pad("data", policy=next(policy for policy in policies if "data" in policy["fields"]))
    assert_holds({"data": T})


def test_a_question_beside_a_headerless_file_shows_raw():
    write({"tokens.bin": bytes(64), "offsets.npy": [0, 9, 32]})
    assert "raw: " in pad("data", status=2).stderr
