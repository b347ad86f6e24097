"""Tell whether files have changed, by path, size and time."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import xxhash

from padcli.arrays import Ints
from padcli.errors import DataError
from padcli.words import shown
from padcli.workers import Workers

_FILES_A_TASK = 8192


class Stamps:
    def __init__(self, files: Sequence[str], workers: Workers) -> None:
        self.files = files
        tasks = [partial(_stamps, files[at : at + _FILES_A_TASK]) for at in range(0, len(files), _FILES_A_TASK)]
        self.table = np.concatenate([np.zeros((0, 2), np.int64), *workers.run(tasks, light=True)])

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(os.fsencode("\0".join(self.files)) + self.table.tobytes())

    def check_unchanged(self, workers: Workers) -> None:
        now = Stamps(self.files, workers).table
        if (changed := (now != self.table).any(axis=1)).any():
            at = int(changed.argmax())
            raise changed_source(self.files[at], "vanished" if now[at, 0] < 0 else "changed")


def changed_source(file: str, how: str) -> DataError:
    return DataError(f"The source {shown(file)} {how} while padcli ran. Run again when nothing is writing to it.")


def _stamps(files: Sequence[str]) -> Ints:
    stamps: list[int] = []
    for file in files:
        try:
            status = os.stat(file)
            stamps += status.st_size, status.st_mtime_ns
        except OSError:
            stamps += -1, -1
    return np.array(stamps, np.int64).reshape(-1, 2)
