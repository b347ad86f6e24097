"""What JSON and CSV share: reading a file that may be compressed, and telling which texts look like dates."""

import gzip
import io
import os
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from padcli.base.stamps import stamp_of
from padcli.errors import UnsupportedError
from padcli.formats.tables.cells import time_unit

BLOCK_BYTES = 2**21
TIMES = np.dtype("M8[us]")  # of dates in text, unless some need nanoseconds
ISO_DATE = r"\d{4}-\d\d-\d\d"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATES = [ISO_DATE, r"\d{4}/\d\d?/\d\d?", r"\d\d?[/-]\d\d?[/-]\d\d(?:\d\d)?", r"\d\d?\.\d\d?\.\d{4}"]
_DATES += [rf"\d\d?[ -]{_MONTH}[ -]\d{{4}}", rf"{_MONTH} \d\d?, \d{{4}}"]
LIKE_A_DATE = rf"(?:{'|'.join(_DATES)})(?:[ T]\d\d?:\d\d[\d:.+ AMPZUTC-]*)?"
_DATE_AND_TIME = re.compile(LIKE_A_DATE, re.IGNORECASE)


def is_compressed(file: str) -> bool:
    """Whether the file is compressed as a whole, by its name."""
    return file.lower().endswith((".gz", ".zst"))


def open_text(file: str) -> IO[bytes]:
    """Open a file to read its text as bytes, decompressed if its name says so."""
    if file.lower().endswith(".zst"):
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(os.fsencode(file)), "zstd"))
    return gzip.open(file) if is_compressed(file) else open(file, "rb")  # type: ignore[return-value]


def blocks_of_lines(file: IO[bytes]) -> Iterator[bytes]:
    """The rest of a file, in blocks that end where a line does."""
    while block := file.read(BLOCK_BYTES):
        yield block if block.endswith(b"\n") else block + file.readline()


class Lines(NamedTuple):
    """The lines of a file that start within these bytes. With no `stop`, all from `start` on."""

    file: str
    start: int = 0
    stop: int | None = None

    def divided(self, most_bytes: int) -> list["Lines"]:
        """Stretches that can be read side by side, unless the file is compressed."""
        size = stamp_of(self.file)[0]
        if size - self.start <= most_bytes or is_compressed(self.file):
            return [self]
        return [Lines(self.file, start, start + most_bytes) for start in range(self.start, size, most_bytes)]

    def blocks(self) -> Iterator[bytes]:
        """Its text, in blocks of whole lines."""
        with open_text(self.file) as file:
            if self.stop is None:
                file.read(self.start)
                yield from blocks_of_lines(file)
            elif text := file.read(max(self.stop - self.seek(file), 0)):
                yield text if text.endswith(b"\n") else text + file.readline()

    def seek(self, file: IO[bytes]) -> int:
        """Go to its first line in the open file, and return where that starts."""
        if self.start:
            file.seek(self.start - 1)
            file.readline()
        return file.tell()


def not_utf8() -> UnsupportedError:
    """The cause to give for a file in another encoding."""
    return UnsupportedError("it is not UTF-8 text, as a file in UTF-16 or Latin-1 is not. Save it as UTF-8.")


def is_like_a_date(text: str) -> bool:
    """Whether the text is written as dates are, with or without a time of day."""
    return bool(_DATE_AND_TIME.fullmatch(text))


def iso_unit(first: bytes, texts: bytes) -> str:
    """The unit of some ISO 8601 dates, given the first of them and all of them together."""
    is_zoned = bool(re.search(rb"[ T].*(?:Z|UTC|[+-]\d\d:?(?:\d\d)?)$", first))
    return time_unit(np.dtype("M8[ns]") if re.search(rb"\.\d{7}", texts) else TIMES, is_zoned)
