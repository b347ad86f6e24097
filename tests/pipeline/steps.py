"""Add steps to a draw. Each function may change the columns and the policy, and passes over what it cannot suit."""

import numpy as np

from tests.padding.cases import numbers
from tests.pipeline.layouts import IGNORE, draw_field
from tests.support.reference_pieces import THINNING

KEYS = {
    "float64": [0.0, -0.0, 1.5, -2.0, 2.0**60, 2.0**60 + 256, 1e-300, np.inf, np.nan],
    "int64": [-5, 0, 3, 2**62, -(2**62)],
}


def ragged_dims(field):
    return [dim for dim, axis in enumerate(field["dims"]) if axis != "_"]


def _shortest(columns, policy, axis):
    """Each sequence's length on an axis."""
    uses = [
        (name, dim) for name, own in policy["fields"].items() for dim, used in enumerate(own["dims"]) if used == axis
    ]
    return np.min([[sequence.shape[dim] for sequence in columns[name]] for name, dim in uses], axis=0)


def _is_packed(policy):
    return any("pack" in axis for axis in policy["axes"].values())


def _mask(dice, shape):
    return np.asarray(dice.rng.random(shape) < 0.8)


def add_uneven_lists(dice, columns, policy):
    axes = policy["axes"]
    outer = dice.pick(*axes)
    governing = axes[axes[outer]["follows"] or outer]
    if _is_packed(policy) or governing.get("truncate") in ("split", *THINNING) or governing.get("sort_by"):
        return
    cell, dtype = dice.pick((), (), (2,)), dice.pick("int16", "int64", "float32")
    counts = _shortest(columns, policy, outer)
    documents = [[numbers(dice.rng, (dice.upto(4), *cell), dtype) for _ in range(count)] for count in counts]
    if all(len(set(map(len, lists))) < 2 for lists in documents):
        return
    field = draw_field(dice, [outer, "words", *"_" * len(cell)], dtype, False) | {"pad_mode": "constant"}
    if dice.chance(0.5):
        field |= {"ignore": IGNORE, "if_no_target": dice.pick("drop", "keep")}
    columns["lists"], policy["fields"]["lists"] = documents, field
    axes["words"] = {"follows": False, "length": "longest"}
    if dice.chance(0.7):
        axes["words"] |= {"length": dice.upto(4, 1), "truncate": "keep_start"}


def add_sort(dice, columns, policy):
    axes = policy["axes"]
    axis = dice.pick(*(name for name in axes if not axes[name]["follows"]))
    if any(other["follows"] == axis for other in axes.values()):
        lengths = _shortest(columns, policy, axis)
        for name, field in policy["fields"].items():
            followers = [dim for dim in ragged_dims(field) if axes[field["dims"][dim]]["follows"] == axis]
            if any([one.shape[dim] for one in columns[name]] != lengths.tolist() for dim in followers):
                return
    dtype = dice.pick(*KEYS)
    columns["key"] = [dice.rng.choice(np.array(KEYS[dtype], dtype), size) for size in _shortest(columns, policy, axis)]
    policy["fields"]["key"] = {"dims": [axis]}
    axes[axis] |= {"sort_by": "key", "descending": dice.chance(0.5)}


def add_items(dice, columns, policy):
    """Make the two fields on the axis t of the same items, as a prompt and a reply make tokens and labels."""
    fields, axis = policy["fields"], policy["axes"]["t"]
    if axis.get("sort_by") or "lists" in fields:
        return
    sizes, dtype = list(map(len, columns.pop("tokens"))), dice.pick("int16", ">i4", "int64")
    del columns["mel"]
    parts = dice.rng.multinomial(sizes, [0.4, 0.4, 0.2]).T
    columns |= {name: [numbers(dice.rng, size, dtype) for size in own] for name, own in zip("abc", parts)}
    order = dice.pick(["a", "b"], [1, "a", "b", 2], ["a", "c", 3, "c", "b"], ["b"])
    tokens = [item if isinstance(item, int) else {"from": item} for item in order]
    labels = [dice.pick(item, IGNORE) if isinstance(item, int) else {"from": item} for item in order]
    for item in labels:
        if item == {"from": "a"} and dice.chance(0.6):
            item["fill"] = IGNORE
        elif item == {"from": "b"} and dice.chance(0.6):
            item["where"], columns["of_b"] = ["of_b"], [_mask(dice, len(one)) for one in columns["b"]]
    packed = _is_packed(policy)
    fields["tokens"] = draw_field(dice, ["t"], dtype, packed) | {"concatenate": tokens}
    fields["mel"] = draw_field(dice, ["t"], dtype, packed) | {"concatenate": labels, "ignore": IGNORE}
    fields["mel"]["if_no_target"] = dice.pick("drop", "keep")
    if dice.chance(0.3):
        totals = sum(np.ones(len(sizes), int) if isinstance(one, int) else parts["abc".index(one)] for one in order)
        fields["mel"]["where"] = ["one", "two"][: dice.upto(2, 1)]
        columns |= {name: [_mask(dice, total) for total in totals] for name in fields["mel"]["where"]}
    for name in set("abc").difference(order):
        del columns[name]
    listed = [name for name in "abc" if name in order and dice.chance(0.7)]
    if listed and axis.get("truncate") not in ("split", None):
        ends = ("keep_start", "keep_end")
        policy["shorten"] = {name: {"truncate": dice.pick(*ends), "keep_at_least": dice.upto(4, 1)} for name in listed}


def add_skips(dice, columns, policy):
    """Skip what is added to one field, or equally many elements of every field on an axis, each at its own ends."""
    axes, fields = policy["axes"], policy["fields"]
    axis = dice.pick(*axes)
    if any(own["follows"] or own.get("tolerance") for own in axes.values()) or "lists" in fields:
        return
    on_axis = {name: field for name, field in fields.items() if axis in field["dims"]}
    able = {name: field for name, field in on_axis.items() if field["dims"][ragged_dims(field)[0]] == axis}
    count = dice.upto(3, 1)

    def skips():
        return {"skip_start": (start := dice.upto(count)), "skip_end": count - start}

    if "concatenate" in fields["tokens"] and "where" not in fields["mel"] and dice.chance(0.6):
        of_b = skips()
        for field in (fields["tokens"], fields["mel"]):
            for item in [item for item in field["concatenate"] if isinstance(item, dict) and item["from"] == "b"]:
                item |= of_b
    elif "shorten" in policy or not able:
        return
    elif able == on_axis and dice.chance(0.6):
        for field in able.values():
            field |= skips()
    elif not axes[axis].get("sort_by") and "concatenate" not in fields["tokens"]:
        name = dice.pick(*able)
        fields[name] |= (own := skips())
        ends = [tuple(own.values()) if used == axis else (0, 0) for used in fields[name]["dims"]]
        columns[name] = [np.pad(sequence, ends, constant_values=1) for sequence in columns[name]]


def add_categories(dice, columns, policy):
    for name, field in policy["fields"].items():
        if name not in ("key", "lists") and "concatenate" not in field and columns[name][0].dtype.kind in "iu":
            names = np.unique(
                np.concatenate([[IGNORE, 0], *columns[name]], axis=None).astype(int)
            )  # 0 if it is missing
            field["categories"] = dice.rng.permutation([*names, -3, *dice.pick([], [2**40])]).tolist()


def add_channels(dice, columns, policy):
    """Store each place on a field's last dimension as a column of its own."""
    for name, field in policy["fields"].items():
        dims, masks = field["dims"], field.get("where", ())
        if name == "lists" or dims.count("_") != 1 or dims[-1] != "_":
            continue
        if all(columns[mask][0].ndim == len(dims) - 1 for mask in masks):
            whole = columns.pop(name)
            field["channels"] = [f"{name}_{letter}" for letter in "vwxyz"[: whole[0].shape[-1]]]
            columns |= {own: [one[..., at].copy() for one in whole] for at, own in enumerate(field["channels"])}


def add_masks(dice, columns, policy):
    for name, field in policy["fields"].items():
        if "ignore" in field and "concatenate" not in field and name != "lists" and ragged_dims(field):
            ndim = dice.pick(1, len(field["dims"])) if ragged_dims(field) == [0] else len(field["dims"])
            field["where"] = [f"of_{name}"]
            columns[f"of_{name}"] = [_mask(dice, sequence.shape[:ndim]) for sequence in columns[name]]


def add_scaling(dice, columns, policy):
    """`normalize` holds the statistics themselves, until they are saved."""
    for name, field in policy["fields"].items():
        if name in ("key", "lists") or "concatenate" in field:
            continue
        stored, ragged = columns[name][0], ragged_dims(field)
        if np.dtype(field.get("dtype", stored.dtype)).kind != "f" or stored.dtype.kind == "c":
            continue
        if (ragged or stored.ndim < 2) and dice.chance(0.8):
            shape = [size for dim, size in enumerate(stored.shape) if dim not in ragged]
            mean, std = dice.rng.random(shape) * 99, dice.rng.choice([0, 0.5, 3], shape)
            field["normalize"] = {"mean": np.asarray(mean).tolist(), "std": np.asarray(std).tolist()}
        if stored.dtype.kind == "f" and dice.chance(0.5):
            field["fill_nan"] = 0.5
            for sequence in columns[name]:
                sequence[dice.rng.random(sequence.shape) < 0.2] = np.nan
