"""Time processes and calls in shuffled turns, and sample a process's peak memory."""

import importlib
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import psutil

from benchmarks.digests import digest_arrays
from benchmarks.floor import files_under

ROOT = Path(__file__).parents[1]
# A run that hangs or takes all memory is stopped, so that it costs only its own row.
MOST_SECONDS = 90
MOST_MEMORY = 6 * 2**30


def remove(folder: Path | None) -> None:
    if folder and folder.exists():
        shutil.rmtree(folder)
        # Commit the removal now, or the next run's fsync would pay for it.
        descriptor = os.open(folder.parent, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def private_bytes(process: psutil.Process) -> int:
    """Anonymous memory of a process tree. Mapped files and tmpfs output are left out."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(OSError):  # it has just exited
                rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
                total += 1024 * sum(map(int, re.findall(r"Pss_Anon:\s+(\d+)", rollup)))
    return total


@dataclass
class Process:
    """A whole Python process to time. `out` is the folder that it writes, which is removed after each measurement."""

    arguments: list
    out: Path | None = None
    digest: Callable[[Path], str] | None = None
    checkout: Path = ROOT  # where it imports padcli from
    status: int = 0  # that it should exit with
    preload: Path | None = None  # a library to load first
    most_seconds: float = MOST_SECONDS
    # What the last run left:
    stdout: str = ""
    written_bytes: float = math.nan
    own_cpu_seconds: float = math.nan
    workers_cpu_seconds: float = math.nan

    def run(self, watch: Callable[[psutil.Process], None] | None = None) -> float:
        environment = os.environ | {"PYTHONPATH": str(self.checkout), "HF_HUB_OFFLINE": "1"}
        environment.pop("MAKEFLAGS", None)  # under `make -j` padcli would take one worker
        if self.preload:
            environment["LD_PRELOAD"] = str(self.preload)
        command = [sys.executable, "-P", *map(str, self.arguments)]
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            start = time.perf_counter()
            process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment)
            deadline = threading.Timer(self.most_seconds, process.kill)
            deadline.start()
            try:
                if watch:
                    watch(process)
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # not reaped, so its CPU time can be read
                seconds = time.perf_counter() - start
                cpu = process.cpu_times()
            finally:
                deadline.cancel()
                process.kill()  # if this run is being abandoned, before its folders are removed
                status = process.wait()
            stdout.seek(0)
            stderr.seek(0)
            if status != self.status:
                raise RuntimeError(f"exit status {status} after {seconds:.0f} s: {stderr.read()[-300:]}")
            self.stdout = stdout.read()
        self.own_cpu_seconds = cpu.user + cpu.system
        self.workers_cpu_seconds = cpu.children_user + cpu.children_system
        return seconds

    def measure(self, check: bool) -> tuple[float, str | None]:
        try:
            seconds = self.run()
            if self.out:
                self.written_bytes = sum(map(os.path.getsize, files_under(self.out)))
            return seconds, self.digest(self.out) if check and self.digest else None
        finally:
            remove(self.out)

    def time_and_memory(self) -> tuple[float, int]:
        """One run's time and peak private memory. Sampling takes some of a core, so no race uses this."""
        samples = [0]

        def sample(process: psutil.Process) -> None:
            while process.status() != psutil.STATUS_ZOMBIE:
                samples.append(private_bytes(process))
                if samples[-1] > MOST_MEMORY:
                    raise MemoryError(f"stopped at {MOST_MEMORY // 2**30} GiB")
                time.sleep(0.01)

        try:
            return self.run(sample), max(samples)
        finally:
            remove(self.out)


_modules: dict[Path, dict[str, ModuleType]] = {}  # of each checkout


@contextmanager
def padcli_of(checkout: Path) -> Iterator[ModuleType]:
    """The package of a checkout. It imports its parts as it needs them, so use it only within the block."""
    sys.path.insert(0, str(checkout))
    sys.modules.update(_modules.get(checkout, {}))
    try:
        yield importlib.import_module("padcli")
    finally:
        sys.path.pop(0)
        names = [name for name in sys.modules if name.partition(".")[0] == "padcli"]
        _modules[checkout] = {name: sys.modules.pop(name) for name in names}


@dataclass
class Call:
    """A function to time in this process, together with going through the arrays that it returns or yields."""

    function: Callable[[], Iterable]
    checkout: Path = ROOT  # whose padcli it calls

    def measure(self, check: bool) -> tuple[float, str | None]:
        with padcli_of(self.checkout):
            return self._measure(check)

    def _measure(self, check: bool) -> tuple[float, str | None]:
        digest = digest_arrays(self.function()) if check else None
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 0.05:  # a quick call is too short to time alone
            deque(self.function(), maxlen=0)
            calls += 1
        return (time.perf_counter() - start) / calls, digest


def race(contenders: dict[str, Process | Call], repeats: int, problems: list[str]) -> dict[str, float]:
    """The median time of each contender. One that fails gets NaN and an entry in `problems`."""
    times = {name: [] for name in contenders}
    digests = {}
    for turn in range(repeats):
        for name in random.sample(list(times), len(times)):
            try:
                seconds, digest = contenders[name].measure(check=turn == 0)
            except Exception as error:
                del times[name]
                problems.append(f"{name}: {type(error).__name__}: {error}")
                continue
            times[name].append(seconds)
            if digest:
                digests[name] = digest
    if len(set(digests.values())) > 1:
        problems.append(f"the results differ: {digests}")
    return {name: statistics.median(times.get(name, [math.nan])) for name in contenders}
