"""The folder that `padcli unpad` writes. Its fields may have any name, so no other convention is asked."""

import re
from collections.abc import Sequence
from typing import Any

from padcli.formats.base import SourceArray

INDEX = "_index.npy"
_FILE = re.compile(r"(?!_)([\w-]+)(?:\.(values|offsets|shapes))?\.npy")


def unpadded_fields(arrays: Sequence[SourceArray]) -> dict[str, dict[str, Any]] | None:
    """None unless every source is such a folder, and holds nothing else."""
    rows = {array.source: array.shape for array in arrays if array.path == INDEX}
    parts: dict[str, set[str | None]] = {}
    for array in arrays if rows else ():
        if array.path != INDEX:
            found = _FILE.fullmatch(array.path)
            if not found or array.source not in rows or (not found[2] and array.shape[:1] != rows[array.source]):
                return None
            parts.setdefault(found[1], set()).add(found[2])
    fields: dict[str, dict[str, Any]] = {}
    for name, kinds in parts.items():
        if kinds == {None}:
            fields[name] = {"from": f"{name}.npy", "dims": ()}
        elif kinds in ({"values", "offsets"}, {"values", "shapes"}):
            kind = "offsets" if "offsets" in kinds else "shapes"
            fields[name] = {"from": f"{name}.values.npy", kind: f"{name}.{kind}.npy"}
        else:
            return None
    return fields or None
