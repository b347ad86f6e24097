"""manifest.json: what an output holds, and the XXH3 checksum of each block of every file in it."""

import json
import os
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import xxhash
from msgspec import Struct

from padcli.base.disk import MANIFEST
from padcli.base.stamps import SourcesInfo
from padcli.errors import DataError, refuse_url
from padcli.plan.pieces import AxisReport
from padcli.policy.settings import Format, Settings
from padcli.version import __version__

BLOCK_BYTES = 2**25  # of stretches that no task wrote
_READ_BYTES = 2**18
FORMAT_VERSION = 3


class FileRecord(Struct):
    """A file's entry in the manifest."""

    size: int
    xxh3: list[list[int | str]]  # the end and the checksum of each block

    def blocks(self, file: str) -> list["Block"]:
        starts = [0, *(int(stop) for stop, _ in self.xxh3)]
        return [Block(file, start, int(stop), str(checksum)) for start, (stop, checksum) in zip(starts, self.xxh3)]


class Block(NamedTuple):
    """A stretch of a file, and its checksum."""

    file: str  # from OUT
    start: int
    stop: int
    checksum: str


def checksum_of(path: str, start: int, stop: int) -> str:
    """The checksum of a stretch of a file."""
    hasher = xxhash.xxh3_64()
    buffer = memoryview(bytearray(min(_READ_BYTES, stop - start)))
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(buffer[: stop - start]):
            hasher.update(buffer[:count])
            start += count
    return hasher.hexdigest()


def read_back(folder: str, file: str, start: int, stop: int) -> list[Block]:
    """The blocks of a stretch that no task reported."""
    edges = [*range(start, stop, BLOCK_BYTES), stop]
    return [Block(file, low, high, checksum_of(f"{folder}/{file}", low, high)) for low, high in pairwise(edges)]


def completed(folder: str, file: str, blocks: Iterable[Block]) -> FileRecord:
    """A finished file's record. What no block covers, such as a header, is read back."""
    size = os.path.getsize(f"{folder}/{file}")
    covered: list[Block] = []
    end = 0
    for block in sorted(blocks):
        covered += [*read_back(folder, file, end, block.start), block]
        end = block.stop
    covered += read_back(folder, file, end, size)
    return FileRecord(size, [[block.stop, block.checksum] for block in covered])


class ArrayInfo(Struct):
    """An array's entry in the manifest."""

    shape: list[int]
    dtype: str


class PartInfo(Struct):
    """A part's entry in the manifest."""

    path: str
    rows: int
    widths: dict[str, int]
    arrays: dict[str, ArrayInfo]


class Manifest(Struct, omit_defaults=True):
    """The contents of manifest.json. A dry run's has no sources, files or checksum."""

    format_version: int
    padcli: str
    format: Format
    policy: dict[str, Any]
    sequences: int
    rows: int
    dropped: int
    dropped_by: dict[str, int]
    batches: int | None
    bytes: int
    axes: dict[str, AxisReport]
    parts: list[PartInfo]
    notes: list[str]
    targets: dict[str, int] = {}
    targets_lost: dict[str, int] = {}
    nans_filled: dict[str, int] = {}
    statistics: dict[str, dict[str, Any]] = {}  # the mean and std of each field with `normalize`
    packed_already: bool = False
    sources: SourcesInfo | None = None
    files: dict[str, FileRecord] = {}
    checksum: str = ""

    def settings(self) -> Settings:
        return msgspec.convert(self.policy, Settings)

    def as_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document

    def sealed(self) -> "Manifest":
        return msgspec.structs.replace(self, checksum=with_checksum(self.as_dict())["checksum"])


def with_checksum(document: dict[str, Any]) -> dict[str, Any]:
    """The document, with the checksum of all its other keys under `checksum`."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    return content | {"checksum": xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())}


def as_json(document: dict[str, Any]) -> str:
    """The document as JSON, with a line for each part, file or field."""

    def spread(value: Any) -> str:
        if isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()) + "\n }"
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        return json.dumps(value)

    if not document:
        return "{}"
    return "{\n" + ",\n".join(f" {json.dumps(key)}: {spread(value)}" for key, value in document.items()) + "\n}"


def read_manifest(out: str) -> Manifest:
    """The manifest of an output, checked against its checksum."""
    refuse_url(out, "output")
    path = os.path.join(out, MANIFEST)
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        version = manifest["format_version"]
        if version > FORMAT_VERSION:
            raise DataError(
                f"{path} has format_version {version}, and padcli {__version__} reads up to {FORMAT_VERSION}. "
                "Upgrade padcli."
            )
        if with_checksum(manifest) != manifest or not all(map(is_inside, manifest["files"])):
            raise ValueError
        return msgspec.convert(manifest, Manifest)
    except DataError:
        raise
    except FileNotFoundError:
        raise DataError(
            f"{out} has no {MANIFEST}, so it is not a finished output. Check the path, or run padcli pad to make it."
        ) from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give the folder that padcli pad wrote.") from None
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
        raise DataError(f"{path} is damaged, edited or not padcli's. Restore it, or run padcli pad again.") from None


def is_inside(name: object) -> bool:
    """Whether a recorded name can only mean something in OUT."""
    return isinstance(name, str) and "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
