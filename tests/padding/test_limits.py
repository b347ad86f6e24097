"""Plans that are too large, on sparse files that take no room."""

import resource

import numpy as np
import pytest

from tests.support import cli


def sparse(length):
    np.lib.format.open_memmap("long.npy", "w+", np.uint8, (length,))
    return {"fields": {"x": {"from": "{id}.npy", "dims": ["t"]}}}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))


def test_positions_past_int32_are_refused():
    cli.pad("long.npy", "--dry-run", policy=sparse(2**31) | {"positions": True})
    error = cli.pad("long.npy", "--dry-run", policy=sparse(2**31 + 1) | {"positions": True}, status=1).stderr
    assert "2,147,483,649 elements" in error


@pytest.mark.parametrize(
    "settings", [{"length": 8, "truncate": "split", "overlap": 7}, {"length": 1, "pack": "concat"}]
)
def test_a_plan_too_large_for_memory_is_refused_before_it_is_made(settings):
    policy = sparse(2 * 10**8 + 7) | settings
    error = cli.pad("long.npy", "--dry-run", policy=policy, status=1, prepare=limit_memory).stderr
    assert "would make 200,000,00" in error
    assert "Lower overlap" in error


def test_windows_too_large_for_the_disk_are_refused_before_they_are_planned():
    policy = sparse(3 * 10**8) | {"length": 10**8, "truncate": "split", "overlap": 10**8 - 1}
    error = cli.pad("long.npy", policy=policy, status=1, prepare=limit_memory).stderr
    assert all(part in error for part in ("200,000,000 rows", "20.0 PB", "long.npy, with 300,000,000"))
