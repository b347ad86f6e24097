"""`padcli init`: a commented policy with all that depends on the data stated."""

import re
from collections.abc import Sequence
from typing import Any

from padcli.base.words import counted
from padcli.columns.table import Table
from padcli.jobs.pad import dry_planner
from padcli.policy.names import INPUT_IDS, LOSS_MASKS, is_labels
from padcli.policy.render import as_yaml, inline
from padcli.policy.settings import FIXED
from padcli.policy.stated import Policy
from padcli.workers import Workers

_ABOUT_FIELDS = "In dims, a word is a ragged axis and _ is fixed. Also: pad_value, pad_mode, mask, positions."
_ABOUT_AXES = (
    "A sequence longer than length is an error, unless you set truncate, as to keep_start, keep_end or split.\n"
    "Also: max_length, pad_side, multiple_of, buckets, pack, follows."
)
_MOST_CLASSES = 1000
_HINTS = {
    "batch": "batch: {size: 32, order: shuffle}",
    "output": "output: {format: zarr}   # or hdf5; the default is npy",
}
Fields = dict[str, dict[str, Any]]  # as the policy has them


def init(sources: Sequence[str], policy: Policy, workers: Workers) -> str:
    """The text of a policy that fits these sources."""
    with dry_planner(sources, policy, workers) as planner:
        survey, plan = planner.survey, planner.plan()
    document = survey.pinned_policy(plan.limits, plan.buckets)
    title = f"A policy from {counted(plan.sequences, 'sequence')}, for: padcli pad SOURCE -o OUT -c FILE"
    comments: dict[tuple[str, ...], str] = {
        ("fields",): "\n".join([title, *survey.table.notes, _ABOUT_FIELDS]),
        ("axes",): _ABOUT_AXES,
    }
    for name, field in survey.fields.items():
        comments["fields", name] = f"({', '.join(map(str, field.shape))}), {survey.table.columns[name].origin.layout}"
    offers = [offer(document["fields"], survey.table) for offer in (_channels, _folder_label, _chat_labels)]
    for name, report in plan.axes.items():
        padding = report.padding_share(sum(part.rows * part.widths[name] for part in plan.parts))
        lost = counted(report.lost, "element") if report.lost else "nothing"
        comments["axes", name] = f"{padding} padding, {lost} lost"
    hints = [f"# {hint}" for key, hint in _HINTS.items() if key not in document]
    text = as_yaml(document, comments, {"fields": "\n".join(filter(None, offers))})
    return "\n".join([text, "", *hints]) if hints else text


def _offer(purpose: str, name: str, settings: dict[str, Any], fields: Fields) -> str:
    """A field that padcli does not make unless it is asked to, as two lines of comment."""
    while name in fields:
        name += "2"
    return f"{purpose}:\n{name}: {inline(settings)}"


def _split(pattern: str) -> tuple[str, str]:
    """All but the last name of a pattern, and that name. A unit such as (m/s) belongs to it."""
    *folders, name = re.split(r"/(?![^(\[]*[)\]])", pattern)
    return "/".join(folders), name


def _channels(fields: Fields, table: Table) -> str | None:
    """The most columns of floats that are read alike, as one field."""
    alike: dict[str, list[str]] = {}
    for name, field in fields.items():
        folder, column = _split(field.get("from", "{}"))
        is_flat = len(field["dims"]) == 1 == table.columns[name].shapes.shape[1] and field["dims"] != [FIXED]
        if is_flat and field["dtype"].startswith("float") and "{" not in column and "channels" not in field:
            alike.setdefault(inline(field | {"from": folder}), []).append(name)
    if len(names := max(alike.values(), key=len, default=[])) < 2:
        return None
    first, columns = fields[names[0]], [_split(fields[name]["from"])[1] for name in names]
    settings = {"from": _split(first["from"])[0], "channels": columns}
    settings |= {key: value for key, value in first.items() if key != "from"} | {"dims": [*first["dims"], FIXED]}
    settings = {key: value for key, value in settings.items() if value != ""}
    return _offer("These columns as one field, which can take the place of theirs", "features", settings, fields)


def _folder_label(fields: Fields, table: Table) -> str | None:
    """A label from the folders that the first field's files lie in, if words name them."""
    name, field = next(iter(fields.items()))
    if any("placeholder" in other for other in fields.values()):
        return None
    for word, texts in table.columns[name].origin.matched().items():
        classes, is_folder = sorted(set(texts)), f"{{{word}}}" in field.get("from", "").split("/")[:-1]
        if is_folder and 1 < len(classes) < min(len(table), _MOST_CLASSES) and not all(map(str.isdigit, classes)):
            return _offer(
                "A label from the folder's name", "label", {"placeholder": word, "categories": classes}, fields
            )
    return None


def _chat_labels(fields: Fields, table: Table) -> str | None:
    """Labels that copy the tokens, where a mask says that they are targets."""
    mask = next((fields[name] for name in LOSS_MASKS if name in fields), {})
    if "from" not in mask or INPUT_IDS not in fields or any(is_labels(name, is_ragged=False) for name in fields):
        return None
    settings = {key: value for key, value in fields[INPUT_IDS].items() if key not in ("dtype", "pad_value")}
    return _offer("Labels that train only where the mask is true", "labels", settings | {"where": mask["from"]}, fields)
