"""Columns that would stop every reading, or make it drop most sequences. They are left out by name, in a question."""

from collections.abc import Collection, Sequence

import numpy as np

from padcli.dataset.cache import ArrayCache
from padcli.errors import DataError
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.stated import Policy
from padcli.recognise.readings import GAPS, MIXED

AS_FLOATS = {"dtype": "float32"}
_MOST_EXACT = 2**24  # float32 rounds larger whole numbers


class Flaws:
    """The flawed columns among some arrays."""

    def __init__(self, arrays: Sequence[SourceArray], policy: Policy, cache: ArrayCache) -> None:
        self._cache = cache
        self._numbers: dict[str, list[SourceArray]] = {}
        for array in arrays:
            if array.is_table and array.content == "numbers":
                self._numbers.setdefault(array.inner, []).append(array)
        errors = self._errors()
        names = {array.inner for array in arrays if array.content != "text"}
        if errors and names <= errors.keys():  # as when the file is damaged
            raise next(iter(errors.values()))
        self.mixed = {name: str(error).removesuffix(".") for name, error in errors.items()}  # each with its problem
        self.gaps = self._gaps(policy) if policy.top_level().missing != "drop" else {}
        lists = [array for array in arrays if array.content == "vlen"]
        # Where a row is a sequence, a null costs only that one. And some column must be left to read.
        if self.gaps and (None in cache.as_plain(lists) or names <= {*self.mixed, *self.gaps}):
            self.gaps = {}
        self.problem = next(iter((self.mixed | self.gaps).values()), "")

    def _errors(self) -> dict[str, DataError]:
        """Decode the columns, and say why those of some names cannot be. Only CSV and JSON mix numbers and text."""
        errors = {}
        try:
            self._cache.decode(column for columns in self._numbers.values() for column in columns)
        except DataError:
            for name, columns in self._numbers.items():
                try:
                    self._cache.decode(columns)
                except DataError as error:
                    if any(column.has_own_dtype for column in columns):
                        raise
                    errors[name] = error
        return errors

    def _gaps(self, policy: Policy) -> dict[str, str]:
        gaps = {}
        for name, columns in self._numbers.items():
            first = None if name in self.mixed else next(filter(self._cache.nulls, columns), None)
            if first and np.dtype(policy.field(name).dtype or int).kind != "f":
                row = first.row_name(self._cache.nulls(first).first)
                gaps[name] = f"{first.where} has a null in {row}, and only floats have a value for that"
        return gaps

    def left_out(self) -> dict[str, list[str]]:
        """The names of the flawed columns, by the reason."""
        return {why: list(names) for why, names in ((GAPS, self.gaps), (MIXED, self.mixed)) if names}

    @staticmethod
    def without(arrays: list[SourceArray], names: Collection[str]) -> list[SourceArray]:
        return [array for array in arrays if array.inner not in names] if names else arrays

    def fit_for_floats(self) -> list[str]:
        """The columns with gaps whose numbers float32 would not round."""
        plain = {name: self._cache.require_plain(self._numbers[name], "a field") for name in self.gaps}
        return [name for name in plain if all(self._cache.map(_are_small, plain[name], lambda column: column))]


def _are_small(columns: Sequence[SourceArray]) -> list[bool]:
    with OpenFiles() as files:
        return [
            not any((np.abs(block.astype(float)) > _MOST_EXACT).any() for _, block in column.blocks(files))
            for column in columns
        ]
