"""Text as the codes of `categories`. Only numbers pass from the formats to the rest of padcli, so it is coded here."""

from collections.abc import Iterator, Sequence

import numpy as np

from padcli.base.arrays import Array
from padcli.formats.abilities import TableColumn
from padcli.formats.base import OpenFiles, SourceArray
from padcli.formats.views import View
from padcli.policy.categories import Categories, as_name
from padcli.policy.settings import Location


class _Coded(View, kw_only=True):
    categories: Categories

    def convert(self, block: Array) -> Array:
        return self.categories.codes(np.asarray(block))


def may_hold_text(array: SourceArray, field: Location) -> bool:
    """Whether an array may have names. Objects that are no sequences are single names or numbers."""
    if isinstance(array, TableColumn):
        return array.has_text
    are_single = field.key is None and (field.dims == () or field.divider is not None)
    return array.content == "text" or (array.content == "objects" and are_single)


def coded(array: SourceArray, categories: Categories) -> SourceArray:
    """The array with the code of each value in its place. A name that is not listed gets a negative one."""
    if isinstance(array, TableColumn):
        return array.coded(categories)
    return _Coded.of(array, content="numbers", dtype=np.dtype(np.int64), categories=categories)


def unlisted_name(arrays: Sequence[SourceArray], categories: Categories, code: int) -> str:
    """The first name in these arrays that gets a negative code."""
    names = (values[categories.codes(values) == code] for array in arrays for values in _flat_blocks(array))
    return next(as_name(found.tolist()[0]) for found in names if len(found))


def _flat_blocks(array: SourceArray) -> Iterator[Array]:
    with OpenFiles() as files:
        if isinstance(array, TableColumn):
            yield from (array.lists(span, files)[0] for span in array.spans())
        else:
            yield from (np.asarray(block).reshape(-1) for _, block in array.blocks(files))
