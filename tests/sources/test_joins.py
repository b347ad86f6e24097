"""Which arrays are found, in what order, and which belong together."""

import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli
from tests.support.datasets import (
    CONTAINERS,
    assert_refused,
    objects,
    pad_field,
    save_hdf5,
    save_npy,
    save_npz,
    save_zarr,
    saved_ids,
)

main_containers = pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "zarr3-sharded-zip"])
PAIR = {"x": {"from": "x/{id}", "dims": ["t"]}, "y": {"from": "y/{id}", "dims": ["t"]}}


def numbered(*names):
    """A sequence for each name, which holds its place among them."""
    return {name: np.array([at]) for at, name in enumerate(names)}


def firsts(field="x"):
    return cli.arrays()[field][:, 0].tolist()


@pytest.mark.parametrize("container", ["npy", "npz", "hdf5", "zarr2"])
def test_natural_order(container):
    names = ["2", "10", "B", "a01", "a1", "a2_9", "a2_10", "a10", "a99999999999999999999", "a100000000000000000000"]
    pad_field(CONTAINERS[container]("data", dict(reversed(numbered(*names).items()))), from_="{id}")
    assert (saved_ids(), firsts()) == (names, list(range(10)))


def test_shards_of_mixed_containers_keep_one_order():
    for number, container in enumerate(["zarr3", "npz", "hdf5", "npy", "zarr2", "hdf5-gzip", "npz"]):
        CONTAINERS[container](f"data/shard_{3 * number}", {"x": [[number]]})
    pad_field(from_="**/x", rows=True)
    assert firsts() == list(range(7))


def test_sources_keep_the_order_given_and_their_own_ids():
    save_npy("val", {"x/0": [1], "y/0": [2]})
    save_npy("train", {"x/0": [3], "y/0": [4]})
    cli.pad("val", "train", policy={"fields": PAIR})
    assert (firsts(), firsts("y"), saved_ids()) == ([1, 3], [2, 4], ["val/0", "train/0"])


def test_each_container_has_its_own_ids():
    save_hdf5("data/a", {"x/0": [1], "y/0": [2]})
    save_npz("data/b", {"x/0": [3], "y/0": [4]})
    cli.pad("data", policy={"fields": PAIR})
    assert (firsts(), firsts("y")) == ([1, 3], [2, 4])


def test_fields_in_different_containers_join_on_two_placeholders():
    save_npy("data", {"p2-mel-1": [1], "p1-mel-1": [2]})
    save_hdf5("data/pitch", {"1/p1": [20], "1/p2": [10]})
    cli.pad("data", policy={"fields": {"x": {"from": "{who}-mel-{id}.npy"}, "y": {"from": "{id}/{who}"}}})
    assert (firsts(), firsts("y")) == ([2, 1], [20, 10])


def test_shards_pair_by_their_stars_though_their_names_sort_apart():
    save_npy("data", {"x/part": [[1]], "x/part_2": [[2]], "y/part_labels": [10], "y/part_2_labels": [20]})
    cli.pad("data", policy={"fields": {"x": {"from": "x/*", "rows": True}, "y": {"from": "y/*_labels", "dims": []}}})
    assert (firsts(), cli.arrays()["y"].tolist()) == ([1, 2], [10, 20])


def test_a_duplicate_is_an_error():
    save_npy("data", {"a/7": [1], "b/7": [2]})
    assert_refused(pad_field(from_="*/{id}.npy", status=1), "a/7.npy", "b/7.npy", "twice")


@main_containers
def test_missing(container):
    source = CONTAINERS[container]("data", numbered("x/1", "x/3", "x/10", "y/2", "y/3", "y/10"))
    assert_refused(cli.pad(source, policy={"fields": PAIR}, status=1), "'2'", "missing: drop")
    cli.pad(source, policy={"fields": PAIR, "missing": "drop"})
    found = cli.arrays()
    assert (firsts(), firsts("y"), saved_ids()) == ([1, 2], [4, 5], ["1", "2", "3", "10"])
    assert (found["_index"].tolist(), found["_dropped"].tolist()) == ([2, 3], [0, 1])


def test_a_missing_sequence_does_not_reorder_the_rest():
    save_npy("data", numbered("a/x/9", "a/x/10", "b/x/1", "b/x/2", "a/y/9", "b/y/1", "b/y/2"))
    fields = {"x": {"from": "*/x/{id}"}, "y": {"from": "*/y/{id}"}}
    cli.pad("data", policy={"fields": fields, "missing": "drop"})
    assert (firsts(), saved_ids()) == ([0, 2, 3], ["9", "10", "1", "2"])


@pytest.mark.parametrize("text", ["c\né\na b", "\ufeffc|Hi, there\r\n\r\ne\u0301\t1\r\n  \r\na b,2\r\n\r\n"])
def test_ids_from_a_text_file_beside_the_policy(text):
    save_npy("data", numbered("a b", "b", "c", "é"))
    Path("conf").mkdir()
    Path("conf/ids.txt").write_bytes(text.encode())
    Path("conf/pad.yaml").write_text("ids: ids.txt\nfields: {x: {from: '{id}.npy'}}")
    cli.pad("data", "-c", "conf/pad.yaml")
    assert (firsts(), saved_ids()) == ([2, 3, 0], ["c", "é", "a b"])


def test_a_listed_id_that_is_absent_is_missing():
    save_npy("data", numbered("a", "b"))
    Path("ids.txt").write_text("b\nzz\na\n")
    assert_refused(pad_field("data", "--ids", "ids.txt", from_="{id}", status=1), "'zz'", "missing: drop")
    pad_field("data", "--ids", "ids.txt", from_="{id}", top={"missing": "drop"})
    assert (firsts(), cli.arrays()["_dropped"].tolist()) == ([1, 0], [1])


@main_containers
def test_ids_from_an_array(container):
    source = CONTAINERS[container]("demo", numbered("data/a", "data/b", "data/é") | {"mask/train": ["é", "a"]})
    pad_field(source, from_="data/{id}", top={"ids": "mask/train"})
    assert firsts() == [2, 0]


@pytest.mark.parametrize("pattern", ["demo.h5/data/{id}", "files/{id}.npy", "other/{id}"])
def test_ids_in_a_container_serve_patterns_that_start_elsewhere(pattern):
    save_hdf5("data/demo", numbered("data/a", "data/b") | {"mask/train": np.array([b"b"])})
    save_npy("data/files", numbered("a", "b"))
    save_npz("data/more", numbered("other/a", "other/b"))
    pad_field(from_=pattern, top={"ids": "mask/train"})
    assert firsts() == [1]


def test_each_shard_has_its_own_list_of_ids():
    for number, listed in enumerate([[b"b"], [], [b"b", b"a"]]):
        save_hdf5(f"data/{number}", {"x/a": [10 * number], "x/b": [10 * number + 1], "keep": np.array(listed, "S1")})
    pad_field(from_="x/{id}", top={"ids": "keep"})
    assert firsts() == [1, 21, 20]


@pytest.mark.parametrize(
    ("text", "status", "word"), [(b"\n", 1, "empty"), (b"a\na\n", 1, "twice"), (b"\xff\xfea\0", 2, "UTF-8")]
)
def test_bad_lists_of_ids(text, status, word):
    save_npy("data", numbered("a"))
    Path("ids.txt").write_bytes(text)
    assert_refused(pad_field(from_="{id}", top={"ids": "ids.txt"}, status=status), "ids.txt", word)


@main_containers
def test_exclude(container):
    source = CONTAINERS[container]("data", numbered("g/a", "g/b_old", "h/c", "h/deep/d", "i/e"))
    pad_field(source, from_="**/{id}", top={"exclude": ["*/*_old", "h/deep", "i/**"]})
    assert saved_ids() == ["a", "c"]


def test_excluding_npy_files_spares_folders_and_containers():
    save_npy("data", {"stats": [[9]], "a/x": [[1]]})
    save_hdf5("data/b", {"g/x": [[2]]})
    pad_field(from_="**", rows=True, top={"exclude": ["*.npy"]})
    assert firsts() == [1, 2]


@pytest.mark.parametrize("pattern", ["bad.h5", "bad.h5/**", "bad*"])
@pytest.mark.parametrize("sources", [["data"], ["data/bad.h5", "data/good.h5"]])
def test_an_excluded_shard_is_not_read(pattern, sources):
    save_hdf5("data/good", {"x": [[1]]})
    Path("data/bad.h5").write_bytes(b"damaged")
    pad_field(*sources, rows=True, top={"exclude": [pattern]})
    assert firsts() == [1]


def test_litter_is_passed_over():
    save_npy("my data", {"shard_10": objects([[2]]), "shard_2": objects([[1], [1, 1]]), ".cache/x": objects([[9]])})
    for name in ["._shard_2.npy", ".DS_Store", "README", "README.md", "notes.pdf", "shard_3.npy.tmp"]:
        Path("my data", name).write_bytes(b"\0\5\x16\7")
    os.mkfifo("my data/pipe")
    for _ in range(2):
        cli.pad("my data", "--force", policy={"fields": {"x": {"from": "**"}}}, out="my data/out")
        assert cli.arrays("my data/out")["x"].tolist() == [[1, 0], [1, 1], [2, 0]]


@pytest.mark.parametrize("save", [save_hdf5, save_npz])
def test_a_name_in_a_container_may_begin_with_a_dot(save):
    pad_field(save("data", numbered(".5x", "1x")), from_="{id}")
    assert sorted(firsts()) == [0, 1]


def test_linked_files_and_folders_are_followed():
    save_npy("store", numbered("a", "deep/b"))
    Path("data").mkdir()
    os.symlink("../store/a.npy", "data/1.npy")
    os.symlink("../store/deep", "data/2")
    pad_field(from_="**/{id}.npy")
    assert saved_ids() == ["1", "b"]


def test_a_store_with_no_group_at_its_top_is_still_a_shard():
    for number in range(2):
        save_zarr(f"data/{number}", {"x": [[number]]})
    os.remove("data/1.zarr/zarr.json")
    pad_field(rows=True)
    assert firsts() == [0, 1]


@pytest.mark.parametrize("policy", [None, {"fields": {"x": {"from": "**/x", "lengths": "**/lengths"}}}])
@pytest.mark.parametrize("container", ["hdf5", "npz", "zarr3"])
@pytest.mark.parametrize("twin", [".bak", ".tmp", "~", "_old", "link", "linked folder"])
def test_a_shard_that_repeats_another(container, twin, policy):
    shard = CONTAINERS[container]("data/v1/shard_1", {"x": [1, 2, 3], "lengths": [1, 2]})
    if twin == "link":
        (other := shard.with_stem("latest")).symlink_to(shard.name)
    elif twin == "linked folder":
        Path("data/latest").symlink_to("v1")
        other = Path("data/latest", shard.name)
    else:
        (shutil.copytree if shard.is_dir() else shutil.copy)(shard, other := f"{shard}{twin}")
    result = cli.pad("data", policy=policy, status=1)
    assert_refused(result, f"{shard},", f"{other} ")
    cli.pad("data", "--set", "exclude=" + result.stderr.split("exclude: ")[1].strip(".\n"), policy=policy)
    assert cli.arrays()["x"].tolist() == [[1, 0], [2, 3]]


def test_a_linked_npy_file_repeats_its_target_but_files_of_a_store_may_share_their_bytes():
    save_npy("store", {"blob": [1, 2]})
    save_npy("data", {"1": [3]})
    for name in "23":
        Path(f"data/{name}.npy").symlink_to("../store/blob.npy")
    pad_field(from_="{id}")
    assert firsts() == [3, 1, 1]
    Path("data/4.npy").symlink_to("1.npy")
    assert "data/4.npy is a link to data/1.npy" in pad_field(from_="{id}", status=1).stderr


def test_the_summary_counts_the_files_and_names_a_container_that_gave_nothing():
    for name, member in {"a": "x", "b": "x", "c": "other"}.items():
        save_hdf5(f"data/{name}", {member: [1, 2]})
    lines = pad_field(dims=[]).stdout.splitlines()
    assert {"Read 2 files.", "Nothing was read from data/c.h5."} <= set(lines)


def test_an_id_may_hold_what_separates_the_columns_of_a_list():
    save_npy("data", numbered("sp|P69905|HBA", "a,b", "a", "c"))
    Path("ids.txt").write_text('sp|P69905|HBA\n"a,b",1\nc|text, more\na\t2\n')
    pad_field(from_="{id}", top={"ids": "ids.txt"})
    assert saved_ids() == ["sp|P69905|HBA", "a,b", "c", "a"]


@pytest.mark.parametrize("url", ["s3://bucket/x", "gs://bucket/x", "simplecache::s3://bucket/x", Path("s3://bucket/x")])
def test_a_url_is_no_path(url):
    save_npy("data", numbered("a", "b"))
    pad_field(from_="{id}")
    for arguments in (
        ["pad", url, "-o", "new"],
        ["pad", "data", "-o", url],
        ["unpad", "out", "-o", url],
        ["verify", url],
    ):
        assert "is a URL" in cli.run(*arguments, status=2).stderr
    assert sorted(os.listdir()) == ["data", "out", "policy.yaml"]


def test_many_shuffled_shards_under_a_low_limit_on_open_files():
    for shard in range(100):
        save_npy(f"data/{shard}", {"x": np.arange(70 * shard, 70 * shard + 70), "n": np.ones(70, int)})
    policy = {"fields": {"x": {"from": "*/x", "lengths": "*/n"}}, "batch": {"order": "shuffle"}}
    cli.pad("data", policy=policy, prepare=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    assert firsts() == cli.arrays()["_index"].tolist()
