"""Write the reference's tables of settings from their declarations: `python docs/setting_tables.py`."""

import re
from pathlib import Path

from padcli.policy.meanings import Meaning
from padcli.policy.settings import DIVIDERS, Axis, Batch, Field, Location, Output, Settings
from padcli.policy.values import keys_of

DOCS = Path(__file__).parent
FIRST = ["from", "dims", "dtype", "pad_value", "fields", "axes", "batch", "output"]  # as most policies have them
DEFINING = ["from", "dims", "dtype", "categories", "skip_start", "skip_end"]
FINDING = [key for key in keys_of(Location) if key not in (*DEFINING, *DIVIDERS)]


def row_of(key, section, page):
    info = keys_of(section)[key]
    meaning = Meaning.of(info.type)
    name = f"[`{key}`]({meaning.see.removeprefix(page)})" if meaning.see else f"`{key}`"
    default = f"`{str(info.default).lower()}`" if isinstance(info.default, bool | int | str) else meaning.default
    cells = [name, meaning.text] if key in DIVIDERS else [name, default, meaning.text]
    return f"| {' | '.join(cells)} |\n".replace("|  |", "| |")


def with_table(text, heading, rows):
    """The text with these rows in the first table below the heading."""
    before, heading, after = text.partition(f"# {heading}\n")
    table = re.search(r"^\|---.*\n((?:\|.*\n)*)", after, re.MULTILINE)
    return before + heading + after[: table.start(1)] + "".join(rows) + after[table.end(1) :]


def pages():
    """The text that each page should have."""
    tables = [
        ("policy.md", "Top level", Settings, keys_of(Settings)),
        ("policy.md", "Fields", Field, [key for key in keys_of(Field) if key not in (*FINDING, *DIVIDERS)]),
        ("policy.md", "Finding sequences", Field, FINDING),
        ("policy.md", "Axes", Axis, keys_of(Axis)),
        ("policy.md", "Batch", Batch, keys_of(Batch)),
        ("policy.md", "Output", Output, keys_of(Output)),
        ("inputs.md", "Many sequences in an array", Field, DIVIDERS),
    ]
    texts = {page: (DOCS / page).read_text(encoding="utf-8") for page, *_ in tables}
    for page, heading, section, keys in tables:
        ordered = [key for key in FIRST if key in keys] + [key for key in keys if key not in FIRST]
        texts[page] = with_table(texts[page], heading, [row_of(key, section, page) for key in ordered])
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text, encoding="utf-8")
