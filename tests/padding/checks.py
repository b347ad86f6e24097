"""Run the command line on sequences, and hold all that it wrote to the reference."""

import json
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

import padcli
from tests.support import cli
from tests.support.reference import Reference, assert_same


def saved(data, policy, files=False):
    """Write the sequences to data/, flat or with a file each. Returns the policy that finds them."""
    fields = {}
    for name, sequences in data.items():
        field = policy["fields"][name]
        dims = field.get("dims", policy.get("dims"))
        Path("data", name if files else "").mkdir(parents=True, exist_ok=True)
        if files:
            for number, sequence in enumerate(sequences):
                np.save(f"data/{name}/{number}.npy", sequence)
            layout = {"from": f"{name}/{{id}}.npy"}
        elif set(dims) <= {"_"}:
            np.save(f"data/{name}.npy", np.stack(sequences, dtype=sequences[0].dtype))
            layout = {"rows": True}
        elif set(dims[1:]) <= {"_"}:
            np.save(f"data/{name}.npy", np.concatenate(sequences, dtype=sequences[0].dtype))
            np.save(f"data/{name}_lengths.npy", [len(sequence) for sequence in sequences])
            layout = {"lengths": f"{name}_lengths"}
        else:
            np.save(f"data/{name}.npy", np.concatenate(sequences, axis=None, dtype=sequences[0].dtype))
            np.save(f"data/{name}_shapes.npy", [sequence.shape for sequence in sequences])
            layout = {"shapes": f"{name}_shapes"}
        fields[name] = field | layout
    return policy | {"fields": fields}


def padded(data, policy, files=False):
    """Pad into out/ and check it. Returns the reference and the rows of all parts."""
    cli.pad("data", policy=saved(data, policy, files))
    reference = Reference(data, policy)
    return reference, check_output(reference)


def check_output(reference, out="out"):
    manifest, batched = cli.manifest(out), bool({"size", "max_elements"} & set(reference.batch))
    parts, batches, stored = [], [], []
    for part in manifest["parts"]:
        arrays, widths = cli.arrays(Path(out, part["path"])), part["widths"]
        size = part["arrays"]["_index"]["shape"][1] if reference.fills_batches else reference.batch_size(widths)
        assert not (reference.fills_batches and part["rows"] % size)
        rows = reference.check_part(arrays, widths, (-(-part["rows"] // size), size) if batched else (part["rows"],))
        assert len(rows) == part["rows"] <= reference.output.get("shard_rows", len(rows))
        arrays = {name: array for name, array in arrays.items() if name not in ("_batches", "_dropped")}
        assert part["arrays"] == {n: {"shape": list(a.shape), "dtype": a.dtype.name} for n, a in arrays.items()}
        parts.append((widths, rows))
        batches.append([(widths, rows[first : first + size]) for first in range(0, len(rows), size)])
        stored.append(arrays)
    rows = [row for _, some in parts for row in some]
    reference.check_all_placed(rows)
    _check_counts(reference, manifest, parts, out)
    places = [(part, at) for part, some in enumerate(batches) for at in range(len(some))]
    assert Path(out, "_batches.npy").exists() == batched
    if batched:
        listed = list(map(tuple, np.load(f"{out}/_batches.npy").tolist()))
        assert sorted(listed) == places
    elif reference.packed:  # one shape, so the rows come as they are stored
        listed = places
    else:
        at_key = {reference.key(batches[part][at][1][0][0]): (part, at) for part, at in places}
        listed = [at_key[reference.key(reference.rows_in(row)[0][0])] for row in padcli.open(out)]
        assert sorted(listed) == places
    _check_arrangement(reference, manifest, [batches[part][at] for part, at in listed], rows)
    _check_opened(padcli.open(out), [(stored[part], at, batches[part][at]) for part, at in listed], batched)
    return rows


def _check_counts(reference, manifest, parts, out):
    left = {piece.number for _, rows in parts for row in rows for piece in row}
    dropped = sorted(set(range(reference.count)) - left)
    assert (manifest["sequences"], manifest["dropped"]) == (reference.count, len(dropped))
    assert manifest["rows"] == sum(len(rows) for _, rows in parts)
    assert Path(out, "_dropped.npy").exists() == bool(dropped)
    assert not dropped or np.load(f"{out}/_dropped.npy").tolist() == dropped
    for name in reference.axes:
        report = reference.report(parts, name)
        assert {key: manifest["axes"][name][key] for key in report} == report
    placed = [row for _, rows in parts for row in rows]
    assert manifest.get("targets_lost", {}) == {name: reference.targets_lost(placed, name) for name in reference.labels}
    ragged_labels = [name for name in reference.labels if reference.ragged[name]]
    assert manifest.get("targets", {}) == {name: reference.targets_kept(placed, name) for name in ragged_labels}
    floats = [name for name in reference.fields if reference.dtype(name).kind == "f"]
    filled = [name for name in floats if reference.fields[name]["fill_nan"] is not None]
    assert manifest.get("nans_filled", {}) == {name: reference.nans_filled(placed, name) for name in filled}
    assert sum(manifest["dropped_by"].values()) == len(dropped)
    varying = [
        name for name, axis in reference.axes.items() if axis["buckets"] or axis["length"] in ("batch", "bucket")
    ]
    folders = [f"part-{n:05}" for n in range(len(parts))] if varying or "shard_rows" in reference.output else ["."]
    assert [part["path"] for part in manifest["parts"]] == folders
    varying.sort(key=lambda name: (not reference.axes[name]["buckets"], reference.axes[name]["length"] == "batch"))
    shapes = [[widths[name] for name in varying] for widths, _ in parts]
    assert shapes == sorted(shapes)
    for (widths, rows), (following, _) in pairwise(parts):
        most = reference.output.get("shard_rows", 0)
        assert widths != following or reference.fills_batches or len(rows) == most - most % reference.batch_size(widths)


def _check_arrangement(reference, manifest, batches, rows):
    buckets = []
    for name, axis in reference.axes.items():
        if axis["buckets"]:
            buckets = manifest["policy"]["axes"][name]["buckets"]
            _check_buckets(reference, name, buckets)
    if reference.batch.get("order", "shuffle" if reference.packed else "source") == "shuffle":
        for widths, mine in batches:
            assert reference.batches(mine, buckets) == [(widths, mine)]
        return

    def keys(batches):
        return [(widths, [list(map(reference.key, row)) for row in mine]) for widths, mine in batches]

    placed = {reference.key(row[0]): row for row in rows}  # a follower's length depends on a random cut
    everything = rows if reference.packed else [placed.get(reference.key(one), [one]) for one in reference.pieces]
    assert keys(batches) == keys(reference.batches(reference.ordered(everything), buckets))


def _check_buckets(reference, name, buckets):
    asked = reference.axes[name]["buckets"]
    if isinstance(asked, list):
        assert buckets == asked
        return
    needs, counts = np.unique([reference.needed([piece], name) for piece in reference.pieces], return_counts=True)
    cost = {width: sum(reference.cells(reference.tied_widths({name: width}))) for width in [*needs.tolist(), *buckets]}

    def cells(widths):
        return sum(cost[min(width for width in widths if width >= need)] * n for need, n in zip(needs, counts))

    assert len({min(width for width in buckets if width >= need) for need in needs}) <= asked
    if len(needs) <= 12:
        *others, last = needs.tolist()
        assert cells(buckets) == min(cells([*some, last]) for some in combinations(others, min(asked - 1, len(others))))


def _check_opened(opened, expected, batched):
    assert len(opened) == len(expected)
    for index in range(0, len(opened), 1 + len(opened) // 8):
        found, (arrays, at, (_, rows)) = opened[index], expected[index]
        if "_segments" in arrays and batched:
            lengths = [span.length for row in rows for piece in row for span in piece.spans.values()]
            assert_same(found.pop("_cu_seqlens"), np.cumsum([0, *lengths], dtype=np.int32))
            assert found.pop("_segments")[:, 3].tolist() == [piece.number for row in rows for piece in row]
        assert set(found) == set(arrays) - {"_segments"}
        for name, array in found.items():
            assert_same(array, arrays[name][at, : len(rows)] if batched else arrays[name][at], name)


def check_unpad(reference, rows, out="out", folder="ragged"):
    """`unpad` gives what was kept. Returns that, for each field."""
    cli.run("unpad", out, "-o", folder)
    expected, data = {}, {}
    for name, ragged in reference.ragged.items():
        left = reference.unpadded(rows, name)
        expected["_index"], data[name] = np.array(list(left)), list(left.values())
        if not ragged:
            expected[name] = np.stack(data[name])
        elif list(ragged) == [0]:
            expected[f"{name}.values"] = np.concatenate(data[name])
            expected[f"{name}.offsets"] = np.cumsum([0, *map(len, data[name])])
        else:
            expected[f"{name}.values"] = np.concatenate(data[name], axis=None)
            expected[f"{name}.shapes"] = np.array([sequence.shape for sequence in data[name]])
    files = {f"{name}.npy" for name in expected}
    if Path(out, "_ids.json").exists():
        files.add("_ids.json")
        ids, left = (json.loads(Path(own, "_ids.json").read_text()) for own in (out, folder))
        assert left == [ids[number] for number in expected["_index"]]
    assert {path.name for path in Path(folder).iterdir()} == files
    for name, array in expected.items():
        assert_same(np.load(f"{folder}/{name}.npy"), array, name)
    return data


def check_padded_again(data, folder="ragged"):
    """With no policy, `pad` reads what `unpad` wrote."""
    cli.pad(folder, out="again")
    fields = cli.manifest("again")["policy"]["fields"]
    assert set(fields) == set(data)
    policy = {"fields": {name: {"dims": field["dims"]} for name, field in fields.items()}}
    reference = Reference(data, policy)
    for name, sequences in data.items():  # a shape of zeros does not tell which dimensions are fixed
        sizes = np.max([sequence.shape for sequence in sequences], axis=0)
        blank = np.zeros([size * (dim not in reference.ragged[name]) for dim, size in enumerate(sizes)])
        sequences[:] = [blank.astype(one.dtype) if one.ndim and not any(one.shape) else one for one in sequences]
    check_output(reference, "again")


def check_resolved_policy(out="out"):
    """The manifest's policy gives the same files."""
    first = cli.manifest(out)
    cli.pad("data", policy=first["policy"], out="second")
    second = cli.manifest("second")
    assert [second[key] for key in ("policy", "parts", "axes")] == [first[key] for key in ("policy", "parts", "axes")]
    for path in {".", *(part["path"] for part in first["parts"])}:
        again = cli.arrays(Path("second", path))
        for name, array in cli.arrays(Path(out, path)).items():
            assert_same(again[name], array, name)


def check_in_memory(data, policy, filler=0, reference=None):
    reference = reference or Reference(data, policy)
    rows = len(padcli.pad_sequences(data, **policy)[0][next(iter(reference.fields))]) + filler if filler else None
    result = padcli.pad_sequences(data, rows=rows, **policy)
    arrays = {"_segments" if reference.packed else "_index": result.indices, **result[0]}
    arrays |= {f"{name}.lengths": lengths for name, lengths in result[1].items()}
    for name, field in reference.fields.items():
        cut = any(map(reference.is_cut, reference.ragged[name].values()))
        kinds = [kind for kind in ("mask", "positions") if field[kind]]
        kinds += ["segments"] * field["segments"] if reference.packed else ["original_lengths", "starts"] * cut
        kinds += ["inner_lengths"] * (name in reference.lists and list(reference.ragged[name]) == [0, 1])
        arrays |= {f"{name}.{kind}": getattr(result, kind)[name] for kind in kinds}
    found = reference.check_part(arrays, reference.limits, (len(reference.rows_in(arrays)) + filler,))
    reference.check_all_placed(found)
    assert reference.packed or found == reference.ordered(found)
    return result
