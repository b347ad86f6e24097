"""What is done to a table before it is planned, whether it came from files or from memory.

A step is a function from a table and its settings to a new table. It works out shapes at once, and values only when
a column is opened. A new step is one such function in a module here, and its place in `STEPS`. One that
changes a column's dtype or its number of dimensions goes in `DEFINING_STEPS`, as the settings depend on those.
"""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from padcli.columns.table import Table
from padcli.plan.uneven import check_uneven
from padcli.policy.settings import Field, Settings
from padcli.policy.stated import Policy
from padcli.steps import categories, channels, compose, shorten, skip, sort_by
from padcli.steps.settle import notes_on, settle
from padcli.steps.survey import Survey


def _check_uneven_lists(table: Table, settings: Settings) -> Table:
    if any(column.inner for column in table.columns.values()):
        check_uneven(table.shape_table(), settings)
    return table


DEFINING_STEPS: list[Callable[[Table, Mapping[str, Field]], Table]] = [categories.categories, channels.channels]
STEPS: list[Callable[[Table, Settings], Table]] = [
    _check_uneven_lists,
    sort_by.sort_by,  # up to here each item and each mask is a column of its own, with its stored shapes
    compose.compose,  # from here on only the fields' columns count, and `Column.items` must add up to their lengths
    skip.skip,  # which skips the masks of `where` too, as they have been applied
    shorten.shorten,
]


def survey_of(table: Table, policy: Policy) -> Survey:
    """Settle the policy's settings against the table, and take the steps."""
    table = defined(table, policy.listed_fields())
    settings = settle(table, policy)
    return take_steps(replace(table, notes=[*notes_on(settings, table, policy), *table.notes]), settings)


def defined(table: Table, fields: Mapping[str, Field]) -> Table:
    """The table after the steps that come before the settings are settled."""
    for step in DEFINING_STEPS:
        table = step(table, fields)
    return table


def take_steps(table: Table, settings: Settings) -> Survey:
    """The table after every step, with what its fields' rows will be like."""
    for step in STEPS:
        table = step(table, settings)
    return Survey.of(table, settings)
