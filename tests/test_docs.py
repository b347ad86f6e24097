"""The docs' examples run, and their reference matches the code."""

import doctest
import json
import os
import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import padcli
from padcli.cli.commands import padcli as group
from padcli.formats import FORMATS
from padcli.jobs import pad_sequences, recurrent
from padcli.policy.resolve import resolve
from padcli.policy.stated import Policy
from tests.support.cli import ROOT, manifest, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPES = sorted((ROOT / "docs/recipes").glob("*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SCHEMA = json.loads((ROOT / "configs/policy.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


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
        arguments, _, redirected_to = command.partition(" > ")
        result = run(*shlex.split(arguments)[1:], status=None)
        if redirected_to:
            Path(redirected_to).write_text(result.stdout, encoding="utf-8")
        lines.append(f"$ {command}\n{'' if redirected_to else result.stdout}{result.stderr}")
    return "".join(lines)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console") + blocks(p, "pycon")], ids=name_of)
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


@pytest.mark.parametrize("module", [pad_sequences, recurrent])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize(
    "text", [body for page in PAGES for body in blocks(page, "yaml")] + list(map(text_of, ROOT.glob("configs/*.yaml")))
)
def test_policies_load_and_fit_the_schema(text):
    VALIDATOR.validate(YAML(typ="safe", pure=True).load(text))
    Path("policy.yaml").write_text(text)
    policy = Policy.load("policy.yaml")
    ragged = [name for name in policy.names["fields"] if "placeholder" not in policy.own("fields", name)]
    policy = policy.with_inferred({name: {"dims": ("time",)} for name in ragged})
    fields = {name: policy.field(name) for name in policy.names["fields"]}
    assert resolve(policy, fields).fields.keys() == fields.keys()


@pytest.mark.parametrize("policy", [{"lenght": 3}, {"truncate": "cut"}, {"fields": {"x": {"mask": 3}}}])
def test_the_schema_refuses_what_padcli_does(policy):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(policy, SCHEMA)
    with pytest.raises(padcli.PolicyError):
        Policy.load(policy)


def test_generated_files_are_current():
    assert run("schema").json == SCHEMA
    for script in ("picture.py", "setting_tables.py"):
        for name, text in runpy.run_path(str(ROOT / "docs" / script))["pages"]().items():
            assert text == text_of(f"docs/{name}")


def section(page, heading):
    return "\n" + text_of(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def table(text, first_heading):
    """The cells of each row of a table, by each name in its first column."""
    rows = text.partition(f"\n\n| {first_heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    return {name: row for row in cells for name in re.findall("`(.+?)`", row[0])}


def test_the_help_names_every_format_and_has_the_commands_in_order_of_use():
    text = " ".join(run("--help").stdout.split())
    names = {name.rpartition(".")[2] for name in FORMATS} - {"refused"}
    spelt = {"ipc": "arrow", "jsonl": "json lines", "folders": "hugging face"}
    assert [name for name in names if spelt.get(name, name) not in text.lower()] == []
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert commands == ["inspect", "init", "stats", "pad", "show", "verify", "unpad", "schema"]
    assert "error, keep_start, keep_end," in " ".join(run("pad", "--help").stdout.split())


def test_the_table_of_truncate_rules_is_true():
    rows = table(text_of("docs/policy.md"), "`truncate`")
    shown = {rule: re.findall("`(.+?)`", row[1]) for rule, row in rows.items() if "`" in row[1]}
    assert len(shown) == 5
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


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)\s]+)\)", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists() or path.startswith("https:")
        if anchor:
            headings = re.findall("^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in map(anchor_of, headings)


@pytest.mark.parametrize("page", RECIPES, ids=name_of)
def test_a_recipe_shows_its_policy_as_the_file_has_it(page):
    """The page has the file's path in place of the two comments that open it."""
    for body in blocks(page, "yaml"):
        comment, _, shown = body.partition("\n")
        assert shown == text_of(comment.removeprefix("# ")).split("\n", 2)[2]


@pytest.mark.parametrize("page", RECIPES, ids=name_of)
def test_a_recipe_lists_files_that_the_sample_has(page, after_make_demo):
    assert blocks(page, "text")
    for listing in blocks(page, "text"):
        top, *entries = (Path(line.split()[0]) for line in listing.splitlines())
        assert top.exists()
        if top.is_dir():
            assert [entry for entry in entries if not (top / entry).exists()] == []


@pytest.mark.parametrize("page", RECIPES, ids=name_of)
def test_the_index_has_every_recipe(page):
    for heading in re.findall("^## (.*)", text_of(page), re.MULTILINE):
        assert f"({name_of(page)}#{anchor_of(heading)})" in text_of("docs/recipes.md")
