"""The .npy format. NumPy parses each kind of header once; after that only the shape is read."""

import io
import math
import os
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from numpy.lib import format as npy_format

from padcli.arrays import Shape
from padcli.disk import stamp_of
from padcli.sources.scratch import SmallCopies
from padcli.sources.stored import Form, Storage, content_of

MOST_HEADER_BYTES = 2**16
_USUAL_HEADER_BYTES = 128
_SIZE = rb"(?:0|[1-9][0-9]{0,17})"
_SHAPE = re.compile(
    rb"(\{'descr': '[<>|][a-zA-Z][0-9]*', 'fortran_order': \w+, 'shape': )"
    rb"\((|%b,|%b(?:, %b){1,31})\), \} *\n" % (_SIZE, _SIZE, _SIZE)
)


class Header(NamedTuple):
    form: Form
    shape: Shape
    size: int  # of the header itself
    least_bytes: int  # that a whole file has


def header_size(start: bytes) -> int:
    """How long the header is, from its first 12 bytes."""
    if not start:
        raise ValueError("the file is empty")
    if len(start) < 12 or not start.startswith(b"\x93NUMPY"):
        raise ValueError("it is truncated" if b"\x93NUMPY".startswith(start[:6]) else "it is not a .npy file")
    if start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise ValueError(f"its .npy version, {start[6]}.{start[7]}, is unknown")
    width = 2 if start[6] == 1 else 4
    size = 8 + width + int.from_bytes(start[8 : 8 + width], "little")
    if size > MOST_HEADER_BYTES:
        raise ValueError(f"its header claims {size:,} bytes")
    return size


@lru_cache(maxsize=2**14)
def parse_header(header: bytes, storage: Storage) -> Header:
    if len(header) != header_size(header):
        raise ValueError("it is truncated within its header")
    text = header[10 if header[6] == 1 else 12 :]
    if usual := _SHAPE.fullmatch(text):
        form, _ = _parsed_by_numpy(usual[1] + b"()}", storage)
        shape = tuple(int(size) for size in usual[2].split(b",") if size)
    else:
        form, shape = _parsed_by_numpy(text, storage)
    if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) >= 2**62:
        raise ValueError(f"its header claims the shape {shape}")
    if len(shape) < 2 and form.fortran:
        form = form._replace(fortran=False)
    data = 0 if form.dtype.hasobject else math.prod(shape) * form.dtype.itemsize
    return Header(form, shape, len(header), len(header) + data)


@lru_cache(maxsize=256)
def _parsed_by_numpy(text: bytes, storage: Storage) -> tuple[Form, Shape]:
    # Version 3 differs only in the encoding of field names, and arrays with fields are not used.
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            shape, fortran, dtype = npy_format.read_array_header_2_0(stream, MOST_HEADER_BYTES)
    except Exception:
        raise ValueError("its header is damaged") from None
    return Form(storage, content_of(dtype), dtype, fortran), tuple(map(int, shape))


def check_size(header: Header, size: int) -> None:
    if size < header.least_bytes:
        raise ValueError(f"it is truncated: its header claims {header.least_bytes:,} bytes, and it holds {size:,}")
    if size > header.least_bytes and header.form.content == "numbers":
        raise ValueError(
            f"it holds {size - header.least_bytes:,} bytes beyond its array, as when np.save is called twice "
            "on one open file"
        )


class Listed(NamedTuple):
    """What was found in some files, with an entry for each."""

    headers: list[Header | str]  # or why it is broken
    stamps: list[int]  # its size and time
    copies: list[int]  # where its data starts in the copy; -1 if it is not there


def read_files(files: list[str], copy: str | None = None) -> Listed:
    listed, copies = Listed([], [], []), SmallCopies(copy)
    known: dict[bytes, Header] = {}
    for file in files:
        size = time = place = -1
        try:
            descriptor = os.open(file, os.O_RDONLY)
            try:
                status = os.fstat(descriptor)
                size, time = status.st_size, status.st_mtime_ns
                start = os.read(descriptor, size if (small := copies.wants(size)) else _USUAL_HEADER_BYTES)
                if (header := known.get(start[:_USUAL_HEADER_BYTES])) is None:
                    header = parse_header(os.pread(descriptor, header_size(start), 0), "raw")
                    if header.size <= _USUAL_HEADER_BYTES <= len(start):
                        known[start[:_USUAL_HEADER_BYTES]] = header
            finally:
                os.close(descriptor)
            if size != header.least_bytes:
                check_size(header, size)
            elif small and size == len(start) and header.form.content == "numbers":
                place = copies.add(start[header.size :])
            listed.headers.append(header)
        except OSError as error:
            listed.headers.append(error.strerror or str(error))
            size, time = stamp_of(file)
        except ValueError as error:
            listed.headers.append(str(error))
        listed.stamps.extend((size, time))
        listed.copies.append(place)
    return listed if copies.save() else listed._replace(copies=[-1] * len(files))
