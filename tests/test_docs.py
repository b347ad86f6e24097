"""The docs' examples run, and their reference matches the code."""

import csv
import doctest
import json
import os
import re
import runpy
import shlex
from pathlib import Path
from typing import Literal, get_args, get_origin

import h5py
import jsonschema
import numpy as np
import pytest
import zarr
from ruamel.yaml import YAML

import padcli
from padcli.cli.commands import padcli as group
from padcli.memory import padding, recurrent
from padcli.policy.resolve import resolve
from padcli.policy.settings import Axis, Batch, Field, Output, Settings
from padcli.policy.stated import Policy
from padcli.policy.values import keys_of
from tests.support.cli import ROOT, arrays, manifest, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SCHEMA = json.loads((ROOT / "configs/policy.schema.json").read_text())


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return [body for kind, body in BLOCK.findall(text_of(page)) if kind == language]


@pytest.fixture(scope="module")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    runpy.run_path(ROOT / "docs/sample_data.py")["write_all"](folder / "sample")
    return folder


@pytest.fixture
def after_make_demo(sample_folder):
    Path("build").mkdir()
    os.rename(sample_folder / "sample", "build/sample")
    Path("configs").symlink_to(ROOT / "configs")
    yield
    os.rename("build/sample", sample_folder / "sample")


def transcript(body):
    lines = []
    for command in re.findall(r"^\$ (.*)", body, re.MULTILINE):
        result = run(*shlex.split(command)[1:], status=None)
        lines.append(f"$ {command}\n{result.stdout}{result.stderr}")
    return "".join(lines)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console") + blocks(p, "pycon")], ids=lambda p: p.name)
def test_examples_give_what_the_page_shows(page, after_make_demo):
    text, names = text_of(page), {}
    for kind, body in BLOCK.findall(text):
        if kind == "console" and os.environ.get("UPDATE_DOCS"):
            page.write_text(text := text.replace(f"\n{body}```", f"\n{transcript(body)}```"), encoding="utf-8")
        elif kind == "console":
            assert transcript(body) == body
        elif kind == "pycon":
            example = doctest.DocTestParser().get_doctest(body, names, page.name, str(page), 0)
            assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
            names = example.globs


@pytest.mark.parametrize("module", [padding, recurrent])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize(
    "text", [body for page in PAGES for body in blocks(page, "yaml")] + list(map(text_of, ROOT.glob("configs/*.yaml")))
)
def test_policies_load_and_fit_the_schema(text):
    jsonschema.validate(YAML(typ="safe", pure=True).load(text), SCHEMA)
    Path("policy.yaml").write_text(text)
    policy = Policy.load("policy.yaml")
    fields = {name: policy.field(name, {"dims": ("time",)}) for name in policy.names["fields"]}
    assert resolve(policy, fields).fields.keys() == fields.keys()


@pytest.mark.parametrize("policy", [{"lenght": 3}, {"truncate": "cut"}, {"fields": {"x": {"mask": 3}}}])
def test_the_schema_refuses_what_padcli_does(policy):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(policy, SCHEMA)
    with pytest.raises(padcli.PolicyError):
        Policy.load(policy)


def test_generated_files_are_current(capsys):
    assert run("schema").json == SCHEMA
    runpy.run_path(ROOT / "docs/picture.py", run_name="__main__")
    assert capsys.readouterr().out == text_of("docs/picture.svg")


def section(page, heading):
    return "\n" + text_of(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def table(text, first_heading):
    """The cells of each row of a table, by each name in its first column."""
    rows = text.partition(f"\n\n| {first_heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    return {name: row for row in cells for name in re.findall("`(.+?)`", row[0])}


@pytest.mark.parametrize(
    "heading, kind", [("Top level", Settings), ("Fields", Field), ("Axes", Axis), ("Batch", Batch), ("Output", Output)]
)
def test_the_reference_has_every_setting_with_its_default_and_choices(heading, kind):
    text = section("docs/policy.md", heading)
    rows = table(text, "Key")
    assert rows.keys() == keys_of(kind).keys()
    for key, info in keys_of(kind).items():
        if isinstance(info.default, bool | int | str):
            assert rows[key][1] == f"`{str(info.default).lower()}`"
        for option in (info.type, *get_args(info.type)):
            for choice in get_args(option) if get_origin(option) is Literal else ():
                assert f"`{choice}`" in text


def test_the_table_of_truncate_rules_is_true():
    rows = table(text_of("docs/policy.md"), "`truncate`")
    shown = {rule: re.findall("`(.+?)`", row[1]) for rule, row in rows.items() if "`" in row[1]}
    assert len(shown) == 4
    for rule, expected in shown.items():
        padded, _ = padcli.pad_sequences([range(1, 8)], length=4, truncate=rule)
        assert [" ".join(map(str, row)) for row in padded] == expected


def test_every_command_and_option_is_documented():
    text = text_of("docs/commands.md")
    for name, command in group.commands.items():
        assert f"padcli {name}" in text
        for option in (flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")):
            assert re.search(f"`{option}[` ]", text)


def test_every_key_of_the_manifest_is_documented(after_make_demo):
    run("pad", "build/sample/tokens", "-o", "out")
    where_they_apply = {"targets_lost", "nans_filled", "statistics", "packed_already"}
    assert table(section("docs/output.md", "The manifest"), "Key").keys() == manifest().keys() | where_they_apply


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)\s]+)\)", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists() or path.startswith("https:")
        if anchor:
            headings = re.findall("^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_diffusion_policy_windows_are_those_of_a_loop(after_make_demo):
    run("pad", "build/sample/episodes.zarr", "-o", "out", "-c", "configs/diffusion_policy.yaml")
    store = zarr.open_group("build/sample/episodes.zarr", mode="r")
    episodes = np.split(store["data/action"][...], store["meta/episode_ends"][:-1])
    windows = [
        steps[np.arange(start, start + 16).clip(0, len(steps) - 1)]
        for steps in episodes
        for start in range(-1, len(steps) - 16 + 7 + 1)
    ]
    np.testing.assert_array_equal(arrays()["action"], np.stack(windows), strict=True)


def test_each_conformer_gets_a_row(after_make_demo):
    run("pad", "build/sample/conformers.h5", "-o", "out", "-c", "configs/conformers.yaml")
    padded = arrays()
    with h5py.File("build/sample/conformers.h5") as file:
        molecules = [file[f"mol_{number}"] for number in range(len(file))]
        rows = [(group["elements"][:], coords) for group in molecules for coords in group["coords"][:]]
    for (elements, coords), row_elements, row_coords in zip(rows, padded["elements"], padded["coords"], strict=True):
        np.testing.assert_array_equal(row_elements[: len(elements)], elements)
        np.testing.assert_array_equal(row_coords[0, : len(elements)], coords)


def test_the_tokens_policy_keeps_the_start_and_the_last_token(after_make_demo):
    run("pad", "build/sample/tokens", "-o", "out", "-c", "configs/tokens.yaml")
    found = arrays()
    index = found["_index"].ravel()
    for name, value in {"input_ids": 0, "labels": -100}.items():
        sequences = []
        for shard in (0, 1):
            with h5py.File(f"build/sample/tokens/shard_{shard}.h5") as file:
                sequences += list(file[name][:])
        kept = [np.r_[sequences[at][:-1][:191], sequences[at][-1]] if at >= 0 else np.int32([]) for at in index]
        expected = [np.pad(row, (0, 192 - len(row)), constant_values=value) for row in kept]
        np.testing.assert_array_equal(found[name].reshape(-1, 192), np.array(expected), strict=True)


def test_the_table_recipes_give_what_a_loop_does(after_make_demo):
    def rows(pattern):
        return [
            row
            for path in sorted(Path("build/sample").glob(pattern))
            for row in csv.DictReader(path.read_text().splitlines())
        ]

    run("pad", "build/sample/clips", "-o", "clips", "-c", "configs/labelled.yaml")
    assert arrays("clips")["species"].tolist() == [clip % 7 for clip in range(30)]

    listed = Path("build/sample/hospital/test.txt")
    run("pad", listed.parent, "-o", "out", "-c", "configs/events.yaml", "--ids", listed)
    events = sorted(rows("hospital/events-*.csv"), key=lambda row: row["time"])
    died, found = {row["patient_id"]: int(row["died"]) for row in rows("hospital/outcomes.csv")}, arrays()
    for patient, codes, outcome in zip(listed.read_text().split(), found["code"], found["died"], strict=True):
        assert codes[codes > 0].tolist() == [int(row["code"]) for row in events if row["patient_id"] == patient][-48:]
        assert outcome == died[patient]

    run("pad", "build/sample/jets.jsonl", "-o", "jets", "-c", "configs/tracks.yaml")
    for line, etas in zip(Path("build/sample/jets.jsonl").read_text().splitlines(), arrays("jets")["eta"], strict=True):
        top = sorted(json.loads(line)["tracks"], key=lambda track: -track["pt"])[:16]
        np.testing.assert_array_equal(etas[: len(top)], np.float32([track["eta"] for track in top]))
