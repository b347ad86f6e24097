"""The command as it starts."""

import subprocess
import sys

import numpy as np
import pytest

import padcli
from padcli.cli.commands import padcli as group
from tests.support.cli import COMMAND, arrays, run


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
