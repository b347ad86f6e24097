"""Files of bare numbers: with no header, which a field reads as the dtype in its `raw`, or with that of llm.c.

The header starts with a magic number, a version and the number of tokens.
"""

import os
from collections.abc import Sequence

import numpy as np

from padcli.base.words import escaped, shown
from padcli.errors import DataError, PolicyError, naming_errors
from padcli.formats import COMPRESSED, FORMATS, by_signature
from padcli.formats.abilities import Stream
from padcli.formats.base import SourceArray
from padcli.formats.listing import BrokenArray, Listing, SourceFile
from padcli.formats.refused import foreign_kind
from padcli.formats.scratch import Scratch
from padcli.policy.render import inline
from padcli.policy.settings import Location
from padcli.workers import Workers

_TELLING_BYTES = 6  # a shorter header might be the first values
_NOT_RAW: dict[tuple[str, ...], str] = {
    (*COMPRESSED, "tar", "tgz"): "Unpack it first.",
    ("xlsx", "xls", "ods"): "Save it as CSV.",
    ("txt", "md"): "Load it in Python, and pass its examples to padcli.save.",
}
_HEADER_BYTES = 1024
_GPT2_MAGIC = 20240520


def as_raw(array: SourceArray, stated: str) -> SourceArray:
    """A whole file as a flat array of the stated dtype."""
    dtype = np.dtype(stated) if stated.startswith(">") else np.dtype(stated).newbyteorder("<")
    if conversion := foreign_kind(array.file):
        raise DataError(conversion)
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
    """Whether the file starts with the header of a format that padcli knows."""
    with naming_errors(shown(file)), open(file, "rb") as opened:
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


class TokenStream(SourceArray, Stream):
    """The tokens of many documents, end to end."""

    def for_field(self, field: Location) -> SourceArray:
        if field.raw not in (None, self.dtype.name):
            raise PolicyError(
                f"The llm.c header of {self.where} says that it holds {self.dtype.name}, and raw is {field.raw}. "
                "Leave raw out."
            )
        return self


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    listing = Listing()
    for file in files:
        try:
            listing.arrays.append(_array(file))
        except (OSError, ValueError) as error:
            listing.arrays.append(BrokenArray.at(file, error))
    return listing


def _array(file: SourceFile) -> TokenStream:
    size = os.path.getsize(file.file)
    if size < _HEADER_BYTES:
        raise ValueError("it is truncated within its llm.c header")
    magic, _, count = np.fromfile(file.file, "<u4", 3).tolist()
    dtype = np.dtype("<u2" if magic == _GPT2_MAGIC else "<u4")
    if size != (claimed := _HEADER_BYTES + count * dtype.itemsize):
        raise ValueError(f"its llm.c header claims {claimed:,} bytes, and it holds {size:,}")
    place = file.path, 0, file.file, file.source
    return TokenStream(*place, "numbers", dtype, (count,), data_file=file.file, offset=_HEADER_BYTES)
