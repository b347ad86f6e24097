"""`padcli.pad` within a program that has its own threads and signal handlers, and on other systems."""

import os
import signal

import pytest

import padcli
from padcli.outputs.fill import WriteTask
from tests.promises.support import FORKED, assert_holds, kill, padded, save, while_filling
from tests.support.cli import pad

WIDE = {"length": FORKED[1]}


@pytest.fixture
def children_ignored():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGCHLD, previous)


def test_a_caller_that_ignores_its_children(children_ignored, monkeypatch):
    save()
    padcli.pad("data", "out", WIDE)
    assert_holds(padded(width=FORKED[1]))
    monkeypatch.setattr(WriteTask, "__call__", lambda task: kill()())
    with pytest.raises(padcli.DataError, match="A worker process died"):
        padcli.pad("data", "out", WIDE, force=True)
    assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN


def test_a_worker_dies_on_a_system_without_waitid(monkeypatch):
    monkeypatch.delattr(os, "waitid", raising=False)
    save()
    assert "died of SIGKILL" in pad("data", *FORKED, status=1, prepare=while_filling(kill())).stderr
