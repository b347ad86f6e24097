"""Kill real runs at random instants, and check what each leaves and what its rerun makes.

python -m benchmarks.kill_stress [--kills 200] [--seed 0]
"""

import argparse
import hashlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

OUTPUTS = [("npy", None), ("hdf5", "none"), ("zarr", "blosc"), ("npy", None), ("hdf5", "gzip"), ("zarr", "none")]
MOMENTS = {"anywhere": None, "writing": "new-*", "publishing": "old"}  # and the record whose appearance starts each

Contents = dict[str, str]


def contents(out: Path) -> Contents:
    """A digest of each file and the name of each folder, but for padcli's records."""
    paths = {str(path.relative_to(out)): path for path in out.rglob("*") if ".padcli" not in path.parts}
    return {name: "" if path.is_dir() else hashlib.sha1(path.read_bytes()).hexdigest() for name, path in paths.items()}


class Case:
    """One kind of output: its command, an older output, and the result of a run that nothing disturbs."""

    def __init__(self, folder: Path, format: str, codec: str | None, in_parts: bool) -> None:
        self.out, self.old = folder / "out", Path(tempfile.mkdtemp(dir=folder))
        self.command = [sys.executable, "-m", "padcli", "pad", str(folder / "data"), "-o", str(self.out)]
        options = ["--format", format]
        if codec:
            options += ["--set", f"output.compression={codec}"]
        if in_parts:
            options += ["--set", "output.shard_rows=64"]
        self.name = " ".join(options)
        self.command += options
        self.reset(with_old=False)
        subprocess.run([*self.command, "-q", "--pad-value", "1", "--batch-size", "8"], check=True)
        self.out.replace(self.old)
        self.before = contents(self.old)
        self.seconds = {}
        for moment in MOMENTS:
            self.reset(with_old=False)
            process, start = self.start(moment), time.monotonic()
            process.wait()
            self.seconds[moment] = time.monotonic() - start
        self.clean = contents(self.out)

    def reset(self, with_old: bool) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        if with_old:
            shutil.copytree(self.old, self.out)

    def start(self, moment: str) -> "subprocess.Popen[bytes]":
        """A run that has reached this moment. Publishing is too brief to be hit often by chance."""
        process = subprocess.Popen([*self.command, "-q"], start_new_session=True)
        while (record := MOMENTS[moment]) and process.poll() is None and not any(self.out.glob(f".padcli/{record}")):
            time.sleep(0.0002)
        return process

    def kill(self, with_old: bool, rng: random.Random) -> None:
        """Half the time its workers are left to notice for themselves. A run that ends first is tried again."""
        while True:
            self.reset(with_old)
            process = self.start(moment := rng.choice(list(MOMENTS)))
            time.sleep(rng.uniform(0, self.seconds[moment]))
            if process.poll() is None:
                rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            if process.wait() == -signal.SIGKILL:
                return

    def left(self) -> str:
        if not (self.out / "manifest.json").exists():
            return "left no manifest"
        left = contents(self.out)
        if left not in (self.before, self.clean):
            return f"FAULT: a manifest beside wrong data ({self.name})"
        return "left the old output" if left == self.before else "left the new output"

    def rerun(self) -> str:
        done = subprocess.run(self.command, capture_output=True, text=True)
        if done.returncode or contents(self.out) != self.clean:
            return f"FAULT: the rerun differs from a clean run ({self.name}) {done.stderr}"
        if sorted(os.listdir(self.out / ".padcli")) != ["lock", "state.json"]:
            return f"FAULT: the rerun left litter ({self.name})"
        if "Kept" in done.stdout:
            return "rerun equal to a clean run, keeping finished parts"
        return "rerun equal to a clean run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, data_rng = random.Random(options.seed), np.random.default_rng(options.seed)
    tally = Counter[str]()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "data").mkdir()
        for number in range(256):
            np.save(folder / f"data/{number}.npy", data_rng.integers(1, 50_000, data_rng.integers(1, 20_000), np.int32))
        cases = {kind: Case(folder, *kind[0], kind[1]) for kind in product(set(OUTPUTS), (False, True))}
        trials = list(product((False, True), (False, True), OUTPUTS))
        for number in range(options.kills):
            with_old, in_parts, output = trials[number % len(trials)]
            case = cases[output, in_parts]
            case.kill(with_old, rng)
            tally.update([case.left(), case.rerun()])
    faults = sum(count for outcome, count in tally.items() if outcome.startswith("FAULT"))
    for outcome, count in sorted(tally.items()):
        print(f"{count:5} {outcome}")
    print(f"{options.kills} kills, {faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
