"""What a policy means, one sequence at a time with `numpy.pad`. It shares no code with padcli.

`data` maps each field to a list of arrays, and the policy states every field's dims. Where padcli is free to
choose (a random window, a shuffle, who shares a packed row), its choice is read back and checked to be allowed.
"""

import math
from collections import Counter
from itertools import accumulate, pairwise

import numpy as np

from tests.support.reference_pieces import Piece, ReferencePieces, Span


def assert_same(found, expected, name=""):
    """In dtype, shape and values. NaN equals NaN."""
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape) or found.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(found, expected, err_msg=name, strict=True)


class Reference(ReferencePieces):
    """The arrays, batches and counts that those pieces must give."""

    def kept(self, piece, name):
        """The elements of one field that a piece keeps."""
        array = self._taken(self.data[name], piece, name)
        array = np.array(self._scaled_values(array, name) if self.dtype(name).kind != "c" else array, self.dtype(name))
        if name in self.real:
            array[~self._taken(self.real[name], piece, name)] = self.fields[name]["pad_value"]
        return array

    def _taken(self, arrays, piece, name):
        array = arrays[piece.number]
        for dim, axis in self.ragged[name].items():
            array = array.take(self._indices(piece, axis), dim)
        return array

    def _scaled_values(self, array, name):
        """After `normalize`, which here holds the statistics themselves, and `fill_nan`."""
        field, array = self.fields[name], array.real
        if isinstance(field["normalize"], dict):
            mean, std = (np.expand_dims(field["normalize"][key], tuple(self.ragged[name])) for key in ("mean", "std"))
            array = np.where(array == field["ignore"], array, (array - mean) / np.where(std, std, 1))
        return array if field["fill_nan"] is None else np.where(np.isnan(array), field["fill_nan"], array)

    def dtype(self, name):
        return np.dtype(self.fields[name]["dtype"] or self.data[name][0].dtype).newbyteorder("=")

    def _left_padding(self, piece, axis, widths):
        if self.has_own_window(axis):
            return min(max(-piece.spans[axis].start, 0), widths[axis])
        if axis in self.leaders:
            return self.axes[axis]["times"] * self._left_padding(piece, self.leaders[axis], widths)
        _, start, length = piece.spans[axis]
        gap = widths[axis] - length
        return {"right": max(-start, 0), "left": gap, "both": gap // 2}[self.axes[axis]["pad_side"]]

    def _padded(self, array, piece, axes, widths, value=0, mode="constant"):
        gaps = [(0, 0)] * array.ndim
        for dim, axis in axes.items():
            left = self._left_padding(piece, axis, widths)
            gaps[dim] = left, widths[axis] - array.shape[dim] - left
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
        row = {name: self._padded(joined, pieces[0], ragged, widths, field["pad_value"], field["pad_mode"])}
        if not ragged:
            return row
        axes, lengths = list(ragged.values()), [joined.shape[dim] for dim in ragged]
        marks, columns = {}, {"lengths": lengths}
        each = [piece.spans[axes[0]].length for piece in pieces]
        real = self._taken(self.real[name], pieces[0], name) if name in self.real else np.ones(lengths, bool)
        if field["mask"]:
            marks["mask"] = real
        if name in self.lists and list(ragged) == [0, 1]:
            row[f"{name}.inner_lengths"] = self._padded(real.sum(axis=1), pieces[0], {0: axes[0]}, widths)
        if field["positions"]:
            marks["positions"] = np.concatenate([np.arange(length, dtype=np.int32) for length in each])
        if self.packed and field["segments"]:
            marks["segments"] = np.arange(1, len(each) + 1, dtype=np.int32).repeat(each)
        if not self.packed and any(map(self.is_cut, axes)):
            columns["original_lengths"] = [pieces[0].spans[axis].original for axis in axes]
            columns["starts"] = [pieces[0].spans[axis].start for axis in axes]
        for kind, mark in marks.items():
            row[f"{name}.{kind}"] = self._padded(mark, pieces[0], dict(enumerate(axes)), widths)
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
            for row, _, length, number, start in arrays["_segments"].tolist():
                if self.concat:
                    size = self.whole[number].spans[self.concat].original
                    piece = Piece(number, {self.concat: Span(size, start, length)})
                else:
                    piece = self._claimed(number, dict.fromkeys(self.axes, start))
                rows.setdefault(row, []).append(piece)
            return list(rows.values())
        numbers, starts = arrays["_index"].ravel().tolist(), {}
        for name, ragged in self.ragged.items():
            if f"{name}.starts" in arrays:
                starts |= zip(ragged.values(), arrays[f"{name}.starts"].reshape(len(numbers), -1).T.tolist())
        return [[self._claimed(n, {a: s[at] for a, s in starts.items()})] for at, n in enumerate(numbers) if n >= 0]

    def _claimed(self, number, starts):
        spans = dict(self._by_key[number, starts.get(self.splitting, 0)].spans)
        for name, span in spans.items():
            if span.start is None and name not in self.leaders:
                assert 0 <= starts[name] <= span.original - span.length
                spans[name] = span._replace(start=starts[name])
        return self._piece(number, spans)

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
        if self.concat and self.axes[self.concat]["overlap"]:
            self._check_overlapping_stream(rows)
        elif self.concat:
            assert set(placed.values()) == {1}
            self._check_stream(rows)
        else:
            assert set(placed.values()) == {1}
            assert len(placed) == len(self.pieces) or self.batch.get("last") == "drop"
        for axis in self.axes.values():
            assert not isinstance(axis["pack"], dict) or max(map(len, rows)) <= axis["pack"]["max_per_row"]

    def _check_stream(self, rows):
        """The rows are a stream of whole sequences, cut only where a row ends, and all but the last are full."""
        name, width, dropping = self.concat, self.limits[self.concat], self.batch.get("last") == "drop"
        sizes = {number: piece.spans[name].original for number, piece in self.whole.items()}
        begins = dict(zip(sizes, accumulate(sizes.values(), initial=0)))
        runs = []  # where each piece begins and ends in the source's stream
        for row in rows:
            spans = [(piece.number, *piece.spans[name]) for piece in row if piece.spans[name].length]
            assert sum(length for *_, length in spans) == width or row is rows[-1]
            assert all(start == 0 for _, _, start, _ in spans[1:])
            assert all(start + length == size for _, size, start, length in spans[:-1])
            runs += [(begins[number] + start, begins[number] + start + length) for number, _, start, length in spans]
        if self.batch.get("order") == "source":
            assert [begin for begin, _ in runs] == [0, *(end for _, end in runs)][:-1]
        assert all(end <= begin for (_, end), (begin, _) in pairwise(sorted(runs)))
        if not dropping:
            assert sum(end - begin for begin, end in runs) == sum(sizes.values())
            assert list(self._by_number(rows)) == list(sizes)
        count = max(math.ceil(sum(sizes.values()) / width), 1)
        assert len(rows) == count - (count % self.batch_size(self.limits) if dropping else 0)

    def _check_overlapping_stream(self, rows):
        """The rows are windows of one stream of whole sequences, which in source order is known."""
        name, width = self.concat, self.limits[self.concat]
        overlap = self.axes[name]["overlap"]
        stream = [(number, at) for number, piece in self.whole.items() for at in range(piece.spans[name].original)]
        found = [[(piece.number, at) for piece in row for at in self._indices(piece, name)] for row in rows]
        windows = [stream[start : start + width] for start in range(0, max(len(stream) - overlap, 1), width - overlap)]
        dropped = len(windows) % self.batch_size(self.limits) if self.batch.get("last") == "drop" else 0
        windows = windows[: len(windows) - dropped]
        assert list(map(len, found)) == list(map(len, windows))
        assert found == windows or self.batch.get("order") != "source"
        if not dropped:
            assert {element for row in found for element in row} == set(stream)
            heads, tails = ({tuple(row[part]) for row in found} for part in (slice(overlap), slice(-overlap, None)))
            assert len(heads - tails) <= 1

    def needed(self, row, name):
        """The width that a row needs, on an axis and those that are `same_as` it."""
        tied = [other for other in self.axes if self.source(other) == name]
        return self.rounded(max(sum(piece.spans[other].length for piece in row) for other in tied), name)

    def cells(self, widths):
        return [math.prod(widths[axis] for axis in ragged.values()) for ragged in self.ragged.values()]

    def batch_size(self, widths):
        caps = [self.batch.get("size"), self.batch.get("max_elements", 0) // max(self.cells(widths))]
        return min(filter(None, caps), default=1)

    @property
    def fills_batches(self):
        """Whether each batch takes rows for as long as they fit."""
        return "max_elements" in self.batch and any(axis["length"] == "batch" for axis in self.axes.values())

    def tied_widths(self, chosen):
        return self._with_followers({name: chosen.get(self.source(name), limit) for name, limit in self.limits.items()})

    def ordered(self, rows):
        """Rows in a source or sorted order."""
        rows = sorted(rows, key=lambda row: min(map(self.key, row)))
        if sign := {"ascending": 1, "descending": -1}.get(self.batch.get("order")):
            by = self.batch.get("by") or max(
                self.axes, key=lambda a: (bool(self.axes[a]["buckets"]), a not in self.leaders)
            )
            rows.sort(key=lambda row: sign * sum(piece.spans[by].length for piece in row))
        return rows

    def batches(self, rows, buckets):
        """The widths and rows of each batch, in the order of their first rows. Unbatched, a row is a batch."""
        batches, unfilled = [], {}
        for row in rows:
            bucket = self._bucket(row, buckets)
            longer = [*unfilled.get(bucket, ()), row]
            if bucket in unfilled and len(longer) <= self.batch_size(self._widths(longer, buckets)):
                unfilled[bucket].append(row)
            else:
                unfilled[bucket] = [row]
                batches.append(unfilled[bucket])
        shaped = [(self._widths(own, buckets), own) for own in batches]
        return [(w, own) for w, own in shaped if len(own) == self.batch_size(w) or self.batch.get("last") != "drop"]

    def _bucket(self, row, buckets):
        bucketed = [name for name, axis in self.axes.items() if axis["buckets"]]
        return tuple((name, min(width for width in buckets if width >= self.needed(row, name))) for name in bucketed)

    def _widths(self, batch, buckets):
        bucket = self._bucket(batch[0], buckets)
        chosen = dict(bucket)
        for name, axis in self.axes.items():
            if axis["length"] == "batch":
                chosen[name] = max(self.needed(row, name) for row in batch)
            elif axis["length"] == "bucket":
                members = [[piece] for piece in self.pieces if self._bucket([piece], buckets) == bucket]
                chosen[name] = max(self.needed(row, name) for row in members)
        return self.tied_widths(chosen)

    def report(self, parts, name):
        """The manifest's counts for an axis, given each part's widths and rows."""
        pieces = [piece for _, rows in parts for row in rows for piece in row]
        if name in self.inner_axes:
            return self._report_on_lists(parts, pieces, self.inner_axes[name])
        kept = {number: len(self._left(windows, name)) for number, windows in self._by_number([pieces]).items()}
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

    def _report_on_lists(self, parts, pieces, name):
        """The counts for the inner axis of uneven lists, which are of real elements."""
        sizes, (outer, inner) = [int(real.sum()) for real in self.real[name]], self.ragged[name].values()
        in_rows = [int(self._taken(self.real[name], piece, name).sum()) for piece in pieces]
        kept = dict(zip((piece.number for piece in pieces), in_rows))
        return {
            "elements": sum(sizes),
            "kept": sum(kept.values()),
            "lost": sum(sizes) - sum(kept.values()),
            "padding": sum(widths[outer] * widths[inner] * len(rows) for widths, rows in parts) - sum(in_rows),
            "truncated": sum(length < sizes[number] for number, length in kept.items()),
        }

    def unpadded(self, rows, name):
        """What is left of each sequence of a field, in source order, with split windows joined."""
        sequences = {}
        for number, pieces in self._by_number(rows).items():
            runs = [self.kept(piece, name) for piece in pieces]
            if self.fields[name]["boundary_value"] is not None:
                for run in runs:
                    np.moveaxis(run, next(iter(self.ragged[name])), 0)[:1] = self.fields[name]["boundary_value"]
            sequences[number] = runs[0]
            for dim, axis in self.ragged[name].items():
                if self.windowed(axis):
                    indices = np.concatenate([self._indices(piece, axis) for piece in pieces])
                    sequences[number] = np.concatenate(runs, dim).take(np.unique(indices, return_index=True)[1], dim)
        return sequences
