"""Draw the README's picture from padcli's own output: `python docs/picture.py > docs/picture.svg`."""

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


def draw():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "data").mkdir()
        for number, length in enumerate(LENGTHS, 1):
            np.save(folder / "data" / f"{number}.npy", np.full(length, number))
        panels = {name: rows_of(folder, name, policy) for name, (_, policy) in PANELS.items()}
    width, height = MARGIN + PANEL * len(panels), TOP + CELL * max(map(len, panels.values())) + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#222">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ]
    for left, (name, rows) in zip(range(MARGIN, width, PANEL), panels.items()):
        lines.append(f'<text x="{left}" y="26" font-family="sans-serif" font-size="15">{name}</text>')
        lines.append(f'<text x="{left}" y="43" font-family="monospace" font-size="11">{PANELS[name][0]}</text>')
        for down, row in enumerate(rows):
            cells = (f'x="{left + across * CELL}" fill="{COLOURS[value]}"' for across, value in enumerate(row))
            lines.append("".join(f'<rect {cell} y="{TOP + down * CELL}" width="13" height="13"/>' for cell in cells))
    return "\n".join([*lines, "</svg>"])


if __name__ == "__main__":
    print(draw())
