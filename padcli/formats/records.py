"""Records, as in a structured or compound array. Each member is an array of its own, as a table's column is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from padcli.arrays import Array, DType
from padcli.formats.base import SourceArray, content_of
from padcli.formats.order import in_order
from padcli.formats.times import TIME_KINDS, as_times
from padcli.formats.views import View

Names = tuple[str, ...]  # that lead to a member, from the outermost record


class Member(View, kw_only=True):
    """One member of each record."""

    names: Names

    @classmethod
    def named(cls, records: SourceArray, names: Names, **changes: Any) -> "Member":
        """Its path is below that of the records, which are its container if they lie in none."""
        path, root = "/".join((records.path, *names)), records.root or len(records.path) + 1
        return cls.of(records, path=path, root=root, names=names, **changes)

    @property
    def is_column(self) -> bool:  # type: ignore[override]
        return True

    def convert(self, block: Array) -> Array:
        for name in self.names:
            block = block[name]
        return block


def leaves(dtype: DType, above: Names = ()) -> Iterator[tuple[Names, DType, tuple[int, ...]]]:
    """Each member that is no record itself: its names, its dtype, and the dimensions that it adds."""
    element = dtype.base
    if element.names is None:
        yield above, element, dtype.shape
        return
    for name in element.names:
        for names, leaf, shape in leaves(element[name], (*above, name)):
            yield names, leaf, dtype.shape + shape


def unfolded(array: SourceArray) -> list[SourceArray]:
    """What to list for a stored array: the members of records, times as `as_times` has them, or else itself."""
    if array.dtype.kind in TIME_KINDS:
        return [as_times(array)]
    if not array.dtype.names:
        return [array]
    members: list[SourceArray] = []
    for names, dtype, shape in leaves(array.dtype):
        content = "other" if dtype.hasobject else content_of(dtype)
        plain = np.dtype(dtype.str)  # without h5py's metadata
        members += unfolded(Member.named(array, names, content=content, dtype=plain, shape=array.shape + shape))
    return in_order(members)
