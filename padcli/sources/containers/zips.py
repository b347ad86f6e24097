"""Members of a zip file, read by position so that no handle is shared. An .npz is a zip of .npy files."""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from padcli.sources.containers.npy import header_size

STORED, DEFLATED = 0, 8
_STEP = 2**20
_UTF8 = 0x800


class Member(NamedTuple):
    offset: int  # of its bytes in the zip
    packed: int
    size: int
    method: int
    crc: int


def members(descriptor: int) -> dict[str, Member]:
    """Of entries with the same name the last counts, as it does for every zip tool."""
    import zipfile

    with open(descriptor, "rb", closefd=False) as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
    found = {}
    for entry in entries:
        name = entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF8 else "cp437")
        local = os.pread(descriptor, 30 + len(name), entry.header_offset)
        if len(local) < 30 or not local.startswith(b"PK\3\4") or local[30:] != name:
            raise ValueError(f"its entry for {entry.filename} is damaged")
        offset = entry.header_offset + 30 + sum(struct.unpack("<HH", local[26:30]))
        method = -1 if entry.flag_bits & 1 else entry.compress_type
        found[entry.filename] = Member(offset, entry.compress_size, entry.file_size, method, entry.CRC)
    return found


def stream(descriptor: int, member: Member, step: int = _STEP) -> Iterator[bytes]:
    """The member's bytes, a step or less at a time. Its checksum is checked after the last."""
    import deflate

    if member.method not in (STORED, DEFLATED):
        raise ValueError("it is encrypted, or compressed with something other than deflate")
    inflater = zlib.decompressobj(-15) if member.method == DEFLATED else None
    crc = size = 0
    for at in range(0, member.packed, step):
        packed = os.pread(descriptor, min(step, member.packed - at), member.offset + at)
        if not packed or size > member.size:
            break
        while piece := inflater.decompress(packed, step) if inflater else packed:
            crc, size = deflate.crc32(piece, crc), size + len(piece)
            if size > member.size:
                break
            yield piece
            packed = inflater.unconsumed_tail if inflater else b""
    if (crc, size) != (member.crc, member.size):
        raise ValueError("it is damaged: its checksum does not match")


def read_member(descriptor: int, member: Member) -> bytes:
    import deflate

    if member.method == DEFLATED and member.size < 64 * _STEP:  # libdeflate is quicker, but cannot stream
        try:
            data = deflate.deflate_decompress(os.pread(descriptor, member.packed, member.offset), member.size)
            if (deflate.crc32(data), len(data)) == (member.crc, member.size):
                return bytes(data)
        except deflate.DeflateError:
            pass  # streaming it says what is wrong
    elif member.method == STORED and member.packed == member.size < _STEP:
        data = os.pread(descriptor, member.size, member.offset)
        if deflate.crc32(data) == member.crc and len(data) == member.size:
            return data
    return b"".join(stream(descriptor, member, 64 * _STEP))


def npy_start(descriptor: int, member: Member) -> bytes:
    """Enough of a .npy member to hold its header."""
    start = b""
    for piece in stream(descriptor, member, 256):
        start += piece
        if len(start) >= 12 and len(start) >= header_size(start):
            break
    return start
