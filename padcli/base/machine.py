"""How many CPUs and how much memory this process may use. It needs nothing that only POSIX systems have."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OWN_CGROUPS = "/proc/self/cgroup"
CGROUP_ROOT = "/sys/fs/cgroup"


_CGROUP_MEMORY_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def default_workers() -> int:
    """A worker for each CPU, but only one under `make -j`, which already has a job for each core."""
    return 1 if under_parallel_make() else usable_cpus()


def under_parallel_make() -> bool:
    """Whether `make -j` started this process."""
    return bool(re.search(r"(^| )(-j(?!1\b)|--jobserver)", os.environ.get("MAKEFLAGS", "").partition(" -- ")[0]))


def usable_cpus() -> int:
    """How many CPUs this process can keep busy: those it may run on, or fewer under a container's quota."""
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


def memory_limit() -> float:
    """The machine's memory in bytes, or the container's or the process's limit if that is less. Infinite if unknown."""
    limits = [math.inf]
    with suppress(ImportError, AttributeError):
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(CGROUP_ROOT, file).read_text()))
    return min(limit for limit in limits if limit > 0)
