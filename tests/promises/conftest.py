import os
import shutil
import subprocess

import pytest


@pytest.fixture
def disk():
    """Make `disk` a file system of this size."""

    def mount(size):
        os.mkdir("disk")
        command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", "disk"]
        if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("cannot mount a tmpfs")

    yield mount
    if os.path.ismount("disk"):
        subprocess.run(["umount", "--lazy", "disk"], check=True)
