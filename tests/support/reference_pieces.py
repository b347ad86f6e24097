"""The first half of the reference: the pieces that a policy makes of each sequence."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

import padcli

AXIS = {"length": "longest", "buckets": None, "min_length": 0, "multiple_of": 1, "pad_side": "right"}
AXIS |= {"truncate": "error", "overlap": 0, "protect_start": 0, "protect_end": 0, "drop_shorter_than": 0, "pack": False}
AXIS |= {"max_length": None, "pad_before": 0, "pad_after": 0, "follows": None, "times": 1, "plus": 0}
AXIS |= {"offset": 0, "partial": "keep"}
FIELD = {"dims": None, "dtype": None, "pad_value": 0, "pad_mode": "constant", "mask": False, "positions": False}
FIELD |= {"boundary_value": None, "segments": True, "ignore": None, "if_no_target": "error"}
FIELD |= {"normalize": None, "fill_nan": None}
THINNING = ("spread", "random_subset")


class Span(NamedTuple):
    original: int
    start: int | None  # None: any window will do
    length: int


class Piece(NamedTuple):
    number: int
    spans: dict


def _with_defaults(defaults, policy, own):
    return {key: own.get(key, policy.get(key, default)) for key, default in defaults.items()}


class ReferencePieces:
    def __init__(self, data, policy, before_shorten=None, missing=(), real=None, lists=()):
        """`real` marks the cells of uneven lists in their boxes, and `lists` names the fields that came as lists."""
        self.before_shorten, self.missing, self.real, self.lists = before_shorten or data, missing, real or {}, lists
        self.data, self.batch, self.output = data, policy.get("batch", {}), policy.get("output", {})
        self.fields = {name: _with_defaults(FIELD, policy, policy["fields"][name]) for name in data}
        self.ragged = {
            name: {dim: axis for dim, axis in enumerate(field["dims"]) if axis != "_"}
            for name, field in self.fields.items()
        }
        self.inner_axes = {self.ragged[name][1]: name for name in self.real}
        names = [axis for ragged in self.ragged.values() for axis in ragged.values()]
        self.axes = {name: _with_defaults(AXIS, policy, policy.get("axes", {}).get(name, {})) for name in names}
        self.leaders = {name: axis["follows"] for name, axis in self.axes.items() if axis["follows"]}
        for name in self.leaders:
            self.axes[name] = AXIS | {
                key: self.axes[name][key] for key in ("follows", "times", "plus", "offset", "partial")
            }
            self.axes[name]["length"] = policy["axes"][name].get("length", "longest")
        self.packed = any(axis["pack"] for axis in self.axes.values())
        self.concat = next((name for name, axis in self.axes.items() if axis["pack"] == "concat"), None)
        self.labels = [name for name, field in self.fields.items() if field["ignore"] is not None]
        for name in self.labels:
            field = self.fields[name]
            field["pad_value"] = policy["fields"][name].get("pad_value", field["ignore"])
            if self.packed and field["boundary_value"] is None and "boundary_value" not in policy["fields"][name]:
                field["boundary_value"] = None if _is_shifted(name, policy["fields"]) else field["ignore"]
        self.splitting = next((name for name, axis in self.axes.items() if axis["truncate"] == "split"), self.concat)
        self.count = len(next(iter(data.values())))
        self.present = [number for number in range(self.count) if number not in missing]
        self.sizes = [
            {name: self._sizes(self.before_shorten, n, name) for name in self.axes} for n in range(self.count)
        ]
        lengths = {n: {name: min(self._sizes(data, n, name)) for name in self.axes} for n in self.present}
        for name in self.leaders:
            for own in lengths.values():
                own[name] = min(own[name], self._scaled(name, own[self.leaders[name]]))
        for name, axis in self.axes.items():
            lengths = {n: own for n, own in lengths.items() if own[name] >= axis["drop_shorter_than"]}
        self.long_enough = list(lengths)
        self.limits = self._with_followers({name: self._limit(self.source(name), lengths) for name in self.axes})
        for name, axis in self.axes.items():
            if axis["truncate"] == "drop":
                lengths = {n: own for n, own in lengths.items() if own[name] <= self.limits[name]}
        self._lengths, self._seed, self._subsets = lengths, policy.get("seed", 0), {}
        self.whole = {n: self._cut(n, own) for n, own in lengths.items()}  # before any is split
        for name in self.labels:
            if self.fields[name]["if_no_target"] == "drop":
                self.whole = {n: piece for n, piece in self.whole.items() if not self._left_no_target(piece, name)}
        self.pieces = [window for piece in self.whole.values() for window in self._windows(piece)]
        for name, axis in self.axes.items():
            if axis["partial"] == "drop":
                self.pieces = [piece for piece in self.pieces if piece.spans[name].length == self.limits[name]]
        for name in self.labels:
            is_split = not self.concat and any(map(self.windowed, self.ragged[name].values()))
            if self.fields[name]["if_no_target"] == "drop" and is_split:
                self.pieces = [piece for piece in self.pieces if self._has_target(piece, name)]
        self._by_key = {self.key(piece): piece for piece in self.pieces}

    def _sizes(self, data, number, axis):
        uses = [(name, dim) for name, ragged in self.ragged.items() for dim in ragged if ragged[dim] == axis]
        return [data[name][number].shape[dim] for name, dim in uses]

    def source(self, name):
        """The axis whose width this one takes."""
        length = self.axes[name]["length"]
        return self.source(length["same_as"]) if isinstance(length, dict) else name

    def rounded(self, width, name):
        tied = [axis for other, axis in self.axes.items() if self.source(other) == name]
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
        ordered = sorted(own[name] for own in lengths.values()) or [0]
        if not rule.startswith("p") and (buckets or rule != "longest"):
            tied = [other for other in self.axes if self.source(other) == name]
            ordered = sorted(own[other] for own in lengths.values() for other in tied) or [0]
        share = Fraction(rule[1:]) / 100 if rule.startswith("p") else 1
        caps = [axis["max_length"] or math.inf for other, axis in self.axes.items() if self.source(other) == name]
        return min(self.rounded(ordered[math.ceil(share * len(ordered)) - 1], name), *caps)

    def _scaled(self, follower, length):
        return self.axes[follower]["times"] * length + self.axes[follower]["plus"]

    def _with_followers(self, widths):
        scaled = {name: self._scaled(name, widths[leader]) for name, leader in self.leaders.items()}
        stated = {name: self.axes[name]["length"] for name in self.leaders if self.axes[name]["length"] != "longest"}
        return widths | scaled | stated

    def has_own_window(self, name):
        return name in self.leaders and (self.axes[name]["offset"] != 0 or self.axes[name]["length"] != "longest")

    def is_cut(self, name):
        return self.rule(name) not in ("error", "drop") or self.has_own_window(name)

    def rule(self, name):
        """The `truncate` that decides an axis's cut."""
        return self.axes[self.leaders.get(name, name)]["truncate"]

    def windowed(self, name):
        return self.leaders.get(name, name) == self.splitting

    def _piece(self, number, spans):
        """A piece whose followers take the window of their leaders."""
        for name, leader in self.leaders.items():
            _, start, length = spans[leader]
            size, start = spans[name].original, start and start * self.axes[name]["times"]
            elements = range(size)[max(start or 0, 0) :][: self._scaled(name, length)]
            if self.has_own_window(name) and start is not None:
                start += self.axes[name]["offset"]
                elements = [at for at in range(start, start + self.limits[name]) if 0 <= at < size]
            spans = spans | {name: Span(size, start, len(elements))}
        return Piece(number, spans)

    def _cut(self, number, lengths):
        spans = {}
        for name, size in lengths.items():
            excess = 0 if name == self.splitting else max(size - self.limits[name], 0)
            starts = {"keep_end": excess, "keep_center": excess // 2, "random": None if excess else 0}
            spans[name] = Span(size, starts.get(self.axes[name]["truncate"], 0), size - excess)
        return self._piece(number, spans)

    def _windows(self, piece):
        if self.splitting is None or self.concat:
            return [piece]
        name, axis = self.splitting, self.axes[self.splitting]
        size, width, start, windows = piece.spans[name].original, self.limits[name], -axis["pad_before"], []
        while True:
            length = len(range(size)[max(start, 0) : start + width])
            windows.append(self._piece(piece.number, piece.spans | {name: Span(size, start, length)}))
            following = start + width - axis["overlap"]
            if start + width >= size + axis["pad_after"] or following >= size or not size:
                return windows
            start = following

    def _targets(self, name, number, indices):
        """How many targets a field has among these indices of its ragged dimensions."""
        array = self.data[name][number]
        for dim, chosen in indices.items():
            array = array.take(np.array(chosen, int), dim)
        return int((array != self.fields[name]["ignore"]).sum())

    def _left_no_target(self, piece, name):
        before, after, cut = {}, {}, False
        for dim, axis in self.ragged[name].items():
            size, _, length = piece.spans[axis]
            head, tail = self._protected(piece, axis)
            before[dim] = range(head, size - tail)
            after[dim] = [index for index in self._indices(piece, axis) if index in before[dim]]
            cut |= size > length and self.rule(axis).startswith(("keep_", *THINNING))
        return cut and self._targets(name, piece.number, before) and not self._targets(name, piece.number, after)

    def _has_target(self, piece, name):
        return self._targets(name, piece.number, {d: self._indices(piece, a) for d, a in self.ragged[name].items()})

    def _replaced_targets(self, rows, name, with_copies=False):
        """The targets that `boundary_value` replaces, unless they copy the first field that is no labels."""
        if self.fields[name]["boundary_value"] is None:
            return 0

        def firsts(field):
            ((dim, axis),) = self.ragged[field].items()
            pieces = [
                piece
                for own in self._by_number(rows).values()
                for at, piece in enumerate(own)
                if not at or not np.isin(self._indices(piece, axis)[:1], self._left(own[:at], axis)).any()
            ]
            return np.concatenate(
                [self.data[field][p.number].take(self._indices(p, axis)[:1], dim) for p in pieces], dim
            )

        labels, others = firsts(name), [firsts(other) for other in self.fields if other not in self.labels]
        is_target, alike = labels != self.fields[name]["ignore"], [one for one in others if one.shape == labels.shape]
        are_copies = alike and (alike[0] == labels)[is_target].all()
        return 0 if are_copies and not with_copies else int(is_target.sum())

    def targets_kept(self, rows, name):
        kept = -self._replaced_targets(rows, name, with_copies=True)
        for number, pieces in self._by_number(rows).items():
            kept += self._targets(name, number, {d: self._left(pieces, a) for d, a in self.ragged[name].items()})
        return kept

    def targets_in_all(self, name):
        return sum(int((self.before_shorten[name][n] != self.fields[name]["ignore"]).sum()) for n in self.present)

    def nans_filled(self, rows, name):
        nans = 0
        for number, pieces in self._by_number(rows).items():
            array = self.data[name][number]
            for dim, axis in self.ragged[name].items():
                array = array.take(self._left(pieces, axis), dim)
            nans += int(np.isnan(array).sum())
        return nans

    def targets_lost(self, rows, name):
        total = self.targets_in_all(name) + self._replaced_targets(rows, name)
        for number, pieces in self._by_number(rows).items():
            total -= self._targets(name, number, {d: self._left(pieces, a) for d, a in self.ragged[name].items()})
        return total

    def key(self, piece):
        """Tells pieces apart, and sorts them in source order."""
        return piece.number, piece.spans[self.splitting].start if self.splitting else 0

    def _protected(self, piece, axis):
        size, _, length = piece.spans[axis]
        return (self.axes[axis]["protect_start"], self.axes[axis]["protect_end"]) if size > length else (0, 0)

    def _indices(self, piece, axis):
        """The elements that a piece keeps on one axis."""
        (size, start, length), (head, tail) = piece.spans[axis], self._protected(piece, axis)
        if size > length and self.rule(axis) == "spread":
            return np.array([at * (size - 1) // max(length - 1, 1) for at in range(length)])
        if size > length and self.rule(axis) == "random_subset":
            return self._subset(self.leaders.get(axis, axis))[piece.number]
        middle = np.arange(head, size - tail)[max(start, 0) :][: length - head - tail]
        return np.concatenate([np.arange(head), middle, np.arange(size - tail, size)])

    def _subset(self, axis):
        """What padcli draws for each sequence, read back from a field that holds the elements' own places."""
        if axis not in self._subsets:
            places = [np.arange(self._lengths.get(n, {}).get(axis, 0)) for n in range(self.count)]
            settings = {"dims": [axis], "length": self.limits[axis], "truncate": "random_subset", "seed": self._seed}
            self._subsets[axis] = padcli.pad_sequences(places, **settings)[0]
        return self._subsets[axis]

    def _left(self, pieces, axis):
        """The elements that are in any of a sequence's pieces."""
        return np.unique(np.concatenate([self._indices(piece, axis) for piece in pieces]))

    def _by_number(self, rows):
        pieces = {}
        for piece in sorted((piece for row in rows for piece in row), key=self.key):
            pieces.setdefault(piece.number, []).append(piece)
        return pieces


def _is_shifted(name, fields):
    """Whether another field has the same items as this one, and skips other elements of them."""

    def items(field):
        return [item["from"] for item in field.get("concatenate", []) if isinstance(item, dict)]

    def skips(field):
        parts = [field, *(item for item in field.get("concatenate", []) if isinstance(item, dict))]
        return [(part.get("skip_start", 0), part.get("skip_end", 0)) for part in parts]

    own = fields[name]
    return any(items(own) and items(one) == items(own) and skips(one) != skips(own) for one in fields.values())
