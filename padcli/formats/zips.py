"""Zip files, which hold an .npz's arrays or a Zarr store. `zipfile` checks each member's checksum at its end."""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_END_RECORD_BYTES = 22
_LOCAL_HEADER_BYTES = 30


def open_zip(file: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(file)


@contextmanager
def open_member(archive: zipfile.ZipFile, name: str) -> Iterator[IO[bytes]]:
    try:
        with archive.open(name) as stream:
            yield stream
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = "its checksum does not match" if "CRC" in str(error) else str(error) or "it ends early"
        raise ValueError(f"it is damaged: {cause}") from None


def check_directory(archive: zipfile.ZipFile) -> None:
    """zipfile stops without a word where a damaged directory seems to end."""
    assert archive.filename is not None
    with open(archive.filename, "rb") as file:
        file.seek(-_END_RECORD_BYTES - len(archive.comment), os.SEEK_END)
        signature, stated = struct.unpack("<4s6xH", file.read(12))
    listed = len(archive.infolist())
    if signature == b"PK\5\6" and stated not in (listed % 2**16, 0xFFFF):  # the last stands for any large number
        raise ValueError(f"it is damaged: its directory lists {listed:,} of its {stated:,} members")


def is_litter(name: str) -> bool:
    """What macOS adds to a zip. Any other name is one that the user gave to an array."""
    return name.startswith(("._", "__MACOSX/")) or "/._" in name


def data_offset(file: str, header_offset: int) -> int:
    """Where a member's bytes start: after its local header, its name and its extra field."""
    with open(file, "rb") as opened:
        opened.seek(header_offset)
        return header_offset + _LOCAL_HEADER_BYTES + int(sum(struct.unpack("<26xHH", opened.read(_LOCAL_HEADER_BYTES))))
