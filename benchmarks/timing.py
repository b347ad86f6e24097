"""Timing of processes and calls, their peak memory, and the check that they agree."""

import math
import os
import re
import shutil
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import psutil
import xxhash
import zarr

from benchmarks.floor import files_under

# Under `make -j` padcli would take one worker.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
WARM_BYTES = 5 * 2**28  # more than any workload on tmpfs writes


def digest_arrays(arrays) -> str:
    digest = xxhash.xxh3_128()
    for array in map(np.asarray, arrays):
        digest.update(f"{array.shape} {array.dtype}".encode())
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()


def digest_output(out: Path) -> str:
    """A digest of the arrays named `data*` in a folder, whatever their format."""
    with ExitStack() as stack:
        arrays = [np.load(path, mmap_mode="r") for path in sorted(out.glob("data*.npy"))]
        if (out / "data.h5").exists():
            arrays.append(stack.enter_context(h5py.File(out / "data.h5"))["data"])
        if (out / "data.zarr").exists():
            arrays.append(zarr.open_group(out / "data.zarr", mode="r")["data"])
        return digest_arrays(block for array in arrays for block in blocks_of(array))


def blocks_of(array):
    step = max(1, 2**23 // math.prod(array.shape[1:]))
    return (array[start : start + step] for start in range(0, array.shape[0], step))


def remove(out: Path | None) -> None:
    if out and out.exists():
        shutil.rmtree(out)
        # Commit the removal now, or the next run's fsync would pay for it.
        descriptor = os.open(out.parent, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def warm_memory() -> None:
    """A virtual machine hands idle free pages back to its host, and the first run to use them would pay for that."""
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        piece = bytes(2**20)
        for offset in range(0, WARM_BYTES, len(piece)):
            os.pwrite(file.fileno(), piece, offset)


def private_bytes(process: psutil.Process) -> int:
    """Anonymous memory of a process tree. Mapped files and tmpfs output are left out."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(OSError):  # it has just exited
            rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
            total += 1024 * sum(map(int, re.findall(r"Pss_Anon:\s+(\d+)", rollup)))
    return total


@dataclass
class Process:
    """A whole process to time. `out` is the folder it writes, which is removed after each run."""

    command: list
    out: Path | None = None
    compared: bool = False
    stdout: str = ""
    written_bytes: float = math.nan

    def run(self, wait: Callable[[subprocess.Popen], object] = subprocess.Popen.wait) -> float:
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            start = time.perf_counter()
            with subprocess.Popen(self.command, stdout=stdout, stderr=stderr, env=ENVIRONMENT) as process:
                try:
                    wait(process)
                except KeyboardInterrupt:  # stop it before its folders are removed
                    process.terminate()
                    process.wait()
                    raise
            seconds = time.perf_counter() - start
            stdout.seek(0)
            stderr.seek(0)
            if process.returncode:
                raise RuntimeError(f"exit status {process.returncode}: {stderr.read()[-400:].strip()}")
            self.stdout = stdout.read()
        return seconds

    def measure(self, check: bool) -> tuple[float, str | None]:
        try:
            seconds = self.run()
            if self.out:
                self.written_bytes = sum(map(os.path.getsize, files_under(self.out)))
            return seconds, digest_output(self.out) if check and self.compared else None
        finally:
            remove(self.out)

    def peak_memory(self) -> int:
        """Sampled in a run of its own, because sampling takes a good part of a core."""
        samples = [0]

        def sample(process: subprocess.Popen) -> None:
            tree = psutil.Process(process.pid)
            while process.poll() is None:
                samples.append(private_bytes(tree))
                time.sleep(0.005)

        try:
            self.run(sample)
        finally:
            remove(self.out)
        return max(samples)


@dataclass
class Call:
    """A function to time in this process. It returns the arrays to compare, or writes them to `out`."""

    function: Callable
    out: Path | None = None

    def measure(self, check: bool) -> tuple[float, str | None]:
        try:
            start = time.perf_counter()
            result = self.function()
            seconds = time.perf_counter() - start
            if self.out:
                return seconds, digest_output(self.out) if check else None
            digest = digest_arrays(result) if check else None
            del result
            number = math.ceil(0.05 / seconds)  # a quick call is too short to time alone
            return timeit.timeit(self.function, number=number) / number, digest
        finally:
            remove(self.out)


def race(
    contenders: dict[str, Process | Call], repeats: int, problems: list[str], warm: bool = False
) -> dict[str, float]:
    """The best time of each contender, taking turns. One that fails gets NaN and an entry in `problems`."""
    best = dict.fromkeys(contenders, math.inf)
    digests = {}
    for turn in range(repeats):
        for name, contender in contenders.items():
            if math.isnan(best[name]):
                continue
            if warm:
                warm_memory()
            try:
                seconds, digest = contender.measure(check=turn == 0)
            except Exception as error:
                best[name] = math.nan
                problems.append(f"{name}: {type(error).__name__}: {error}")
                continue
            best[name] = min(best[name], seconds)
            if digest:
                digests[name] = digest[:12]
    if len(set(digests.values())) > 1:
        problems.append(f"the results differ: {digests}")
    return best
