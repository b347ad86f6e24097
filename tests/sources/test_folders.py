"""Folders of Delta Lake, Iceberg and Hugging Face's datasets, with the names and metadata that those write."""

import json
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pyarrow as pa
import pytest

from tests.support import cli
from tests.support.datasets import assert_refused, new_path, pad_field
from tests.support.tables import save_ipc, save_parquet, save_to_disk

OLD, LIVE = {"x": [[1], [2, 2]]}, {"x": [[2, 2]]}
UUID = "057214a0-db7c-4f76-b526-e9f473d6b1f2"
NEWEST = f"lake/t/metadata/00010-{UUID}.metadata.json"


def padded():
    return cli.arrays()["x"].tolist()


def save_delta():
    save_parquet("lake/t/k=0/part-00000-4df3373d-c000.snappy", OLD)
    save_parquet("lake/t/k=0/part-00000-6ebc1fce-c000.snappy", LIVE)
    removal = {"remove": {"path": "k=0/part-00000-4df3373d-c000.snappy.parquet", "dataChange": True}}
    new_path("lake/t/_delta_log/00000000000000000001.json").write_text(json.dumps(removal))


def save_iceberg():
    save_parquet("lake/t/data/k=0/00000-0-4e227a03", OLD)
    save_parquet("lake/t/data/k=0/00000-0-e143c271", LIVE)
    for file in (NEWEST, NEWEST.replace("00010", "00009")):
        new_path(file).write_text('{"format-version": 2}')


@pytest.mark.parametrize(
    ("save", "kind", "source"),
    [
        *((save_delta, "Delta Lake", source) for source in ("lake", "lake/t", "lake/t/k=0")),
        (save_delta, "Delta Lake", "lake/t/k=0/part-00000-4df3373d-c000.snappy.parquet"),
        *((save_iceberg, "Iceberg", source) for source in ("lake", "lake/t", "lake/t/data", "lake/t/data/k=0")),
    ],
)
def test_a_table_with_a_log_is_refused(save, kind, source):
    save()
    assert_refused(cli.pad(source, status=1), "lake/t", f"{kind} table")
    assert_refused(pad_field(source, from_="**/x", status=1), "lake/t", f"{kind} table")


def test_a_link_to_a_partition_is_refused():
    save_delta()
    Path("data").symlink_to("lake/t/k=0")
    assert_refused(cli.pad("data", status=1), "lake/t", "Delta Lake table")


@pytest.mark.parametrize("save", [save_delta, save_iceberg])
def test_the_export_of_the_live_rows_replaces_no_file(save, monkeypatch):
    save()
    save_parquet("lake/t", OLD)
    live = SimpleNamespace(to_pyarrow_table=lambda engine: pa.table(LIVE), to_arrow=lambda: pa.table(LIVE))
    static = SimpleNamespace(from_metadata={NEWEST: SimpleNamespace(scan=lambda: live)}.get)
    monkeypatch.setitem(sys.modules, "deltalake", SimpleNamespace(DeltaTable={"lake/t": live}.get))
    monkeypatch.setitem(sys.modules, "pyiceberg.table", SimpleNamespace(StaticTable=static))
    exec(dedent(cli.pad("lake/t", status=1).stderr.partition("\n")[2]))
    cli.pad("saved")
    assert padded() == [[2, 2]]


@pytest.mark.parametrize("save", [save_delta, save_iceberg])
def test_a_table_with_a_log_beside_the_data(save):
    save()
    save_parquet("lake/own", {"x": [[7], [7, 7]], "y": [[8], [8, 8]]})
    assert_refused(cli.pad("lake", status=1), "exclude: [t]")
    cli.pad("lake", policy="exclude: [t]")
    assert padded() == [[7, 0], [7, 7]]
    pad_field("lake", from_="y")
    assert padded() == [[8, 0], [8, 8]]


def test_a_folder_named_metadata_makes_no_iceberg_table():
    save_parquet("data/a", LIVE)
    new_path("data/metadata/1.metadata.json").write_text("{}")
    cli.pad("data")
    assert padded() == [[2, 2]]


@pytest.mark.parametrize("names", [("training", "evaluation"), ("val", "eval"), ("test", "eval")])
def test_the_words_for_splits(names):
    for name, rows in zip(names, (LIVE, OLD)):
        save_parquet(f"data/{name}", rows)
    assert_refused(cli.pad("data", status=2), "different splits")
    cli.pad(f"data/{names[0]}.parquet")
    assert padded() == [[2, 2]]


def test_the_splits_in_a_cache_of_load_dataset():
    for name, rows in {"red-00000-of-00002": LIVE, "red-00001-of-00002": LIVE, "red_2": OLD}.items():
        save_ipc(f"data/my-set-{name}", rows, pa.ipc.new_stream)
    info = {"dataset_name": "my-set", "splits": {"red": {"name": "red"}, "red_2": {"name": "red_2"}}}
    Path("data/dataset_info.json").write_text(json.dumps(info))
    for result in (cli.pad("data", status=2), pad_field(status=2)):
        assert_refused(result, "different splits", "data/my-set-red-*.arrow and data/my-set-red_2.arrow")
    cli.pad(*sorted(Path("data").glob("my-set-red-*.arrow")))
    assert padded() == [[2, 2], [2, 2]]
    cli.pad(*sorted(Path("data").glob("*.arrow")))
    assert padded() == [[2, 2], [2, 2], [1, 0], [2, 2]]


def test_a_split_left_from_an_earlier_save_is_not_read():
    save_to_disk("data/red", [LIVE])
    save_to_disk("data/blue", [{"x": [[5]]}])
    for split, rows in ("red", [[2, 2]]), ("blue", [[5]]):
        Path("data/dataset_dict.json").write_text(json.dumps({"splits": [split]}))
        cli.pad("data")
        assert padded() == rows
    save_to_disk("data", [OLD])  # which load_from_disk prefers
    cli.pad("data")
    assert padded() == [[1, 0], [2, 2]]
