"""Folders in which only some tables are data: Hugging Face's datasets, and LeRobot's."""

import json
from collections.abc import Mapping
from typing import Any

from padcli.formats.listing import FolderEntries, in_walking_order


def read_folder(folder: str, is_file: Mapping[str, bool], in_container: bool) -> FolderEntries | None:
    if "_data_files" in (state := _json_object(f"{folder}/state.json")):  # from save_to_disk
        shards = [entry["filename"] for entry in state["_data_files"]]
        others = [name for name in in_walking_order(is_file) if not name.endswith((".arrow", "dataset_info.json"))]
        return FolderEntries(list(dict.fromkeys(shards + others)), ["state.json"])
    if isinstance(splits := _json_object(f"{folder}/dataset_dict.json").get("splits"), list):
        return FolderEntries(in_walking_order(is_file.keys() - {"dataset_dict.json"}), splits=list(map(str, splits)))
    if "dataset_info.json" in is_file:  # in the cache of load_dataset
        caches = {name for name in is_file if name.startswith("cache-") and name.endswith(".arrow")}
        return FolderEntries(in_walking_order(is_file.keys() - caches - {"dataset_info.json"}))
    if "codebase_version" in _json_object(f"{folder}/meta/info.json"):
        return FolderEntries(in_walking_order(is_file.keys() - {"meta"}), has_episodes=True)
    return None


def _json_object(file: str) -> dict[str, Any]:
    """Empty unless the file is one, since other programs use these names too."""
    try:
        with open(file, "rb") as opened:
            content = json.load(opened)
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
