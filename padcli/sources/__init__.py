"""The door to the half that finds and reads data. The rest of padcli imports nothing else from here.

It takes two calls, since a run that is up to date stops after the first:

    found = find_sources(paths, policy, workers)
    table, policy = found.open(policy, workers, scratch)
"""

from collections.abc import Sequence

from padcli.policy.locations import locations_of
from padcli.policy.stated import Policy
from padcli.sources.find.discover import absolute
from padcli.sources.find.patterns import Pattern
from padcli.sources.found import Found, changed_since, stated_files
from padcli.workers import Workers
from padcli.workers.local import LocalWorkers

__all__ = ["Found", "absolute", "changed_since", "find_sources", "stated_files"]


def find_sources(paths: Sequence[str], policy: Policy, workers: Workers) -> Found:
    """Walk the sources, and stamp the files that this policy may read. None of them is opened."""
    locations = locations_of(policy.listed_fields())
    raw = [location.pattern or name for name, location in locations.items() if location.raw]
    tables = list(dict.fromkeys(filter(None, (Pattern(text).table for text in policy.patterns()))))
    return Found(paths, policy.top_level().exclude, workers if workers.local else LocalWorkers(1), raw, tables)
