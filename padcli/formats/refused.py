"""The files of `padcli.signatures`. Each is listed as broken, so it is an error wherever a field might need it."""

from collections.abc import Sequence

from padcli.formats.base import BrokenArray, Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.workers import Workers


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return Listing([BrokenArray.at(file, "padcli does not read its kind") for file in files])  # the error names it
