"""Draw fields and their axes, with any cut, window, packing and batching."""

import math

import numpy as np

from tests.padding.cases import numbers
from tests.support.reference_pieces import THINNING
from tests.support.reference_steps import reference_of

DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    ">u2",
    "int32",
    ">i4",
    "int64",
    "uint64",
    "float16",
    "float32",
    ">f8",
    "c16",
]
LAYOUTS = [["t"], ["t"], ["t", "_"], ["_", "t"], ["_", "t", "_"]]
MIXED = [["u"], ["t", "u"], ["u", "_", "t"], ["t", "t"], ["t", "t", "_"], ["u", "_"], [], ["_"]]
CUTS = ["keep_start", "keep_end", "keep_center", "random"]


IGNORE = 7


def draw_fields(dice, files, count, longest, plain=False):
    """`(columns, policy)`, with a field for each column. If `plain`, the axis t has two fields of one dimension."""
    packed = dice.chance(0.25)
    layouts = [dice.pick(*LAYOUTS, *([] if packed else MIXED[:5] * (longest < 500))) for _ in range(dice.upto(2, 1))]
    layouts = [["t"], ["t"]] if plain else layouts
    layouts += [dice.pick(*MIXED[5:])] * (not packed and dice.chance(0.3))
    names = list(dict.fromkeys(axis for dims in layouts for axis in dims if axis != "_"))
    axes = {name: _axis(dice, name, names, longest, files, packed) for name in names}
    if plain:
        axes["t"] = _axis(dice, "t", names, longest, files, packed, rules=("stated",)) | {"tolerance": 0}
    least = dice.pick(0, 1, 1, longest)
    lengths = {name: dice.rng.integers(least, longest + 1, count) for name in names}
    if len(names) > 1 and not plain and dice.chance(0.5):
        leader, follower = dice.pick(names, names[::-1])
        axis = {"follows": leader, "times": dice.upto(3, 1), "plus": dice.upto(2), "tolerance": dice.pick(0, 3)}
        axes[follower], axes[leader] = axis, _axis(dice, leader, [leader], longest, files, packed) | {"tolerance": 0}
        if axes[leader].get("truncate") in THINNING:
            axis |= {"times": 1, "plus": 0, "tolerance": 0}
        shortfall = dice.rng.integers(0, axis["tolerance"] + 1, count)
        lengths[follower] = np.maximum(axis["times"] * lengths[leader] + axis["plus"] - shortfall, 0)
    columns, fields = {}, {}
    for name, dims in zip(["tokens", "mel", "label"], layouts):
        sizes = [np.full(count, dice.pick(1, 2, 3, 5)) if axis == "_" else lengths[axis] for axis in dims]
        for dim, axis in enumerate(dims):
            if axis != "_":
                sizes[dim] = sizes[dim] + dice.rng.integers(0, axes[axis].get("tolerance", 0) + 1, count)
        dtype = dice.pick(*DTYPES)
        columns[name] = [numbers(dice.rng, [size[n] for size in sizes], dtype) for n in range(count)]
        fields[name] = draw_field(dice, dims, dtype, packed)
        if dtype != "bool" and dice.chance(0.3):
            fields[name] |= {"ignore": IGNORE, "if_no_target": dice.pick("drop", "drop", "keep")}
            if dice.chance(0.5):
                del fields[name]["pad_value"]
            for sequence in columns[name]:
                sequence[dice.rng.random(sequence.shape) < 0.7] = IGNORE
    return columns, {"fields": fields, "axes": axes, "seed": dice.upto(9)}


def _axis(dice, name, names, longest, files, packed, rules=None):
    axis = {"follows": False, "multiple_of": dice.pick(1, 1, 2, 3, 8), "min_length": dice.pick(0, 0, 0, 5)}
    axis |= {key: 2 for key in ("tolerance", "drop_shorter_than") if dice.chance(0.15)}
    step = axis["multiple_of"]
    stated = step * math.ceil(max(dice.upto(longest + 3, longest // 8 + 1), axis["min_length"]) / step)
    if packed:
        axis |= {"length": stated, "pack": dice.pick(True, "concat", "concat", {"max_per_row": dice.upto(3, 1)})}
    else:
        rule = dice.pick(
            *rules or ["longest", "stated", "stated", dice.pick("p50", "p87.5", "p100"), *["batch"] * files]
        )
        axis |= {"length": stated if rule == "stated" else rule, "pad_side": dice.pick("right", "left", "both")}
        if name != names[0] and dice.chance(0.3):
            axis |= {"length": {"same_as": names[0]}, "multiple_of": 1, "min_length": 0}
        elif files and name == names[-1 if dice.chance(0.3) else 0] and axis["length"] != "batch" and dice.chance(0.5):
            axis["buckets"] = dice.upto(4, 1)
            if axis["length"] == stated and dice.chance(0.5):
                axis["buckets"] = sorted({stated, *(max(stated - step * k, stated % step + 5 * step) for k in (1, 4))})
                axis["length"] = dice.pick("longest", axis["buckets"][-1])
    capped = isinstance(axis["length"], str) and not isinstance(axis.get("buckets"), list) and dice.chance(0.4)
    if capped:
        axis["max_length"] = stated
    limited = axis["length"] not in ("longest", "batch") or isinstance(axis.get("buckets"), list) or capped
    if limited and axis.get("pack") != "concat":
        axis["truncate"] = dice.pick(*CUTS, *THINNING, "drop", "split", "split")
    return axis


def draw_field(dice, dims, dtype, packed):
    field, ragged = {"dims": dims}, sum(axis != "_" for axis in dims)
    if dice.chance(0.3):
        field["dtype"] = dtype = dice.pick("int8", "uint16", "int64", "float16", "float64")
    values = {"b": [True], "i": [-100, 7], "u": [7, 255], "f": [-1.5, "nan", "-inf"], "c": [2.5]}[np.dtype(dtype).kind]
    field["pad_value"] = dice.pick(0, *values)
    if packed and dice.chance(0.5):
        field["boundary_value"] = dice.pick(0, *values)
    if packed:
        field["segments"] = dice.chance(0.7)
    if ragged and not packed:
        field["pad_mode"] = dice.pick("constant", "constant", "edge", "wrap", "reflect")
    return field | {"mask": ragged > 0 and dice.chance(0.5), "positions": ragged == 1 and dice.chance(0.5)}


def settle(dice, columns, policy, files):
    """Add the settings that must suit the widths. False if the draw is not a valid policy."""
    axes = policy["axes"]
    # The reference does not know beforehand which targets these leave.
    if "shorten" in policy or any(axis.get("truncate") == "random" for axis in axes.values()):
        for field in policy["fields"].values():
            if "ignore" in field:
                field["if_no_target"] = "keep"
    reference = reference_of(columns, policy)
    splitting = [name for name, axis in axes.items() if axis.get("truncate") == "split"]
    twice = any(sum(map(reference.windowed, ragged.values())) > 1 for ragged in reference.ragged.values())
    if len(splitting) > 1 or twice or sum("buckets" in axis for axis in axes.values()) > 1:
        return False
    for name, axis in axes.items():
        width = reference.limits[name]
        if name in reference.inner_axes:
            continue
        if name in splitting:
            axis["overlap"] = dice.pick(dice.upto(width // 2), dice.upto(width - 1))
            source = axes[reference.source(name)]
            if not reference.packed and "buckets" not in source and source["length"] != "batch" and dice.chance(0.6):
                axis |= {"pad_side": "right", "pad_before": dice.upto(width - 1), "pad_after": dice.upto(width - 1)}
        elif axis.get("truncate") in CUTS and name not in reference.leaders.values() and dice.chance(0.5):
            axis["protect_start"] = dice.upto(min(width, 2))
            axis["protect_end"] = dice.upto(min(width - axis["protect_start"], 2))
    _add_windows(dice, axes, reference)
    reference = reference_of(columns, policy)
    if files:
        _arrange(dice, policy, reference)
    made = [name for name in reference.labels if {"where", "concatenate"} & set(policy["fields"][name])]
    return bool(reference.pieces) and all(map(reference.targets_in_all, made))


def _add_windows(dice, axes, reference):
    """Give followers windows of their own, drop partial ones, let a stream's rows overlap, and fit buckets."""
    for name, axis in axes.items():
        may_move = name in reference.leaders and reference.rule(name) not in THINNING
        if may_move and axes[reference.leaders[name]]["pad_side"] == "right" and dice.chance(0.7):
            axis["offset"] = dice.upto(6, -6)
            source = axes[reference.source(reference.leaders[name])]
            if "buckets" in source or source["length"] == "batch" or dice.chance(0.7):
                axis["length"] = dice.upto(8, 1)
        if reference.rule(name) == "split" and dice.chance(0.25):
            axis["partial"] = "drop"
        if axis.get("pack") == "concat" and dice.chance(0.5):
            axis["overlap"] = dice.upto(axis["length"] - 1)
        is_free = name not in reference.leaders.values() and not axis.get("pad_before") and not axis.get("pad_after")
        if is_free and axis.get("length") == "longest" and "buckets" not in axis and name not in reference.leaders:
            axis["length"] = "bucket" if any("buckets" in other for other in axes.values()) else "longest"


def _arrange(dice, policy, reference):
    axes, batch, output = policy["axes"], {}, {"format": dice.pick("npy", "npy", "hdf5", "zarr")}
    if any(axis.get("length") == "batch" for axis in axes.values()) or dice.chance(0.5):
        batch["size"] = dice.upto(5, 1) + len(reference.pieces) // 6
    if dice.chance(0.3):
        if dice.chance(0.5):
            batch.pop("size", None)
        batch["max_elements"] = max(reference.cells(reference.limits)) * dice.upto(4, 1) + dice.upto(3)
    # Some batch must be full: there are at most four buckets.
    if list(batch) == ["size"] and dice.chance(0.6):
        least_rows = len(reference.pieces) // 4
        if reference.packed:
            ((name, width),) = reference.limits.items()
            least_rows = sum(piece.spans[name].length for piece in reference.pieces) // width
        batch["last"] = "drop" if least_rows >= batch["size"] else "pad"
    if order := dice.pick(None, "source", "shuffle", *["ascending", "descending"] * (not reference.concat)):
        batch["order"] = order
    if order in ("ascending", "descending") and len(axes) > 1:
        batch["by"] = dice.pick(*axes)
    if "max_elements" not in batch and dice.chance(0.25):
        output["shard_rows"] = batch.get("size", 1) + len(reference.pieces) // 3
    if output["format"] != "npy":
        output["compression"] = dice.pick("none", "gzip", *["blosc", "zstd"] * (output["format"] == "zarr"))
    policy |= {"batch": batch, "output": output}


def draw_plain_batch(dice):
    """`(columns, policy)` for a small batch in memory that is mostly only padded: arrays, lists and numbers."""
    count, step = dice.upto(9, 1), dice.pick(1, 1, 4)
    lengths = {axis: dice.rng.integers(dice.pick(0, 1, 1), 9, count) for axis in "tu"}
    columns, fields = {}, {}
    for name in ["x", "y", "z"][: dice.upto(3, 1)]:
        dims, dtype = dice.pick(*LAYOUTS, *[["u"], [], ["_"]] * (name != "x")), dice.pick(*DTYPES, *["int64"] * 9)
        shapes = zip(*(np.full(count, 2) if axis == "_" else lengths[axis] for axis in dims)) if dims else [()] * count
        columns[name] = [numbers(dice.rng, shape, dtype) for shape in shapes]
        fields[name] = {"dims": dims, "pad_value": dice.pick(0, 1)}
        if dtype in ("int64", ">f8") and len(dims) < 2 and dice.chance(0.6):
            columns[name] = [sequence.tolist() for sequence in columns[name]]
    policy = {"fields": fields, "multiple_of": step, "pad_side": dice.pick("right", "left", "both")}
    limit = {dice.pick("length", "max_length"): dice.pick(4, 8, 12), "truncate": dice.pick("keep_end", "split")}
    if "u" in str([field["dims"] for field in fields.values()]):
        limit["truncate"] = "keep_start"
    return columns, policy | dice.pick({}, {"min_length": 4}, limit)
