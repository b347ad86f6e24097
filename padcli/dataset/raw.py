"""Files with no header, which a field reads as one flat array of the dtype in its `raw`."""

import os

import numpy as np

from padcli.dataset.discover import COMPRESSED, SourceTree, by_signature
from padcli.dataset.patterns import Match, Pattern, escaped
from padcli.errors import DataError, PolicyError, reading
from padcli.formats import FORMATS
from padcli.formats.base import SourceArray
from padcli.policy.render import inline
from padcli.words import shown

_TELLING_BYTES = 6  # a shorter header might be the first values
_NOT_RAW: dict[tuple[str, ...], str] = {
    (*COMPRESSED, "tar", "tgz"): "Unpack it first.",
    ("json",): "If it has an object on each line, rename it to .jsonl; otherwise save it so.",
    ("csv", "tsv"): "Save it as Parquet, as pandas' to_parquet does.",
    ("pkl", "pickle", "pt", "pth", "safetensors"): "Load it, and save its arrays with np.savez.",
    ("wav", "flac", "mp3", "ogg", "opus"): "Decode it, and save the samples with np.save.",
}


def raw_matches(tree: SourceTree, pattern: Pattern) -> list[Match]:
    """The files of any kind that the pattern matches, as arrays of no size."""
    files = [file for file in tree.every_file if file.path.endswith(".npy") or not pattern.names_npy]
    arrays = [SourceArray(file.path, 0, file.file, file.source, "other", np.dtype("V1"), ()) for file in files]
    return [match for match in pattern.select(arrays) if not os.path.isdir(match.array.file)]


def as_raw(array: SourceArray, stated: str) -> SourceArray:
    dtype = np.dtype(stated) if stated.startswith(">") else np.dtype(stated).newbyteorder("<")
    if has_header(array.file):
        raise PolicyError(
            f"{array.where} has a header, which raw would read as values. Leave raw out, or narrow from to the "
            "files that have none."
        )
    size = os.path.getsize(array.file)
    if size % dtype.itemsize:
        raise DataError(
            f"{array.where} has {size:,} bytes, which is no multiple of {dtype.itemsize}, the size of {dtype.name}. "
            "Check the dtype in raw, and that the file is whole."
        )
    place = array.path, 0, array.file, array.source
    return SourceArray(*place, "numbers", dtype, (size // dtype.itemsize,), data_file=array.file)


def has_header(file: str) -> bool:
    """Of a format that padcli knows."""
    with reading(shown(file)), open(file, "rb") as opened:
        start = opened.read(_TELLING_BYTES)
    for format in FORMATS.values():
        is_named = file.rpartition(".")[2] in format.suffixes
        if any(start.startswith(header) and (is_named or len(header) >= _TELLING_BYTES) for header in format.headers):
            return True
    return by_signature(file) is not None


def raw_advice(path: str) -> str:
    """What to do with a file of no known format. `raw` would misread one whose suffix says what else it is."""
    suffix = path.rpartition(".")[2].lower()
    if way := next((way for suffixes, way in _NOT_RAW.items() if suffix in suffixes), None):
        return way
    field = inline({"from": escaped(path), "raw": "uint16", "end_value": 50256})
    return (
        "If it holds bare numbers, a policy must give their dtype and what divides them. For GPT-2's tokens that is "
        f"fields: {{tokens: {field}}}"
    )
