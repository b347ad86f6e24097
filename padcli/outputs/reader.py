"""Read the arrays of a finished output in any of its formats, and recover its plan from the sidecars."""

import json
import math
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from padcli.base.arrays import Array, Ints, Shape, as_bytes
from padcli.base.disk import IDS, MANIFEST
from padcli.base.storage import is_slow
from padcli.base.words import shown, some
from padcli.errors import DataError, naming_errors
from padcli.formats import FORMATS, list_arrays
from padcli.formats.base import SourceArray
from padcli.formats.fetcher import Fetcher, FileMaps, Kept, Ledger, Run, most_maps
from padcli.formats.listing import BrokenArray, SourceFile
from padcli.formats.scratch import Scratch
from padcli.outputs.damage import wrong_sizes
from padcli.outputs.manifest import PartInfo, read_manifest
from padcli.outputs.parts import CONTAINERS
from padcli.plan.pieces import Pieces, Spans
from padcli.policy.settings import Settings
from padcli.workers import InProcess

_SMALL_BYTES = 2**16  # batches that take no more together are parts of one copy, as each copy has its cost
_DECODED_BYTES = 2**25  # that the process keeps of all its open outputs together


class _Decoders(Kept[Fetcher]):
    """An output's fetcher for each thread, for as long as it is among those that the process used last."""

    _all: ClassVar[Ledger] = {}

    def __init__(self) -> None:
        super().__init__(self._all, _DECODED_BYTES)
        self._least_cost = 4 * _DECODED_BYTES // most_maps()  # each may hold a file open, so their number is bounded

    def __reduce__(self) -> tuple[Any, ...]:
        return _Decoders, ()

    def decode(self, runs: Sequence[Run], slow: bool) -> None:
        key = os.getpid(), threading.get_ident()
        fetcher = self.get(key) or Fetcher()
        fetcher.decode_runs(runs, slow)
        self.keep(key, fetcher, self._least_cost + fetcher.slab_bytes_kept)


class OutputReader:
    """The arrays of one build of an output.

    It can be pickled, and shared by threads and forks: they share the maps, and each decodes apart.
    """

    def __init__(self, out: str) -> None:
        self.manifest = read_manifest(out)
        self.out = os.path.abspath(out)
        self.refuse(wrong_sizes(out, self.manifest))
        self.settings = self.manifest.settings()
        self.parts = self.manifest.parts
        self.leading = 2 if self.settings.batch.batched else 1
        self._arrays: dict[tuple[str, str], SourceArray] = {}
        self._decoders = _Decoders()
        self._maps = FileMaps()
        self._manifest_identity: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_manifest_identity": None}

    def refuse(self, problems: dict[str, str]) -> None:
        if problems:
            listed = some([f"{file} {problem}" for file, problem in problems.items()], 3)
            raise DataError(
                f"The output {shown(self.out)} is not whole: {listed}. Restore it, or run padcli pad again."
            )

    def check_same_build(self) -> None:
        """Raise if the output was rebuilt. Call it after opening a file: a rebuild moves the manifest first."""
        try:
            status = os.stat(f"{self.out}/{MANIFEST}")
            identity = status.st_ino, status.st_ctime_ns  # a later build may get the same inode again
            if identity == self._manifest_identity or read_manifest(self.out).checksum == self.manifest.checksum:
                self._manifest_identity = identity
                return
        except FileNotFoundError:
            pass
        self._decoders, self._maps = _Decoders(), FileMaps()  # they may hold data of the other build
        raise DataError(f"The output {shown(self.out)} was rebuilt or removed while it was open. Open it again.")

    @cached_property
    def ids(self) -> list[str] | None:
        """The id of each sequence, if they have ids."""
        if IDS not in self.manifest.files:
            return None
        try:
            with naming_errors(shown(f"{self.out}/{IDS}")), open(f"{self.out}/{IDS}", "rb") as file:
                return list(json.load(file))
        finally:
            self.check_same_build()

    def stored(self, folder: str, name: str) -> SourceArray:
        """An array of the part in this folder."""
        if (folder, name) not in self._arrays:
            wanted = [(folder, name)]
            if not self._arrays:  # on slow storage, all the others take hardly longer
                loose = [(part.path, other) for part in self.parts for other in part.arrays]
                loose = [place for place in loose if self._npy_name(*place) in self.manifest.files]
                if is_slow(loose, lambda place: f"{self.out}/{self._npy_name(*place)}"):
                    wanted = list(dict.fromkeys(wanted + loose))
            self._list(wanted)
        return self._arrays[folder, name]

    def _list(self, places: list[tuple[str, str]]) -> None:
        """List the arrays of these folders and names, with any others in their files."""
        files = [self._file_of(*place) for place in places]
        folder_of = {file.file: folder for file, (folder, _) in zip(files, places)}
        try:
            arrays = list_arrays(files, InProcess(), Scratch()).arrays
        finally:
            self.check_same_build()
        for array in arrays:
            if isinstance(array, BrokenArray):
                self.refuse({os.path.relpath(array.file, self.out): f"cannot be read: {array.cause}"})
            self._arrays.setdefault((folder_of[array.file], array.inner), array)

    @staticmethod
    def _npy_name(folder: str, name: str) -> str:
        return f"{name}.npy" if folder == "." else f"{folder}/{name}.npy"

    def _file_of(self, folder: str, name: str) -> SourceFile:
        prefix, format = "" if folder == "." else f"{folder}/", self.manifest.format
        if (npy := self._npy_name(folder, name)) in self.manifest.files:
            return SourceFile(name, 0, f"{self.out}/{npy}", 0, FORMATS["npy"])
        path = f"{self.out}/{prefix}{CONTAINERS[format]}"
        if format != "zarr":
            return SourceFile(name, 0, path, 0, FORMATS[format])
        return SourceFile(name, 0, f"{path}/{name}", 0, FORMATS[format], self._zarr_chunks.get((prefix, name), []))

    @cached_property
    def _zarr_chunks(self) -> dict[tuple[str, str], list[str]]:
        """The keys of each Zarr array's chunks, by what comes before its store's name and by its own name."""
        chunks: dict[tuple[str, str], list[str]] = {}
        for file in self.manifest.files:
            prefix, _, within = file.partition(f"{CONTAINERS['zarr']}/")
            name, _, key = within.partition("/")
            if key.startswith("c"):
                chunks.setdefault((prefix, name), []).append(key)
        return chunks

    def read(self, array: SourceArray, first: int, shape: Shape) -> Array:
        """A new array of the elements from `first` on, in C order."""
        if array.data_file:
            return self._mapped(array).reshape(-1)[first : first + math.prod(shape)].reshape(shape).copy()
        return self._decoded(array, [first], shape)[0]

    def take(self, array: SourceArray, rows: Ints, leading: int) -> Array:
        """A new array of these rows, which are counted through the first `leading` dimensions."""
        shape = array.shape[leading:]
        if array.data_file:
            return self._mapped(array).reshape(math.prod(array.shape[:leading]), *shape)[rows]
        return np.stack([self.read(array, row * math.prod(shape), shape) for row in rows.tolist()])

    def read_batches(self, array: SourceArray, numbers: list[int]) -> list[Array]:
        """An array for each of these batches, in new memory. If the output has none, each row is a batch of one."""
        shape = array.shape[1:] if self.leading == 2 else (1, *array.shape[1:])
        if not array.data_file:
            return self._decoded(array, [number * math.prod(shape) for number in numbers], shape)
        batches = self._mapped(array).reshape(array.shape[0], *shape)
        if batches.strides[0] * len(numbers) <= _SMALL_BYTES:
            return list(batches.take(numbers, axis=0))
        return [batches[number].copy() for number in numbers]

    def _mapped(self, array: SourceArray) -> Array:
        """An uncompressed array of this build, where it lies."""
        if (mapped := self._maps.get(array.data_file)) is None:
            try:
                mapped = self._maps.of(array)
            finally:
                self.check_same_build()
        memory, _ = mapped
        if memory.size() < array.offset + array.nbytes:  # reading the map there would kill the process
            self.refuse({os.path.relpath(array.file, self.out): "is truncated"})
        return np.ndarray(array.shape, array.dtype, memory, array.offset)

    def _decoded(self, array: SourceArray, firsts: list[int], shape: Shape) -> list[Array]:
        """A new array of this shape for each of these first elements."""
        blocks = [np.empty(shape, array.dtype) for _ in firsts]
        runs = [(array, first * block.itemsize, as_bytes(block).data) for first, block in zip(firsts, blocks)]
        try:
            self._decoders.decode(runs, slow=array.has_slow_chunks and len(runs) > 1)
        finally:
            self.check_same_build()
        return blocks

    def whole(self, folder: str, name: str) -> Array:
        array = self.stored(folder, name)
        return self.read(array, 0, array.shape)

    def pieces(self, part: PartInfo) -> Pieces:
        """A part's plan, read back from its sidecars."""
        names = [name for name in part.arrays if name.endswith((".lengths", ".starts")) or name.startswith("_")]
        return pieces_in({name: self.whole(part.path, name) for name in names}, self.settings)


def pieces_in(arrays: Mapping[str, Array], settings: Settings) -> Pieces:
    """The pieces of some consecutive rows, without filler, and with rows counted from the first.

    Original lengths are not read: the kept ones stand in for them.
    """
    if "_segments" in arrays:
        row, place, length, sequence, start = arrays["_segments"].T
        return Pieces(sequence, dict.fromkeys(settings.axes, Spans(length, start, length)), row - row[0], place)
    index = arrays["_index"].reshape(-1)
    rows = int(np.count_nonzero(index >= 0))
    spans = {}
    for name, field in settings.fields.items():
        for column, axis in enumerate(field.ragged.values()):
            length = arrays[f"{name}.lengths"].reshape(len(index), -1)[:rows, column]
            start = arrays.get(f"{name}.starts")
            if start is not None:
                start = start.reshape(len(index), -1)[:rows, column]
            spans[axis] = Spans(length, start, length)
    return Pieces(index[:rows], spans, np.arange(rows))
