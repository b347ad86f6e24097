"""Zarr 3 output. Every chunk is written, so that a lost one can be told from padding."""

import json
import os
import sys
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numcodecs
import xxhash

from padcli.base.arrays import Array, Shape, as_bytes
from padcli.base.disk import in_background, open_in_place, sync
from padcli.base.tiling import Tile
from padcli.kernel.output_arrays import ArrayForm, OutputArray
from padcli.outputs.fill import FilePlan, Workspace, WriteTask, painted_chunks, tile_groups
from padcli.outputs.manifest import Block

_SYNC_THREADS = 8  # a file system commits the syncs that wait together as one
_CODECS: dict[str, dict[str, Any]] = {
    "blosc": {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0},
    "zstd": {"level": 3, "checksum": False},
    "gzip": {"level": 4},
}


def plan_zarr(store: str, arrays: list[OutputArray], codec: str, workspace: Workspace) -> FilePlan:
    """Plan a store with these arrays, and write its metadata."""
    nodes: dict[str, dict[str, Any]] = {store: {"node_type": "group"}}
    names = {array.name for array in arrays}
    for array in arrays:
        # xarray would take an array that has a dimension's name for its coordinates.
        dims = [f"{dim}.axis" if dim in names else dim for dim in array.dims]
        nodes[f"{store}/{array.name}"] = _metadata(array, codec) | {"dimension_names": dims}
    for node, about in nodes.items():
        os.makedirs(f"{workspace.staging}/{node}", exist_ok=True)
        text = json.dumps({"zarr_format": 3, **about, "attributes": {}}, indent=2)
        with open(f"{workspace.staging}/{node}/zarr.json", "wb") as file:
            file.write(text.encode())
    tasks = [
        WriteTask(array, numbers, _Chunks(workspace.staging, f"{store}/{array.name}", codec, workspace.direct))
        for array in arrays
        for numbers in tile_groups(array.tiling)
    ]
    documents = [f"{node}/zarr.json" for node in nodes]
    return FilePlan(documents, tasks, unsynced=documents)


def _metadata(array: OutputArray, codec: str) -> dict[str, Any]:
    dtype = array.dtype
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": sys.byteorder}}]
    if codec != "none":
        sized = {"typesize": dtype.itemsize} if codec == "blosc" else {}
        codecs.append({"name": codec, "configuration": _CODECS[codec] | sized})
    return {
        "node_type": "array",
        "shape": array.shape,
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": array.tiling.chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": {"b": False, "f": 0.0, "c": [0.0, 0.0]}.get(dtype.kind, 0),
        "codecs": codecs,
    }


def chunk_names(store: str, array: ArrayForm) -> list[str]:
    """The name of each of an array's chunk files, from OUT."""
    tiling = array.tiling
    return [_chunk_name(f"{store}/{array.name}", tiling.tile(number).place) for number in range(tiling.tiles)]


def _chunk_name(folder: str, place: Shape) -> str:
    return "/".join([folder, "c", *map(str, place)])


def _encoded(cells: Array, codec: str) -> Any:
    """A chunk's bytes as they are stored."""
    settings = _CODECS.get(codec, {})
    if codec == "blosc":
        numcodecs.blosc.use_threads = False  # the workers already fill the cores
        return numcodecs.Blosc(settings["cname"], settings["clevel"], numcodecs.Blosc.SHUFFLE).encode(cells)
    if codec == "zstd":
        return numcodecs.Zstd(settings["level"]).encode(cells)
    if codec == "gzip":
        import deflate

        return deflate.gzip_compress(as_bytes(cells).data, settings["level"])
    return as_bytes(cells).data


class _Chunks(NamedTuple):
    """A sink with a file for each tile."""

    staging: str
    folder: str
    codec: str
    large: bool  # whether the output is large and on a disk, so that syncing beside the painting pays

    def write(self, array: OutputArray, tiles: list[Tile]) -> list[Block]:
        self._make_folders(tiles)
        blocks = []
        with in_background(_SYNC_THREADS if self.large else 0) as submit:
            for tile, chunk in zip(tiles, painted_chunks(array, tiles)):
                name, data = _chunk_name(self.folder, tile.place), _encoded(chunk, self.codec)
                with open_in_place(f"{self.staging}/{name}") as file:
                    file.write(data)
                submit(partial(sync, f"{self.staging}/{name}"))
                blocks.append(Block(name, 0, len(data), xxhash.xxh3_64_hexdigest(data)))
        return blocks

    def _make_folders(self, tiles: list[Tile]) -> None:
        """Make the tiles' folders, but none above the array's: a task that outlives its run must leave no litter."""
        for place in sorted({tile.place[:depth] for tile in tiles for depth in range(len(tile.place))}):
            with suppress(FileExistsError):
                os.mkdir(f"{self.staging}/{_chunk_name(self.folder, place)}")
