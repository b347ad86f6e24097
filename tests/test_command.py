"""The command as a process: how it starts, what it prints where, and how it ends."""

import os
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import padcli
from padcli.base import machine
from padcli.base.machine import default_workers
from padcli.cli.commands import padcli as group
from tests.promises.support import FORKED, assert_holds, identities, padded, save
from tests.support.cli import COMMAND, arrays, manifest, pad, run


def redirect(stream, descriptor):
    """Put a descriptor in place of stdout (1) or stderr (2)."""
    setattr(sys, ("stdout", "stderr")[stream - 1], os.fdopen(descriptor, "w"))


def test_the_main_job_in_a_new_process(tmp_path):
    (tmp_path / "data").mkdir()
    np.save("data/a.npy", np.array([1, 2, 3], np.int16))
    np.save("data/b.npy", np.array([4], np.int16))
    done = subprocess.run([*COMMAND, "pad", "data", "-o", "out"], capture_output=True, text=True, check=True)
    assert "(2, 3)" in done.stdout
    assert done.stderr == ""
    np.testing.assert_array_equal(arrays()["data"], np.array([[1, 2, 3], [4, 0, 0]], np.int16), strict=True)


def test_version():
    assert run("--version").stdout == f"padcli {padcli.__version__}\n"


@pytest.mark.parametrize("command", ["", *group.commands])
def test_every_help_has_an_example(command):
    example = run(*command.split(), "--help").stdout.partition("Example")[2]
    assert f"padcli {command}" in example


def test_help_imports_no_array_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "h5py", "zarr"}


@pytest.mark.parametrize(
    "arguments",
    ["", "pat", "pad data", "pad data -o out --workers 0", "pad absent -o out", "pad data -o out -c absent.yaml"],
)
def test_a_wrong_command_line(arguments):
    save()
    result = run(*arguments.split(), status=2)
    assert result.stderr
    assert result.stdout == ""
    assert os.listdir() == ["data"]


def test_quiet_verbose_and_json():
    save()
    assert pad("data", "-q") == run("verify", "out", "-q") == (0, "", "")
    assert "data.lengths" in pad("data", "-v").stdout
    assert "data.lengths" not in pad("data").stdout
    assert pad("data", "--json", "--pad-value", 1).json == manifest()
    assert pad("data", "--json", "-q").stderr == ""
    assert "Error" in pad("data", "-q", "--length", 1, status=1).stderr


def test_a_dry_run_reports_the_plan_and_writes_nothing():
    save()
    options = ("data", "--length", 1000, "--depfile", "out.d")
    assert "16.1 kB" in pad(*options, "--dry-run").stdout
    planned = pad(*options, "--dry-run", "--json").json
    assert os.listdir() == ["data"]
    written = pad(*options, "--json").json
    assert planned == {key: value for key, value in written.items() if key not in ("files", "sources", "checksum")}
    before = identities()
    pad("data", "--dry-run", "--force")
    assert identities() == before


@pytest.mark.parametrize(
    ("size", "options", "shown"),
    [((24, 80), (), True), ((0, 0), (), True), ((24, 80), ("-q",), False), ((24, 80), ("--no-progress",), False)],
)
def test_the_bar_on_a_terminal(size, options, shown):
    save()
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, size)
    result = pad("data", *options, prepare=lambda: redirect(2, terminal))
    os.close(terminal)
    text = b""
    with suppress(OSError):
        while more := os.read(screen, 4096):
            text += more
    os.close(screen)
    assert all(word in text for word in (b"100%", b"B/s", b"<")) if shown else text == b""
    assert "Padding" not in result.stdout


def test_the_bar_elsewhere_only_when_asked_for():
    save()
    assert pad("data").stderr == ""
    assert "100%" in pad("data", "--force", "--progress").stderr


def test_closed_streams():
    save()
    subprocess.run(
        ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *COMMAND, "pad", "data", "-o", "out", "--progress"], check=True
    )
    assert_holds(padded())
    assert os.path.getsize("out/.padcli/lock") == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_streams():
    def fill(descriptor):
        return lambda: redirect(descriptor, os.open("/dev/full", os.O_WRONLY))

    save()
    (line,) = run("init", "data", status=1, prepare=fill(1)).stderr.splitlines()
    assert line.startswith("Error: Cannot print the result: No space left")
    pad("data", "--set", "lenght=1", status=2, prepare=fill(2))


def test_a_reader_that_has_gone():
    def break_pipe():
        reader, writer = os.pipe()
        redirect(1, writer)
        os.close(reader)

    save()
    assert pad("data", status=128 + signal.SIGPIPE, prepare=break_pipe).stderr == ""
    assert_holds(padded())


def test_a_parent_that_ignores_its_children():
    sequences = save()
    pad("data", *FORKED, prepare=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert_holds(padded(sequences, FORKED[1]))


@pytest.fixture
def five_cores(monkeypatch):
    """And cgroups as the file `cgroup` and the folder `sys` describe them."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(5), raising=False)
    monkeypatch.setattr(machine, "OWN_CGROUPS", "cgroup")
    monkeypatch.setattr(machine, "CGROUP_ROOT", "sys")


@pytest.mark.parametrize(
    ("cgroups", "files", "workers"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 5),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "900000 100000"}, 5),
        ("0::/pod/a:b", {"pod/cpu.max": "250000 100000", "pod/a:b/cpu.max": "400000 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 50000}, 2),
        ("1:cpu:/a\n0::/", {"cpu/a/cpu.cfs_quota_us": -1, "cpu/a/cpu.cfs_period_us": 100000}, 5),
    ],
)
def test_no_more_workers_than_a_cpu_quota_keeps_busy(five_cores, cgroups, files, workers):
    Path("cgroup").write_text(f"{cgroups}\n")
    for name, text in files.items():
        Path("sys", name).parent.mkdir(parents=True, exist_ok=True)
        Path("sys", name).write_text(f"{text}\n")
    assert default_workers() == workers


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        (" -j4 --jobserver-auth=3,4", 1),
        ("k -j", 1),
        ("r -j16 --jobserver-auth=fifo:f", 1),
        ("k -- A=b\\ -j", 5),
        ("", 5),
    ],
)
def test_one_worker_under_make_with_jobs(five_cores, monkeypatch, flags, workers):
    monkeypatch.setenv("MAKEFLAGS", flags)
    assert default_workers() == workers
