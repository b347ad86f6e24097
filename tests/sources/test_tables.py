"""Parquet, Arrow IPC and JSON Lines, as their users store tokens, episodes and events."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import (
    assert_padded,
    assert_refused,
    new_path,
    pad_field,
    ragged,
    save_npy,
    save_npz,
    saved_ids,
)
from tests.support.tables import ARROW_TABLES, TABLES, as_column, save_ipc, save_parquet, save_to_disk

each_table = pytest.mark.parametrize("save", TABLES.values(), ids=TABLES)
each_family = pytest.mark.parametrize("save", [TABLES[name] for name in ("parquet", "ipc-stream", "jsonl")])
parquet_and_ipc = pytest.mark.parametrize("save", [save_parquet, save_ipc])
TOKENS = ragged([3, 0, 5, 1, 2, 4, 2], dtype="int64")


def token_columns(rows):
    ids = TOKENS[rows]
    return {"input_ids": ids, "labels": [-one for one in ids], "text": ["é"] * len(ids), "n": list(map(len, ids))}


def assert_tokens(source):
    cli.pad(source, policy={"fields": {"input_ids": {}, "labels": {"pad_value": 0}, "n": {"dims": []}}})
    assert_padded(TOKENS, "input_ids")
    assert_padded([-one for one in TOKENS], "labels")
    assert cli.arrays()["n"].tolist() == list(map(len, TOKENS))


@each_table
def test_token_shards(save):
    save("data/part-2", token_columns(slice(0, 5)))
    save("data/part-3", {name: as_column(values)[:0] for name, values in token_columns(slice(0, 1)).items()})
    save("data/part-10", token_columns(slice(5, 7)))
    assert_tokens("data")


def test_save_to_disk_gives_the_listed_shards_of_one_split():
    for split in ("train", "test"):
        save_to_disk(f"saved/{split}", [token_columns(slice(0, 3)), token_columns(slice(3, 7))])
    assert_refused(pad_field("saved", from_="input_ids", status=2), "train", "test", "different splits")
    assert_tokens("saved/train")
    Path("saved/train/data-00000-of-00002.arrow").unlink()
    assert "data-00000-of-00002.arrow: it is missing" in pad_field("saved/train", from_="labels", status=1).stderr


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobot(version):
    episodes = ragged([3, 5, 2], (2,), "float32")
    new_path("robot/meta/info.json").write_text(json.dumps({"codebase_version": version}))
    field = {"from": "observation.state", "group_by": "episode_index"}
    if version == "v2.1":
        field = {"from": "data/*/episode_{id}.parquet/observation.state"}
        TABLES["jsonl"]("robot/meta/episodes", {"episode_index": [0, 1, 2], "length": [3, 5, 2]})
        for number, episode in enumerate(episodes):
            save_parquet(f"robot/data/chunk-000/episode_{number}", {"observation.state": episode})
    else:
        save_parquet("robot/meta/episodes/chunk-000/file-000", {"episode_index": [0, 1, 2]})
        steps = {"observation.state": np.concatenate(episodes), "episode_index": np.repeat([0, 1, 2], [3, 5, 2])}
        save_parquet("robot/data/chunk-000/file-000", steps, lambda kind: pa.list_(kind, 2))
    policy = {"fields": {"observation_state": field}}
    assert "Nothing was read" not in cli.pad("robot", policy=policy).stdout
    assert_padded(episodes, "observation_state")
    assert saved_ids() == ["0", "1", "2"]
    assert cli.run("init", "robot", "-c", "policy.yaml").stdout.count("length: 5") == 1


@each_family
@pytest.mark.parametrize("stays", [[7, 3, 7, 3, 3], pa.array(["b", "a", "b", "a", "a"]).dictionary_encode()])
def test_hospital_stays(save, stays):
    save("data", {"stay": stays, "pulse": [70.0, 80.0, None, 81.0, 82.0], "died": [True, False, True, False, False]})
    fields = {"pulse": {"group_by": "stay"}, "died": {"group_by": "stay", "dims": []}}
    cli.pad(".", policy={"fields": fields, "sort_by": False})
    np.testing.assert_array_equal(cli.arrays()["pulse"], [[80, 81, 82], [70, np.nan, 0]])
    assert cli.arrays()["died"].tolist() == [False, True]
    assert saved_ids() in (["3", "7"], ["a", "b"])


@each_family
def test_lists_of_structs_and_structs_of_lists(save):
    tracks = [[{"d0": 0.5, "hits": 3}, {"d0": 1.5, "hits": 4}], [], [{"d0": 2.5, "hits": 5}]]
    jets = [{"name": "a", "pt": [1, 2]}, {"name": "b", "pt": [3]}, {"name": "c", "pt": []}]
    save("data/jets", {"tracks": tracks, "jet": jets})
    cli.pad("data", policy={"fields": {"hits": {"from": "tracks/hits"}, "pt": {"from": "jets.*/jet/pt"}}})
    assert cli.arrays()["hits"].tolist() == [[3, 4], [0, 0], [5, 0]]
    assert cli.arrays()["pt"].tolist() == [[1, 2], [3, 0], [0, 0]]


@pytest.mark.parametrize("save", ARROW_TABLES.values(), ids=ARROW_TABLES)
@pytest.mark.parametrize(("dtype", "inner"), [("bool", ()), ("uint16", (2, 3)), ("float16", (2,))])
def test_dtypes_and_inner_lists(save, dtype, inner):
    sequences = [(one % 3).astype(dtype) for one in ragged([9, 1, 3, 11, 2], inner)]
    save("data/a", {"x": sequences})
    pad_field(top={"batch": {"order": "source"}})
    assert_padded(sequences)


@parquet_and_ipc
@pytest.mark.parametrize("permutation", [None, [1, 0]])
def test_tensors(save, permutation):
    stored = np.arange(30, dtype="int8").reshape(5, 2, 3)
    kind = pa.fixed_shape_tensor(pa.int8(), (2, 3), permutation=permutation)
    tensors = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 6))
    pairs = pa.array([[("key", 1)]] * 5, pa.map_(pa.string(), pa.int8()))
    save("data/a", {"before": pairs, "x": tensors})
    pad_field()
    assert_padded(list(stored.transpose(0, 2, 1) if permutation else stored))


@parquet_and_ipc
def test_times_are_integers_only_when_asked(save):
    save("data/a", {"x": pa.array([[5, 6], [7]], pa.list_(pa.timestamp("ms")))})
    assert_refused(pad_field(status=1), "a.", "dtype: int64")
    pad_field(dtype="int64")
    assert_padded([np.array([5, 6]), np.array([7])])
    save("data/b", {"x": pa.array([[5]], pa.list_(pa.timestamp("us")))})
    assert "one unit" in pad_field(dtype="int64", status=1).stderr


@pytest.mark.parametrize("setting", ["fields.x.dtype=int64", "fields={x: {dtype: int64}}", "dtype=int64"])
def test_the_advice_for_times_works_with_no_from(setting):
    times = pa.array([[5, 6], [7]], pa.list_(pa.timestamp("ms")))
    save_parquet("data/a", {"x": times})
    assert_refused(cli.pad("data", status=1), "dtype: int64")
    cli.pad("data", "--set", setting)
    assert_padded([np.array([5, 6]), np.array([7])])


def test_times_that_are_asked_for_join_the_fields_that_padcli_finds():
    save_parquet("data/a", {"x": pa.array([[5, 6], [7]], pa.list_(pa.timestamp("ms"))), "y": [[1.0, 2.0], [3.0]]})
    for number in (1, 2):
        save_npy("files", {f"x/{number}": np.arange(number).astype("M8[s]"), f"y/{number}": np.ones(number)})
    for source in ("data", "files"):
        assert "Left out (times" in cli.pad(source).stdout
        assert "Left out" not in cli.pad(source, "--set", "fields.x.dtype=int64").stdout
        assert {name: cli.arrays()[name].dtype.name for name in "xy"} == {"x": "int64", "y": "float64"}


@each_family
def test_lists_of_one_size_serve_dividers(save):
    save("data/a", {"x": [[1, 2, 9], [3, 9, 9], [4, 5, 6]], "mask": [[1, 1, 0], [1, 0, 0], [1, 1, 1]]})
    pad_field(padded_mask="mask")
    assert_padded([np.array([1, 2]), np.array([3]), np.array([4, 5, 6])])
    save("data/a", {"x": [[1, 2], [3, 4], [5]], "n": [1, 1, 1]})
    assert "(2,) in row 0 but (1,) in row 2" in pad_field(padded_lengths="n", status=1).stderr


@each_family
@pytest.mark.parametrize("null", [None, [4, None]])
def test_a_null_names_its_row_or_is_dropped(save, null):
    save("data/a", {"x": [[1], [2, 3]], "y": [1, 2]})
    save("data/b", {"x": [[7], [8], null, [5, 6]], "y": [None, 4, 5, 6]})
    assert_refused(pad_field(status=1), "data/b.", "/x has a null in row 2", "missing: drop")
    assert_refused(pad_field("data", "--dry-run", status=1), "row 2")
    cli.pad("data", policy={"fields": {"x": {}, "y": {"dims": []}}, "missing": "drop"})
    assert_padded([np.array(one) for one in ([1], [2, 3], [8], [5, 6])])
    assert cli.arrays()["y"].tolist() == [1, 2, 4, 6]


@pytest.mark.parametrize("order", [range(7), [6, 0, 2, 4, 1, 5, 3]])
def test_a_null_in_a_long_table_drops_its_group(order):
    rows = [(0, [1, 2], 5), (0, None, 5), (1, [3, 4], 6), (1, [5, 6], 6), (2, [7, 8], 7), (2, [9, 9], None)]
    rows.append((3, [2, 1], 8))
    save_parquet("data/a", dict(zip(["id", "x", "y"], zip(*[rows[at] for at in order]))))
    fields = {"x": {"group_by": "id"}, "y": {"group_by": "id", "dims": []}}
    cli.pad("data", policy={"fields": fields, "missing": "drop", "sort_by": False})
    assert_padded([np.array([[3, 4], [5, 6]]), np.array([[2, 1]])])
    assert cli.arrays()["y"].tolist() == [6, 8]


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_table_that_is_mostly_nulls(shuffled):
    random = np.random.default_rng(0)
    ids = np.arange(300).repeat(20)
    ids = random.permutation(ids) if shuffled else ids
    is_null = (ids % 10 > 0) & (random.random(len(ids)) < 0.9)
    pairs = [None if null else [row, -row] for row, null in enumerate(is_null)]
    table = pa.table({"id": ids, "x": pairs, "y": pa.array(ids, mask=is_null)})
    pq.write_table(table, "a.parquet", 1000)
    policy = {"fields": {"x": {}, "y": {"dims": []}}, "group_by": "id", "sort_by": False, "missing": "drop"}
    cli.pad("a.parquet", policy=policy)
    kept = [group for group in range(300) if not is_null[ids == group].any()]
    assert_padded([np.array([pairs[row] for row in np.flatnonzero(ids == group)]) for group in kept])
    assert cli.arrays()["y"].tolist() == kept


def test_a_null_in_a_file_that_is_one_sequence_drops_it():
    for name, values in {"a": [1, 2, 3], "b": [4, None], "c": [5]}.items():
        save_parquet(f"data/{name}", {"x": values})
    assert_refused(pad_field(from_="{id}.parquet/x", status=1), "b.parquet/x", "row 1")
    pad_field(from_="{id}.parquet/x", top={"missing": "drop"})
    assert_padded([np.array([1, 2, 3]), np.array([5])])


@pytest.mark.parametrize("ids", [[1, 1, None], ["a", "a", None]])
def test_a_null_id_is_an_error(ids):
    save_parquet("data/a", {"x": [1, 2, 3], "id": ids})
    assert_refused(pad_field(group_by="id", top={"missing": "drop"}, status=1), "a.parquet/id", "row 2 is null")


@each_family
def test_uneven_inner_lists_are_no_plain_array(save):
    save("data/a", {"x": [[[1, 2]], [], [[3]], [[4, 5], [6]]], "id": [1, 1, 2, 2]})
    assert_refused(pad_field(group_by="id", status=1), "data/a.", "inner lists", "row 3")


@pytest.mark.parametrize("save", [TABLES[name] for name in ("parquet", "ipc-file", "ipc-stream", "jsonl")])
def test_a_truncated_shard(save):
    save("data/a", {"x": TOKENS})
    path = save("data/b", {"x": TOKENS})
    path.write_bytes(path.read_bytes()[:-14])
    assert_refused(pad_field(status=1), f"Cannot read {path}")
    pad_field(top={"exclude": [path.name]})
    assert_padded(TOKENS)


def test_a_stream_that_is_cut_between_batches():
    path = TABLES["ipc-stream"]("data/a", {"x": TOKENS})
    path.write_bytes(path.read_bytes()[:-8])
    assert_refused(pad_field(status=1), "data/a.arrow", "no end-of-stream mark")


def test_a_stream_that_is_cut_after_values_that_look_like_its_end_mark():
    with pa.ipc.new_stream(path := new_path("data/a.arrow"), pa.schema({"x": pa.int32()})) as writer:
        for values in ([1, 2], [-1, 0], [5, 6]):
            writer.write(pa.record_batch({"x": np.int32(values)}))
    data = path.read_bytes()
    path.write_bytes(data[: data.index(np.int32([-1, 0]).tobytes()) + 8])
    assert pa.ipc.open_stream(path.read_bytes()).read_all().num_rows == 4
    assert_refused(pad_field(dims=[], status=1), "data/a.arrow", "no end-of-stream mark")


def joined(name, paths):
    new_path(name).write_bytes(b"".join(path.read_bytes() for path in paths))


def test_streams_end_to_end_are_all_read():
    parts = [TABLES["ipc-stream"](f"parts/{at}", {"x": TOKENS[at : at + 3]}) for at in (0, 3, 6)]
    joined("data/all.arrow", parts)
    pad_field()
    assert_padded(TOKENS)


@pytest.mark.parametrize(
    ("save", "sign", "words"),
    [
        (save_parquet, 1, "several files"),
        (save_ipc, 1, "several files"),
        (save_npz, 1, "several zips"),
        (TABLES["ipc-stream"], 1.0, "several Arrow streams"),
    ],
)
def test_files_that_were_joined_are_refused(save, sign, words):
    parts = [save("parts/1", {"x": np.array([1, 2])}), save("parts/2", {"x": sign * np.array([3, 4])})]
    joined(f"data/all{parts[0].suffix}", parts)
    assert_refused(pad_field(dims=[], dtype="int8", status=1), "data/all", words)
    pad_field("parts", dims=[], dtype="int8")
    assert cli.arrays()["x"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream, pq.ParquetWriter])
def test_tiny_batches_among_large_ones(new):
    sequences = ragged([2] * 1500 + [3000] + [1, 0] * 20 + [2000, 2000, 1])
    table = pa.table({"x": as_column(sequences)})
    with new("data", table.schema) as writer:
        writer.write_table(table, 1)
    Path("data").rename("a.parquet" if new is pq.ParquetWriter else "a.arrow")
    pad_field(".")
    assert_padded(sequences)


@pytest.mark.parametrize("pattern", ["x", "*.parquet/x"])
@pytest.mark.parametrize("other", [{"y": [[1]]}, {"x": [[1.5]]}, {"x": [[[1]]]}, {"x": ["a"]}])
def test_shards_with_different_schemas(other, pattern):
    save_parquet("data/a", {"x": TOKENS})
    save_parquet("data/b", other)
    assert_refused(pad_field(from_=pattern, status=1), "data/b.parquet")


def test_a_git_lfs_pointer_is_named():
    new_path("data/a.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(pad_field(status=1), "data/a.parquet", "git lfs pull")


def test_stray_tables_change_nothing():
    for number, sequence in enumerate(TOKENS):
        np.save(new_path(f"data/{number}.npy"), sequence)
    save_parquet("data/stats", {"mean": [1.0]})
    Path("data/metadata.jsonl").write_text("{not json")
    Path("data/gone.jsonl").symlink_to("nowhere")
    result = cli.pad("data", policy={"fields": {"x": {"from": "{id}"}}})
    assert "Nothing was read from data/metadata.jsonl, data/stats.parquet" in result.stdout
    assert_padded(TOKENS)


def test_a_log_that_is_written_meanwhile_stops_only_a_job_that_reads_tables():
    def write_log(done, total):
        with open("data/log.jsonl", "a") as log:
            log.write('{"loss": [1.5]}\n')

    np.save(new_path("data/a.npy"), TOKENS[0])
    for _ in ("it appears", "it grows"):
        padcli.pad("data", "out", {"fields": {"x": {"from": "{id}"}}}, force=True, progress=write_log)
        assert_padded(TOKENS[:1])
    with pytest.raises(padcli.DataError, match=r"log\.jsonl changed while"):
        padcli.pad("data", "out", {"fields": {"loss": {}}}, progress=write_log)


def test_ids_from_a_column():
    for number, sequence in enumerate(TOKENS):
        np.save(new_path(f"data/s{number}.npy"), sequence)
    save_parquet("data/keep", {"name": ["s4", "s0", "s2"]})
    pad_field(from_="{id}.npy", top={"ids": "keep.parquet/name"})
    assert_padded([TOKENS[4], TOKENS[0], TOKENS[2]])


def test_tables_are_in_the_depfile_and_the_up_to_date_check():
    save_to_disk("data", [{"x": TOKENS}])
    pad_field("data", "--depfile", "out.d")
    assert {"data/state.json", "data/data-00000-of-00001.arrow"} < set(Path("out.d").read_text().split())
    Path("data/cache-1f2e.arrow").write_text("changed")
    assert "up to date" in pad_field().stdout
    save_to_disk("data", [{"x": TOKENS[2:]}])
    pad_field()
    assert_padded(TOKENS[2:])
