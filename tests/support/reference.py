"""What a policy means, one sequence at a time with `numpy.pad`. It shares no code with padcli.

`data` maps each field to a list of arrays, and the policy states every field's dims. Where padcli is free to
choose (a random window, a shuffle, who shares a packed row), its choice is read back and checked to be allowed.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np

AXIS = {"length": "longest", "buckets": None, "min_length": 0, "multiple_of": 1, "pad_side": "right"}
AXIS |= {"truncate": "error", "overlap": 0, "protect_start": 0, "protect_end": 0, "drop_shorter_than": 0, "pack": False}
FIELD = {"dims": None, "dtype": None, "pad_value": 0, "pad_mode": "constant", "mask": False, "positions": False}
FIELD |= {"boundary_value": None}


class Span(NamedTuple):
    original: int
    start: int | None  # None: any window will do
    length: int


class Piece(NamedTuple):
    number: int
    spans: dict


def assert_same(found, expected, name=""):
    """In dtype, shape and values. NaN equals NaN."""
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape) or found.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(found, expected, err_msg=name, strict=True)


def _with_defaults(defaults, policy, own):
    return {key: own.get(key, policy.get(key, default)) for key, default in defaults.items()}


class Reference:
    def __init__(self, data, policy):
        self.data, self.batch, self.output = data, policy.get("batch", {}), policy.get("output", {})
        self.fields = {name: _with_defaults(FIELD, policy, policy["fields"][name]) for name in data}
        self.ragged = {
            name: {dim: axis for dim, axis in enumerate(field["dims"]) if axis != "_"}
            for name, field in self.fields.items()
        }
        names = [axis for ragged in self.ragged.values() for axis in ragged.values()]
        self.axes = {name: _with_defaults(AXIS, policy, policy.get("axes", {}).get(name, {})) for name in names}
        self.packed = any(axis["pack"] for axis in self.axes.values())
        self.splitting = next((name for name, axis in self.axes.items() if axis["truncate"] == "split"), None)
        self.count = len(next(iter(data.values())))
        self.sizes = [{name: self._sizes(n, name) for name in self.axes} for n in range(self.count)]
        lengths = {n: {name: min(sizes[name]) for name in self.axes} for n, sizes in enumerate(self.sizes)}
        for name, axis in self.axes.items():
            lengths = {n: mine for n, mine in lengths.items() if mine[name] >= axis["drop_shorter_than"]}
        self.limits = {name: self._limit(self.leader(name), lengths) for name in self.axes}
        for name, axis in self.axes.items():
            if axis["truncate"] == "drop":
                lengths = {n: mine for n, mine in lengths.items() if mine[name] <= self.limits[name]}
        self.pieces = [piece for n, mine in lengths.items() for piece in self._pieces(n, mine)]
        self._by_key = {self.key(piece): piece for piece in self.pieces}

    def _sizes(self, number, axis):
        uses = [(name, dim) for name, ragged in self.ragged.items() for dim in ragged if ragged[dim] == axis]
        return [self.data[name][number].shape[dim] for name, dim in uses]

    def leader(self, name):
        length = self.axes[name]["length"]
        return self.leader(length["same_as"]) if isinstance(length, dict) else name

    def rounded(self, width, name):
        tied = [axis for other, axis in self.axes.items() if self.leader(other) == name]
        width = max(width, 1, *(axis["min_length"] for axis in tied))
        while any(width % axis["multiple_of"] for axis in tied):
            width += 1
        return width

    def _limit(self, name, lengths):
        rule, buckets = self.axes[name]["length"], self.axes[name]["buckets"]
        if isinstance(buckets, list):
            return buckets[-1]
        if isinstance(rule, int):
            return rule
        ordered = sorted(mine[name] for mine in lengths.values()) or [0]
        share = Fraction(rule[1:]) / 100 if rule.startswith("p") else 1
        return self.rounded(ordered[math.ceil(share * len(ordered)) - 1], name)

    def _pieces(self, number, lengths):
        spans = {}
        for name, size in lengths.items():
            excess = max(size - self.limits[name], 0)
            starts = {"keep_end": excess, "keep_center": excess // 2, "random": None if excess else 0}
            spans[name] = Span(size, starts.get(self.axes[name]["truncate"], 0), size - excess)
        if self.splitting is None:
            return [Piece(number, spans)]
        name, pieces, start = self.splitting, [], 0
        size, width = lengths[name], self.limits[name]
        while True:
            pieces.append(Piece(number, spans | {name: Span(size, start, min(width, size - start))}))
            if start + width >= size:
                return pieces
            start += width - self.axes[name]["overlap"]

    def key(self, piece):
        """Tells pieces apart, and sorts them in source order."""
        return piece.number, piece.spans[self.splitting].start if self.splitting else 0

    def kept(self, piece, name):
        """The elements of one field that a piece keeps."""
        array = self.data[name][piece.number]
        for dim, axis in self.ragged[name].items():
            size, start, length = piece.spans[axis]
            head = tail = 0
            if size > length and axis != self.splitting:
                head, tail = self.axes[axis]["protect_start"], self.axes[axis]["protect_end"]
            middle = np.arange(head, size - tail)[start : start + length - head - tail]
            array = array.take(np.concatenate([np.arange(head), middle, np.arange(size - tail, size)]), dim)
        return (array if self.dtype(name).kind == "c" else array.real).astype(self.dtype(name))

    def dtype(self, name):
        return np.dtype(self.fields[name]["dtype"] or self.data[name][0].dtype).newbyteorder("=")

    def _padded(self, array, axes, widths, value=0, mode="constant"):
        gaps = [(0, 0)] * array.ndim
        for dim, axis in axes.items():
            gap = widths[axis] - array.shape[dim]
            left = {"right": 0, "left": gap, "both": gap // 2}[self.axes[axis]["pad_side"]]
            gaps[dim] = left, gap - left
        if not axes:
            return array
        if mode != "constant" and array.size:
            return np.pad(array, gaps, mode)
        return np.pad(array, gaps, constant_values=np.array(value, array.dtype))

    def _row(self, pieces, name, widths):
        """One field's arrays for the row that holds these pieces."""
        field, ragged = self.fields[name], self.ragged[name]
        runs = [self.kept(piece, name) for piece in pieces]
        if field["boundary_value"] is not None:
            for run in runs:
                np.moveaxis(run, next(iter(ragged)), 0)[:1] = field["boundary_value"]
        joined = np.concatenate(runs, next(iter(ragged))) if self.packed else runs[0]
        row = {name: self._padded(joined, ragged, widths, field["pad_value"], field["pad_mode"])}
        if not ragged:
            return row
        axes, lengths = list(ragged.values()), [joined.shape[dim] for dim in ragged]
        marks, columns = {}, {"lengths": lengths}
        each = [piece.spans[axes[0]].length for piece in pieces]
        if field["mask"]:
            marks["mask"] = np.ones(lengths, bool)
        if field["positions"]:
            marks["positions"] = np.concatenate([np.arange(length, dtype=np.int32) for length in each])
        if self.packed:
            marks["segments"] = np.arange(1, len(each) + 1, dtype=np.int32).repeat(each)
        elif any(self.axes[axis]["truncate"] not in ("error", "drop") for axis in axes):
            columns["original_lengths"] = [pieces[0].spans[axis].original for axis in axes]
            columns["starts"] = [pieces[0].spans[axis].start for axis in axes]
        row |= {f"{name}.{kind}": self._padded(mark, dict(enumerate(axes)), widths) for kind, mark in marks.items()}
        return row | {f"{name}.{kind}": np.array(c if len(c) > 1 else c[0], np.int64) for kind, c in columns.items()}

    def arrays(self, rows, widths, leading):
        """Every array of the part that holds these rows, each a list of pieces."""
        arrays, filler = {}, math.prod(leading) - len(rows)
        for name, field in self.fields.items():
            made = [self._row(pieces, name, widths) for pieces in rows]
            for key, first in made[0].items():
                blank = np.full_like(first, field["pad_value"] if key == name else 0)
                arrays[key] = np.stack([row[key] for row in made] + [blank] * filler).reshape(leading + first.shape)
        if not self.packed:
            return arrays | {"_index": np.array([row[0].number for row in rows] + [-1] * filler).reshape(leading)}
        table = []
        for at, pieces in enumerate(rows):
            offset = 0
            for piece in pieces:
                (span,) = piece.spans.values()
                table.append([at, offset, span.length, piece.number, span.start])
                offset += span.length
        return arrays | {"_segments": np.array(table)}

    def rows_in(self, arrays):
        """The pieces that a part's sidecars claim for each of its rows."""
        if self.packed:
            rows = {}
            for row, _, _, number, start in arrays["_segments"].tolist():
                rows.setdefault(row, []).append(self._claimed(number, dict.fromkeys(self.axes, start)))
            return list(rows.values())
        numbers, starts = arrays["_index"].ravel().tolist(), {}
        for name, ragged in self.ragged.items():
            if f"{name}.starts" in arrays:
                starts |= zip(ragged.values(), arrays[f"{name}.starts"].reshape(len(numbers), -1).T.tolist())
        return [[self._claimed(n, {a: s[at] for a, s in starts.items()})] for at, n in enumerate(numbers) if n >= 0]

    def _claimed(self, number, starts):
        spans = dict(self._by_key[number, starts.get(self.splitting, 0)].spans)
        for name, span in spans.items():
            if span.start is None:
                assert 0 <= starts[name] <= span.original - span.length
                spans[name] = span._replace(start=starts[name])
        return Piece(number, spans)

    def check_part(self, arrays, widths, leading):
        """Every array is right for the rows that it claims to hold, which are returned."""
        rows = self.rows_in(arrays)
        expected = self.arrays(rows, widths, leading)
        assert set(arrays) - {"_batches", "_dropped"} == set(expected)
        for name in expected:
            assert_same(arrays[name], expected[name], name)
        return rows

    def check_all_placed(self, rows):
        """Each piece is in exactly one row, unless a short batch may be dropped."""
        placed = Counter(self.key(piece) for row in rows for piece in row)
        assert set(placed.values()) == {1}
        assert len(placed) == len(self.pieces) or self.batch.get("last") == "drop"
        for axis in self.axes.values():
            assert not isinstance(axis["pack"], dict) or max(map(len, rows)) <= axis["pack"]["max_per_row"]

    def needed(self, row, name):
        """The width that a row needs, on an axis and those that are `same_as` it."""
        tied = [other for other in self.axes if self.leader(other) == name]
        return self.rounded(max(sum(piece.spans[other].length for piece in row) for other in tied), name)

    def cells(self, widths):
        return [math.prod(widths[axis] for axis in ragged.values()) for ragged in self.ragged.values()]

    def batch_size(self, widths):
        return self.batch.get("size") or self.batch.get("max_elements", 0) // max(self.cells(widths)) or 1

    def tied_widths(self, chosen):
        return {name: chosen.get(self.leader(name), limit) for name, limit in self.limits.items()}

    def ordered(self, rows):
        """Rows in a source or sorted order."""
        rows = sorted(rows, key=lambda row: min(map(self.key, row)))
        if sign := {"ascending": 1, "descending": -1}.get(self.batch.get("order")):
            by = self.batch.get("by") or max(self.axes, key=lambda name: bool(self.axes[name]["buckets"]))
            rows.sort(key=lambda row: sign * sum(piece.spans[by].length for piece in row))
        return rows

    def batches(self, rows, buckets):
        """The widths and rows of each batch, in the order of their first rows. Unbatched, a row is a batch."""
        batches, pad_values = [], {}
        for row in rows:
            bucketed = [name for name, axis in self.axes.items() if axis["buckets"]]
            chosen = {name: min(width for width in buckets if width >= self.needed(row, name)) for name in bucketed}
            shape, size = tuple(chosen.values()), self.batch_size(self.tied_widths(chosen))
            if shape not in pad_values or len(pad_values[shape]) == size:
                pad_values[shape] = []
                batches.append((chosen, size, pad_values[shape]))
            pad_values[shape].append(row)
        by_batch = [name for name, axis in self.axes.items() if axis["length"] == "batch"]
        return [
            (self.tied_widths(chosen | {name: max(self.needed(row, name) for row in mine) for name in by_batch}), mine)
            for chosen, size, mine in batches
            if len(mine) == size or self.batch.get("last") != "drop"
        ]

    def report(self, parts, name):
        """The manifest's counts for an axis, given each part's widths and rows."""
        pieces = [piece for _, rows in parts for row in rows for piece in row]
        kept = {piece.number: piece.spans[name][0 if name == self.splitting else 2] for piece in pieces}
        sizes = [max(sizes[name]) for sizes in self.sizes]
        cells = sum(widths[name] * len(rows) for widths, rows in parts)
        return {
            "widths": sorted({widths[name] for widths, _ in parts}),
            "elements": sum(sizes),
            "kept": sum(kept.values()),
            "lost": sum(sizes) - sum(kept.values()),
            "padding": cells - sum(piece.spans[name].length for piece in pieces),
            "truncated": sum(length < sizes[number] for number, length in kept.items()),
        }

    def unpadded(self, rows, name):
        """What is left of each sequence of a field, in source order, with split windows joined."""
        found = {}
        for piece in sorted((piece for row in rows for piece in row), key=self.key):
            run = self.kept(piece, name)
            if self.fields[name]["boundary_value"] is not None:
                np.moveaxis(run, next(iter(self.ragged[name])), 0)[:1] = self.fields[name]["boundary_value"]
            if piece.number not in found:
                found[piece.number] = run
            for dim, axis in self.ragged[name].items():
                if axis == self.splitting and piece.spans[axis].start:
                    new = run.take(np.arange(self.axes[axis]["overlap"], run.shape[dim]), dim)
                    found[piece.number] = np.concatenate([found[piece.number], new], dim)
        return found
