"""Files for data that must be decoded or rearranged once before it can be read in place."""

import os
from itertools import count

from padcli.arrays import DType, Shape
from padcli.sources.stored import Form, Stored


class Scratch:
    """Without a folder, what is written is thrown away: a plan needs only the shapes."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self._numbers = count()

    def new_file(self) -> str:
        return os.devnull if self.folder is None else f"{self.folder}/{next(self._numbers)}"


def in_scratch(file: str, dtype: DType, shape: Shape = (), plain: bool = False) -> Stored:
    return Stored("", 0, file, 0, Form("raw", "numbers", dtype, plain=plain), shape)
