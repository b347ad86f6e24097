"""A dataset: fields of equally many sequences, as they lie in the sources."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from padcli.base.arrays import Ints
from padcli.base.words import differing_parts
from padcli.formats.base import SourceArray
from padcli.policy.settings import Location
from padcli.sources.divide.cache import ArrayCache
from padcli.sources.divide.field import FieldSequences


class Dataset(NamedTuple):
    """The joined fields, with the arrays that they came from. The door makes a `Table` of it."""

    locations: Mapping[str, Location]
    fields: dict[str, FieldSequences]
    missing: Ints  # the sequences that some field lacks
    ids: list[str] | None
    cache: ArrayCache
    matched: Sequence[SourceArray] = ()  # by a field's `from` or by `ids`, including those that `ids` passes over
    sort_columns: Mapping[str, FieldSequences] = {}  # that only `sort_by` reads
    sort_keys: Mapping[str, Mapping[str, str]] = {}  # those beside each field, by the names that `sort_by` gives


def distinct_ids(ids: list[str], origins: Callable[[], list[SourceArray]]) -> list[str]:
    """The ids, made distinct if two are equal by putting the differing part of each one's path in front.

    With the id 7 in both a/x.h5 and b/x.h5, they become a/7 and b/7.
    """
    if len(set(ids)) == len(ids):
        return ids
    arrays = origins()
    files = [array.outer_file if array.root else os.path.dirname(array.file) for array in arrays]
    for places in (files, [array.where for array in arrays]):
        led = ["/".join([*place, name]) for place, name in zip(differing_parts([p.split("/") for p in places]), ids)]
        if len(set(led)) == len(led):
            break
    return led
