"""The lines with which padcli's errors convert the files of other libraries, on files that those libraries wrote."""

import pickle
from pathlib import Path
from textwrap import dedent

import awkward
import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy
import scipy.io
import soundfile
import torch
import uproot

import padcli

SEQUENCES = {f"s{number}": np.arange(1, number + 2) for number in range(3)}
PADDED = [[1, 0, 0], [1, 2, 0], [1, 2, 3]]
TENSORS = {name: torch.tensor(values) for name, values in SEQUENCES.items()}


def save_root(path):
    with uproot.recreate(path) as file:
        file["Events"] = {"data": awkward.Array(list(SEQUENCES.values()))}


def save_matlab(path):
    cells = np.fromiter(SEQUENCES.values(), object)
    scipy.io.savemat(path, {"data": cells, "y": [1.0, 2.0, 1.0], "rate": 100, "about": {"time": np.arange(9)}})


def save_delta(path):
    deltalake.write_deltalake(path, pa.table({"n": [0, 1, 2, 3], "data": [*SEQUENCES.values(), [9]]}))
    deltalake.DeltaTable(path).delete("n = 3")


def each_in_a_file(suffix, save):
    return lambda path: [save(path.with_name(name + suffix), values) for name, values in SEQUENCES.items()]


SAVERS = {
    "dict.pt": lambda path: torch.save(TENSORS, path),
    "list.pt": lambda path: torch.save(list(TENSORS.values()), path),
    "pairs.pt": lambda path: torch.save(list(TENSORS.items()), path),
    "each.pt": each_in_a_file(".pt", lambda path, values: torch.save(torch.tensor(values), path)),
    "frame.pkl": lambda path: path.write_bytes(pickle.dumps(pd.DataFrame({"data": list(SEQUENCES.values())}))),
    "a.safetensors": lambda path: safetensors.numpy.save_file(SEQUENCES, path),
    "a.root": save_root,
    "a.mat": save_matlab,
    "each.mat": each_in_a_file(".mat", lambda path, values: scipy.io.savemat(path, {"x": values})),
    "each.wav": each_in_a_file(".wav", lambda path, values: soundfile.write(path, values * 1.0, 8000, "FLOAT")),
    "delta": save_delta,
}


@pytest.mark.parametrize("name", SAVERS)
def test_the_lines_that_convert_a_file_work(name):
    Path("source").mkdir()
    SAVERS[name](Path("source", name))
    with pytest.raises(padcli.DataError) as raised:
        padcli.pad("source", "out")
    exec(dedent(str(raised.value).partition("\n")[2]), {})
    padcli.pad("saved", "out")
    assert np.load("out/x.npy" if name == "each.mat" else "out/data.npy").squeeze().tolist() == PADDED
