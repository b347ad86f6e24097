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


def read_headers(files: list[str]) -> list[Header | str]:
    """Each file's header, or why it is broken."""
    headers: list[Header | str] = []
    known: dict[bytes, Header] = {}
    for file in files:
        try:
            descriptor = os.open(file, os.O_RDONLY)
            try:
                start = os.read(descriptor, _USUAL_HEADER_BYTES)
                if (header := known.get(start)) is None:
                    size = header_size(start)
                    whole = start[:size] if size <= len(start) else os.pread(descriptor, size, 0)
                    header = parse_header(whole, "raw")
                    if size <= len(start):
                        known[start] = header
                if (size := os.lseek(descriptor, 0, os.SEEK_END)) != header.least_bytes:
                    check_size(header, size)
            finally:
                os.close(descriptor)
            headers.append(header)
        except (OSError, ValueError) as error:
            headers.append(getattr(error, "strerror", None) or str(error))
    return headers
