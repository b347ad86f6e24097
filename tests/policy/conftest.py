import os

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    """Two fields in data/, of three sequences each."""
    for name, lengths in {"x": (2, 6, 3), "y": (4, 1, 9)}.items():
        os.makedirs(f"data/{name}")
        for number, length in enumerate(lengths):
            np.save(f"data/{name}/{number}.npy", np.arange(1, length + 1, dtype=np.int32))
