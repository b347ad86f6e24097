"""`padcli.open`: the batches of a finished output, in training order."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from padcli.arrays import Array, Ints, boundaries
from padcli.errors import PolicyError
from padcli.jobs.finished import Finished
from padcli.plan.arrange import row_order
from padcli.plan.chance import permutation


class Batches:
    """A sequence of dicts of arrays: a batch each, or a row each if the output is not batched."""

    def __init__(self, out: str, epoch: int | None, rank: int, world_size: int, filler: bool) -> None:
        if not 0 <= rank < world_size:
            raise PolicyError(f"rank is {rank}, and must be at least 0 and below world_size, which is {world_size}.")
        self._output = output = Finished(out)
        self.manifest: dict[str, Any] = output.manifest
        self._filler = filler
        self._firsts = boundaries(np.array([_items(part) for part in output.parts]))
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
            return np.asarray(self._firsts[part] + batch)
        if all(part["widths"] == parts[0]["widths"] for part in parts):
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
        output, number = self._output, int(self._order[operator.index(index)])
        at = int(self._firsts.searchsorted(number, "right")) - 1 if len(output.parts) > 1 else 0
        part, batched = output.parts[at], output.leading == 2
        size = next(iter(part["arrays"].values()))["shape"][1] if batched else 1
        first = (number - int(self._firsts[at])) * size
        count = size if self._filler else min(size, part["rows"] - first)
        batch = {name: output.rows(part["path"], name, first, count) for name in part["arrays"] if name != "_segments"}
        if not batched:
            batch = {name: rows[0, ...] for name, rows in batch.items()}
        if "_segments" in part["arrays"]:
            low, high = self._segment_bounds(at)[[first, min(first + count, part["rows"])]].tolist()
            batch["_segments"] = segments = output.rows(part["path"], "_segments", low, high - low, 1)
            batch["_cu_seqlens"] = boundaries(segments[:, 2]).astype(np.int32)
        output.check_same()
        return batch

    def _segment_bounds(self, at: int) -> Ints:
        if at not in self._segments:
            rows = self._output.whole(self._output.parts[at]["path"], "_segments")[:, 0]
            self._segments[at] = boundaries(np.bincount(rows))
        return self._segments[at]


def _items(part: dict[str, Any]) -> int:
    return int(next(iter(part["arrays"].values()))["shape"][0])
