"""manifest.json: what an output holds, and the checksum of every file in it."""

import json
import os
from typing import Any

import xxhash

from padcli.errors import DataError
from padcli.filenames import MANIFEST
from padcli.version import __version__

FORMAT_VERSION = 1

Manifest = dict[str, Any]


def sealed(manifest: Manifest) -> Manifest:
    """With a checksum of its own."""
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return content | {"checksum": xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())}


def as_json(document: dict[str, Any]) -> str:
    """Two levels are spread over lines, so that each part, file or field has one."""

    def spread(value: Any) -> str:
        if isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()) + "\n }"
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f" {json.dumps(key)}: {spread(value)}" for key, value in document.items()) + "\n}"


def read_manifest(out: str) -> Manifest:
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
        if sealed(manifest) != manifest or not all(map(is_inside, manifest["files"])):
            raise ValueError
    except DataError:
        raise
    except FileNotFoundError:
        raise DataError(
            f"{out} has no {MANIFEST}, so it is not a finished output. Check the path, or run padcli pad to make it."
        ) from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give the folder that padcli pad wrote.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DataError(f"{path} is damaged, edited or not padcli's. Restore it, or run padcli pad again.") from None
    return dict(manifest)


def is_inside(name: object) -> bool:
    """Whether a recorded name can only mean something in OUT."""
    return isinstance(name, str) and "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
