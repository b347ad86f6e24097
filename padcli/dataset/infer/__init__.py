"""Work out the fields when the policy names none. The result is a policy; where that is not sure, a question.

1. What `padcli unpad` wrote is read back as it is (`unpadded`).
2. Text is left out, and a flat array is paired with a divider whose name and arithmetic fit (`roles`, `flat`).
   If any array is flat, vlen or of objects, the arrays are shards, and plain ones beside them are labels.
   Otherwise each array is one sequence. Splits are never mixed.
3. Each level of the paths is taken for ids or for the names of fields (`tree`, `readings`, `choice`, `vocabulary`).
4. The one reading that is left is spelt as a policy (`spelling`, `drafts`), unless the arrays may also be shards
   of a kind that no convention names (`guesses`).
"""

from typing import NamedTuple

from padcli.dataset.cache import ArrayCache
from padcli.dataset.catalog import Catalog
from padcli.dataset.infer.choice import Choice, choose
from padcli.dataset.infer.drafts import Draft, Drafter
from padcli.dataset.infer.guesses import by_divider, by_rows, has_divider_name, in_shards, must_be_shards
from padcli.dataset.infer.readings import Reading
from padcli.dataset.infer.roles import ONE_EACH, Roles
from padcli.dataset.infer.unpadded import INDEX, unpadded_fields
from padcli.dataset.splits import refuse_mixed_splits
from padcli.errors import DataError
from padcli.formats.base import SourceArray
from padcli.policy.stated import Policy
from padcli.words import counted, some

_FLAT = "If an array is flat, save its N+1 boundaries beside it as offsets."
_SEVERAL = "If this is several datasets, pad each by itself."
_TABLES = ONE_EACH._replace(shards=True, sizes=lambda array: (*array.shape, 0)[:1])


class Question(NamedTuple):
    problem: str
    drafts: list[Draft]  # the likeliest first; some may not fit all of the data
    hint: str = ""


def infer(policy: Policy, catalog: Catalog, cache: ArrayCache) -> Draft | Question:
    catalog.require_any()
    if catalog.broken:
        raise catalog.broken[0].error()
    if fields := unpadded_fields(catalog.arrays):
        return Draft(fields, left_out=[("written by unpad", [INDEX])])
    roles = Roles(policy, catalog, cache)
    if not roles.arrays:
        held = "; ".join(f"{some(a.where for a in arrays)} ({why})" for why, arrays in roles.left_out.items())
        raise DataError(f"No sequence of numbers was found, only {held}. Check the path.")
    _refuse_mixed_splits(roles.arrays + roles.strays, policy, catalog)
    choice = choose(roles.arrays, roles.dividers, roles.evidence(), catalog.given)
    drafts = [draft for reading in choice.readings for draft in _drafts(reading, roles)]
    as_shards = None if roles.shards else _as_shards(choice, roles)
    if choice.sure and len(drafts) == 1 and drafts[0].exact and not roles.strays and as_shards is None:
        if not drafts[0].fields:
            raise DataError(f"No sequence of numbers was found: {roles.arrays[0].where} holds none. Check the path.")
        return drafts[0]
    if odd := roles.strays + [array for reading in choice.readings[:1] for array in reading.left if array.shape]:
        lenient = [draft._replace(exclude=(), when="those are sequences too") for draft in drafts[:1] if draft.exclude]
        problem = f"{_listed(odd)} fit{'s' * (len(odd) == 1)} no field"
        return Question(problem, drafts + lenient + (as_shards or []), _SEVERAL * (len(odd) > 3))
    if len(drafts) > 1:
        return Question(f"{_listed(roles.arrays)} can be read in more than one way", drafts)
    problem = f"No convention says where the sequences are in {_listed(roles.arrays)}"
    return Question(problem, (as_shards or []) + drafts, "" if as_shards is None else _FLAT)


def _refuse_mixed_splits(arrays: list[SourceArray], policy: Policy, catalog: Catalog) -> None:
    """A list of ids picks among the names of files, so only their folders are judged then."""
    picked = bool(policy.general().ids)
    refuse_mixed_splits([(a, a.path.rpartition("/")[0] if picked else a.path) for a in arrays], catalog.given)


def _drafts(reading: Reading, roles: Roles) -> list[Draft]:
    each = "many sequences" if roles.shards else "one sequence"
    drafts = Drafter(reading, roles).drafts()
    return [one._replace(when=f"each array is {each}, in {counted(len(one.fields), 'field')}") for one in drafts]


def _as_shards(choice: Choice, roles: Roles) -> list[Draft] | None:
    """The ways that plain arrays may hold many sequences each; None if there is no cause to think that they do."""
    if not choice.sure:
        if any(not reading.is_single and reading.field_count > 1 for reading in choice.readings):
            return None
        tables = choose(roles.arrays, [], _TABLES, roles.catalog.given).readings
        drafters = [Drafter(reading, roles) for reading in tables[:2]]
        return [draft for one in drafters for draft in by_divider(one, roles.cache, True) + by_rows(one)]
    reading = choice.readings[0]
    if not in_shards(reading) and not has_divider_name(reading):
        return None
    drafter = Drafter(Reading(reading.tree, reading.ids, _TABLES), roles)
    found = by_divider(drafter, roles.cache, in_shards(reading))
    return found + by_rows(drafter) if found or must_be_shards(reading) else None


def _listed(arrays: list[SourceArray]) -> str:
    more = f" and {len(arrays) - 3:,} more" * (len(arrays) > 3)
    return ", ".join(f"{array.where} {array.shape}" for array in arrays[:3]) + more
