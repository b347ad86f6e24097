"""Stop where the fields are not sure, and show a policy for each reading that the data bears out."""

from collections.abc import Iterator
from copy import copy, deepcopy
from itertools import islice
from typing import Any

from padcli.dataset.cache import ArrayCache
from padcli.dataset.catalog import Catalog
from padcli.dataset.infer import Question
from padcli.dataset.infer.drafts import Draft
from padcli.dataset.scan import scan
from padcli.errors import PadError, PolicyError
from padcli.policy.render import as_yaml
from padcli.policy.stated import Policy

_MOST_OFFERS = 4
_MOST_FIELDS = 24


def asked(question: Question, policy: Policy, catalog: Catalog, cache: ArrayCache) -> PolicyError:
    offers = list(islice(_offers(question.drafts, policy, catalog, cache), _MOST_OFFERS))
    way = "Save the policy that is right, and pass it with -c." if offers else "Name the fields in a policy."
    return PolicyError(
        "\n\n".join([f"{question.problem}, and padcli will not guess. {way} {question.hint}".rstrip(), *offers])
    )


def _offers(drafts: list[Draft], policy: Policy, catalog: Catalog, cache: ArrayCache) -> Iterator[str]:
    seen = []
    drafts = [draft for draft in drafts if draft.fields and len(draft.exclude) <= _MOST_FIELDS]
    for whole in drafts:
        for draft, extra in _working(whole, policy, catalog, cache):
            fields = {name: {k: v for k, v in field.items() if v is not None} for name, field in draft.fields.items()}
            if (fields, list(draft.exclude)) in seen:
                continue
            seen.append((fields, list(draft.exclude)))
            exclude = [*policy.general().exclude, *draft.exclude]
            document = {"fields": dict(islice(fields.items(), _MOST_FIELDS))} | {"exclude": exclude} | extra
            more = f"\n# Add the other {len(fields) - _MOST_FIELDS:,} fields alike." * (len(fields) > _MOST_FIELDS)
            when = "".join(filter(str.isprintable, draft.when))
            yield f"# If {when}:\n{as_yaml({key: value for key, value in document.items() if value})}{more}"


def _working(
    draft: Draft, policy: Policy, catalog: Catalog, cache: ArrayCache
) -> Iterator[tuple[Draft, dict[str, Any]]]:
    """The draft, with what else it needs. If its fields are tables that do not go together, each table."""
    catalog = copy(catalog)
    catalog.leave_out(draft.exclude)
    lenient = deepcopy(policy)
    lenient.merge((), {"missing": "drop"})

    def counts(fields: dict[str, Any], policy: Policy) -> int:
        """How many sequences it has; 0 if it does not work."""
        settings = {name: policy.field(name, field) for name, field in fields.items()}
        try:
            dataset = scan(settings, policy, catalog, cache)
            for name, column in dataset.fields.items():
                _ = settings[name].dtype or column.dtype(name)
        except PadError:
            return 0
        return len(column.sequences.offset) - len(dataset.missing)

    if counts(draft.fields, policy):
        yield draft, {}
    elif counts(draft.fields, lenient):
        yield draft, {"missing": "drop"}
    elif not any("{id}" in field["from"] for field in draft.fields.values()):
        tables: dict[int, dict[str, Any]] = {}
        for name, field in draft.fields.items():
            tables.setdefault(counts({name: field}, policy), {})[name] = field
        for count, fields in sorted(tables.items(), reverse=True):
            if count and any(field.get("dims") != () for field in fields.values()) and counts(fields, policy):
                yield draft._replace(fields=fields, when=f"you want these {count:,} sequences"), {}
