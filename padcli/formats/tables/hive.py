"""The columns that Hive folders such as `lang=en/` give the tables below them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

import numpy as np

from padcli.formats.base import OpenFiles, SourceArray, Span
from padcli.formats.tables.cells import FLOATS, INTEGERS, TEXT, Cells, Descent, Leaf
from padcli.formats.tables.column import TextColumn, dtype_of_leaf
from padcli.formats.tables.text import ISO_DATE, TIMES

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions(path: str) -> dict[str, str | None]:
    """The text that each Hive folder in a path gives its column."""
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if text == _NULL else unquote(text) for name, equals, text in folders if name and equals
    }


def leaf_of(name: str, text: str | None) -> Leaf:
    """The narrowest type that holds a folder's value. The folders of one pattern then share the widest."""
    if text is None:
        return Leaf((name,), None)
    if re.fullmatch("-?[0-9]{1,18}", text):
        return Leaf((name,), INTEGERS)
    if re.fullmatch(r"-?[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?", text):
        return Leaf((name,), FLOATS)
    if re.fullmatch(rf"{ISO_DATE}(?:[ T]\d\d:\d\d:\d\d(?:\.\d{{1,6}})?)?", text):
        with suppress(ValueError):
            np.array(text, TIMES)
            return Leaf((name,), TEXT, times=TIMES.name)
    return Leaf((name,), TEXT)


class Partition(NamedTuple):
    """A table whose rows all have one value."""

    text: str | None
    spans: list[Span]

    def cells(self, leaf: Leaf, span: Span, files: OpenFiles) -> Iterator[Cells]:
        count, dtype = len(span.rows), dtype_of_leaf(leaf._replace(floats=None, categories=None))
        value = np.array(self.text or 0, TIMES if leaf.times and dtype != TEXT else dtype).astype(dtype)
        yield Descent(count).cells(np.full(count, value), np.full(count, self.text is None), leaf.floats)


class PartitionColumn(TextColumn, kw_only=True):
    """The column of a Hive folder. Like one of a CSV file, it has no type of its own."""

    table: Partition

    is_partition: ClassVar[bool] = True

    def like(self, other: SourceArray) -> SourceArray:
        is_plain_text = isinstance(other, PartitionColumn) and other.dtype == TEXT and not other.leaf.times
        return self.read_as(Leaf(self.leaf.steps, TEXT)) if is_plain_text else super().like(other)

    def as_written(self) -> SourceArray:
        is_verbatim = self.dtype == INTEGERS and not self.leaf.times and not re.match("-?0.", self.table.text or "")
        return self if is_verbatim else self.read_as(Leaf(self.leaf.steps, TEXT))

    @property
    def sorts_by_value(self) -> bool:
        return leaf_of("", self.table.text).dtype in (INTEGERS, FLOATS)
