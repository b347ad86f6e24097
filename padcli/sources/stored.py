"""An array in a source, whatever holds it."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from padcli.arrays import Array, DType, Shape
from padcli.elements import NUMBER_KINDS
from padcli.errors import DataError, unreadable
from padcli.words import shown

MOST_DEPTH = 64  # of folders or groups

Storage = Literal["raw", "zip", "hdf5", "zarr"]  # raw bytes are read in place; the rest are decoded
Content = Literal["numbers", "vlen", "objects", "text", "other", "broken"]


class Form(NamedTuple):
    """What many arrays have in common."""

    storage: Storage
    content: Content
    dtype: DType
    fortran: bool = False
    plain: bool = False  # made from Python numbers, so that its dtype has no say


def content_of(dtype: DType) -> Content:
    if dtype.kind in NUMBER_KINDS:
        return "numbers"
    return "objects" if dtype.kind == "O" else "text" if dtype.kind in "SUT" else "other"


class Stored(Struct, gc=False):
    path: str  # from its SOURCE
    root: int  # where the name within its container starts in the path; 0 if it has none
    file: str
    source: int
    form: Form
    shape: Shape
    offset: int = 0  # of raw bytes in the file
    detail: Any = None  # what its container needs to decode it, why it is broken, or the copy of its raw bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.root, self.file, self.source, self.form, self.shape, self.offset, self.detail)

    @property
    def inner(self) -> str:
        return self.path[self.root :]

    @property
    def outer_file(self) -> str:
        """The file or store that a user would name. Each array of a Zarr store has a folder of its own in it."""
        return self.file.removesuffix("/" + self.inner) if self.root else self.file

    @property
    def raw_file(self) -> str:
        """The file that `offset` is in."""
        return self.detail or self.file

    @property
    def where(self) -> str:
        within = self.root and not self.file.endswith("/" + self.inner)
        return shown(f"{self.file}/{self.inner}" if within else self.file)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.form.dtype.itemsize

    def error(self) -> DataError:
        return unreadable(self.where, self.detail)


BROKEN = Form("raw", "broken", np.dtype("V1"))


def forms_of(arrays: Iterable[Stored]) -> list[Form]:
    """Each form object once. Arrays share them, and telling them apart by identity spares hashing a dtype."""
    forms = list(map(attrgetter("form"), arrays))
    return list(dict(zip(map(id, forms), forms)).values())


class Decodable(Protocol):
    """An open array, best read in whole chunks."""

    @property
    def chunks(self) -> Shape: ...

    def read(self, box: tuple[slice, ...]) -> Array: ...


class Contents(NamedTuple):
    """What was found in some files."""

    arrays: list[Stored]
    linked: list[str]  # further files that they draw on
    attributes: list[str]  # a sample of their names
    stamps: list[int]  # the size and time of each .npy file, from when it was read
