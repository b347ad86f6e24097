"""One field of a dataset."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from padcli.arrays import DType, Ints
from padcli.elements import common_dtype
from padcli.errors import DataError, PolicyError
from padcli.formats.base import BrokenArray, SourceArray
from padcli.formats.sequences import Sequences

_DTYPE_OF = attrgetter("dtype", "has_own_dtype")


class FieldSequences(NamedTuple):
    """One field's sequences, and the arrays that the user knows them by."""

    sequences: Sequences
    layout: str
    origins: list[SourceArray]
    bounds: Ints | None = None  # of each origin's sequences; None if each is one
    divided: bool = False  # whether its layout makes dimension 0 ragged
    dividers: Sequence[SourceArray] = ()

    def where(self, number: int) -> str:
        if self.bounds is None:
            return self.origins[number].where
        at = int(self.bounds.searchsorted(number, "right")) - 1
        return f"{self.origins[at].where}[{number - self.bounds[at]}]"

    def dtype(self, field: str) -> DType:
        """The one that its sequences share. Empty ones have no say."""
        sequences = self.sequences
        firsts = dict.fromkeys(map(_DTYPE_OF, sequences.arrays), 0)
        if len(firsts) > 1:
            kinds = {kind: number for number, kind in enumerate(firsts)}
            kind_of = [kinds[_DTYPE_OF(array)] for array in sequences.arrays]
            numbers = sequences.filled().nonzero()[0]
            used, first = np.unique(np.array(kind_of)[sequences.array[numbers]], return_index=True)
            firsts = {list(kinds)[kind]: int(numbers[at]) for kind, at in zip(used, first)}
            firsts = firsts or {next((kind for kind in kinds if kind[0].kind != "O"), (np.dtype(float), False)): 0}
        typed = {dtype: self.where(at) for (dtype, is_own), at in firsts.items() if is_own}
        return common_dtype(typed, [dtype for dtype, is_own in firsts if not is_own], field)


def require_numbers(field: str, arrays: list[SourceArray], key: str | None) -> None:
    for array in arrays:
        content = array.content
        if isinstance(array, BrokenArray):
            raise array.error()
        if content in ("text", "other"):
            what = "text" if content == "text" else "compound or other data"
            raise DataError(
                f"Field '{field}' matches {array.where}, which holds {what}, not numbers. "
                "Narrow from, or leave that array out with exclude."
            )
        if key is not None and content != "objects" and array.shape != (0,):
            raise PolicyError(f"Field '{field}' has a key, but {array.where} holds no dicts. Leave key out.")
