"""Work out the fields when the policy names none. The result is a policy; where it is not sure, it stops.

1. Text is left out, and splits are never mixed.
2. A flat array is paired with a divider whose name and arithmetic fit (`flat`).
3. If any array is flat, vlen or of objects, the arrays are shards, and plain ones beside them are labels.
   Otherwise each array is one sequence.
4. Each level of the paths is taken for ids or for the names of fields (`tree`, `readings`, `vocabulary`).
5. The one reading that is left is spelt as patterns (`fields`).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from padcli.errors import DataError, PolicyError
from padcli.policy.render import as_yaml
from padcli.policy.stated import Policy
from padcli.sources.catalog import Catalog
from padcli.sources.infer.fields import field_names, spell
from padcli.sources.infer.readings import Reading, choose
from padcli.sources.infer.roles import Roles
from padcli.sources.layouts.loader import Loader
from padcli.sources.patterns import escaped
from padcli.sources.splits import refuse_mixed_splits
from padcli.sources.stored import Stored
from padcli.words import counted, some


class Inferred(NamedTuple):
    fields: dict[str, dict[str, Any]]
    exclude: list[str]
    left_out: dict[str, list[str]]  # names, by the reason
    exact: bool = True  # whether its patterns match just what they should

    def document(self) -> dict[str, Any]:
        return {"fields": self.fields} | ({"exclude": self.exclude} if self.exclude else {})


def infer(policy: Policy, catalog: Catalog, loader: Loader) -> Inferred:
    catalog.require_any()
    if catalog.broken:
        raise catalog.broken[0].error()
    roles = Roles(policy, catalog, loader)
    if not roles.arrays:
        held = "; ".join(f"{some(a.where for a in arrays)} ({why})" for why, arrays in roles.left_out.items())
        raise DataError(f"No sequence of numbers was found, only {held}. Check the path.")
    refuse_mixed_splits([(array, array.path) for array in roles.arrays], catalog.given)
    sure, readings = choose(roles.arrays, roles.evidence(), catalog.given)
    options = [_as_policy(reading, roles, catalog) for reading in readings]
    if sure and options[0].exact and not roles.strays and not roles.doubtful:
        if not options[0].fields:
            raise DataError(f"No sequence of numbers was found: {roles.arrays[0].where} holds none. Check the path.")
        return options[0]
    raise _ask(readings, options, roles, loader)


def _as_policy(reading: Reading, roles: Roles, catalog: Catalog) -> Inferred:
    left_out = {why: [_label(array) for array in arrays] for why, arrays in roles.left_out.items()}
    if strays := [reading.tree.arrays[member] for member in reading.strays.tolist()]:
        left_out.setdefault("single numbers", []).extend(map(_label, strays))
    spare = {id(array) for arrays in (strays, roles.strays, *roles.left_out.values()) for array in arrays}
    spelt = spell(reading, roles.divided, spare, catalog)
    paths, lone, settings = [], [], []
    for field in spelt:
        keys, unusable = roles.keys(field.arrays)
        for key in unusable:
            left_out.setdefault("not numbers", []).append(key or _label(field.arrays[0]))
        for key in keys:
            paths.append(field.names if key is None else [*field.names, key])
            lone.append(key is None and roles.is_alone(field.arrays[0]))
            label = {"dims": ()} if roles.are_labels(field.arrays) else {}
            settings.append(field.settings | ({} if key is None else {"key": key}) | label)
    if catalog.attributes:
        left_out["attributes"] = catalog.attributes
    extras = [extra for field in spelt for extra in field.extras]
    exclude = list(dict.fromkeys(escaped(extra.inner) for extra in extras if id(extra) in spare))
    if 2 * len(reading.misplaced) < len(reading.fields[0]):  # a few names such as labels.npy among many ids
        exclude += [f"**/{escaped(name)}" for name in reading.misplaced]
    left_out = {why: list(dict.fromkeys(names)) for why, names in left_out.items()}
    exact = all(id(extra) in spare for extra in extras)
    return Inferred(dict(zip(field_names(paths, lone), settings)), exclude, left_out, exact)


def _label(array: Stored) -> str:
    return array.inner.rpartition("/")[2]


def _ask(readings: Sequence[Reading], options: list[Inferred], roles: Roles, loader: Loader) -> PolicyError:
    from padcli.sources.infer.guesses import guesses

    odd = roles.strays + [
        reading.tree.arrays[member]
        for reading in readings[:1]
        for member in reading.strays.tolist()
        if reading.solid[member]
    ]
    if len(readings) > 1:
        problem, offers = f"The paths can be read in {len(readings)} ways", []
    elif odd:
        problem = f"{some(f'{array.where} {array.shape}' for array in odd[:3])} fits no field"
        offers = guesses(roles.arrays + roles.strays, loader) if len(odd) > 1 or not roles.divided else []
        offers = [offer for offer in offers if "holds" in offer[0]]
    else:
        listed = some(f"{array.path} {array.shape}" for array in roles.arrays[:50])
        problem = f"No convention says where the sequences are in {listed}"
        offers = guesses(roles.arrays, loader)
    for reading, option in zip(readings, options):
        each = "a shard" if reading.evidence.shards else "one sequence"
        offers.append((f"If each array is {each}, in {counted(len(option.fields), 'field')}", option.document()))
    shown = "".join(f"\n\n# {when}:\n{as_yaml(document)}" for when, document in offers)
    way = "Save the policy that is right, and pass it with -c." if offers else "Name the fields in a policy."
    return PolicyError(f"{problem}, and padcli will not guess. {way}{shown}")
