"""Depfiles and the example Makefile, with GNU Make itself."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import padcli
from tests.promises.support import SEQUENCES, assert_holds, identities, padded, save, tree
from tests.support.cli import COMMAND, ROOT, arrays, pad

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs GNU Make")
AWKWARD = ["split=train", "two words", "a$b", "$(shell touch ran)", "a#b", "a:b", "50%", "a*b", "a?b", "a[1]", "a|b"]
AWKWARD += ["a&", "it's", '"a"', "a,b", "copy (1)", "é", "~a", "-a", " a", "{a}", "a:=b", "include", "a`b`", "a(b"]
PIPELINE = ["-j", "-f", ROOT / "configs/pipeline.mk", f"PADCLI={shlex.join(COMMAND)}", "DATA=my corpus", "OUT=o"]


def make(*arguments):
    done = subprocess.run(["make", *arguments], capture_output=True, text=True)
    assert [line for line in done.stderr.splitlines() if not line.startswith("No field holds floats")] == []
    return done


def stale(depfile="out.d", target="out/manifest.json"):
    Path("Makefile").write_text(f"%/manifest.json:\n\tfalse\ninclude {depfile}\n")
    return {0: False, 1: True}[make("-r", "-q", target).returncode]


def age(folder="."):
    """Move every time into the past, so that the next change is newer even on a coarse clock."""
    for path in [Path(folder), *Path(folder).rglob("*")]:
        os.utime(path, ns=(path.stat().st_mtime_ns - 10**10,) * 2)


def assert_each_is_watched(paths):
    assert not stale()
    for path in paths:
        before = os.stat(path).st_mtime_ns
        os.utime(path, ns=(before + 5 * 10**9,) * 2)
        assert stale(), path
        os.utime(path, ns=(before,) * 2)


def test_awkward_folders_and_files():
    for name in AWKWARD:
        save(folder=f"./{name}", sequences=SEQUENCES[:1])
        np.save(f"./{name}/{name}.npy", SEQUENCES[1])
    pad(*(f"./{name}" for name in AWKWARD), "--depfile", "out.d", policy={"from": "{id}.npy"})
    age()
    assert_each_is_watched(["policy.yaml", *AWKWARD, *(f"{name}/{name}.npy" for name in AWKWARD)])
    for name in AWKWARD:
        shutil.rmtree(name)
    assert stale()
    assert not Path("ran").exists()


def test_sources_named_as_directives():
    names = "define include sinclude -include export unexport override private undefine vpath load".split()
    names += ["ifdef", "ifndef", "ifeq", "ifneq", "else", "endif", "endef", "include me", "define x"]
    for number, name in enumerate(names):
        with h5py.File(name, "w") as file:
            file[f"demo_{number}/data"] = np.ones(1 + number)
    pad(*(f"./{name}" for name in names), "--depfile", "out.d")
    age()
    assert_each_is_watched(names)
    for name in names:
        os.remove(name)
    assert stale()


@pytest.mark.parametrize("out", ["two words", "a$b#c", "50%", "a:b", "a[1]", "out/", "./out", "a|b"])
def test_awkward_outputs(out):
    save()
    pad("data", "--depfile", "out.d", out=out)
    age()
    assert not stale(target=os.path.join(out, "manifest.json"))
    os.remove("data/0.npy")
    assert stale(target=os.path.join(out, "manifest.json"))


@pytest.mark.parametrize("name", ["a;b", "a\\b", "a\nb", "a\tb"])
def test_a_path_that_make_cannot_spell(name):
    save(folder=name)
    assert "Make cannot spell" in pad(name, "--depfile", "out.d", status=1).stderr
    assert os.listdir() == [name]


def test_paths_keep_their_spelling():
    save(folder="near")
    save(folder="far")
    pad("near", os.path.abspath("far"), "--depfile", "out.d")
    assert {"near/0.npy", os.path.abspath("far/0.npy")} <= set(Path("out.d").read_text().split())


def test_chunks_links_and_ids_are_watched():
    save(folder="first")
    pad("first", "--format", "zarr", out="store")
    shutil.copytree("store/data.zarr", "data/a.zarr")
    with h5py.File("far.h5", "w") as far, h5py.File("data/b.h5", "w") as near:
        far["x"], near["x"] = np.ones(3), h5py.ExternalLink("../far.h5", "x")
    Path("ids.txt").write_text("x\n")
    pad("data", "--depfile", "out.d", "--ids", "ids.txt", policy={"from": "b.h5/{id}", "dims": ["t"]})
    age()
    assert_each_is_watched(["data/a.zarr/data/c/0/0", "data/a.zarr/data/c/0", "far.h5", "ids.txt"])


@pytest.mark.parametrize("depfile", ["data/out.d", "data/out/out.d", "new/out.d"])
def test_what_padcli_writes_in_a_source_causes_no_rebuild(depfile):
    save()
    for _ in range(2):
        pad("data", "--depfile", depfile, out="data/out")
        assert not stale(depfile, "data/out/manifest.json")


@pytest.mark.parametrize("depfile", ["", "out", "new/", "pipe", "policy.yaml", "data/0.npy", "out/manifest.json"])
def test_a_depfile_replaces_nothing_else(depfile):
    save()
    os.mkfifo("pipe")
    assert "depfile" in pad("data", "--depfile", depfile, policy={}, status=2).stderr
    assert sorted(os.listdir()) == ["data", "pipe", "policy.yaml"]


def test_a_depfile_that_cannot_be_written_leaves_the_old_output():
    save()
    pad("data")
    before = tree()
    assert "data/0.npy/out.d" in pad("data", "--length", 9, "--depfile", "data/0.npy/out.d", status=1).stderr
    assert tree() == before


def test_the_example_pipeline():
    splits = {"train": SEQUENCES, "val": SEQUENCES[:2], "test": SEQUENCES[1::2]}
    for split, sequences in splits.items():
        save(sequences, f"my corpus/{split}")

    def planned():
        commands = make("-n", *PIPELINE).stdout
        return {split for split in splits if f"'o/{split}'" in commands}

    assert make(*PIPELINE).returncode == 0
    for split, sequences in splits.items():
        assert_holds(padded(sequences, 4), f"o/{split}")
    age()
    assert planned() == set()
    np.save("my corpus/val/2.npy", SEQUENCES[2])
    before = identities("o/train")
    assert make(*PIPELINE).returncode == 0
    assert_holds(padded(SEQUENCES[:3]), "o/val")
    assert identities("o/train") == before
    age()
    os.remove("my corpus/test/0.npy")
    assert planned() == {"test"}
    os.remove("o/val.d")
    assert planned() == {"test", "val"}
    os.utime("o/pad.yaml")
    assert planned() == set(splits)


def test_the_example_pipeline_with_lists_of_ids():
    def list_ids(split, numbers):
        Path(f"my lists/{split}.txt").write_text("".join(f"{number}\n" for number in numbers))

    save(folder="my corpus")
    os.mkdir("my lists")
    splits = {"train": [2, 0], "val": [1], "test": [3]}
    for split, numbers in splits.items():
        list_ids(split, numbers)
    arguments = [*PIPELINE, "IDS=my lists"]
    assert make(*arguments).returncode == 0
    for split, numbers in splits.items():
        assert_holds(padded([SEQUENCES[number] for number in numbers], 4), f"o/{split}")
    age()
    assert make("-q", *arguments).returncode == 0
    before = identities("o/train")
    list_ids("val", [1, 3])
    assert make(*arguments).returncode == 0
    assert_holds(padded(SEQUENCES[1::2], 4), "o/val")
    assert identities("o/train") == before


@pytest.mark.parametrize("by_ids", [False, True])
def test_the_example_pipeline_normalises_by_the_training_split(by_ids):
    def store(split, number, values):
        folder = Path("my corpus", "" if by_ids else split)
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", np.float32(values))

    def made(*options):
        assert make(*arguments, *options).returncode == 0
        assert make("-q", *arguments, *options).returncode == 0
        age()
        return [arrays(f"o/{split}")["data"].tolist() for split in ("train", "val", "test")]

    arguments = [*PIPELINE, "IDS=lists"] if by_ids else PIPELINE
    os.mkdir("lists")
    for number, (split, values) in enumerate({"train": [1, 5], "val": [7, 9, 11], "test": [-1]}.items()):
        store(split, number, values)
        Path(f"lists/{split}.txt").write_text(f"{number}\n")
    assert made("NORMALIZE=yes") == [[[-1, 1, 0]], [[2, 3, 4]], [[-2, 0, 0]]]
    store("train", 0, [3, 11])
    assert made("NORMALIZE=yes") == [[[-1, 1, 0]], [[0, 0.5, 1]], [[-2, 0, 0]]]
    before = os.stat("o/test/data.npy").st_ino
    store("val", 1, [15])
    assert made("NORMALIZE=yes") == [[[-1, 1, 0]], [[2, 0, 0]], [[-2, 0, 0]]]
    assert by_ids or os.stat("o/test/data.npy").st_ino == before
    assert made() == [[[3, 11, 0]], [[15, 0, 0]], [[-1, 0, 0]]]
    assert made("NORMALIZE=yes")[1] == [[2, 0, 0]]
    os.remove("o/stats.json")
    assert made("NORMALIZE=yes")[1] == [[2, 0, 0]]


def remake(*variables):
    """Run the example pipeline, after which nothing is left to do."""
    done = make(*PIPELINE, *variables)
    assert done.returncode == make("-q", *PIPELINE, *variables).returncode == 0
    age()
    return done.stdout


def test_the_example_pipeline_follows_a_new_list_of_ids():
    save(folder="my corpus")
    for folder, number in {"my lists/a": 0, "my lists/b": 1}.items():
        os.makedirs(folder)
        for split in ("train", "val", "test"):
            Path(folder, f"{split}.txt").write_text(f"{number}\n")
    for folder, number in [("my lists/a", 0), ("my lists/b", 1)]:
        remake(f"IDS={folder}")
        assert_holds(padded([SEQUENCES[number]], 4), "o/val")


def test_the_example_pipeline_follows_new_data_and_keeps_an_edited_policy():
    for split in ("train", "val", "test"):
        save(SEQUENCES[:2], f"my corpus/{split}")
        save(SEQUENCES, f"new corpus/v 2/{split}")
    remake()
    remake("DATA=new corpus/v 2")
    assert_holds(padded(SEQUENCES, 4), "o/val")
    edited = Path("o/pad.yaml").read_text() + "\npad_value: 7\n"
    Path("o/pad.yaml").write_text(edited)
    assert "\nKept o/pad.yaml" in remake()
    assert_holds(padded(SEQUENCES[:2], 4, 7), "o/val")
    assert Path("o/pad.yaml").read_text() == edited
    os.remove("o/pad.yaml")
    remake()
    assert_holds(padded(SEQUENCES[:2], 3), "o/val")


def test_the_docs_dataset_that_grows():
    text = (ROOT / "docs/pipelines.md").read_text().partition("## A dataset that grows")[2]
    makefile, script = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)[:2]
    Path("Makefile").write_text(makefile.replace("\tpadcli", f"\t{shlex.join(COMMAND)}"))
    Path("pad.yaml").write_text("length: 4")

    def trained():
        assert make("-j").returncode == 0
        exec(script, names := {"padcli": padcli, "epoch": 0, "rank": 0, "world_size": 1})
        return sorted((int(row["_source"]), row["data"].tolist()) for row in names["batches"])

    save(SEQUENCES[:2], "deliveries/week-01")
    first = [(0, [1, 0, 0, 0]), (0, [3, 6, 9, 0])]
    assert trained() == first
    before = identities("out/week-01")
    save(SEQUENCES[2:], "deliveries/week-02")
    assert trained() == [*first, (1, [2, 4, 0, 0]), (1, [4, 8, 12, 16])]
    assert identities("out/week-01") == before
