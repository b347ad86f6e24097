"""Refuse a plan that cannot fit in memory, before it is made."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from padcli.errors import DataError
from padcli.policy.settings import Settings
from padcli.words import size

MANY_ROWS = 2**20  # fewer are planned in an instant, and need no check
FEWER_ROWS = "Lower overlap, raise length, or pad fewer sequences at a time."
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(rows: int, axis: str, settings: Settings) -> None:
    """Raise an error if the plan of so many rows, which this axis makes, cannot fit in memory."""
    columns = 2 + 3 * len(settings.axes)  # of Pieces
    rearranged = settings.batch.order not in (None, "source") or any(
        other.packed or other.width_varies for other in settings.axes.values()
    )
    if rearranged:  # which copies them
        columns *= 2
    needed, limit = rows * 8 * (columns + 1), _memory_limit()
    if needed > limit:
        raise DataError(
            f"Axis '{axis}' would make {rows:,} rows. Their plan needs about {size(needed)} of memory, and there is "
            f"only {size(limit)}. {FEWER_ROWS}"
        )


def _memory_limit() -> int:
    """The machine's memory, or the container's or the process's limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)
