"""One field's sequences, with the arrays that they came from."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from padcli.base.arrays import Array, DType, Ints
from padcli.columns.elements import IN_UTC, Dtypes, agreed_dtype, dtypes_among
from padcli.errors import DataError, PolicyError
from padcli.formats.base import SourceArray
from padcli.formats.listing import broken_among
from padcli.formats.sequences import Sequences
from padcli.policy.settings import Location
from padcli.sources.divide.groups import Groups

_DTYPE_OF = attrgetter("dtype", "has_own_dtype")
_TIME_UNIT_OF = attrgetter("time_unit")


class SequenceNames(NamedTuple):
    """The part of a `FieldSequences` that names them in messages."""

    origins: list[SourceArray]
    bounds: Ints | None
    numbers: Ints | None
    ids: Array | None

    def place(self, number: int) -> tuple[int, int]:
        """The number of a sequence's origin, and its own number there."""
        number = number if self.numbers is None else int(self.numbers[number])
        if self.bounds is None:
            return number, 0
        at = int(self.bounds.searchsorted(number, "right")) - 1
        return at, number - int(self.bounds[at])

    def of(self, number: int) -> str:
        """A sequence's array, with its id or its row there if the array has several."""
        at, row = self.place(number)
        if self.bounds is None:
            return self.origins[at].where
        return f"{self.origins[at].where}[{row if self.ids is None else f'id {self.ids[number]}'}]"


class FieldSequences(NamedTuple):
    """One field's sequences, and the arrays that the user knows them by."""

    sequences: Sequences
    layout: str
    origins: list[SourceArray]
    bounds: Ints | None = None  # of each origin's sequences; None if each is one
    divided: bool = False  # whether its layout makes dimension 0 ragged
    dividers: Sequence[SourceArray] = ()
    steps: Sequence[SourceArray] = ()  # with `stack`, all its arrays; each origin is then a sequence's first step
    numbers: Ints | None = None  # which of the origins' sequences each is, if they are not all in order
    ids: Array | None = None  # of each sequence, if it is joined by id
    groups: Groups | None = None  # with `group_by`
    gather: Callable[[], None] | None = None  # copies the elements to where `sequences` says, if they lie apart

    @property
    def is_list_column(self) -> bool:
        return self.origins[0].is_table and self.layout == "vlen elements"

    def empty_origins(self) -> list[SourceArray]:
        """The shards that hold no sequence."""
        if self.bounds is None:
            return []
        return [array for array, count in zip(self.origins, np.diff(self.bounds)) if not count]

    def emptied(self, field: Location) -> "FieldSequences":
        """The same sequences with no element. They keep their fixed sizes."""
        shapes = self.sequences.shapes.copy()
        shapes[:, [dim for dim in field.ragged or [0] if dim < shapes.shape[1]]] = 0
        return self._replace(sequences=self.sequences._replace(shapes=shapes))

    def take(self, numbers: Ints, ids: Array) -> "FieldSequences":
        """The sequences of these numbers, which have these ids. For -1 it has an empty one."""
        present = np.maximum(numbers, 0) if numbers.min() < 0 else numbers
        sequences = self.sequences.take(present)
        sequences.shapes[numbers < 0] = 0
        return self._replace(
            sequences=sequences, numbers=present if self.numbers is None else self.numbers[present], ids=ids
        )

    @property
    def names(self) -> "SequenceNames":
        return SequenceNames(self.origins, self.bounds, self.numbers, self.ids)

    def origin_numbers(self) -> Ints:
        """Which of the origins each sequence is from, or begins in."""
        numbers = np.arange(len(self.sequences.offset)) if self.numbers is None else self.numbers
        return numbers if self.bounds is None else self.bounds.searchsorted(numbers, "right") - 1

    def origin_of(self, number: int) -> SourceArray:
        return self.origins[self.names.place(number)[0]]

    def where(self, number: int) -> str:
        return self.names.of(number)

    def dtypes(self) -> Dtypes:
        """The dtypes of the sequences. Empty ones have no say."""
        sequences = self.sequences
        kinds = list(dict.fromkeys(map(_DTYPE_OF, sequences.arrays)))
        if len(kinds) == 1:
            return {kinds[0]: self.origins[0].where}
        kind_of = np.array([kinds.index(_DTYPE_OF(array)) for array in sequences.arrays])[sequences.array]
        return dtypes_among(kinds, kind_of, sequences.filled(), self.where)

    def dtype(self, field: str) -> DType:
        """The dtype that they share."""
        return agreed_dtype(self.dtypes(), field)

    def require_one_time_unit(self, field: str) -> None:
        """Refuse times that count in different units, or from different epochs. Empty sequences have no say."""
        sequences = self.sequences
        if any(map(_TIME_UNIT_OF, self.origins)):
            units = {array.time_unit: array.where for array in reversed(self.origins) if 0 not in array.shape}
        elif any(map(_TIME_UNIT_OF, sequences.arrays)):  # they were unpacked from objects
            numbers = sequences.filled().nonzero()[0]
            used, firsts = np.unique(sequences.array[numbers], return_index=True)
            units = {sequences.arrays[array].time_unit: self.where(at) for array, at in zip(used, numbers[firsts])}
        else:
            return
        if len(units) > 1:
            first, second, *_ = (f"{unit or 'plain numbers'} in {where}" for unit, where in sorted(units.items()))
            zones = ", and all with a time zone or all with none" if any(IN_UTC in unit for unit in units) else ""
            raise DataError(
                f"'{field}' has {first} but {second}, so equal numbers would mean different times. "
                f"Save them all in one unit{zones}. Or pad them in separate runs."
            )


def require_numbers(field: str, arrays: list[SourceArray], key: str | None) -> None:
    """Refuse arrays that cannot be this field's: those without numbers, or without the dicts that its key needs."""
    if broken := broken_among(arrays):
        raise broken[0].error()
    for array in arrays:
        content = array.content
        if content in ("text", "other"):
            way = "If those are names, list them in its categories" if array.holds == "text" else "Check from"
            raise DataError(
                f"Field '{field}' needs numbers, but it matches {array.where}, which holds {array.holds}. "
                f"{way}. To do without that array, narrow from or leave it out with exclude."
            )
        if key is not None and content != "objects" and array.shape != (0,):
            raise PolicyError(f"Field '{field}' has a key, but {array.where} holds no dicts. Leave key out.")
