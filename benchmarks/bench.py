"""One run of the benchmarks: its inputs, its contenders and the rows it records."""

import json
import math
import os
import sys
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import floor, timing
from benchmarks.datasets import Dataset
from benchmarks.tables import CORES, Table
from benchmarks.timing import Call, Process

PADCLI = Path(sys.executable).with_name("padcli")


def memory_allowed(sequences: int, named: bool = False) -> int:
    """The private memory that padcli promises to keep to, for one field."""
    return CORES * 256 * 2**20 + sequences * (600 if named else 100)


def script(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]


def peer_script(job: str, **arguments: object) -> list[str]:
    return script("peers", job, json.dumps(arguments, default=str))


class Bench:
    def __init__(self, options: Namespace, tmpfs: Path, disk: Path):
        self.options, self.tmpfs, self.disk = options, tmpfs, disk
        self.problems: list[str] = []  # of the row being measured
        self.saved: dict[Dataset, list[Path]] = {}

    def repeats(self, default: int) -> int:
        return self.options.repeats or default

    def rng(self, purpose: object) -> np.random.Generator:
        """A stream for each purpose, so that a row gets the same data when it is run alone."""
        return np.random.default_rng([self.options.seed, zlib.crc32(repr(purpose).encode())])

    def count(self, full: int) -> int:
        return max(min(full, 16), round(full * self.options.scale))

    def scaled(self, dataset: Dataset) -> Dataset:
        return replace(dataset, count=self.count(dataset.count))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.disk))

    def sources(self, dataset: Dataset) -> list[Path]:
        """The dataset's shards: saved on first use, written back, and in the page cache."""
        if dataset not in self.saved:
            self.saved[dataset] = dataset.save(self.new_folder(), self.rng(dataset))
            os.sync()
        for path in self.saved[dataset]:
            floor.read_all(path)
        return self.saved[dataset]

    def policy_file(self, policy: dict) -> Path:
        path = self.new_folder() / "policy.yaml"
        path.write_text(json.dumps(policy))  # JSON is YAML
        return path

    def padcli_pad(self, dataset: Dataset, out: Path, compared: bool = False, **settings: object) -> Process:
        policy = self.policy_file(dataset.policy(**settings))
        return Process([PADCLI, "pad", *self.sources(dataset), "-o", out, "-c", policy], out, compared)

    @contextmanager
    def padded(self, dataset: Dataset, **settings: object) -> Iterator[Process]:
        """A finished `padcli pad`, whose output is there until the block ends."""
        job = self.padcli_pad(dataset, self.tmpfs / "padded", **settings)
        try:
            job.run()
            yield job
        finally:
            timing.remove(job.out)

    def peer_arguments(self, dataset: Dataset, out: Path, fill: str, output: str = "npy") -> dict:
        content = dataset.content
        where = {"layout": dataset.layout, "source": self.sources(dataset)[0], "out": out, "output": output}
        what = {"row_shape": content.padded_shape, "dtype": content.dtype, "ragged": content.ragged_dims}
        return where | what | {"fill": fill}

    def peer_pad(self, dataset: Dataset, out: Path, fill: str, output: str = "npy") -> Process:
        return Process(peer_script("pad", **self.peer_arguments(dataset, out, fill, output)), out, True)

    def race(self, contenders: dict[str, Process | Call], repeats: int, warm: bool = False) -> dict[str, float]:
        return timing.race(contenders, repeats, self.problems, warm)

    def peak_memory(self, process: Process) -> float:
        try:
            return process.peak_memory()
        except RuntimeError as error:
            self.problems.append(f"while sampling memory: {error}")
            return math.nan

    def row(self, table: Table, name: str, measure: Callable[..., dict[str, str]], *arguments: object) -> None:
        """Add the cells of `measure(self, *arguments)` to the table, or why they could not be had."""
        label = f"{table.title}: {name}"
        if self.options.match.lower() not in label.lower():
            return
        print(label, file=sys.stderr, flush=True)
        self.problems = []
        cells = {}
        try:
            cells = measure(self, *arguments)
        except Exception as error:
            self.problems.append(f"{type(error).__name__}: {error}")
        if self.problems:
            cells["Result"] = "**failed**"
            table.failures += [f"{name}: {problem}" for problem in self.problems]
        table.rows.append({"Workload": name} | cells)
