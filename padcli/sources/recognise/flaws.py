"""Columns that would stop every reading, or make it drop most sequences. They are left out by name, in a question."""

from collections.abc import Collection, Sequence

import numpy as np

from padcli.errors import DataError
from padcli.formats.base import OpenFiles, SourceArray
from padcli.policy.stated import Policy
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.find.catalog import in_one_type
from padcli.sources.recognise.readings import GAPS, MIXED

AS_FLOATS = {"dtype": "float32"}
_MOST_EXACT = 2**24  # float32 rounds larger whole numbers


class Flaws:
    """The flawed columns among some arrays."""

    def __init__(
        self, arrays: Sequence[SourceArray], unlike: dict[str, str], policy: Policy, cache: ArrayCache
    ) -> None:
        """`unlike` is what `unlike_columns` found."""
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
        if not names <= {*self.mixed, *unlike}:
            self.mixed |= {name: problem for name, problem in unlike.items() if name in names and name not in errors}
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


def widened(arrays: Sequence[SourceArray]) -> dict[SourceArray, SourceArray]:
    """Columns in the type that a pattern would give them, where one file has only whole numbers or only nulls."""
    wider: dict[SourceArray, SourceArray] = {}
    for columns in _in_like_tables(arrays):
        wider |= {column: wide for column, wide in zip(columns, in_one_type(columns)) if wide is not column}
    return wider


def unlike_columns(arrays: Sequence[SourceArray]) -> dict[str, str]:
    """The names of the columns that hold numbers in only some of their tables, each with a sentence that says so."""
    problems = {}
    for columns in _in_like_tables(arrays):
        numbers = next((column for column in columns if column.content == "numbers"), None)
        other = next((column for column in columns if column.content in ("text", "other")), None)
        if numbers and other:
            problems[other.inner] = f"{numbers.where} holds numbers, and {other.where} does not"
    return problems


def _in_like_tables(arrays: Sequence[SourceArray]) -> list[list[SourceArray]]:
    """The columns of each name, among tables that have rows and the same names."""
    tables: dict[str, list[SourceArray]] = {}
    for array in arrays:
        if array.is_table and array.shape[0]:
            tables.setdefault(array.file, []).append(array)
    alike: dict[frozenset[str], dict[str, list[SourceArray]]] = {}
    for table in tables.values():
        by_name = alike.setdefault(frozenset(column.inner for column in table), {})
        for column in table:
            by_name.setdefault(column.inner, []).append(column)
    return [columns for by_name in alike.values() for columns in by_name.values()]


def _are_small(columns: Sequence[SourceArray]) -> list[bool]:
    with OpenFiles() as files:
        return [
            not any((np.abs(block.astype(float)) > _MOST_EXACT).any() for _, block in column.blocks(files))
            for column in columns
        ]
