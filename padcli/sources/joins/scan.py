"""From fields' patterns to their sequences."""

from collections.abc import Mapping

from padcli.errors import DataError, PolicyError
from padcli.policy.settings import Field
from padcli.policy.stated import Policy
from padcli.sources.catalog import Catalog
from padcli.sources.joins.dataset import Dataset
from padcli.sources.layouts.loader import Loader
from padcli.sources.patterns import Pattern


def scan(fields: Mapping[str, Field], policy: Policy, catalog: Catalog, loader: Loader) -> Dataset:
    patterns = {name: Pattern(field.pattern or name) for name, field in fields.items()}
    named = [name for name in fields if patterns[name].placeholders]
    if len(named) == len(fields):
        from padcli.sources.joins.by_name import join_by_name

        return join_by_name(fields, patterns, policy, catalog, loader)
    if named:
        other = next(name for name in fields if name not in named)
        catalog.require(patterns[other], f"the from of field '{other}'")
        raise PolicyError(
            f"Field '{named[0]}' has a placeholder and '{other}' has none, so nothing says which sequences "
            "belong together. Use placeholders in the from of every field, or of none."
        )
    if policy.general().ids:
        raise policy.error(("ids",), "ids needs the placeholder {id} in from.")
    from padcli.sources.joins.by_position import join_by_position

    dataset = join_by_position(fields, patterns, catalog, loader)
    name, column = next(iter(dataset.columns.items()))
    if not len(column.sequences.offset):
        raise DataError(f"No sequence was found: field '{name}' has none in {column.origins[0].where}. Check the data.")
    return dataset
