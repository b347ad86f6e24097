"""Read the arrays of a finished output, in any of its formats."""

import math
import os
import threading
from typing import Any

import numpy as np

from padcli.arrays import Array, Shape, as_bytes
from padcli.dataset.fetch import Fetcher
from padcli.disk import read_at
from padcli.errors import DataError, reading
from padcli.filenames import MANIFEST
from padcli.formats import FORMATS
from padcli.formats.base import BrokenArray, SourceArray, SourceFile
from padcli.formats.scratch import Scratch
from padcli.jobs.verify import wrong_sizes
from padcli.outputs.manifest import PartInfo, read_manifest
from padcli.outputs.parts import CONTAINERS
from padcli.tasks import InProcess
from padcli.words import shown, some

_MOST_OPEN = 128


class _OpenFile:
    """Closed when the last reader lets go of it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._close = descriptor, os.close

    def __del__(self) -> None:
        self._close(self.descriptor)


class OutputReader:
    """It can be pickled, and shared by threads and forks: files are read by position, and each decodes apart."""

    def __init__(self, out: str) -> None:
        self.manifest = read_manifest(out)
        self.out = os.path.abspath(out)
        self.refuse(wrong_sizes(out, self.manifest))
        self.settings = self.manifest.settings()
        self.parts = self.manifest.parts
        self.leading = 2 if self.settings.batch.batched else 1
        self._arrays: dict[tuple[str, str], SourceArray] = {}
        self._fetchers: dict[tuple[int, int], Fetcher] = {}
        self._files: dict[str, _OpenFile] = {}
        self._inode = 0

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fetchers": {}, "_files": {}, "_inode": 0}

    def refuse(self, problems: dict[str, str]) -> None:
        if problems:
            listed = some([f"{file} {problem}" for file, problem in problems.items()], 3)
            raise DataError(
                f"The output {shown(self.out)} is not whole: {listed}. Restore it, or run padcli pad again."
            )

    def _check_same(self) -> None:
        """After opening a file. A rebuild moves the manifest away before it touches any other."""
        try:
            inode = os.stat(f"{self.out}/{MANIFEST}").st_ino
        except OSError:
            inode = -1
        if inode != self._inode and read_manifest(self.out).checksum != self.manifest.checksum:
            raise DataError(f"The output {shown(self.out)} was rebuilt while it was open. Open it again.")
        self._inode = inode

    def stored(self, folder: str, name: str) -> SourceArray:
        if (folder, name) not in self._arrays:
            prefix, format = "" if folder == "." else f"{folder}/", self.manifest.format
            if f"{prefix}{name}.npy" in self.manifest.files:
                shard = SourceFile(name, 0, f"{self.out}/{prefix}{name}.npy", 0, "npy")
            else:
                inner = f"/{name}" * (format == "zarr")
                shard = SourceFile(name, 0, f"{self.out}/{prefix}{CONTAINERS[format]}{inner}", 0, format)
            for array in FORMATS[shard.format].module.list_arrays([shard], InProcess(), Scratch()).arrays:
                if isinstance(array, BrokenArray):
                    self.refuse({os.path.relpath(array.file, self.out): f"cannot be read: {array.cause}"})
                self._arrays.setdefault((folder, array.inner), array)
        return self._arrays[folder, name]

    def read(self, array: SourceArray, first: int, shape: Shape) -> Array:
        """A new array of the elements from `first` on, in C order."""
        found = np.empty(shape, array.dtype)
        if not found.size:
            return found
        if not array.data_file:
            key = os.getpid(), threading.get_ident()
            fetcher = self._fetchers.get(key) or self._fetchers.setdefault(key, Fetcher())
            fetcher.decode(array, first * found.itemsize, as_bytes(found))
            self._check_same()
            return found
        file = self._files.get(array.file) or self._open(array.file)
        if not read_at(file.descriptor, as_bytes(found).data, array.offset + first * found.itemsize):
            self.refuse({os.path.relpath(array.file, self.out): "is truncated"})
        return found

    def _open(self, path: str) -> _OpenFile:
        if len(self._files) >= _MOST_OPEN:
            self._files = {}
        with reading(shown(path)):
            file = _OpenFile(os.open(path, os.O_RDONLY))
        self._check_same()
        self._files[path] = file
        return file

    def whole(self, folder: str, name: str) -> Array:
        array = self.stored(folder, name)
        return self.read(array, 0, array.shape)

    def column(self, part: PartInfo, name: str) -> Array:
        """A sidecar without its filler, with a column for each ragged dimension."""
        array = self.stored(part.path, name)
        return self.read(array, 0, (part.rows, math.prod(array.shape[self.leading :])))

    def axis_column(self, part: PartInfo, axis: str, kind: str) -> Array:
        """An axis's lengths or starts, from the first field that has it."""
        name, field = next(item for item in self.settings.fields.items() if axis in item[1].ragged.values())
        return self.column(part, f"{name}.{kind}")[:, list(field.ragged.values()).index(axis)]
