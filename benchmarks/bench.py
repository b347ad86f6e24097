"""One run of the benchmarks: its inputs, its contenders and the rows it records."""

import json
import os
import sys
import tempfile
import time
import zlib
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import floor, timing
from benchmarks.digests import digest_output
from benchmarks.inputs import Dataset
from benchmarks.tables import Cells, Table
from benchmarks.timing import Call, Process


def padcli_command(*arguments: object) -> list:
    return ["-m", "padcli", *arguments]


def floor_command(*arguments: object) -> list:
    return ["-m", "benchmarks.floor", *arguments]


def peer_command(job: str, module: str = "peers", **arguments: object) -> list:
    return ["-m", f"benchmarks.{module}", job, json.dumps(arguments, default=str)]


class Bench:
    def __init__(self, options: Namespace, tmpfs: Path, disk: Path):
        self.options, self.disk = options, disk
        self.out, self.tmpfs_out = disk / "out", tmpfs / "out"
        self.row_folder = disk / "row"  # for what is removed after each row
        self.problems: list[str] = []  # of the row being measured
        self.saved: dict[Dataset, Path] = {}
        self.warm: set[Dataset] = set()  # read into the page cache for this row

    def repeats(self, default: int) -> int:
        return self.options.repeats or default

    def rng(self, purpose: object) -> np.random.Generator:
        """A stream for each purpose, so that a row gets the same data when it is run alone."""
        return np.random.default_rng([self.options.seed, zlib.crc32(repr(purpose).encode())])

    def count(self, full: int) -> int:
        return max(min(full, 64), round(full * self.options.scale))

    def scaled(self, dataset: Dataset) -> Dataset:
        return replace(dataset, count=self.count(dataset.count))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.row_folder))

    def source(self, dataset: Dataset) -> Path:
        """The dataset's path: saved on first use, written back, and in the page cache. A large one lasts one row."""
        if dataset not in self.saved or not self.saved[dataset].exists():
            parent = self.row_folder if dataset.padded_bytes > 2**31 else self.disk
            self.saved[dataset] = dataset.save(Path(tempfile.mkdtemp(dir=parent)), self.rng(dataset))
            os.sync()
        if dataset not in self.warm:
            floor.read_all(self.saved[dataset])
            self.warm.add(dataset)
        return self.saved[dataset]

    def pad_command(self, source: Path, policy: dict, out: Path) -> list:
        policy_file = self.new_folder() / "policy.yaml"
        policy_file.write_text(json.dumps(policy))  # JSON is YAML
        return padcli_command("pad", source, "-o", out, "-c", policy_file)

    def padcli_pad(self, dataset: Dataset, out: Path, digest: Callable | None = None, **settings: object) -> Process:
        return Process(self.pad_command(self.source(dataset), dataset.policy(**settings), out), out, digest)

    def padded(self, dataset: Dataset, **settings: object) -> Process:
        """A finished `padcli pad`, whose output is in the page cache and lasts until the row ends."""
        job = self.padcli_pad(dataset, self.new_folder() / "padded", **settings)
        job.run()
        floor.read_all(job.out)
        return job

    def peer_pad(self, dataset: Dataset, out: Path, fill: str, output: str = "npy") -> Process:
        content = dataset.content
        where = {"layout": dataset.layout, "source": self.source(dataset), "out": out, "output": output}
        what = {"row_shape": content.padded_shape, "dtype": content.dtype, "ragged": content.ragged_dims}
        return Process(peer_command("pad", fill=fill, **where, **what), out, digest_output)

    def race(self, contenders: dict[str, Process | Call], repeats: int) -> dict[str, float]:
        return timing.race(contenders, self.repeats(repeats), self.problems)

    def race_scripts(
        self, contenders: dict[str, Process], dataset: Dataset, out: Path, repeats: int, output: str = "npy"
    ) -> dict[str, float]:
        """A race that the dataset's peer scripts join. The fastest of them is "Peer"."""
        fills = [fill for fill in dataset.peer_fills if fill != "memmap" or output == "npy"]
        times = self.race(contenders | {fill: self.peer_pad(dataset, out, fill, output) for fill in fills}, repeats)
        return times | {"Peer": min(times[fill] for fill in fills)}

    def row(self, table: Table, name: str, measure: Callable[..., Cells], *arguments: object) -> None:
        """Add the cells of `measure(self, *arguments)` to the table, or why they could not be had."""
        label = f"{table.title}: {name}"
        if self.options.match.lower() not in label.lower():
            return
        start = time.monotonic()
        self.problems, self.warm = [], set()
        self.row_folder.mkdir()
        cells = {}
        try:
            cells = measure(self, *arguments)
        except Exception as error:
            self.problems.append(f"{type(error).__name__}: {error}")
        timing.remove(self.row_folder)
        if self.problems:
            table.failures.append(f"{name}: {self.problems[0]}")
        table.rows.append({"Workload": name} | cells)
        print(f"{time.monotonic() - start:5.0f} s  {label}", file=sys.stderr, flush=True)
