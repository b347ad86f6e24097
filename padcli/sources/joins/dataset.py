"""What a scan finds: fields of equally many sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padcli.arrays import Array, DType, Ints
from padcli.elements import common_dtype
from padcli.errors import DataError, PolicyError
from padcli.sources.sequences import Sequences
from padcli.sources.stored import Stored, forms_of


class Column(NamedTuple):
    """One field's sequences, and the arrays that the user knows them by."""

    sequences: Sequences
    layout: str
    origins: list[Stored]
    bounds: Ints | None = None  # of each origin's sequences; None if each is one
    divided: bool = False  # whether its layout makes dimension 0 ragged
    dividers: Sequence[Stored] = ()

    def where(self, number: int) -> str:
        if self.bounds is None:
            return self.origins[number].where
        at = int(self.bounds.searchsorted(number, "right")) - 1
        return f"{self.origins[at].where}[{number - self.bounds[at]}]"

    def dtype(self, field: str) -> DType:
        """The one that its sequences share. Empty ones have no say."""
        sequences = self.sequences
        firsts = {(form.dtype, form.plain): 0 for form in forms_of(sequences.arrays)}
        if len(firsts) > 1:
            kinds = {kind: number for number, kind in enumerate(firsts)}
            kind_of = [kinds[array.form.dtype, array.form.plain] for array in sequences.arrays]
            numbers = sequences.filled().nonzero()[0]
            used, first = np.unique(np.array(kind_of)[sequences.array[numbers]], return_index=True)
            firsts = {list(kinds)[kind]: int(numbers[at]) for kind, at in zip(used, first)}
            firsts = firsts or {next((kind for kind in kinds if kind[0].kind != "O"), (np.dtype(float), True)): 0}
        typed = {dtype: self.where(at) for (dtype, plain), at in firsts.items() if not plain}
        return common_dtype(typed, [dtype for dtype, plain in firsts if plain], field)


class Dataset(NamedTuple):
    columns: dict[str, Column]
    missing: Ints  # the sequences that some field lacks
    ids: list[str] | Array | None


def require_numbers(field: str, arrays: list[Stored], key: str | None) -> None:
    for array in arrays:
        content = array.form.content
        if content == "broken":
            raise array.error()
        if content in ("text", "other"):
            what = "text" if content == "text" else "compound or other data"
            raise DataError(
                f"Field '{field}' matches {array.where}, which holds {what}, not numbers. "
                "Narrow from, or leave that array out with exclude."
            )
        if key is not None and content != "objects" and array.shape != (0,):
            raise PolicyError(f"Field '{field}' has a key, but {array.where} holds no dicts. Leave key out.")
