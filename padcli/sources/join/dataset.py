"""A dataset: fields of equally many sequences, as they lie in the sources."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from padcli.base.arrays import Array, Ints
from padcli.formats.base import SourceArray
from padcli.policy.settings import Location
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences


class Dataset(NamedTuple):
    """The joined fields, with the arrays that they came from. The door makes a `Table` of it."""

    locations: Mapping[str, Location]
    fields: dict[str, FieldSequences]
    missing: Ints  # the sequences that some field lacks
    ids: Array | None
    cache: ArrayCache
    matched: Sequence[SourceArray] = ()  # by a field's `from` or by `ids`, including those that `ids` passes over
    sort_columns: Mapping[str, FieldSequences] = {}  # that only `sort_by` reads
    sort_keys: Mapping[str, Mapping[str, str]] = {}  # those beside each field, by the names that `sort_by` gives
    unlisted: Mapping[str, Callable[[int], str]] = {}  # for each field that is coded, the name with a negative code
