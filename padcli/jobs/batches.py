"""`padcli.open`: the batches of a finished output, in training order."""

import math
import operator
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from padcli.arrays import Array, Ints, Shape, boundaries
from padcli.errors import PolicyError
from padcli.formats.base import SourceArray
from padcli.jobs.output_reader import OutputReader
from padcli.outputs.manifest import PartInfo
from padcli.plan.arrange import row_order
from padcli.plan.rng import permutation

_RowArray = tuple[str, SourceArray, Shape, int]  # with the shape of a row, and its elements


class Batches:
    """A sequence of dicts of arrays: a batch each, or a row each if the output is not batched."""

    def __init__(self, out: str, epoch: int | None, rank: int, world_size: int, filler: bool) -> None:
        if not 0 <= rank < world_size:
            raise PolicyError(f"rank is {rank}, and must be at least 0 and below world_size, which is {world_size}.")
        self._output = output = OutputReader(out)
        self.manifest: dict[str, Any] = output.manifest.as_dict()
        self._filler = filler
        self._firsts = [0, *accumulate(map(_items, output.parts))]
        self._arrays: dict[int, tuple[int, list[_RowArray]]] = {}
        self._segments: dict[int, Ints] = {}
        order = self._training_order()
        if epoch is not None:
            order = order[permutation(len(order), output.settings.seed, f"epoch {operator.index(epoch)}")]
        self._order = np.resize(order, len(order) + -len(order) % world_size)[rank::world_size].copy()

    def _training_order(self) -> Ints:
        """Numbers of batches or rows, counted through the parts."""
        output, parts = self._output, self._output.parts
        if output.leading == 2:
            part, batch = output.whole(".", "_batches").T
            return np.asarray(np.array(self._firsts)[part] + batch)
        if all(part.widths == parts[0].widths for part in parts):
            return np.arange(self._firsts[-1])

        def joined(axis: str | None, kind: str) -> Ints:
            columns = (output.axis_column(p, axis, kind) if axis else output.column(p, kind)[:, 0] for p in parts)
            return np.concatenate(list(columns))

        # Buckets took the rows apart, so they are put in source order and ordered again.
        starts = [joined(name, "starts") for name, axis in output.settings.axes.items() if axis.truncate == "split"]
        in_source = np.lexsort([*starts, joined(None, "_index")])
        by = output.settings.batch.by
        order = row_order(joined(by, "lengths")[in_source] if by else in_source, output.settings)
        return in_source if order is None else in_source[order]

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} {'batches' if self._output.leading == 2 else 'rows'} of {self._output.out}>"

    def __getitem__(self, index: int) -> dict[str, Array]:
        output, number = self._output, self._order.item(operator.index(index))
        at = bisect_right(self._firsts, number) - 1
        part, batched = output.parts[at], output.leading == 2
        size, arrays = self._arrays.get(at) or self._arrays.setdefault(at, self._arrays_of(part))
        first = (number - self._firsts[at]) * size
        count = size if self._filler else min(size, part.rows - first)
        batch = {name: output.read(array, first * cells, (count, *row)) for name, array, row, cells in arrays}
        if not batched:
            batch = {name: rows[0, ...] for name, rows in batch.items()}
        if "_segments" in part.arrays:
            low, high = self._segment_bounds(at)[[first, min(first + count, part.rows)]].tolist()
            table = output.stored(part.path, "_segments")
            batch["_segments"] = segments = output.read(table, 5 * low, (high - low, 5))
            batch["_cu_seqlens"] = boundaries(segments[:, 2]).astype(np.int32)
        return batch

    def _arrays_of(self, part: PartInfo) -> tuple[int, list[_RowArray]]:
        """The rows in one of its batches, and its arrays that have rows."""
        leading = self._output.leading
        stored = {name: self._output.stored(part.path, name) for name in part.arrays if name != "_segments"}
        arrays = [(name, a, a.shape[leading:], math.prod(a.shape[leading:])) for name, a in stored.items()]
        return math.prod(arrays[0][1].shape[1:leading]), arrays

    def _segment_bounds(self, at: int) -> Ints:
        if at not in self._segments:
            rows = self._output.whole(self._output.parts[at].path, "_segments")[:, 0]
            self._segments[at] = boundaries(np.bincount(rows))
        return self._segments[at]


def _items(part: PartInfo) -> int:
    return next(iter(part.arrays.values())).shape[0]
