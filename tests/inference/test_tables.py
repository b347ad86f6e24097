"""Tables, records and token files with no policy."""

import gzip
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
from tests.support.tables import TABLES, save_to_disk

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


@pytest.mark.parametrize("files", [[[0, 1, 2]], [[0], [1, 2]]])
def test_long_tables_of_episodes(files):
    for number, episodes in enumerate(files):
        table = pa.concat_tables(pa.table(episode(at, MEL[at]) | {"task_index": [at % 2] * N[at]}) for at in episodes)
        save_parquet(f"data/data/chunk-000/file-00{number}.parquet", **dict(zip(table.column_names, table.columns)))
    save_lerobot_metadata()
    pad("data")
    assert arrays()["observation_state.lengths"].tolist() == list(N)
    assert arrays()["task_index"].tolist() == [0, 1, 0]


def readings():
    return run("inspect", "data", "--json", status=2).json["readings"]


@pytest.mark.parametrize(
    "names",
    [
        ("wiki", "books"),
        ("lang=en/part-0", "lang=de/part-0"),
        ("train-00000-of-00002-9c1f3a7be2d04a55", "train-00001-of-00002-0b7e55d1c3f2a9e4"),
    ],
)
@pytest.mark.parametrize("rows", [2, 3])
def test_tables_with_the_same_columns_are_shards(names, rows):
    shards = dict(zip(names, (TOKENS, TOKENS[:rows])))
    for name, tokens in shards.items():
        save_parquet(f"data/{name}.parquet", input_ids=tokens)
    if rows == 3 and "wiki" in names:
        assert set(readings()[1]["fields"]) == {"wiki_input_ids", "books_input_ids"}
        pad_reading()
    else:
        assert ("Left out (named by Hive folders): lang." in pad("data").stdout) == ("=" in names[0])
    assert_holds({"input_ids": [one for name in sorted(shards) for one in shards[name]]})


@pytest.mark.parametrize(
    ("second", "cause"),
    [({"x": [one.astype("int32") for one in TOKENS]}, "is int32"), ({"x": TOKENS, "score": Y}, "column 'score'")],
)
def test_shards_that_differ_a_little_are_offered_as_one_field(second, cause):
    save_parquet("data/part-0.parquet", x=TOKENS)
    save_parquet("data/part-1.parquet", **second)
    assert cause in pad("data", status=2).stderr
    pad_reading()
    assert_holds({"x": TOKENS * 2})


def test_what_spark_and_pandas_leave_beside_shards_is_no_data():
    save_parquet("data/part-0.parquet", x=TOKENS)
    save_parquet("data/part-1.parquet", x=TOKENS, __index_level_0__=[4, 7, 9])
    save_parquet("data/part-2.parquet", x=pa.array([], pa.null()))
    save_parquet("data/_temporary/part-3.parquet", x=TOKENS)
    for name in ("_metadata", "_common_metadata"):
        pq.write_metadata(pq.read_schema("data/part-0.parquet"), f"data/{name}")
    Path("data/_SUCCESS").touch()
    pad("data")
    assert_holds({"x": TOKENS * 2})


def test_a_partition_is_a_column_that_a_policy_may_name():
    for label in (3, 10):
        save_parquet(f"data/label={label}/0.parquet", x=TOKENS)
    pad("data", policy={"fields": {"x": {}, "label": {"dims": []}}})
    assert_holds({"x": TOKENS * 2, "label": np.repeat([3, 10], 3)})


def test_the_splits_of_a_dataset_dict_are_mixed_only_as_sources():
    for split in ("train", "unsupervised"):
        save_to_disk(f"data/{split}", [{"x": TOKENS}])
    Path("data/dataset_dict.json").write_text('{"splits": ["train", "unsupervised"]}')
    for policy in (None, {"fields": {"x": {}}}):
        assert "different splits" in pad("data", policy=policy, status=2).stderr
    pad("data/train", "data/unsupervised")
    assert_holds({"x": TOKENS * 2})


def test_a_missing_shard_is_a_question():
    for number in (0, 2):
        save_parquet(f"data/train-0000{number}-of-00003.parquet", x=TOKENS)
    assert "Only 2 of the 3 shards" in pad("data", status=2).stderr
    pad_reading()
    assert_holds({"x": TOKENS * 2})
    pad(*sorted(Path("data").iterdir()))


def test_a_stale_shard_is_a_question():
    for name, tokens in {"00000-of-00001": U, "00000-of-00002": TOKENS, "00001-of-00002": TOKENS}.items():
        save_parquet(f"data/train-{name}.parquet", x=[one.astype("int64") for one in tokens])
    assert "earlier run" in pad("data", status=2).stderr
    pad_reading(2)
    assert_holds({"x": TOKENS * 2})


def test_tables_with_other_columns_are_offered_joined_by_their_ids():
    save_parquet("data/tokens.parquet", id=["a", "b", "c"], tokens=TOKENS)
    save_parquet("data/labels.parquet", id=["c", "b", "a"], label=[3, 2, 1])
    assert "id_from: id" in pad("data", status=2).stderr
    pad_reading()
    assert_holds({"tokens": TOKENS, "label": np.array([1, 2, 3])})


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("has_labels", [True, False])
def test_events_are_offered_grouped_across_shards_and_joined_to_their_labels(shards, has_labels):
    patients, rates = np.array([9, 4, 9, 4, 7, 9, 7, 4]), np.arange(8) + 0.5
    for number, rows in enumerate(np.split(np.arange(8), shards)):
        save_parquet(f"data/events_{number}.parquet", patient_id=patients[rows], hr=rates[rows])
    if has_labels:
        save_parquet("data/labels.parquet", patient_id=[9, 4, 7], died=[1, 0, 0])
    pad_reading()
    labels = {"died": np.array([0, 0, 1])} if has_labels else {}
    assert_holds({"hr": [rates[patients == patient] for patient in (4, 7, 9)], **labels})


def save_padded(kind, widths, label_padding=-100):
    """Each of the three sequences padded to its own width, the last of them on the left."""

    def rows(sequences, value):
        padding = [(0, width - len(one)) for width, one in zip(widths, sequences)]
        padding[-1] = padding[-1][::-1]
        return [np.pad(one, sides, constant_values=value).tolist() for one, sides in zip(sequences, padding)]

    mask = rows([np.ones_like(one) for one in TOKENS], 0)
    columns = {"input_ids": rows(TOKENS, 1), "attention_mask": mask, "labels": rows(TOKENS, label_padding), "y": Y}
    TABLES[kind]("data/train", columns)


@pytest.mark.parametrize("kind", ["parquet", "ipc-stream", "jsonl"])
@pytest.mark.parametrize("widths", [(8, 8, 8), (6, 6, 9)])
def test_rows_that_are_padded_already_are_read_with_their_mask(kind, widths):
    save_padded(kind, widths)
    pad("data", "--length", 2, "--truncate", "keep_end")
    assert arrays()["input_ids"].tolist() == arrays()["labels"].tolist() == [one[-2:].tolist() for one in TOKENS]
    assert arrays()["input_ids.original_lengths"].tolist() == list(N)


def test_a_mask_that_hides_targets_is_a_question():
    save_padded("parquet", (8, 8, 8), label_padding=2)
    assert "may be targets" in pad("data", status=2).stderr
    pad_reading(1)
    assert arrays()["labels.lengths"].tolist() == list(N)
    pad_reading(2)
    assert arrays()["labels"].shape == (3, 8)


def test_a_compressed_table_is_a_shard_and_one_of_another_suffix_is_an_error():
    Path("data").mkdir()
    Path("data/part-0.jsonl").write_text('{"x": [1, 2]}\n{"x": [3]}\n')
    Path("data/books.jsonl.gz").write_bytes(gzip.compress(b'{"x": [4]}\n'))
    pad("data")
    assert arrays()["x"].tolist() == [[4, 0], [1, 2], [3, 0]]
    Path("data/part-1.json").write_text('{"x": [5]}\n')
    for policy in (None, {"fields": {"x": {}}}):
        assert "part-1.json is named like the shards" in pad("data", policy=policy, status=1).stderr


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
