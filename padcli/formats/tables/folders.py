"""Folders in which only some tables are data: Hugging Face's datasets, LeRobot's, Delta Lake's and Iceberg's."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from padcli.base.words import shown
from padcli.formats.conversions import saving
from padcli.formats.listing import FolderEntries, in_walking_order

_CACHED_SHARD = re.compile(r".*?-([\w.]+)(?:-[0-9]{5}-of-[0-9]{5})?\.arrow")  # a split has no hyphen in its name
_ICEBERG_METADATA = re.compile(r"(?:v([0-9]+)|([0-9]+)-[-0-9a-f]{36})(?:\.gz)?\.metadata\.json")


def read_folder(folder: str, is_file: Mapping[str, bool], in_container: bool) -> FolderEntries | None:
    if "_data_files" in (state := _json_object(f"{folder}/state.json")):  # from save_to_disk
        shards = [entry["filename"] for entry in state["_data_files"]]
        names = _without_stale_splits(folder, is_file, [])
        others = [name for name in names if not name.endswith((".arrow", "dataset_info.json"))]
        return FolderEntries(list(dict.fromkeys(shards + others)), ["state.json"])
    if isinstance(splits := _json_object(f"{folder}/dataset_dict.json").get("splits"), list):
        names = _without_stale_splits(folder, is_file, splits)
        return FolderEntries(names, ["dataset_dict.json"], splits={str(split): str(split) for split in splits})
    if "dataset_info.json" in is_file:  # in the cache of load_dataset
        caches = {name for name in is_file if name.startswith("cache-") and name.endswith(".arrow")}
        names = in_walking_order(is_file.keys() - caches - {"dataset_info.json"})
        return FolderEntries(names, splits=_cached_splits(folder, names))
    if "codebase_version" in _json_object(f"{folder}/meta/info.json"):
        return FolderEntries(in_walking_order(is_file.keys() - {"meta"}), has_episodes=True)
    return None


def _without_stale_splits(folder: str, is_file: Mapping[str, bool], splits: list[str]) -> list[str]:
    """The entries to walk. Saving over a `DatasetDict` removes none of the folders of its splits."""
    if "dataset_dict.json" not in is_file:
        return in_walking_order(is_file)
    names = in_walking_order(is_file.keys() - {"dataset_dict.json"})
    return [name for name in names if name in splits or not os.path.exists(f"{folder}/{name}/state.json")]


def _cached_splits(folder: str, names: list[str]) -> dict[str, str]:
    """The split of each of these files that has one."""
    splits = _json_object(f"{folder}/dataset_info.json").get("splits")
    if not isinstance(splits, dict):
        return {}
    return {name: found[1] for name in names if (found := _CACHED_SHARD.fullmatch(name)) and found[1] in splits}


class LoggedTable(NamedTuple):
    """A table whose folder keeps the files of deleted and rewritten rows. Only its log says which are live."""

    folder: str
    kind: str  # with its article
    imports: str  # the Python that reads its live rows
    rows: str

    def export(self) -> str:
        """The advice that saves the live rows in a new folder."""
        return saving(self.imports, [f"data = {self.rows}"])


def logged_table_at(folder: str) -> LoggedTable | None:
    """The Delta Lake or Iceberg table that this folder is, if any."""
    if os.path.isdir(f"{folder}/_delta_log"):
        rows = f"DeltaTable({shown(folder)!r}).to_pyarrow_table(engine='datafusion')"  # which heeds deletion vectors
        return LoggedTable(folder, "a Delta Lake table", "from deltalake import DeltaTable", rows)
    try:
        names = os.listdir(f"{folder}/metadata")
    except OSError:
        return None
    versions = [(int(found[1] or found[2]), name) for name in names if (found := _ICEBERG_METADATA.fullmatch(name))]
    if not versions:
        return None
    newest = shown(f"{folder}/metadata/{max(versions)[1]}")
    rows = f"StaticTable.from_metadata({newest!r}).scan().to_arrow()"
    return LoggedTable(folder, "an Iceberg table", "from pyiceberg.table import StaticTable", rows)


def _json_object(file: str) -> dict[str, Any]:
    """Empty unless the file is one, since other programs use these names too."""
    try:
        with open(file, "rb") as opened:
            content = json.load(opened)
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
