"""From a reading, and the roles of its arrays, to a policy."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from padcli.dataset.dividers import OPEN_ENDED
from padcli.dataset.infer.readings import Reading
from padcli.dataset.infer.roles import IDS, Roles
from padcli.dataset.infer.spelling import Spelt, field_names, spell
from padcli.dataset.infer.vocabulary import MOST_FIELDS, Names
from padcli.dataset.layouts import Divided
from padcli.dataset.patterns import escaped
from padcli.errors import PolicyError
from padcli.formats.base import SourceArray

Layout = dict[str, Any]  # the settings that say how a field's arrays hold sequences; None switches a default off
LABEL: Layout = {"dims": ()}
_MOST_WAYS = 3


class Draft(NamedTuple):
    fields: dict[str, dict[str, Any]]
    exclude: Sequence[str] = ()
    left_out: Sequence[tuple[str, list[str]]] = ()  # each reason, with names
    exact: bool = True  # whether its patterns match just what they should
    when: str = ""  # what makes it the right one


class Drafter:
    def __init__(self, reading: Reading, roles: Roles) -> None:
        self.reading, self.roles = reading, roles
        unused = [reading.left, roles.strays, *roles.left_out.values()]
        self._unused = {id(array) for arrays in unused for array in arrays}
        self._dividers = {id(array) for array in roles.dividers} - self._unused
        self.spelt = spell(reading, self._unused | self._dividers, roles.catalog)

    def drafts(self) -> Iterator[Draft]:
        """One, unless the arithmetic allows several."""
        ways = [self._layouts(field) for field in self.spelt]
        divided = [field for field, layouts in zip(self.spelt, ways) if layouts[0] not in (LABEL, {})]
        ties = [at for at, layouts in enumerate(ways) if LABEL in layouts[1:]]
        if len(ties) < len(divided):  # others are longer, under a divider that does not state the total
            for at in ties:
                ways[at] = [LABEL] if ways[at][0].keys() & set(OPEN_ENDED) else ways[at][:1]
        elif len(ties) == 1 or all(self._has_single_elements(self.spelt[at]) for at in ties):
            ways = [[layout for layout in layouts if layout != LABEL] or layouts for layouts in ways]
        first = [layouts[0] for layouts in ways]
        yield self.draft(first)
        for at, layouts in [(at, layouts) for at, layouts in enumerate(ways) if len(layouts) > 1][:_MOST_WAYS]:
            yield self.draft([*first[:at], layouts[1], *first[at + 1 :]])

    def _layouts(self, field: Spelt) -> list[Layout]:
        """Every array has a say: in one small shard, labels may be as many as the elements."""
        roles = self.roles
        if not roles.shards:
            return [LABEL if roles.defaults.dims and not any(array.shape for array in field.arrays) else {}]
        ways = [roles.divided.get(id(array), []) for array in field.arrays]
        are_labels = all(id(array) in roles.labels for array in field.arrays)
        if not any(id(array) in roles.shards for array in field.arrays if array.nbytes) and not all(ways):
            return [LABEL] if any(id(array) in roles.labels for array in field.arrays) else [{}]
        if are_labels and not all(ways):
            return [LABEL]
        if not (at := [at for at, some in enumerate(ways) if some]):
            return [{}]
        sample = field._replace(arrays=[field.arrays[at[0]]])
        return [*({one.kind: sample.beside(one.divider.array)} for one in ways[at[0]]), *[LABEL] * are_labels]

    def _has_single_elements(self, field: Spelt) -> bool:
        found: list[Divided] = [self.roles.divided[id(array)][0] for array in field.arrays]
        return all((one.division.bounds[1:] - one.division.bounds[:-1] == 1).all() for one in found)

    def draft(self, layouts: Sequence[Layout | None], when: str = "") -> Draft:
        """With a layout for each field, or None to leave it out."""
        roles = self.roles
        left_out = {why: list(map(_label, arrays)) for why, arrays in roles.left_out.items()}
        if self.reading.left:
            left_out.setdefault("single numbers", []).extend(map(_label, self.reading.left))
        paths, lone, settings, extras = [], [], [], []
        for field, layout in zip(self.spelt, layouts):
            if layout is None:
                continue
            keys, unusable = self._keys(field)
            for key in unusable:
                left_out.setdefault("not numbers", []).append(key or _label(field.arrays[0]))
            for key in keys:
                paths.append(field.names if key is None else [*field.names, key])
                lone.append(key is None and roles.is_alone(field.arrays[0]))
                settings.append({"from": field.pattern} | self._unset(key, layout) | layout)
            extras += [extra for extra in field.extras if id(extra) not in self._dividers or layout in (LABEL, {})]
        if roles.catalog.attributes:
            left_out["attributes"] = roles.catalog.attributes
        named = [(why, list(dict.fromkeys(names))) for why, names in left_out.items()]
        exact = all(id(extra) in self._unused for extra in extras)
        return Draft(dict(zip(field_names(paths, lone), settings)), self._exclude(extras), named, exact, when)

    def _keys(self, field: Spelt) -> tuple[list[str | None], list[str | None]]:
        keys, unusable = self.roles.keys(field.arrays)
        names = Names([key for key in keys if key])
        if len(keys) > MOST_FIELDS or (len(field.arrays) == 1 and not self.roles.shards and names.numbered):
            raise PolicyError(
                f"{field.arrays[0].where} holds a dict whose keys ({keys[0]}, {keys[1]}, ...) look like the ids of "
                "sequences, and padcli reads keys as fields. Save it with np.savez(file, **sequences)."
            )
        return keys, unusable

    def _unset(self, key: str | None, layout: Layout) -> Layout:
        """The key, and None for the policy's defaults where they cannot apply."""
        defaults = self.roles.defaults
        settings: Layout = {"key": key} if key or defaults.key else {}
        return settings | ({defaults.divider[0]: None} if defaults.divider and not layout else {})

    def _exclude(self, extras: list[SourceArray]) -> list[str]:
        """By its last name, which fits every shard and split, unless a field has an array of that name."""
        spared = set(map(id, self.roles.left_out.get(IDS, ())))  # the list has to be read
        extras = [extra for extra in extras if id(extra) in self._unused and id(extra) not in spared]
        taken = {_label(array) for field in self.spelt for array in field.arrays} if extras else ()
        patterns = (
            escaped(extra.path) if _label(extra) in taken else "**/" * ("/" in extra.inner) + escaped(_label(extra))
            for extra in extras
        )
        return list(dict.fromkeys(patterns))


def _label(array: SourceArray) -> str:
    return array.inner.rpartition("/")[2]
