"""Check every byte of an output while it is unpadded.

Whatever gets parsed or decoded is checked first. Values in .npy files are only copied, so they are checked as the copy
comes to them, and are read from the disk once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from padcli.arrays import Array, Shape
from padcli.errors import DataError
from padcli.jobs.output_reader import OutputReader
from padcli.jobs.verify import blocks_of, damage
from padcli.kernel.painters import Painter
from padcli.kernel.ragged import RaggedPainter
from padcli.kernel.targets import Target
from padcli.outputs.checksums import Block
from padcli.outputs.records import stamps_of
from padcli.tasks import InProcess
from padcli.words import shown
from padcli.workers import Workers


@contextmanager
def unchanged(output: OutputReader) -> Iterator[None]:
    """Make sure that what the block reads is what it checks. A change is the cause of any error that it led to."""
    before = stamps_of(output.out, output.manifest.files)

    def check() -> None:
        if stamps_of(output.out, output.manifest.files) != before:
            raise DataError(f"The output {shown(output.out)} changed while it was read. Run unpad again.") from None

    try:
        yield
    except Exception:
        check()
        raise
    check()


def check_all_but_values(output: OutputReader, workers: Workers) -> dict[str, list[Block]]:
    """Returns the blocks that are left to check, for each field."""
    fields = output.settings.fields
    field_in = {f"{part.path}/{name}.npy".removeprefix("./"): name for part in output.parts for name in fields}
    unchecked: dict[str, list[Block]] = {name: [] for name in fields}
    others = []
    for block in blocks_of(output.manifest):
        if block.file in field_in and block.start:  # the first has the header
            unchecked[field_in[block.file]].append(block)
        else:
            others.append(block)
    output.refuse(damage(output.out, others, workers))
    return unchecked


def with_checks(values: Target, output: OutputReader, blocks: list[Block], workers: Workers) -> Target:
    """A field's values, with these blocks checked now or as they are painted."""
    if values.grid.nbytes and isinstance(values.painter, RaggedPainter) and values.painter.reads_in_order():
        return values._replace(painter=_CheckingPainter(values.painter, values.shape[0], output, blocks))
    output.refuse(damage(output.out, blocks, workers))  # which also fills the page cache, faster than scattered reads
    return values


class _CheckingPainter(NamedTuple):
    """Checks an even share of the blocks for each row that it paints."""

    painter: Painter
    rows: int
    output: OutputReader
    blocks: list[Block]

    def only(self, first_row: int, stop_row: int) -> "_CheckingPainter":
        return self._replace(painter=self.painter.only(first_row, stop_row))

    def paint(self, tile: Array, first_row: int, origin: Shape) -> None:
        if not any(origin):  # a long row has further tiles
            first, stop = (-(-len(self.blocks) * row // self.rows) for row in (first_row, first_row + len(tile)))
            self.output.refuse(damage(self.output.out, self.blocks[first:stop], InProcess()))
        self.painter.paint(tile, first_row, origin)
