"""Draw the manual's pictures from padcli's own output: `python docs/picture.py`."""

import tempfile
from pathlib import Path

import numpy as np

import padcli

LENGTHS = (3, 9, 2, 5, 1, 4)
COLOURS = ("#e4e7eb", "#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377")  # padding comes first
PANELS = {
    "padded": ("no policy", {}),
    "cut": ("truncate: keep_start", {"length": 6, "truncate": "keep_start"}),
    "split": ("truncate: split", {"length": 6, "truncate": "split"}),
    "bucketed": ("buckets: 3", {"buckets": 3}),
    "packed": ("pack: true", {"length": 9, "pack": True, "batch": {"order": "source"}}),
}
CELL, TOP, MARGIN, PANEL = 15, 54, 14, 165


def rows_of(folder, name, policy):
    """Each sequence holds its own number, so the padded values say which colour a cell has."""
    parts = padcli.pad(folder / "data", folder / name, policy)["parts"]
    return [row for part in parts for row in np.load(folder / name / part["path"] / "data.npy").tolist()]


def draw_layouts():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "data").mkdir()
        for number, length in enumerate(LENGTHS, 1):
            np.save(folder / "data" / f"{number}.npy", np.full(length, number))
        panels = {name: rows_of(folder, name, policy) for name, (_, policy) in PANELS.items()}
    width, height = MARGIN + PANEL * len(panels), TOP + CELL * max(map(len, panels.values())) + MARGIN
    lines = []
    for left, (name, rows) in zip(range(MARGIN, width, PANEL), panels.items()):
        lines += [text(left, 26, name, size=15), text(left, 43, PANELS[name][0], "monospace", 11)]
        lines += grid(left, TOP, rows)
    return svg(width, height, lines)


def draw_words():
    """Three sequences with two fields on one axis and a third on another, and a label."""
    data = {"mel": (5, 8, 3), "pitch": (5, 8, 3), "phones": (2, 4, 3)}
    fields = {name: {"dims": ["text" if name == "phones" else "frames"]} for name in data}
    ragged = {name: [[number] * n for number, n in enumerate(lengths, 1)] for name, lengths in data.items()}
    padded, lengths = padcli.pad_sequences(ragged, fields=fields)
    lines = [text(MARGIN, 24, "field", size=12), text(MARGIN, 140, "axis", size=12)]
    lines += [text(MARGIN, 50 + CELL * row, f"row {row}", size=12) for row in range(3)]
    lines += [text(MARGIN, 108, "lengths", size=12)]
    for left, (name, rows) in zip((80, 230, 390), padded.items()):
        lines += [text(left, 24, name, "monospace", 14), *grid(left, 39, rows.tolist())]
        lines.append(text(left, 108, ", ".join(map(str, lengths[name])), "monospace", 12))
    for left, right, axis, name in (80, 348, "frames", "mel"), (390, 448, "text", "phones"):
        lines.append(f'<path d="M{left} 117v6H{right}v-6" fill="none" stroke="#222"/>')
        lines.append(text(left, 140, f"{axis}, of width {padded[name].shape[1]}", size=13))
    lines += [text(500, 50, "Each colour is one sequence.", size=12), text(500, 68, "Grey is padding.", size=12)]
    return svg(680, 156, lines)


def text(x, y, words, family="sans-serif", size=13):
    return f'<text x="{x}" y="{y}" font-family="{family}" font-size="{size}">{words}</text>'


def grid(left, top, rows):
    """A line of squares for each row, in the colours that its values number."""
    for down, row in enumerate(rows):
        cells = (f'x="{left + across * CELL}" fill="{COLOURS[value]}"' for across, value in enumerate(row))
        yield "".join(f'<rect {cell} y="{top + down * CELL}" width="13" height="13"/>' for cell in cells)


def svg(width, height, lines):
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#222">'
    return "\n".join([start, '<rect width="100%" height="100%" rx="6" fill="#fff"/>', *lines, "</svg>\n"])


def pages():
    return {"picture.svg": draw_layouts(), "words.svg": draw_words()}


if __name__ == "__main__":
    for name, picture in pages().items():
        (Path(__file__).parent / name).write_text(picture)
