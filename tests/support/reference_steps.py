"""The steps before the plan, in plain NumPy, from `channels` and `categories` to `sort_by` and the skips.

`columns` maps names to lists of arrays, or of lists of arrays for uneven lists. A field reads the column of its name,
or else its items are mappings that name columns.
"""

import numpy as np

from tests.support.reference import Reference


def reference_of(columns, policy, missing=(), lists=False):
    """The reference for what the steps make of these columns. `lists` says that they are stored as lists."""
    fields, real = policy["fields"], {}
    columns = dict(columns)
    for name, field in fields.items():
        if "channels" in field:
            columns[name] = [np.stack(row, -1) for row in zip(*(columns[channel] for channel in field["channels"]))]
        if "categories" in field:
            columns[name] = list(map(np.vectorize(field["categories"].index, [np.int64]), columns[name]))
    for name in fields.keys() & columns.keys():
        if isinstance(columns[name][0], list):
            columns[name], real[name] = _in_boxes(columns[name], fields[name].get("ignore", 0))
    examples = [dict(zip(columns, row)) for row in zip(*columns.values())]

    def after_steps(shorten):
        made = [
            _of_missing(example, fields) if number in missing else _after_steps(example, policy, shorten)
            for number, example in enumerate(examples)
        ]
        return {name: [example[name] for example in made] for name in fields}

    data = after_steps(policy.get("shorten", {}))
    return Reference(data, policy, after_steps({}) if "shorten" in policy else data, missing, real, lists)


def _in_boxes(documents, fill):
    """Each list of lists as the box that holds it, and which cells of that are real."""
    sample, boxes, real = next(one for lists in documents for one in lists), [], []
    for lists in documents:
        lengths = np.array(list(map(len, lists)), int)
        real.append(np.arange(lengths.max(initial=0)) < lengths[:, None])
        boxes.append(np.full((*real[-1].shape, *sample.shape[1:]), fill, sample.dtype))
        boxes[-1][real[-1]] = np.concatenate([sample[:0], *lists])
    return boxes, real


def _item_dtype(example, field):
    return next(example[item["from"]].dtype for item in field["concatenate"] if isinstance(item, dict))


def _of_missing(example, fields):
    empty = {name: np.zeros(0, _item_dtype(example, own)) for name, own in fields.items() if "concatenate" in own}
    return {name: _skipped((example | empty)[name], field, field["dims"]) for name, field in fields.items()}


def _after_steps(example, policy, shorten):
    items = [item for field in policy["fields"].values() for item in field.get("concatenate", ())]
    example = example | {
        name: _skipped(example[name], item, ["t"])
        for item in items
        if isinstance(item, dict)
        for name in (item["from"], *item.get("where", ()))
    }
    kept, made = _shortened(example, policy, shorten), dict(example)
    for name, field in policy["fields"].items():
        if "concatenate" in field:
            made[name] = _concatenated(example, field, kept)
            continue
        for mask in field.get("where", ()):
            made[name] = made[name].copy()
            made[name][~example[mask]] = field["ignore"]
    for axis, own in policy["axes"].items():
        if own.get("sort_by"):
            made = _sorted(made, policy, axis)
    return {name: _skipped(made[name], field, field["dims"]) for name, field in policy["fields"].items()}


def _skipped(sequence, settings, dims):
    if "skip_start" not in settings:
        return sequence
    first_axis = next(axis for axis in dims if axis != "_")
    kept = slice(settings["skip_start"], -settings["skip_end"] or None)
    return sequence[tuple(kept if axis == first_axis else slice(None) for axis in dims)]


def _shortened(example, policy, shorten):
    """The indices that each item keeps, with one element taken at a time."""
    fields = {name: field for name, field in policy["fields"].items() if "concatenate" in field}
    items = {
        name: [one if isinstance(one, int) else one["from"] for one in own["concatenate"]]
        for name, own in fields.items()
    }
    order = [item for own in items.values() for item in own]
    kept = {item: [0] if isinstance(item, int) else list(range(len(example[item]))) for item in order}
    while shorten:
        axes = {name: policy["axes"][field["dims"][0]] for name, field in fields.items()}
        limits = {
            name: a["buckets"][-1] if isinstance(a.get("buckets"), list) else a["length"] for name, a in axes.items()
        }
        long = [name for name in fields if sum(len(kept[item]) for item in items[name]) > limits[name]]
        listed = [item for name in long for item in items[name] if item in shorten]
        if not (able := [item for item in listed if len(kept[item]) > shorten[item]["keep_at_least"]]):
            break
        item = min(able, key=lambda item: (-len(kept[item]), len(example[item]), order.index(item)))
        kept[item].pop(-1 if shorten[item]["truncate"] == "keep_start" else 0)
    return kept


def _concatenated(example, field, kept):
    values, place = [], 0
    for item in field["concatenate"]:
        name, own, whole = (item, {}, [item]) if isinstance(item, int) else (item["from"], item, example[item["from"]])
        for at in kept[name]:
            flags = [example[mask][place + at] for mask in field.get("where", ())]
            flags += [example[mask][at] for mask in own.get("where", ())]
            values.append(own.get("fill", whole[at]) if all(flags) else field["ignore"])
        place += len(whole)
    return np.array(values, _item_dtype(example, field))


def _sorted(example, policy, axis):
    """Stable, with NaN last. Elements beyond the key's length, which `tolerance` cuts off, stay where they are."""
    axes, example = policy["axes"], dict(example)
    keys = example[axes[axis]["sort_by"]].tolist()
    known = [at for at, key in enumerate(keys) if key == key]
    order = sorted(known, key=keys.__getitem__, reverse=axes[axis]["descending"])
    order += [at for at, key in enumerate(keys) if key != key]
    for name, field in policy["fields"].items():
        for dim, used in enumerate(field["dims"]):
            if used != "_" and axis in (used, axes[used]["follows"]):
                rest = range(len(keys), example[name].shape[dim])
                example[name] = example[name].take(np.array([*order, *rest], int), dim)
    return example
