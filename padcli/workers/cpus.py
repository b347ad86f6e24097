"""How many CPUs this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OWN_CGROUPS = "/proc/self/cgroup"
CGROUP_ROOT = "/sys/fs/cgroup"


def usable_cpus() -> int:
    """Those that it may run on, but no more than its quota of CPU time, as in a container, keeps busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def _quotas() -> Iterator[int]:
    """The quota of each cgroup of this process and of those above it, in CPUs and rounded up."""
    try:
        memberships = os.fsdecode(Path(OWN_CGROUPS).read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # cgroup v2
            mount, files = Path(CGROUP_ROOT), ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = Path(CGROUP_ROOT, "cpu"), ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        cgroup = Path(path.lstrip("/"))
        for folder in (cgroup, *cgroup.parents):  # a container may see its own cgroup as the root
            with suppress(OSError):
                quota, period = " ".join((mount / folder / file).read_text() for file in files).split()
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))
